"""Relative values h of a non-terminating model: gain + h = max(r + Ph). They have no error bound.

Both methods stop early on a model that does not suit them.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from agents.core.rounding import RESOLUTION
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices
from agents.jit.arrays import estimate_backup_seconds
from agents.linalg.linear_system import DENSE_MAX_STATES
from agents.solvers import modified_policy_iteration
from agents.solvers.convergence import ConvergenceCriteria
from agents.solvers.policy_iteration import Evaluation, run_policy_iteration

MAX_BANDWIDTH = 16
"""A banded solve costs the square of this per state, which is at most a hundred sweeps."""
MAX_ENTRIES = 1_000_000
"""The size limit of the dense or banded copy of all pairs."""
MAX_ITERATIONS = 20
"""Typical models need about five."""
MAX_MIXING_TIME = 1e9
"""A chain that appears to mix more slowly may have a second recurrent class."""
MAX_SWEEPS, MAX_CONTRACTION = 400, 0.85
"""Enough to reach machine precision, unless two sweeps leave a larger fraction of the span."""
TYPICAL_SWEEPS = 30
"""The number that a random model needs."""

type PoissonSolver = Callable[[Indices], Floats | None]
"""Maps a policy to its relative values, or to None if it may have several recurrent classes."""


def run_unichain_policy_iteration(model: StateActionModel) -> Floats | None:
    """Return the optimal relative values, if the model is small or banded, and unichain."""
    if not (solve := _build_banded_solver(model) or _build_dense_solver(model)):
        return None
    values = None

    def evaluate(policy: Indices) -> Evaluation | None:
        nonlocal values
        if (values := solve(policy)) is None:
            return None
        q = model.compute_q_values(values)
        return Evaluation(q, RESOLUTION * np.abs(q.take(policy)))

    _, converged = run_policy_iteration(
        model, model.find_best_pairs(model.rewards), evaluate, MAX_ITERATIONS
    )
    return values if converged else None


def run_relative_value_iteration(model: StateActionModel, tol: float) -> Floats | None:
    """Return the optimal relative values, if the sweeps converge quickly."""
    values, criteria = np.zeros(model.n_states), ConvergenceCriteria(1.0, 1.0, tol / 2.1)
    kernels, spans = modified_policy_iteration.KERNELS, [np.inf, np.inf]
    if kernels.should_compile(TYPICAL_SWEEPS * estimate_backup_seconds(model)):
        converged = modified_policy_iteration.run_modified_policy_iteration(model, criteria, values)
        return values if converged else None
    with kernels.time_fallback():
        for _ in range(MAX_SWEEPS):
            change = model.max_over_actions(model.compute_q_values(values)) - values
            values += change - change[0]
            spans.append(np.ptp(change))
            if spans[-1] <= criteria.precision * (abs(change[0]) + criteria.scale):
                return values
            if spans[-1] > MAX_CONTRACTION * spans[-3]:
                break
    return None


def _build_dense_solver(model: StateActionModel) -> PoissonSolver | None:
    if model.n_states > DENSE_MAX_STATES or model.n_states * len(model) > MAX_ENTRIES:
        return None
    transitions, identity = model.transitions.toarray(), np.eye(model.n_states)

    def solve(policy: Indices) -> Floats | None:
        """Solve gain + h = r + Ph, with the gain as the unknown in place of h[0] = 0."""
        equations = identity - transitions[policy]
        equations[:, 0] = 1
        factors, _, values, _ = lapack.dgesv(equations, model.rewards.take(policy))
        values[0] = 0
        return values if np.abs(factors.diagonal()).min() > 1 / MAX_MIXING_TIME else None

    return solve


def _build_banded_solver(model: StateActionModel) -> PoissonSolver | None:
    """Build the solver for a model whose transitions connect nearby indices, as in a queue."""
    matrix, pair_count = model.transitions, len(model)
    if matrix.indices[: matrix.indptr[model.state_offsets[1]]].max() > MAX_BANDWIDTH:
        return None  # The first state rules out most models without a pass over all transitions.
    offsets = matrix.indices - model.source_states
    half = int(np.abs(offsets).max())
    width, main = 2 * half + 1, 2 * half
    if half > min(MAX_BANDWIDTH, model.n_states // 8) or pair_count * width > MAX_ENTRIES:
        return None
    positions = (np.arange(pair_count) * width).repeat(model.successor_counts) + (offsets + half)
    diagonals = np.bincount(positions, matrix.data, pair_count * width).reshape(pair_count, width)
    # Each row of I - P is a column of LAPACK's band storage, after `half` entries for pivoting.
    rows = np.zeros((pair_count, half + width))
    rows[:, half:] = -diagonals
    rows[:, main] += 1
    drift = diagonals @ np.arange(-half, half + 1.0)
    rewards_and_times = np.column_stack([model.rewards, np.ones(pair_count)])

    def solve(policy: Indices) -> Floats | None:
        """Compute the reward and the time until the state that the chain drifts toward."""
        reference = int(drift.take(policy).cumsum().argmax())
        band, right_sides = rows[policy], rewards_and_times[policy]
        band[reference], band[reference, main], right_sides[reference] = 0, 1, 0
        factors, pivots, _ = lapack.dgbtrf(band.T, half, half, overwrite_ab=True)
        totals = lapack.dgbtrs(factors, half, half, right_sides, pivots, trans=1)[0]
        if not np.abs(totals[:, 1]).max() < MAX_MIXING_TIME:
            return None
        start, stop = max(reference - half, 0), min(reference + half + 1, len(policy))
        row = rows[policy[reference], start - reference + main : stop - reference + main]
        cycle_reward, cycle_time = rewards_and_times[policy[reference]] - row @ totals[start:stop]
        return totals @ (1, -cycle_reward / cycle_time)

    return solve
