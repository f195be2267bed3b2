"""The classes of saved labels: named tuples, dataclasses and enums.

Loading imports nothing and calls no constructor. It uses the original class if the process has
already imported it, and else a substitute whose instances equal those of the original.
"""

import enum
import sys
from collections import namedtuple
from collections.abc import Sequence
from dataclasses import field, fields, is_dataclass, make_dataclass
from typing import Any, cast

type Description = dict[str, Any]

MAX_FIELDS = 10_000
_ENUM_MIXINS: dict[str, type] = {"int": int, "str": str, "float": float}


def describe_class(cls: Any) -> Description:
    """Return the name and the field names of a named tuple, dataclass or enum class."""
    description: Description = {"module": cls.__module__, "name": cls.__qualname__}
    if issubclass(cls, enum.Enum):
        mixins = [name for name, mixin in _ENUM_MIXINS.items() if issubclass(cls, mixin)]
        return description | {
            "kind": "flag" if issubclass(cls, enum.Flag) else "enum",
            "fields": [name for name, member in cls.__members__.items() if member.name == name],
            "mixin": mixins[0] if mixins else None,
            "prints_value": issubclass(cls, enum.ReprEnum),
        }
    if issubclass(cls, tuple):
        return description | {"kind": "namedtuple", "fields": list(cls._fields)}
    return description | {
        "kind": "dataclass",
        "fields": [each.name for each in fields(cls)],
        "not_compared": [each.name for each in fields(cls) if not each.compare],
        "not_printed": [each.name for each in fields(cls) if not each.repr],
    }


def is_named_tuple(cls: type) -> bool:
    """Return whether `cls` is a tuple class with named fields."""
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def find_imported_class(description: Description) -> type | None:
    """Return the imported class that matches `description`, or None."""
    cls: Any = sys.modules.get(description["module"])
    for name in description["name"].split("."):
        cls = getattr(cls, "__dict__", {}).get(name)
    if not isinstance(cls, type) or hasattr(cls, "__del__"):
        return None
    if not (is_named_tuple(cls) or is_dataclass(cls) or issubclass(cls, enum.Enum)):
        return None
    return cls if describe_class(cls).items() <= description.items() else None


def build_substitute_class(description: Description, member_values: Sequence[object]) -> Any:
    """Return a class with the name, fields, equality and hash of the described one."""
    name, names = description["name"].rpartition(".")[2], description["fields"]
    if len(names) > MAX_FIELDS or any(each.startswith("__") for each in names):
        raise ValueError(f"the class {name} has too many fields, or one that begins with __")
    result: Any
    match description["kind"]:
        case "namedtuple":
            result = cast(Any, namedtuple)(name, names, rename=True)
        case "dataclass":
            not_compared, not_printed = description["not_compared"], description["not_printed"]
            specifications = [
                (
                    each,
                    object,
                    field(compare=each not in not_compared, repr=each not in not_printed),
                )
                for each in names
            ]
            result = make_dataclass(
                name, specifications, bases=(_Dataclass,), frozen=True, eq=False
            )
        case "enum" | "flag":
            members = list(zip(names, member_values, strict=True))
            result = _build_enum(name, members, description)
        case kind:
            raise ValueError(f"the class {name} has the unknown kind {kind!r}")
    result.__module__, result.__qualname__ = description["module"], description["name"]
    return result


def _build_enum(name: str, members: list[tuple[str, object]], description: Description) -> Any:
    is_flag, mixin = description["kind"] == "flag", description["mixin"]
    base: Any = _Flag if is_flag else _Enum
    if description["prints_value"] and mixin in ("int", "str"):
        base = enum.IntFlag if is_flag else enum.IntEnum if mixin == "int" else enum.StrEnum
        return base(name, members)
    return base(name, members, type=mixin and _ENUM_MIXINS[mixin])


def _have_same_class_name(first: object, second: object) -> bool:
    return type(first).__qualname__ == type(second).__qualname__


def _list_compared_fields(instance: Any) -> list[tuple[str, object]]:
    return [(each.name, getattr(instance, each.name)) for each in fields(instance) if each.compare]


class _Dataclass:
    def __eq__(self, other: object) -> bool:
        if not (is_dataclass(other) and _have_same_class_name(self, other)):
            return NotImplemented
        return _list_compared_fields(self) == _list_compared_fields(other)

    def __hash__(self) -> int:
        return hash(tuple(value for _, value in _list_compared_fields(self)))


class _Enum(enum.Enum):
    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, enum.Enum) and _have_same_class_name(self, other)):
            return NotImplemented
        return self.name == other.name

    def __hash__(self) -> int:
        return hash(self._name_)


class _Flag(_Enum, enum.Flag):
    pass
