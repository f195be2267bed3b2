"""Reachability between states. This module imports SciPy, which building a world does not need."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from gridworlds.table.arrays import Table
from gridworlds.table.terminals import Mask


def build_state_graph(table: Table) -> sparse.csr_array:
    """Return the S×S probabilities of the non-terminating entries. Edges may be duplicated."""
    edges = table.probability * ~table.terminated, table.next_state.copy()
    graph = sparse.csr_array((*edges, table.state_offsets.copy()), (table.n_states,) * 2)
    graph.eliminate_zeros()
    return graph


def find_reachable_states(table: Table, starts: Mask) -> Mask:
    """Return a mask of the states in which an episode from `starts` can take a step."""
    return can_reach(build_state_graph(table).T, starts)


def can_reach(graph: sparse.csr_array, targets: Mask) -> Mask:
    """Return a mask of the nodes of `graph` that have a path to one of `targets`."""
    if targets.all() or not targets.any():
        return targets.copy()
    reached = np.zeros(len(targets), dtype=bool)
    reached[order_by_distance_to(graph, targets)] = True
    return reached


def order_by_distance_to(graph: sparse.csr_array, targets: Mask) -> NDArray[np.intp]:
    """Return the nodes of `graph` that have a path to a target, in order of distance."""
    n_states = len(targets)
    predecessors = graph.tocsc()
    # An extra node with an edge to every target turns this into a single-source search.
    indices = np.append(predecessors.indices, np.flatnonzero(targets).astype(np.int32))
    indptr = np.append(predecessors.indptr, np.int32(len(indices)))
    backward = sparse.csr_array((np.ones(len(indices)), indices, indptr), (n_states + 1,) * 2)
    return csgraph.breadth_first_order(backward, n_states, return_predecessors=False)[1:]
