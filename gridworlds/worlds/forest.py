"""The forest management example of pymdptoolbox."""

from dataclasses import replace

import numpy as np

from gridworlds.table import options
from gridworlds.table.building import build_table_from_outcomes
from gridworlds.table.world import MAX_STATES, World, make_uniform_distribution

WAIT, CUT = 0, 1


def forest(
    n_states: int = 3, p_fire: float = 0.1, wait_reward: float = 4.0, cut_reward: float = 2.0
) -> World:
    """The state is the forest's age, from 0. The episode never ends.

    Waiting (0) makes it one older, unless a fire resets it, and pays `wait_reward` at the oldest
    age. Cutting (1) resets it, and pays 0 at age 0, `cut_reward` at the oldest and otherwise 1.
    """
    n_states = options.check_integer("n_states", n_states, 2, MAX_STATES)
    next_state = np.zeros((n_states, 2, 2), np.int32)
    next_state[:, WAIT, 1] = np.minimum(np.arange(n_states) + 1, n_states - 1)
    reward = np.zeros((n_states, 2, 1))
    reward[1:, CUT] = 1
    reward[-1, WAIT] = options.check_number("wait_reward", wait_reward)
    reward[-1, CUT] = options.check_number("cut_reward", cut_reward)
    p_fire = options.check_probability("p_fire", p_fire)
    probability = np.array([[p_fire, 1 - p_fire], [1, 0]])
    table = build_table_from_outcomes(probability, next_state, reward, available=probability > 0)
    table = replace(table, actions=("wait", "cut"))
    return World(table, make_uniform_distribution(0, n_states), gamma=0.9)
