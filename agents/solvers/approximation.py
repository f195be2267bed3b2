"""Run the iterative methods that `dispatch` selects. Their results are unproven."""

import math
from dataclasses import replace

import numpy as np

from agents.bounds.per_state import build_residual_model, verify_per_state_bound
from agents.core.rounding import MAX_VALUE
from agents.core.state_action_model import StateActionModel, cache_per_dynamics
from agents.core.types import Indices, Mask, Values
from agents.jit.arrays import UNROLLED_MAX_LENGTH, estimate_backup_seconds
from agents.jit.compiler import KernelGroup
from agents.solvers import episode_lengths, modified_policy_iteration, thresholds
from agents.solvers.convergence import ConvergenceCriteria
from agents.solvers.direct_evaluation import run_direct_policy_iteration
from agents.solvers.dispatch import (
    Method,
    choose_fallback_widths,
    choose_methods,
    estimate_width,
    get_max_stencil_count,
)
from agents.solvers.gauss_seidel import topological, wavefront
from agents.solvers.gauss_seidel.stencils import build_stencils

TYPICAL_RESIDUAL = 1e-13
"""The rounding error of values up to about 100."""
BOUND_MARGIN = 3e-7
"""The relative margin of the per-state bound's inequalities. It allows a million steps."""

KERNELS = {
    Method.MODIFIED_POLICY_ITERATION: modified_policy_iteration.KERNELS,
    Method.WAVEFRONT: wavefront.KERNELS,
    Method.TOPOLOGICAL: topological.KERNELS,
    Method.POLICY_ITERATION: KernelGroup(),
}


def approximate_values(
    model: StateActionModel,
    criteria: ConvergenceCriteria,
    has_improper_policy: bool = False,
    use_wavefront: bool | None = None,
    sources: Mask | None = None,
) -> Values:
    """Return values that are close to the optimum, unless no method converges.

    Args:
        model: The model.
        criteria: The discount and the convergence criteria.
        has_improper_policy: Whether gamma is 1 and some policy never terminates.
        use_wavefront: Overrides the test for a grid-like graph.
        sources: The states where most episodes terminate, if known. The wavefront starts there.
    """
    if model.is_chain:
        has_improper_policy, model = False, _sum_duplicate_transitions(model)
    values, is_lower_bound = np.zeros(model.n_states), False
    seconds = thresholds.FALLBACK_BACKUPS * estimate_backup_seconds(model)
    for method in choose_methods(model, criteria, use_wavefront):
        if not KERNELS[method].should_compile(seconds):
            # This fallback stops early once it has run long enough to justify the compilation.
            for width in choose_fallback_widths(model, criteria.gamma):
                result, converged = run_direct_policy_iteration(
                    model, criteria, values, width, KERNELS[method]
                )
                if converged:
                    return result
                if KERNELS[method].should_compile():
                    break
            else:
                return result
        match method:
            case Method.MODIFIED_POLICY_ITERATION:
                converged = modified_policy_iteration.run_modified_policy_iteration(
                    model, criteria, values
                )
            case Method.WAVEFRONT:
                if not (swept := _run_wavefront(model, criteria, sources)):
                    continue
                (values, converged), is_lower_bound = swept, True
            case Method.TOPOLOGICAL:
                converged = topological.run_topological_sweeps(
                    model, criteria, values, is_lower_bound, has_improper_policy
                )
            case Method.POLICY_ITERATION:
                values[~(np.abs(values) < MAX_VALUE)] = 0
                result, converged = run_direct_policy_iteration(
                    model, criteria, values, estimate_width(model)
                )
                if converged:
                    return result
        if converged:
            return values
    return result


def compute_per_state_bound(
    model: StateActionModel, gamma: float, values: Values, policy: Indices
) -> Values | float:
    """Bound the error of `values` and `policy`, or return inf. See `agents.bounds.per_state`."""
    if not np.isfinite(values).all():
        return math.inf
    residual_model = build_residual_model(model, gamma, values, policy)
    # The bias adds about a typical residual to each step, so a rough solution suffices.
    residual = min(float(residual_model.rewards.take(policy).max()), TYPICAL_RESIDUAL) + 1e-200
    criteria = ConvergenceCriteria(
        gamma, residual / BOUND_MARGIN, BOUND_MARGIN / 3, BOUND_MARGIN, small_value_precision=1.0
    )
    with (episode_lengths.KERNELS if gamma == 1 else KernelGroup()).time_fallback():
        candidate = approximate_values(residual_model, criteria, use_wavefront=False)
    return verify_per_state_bound(residual_model, gamma, candidate)


def _run_wavefront(
    model: StateActionModel, criteria: ConvergenceCriteria, sources: Mask | None
) -> tuple[Values, bool] | None:
    """Return a lower bound and whether it converged, or None if the model has no stencils."""
    stencils = build_stencils(model, criteria.gamma)
    if stencils is None or len(stencils.weights) > get_max_stencil_count(model, criteria.gamma):
        return None
    sweeper = wavefront.Wavefront(stencils, criteria, sources)
    converged = sweeper.run(criteria, thresholds.CHAIN_COST_FRACTION if model.is_chain else 1.0)
    return sweeper.values, converged


def _sum_duplicate_transitions(chain: StateActionModel) -> StateActionModel:
    """Merge the entries of a stochastic policy's chain, which has a next state once per action."""
    if chain.max_successor_count <= UNROLLED_MAX_LENGTH or chain.transitions.has_canonical_format:
        return chain
    return _get_canonical_chain(chain).with_rewards(chain.rewards)


@cache_per_dynamics
def _get_canonical_chain(chain: StateActionModel) -> StateActionModel:
    transitions = chain.transitions.copy()
    transitions.sum_duplicates()
    return replace(chain, transitions=transitions, cache={})
