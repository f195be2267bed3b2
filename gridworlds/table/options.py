"""Validation of the options of `gym.make`.

All raise ValueError, because `gym.make` appends every argument to the message of a TypeError.
"""

import math
import reprlib
from numbers import Integral, Real

import numpy as np


def make_option_error(name: str, expected: str, value: object) -> ValueError:
    """Return the error for the parameter `name`, with the `expected` and the actual value."""
    return ValueError(f"{name} must be {expected}, not {reprlib.repr(value)}.")


def check_number(name: str, value: object) -> float:
    """Return `value` as a float, or raise a ValueError if it is not a finite number."""
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise make_option_error(name, "a finite number", value)
    return float(value)


def check_probability(name: str, value: object) -> float:
    """Return `value` as a float, or raise a ValueError if it is not in [0, 1]."""
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise make_option_error(name, "a number from 0 to 1", value)
    return float(value)


def check_integer(name: str, value: object, minimum: int, maximum: float = math.inf) -> int:
    """Return `value` as an int, or raise a ValueError if it is not in [minimum, maximum]."""
    if isinstance(value, bool) or not (
        isinstance(value, Integral) and minimum <= int(value) <= maximum
    ):
        bounds = (
            f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum:,}"
        )
        raise make_option_error(name, f"a whole number {bounds}", value)
    return int(value)


def check_flag(name: str, value: object) -> bool:
    """Return `value` as a bool, or raise a ValueError if it is not 0 or 1."""
    if not (isinstance(value, Integral | np.bool_) and value in (0, 1)):
        raise make_option_error(name, "True or False", value)
    return bool(value)
