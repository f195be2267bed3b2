"""Reads the model, the results and the options of a picture into validated arrays."""
