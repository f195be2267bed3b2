"""Infers a grid's landmarks and moves from its table, for a stale map or a table with no map."""

import itertools
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gridworlds.drawing.inputs.teleports import find_jumps, find_teleport_actions
from gridworlds.table import Table
from gridworlds.table.layout import CLIFF, EXIT, FLOOR, GOAL, HOLE, START, WALL, GridLayout
from gridworlds.table.terminals import (
    Mask,
    compute_source_states,
    find_entered_states,
    find_idle_states,
)

type Moves = tuple[tuple[int, int], ...]
type Coordinates = NDArray[np.signedinteger]
"""The row or the column of each state; -1 for a state that has no cell."""


def create_empty_grid(
    shape: tuple[int, int], n_states: int, starts: NDArray[np.intp]
) -> GridLayout:
    sizes = np.asarray(shape)
    if sizes.shape != (2,) or sizes.dtype.kind not in "iu" or sizes.min() < 1:
        raise ValueError(f"shape must be (rows, columns), as integers, not {shape!r}")
    rows, columns = sizes.tolist()
    if rows * columns != n_states:
        raise ValueError(
            f"shape {rows}×{columns} has {rows * columns} cells, "
            f"but the table has {n_states} states"
        )
    cells = np.full((rows, columns), FLOOR)
    if 2 * len(starts) < n_states:
        cells.flat[starts] = START
    return GridLayout(cells, ())


def reconcile_with_table(
    layout: GridLayout, table: Table, terminal: Mask, teleports: NDArray[np.intp] | None
) -> GridLayout:
    """Remove the landmarks that contradict `table`, and add those that it implies."""
    old_cells, idle = layout.cells.ravel(), find_idle_states(table)
    cells, entered = old_cells.copy(), find_entered_states(table)
    cells[((old_cells == WALL) | (old_cells == CLIFF)) & entered] = FLOOR
    cells[np.isin(old_cells, (HOLE, GOAL, EXIT)) & ~terminal & ~idle] = FLOOR
    unmarked = (cells == FLOOR) | ((cells == START) & entered)
    # A table does not distinguish goals from holes, so each terminal cell becomes an exit.
    cells[unmarked & (terminal | idle)] = EXIT
    cells[unmarked & ~entered] = FLOOR
    # An enclosed floor cell is absorbing too, but its transitions are not flagged as terminated.
    if (unreachable := unmarked & terminal & ~entered).any() and layout.moves:
        unreachable &= ~table.sum_by_pair(table.probability * ~table.terminated).any(axis=1)
    cells[unreachable] = WALL
    if (old_cells == HOLE).any() and (added := unmarked & terminal & entered).any():
        added[table.next_state[table.reward > 0]] = False
        cells[added] = HOLE

    def always_leads_to(state: int, target: int) -> bool:
        return {entry[1] for entries in table.build_row(state).values() for entry in entries} == {
            target
        }

    jumps = {
        state: destination
        for state, destination in layout.jumps.items()
        if always_leads_to(state, destination)
    }
    removed_jumps = layout.jumps.keys() - jumps.keys()
    payoffs = {
        s: r
        for s, r in layout.payoffs.items()
        if cells[s] == old_cells[s] and s not in removed_jumps
    }
    layout = replace(layout, cells=cells.reshape(layout.cells.shape), jumps=jumps, payoffs=payoffs)
    if layout.wind or not layout.moves:
        rows, columns = np.indices(layout.cells.shape).reshape(2, -1)
        if not layout.moves:
            if teleports is None:
                return replace(layout, moves=infer_moves(table, rows, columns))
            is_floor = np.isin(cells, (FLOOR, START))
            jumps = {s: target for s, target in find_jumps(table, teleports).items() if is_floor[s]}
            moves = infer_moves(table, rows, columns, find_teleport_actions(table, teleports))
            return replace(layout, moves=moves, jumps=jumps)
        # Without wind, the upward and downward displacements approximately cancel.
        vertical_drift = (
            compute_mean_displacements(table, rows, columns).imag.mean(axis=1)
            * np.sign(layout.wind)[columns]
        )
        if vertical_drift.sum() > -0.25 * np.count_nonzero(vertical_drift):
            return replace(layout, wind=())
    return layout


def compute_mean_displacements(
    table: Table, rows: Coordinates, columns: Coordinates
) -> NDArray[np.complex128]:
    """Return the expected displacement of each pair, as `columns + rows * 1j`, shape (S, A)."""
    sources, targets = compute_source_states(table), table.next_state
    probabilities = table.probability * (rows[targets] >= 0)
    row_steps, column_steps = (
        table.sum_by_pair(probabilities * (coordinates[targets] - coordinates[sources]))
        for coordinates in (rows, columns)
    )
    return (column_steps + 1j * row_steps) * (rows >= 0)[:, None]


def infer_moves(
    table: Table, rows: Coordinates, columns: Coordinates, undirected: Mask | None = None
) -> Moves:
    """Infer each action's direction from its mean displacement to adjacent cells.

    The actions in the mask `undirected` get `STAY`.
    """
    sources, targets = compute_source_states(table), table.next_state
    row_steps, column_steps = rows[targets] - rows[sources], columns[targets] - columns[sources]
    probability = table.probability * ((rows[sources] >= 0) & (rows[targets] >= 0))
    displacements = np.zeros(table.n_actions, dtype=complex)
    for y, x in itertools.product((-1, 0, 1), repeat=2):
        pair_probabilities = table.sum_by_pair(
            probability * ((row_steps == y) & (column_steps == x))
        )
        displacements += (
            complex(x, y)
            * pair_probabilities.sum(axis=0)
            / max(int(pair_probabilities.any(axis=1).sum()), 1)
        )
    if undirected is not None:
        displacements[undirected] = 0
    moving = np.abs(displacements) > 1e-9
    # Use diagonals only if four directions do not distinguish the actions.
    for angle in (np.pi / 2, np.pi / 4):
        directions = np.exp(1j * angle * np.rint(np.angle(displacements) / angle)).round() * moving
        if len(np.unique(directions[moving])) == moving.sum():
            break
    return tuple((int(direction.imag), int(direction.real)) for direction in directions)


def infer_consistent_moves(table: Table, rows: Coordinates, columns: Coordinates) -> Moves:
    """Return `infer_moves`, or () if the direction of an action depends on the state."""
    moves = infer_moves(table, rows, columns)
    directions = np.array([complex(column_steps, row_steps) for row_steps, column_steps in moves])
    displacements = compute_mean_displacements(table, rows, columns)
    moving = np.abs(displacements) > 1e-9
    aligned = (displacements * directions.conj()).real > 1e-9
    # At the border of a slippery grid, some displacements are perpendicular to the direction.
    is_consistent = (aligned.sum(axis=0) >= 0.6 * moving.sum(axis=0)).all()
    return (
        moves
        if is_consistent
        and len(set(directions[directions != 0])) == np.count_nonzero(directions) > 1
        else ()
    )


def slice_grid(
    grid: GridLayout, rows: list[int], columns: list[int], transposed: bool
) -> GridLayout:
    """Return the given rows and columns of `grid`, or of its transpose."""
    cell_indices = np.arange(grid.cells.size).reshape(grid.cells.shape)
    old_indices = (cell_indices.T if transposed else cell_indices)[np.ix_(rows, columns)]
    if np.array_equal(old_indices, cell_indices):
        return grid
    new_indices = np.full(cell_indices.size, -1)
    new_indices[old_indices.ravel()] = np.arange(old_indices.size)
    flip = -1 if rows[0] > rows[-1] else 1
    moves = (move[::-1] if transposed else move for move in grid.moves)
    return replace(
        grid,
        cells=grid.cells.ravel()[old_indices],
        moves=tuple((flip * row_steps, column_steps) for row_steps, column_steps in moves),
        wind=tuple(grid.wind[column] for column in columns) if grid.wind and not transposed else (),
        jumps={
            int(new_indices[a]): int(new_indices[b])
            for a, b in grid.jumps.items()
            if min(new_indices[[a, b]]) >= 0
        },
        fences=tuple(
            (int(new_indices[a]), int(new_indices[b]))
            for a, b in grid.fences
            if min(new_indices[[a, b]]) >= 0
        ),
        signs={
            int(new_indices[cell]): sign
            for cell, sign in grid.signs.items()
            if new_indices[cell] >= 0
        },
    )
