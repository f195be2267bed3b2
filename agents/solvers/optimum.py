"""The proven optimum: run the strategy that `dispatch` selects, break ties, and bound the error."""

from dataclasses import replace

import numpy as np

from agents.bounds.certification import Certification, compute_allowed_error, is_accurate
from agents.core.mdp import MDP
from agents.core.rounding import get_value_scale
from agents.core.types import Values
from agents.solvers.approximation import approximate_values, compute_per_state_bound
from agents.solvers.convergence import FULL_PRECISION, SMALL_VALUE_PRECISION, ConvergenceCriteria
from agents.solvers.dispatch import Strategy, choose_strategy, is_grid_like
from agents.solvers.episode_lengths import bound_by_episode_length
from agents.solvers.exact.finish import EXACT_FINISH, solve_exactly
from agents.solvers.problem import Problem
from agents.solvers.thresholds import FULL_PRECISION_MAX_STATES, MAX_EXPECTED_STEPS, MAX_RESIDUAL
from agents.solvers.tie_breaking import break_ties, find_fastest_policy
from agents.solvers.undiscounted.step_cost import compute_step_cost_lower_bound


def find_optimum(problem: Problem) -> Certification:
    """Return the optimal values and policy. If they are unproven, `failure` gives the cause."""
    model = problem.iterated_model
    if result := _solve_almost_sure(problem):
        return result
    strategy = choose_strategy(model, problem.needs_reduction, problem.residual_bound.applies)
    if strategy is Strategy.STEP_COST:
        return solve_exactly(
            problem, *compute_step_cost_lower_bound(model, problem.mdp.max_abs_reward)
        )
    if strategy is Strategy.EXACT:
        return solve_exactly(problem)

    residual = _compute_sufficient_residual(problem)
    criteria = build_criteria(problem.mdp, problem.gamma, residual)
    values = approximate_values(model, criteria, problem.has_improper_policy)
    is_large = model.n_states > FULL_PRECISION_MAX_STATES
    if result := _certify_values(problem, values, residual if is_large else 0.0):
        return result
    exact = solve_exactly(problem, values)
    if is_large or np.array_equal(exact.policy, model.find_first_pairs(exact.ties)):
        return exact
    # Break the ties as after an iterative method, if that policy can be certified too.
    result = _certify_values(problem, exact.values, 0.0)
    return replace(result, method=exact.method) if result else exact


def build_criteria(mdp: MDP, gamma: float, sufficient_residual: float) -> ConvergenceCriteria:
    """Return the convergence criteria, given the residual that the residual bound accepts."""
    scale = get_value_scale(mdp.max_abs_reward)
    if mdp.n_states > FULL_PRECISION_MAX_STATES:
        scale = max(scale, sufficient_residual / FULL_PRECISION)
    return ConvergenceCriteria(gamma, scale, sufficient_residual=sufficient_residual)


def _solve_almost_sure(problem: Problem) -> Certification | None:
    """If the values follow from the graph, return them with a policy that terminates quickly."""
    if not problem.almost_sure:
        return None
    model, (values, error, optimal) = problem.model, problem.almost_sure
    if not is_accurate(error, problem.tol, values):
        return None
    policy, is_grid = optimal.original_indices if optimal.is_chain else None, is_grid_like(model)
    if policy is None and not problem.has_improper_policy:
        lowest = optimal.select(optimal.state_offsets[:-1])
        policy = find_fastest_policy(lowest, is_grid, max_steps=MAX_EXPECTED_STEPS)
    if policy is None:
        policy = find_fastest_policy(optimal, is_grid, model.n_states <= FULL_PRECISION_MAX_STATES)
    if policy is None:
        return None
    q = model.compute_q_values(values)
    ties = model.find_ties(q)
    ties[optimal.original_indices] = True
    return Certification(values, q, policy, ties, error, method=EXACT_FINISH)


def _compute_sufficient_residual(problem: Problem) -> float:
    """Return a residual that the residual bound accepts, or 0 if that bound does not apply."""
    bound = problem.residual_bound
    rate = 1 - problem.gamma or bound.applies * bound.step_cost / (1 + bound.terminal_reward)
    # The bound adds the residual once, and twice more for the ties within it.
    return min(problem.tol * rate / 4, MAX_RESIDUAL) * min(problem.mdp.max_abs_reward, 1.0)


def _certify_values(problem: Problem, values: Values, max_residual: float) -> Certification | None:
    """Return `values` with a greedy policy, if the residual or the per-state bound proves them."""
    model, gamma, bound = problem.iterated_model, problem.gamma, problem.residual_bound
    if not np.isfinite(values).all():
        return None
    q = model.compute_q_values(values, gamma)
    best = model.max_over_actions(q)
    tolerance: Values | float = problem.min_tie_tolerance
    if max_residual:
        residual = min(max_residual, float(np.abs(best - values).max()))
        tolerance += np.minimum(2 * residual, SMALL_VALUE_PRECISION * np.abs(best))
    ties = model.find_ties(q, tolerance, best)
    policy = break_ties(model, ties, gamma, values, q)
    inputs = values, best, q.take(policy)
    error = bound.bound_error(*inputs)
    if not bound.applies:
        allowed = compute_allowed_error(problem.tol, values)
        error = bound_by_episode_length(model, values, q, bound.bound_residual(*inputs), allowed)
    if not is_accurate(error, problem.tol, values):
        error = np.minimum(error, bound.bound_final_states(*inputs))
    if not is_accurate(error, problem.tol, values):
        per_state = compute_per_state_bound(
            problem.mdp.build_model_with_reward_errors(), gamma, values, policy
        )
        if not is_accurate(error := np.minimum(error, per_state), problem.tol, values):
            return None
    return Certification(values, q, policy, ties, error, method="solve")
