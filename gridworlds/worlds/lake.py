"""The frozen lakes of Gymnasium, and of Morales, *Grokking Deep Reinforcement Learning*, ch. 3.

Actions: left 0, down 1, right 2, up 3. With the same options, `P` equals that of Gymnasium's
FrozenLake-v1, entry for entry.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.grid import LAKE_ACTIONS, NO_SLIP, Grid, check_shape
from gridworlds.maps import Desc, Map, SymbolMapping, read_map
from gridworlds.table import options
from gridworlds.table.layout import FLOOR, GOAL, HOLE, START
from gridworlds.table.world import World

MAPS = {
    "4x4": ["SFFF", "FHFH", "FFFH", "HFFG"],
    "8x8": [
        "SFFFFFFF",
        "FFFFFFFF",
        "FFFHFFFF",
        "FFFFFHFF",
        "FFFHFFFF",
        "FHHFFFHF",
        "FHFFHFHF",
        "FFFHFFFG",
    ],
}


def frozen_lake(
    desc: Desc | None = None,
    map_name: str | None = "4x4",
    is_slippery: bool = True,
    success_rate: float = 1 / 3,
    reward_schedule: Sequence[float] = (1, 0, 0),
    legend: SymbolMapping | None = None,
    start: ArrayLike | None = None,
    goal: ArrayLike | None = None,
) -> World:
    """Build the lake of `desc`, else that of `map_name`, else a new random one.

    A slippery move goes ahead with probability `success_rate`, and otherwise to either side.
    `reward_schedule` is the reward for entering a goal, a hole and any other cell. `legend`,
    `start` and `goal` are those of `read_map`.
    """
    if desc is None and map_name is None:
        desc = _generate_cells(8, 8, 0.2, None)
    if desc is None and map_name not in list(MAPS):
        raise options.make_option_error("map_name", "'4x4' or '8x8'", map_name)
    lake = read_map(
        MAPS[str(map_name)] if desc is None else desc, legend=legend, start=start, goal=goal
    )
    return _build_world(lake, is_slippery, success_rate, reward_schedule)


def random_lake(
    size: int | Sequence[int] = 8,
    hole_rate: float = 0.2,
    map_seed: int | None = 0,
    is_slippery: bool = True,
    success_rate: float = 1 / 3,
    reward_schedule: Sequence[float] = (1, 0, 0),
) -> World:
    """Build a lake of `size` (n, or rows and columns), crossed from top left to bottom right.

    Each cell is a hole with probability `hole_rate`, except along one random shortest path, so
    the goal is always reachable. One `map_seed` always gives one map; None gives a new one.
    """
    sides = list(size) if isinstance(size, tuple | list | np.ndarray) else [size, size]
    if len(sides) != 2:
        raise options.make_option_error("size", "a number, or rows and columns", size)
    rows, columns = (options.check_integer("size", side, 1) for side in sides)
    if rows * columns < 2:
        raise options.make_option_error("size", "large enough for a start and a goal", size)
    check_shape(rows, columns)
    if map_seed is not None:
        options.check_integer("map_seed", map_seed, 0)
    cells = _generate_cells(
        rows, columns, options.check_probability("hole_rate", hole_rate), map_seed
    )
    return _build_world(Map(cells, {}), is_slippery, success_rate, reward_schedule)


def _generate_cells(
    rows: int, columns: int, hole_rate: float, seed: int | None
) -> NDArray[np.bytes_]:
    generator = np.random.default_rng(seed)
    cells = np.full(rows * columns, FLOOR)
    cells[generator.random(rows * columns) < hole_rate] = HOLE
    steps = generator.permutation(np.repeat([columns, 1], [rows - 1, columns - 1]))
    cells[steps.cumsum()] = FLOOR
    cells[[0, -1]] = START, GOAL
    return cells.reshape(rows, columns)


def _build_world(
    lake: Map, is_slippery: bool, success_rate: float, reward_schedule: object
) -> World:
    ahead_probability = options.check_probability("success_rate", success_rate)
    side_probability = (1.0 - ahead_probability) / 2.0
    if not isinstance(reward_schedule, tuple | list | np.ndarray) or len(reward_schedule) != 3:
        expected = "three rewards: for a goal, a hole and any other cell"
        raise options.make_option_error("reward_schedule", expected, reward_schedule)
    goal, hole, step = (options.check_number("Each of reward_schedule", r) for r in reward_schedule)
    return Grid(
        *lake,
        actions=LAKE_ACTIONS,
        slip=(side_probability, ahead_probability, side_probability)
        if options.check_flag("is_slippery", is_slippery)
        else NO_SLIP,
        step_reward=step,
        goal_reward=goal,
        hole_reward=hole,
        gamma=0.99,
    ).world()
