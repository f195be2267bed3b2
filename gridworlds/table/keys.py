"""Conversion of an observation or a state to a hashable key that compares by value."""

from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from copy import deepcopy
from dataclasses import fields, is_dataclass
from enum import Enum
from hashlib import blake2b
from types import FunctionType, NoneType
from typing import TypeGuard

import numpy as np

from gridworlds.table.checks import is_hashable

MAX_TUPLE_ARRAY_SIZE = 16
"""An array up to this size becomes a tuple of variables. A larger one becomes an `ArrayDigest`."""

_SCALAR_TYPES = frozenset({NoneType, bool, int, float, complex, str, bytes})


class Record(tuple):
    """The values of a dict or a dataclass, with its keys in `_fields`."""

    _fields: tuple[str, ...]

    def __eq__(self, other: object) -> bool:
        return (
            super().__eq__(other) is True
            and getattr(other, "_fields", self._fields) == self._fields
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def __repr__(self) -> str:
        return repr(dict(zip(self._fields, self, strict=True)))


class ArrayDigest(bytes):
    """The 128-bit hash of a large array's shape, dtype and contents."""

    def __repr__(self) -> str:
        return f"<array {self[:4].hex()}>"

    __str__ = __repr__


class FlatArray(tuple):
    """The entries of a large array. It equals the plain tuple, and also has the array's digest."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def from_entries(
        cls, entries: Iterable[object], shape: tuple[int, ...], dtype: np.dtype
    ) -> FlatArray:
        """Return the key of the array with `entries` in row-major order."""
        key = cls(entries)
        key.shape, key.dtype = shape, dtype
        return key

    def compute_digest(self) -> Hashable:
        """Return `make_key` of the array."""
        return make_key(np.array(self, self.dtype).reshape(self.shape))


def make_key(value: object) -> Hashable:
    """Return a hashable copy of `value`, which is equal for equal values.

    Args:
        value: A scalar, array, sequence, set, mapping or dataclass, nested to any depth.

    Returns:
        A scalar for a scalar, a tuple for a sequence or a small array, a `Record` for a dict with
        string keys, and an `ArrayDigest` for a large array.

    Raises:
        ValueError: If `value` contains NaN or an object that compares by identity.

    Example:
        >>> import numpy as np
        >>> make_key({"agent": np.array([1, 2])})
        {'agent': (1, 2)}
    """
    if type(value) in _SCALAR_TYPES and value == value:
        return value
    if isinstance(value, np.ndarray | np.generic):
        if value.size > MAX_TUPLE_ARRAY_SIZE and value.dtype != object:
            header = f"{value.shape}{value.dtype.str}".encode()
            return ArrayDigest(blake2b(header + value.tobytes(), digest_size=16).digest())
        return make_key(value.tolist())
    if isinstance(value, Record | ArrayDigest | FlatArray):
        return value
    if isinstance(value, tuple | list | deque):
        return getattr(value, "_make", tuple)(map(make_key, value))
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return _make_record({name: value[name] for name in sorted(value)})
    if isinstance(value, Mapping | set | frozenset):
        return frozenset(map(make_key, value.items() if isinstance(value, Mapping) else value))
    if is_dataclass(value) and not isinstance(value, type):
        record = _make_record({f.name: getattr(value, f.name) for f in fields(value) if f.compare})
        return deepcopy(value) if _is_hashed_by_value(value) else record
    if type(value) is object or isinstance(value, Enum | type | FunctionType):
        return value
    if hasattr(value, "__array__"):
        return make_key(np.asarray(value))
    if not _is_hashed_by_value(value) or value != value:
        raise ValueError(
            f"{value!r:.80} cannot be part of a state, since a copy of it is not the same key. "
            "Pass state=, a function of the env that gives numbers, strings, tuples or arrays: "
            "for an object, what matters about it, such as `carrying is not None`."
        )
    return deepcopy(value)


def _make_record(values: Mapping[str, object]) -> Record:
    record = Record(map(make_key, values.values()))
    record._fields = tuple(values)
    return record


def _is_hashed_by_value(value: object) -> TypeGuard[Hashable]:
    return type(value).__hash__ is not object.__hash__ and is_hashable(value)
