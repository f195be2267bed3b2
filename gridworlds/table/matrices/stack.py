"""Uniform access to the caller's matrices: dense or sparse, in any container and layout."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.table.arrays import MAX_ENTRIES, check_size, compute_offsets
from gridworlds.table.checks import SUM_TOLERANCE, to_python_scalar
from gridworlds.table.names import Names, align_pandas
from gridworlds.table.options import make_option_error

type MatrixLayout = Literal["ass", "sas"]
"""The order of the axes: [action, state, next state], or [state, action, next state]."""
type Matrices = ArrayLike | Sequence[Any] | Mapping[Any, Any]
"""Dense, sparse or pandas matrices, in an array, a list or a dict."""
type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]

AXES = {"ass": "[action][state, next_state]", "sas": "[state][action, next_state]"}
NUMPY_MAX_ENTRIES = 10_000
"""Up to this many entries, NumPy finishes before SciPy has constructed a sparse matrix."""
MASKING_MIN_DENSITY = 0.7
"""Above this fraction of non-zeros, a mask copies them faster than a list of their indices."""


class Entries(NamedTuple):
    """The non-zero transitions, ordered by state and action. The arrays are new."""

    counts: NDArray[np.int32]
    """Shape (S * A,): the number of entries of each state-action pair."""
    probability: Floats
    next_state: NDArray[np.int32]


class MatrixStack:
    """Numbers indexed by state, action and next state. The caller's arrays are only read.

    Attributes:
        states: The keys of the states.
        actions: The keys of the actions.
        state_labels: The pandas labels of the states, or else `states` itself.
        action_labels: The pandas labels of the actions, or else `actions` itself.
        omitted: Shape (S, A): the rows that are `None` or not listed; None if there are none.
    """

    def __init__(
        self,
        argument: str,
        matrices: Any,
        layout: MatrixLayout | None,
        pair_indices: tuple[ArrayLike | None, ArrayLike | None] = (None, None),
    ) -> None:
        """Check the shapes of `matrices`, which the caller passed as `argument`."""
        if layout not in (None, *AXES):
            expected = " or ".join(f"{name!r} for {axes}" for name, axes in AXES.items())
            raise make_option_error("layout", expected, layout)
        self._argument, self._layout = argument, layout or "ass"
        self._dense: NDArray | None = None
        self._blocks: list[Any] = []
        self.omitted: Mask | None = None
        self.row_indices: NDArray[np.intp] | None = None
        """Shape (S * A,): for a state-action matrix, the row of each pair; None if in order."""
        self.row_count = 0
        """The number of rows of a state-action matrix, and 0 for any other form."""
        self._is_positional = not isinstance(matrices, Mapping)
        has_indices = any(indices is not None for indices in pair_indices)
        if has_indices or len(getattr(matrices, "shape", ())) == 2:
            self._read_pair_matrix(matrices, layout, pair_indices if has_indices else None)
        else:
            self._read_matrices(matrices)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and actions."""
        return len(self.states), len(self.actions)

    @property
    def is_dense(self) -> bool:
        """Whether the numbers are stored in one array, so that extracted rows are sorted."""
        return self._dense is not None

    @property
    def fits_both_layouts(self) -> bool:
        """Whether this is an unlabelled dense cube, whose shape does not imply the layout."""
        state_count, action_count = self.shape
        return self._dense is not None and self._is_positional and state_count == action_count > 1

    def extract_entries(self, selected: Mask | None = None) -> Entries:
        """Copy the non-zero entries of the `selected` pairs, of shape (S, A), or of all pairs."""
        if self._dense is not None:
            counts, values, next_state = _extract_dense(self._dense, selected)
        else:
            counts, values, next_state = self._extract_sparse(selected)
        return Entries(counts, values.astype(np.float64, copy=False), next_state)

    def get_values(self, pairs: NDArray[np.intp], next_states: NDArray[np.int32]) -> Floats:
        """Return the number at each `(pair, next state)`, where `pair = s * A + a`."""
        from scipy import sparse

        if not len(pairs):
            return np.empty(0)
        if self._dense is not None:
            values = self._dense[(*np.divmod(pairs, len(self.actions)), next_states)]
        else:
            stacked = sparse.vstack(self._blocks, format="csr")
            stacked.sum_duplicates()  # Sorted rows allow a binary search.
            rows = self._list_rows()
            values = stacked[pairs if rows is None else rows.take(pairs), next_states]
        return np.asarray(values, np.float64).ravel()

    def _read_matrices(self, matrices: Any) -> None:
        """Read one matrix per action (layout "ass") or per state (layout "sas")."""
        from scipy import sparse

        by_action = self._layout == "ass"
        keys: Sequence[Hashable] = ()
        if isinstance(matrices, Mapping):
            is_numbered = all(key in matrices for key in range(len(matrices)))
            keys = range(len(matrices)) if is_numbered else tuple(map(to_python_scalar, matrices))
            matrices = [matrices[key] for key in keys]
        row_labels = column_labels = None
        if isinstance(matrices, list | tuple) and matrices and hasattr(matrices[0], "columns"):
            self._is_positional = False
            row_labels = _order_labels(matrices[0].index)
            column_labels = row_labels if by_action else keys or _order_labels(matrices[0].columns)
            matrices = self._align_frames(matrices, row_labels, column_labels)
        blocks = self._convert_blocks(matrices)
        keys, row_keys = keys or range(len(blocks)), range(blocks[0].shape[0])
        state_keys, action_keys = (row_keys, keys) if by_action else (keys, row_keys)
        self.states, self.state_labels = _assign_labels(state_keys, column_labels)
        self.actions, self.action_labels = _assign_labels(
            action_keys, None if by_action else row_labels
        )
        self._check_entry_count(blocks)
        if isinstance(blocks, np.ndarray) or not any(map(sparse.issparse, blocks)):
            self._dense = np.asarray(blocks).swapaxes(0, int(by_action))
        else:
            self._blocks = [_convert_to_csr(block) for block in blocks]

    def _align_frames(
        self, frames: Sequence[Any], row_labels: Sequence[Any], column_labels: Sequence[Any]
    ) -> list[Any]:
        """Order the rows and columns of every DataFrame as those of the first."""
        rows, columns = Names(row_labels), Names(column_labels)
        return [align_pandas(frame, self._argument, rows, columns) for frame in frames]

    def _read_pair_matrix(
        self,
        matrix: Any,
        layout: MatrixLayout | None,
        pair_indices: tuple[ArrayLike | None, ArrayLike | None] | None,
    ) -> None:
        """Read one matrix that has a row for each state-action pair."""
        from scipy import sparse

        if hasattr(matrix, "columns"):
            raise ValueError(
                f"{self._argument} is one matrix, a DataFrame of shape {matrix.shape}. Pass a dict "
                "with one DataFrame per action, or read a list of transitions with "
                "MDP.from_transitions."
            )
        if not sparse.issparse(matrix):
            matrix = np.asarray(matrix, np.float64)
        if matrix.ndim != 2 or 0 in matrix.shape:
            raise ValueError(
                f"{self._argument} must be a matrix with one row per state-action pair and one "
                f"column per state, but its shape is {matrix.shape}."
            )
        self.row_count, state_count = matrix.shape
        if pair_indices is not None:
            action_count = self._index_rows(pair_indices, state_count)
        else:
            action_count, remainder = divmod(self.row_count, state_count)
            if layout is None or remainder:
                raise ValueError(
                    f"{self._argument} is one matrix, of shape {matrix.shape}. Pass a list with "
                    'one matrix per action; or layout="sas" if row s * A + a holds state s and '
                    "action a; or s_indices= and a_indices= with the state and action of each row."
                )
            if layout == "ass":
                self.row_indices = _transpose_rows(action_count, state_count)
        self.states = self.state_labels = range(state_count)
        self.actions = self.action_labels = range(action_count)
        self._layout, self._is_positional = "sas", False
        self._check_entry_count([matrix])
        if isinstance(matrix, np.ndarray) and self.row_indices is None:
            self._dense = matrix.reshape(state_count, action_count, state_count)
        else:
            self._blocks = [_convert_to_csr(matrix)]

    def _index_rows(self, pair_indices: tuple[Any, Any], state_count: int) -> int:
        """Set `row_indices` from the state and action of each row, and return the action count."""
        states, actions = map(np.asarray, pair_indices)
        limits = ("s_indices", states, state_count), ("a_indices", actions, MAX_ENTRIES)
        for name, indices, limit in limits:
            is_vector = indices.shape == (self.row_count,) and indices.dtype.kind in "iu"
            if not (is_vector and indices.min() >= 0 and indices.max() < limit):
                expected = f"{self.row_count:,} integers from 0 to {limit - 1:,}, one per row"
                raise make_option_error(name, expected, indices.tolist())
        action_count = int(actions.max()) + 1
        check_size(state_count * action_count, "pairs of state and action")
        pairs = states.astype(np.intp, copy=False) * action_count
        pairs += actions.astype(np.intp, copy=False)
        if len(pairs) == state_count * action_count and (pairs[1:] > pairs[:-1]).all():
            return action_count
        rows, self.row_indices = np.arange(len(pairs)), np.full(state_count * action_count, -1)
        self.row_indices[pairs] = rows
        if (repeated := self.row_indices.take(pairs) != rows).any():
            state, action = divmod(int(pairs[repeated.argmax()]), action_count)
            raise ValueError(f"s_indices and a_indices list state {state}, action {action} twice.")
        self.omitted = (self.row_indices < 0).reshape(state_count, action_count)
        return action_count

    def _check_entry_count(self, blocks: Any) -> None:
        state_count, action_count = self.shape
        check_size(state_count * action_count, "pairs of state and action")
        # Views and repeats of one matrix can represent more numbers than fit in memory.
        if self._argument == "transitions" and state_count**2 * action_count > MAX_ENTRIES:
            for count in accumulate(_count_nonzeros(blocks)):
                check_size(count, "entries or more")

    def _convert_blocks(self, matrices: Any) -> Any:
        """Return a list or an array of numeric matrices whose shapes fit the layout."""
        from scipy.sparse import issparse

        expected = f"{self._argument} must be matrices of numbers, indexed {AXES[self._layout]}"
        try:
            if isinstance(matrices, np.ndarray) and matrices.dtype.kind in "fiub":
                blocks: Any = matrices
                shapes = [block.shape for block in blocks[:1]]
            else:
                blocks = self._fill_omitted_rows(list(matrices))
                blocks = [m if issparse(m) else np.asarray(m, np.float64) for m in blocks]
                shapes = [block.shape for block in blocks]
        except (TypeError, ValueError, IndexError) as error:
            raise ValueError(f"{expected}: {error}.") from None
        if not shapes:
            raise ValueError(f"{expected}, but there is none.")
        for index, shape in enumerate(shapes):
            if len(shape) != 2 or 0 in shape or shape != shapes[0]:
                raise ValueError(f"{expected}, but matrix {index} has shape {shape}.")
        block_count, (row_count, column_count) = len(blocks), shapes[0]
        if column_count != (row_count if self._layout == "ass" else block_count):
            advice = ""
            if column_count in (block_count, row_count):
                other = "sas" if self._layout == "ass" else "ass"
                advice = f' If it is indexed {AXES[other]}, pass layout="{other}".'
            elif block_count == row_count:
                advice = " If it is indexed [state, next_state, action], use .transpose(2, 0, 1)."
            shape = block_count, row_count, column_count
            raise ValueError(f"{expected}, but its shape is {shape}.{advice}")
        return blocks

    def _fill_omitted_rows(self, blocks: list[Any]) -> list[Any]:
        """Replace each row or matrix that is `None` with zeros, and record it in `omitted`."""
        omitted_by_block = {
            index: [0] if block is None else [i for i, row in enumerate(block) if row is None]
            for index, block in enumerate(blocks)
            if block is None or _is_nested(block)
        }
        if not any(omitted_by_block.values()):
            return blocks
        given = [block for block in blocks if block is not None]
        sample_rows = (row for block in given for row in block if row is not None)
        if (sample := next(sample_rows, None)) is None:
            raise ValueError("every row is None")
        row_count = len(given[0]) if _is_nested(given[0]) else given[0].shape[0]
        zero_row = np.zeros(np.shape(sample)[-1])
        omitted = np.zeros((len(blocks), row_count), bool)
        for index, rows in omitted_by_block.items():
            if blocks[index] is None:
                blocks[index], omitted[index] = [zero_row] * row_count, True
            elif rows:
                blocks[index] = [zero_row if row is None else row for row in blocks[index]]
                omitted[index, rows] = True
        self.omitted = omitted.T if self._layout == "ass" else omitted
        return blocks

    def _list_rows(self) -> NDArray[np.intp] | None:
        """Return the row of each pair in the stacked blocks, or None if that is the pair itself."""
        if self._layout == "ass":
            return _transpose_rows(len(self.actions), len(self.states))
        return self.row_indices

    def _extract_sparse(self, selected: Mask | None) -> Entries:
        blocks = self._blocks
        check_size(sum(int(block.indptr[-1]) for block in blocks))
        lengths = [block.indptr[1:] - block.indptr[:-1] for block in blocks]
        data = [block.data[: block.indptr[-1]] for block in blocks]
        indices = [block.indices[: block.indptr[-1]] for block in blocks]
        if self._layout == "ass" and selected is None and all(map(_is_constant, lengths)):
            # Rows of equal length interleave in one strided copy.
            row_count = len(self.states)
            counts = np.tile(np.array([length[0] for length in lengths], np.int32), row_count)
            return Entries(
                counts,
                _merge_rows(data, row_count, np.float64),
                _merge_rows(indices, row_count, np.int32),
            )
        counts, rows = np.concatenate(lengths, dtype=np.int32), self._list_rows()
        must_copy = len(blocks) > 1 or (rows is None and selected is None)
        values = np.concatenate(data, dtype=np.float64) if must_copy else data[0]
        columns = np.concatenate(indices, dtype=np.int32) if must_copy else indices[0]
        if rows is None and selected is None:
            return Entries(counts, values, columns)
        offsets = compute_offsets(counts)
        rows = np.arange(len(counts)) if rows is None else rows
        counts = counts.take(rows)
        if selected is not None:
            counts *= selected.ravel()
        if not counts.all():
            rows = rows[counts > 0]
        return Entries(counts, *_take_rows(values, columns, offsets, rows, len(self.states)))


def remove_zeros(entries: Entries) -> Entries:
    """Drop stored zeros, and the tiny negative numbers that rounding leaves of `1 - p - q`."""
    counts, probability, next_state = entries
    is_zero = (probability <= 0) & (probability > -SUM_TOLERANCE)
    removed_counts = np.diff(np.flatnonzero(is_zero).searchsorted(compute_offsets(counts)))
    counts = (counts - removed_counts).astype(np.int32)
    return Entries(counts, probability[~is_zero], next_state[~is_zero])


def _extract_dense(cube: NDArray, selected: Mask | None) -> Entries:
    """Extract from an array of shape (S, A, S)."""
    state_count, action_count, _ = cube.shape
    pair_count, columns = state_count * action_count, np.arange(state_count, dtype=np.int32)
    if selected is None and cube[:: max(state_count // 4, 1)].all() and cube[-1].all():
        # The sampled states have no zeros, so copy everything; `remove_zeros` drops any others.
        check_size(cube.size)
        next_state = np.empty(cube.shape, np.int32)
        next_state[...] = columns
        values = np.array(cube, np.float64, order="C").ravel()
        return Entries(np.full(pair_count, state_count, np.int32), values, next_state.ravel())
    is_listed = np.not_equal(cube, 0, order="C")
    if selected is not None:
        is_listed[~selected] = False
    check_size(entry_count := int(np.count_nonzero(is_listed)))
    if entry_count > MASKING_MIN_DENSITY * cube.size:
        counts = is_listed.view(np.uint8).sum(axis=2, dtype=np.int32).ravel()
        return Entries(counts, cube[is_listed], np.broadcast_to(columns, cube.shape)[is_listed])
    flat_indices = is_listed.ravel().nonzero()[0]
    row_starts = np.arange(0, cube.size + 1, state_count)
    offsets = flat_indices.searchsorted(row_starts)
    counts = offsets[1:] - offsets[:-1]
    # The difference is below S, so it is exact even if both terms overflow int32.
    next_state = row_starts[:-1].astype(np.int32).repeat(counts)
    np.subtract(flat_indices, next_state, out=next_state, dtype=np.int32)
    values = cube.take(flat_indices) if cube.flags.c_contiguous else cube[is_listed]
    return Entries(counts.astype(np.int32), values, next_state)


def _take_rows(
    values: NDArray, columns: NDArray, offsets: NDArray, rows: NDArray, column_count: int
) -> tuple[NDArray, NDArray[np.int32]]:
    """Return the values and column indices of these `rows` of a matrix in CSR form."""
    if len(values) <= NUMPY_MAX_ENTRIES:
        starts = offsets.take(rows)
        counts = offsets.take(rows + 1) - starts
        indices = (starts - counts.cumsum() + counts).repeat(counts)
        indices += np.arange(len(indices))
        return values.take(indices), columns.take(indices).astype(np.int32, copy=False)
    from scipy.sparse import csr_array

    matrix = csr_array((values, columns, offsets), (len(offsets) - 1, column_count))[rows]
    return matrix.data, matrix.indices.astype(np.int32, copy=False)


def _merge_rows(arrays: list[NDArray], row_count: int, dtype: type) -> NDArray:
    rows = [array.reshape(row_count, len(array) // row_count) for array in arrays]
    return np.concatenate(rows, axis=1, dtype=dtype).ravel()


def _transpose_rows(action_count: int, state_count: int) -> NDArray[np.intp]:
    """Return `a * S + s` for each pair `s * A + a`."""
    return np.arange(action_count * state_count).reshape(action_count, state_count).T.ravel()


def _is_constant(array: NDArray) -> bool:
    return bool(array[0] == array[-1] and (array == array[0]).all())


def _is_nested(block: object) -> bool:
    return isinstance(block, list | tuple) or (
        isinstance(block, np.ndarray) and block.dtype == object and block.ndim == 1
    )


def _convert_to_csr(matrix: Any) -> Any:
    from scipy import sparse

    return matrix.tocsr() if sparse.issparse(matrix) else sparse.csr_array(matrix)


def _order_labels(pandas_index: Any) -> Sequence[Hashable]:
    """Return the labels of a pandas axis: as a range if they are 0…n−1 in any order."""
    labels = tuple(map(to_python_scalar, pandas_index))
    return range(len(labels)) if set(labels) == set(range(len(labels))) else labels


def _assign_labels(
    keys: Sequence[Hashable], labels: Sequence[Hashable] | None
) -> tuple[Sequence[Hashable], Sequence[Hashable]]:
    """Return the keys and labels of an axis. Integer labels become its keys."""
    if labels is None or len(labels) != len(keys) or labels == keys:
        return keys, keys
    return (labels, labels) if any(isinstance(label, int) for label in labels) else (keys, labels)


def _count_nonzeros(blocks: Iterable[Any]) -> Iterator[int]:
    """Yield counts for a few rows at a time, so that the caller can stop at the size limit."""
    for block in blocks:
        if isinstance(block, np.ndarray):
            row_count = MAX_ENTRIES // block.shape[1] + 1
            for first in range(0, len(block), row_count):
                yield int(np.count_nonzero(block[first : first + row_count]))
        else:
            yield block.nnz
