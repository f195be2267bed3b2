"""Equality of the values that envs return."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from gridworlds.table.arrays import Table


def are_equal(first: Any, second: Any) -> bool:
    """Compare numbers, arrays, tables and containers of them. NaN equals NaN."""
    if first is second:
        return True
    if isinstance(first, Table):
        return all(
            are_equal(getattr(first, f.name), getattr(second, f.name)) for f in fields(first)
        )
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        first, second = np.asarray(first), np.asarray(second)
        return first.shape == second.shape and bool(
            ((first == second) | ((first != first) & (second != second))).all()
        )
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(are_equal(first[k], second[k]) for k in first)
    if isinstance(first, tuple | list) and isinstance(second, tuple | list):
        return len(first) == len(second) and all(map(are_equal, first, second, strict=True))
    equal = first == second
    if hasattr(equal, "all"):  # A NumPy scalar or a tensor.
        return bool((equal | ((first != first) & (second != second))).all())
    return bool(equal or (first != first and second != second))
