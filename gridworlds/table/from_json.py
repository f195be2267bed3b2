"""Recovery of a table's keys after JSON, which turns keys into strings and tuples into lists."""

import json
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import takewhile
from typing import Any

from gridworlds.table.names import Names


def has_json_keys(P: object) -> bool:
    """Return whether `P` has a next state such as 3 whose row has the key "3"."""
    if type(P) is not dict or type(next(iter(P), None)) is not str:
        return False
    return any(
        type(next_state) in (int, float, list) and json.dumps(next_state, default=str) in P
        for _, next_state, _, _ in takewhile(_is_entry, _iterate_entries(P))
    )


def restore_table_keys(P: object) -> object:
    """Return `P` with its original keys if it has only JSON types, or else `P` itself."""
    if not all(map(_is_entry, _iterate_entries(P))):
        return P
    # JSON preserves the type of a next state, so next states show which keys were not strings.
    string_states = {
        next_state for _, next_state, _, _ in _iterate_entries(P) if isinstance(next_state, str)
    }
    has_other_states = not all(
        isinstance(next_state, str) for _, next_state, _, _ in _iterate_entries(P)
    )
    return {
        _parse_key(state) if has_other_states and state not in string_states else state: {
            _parse_key(action): [
                (p, _convert_lists_to_tuples(next_state), reward, terminated)
                for p, next_state, reward, terminated in entries
            ]
            for action, entries in _get_items(row)
        }
        for state, row in _get_items(P)
    }


def restore_state_keys(value: object, states: Names) -> object:
    """Restore the original keys in a state, a list of states or a dict keyed by state."""
    if isinstance(value, Mapping):
        return {_parse_key(s) if states.find(s) is None else s: item for s, item in value.items()}
    if type(value) is not list:
        return value
    names = [*map(_convert_lists_to_tuples, value)]
    return names if states.find(tuple(names)) is None else tuple(names)


def _iterate_entries(P: object) -> Iterator[Any]:
    for _, row in _get_items(P):
        for _, entries in _get_items(row):
            yield from entries if type(entries) is list else [None]


def _is_entry(entry: object) -> bool:
    return type(entry) is list and len(entry) == 4


def _get_items(level: object) -> Iterable[tuple[str | int, Any]]:
    """Return the items of a JSON object or array. Any other value gives one invalid item."""
    if type(level) is dict and all(type(key) is str for key in level):
        return level.items()
    return enumerate(level if type(level) is list else [None])


def _parse_key(key: Hashable) -> Hashable:
    if not isinstance(key, str):
        return key
    try:
        value = json.loads(key)
    except ValueError:
        return key
    return (
        key
        if isinstance(value, str | dict) or json.dumps(value) != key
        else _convert_lists_to_tuples(value)
    )


def _convert_lists_to_tuples(value: object) -> Hashable:
    return tuple(map(_convert_lists_to_tuples, value)) if type(value) is list else value
