"""Gauss–Seidel sweeps in BFS order from the best rewards, for large grid-like models.

The values start at a lower bound, so one sweep propagates a high reward across the whole grid.
Only a band of BFS levels is swept at a time, because the states beyond it would need updating
again. A block of states is skipped until one of its successors changes.
"""

import math
from functools import partial

import numpy as np

from agents.core.threads import run_concurrently
from agents.core.types import Floats, Indices, Mask, Values
from agents.graph.traversal import reverse_graph, search_breadth_first
from agents.jit.arrays import Unsigned, as_read_only
from agents.jit.compiler import FASTMATH_NO_NAN, FASTMATH_REASSOCIATE, Kernel, KernelGroup
from agents.jit.stencil_backup import back_up_stencil
from agents.solvers.convergence import MIN_MAGNITUDE, ConvergenceCriteria, add_bias
from agents.solvers.gauss_seidel.stencils import Stencils, fill_stencils
from gridworlds.table.progress import track_progress

BLOCK_SIZE = 32
"""States that are swept or skipped together, which amortizes the decision."""
BAND_LEVELS = 64
"""BFS levels that are swept together: about the distance that a change propagates backward."""
BLOCKS_PER_CALL = 500_000
"""Compiled code cannot be interrupted, so the kernel returns after this many blocks."""
MAX_INITIAL_SWEEPS, INITIAL_BLOCKS = 300, 40_000
"""The initial work limit: one sweep per state of width up to this, plus this many blocks."""
MIN_SWEEPS, SWEEPS_PER_WIDTH, MAX_SWEEPS = 600, 6, 5000
"""Each block that the band reaches adds about the other methods' cost per block to that limit."""
MONITORED_SWEEPS, MIN_MONITORED_BLOCKS = 60, 20_000
"""The convergence rate is measured over this many sweeps of the band, and this many blocks."""
FORECAST_DISCOUNT = 3
"""The rate often improves, so the forecast of the remaining work is divided by this."""
SOURCE_FRACTIONS = (0.6, 0.1)
"""The sources are the states in this top fraction of the range of local values. If that selects
more than √S states, such as a lake's holes, only the highest determine the order."""


class Wavefront:
    """A lower bound that sweeps raise toward the optimum, starting from the `sources`."""

    def __init__(
        self, stencils: Stencils, criteria: ConvergenceCriteria, sources: Mask | None = None
    ) -> None:
        (n_states, neighbor_count), weights = stencils.neighbors.shape, stencils.weights
        # A local value is a state's value if all of its neighbors had the same stencil.
        rewards, termination = weights[:, 0], 1 - weights[:, 1:].sum(axis=1)
        min_value = (rewards / np.maximum(termination, 1e-2 / n_states)).max(axis=1).min()
        local = (rewards / np.maximum(termination, 0.25 / math.sqrt(n_states))).max(axis=1)

        offsets = np.arange(0, n_states * neighbor_count + 1, neighbor_count, dtype=np.uint32)
        graph = as_read_only(offsets), as_read_only(stencils.neighbors.ravel())
        reverse = tuple(map(as_read_only, reverse_graph.compiled(*graph)))
        has_predecessor = np.diff(reverse[0]) > 0
        if sources is None:
            local = np.where(has_predecessor, local[stencils.indices], local.min())
            for fraction in SOURCE_FRACTIONS:
                sources = local >= local.max() - fraction * np.ptp(local)
                if np.count_nonzero(sources) ** 2 <= n_states:
                    break
        order, levels = search_breadth_first.compiled(*reverse, sources)
        self._positions, neighbors, indices, *dependents = _permute_stencils.compiled(
            order, stencils.neighbors, stencils.indices, *reverse
        )
        # Many sources make the levels larger, but do not make the model harder.
        self._width = min(int(np.sum(levels == levels[n_states // 2])), math.isqrt(n_states))
        levels = levels[::BLOCK_SIZE]
        self._band_stops = np.searchsorted(levels, levels + BAND_LEVELS) + 2
        axes = (0,) * neighbor_count, (0,) * weights.shape[2]
        self._model = neighbors, indices, weights.ravel(), *axes, *dependents, self._band_stops
        self._middle_block = int(np.count_nonzero(has_predecessor)) // BLOCK_SIZE // 2

        total_bias = min(criteria.bias, 0) * n_states * (abs(min_value) + criteria.scale)
        self._values = np.full(n_states, min_value + total_bias)
        self._pending = np.full(len(levels), np.inf)
        self._starts_at_zero = min_value == 0

    @property
    def values(self) -> Values:
        return self._values[self._positions]

    def run(self, criteria: ConvergenceCriteria, cost_fraction: float = 1.0) -> bool:
        """Sweep, and return whether the values converged.

        The sweeps stop early if they would cost more than `cost_fraction` of policy iteration.
        """
        pending, precision, block_count = self._pending, criteria.precision, len(self._pending)
        small_value_ratio = 0.0
        if self._starts_at_zero and criteria.small_value_precision < 1:
            small_value_ratio = criteria.small_value_precision / precision
        limit = INITIAL_BLOCKS + cost_fraction * min(self._width, MAX_INITIAL_SWEEPS) * block_count
        limit_per_block = cost_fraction * min(
            MIN_SWEEPS + SWEEPS_PER_WIDTH * self._width, MAX_SWEEPS
        )
        start, stop, total_work, change = 0, int(min(self._band_stops[0], block_count)), 0, math.inf
        inputs = *self._model, self._values, pending, criteria, small_value_ratio
        for _ in track_progress(range(MAX_SWEEPS * block_count), "solve", total=0):
            budget = min(
                max(MONITORED_SWEEPS * (stop - start), MIN_MONITORED_BLOCKS), BLOCKS_PER_CALL
            )
            previous_stop, previous_change = stop, change
            work, start, stop = _sweep_blocks.compiled(*inputs, 0, stop, block_count, budget)
            if start == block_count:
                break
            total_work, change, forecast = (
                total_work + work,
                float(pending[start:stop].max(initial=0)),
                0.0,
            )
            if stop == previous_stop and 0 < change < math.inf:
                # Values that are still far too low converge at their relative change per sweep.
                rate = max(math.log(max(previous_change / change, 1)), change * MONITORED_SWEEPS)
                forecast = work * math.log(change / precision) / rate
            if total_work + forecast / FORECAST_DISCOUNT > limit + limit_per_block * stop:
                break
        return start == block_count

    def sweep_from(self, values: Values, criteria: ConvergenceCriteria, sweep_count: int) -> Values:
        """Return `values` after sweeps over all levels, with the work of at most `sweep_count`.

        Two threads each sweep half of the states in a copy, so the result is deterministic.
        """

        def sweep_half(start: int, stop: int) -> Values:
            copy, pending = self._values.copy(), np.full(len(self._pending), np.inf)
            inputs = *self._model, copy, pending, criteria, 0.0, start, stop, stop
            for remaining in range(sweep_count * (stop - start), 0, -BLOCKS_PER_CALL):
                _sweep_blocks.compiled(*inputs, min(remaining, BLOCKS_PER_CALL))
            return copy[start * BLOCK_SIZE : stop * BLOCK_SIZE]

        self._values[self._positions] = values
        first = partial(sweep_half, 0, self._middle_block)
        second = partial(sweep_half, self._middle_block, len(self._pending))
        self._values = np.concatenate(run_concurrently(first, second, sweep_count * len(values)))
        return self.values


@Kernel
def _permute_stencils(
    order: Unsigned,
    neighbors: Unsigned,
    indices: Unsigned,
    reverse_offsets: Unsigned,
    predecessors: Unsigned,
) -> tuple[Unsigned, Unsigned, Unsigned, Unsigned, Unsigned]:
    """Return each state's position, the stencils in sweep order, and each block's dependents."""
    n_states, neighbor_count = neighbors.shape
    positions = np.empty(n_states, np.uint32)
    for position in range(n_states):
        positions[order[position]] = position
    block_count = (n_states + BLOCK_SIZE - 1) // BLOCK_SIZE
    new_neighbors = np.empty(n_states * neighbor_count, np.uint32)
    new_indices, dependent_offsets = np.empty_like(indices), np.zeros(block_count + 1, np.uint32)
    dependents, dependent_count = np.empty(len(predecessors) + 1, np.uint32), 0
    last_listed_by = np.full(block_count, block_count, np.uint32)
    for position in range(n_states):
        state, block = order[position], position // BLOCK_SIZE
        new_indices[position] = indices[state]
        for k in range(neighbor_count):
            new_neighbors[position * neighbor_count + k] = positions[neighbors[state, k]]
        for edge in range(reverse_offsets[state], reverse_offsets[state + 1]):
            dependents[dependent_count] = dependent = positions[predecessors[edge]] // BLOCK_SIZE
            dependent_count += last_listed_by[dependent] != block
            last_listed_by[dependent] = block
        dependent_offsets[block + 1] = dependent_count
    return positions, new_neighbors, new_indices, dependent_offsets, dependents[:dependent_count]


@Kernel.with_options(
    fastmath=FASTMATH_REASSOCIATE | FASTMATH_NO_NAN, extensions=["agents.jit.simd"]
)
def _sweep_blocks(
    neighbors: Unsigned,
    indices: Unsigned,
    weights: Floats,
    neighbor_axis: tuple[int, ...],
    action_axis: tuple[int, ...],
    dependent_offsets: Unsigned,
    dependents: Unsigned,
    band_stops: Indices,
    values: Floats,
    pending: Floats,
    criteria: ConvergenceCriteria,
    small_value_ratio: float,
    first_block: int,
    stop: int,
    block_count: int,
    budget: int,
) -> tuple[int, int, int]:
    """Sweep until no block is pending. Return the number of blocks swept, and the band's range.

    `pending` is the total relative change of a block's successors since its last sweep.
    """
    neighbor_count, n_actions = np.uint64(len(neighbor_axis)), np.uint64(len(action_axis))
    stencil_size = (neighbor_count + np.uint64(1)) * n_actions
    scale, precision, start, work = criteria.scale, criteria.precision, first_block, 0
    while True:
        while start < block_count and pending[start] <= precision:
            start += 1
        if start == block_count or work >= budget:
            break
        stop = max(stop, min(band_stops[start], block_count))
        for block in range(start, stop):
            if pending[block] <= precision:
                continue
            pending[block], change, min_magnitude = 0.0, 0.0, np.inf
            stop_state = min((block + 1) * BLOCK_SIZE, len(values))
            for state in range(np.uint64(block * BLOCK_SIZE), np.uint64(stop_state)):
                weight, neighbor = indices[state] * stencil_size, state * neighbor_count
                best = back_up_stencil(
                    weights, weight, values, neighbors, neighbor, neighbor_axis, action_axis
                )
                best = max(add_bias(best, criteria), values[state])
                increase, values[state] = best - values[state], best
                if small_value_ratio:
                    own_scale = min(scale, small_value_ratio * abs(best) + MIN_MAGNITUDE)
                    change = max(change, increase / (abs(best) + own_scale))
                else:
                    change, min_magnitude = max(change, increase), min(min_magnitude, abs(best))
            # One division per block instead of one per state saves a quarter of the time.
            change = change if small_value_ratio else change / (min_magnitude + scale)
            for entry in range(dependent_offsets[block], dependent_offsets[block + 1]):
                pending[dependents[entry]] += change
                start = min(start, dependents[entry])
            work += 1
        start = max(start, first_block)
    return work, start, stop


KERNELS = KernelGroup(
    fill_stencils, reverse_graph, search_breadth_first, _permute_stencils, _sweep_blocks
)
