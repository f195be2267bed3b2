"""Certify the values that a textbook planner computed, without changing them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from agents.bounds.certification import (
    Certification,
    compute_allowed_error,
    compute_distance,
    is_accurate,
)
from agents.core.types import Floats, Values
from agents.solvers.optimum import find_optimum
from agents.solvers.problem import Problem


class Certifier:
    """Bounds the error of given values for one problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._last: Certification | None = None

    @cached_property
    def optimum(self) -> Certification:
        return find_optimum(self.problem)

    def certify(self, values: Values) -> Certification:
        """Use the residual bound if it determines the policy, else compare with the optimum."""
        if self._last is None or self._last.values is not values:
            self._last = self.certify_by_residual(values)
            if not (self._last.is_proven and self._has_unambiguous_policy(self._last)):
                self._last = self._compare_with_optimum(self._last)
        return self._last

    def certify_by_residual(self, values: Values, scores: Floats | None = None) -> Certification:
        """Apply the residual bound. The policy is greedy for `scores`, by default the Q values."""
        problem, model = self.problem, self.problem.model
        q = model.compute_q_values(values, problem.gamma)
        best = model.max_over_actions(q)
        ties = model.find_ties(q if scores is None else scores, problem.min_tie_tolerance)
        policy = model.find_first_pairs(ties)
        error = problem.residual_bound.bound_error(values, best, q.take(policy))
        failure = None if is_accurate(error, problem.tol, values) else "its residual is too large"
        return Certification(values, q, policy, ties, error, failure)

    def _has_unambiguous_policy(self, result: Certification) -> bool:
        """Return whether every pair within the error of the best is a duplicate of the best."""
        model = self.problem.model
        tolerance = 2 * float(np.max(result.error)) + self.problem.min_tie_tolerance
        is_competing = model.find_ties(result.q, tolerance)
        is_competing[result.policy] = False
        competing = is_competing.nonzero()[0]
        if not 0 < len(competing) <= model.n_states:
            return len(competing) == 0
        best = result.policy[model.state_indices[competing]]
        if any((array[competing] != array[best]).any() for array in (result.q, model.rewards)):
            return False
        # Pairs with different transitions have different expectations of random values.
        expectations = model.expectation(np.random.default_rng(0).random(model.n_states))
        return np.array_equal(expectations[competing], expectations[best])

    def _compare_with_optimum(self, result: Certification) -> Certification:
        """Return the same values with the optimum's policy, so that all planners agree on ties."""
        optimum, values = self.optimum, result.values
        if not optimum.is_proven:
            return replace(result, failure=result.failure and optimum.failure)
        error = np.minimum(result.error, compute_distance(values, optimum.values) + optimum.error)
        error = np.maximum(error, optimum.error)
        allowed = compute_allowed_error(self.problem.tol, np.nan_to_num(optimum.values, neginf=0))
        # Where large amounts cancel, the optimum was allowed a larger error, and so are `values`.
        ratios = error / np.where(optimum.error > allowed, 2 * optimum.error, allowed)
        failure = None
        if not ratios[worst := int(ratios.argmax())] <= 1:
            failure = (
                f"its value for state {self.problem.mdp.named_states.format_label(worst)} is "
                f"{values[worst]:.12g}, and the optimum is {optimum.values[worst]:.12g}"
            )
        return Certification(values, result.q, optimum.policy, optimum.ties, error, failure)
