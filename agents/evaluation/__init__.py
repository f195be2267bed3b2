"""Grade a policy: exactly from the model, or by playing it; and check the model itself."""
