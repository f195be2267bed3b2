"""The arrays that a learner's loop fills: episode statistics and checkpoints."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.core.mdp import Floats, Indices
from agents.core.validation import check_count, check_result_size
from agents.jit.objects import Compilable, copy_into
from agents.learning.runtime.arrays import StateArrays

type Checkpoints = int | Iterable[int] | None

DEFAULT_CHECKPOINTS = 50
"""Enough for a smooth curve, and few enough to evaluate each exactly."""
UNKNOWN_SIZE_CHECKPOINTS = 10
"""The default where the number of states is not known before training."""
MAX_CHECKPOINT_PAIRS = 10**7
"""The state-action pairs in all default checkpoints together, which then take 160 MB."""


class Record(Compilable):
    """The statistics of every episode and the estimates at every checkpoint, indexed by run."""

    def __init__(
        self,
        run_count: int,
        episode_count: int,
        checkpoints: Checkpoints,
        q_shape: tuple[int, ...],
        action_count: int,
        arrays: StateArrays,
        unvisited_value: float,
    ) -> None:
        state_count = arrays.capacity
        pair_count = state_count * action_count
        size = 24 * run_count * episode_count
        check_result_size("Recording every episode", size, "pass fewer episodes or runs")
        if checkpoints is None:
            is_unknown = arrays.can_grow and state_count == 1
            count = get_default_checkpoint_count(run_count * pair_count)
            checkpoints = min(count, UNKNOWN_SIZE_CHECKPOINTS) if is_unknown else count
        self.checkpoints = _read_checkpoints(checkpoints, episode_count)
        shape = (run_count, len(self.checkpoints))
        size = 8 * (q_shape[0] * q_shape[1] + pair_count) * shape[0] * shape[1]
        check_result_size("Recording every checkpoint", size, "pass fewer checkpoints or runs")

        self.returns = np.zeros((run_count, episode_count))
        self.steps = np.zeros((run_count, episode_count), np.intp)
        self.first_actions = np.zeros((run_count, episode_count), np.intp)
        self.q = arrays.register(np.zeros((*shape, *q_shape)), unvisited_value, axis=2)
        visits = np.zeros((*shape, state_count, action_count), np.int64)
        self.visits = arrays.register(visits, axis=2)
        self.is_terminal = arrays.register(np.zeros((run_count, state_count), bool), axis=1)
        """Per run: the states in which an episode terminated."""
        allowed = np.ones((run_count, state_count, action_count), bool)
        self.allowed = arrays.register(allowed, True, axis=1)
        """Per run: the action masks at its end."""
        self.run = self.episode = self.checkpoint = 0
        """The indices of the next entries."""
        self.finished_count = np.zeros(1, np.int64)
        """The number of finished episodes in all runs. An array, so other threads can read it."""

    def add_episode(self, total_reward: float, step_count: int, first_action: int) -> None:
        index = self.run, self.episode
        self.returns[index], self.steps[index] = total_reward, step_count
        self.first_actions[index] = first_action
        self.episode += 1
        self.finished_count[0] += 1

    def is_checkpoint_due(self) -> bool:
        return self.episode == self.checkpoints[self.checkpoint]

    def count_checkpoints(self) -> int:
        """Return the number of checkpoints taken in all runs."""
        return self.run * len(self.checkpoints) + self.checkpoint

    def add_checkpoint(self, q: Floats, visits: NDArray[np.int64]) -> None:
        copy_into(self.q, q, self.count_checkpoints())
        copy_into(self.visits, visits, self.count_checkpoints())
        self.checkpoint += 1

    def finish_run(self, is_terminal: NDArray[Any], allowed: NDArray[Any]) -> None:
        copy_into(self.is_terminal, is_terminal, self.run)
        copy_into(self.allowed, allowed, self.run)
        self.run, self.episode, self.checkpoint = self.run + 1, 0, 0


def get_default_checkpoint_count(pair_count: int) -> int:
    """Return how many checkpoints of `pair_count` state-action pairs to keep by default."""
    return min(DEFAULT_CHECKPOINTS, max(2, MAX_CHECKPOINT_PAIRS // max(pair_count, 1)))


def _read_checkpoints(checkpoints: int | Iterable[int], episode_count: int) -> Indices:
    """Return ascending episode counts, of which the last is `episode_count`."""
    if isinstance(checkpoints, Iterable) and not isinstance(checkpoints, str):
        counts = {check_count("each of checkpoints", n, 0, episode_count) for n in checkpoints}
        return np.array(sorted({*counts, episode_count}), np.intp)
    count = min(check_count("checkpoints", checkpoints), episode_count)
    return episode_count * np.arange(1, count + 1) // count
