"""Tie-breaking: take the lowest tied action, unless it never terminates or is much slower.

`break_ties` is the final tie-break of a solution. At gamma=1, tied policies can differ in their
episode lengths by many orders of magnitude, so there the shortest episodes are preferred.
"""

import numpy as np

from agents.core.rounding import RESOLUTION, TIE_TOLERANCE
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices, Mask, Values
from agents.graph.end_components import find_end_components
from agents.graph.reachability import route_to_assigned_states
from agents.graph.traversal import find_states_that_reach
from agents.solvers.approximation import approximate_values
from agents.solvers.convergence import ConvergenceCriteria
from agents.solvers.dispatch import suits_bfs_order
from agents.solvers.exact.lookahead import PositiveCycleError, optimize_policy
from agents.solvers.thresholds import EXACT_MAX_STATES

STEP_TOLERANCE = 0.005
"""Actions tie in their expected episode length if it differs by less than this many steps."""


def break_ties(
    model: StateActionModel, ties: Mask, gamma: float, values: Values, q: Floats
) -> Indices:
    """Return each state's lowest tied pair, or another if only that can lead to termination."""
    policy = model.find_first_pairs(ties)
    if gamma == 1 or not model.can_terminate:  # At gamma=1, the error bound proves termination.
        return policy
    has_alternative = _find_states_with_alternatives(model, ties, policy)
    if model.absorbing_states is not None:
        has_alternative &= ~model.absorbing_states
    if not has_alternative.any():
        return policy
    # A closed class has a state of highest value, whose expected next value is no higher.
    future = q.take(policy) - model.rewards.take(policy)
    is_peak = future <= gamma * values + TIE_TOLERANCE * (np.abs(values) + np.abs(future))
    if model.find_terminating(policy[is_peak]).all():
        return policy
    return make_policy_proper(model, policy, ties)


def make_policy_proper(
    model: StateActionModel, policy: Indices, ties: Mask, zero_states: Mask | None = None
) -> Indices:
    """Where `policy` never terminates, replace it by tied pairs that lead to termination.

    In `zero_states`, staying on a zero-reward cycle is as good as terminating.
    """
    has_alternative = _find_states_with_alternatives(model, ties, policy)
    can_terminate = model.find_terminating(policy)
    if can_terminate[has_alternative].all():
        return policy
    chain = model.select(policy)
    is_improper = ~find_states_that_reach(chain, can_terminate)
    if not is_improper[has_alternative].any():
        return policy

    model = model.to_terminating_form().eliminate_self_loops()
    final_pairs = [ties & model.is_terminating]
    if zero_states is not None:
        is_free = ties & (model.rewards == 0) & zero_states[model.state_indices]
        is_taken = np.arange(len(model)) == policy[model.state_indices]
        staying, _ = find_end_components(model, is_free & is_taken)
        is_improper = ~find_states_that_reach(
            chain, can_terminate | model.find_states_with(staying)
        )
        final_pairs.append(find_end_components(model, is_free)[0])
    result = route_to_assigned_states(model, ties, np.where(is_improper, -1, policy))
    for pairs in final_pairs:
        result = np.where(result < 0, model.find_first_pairs(pairs), result)
        result = route_to_assigned_states(model, ties, result)
    return np.where(result < 0, policy, result)


def _find_states_with_alternatives(model: StateActionModel, ties: Mask, policy: Indices) -> Mask:
    """Return the states that have a tied pair other than that of `policy`."""
    alternatives = ties.copy()
    alternatives[policy] = False
    return model.find_states_with(alternatives)


def find_fastest_policy(
    model: StateActionModel,
    use_wavefront: bool,
    exact_ties: bool = False,
    max_steps: float = 0.1 / RESOLUTION,
) -> Indices | None:
    """Return the original indices of a proper policy with nearly the shortest episodes.

    The result is None if that policy is not provably proper, or takes more than `max_steps`. With
    `exact_ties`, the lengths are accurate enough that every method takes the lowest tied pair.
    """
    if exact_ties:
        criteria = ConvergenceCriteria(1.0, 1.0, 1e-12)
    else:
        criteria = ConvergenceCriteria(1.0, 1e9 * STEP_TOLERANCE, 1e-9, small_value_precision=1.0)
    values = approximate_values(
        model.with_rewards(np.full(len(model), -1.0)), criteria, True, use_wavefront
    )
    expected = model.expectation(values)
    threshold = model.max_over_actions(expected) - exact_ties * STEP_TOLERANCE
    policy = model.find_first_pairs(expected >= threshold[model.state_indices])
    # Foster's criterion: a policy whose expected value rises at every step is proper.
    is_proper = np.abs(values).max() < max_steps and (expected[policy] - values).min() >= 0.5
    return model.original_indices[policy] if is_proper else None


def complete_policy(model: StateActionModel, allowed: Mask, policy: Indices) -> Indices:
    """Where `policy` is -1, take the `allowed` pair that soonest terminates or reaches the rest."""
    is_open = policy < 0
    if not is_open.any():
        return policy
    allowed = allowed & is_open[model.state_indices]
    timed = model.with_rewards(np.full(len(model), -1.0)).reset_indices()
    if model.n_states > EXACT_MAX_STATES:
        # With only the open states, the cost does not depend on the size of the rest.
        restricted = timed.select(allowed)
        restricted = restricted.terminate_transitions(~is_open.take(restricted.transitions.indices))
        restricted = restricted.relabel_states(np.cumsum(is_open) - 1)
        if (fastest := find_fastest_policy(restricted, suits_bfs_order(restricted))) is not None:
            policy = policy.copy()
            policy[is_open] = fastest
            return policy

    timed = timed.eliminate_self_loops()
    policy = np.where(is_open, model.find_first_pairs(allowed & model.is_terminating), policy)
    policy = route_to_assigned_states(timed, allowed, policy)
    restricted = timed.select(allowed).add_stop_actions(~is_open)
    original = restricted.original_indices
    initial = restricted.find_first_pairs(
        (original == policy[restricted.state_indices]) | (original < 0)
    )
    try:
        fastest, _ = optimize_policy(restricted, initial, STEP_TOLERANCE)
    except PositiveCycleError:  # Episodes are so long that rounding errors exceed a step.
        return policy
    return np.where(is_open, original[fastest], policy)
