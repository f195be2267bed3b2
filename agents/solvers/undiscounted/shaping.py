"""Remove potential-based reward shaping (Ng, Harada and Russell, 1999) without a linear solve.

Shaping hides the zero rewards that the end component analysis needs. Summing the rewards along a
spanning tree recovers the potential, exactly if they are integers. No potential changes the
optimal policy, so a wrong one costs only time.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from agents.core.mdp import MDP
from agents.core.rounding import EPSILON, MAX_REWARD
from agents.core.types import Floats, Indices
from gridworlds.table.terminals import mark_terminated_on_entry

POTENTIAL_RTOL = 64 * EPSILON
"""A residual reward below this fraction of the largest potential is a rounding error."""
REWARD_RTOL, REWARD_ATOL = 1e-3, 1e-9
"""A residual reward above both of these is real, however large the potential is."""
MAX_CYCLE_TERMINATION = 1e-3
"""A pair with a lower termination probability can be part of a shaped cycle."""
MAX_PATH_LENGTH = 1000
"""The number of transitions whose discarded residuals are assumed to accumulate."""


@dataclass(frozen=True)
class UnshapedModel:
    """A model without its shaping.

    Attributes:
        potential: The original values are the values of `mdp` plus this.
        reward_errors: Shape (S, A): the rounding error bounds of the new rewards.
        potential_error: For each state, a bound on the effect of the discarded residuals.
    """

    mdp: MDP
    potential: Floats
    reward_errors: Floats
    potential_error: Floats


def remove_shaping(mdp: MDP) -> UnshapedModel | None:
    """Return None unless some potential leaves fewer positive rewards on cycles."""
    # With rewards per pair, every outcome holds the expected reward, even if it is for terminating.
    model, is_per_pair = mdp.state_action_model, mdp.table.pair_rewards is not None
    if (
        is_per_pair
        and (model.termination_probabilities[model.rewards > 0] >= MAX_CYCLE_TERMINATION).all()
    ):
        return None
    table, n_states = mark_terminated_on_entry(mdp.table), mdp.n_states
    if table.terminated[table.reward > 0].all():
        return None
    sources, targets = np.repeat(np.arange(n_states), table.entry_counts), table.next_state
    continues = (table.probability > 0) & ~table.terminated
    graph = _build_graph(sources[continues], targets[continues], n_states)
    component_count, labels = csgraph.connected_components(graph, connection="strong")
    components = labels[sources]
    is_inner = continues & (components == labels[targets])
    potential = _sum_along_tree(
        labels, sources[is_inner], targets[is_inner], table.reward[is_inner]
    )

    max_potential = np.zeros(component_count)
    np.maximum.at(max_potential, labels, np.abs(potential))
    residuals = table.reward + (potential[targets] - potential[sources])
    is_zero = is_inner & (np.abs(residuals) <= POTENTIAL_RTOL * max_potential[components])
    is_zero &= np.abs(residuals) <= np.maximum(REWARD_RTOL * np.abs(table.reward), REWARD_ATOL)
    is_positive = is_inner & (table.reward > 0)
    old_counts = np.bincount(components[is_positive], minlength=component_count)
    new_counts = np.bincount(
        components[is_inner & ~is_zero & (residuals > 0)], minlength=component_count
    )
    # Shaping returns what it subtracts, so a larger potential comes from a penalty on the tree.
    positive_totals = np.bincount(
        components[is_positive], table.reward[is_positive], component_count
    )
    is_shaped = ((new_counts < old_counts) & (max_potential <= 2 * positive_totals))[labels]
    if not is_shaped.any():
        return None
    potential *= is_shaped
    is_zero &= is_shaped[sources]

    differences = potential[targets] * continues - potential[sources]
    rewards = np.where(is_zero, 0.0, table.reward + differences)
    if np.abs(rewards).max() > MAX_REWARD:
        return None
    magnitudes = table.probability * ~is_zero * (np.abs(differences) + np.abs(rewards))
    potential_error = np.zeros(n_states)
    path_errors = np.abs(residuals[is_zero]) * min(n_states, MAX_PATH_LENGTH)
    np.maximum.at(potential_error, sources[is_zero], path_errors)
    unshaped = MDP(replace(table, reward=rewards))
    return UnshapedModel(
        unshaped, potential, EPSILON * table.sum_by_pair(magnitudes), potential_error
    )


def _build_graph(
    sources: NDArray[np.integer], targets: NDArray[np.integer], n_states: int
) -> sparse.csr_array:
    edges = sources.astype(np.int32), targets.astype(np.int32)
    return sparse.csr_array((np.ones(len(sources)), edges), (n_states, n_states))


def _sum_along_tree(
    labels: Indices, sources: Indices, targets: NDArray[np.integer], rewards: Floats
) -> Floats:
    """Return the potential under which a BFS tree of each component has zero rewards."""
    n_states = super_root = len(labels)
    roots = np.unique(labels, return_index=True)[1]
    all_sources = np.append(sources, np.full(len(roots), super_root))
    graph = _build_graph(all_sources, np.append(targets, roots), n_states + 1)
    parents = csgraph.breadth_first_order(graph, super_root)[1]
    parents[super_root] = super_root
    totals, is_tree_edge = np.full(n_states + 1, -np.inf), parents[targets] == sources
    np.maximum.at(totals, targets[is_tree_edge], rewards[is_tree_edge])
    totals[roots] = totals[super_root] = 0
    # Pointer jumping sums all paths in log(S) passes, with less rounding than a running sum.
    for _ in range(n_states.bit_length()):
        totals, parents = totals + totals[parents], parents[parents]
    return -totals[:n_states]
