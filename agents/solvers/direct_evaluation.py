"""Policy iteration whose evaluator alternates sweeps with linear solves. It needs no numba."""

import math

import numpy as np

from agents.core.rounding import MAX_VALUE
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices, Values
from agents.jit.compiler import KernelGroup
from agents.linalg.linear_system import DENSE_MAX_STATES, LinearSystem
from agents.solvers.convergence import MIN_MAGNITUDE, ConvergenceCriteria
from agents.solvers.policy_iteration import Evaluation, run_policy_iteration
from agents.solvers.thresholds import NARROW_MAX_WIDTH

MAX_ITERATIONS = 2000
"""Enough for values to propagate across the largest grid."""
MAX_LINEAR_SOLVES = 60
"""More are needed only if rounding makes the policy cycle, or if values propagate by one state per
solve. A small model may take one more per state."""
MAX_REFINEMENTS = 4
"""Solves for one policy. If these do not converge, its episodes are too long."""
MAX_UNREFINED_SOLVES = 10
"""After this many solves, their rounding errors may be what keeps the policy changing."""
SWEEPS_PER_ITERATION = 12
"""They cost about as much as the backup and the row selection of the same iteration."""
MIN_NORMAL = np.finfo(float).tiny
"""Subnormal numbers are slow, and rounding may have given them the wrong sign."""


def run_direct_policy_iteration(
    model: StateActionModel,
    criteria: ConvergenceCriteria,
    values: Values,
    width: int | None = None,
    kernels: KernelGroup | None = None,
) -> tuple[Values, bool]:
    """Iterate from the greedy policy for `values`. Return the values, and whether they converged.

    `width` is the size of the largest BFS level. Without it, the model is taken to be a square.
    If this call replaces a method whose `kernels` are not compiled, it stops once they should be.
    """
    model = model.to_terminating_form()  # An absorbing state would widen the factorization.
    is_small = model.n_states <= DENSE_MAX_STATES and criteria.gamma < 1
    interval = 1 if is_small or model.is_chain else max(20, math.isqrt(model.n_states))
    if width is not None:
        # A solve costs about one iteration of sweeps per NARROW_MAX_WIDTH states of width.
        interval = min(interval, 1 + width // NARROW_MAX_WIDTH)
    max_solves = MAX_LINEAR_SOLVES + is_small * model.n_states
    evaluator = _DirectEvaluator(model, criteria, values, interval, max_solves)
    fallback = kernels or KernelGroup()

    def evaluate(policy: Indices) -> Evaluation | None:
        if kernels and kernels.should_compile():
            return None
        with fallback.time_fallback():
            return evaluator(policy)

    policy = model.find_best_pairs(evaluator.q)
    _, converged = run_policy_iteration(model, policy, evaluate, MAX_ITERATIONS)
    return evaluator.values, converged


class _DirectEvaluator:
    """Solves a policy's equations every `interval` iterations or once it is stable, else sweeps."""

    def __init__(
        self,
        model: StateActionModel,
        criteria: ConvergenceCriteria,
        values: Values,
        interval: int,
        max_solves: int,
    ) -> None:
        self.model, self.criteria, self.values = model, criteria, values
        self.q = model.compute_q_values(values, criteria.gamma)
        self._interval, self._max_solves = interval, max_solves
        self._iteration_count = self._solve_count = self._refinement_count = 0
        self._policy: Indices | None = None
        self._system: LinearSystem | None = None

    def __call__(self, policy: Indices) -> Evaluation | None:
        model, criteria = self.model, self.criteria
        self._iteration_count += 1
        self._refinement_count += 1
        if has_changed := policy is not self._policy:
            self._policy, self._system, self._refinement_count = policy, None, 0
            self._transitions = model.transitions[policy]
            self._transitions.data *= criteria.gamma
        rewards, backed_up = model.rewards.take(policy), self.q.take(policy)
        bonus = criteria.bias * (np.abs(backed_up) + criteria.scale)
        if should_solve := not (has_changed and self._iteration_count % self._interval):
            if self._solve_count == self._max_solves:
                return None
            values = self._solve(rewards + bonus, backed_up + bonus)
        else:
            values, step_rewards = backed_up + bonus, rewards + bonus
            for _ in range(SWEEPS_PER_ITERATION):
                values = self._transitions @ values + step_rewards
        self.values = values
        if not np.abs(values).max() < MAX_VALUE:
            return None

        self.q = model.compute_q_values(values, criteria.gamma)
        backed_up = self.q.take(policy)
        magnitude, reward_magnitude = np.abs(backed_up) + criteria.scale, np.abs(rewards)
        min_gain = criteria.precision * magnitude
        if criteria.small_value_precision < 1:
            own_magnitude = np.maximum(np.abs(backed_up) + reward_magnitude, MIN_MAGNITUDE)
            np.minimum(min_gain, criteria.small_value_precision * own_magnitude, out=min_gain)
        # Values near zero pass the residual test before they are accurate, so it requires a solve.
        is_exact = should_solve and (
            self._refinement_count >= MAX_REFINEMENTS
            or (
                np.abs(backed_up + criteria.bias * magnitude - values)
                <= criteria.precision * (magnitude + reward_magnitude)
            ).all()
        )
        return Evaluation(self.q, min_gain, bool(is_exact))

    def _solve(self, rewards: Floats, backed_up: Values) -> Values:
        """Solve for the values, which keeps exact zeros, or for a correction, which adds digits."""
        self._system = self._system or LinearSystem(self._transitions)
        if self._refinement_count > 1 or self._solve_count > MAX_UNREFINED_SOLVES:
            values = self.values + self._system.solve(backed_up - self.values)
        else:
            values = self._system.solve(rewards)
        self._solve_count += 1
        values[np.abs(values) < MIN_NORMAL * min(self.criteria.scale, 1)] = 0
        return values
