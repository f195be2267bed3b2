"""BiCGSTAB (van der Vorst, 1992) for x = b + P x, preconditioned by a Gauss–Seidel sweep."""

import numpy as np

from agents.core.types import Floats
from agents.jit.arrays import Unsigned, dot_row
from agents.jit.compiler import inline_helper

type SparseRows = tuple[Unsigned, Unsigned, Unsigned, Floats, bool]
"""The matrix P: row starts, row stops, columns, weights, and whether rows are sorted."""


@inline_helper
def _multiply_row(matrix: SparseRows, row: int, x: Floats) -> float:
    starts, stops, columns, weights, is_sorted = matrix
    return dot_row(columns, weights, is_sorted, starts[row], stops[row], x)


@inline_helper
def _apply_operator(matrix: SparseRows, x: Floats, out: Floats) -> None:
    """Compute the preconditioned (I - P) x: x minus its Gauss–Seidel sweep with b = 0."""
    for row in range(len(x)):
        out[row] = x[row]
    for row in range(len(x)):
        out[row] = _multiply_row(matrix, row, out)
    for row in range(len(x)):
        out[row] = x[row] - out[row]


@inline_helper(allocates=True)
def solve_bicgstab(
    matrix: SparseRows, b: Floats, scales: Floats, tolerance: float, max_iterations: int
) -> tuple[Floats, int]:
    """Return x with |residual × scales| ≤ `tolerance`, or the best x; and the iteration count."""
    n = len(b)
    r, x, best_x = np.zeros(n), np.zeros(n), np.zeros(n)
    shadow, p, v, t = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    rho = best_norm = 0.0
    for row in range(n):
        r[row] = b[row] + _multiply_row(matrix, row, r)
    for row in range(n):
        # The usual shadow residual is r itself, which causes a breakdown if r is sparse.
        shadow[row] = scales[row] * (1 + (row * 2654435761 & 1023)) * (1 if r[row] >= 0 else -1)
        p[row] = r[row]
        rho += shadow[row] * r[row]
        best_norm = max(best_norm, abs(r[row]) * scales[row])
    if best_norm <= tolerance:
        return r, 0
    for iteration in range(1, max_iterations + 1):
        _apply_operator(matrix, p, v)
        shadow_v = 0.0
        for row in range(n):
            shadow_v += shadow[row] * v[row]
        alpha = rho / shadow_v
        for row in range(n):
            r[row] -= alpha * v[row]
        _apply_operator(matrix, r, t)
        t_r = t_t = 0.0
        for row in range(n):
            scaled_t = t[row] * scales[row]
            t_r += scaled_t * r[row] * scales[row]
            t_t += scaled_t * scaled_t
        omega = t_r / t_t if t_t > 0 else 0.0
        next_rho, unconverged_count, unimproved_count = 0.0, 0, 0
        for row in range(n):
            x[row] += alpha * p[row] + omega * r[row]
            r[row] -= omega * t[row]
            next_rho += shadow[row] * r[row]
            unconverged_count += not abs(r[row]) * scales[row] <= tolerance
            unimproved_count += not abs(r[row]) * scales[row] <= best_norm / 2
        if unconverged_count == 0:
            return x, iteration
        if unimproved_count == 0:
            best_norm /= 2
            for row in range(n):
                best_x[row] = x[row]
        beta = next_rho / rho * alpha / omega
        if not np.isfinite(beta):
            break
        rho = next_rho
        for row in range(n):
            p[row] = r[row] + beta * (p[row] - omega * v[row])
    return best_x, iteration
