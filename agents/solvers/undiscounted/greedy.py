"""The greedy policy at gamma=1, where an action that waits forever ties with one that succeeds."""

import numpy as np

from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices, Mask, Values
from agents.graph.reachability import find_proper_pairs
from agents.solvers.policy_values import solve_policy_equations
from agents.solvers.tie_breaking import complete_policy, make_policy_proper

TIE_TOLERANCES = (1e-12, 1e-10, 1e-8, 1e-6)
"""Tried in order. The error of computed values can put a cycle slightly ahead of its exit."""
NEGLIGIBLE_LOSS = 1e-7
"""The fraction of a value that a planner's default tolerance may lose."""
MAX_LOSS = 1e-3
"""A policy that loses a larger fraction is not accepted as a replacement."""


def find_value_attaining_policy(
    model: StateActionModel, policy: Indices, values: Values, q: Floats
) -> Indices:
    """Change the greedy `policy` only where it is improper, or so slow that it loses value."""
    magnitudes, best_q = np.abs(np.nan_to_num(values, neginf=0)), model.max_over_actions(q)
    scale = np.maximum(magnitudes, min(magnitudes.max(), 1.0) or 1e-300)
    for tolerance in TIE_TOLERANCES:
        ties = model.find_ties(q, tolerance * scale)
        policy = make_policy_proper(model, policy, ties, np.abs(values) <= tolerance * scale)

    def compute_loss(policy: Indices) -> Values:
        attained = solve_policy_equations(model.select(policy), 1.0)
        return (
            np.subtract(best_q, attained, out=np.zeros(len(scale)), where=best_q > -np.inf) / scale
        )

    losses = compute_loss(policy)
    is_losing = ~(losses <= NEGLIGIBLE_LOSS)
    # Arbitrary `values` may exceed what any policy attains. Then the policy stays as it is.
    best_policy, best_loss = policy, min(MAX_LOSS, losses.max() / 2)
    for tolerance in TIE_TOLERANCES if is_losing.any() else ():
        ties = model.find_ties(q, tolerance * scale) & is_losing[model.state_indices]
        candidate = _minimize_episode_length(model, policy, ties)
        if (loss := compute_loss(candidate).max()) < best_loss:
            best_policy, best_loss = candidate, loss
        if loss <= 2 * NEGLIGIBLE_LOSS:
            break
    return best_policy


def _minimize_episode_length(model: StateActionModel, policy: Indices, allowed: Mask) -> Indices:
    """Take the `allowed` pairs that soonest terminate, or reach a state with none allowed."""
    restricted = (
        model.reset_indices().select(allowed).add_stop_actions(~model.find_states_with(allowed))
    )
    proper = restricted.original_indices[find_proper_pairs(restricted)]
    allowed = np.isin(np.arange(len(model)), proper)
    return complete_policy(model, allowed, np.where(model.find_states_with(allowed), -1, policy))
