"""Readers of the arguments that give start states and goal states."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from gridworlds.table.checks import SUM_TOLERANCE
from gridworlds.table.names import Names, align_pandas, is_pandas
from gridworlds.table.options import make_option_error

type States = Hashable | Iterable[Hashable]
"""One state or several, by key or by name."""
type Start = States | Mapping[Hashable, float] | Iterable[float]

_MAX_FULLY_COMPARED_STATES = 4096
"""Up to this count, comparing all probabilities at each reset is as fast as indexing a few."""


def read_goals(goals: States, states: Names, argument: str = "goal") -> NDArray[np.intp]:
    """Return the ascending indices of one state, of several, or of a mask of S booleans."""
    if is_pandas(goals) and np.asarray(goals).dtype == bool:
        return np.flatnonzero(align_pandas(goals, argument, states, fill_value=0, partial=True))
    if not _is_collection(goals, states):
        return np.array([states.index(goals, argument)], dtype=np.intp)
    items = list(goals)
    if len(items) == len(states) and all(isinstance(item, bool | np.bool_) for item in items):
        return np.flatnonzero(np.array(items))
    return np.array(sorted({states.index(name, argument) for name in items}), dtype=np.intp)


def read_start(start: Start, states: Names, prefer_states: bool = False) -> NDArray[np.float64]:
    """Return the start distribution, of shape (S,).

    `start` is a state, a dict or a Series of probabilities by state, or S probabilities. With
    `prefer_states`, only floats are probabilities, and a list of states is a uniform distribution.
    """
    probabilities = np.zeros(len(states))
    given: object = probabilities
    if is_pandas(start):
        given = align_pandas(start, "start", states, partial=True)
    elif isinstance(start, Mapping) and states.find(start) is None:
        for name, probability in start.items():
            if not isinstance(probability, Real) or not 0 <= float(probability) <= 1:
                raise make_option_error(
                    "Each value of start", "a probability from 0 to 1", probability
                )
            probabilities[states.index(name, "start")] += probability
    elif not _is_collection(start, states) or (isinstance(start, tuple) and not prefer_states):
        probabilities[states.index(start, "start")] = 1
    else:
        items = start if isinstance(start, np.ndarray) else list(start)
        if not prefer_states or any(isinstance(item, float | np.floating) for item in items):
            given = items
        else:
            probabilities[[states.index(name, "start") for name in items]] = 1 / max(len(items), 1)
            if not 0 < np.count_nonzero(probabilities) == len(items):
                raise make_option_error(
                    "start", "different states, or probabilities as floats", start
                )
    probabilities = validate_distribution("start", given, len(states))
    return probabilities / probabilities.sum()


def _is_collection(given: object, states: Names) -> TypeGuard[Iterable[Hashable]]:
    if isinstance(given, np.ndarray):
        return given.ndim > 0
    return isinstance(given, Iterable) and not isinstance(given, str) and states.find(given) is None


def validate_distribution(name: str, value: object, n_states: int) -> NDArray[np.float64]:
    """Return `value` as `n_states` probabilities, or raise a ValueError about `name`."""
    expected = f"{n_states} probabilities that sum to 1, one for each state"
    try:
        distribution = np.asarray(value, np.float64)
    except TypeError, ValueError:
        raise make_option_error(name, expected, value) from None
    if distribution.shape != (n_states,):
        raise ValueError(f"{name} must be {expected}, but its shape is {distribution.shape}.")
    if not distribution.min() >= 0:
        raise ValueError(f"{name} must be {expected}, but it holds {distribution.min()}.")
    if abs(distribution.sum() - 1) > SUM_TOLERANCE:
        raise ValueError(f"{name} must be {expected}, but they sum to {distribution.sum():.9g}.")
    return distribution


class StartSampler:
    """A sampler of start states from an `initial_state_distrib` that the user may edit."""

    def __init__(self, distribution: object, n_states: int) -> None:
        self._source = distribution
        probabilities = validate_distribution("initial_state_distrib", distribution, n_states)
        self.states = np.flatnonzero(probabilities)
        self.only = int(self.states[0]) if len(self.states) == 1 else None
        self._cumulative = probabilities[self.states].cumsum()
        self._cumulative /= self._cumulative[-1]
        # A valid edit must change a nonzero probability, so a large world compares only those.
        self._compares_all = n_states <= _MAX_FULLY_COMPARED_STATES
        self._saved_bytes = self._serialize()

    def _serialize(self) -> bytes:
        values = np.asarray(self._source)
        return (values if self._compares_all else values[self.states]).tobytes()

    def is_current(self, distribution: object) -> bool:
        """Return whether `distribution` is the sampler's source, and is unedited."""
        return distribution is self._source and self._serialize() == self._saved_bytes

    def sample_state(self, uniform: float | NDArray[np.float64]) -> NDArray[np.intp]:
        """Return the index of the start state for each uniform number in [0, 1)."""
        return self.states[self._cumulative.searchsorted(uniform, "right")]
