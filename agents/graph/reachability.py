"""Reachability and proper policies. A policy is proper if it terminates with probability 1."""

import numpy as np
from scipy.sparse import csgraph

from agents.core.state_action_model import StateActionModel, cache_per_dynamics
from agents.core.types import Floats, Indices, Mask
from agents.graph.end_components import remove_dead_ends
from agents.graph.traversal import build_state_graph, find_states_that_reach

MAX_EDGE_LENGTH = 1000.0
"""In shortest paths, a transition has the length 1 / probability, up to this."""


def find_improper_states(model: StateActionModel, policy: Indices) -> Mask:
    """Return the states from which `policy` has no path to termination."""
    chain = model.select(policy)
    return ~find_states_that_reach(chain, chain.is_terminating)


def route_to_assigned_states(model: StateActionModel, allowed: Mask, policy: Indices) -> Indices:
    """Assign pairs to the states where `policy` is -1, along shortest paths to the other states.

    Each new pair is `allowed` and can move strictly closer, so it closes no cycle. A state with
    no such path keeps -1.
    """
    is_assigned, states = policy >= 0, model.state_indices
    allowed = allowed & ~is_assigned[states]
    if not allowed.any() or not is_assigned.any():
        return policy
    reverse = build_state_graph(model.select(allowed)).T.tocsr()
    reverse.data = 1 / np.maximum(reverse.data, 1 / MAX_EDGE_LENGTH)
    distance = csgraph.dijkstra(reverse, indices=np.flatnonzero(is_assigned), min_only=True)
    distance = np.minimum(distance, MAX_EDGE_LENGTH * model.n_states)
    next_distance = distance[model.transitions.indices]
    allowed &= model.sum_over_transitions(next_distance < distance[model.source_states]) > 0
    scores = np.where(allowed, -model.sum_over_transitions(next_distance), -np.inf)
    routed = model.find_first_pairs(allowed & (scores == model.max_over_actions(scores)[states]))
    return np.where(is_assigned, policy, routed)


def find_proper_policy(model: StateActionModel, scores: Floats) -> Indices:
    """Return the greedy policy for `scores`, rerouted in the states where it is improper."""
    policy = model.find_best_pairs(scores)
    is_improper = find_improper_states(model, policy)
    if not is_improper.any():
        return policy
    policy[is_improper] = -1
    all_pairs = np.ones(len(model), dtype=bool)
    policy = route_to_assigned_states(model, all_pairs, policy)
    policy = np.where(policy < 0, model.find_first_pairs(model.is_terminating), policy)
    return route_to_assigned_states(model, all_pairs, policy)


@cache_per_dynamics
def has_proper_policy(model: StateActionModel) -> bool:
    """Return whether every state has a path to termination."""
    return bool(find_states_that_reach(model, model.find_states_with(model.is_terminating)).all())


def find_proper_pairs(model: StateActionModel) -> Mask:
    """Return the pairs after which some policy terminates with probability 1.

    This is almost-sure reachability (de Alfaro, 1997).
    """
    pairs = model.is_terminating | (model.successor_counts > 0)
    states = np.ones(model.n_states, dtype=bool)
    for _ in range(model.n_states + 1):
        targets = model.find_states_with(pairs & model.is_terminating)
        previous, states = states, find_states_that_reach(model.select(pairs), targets)
        if np.array_equal(previous, states):
            break
        pairs &= states[model.state_indices]
        remove_dead_ends(model, pairs)
    return pairs
