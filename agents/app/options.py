"""Parsing of `--option NAME=VALUE`."""

import argparse
import ast
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Real
from typing import NamedTuple

from gridworlds.table.introspection import get_signature
from gridworlds.table.text import NUMBER

_PAIR = r"(.[^:=,]*)[:=]([^:=,]+)(?:,|$)"
_KEYWORD_VALUES = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("none", "null"), None),
}


class Option(NamedTuple):
    """One `--option NAME=VALUE`: its name, its parsed value, and the value as typed."""

    name: str
    value: object
    text: str


def read_option(argument: str) -> Option:
    """Parse `NAME=VALUE`."""
    name, equals, text = (part.strip() for part in argument.partition("="))
    if not (name and equals and text):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {argument!r}")
    if name == "legend" and not text.startswith("{"):
        return Option(name, _parse_legend(argument.partition("=")[2]), text)
    return Option(name.replace("-", "_"), _parse_value(text), text)


def _parse_legend(text: str) -> dict[str, str | float]:
    """Parse pairs such as `E:G,1:#`, a syntax that needs no shell quoting."""
    if not re.fullmatch(f"(?:{_PAIR})+", text):
        raise argparse.ArgumentTypeError(f"expected a legend such as E:G,1:#, not {text!r}")
    pairs = re.findall(_PAIR, text)
    return {
        cell: float(meaning) if NUMBER.fullmatch(meaning.strip()) else meaning
        for cell, meaning in pairs
    }


def _parse_value(text: str) -> object:
    """Parse a keyword, a Python literal or a fraction; otherwise return `text` itself."""
    if text.lower() in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text.lower()]
    with suppress(ValueError, TypeError, SyntaxError, RecursionError):
        return ast.literal_eval(text)
    with suppress(ValueError, ZeroDivisionError):
        numerator, denominator = text.split("/")
        return float(numerator) / float(denominator)
    return text


def get_parameter_defaults(factory: Callable[..., object]) -> dict[str, object]:
    """Return the default value of each optional parameter of `factory`."""
    parameters = get_signature(factory).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def check_option_types(options: Mapping[str, object], defaults: Mapping[str, object]) -> None:
    """Check `options` against the types of `defaults`: Gymnasium would read `flase` as true."""
    for name, value in options.items():
        default = defaults.get(name)
        if isinstance(default, bool) and value not in (True, False):
            raise ValueError(f"{name} must be true or false, not {value!r}")
        if isinstance(default, float) and not isinstance(value, Real | None):
            raise ValueError(f"{name} must be a number, not {value!r}")
