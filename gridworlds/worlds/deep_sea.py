"""Deep sea, a test of deep exploration: Osband et al., *Behaviour Suite for RL* (bsuite, 2020)."""

from dataclasses import replace

import numpy as np

from gridworlds.table import options
from gridworlds.table.building import build_table_from_outcomes
from gridworlds.table.layout import FLOOR, GOAL, HOLE, START, WALL, GridLayout
from gridworlds.table.variables import Variables
from gridworlds.table.world import World, make_uniform_distribution

MAX_SIZE = 2000  # Four million states. bsuite's experiments stop at 50.


def deep_sea(
    size: int = 10,
    move_cost: float = 0.01,
    deterministic: bool = True,
    randomize_actions: bool = True,
    mapping_seed: int = 0,
) -> World:
    """From the top left, each step sinks one row and goes left or right, for `size` steps.

    Going right costs `move_cost / size`, and only going right every time reaches the treasure,
    which pays 1. Which of the two actions goes right is drawn for each cell, as bsuite draws it
    from `mapping_seed`; without `randomize_actions` it is always 1. Unless `deterministic`, going
    right fails with probability 1 / `size` at each step but the one into the treasure.
    """
    size = options.check_integer("size", size, 1, MAX_SIZE)
    cost = options.check_number("move_cost", move_cost) / size
    failure_probability = 0.0 if options.check_flag("deterministic", deterministic) else 1 / size
    generator = np.random.RandomState(
        options.check_integer("mapping_seed", mapping_seed, 0, 2**32 - 1)
    )
    side = size + 1  # The last row is the sea bed, where the episode has ended.
    right_actions = np.ones((side, side), int)
    if options.check_flag("randomize_actions", randomize_actions):
        right_actions[:size, :size] = generator.binomial(1, 0.5, (size, size))

    state = np.arange(side * side, dtype=np.int32)[:, None, None]
    row, column = np.divmod(state, side)
    right = right_actions.reshape(-1, 1, 1) == [[0], [1]]
    treasure = right & (column == size - 1)
    probability = np.where(
        right & ~treasure, [1 - failure_probability, failure_probability], [1, 0]
    )
    table = build_table_from_outcomes(
        probability,
        next_state=state + side + np.where(right, [1, 0], -np.sign(column)),
        reward=treasure - cost * right,
        available=(probability > 0) & (column <= row) & (row < size),
    )

    cells = np.where(np.tri(side, dtype=bool), FLOOR, WALL)
    cells[-1], cells[0, 0], cells[-1, -1] = HOLE, START, GOAL
    return World(
        table if randomize_actions else replace(table, actions=("left", "right")),
        make_uniform_distribution(0, cells.size),
        GridLayout(cells, moves=((1, -1), (1, 1)), turns=right[..., 0].astype(np.intp)),
        goal_states=[cells.size - 1],
        variables=Variables({"row": range(side), "column": range(side)}),
    )
