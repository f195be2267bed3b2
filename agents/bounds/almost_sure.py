"""Optimal values from almost-sure reachability, where all states can secure one terminal reward.

Suppose that no pair's reward exceeds c × its termination probability. Those probabilities sum to
at most 1 over an episode, so no value exceeds c. A proper policy that takes only pairs whose
reward equals that product has the value c. The values then follow from the graph alone.
"""

from typing import NamedTuple

import numpy as np

from agents.core.mdp import MDP
from agents.core.rounding import bound_sum_error, get_value_scale
from agents.core.state_action_model import MIN_PROBABILITY, StateActionModel
from agents.core.types import Values
from agents.graph.reachability import has_proper_policy
from gridworlds.table.terminals import find_absorbing_states


class AlmostSureValues(NamedTuple):
    """The optimal values, their error bounds, and the model of the pairs that preserve them."""

    values: Values
    error: Values
    optimal_model: StateActionModel


def find_almost_sure_values(mdp: MDP, has_improper_policy: bool) -> AlmostSureValues | None:
    """Return the values at gamma=1, or None if the model is not of this kind."""
    model, (lowest, highest) = mdp.state_action_model, mdp.reward_range
    is_absorbing = find_absorbing_states(mdp.table)  # They have the value 0, and no predecessor.
    is_optimal = is_absorbing.take(model.state_indices)
    exits = np.flatnonzero(model.is_terminating & ~is_optimal)
    # If all rewards have one sign, an expected reward has a small relative error.
    if lowest < 0 < highest or not len(exits) or (model.rewards[~model.is_terminating] > 0).any():
        return None
    termination = model.termination_probabilities[exits]
    if termination.min() * get_value_scale(mdp.max_abs_reward) < MIN_PROBABILITY:
        return None  # The expected reward may have underflowed.
    terminal_rewards = model.rewards[exits] / termination
    best = float(terminal_rewards.max())
    if best < 0 and has_improper_policy:  # Never terminating may then be better.
        return None
    error = 4 * bound_sum_error(mdp.max_outcome_count) * abs(best)
    is_optimal |= model.rewards == 0
    is_optimal[exits] = terminal_rewards >= best - error
    if not model.find_states_with(is_optimal).all():
        return None
    optimal_model = model.reset_indices().select(is_optimal)
    if not has_proper_policy(optimal_model):
        return None
    values, errors = np.where(is_absorbing, 0.0, best), np.where(is_absorbing, 0.0, 3 * error)
    return AlmostSureValues(values, errors, optimal_model)
