"""State elimination: shrink x = b + P x by substituting the states that have few neighbors.

Each round eliminates an independent set of states, and connects their predecessors to their
successors. SuperLU would spend most of its time on such states, because it orders them one at a
time and treats the sparsity pattern as symmetric. It receives only the remaining core.
"""

import numpy as np
from scipy import sparse

from agents.core.rounding import RESOLUTION
from agents.core.state_action_model import scale_rows
from agents.core.types import Floats, Mask
from agents.jit.arrays import Unsigned, as_read_only, as_unsigned
from agents.jit.compiler import Kernel, KernelGroup
from agents.linalg.factorization import MIN_TERMINATION, Solver

MAX_ROUNDS = 100
"""Twenty or thirty are typical."""
MIN_ELIMINATED_FRACTION = 0.07
"""A round that eliminates a smaller fraction of the states is slower than factorizing them."""
MAX_MEAN_DEGREE = 30
"""With more transitions per state, few states are cheap to eliminate."""
MAX_FILL_FACTOR = 1.5
"""The transitions of a grid grow by less than this. A round that exceeds it is discarded."""
MIN_CORE_STATES = 100
"""A dense solve of this size is faster than further rounds."""

type Edges = tuple[Unsigned, Unsigned, Floats]
"""Sources, targets and weights, with the original state indices."""


def is_sparse_enough(transitions: sparse.csr_array) -> bool:
    return transitions.nnz <= MAX_MEAN_DEGREE * transitions.shape[0]


class StateElimination:
    """The eliminated states' equations, and `core`: the chain censored to the remaining states."""

    def __init__(self, transitions: sparse.csr_array) -> None:
        n = transitions.shape[0]
        offsets, columns = as_unsigned(transitions.indptr), as_unsigned(transitions.indices)
        weights = transitions.data
        termination = 1 + MIN_TERMINATION - transitions @ np.ones(n)
        termination[(termination < MIN_TERMINATION) & (termination > -RESOLUTION)] = MIN_TERMINATION
        self._core_states, self._holding_times = np.arange(n, dtype=np.uint32), np.empty(n)
        self._rounds: list[tuple[Edges, Edges]] = []
        for _ in range(MAX_ROUNDS):
            graph = as_read_only(offsets), as_read_only(columns)
            is_eliminated = _choose_independent_states.compiled(*graph)
            chain, incoming, outgoing = _eliminate_states.compiled(
                *graph,
                as_read_only(weights),
                termination,
                is_eliminated,
                self._core_states,
                self._holding_times,
            )
            if len(chain[1]) > MAX_FILL_FACTOR * transitions.nnz:
                break
            offsets, columns, weights, termination = chain
            self._rounds.append((incoming, outgoing))
            self._core_states, n = self._core_states[~is_eliminated], len(termination)
            if n <= MIN_CORE_STATES or n > (1 - MIN_ELIMINATED_FRACTION) * len(is_eliminated):
                break
        core = sparse.csr_array(
            (weights, columns.astype(np.int32), offsets.astype(np.int32)), (n, n)
        )
        self._holding_times[self._core_states] = times = 1 / (termination + core @ np.ones(n))
        self.core = scale_rows(core, times)

    def solve(self, solve_core: Solver, b: Floats, transposed: bool) -> Floats:
        """Solve by forward substitution, a solve of the core, and back substitution."""
        x = np.array(b, np.float64)
        for incoming, outgoing in self._rounds:
            _substitute.compiled(*(outgoing if transposed else incoming), x, transposed)
        if not transposed:
            x *= self._holding_times
        x[self._core_states] = solve_core(x[self._core_states], transposed)
        if transposed:
            x *= self._holding_times
        for incoming, outgoing in reversed(self._rounds):
            _substitute.compiled(*(incoming if transposed else outgoing), x, transposed)
        return x


@Kernel
def _substitute(
    sources: Unsigned, targets: Unsigned, weights: Floats, x: Floats, transposed: bool
) -> None:
    rows, columns = (targets, sources) if transposed else (sources, targets)
    for edge in range(len(weights)):
        x[rows[edge]] += weights[edge] * x[columns[edge]]


@Kernel
def _choose_independent_states(offsets: Unsigned, columns: Unsigned) -> Mask:
    """Return non-adjacent states whose Markowitz cost (fill-in) is at most about the mean."""
    n = len(offsets) - 1
    costs = np.zeros(n, np.float32)
    for column in columns:
        costs[column] += 1
    for state in range(n):
        costs[state] = np.sqrt(costs[state] * np.float32(offsets[state + 1] - offsets[state]))
    unmarked, adjacent, chosen = 0, 1, 2
    marks, mean_cost = np.zeros(n, np.uint8), costs.astype(np.float64).mean()
    for max_cost in (0.7 * mean_cost, 1.02 * mean_cost):
        for state in range(n - 1):  # The last state keeps the core from being empty.
            if marks[state] == unmarked and costs[state] <= max_cost:
                successor_marks = 0
                for entry in range(offsets[state], offsets[state + 1]):
                    successor_marks |= marks[columns[entry]]
                if successor_marks < chosen:
                    for entry in range(offsets[state], offsets[state + 1]):
                        marks[columns[entry]] = adjacent
                    marks[state] = chosen
    return marks == chosen


@Kernel
def _eliminate_states(
    offsets: Unsigned,
    columns: Unsigned,
    weights: Floats,
    termination: Floats,
    is_eliminated: Mask,
    original: Unsigned,
    holding_times: Floats,
) -> tuple[tuple[Unsigned, Unsigned, Floats, Floats], Edges, Edges]:
    """Return the remaining chain, the edges into the eliminated states, and the edges out of them.

    Self-loops are dropped. A state's exit probability is a sum, which avoids cancellation.
    """
    n, size, one = len(is_eliminated), len(columns), np.uint64(1)
    new_index, kept_count, capacity = np.empty(n, np.uint32), 0, size + 1
    sources, targets = np.empty(size, np.uint32), np.empty(size, np.uint32)
    factors, outgoing_count = np.empty(size), np.uint64(0)
    for state in range(n):
        new_index[state], kept_count = kept_count, kept_count + (not is_eliminated[state])
        if is_eliminated[state]:
            exit_probability = termination[state]
            for entry in range(offsets[state], offsets[state + 1]):
                exit_probability += weights[entry] * (columns[entry] != state)
            holding_times[original[state]] = 1 / exit_probability
            for entry in range(offsets[state], offsets[state + 1]):
                sources[outgoing_count] = original[state]
                targets[outgoing_count] = original[columns[entry]]
                factors[outgoing_count] = weights[entry] / exit_probability
                outgoing_count += np.uint64(columns[entry] != state)
    for column in columns:
        capacity += (offsets[column + one] - offsets[column]) * is_eliminated[column]

    new_offsets, new_termination = np.zeros(kept_count + 1, np.uint32), np.empty(kept_count)
    new_columns, new_weights = np.empty(capacity, np.uint32), np.empty(capacity)
    accumulator, last_row = np.zeros(n), np.full(n, n, np.uint32)
    entry_count, edge_count = np.uint64(0), outgoing_count
    for state in range(np.uint64(n)):
        if is_eliminated[state]:
            continue
        row_start, last_row[state], row_termination = entry_count, state, termination[state]
        for entry in range(offsets[state], offsets[state + one]):
            via, factor, start, stop = columns[entry], 1.0, entry, np.uint32(entry + one)
            if is_eliminated[via]:
                factor = weights[entry] * holding_times[original[via]]
                start, stop = offsets[via], offsets[via + one]
                sources[edge_count], targets[edge_count] = original[state], original[via]
                factors[edge_count], edge_count = factor, edge_count + one
                last_row[via] = state
                row_termination += factor * termination[via]
            for inherited in range(start, stop):
                new_columns[entry_count] = column = columns[inherited]
                entry_count += np.uint64(last_row[column] != state)
                last_row[column] = state
                accumulator[column] += factor * weights[inherited]
        accumulator[state] = 0
        for entry in range(row_start, entry_count):
            column = new_columns[entry]
            new_columns[entry], new_weights[entry] = new_index[column], accumulator[column]
            accumulator[column] = 0
        new_offsets[new_index[state] + one] = entry_count
        new_termination[new_index[state]] = row_termination
    outgoing, incoming = slice(0, outgoing_count), slice(outgoing_count, edge_count)
    return (
        (new_offsets, new_columns[:entry_count], new_weights[:entry_count], new_termination),
        (sources[incoming].copy(), targets[incoming].copy(), factors[incoming].copy()),
        (sources[outgoing].copy(), targets[outgoing].copy(), factors[outgoing].copy()),
    )


KERNELS = KernelGroup(_choose_independent_states, _eliminate_states, _substitute)
