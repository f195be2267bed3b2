"""Derives the walls, exits, goals and starts of grid panels from the states and the table."""

import numpy as np
from numpy.typing import NDArray

from gridworlds.drawing.inputs.panels import Panels
from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.drawing.inputs.rewards import find_constant_rewards
from gridworlds.table.layout import EXIT, FLOOR, GOAL, START, WALL
from gridworlds.table.terminals import Mask, compute_source_states

MAX_MARKED_STARTS = 8
"""With more start states than this, none is marked."""


def mark_landmarks(
    symbols: NDArray[np.bytes_], model: RenderModel, panels: Panels, decision_mask: Mask
) -> None:
    """Write the wall, goal, exit and start symbols into the floor cells of `symbols`."""

    def find_floor_cells(states: slice | NDArray[np.intp]) -> Mask:
        cells = panels.cells[states]
        return (symbols == FLOOR) & np.isin(np.arange(len(symbols)), cells[cells >= 0])

    occupied = find_floor_cells(slice(None))
    occupied_in_any_panel = np.tile(
        occupied.reshape(len(panels.titles), -1).any(axis=0), len(panels.titles)
    )
    symbols[(symbols == FLOOR) & ~occupied_in_any_panel] = WALL
    goals = np.asarray(() if model.world.goal_states is None else model.world.goal_states, int)
    symbols[find_floor_cells(goals) & ~decision_mask] = GOAL
    symbols[occupied & (symbols == FLOOR) & ~decision_mask] = EXIT
    if len(model.start_states) <= MAX_MARKED_STARTS:
        symbols[find_floor_cells(model.start_states)] = START


def mark_exits(symbols: NDArray[np.bytes_], model: RenderModel, panels: Panels) -> dict[int, float]:
    """Mark the exits in `symbols`, and return the reward of each exit whose reward is constant.

    A terminal state without variables, such as "done", has no cell. Its exits are the empty cells
    that the moves into it point at, and the cells from which every action leads to it with one
    reward.
    """
    assert panels.grid is not None
    assert model.variables is not None
    table, sources = model.table, compute_source_states(model.table)
    terminating = model.terminal[table.next_state] & ~model.terminal[sources]
    entries = np.flatnonzero(terminating & (table.probability > 0) & (panels.cells[sources] >= 0))
    cells = panels.cells[table.next_state[entries]]
    source_cells, has_no_cell = (
        panels.cells[sources[entries]],
        model.variables.get_positions()[table.next_state, 0] < 0,
    )
    continues = (
        np.bincount(sources, table.probability * ~(terminating & has_no_cell))[sources[entries]] > 0
    )
    if not panels.aggregated:
        exit_cells = list(
            find_constant_rewards(source_cells[~continues], table.reward[entries[~continues]])
        )
        cells, symbols[exit_cells] = (
            np.where(np.isin(source_cells, exit_cells), source_cells, cells),
            EXIT,
        )
    if panels.grid.moves:
        actions = (np.searchsorted(table.offsets, entries, "right") - 1) % table.n_actions
        shape = (len(panels.titles), *panels.shape)
        coordinates = np.array(np.unravel_index(source_cells, shape))
        coordinates[1:] += np.array(panels.grid.moves)[actions].T
        target_cells = np.ravel_multi_index(tuple(coordinates), shape, mode="clip")
        enters_gap = has_no_cell[entries] & continues & (table.probability[entries] > 0.5)
        enters_gap &= symbols[target_cells] == WALL
        cells[enters_gap], symbols[target_cells[enters_gap]] = target_cells[enters_gap], EXIT
    shown = (cells >= 0) & (symbols[cells] == EXIT) & model.rewards_known
    return find_constant_rewards(cells[shown], table.reward[entries[shown]])
