"""The states and actions of an env for sampled evaluation, whether or not it has a model."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agents.core.mdp import MDP
from agents.evaluation.stepping import MAX_PAIRS
from gridworlds.table import Table
from gridworlds.table.types import Env
from gridworlds.table.world import World
from gridworlds.table.wrappers import NoModelError, list_elements, read_partial_model
from gridworlds.table.wrappers.spaces import Role, get_space

type Keys = Sequence[Hashable] | None


class EnvFrame(NamedTuple):
    """What a policy is read against.

    Attributes:
        world: The env's full or partial model, or a placeholder with every action available.
        states: The key of each state, or None if the states cannot be listed.
        actions: The key of each action, or None if the actions cannot be listed.
        has_table: Whether the states are those of a transition table.
        has_guessed_states: Whether `states` comes from an attribute such as `num_states`, which
            does not guarantee that the observations are 0…n−1.
    """

    world: World
    states: Keys
    actions: Keys
    has_table: bool = True
    has_guessed_states: bool = False


def read_env_frame(env: Env, model: MDP | None) -> EnvFrame:
    """Return the frame of `env`, whose model is `model` if it has one."""
    if model is not None:
        return EnvFrame(model, model.table.states, model.table.actions)
    actions = _list_elements(env, "action")
    try:
        world = read_partial_model(env)
    except NoModelError:
        states = _list_elements(env, "observation")
        if states and len(states) * len(actions or [0]) > MAX_PAIRS:
            states = None
        is_guessed = states is not None and get_space(env, "observation") is None
        world = World(create_placeholder_table(states, actions))
        return EnvFrame(world, states, actions, False, is_guessed)
    states = world.table.states
    if actions is None and not hasattr(env, "action_space"):
        actions = world.table.actions
    if actions != world.table.actions:
        world = replace(world, table=create_placeholder_table(states, actions), action_names=None)
    return EnvFrame(world, states, actions)


def _list_elements(env: Env, role: Role) -> Keys:
    try:
        return list_elements(env, role)
    except ValueError:
        return None


def create_placeholder_table(states: Keys, actions: Keys) -> Table:
    """Return a table in which every action is available in every state, and none is terminal."""
    states, actions = states or range(1), actions or range(1)
    size = len(states) * len(actions)
    ones, offsets = np.ones(size), np.arange(size + 1, dtype=np.int32)
    return Table(offsets, ones, np.zeros(size, np.int32), ones, ones == 0, states, actions)
