"""Policy iteration to machine precision at gamma=1, with linear solves and multi-step lookahead."""

import numpy as np

from agents.core.rounding import RESOLUTION
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices, Values
from agents.graph.reachability import find_improper_states
from agents.linalg.linear_system import LinearSystem
from agents.solvers.policy_iteration import Evaluation, run_policy_iteration

MAX_ITERATIONS = 300
"""Ten times what a large lake needs."""
MIN_SWITCH_FRACTION = 0.02
"""The lookahead stops once a sweep switches only this fraction of the states that the first did."""


class PositiveCycleError(Exception):
    """Strict improvements led to an improper `policy`, which implies a positive-reward cycle."""

    def __init__(self, policy: Indices) -> None:
        self.policy = policy


def evaluate_policy(model: StateActionModel, policy: Indices, rewards: Floats) -> Values:
    """Return the values of a proper policy, given a reward for each pair."""
    return _get_linear_system(model, policy).solve_and_refine(rewards.take(policy))


def optimize_policy(
    model: StateActionModel,
    policy: Indices,
    min_gain: Floats | float,
    max_values: Floats | float = np.inf,
) -> tuple[Indices, Values]:
    """Improve a proper policy until no pair gains more than `min_gain`; return it and its values.

    The iteration also stops once a value exceeds `max_values`.
    """
    evaluated, values, sweep_count = policy, np.empty(0), 5

    def evaluate(policy: Indices) -> Evaluation | None:
        nonlocal evaluated, values, sweep_count
        if policy is not evaluated and find_improper_states(model, policy).any():
            raise PositiveCycleError(policy)
        evaluated, values = policy, evaluate_policy(model, policy, model.rewards)
        if model.is_chain or not (values <= max_values).all():
            return None
        magnitude = np.abs(values) + _get_linear_system(model, policy).transitions @ np.abs(values)
        threshold, sweep_count = min_gain + RESOLUTION * magnitude, sweep_count + 5
        return Evaluation(_look_ahead(model, policy, values, threshold, sweep_count), threshold)

    run_policy_iteration(model, policy, evaluate, MAX_ITERATIONS)
    return evaluated, values


def _get_linear_system(model: StateActionModel, policy: Indices) -> LinearSystem:
    """Return the policy's equations. The last factorization is cached, as it is often reused."""
    key, system = model.cache.get("linear_system", (None, None))
    if key != policy.tobytes():
        system = LinearSystem(model.transitions[policy])
        model.cache["linear_system"] = policy.tobytes(), system
    return system


def _look_ahead(
    model: StateActionModel, policy: Indices, values: Values, min_gain: Floats, sweep_count: int
) -> Floats:
    """Return the policy's Q values, raised for the pairs that further sweeps switch to.

    A sweep is cheaper than a solve, and propagates values one step further. Only strict
    improvements are recorded, so the greedy policy closes no zero-reward cycle.
    """
    policy, q = policy.copy(), model.compute_q_values(values)
    result, first_switch_count = q.copy(), 0
    result[policy] = np.maximum(values, q.take(policy))
    for _ in range(sweep_count):
        best, policy_q = model.max_over_actions(q), q.take(policy)
        switching = np.flatnonzero(best > np.maximum(values, policy_q) + min_gain)
        first_switch_count = first_switch_count or len(switching)
        if len(switching) <= MIN_SWITCH_FRACTION * first_switch_count:
            break
        policy[switching] = model.find_best_pairs(q, switching)
        result[policy[switching]] = policy_q[switching] = best[switching]
        values = np.where(policy_q > values + min_gain, policy_q, values)
        q = model.compute_q_values(values)
    return result
