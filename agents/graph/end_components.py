"""Maximal end components: sets of states in which some policy can stay forever."""

import numpy as np

from agents.core.state_action_model import StateActionModel, cache_per_dynamics
from agents.core.types import Indices, Mask
from agents.graph.strong_components import label_strong_components
from agents.jit.compiler import Kernel


def find_end_components(
    model: StateActionModel, allowed: Mask | None = None
) -> tuple[Mask, Indices]:
    """Decompose the `allowed` pairs, by default all, into maximal end components.

    Returns:
        The pairs that stay in their component, and a label for each state. A state outside all
        components has a label of its own. Labels ascend with each component's lowest state.
    """
    inner = ~model.is_terminating if allowed is None else allowed & ~model.is_terminating
    # A pair with no transition and no termination is a self-loop that was eliminated.
    result = inner & (model.successor_counts == 0)
    remaining = model.reset_indices().select(inner & ~result)
    # Each round removes the pairs that can leave their component, and costs only what remains.
    while len(remaining):
        labels = label_strong_components(remaining)
        if (is_staying := _find_staying_pairs(remaining, labels)).all():
            result[remaining.original_indices] = True
            return result, _sort_labels(labels)
        remaining = remaining.select(is_staying)
    return result, np.arange(model.n_states)


@cache_per_dynamics
def find_cyclic_pairs(model: StateActionModel) -> Mask:
    """Return a superset of the end components' pairs. It is empty if there is no such pair."""
    labels, matrix = label_strong_components(model), model.transitions
    pairs = ~model.is_terminating
    if matrix.nnz:  # Testing only the first transition removes most pairs of a directed flow.
        first_successors = matrix.indices.take(matrix.indptr[:-1], mode="clip")
        pairs &= labels.take(first_successors) == labels.take(model.state_indices)
    if (indices := pairs.nonzero()[0]).size:
        pairs[indices] = _find_staying_pairs(model.select(indices), labels)
    return pairs


def _find_staying_pairs(model: StateActionModel, labels: Indices) -> Mask:
    """Return the pairs that can neither change the label, nor reach a state with no such pair."""
    is_crossing = labels.take(model.transitions.indices) != labels.take(model.source_states)
    is_staying = model.sum_over_transitions(is_crossing) == 0
    remove_dead_ends(model, is_staying)
    return is_staying


def _sort_labels(labels: Indices) -> Indices:
    """Renumber the labels in order of their first occurrence."""
    indices, first_indices = np.arange(len(labels)), np.full(len(labels), len(labels))
    np.minimum.at(first_indices, labels, indices)
    first_indices = first_indices.take(labels)
    return (np.cumsum(first_indices == indices) - 1).take(first_indices)


def remove_dead_ends(model: StateActionModel, pairs: Mask) -> None:
    """Repeatedly remove from `pairs`, in place, those that can lead to a state with none."""
    pair_counts = np.bincount(model.state_indices.compress(pairs), minlength=model.n_states)
    if pairs.any() and not pair_counts.all():
        matrix = model.predecessors
        _propagate_dead_ends(matrix.indptr, matrix.indices, model.state_indices, pairs, pair_counts)


@Kernel.with_options(seconds_per_item=2e-7)
def _propagate_dead_ends(
    offsets: Indices, predecessors: Indices, state_indices: Indices, pairs: Mask, counts: Indices
) -> None:
    queue, queue_size = np.empty(len(counts), np.intp), 0
    for state in range(len(counts)):
        if counts[state] == 0:
            queue[queue_size] = state
            queue_size += 1
    for position in range(len(counts)):
        if position == queue_size:
            break
        state = queue[position]
        for pair in predecessors[offsets[state] : offsets[state + 1]]:
            if pairs[pair]:
                pairs[pair] = False
                counts[state_indices[pair]] -= 1
                if counts[state_indices[pair]] == 0:
                    queue[queue_size] = state_indices[pair]
                    queue_size += 1
