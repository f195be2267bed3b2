"""A lower bound on a grid's values at gamma=1, by step-cost perturbation.

A tiny cost per step excludes near-improper policies. Sweeps improve the policy cheaply, but
converge slowly where it waits for a rare slip; a linear solve evaluates such waiting at once. So
the evaluator alternates the two, and both only raise the values.
"""

import numpy as np

from agents.core.rounding import get_value_scale
from agents.core.state_action_model import StateActionModel
from agents.core.types import Indices, Values
from agents.jit.arrays import estimate_backup_seconds
from agents.linalg.linear_system import LinearSystem
from agents.solvers import thresholds
from agents.solvers.convergence import ConvergenceCriteria
from agents.solvers.gauss_seidel import wavefront
from agents.solvers.gauss_seidel.stencils import build_stencils
from agents.solvers.policy_iteration import Evaluation, run_policy_iteration

STEP_COST = 8e-15
"""Relative to a large value. It exceeds the rounding errors, and allows 500,000 steps."""
INITIAL_PRECISION, PRECISION_PER_GAIN = 1e-4, 1e-5
"""The precision of the sweeps before the first solve, and then relative to the last gain."""
SWEEPS_PER_SOLVE = 60
"""They cost about as much as one solve."""
MIN_GAIN = 2e-9
"""After a smaller gain, the next solve would add about a tenth as much, which `tol` allows."""
MAX_LINEAR_SOLVES = 50
"""A large lake needs about ten."""


def compute_step_cost_lower_bound(
    model: StateActionModel, max_reward: float
) -> tuple[Values | None, Values | None]:
    """Return the lower bound, and an estimate without the step costs. Either may be unknown."""
    seconds = thresholds.EXACT_FALLBACK_BACKUPS * estimate_backup_seconds(model)
    if not wavefront.KERNELS.should_compile(seconds) or not (
        stencils := build_stencils(model, 1.0)
    ):
        return None, None
    scale = get_value_scale(max_reward)
    cost = STEP_COST / (1 + scale / max(max_reward, scale))
    criteria = ConvergenceCriteria(1.0, scale, cost / 4, -cost, small_value_precision=1.0)
    sweeper = wavefront.Wavefront(stencils, criteria)
    if sweeper.run(criteria, thresholds.STEP_COST_SWEEP_FRACTION):
        return sweeper.values, None
    sweeper.run(criteria._replace(precision=INITIAL_PRECISION))
    values, estimate = sweeper.values, None
    q = model.compute_q_values(values)

    def evaluate(policy: Indices) -> Evaluation | None:
        nonlocal values, estimate, q
        magnitude, residual = np.abs(values) + scale, q.take(policy) - values
        system = LinearSystem(model.transitions[policy])
        gain = system.solve(np.maximum(residual - cost * magnitude, 0))
        if not (max_gain := float((gain / magnitude).max())) > MIN_GAIN:
            values, estimate = values + gain, values + system.solve(residual)
            return None
        precision = max(PRECISION_PER_GAIN * max_gain, criteria.precision)
        values = sweeper.sweep_from(
            values + gain, criteria._replace(precision=precision), SWEEPS_PER_SOLVE
        )
        q = model.compute_q_values(values)
        return Evaluation(q, is_exact=False)

    run_policy_iteration(model, model.find_best_pairs(q), evaluate, MAX_LINEAR_SOLVES)
    return values, estimate
