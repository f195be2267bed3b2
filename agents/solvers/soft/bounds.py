"""Soft policy iteration (Newton's method), with an error bound for each state's soft value."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from agents.bounds.certification import is_within_tolerance
from agents.core.errors import ConvergenceError
from agents.core.mdp import MDP
from agents.core.rounding import EPSILON, RESOLUTION, bound_sum_error
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices, Mask
from agents.linalg.linear_system import LinearSystem
from agents.solvers.average_reward.components import drop_self_loops
from agents.solvers.average_reward.multichain import (
    MIN_EXIT_PROBABILITY,
    bound_value_rounding,
    build_jump_chain,
    compute_exit_probabilities,
)
from agents.solvers.soft.softmax import Softmax
from gridworlds.table.progress import track_progress

MAX_ITERATIONS = 200
"""Newton's method takes about ten, or as many as policy iteration at a low temperature."""
REUSE_TOLERANCE = 0.01
"""Policies that differ by this fraction of the termination probability share a factorization."""
UNIFORM_MARGINS = (0, 0, 0, 1e-9, 1e-6, 1e-3, 1)
"""Tried in order: an iterative solve is accurate only relative to the largest value."""


class SoftModel(Softmax):
    """A model with no self-loop entries, whose discount is a termination probability."""

    @classmethod
    def from_mdp(cls, mdp: MDP, softmax: Softmax, gamma: float) -> SoftModel:
        model = drop_self_loops(mdp).discount_to_termination(gamma)
        return cls(model, softmax.temperature, softmax.is_terminal)

    def select(self, pairs: Mask | Indices) -> SoftModel:
        return replace(self, model=self.model.select(pairs))

    def subtract_potential(self, potential: Floats) -> SoftModel:
        return replace(self, model=self.model.subtract_potential(potential))

    def compute_residual(self, side: int = 0) -> Floats:
        """Return the backup of zero values; with `side` 1 or -1, an upper or lower bound on it."""
        residual = self.compute_values(self.model.rewards + side * self.model.reward_errors)
        return residual + side * self.bound_rounding_error(residual)

    def build_greedy_equations(self, previous: PolicyEquations | None) -> PolicyEquations:
        """Return the soft policy's equations for zero values, or `previous` if nearly equal."""
        policy = self.compute_policy(self.model.rewards)
        tolerance = (
            REUSE_TOLERANCE * self.model.termination_probabilities.min(initial=1) + RESOLUTION
        )
        if previous and (np.abs(policy - previous.policy) <= tolerance).all():
            return previous
        return PolicyEquations(self.model, policy)

    def run_newton(
        self, values: Floats, equations: PolicyEquations | None = None
    ) -> tuple[Floats, PolicyEquations]:
        """Improve `values` until their residual is within its rounding error."""
        for _ in track_progress(range(MAX_ITERATIONS), "soft_value_iteration", total=0):
            shaped = self.subtract_potential(values)
            residual, equations = (
                shaped.compute_residual(),
                shaped.build_greedy_equations(equations),
            )
            error = (
                shaped.compute_residual(1)
                - residual
                + bound_value_rounding(equations.chain, values)
            )
            residual[np.abs(residual) <= error] = 0
            if not residual.any():
                break
            correction = equations.solve(residual)
            if not np.abs(correction).max() < 1 / MIN_EXIT_PROBABILITY:
                break
            values = values + correction
        assert equations
        return values, equations


class PolicyEquations:
    """The equations of a stochastic policy, given as a probability per pair."""

    def __init__(self, model: StateActionModel, policy: Floats) -> None:
        self.policy, self.chain = policy, model.mix_actions(policy)
        exits = compute_exit_probabilities(self.chain)
        self.holding_times = 1 / np.maximum(exits, MIN_EXIT_PROBABILITY)

    @cached_property
    def _system(self) -> LinearSystem:
        return build_jump_chain(self.chain, self.holding_times)

    def solve(self, rewards: Floats) -> Floats:
        """Return the expected total of `rewards`, which has one entry per state."""
        return self._system.solve(rewards * self.holding_times)


def solve_by_policy_iteration(
    mdp: MDP, softmax: Softmax, gamma: float, guess: Floats, tol: float
) -> tuple[Floats, float]:
    """Return the values and their error bound, from a `guess` that the backup does not lower."""
    # A pair that can lead to a value of -inf has probability 0.
    is_infinite, is_finite_pair = (
        np.isneginf(guess),
        np.isfinite(mdp.state_action_model.compute_q_values(guess, gamma)),
    )
    soft = SoftModel.from_mdp(mdp, softmax, gamma).select(is_finite_pair)
    values, equations = soft.run_newton(np.where(is_infinite, 0.0, guess))
    # The remaining residual is below the last digit, but it accumulates over a long episode.
    shaped = soft.subtract_potential(values)
    correction, equations = shaped.run_newton(np.zeros(len(values)), equations)
    shaped, values = shaped.subtract_potential(correction), values + correction
    error = np.maximum(*(_bound_values(shaped, equations, side) for side in (1, -1)))
    error += EPSILON * np.abs(values)
    is_proven = is_within_tolerance(error, tol, values)
    if not is_proven.all() and np.isfinite(error).all():
        # Where large amounts cancel, the tolerance is relative to them.
        magnitudes = (
            equations.policy * soft.model.reward_errors / bound_sum_error(mdp.max_outcome_count)
        )
        per_state = np.bincount(soft.model.state_indices, magnitudes, len(values))
        is_proven |= is_within_tolerance(error, tol, equations.solve(per_state))
    if not is_proven.all():
        raise ConvergenceError(
            "soft_value_iteration could only prove an error bound of "
            f"{error[~is_proven].max():.1e} "
            f"at gamma={gamma:.12g}, for state {mdp.table.states[int(is_proven.argmin())]!r}: "
            "episodes are too long for floating-point precision, or tol is too small. Use a "
            "larger tol, a smaller gamma or a horizon"
        )
    return np.where(is_infinite, -np.inf, values), float(error.max())


def _bound_values(soft: SoftModel, equations: PolicyEquations, side: int) -> Floats:
    """Return an upper bound on `side` × the values of `soft`, or inf."""
    bound, violation = np.zeros(soft.model.n_states), side * soft.compute_residual(side)
    for uniform in UNIFORM_MARGINS:
        if (violation <= 0).all():
            return bound
        violation = np.maximum(violation, 0)
        estimate = bound + np.abs(equations.solve(violation))
        margin = (RESOLUTION * estimate + uniform * estimate.max()) / equations.holding_times
        bound += equations.solve(2 * violation + margin)
        shaped = soft.subtract_potential(side * bound)
        if ((violation := side * shaped.compute_residual(side)) > 0).any():
            equations = shaped.build_greedy_equations(equations)
    return bound + np.inf
