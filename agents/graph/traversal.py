"""Breadth-first search (BFS) and graph reversal. A graph is CSR offsets and targets."""

import numpy as np
from scipy import sparse

from agents.core.state_action_model import StateActionModel, cache_per_dynamics
from agents.core.types import Floats, Indices, Mask
from agents.jit.arrays import Unsigned, as_unsigned, get_model_arrays
from agents.jit.compiler import Kernel
from gridworlds.table.reachability import can_reach

type Predecessors = tuple[Indices, Indices, Floats]
"""Each state's offset, its predecessors, and an upper bound on each edge's probability."""


@cache_per_dynamics
def get_adjacency(model: StateActionModel) -> tuple[Unsigned, Unsigned]:
    """Return the state graph's offsets and targets. It has one edge per transition."""
    arrays = get_model_arrays(model)
    return as_unsigned(arrays.pair_offsets[arrays.state_offsets]), arrays.next_states


def build_state_graph(model: StateActionModel) -> sparse.csr_array:
    """Return the state graph as a matrix of probabilities. It may have parallel edges."""
    matrix = model.transitions
    arrays = matrix.data, matrix.indices, matrix.indptr[model.state_offsets]
    return sparse.csr_array(arrays, (model.n_states, model.n_states))


@cache_per_dynamics
def find_predecessors(model: StateActionModel) -> Predecessors:
    graph = build_state_graph(model).tocsc()
    graph.sum_duplicates()
    return graph.indptr.astype(np.intp), graph.indices.astype(np.intp), graph.data.clip(0, 1)


def find_states_that_reach(model: StateActionModel, targets: Mask) -> Mask:
    """Return the states that have a path to one of `targets`, which are included."""
    return can_reach(build_state_graph(model), targets)


@Kernel
def reverse_graph(offsets: Unsigned, targets: Unsigned) -> tuple[Unsigned, Unsigned]:
    """Return the graph with its edges reversed and its self-loops removed."""
    n_states = len(offsets) - 1
    reverse_offsets = np.zeros(n_states + 2, np.uint32)
    for state in range(n_states):
        for edge in range(offsets[state], offsets[state + 1]):
            reverse_offsets[targets[edge] + 2] += targets[edge] != state
    for state in range(n_states):
        reverse_offsets[state + 2] += reverse_offsets[state + 1]
    predecessors = np.empty(reverse_offsets[-1], np.uint32)
    for state in range(n_states):
        for edge in range(offsets[state], offsets[state + 1]):
            if targets[edge] != state:
                predecessors[reverse_offsets[targets[edge] + 1]] = state
                reverse_offsets[targets[edge] + 1] += 1
    return reverse_offsets[:-1], predecessors


@Kernel
def search_breadth_first(
    offsets: Unsigned, targets: Unsigned, sources: Mask
) -> tuple[Unsigned, Unsigned]:
    """Return all states in BFS order from `sources`, and the level of each position.

    When the queue is empty, the search continues from the lowest unvisited state.
    """
    n_states = len(sources)
    order, levels = np.empty(n_states + 1, np.uint32), np.zeros(n_states + 1, np.uint32)
    visited = sources.copy()
    length = unvisited = 0
    for state in range(n_states):
        order[length] = state
        length += sources[state]
    for position in range(n_states):
        if position == length:
            while visited[unvisited]:
                unvisited += 1
            visited[unvisited] = True
            order[position], levels[position] = unvisited, levels[max(position - 1, 0)] + 1
            length += 1
        for edge in range(offsets[order[position]], offsets[order[position] + 1]):
            state = targets[edge]
            order[length], levels[length] = state, levels[position] + 1
            length += not visited[state]
            visited[state] = True
    return order[:-1], levels[:-1]
