"""Branching versions of the methods of `random.Random`.

The parameters have the standard library's names. The caller has already validated them with a
real generator.
"""

import itertools
from collections.abc import MutableSequence, Sequence
from typing import Any

from gridworlds.table.probing.draws.distributions import Distributions


class PythonMethods(Distributions):
    """The methods of `random.Random`."""

    __slots__ = ()

    def random(self) -> Any:
        return self.draw_uniform()

    def uniform(self, a: float, b: float) -> Any:
        return self.draw_uniform(a, b)

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> Any:
        return self.draw_normal(mu, sigma)

    normalvariate = gauss

    def expovariate(self, lambd: float = 1.0) -> Any:
        return self.draw_exponential(1 / lambd)

    def getrandbits(self, k: int) -> Any:
        return self.draw_integer(0, 1 << int(k))

    def randrange(self, start: int, stop: int | None = None, step: int = 1) -> Any:
        values = range(start) if stop is None else range(start, stop, step)
        count = (values[-1] - values.start) // values.step + 1  # len() overflows above 2**63.
        return self.draw_integer(0, count) * values.step + values.start

    def randint(self, a: int, b: int) -> Any:
        return self.draw_integer(int(a), int(b) + 1)

    def binomialvariate(self, n: int = 1, p: float = 0.5) -> int:
        return self.draw_binomial(n, p)

    def choice(self, seq: Sequence[Any]) -> Any:
        return seq[self.draw_index(len(seq))]

    def choices(
        self,
        population: Sequence[Any],
        weights: Any = None,
        *,
        cum_weights: Any = None,
        k: int = 1,
    ) -> list[Any]:
        if cum_weights is not None:
            weights = [high - low for low, high in itertools.pairwise([0, *cum_weights])]
        if weights is None:
            return [self.choice(population) for _ in range(k)]
        return [population[self.draw_weighted_index(weights)] for _ in range(k)]

    def sample(self, population: Sequence[Any], k: int, *, counts: Any = None) -> list[Any]:
        if counts is not None:
            pairs = zip(population, counts, strict=True)
            population = [item for item, count in pairs for _ in range(count)]
        return [population[index] for index in self.draw_distinct_indices(len(population), k)]

    def shuffle(self, x: MutableSequence[Any]) -> None:
        for index, item in enumerate(self.sample(x, len(x))):
            x[index] = item
