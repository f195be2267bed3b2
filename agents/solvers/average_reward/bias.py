"""A Markov chain's bias, with an error bound for each state."""

import numpy as np

from agents.bounds.certification import is_within_tolerance
from agents.core.errors import ConvergenceError
from agents.core.mdp import MDP
from agents.core.rounding import EPSILON, RESOLUTION, bound_sum_error
from agents.core.types import Floats
from agents.solvers.average_reward.components import EndComponents, drop_self_loops
from agents.solvers.average_reward.multichain import (
    DISCOUNT_RATES,
    MIN_EXIT_PROBABILITY,
    DiscountedEquations,
    build_jump_chain,
    compute_exit_probabilities,
)

MAX_REFINEMENTS = 20
"""Each gains 16 digits, minus the digits of the return time to a reference state."""
UNIFORM_MARGINS = (0.0, 1e-9)
"""Tried in order: an iterative solve is accurate only relative to the largest value."""

type Estimate = tuple[Floats, Floats]
"""Values and their error bounds."""


def compute_bias(chain: MDP, tol: float) -> Estimate:
    """Solve the Poisson equation h = r - gain + Ph for the h whose long-run mean is zero."""
    passage = _FirstPassage(chain)
    rewards, errors, is_reference = (
        passage.chain.rewards,
        passage.chain.reward_errors,
        passage.is_reference,
    )
    with np.errstate(over="ignore", invalid="ignore"):  # Such a bound fails the checks.
        gain, gain_error = passage.compute_long_run_mean(rewards, errors)
        magnitudes = errors / bound_sum_error(chain.max_outcome_count) + np.abs(gain)
        if np.count_nonzero(is_reference) == 1 and not passage.chain.can_terminate:
            # A long holding time multiplies the gain's rounding error, so refine the gain once.
            rewards = rewards - gain[is_reference]
            gain, gain_error = passage.compute_long_run_mean(
                rewards, errors + EPSILON * np.abs(rewards)
            )
        total, total_error = passage.compute_total(rewards - gain, errors + gain_error)
        mean, mean_error = passage.compute_long_run_mean(total, total_error)
        bias, error = total - mean, total_error + mean_error
        if not is_within_tolerance(error, tol, bias).all():
            # Where large amounts cancel, the tolerance is relative to them.
            scale = passage.compute_total(magnitudes, errors)
            if not is_within_tolerance(
                error, tol, scale[0] + passage.compute_long_run_mean(*scale)[0]
            ).all():
                raise _build_mixing_error()
    return bias, error


class _FirstPassage:
    """Totals until a *reference state*: a frequently visited state of each recurrent class."""

    def __init__(self, mdp: MDP) -> None:
        self.chain = chain = drop_self_loops(mdp)
        classes = EndComponents.from_model(chain)
        self.is_reference = np.zeros(mdp.n_states, dtype=bool)
        if len(classes.states):
            policy = classes.model.state_offsets[:-1]
            equations = DiscountedEquations(
                classes.model, classes.partition, policy, DISCOUNT_RATES[0]
            )
            self.is_reference[classes.states[equations.reference]] = True
        self._exits = compute_exit_probabilities(chain)
        self._holding_times = ~self.is_reference / np.maximum(self._exits, MIN_EXIT_PROBABILITY)
        self._system = build_jump_chain(chain, self._holding_times)
        self._zeros = np.zeros(mdp.n_states)
        self._passage_time = self.compute_total(self._zeros + 1, self._zeros)

    def compute_long_run_mean(self, rewards: Floats, errors: Floats) -> Estimate:
        """Return the mean reward per step: in a class, a cycle's total divided by its length."""
        matrix, (time, time_error) = self.chain.transitions, self._passage_time
        total, total_error = self.compute_total(rewards, errors)
        length, length_error = 1 + matrix @ time, matrix @ time_error
        if not (length > 2 * length_error)[self.is_reference].all():
            raise _build_mixing_error()
        mean, magnitudes = (
            (rewards + matrix @ total) / length,
            np.abs(rewards) + matrix @ np.abs(total),
        )
        cycle_error = errors + matrix @ total_error + np.abs(mean) * length_error
        cycle_error += 2 * bound_sum_error(self.chain.successor_counts) * magnitudes
        mean_error = cycle_error / np.maximum(length - length_error, 0.5)
        return self.compute_total(self._zeros, self._zeros, (mean, mean_error))

    def compute_total(
        self, rewards: Floats, errors: Floats, boundary: Estimate | None = None
    ) -> Estimate:
        """Return the total reward until termination or a reference state, plus its `boundary`."""
        boundary_values, boundary_errors = boundary or (self._zeros, self._zeros)
        residual = self.chain.with_rewards(rewards, errors)
        values, magnitudes, correction = (
            self._zeros,
            self._zeros,
            self._solve(rewards, boundary_values),
        )
        for _ in range(MAX_REFINEMENTS):
            values, magnitudes = values + correction, magnitudes + np.abs(correction)
            residual = residual.subtract_potential(correction)
            if (np.abs(residual.rewards) <= residual.reward_errors)[~self.is_reference].all():
                break
            correction = self._solve(residual.rewards, self._zeros)
        error = self._bound_total(
            np.abs(residual.rewards) + residual.reward_errors, boundary_errors
        )
        return values, error + MAX_REFINEMENTS * EPSILON * magnitudes

    def _solve(self, rewards: Floats, boundary: Floats) -> Floats:
        values = self._system.solve(
            np.where(self.is_reference, boundary, rewards * self._holding_times)
        )
        return np.where(self.is_reference, boundary, values)

    def _bound_total(self, rewards: Floats, boundary: Floats) -> Floats:
        """Return an upper bound on a total: values under which no advantage is positive."""
        chain, estimate = (
            self.chain.with_rewards(rewards, self._zeros),
            np.abs(self._solve(rewards, boundary)),
        )
        for uniform in UNIFORM_MARGINS:
            margin = (RESOLUTION * estimate + uniform * estimate.max()) * self._exits
            upper = self._solve(2 * rewards + margin, boundary)
            shaped = chain.subtract_potential(upper)
            if (shaped.rewards <= -shaped.reward_errors)[~self.is_reference].all():
                return upper
        raise _build_mixing_error()


def _build_mixing_error() -> ConvergenceError:
    return ConvergenceError(
        "average_reward proved the gain, but cannot prove the bias: under this policy the chain "
        "mixes too slowly for floating-point precision, or tol is too small. Use a larger tol"
    )
