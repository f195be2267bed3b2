"""The result of certifying values, and the accuracy that `tol` requires."""

from dataclasses import dataclass

import numpy as np

from agents.core.threads import run_concurrently
from agents.core.types import Floats, Indices, Mask, Values


@dataclass(frozen=True)
class Certification:
    """Values and a policy with their error bound.

    Attributes:
        values: The value of each state.
        q: The Q value of each pair.
        policy: A pair index for each state.
        ties: For each pair, whether it ties for the best.
        error: Bounds the distance of `values`, and of the policy's true values, from the optimum.
        failure: Why `error` exceeds the tolerance; None if it does not.
        method: The method that computed `values`; None if the caller supplied them.
    """

    values: Values
    q: Floats
    policy: Indices
    ties: Mask
    error: Values | float
    failure: str | None = None
    method: str | None = None

    @property
    def is_proven(self) -> bool:
        return self.failure is None


def compute_allowed_error(tol: float, values: Values) -> Values:
    """Return a lower bound on tol × max(1, |true value|), if `values` are that accurate."""
    return tol * np.maximum(1.0, np.abs(values) / (1 + tol))


def is_within_tolerance(error: Floats | float, tol: float, values: Values) -> Mask:
    """Return for each state whether `tol` allows `error`."""
    return error <= compute_allowed_error(tol, values)


def is_accurate(error: Values | float, tol: float, values: Values) -> bool:
    """Return whether `error` is finite, and `tol` allows it in every state."""
    if isinstance(error, float) and error <= tol:
        return True
    return bool(is_within_tolerance(error, tol, values).all() and np.max(error) < np.inf)


def compute_distance(first: Floats, second: Floats) -> Floats:
    """Return |first - second|, which is 0 where both are -inf."""
    return np.abs(np.subtract(first, second, out=np.zeros(first.shape), where=first != second))


def compute_max_norm(values: Floats) -> float:
    """Return the largest finite |value|."""
    # A comparison costs about a tenth of a matrix entry.
    lowest, highest = run_concurrently(values.min, values.max, values.size // 10)
    if lowest == -np.inf:
        lowest = values.min(initial=0, where=values > -np.inf)
    return float(max(highest, -lowest, 0))
