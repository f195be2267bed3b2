"""Vectorized sampling of transitions from a table."""

import numpy as np
from numpy.typing import NDArray

from gridworlds.table.arrays import Table
from gridworlds.table.building import with_absorbing

_MAX_LINEAR_SEARCH_ENTRIES = 6  # Up to this count, it needs fewer NumPy calls than bisection.
_BLOCK_SIZE = 1 << 20  # Limits temporary arrays to a few megabytes.


class Sampler:
    """`table` is `source` with its actionless states made absorbing, as `TableEnv` steps them."""

    def __init__(self, source: Table) -> None:
        self.source = source
        self.table = table = with_absorbing(source, np.flatnonzero(source.entry_counts == 0))
        self.available = table.available
        self.masked = not source.available.all()

        counts = np.diff(table.offsets)
        self._max_entry_count = int(counts.max())
        self.cumulative = _compute_cumulative_probabilities(table, counts)
        self._start_offsets, self._end_offsets = (
            widen_to_int64(table.offsets[:-1]),
            table.offsets[1:],
        )
        self.next_state = widen_to_int64(table.next_state)

    def draw(self, pairs: NDArray[np.int64], uniform: NDArray[np.float64]) -> NDArray[np.intp]:
        """Return the entry that `uniform` selects for each `state * n_actions + action`."""
        cumulative = self.cumulative
        entry = self._start_offsets.take(pairs).astype(np.intp, copy=False)
        # A row's cumulative probability ends at exactly 1, so no search can run past its end.
        if self._max_entry_count <= _MAX_LINEAR_SEARCH_ENTRIES:
            for _ in range(self._max_entry_count - 1):
                entry += cumulative.take(entry) <= uniform
            return entry
        last = self._end_offsets.take(pairs).astype(np.intp) - 1
        for power in reversed(range((self._max_entry_count - 1).bit_length())):
            stride = 1 << power
            probe = np.minimum(entry + (stride - 1), last)
            entry += stride * (cumulative.take(probe) <= uniform)
        return entry


def widen_to_int64(numbers: NDArray[np.integer]) -> NDArray[np.integer]:
    """Convert `numbers` to int64 to speed up indexing, unless the copy would be large."""
    return numbers.astype(np.int64) if len(numbers) <= _BLOCK_SIZE else numbers


def _compute_cumulative_probabilities(
    table: Table, counts: NDArray[np.int32]
) -> NDArray[np.float64]:
    """Return cumulative sums per pair. One global sum would lose small probabilities."""
    cumulative = np.ones(len(table.probability))
    for count in np.unique(counts[counts > 1]).tolist():
        start_offsets = table.offsets[:-1][counts == count]
        rows_per_block = _BLOCK_SIZE // count + 1
        for begin in range(0, len(start_offsets), rows_per_block):
            entries = np.arange(count)[:, None] + start_offsets[begin : begin + rows_per_block]
            sums = table.probability[entries].cumsum(axis=0)
            cumulative[entries] = sums / sums[-1]
    return cumulative
