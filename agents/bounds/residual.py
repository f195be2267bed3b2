"""The residual bound: the largest Bellman residual times a bound on the episode length.

Suppose that a backup raises no value by more than a, and the policy's backup lowers no value by
more than b. Then the optimum, the values and the policy's true values are all within
(a + b) × length of each other. The expected episode length is at most:

- 1 / (1 - gamma) with a discount;
- (terminal reward - value) / step cost, if every step has a positive cost;
- any function that `episode_length` verifies.
"""

import math

import numpy as np

from agents.bounds.certification import compute_max_norm
from agents.core.mdp import MDP
from agents.core.rounding import bound_sum_error, get_value_scale
from agents.core.types import Floats, Values


def bound_backup_error(mdp: MDP, max_value: Floats | float) -> Floats | float:
    """Bound the rounding error of a near-optimal Q value, if no |value| exceeds `max_value`.

    The expected reward of such an action is at most 2 × `max_value`, so a large penalty on other
    actions does not count. Rewards of opposite signs within the action do.
    """
    cancellation = 2 * min(-mdp.reward_range[0], mdp.reward_range[1])
    max_reward = np.minimum(mdp.max_abs_reward, 2 * max_value + cancellation)
    return bound_sum_error(mdp.max_outcome_count) * (max_reward + max_value)


def sum_residuals(
    values: Values, best_q: Values, policy_q: Values, rounding_error: float, term_count: int
) -> float:
    """Return a + b, if each Q value sums `term_count` terms, to within `rounding_error`."""
    residual = max(float((best_q - values).max()), 0) + max(float((values - policy_q).max()), 0)
    return (residual + 2 * rounding_error) * (1 + bound_sum_error(term_count))


class ResidualBound:
    """The residual bound of one model.

    Attributes:
        step_cost: At gamma=1, a lower bound on the cost of every step, once `terminal_reward` is
            charged on termination.
        terminal_reward: See `step_cost`.
        applies: Whether the episode length is bounded, by the discount or by `step_cost`.
    """

    def __init__(self, mdp: MDP, gamma: float) -> None:
        self.mdp, self.gamma = mdp, gamma
        self.step_cost = self.terminal_reward = 0.0
        if gamma == 1:
            model, max_cost = mdp.state_action_model, get_value_scale(mdp.max_abs_reward)
            terminating = model.is_terminating
            self.step_cost = -float(np.where(terminating, -max_cost, model.rewards).max())
            if self.step_cost > 0:
                with np.errstate(over="ignore"):
                    rewards = model.rewards[terminating] + self.step_cost
                    rewards /= model.termination_probabilities[terminating]
                self.terminal_reward = float(rewards.max(initial=0))
        self.applies = gamma < 1 or (self.step_cost > 0 and self.terminal_reward < math.inf)

    def bound_episode_length(self, values: Values) -> Values | float:
        """Bound the expected length of an episode whose return is about `values`."""
        if self.gamma < 1:
            return 1 / (1 - self.gamma)
        return (max(self.terminal_reward, float(values.max())) - values) / self.step_cost

    def bound_final_states(self, values: Values, best_q: Values, policy_q: Values) -> Values:
        """Bound the states with no successor by their own residuals, and the others by inf."""
        model = self.mdp.state_action_model
        is_final = np.diff(model.transitions.indptr[model.state_offsets]) == 0
        residuals = np.abs(best_q - values) + np.abs(values - policy_q)
        errors = 2 * (residuals + bound_backup_error(self.mdp, np.abs(values)))
        return np.where(is_final, errors, math.inf)

    def bound_residual(self, values: Values, best_q: Values, policy_q: Values) -> float:
        """Return a + b, given each state's best Q value and that of the policy's action."""
        rounding_error = float(bound_backup_error(self.mdp, compute_max_norm(values)))
        return sum_residuals(values, best_q, policy_q, rounding_error, self.mdp.max_outcome_count)

    def bound_error(self, values: Values, best_q: Values, policy_q: Values) -> Values | float:
        """Return the bound, or inf if it does not apply."""
        if not (self.applies and values.min() > -math.inf):
            return math.inf
        residual = self.bound_residual(values, best_q, policy_q)
        ratio = residual / self.step_cost if self.gamma == 1 else 0.0
        return residual * self.bound_episode_length(values) / (1 - ratio) if ratio < 1 else math.inf
