"""A model's dynamics in the form that kernels take, and the sparse dot products on that form."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.core.state_action_model import StateActionModel, cache_per_dynamics
from agents.core.threads import partition_rows
from agents.core.types import Floats, Values
from agents.jit.compiler import FASTMATH_REASSOCIATE, inline_helper

UNROLLED_MAX_LENGTH = 6
"""Up to this row length, a fully unrolled loop is a third faster."""
SIMD_MIN_LENGTH = 16
"""From this many consecutive next states, SIMD instructions are faster."""
SAMPLED_ROWS, MIN_CONTIGUOUS_FRACTION = 50, 0.1
"""SIMD instructions are used if this fraction of about this many rows allows them."""
CALL_SECONDS, TRANSITION_SECONDS = 5e-6, 1e-9
"""The approximate cost of a backup in SciPy: per call, and per transition."""

type Unsigned = NDArray[np.uint32]
"""numba skips the check for negative indices if the index type is unsigned."""
type Index = int | np.unsignedinteger
type StateRange = tuple[int, int]
"""The start and stop of the states that one thread processes."""


class ModelArrays(NamedTuple):
    """The transitions of a `StateActionModel` in compressed sparse row (CSR) form.

    Attributes:
        state_offsets: The first pair of each state.
        pair_offsets: The first transition of each pair.
        is_sorted: Whether the next states of each pair are known to be strictly ascending.
    """

    state_offsets: Unsigned
    pair_offsets: Unsigned
    next_states: Unsigned
    probabilities: Floats
    is_sorted: bool


@cache_per_dynamics
def get_model_arrays(model: StateActionModel) -> ModelArrays:
    matrix = model.transitions
    state_offsets, pair_offsets, next_states = map(
        as_unsigned, (model.state_offsets, matrix.indptr, matrix.indices)
    )
    is_sorted = _may_have_contiguous_rows(model) and bool(matrix.has_canonical_format)
    return ModelArrays(
        state_offsets, pair_offsets, next_states, as_read_only(matrix.data), is_sorted
    )


def _may_have_contiguous_rows(model: StateActionModel) -> bool:
    """Test a sample of the rows, since only contiguous ones gain from the scan for `is_sorted`."""
    if model.max_successor_count < SIMD_MIN_LENGTH:
        return False
    offsets, columns = model.transitions.indptr, model.transitions.indices
    step = len(model) // SAMPLED_ROWS | 1
    starts, lasts = offsets[:-1:step], offsets[1::step] - 1
    spans = columns.take(lasts, mode="clip") - columns.take(starts, mode="clip")
    is_contiguous = (spans == lasts - starts) & (spans >= SIMD_MIN_LENGTH - 1)
    return int(np.count_nonzero(is_contiguous)) > MIN_CONTIGUOUS_FRACTION * len(starts)


@cache_per_dynamics
def partition_states(model: StateActionModel) -> list[StateRange]:
    """Return a range of states for each thread."""
    return partition_rows(model.transitions.indptr[model.state_offsets])


def estimate_backup_seconds(model: StateActionModel) -> float:
    """Estimate the duration of one backup of all pairs without numba."""
    return CALL_SECONDS + TRANSITION_SECONDS * model.transitions.nnz


def as_unsigned(indices: NDArray[np.integer]) -> Unsigned:
    return as_read_only(indices.astype(np.int32, copy=False).view(np.uint32))


def as_read_only(array: NDArray) -> NDArray:
    """Return a read-only view. numba compiles again for each mix of read-only and other arrays."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


@inline_helper
def is_contiguous(columns: Unsigned, start: Index, stop: Index) -> bool | np.bool_:
    """Return whether a sorted row has consecutive columns, and is long enough for SIMD."""
    return (
        stop >= start + SIMD_MIN_LENGTH and columns[stop - 1] + start == columns[start] + stop - 1
    )


@inline_helper(fastmath=FASTMATH_REASSOCIATE)
def dot_contiguous(weights: Floats, start: Index, stop: Index, x: Floats, column: int) -> float:
    """Return `weights[start:stop] @ x[column : column + stop - start]`."""
    total, first_weight, first_column = 0.0, np.uint64(start), np.uint64(column)
    for k in range(np.uint64(stop - start)):
        total += weights[first_weight + k] * x[first_column + k]
    return total


@inline_helper
def dot_row(
    columns: Unsigned, weights: Floats, is_sorted: bool, start: Index, stop: Index, x: Floats
) -> float:
    """Return `weights[start:stop] @ x[columns[start:stop]]`."""
    total, first, length = 0.0, np.uint64(start), np.uint64(stop - start)
    if length <= UNROLLED_MAX_LENGTH:
        for k in range(np.uint64(UNROLLED_MAX_LENGTH)):
            if k >= length:
                break
            total += weights[first + k] * x[columns[first + k]]
        return total
    if is_sorted and is_contiguous(columns, start, stop):
        return dot_contiguous(weights, start, stop, x, columns[start])
    # Four independent sums hide the latency of an addition.
    sum_1 = sum_2 = sum_3 = 0.0
    tail = first + (length & ~np.uint64(3))
    for entry in range(first, tail, np.uint64(4)):
        total += weights[entry] * x[columns[entry]]
        sum_1 += weights[entry + np.uint64(1)] * x[columns[entry + np.uint64(1)]]
        sum_2 += weights[entry + np.uint64(2)] * x[columns[entry + np.uint64(2)]]
        sum_3 += weights[entry + np.uint64(3)] * x[columns[entry + np.uint64(3)]]
    for entry in range(tail, first + length):
        total += weights[entry] * x[columns[entry]]
    return (total + sum_1) + (sum_2 + sum_3)


@inline_helper
def compute_q_value(
    arrays: ModelArrays, rewards: Floats, gamma: float, values: Values, pair: Index
) -> float:
    """Return the Bellman backup of one pair."""
    _, offsets, next_states, probabilities, is_sorted = arrays
    start, stop = offsets[pair], offsets[pair + 1]
    return rewards[pair] + gamma * dot_row(
        next_states, probabilities, is_sorted, start, stop, values
    )


@inline_helper
def compute_best_q_value(
    arrays: ModelArrays, rewards: Floats, gamma: float, values: Values, state: int
) -> float:
    """Return the Bellman backup of one state. At gamma=0, values of -inf have no effect."""
    best, offsets = -np.inf, arrays.state_offsets
    for pair in range(offsets[state], offsets[np.uint64(state) + np.uint64(1)]):
        q = compute_q_value(arrays, rewards, gamma, values, pair) if gamma else rewards[pair]
        best = max(best, q)
    return best
