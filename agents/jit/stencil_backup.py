"""The Bellman backup of a state in stencil form. `simd` has the compiled implementation."""

import numpy as np

from agents.core.types import Floats
from agents.jit.arrays import Unsigned


def back_up_stencil(
    weights: Floats,
    first_weight: np.uint64,
    values: Floats,
    neighbors: Unsigned,
    first_neighbor: np.uint64,
    neighbor_axis: tuple[int, ...],
    action_axis: tuple[int, ...],
) -> float:
    """Return the best Q value, given the state's offsets into the flat arrays.

    Only the lengths of the two tuples are used: they are compile-time constants in numba.
    """
    neighbor_count, action_count = len(neighbor_axis), len(action_axis)
    stencil = weights[first_weight:][: (neighbor_count + 1) * action_count].reshape(
        -1, action_count
    )
    return (stencil[0] + values[neighbors[first_neighbor:][:neighbor_count]] @ stencil[1:]).max()
