"""Modified policy iteration with extrapolation and action elimination.

In a non-terminating model, a residual that is the same in all states shrinks by gamma per sweep.
Span extrapolation adds that geometric series at once (MacQueen, 1966), so only the span of the
residual has to converge. At gamma=1 the constant is the gain, and this method is relative value
iteration.

Work is counted in sweeps, not in seconds, so that the result is reproducible.
"""

import math

import numpy as np

from agents.core.rounding import get_range
from agents.core.state_action_model import StateActionModel
from agents.core.types import Values
from agents.jit.arrays import get_model_arrays
from agents.jit.compiler import KernelGroup
from agents.solvers import thresholds
from agents.solvers.action_elimination import ActionElimination, active_backup_kernel
from agents.solvers.convergence import FULL_PRECISION, ConvergenceCriteria
from agents.solvers.dispatch import is_grid_like
from agents.solvers.extrapolation import allocate_residuals, extrapolation_kernel
from agents.solvers.policy_sweeps import estimate_sweep_transitions

MIN_GAP_SPANS = 100
"""An action gap of this many spans of the residual can no longer close."""
ROUNDING_FLOOR = 10 * FULL_PRECISION
"""A relative residual that stops falling below this counts as converged."""
MAX_ITERATIONS = 100
"""The policy typically converges in about ten."""
MIN_REDUCTION = 12
"""An evaluation aims to divide the span by this, times the square of the last iteration's factor.
While improvements keep the residual high, a precise evaluation saves no iteration."""
MAX_SWEEPS = 24
"""An evaluation's limit, to which the cost of a backup is added."""

KERNELS = KernelGroup(active_backup_kernel, extrapolation_kernel)


def run_modified_policy_iteration(
    model: StateActionModel, criteria: ConvergenceCriteria, values: Values
) -> bool:
    """Update `values` in place, and return whether they converged."""
    gamma, current = float(criteria.gamma), values.copy()
    operator = ActionElimination(model, gamma, tracks_policy=True)
    residuals = allocate_residuals(model.n_states, estimate_sweep_transitions(model, operator.rows))
    backed_up = np.empty(model.n_states)
    rows = operator.rows._replace(rewards=np.zeros(model.n_states))
    inputs = get_model_arrays(model), rows, gamma, not model.can_terminate, current, residuals
    max_sweeps = MAX_SWEEPS + len(model) // model.n_states
    previous_span, rate, total_sweeps = math.inf, math.inf, 0
    for iteration in range(MAX_ITERATIONS):
        if operator.back_up(current, out=backed_up) is None:
            return False
        np.subtract(backed_up, current, out=residuals[0])
        span, shift, magnitude, spread = _measure_residual(model, gamma, backed_up, residuals[0])
        target = max(criteria.precision * (magnitude + criteria.scale), 2 * math.ulp(0))
        sufficient = 2 * criteria.sufficient_residual * max(1, magnitude - spread)
        if target < sufficient and (
            span > sufficient or operator.bound_min_gap() > MIN_GAP_SPANS * span
        ):
            target = sufficient
        # Rounding errors of the largest value stop all progress, even if most values are smaller.
        is_stalled = previous_span / 2 < span <= ROUNDING_FLOOR * max(magnitude, spread)
        if is_stalled:
            target = max(target, ROUNDING_FLOOR * magnitude)
        if (
            is_stalled
            or not span > target
            or (
                iteration > 1
                and _is_too_slow(model, gamma, math.log(span / target) / rate, total_sweeps)
            )
        ):
            np.add(backed_up, shift, out=values)
            return span <= target
        ratio = min(span / previous_span, 1) if iteration else 1
        evaluation_target = max(span * ratio**2 / MIN_REDUCTION, target / 2)
        new_span, sweep_count = extrapolation_kernel.compiled(
            *inputs, evaluation_target, max_sweeps
        )
        reduction = span / max(new_span, evaluation_target / 2, math.ulp(0))
        rate = math.log(max(reduction, 1 + 1e-9)) / (sweep_count + 1)
        previous_span, total_sweeps = span, total_sweeps + sweep_count
    return False


def _measure_residual(
    model: StateActionModel, gamma: float, values: Values, residual: Values
) -> tuple[float, float, float, float]:
    """Return the residual's span, the span extrapolation, a typical |value|, and their spread."""
    (low, high), (min_value, max_value) = get_range(residual), get_range(values)
    if model.can_terminate:  # The terminal state has the value 0, and no residual.
        magnitude = max(max_value, -min_value)
        return max(high, 0) - min(low, 0), 0.0, magnitude, magnitude
    middle = (low + high) / 2
    shift = middle * gamma / (1 - gamma) if gamma < 1 else -values.item(0)
    magnitude = abs(values.item(0) + shift if gamma < 1 else middle)
    return high - low, shift, magnitude, max_value - min_value


def _is_too_slow(
    model: StateActionModel, gamma: float, remaining_sweeps: float, total_sweeps: int
) -> bool:
    """Return whether the next method would probably be faster."""
    remaining_backups = remaining_sweeps * model.n_states / len(model)
    if gamma == 1:
        return remaining_backups > thresholds.RELATIVE_ITERATION_MAX_BACKUPS
    if remaining_backups < thresholds.MIN_ORDERED_BACKUPS:
        return False
    if model.max_successor_count == 1 or is_grid_like(model):
        return True
    # Rates measured just after an improvement are optimistic, so past work counts too.
    return (
        total_sweeps > thresholds.TRANSIENT_SWEEPS
        and remaining_sweeps + total_sweeps / 2 > thresholds.UNORDERED_MAX_SWEEPS
    )
