"""Sample means with confidence intervals."""

import math

import scipy

from agents.core.mdp import Floats


class Estimate(float):
    """A sample mean with a confidence interval. `value in estimate` tests the interval.

    Attributes:
        low: The lower end of the interval.
        high: The upper end of the interval.
    """

    low: float
    high: float

    def __new__(cls, mean: float, low: float, high: float) -> Estimate:
        """Create the estimate `mean`, with the interval from `low` to `high`."""
        self = super().__new__(cls, mean)
        self.low, self.high = float(low), float(high)
        return self

    def __getnewargs__(self) -> tuple[float, float, float]:  # type: ignore[override]
        return float(self), self.low, self.high

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __repr__(self) -> str:
        return f"{self:.6g} [{self.low:.6g}, {self.high:.6g}]"


def estimate_proportion(count: int, trials: int, confidence: float) -> Estimate:
    """Return `count / trials` with a Clopper–Pearson interval, which is valid for rare events."""
    tail = (1 - confidence) / 2
    low = scipy.special.betaincinv(count, trials - count + 1, tail) if count else 0
    high = scipy.special.betaincinv(count + 1, trials - count, 1 - tail) if count < trials else 1
    return Estimate(count / trials, low, high)


def estimate_mean(samples: Floats, scale: float, confidence: float) -> Estimate:
    """Return the mean with a Student's t interval, widened for an unobserved rare outcome.

    That outcome is assumed to lie `scale`, or the samples' range, from the mean. Without it, a
    policy that never succeeded in the sample would get an interval of zero width.
    """
    n, tail, center = len(samples), (1 - confidence) / 2, float(samples.mean())
    if n == 1:
        return Estimate(center, -math.inf, math.inf)
    half_width = scipy.special.stdtrit(n - 1, 1 - tail) * samples.std(ddof=1) / math.sqrt(n)
    rare_outcome_margin = (1 - tail ** (1 / n)) * max(scale, samples.max() - samples.min())
    return Estimate(
        center, center - half_width - rare_outcome_margin, center + half_width + rare_outcome_margin
    )
