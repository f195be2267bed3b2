"""The per-state bound: the value function of a second MDP, whose rewards are the residuals.

Let e be each pair's advantage under v, or its absolute value for the policy's pairs, plus its
rounding error bound. If w ≥ 0 and w > e + γPw for every pair, then the policy is proper, and
v + w and v - w bound both the optimum and the policy's values.
"""

import math

import numpy as np

from agents.core.rounding import bound_sum_error
from agents.core.state_action_model import StateActionModel
from agents.core.types import Indices, Values


def build_residual_model(
    model: StateActionModel, gamma: float, values: Values, policy: Indices
) -> StateActionModel:
    """Return the model with the rewards e. `model` must have its `reward_errors`."""
    shaped = model.subtract_potential(values, gamma)
    advantages = shaped.rewards
    advantages[policy] = np.abs(advantages.take(policy))
    return model.with_rewards(advantages + shaped.reward_errors)


def verify_per_state_bound(
    residual_model: StateActionModel, gamma: float, candidate: Values
) -> Values | float:
    """Return the error bound 2w if w = `candidate` satisfies the inequalities, else inf."""
    if not 0 <= candidate.min() <= candidate.max() < math.inf:
        return math.inf
    residuals, expected = residual_model.rewards, gamma * residual_model.expectation(candidate)
    relative_error = bound_sum_error(residual_model.max_successor_count)
    q = residuals + expected + relative_error * (np.abs(residuals) + expected)
    return 2 * candidate if (residual_model.max_over_actions(q) < candidate).all() else math.inf
