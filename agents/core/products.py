"""The sparse matrix-vector product of a Bellman backup."""

import numpy as np
from scipy import sparse

from agents.core.threads import map_in_threads, partition_rows
from agents.core.types import Floats


class MatrixVectorProduct:
    """Computes `matrix @ x`: by BLAS if every entry is stored, else by SciPy in threads."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        is_dense = matrix.nnz == np.prod(matrix.shape, dtype=float) and matrix.has_canonical_format
        self.dense = matrix.data.reshape(matrix.shape) if is_dense else None
        self.blocks: list[sparse.csr_array] = (
            [self.dense]
            if is_dense
            else [_slice_rows(matrix, *rows) for rows in partition_rows(matrix.indptr)]
        )

    def __call__(self, x: Floats) -> Floats:
        if len(self.blocks) == 1:
            return self.blocks[0] @ x
        return np.concatenate(map_in_threads(lambda block: block @ x, self.blocks))


def _slice_rows(matrix: sparse.csr_array, start: int, stop: int) -> sparse.csr_array:
    """Return `matrix[start:stop]` without copying its entries."""
    if stop - start == matrix.shape[0]:
        return matrix
    entries = slice(matrix.indptr[start], matrix.indptr[stop])
    block = sparse.csr_array((stop - start, matrix.shape[1]))
    block.data, block.indices = matrix.data[entries], matrix.indices[entries]
    block.indptr = matrix.indptr[start : stop + 1] - entries.start
    return block
