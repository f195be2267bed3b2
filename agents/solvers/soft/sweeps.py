"""Error bounds and the stopping rule for sweeps of the soft Bellman operator."""

import math

import numpy as np

from agents.bounds.certification import is_accurate
from agents.bounds.finite_horizon import compute_effective_horizon
from agents.core.errors import ConvergenceError
from agents.core.mdp import MDP
from agents.core.rounding import bound_sum_error
from agents.core.types import Floats
from agents.solvers.soft.softmax import Softmax
from gridworlds.table.progress import track_progress

SWEEPS_PER_WIDTH = 4
"""On a grid of S states, this × √S sweeps cost about as much as soft policy iteration."""
CHECK_INTERVAL = 4
"""A convergence check costs about a third of a sweep, so it runs once in this many sweeps."""
PROBABILITY_TOLERANCE_FACTOR = 100
"""Probabilities depend on q / temperature. They converge to about this × `tol`."""


class SweepMonitor:
    """The discounted backup is a contraction, so change / (1 - gamma) bounds a sweep's error.

    Attributes:
        error_bound: None until the values are proven.
    """

    def __init__(self, mdp: MDP, softmax: Softmax, gamma: float, tol: float) -> None:
        self.mdp, self.softmax, self.gamma, self.tol = mdp, softmax, gamma, tol
        self.max_sweeps = self._remaining = SWEEPS_PER_WIDTH * math.isqrt(mdp.n_states)
        self.error_bound: float | None = None

    def should_stop(self, previous: Floats, values: Floats) -> bool:
        """Return whether `values` are proven, or only rounding errors prevent that."""
        self._remaining -= 1
        if self._remaining % CHECK_INTERVAL:
            return False
        change, magnitudes = float(np.abs(values - previous).max()), np.abs(values)
        magnitudes[self.softmax.is_terminal] = magnitudes.max()  # Those values are exact.
        allowed = self.tol * max(1.0, float(magnitudes.min()))
        for_probabilities = PROBABILITY_TOLERANCE_FACTOR * self.tol * self.softmax.temperature
        if converged := change <= min(allowed / 2, for_probabilities) * (1 - self.gamma):
            bound = (change + self._bound_rounding_error(previous, values)) / (1 - self.gamma)
            self.error_bound = bound if bound <= allowed else None
        return converged

    def _bound_rounding_error(self, previous: Floats, values: Floats) -> float:
        # The large rounding error of a huge penalty is irrelevant if its action is avoided.
        softmax, q = (
            self.softmax,
            self.mdp.state_action_model.compute_q_values(previous, self.gamma),
        )
        raised = softmax.compute_values(
            q + 2 * self.mdp.build_model_with_reward_errors().reward_errors
        )
        error = raised - softmax.compute_values(q) + 3 * softmax.bound_rounding_error(values)
        return float(
            error.max() + 2 * bound_sum_error(self.mdp.max_outcome_count) * np.abs(previous).max()
        )


def bound_finite_horizon_error(
    mdp: MDP, softmax: Softmax, gamma: float, values: Floats, tol: float
) -> float:
    """Bound the rounding error of `values`, which has one row per time step."""
    model, reward_errors, horizon = (
        mdp.state_action_model,
        mdp.build_model_with_reward_errors().reward_errors,
        len(values) - 1,
    )
    relative_error = float(bound_sum_error(mdp.max_outcome_count))
    error, max_error, is_proven = np.zeros(mdp.n_states), 0.0, True
    for t in track_progress(reversed(range(horizon)), "soft_value_iteration", horizon):
        # The soft maximum is convex, so a perturbation lowers it by no more than it can raise it.
        upper = values[t + 1] + (error + 2 * relative_error * np.abs(values[t + 1]))
        error = (
            softmax.compute_values(model.compute_q_values(upper, gamma) + 2 * reward_errors)
            - values[t]
        )
        error += 3 * softmax.bound_rounding_error(values[t])
        max_error, is_proven = (
            max(max_error, error.max()),
            is_proven and is_accurate(error, tol, values[t]),
        )
    # Over few enough steps, a larger error is within `tol` relative to amounts that cancel.
    if not is_proven and 8 * relative_error * compute_effective_horizon(horizon, gamma) > tol:
        raise ConvergenceError(
            f"rounding over {horizon:,} steps of soft_value_iteration may add up to "
            f"{max_error:.1e}, more than tol allows: use a larger tol or a shorter horizon"
        )
    return float(max_error)
