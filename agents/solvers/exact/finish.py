"""The exact finish: reduce the model, solve the reduced model, and map its solution back."""

import numpy as np

from agents.bounds.certification import Certification, compute_allowed_error, is_accurate
from agents.core.rounding import EPSILON, bound_sum_error
from agents.core.types import Mask, Values
from agents.solvers.convergence import SMALL_VALUE_PRECISION
from agents.solvers.exact.ill_conditioned import BoundedSolution
from agents.solvers.exact.iterative import solve_iteratively
from agents.solvers.exact.refinement import refine_solution
from agents.solvers.problem import Problem
from agents.solvers.thresholds import EXACT_MAX_STATES

EXACT_FINISH = "exact_finish"
"""The name of this method in `Solution.finished_by`."""
MAX_LOOKAHEAD_STEPS = 200
"""The horizon of the search for large amounts that cancel. Too short a one only causes an error."""
MAX_TOLERANCE = 1e-8
"""Used even if `tol` is larger, because actions tie within the remaining error."""
MAX_ROUNDING_UNITS = 1000
"""An error of up to this many machine epsilons is caused by the arithmetic, not by the model."""


def solve_exactly(
    problem: Problem, guess: Values | None = None, estimate: Values | None = None
) -> Certification:
    """Solve from any `guess`. A good one saves time, above all a lower bound.

    `estimate` is closer to the optimum than that bound, on either side.
    """
    reduction, model, tol = problem.reduction, problem.model, problem.tol
    (policy, values, error), max_tie_error = _solve_reduced_model(problem, guess, estimate)
    values, policy = reduction.expand_values(values), reduction.expand_policy(policy)
    finite = np.where(reduction.is_infinite, 0.0, values)
    expansion_error = reduction.potential_error + 4 * EPSILON * (
        np.abs(finite) + np.abs(reduction.potential)
    )
    error = np.append(error, 0.0)[reduction.labels] + expansion_error

    q = model.compute_q_values(values, problem.gamma)
    # A tied action can lose the tie tolerance at every step.
    max_loss = compute_allowed_error(min(tol, MAX_TOLERANCE), finite) * (1 - problem.gamma or 1)
    tolerance = 2 * np.minimum(np.minimum(error, max_tie_error + expansion_error), max_loss)
    if problem.mdp.reward_range[0] == 0:
        # Without cancellation, small values have small errors, and still distinguish actions.
        tolerance = np.minimum(tolerance, SMALL_VALUE_PRECISION * np.abs(finite))
    ties = model.find_ties(q, tolerance)
    ties[policy] = True
    is_proven = is_accurate(error, tol, finite) or is_accurate(
        error,
        tol,
        _compute_future_magnitudes(problem, finite, ties | model.find_ties(q, 2 * error)),
    )
    failure = None if is_proven else _describe_failure(problem, finite, error)
    return Certification(values, q, policy, ties, error, failure, EXACT_FINISH)


def _solve_reduced_model(
    problem: Problem, guess: Values | None, estimate: Values | None
) -> tuple[BoundedSolution, float]:
    """Return the solution, and a limit on the error within which its actions tie."""
    reduction, tol = problem.reduction, problem.tol
    if not (model := reduction.reduced_model).n_states:
        return BoundedSolution(np.zeros(0, np.intp), np.zeros(0), np.zeros(0)), np.inf
    # The tolerance is relative to the original values, which include the potential.
    offset = -reduction.reduce_values(np.zeros(problem.mdp.n_states))
    guess, estimate = (v if v is None else reduction.reduce_values(v) for v in (guess, estimate))
    if guess is None and model.n_states > EXACT_MAX_STATES:
        solution, residual = solve_iteratively(model, tol / 2, offset)
        if is_accurate(solution.error, tol / 2, solution.values + offset):
            return solution, residual
        guess = solution.values
    for target in sorted({min(tol, MAX_TOLERANCE), tol}):
        solution = refine_solution(model, guess, target / 2, offset, estimate)
        if is_accurate(solution.error, tol / 2, solution.values + offset):
            break
    return solution, np.inf


def _compute_future_magnitudes(problem: Problem, values: Values, pairs: Mask) -> Values:
    """Return the largest expected |reward| or |value| that follows each state under `pairs`."""
    model = problem.mdp.build_model_with_reward_errors().select(pairs)
    reward_magnitudes = model.reward_errors / bound_sum_error(problem.mdp.max_outcome_count)
    magnitudes = np.maximum(np.abs(values), model.max_over_actions(reward_magnitudes))
    for _ in range(MAX_LOOKAHEAD_STEPS):
        future = model.max_over_actions(problem.gamma * model.expectation(magnitudes))
        if (future <= 1.01 * magnitudes).all():
            break
        magnitudes = np.maximum(magnitudes, future)
    return magnitudes


def _describe_failure(problem: Problem, values: Values, error: Values) -> str:
    allowed = compute_allowed_error(problem.tol, values)
    state = int((error / allowed).argmax())
    name, advice = problem.mdp.named_states.format_label(state), "a smaller gamma or a horizon"
    if error[state] == np.inf:
        return (
            "near-optimal policies have such long episodes that their equations cannot be solved "
            f"in floating point, and the model is too large for exact fractions. Use {advice}"
        )
    summary = (
        f"in state {name} the error may be {error[state]:.1e}, and tol allows {allowed[state]:.1e}"
    )
    if error[state] <= MAX_ROUNDING_UNITS * EPSILON * max(1, abs(values[state])):
        return f"{summary}, which is finer than floating-point precision. Use a larger tol"
    lowest, highest = problem.mdp.reward_range
    cause = "rewards of both signs cancel" if lowest < 0 < highest else "rounding errors accumulate"
    return f"{summary}, because {cause} over very long episodes. Use a larger tol, {advice}"
