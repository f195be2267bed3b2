"""Policy evaluation by sweeps with reduced rank extrapolation (Eddy, 1979; Mešina, 1977).

Each sweep adds the residual r to the values, and replaces it by γPr. After a few sweeps, the
extrapolation takes the affine combination of their iterates that has the least residual norm. This
removes the slowest modes of the error, and is equivalent to restarted GMRES. The last iterate is
one such combination, so the norm is never larger than after the sweeps alone.
"""

import math

import numpy as np

from agents.core.types import Floats, Values
from agents.jit.arrays import ModelArrays
from agents.jit.compiler import FASTMATH_NO_NAN, FASTMATH_REASSOCIATE, Kernel, inline_helper
from agents.solvers.policy_sweeps import PolicyRows, sweep_states

MIN_RESIDUAL_COUNT, MAX_RESIDUAL_COUNT = 4, 9
"""The residuals per extrapolation. More would be nearly linearly dependent in floating point."""
CACHED_FLOATS = 400_000
"""A larger buffer leaves the CPU cache, so it gets no more numbers than the policy's rows have."""
MIN_RELATIVE_PIVOT, MIN_PIVOT = 1e-13, 1e-100
"""A smaller pivot of the Gram matrix is rounding error: its residual depends on the others."""
BLOCK_SIZE = 1024
"""The number of states that are processed together, so that they stay in the first CPU cache."""
REDUCTION_WIDTH = 64
"""The number of partial minima and maxima from which a span is computed."""
STAGNATION_RATIO = 0.8
"""If the extrapolation leaves this fraction of the norm, the last iterate is taken instead. In a
directed flow, the norm falls only after a number of sweeps, so GMRES would stagnate."""


def allocate_residuals(n_states: int, sweep_transitions: float) -> Floats:
    """Return the buffer of `extrapolation_kernel`."""
    count = int(max(CACHED_FLOATS, 1.5 * sweep_transitions) / n_states)
    return np.empty((min(max(count, MIN_RESIDUAL_COUNT), MAX_RESIDUAL_COUNT), n_states))


@Kernel.with_options(fastmath=FASTMATH_NO_NAN)
def extrapolation_kernel(
    arrays: ModelArrays,
    rows: PolicyRows,
    gamma: float,
    ignores_constant: bool,
    values: Values,
    residuals: Floats,
    target_span: float,
    max_sweeps: int,
) -> tuple[float, int]:
    """Update `values` until the span of their residual is at most `target_span`.

    Args:
        arrays: The transitions of all pairs, for rows that `rows` does not copy.
        rows: The policy, with zero rewards.
        gamma: The discount.
        ignores_constant: Whether a residual that is the same in all states may remain.
        values: Shape (S,): updated in place.
        residuals: A buffer of shape (count, S), whose first row is their residual.
        target_span: The span at which to stop.
        max_sweeps: No extrapolation starts after this many sweeps.

    Returns:
        The span before one last update, and the number of sweeps.
    """
    factor, weights = np.empty((len(residuals), len(residuals))), np.empty(len(residuals))
    residual, sweep_count = residuals[0], 0
    # In units of the first span, the squares of the residuals neither underflow nor overflow.
    scale = _center_and_measure_span(residual, ignores_constant)
    span = 1.0 if scale else 0.0
    for state in range(len(values) if scale else 0):
        residual[state] /= scale
    while span * scale > target_span and sweep_count < max_sweeps:
        # The least squared norm is 1 / `total`, by the Cholesky factor of the Gram matrix.
        count, total, reduction = 0, 0.0, target_span / (span * scale)
        for row in range(len(residuals)):
            if row:
                states = 0, len(values)
                sweep_states(arrays, rows, gamma, residuals[row - 1], residuals[row], states)
                if ignores_constant:
                    _subtract_mean(residuals[row])
            _compute_inner_products(residuals, row, factor[row])
            is_independent = _extend_cholesky(factor, row, weights)
            count, total = row + 1, total + weights[row] ** 2
            if row and not (is_independent and total * reduction**2 < weights[0] ** 2):
                break
        if total * STAGNATION_RATIO**2 > weights[0] ** 2:
            _solve_for_weights(factor, weights, count, total)
        else:
            weights[: count - 1], weights[count - 1] = 0.0, 1.0
        _combine_iterates(values, residuals, weights, count, scale)
        span = _center_and_measure_span(residual, ignores_constant)
        sweep_count += count - 1
    for state in range(len(values)):
        values[state] += scale * residual[state]
    return scale * span, sweep_count


@inline_helper(allocates=True)
def _center_and_measure_span(residual: Floats, ignores_constant: bool) -> float:
    """Return the span of `residual`, extended to include 0."""
    if ignores_constant:
        _subtract_mean(residual)
    # LLVM vectorizes an elementwise minimum, but not a reduction to one number.
    width = min(len(residual), REDUCTION_WIDTH)
    lows, highs = np.zeros(width), np.zeros(width)
    for block in range(0, len(residual), width):
        start = np.uint64(min(block, len(residual) - width))
        for k in range(np.uint64(width)):
            lows[k] = min(lows[k], residual[start + k])
            highs[k] = max(highs[k], residual[start + k])
    low = high = 0.0
    for index in range(width):
        low, high = min(low, lows[index]), max(high, highs[index])
    return high - low


@inline_helper(fastmath=FASTMATH_REASSOCIATE)
def _subtract_mean(array: Floats) -> None:
    total = 0.0
    for index in range(len(array)):
        total += array[index]
    mean = total / len(array)
    for index in range(len(array)):
        array[index] -= mean


@inline_helper(fastmath=FASTMATH_REASSOCIATE)
def _compute_inner_products(residuals: Floats, row: int, out: Floats) -> None:
    """Compute a row of the Gram matrix of `residuals`, up to its diagonal."""
    for column in range(row + 1):
        out[column] = 0
    for start in range(0, residuals.shape[1], BLOCK_SIZE):
        stop = min(start + BLOCK_SIZE, residuals.shape[1])
        for column in range(row + 1):
            total = 0.0
            for state in range(np.uint64(start), np.uint64(stop)):
                total += residuals[row, state] * residuals[column, state]
            out[column] += total


@inline_helper
def _extend_cholesky(factor: Floats, row: int, weights: Floats) -> bool:
    """Convert a row of the Gram matrix to one of its factor L, and extend `weights` = L⁻¹1.

    Return whether the pivot is reliable.
    """
    min_pivot, remainder = MIN_RELATIVE_PIVOT * factor[row, row] + MIN_PIVOT, 1.0
    for column in range(row):
        for k in range(column):
            factor[row, column] -= factor[row, k] * factor[column, k]
        factor[row, column] /= factor[column, column]
        factor[row, row] -= factor[row, column] ** 2
        remainder -= factor[row, column] * weights[column]
    is_reliable = factor[row, row] > min_pivot
    factor[row, row] = math.sqrt(max(factor[row, row], min_pivot))
    weights[row] = remainder / factor[row, row]
    return is_reliable


@inline_helper
def _solve_for_weights(factor: Floats, weights: Floats, count: int, total: float) -> None:
    """Replace `weights` by the optimal ones, which sum to 1, by back substitution."""
    for row in range(count - 1, -1, -1):
        weights[row] /= total
        for k in range(row + 1, count):
            weights[row] -= factor[k, row] * weights[k]
        weights[row] /= factor[row, row]


@inline_helper
def _combine_iterates(
    values: Values, residuals: Floats, weights: Floats, count: int, scale: float
) -> None:
    """Replace `values` and the first residual by their weighted sums over the iterates."""
    for start in range(0, len(values), BLOCK_SIZE):
        first, stop = np.uint64(start), np.uint64(min(start + BLOCK_SIZE, len(values)))
        weight, later_weight = weights[0], 1 - weights[0]
        for state in range(first, stop):
            values[state] += scale * later_weight * residuals[0, state]
            residuals[0, state] *= weight
        for row in range(1, count):
            weight = weights[row]
            later_weight -= weight
            for state in range(first, stop):
                values[state] += scale * later_weight * residuals[row, state]
                residuals[0, state] += weight * residuals[row, state]
