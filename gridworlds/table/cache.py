"""A cache for functions of a table, which is immutable."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gridworlds.table.arrays import Table

TABLE_CACHE: WeakKeyDictionary[Table, dict[object, Any]] = WeakKeyDictionary()
"""The cached results of each table. They are stored outside it, so copies and pickles omit them."""


def cache_per_table[Result](compute: Callable[[Table], Result]) -> Callable[[Table], Result]:
    """Cache `compute(table)` for the lifetime of the table. An array result becomes read-only."""

    @wraps(compute)
    def get_cached(table: Table) -> Result:
        cache = TABLE_CACHE.setdefault(table, {})
        if compute not in cache:
            cache[compute] = result = compute(table)
            if isinstance(result, np.ndarray):
                result.setflags(write=False)
        return cache[compute]

    return get_cached
