"""Measurements of the state graph's shape, from which a solver is selected."""

import math

import numpy as np
from scipy.sparse import csgraph

from agents.core.state_action_model import StateActionModel, cache_per_dynamics
from agents.graph.traversal import build_state_graph, get_adjacency, search_breadth_first
from agents.jit.arrays import Unsigned
from agents.jit.compiler import KernelGroup

SAMPLE_SIZE = 200
"""Sampling this many edges estimates a fraction to within about 0.07."""
SAMPLED_PAIRS = 64
"""The number of pairs whose whole rows are examined."""
MAX_SAMPLED_EDGES = 64
"""The number of edges that are examined per state."""

_UNIFORM_SAMPLES = np.random.default_rng(0).random(SAMPLE_SIZE)
_KERNELS = KernelGroup(search_breadth_first)


@cache_per_dynamics
def measure_bfs_width(model: StateActionModel) -> int:
    """Return the size of the largest level of a breadth-first search from the middle state."""
    source = model.n_states // 2
    if _KERNELS.should_compile():
        sources = np.arange(model.n_states) == source
        levels = search_breadth_first.compiled(*get_adjacency(model), sources)[1]
        return int(np.bincount(levels).max())
    with _KERNELS.time_fallback():
        distances = csgraph.dijkstra(build_state_graph(model), indices=source, unweighted=True)
    is_reached = np.isfinite(distances)
    # The states that the search misses may be wide, so they count as a planar graph.
    unreached_width = math.isqrt(np.count_nonzero(~is_reached))
    return max(int(np.bincount(distances[is_reached].astype(np.intp)).max()), unreached_width)


def sample_indices(length: int) -> Unsigned:
    """Return a fixed pseudorandom sample of `range(length)`."""
    return (_UNIFORM_SAMPLES * length).astype(np.uint32)


@cache_per_dynamics
def estimate_terminating_fraction(model: StateActionModel) -> float:
    """Estimate the fraction of the pairs that can end the episode."""
    pairs = sample_indices(len(model))[:SAMPLED_PAIRS].astype(np.intp)
    return np.count_nonzero(model.find_terminating(pairs)) / SAMPLED_PAIRS


def estimate_reversible_fraction(model: StateActionModel) -> float:
    """Estimate the fraction of the edges that have a reverse edge.

    Self-loops and edges into absorbing states are not counted.
    """
    offsets, targets = get_adjacency(model)
    if not len(targets):
        return 0.0
    edges = sample_indices(len(targets))
    sources, successors = offsets.searchsorted(edges, "right") - 1, targets[edges]
    is_counted = sources != successors
    if model.absorbing_states is not None:
        is_counted &= ~model.absorbing_states[successors]
    sources, successors = sources[is_counted, None], successors[is_counted, None]
    steps = np.arange(min(model.max_action_count * model.max_successor_count, MAX_SAMPLED_EDGES))
    next_edges = offsets[successors] + steps
    is_reverse = (next_edges < offsets[successors + 1]) & (
        targets.take(next_edges, mode="clip") == sources
    )
    return np.count_nonzero(is_reverse.any(axis=1)) / max(len(sources), 1)
