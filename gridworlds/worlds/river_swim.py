"""RiverSwim: Strehl and Littman (2008), with the numbers of Osband, Russo and Van Roy (2013)."""

from dataclasses import replace

import numpy as np

from gridworlds.table import options
from gridworlds.table.building import build_table_from_outcomes
from gridworlds.table.layout import GraphLayout
from gridworlds.table.world import MAX_STATES, World, make_uniform_distribution

LEFT, RIGHT = 0, 1
MAX_STATES_IN_ROW = 8  # A longer river is too small to read if it is drawn in one row.


def river_swim(n_states: int = 6, left_reward: float = 0.005, right_reward: float = 1.0) -> World:
    """A row of states, with the start on the left. The episode never ends.

    Left (0) goes with the current and always succeeds; in the first state it pays `left_reward`.
    Right (1) goes against it and mostly fails; in the last state it pays `right_reward`.
    """
    n_states = options.check_integer("n_states", n_states, 2, MAX_STATES)
    probability = np.empty((n_states, 2, 3))  # Of moving left, staying and moving right.
    probability[:] = (1, 0, 0), (0.05, 0.6, 0.35)
    probability[0] = (0, 1, 0), (0, 0.4, 0.6)
    probability[-1, RIGHT] = 0.4, 0.6, 0
    reward = np.zeros((n_states, 2, 1))
    reward[0, LEFT] = options.check_number("left_reward", left_reward)
    reward[-1, RIGHT] = options.check_number("right_reward", right_reward)
    next_state = np.arange(n_states)[:, None, None] + [-1, 0, 1]
    table = build_table_from_outcomes(probability, next_state, reward, available=probability > 0)
    return World(
        replace(table, actions=("left", "right")),
        make_uniform_distribution(0, n_states),
        _build_row_layout(n_states) if n_states <= MAX_STATES_IN_ROW else GraphLayout(),
        gamma=0.99,
    )


def _build_row_layout(n_states: int) -> GraphLayout:
    xs = [2.1 * state for state in range(n_states)]
    lefts = {(state, LEFT): (x - 1, 0) if state else (0, -1.4) for state, x in enumerate(xs)}
    rights = {(state, RIGHT): (x, 1.5 * (-1) ** state) for state, x in enumerate(xs)}
    return GraphLayout(tuple((x, 0) for x in xs), {**lefts, **rights})
