"""Floating-point limits, and the rounding error bound of a sum."""

from typing import overload

import numpy as np
from numpy.typing import NDArray

EPSILON = float(np.finfo(np.float64).eps)
RESOLUTION = 32 * EPSILON
"""A smaller relative difference may be a rounding error."""
TIE_TOLERANCE = 1e-13
"""Q values within this relative difference tie. A long solve has about this rounding error."""
MAX_REWARD = 1e100
"""Keeps the return of the longest episodes from overflowing."""
MAX_VALUE = 1e200
"""Far above any true value, and far enough below overflow for one more linear solve."""
ARGMIN_MAX_LENGTH = 10_000
"""Up to this length, `argmin` is faster than `min`, which has more overhead."""


@overload
def bound_sum_error(term_count: int) -> float: ...
@overload
def bound_sum_error(term_count: NDArray[np.integer]) -> NDArray[np.float64]: ...
def bound_sum_error(term_count: int | NDArray[np.integer]) -> float | NDArray[np.float64]:
    """Bound the relative rounding error of a weighted sum of `term_count` terms."""
    return (term_count + 8) * EPSILON


def get_value_scale(max_reward: float) -> float:
    """Return the magnitude below which tolerances are absolute: 1, or `max_reward` if smaller."""
    return min(float(max_reward), 1.0) or 1.0


def get_range(array: NDArray[np.float64]) -> tuple[float, float]:
    """Return the minimum and the maximum, or NaN."""
    if len(array) > ARGMIN_MAX_LENGTH:
        return float(array.min()), float(array.max())
    return array.item(array.argmin()), array.item(array.argmax())
