"""The convergence criteria of the iterative methods."""

from typing import NamedTuple

from agents.core.rounding import EPSILON
from agents.jit.compiler import inline_helper

FULL_PRECISION = 8 * EPSILON
"""The smallest relative change that a floating-point sweep reliably reaches."""
SMALL_VALUE_PRECISION = 1e-5
"""Far from the only reward, values are below any tolerance, yet they determine the policy."""
MIN_MAGNITUDE = 1e-275
"""Smaller values count as this large, so that the relevant changes do not underflow."""


class ConvergenceCriteria(NamedTuple):
    """Iterate until no value changes by more than `precision * (|value| + scale)`.

    Attributes:
        bias: Each step also earns `bias * (|value| + scale)`, which makes the result a bound.
        sufficient_residual: A residual that suffices for values up to 1, if no actions nearly tie.
        small_value_precision: The relative precision of values that are far below `scale`.
    """

    gamma: float
    scale: float
    precision: float = FULL_PRECISION
    bias: float = 0.0
    sufficient_residual: float = 0.0
    small_value_precision: float = SMALL_VALUE_PRECISION


@inline_helper
def add_bias(value: float, criteria: ConvergenceCriteria) -> float:
    return value + criteria.bias * (abs(value) + criteria.scale) if criteria.bias else value
