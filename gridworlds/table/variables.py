"""The named variables of a world's states, such as a grid's row and column."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cached_property
from itertools import chain
from numbers import Integral, Real
from operator import attrgetter

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.table.checks import to_python_scalar
from gridworlds.table.keys import Record

type Levels = tuple[Hashable, ...] | range

# A sample decides whether most states are records, so that large models are read quickly.
_SAMPLED_STATES = 32
_TAXI_LEVELS = {"row": range(5), "column": range(5), "passenger": range(5), "destination": range(4)}


class Variables:
    """The ordered levels of each variable, and each state's position among them.

    Args:
        levels: The values of each variable, by name.
        positions: The level index of each state and variable, of shape (S, V). By default the
            states are all combinations, with the last variable changing fastest, as in a grid.
        binned: Whether the levels are the centres of equal bins.
    """

    binned = False

    def __init__(
        self,
        levels: Mapping[str, Iterable[Hashable]],
        positions: ArrayLike | None = None,
        binned: bool = False,
    ) -> None:
        self.names = tuple(levels)
        self.binned = binned
        self._contents: tuple[tuple[Levels, ...], NDArray[np.int32] | None] = (
            tuple(
                v if isinstance(v, range) else tuple(map(to_python_scalar, v))
                for v in levels.values()
            ),
            None if positions is None else np.array(positions, np.int32),
        )

    @property
    def levels(self) -> tuple[Levels, ...]:
        """The values of each variable, in the order of `names`."""
        return self._contents[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of levels of each variable."""
        return tuple(map(len, self.levels))

    @property
    def n_states(self) -> int:
        """The number of states."""
        positions = self._contents[1]
        return math.prod(self.shape) if positions is None else len(positions)

    def get_positions(self) -> NDArray[np.int32]:
        """Return the level index of each state and variable, of shape (S, V).

        A state without variables, such as "end", has −1 throughout. If states share a position, a
        picture shows the first.
        """
        positions = self._contents[1]
        if positions is None:
            return np.indices(self.shape, np.int32).reshape(len(self.names), -1).T
        return positions.copy()

    def find_axis(self, name: str | int) -> int:
        """Return the index of a variable, given its name or index, or raise a ValueError."""
        if isinstance(name, str) and name in self.names:
            return self.names.index(name)
        if isinstance(name, Integral) and 0 <= name < len(self.names):
            return int(name)
        raise ValueError(f"The states have no variable {name!r}; they have {self.names}.")

    def find_level(self, name: str | int, value: object) -> int:
        """Return the index of `value` among a variable's levels or bins, or raise a ValueError."""
        levels: Sequence[Hashable] = self.levels[self.find_axis(name)]
        if self.binned and isinstance(value, Real) and math.isfinite(value):
            return int(np.abs(np.array(levels) - float(value)).argmin())
        try:
            return levels.index(to_python_scalar(value))
        except ValueError:
            level_text = ", ".join(f"{level!r:.40}" for level in levels[:12])
            suffix = f", ... {levels[-1]!r:.40}" if len(levels) > 12 else ""
            raise ValueError(
                f"{self.names[self.find_axis(name)]} is never {value!r}; it takes "
                f"{level_text}{suffix}."
            ) from None

    def __repr__(self) -> str:
        sizes = (f"{name}: {size}" for name, size in zip(self.names, self.shape, strict=True))
        return f"Variables({', '.join(sizes)})"

    def __deepcopy__(self, memo: object) -> Variables:
        return self  # Variables are immutable.


class _RecordVariables(Variables):
    """The fields of states that are tuples or dataclasses, collected on first use."""

    def __init__(self, states: Sequence[Hashable], names: tuple[str, ...]) -> None:
        self.names, self._states = names, states

    @property
    def n_states(self) -> int:
        return len(self._states)

    @cached_property
    def _contents(self) -> tuple[tuple[Levels, ...], NDArray[np.int32]]:  # type: ignore[override]
        states = [_flatten_record(s) if type(s) is Record else s for s in self._states]
        kinds = [(type(s), len(s) if isinstance(s, tuple) else 0) for s in states]
        examples = dict(zip(kinds, states, strict=True))
        # A plain tuple equals the named tuple that has the same values.
        matching_kinds = {
            kind
            for kind, state in examples.items()
            if _get_field_names(state) == self.names or kind == (tuple, len(self.names))
        }
        rows = [row for row, kind in enumerate(kinds) if kind in matching_kinds]
        records = [states[row] for row in rows]
        positions = np.full((len(kinds), len(self.names)), -1, np.int32)
        levels = []
        for axis, name in enumerate(self.names):
            field = attrgetter(name)
            values = [r[axis] if isinstance(r, tuple) else field(r) for r in records]
            index = {value: number for number, value in enumerate(_sort_distinct(values))}
            positions[rows, axis] = list(map(index.__getitem__, values))
            levels.append(tuple(map(to_python_scalar, index)))
        return tuple(levels), positions


def read_variables(owner: object, states: Sequence[Hashable]) -> Variables | None:
    """Return the variables of the env `owner`, or of a bare table if `owner` is None.

    `states` are the labels of the states.
    """
    declared = getattr(owner, "variables", None)
    if isinstance(declared, Variables) and declared.n_states == len(states):
        return declared
    if not isinstance(states, range):
        sample = (states[i] for i in range(0, len(states), len(states) // _SAMPLED_STATES + 1))
        kinds = Counter(
            _get_field_names(_flatten_record(s) if type(s) is Record else s) for s in sample
        )
        names = max(filter(None, kinds), key=lambda names: kinds[names], default=())
        if names and 2 * kinds[names] >= kinds.total():
            return _RecordVariables(states, names)
    if len(states) == 500 and any(cls.__name__ == "TaxiEnv" for cls in type(owner).__mro__):
        return Variables(_TAXI_LEVELS)
    sides = getattr(owner, "nrow", None), getattr(owner, "ncol", None)
    for shape in (sides, getattr(owner, "shape", None)):
        match shape:
            case [Integral() as rows, Integral() as columns] if rows * columns == len(states):
                return Variables({"row": range(rows), "column": range(columns)})
    return None


def _flatten_record(record: Record) -> Record:
    """Give each coordinate of a dict's values its own field: `agent` becomes `agent[0]`, ...."""
    values = dict(chain.from_iterable(map(_flatten_field, record._fields, record, strict=True)))
    flat = Record(values.values())
    flat._fields = tuple(values)
    return flat


def _flatten_field(name: str, value: Hashable) -> Iterator[tuple[str, Hashable]]:
    if type(value) is Record:
        for field, item in zip(value._fields, value, strict=True):
            yield from _flatten_field(f"{name}.{field}", item)
    elif isinstance(value, tuple) and value and all(isinstance(item, Real) for item in value):
        yield from ((f"{name}[{index}]", item) for index, item in enumerate(value))
    else:
        yield name, value


def _get_field_names(state: object) -> tuple[str, ...]:
    if isinstance(state, tuple):
        return getattr(state, "_fields", None) or tuple(f"state[{i}]" for i in range(len(state)))
    if is_dataclass(state) and not isinstance(state, type):
        return tuple(field.name for field in fields(state) if field.compare)
    return ()


def _sort_distinct(values: Iterable[Hashable]) -> list[Hashable]:
    """Return the distinct values, sorted with None first, or as listed if not comparable."""
    distinct = list(dict.fromkeys(values))
    with suppress(TypeError):
        return sorted(distinct, key=lambda value: (value is not None, value))
    return distinct
