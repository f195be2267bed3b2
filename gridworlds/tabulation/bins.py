"""Equal bins over an env's continuous state."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.table import options
from gridworlds.table.variables import Variables

type Floats = NDArray[np.float64]
type Span = tuple[float, float]

MAX_CELLS = 2_000_000
"""Stepping this many cells takes minutes, even with one sample each."""


@dataclass(frozen=True)
class Axis:
    """One variable: its bounds, its number of bins, and whether it is an angle."""

    name: str
    span: Span
    bins: int
    circular: bool = False


class Bins:
    """Cells are numbered with the last variable changing fastest. Outer cells are unbounded."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = tuple(axes)
        self.shape = tuple(axis.bins for axis in axes)
        self.n_cells = math.prod(self.shape)
        if self.n_cells > MAX_CELLS:
            raise ValueError(
                f"bins={self.shape} is {self.n_cells:,} cells; the limit is {MAX_CELLS:,}."
            )
        self._low, high = np.array([axis.span for axis in axes], float).T
        self._width = (high - self._low) / self.shape
        self._circular = np.array([axis.circular for axis in axes])

    def find_cells(self, points: ArrayLike) -> NDArray[np.intp]:
        """Return the cell of each point. The last axis of `points` holds the variables."""
        points = np.asarray(points, float)
        if np.isnan(points).any():
            raise ValueError("The env's state is not a number: it holds NaN.")
        points = np.where(self._circular, (points + math.pi) % math.tau - math.pi, points)
        positions = ((points - self._low) / self._width).clip(0, np.subtract(self.shape, 1))
        return np.ravel_multi_index(
            tuple(np.moveaxis(positions.astype(np.intp), -1, 0)), self.shape
        )

    def find_observed_cell(self, observation: ArrayLike) -> int:
        """Return the cell of a state whose leading angles may be cosine and sine pairs."""
        values, n_angles = np.ravel(observation).tolist(), int(self._circular.sum())
        if len(values) == len(self.axes) + n_angles:
            angles = [math.atan2(values[2 * i + 1], values[2 * i]) for i in range(n_angles)]
            values = angles + values[2 * n_angles :]
        if len(values) != len(self.axes):
            raise ValueError(f"{observation!r} does not give {[axis.name for axis in self.axes]}.")
        return int(self.find_cells(values))

    def sample_points(
        self, cells: NDArray[np.intp], count: int, generator: np.random.Generator
    ) -> Floats:
        """Return a Latin hypercube sample in each cell, of shape (cells, count, variables)."""
        shape = len(cells), count, len(self.axes)
        strata = generator.permuted(np.broadcast_to(np.arange(count)[:, None], shape), axis=1)
        corners = np.stack(np.unravel_index(cells, self.shape), axis=-1)[:, None]
        return self._low + self._width * (corners + (strata + generator.random(shape)) / count)

    def build_variables(self) -> Variables:
        """Return the variables, whose levels are the centers of the bins."""
        levels = {}
        for axis, low, width in zip(self.axes, self._low, self._width, strict=True):
            digits = 2 - math.floor(math.log10(width))  # To a hundredth of a bin.
            levels[axis.name] = np.round(low + width * (np.arange(axis.bins) + 0.5), digits) + 0.0
        return Variables(levels, binned=True)

    def list_centers(self) -> tuple[tuple[Hashable, ...], ...]:
        """Return the center of each cell."""
        return tuple(product(*self.build_variables().levels))


def read_per_variable(option: str, value: object, names: Sequence[str]) -> list[object]:
    """Return one setting per variable, or None, from a list or from a dict by name."""
    if value is None or isinstance(value, Mapping):
        for name in value or ():
            if name not in names:
                raise ValueError(f"{option} names {name!r}; the variables are {tuple(names)}.")
        return [(value or {}).get(name) for name in names]
    if not np.iterable(value) or isinstance(value, str) or len(items := list(value)) != len(names):
        raise options.make_option_error(
            option, f"a dict, or a list with one item each for {tuple(names)}", value
        )
    return items


def read_span(name: str, span: Any) -> Span:
    """Return the bounds of the variable `name` as two floats, or raise a ValueError."""
    try:
        low, high = map(float, span)
    except TypeError, ValueError:
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise options.make_option_error(
            f"The bounds of {name}", "finite (low, high), with low < high", span
        )
    return low, high
