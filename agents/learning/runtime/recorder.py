"""The checkpoints of `RecordLearning`: when they are taken, and what they hold."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.core.mdp import MDP
from agents.learning.runtime.actor import PolicyReader
from agents.learning.runtime.model_watcher import ModelWatcher
from agents.learning.runtime.problem import Problem
from agents.learning.runtime.record import get_default_checkpoint_count
from agents.learning.runtime.state_index import StateIndex
from agents.learning.runtime.training_data import (
    CHECKPOINT_AXIS,
    MISSING,
    Estimates,
    concatenate_estimates,
)
from agents.learning.runtime.user_table import TableSource, UserTable
from gridworlds.table.names import Names
from gridworlds.table.policies import PolicyLike
from gridworlds.table.world import World
from gridworlds.table.wrappers.layers import Env
from gridworlds.table.wrappers.spaces import get_space


class Snapshot(NamedTuple):
    """One checkpoint. `estimates` has axes of one run and one checkpoint."""

    episode_count: int
    estimates: Estimates
    model: MDP | None


class Recorder:
    """Copies the user's tables and policy every `interval` episodes.

    If no interval is given, it starts at 1, and doubles whenever there are too many checkpoints.
    """

    def __init__(
        self,
        env: Env,
        problem: Problem,
        world: World | None,
        tables: dict[str, TableSource | None],
        policy: PolicyLike | None,
        batched: bool,
        interval: int | None,
    ) -> None:
        self._problem, self._world, self._space = problem, world, get_space(env, "observation")
        row_shapes = {"q": (len(problem.actions),), "values": ()}
        self._tables = {
            name: UserTable(name, source, row_shapes[name])
            for name, source in tables.items()
            if source is not None
        }
        self._policy, self._batched = policy, batched
        is_exact = problem.mdp is not None and not problem.mdp.estimated
        self._watcher = ModelWatcher(env, problem.mdp) if problem.mdp and is_exact else None
        self._is_interval_fixed, self.interval = interval is not None, interval or 1
        self.index = StateIndex(problem)
        shape = self.index.arrays.capacity, max(len(problem.actions), 1)
        self.visits = self.index.arrays.register(np.zeros(shape, np.int64))
        self.snapshots: list[Snapshot] = []

    def get_problem(self) -> Problem:
        """Return the problem with a row for every state seen so far."""
        if not self.index.added_rows:
            return self._problem
        return replace(self._problem, states=Names(tuple(self.index.list_keys())))

    def get_unvisited(self) -> dict[str, NDArray[Any]]:
        return {name: table.default.copy() for name, table in self._tables.items()}

    def add_checkpoint(self, episode_count: int) -> None:
        self.snapshots.append(self.take_snapshot(episode_count))
        max_count = get_default_checkpoint_count(np.asarray(self.visits).size)
        while not self._is_interval_fixed and len(self.snapshots) > max_count + 1:
            self.interval *= 2
            self.snapshots = [s for s in self.snapshots if s.episode_count % self.interval == 0]

    def take_snapshot(self, episode_count: int, is_final: bool = False) -> Snapshot:
        problem = self.get_problem()
        arrays = {name: table.read(problem) for name, table in self._tables.items()}
        if "q" in arrays:
            _check_no_nan(arrays["q"], problem, episode_count)
        if self._policy is not None:
            reader = PolicyReader(problem, self._world, self._space)
            with ExitStack() as stack:  # The policy may index the tables in unvisited states.
                for table in self._tables.values():
                    stack.enter_context(table.preserve_keys())
                arrays["policy"] = reader.read(self._policy, self._batched).choices
        visits = np.asarray(self.visits)[: len(problem.states), : len(problem.actions)].copy()
        estimates = Estimates(visits, **arrays).apply(lambda array: array[None, None])
        model = self._watcher.get_model(reread=is_final) if self._watcher else None
        return Snapshot(episode_count, estimates, model)

    def stack_estimates(self, snapshots: list[Snapshot]) -> Estimates:
        """Join the checkpoints, pad early ones to all states, and mask unavailable actions."""
        problem, parts = self.get_problem(), []
        for _, estimates, _ in snapshots:
            rows = np.arange(len(problem.states))
            rows[estimates.visits.shape[2] :] = MISSING
            parts.append(estimates.select_rows(rows, self.get_unvisited()))
        stacked = concatenate_estimates(parts, CHECKPOINT_AXIS)
        if stacked.q is not None:
            stacked.q[:, :, ~problem.get_available()] = -np.inf
        # Users' loops never update a terminal state, and leave its initial value in place.
        for array in (stacked.q, stacked.values):
            if array is not None:
                array[:, :, problem.get_terminal()] = 0
        return stacked


def _check_no_nan(q: NDArray[Any], problem: Problem, episode_count: int) -> None:
    """Raise if `q` is NaN for an available action of a non-terminal state."""
    if not (is_nan := np.isnan(q)).any():
        return
    is_nan &= problem.get_available() & ~problem.get_terminal()[:, None]
    for row, column in np.argwhere(is_nan)[:1]:
        raise ValueError(
            f"q is NaN for state {problem.states.format_label(row):.80} and action "
            f"{problem.actions.format_label(column)} after {episode_count} episode(s), so it has "
            "no greedy policy. Check the update for overflow, inf - inf and 0 / 0. Use a number "
            "for an unvisited entry, and -inf for a masked action."
        )
