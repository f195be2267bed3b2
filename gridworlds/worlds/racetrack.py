"""The racetrack: Sutton and Barto, *Reinforcement Learning*, exercise 5.12, on our own track."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.maps import Desc, SymbolMapping, read_map
from gridworlds.table import options
from gridworlds.table.arrays import Table, compute_offsets
from gridworlds.table.building import with_terminals
from gridworlds.table.layout import FLOOR, GOAL, START, WALL, GridLayout, MapLayout
from gridworlds.table.variables import Variables
from gridworlds.table.world import World, make_uniform_distribution

TRACK = """
    ######..........G
    ####............G
    ###.............G
    ##..............G
    ##.........######
    #.........#######
    #........########
    #.......#########
    ........#########
    .......##########
    .......##########
    ......###########
    ......###########
    #.....###########
    #.....###########
    ##SSSS###########
"""
ACCELERATIONS = tuple(product((-1, 0, 1), repeat=2))
"""Each action's change to the speed upward and to the speed to the right."""

MAX_STATES = 2_000_000  # A 280×280 map. A state has 18 entries, and more where it can crash.
MAX_SPEED = 20  # Reaching this speed takes 210 cells.
CRASH = -1


def racetrack(
    desc: Desc = TRACK,
    noise: float = 0.1,
    max_speed: int = 4,
    any_direction: bool = False,
    legend: SymbolMapping | None = None,
    start: ArrayLike | None = None,
    goal: ArrayLike | None = None,
) -> World:
    """The state is (row, column, up, right): the car's cell and its two speeds.

    On the map `desc`, S is the starting line, G the finish and # off the track. An action changes
    each speed by −1, 0 or +1, but with probability `noise` it changes neither. It is available
    if it leaves the car moving, with both speeds from 0, or with `any_direction` from −`max_speed`,
    to `max_speed`. Each step pays −1. A car that leaves the track starts again, at rest.
    `legend`, `start` and `goal` are those of `read_map`.
    """
    cells = read_map(desc, legend=legend, start=start, goal=goal).cells
    if not np.isin(cells, [START, FLOOR, WALL, GOAL]).all():
        raise ValueError("desc has holes, cliffs or numbers. A track has only S, G, # and floor.")
    if options.check_probability("noise", noise) == 1:
        raise options.make_option_error("noise", "less than 1, for the car to move", noise)
    speed_limit = options.check_integer("max_speed", max_speed, 1, MAX_SPEED)
    speeds = range(
        -speed_limit if options.check_flag("any_direction", any_direction) else 0, speed_limit + 1
    )
    n_states = cells.size * len(speeds) ** 2
    if n_states > MAX_STATES:
        raise ValueError(f"The track would have {n_states:,} states; the limit is {MAX_STATES:,}.")

    velocities = list(product(speeds, repeat=2))
    states = np.arange(n_states, dtype=np.int32).reshape(cells.size, len(velocities))
    starts = states[cells.ravel() == START, velocities.index((0, 0))]
    goals = states[cells.ravel() == GOAL].ravel()
    table = _build_table(cells, speeds, noise, starts)
    if not _can_reach_goal(table, starts[0], goals):
        hint = "" if any_direction else " It drives only up and right unless any_direction=True."
        raise ValueError(f"The car cannot get from S to a finish, G, on this track.{hint}")
    moves = tuple((-up, right) for up, right in ACCELERATIONS)
    levels = {"row": range(len(cells)), "column": range(cells.shape[1])}
    return World(
        table,
        make_uniform_distribution(starts, n_states),
        MapLayout(("row", "column"), ground=GridLayout(cells, moves)),
        goal_states=goals.tolist(),
        variables=Variables({**levels, "up": speeds, "right": speeds}),
    )


def _build_table(
    cells: NDArray[np.bytes_], speeds: range, noise: float, starts: NDArray[np.int32]
) -> Table:
    velocities = np.array(list(product(speeds, repeat=2)))
    velocity_count = len(velocities)
    # Cells × velocities: the state that one step at that velocity leads to.
    destinations = np.column_stack(
        [_compute_destinations(cells, up, right) for up, right in velocities]
    )
    successors = np.where(
        destinations == CRASH, CRASH, destinations * velocity_count + np.arange(velocity_count)
    ).astype(np.int32)

    # Velocities × actions × (success, failure): the new velocity and its probability.
    accelerated = velocities[:, None] + ACCELERATIONS
    allowed = np.isin(accelerated, speeds).all(axis=2) & accelerated.any(axis=2)
    unchanged = np.arange(velocity_count)[:, None]
    changed = np.where(allowed, (accelerated - speeds[0]) @ [len(speeds), 1], unchanged)
    velocity = np.stack(np.broadcast_arrays(changed, unchanged), axis=2)
    outcome_probability = np.where(
        velocity[..., :1] == velocity[..., 1:], [1, 0], [1 - noise, noise]
    )

    # A crash has an entry for each start. Off the track and past the finish there are none.
    target = successors[:, velocity]
    has_entries = (
        np.isin(cells, [START, FLOOR]).reshape(-1, 1, 1, 1)
        & allowed[..., None]
        & (outcome_probability > 0)
    )
    entry_counts = np.where(target == CRASH, len(starts), 1) * has_entries
    offsets = compute_offsets(entry_counts.sum(axis=3))
    probability = (outcome_probability / entry_counts.clip(1)).repeat(entry_counts.ravel())
    next_state = target.repeat(entry_counts.ravel())
    crashed = next_state == CRASH
    next_state[crashed] = np.tile(starts, crashed.sum() // len(starts))
    table = Table(
        offsets,
        probability,
        next_state,
        np.full(len(next_state), -1.0),
        np.zeros(len(next_state), bool),
        range(successors.size),
        tuple(f"{up:+} up, {right:+} right".replace("+0", "0") for up, right in ACCELERATIONS),
    )
    return with_terminals(table)


def _compute_destinations(cells: NDArray[np.bytes_], up: int, right: int) -> NDArray[np.intp]:
    """Return, for each cell, the cell in which a step at this velocity ends, or CRASH.

    The car passes through each cell that the line between the two centres enters, in order.
    """
    borders = [(np.arange(abs(speed)) + 0.5) / abs(speed) for speed in (up, right) if speed]
    times = np.unique(np.concatenate([[0, 1], *borders]))
    rows, columns = np.indices(cells.shape).reshape(2, -1)
    destinations = np.arange(cells.size)
    is_moving = np.ones(cells.size, bool)
    for time in (times[1:] + times[:-1]) / 2:
        row, column = rows - round(time * up), columns + round(time * right)
        cell = np.ravel_multi_index((row, column), cells.shape, mode="clip")
        inside = (row >= 0) & (row < len(cells)) & (column >= 0) & (column < cells.shape[1])
        symbol = np.where(inside, cells.flat[cell], WALL)
        destinations[is_moving] = np.where(symbol == WALL, CRASH, cell)[is_moving]
        is_moving &= (symbol != WALL) & (symbol != GOAL)
    return destinations


def _can_reach_goal(table: Table, start: int, goals: NDArray[np.int32]) -> bool:
    from scipy.sparse import csgraph, csr_array

    edges = (table.probability, table.next_state, table.offsets[:: table.n_actions])
    graph = csr_array(edges, shape=(table.n_states, table.n_states), copy=True)
    reached = csgraph.breadth_first_order(graph, start, return_predecessors=False)
    return bool(np.isin(goals, reached).any())
