"""Odoni's bounds for a whole non-terminating model, which suffice if its gain is uniform."""

import numpy as np

from agents.core.mdp import MDP
from agents.core.rounding import bound_sum_error
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats
from agents.graph.traversal import find_states_that_reach
from agents.solvers.average_reward.gain import Gain
from agents.solvers.average_reward.relative_values import (
    run_relative_value_iteration,
    run_unichain_policy_iteration,
)


def find_unichain_gain(mdp: MDP, tol: float) -> Gain | None:
    """Return the gain if it is quickly proven uniform, with a unique optimal policy."""
    model = mdp.state_action_model
    if model.can_terminate:
        return None
    if (values := run_unichain_policy_iteration(model)) is not None:
        return _bound_gain(mdp, values, tol)
    values = run_relative_value_iteration(model, tol)
    gain = None if values is None else _bound_gain(mdp, values, tol)
    return gain if gain and _is_unichain(model.select(mdp.get_policy_rows(gain.policy))) else None


def _is_unichain(chain: StateActionModel) -> bool:
    """Return whether all states reach the state that is likeliest after two steps."""
    transposed, target = chain.transitions.T, np.zeros(chain.n_states, dtype=bool)
    target[(transposed @ (transposed @ np.ones(len(target)))).argmax()] = True
    return bool(find_states_that_reach(chain, target).all())


def _bound_gain(mdp: MDP, values: Floats, tol: float) -> Gain | None:
    model, relative_error = mdp.state_action_model, float(bound_sum_error(mdp.max_outcome_count))
    q = model.compute_q_values(values)
    best = model.max_over_actions(q)
    low, high = float((best - values).min()), float((best - values).max())
    value_error = relative_error * 2 * float(np.abs(values).max())
    error = value_error + relative_error * mdp.max_abs_reward
    policy = model.find_first_pairs(q == best.take(model.state_indices))
    if (
        error > tol / 8
    ):  # The large rounding error of a huge penalty is irrelevant if it is avoided.
        reward_errors = mdp.build_model_with_reward_errors().reward_errors
        error = value_error + float(reward_errors.take(policy).max())
        high = max(high, float((model.max_over_actions(q + reward_errors) - values).max()))
    gain, width = (low + high) / 2, high - low + 2 * error
    if not width <= tol * max(1, abs(gain)):
        return None
    ties = q >= (best - 2 * error).take(model.state_indices)
    if np.count_nonzero(ties) > mdp.n_states:
        # Duplicate actions tie under any values. Other ties must be decided by the bias.
        probe = model.compute_q_values(np.sin(np.arange(mdp.n_states) ** 2.0))
        if (
            np.abs(probe - probe[policy[model.state_indices]])[ties] > error + relative_error
        ).any():
            return None
    gain = 0.0 if abs(gain) <= width / 2 else gain
    return Gain(np.full(mdp.n_states, gain), width, mdp.get_row_actions(policy))
