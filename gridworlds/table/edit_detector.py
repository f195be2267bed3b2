"""Detection of edits to `P`, including those made through references to its rows."""

from collections.abc import Iterable, Mapping
from copy import copy

import numpy as np
from numpy.typing import NDArray


class EditDetector:
    """A copy of the rows that `P` stores. A `LazyP` stores only the rows that were accessed."""

    def __init__(self, P: Iterable[object]) -> None:
        self._P = P
        self._rows = {state: _copy_level(row) for state, row in dict.items(_get_stored_rows(P))}

    def is_unchanged(self, P: Iterable[object], states: NDArray[np.int64]) -> bool:
        """Return whether `P` equals the copy, in all stored rows or else in those of `states`."""
        if P is not self._P:
            return False
        rows, saved_rows = _get_stored_rows(P), self._rows
        try:
            if len(saved_rows) <= len(states):
                return dict.__eq__(rows, saved_rows)
            return all(
                dict.get(rows, state) == saved_rows.get(state) for state in set(states.tolist())
            )
        except ValueError:  # An edit inserted an array, whose `==` is not a bool.
            return False


def _get_stored_rows(P: Iterable[object]) -> dict[int, object]:
    if isinstance(P, dict):
        return P
    return dict(P if isinstance(P, Mapping) else enumerate(P))


def _copy_level(level: object) -> object:
    """Return a deep copy that shares tuples, so that they compare by identity."""
    if isinstance(level, list):
        return [item if type(item) is tuple else _copy_level(item) for item in level]
    if isinstance(level, Mapping):
        return {key: _copy_level(item) for key, item in level.items()}
    return copy(level)
