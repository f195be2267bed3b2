"""Scalar distributions, expressed as the branch points of the current call."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from gridworlds.table.probing.draws.context import Call, raise_draw_error
from gridworlds.table.probing.draws.values import MAX_INTEGER_VALUES, RandomValue, Variable

MAX_EAGER_INTEGERS = 1000
"""An integer draw with more values stays an interval until its exact value is needed."""
TAIL_PROBABILITY = 1e-14
"""The probability at which the tail of a Poisson or geometric distribution is truncated."""


@dataclass(slots=True)
class Distributions:
    """The draws that one call of the generator method `name` can make."""

    call: Call
    name: str

    def draw_index(self, count: int) -> int:
        """Draw uniformly from `range(count)`."""
        return self.call.choose_branch(self.name, count)

    def draw_integer(self, low: int, high: int) -> Any:
        """Draw uniformly from `range(low, high)`, as a `RandomValue` if the range is large."""
        if high - low <= MAX_EAGER_INTEGERS:
            return low + self.draw_index(high - low)
        return RandomValue(self.name, Variable(self.call, low, high, None))

    def draw_weighted_index(self, weights: Iterable[float]) -> int:
        """Draw an index with a probability that is proportional to its weight."""
        positive = {index: float(weight) for index, weight in enumerate(weights) if weight > 0}
        total = math.fsum(positive.values())
        probabilities = tuple(weight / total for weight in positive.values())
        return list(positive)[self.call.choose_branch(self.name, len(positive), probabilities)]

    def draw_distinct_indices(
        self, count: int, sample_size: int, weights: Sequence[float] | None = None
    ) -> list[int]:
        """Draw `sample_size` indices from `range(count)`, in order and without replacement."""
        indices: list[int] = []
        remaining_weights = None if weights is None else list(weights)
        for _ in range(sample_size):
            if remaining_weights is None:
                index = self.draw_index(count - len(indices))
                for earlier in sorted(indices):
                    index += index >= earlier
            else:
                index = self.draw_weighted_index(remaining_weights)
                remaining_weights[index] = 0
            indices.append(index)
        return indices

    def draw_uniform(self, low: float = 0.0, high: float = 1.0) -> Any:
        """Draw uniformly from `[low, high)`."""
        return self._draw_continuous(0.0, 1.0, float) * (high - low) + low

    def draw_normal(self, mean: float, deviation: float) -> Any:
        """Draw from a normal distribution."""
        return self._draw_continuous(-math.inf, math.inf, _compute_normal_cdf) * deviation + mean

    def draw_exponential(self, scale: float) -> Any:
        """Draw from an exponential distribution with mean `scale`."""
        return self._draw_continuous(0.0, math.inf, lambda x: -math.expm1(-x)) * scale

    def draw_untracked(self) -> RandomValue:
        """Draw a continuous value that can be stored, but not compared."""
        return RandomValue(self.name)

    def draw_binomial(self, trial_count: int, probability: float) -> int:
        """Draw the number of successes in `trial_count` trials."""
        if probability <= 0 or probability >= 1:
            return int(trial_count) if probability >= 1 else 0
        self._check_value_count(trial_count)
        return self.draw_weighted_index(_compute_binomial(int(trial_count), float(probability)))

    def draw_poisson(self, rate: float) -> int:
        """Draw from a Poisson distribution with mean `rate`."""
        self._check_value_count(rate)
        return self.draw_weighted_index(_compute_poisson(float(rate))) if rate else 0

    def draw_geometric(self, probability: float) -> int:
        """Draw the number of trials up to and including the first success."""
        if probability == 1:
            return 1
        count = math.ceil(math.log(TAIL_PROBABILITY) / math.log1p(-probability))
        self._check_value_count(count)
        return 1 + self.draw_weighted_index((1 - probability) ** k for k in range(count))

    def draw_hypergeometric(self, good_count: int, bad_count: int, sample_size: int) -> int:
        """Draw the number of good items in a sample without replacement."""
        self._check_value_count(sample_size)
        total = math.comb(good_count + bad_count, sample_size)
        return self.draw_weighted_index(
            math.comb(good_count, k) * math.comb(bad_count, sample_size - k) / total
            for k in range(sample_size + 1)
        )

    def _draw_continuous(
        self, low: float, high: float, cdf: Callable[[float], float]
    ) -> RandomValue:
        return RandomValue(self.name, Variable(self.call, low, high, cdf))

    def _check_value_count(self, count: float) -> None:
        if count > MAX_INTEGER_VALUES:
            raise_draw_error(self.name, f"it has more than {MAX_INTEGER_VALUES:,} possible values")


def _compute_normal_cdf(x: float) -> float:
    return math.erfc(-x / math.sqrt(2)) / 2


@lru_cache(maxsize=256)
def _compute_binomial(n: int, p: float) -> list[float]:
    if n <= 1000:  # Larger binomial coefficients overflow a float.
        return [math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)]
    log_p, log_q = math.log(p), math.log1p(-p)
    return [
        math.exp(
            math.lgamma(n + 1)
            - math.lgamma(k + 1)
            - math.lgamma(n - k + 1)
            + k * log_p
            + (n - k) * log_q
        )
        for k in range(n + 1)
    ]


@lru_cache(maxsize=256)
def _compute_poisson(rate: float) -> list[float]:
    probabilities: list[float] = []
    for k in itertools.count():
        probability = math.exp(k * math.log(rate) - rate - math.lgamma(k + 1))
        # Above the mean, a geometric series with ratio rate / (k + 1) bounds the tail.
        if k > rate and probability / (1 - rate / (k + 1)) < TAIL_PROBABILITY:
            break
        probabilities.append(probability)
    return probabilities
