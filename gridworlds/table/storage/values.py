"""Conversion of labels and observations to and from JSON values, without pickle."""

import enum
import json
import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from gridworlds.table.keys import ArrayDigest, FlatArray, Record
from gridworlds.table.names import Index
from gridworlds.table.storage.classes import (
    Description,
    build_substitute_class,
    describe_class,
    find_imported_class,
    is_named_tuple,
)

MAX_CLASSES = 1000

_JSON_SCALARS = frozenset({type(None), bool, int, str})
_ARRAY_KINDS = "biufcmMSU"
_COLLECTIONS: dict[str, type] = {"list": list, "frozenset": frozenset}
_BYTE_STRINGS: dict[str, type] = {"bytes": bytes, "array_digest": ArrayDigest}
_TEXT_TYPES: dict[str, tuple[type, Callable[[str], object]]] = {
    "float": (float, float),
    "complex": (complex, complex),
    "decimal": (Decimal, Decimal),
    "fraction": (Fraction, lambda text: Fraction(*map(int, text.split("/")))),
    "date": (date, date.fromisoformat),
    "datetime": (datetime, datetime.fromisoformat),
}
_TYPE_NAMES = {cls: name for name, cls in (_COLLECTIONS | _BYTE_STRINGS).items()}
_TYPE_NAMES |= {cls: name for name, (cls, _) in _TEXT_TYPES.items()}


class Encoder:
    """Encodes values, and collects the descriptions of their classes in `classes`."""

    def __init__(self) -> None:
        self.classes: list[Description] = []
        self._class_indices: dict[type, int] = {}

    def encode(self, value: Any) -> Any:
        """Return `value` as JSON data, or raise a ValueError if its type cannot be stored."""
        cls = type(value)
        if cls in _JSON_SCALARS or (cls is float and math.isfinite(value)):
            return value
        if cls is tuple or cls is FlatArray:
            return [*map(self.encode, value)]
        if cls is Index:
            return int(value)
        # A pandas Timestamp is a subclass of datetime.
        if name := _TYPE_NAMES.get(datetime if isinstance(value, datetime) else cls):
            if name in _COLLECTIONS:
                return {"type": name, "values": self.encode(tuple(value))}
            text = b64encode(value).decode() if name in _BYTE_STRINGS else str(value)
            return {"type": name, "text": text}
        if cls in (range, slice):
            limits = self.encode((value.start, value.stop, value.step))
            return {"type": cls.__name__, "values": limits}
        if cls is Record:
            return {"type": "record", "keys": value._fields, "values": self.encode(tuple(value))}
        if isinstance(value, dict):
            keys, values = self.encode(tuple(value)), self.encode(tuple(value.values()))
            return {"type": "dict", "keys": keys, "values": values}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in _ARRAY_KINDS:
            return {
                "type": "array" if isinstance(value, np.ndarray) else "scalar",
                "dtype": value.dtype.str,
                "shape": value.shape,
                "text": b64encode(value.tobytes()).decode(),
            }
        if isinstance(value, enum.Enum):
            values = (value.value if isinstance(value, enum.Flag) else value.name,)
        elif is_named_tuple(cls):
            values = tuple(value)
        elif is_dataclass(cls):
            values = tuple(getattr(value, each.name) for each in fields(cls))
        else:
            raise _build_label_error(value, f"the type {cls.__name__} cannot be stored")
        return {"type": "instance", "class": self._add_class(cls), "values": self.encode(values)}

    def encode_labels(self, labels: Sequence[Hashable]) -> Any:
        """Encode a range or a list of labels, and verify that each is restored as an equal key."""
        if isinstance(labels, range):
            return self.encode(labels)
        encoded = [*map(self.encode, labels)]
        decoder = Decoder(self.classes, use_imported_classes=False)
        for label, data in zip(labels, encoded, strict=True):
            if data is not label and decoder.decode(data) not in {label}:
                raise _build_label_error(label, "it is not compared and hashed by its fields")
        return encoded

    def _add_class(self, cls: Any) -> int:
        if cls not in self._class_indices:
            description = describe_class(cls)
            if issubclass(cls, enum.Enum):
                members = [cls[name] for name in description["fields"]]
                description["values"] = [*map(self._encode_member_value, members)]
            self._class_indices[cls] = len(self.classes)
            self.classes.append(description)
        return self._class_indices[cls]

    def _encode_member_value(self, member: enum.Enum) -> Any:
        try:
            return self.encode(member.value)
        except ValueError:  # A member is identified by its name, so its value is optional.
            return member.name


class Decoder:
    """Decodes the output of an `Encoder` that collected `classes`."""

    def __init__(self, classes: Sequence[Description], use_imported_classes: bool = True) -> None:
        if len(classes) > MAX_CLASSES:
            raise ValueError(f"The labels have more than {MAX_CLASSES:,} classes.")
        self._classes: list[tuple[Any, Description]] = []
        for index, description in enumerate(classes):
            cls = find_imported_class(description) if use_imported_classes else None
            if cls is None:
                # An enum's values can be instances of the classes before it.
                dependencies = classes[:index] if "values" in description else []
                cls = _get_substitute_class(json.dumps([description, dependencies]))
            self._classes.append((cls, description))

    def decode(self, data: Any) -> Any:
        """Return the value that `data` encodes."""
        if type(data) is list:
            return tuple(map(self.decode, data))
        if type(data) is not dict:
            return data
        name = data["type"]
        if name in _TEXT_TYPES:
            return _TEXT_TYPES[name][1](data["text"])
        if name in _BYTE_STRINGS:
            return _BYTE_STRINGS[name](b64decode(data["text"]))
        if name in ("array", "scalar"):
            array = np.frombuffer(b64decode(data["text"]), data["dtype"]).reshape(data["shape"])
            return array.copy() if name == "array" else array[()]
        values = self.decode(data["values"])
        if name == "dict":
            return dict(zip(self.decode(data["keys"]), values, strict=True))
        if name in ("range", "slice"):
            return range(*values) if name == "range" else slice(*values)
        if name == "record":
            record = Record(values)
            record._fields = tuple(data["keys"])
            return record
        if name == "instance":
            return _build_instance(*self._classes[data["class"]], values)
        return _COLLECTIONS[name](values)


def _build_instance(cls: Any, description: Description, values: tuple[Any, ...]) -> object:
    if issubclass(cls, enum.Enum):
        return cls(values[0]) if issubclass(cls, enum.Flag) else cls[values[0]]
    items = dict(zip(description["fields"], values, strict=True))
    if issubclass(cls, tuple):
        return tuple.__new__(cls, values)
    instance = object.__new__(cls)
    for name, value in items.items():
        object.__setattr__(instance, name, value)
    return instance


@lru_cache(MAX_CLASSES)
def _get_substitute_class(text: str) -> type:
    description, dependencies = json.loads(text)
    decoder = Decoder(dependencies, use_imported_classes=False)
    cls = build_substitute_class(description, decoder.decode(description.get("values", [])))
    cls.__reduce_ex__ = _reduce_substitute  # Pickle cannot find a substitute class by its name.
    return cls


def _reduce_substitute(instance: object, protocol: int) -> tuple[object, ...]:
    encoder = Encoder()
    data = encoder.encode(instance)
    return _restore_instance, (encoder.classes, data)


def _restore_instance(classes: Sequence[Description], data: Any) -> object:
    return Decoder(classes).decode(data)


def _build_label_error(value: object, cause: str) -> ValueError:
    return ValueError(
        f"Cannot save {value!r:.100}: {cause}. Use numbers, strings, bytes, None, dates, enums, "
        "or tuples, named tuples, frozen dataclasses and frozensets of these."
    )
