"""Validation of a table's probabilities and rewards, and the error messages for it."""

import reprlib
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from gridworlds.table.arrays import Table

SUM_TOLERANCE = 1e-6
"""Probabilities whose sum is this close to 1 are rescaled, such as three float32 thirds."""
NEGATIVE_ROUNDING = SUM_TOLERANCE / 4
"""A negative probability up to this size is rounding error, as in `1 - p - q`, and becomes 0."""
ENTRY_FORMAT = "(probability, next_state, reward, terminated)"
NUMBER_TYPES = (int, float, np.integer, np.floating)


def to_python_scalar[T](name: T) -> T | Hashable:
    """Convert a NumPy scalar to the equal Python scalar. Any other value is returned unchanged."""
    # The `item` of a time is a date or an integer, which is a different dict key.
    return name.item() if isinstance(name, np.generic) and name.dtype.kind not in "Mm" else name


def is_hashable(value: object) -> bool:
    """Return whether `hash(value)` succeeds, which for a tuple depends on its items."""
    try:
        hash(value)
    except TypeError:
        return False
    return True


def make_pair_error(state: Hashable, action: Hashable, cause: str) -> ValueError:
    """Return a ValueError that names the state, the action and the cause."""
    return ValueError(
        f"In state {to_python_scalar(state)!r}, action {to_python_scalar(action)!r}: {cause}."
    )


def make_entry_error(table: Table, entry: int | np.integer, cause: str) -> ValueError:
    """Return a ValueError that names the state and the action of the entry at index `entry`."""
    row = int(np.searchsorted(table.bounds, entry, side="right")) - 1
    pair = row if table.pairs is None else int(table.pairs[row])
    state, action = divmod(pair, table.n_actions)
    return make_pair_error(table.states[state], table.actions[action], cause)


def is_vector(value: object) -> bool:
    """Return whether `value` is a list, a tuple or an array with at least one axis."""
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def describe_vector_reward(reward: object) -> str:
    """Return the cause of the error for a reward that is a vector."""
    return (
        f"the reward {reprlib.repr(reward)} is a vector, but a model needs one number per "
        "transition; replace it with a weighted sum, float(np.dot(weights, reward))"
    )


def describe_unknown_state(name: object) -> str:
    """Return the cause of the error for a next state that has no row."""
    return f"the next state {to_python_scalar(name)!r} has no row in the table"


def validate_table(table: Table) -> Table:
    """Return `table` with normalized probabilities, or raise a ValueError at an invalid entry."""
    probability = table.probability
    min_probability = probability.min(initial=0)
    if not (min_probability >= -NEGATIVE_ROUNDING and probability.max(initial=0) < np.inf):
        entry = ((probability >= -NEGATIVE_ROUNDING) & (probability < np.inf)).argmin()
        cause = "is negative" if probability[entry] < 0 else "is not a finite number"
        raise make_entry_error(table, entry, f"the probability {probability[entry]} {cause}")
    if min_probability < 0:
        return validate_table(replace(table, probability=probability.clip(0)))

    valid = np.isfinite(table.reward)
    if not valid.all():
        entry = valid.argmin()
        reward = table.reward[entry]
        advice = "; to forbid an action, give it no transitions" if reward < 0 else ""
        raise make_entry_error(table, entry, f"the reward {reward} is not a finite number{advice}")

    counts = np.diff(table.bounds)
    totals = np.zeros(len(counts))
    is_available = counts > 0
    totals[is_available] = np.add.reduceat(probability, table.bounds[:-1][is_available])
    error = np.abs(totals - is_available)
    beyond_rounding = error > counts * np.finfo(float).eps
    if not beyond_rounding.any():
        return table
    # 3 * 0.333333 is exactly at the tolerance, so the margin keeps rounding from rejecting it.
    is_invalid = error > SUM_TOLERANCE * (1 + 1e-6)
    if is_invalid.any():
        pair = is_invalid.argmax()
        cause = f"the probabilities sum to {totals[pair]:.9g}, not 1"
        raise make_entry_error(table, table.bounds[pair], cause)
    scale = np.where(beyond_rounding, totals, 1.0)
    return replace(table, probability=probability / scale.repeat(counts))
