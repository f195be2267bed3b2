"""The steps of sampled episodes, as demonstrations or an offline dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import overload

import numpy as np
from numpy.typing import NDArray

from agents.core.mdp import Floats, Mask
from agents.evaluation.action_selection import IndexOrValue
from agents.evaluation.episode_sampler import Batch

MAX_BYTES = 10**9
"""The size of sixty million tabular steps. The steps of a longer rollout are not stored."""


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory:
    """The steps of one or more episodes. Each array has one row per step.

    States and actions are indices, or the env's own values if they cannot be listed.

    Attributes:
        states: The state before the step.
        actions: The action.
        rewards: The reward.
        next_states: The state after the step.
        terminated: Whether the episode terminated with this step.
        truncated: Whether the episode was truncated after this step, without terminating.
    """

    states: NDArray[IndexOrValue]
    actions: NDArray[IndexOrValue]
    rewards: Floats
    next_states: NDArray[IndexOrValue]
    terminated: Mask
    truncated: Mask

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return (
            f"Trajectory({len(self):,} steps, total reward {self.rewards.sum():.6g}, "
            f"{self.terminated.sum():,} terminated, {self.truncated.sum():,} truncated)"
        )


class Trajectories(Sequence[Trajectory]):
    """A sequence with one `Trajectory` per episode. Indexing returns a new copy."""

    def __init__(self, batches: list[Batch]) -> None:
        *columns, _ = zip(*batches, strict=True)
        self._paths, self._actions, self._rewards, steps, self._terminated = map(
            _concatenate, columns
        )
        self._offsets = np.append(0, steps.cumsum())

    def __len__(self) -> int:
        return len(self._terminated)

    @overload
    def __getitem__(self, episode: int) -> Trajectory: ...
    @overload
    def __getitem__(self, episode: slice) -> list[Trajectory]: ...
    def __getitem__(self, episode: int | slice) -> Trajectory | list[Trajectory]:
        if isinstance(episode, slice):
            return [self[index] for index in range(len(self))[episode]]
        first = range(len(self))[episode]
        return self._select_episodes(first, first + 1)

    def joined(self) -> Trajectory:
        """Concatenate the episodes.

        Returns:
            One `Trajectory` with the steps of all episodes, in order.
        """
        return self._select_episodes(0, len(self))

    def _select_episodes(self, first: int, stop: int) -> Trajectory:
        offsets = self._offsets[first : stop + 1]
        steps = np.arange(offsets[0], offsets[-1])
        # An episode's path has one state more than it has steps.
        path_indices = steps + np.arange(first, stop).repeat(np.diff(offsets))
        terminated, truncated = np.zeros((2, len(steps)), dtype=bool)
        last = offsets[1:] - offsets[0] - 1
        terminated[last] = self._terminated[first:stop]
        truncated[last] = ~terminated[last]
        return Trajectory(
            self._paths[path_indices],
            self._actions[steps],
            self._rewards[steps],
            self._paths[path_indices + 1],
            terminated,
            truncated,
        )

    def __repr__(self) -> str:
        return f"Trajectories({len(self):,} episodes, {self._offsets[-1]:,} steps)"


def _concatenate(parts: Sequence[Sequence[IndexOrValue]]) -> NDArray[IndexOrValue]:
    """Stack numbers and arrays of equal shape, and store anything else as objects."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    items = [*chain.from_iterable(parts)]
    is_numeric = isinstance(items[0], np.ndarray | np.generic | int | float)
    if is_numeric and len({np.shape(item) for item in items}) == 1:
        return np.array(items)
    return np.fromiter(items, object, len(items))
