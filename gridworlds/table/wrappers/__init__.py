"""Read the model of an env as its user steps it, wrappers included.

`description` reads the table with `model_layer`, and then applies each layer that `layers`
classifies: reward and action wrappers (`transforms`), observation wrappers (`observer`), and an
overridden `reset` (`resets`) or `step` (`overrides`). User code runs only in a copy (`probe`).
"""

from gridworlds.table.wrappers.description import read_env_model, read_partial_model
from gridworlds.table.wrappers.layers import (
    NoModelError,
    get_default_gamma,
    get_step_limit,
    hides_states,
    is_env,
)
from gridworlds.table.wrappers.spaces import list_elements
from gridworlds.table.wrappers.stepping import Stepper

__all__ = [
    "NoModelError",
    "Stepper",
    "get_default_gamma",
    "get_step_limit",
    "hides_states",
    "is_env",
    "list_elements",
    "read_env_model",
    "read_partial_model",
]
