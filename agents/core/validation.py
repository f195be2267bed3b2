"""Argument validation shared by the planners, evaluators and learners."""

import math
from numbers import Real
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from agents.core.rounding import MAX_REWARD, MAX_VALUE, get_range
from agents.core.types import Floats, Indices
from gridworlds.table.world import World

MAX_HORIZON = 10**7
"""This many steps take minutes even on the smallest model."""
MAX_STORED_BYTES = 4 * 10**9
"""The memory that one result may use: what a typical laptop has available."""


def check_gamma(gamma: object) -> float:
    """Return `gamma` as a float, or raise if it is not a number from 0 to 1."""
    if not _is_number(gamma) or not 0 <= gamma <= 1:
        raise ValueError(f"gamma must be a number from 0 to 1, not {gamma!r}")
    return float(gamma)


def check_tol(tol: object) -> float:
    """Return `tol` as a float, or raise if it is not a finite positive number."""
    if not _is_number(tol) or not 0 < tol < math.inf:
        raise ValueError(f"tol must be a positive number, not {tol!r}")
    return float(tol)


def check_count(name: str, count: object, minimum: int = 1, maximum: int = 10**9) -> int:
    """Return the argument `name` as an int, or raise if it is not an integer in the range."""
    if not _is_number(count) or not minimum <= count <= maximum or count != int(count):
        raise ValueError(
            f"{name} must be a whole number from {minimum:,} to {maximum:,}, not {count!r}"
        )
    return int(count)


def check_values(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Return a float copy of `values`, or raise unless it has `shape` and is finite or -inf."""
    try:
        array = np.array(values, dtype=np.float64)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be an array of numbers of shape {shape}") from None
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but this model needs {shape}")
    if (is_invalid := ~(np.abs(array) <= MAX_VALUE) & (array != -math.inf)).any():
        index = np.argwhere(is_invalid)[0]
        raise ValueError(
            f"{name} is {array[tuple(index)]} in state {index[0]}, and must be -inf or a number "
            f"of at most {MAX_VALUE:g} in magnitude"
        )
    return array


def check_rewards(world: World, rewards: Floats, pairs: Indices) -> tuple[float, float]:
    """Validate the reward of each of `pairs`, and return their range, extended to include 0."""
    low, high = get_range(rewards)
    if not -MAX_REWARD <= low <= high <= MAX_REWARD:
        index = np.abs(rewards).argmax()
        state, action = divmod(int(pairs[index]), world.table.n_actions)
        raise ValueError(
            f"rewards is {rewards[index]} in state {world.named_states.format_label(state)}, "
            "action "
            f"{world.named_actions.format_label(action)}, and must be -inf or a number of "
            "magnitude at "
            f"most {MAX_REWARD:g}"
        )
    return min(low, 0.0), max(high, 0.0)


def check_result_size(description: str, byte_count: int, advice: str) -> None:
    """Raise if a result of `byte_count` bytes exceeds `MAX_STORED_BYTES`."""
    if byte_count > MAX_STORED_BYTES:
        raise ValueError(
            f"{description} needs {byte_count / 1e9:,.1f} GB, and the limit is "
            f"{MAX_STORED_BYTES / 1e9:.0f} GB: {advice}"
        )


def _is_number(value: object) -> TypeGuard[float]:
    return type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
