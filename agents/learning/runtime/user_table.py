"""Read the Q or value table of a user's own training loop, without modifying it."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agents.core.mdp import Floats
from agents.learning.runtime.problem import Problem
from gridworlds.table.layout import GridLayout
from gridworlds.table.names import align_pandas, is_pandas
from gridworlds.table.probing.draws import find_draw

type TableLike = ArrayLike | Mapping[Any, Any]
type TableSource = TableLike | Callable[[], TableLike]


class UserTable:
    """The `q` or `values` argument of `RecordLearning`.

    Attributes:
        default: The entry of a state that a dict lacks: 0, or what a `defaultdict` would create
            if that is not random.
    """

    def __init__(self, name: str, source: TableSource, row_shape: tuple[int, ...]) -> None:
        self._name, self._source, self._row_shape = name, source, row_shape
        self.default = np.zeros(row_shape)
        self._has_read_default = False
        self._factory_results: dict[Callable[[], object], Any] = {}

    @contextmanager
    def preserve_keys(self) -> Iterator[None]:
        """Delete the keys that lookups in the block add to a `defaultdict`."""
        table = self._source
        keys = set(table) if isinstance(table, dict) else set()
        try:
            yield
        finally:
            if isinstance(table, dict):
                for key in table.keys() - keys:
                    del table[key]

    def read(self, problem: Problem) -> Floats:
        """Return a copy with one row per state of `problem`, or raise `ValueError`."""
        table: Any = self._source() if callable(self._source) else self._source
        if isinstance(table, Mapping):
            return self._read_mapping(table, problem)
        if is_pandas(table):
            axes = (problem.states, problem.actions)[: 1 + len(self._row_shape)]
            return self._read_array(align_pandas(table, self._name, *axes, partial=True), problem)
        return self._read_array(table, problem, problem.states.keys)

    def _read_array(self, table: Any, problem: Problem, keys: Sequence[Hashable] = ()) -> Floats:
        """Read an array with one row per state, or one that the observations `keys` index."""
        shape = (len(problem.states), *self._row_shape)
        try:
            array = np.asarray(table)
        except ValueError:
            array = np.asarray(None)
        state_axes = array.shape[: array.ndim - len(self._row_shape)]
        if array.dtype.kind in "iuf" and state_axes and array.shape[len(state_axes) :] == shape[1:]:
            is_numbered = isinstance(problem.states.labels, range)
            if array.shape == shape and (is_numbered or not problem.is_open):
                return array.astype(float)
            if is_numbered and math.prod(state_axes) == shape[0]:
                self._check_axis_order(state_axes, problem)
                return array.reshape(shape).astype(float)
            for candidates in (keys, problem.states.labels):
                if (index := _to_index(candidates, state_axes)) is not None:
                    return array[index].astype(float)
        found = f"shape {array.shape}" if array.dtype.kind in "iuf" else f"{table!r:.60}"
        raise ValueError(
            f"{self._name} must be an array of shape {shape} or one that the observations index, a "
            f"dict keyed by observation, or a function that returns one, but has {found}"
        )

    def _check_axis_order(self, state_axes: tuple[int, ...], problem: Problem) -> None:
        """Reject an array indexed by (column, row), whose reshape would permute the states."""
        layout = problem.mdp.layout if problem.mdp else None
        grid_shape = layout.cells.shape if isinstance(layout, GridLayout) else ()
        if state_axes != grid_shape and state_axes == grid_shape[::-1] and min(state_axes) > 1:
            raise ValueError(
                f"{self._name} has the state axes {state_axes}, but the grid has (rows, "
                f"columns) = {grid_shape}. Pass {self._name}={self._name}.swapaxes(0, 1), "
                "which is a view."
            )

    def _read_mapping(self, table: Mapping[Any, Any], problem: Problem) -> Floats:
        if not self._has_read_default and (factory := getattr(table, "default_factory", None)):
            entry = self._call_factory(factory)
            self.default[...] = self._read_entry(entry, problem, "its default")
        self._has_read_default = True
        array = np.empty((len(problem.states), *self._row_shape))
        array[:] = self.default
        match_count = 0
        for key, entry in table.items():
            observation, column = key, ...
            if self._row_shape and _is_scalar(entry):
                observation, column = self._split_pair(key, problem)
            # An entry for a state that the env does not have cannot affect the agent.
            if (row := problem.find_row(observation)) is not None:
                array[row, column] = self._read_entry(entry, problem, f"the key {key!r:.60}")
                match_count += 1
        if table and not match_count and not problem.is_open:
            raise ValueError(
                f"No key of {self._name} is an observation of the env: it has "
                f"{next(iter(table))!r:.60}; a valid key is {problem.states.labels[0]!r:.60}. "
                "Key it by observation, or pass policy=, a function of the observation."
            )
        return array

    def _split_pair(self, key: object, problem: Problem) -> tuple[object, Any]:
        """Return the observation and the column of a key `(state, action)` or `(x, y, action)`."""
        is_pair = isinstance(key, tuple) and len(key) >= 2
        if not isinstance(key, tuple) or not is_pair or problem.find_column(key[-1]) is None:
            raise ValueError(
                f"{self._name} has a single number for the key {key!r:.60}, which is not a pair "
                "(state, action). For one number per state, pass values=."
            )
        return key[0] if len(key) == 2 else key[:-1], problem.find_column(key[-1])

    def _read_entry(self, entry: Any, problem: Problem, description: str) -> Any:
        """Return a number, or a row given as a sequence or as a dict keyed by action."""
        if _is_scalar(entry):
            return float(entry)
        if self._row_shape and isinstance(entry, Mapping):
            row = self.default.copy()
            if len(entry) < len(row) and (factory := getattr(entry, "default_factory", None)):
                row[:] = self._call_factory(factory)
            columns = [*map(problem.find_column, entry)]
            if None not in columns:
                row[np.array(columns, np.intp)] = list(entry.values())
                return row
        elif self._row_shape and np.size(entry) == self._row_shape[0]:
            return np.ravel(entry)
        expected = f"a value for each of {len(problem.actions)} actions" * len(self._row_shape)
        raise ValueError(
            f"{self._name} has {entry!r:.60} for {description}; expected {expected or 'a number'}"
        )

    def _call_factory(self, factory: Callable[[], object]) -> Any:
        """Return the factory's cached result, or 0 if calling it would advance a generator."""
        if factory not in self._factory_results:
            draw_name, result = find_draw(factory)
            self._factory_results[factory] = result if draw_name is None else 0.0
        return self._factory_results[factory]


def _is_scalar(entry: object) -> bool:
    return isinstance(entry, int | float) or getattr(entry, "ndim", None) == 0


def _to_index(keys: Sequence[Hashable], shape: tuple[int, ...]) -> tuple[Any, ...] | None:
    """Return the NumPy index that selects `keys` from an array of `shape`, or None."""
    try:
        coordinates = np.array(keys).reshape(len(keys), len(shape))
    except ValueError:
        return None
    is_integer = len(keys) and coordinates.dtype.kind in "biu"
    if not is_integer or (coordinates < 0).any() or (coordinates >= shape).any():
        return None
    return tuple(coordinates.astype(np.intp).T)
