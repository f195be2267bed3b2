"""Iterative refinement of a reduced model's solution, until its lower and upper bounds meet."""

import numpy as np

from agents.bounds.certification import compute_allowed_error
from agents.bounds.exact import verify_lower_bound
from agents.core.rounding import EPSILON, RESOLUTION, bound_sum_error, get_value_scale
from agents.core.state_action_model import StateActionModel
from agents.core.types import Indices, Values
from agents.graph.reachability import find_improper_states, find_proper_policy
from agents.solvers.exact.bound_search import find_lower_bound, find_upper_bound
from agents.solvers.exact.ill_conditioned import (
    BoundedSolution,
    solve_chain_by_elimination,
    solve_in_rationals,
)
from agents.solvers.exact.lookahead import PositiveCycleError, evaluate_policy, optimize_policy
from agents.solvers.thresholds import EXACT_MAX_STATES
from agents.solvers.undiscounted.step_cost import STEP_COST

STEP_COSTS = (1e-13, 1e-15, 1e-17, 1e-19, 1e-11)
"""Step-cost perturbations to try, relative to a state's value. Without one, near-ties admit
policies that take 1e100 steps for a negligible gain, whose equations cannot be solved."""
TERMINAL_STEP_COSTS = 10
"""A lower bound is reduced by this many step costs, for the rounding error on termination."""
MAX_ERROR_FRACTION = 0.1
"""The fraction of the allowed error that this reduction may use. Values this close to the highest
value also count as equal."""
MERGE_ERROR_FRACTION = 0.06
"""The fraction of the allowed error that merging equal-value classes should use."""
MAX_INITIAL_STEPS = 1e9
"""An initial policy with longer episodes cannot be evaluated reliably."""
RELAXED_ERROR_FACTOR = 1e6
"""A bound this many times `tol` may suffice where large amounts cancel, or explain the failure."""
MAX_EXTRA_STEPS = 20
"""Ties go to the lowest pair unless that makes episodes longer by more than this."""


def refine_solution(
    model: StateActionModel,
    guess: Values | None,
    tol: float,
    offset: Values,
    estimate: Values | None,
) -> BoundedSolution:
    """Return the most accurate solution found, stopping once it meets `tol`.

    `tol` is relative to the values plus `offset`. `guess` is ideally a lower bound, and `estimate`
    is closer to the optimum than `guess`, on either side.
    """

    def measure_error(solution: BoundedSolution) -> float:
        return float((solution.error / compute_allowed_error(tol, solution.values + offset)).max())

    step_costs = list(STEP_COSTS[:3] if model.is_chain else STEP_COSTS)
    if model.n_states > EXACT_MAX_STATES and guess is not None:
        solution = _certify_lower_bound(model, guess, estimate, tol, offset)
        if measure_error(solution) <= 1:
            return solution
        guess = np.nan_to_num(solution.values, posinf=0, neginf=0)
        # Iteration failed, so episodes are long, and the first step cost would sum to too much.
        step_costs[:2] = step_costs[1::-1]

    policy, values = _find_initial_policy(model, guess)
    best, first_attempt = _build_unproven(policy, values), None
    for relative_cost in step_costs:
        costs = relative_cost * _compute_magnitudes(model, values)
        shaped = model.subtract_potential(values)
        perturbed = shaped.with_rewards(shaped.rewards - costs[model.state_indices])
        try:
            policy, correction = optimize_policy(perturbed, policy, costs / 2)
        except PositiveCycleError:  # A rounding error: the reduced model has no positive cycle.
            continue
        if not np.isfinite(correction).all():
            break
        values = values + correction
        allowed = compute_allowed_error(tol, values + offset)
        first_attempt = first_attempt or (policy, values, costs, RELAXED_ERROR_FACTOR * allowed)
        best = min(_certify_policy(model, policy, values, costs, allowed), best, key=measure_error)
        if measure_error(best) <= 1:
            return best
    if model.is_chain and (eliminated := solve_chain_by_elimination(model)):
        best = min(eliminated, best, key=measure_error)
    if measure_error(best) > 1 and (rational := solve_in_rationals(model, policy)):
        best = min(rational, best, key=measure_error)
    if first_attempt and measure_error(best) == np.inf:
        best = _certify_policy(model, *first_attempt)
    return best


def _build_unproven(policy: Indices, values: Values) -> BoundedSolution:
    return BoundedSolution(policy, values, np.full(len(values), np.inf))


def _find_initial_policy(model: StateActionModel, guess: Values | None) -> tuple[Indices, Values]:
    """Return a proper policy whose equations can be solved, and its values."""
    scores = model.rewards if guess is None else model.compute_q_values(guess)
    policy = find_proper_policy(model, scores)
    lengths = evaluate_policy(model, policy, np.ones(len(model)))
    if not (lengths.min() > 0 and lengths.max() < MAX_INITIAL_STEPS):
        policy = find_proper_policy(model, model.termination_probabilities)
    return policy, evaluate_policy(model, policy, model.rewards)


def _compute_magnitudes(model: StateActionModel, values: Values) -> Values:
    """Return |values|, raised to 1 or, if all are below 1, to the largest."""
    largest = np.abs(values).max() or np.abs(model.rewards).max()
    return np.maximum(np.abs(values), get_value_scale(largest))


def _certify_lower_bound(
    model: StateActionModel, lower: Values, estimate: Values | None, tol: float, offset: Values
) -> BoundedSolution:
    """Bound the optimum without evaluating a policy, if `lower` is a tight lower bound."""
    costs = STEP_COST * _compute_magnitudes(model, lower)
    allowed = compute_allowed_error(tol, lower + offset)
    lower = lower - min(TERMINAL_STEP_COSTS * costs.max(), MAX_ERROR_FRACTION * allowed.min())
    q = model.compute_q_values(lower)
    policy = find_proper_policy(model, q)
    shaped_chain = model.select(policy).subtract_potential(lower)
    if not (verify_lower_bound(shaped_chain) and (shaped_chain.rewards <= allowed).all()):
        return _build_unproven(policy, lower)

    # A pair that loses more than any value can rise does not affect the upper bound.
    magnitude = np.abs(lower).max() + np.abs(model.rewards)
    upper_q = q + 4 * bound_sum_error(model.max_successor_count) * magnitude + model.reward_errors
    is_competing = upper_q >= (lower - 2 * allowed.max()).take(model.state_indices)
    is_competing[policy] = True
    correction, merge_factor = np.zeros(len(lower)), 1.0
    if estimate is not None:
        # Merging can gain its tolerance at every step, and `correction` counts the step costs.
        correction = estimate - lower
        used_fraction = (np.maximum(correction, costs) / allowed).max()
        merge_factor = np.clip(MERGE_ERROR_FRACTION / used_fraction, 0.1, 10)
    upper = find_upper_bound(
        model.select(is_competing),
        (is_competing.cumsum() - 1).take(policy),
        lower,
        correction,
        merge_factor * costs,
        allowed,
        max_level=lower.max() - MAX_ERROR_FRACTION * allowed.min(),
    )
    if not 0 <= upper.min() <= upper.max() <= allowed.max():
        return _build_unproven(policy, lower)
    values = lower + np.minimum(np.maximum(shaped_chain.rewards, correction), upper)
    if model.rewards.min() >= 0:
        values = np.maximum(values, 0)
    return BoundedSolution(policy, values, upper + 4 * EPSILON * np.abs(lower))


def _certify_policy(
    model: StateActionModel, policy: Indices, values: Values, costs: Values, allowed: Values
) -> BoundedSolution:
    """Bound the optimum from both sides, given a policy that is optimal under the step `costs`."""
    shaped, states = model.subtract_potential(values), model.state_indices
    lower, correction, lengths = find_lower_bound(shaped, policy)
    if not np.isfinite(lower).all():
        return _build_unproven(policy, values)
    upper = find_upper_bound(model, policy, values, correction, costs, allowed)
    padded_upper = upper + 4 * EPSILON * np.abs(values)

    # Prefer the lowest tied pair, as textbooks do, if that policy can be certified too.
    if model.n_states <= EXACT_MAX_STATES and (padded_upper - lower <= allowed).all():
        advantages = shaped.compute_q_values(correction) - correction[states]
        magnitude = np.abs(correction)[states] + model.expectation(np.abs(correction))
        tolerance = shaped.reward_errors + RESOLUTION * magnitude
        lowest = model.find_first_pairs(advantages >= advantages[policy][states] - tolerance)
        if (lowest != policy).any() and not find_improper_states(model, lowest).any():
            other_lower, _, other_lengths = find_lower_bound(shaped, lowest)
            is_fast = other_lengths <= lengths + MAX_EXTRA_STEPS
            if (is_fast & (padded_upper - other_lower <= allowed)).all():
                policy, lower = lowest, np.minimum(lower, other_lower)
    values = values + np.clip(correction, lower, upper)
    # Remove the remainder of the step costs from the states whose value is 0.
    values[np.abs(values) < 1e-6 * costs] = 0
    return BoundedSolution(policy, values, padded_upper - lower + 1e-6 * costs)
