"""Finds the transitions of a grid that no arrow to an adjacent cell describes."""

import numpy as np
from numpy.typing import NDArray

from gridworlds.table import Table
from gridworlds.table.terminals import Mask, compute_source_states

NO_TELEPORT, RANDOM_TARGET = -1, -2


def find_teleports(table: Table, width: int) -> NDArray[np.intp] | None:
    """Return the target state of each pair that most likely leads to a distant cell.

    A displacement that the actions of a state have in common, such as wind, does not count,
    unless they all lead to one cell.

    Returns:
        Shape (S, A): a state index, `RANDOM_TARGET` if no target has a probability above 0.5, or
        `NO_TELEPORT`. None if no pair teleports.
    """
    sources, targets = compute_source_states(table), table.next_state
    row_steps, column_steps = targets // width - sources // width, targets % width - sources % width
    is_distant = (np.maximum(np.abs(row_steps), np.abs(column_steps)) > 1) & (table.probability > 0)
    if not is_distant.any():
        return None

    if table.n_actions > 2:
        exceeds_drift = np.zeros(len(sources), bool)
        for steps in (row_steps, column_steps):
            means = np.ma.masked_array(
                table.sum_by_pair(table.probability * steps), ~table.available
            )
            drift = np.ma.median(means, axis=1).filled(0)
            exceeds_drift |= np.abs(steps - drift[sources]) > 1.5
        some_target = np.zeros(table.n_states, targets.dtype)
        some_target[sources[is_distant]] = targets[is_distant]
        other_mass = np.bincount(sources, table.probability * (targets != some_target[sources]))
        is_distant &= exceeds_drift | (other_mass[sources] == 0)

    is_teleport = table.sum_by_pair(table.probability * is_distant) > 0.5
    if not is_teleport.any():
        return None
    teleports = np.where(is_teleport, RANDOM_TARGET, NO_TELEPORT)
    entries = np.flatnonzero(is_distant)
    pairs = np.searchsorted(table.offsets, entries, "right") - 1
    outcomes, inverse = np.unique(pairs * table.n_states + targets[entries], return_inverse=True)
    likely = outcomes[np.bincount(inverse, table.probability[entries]) > 0.5]
    teleports.flat[likely // table.n_states] = likely % table.n_states
    return teleports


def find_jumps(table: Table, teleports: NDArray[np.intp]) -> dict[int, int]:
    """Return the target of each state whose actions all teleport to one state."""
    targets = teleports.max(axis=1)
    is_jump = (targets >= 0) & ((teleports == targets[:, None]) | ~table.available).all(axis=1)
    return dict(zip(np.flatnonzero(is_jump).tolist(), targets[is_jump].tolist(), strict=True))


def find_teleport_actions(table: Table, teleports: NDArray[np.intp]) -> Mask:
    """Return the mask of the actions that teleport from most of the states that they leave."""
    moves = (
        table.sum_by_pair(table.probability * (table.next_state != compute_source_states(table)))
        > 0
    )
    moves[list(find_jumps(table, teleports))] = False
    return 2 * (moves & (teleports != NO_TELEPORT)).sum(axis=0) > moves.sum(axis=0)
