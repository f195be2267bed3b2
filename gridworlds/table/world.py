"""A table with its start, goals, discount, labels and layout."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.table.arrays import Table
from gridworlds.table.layout import GraphLayout, Layout
from gridworlds.table.names import Names
from gridworlds.table.terminals import find_absorbing_states, find_entered_states, find_idle_states
from gridworlds.table.types import Observation
from gridworlds.table.variables import Variables

MAX_STATES = 20_000_000
"""A lake of this size has about as many entries as a table may."""


class Observer(Protocol):
    """The map from states to the output of observation wrappers."""

    name: str
    """The class name of the outermost observation wrapper."""
    space: object

    def observation(self, state: int) -> Observation:
        """Return the observation of a state index. Raise a ValueError if it is not fixed."""


@dataclass(frozen=True, eq=False)
class World:
    """The model that a world declares or that is read from an env. None means unknown."""

    table: Table
    """Its `states` and `actions` become the env's `state_names` and `action_names`."""
    start: NDArray[np.float64] | None = None
    """The start distribution, of shape (S,)."""
    layout: Layout = field(default_factory=GraphLayout)
    goal_states: Sequence[int] | NDArray[np.intp] | None = None
    gamma: float = 1.0
    grid: object | None = None
    """The declaration that a grid world was built from."""
    step_limit: int | None = None
    state_names: Sequence[Hashable] | None = None
    """The label of each state, if it differs from the table's key."""
    action_names: Sequence[Hashable] | None = None
    variables: Variables | None = None
    """The named parts of a state, such as its row and column."""
    estimated: bool = False
    """Whether the table was sampled, and so only approximates the env."""
    observer: Observer | None = None
    """None if the observation is the state's key."""
    inner_actions: tuple[int, ...] | None = None
    """Under action wrappers, the index of the base env's action for each action."""
    skipped: tuple[str, ...] = ()
    """The names of the wrappers whose effect the table omits."""
    gamma_error: str | None = None
    """Why `gamma` may not be a discount. A call that is given no `gamma` raises this message."""
    notes: tuple[str, ...] = ()
    """Limits of the table that printed results state, such as that it keeps only seeded resets."""
    observation_keys: Sequence[Hashable] | None = None
    """`make_key` of the real env's observation in each state of a tabulated env. An entry is None
    if no action is taken in the state, and all are None if a state has several observations."""
    gap_states: tuple[int, ...] = ()
    """The indices of the states that were added to fill gaps between integer labels."""

    @cached_property
    def named_states(self) -> Names:
        """The reader of state keys, labels and variables."""
        return Names(
            self.table.states,
            self.state_names,
            self.variables,
            partial(find_absorbing_states, self.table),
            self.observation_keys,
        )

    @cached_property
    def named_actions(self) -> Names:
        """The reader of action keys and labels."""
        return Names(
            self.table.actions, self.action_names, None, partial(_find_unused_actions, self.table)
        )


def _find_unused_actions(table: Table) -> NDArray[np.bool_]:
    return ~table.available[~find_idle_states(table)].any(axis=0)


def find_unused_gaps(world: World) -> NDArray[np.intp]:
    """Return `world.gap_states`, without those that an edit of the table or the start uses."""
    gaps = np.array(world.gap_states, np.intp)
    is_unused = find_absorbing_states(world.table) & ~find_entered_states(world.table)
    if world.start is not None:
        is_unused &= world.start == 0
    return gaps[is_unused[gaps]]


def make_uniform_distribution(states: ArrayLike, n_states: int) -> NDArray[np.float64]:
    """Return the uniform distribution over the indices `states`, of shape (n_states,)."""
    distribution = np.zeros(n_states)
    distribution[np.asarray(states)] = 1 / np.size(states)
    return distribution
