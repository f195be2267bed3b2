"""Multichain policy iteration within end components (Puterman, section 9.5), with no error bound.

An intermediate policy may have several recurrent classes, or take 1e100 steps to reach one, and
then its equations are singular. So each evaluation solves for a correction of the values under a
slight discount, which always exists. The correction vanishes at the undiscounted solution.
"""

import math
from dataclasses import dataclass

import numpy as np

from agents.core.rounding import EPSILON
from agents.core.state_action_model import StateActionModel, scale_rows
from agents.core.types import Floats, Indices, Mask
from agents.graph.reachability import route_to_assigned_states
from agents.linalg.linear_system import DENSE_MAX_STATES, LinearSystem
from agents.solvers.policy_iteration import Evaluation, run_policy_iteration

DISCOUNT_RATES = (1e-9, 1e-14)
"""1 - discount. With the first, a solve keeps seven digits. The second is for slower chains."""
MIN_EXIT_PROBABILITY = 1e-150
"""Dividing a reward by a smaller probability and by a discount rate could overflow."""
ITERATIONS_PER_STAGE = (8, 24, 96, 384, 1488)
"""Values may propagate by one state per iteration, so the policy is rerouted between stages."""
MAX_LOOKAHEADS = 30
"""This many evaluations are followed by √S sweeps, which cost about as much as one evaluation."""
ZERO_THRESHOLD = EPSILON**2
"""A value below this fraction of the smallest reward is set to 0, which corrections never reach."""


@dataclass(frozen=True)
class Partition:
    """A partition of the states. Each method returns, for every state, the result for its class."""

    labels: Indices

    def sum(self, values: Floats) -> Floats:
        return np.bincount(self.labels, values).astype(float, copy=False)[self.labels]

    def max(self, values: Floats | Mask | Indices) -> Floats:
        maxima = np.full(len(self.labels), -np.inf)
        np.maximum.at(maxima, self.labels, values.astype(float, copy=False))
        return maxima[self.labels]

    def min(self, values: Floats) -> Floats:
        return -self.max(-values)

    def argmax(self, values: Floats) -> Indices:
        return self.max(np.arange(len(values)) * (values == self.max(values))).astype(np.intp)


def compute_exit_probabilities(model: StateActionModel) -> Floats:
    """Return each pair's probability of leaving its state, in a model without self-loops."""
    return model.transitions @ np.ones(model.n_states) + model.termination_probabilities


def build_jump_chain(chain: StateActionModel, holding_times: Floats) -> LinearSystem:
    """Return the equations of the embedded jump chain, given each state's mean holding time."""
    return LinearSystem(scale_rows(chain.transitions, holding_times))


def bound_value_rounding(model: StateActionModel, values: Floats) -> Floats:
    """Bound the change of each advantage that rounding `values` can cause."""
    magnitudes = np.abs(values)
    own = compute_exit_probabilities(model) * magnitudes[model.state_indices]
    return 4 * EPSILON * (model.transitions @ magnitudes + own)


def get_min_reward_magnitude(model: StateActionModel) -> float:
    """Return the smallest non-zero |reward|, or 1 if that is smaller."""
    return float(np.abs(model.rewards).min(initial=1, where=model.rewards != 0))


class DiscountedEquations:
    """One policy's equations under a slight discount.

    Attributes:
        stationary: The stationary distribution within each component.
        reference: For each state, the most frequently entered state of its component.
    """

    def __init__(
        self, model: StateActionModel, partition: Partition, policy: Indices, discount_rate: float
    ) -> None:
        exits = compute_exit_probabilities(model)
        # A state that the policy never leaves must outweigh the slowest exit from it.
        slowest = -model.max_over_actions(-np.where(exits > 0, exits, 1))
        exits = exits[policy]
        exits = exits + discount_rate * np.where(exits > 0, exits, slowest)
        self.holding_times = 1 / np.maximum(exits, MIN_EXIT_PROBABILITY)
        self.system = build_jump_chain(model.select(policy), self.holding_times)
        visits = np.ones(model.n_states)
        for _ in range(2):  # Inverse iteration: the second step removes the start's influence.
            visits = np.abs(self.system.solve(visits / partition.sum(visits), transposed=True))
        self.stationary = visits * self.holding_times / partition.sum(visits * self.holding_times)
        self.reference = partition.argmax(visits)


def optimize_gain(
    model: StateActionModel, partition: Partition, policy: Indices
) -> tuple[Floats, Indices]:
    """Return values under which each state's best advantage is the gain, and a greedy policy."""
    evaluator = _GainEvaluator(model, partition, policy)
    for max_iterations in ITERATIONS_PER_STAGE:
        policy, converged = run_policy_iteration(model, policy, evaluator, max_iterations)
        if converged:
            break
        policy = _route_to_high_values(model, partition, policy, evaluator.values)
    return evaluator.values, policy


class _GainEvaluator:
    """Applies one correction to the gain and the relative values per call."""

    def __init__(self, model: StateActionModel, partition: Partition, policy: Indices) -> None:
        self._model, self._partition, self._policy = model, partition, policy
        self.values, self._gain = np.zeros(model.n_states), partition.max(model.rewards[policy])
        self._zero = ZERO_THRESHOLD * get_min_reward_magnitude(model)
        self._rates, self._residual = list(DISCOUNT_RATES), np.inf
        self._equations: DiscountedEquations | None = None
        self._remaining_lookaheads = MAX_LOOKAHEADS * (model.n_states > DENSE_MAX_STATES)
        self._update_advantages()

    def __call__(self, policy: Indices) -> Evaluation:
        if has_changed := not np.array_equal(policy, self._policy):
            self._policy, self._equations, self._residual = policy, None, np.inf
        residuals = self._advantages[policy] - self._gain
        residuals[np.abs(residuals) <= self._errors[policy] + EPSILON * np.abs(self._gain)] = 0
        self._residual, previous = np.abs(residuals).max(initial=0), self._residual
        if self._residual > previous * (0.9 if len(self._rates) == 1 else 0.1):
            self._rates, self._equations = self._rates[1:], None
        if not (is_exact := self._residual == 0 or not self._rates):
            self._apply_correction(residuals)
            if has_changed and self._remaining_lookaheads > 0:
                self._look_ahead()
            self._update_advantages()
        # Another pair must be better even after both rounding errors.
        scores = self._advantages - self._errors
        scores[policy] += 2 * self._errors[policy]
        return Evaluation(scores, is_exact=bool(is_exact))

    def _apply_correction(self, residuals: Floats) -> None:
        self._equations = equations = self._equations or DiscountedEquations(
            self._model, self._partition, self._policy, self._rates[0]
        )
        gain_change = self._partition.sum(equations.stationary * residuals)
        correction = equations.system.solve((residuals - gain_change) * equations.holding_times)
        self._gain = self._gain + gain_change
        self.values = self.values + (correction - correction[equations.reference])
        self.values -= self.values[equations.reference]
        for array in (self.values, self._gain):
            array[np.abs(array) < self._zero] = 0

    def _look_ahead(self) -> None:
        """Run relative value iteration, which propagates values further than one improvement."""
        model = self._model
        self._remaining_lookaheads -= 1
        exits = compute_exit_probabilities(model)
        for _ in range(math.isqrt(model.n_states)):
            advantages = model.compute_q_values(self.values)
            advantages -= exits * self.values.take(model.state_indices)
            self.values = self.values + (model.max_over_actions(advantages) - self._gain)

    def _update_advantages(self) -> None:
        shaped = self._model.subtract_potential(self.values)
        self._advantages = shaped.rewards
        self._errors = shaped.reward_errors + bound_value_rounding(self._model, self.values)


def _route_to_high_values(
    model: StateActionModel, partition: Partition, policy: Indices, values: Floats
) -> Indices:
    """Keep `policy` where the values are high, and take the shortest path there from elsewhere."""
    is_high = values >= (partition.min(values) + partition.max(values)) / 2
    routed = route_to_assigned_states(
        model, np.ones(len(model), bool), np.where(is_high, policy, -1)
    )
    return np.where(routed < 0, policy, routed)
