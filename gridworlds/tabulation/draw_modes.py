"""The two ways to find the distribution of a random function: enumeration and sampling.

Both record the draws of each call, so that the call can be repeated with the same draws.
"""

import random
from collections.abc import Callable, Hashable
from typing import Any

from gridworlds.table.probing.draws import DrawError, enumerate_draws, isolate_global_generators
from gridworlds.table.probing.draws.context import THREAD, Call
from gridworlds.table.probing.draws.stand_ins import call_without_branching

MAX_PATHS = 100_000
"""The maximum number of sequences of draws in one `step` or `reset`."""

type Draws = Any
"""A record of the draws of one call: branch indices, or a seed."""


class Enumerator:
    """Finds exact distributions."""

    samples = None

    def __init__(self) -> None:
        self._sampler = random.Random(0)

    def list_outcomes[T](
        self, function: Callable[[], T], key: Callable[[T], Hashable], min_samples: int = 0
    ) -> list[tuple[float, T]]:
        """Return the probability and the result of each sequence of draws of `function`."""
        return enumerate_draws(function, key=key, max_paths=MAX_PATHS).outcomes

    def execute[T](self, function: Callable[[], T], draws: Draws = None) -> T:
        """Call `function` with the recorded `draws`, or by default with random draws."""
        if draws == []:  # Draws that cause no branch are faster as ordinary numbers.
            return call_without_branching(function)
        call = Call(draws or (), self._sampler)
        call.execute(function)
        if call.error is not None:
            raise DrawError(call.error)
        return call.result

    def get_draws(self) -> Draws:
        """Return the record of the call in progress."""
        return [] if THREAD.call is None else THREAD.call.branches


class Sampler:
    """Estimates distributions from `samples` calls."""

    def __init__(self, samples: int) -> None:
        self.samples = samples
        self._seeds, self._seed = random.Random(0), 0

    def list_outcomes[T](
        self, function: Callable[[], T], key: Callable[[T], Hashable], min_samples: int = 0
    ) -> list[tuple[float, T]]:
        """Return the results of at least `min_samples` calls, with equal probabilities."""
        count = max(self.samples, min_samples)
        return [(1 / count, self.execute(function)) for _ in range(count)]

    def execute[T](self, function: Callable[[], T], draws: Draws = None) -> T:
        """Call `function` with the seed `draws`, or by default with a new seed."""
        enclosing_seed = self._seed
        self._seed = self._seeds.getrandbits(32) if draws is None else draws
        try:
            with isolate_global_generators(self._seed):
                return function()
        finally:
            self._seed = enclosing_seed

    def get_draws(self) -> Draws:
        """Return the seed of the call in progress."""
        return self._seed
