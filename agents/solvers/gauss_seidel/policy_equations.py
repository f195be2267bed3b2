"""The linear equations of a policy on one component, with the values of all other states fixed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.core.types import Floats, Indices, Values
from agents.graph.strong_components import run_tarjan
from agents.jit.arrays import Index, ModelArrays, Unsigned, dot_contiguous, is_contiguous
from agents.jit.compiler import inline_helper
from agents.linalg.bicgstab import solve_bicgstab
from agents.solvers.convergence import ConvergenceCriteria, add_bias

STOP = -1
"""The policy entry of a state that takes no pair, and keeps its value."""
REORDER_MAX_RATIO = 0.8
"""A new order must reduce the probability mass above the diagonal to less than this fraction."""
SUBSTITUTION_MIN_FRACTION = 0.2
"""States with at most one successor are substituted only if they exceed this fraction."""
LIKELY_MIN_RATIO = 0.5
"""Transitions with this fraction of their row's highest probability determine the order."""
MAX_REACHABILITY_PASSES = 8
"""Passes that search for paths out of the component. In a good order, one finds them all."""
MIN_EXIT_PROBABILITY = 1e-13
"""A smaller probability of leaving the component may be a rounding error."""

type Positions = NDArray[np.int32]
"""A buffer for each state's position in the sweep order. Between calls it holds -1."""


class SweepProblem(NamedTuple):
    """The inputs of the sweeps. Any state may stop, and then has the value `stop_value`."""

    arrays: ModelArrays
    rewards: Floats
    termination: Floats
    criteria: ConvergenceCriteria
    stop_value: float


class Equations(NamedTuple):
    """x = residuals + W x for the corrections x of the values, with W in sparse rows.

    Multiplying a residual by its entry of `scales` makes it relative.
    """

    starts: Unsigned
    stops: Unsigned
    columns: Unsigned
    weights: Floats
    residuals: Floats
    scales: Floats


@inline_helper
def back_up_until_exit(
    problem: SweepProblem, values: Values, state: int, pair: Index, use_simd: bool
) -> tuple[float, float]:
    """Return the Q value of repeating `pair` until it leaves `state`, and the exit probability.

    With `use_simd`, a pair with a long contiguous row gets a plain backup, which is faster.
    """
    _, offsets, next_states, probabilities, is_sorted = problem.arrays
    start, stop = offsets[pair], offsets[pair + 1]
    reward, gamma = problem.rewards[pair], problem.criteria.gamma
    if use_simd and is_sorted and is_contiguous(next_states, start, stop):
        return reward + gamma * dot_contiguous(
            probabilities, start, stop, values, next_states[start]
        ), 1.0
    total = 0.0
    for entry in range(start, stop):
        if next_states[entry] == state:
            break
        total += probabilities[entry] * values[next_states[entry]]
    else:
        return reward + gamma * total, 1.0
    # Summing the exits avoids the cancellation in 1 - P(self-loop).
    total, exit_probability = 0.0, problem.termination[pair]
    for entry in range(start, stop):
        probability = probabilities[entry] if next_states[entry] != state else 0.0
        total += probability * values[next_states[entry]]
        exit_probability += probability
    exit_probability = gamma * exit_probability + (1 - gamma)
    q = (reward + gamma * total) / exit_probability if exit_probability > 0 else -np.inf
    return q, exit_probability


@inline_helper(allocates=True)
def build_equations(
    problem: SweepProblem,
    values: Values,
    policy: Indices,
    states: Unsigned,
    read_order: Unsigned,
    positions: Positions,
) -> Equations:
    """Return the equations in the order of `states`. `read_order` is a permutation of those."""
    _, offsets, next_states, probabilities, is_sorted = problem.arrays
    n, criteria = len(states), problem.criteria
    starts, stops = np.zeros(n + 1, np.uint32), np.empty(n, np.uint32)
    for row in range(n):
        positions[states[row]] = row
    for state in read_order:
        if policy[state] != STOP:
            starts[positions[state] + 1] = offsets[policy[state] + 1] - offsets[policy[state]]
    for row in range(n):
        starts[row + 1] += starts[row]
    columns, weights = np.empty(starts[n], np.uint32), np.empty(starts[n])
    residuals, scales = np.zeros(n), np.ones(n)
    for state in read_order:
        row = positions[state]
        slot = np.uint64(starts[row])
        if policy[state] != STOP:
            pair = np.uint32(policy[state])
            q, exit_probability = back_up_until_exit(problem, values, state, pair, True)
            residuals[row] = add_bias(q, criteria) - values[state]
            scales[row] = 1 / (abs(values[state]) + abs(problem.rewards[pair]) + criteria.scale)
            start, stop, factor = (
                offsets[pair],
                offsets[pair + 1],
                criteria.gamma / exit_probability,
            )
            keeps_self_loop = is_sorted and is_contiguous(next_states, start, stop)
            for entry in range(start, stop):
                next_state = next_states[entry]
                columns[slot], weights[slot] = positions[next_state], factor * probabilities[entry]
                is_inside = positions[next_state] >= 0
                slot += np.uint64(is_inside & (keeps_self_loop | (next_state != state)))
        stops[row] = slot
    for state in read_order:
        positions[state] = -1
    return Equations(starts, stops, columns, weights, residuals, scales)


@inline_helper(allocates=True)
def stop_improper_states(
    equations: Equations, states: Unsigned, stop_value: float, values: Values, policy: Indices
) -> None:
    """Make the states from which the policy never leaves the component stop, at `stop_value`.

    After an inexact evaluation, a negative cycle can look optimal. Its equations are singular.
    """
    starts, stops, columns, weights, residuals, _ = equations
    n = unresolved_count = len(states)
    can_exit = np.zeros(n, np.bool_)
    for pass_index in range(MAX_REACHABILITY_PASSES):
        previous_count = unresolved_count
        for step in range(n):
            row = n - 1 - step if pass_index % 2 else step
            if not can_exit[row]:
                inner_probability = 0.0
                for entry in range(starts[row], stops[row]):
                    if can_exit[columns[entry]]:
                        break
                    inner_probability += weights[entry]
                if inner_probability < 1 - MIN_EXIT_PROBABILITY:
                    can_exit[row], unresolved_count = True, unresolved_count - 1
        if unresolved_count == 0:
            return
        if unresolved_count == previous_count:
            for row in range(n):
                if not can_exit[row]:
                    stops[row], residuals[row] = starts[row], stop_value - values[states[row]]
                    policy[states[row]] = STOP
            return


@inline_helper(allocates=True)
def solve_equations(
    equations: Equations, is_sorted: bool, tolerance: float, max_iterations: int
) -> tuple[Floats, int]:
    """Return the corrections and the number of BiCGSTAB iterations. This overwrites `equations`."""
    starts, stops, columns, weights, residuals, scales = equations
    n, short_row_count = len(stops), 0
    for row in range(n):
        short_row_count += stops[row] <= starts[row] + 1
    # After substitution, correction k is `constants[k] + factors[k] * unknowns[indices[k]]`.
    size = n if short_row_count > SUBSTITUTION_MIN_FRACTION * n else 0
    indices, factors, constants = np.zeros(size, np.uint32), np.zeros(size), np.zeros(size)
    unknown_count = _substitute_short_rows(equations, indices, factors, constants) if size else n
    matrix = starts, stops, columns, weights, is_sorted and unknown_count == n
    unknowns, iterations = solve_bicgstab(
        matrix, residuals[:unknown_count], scales, tolerance, max_iterations
    )
    for row in range(size if unknown_count else 0):
        constants[row] += factors[row] * unknowns[indices[row]]
    return constants if size else unknowns, iterations


@inline_helper
def _substitute_short_rows(
    equations: Equations, indices: Unsigned, factors: Floats, constants: Floats
) -> int:
    """Eliminate the rows that depend on at most one earlier row, and return how many remain."""
    starts, stops, columns, weights, residuals, scales = equations
    count = slot = 0
    for row in range(len(stops)):
        if stops[row] == starts[row]:
            constants[row] = residuals[row]
        elif stops[row] == starts[row] + 1 and columns[starts[row]] < row:
            column, weight = columns[starts[row]], weights[starts[row]]
            indices[row], factors[row] = indices[column], weight * factors[column]
            constants[row] = residuals[row] + weight * constants[column]
        else:
            indices[row], factors[row] = count, 1.0
            starts[count], stops[count] = starts[row], stops[row]
            residuals[count], scales[count] = residuals[row], scales[row]
            count += 1
    for row in range(count):
        entries, starts[row] = range(starts[row], stops[row]), slot
        for entry in entries:
            column = columns[entry]
            residuals[row] += weights[entry] * constants[column]
            columns[slot], weights[slot] = indices[column], weights[entry] * factors[column]
            slot += 1
        stops[row] = slot
    return count


@inline_helper(allocates=True)
def reorder_states(equations: Equations, states: Unsigned) -> bool:
    """Put each state after its likely successors, if that makes W closer to lower triangular."""
    starts, stops, columns, weights, _, _ = equations
    n, likely_count = len(states), 0
    likely_offsets, likely_columns = np.zeros(n + 1, np.uint32), np.empty(len(columns), np.uint32)
    for row in range(n):
        max_weight = 0.0
        for entry in range(starts[row], stops[row]):
            max_weight = max(max_weight, weights[entry])
        for entry in range(starts[row], stops[row]):
            likely_columns[likely_count] = columns[entry]
            likely_count += weights[entry] >= LIKELY_MIN_RATIO * max_weight
        likely_offsets[row + 1] = likely_count
    order, ranks = run_tarjan(likely_offsets, likely_columns)[0], np.empty(n, np.uint32)
    for rank in range(n):
        ranks[order[rank]] = rank
    upper_mass = lower_mass = new_upper_mass = 0.0
    for row in range(n):
        for entry in range(starts[row], stops[row]):
            upper_mass += weights[entry] * (columns[entry] > row)
            lower_mass += weights[entry] * (columns[entry] < row)
            new_upper_mass += weights[entry] * (ranks[columns[entry]] > ranks[row])
    if min(lower_mass, new_upper_mass) >= REORDER_MAX_RATIO * upper_mass:
        return False
    if new_upper_mass >= REORDER_MAX_RATIO * lower_mass:
        for row in range(n):
            order[row], ranks[row] = n - 1 - row, n - 1 - row
    # Level scheduling: independent states become adjacent, so that the CPU overlaps their updates.
    levels, level_offsets = np.zeros(n, np.uint32), np.zeros(n + 1, np.uint32)
    old_states = states.copy()
    for row in order:
        for entry in range(starts[row], stops[row]):
            if ranks[columns[entry]] < ranks[row]:
                levels[row] = max(levels[row], levels[columns[entry]] + 1)
        level_offsets[levels[row] + 1] += 1
    for level in range(n):
        level_offsets[level + 1] += level_offsets[level]
    for row in order:
        states[level_offsets[levels[row]]] = old_states[row]
        level_offsets[levels[row]] += 1
    return True
