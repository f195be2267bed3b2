"""The walks of Morales, *Grokking Deep Reinforcement Learning*, chapters 2 and 3, and of
Sutton and Barto, *Reinforcement Learning*, examples 6.2 and 7.1."""

from dataclasses import replace

import numpy as np

from gridworlds.table import options
from gridworlds.table.building import build_table_from_outcomes
from gridworlds.table.layout import FLOOR, GOAL, HOLE, START, GridLayout
from gridworlds.table.world import MAX_STATES, World, make_uniform_distribution


def walk(
    n_states: int = 5, p_stay: float = 1 / 3, p_backward: float = 1 / 6, left_reward: float = 0.0
) -> World:
    """A row of `n_states` cells between a hole, worth `left_reward`, and a goal, worth 1.

    The agent starts in the middle. Actions: left 0, right 1. Each lists the intended move, then
    staying, then the opposite move.
    """
    size = options.check_integer("n_states", n_states, 1, MAX_STATES - 2) + 2
    p_stay = options.check_probability("p_stay", p_stay)
    p_backward = options.check_probability("p_backward", p_backward)
    if p_stay + p_backward > 1:
        raise options.make_option_error("p_stay + p_backward", "at most 1", p_stay + p_backward)
    left_reward = options.check_number("left_reward", left_reward)
    goal, start = size - 1, size // 2

    state = np.arange(size, dtype=np.int32)[:, None, None]
    next_state = state + np.array([[-1, 0, 1], [1, 0, -1]], np.int32)
    table = build_table_from_outcomes(
        probability=[1 - (p_stay + p_backward), p_stay, p_backward],
        next_state=next_state,
        reward=np.where(next_state == 0, left_reward, next_state == goal),
        available=(state > 0) & (state < goal),
    )
    cells = np.full((1, size), FLOOR)
    cells[0, [0, start, goal]] = HOLE, START, GOAL
    payoffs = {0: left_reward, goal: 1.0} if left_reward else {}
    return World(
        replace(table, actions=("left", "right")),
        make_uniform_distribution(start, size),
        GridLayout(cells, moves=((0, -1), (0, 1)), payoffs=payoffs),
        goal_states=[goal],
    )
