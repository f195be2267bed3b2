"""Converts a learner's keys of dict observations to the records that label a model's states."""

from collections.abc import Hashable, Sequence
from typing import Any

from gridworlds.table.keys import make_key
from gridworlds.table.names import ObservedLabels


def convert_dict_keys(keys: Sequence[Hashable]) -> Sequence[Hashable]:
    """Return `keys` with each tuple of (name, value) pairs replaced by a `Record`."""
    keys = keys.labels if isinstance(keys, ObservedLabels) else keys
    if len(keys) == 0 or not _is_dict_key(keys[0]):
        return keys
    return tuple(make_key(_restore_dicts(key)) for key in keys)


def _is_dict_key(key: object) -> bool:
    return (
        type(key) is tuple
        and len(key) > 0
        and all(type(item) is tuple and len(item) == 2 and type(item[0]) is str for item in key)
    )


def _restore_dicts(key: Any) -> object:
    return {name: _restore_dicts(value) for name, value in key} if _is_dict_key(key) else key
