"""Construction of a table from arrays, for worlds whose dynamics are a formula."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.table.arrays import Table, compute_offsets


def build_table_from_outcomes(
    probability: ArrayLike,
    next_state: ArrayLike,
    reward: ArrayLike,
    available: ArrayLike = True,
) -> Table:
    """Build a table from arrays that broadcast to (S, A, K), for K outcomes per action.

    An entry is omitted where `available` is False. A state with no available action is terminal.
    """
    probability, next_state, reward, is_listed = np.broadcast_arrays(
        probability, next_state, reward, available
    )
    n_states, n_actions, _ = is_listed.shape
    offsets = compute_offsets(is_listed.sum(axis=2))
    table = Table(
        offsets,
        probability[is_listed].astype(np.float64, copy=False),
        next_state[is_listed].astype(np.int32, copy=False),
        reward[is_listed].astype(np.float64, copy=False),
        np.zeros(offsets[-1], bool),
        range(n_states),
        range(n_actions),
    )
    return with_terminals(table)


def with_entries(table: Table, entries: NDArray[np.intp], bounds: NDArray[np.integer]) -> Table:
    """Return `table` with only `entries`, which `bounds` partitions among all the pairs."""
    probability, next_state, reward, terminated = (column[entries] for column in table.columns)
    columns = probability, next_state, reward, terminated
    return Table(bounds.astype(np.int32), *columns, table.states, table.actions)


def with_terminals(table: Table) -> Table:
    """Return `table` with each actionless state absorbing, and `terminated` on entering it."""
    terminal = table.entry_counts == 0
    if not terminal.any():
        return table
    terminated = table.terminated | terminal[table.next_state]
    return with_absorbing(replace(table, terminated=terminated), np.flatnonzero(terminal))


def with_absorbing(table: Table, states: NDArray[np.integer]) -> Table:
    """Return `table` with `[(1.0, s, 0.0, True)]` for each action of the ascending `states`."""
    size = len(states) * table.n_actions
    rows = Table(
        np.arange(size + 1, dtype=np.int32),
        np.ones(size),
        states.astype(np.int32).repeat(table.n_actions),
        np.zeros(size),
        np.ones(size, bool),
        range(len(states)),
        table.actions,
    )
    return table.with_rows(states, rows) if size else table
