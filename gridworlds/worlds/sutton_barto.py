"""The grids of Sutton and Barto, *Reinforcement Learning: An Introduction*, second edition.

Actions: up 0, right 1, down 2, left 3.
"""

from dataclasses import replace

from gridworlds.grid import CLOCKWISE, MOVES, Grid
from gridworlds.maps import read_map
from gridworlds.table import options
from gridworlds.table.world import World

CORNER = """
    G...
    ....
    ....
    ...G
"""
WINDY = """
    ..........
    ..........
    ..........
    S......G..
    ..........
    ..........
    ..........
"""
CLIFF = """
    ............
    ............
    ............
    SCCCCCCCCCCG
"""
MAZE = """
    .......#G
    ..#....#.
    S.#....#.
    ..#......
    .....#...
    .........
"""


def jump() -> World:
    """Example 3.5. Two cells jump, for +10 and +5, and bumping the edge pays −1.

    The episode starts anywhere and never ends.
    """
    cells = read_map(["....."] * 5, needs_start=False).cells
    return Grid(cells, jumps={1: (21, 10.0), 3: (13, 5.0)}, bump_reward=-1, gamma=0.9).world()


def corner() -> World:
    """Example 4.1. From anywhere, each step pays −1 until one of two corners is reached."""
    return _create_shortest_path_grid(CORNER).world()


def windy(king_moves: bool = False, stochastic_wind: bool = False) -> World:
    """Example 6.5. Each step pays −1, and the wind of the column being left pushes upward.

    `king_moves` adds up-right 4, down-right 5, down-left 6 and up-left 7. `stochastic_wind` makes
    a wind one weaker, the same or one stronger, with equal probability.
    """
    return replace(
        _create_shortest_path_grid(WINDY),
        actions=tuple(MOVES) if options.check_flag("king_moves", king_moves) else CLOCKWISE,
        wind=(0, 0, 0, 1, 1, 1, 2, 2, 1, 0),
        gusts=(-1, 0, 1) if options.check_flag("stochastic_wind", stochastic_wind) else (0,),
    ).world()


def cliff() -> World:
    """Example 6.6. Each step pays −1, but one over the cliff pays −100 and leads to the start."""
    return _create_shortest_path_grid(CLIFF).world()


def dyna_maze() -> World:
    """Example 8.1. Entering the goal pays 1."""
    return Grid(*read_map(MAZE), gamma=0.95).world()


def _create_shortest_path_grid(text: str) -> Grid:
    """Return a grid with a reward of −1 per step, and −100 for any hole that an edit adds."""
    cells = read_map(text, needs_start=False).cells
    return Grid(cells, step_reward=-1, goal_reward=0, hole_reward=-100, last_step_pays=True)
