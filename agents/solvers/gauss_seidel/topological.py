"""Gauss–Seidel sweeps within each strongly connected component, in reverse topological order.

A component of one state takes one backup. In a larger one, each sweep also improves the policy,
with action elimination. If the sweeps converge slowly, BiCGSTAB evaluates that policy between them,
to a loose tolerance while the policy is still changing (inexact policy iteration).
"""

from typing import NamedTuple

import numpy as np

from agents.core.state_action_model import StateActionModel, cache_per_dynamics
from agents.core.types import Floats, Indices, Values
from agents.graph.strong_components import find_strong_components
from agents.graph.traversal import get_adjacency, reverse_graph, search_breadth_first
from agents.jit.arrays import Unsigned, as_read_only, get_model_arrays
from agents.jit.compiler import FASTMATH_REASSOCIATE, Kernel, KernelGroup, inline_helper
from agents.linalg.linear_system import GRID_WIDTH_FACTOR
from agents.solvers.convergence import ConvergenceCriteria, add_bias
from agents.solvers.dispatch import estimate_width
from agents.solvers.gauss_seidel.policy_equations import (
    STOP,
    Positions,
    SweepProblem,
    back_up_until_exit,
    build_equations,
    reorder_states,
    solve_equations,
    stop_improper_states,
)
from gridworlds.table.progress import track_progress

STOP_COST_STEPS = (1e4, 1e7)
"""At gamma=1, a state may stop at the cost of this many steps, which keeps the policies proper.
The smaller cost is tried first, because the error of an inexact evaluation is relative to it."""
WORK_PER_CALL = 300_000_000
"""Transitions per kernel call. A kernel cannot be interrupted, so it returns twice a second."""
MAX_SWEEPS = 50_000
"""A last limit: slow progress ends the method much earlier."""
MIN_STALL_LIMIT = 60
"""The number of sweeps allowed without progress, or 4√S if that is larger."""
FEW_ITERATIONS, MANY_ITERATIONS, MAX_ITERATIONS = 3, 8, 250
"""BiCGSTAB iterations that cost as much as building the equations; that cost more than reordering
the states; and after which a restart converges faster."""
FACTORIZATION_MIN_ITERATIONS, FACTORIZATION_OVERHEAD_STATES = 15, 5000
"""A factorization costs this many BiCGSTAB iterations plus one per state of the graph's width.
Its calls to SciPy cost as much as this many more states."""
FACTORIZATION_COUNT, CHAIN_FACTORIZATION_COUNT = 5, 2.5
"""The method stops once BiCGSTAB has cost as much as this many factorizations."""
UNORDERED_MIN_DEGREE = 24
"""With this many transitions per state, values propagate in few sweeps in any order."""
CACHE_LINE_STATES, CACHED_STATES = 8, 10_000
"""With this many jumps beyond a cache line, cache misses cost more than the state order saves."""
MEMORY_BOUND_MIN_DEGREE = 4
"""With no more transitions per state, there is too little data for cache misses to matter."""
FAST_CONTRACTION = 0.02
"""Sweeps that reduce the change to this fraction need no policy evaluation."""
INEXACT_RESIDUAL_FRACTION = 0.03
"""The fraction of the residual that an evaluation leaves while the policy is changing."""
CONVERGED, PAUSED, STALLED = range(3)


class _Iterate(NamedTuple):
    """The arrays that the kernel updates. A pair is skipped until the drift reaches its expiry."""

    values: Values
    policy: Indices
    expiries: Floats


def run_topological_sweeps(
    model: StateActionModel,
    criteria: ConvergenceCriteria,
    values: Values,
    is_lower_bound: bool = False,
    has_improper_policy: bool = False,
) -> bool:
    """Update `values` in place, and return whether they converged.

    Unless `is_lower_bound`, the values of an episodic model are first replaced by a lower bound.
    """
    if not has_improper_policy:
        if not is_lower_bound and criteria.gamma < 1 and model.can_terminate and not criteria.bias:
            # From a lower bound, greedy actions point to the states that were already updated.
            values[:] = min(model.max_over_actions(model.rewards).min(), 0) / (1 - criteria.gamma)
        return sweep_components(model, criteria, values, -np.inf, estimate_width(model))
    for steps in STOP_COST_STEPS:
        stop_value = steps * float(model.rewards.min())
        if not is_lower_bound:
            values[:] = stop_value
        if not sweep_components(model, criteria, values, stop_value, estimate_width(model)):
            return False
        if not values.min() < stop_value / 2:
            break
        is_lower_bound = False
    return True


def sweep_components(
    model: StateActionModel,
    criteria: ConvergenceCriteria,
    values: Values,
    stop_value: float,
    width: int,
) -> bool:
    """Update `values` in place, and return whether they converged."""
    rewards, termination = map(as_read_only, (model.rewards, model.termination_probabilities))
    problem = SweepProblem(get_model_arrays(model), rewards, termination, criteria, stop_value)
    iterate = _Iterate(values, np.full(model.n_states, STOP), np.empty(len(model)))
    order, offsets = _order_states(model, criteria.gamma)
    iterations = FACTORIZATION_MIN_ITERATIONS + min(GRID_WIDTH_FACTOR * model.n_states**0.5, width)
    count = CHAIN_FACTORIZATION_COUNT if model.is_chain else FACTORIZATION_COUNT
    component, budget = (
        0,
        int(count * iterations * (model.n_states + FACTORIZATION_OVERHEAD_STATES)),
    )
    max_calls = 2 + MAX_SWEEPS * model.transitions.nnz // WORK_PER_CALL
    for _ in track_progress(range(max_calls), "solve", total=0):
        status, component, budget = _solve_components.compiled(
            problem, iterate, order, offsets, component, budget
        )
        if status != PAUSED:
            break
    return status == CONVERGED


def _order_states(model: StateActionModel, gamma: float) -> tuple[Unsigned, Unsigned]:
    """Return the states in the order of the first sweep, and the offset of each component."""
    states = np.arange(model.n_states, dtype=np.uint32)
    one_component = np.array([0, model.n_states], np.uint32)
    if gamma < 1 and model.transitions.nnz >= UNORDERED_MIN_DEGREE * model.n_states:
        return states, one_component
    if model.can_terminate:
        return find_strong_components(model)
    sources = states == model.state_indices[model.rewards.argmax()]
    return search_breadth_first.compiled(*_get_reverse_graph(model), sources)[0], one_component


@cache_per_dynamics
def _get_reverse_graph(model: StateActionModel) -> tuple[Unsigned, Unsigned]:
    offsets, targets = reverse_graph.compiled(*get_adjacency(model))
    return as_read_only(offsets), as_read_only(targets)


@Kernel.with_options(fastmath=FASTMATH_REASSOCIATE)
def _solve_components(
    problem: SweepProblem,
    iterate: _Iterate,
    order: Unsigned,
    offsets: Unsigned,
    first_component: int,
    budget: int,
) -> tuple[int, int, int]:
    """Return the status, the component to resume from, and the remaining `budget`.

    The budget is in BiCGSTAB iterations × states.
    """
    values, state_offsets, work = iterate.values, problem.arrays.state_offsets, 0
    positions = np.full(len(values), -1, np.int32)
    for component in range(first_component, len(offsets) - 1):
        start, stop = offsets[component], offsets[component + 1]
        if stop == start + 1:
            state, best = order[start], -np.inf
            for pair in range(state_offsets[state], state_offsets[state + 1]):
                best = max(best, back_up_until_exit(problem, values, state, pair, False)[0])
            values[state] = max(add_bias(best, problem.criteria), problem.stop_value)
            continue
        states = order[start:stop].copy()
        status, work, budget = _solve_component(problem, iterate, states, positions, work, budget)
        if status != CONVERGED:
            return status, component, budget
    return CONVERGED, len(offsets), budget


@inline_helper(allocates=True)
def _solve_component(
    problem: SweepProblem,
    iterate: _Iterate,
    states: Unsigned,
    positions: Positions,
    work: int,
    budget: int,
) -> tuple[int, int, int]:
    """Return the status, and the updated `work` and `budget`."""
    arrays, (values, policy, expiries) = problem.arrays, iterate
    gamma, precision, n = problem.criteria.gamma, problem.criteria.precision, len(states)
    is_memory_bound = len(arrays.next_states) > MEMORY_BOUND_MIN_DEGREE * len(values)
    read_order = _sort_if_scattered(states, positions) if is_memory_bound else states
    is_closed, is_sorted = n == len(values), arrays.is_sorted
    for k, state in enumerate(read_order):
        is_sorted &= states[k] == k
        for pair in range(arrays.state_offsets[state], arrays.state_offsets[state + 1]):
            expiries[pair] = -np.inf
            is_closed &= problem.termination[pair] == 0

    drift, min_change, previous_change, stall_count = 0.0, np.inf, np.inf, 0
    stall_limit = max(MIN_STALL_LIMIT, 4 * int(np.sqrt(n)))
    iterations, has_evaluated = MANY_ITERATIONS if n > CACHED_STATES else 0, False
    for sweep in range(MAX_SWEEPS):
        if work > WORK_PER_CALL:
            return PAUSED, work, budget
        order = read_order if sweep and previous_change > precision else states
        change, gain, is_growing, low, high, cost = _sweep_and_improve(
            problem, iterate, order, drift
        )
        drift, work = drift + _bound_drift(low, high, is_closed, gamma), work + cost
        stall_count = 0 if change < 0.9 * min_change else stall_count + 1
        min_change = min(min_change, change)
        # Near machine precision, the sweeps can cycle.
        is_cycling = change <= 20 * precision and stall_count > (stall_limit if is_growing else 3)
        if (change <= precision and not is_growing) or is_cycling:
            break
        if stall_count > stall_limit or budget < 0:
            return STALLED, work, budget
        is_fast = change <= max(FAST_CONTRACTION * previous_change, precision)
        previous_change = change
        # If evaluations are cheap, the policy is what lags, so it gets two sweeps per evaluation.
        if is_fast or (0 < iterations <= FEW_ITERATIONS and sweep % 2 and gain > precision):
            continue

        for attempt in range(2):
            equations = build_equations(problem, values, policy, states, read_order, positions)
            if attempt or iterations < MANY_ITERATIONS or not reorder_states(equations, states):
                break
            is_sorted = False
        if problem.stop_value > -np.inf:
            stop_improper_states(equations, states, problem.stop_value, values, policy)
        tolerance = INEXACT_RESIDUAL_FRACTION * 0.5 ** min(stall_count, 10) * min(change, gain)
        cost, limit = 2 * len(equations.columns) + 8 * n, MANY_ITERATIONS
        # The first policy of an episodic model ignores most terminal states, so it gets less work.
        if has_evaluated or is_closed:
            limit = max(limit, min(MAX_ITERATIONS, WORK_PER_CALL // cost, budget // n))
        corrections, iterations = solve_equations(
            equations, is_sorted, max(tolerance, precision / 4), limit
        )
        low, high, has_evaluated = np.inf, -np.inf, True
        for k, state in enumerate(states):
            values[state] += corrections[k]
            low, high = min(low, corrections[k]), max(high, corrections[k])
        drift += _bound_drift(low, high, is_closed, gamma)
        work, budget = work + (iterations + 2) * cost, budget - iterations * n
    return CONVERGED, work, budget


@inline_helper(allocates=True)
def _sort_if_scattered(states: Unsigned, positions: Positions) -> Unsigned:
    """Return `states` itself if their order causes few cache misses, else a sorted copy."""
    jump_count = 0
    for k in range(1, len(states)):
        jump_count += (
            1 if abs(np.int64(states[k]) - np.int64(states[k - 1])) > CACHE_LINE_STATES else 0
        )
    if jump_count < CACHED_STATES:
        return states
    result, count = np.empty_like(states), 0
    for state in states:
        positions[state] = 0
    for index in range(len(positions)):
        if positions[index] == 0:
            result[count], positions[index], count = index, -1, count + 1
    return result


@inline_helper
def _bound_drift(low: float, high: float, is_closed: bool, gamma: float) -> float:
    """Bound the change of an action gap, if values changed by `low` to `high` in a component."""
    if is_closed:
        return high - low + (1 - gamma) * max(high, -low)
    return max(high, 0.0) - min(low, 0.0)


@inline_helper
def _sweep_and_improve(
    problem: SweepProblem, iterate: _Iterate, states: Unsigned, drift: float
) -> tuple[float, float, bool, float, float, int]:
    """Run one Gauss–Seidel sweep that also improves the policy.

    Returns:
        The largest relative change of a value; the largest relative gain from a new action;
        whether a near-zero value is still growing; the lowest and highest change; and the work.
    """
    state_offsets, pair_offsets = problem.arrays.state_offsets, problem.arrays.pair_offsets
    criteria, (values, policy, expiries) = problem.criteria, iterate
    change, gain, is_growing, low, high, work = 0.0, 0.0, False, np.inf, -np.inf, 0
    for state in states:
        old_pair = best_pair = policy[state]
        old_q = best = problem.stop_value
        if old_pair != STOP:
            old_q = best = back_up_until_exit(problem, values, state, np.uint32(old_pair), True)[0]
        for pair in range(state_offsets[state], state_offsets[state + 1]):
            if expiries[pair] <= drift and pair != old_pair:
                q, exit_probability = back_up_until_exit(problem, values, state, pair, True)
                work += pair_offsets[pair + 1] - pair_offsets[pair]
                if q > best:
                    best, best_pair = q, np.int64(pair)
                gap = (best - q) * exit_probability if exit_probability > 0 else np.inf
                expiries[pair] = drift + gap
        magnitude = abs(best) + criteria.scale
        if best - old_q <= criteria.precision * magnitude / 2:
            best, best_pair = old_q, old_pair
        else:
            gain = max(gain, abs(best - (old_q if old_pair != STOP else values[state])) / magnitude)
        if best_pair != STOP:
            magnitude += abs(problem.rewards[best_pair])
            best, expiries[best_pair] = add_bias(best, criteria), -np.inf
        step = best - values[state]
        change, low, high = max(change, abs(step) / magnitude), min(low, step), max(high, step)
        is_growing |= abs(best) * (1 - criteria.small_value_precision) > abs(values[state])
        values[state], policy[state] = best, best_pair
    return change, gain, is_growing, low, high, work + 8 * len(states)


KERNELS = KernelGroup(_solve_components)
