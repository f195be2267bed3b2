"""Read and overwrite the shallow contents of mutable objects, in place."""

import array
import io
import pickle
import random
import weakref
from collections import OrderedDict, deque
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import chain
from types import BuiltinMethodType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from gridworlds.table.probing.copier import (
    LOCK_TYPES,
    Placeholder,
    has_python_layout,
    is_shared,
    reduce_value,
)
from gridworlds.table.probing.draws import RandomValue
from gridworlds.table.probing.references import Reference, list_slots

GENERATOR_TYPES = np.random.Generator, np.random.RandomState, random.Random
_STATELESS_TYPES = (
    *GENERATOR_TYPES,  # They are not restored, so that each run draws new numbers.
    *LOCK_TYPES,
    Placeholder,
    RandomValue,
    io.IOBase,
    weakref.ref,
    slice,
)


class RestoreError(Exception):
    """An object has changed, and cannot be overwritten with its earlier contents."""


class Node:
    """The contents of one mutable object: a list of its members, or else bytes.

    `views` are live collections that together iterate over the members.
    """

    __slots__ = "target", "views"

    def __init__(self, target: Any, *views: Collection[Any]) -> None:
        self.target, self.views = target, views

    def read_contents(self) -> Any:
        """Return the current contents."""
        return list(chain.from_iterable(self.views))

    def write_contents(self, contents: Any) -> None:
        """Overwrite the object with contents that `read_contents` returned."""
        raise NotImplementedError


class _SequenceNode(Node):
    __slots__ = ()

    def write_contents(self, contents: list[object]) -> None:
        self.target.clear()
        (self.target.update if isinstance(self.target, set) else self.target.extend)(contents)


class DictNode(Node):
    """Its contents are the keys, followed by the values."""

    __slots__ = ("_base",)

    def __init__(self, target: dict[Any, Any]) -> None:
        self._base: Any = OrderedDict if isinstance(target, OrderedDict) else dict
        super().__init__(target, self._base.keys(target), self._base.values(target))

    def write_contents(self, contents: list[object]) -> None:
        self._base.clear(self.target)
        self._base.update(self.target, zip(contents, contents[len(contents) // 2 :], strict=False))


class _ReferenceView:
    """The current values of several references."""

    def __init__(self, references: Collection[Reference]) -> None:
        self._references = references

    def __iter__(self) -> Iterator[object]:
        return map(Reference.get_value, self._references)

    def __len__(self) -> int:
        return len(self._references)


class ReferenceNode(Node):
    """Its contents are the values of `references`."""

    __slots__ = ()

    def __init__(self, references: list[Reference]) -> None:
        view: Any = _ReferenceView(references)
        super().__init__(references, view)

    def write_contents(self, contents: list[object]) -> None:
        for reference, value in zip(self.target, contents, strict=False):
            reference.set_value(value)


class _ObjectArrayNode(Node):
    __slots__ = ()

    def __iter__(self) -> Iterator[object]:
        return iter(self.target.flat)

    def __len__(self) -> int:
        return self.target.size

    def write_contents(self, contents: list[object]) -> None:
        for index, item in zip(np.ndindex(self.target.shape), contents, strict=True):
            self.target[index] = item


class _ArrayNode(Node):
    __slots__ = ()

    def read_contents(self) -> bytes:
        return self.target.tobytes()

    def write_contents(self, contents: bytes) -> None:
        target = self.target
        if target.flags.writeable and contents:
            target[...] = np.ndarray(target.shape, target.dtype, contents)


class _OpaqueNode(Node):
    """An extension type. Its pickle shows whether it has changed, but cannot restore it."""

    __slots__ = ()

    def read_contents(self) -> bytes:
        try:
            return pickle.dumps(reduce_value(self.target))
        except Exception as error:
            raise RestoreError(type(self.target).__name__) from error

    def write_contents(self, contents: bytes) -> None:
        if self.read_contents() != contents:
            raise RestoreError(type(self.target).__name__)


def inspect_value(value: Any) -> tuple[Node | None, Iterable[object]]:
    """Return the node for the mutable contents of `value`, if any, and its fixed members."""
    cls: Any = type(value)
    if cls is dict:
        return DictNode(value), ()
    if cls is list:
        return _SequenceNode(value, value), ()
    if cls is tuple or cls is frozenset:
        return None, value
    if cls is np.ndarray and value.dtype != object:
        return _ArrayNode(value), ()
    if isinstance(value, _STATELESS_TYPES) or is_shared(value):
        return None, ()
    if isinstance(value, MethodType | BuiltinMethodType):
        return None, [value.__self__]
    if isinstance(value, partial):
        return None, [value.func, value.args, value.keywords]
    members: list[object] = [vars(value)] if cls.__dictoffset__ else []
    if has_python_layout(cls) or cls is SimpleNamespace:
        slots = [Reference(value, name) for name in list_slots(cls)]
        return ReferenceNode(slots) if slots else None, members
    if isinstance(value, tuple | frozenset):
        return None, [*value, *members]
    return _build_node(value), members


def _build_node(value: Any) -> Node:
    if isinstance(value, dict):
        return DictNode(value)
    if isinstance(value, list | set | deque | bytearray | array.array):
        return _SequenceNode(value, value)
    if not isinstance(value, np.ndarray):
        return _OpaqueNode(value)
    if value.dtype != object:
        return _ArrayNode(np.asarray(value))
    node: Any = _ObjectArrayNode(value)
    node.views = (node,)
    return node
