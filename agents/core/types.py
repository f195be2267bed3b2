"""Type aliases for the arrays that planners, evaluators and learners share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]

type Values = Floats
"""One number per state."""
type Actions = Indices
"""One action's index per state: a deterministic policy."""
type PolicyArray = NDArray[Any]
"""An action per state, or S×A probabilities."""
