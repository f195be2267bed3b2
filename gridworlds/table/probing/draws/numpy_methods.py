"""Branching versions of the methods of `np.random.Generator` and `np.random.RandomState`.

The parameters have NumPy's names. The caller has already validated them with a real generator.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gridworlds.table.probing.draws.context import MAX_DRAWS_PER_CALL, raise_draw_error
from gridworlds.table.probing.draws.distributions import Distributions
from gridworlds.table.probing.draws.values import RandomValue


class NumpyMethods(Distributions):
    """The methods of `np.random.Generator`, and those that only `RandomState` has."""

    __slots__ = ()

    def _draw_array(
        self, draw: Callable[..., Any], size: Any, *parameters: Any, dtype: Any = None
    ) -> Any:
        """Call `draw` for each element of the broadcast `parameters`."""
        if size is None and not any(map(np.ndim, parameters)):
            return draw(*(np.asarray(parameter).item() for parameter in parameters))
        shape = np.broadcast_shapes(*map(np.shape, parameters)) if size is None else size
        count = self._count_elements(shape)
        columns = [np.broadcast_to(parameter, shape).ravel().tolist() for parameter in parameters]
        values = [draw(*(column[index] for column in columns)) for index in range(count)]
        is_lazy = any(type(value) is RandomValue for value in values)
        return np.array(values, dtype=object if is_lazy else dtype).reshape(shape)

    def _count_elements(self, size: Any) -> int:
        count = 1 if size is None else int(np.prod(size))
        if count > MAX_DRAWS_PER_CALL:
            raise_draw_error(self.name, f"size={size} has over {MAX_DRAWS_PER_CALL:,} elements")
        return count

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        return self.draw_uniform() if size is None else self._draw_array(self.draw_uniform, size)

    random_sample = random

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._draw_array(self.draw_uniform, size, low, high)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw_array(self.draw_normal, size, loc, scale)

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:
        return self.normal(size=size)

    def randn(self, *shape: int) -> Any:
        return self.normal(size=shape or None)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw_array(self.draw_exponential, size, scale)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        def draw(start: int, stop: int) -> Any:
            return self.draw_integer(int(start), int(stop) + endpoint)

        bounds = (0, low) if high is None else (low, high)
        if size is None and type(bounds[0]) is type(bounds[1]) is int:
            value = draw(*bounds)
        else:
            value = self._draw_array(draw, size, *bounds, dtype=dtype)
        if type(value) is not int:
            return value
        return dtype(value) if dtype in (int, bool) else np.dtype(dtype).type(value)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self.integers(low, high, size, dtype)

    def random_integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        low, high = (1, low) if high is None else (low, high)
        return self.integers(low, high, size, int, endpoint=True)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._draw_array(self.draw_binomial, size, n, p, dtype=int)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return self._draw_array(self.draw_poisson, size, lam, dtype=int)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return self._draw_array(self.draw_geometric, size, p, dtype=int)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        return self._draw_array(self.draw_hypergeometric, size, ngood, nbad, nsample, dtype=int)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        if np.ndim(n) or np.ndim(pvals) > 1:
            raise_draw_error(self.name, "only a scalar n and one-dimensional pvals are supported")
        # NumPy gives the last category whatever probability the others leave.
        weights = [float(weight) for weight in pvals[:-1]]
        remainder = 1 - math.fsum(weights)
        is_rounding_error = pvals[-1] == 0 and remainder < 1e-12
        weights.append(0.0 if is_rounding_error else max(remainder, 0.0))
        counts = np.zeros((self._count_elements(size), len(weights)), int)
        for row in counts:
            for index, weight in enumerate(weights):
                if weight:
                    probability = weight / math.fsum(weights[index:])
                    row[index] = self.draw_binomial(n - row.sum(), probability)
        return counts[0] if size is None else counts.reshape(*np.atleast_1d(size), len(weights))

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        population = np.asarray(a)
        count = population.shape[axis] if population.ndim else int(population)
        sample_size = self._count_elements(size)
        if not replace:
            if not shuffle and sample_size > 1:
                raise_draw_error(self.name, "the order of a sample with shuffle=False is undefined")
            indices = self.draw_distinct_indices(count, sample_size, p)
        elif p is None:
            indices = [self.draw_index(count) for _ in range(sample_size)]
        else:
            indices = [self.draw_weighted_index(p) for _ in range(sample_size)]
        selection = indices[0] if size is None else np.array(indices, int).reshape(size)
        return population.take(selection, axis=axis) if population.ndim else selection

    def permutation(self, x: Any, axis: int = 0) -> Any:
        array = np.arange(x) if np.ndim(x) == 0 else np.asarray(x)
        count = self._count_elements(array.shape[axis])
        return array.take(self.draw_distinct_indices(count, count), axis=axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, np.ndarray):
            x[...] = self.permutation(x, axis)
            return
        count = self._count_elements(len(x))
        for index, item in enumerate([x[i] for i in self.draw_distinct_indices(count, count)]):
            x[index] = item
