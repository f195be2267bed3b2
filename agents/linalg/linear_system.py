"""Solve x = b + P x for a terminating Markov chain, by the method that suits its sparsity."""

from contextlib import nullcontext
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse import linalg as sparse_linalg

from agents.core.rounding import EPSILON
from agents.core.types import Floats, Mask
from agents.core.worker import Worker
from agents.linalg import state_elimination
from agents.linalg.factorization import (
    HUB_DEGREE,
    MIN_TERMINATION,
    Solver,
    factorize_banded,
    factorize_dense,
    factorize_sparse,
)

DENSE_MAX_STATES = 100
"""Up to this size, a dense solve costs less than setting up a sparse one."""
MIN_DENSITY = 0.05
"""A matrix with this fraction of its entries stored is treated as dense."""
FAST_DENSE_MAX_STATES, FAST_GRID_MAX_STATES = 3000, 200_000
"""The largest dense matrix and the largest grid that are factorized within a second."""
MAX_BANDWIDTH, MAX_BAND_ENTRIES = 128, 30_000_000
"""A wider or larger band costs more than a sparse factorization."""
DIRECT_SOLVE_MAX_STATES = 500
"""Even with complete fill-in, factorizing this many states takes only milliseconds."""
GRID_WIDTH_FACTOR = 4
"""A BFS level of a two-dimensional grid has at most this × √S states."""
FACTORIZATION_MAX_WIDTH = 6000
"""Eliminating a BFS level of w states fills a w × w block."""
MIN_ITERATIONS, MAX_ITERATIONS = 150, 3000
"""The range of BiCGSTAB's iteration limit, which grows with the cost of factorizing instead."""
FACTORIZATION_SECONDS = 1e-6
"""The approximate time per state to factorize a grid."""
MAX_REFINEMENTS = 4
"""Each step of iterative refinement recovers the digits that a solve loses."""


class LinearSystem:
    """The equations x = b + P x of one policy. A caller that needs a bound checks the residual.

    Small, banded and grid-like chains are factorized, large sparse ones after state elimination.
    A small-diameter chain would have too much fill-in, but it mixes fast, so BiCGSTAB solves it.

    Args:
        transitions: The matrix P, including any discount.
        original_size: If P is the result of state elimination, the number of states before it.
    """

    def __init__(self, transitions: sparse.csr_array, original_size: int | None = None) -> None:
        self.transitions = transitions
        self.n_states = n = transitions.shape[0]
        self._original_size = original_size or n
        self._solver: Solver | None = None
        self.is_iterative = self._is_wide = False
        is_dense = transitions.nnz >= MIN_DENSITY * n * n and n <= FAST_DENSE_MAX_STATES
        if n <= DENSE_MAX_STATES or is_dense:
            self._solver = factorize_dense(transitions)
            return
        rows = np.repeat(np.arange(n, dtype=np.int32), np.diff(transitions.indptr))
        offsets = (transitions.indices - rows) * (transitions.data > 0)
        upper, lower = int(offsets.max(initial=0)), -int(offsets.min(initial=0))
        bandwidth, grid_width = upper + lower, GRID_WIDTH_FACTOR * np.sqrt(self._original_size)
        self._can_eliminate = not original_size and state_elimination.is_sparse_enough(transitions)
        if bandwidth <= MAX_BANDWIDTH and n * bandwidth <= MAX_BAND_ENTRIES:
            self._solver = factorize_banded(transitions, rows, offsets, upper, lower)
        elif self._can_eliminate and state_elimination.KERNELS.should_compile(
            n * FACTORIZATION_SECONDS
        ):
            elimination = state_elimination.StateElimination(transitions)
            self._solver = partial(elimination.solve, LinearSystem(elimination.core, n).solve)
        elif n > DIRECT_SOLVE_MAX_STATES and min(bandwidth, n) > grid_width:
            self.is_iterative = self._is_wide = self._width > grid_width

    def solve(self, b: Floats, transposed: bool = False) -> Floats:
        """Return x. If `transposed`, solve x = b + Pᵀx: the visits from the distribution `b`."""
        if not b.any():
            return np.zeros(self.n_states)
        if self.is_iterative and (x := self._solve_iteratively(b, transposed)) is not None:
            return x
        if self._solver is None:
            self.is_iterative = False
            return self._factorize_and_solve(b, transposed)
        return self._solver(b, transposed)

    def solve_and_refine(self, b: Floats) -> Floats:
        """Return x, after iterative refinement has reduced the residual to rounding errors."""
        x = self.solve(b)
        for _ in range(MAX_REFINEMENTS):
            residual = b + self.transitions @ x - x
            if not np.abs(residual).max() > 4 * EPSILON * np.abs(x).max():
                break
            x = x + self.solve(residual)
        return x

    def _solve_iteratively(self, b: Floats, transposed: bool) -> Floats | None:
        """Return x, or None if BiCGSTAB does not converge and factorizing is feasible."""
        matrix, norm = self._matrix.T if transposed else self._matrix, np.abs(b).max()
        limit = np.clip(self._width**3 / (30 * matrix.nnz), MIN_ITERATIONS, MAX_ITERATIONS)
        # A random initial guess prevents the breakdown that a sparse residual causes.
        guess = np.random.default_rng(0).random(self.n_states)
        with np.errstate(all="ignore"):
            x, has_failed = sparse_linalg.bicgstab(
                matrix, b / norm, x0=guess, rtol=1e-12, maxiter=int(limit)
            )
        if has_failed and self._width <= FACTORIZATION_MAX_WIDTH:
            return None
        # One sweep makes the values of the states with no successor exact.
        transitions = self.transitions.T if transposed else self.transitions
        return b + transitions @ (np.nan_to_num(x, posinf=0, neginf=0) * norm)

    def _factorize_and_solve(self, b: Floats, transposed: bool) -> Floats:
        factorize = partial(factorize_sparse, self._matrix, self._hubs)
        is_fast = self.n_states <= FAST_DENSE_MAX_STATES or (
            not self._is_wide and self._original_size <= FAST_GRID_MAX_STATES
        )
        kernels = state_elimination.KERNELS
        with kernels.time_fallback() if self._can_eliminate else nullcontext():
            self._solver = factorize() if is_fast else Worker(factorize)
            return self._solver(b, transposed)

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        identity = sparse.eye_array(self.n_states, format="csr")
        # Transposing twice is the fastest way to sort the rows.
        return ((1 + MIN_TERMINATION) * identity - self.transitions).tocsc().tocsr()

    @cached_property
    def _hubs(self) -> Mask:
        """The states with very many predecessors, such as the start that a cliff returns to."""
        in_degrees = np.bincount(self._matrix.indices, minlength=self.n_states)
        return in_degrees > HUB_DEGREE * np.sqrt(self.n_states)

    @cached_property
    def _width(self) -> int:
        """The size of the largest BFS level of the largest strongly connected component."""
        graph = self._matrix.copy()
        # A hub shortens distances, but causes no fill-in when it is eliminated last.
        graph.data = np.where(self._hubs[graph.indices], 0.0, 1.0)
        graph.eliminate_zeros()
        labels = csgraph.connected_components(graph, connection="strong")[1]
        largest = labels == np.bincount(labels).argmax()
        distance = csgraph.dijkstra(graph, indices=largest.argmax())
        return int(np.bincount(distance[largest].astype(np.intp)).max())
