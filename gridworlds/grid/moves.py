"""The direction that the agent moves in each entry of a grid's table, for `info["move"]`."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gridworlds.grid.declaration import Grid
from gridworlds.grid.transitions import find_forced_states
from gridworlds.table.arrays import Table
from gridworlds.table.layout import GridLayout
from gridworlds.table.terminals import compute_source_states
from gridworlds.table.world import World

NO_MOVE = -1

type Integers = NDArray[np.signedinteger]


class Moves:
    """Maps table entries to moves. A move is the action with that direction, or `NO_MOVE`.

    A `Grid` determines the direction of each entry, even into a wall or against the wind. For
    other worlds and for edited entries, the move is inferred from the two cells.
    """

    def __init__(self, table: Table, layout: GridLayout, grid: Grid | None) -> None:
        self._table, self._layout, self._grid = table, layout, grid

    @classmethod
    def from_world(cls, world: World) -> Moves | None:
        """Return the world's moves, or None unless each action is one move on a grid."""
        layout, grid = world.layout, world.grid
        if not (isinstance(layout, GridLayout) and layout.moves and layout.turns is None):
            return None
        return cls(world.table, layout, grid if isinstance(grid, Grid) else None)

    def get_action_moves(self, state: int, action: int, targets: list[int]) -> list[int]:
        """Return the moves of `P[state][action]`, whose next states are now `targets`."""
        pair = state * self._table.n_actions + action
        entries = slice(*self._table.offsets[pair : pair + 2].tolist())
        if targets == self._table.next_state[entries].tolist():
            return self._original_moves[entries].tolist()
        return self._compute_edited_moves(
            np.array([pair]), np.array([len(targets)]), np.array(targets)
        ).tolist()

    def get_table_moves(self, table: Table) -> NDArray[np.int8]:
        """Return the move of every entry of `table`, which is the world's or an edit of it."""
        original = self._table
        if np.array_equal(table.offsets, original.offsets) and np.array_equal(
            table.next_state, original.next_state
        ):
            return self._original_moves
        counts = np.diff(table.offsets)
        return self._compute_edited_moves(
            np.arange(len(counts), dtype=np.int32), counts, table.next_state
        )

    @cached_property
    def _original_moves(self) -> NDArray[np.int8]:
        table, moves, grid = self._table, self._layout.moves, self._grid
        if grid is None:
            return self._infer_moves(compute_source_states(table), table.next_state)
        action_indices = {move: action for action, move in enumerate(moves)}
        row = [
            action_indices.get(displacement[:2], NO_MOVE)
            for a in grid.actions
            for displacement in grid.list_displacements(a)
        ]
        is_unforced = ~find_forced_states(self._layout)
        entry_moves = np.full(len(table.next_state), NO_MOVE, np.int8)
        entry_moves[is_unforced.repeat(table.entry_counts)] = np.tile(
            np.array(row, np.int8), is_unforced.sum()
        )
        return entry_moves

    def _compute_edited_moves(
        self, pairs: Integers, counts: Integers, targets: Integers
    ) -> NDArray[np.int8]:
        """Keep an entry's original move if its next state and its list's length are unchanged."""
        original = self._table
        first = original.offsets[pairs]
        is_unchanged = (original.offsets[pairs + 1] - first == counts).repeat(counts)
        entries = is_unchanged * (
            np.arange(len(targets)) + (first + counts - counts.cumsum()).repeat(counts)
        )
        is_unchanged &= original.next_state[entries] == targets
        states = (pairs // original.n_actions).repeat(counts)
        return np.where(
            is_unchanged, self._original_moves[entries], self._infer_moves(states, targets)
        )

    def _infer_moves(self, states: Integers, targets: Integers) -> NDArray[np.int8]:
        width = self._layout.cells.shape[1]
        down, right = targets // width - states // width, targets % width - states % width
        entry_moves = np.full(len(states), NO_MOVE, np.int8)
        for action, (rows, columns) in enumerate(self._layout.moves):
            entry_moves[(down == rows) & (right == columns)] = action
        return entry_moves
