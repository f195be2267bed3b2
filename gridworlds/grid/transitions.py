"""The transitions of a grid world, computed with NumPy in blocks of states."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.table.arrays import Table, check_size, compute_offsets
from gridworlds.table.layout import CLIFF, EXIT, GOAL, HOLE, WALL, GridLayout

type Displacement = tuple[int, int, int]
"""The change of row, the change of column, and the addition to the wind."""

_BLOCK_SIZE = 4096  # Keeps the temporary arrays in the processor's cache.


class Rewards(NamedTuple):
    """The rewards of a grid's moves."""

    by_symbol: Mapping[bytes, float]
    """The reward of a move into a cell with this symbol."""
    step: float
    """The reward of any other move."""
    bump: float
    """Added when a move is blocked."""


def find_forced_states(layout: GridLayout) -> NDArray[np.bool_]:
    """Return a mask of the states in which all actions have the same single entry."""
    forced = _build_symbol_lookup(False, dict.fromkeys((WALL, HOLE, GOAL, EXIT, CLIFF), True))
    forced = forced[layout.cells.ravel().view(np.uint8)]
    forced[list(layout.jumps)] = True
    return forced


def build_grid_table(
    layout: GridLayout,
    actions: Sequence[str],
    displacements_by_action: Sequence[Sequence[Displacement]],
    probabilities: Sequence[float],
    rewards: Rewards,
    start: int,
) -> Table:
    """Build a table with one entry for each of `probabilities`. A cliff leads to `start`."""
    n_states, n_actions = layout.cells.size, len(actions)
    entry_displacements = [
        displacement for displacements in displacements_by_action for displacement in displacements
    ]
    check_size(n_states * len(entry_displacements))
    displacements = sorted(set(entry_displacements))
    displacement_indices = [
        displacements.index(displacement) for displacement in entry_displacements
    ]

    symbols = layout.cells.ravel().view(np.uint8)
    forced = find_forced_states(layout)
    offsets = compute_offsets(
        np.where(forced, np.uint8(1), np.uint8(len(probabilities))).repeat(n_actions)
    )
    size = offsets[-1]
    columns = np.empty(size), np.empty(size, np.int32), np.empty(size), np.empty(size, bool)

    block_size = min(n_states, _BLOCK_SIZE)
    block_probabilities = np.tile(probabilities, block_size * n_actions)
    block_outcomes = (
        np.arange(block_size)[:, None] + np.multiply(displacement_indices, block_size)
    ).ravel()
    for first in range(0, n_states, block_size):
        # The last block overlaps the one before, so that all have one size.
        first = min(first, n_states - block_size)
        states = np.arange(first, first + block_size, dtype=np.int32)
        has_entry = np.ones((block_size, n_actions, len(probabilities)), bool)
        has_entry[forced[first : first + block_size], :, 1:] = False
        entries = slice(offsets[first * n_actions], offsets[(first + block_size) * n_actions])
        columns[0][entries] = block_probabilities[has_entry.ravel()]
        outcomes = block_outcomes[has_entry.ravel()]
        results = _compute_outcomes(layout, rewards, symbols, states, displacements, start)
        for column, result in zip(columns[1:], results, strict=True):
            result.take(outcomes, out=column[entries], mode="clip")

    def write_single_entries(states: NDArray[np.intp], *entry: ArrayLike) -> None:
        """Write the single entry of every action of `states`."""
        entries = offsets[:-1].reshape(n_states, n_actions)[states].T.astype(np.intp)
        for column, part in zip(columns, entry, strict=True):
            column[entries] = part

    forced_indices, exits = np.flatnonzero(forced), np.flatnonzero(symbols == ord(EXIT))
    write_single_entries(forced_indices, 1.0, forced_indices, 0.0, True)
    write_single_entries(
        exits, 1.0, exits, [layout.payoffs[state] for state in exits.tolist()], True
    )
    for state, target in layout.jumps.items():
        write_single_entries(np.array([state]), 1.0, target, layout.payoffs[state], False)
    return Table(offsets, *columns, range(n_states), actions)


def _build_symbol_lookup(default: float, values: Mapping[bytes, float]) -> NDArray:
    """Return an array of values indexed by the byte of a cell's symbol."""
    lookup = np.full(256, default)
    lookup[list(map(ord, values))] = list(values.values())
    return lookup


def _clip_in_place(indices: NDArray[np.int32], size: int) -> NDArray[np.int32]:
    return indices.clip(np.int32(0), np.int32(size - 1), out=indices)


def _compute_outcomes(
    layout: GridLayout,
    rewards: Rewards,
    symbols: NDArray[np.uint8],
    states: NDArray[np.int32],
    displacements: list[Displacement],
    start: int,
) -> tuple[NDArray[np.generic], ...]:
    """Return the next state, reward and terminated flag, each of shape (displacements, states)."""
    height, width = layout.cells.shape
    row = states // width
    column = states - row * width
    down, right, gust = np.array(displacements, np.int32).T[:, :, None]
    if layout.wind:
        wind = np.array(layout.wind, np.int32)[column]
        down = down - wind - gust * (wind != 0)
    target = _clip_in_place(row + down, height) * width + _clip_in_place(column + right, width)
    entered = symbols.take(target)

    reward = _build_symbol_lookup(float(rewards.step), rewards.by_symbol).take(entered)
    np.copyto(target, states, where=entered == ord(WALL))
    if rewards.bump:
        reward[target == states] += rewards.bump
    target[entered == ord(CLIFF)] = start
    return target, reward, (entered == ord(GOAL)) | (entered == ord(HOLE))
