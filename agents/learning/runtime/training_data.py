"""Everything that training recorded. Users receive only copies of its arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agents.core.mdp import MDP, Floats, Indices
from agents.core.types import PolicyArray
from agents.learning.runtime.problem import Problem
from gridworlds.table.names import Names

RUN_AXIS, CHECKPOINT_AXIS, STATE_AXIS = 0, 1, 2
MISSING = -1


class Estimates(NamedTuple):
    """Arrays with the leading axes (runs, checkpoints, states). None if not recorded.

    Attributes:
        visits: The count of each action.
        q: The value of each action.
        values: State values, if they are not the maximum of `q`.
        policy: Action indices or probabilities, if the policy is not greedy in `q`.
    """

    visits: NDArray[np.int64]
    q: Floats | None = None
    values: Floats | None = None
    policy: PolicyArray | None = None

    def apply(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> Estimates:
        """Return the result of `function` on each recorded array."""
        arrays: Any = (None if array is None else function(array) for array in self)
        return Estimates(*arrays)

    def select(self, run: int, checkpoint: int) -> Estimates:
        """Return views of one checkpoint, without the first two axes."""
        return self.apply(lambda array: array[run, checkpoint])

    def get_values(self) -> Floats | None:
        return self.q.max(axis=-1) if self.values is None and self.q is not None else self.values

    def get_policy(self) -> PolicyArray | None:
        return self.q.argmax(axis=-1) if self.policy is None and self.q is not None else self.policy

    def select_rows(self, rows: Indices, unvisited: Mapping[str, ArrayLike]) -> Estimates:
        """Reindex the states. A `MISSING` row takes `unvisited[field]`, or else zeros."""
        arrays: dict[str, Any] = {}
        for name, array in self._asdict().items():
            if array is not None:
                padding = np.zeros((*array.shape[:STATE_AXIS], 1, *array.shape[3:]), array.dtype)
                is_stochastic = name == "policy" and array.ndim == 4
                padding[...] = 1 / array.shape[-1] if is_stochastic else unvisited.get(name, 0)
                padded = np.concatenate([array, padding], STATE_AXIS) if MISSING in rows else array
                arrays[name] = padded.take(rows, STATE_AXIS)
        return Estimates(**arrays)


def concatenate_estimates(parts: Sequence[Estimates], axis: int) -> Estimates:
    """Join estimates along `axis`. If any policy is stochastic, all become probabilities."""
    if any(part.policy is not None and part.policy.ndim == 4 for part in parts):
        parts = [part._replace(policy=_to_probabilities(part)) for part in parts]
    fields = zip(*parts, strict=True)
    arrays: Any = (None if each[0] is None else np.concatenate(each, axis) for each in fields)
    return Estimates(*arrays)


def _to_probabilities(estimates: Estimates) -> Floats:
    policy, action_count = estimates.policy, estimates.visits.shape[-1]
    assert policy is not None
    is_chosen = policy if policy.ndim == 4 else policy[..., None] == np.arange(action_count)
    return is_chosen.astype(float)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainingData:
    """The record of one or more runs.

    Attributes:
        runs: The `runs` argument. If None, curves have no axis of runs.
        options: The hyperparameters, by argument name.
        seconds: The time in the learner's loop, over all runs.
        returns: Runs × episodes, like `steps` and `first_actions`.
        checkpoints: The number of finished episodes at each checkpoint.
        initial: The first run's estimates before training, as one checkpoint.
        unvisited: The `q` and `values` of a state that has no row.
        models: Per run and checkpoint, the env's exact model at that time, or None.
        notes: Lines that the printed result includes.
    """

    problem: Problem
    gamma: float
    horizon: float
    runs: int | None
    options: Mapping[str, object]
    seconds: float
    returns: Floats
    steps: Indices
    first_actions: Indices
    checkpoints: Indices
    estimates: Estimates
    initial: Estimates
    unvisited: Mapping[str, ArrayLike]
    models: Sequence[Sequence[MDP | None]]
    notes: tuple[str, ...] = ()

    def select_rows(self, rows: Indices, problem: Problem) -> TrainingData:
        """Return the data for `problem`, whose states have the given `rows` here."""
        return replace(
            self,
            problem=problem,
            estimates=self.estimates.select_rows(rows, self.unvisited),
            initial=self.initial.select_rows(rows, self.unvisited),
        )

    def index_by_state(self) -> TrainingData:
        """Return the data indexed by the model's states, and not by their observations."""
        mdp, rows = self.problem.mdp, self.problem.rows
        if mdp is None or rows is None:
            return self
        problem = replace(self.problem, states=mdp.named_states, sees_observations=False, rows=None)
        return self.select_rows(rows, problem)

    def index_by_keys(self, keys: Sequence[Any]) -> TrainingData:
        """Return the data of an open problem with one row for each of `keys`."""
        own_rows = {key: row for row, key in enumerate(self.problem.states.keys)}
        rows = np.array([own_rows.get(key, MISSING) for key in keys], np.intp)
        return self.select_rows(rows, replace(self.problem, states=Names(tuple(keys))))
