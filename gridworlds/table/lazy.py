"""A `P` that behaves as a dict of dicts, but builds each row only when it is first used."""

import marshal
from collections.abc import Hashable, Iterable, Iterator, MutableMapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import is_not, methodcaller
from typing import TYPE_CHECKING

from gridworlds.table.arrays import Entry, Table
from gridworlds.table.cache import cache_per_table
from gridworlds.table.checks import NUMBER_TYPES

_MAX_PLAIN_DICT_ENTRIES = 1_000  # Up to this count, a plain dict is as fast to build and read.
_MAX_PRINTED_STATES = 10_000  # Printing more takes seconds.

type Row = dict[int, list[Entry]]
"""The type of a row as built. A row that the user assigns is validated when `P` is read."""


def get_numbers(keys: Sequence[Hashable]) -> range:
    """Return the integers that an env uses for `keys`: the keys if a `range`, else 0…n−1."""
    return keys if isinstance(keys, range) else range(len(keys))


def as_dict(table: Table) -> dict[int, Row]:
    """Return `table` as an editable `P`, keyed by the integers of `get_numbers`."""
    if len(table.probability) <= _MAX_PLAIN_DICT_ENTRIES:
        return dict(
            zip(get_numbers(table.states), _build_rows(table, 0, table.n_states), strict=True)
        )
    return LazyP(_with_integer_keys(table))


def _build_rows(table: Table, start: int, stop: int) -> list[Row]:
    """Return the rows of the state indices `start:stop`, with keys in place of indices."""
    rows = table.build_rows(start, stop)
    first_state, first_action = get_numbers(table.states).start, get_numbers(table.actions).start
    if first_state == first_action == 0:
        return rows
    return [
        {
            first_action + action: [(p, first_state + s, r, done) for p, s, r, done in entries]
            for action, entries in row.items()
        }
        for row in rows
    ]


def get_unedited_table(P: object, table: Table) -> Table | None:
    """Return `read_table(P)` without parsing if `P` still equals `as_dict(table)`, or else None."""
    if type(P) is not dict or len(table.probability) > _MAX_PLAIN_DICT_ENTRIES:
        return None
    with suppress(ValueError):  # An edit inserted a type that marshal does not support.
        if _serialize(P) == _serialize_original(table):
            return _with_integer_keys(table)
    return None


def _serialize(P: dict) -> bytes:
    """Return bytes that, unlike `==`, distinguish a float32 from the float that it rounds."""
    return marshal.dumps(P, 2)  # Later format versions also encode object identity.


@cache_per_table
def _serialize_original(table: Table) -> bytes:
    return _serialize(as_dict(table))


@cache_per_table
def _with_integer_keys(table: Table) -> Table:
    return table.with_keys(get_numbers(table.states), get_numbers(table.actions))


def _iterate_entries(rows: Iterable[Row]) -> Iterator[Entry]:
    return chain.from_iterable(chain.from_iterable(map(methodcaller("values"), rows)))


def is_in_range(key: object, keys: range) -> bool:
    """Return `key in keys`, in constant time for NumPy scalars and floats too."""
    return isinstance(key, NUMBER_TYPES) and key.is_integer() and int(key) in keys


if TYPE_CHECKING:
    _VirtualDict = dict[int, Row]
else:

    class _VirtualDict(MutableMapping, dict):
        """A dict whose `items`, `get`, `==` and so on use `__iter__` and `__missing__`."""

        __getitem__ = dict.__getitem__


class LazyP(_VirtualDict):
    """An editable `P` that stores each row on first access, so later lookups run in C."""

    def __init__(self, table: Table, deleted: frozenset[int] = frozenset()) -> None:
        self.base, self._states = table, get_numbers(table.states)
        self.deleted = set(deleted)
        self._original_rows: dict[int, Row] = {}
        self._added: dict[int, None] = {}
        # C code such as the json encoder treats a dict with no stored item as empty.
        self.get(self._states.start)

    def __missing__(self, key: int) -> Row:
        if key not in self:
            raise KeyError(key)
        state = int(key)
        index = state - self._states.start
        [row] = _build_rows(self.base, index, index + 1)
        self._original_rows[state] = {action: entries.copy() for action, entries in row.items()}
        dict.__setitem__(self, state, row)
        return row

    def get_edited_rows(self) -> dict[int, Row]:
        """Return the rows that differ from the base table, at any depth."""
        rows = dict(dict.items(self))
        edited = {key: row for key, row in rows.items() if not self._is_unedited(key, row)}
        unedited_keys = [key for key in rows if key not in edited]
        current, original = (
            _iterate_entries(map(source.__getitem__, unedited_keys))
            for source in (rows, self._original_rows)
        )
        # `==` compares with a float32 in float32 precision, so only identity detects rounding.
        return rows if any(map(is_not, current, original, strict=True)) else edited

    def _is_unedited(self, key: int, row: Row) -> bool:
        try:
            return key in self._original_rows and bool(row == self._original_rows[key])
        except ValueError:  # An edit inserted an array, whose `==` is not a bool.
            return False

    def __contains__(self, key: object) -> bool:
        if is_in_range(key, self._states):
            return key not in self.deleted
        return key in self._added

    def __setitem__(self, key: int, row: Row) -> None:
        dict.__setitem__(self, key, row)
        self.deleted.discard(key)
        if key not in self:
            self._added[key] = None

    def __delitem__(self, key: int) -> None:
        if key not in self:
            raise KeyError(key)
        dict.pop(self, key, None)
        if key in self._added:
            del self._added[key]
        else:
            self.deleted.add(int(key))

    def __iter__(self) -> Iterator[int]:
        yield from (state for state in self._states if state not in self.deleted)
        yield from self._added

    def __reversed__(self) -> Iterator[int]:
        return reversed(list(self))

    def __len__(self) -> int:
        return self.base.n_states - len(self.deleted) + len(self._added)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __or__(self, other: dict[int, Row]) -> dict[int, Row]:  # type: ignore[override]
        return self.copy() | other

    def __ior__(self, other: dict[int, Row]) -> LazyP:  # type: ignore[override]
        self.update(other)
        return self

    def clear(self) -> None:
        """Remove all rows."""
        dict.clear(self)
        self._added.clear()
        self.deleted.update(self._states)

    def copy(self) -> dict[int, Row]:
        """Return a plain dict with all rows built."""
        return dict(self.items())

    __copy__ = copy

    def __reduce__(self) -> tuple[object, ...]:
        edits = iter(self.get_edited_rows().items())
        return LazyP, (self.base, frozenset(self.deleted)), None, None, edits

    def __repr__(self) -> str:
        if len(self) <= _MAX_PRINTED_STATES:
            return repr(self.copy())
        first = next(iter(self))
        return f"{{{first!r}: {self[first]!r}, ... and {len(self) - 1:,} more states}}"
