"""Dense, banded and sparse LU factorizations of I - P, by LAPACK and SuperLU.

I - P is diagonally dominant by rows. Its transpose is factorized, because that needs no pivoting,
so that small values keep their relative accuracy beside large ones.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import linalg as sparse_linalg

from agents.core.rounding import EPSILON
from agents.core.types import Floats, Mask

MIN_TERMINATION = 2 * EPSILON
"""Added to the diagonal, so that the matrix is nonsingular even if the chain never terminates."""
MIN_PIVOT = 1e-10
"""If all pivots are larger, the diagonal stays exactly 1, which keeps integer results exact."""
HUB_DEGREE = 10
"""A state with more than this × √S neighbors is a hub."""

type Solver = Callable[[Floats, bool], Floats]
"""Maps b, and whether P is transposed, to x."""


def factorize_dense(transitions: sparse.csr_array) -> Solver:
    for diagonal in (1.0, 1 + MIN_TERMINATION):
        matrix = -transitions.toarray()
        matrix.flat[:: len(matrix) + 1] += diagonal
        factors, pivots, _ = lapack.dgetrf(matrix.T, overwrite_a=True)
        if factors.diagonal().min() > MIN_PIVOT:
            break
    return lambda b, transposed: lapack.dgetrs(factors, pivots, b, trans=not transposed)[0]


def factorize_banded(
    transitions: sparse.csr_array, rows: NDArray, offsets: NDArray, upper: int, lower: int
) -> Solver:
    """Factorize, given each entry's row and diagonal offset, and the two bandwidths."""
    n, height, main = transitions.shape[0], 2 * upper + lower + 1, upper + lower
    positions = rows.astype(np.intp) * height + (main + offsets)
    for diagonal in (1.0, 1 + MIN_TERMINATION):
        band = np.bincount(positions, -transitions.data, n * height).astype(float, copy=False)
        band[main::height] += diagonal
        factors, pivots, _ = lapack.dgbtrf(
            band.reshape(n, height).T, upper, lower, overwrite_ab=True
        )
        if factors[main].min() > MIN_PIVOT:
            break
    return lambda b, transposed: lapack.dgbtrs(
        factors, upper, lower, b, pivots, trans=not transposed
    )[0]


def factorize_sparse(matrix: sparse.csr_array, hubs: Mask) -> Solver:
    """Factorize `matrix`, which is I - P, in minimum degree order with the hubs last.

    The minimum degree ordering has the least fill-in, but takes quadratic time on hubs.
    """
    options = {"diag_pivot_thresh": 0, "relax": 1, "panel_size": 1}
    options |= {"options": {"SymmetricMode": True}}  # type: ignore[dict-item]
    hubs = hubs | (np.diff(matrix.indptr) > HUB_DEGREE * np.sqrt(len(hubs)))
    if not 0 < np.count_nonzero(hubs) < len(hubs):
        factors = sparse_linalg.splu(matrix.T, "MMD_AT_PLUS_A", **options)
        return lambda b, transposed: factors.solve(b, "N" if transposed else "T")
    others = np.flatnonzero(~hubs)
    # SciPy returns an ordering only with a factorization, so use the cheapest incomplete one.
    pattern = (matrix[others][:, others] + sparse.eye_array(len(others), format="csr")).T
    positions = sparse_linalg.spilu(pattern, 1, 1, "basic", "MMD_AT_PLUS_A", **options).perm_c
    order = np.append(others[positions.argsort()], np.flatnonzero(hubs))
    factors = sparse_linalg.splu(matrix[order][:, order].T, "NATURAL", **options)
    inverse = order.argsort()
    return lambda b, transposed: factors.solve(b[order], "N" if transposed else "T")[inverse]
