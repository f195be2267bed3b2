"""Conversion of a table to the matrices that pymdptoolbox and QuantEcon take."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gridworlds.table.arrays import Table
from gridworlds.table.building import with_absorbing
from gridworlds.table.matrices.stack import Floats
from gridworlds.table.terminals import find_idle_states

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

type Transitions = list[csr_matrix] | Floats

MAX_DENSE_BYTES = 4 * 10**9
"""The limit for any stored result: what a laptop can hold in addition to the model."""


def export_matrices(table: Table, sparse: bool = True) -> tuple[Transitions, Floats]:
    """Return new `transitions[a][s, t]` and `rewards[s, a]` with the values of `table`.

    Every row sums to 1, as other libraries require. Terminated transitions lead to one added
    absorbing state with reward 0. An unavailable action is a self-loop with reward -inf.
    """
    from scipy.sparse import csr_matrix

    n_actions, actionless = table.n_actions, table.entry_counts == 0
    can_terminate = bool(actionless.any() or table.probability[table.terminated].any())
    size = table.n_states + can_terminate
    if not sparse and (byte_count := 8 * n_actions * size**2) > MAX_DENSE_BYTES:
        raise ValueError(
            f"Dense transitions of shape ({n_actions:,}, {size:,}, {size:,}) need "
            f"{byte_count / 1e9:,.1f} GB, and the limit is {MAX_DENSE_BYTES / 1e9:.0f} GB: "
            "pass sparse=True."
        )
    table = with_absorbing(table, np.flatnonzero(actionless))
    rewards = np.zeros((size, n_actions))
    mean_rewards = table.sum_by_pair(table.probability * table.reward)
    rewards[: table.n_states] = np.where(table.available, mean_rewards, -np.inf)

    offsets = np.pad(table.offsets, (0, can_terminate * n_actions), "edge")
    empty = np.flatnonzero(offsets[1:] == offsets[:-1])
    # A terminal state with reward 0 is already absorbing, so transitions into it are kept.
    is_absorbing = (find_idle_states(table) & ~mean_rewards.any(axis=1)).repeat(table.entry_counts)
    targets = np.where(table.terminated & ~is_absorbing, size - 1, table.next_state)
    shape = (size * n_actions, size)
    rows = csr_matrix((table.probability, targets, offsets), shape, copy=True)
    rows.sum_duplicates()
    rows = rows + csr_matrix((np.ones(len(empty)), (empty, empty // n_actions)), shape)
    # pymdptoolbox has a smaller tolerance for row sums than a table.
    rows.data /= np.add.reduceat(rows.data, rows.indptr[:-1]).repeat(np.diff(rows.indptr))
    rows = rows[np.arange(size * n_actions).reshape(size, n_actions).T.ravel()]
    if sparse:
        return [rows[first : first + size] for first in range(0, size * n_actions, size)], rewards
    return rows.toarray().reshape(n_actions, size, size), rewards
