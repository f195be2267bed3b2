"""Solve a large reduced model by the iterative methods, and bound the error of their result."""

import numpy as np

from agents.bounds.certification import compute_allowed_error, compute_max_norm, is_accurate
from agents.bounds.residual import sum_residuals
from agents.core.rounding import bound_sum_error, get_value_scale
from agents.core.state_action_model import StateActionModel
from agents.core.types import Values
from agents.solvers.approximation import approximate_values, compute_per_state_bound
from agents.solvers.convergence import ConvergenceCriteria
from agents.solvers.episode_lengths import bound_by_episode_length
from agents.solvers.exact.ill_conditioned import BoundedSolution


def solve_iteratively(
    model: StateActionModel, tol: float, offset: Values
) -> tuple[BoundedSolution, float]:
    """Return a solution and its residual. `tol` is relative to the values plus `offset`."""
    criteria = ConvergenceCriteria(1.0, get_value_scale(np.abs(model.rewards).max()))
    values = approximate_values(model, criteria, has_improper_policy=True)
    values = np.nan_to_num(values, posinf=0, neginf=0)
    q = model.compute_q_values(values)
    policy = model.find_first_pairs(model.find_ties(q))
    upper_q, lower_q = q + model.reward_errors, q.take(policy) - model.reward_errors.take(policy)
    # The reward of a near-optimal pair is at most twice the largest value.
    rounding_error = 4 * bound_sum_error(model.max_successor_count) * compute_max_norm(values)
    best_q = model.max_over_actions(upper_q)
    residual = sum_residuals(values, best_q, lower_q, rounding_error, model.max_successor_count)
    allowed = compute_allowed_error(tol, values + offset)
    error = bound_by_episode_length(model, values, upper_q, residual, allowed)
    if not is_accurate(error, tol, values + offset):
        error = compute_per_state_bound(model, 1.0, values, policy)
    return BoundedSolution(policy, values, np.zeros(len(values)) + error), residual
