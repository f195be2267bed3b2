"""Sample averages of Monte Carlo returns, which a step limit does not bias.

A truncated return ends with `tail_discount` times the estimate of the state where it was cut. If
that estimate were the plain mean itself, its initial error would decay like
n ** -(1 - tail_discount): hardly at all under a short limit. So the tail comes from a second
table, whose step size is large enough to remove that error and whose noise the mean averages out.
Where no episode is truncated, both tables are the plain mean.
"""

from agents.jit.objects import Compilable, copy_into, fill
from agents.learning.runtime.arrays import allocate_like, clone
from agents.learning.runtime.run import Run

UNDISCOUNTED_TAIL_WEIGHT = 0.1
"""At `gamma=1`, this makes the tail's step size 1 / sqrt(0.2 n) if every return is truncated."""


class MeanReturns(Compilable):
    """Keeps each of a run's estimates at the mean of its returns, if `is_enabled`.

    Attributes:
        tail_values: The estimates that complete a truncated return; `run.q` if not enabled.
        is_ordinary: Whether importance sampling divides by the number of returns, and not by the
            sum of their ratios.
    """

    def __init__(self, run: Run, is_enabled: bool, is_ordinary: bool = False) -> None:
        self.q, self.is_enabled, self.is_ordinary = run.q, is_enabled, is_ordinary
        self.tail_values = clone(run.q) if is_enabled else run.q
        self.weights, self.tail_weights = allocate_like(run.q), allocate_like(run.q)

    def clear(self) -> None:
        copy_into(self.tail_values, self.q)
        fill(self.weights, 0)
        fill(self.tail_weights, 0)

    def add(self, state: int, action: int, G: float, tail_discount: float, ratio: float) -> None:
        """Add the return `G`, which has the importance sampling ratio `ratio`."""
        pair = state, action
        target, weight = (ratio * G, 1.0) if self.is_ordinary else (G, ratio)
        if weight > 0:
            # A smaller count for a truncated return discounts those whose tails were still wrong.
            self.weights[pair] += weight / (1 + tail_discount)
            self.q[pair] += weight / max(weight, self.weights[pair]) * (target - self.q[pair])
        if ratio > 0:
            count = (1 - tail_discount) / (1 + tail_discount)
            if count == 0:
                count = UNDISCOUNTED_TAIL_WEIGHT / max(1.0, self.tail_weights[pair])
            self.tail_weights[pair] += ratio * count
            step_size = ratio / max(ratio, self.tail_weights[pair])
            self.tail_values[pair] += step_size * (G - self.tail_values[pair])
