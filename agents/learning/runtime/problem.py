"""The states and actions that index a learner's tables, and the env's model if it has one."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agents.core.mdp import MDP, Indices, Mask
from agents.evaluation.stepping import MAX_PAIRS, check_size, find_model, resolve_step_limit
from gridworlds.table.names import Names
from gridworlds.table.terminals import find_absorbing_states
from gridworlds.table.world import World
from gridworlds.table.wrappers import NoModelError, hides_states, list_elements, read_partial_model
from gridworlds.table.wrappers.layers import Env
from gridworlds.table.wrappers.spaces import (
    count_elements,
    get_space,
    is_continuous,
    is_discrete,
    list_keys,
    to_element,
    to_key,
)

MAX_DISCRETE_PAIRS = 4 * 10**6
"""Up to this many state-action pairs, every state of a `Discrete` space has a row."""
MAX_COMPOSITE_PAIRS = 10**5
"""The same for other spaces, of which an env usually reaches a small fraction."""
MAX_ACTIONS = 10**6
"""Each visited state stores a row of this many Q values, at every checkpoint."""


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows and columns of a learner's tables.

    Attributes:
        states: The key of each row: a state or, under observation wrappers, an observation.
        actions: The key of each column.
        mdp: The model; None unless there is one and the observation depends only on its state.
        sees_observations: Whether the rows are the output of observation wrappers.
        rows: For each state of `mdp`, the row of its observation; None if they are the same.
        is_open: Whether `states` may be incomplete, so that rows are added on their first visit.
        action_space: The space of array, tuple or dict actions; None if keys are the actions.
    """

    states: Names
    actions: Names
    mdp: MDP | None = None
    sees_observations: bool = False
    rows: Indices | None = None
    is_open: bool = False
    action_space: object = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.states), len(self.actions)

    def find_row(self, observation: object) -> int | None:
        """Return the row of an observation or of a state's name, or None."""
        row = self.states.find(observation)
        if row is None:
            row = self.states.find(to_key(observation))
        if row is None and self.mdp and self.rows is not None and isinstance(observation, str):
            state = self.mdp.named_states.find(observation)
            row = None if state is None else int(self.rows[state])
        return row

    def get_row(self, observation: object) -> int:
        """Return the row of an observation or of a state's name, or raise `ValueError`."""
        if (row := self.find_row(observation)) is None:
            kind = "an observation" if self.sees_observations else "a state"
            raise ValueError(f"{observation!r} is not {kind} of the training env")
        return row

    def find_column(self, action: object) -> int | None:
        """Return the column of an action, or None."""
        column = self.actions.find(action)
        return self.actions.find(to_key(action)) if column is None else column

    def get_action(self, column: int) -> Any:
        """Return the action of `column`, as the env's `step` takes it."""
        key = self.actions.get_key(int(column))
        return key if self.action_space is None else to_element(self.action_space, key)

    def get_available(self, mask: Mask | bool = True) -> Mask:
        """Return the S×A actions that the model and `mask` allow; all of them where none is."""
        if self.mdp is None:
            return np.ones(self.shape, bool)
        return _fill_empty_rows(self._merge(_fill_empty_rows(self.mdp.table.available & mask)))

    def get_terminal(self) -> Mask:
        """Return which rows are absorbing states of the model."""
        if self.mdp is None:
            return np.zeros(len(self.states), bool)
        return self._merge(find_absorbing_states(self.mdp.table))

    def get_max_steps(self, env: Env, horizon: float | None) -> int:
        """Return the maximum length of an episode: `horizon`, else the step limit, else a cap."""
        model_limit = self.mdp.step_limit if self.mdp else None
        return resolve_step_limit(env, horizon, len(self.states) or MAX_PAIRS, model_limit)

    def _merge(self, by_state: Mask) -> Mask:
        """Reduce a mask over the model's states to rows, by logical AND."""
        if self.rows is None:
            return by_state
        merged = np.ones((len(self.states), *by_state.shape[1:]), bool)
        np.logical_and.at(merged, self.rows, by_state)
        return merged


def read_problem(env: Env, list_all_states: bool = False) -> tuple[Problem, World | None]:
    """Return the problem, and the env's model, else its outline, else None.

    With `list_all_states`, every element of the observation space gets a row, up to `MAX_PAIRS`.
    """
    world: World | None = find_model(env)
    mdp = world if isinstance(world, MDP) else None
    if world is None:
        with suppress(NoModelError):
            world = read_partial_model(env)
    actions, action_space = _read_actions(env, world)
    if world is not None and not hides_states(env):
        problem = Problem(world.named_states, actions, mdp)
    elif mdp is not None and _has_fixed_observations(mdp):
        problem = _read_observed_states(env, mdp)
    else:
        keys, is_open = _list_observations(env, len(actions), list_all_states)
        problem = Problem(Names(keys), actions, None, world is not None, is_open=is_open)
    check_size(math.prod(problem.shape), "state-action pairs")
    return replace(problem, action_space=action_space), world


def _read_actions(env: Env, world: World | None) -> tuple[Names, object]:
    """Return the actions, and their space if a key must be converted before `step`."""
    space = get_space(env, "action")
    count = count_elements(space)
    is_composite = count <= MAX_ACTIONS and not is_discrete(space)
    if isinstance(world, MDP) or (world is not None and space is None):
        has_space_keys = is_composite and set(world.table.actions) <= set(list_keys(space))
        return world.named_actions, space if has_space_keys else None
    if is_continuous(space):
        raise ValueError(
            f"The action space {space} is continuous, and a tabular learner needs finitely many "
            "actions. Wrap the env in gymnasium.wrappers.DiscretizeAction(env, bins=...)."
        )
    if hasattr(space, "sample") and count > MAX_ACTIONS:
        raise ValueError(f"The action space {space} has more than {MAX_ACTIONS:,} actions")
    keys = list_keys(space) if is_composite else list_elements(env, "action")
    names = world.named_actions if world and keys == world.table.actions else Names(keys)
    return names, space if is_composite else None


def _list_observations(
    env: Env, action_count: int, list_all_states: bool
) -> tuple[Sequence[Hashable], bool]:
    """Return the keys that have a row from the start, and whether rows may be added."""
    space = get_space(env, "observation")
    if is_continuous(space):
        raise ValueError(
            f"The observation space {space} is continuous, and a tabular learner needs finitely "
            "many states. Learn on gridworlds.discretize(env, bins=...) or, if the observations "
            "take only finitely many values, on gridworlds.tabulate(env)."
        )
    max_pairs = MAX_COMPOSITE_PAIRS
    if list_all_states:
        max_pairs = MAX_PAIRS
    elif is_discrete(space) or space is None:
        max_pairs = MAX_DISCRETE_PAIRS
    if hasattr(space, "sample") or is_discrete(space):
        is_small = count_elements(space) * action_count <= max_pairs
        return (list_keys(space), False) if is_small else ((), True)
    # A count such as `nS` does not prove that observations are indices, so the list stays open.
    with suppress(ValueError):
        if len(keys := list_elements(env, "observation")) * action_count <= max_pairs:
            return keys, True
    return (), True


def _has_fixed_observations(mdp: MDP) -> bool:
    """Return whether the observation is a function of the state."""
    assert mdp.observer is not None
    try:
        mdp.observer.observation(0)
    except ValueError:
        return False
    return True


def _read_observed_states(env: Env, mdp: MDP) -> Problem:
    """Give a row to each observation that the model produces, or to each of a small space."""
    assert mdp.observer is not None
    observation_size = getattr(mdp.observer.observation(0), "size", 1)
    check_size(mdp.n_states * observation_size, "numbers in all its observations")
    keys = [to_key(mdp.observer.observation(state)) for state in range(mdp.n_states)]
    states = Names(tuple(dict.fromkeys(keys)))
    with suppress(ValueError):
        declared, is_open = _list_observations(env, mdp.n_actions, False)
        is_sparse = hasattr(
            get_space(env, "observation"), "low"
        )  # A `Box`, such as one-hot vectors.
        if not is_open and not is_sparse and None not in map(Names(declared).find, keys):
            states = Names(declared)
    rows = np.array([states.find(key) for key in keys], np.intp)
    return Problem(states, mdp.named_actions, replace(mdp, observer=None), True, rows)


def _fill_empty_rows(allowed: Mask) -> Mask:
    return allowed | ~allowed.any(axis=1, keepdims=True)
