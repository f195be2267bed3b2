"""Strongly connected components, in reverse topological order."""

import numpy as np
from scipy.sparse import csgraph

from agents.core.state_action_model import StateActionModel, cache_per_dynamics
from agents.core.types import Indices
from agents.graph.traversal import build_state_graph, get_adjacency
from agents.jit.arrays import Unsigned
from agents.jit.compiler import Kernel, KernelGroup, inline_helper


@inline_helper(allocates=True)
def run_tarjan(offsets: Unsigned, targets: Unsigned) -> tuple[Unsigned, Unsigned]:
    """Return the states in reverse topological order, and the offset of each component.

    This is Tarjan's algorithm (1972) without recursion. SciPy's version needs a copy of the graph
    without parallel edges, which costs several times as much as the search.
    """
    n_states = len(offsets) - 1
    unvisited, finished = 0, n_states + 1
    low_links = np.zeros(n_states, np.uint32)
    path, entry_times = np.empty(n_states, np.uint32), np.empty(n_states, np.uint32)
    next_edges, stack = np.empty(n_states, np.uint32), np.empty(n_states, np.uint32)
    order, component_offsets = np.empty(n_states, np.uint32), np.zeros(n_states + 1, np.uint32)
    time = stack_size = order_size = component_count = 0
    for root in range(n_states):
        depth, child = -1, root if low_links[root] == unvisited else -1
        while depth >= 0 or child >= 0:
            if child >= 0:
                depth, time = depth + 1, time + 1
                path[depth], next_edges[depth] = child, offsets[child]
                entry_times[depth] = low_links[child] = time
            state, child = path[depth], -1
            low_link = low_links[state]
            for edge in range(next_edges[depth], offsets[state + 1]):
                if low_links[targets[edge]] == unvisited:
                    child, next_edges[depth] = int(targets[edge]), edge
                    break
                low_link = min(low_link, low_links[targets[edge]])
            low_links[state] = low_link
            if child >= 0:
                continue
            stack[stack_size] = state
            stack_size += 1
            if low_link == entry_times[depth]:
                start = stack_size - 1
                while start > 0 and low_links[stack[start - 1]] >= low_link:
                    start -= 1
                for position in range(start, stack_size):
                    order[order_size], low_links[stack[position]] = stack[position], finished
                    order_size += 1
                stack_size, component_count = start, component_count + 1
                component_offsets[component_count] = order_size
            depth -= 1
    return order, component_offsets[: component_count + 1]


_tarjan_kernel = Kernel(run_tarjan)
KERNELS = KernelGroup(_tarjan_kernel)


@cache_per_dynamics
def find_strong_components(model: StateActionModel) -> tuple[Unsigned, Unsigned]:
    """Return the states in reverse topological order, and the offset of each component."""
    return _tarjan_kernel.compiled(*get_adjacency(model))


def label_strong_components(model: StateActionModel) -> Indices:
    """Return the index of each state's strongly connected component."""
    if not KERNELS.should_compile():
        with KERNELS.time_fallback():
            graph = build_state_graph(model).copy()
            graph.sum_duplicates()
            return csgraph.connected_components(graph, connection="strong")[1].astype(np.intp)
    order, offsets = find_strong_components(model)
    labels = np.empty(model.n_states, np.intp)
    labels[order] = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    return labels
