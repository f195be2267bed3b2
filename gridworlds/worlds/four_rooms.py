"""The four rooms of Sutton, Precup and Singh, *Between MDPs and semi-MDPs* (1999)."""

from collections.abc import Sequence

from gridworlds.grid import NO_SLIP, Grid
from gridworlds.maps import read_map
from gridworlds.table import options
from gridworlds.table.world import World

MAP = """
    #############
    #.....#.....#
    #.....#.....#
    #...........#
    #.....#.....#
    #.....#.....#
    ##.####.....#
    #.....###.###
    #.....#.....#
    #.....#.....#
    #...........#
    #.....#.....#
    #############
"""


def four_rooms(
    start: Sequence[int] | None = (1, 1), goal: Sequence[int] = (7, 9), success_rate: float = 2 / 3
) -> World:
    """Entering the cell `goal` pays 1. With `start=None` the episode starts in any other cell.

    Actions: up 0, right 1, down 2, left 3. A move goes ahead with probability `success_rate`, and
    otherwise in one of the three other directions.
    """
    ahead_probability = options.check_probability("success_rate", success_rate)
    slip_probability = (1 - ahead_probability) / 3
    if goal is None:
        raise options.make_option_error("goal", "a (row, column)", goal)
    rooms = read_map(MAP, needs_start=False, start=start, goal=goal)
    slip = (
        (slip_probability, ahead_probability, slip_probability, slip_probability)
        if slip_probability
        else NO_SLIP
    )
    return Grid(*rooms, slip=slip, gamma=0.9).world()
