"""Policy evaluation and policy iteration in `Fraction`s or `Decimal`s, for small models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices
from agents.linalg.gth_elimination import Edges, Numbers, WorkBudget, solve_by_elimination


def convert_numbers(floats: Floats, number_type: Callable[[float], Any]) -> Numbers:
    """Return an object array that holds `floats` exactly."""
    return np.array([number_type(number) for number in floats.tolist()], dtype=object)


@dataclass(frozen=True)
class ArbitraryPrecisionModel:
    """The dynamics of a model as object arrays.

    Attributes:
        model: The same model in floating point, which defines the pairs.
        outcomes: Edges from pairs to next states. The target `n_states` stands for termination.
            The probabilities of each pair sum to 1.
        budget: The limit on arithmetic.
    """

    model: StateActionModel
    outcomes: Edges
    budget: WorkBudget

    @classmethod
    def from_outcomes(
        cls, model: StateActionModel, outcomes: Edges, budget: WorkBudget
    ) -> ArbitraryPrecisionModel:
        """Build the model, and normalize the probabilities of each pair."""
        pairs, next_states, probabilities = outcomes
        totals = _sum_by_index(pairs, probabilities, len(model))
        return cls(model, Edges(pairs, next_states, probabilities / totals[pairs]), budget)

    def compute_expectation(self, terms: Numbers) -> Numbers:
        """Return each pair's expectation of `terms`, which has one number per outcome."""
        self.budget.charge(terms)
        pairs, _, probabilities = self.outcomes
        return _sum_by_index(pairs, probabilities * terms, len(self.model))

    def compute_advantages(self, rewards: Numbers, values: Numbers) -> Numbers:
        """Return q - v for each pair."""
        pairs, next_states, _ = self.outcomes
        differences = np.append(values, 0)[next_states] - values[self.model.state_indices[pairs]]
        return rewards + self.compute_expectation(differences)

    def evaluate_policy(self, rewards: Numbers, policy: Indices, discount_rate: Any = 0) -> Numbers:
        """Return a policy's values, if each step also terminates at `discount_rate`."""
        n_states = self.model.n_states
        edges = self.outcomes.select(np.isin(self.outcomes.sources, policy))
        edges = edges._replace(sources=self.model.state_indices[edges.sources])
        is_terminal = edges.targets == n_states
        states, _, probabilities = edges.select(is_terminal)
        termination = _sum_by_index(states, probabilities, n_states) + discount_rate
        values, _ = solve_by_elimination(
            edges.select(~is_terminal), termination, rewards[policy, None], self.budget
        )
        return values[:, 0]


def _sum_by_index(indices: Indices, terms: Numbers, length: int) -> Numbers:
    sums = np.zeros(length, dtype=object)
    np.add.at(sums, indices, terms)
    return sums
