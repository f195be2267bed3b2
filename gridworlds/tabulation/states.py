"""The key of an env's current state: its observation or `state(env)`, and any hidden variables."""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, is_dataclass
from enum import Enum
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import gymnasium as gym
import numpy as np

from gridworlds.table.keys import MAX_TUPLE_ARRAY_SIZE, Record, make_key
from gridworlds.table.probing.copier import (
    IMMUTABLE_TYPES,
    SHARED_TYPES,
    Placeholder,
    has_python_layout,
)
from gridworlds.table.probing.draws import DrawError, RandomValue, require_concrete
from gridworlds.table.probing.nodes import RestoreError, inspect_value
from gridworlds.table.probing.references import UNSET, Reference, list_slots
from gridworlds.table.types import Env, Observation
from gridworlds.table.wrappers.layers import is_passive, list_layers

_MAX_FINGERPRINT_LENGTH = 256  # A longer list is treated as a log.
_LOG_TAIL_LENGTH = 4
_EXACT_TYPES = frozenset({int, bool, str, bytes, type(None)})
_SEQUENCE_TYPES = list, tuple, deque
_ENV_TYPES = gym.Env, gym.Space


@dataclass(frozen=True)
class HiddenVariable:
    """A variable of an env, or a member of one. It can be read in the env and in its copies.

    Attributes:
        root: The index of the layer that holds the variable, not counting passive wrappers, or
            the reference to a global, a closure variable or a class attribute.
        path: The attribute names and dict keys that lead from `root` to the value.
        label: The name in messages and in state labels.
    """

    root: int | Reference
    path: tuple[str, ...]
    label: str

    def find_reference(self, layers: Sequence[Env]) -> Reference:
        """Return the reference to this variable in the env that has `layers`."""
        if isinstance(self.root, Reference):
            reference, path = self.root, self.path
        else:
            reference, path = Reference(layers[self.root], self.path[0]), self.path[1:]
        for name in path:
            reference = Reference(reference.get_value(), name)
        return reference


@dataclass(frozen=True)
class StateReader:
    """Computes state keys.

    Attributes:
        function: The user's `state`, or None to use the observation.
        hidden: The variables that are appended to the observation.
    """

    function: Callable[[Env], object] | None = None
    hidden: tuple[HiddenVariable, ...] = ()

    def read_state(self, env: Env, layers: Sequence[Env], observation: Observation) -> Hashable:
        """Return the key of the state of `env`, which has just returned `observation`."""
        key = make_state_key(observation if self.function is None else self.function(env))
        if not self.hidden:
            return key
        values = (variable.find_reference(layers).get_value() for variable in self.hidden)
        record = Record((key, *(freeze_value(value) for value in values)))
        record._fields = ("observation", *(variable.label for variable in self.hidden))
        return record

    def strip_hidden(self, state: Any) -> Hashable:
        """Return the key of `state` without its hidden variables."""
        return state[0] if self.hidden else state


def list_active_layers(env: Env) -> list[Env]:
    """Return the layers of `env` that a copy of it has: all but the passive wrappers."""
    *wrappers, base_env = list_layers(env)
    return [*(wrapper for wrapper in wrappers if not is_passive(wrapper)), base_env]


def make_state_key(value: object) -> Hashable:
    """Return `make_key(value)`. An object that compares by identity is keyed by its attributes."""
    if type(value) is int:
        return value
    value = require_concrete(value)
    try:
        return make_key(value)
    except DrawError:
        raise
    except ValueError:
        return freeze_value(value)


def freeze_value(value: object) -> Hashable:
    """Return a hashable copy of any value, which is equal in equal copies of an env.

    An object becomes a digest of its attributes, and an undetermined draw becomes "<random>".
    """
    return _Freezer(is_exact=True).freeze(value)


def compute_fingerprint(value: object, constants: Collection[int]) -> int:
    """Return a hash of `value` that skips the objects with ids in `constants` and most of a log."""
    if type(value) is int:
        return value  # hash(-1) equals hash(-2).
    return hash(_Freezer(is_exact=False, constants=constants).freeze(value))


class _Freezer:
    def __init__(self, is_exact: bool, constants: Collection[int] = ()) -> None:
        self._is_exact, self._constants = is_exact, constants
        self._ancestors: set[int] = set()

    def freeze(self, value: Any) -> Any:
        cls: Any = type(value)
        if cls in _EXACT_TYPES:
            return value
        if cls in IMMUTABLE_TYPES:
            if cls is object or value != value:
                return None if value is UNSET else cls.__name__ if cls is object else "nan"
            return value.item() if isinstance(value, np.generic) else value
        if cls is RandomValue:
            return value.get_key()
        if not self._is_exact and is_plain_class(cls):  # The common case of a flat object is fast.
            if _EXACT_TYPES.issuperset(map(type, members := vars(value).values())):
                return cls, *members
        elif cls is tuple and _EXACT_TYPES.issuperset(map(type, value)):
            return value
        if (key := id(value)) in self._ancestors or key in self._constants:
            return None
        self._ancestors.add(key)
        frozen = self._freeze_members(value)
        self._ancestors.discard(key)
        return frozen

    def _freeze_members(self, value: Any) -> Hashable:
        freeze = self.freeze
        cls: Any = type(value)
        if isinstance(value, _SEQUENCE_TYPES):
            if type(value) is list and len(value) > _MAX_FINGERPRINT_LENGTH and not self._is_exact:
                return len(value), *map(freeze, value[-_LOG_TAIL_LENGTH:])
            return tuple(map(freeze, value))
        if isinstance(value, np.ndarray):
            if value.dtype == object or (self._is_exact and value.size <= MAX_TUPLE_ARRAY_SIZE):
                return freeze(value.tolist())
            return make_key(value) if self._is_exact else value.tobytes()
        if isinstance(value, dict):
            return frozenset(zip(map(freeze, value), map(freeze, value.values()), strict=True))
        if isinstance(value, set | frozenset):
            return frozenset(map(freeze, value))
        if is_plain_class(cls) and not (self._is_exact or issubclass(cls, gym.Env)):
            return cls, *map(freeze, vars(value).values())
        node, members = (None, ()) if issubclass(cls, _ENV_TYPES) else inspect_value(value)
        if node is None and not members:  # An env, a generator, a function or an enum member.
            if isinstance(value, Enum) or callable(value):
                return str(value) if isinstance(value, Enum) else getattr(value, "__name__", None)
            return None
        try:
            frozen = freeze([None if node is None else node.read_contents(), *members])
        except RestoreError:
            return cls.__name__
        if not self._is_exact:
            return frozen
        digest = blake2b(_serialize_key(frozen).encode(), digest_size=10).hexdigest()
        return f"<{cls.__name__} {digest}>"


def _serialize_key(key: object) -> str:
    if isinstance(key, frozenset):
        return str(sorted(map(_serialize_key, key)))
    if isinstance(key, tuple):
        return f"({','.join(map(_serialize_key, key))})"
    return key.hex() if isinstance(key, bytes) else repr(key)


@lru_cache(maxsize=1024)
def is_plain_class(cls: type) -> bool:
    """Return whether the instances of `cls` are data that is held entirely in their `__dict__`."""
    return (
        has_python_layout(cls)
        and cls.__dictoffset__ != 0
        and not list_slots(cls)
        and not issubclass(cls, (*SHARED_TYPES, gym.Space, Placeholder, RandomValue))
    )


def format_state(state: object) -> str:
    """Return `state` for a message, with its long components shortened."""
    if isinstance(state, tuple) and (type(state) is tuple or hasattr(state, "_fields")):
        names = [f"{name}=" for name in getattr(state, "_fields", ())] or [""] * len(state)
        components = [name + format_state(part) for name, part in zip(names, state, strict=True)]
        if len(components) > MAX_TUPLE_ARRAY_SIZE:
            components[MAX_TUPLE_ARRAY_SIZE:] = ["..."]
        return f"({', '.join(components)})"
    text = repr(state)
    return text if len(text) <= 60 or is_dataclass(state) else f"{text[:20]}..."
