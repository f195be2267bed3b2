"""Afterstates (Sutton and Barto, section 6.8): pairs with identical transition probabilities.

Examples are the stock after ordering and the assets after saving. A backup needs each afterstate's
expected next value only once.
"""

from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from agents.core.products import MatrixVectorProduct
from agents.core.state_action_model import StateActionModel, cache_per_dynamics
from agents.core.threads import map_in_threads
from agents.jit.arrays import Index, ModelArrays, Unsigned, get_model_arrays, partition_states
from agents.jit.compiler import Kernel, inline_helper

MIN_PAIRS_PER_AFTERSTATE = 3
"""With fewer on average, action elimination saves as much."""
MAX_AFTERSTATES_PER_STATE = 4
"""There is typically about one afterstate per state. The search stops at this many."""
MAX_PROBES = 50
"""Hash collisions could otherwise make the search quadratic."""
DENSE_RELATIVE_COST = 0.5
"""The time of a dense product in BLAS, relative to that of a kernel."""


class Afterstates(NamedTuple):
    """The distinct rows of a transition matrix.

    Attributes:
        indices: The afterstate of each pair.
        expectation: Maps values to each afterstate's expected next value.
        relative_cost: The cost of `expectation`, relative to a backup of every pair.
    """

    indices: Unsigned
    expectation: MatrixVectorProduct
    relative_cost: float


@cache_per_dynamics
def find_afterstates(model: StateActionModel) -> Afterstates | None:
    """Return None unless afterstates make backups faster. In a dense model, BLAS always does."""
    if model.max_successor_count > 1 and (afterstates := _find_shared_rows(model)):
        return afterstates
    return build_dense_afterstates(model)


def build_dense_afterstates(model: StateActionModel) -> Afterstates | None:
    """Return each pair as an afterstate of its own if the model is dense, else None."""
    if model.expectation.dense is None:
        return None
    indices = np.arange(len(model), dtype=np.uint32)
    return Afterstates(indices, model.expectation, DENSE_RELATIVE_COST)


def _find_shared_rows(model: StateActionModel) -> Afterstates | None:
    """Deduplicate each thread's pairs, and then the representatives of all threads."""
    arrays = get_model_arrays(model)
    sample = np.arange(min(model.n_states + 1, len(model)), dtype=np.uint32)
    if not len(_deduplicate_rows.compiled(arrays, model.n_states, sample)[1]):
        return None  # If this many rows are all distinct, the rest are too.
    limit = min(len(model) // MIN_PAIRS_PER_AFTERSTATE, MAX_AFTERSTATES_PER_STATE * model.n_states)
    deduplicate = partial(_deduplicate_rows.compiled, arrays, limit)
    partitions = [
        np.arange(*model.state_offsets[[*states]], dtype=np.uint32)
        for states in partition_states(model)
    ]
    local_indices, local_representatives = zip(
        *map_in_threads(deduplicate, partitions), strict=True
    )
    if not all(map(len, local_representatives)):
        return None
    global_indices, representatives = deduplicate(np.concatenate(local_representatives))
    if not len(representatives):
        return None
    offsets = accumulate(map(len, local_representatives), initial=0)
    indices = [
        global_indices[k:].take(local) for local, k in zip(local_indices, offsets, strict=False)
    ]
    rows = model.transitions[representatives]
    cost = rows.nnz / model.transitions.nnz
    return Afterstates(np.concatenate(indices), MatrixVectorProduct(rows), cost)


@Kernel
def _deduplicate_rows(
    arrays: ModelArrays, limit: int, pairs: Unsigned
) -> tuple[Unsigned, Unsigned]:
    """Return each pair's afterstate, and a pair per afterstate (none if over `limit`)."""
    _, offsets, next_states, probabilities, _ = arrays
    indices, representatives = np.empty_like(pairs), np.empty(limit, np.uint32)
    hash_bits, count, one = int(np.log2(4 * limit + 4)), 0, np.uint32(1)
    table, bits = np.full(2**hash_bits + MAX_PROBES, -1, np.int32), probabilities.view(np.uint64)
    for position, pair in enumerate(pairs):
        start, stop, digest = offsets[pair], offsets[pair + one], np.uint64(0)
        if start < stop:
            for entry in (start, np.uint32((start + stop) >> one), np.uint32(stop - one)):
                digest = (digest + bits[entry] + next_states[entry]) * np.uint64(0x9E3779B97F4A7C15)
        first_slot = np.int64(digest >> np.uint64(64 - hash_bits))
        for slot in range(first_slot, first_slot + MAX_PROBES):
            if table[slot] < 0 and count < limit:
                table[slot], representatives[count], count = count, pair, count + 1
            if table[slot] < 0:
                return indices, representatives[:0]
            if _are_rows_equal(arrays, pair, representatives[np.uint32(table[slot])]):
                break
        else:
            return indices, representatives[:0]
        indices[position] = table[slot]
    return indices, representatives[:count]


@inline_helper
def _are_rows_equal(arrays: ModelArrays, first: Index, second: Index) -> bool:
    _, offsets, next_states, probabilities, _ = arrays
    i, j = np.uint64(offsets[first]), np.uint64(offsets[second])
    length = np.uint64(offsets[first + 1] - offsets[first])
    are_equal = length == offsets[second + 1] - offsets[second]
    for k in range(length if are_equal else np.uint64(0)):
        are_equal &= (next_states[i + k] == next_states[j + k]) & (
            probabilities[i + k] == probabilities[j + k]
        )
    return are_equal
