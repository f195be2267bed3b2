"""A deep copy for envs.

`copy.deepcopy` is not sufficient. It calls the constructor of an `EzPickle` env again, separates an
array from its views, shares the generator of a bound `rng.random`, and fails on a lock or a file.
"""

import _thread
import ast
import copy
import csv
import io
import itertools
import logging
import os
import random
import sys
import weakref
from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from types import BuiltinMethodType, CodeType, MappingProxyType, MethodType, ModuleType, new_class
from typing import Any, Generic, NoReturn

import numpy as np
from gymnasium.vector import AsyncVectorEnv

from gridworlds.table.arrays import Table
from gridworlds.table.probing.caches import copy_cache, is_user_cache
from gridworlds.table.probing.references import (
    DEFINITION_TYPES,
    SCALAR_TYPES,
    UNSET,
    Reference,
    list_slots,
)
from gridworlds.table.world import World
from gridworlds.table.wrappers.layers import get_inner_env, get_package_name, is_passive

IMMUTABLE_TYPES = SCALAR_TYPES | {object, *np.sctypeDict.values()} - {np.void}
SHARED_TYPES = (
    *DEFINITION_TYPES,
    CodeType,
    Enum,
    MappingProxyType,
    np.dtype,
    np.ufunc,
    os.PathLike,
    random.SystemRandom,
    type(os.environ),
    Table,
    World,
    AsyncVectorEnv,  # Its envs are in other processes.
    # The write guard discards the output of these.
    logging.Logger,
    logging.Handler,
    type(csv.writer(io.StringIO())),
)
LOCK_TYPES = _thread.LockType, _thread.RLock
_IMMUTABLE_TYPE_FLAG = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE, which no class statement sets.
_PICKLE_PROTOCOL = 4  # Protocol 5 passes an array's memory by reference.


class UncopyableError(ValueError):
    """The copy of an env used an object that could not be copied."""


class Placeholder:
    """Replaces an object that cannot be copied, and raises `UncopyableError` on any use."""

    def __init__(self, type_name: str) -> None:
        vars(self)["_type_name"] = type_name

    def _raise_error(self, *_: object, **__: object) -> NoReturn:
        raise UncopyableError(
            f"it uses a {self._type_name} object, which cannot be copied, so running it could "
            "change the original"
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self._raise_error()

    __call__ = __getitem__ = __setitem__ = __iter__ = __next__ = __enter__ = __exit__ = _raise_error
    __setattr__ = _raise_error


class Copier:
    """Copies objects so that the copies refer to one another as the originals do.

    Args:
        on_definition: Called with each class and function that is reached. They are not copied.
        share_native: Whether an uncopyable object is shared instead of replaced by a `Placeholder`.
    """

    def __init__(self, on_definition: Callable[[object], None], share_native: bool) -> None:
        self._on_definition, self._share_native = on_definition, share_native
        self._copies: dict[int, Any] = {}
        self._originals: list[object] = []  # Keeps the ids in `_copies` from being reused.

    def copy_value[T](self, value: T) -> T:
        """Return the copy of `value`, which is the same object in every call."""
        if is_immutable(value):
            return value
        if id(value) not in self._copies:
            self._originals.append(value)
            try:
                self._copies[id(value)] = self._build_copy(value)
            except RecursionError:
                raise
            except Exception:  # Pickling and `__deepcopy__` hooks raise any exception type.
                substitute = value if self._share_native else Placeholder(type(value).__name__)
                self._copies[id(value)] = substitute
        return self._copies[id(value)]

    def has_copy(self, value: object) -> bool:
        """Return whether `value` is a mutable object that has been copied."""
        return id(value) in self._copies

    def _register_copy[T](self, original: object, duplicate: T) -> T:
        """Record a copy before it is filled, because its members may refer to it."""
        self._copies[id(original)] = duplicate
        return duplicate

    def _build_copy(self, value: Any) -> object:
        cls: Any = type(value)
        copy_value = self.copy_value
        if cls is list:
            (items := self._register_copy(value, list[object]())).extend(map(copy_value, value))
            return items
        if cls is dict:
            mapping = self._register_copy(value, dict[object, object]())
            mapping.update((copy_value(key), copy_value(item)) for key, item in value.items())
            return mapping
        if cls is tuple:
            return tuple(map(copy_value, value))
        self._on_definition(value if isinstance(value, DEFINITION_TYPES) else cls)
        if is_user_cache(value):
            return copy_cache(value, copy_value)
        if is_shared(value):
            return value
        if isinstance(value, LOCK_TYPES):
            return cls()
        if isinstance(value, MethodType):
            return MethodType(copy_value(value.__func__), copy_value(value.__self__))
        if isinstance(value, BuiltinMethodType):
            return getattr(copy_value(value.__self__), value.__name__)
        if cls in (weakref.ProxyType, weakref.CallableProxyType):
            return weakref.proxy(copy_value(value.__repr__.__self__))
        if cls is weakref.ref:
            return value if value() is None else weakref.ref(copy_value(value()))
        if cls in (np.ndarray, np.memmap):
            return self._copy_array(value)
        if isinstance(value, np.random.Generator):  # The old gym's subclass cannot be pickled.
            return cls(copy_value(value.bit_generator))
        if has_python_layout(cls):
            return self._copy_instance(value)
        if hasattr(cls, "__deepcopy__"):
            return value.__deepcopy__(self._copies)
        return self._copy_by_reduction(value)

    def _copy_array(self, array: np.ndarray) -> np.ndarray:
        base = array.base
        if array.dtype == object:
            duplicate = self._register_copy(array, np.empty(array.shape, object))
            for index in np.ndindex(array.shape):
                duplicate[index] = self.copy_value(array[index])
            return duplicate
        if type(base) is not np.ndarray or not base.flags.forc or array.size == 0:
            return np.array(array)
        # A view remains a view, so that a write to it still reaches the base array.
        memory = self.copy_value(base).ravel("K")
        offset = array.ctypes.data - base.ctypes.data
        return np.ndarray(array.shape, array.dtype, memory, offset, array.strides)

    def _copy_instance(self, instance: Any) -> object:
        cls: Any = type(instance)
        if hasattr(cls, "step") and get_inner_env(instance) is not None and is_passive(instance):
            return self.copy_value(get_inner_env(instance))
        copy_class = _remove_finalizer(cls) if hasattr(cls, "__del__") else cls
        duplicate = self._register_copy(instance, object.__new__(copy_class))
        for name in list_slots(cls):
            value = Reference(instance, name).get_value()
            if value is not UNSET:
                object.__setattr__(duplicate, name, self.copy_value(value))
        if not cls.__dictoffset__:
            return duplicate
        attributes = self._register_copy(vars(instance), vars(duplicate))
        if get_package_name(getattr(cls.__getstate__, "__module__", None)) == "gridworlds":
            instance = copy.copy(
                instance
            )  # Omits the window and the caches of this library's envs.
            self._originals.append(instance)
        attributes.update((name, self.copy_value(item)) for name, item in vars(instance).items())
        render_mode = attributes.get("render_mode")
        if hasattr(cls, "step") and isinstance(render_mode, str) and render_mode == "human":
            attributes["render_mode"] = None
        return duplicate

    def _copy_by_reduction(self, value: object) -> object:
        if isinstance(reduction := reduce_value(value), str):
            return value
        padded: list[Any] = [*reduction, None, None, None]
        construct, arguments, state, items, pairs = padded[:5]
        duplicate = self._register_copy(value, construct(*map(self.copy_value, arguments)))
        if state is not None and hasattr(type(duplicate), "__setstate__"):
            duplicate.__setstate__(self.copy_value(state))
        elif state is not None:
            for attributes in state if isinstance(state, tuple) else [state]:
                for name, item in (attributes or {}).items():
                    object.__setattr__(duplicate, name, self.copy_value(item))
        for item in items or ():
            duplicate.append(self.copy_value(item))
        for key, item in pairs or ():
            duplicate[self.copy_value(key)] = self.copy_value(item)
        return duplicate


def is_immutable(value: Any) -> bool:
    """Return whether `value` is a scalar or a flat tuple of scalars."""
    cls = type(value)
    return cls in IMMUTABLE_TYPES or (cls is tuple and IMMUTABLE_TYPES.issuperset(map(type, value)))


def is_shared(value: Any) -> bool:
    """Return whether a copy of an env refers to `value` itself."""
    if isinstance(value, MethodType | BuiltinMethodType):
        return isinstance(value.__self__, ModuleType | None)
    if isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
        return value.closed or value.writable()  # A read would move the original's position.
    # The write guard lets a database connection read, and blocks its writes.
    connection_type = getattr(sys.modules.get("sqlite3"), "Connection", ())
    return isinstance(value, (*SHARED_TYPES, connection_type))


@lru_cache(maxsize=1024)
def has_python_layout(cls: type) -> bool:
    """Return whether the instances of `cls` hold nothing but their `__dict__` and slots."""
    return all(
        isinstance(vars(base).get("__new__"), staticmethod | None)
        and ("__slots__" in vars(base) or base.__dictoffset__ != 0)
        and not base.__flags__ & _IMMUTABLE_TYPE_FLAG
        for base in cls.__mro__[:-1]
        if base is not Generic
    )


def reduce_value(value: object) -> Any:
    """Return `value.__reduce_ex__`, also for `itertools.count`, which has no pickle support."""
    if type(value) is itertools.count:
        return itertools.count, ast.literal_eval(repr(value)[len("count") : -1] + ",)")
    return value.__reduce_ex__(_PICKLE_PROTOCOL)


@lru_cache(maxsize=256)
def _remove_finalizer(cls: type) -> type:
    """Return a subclass with an empty `__del__`: a copy must not close what it shares."""
    members = {"__del__": lambda self: None, "__module__": cls.__module__, "__slots__": ()}
    return new_class(cls.__name__, (cls,), exec_body=lambda namespace: namespace.update(members))
