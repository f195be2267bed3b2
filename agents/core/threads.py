"""A thread pool that partitions the rows of a large computation among the CPU cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

ENTRIES_PER_THREAD = 150_000
"""Processing fewer matrix entries takes no longer than waking a thread."""
MAX_THREADS = min(os.process_cpu_count() or 1, 4)
"""More threads would be limited by memory bandwidth."""


def partition_rows(row_offsets: NDArray[np.integer]) -> list[tuple[int, int]]:
    """Return a (start, stop) range of rows for each thread, with equal numbers of entries."""
    entry_count, row_count = int(row_offsets[-1]), len(row_offsets) - 1
    thread_count = min(entry_count // ENTRIES_PER_THREAD, MAX_THREADS)
    boundaries = [
        int(row_offsets.searchsorted(row_offsets.dtype.type(entry_count * k // thread_count)))
        for k in range(1, thread_count)
    ]
    return list(pairwise([0, *boundaries, row_count]))


def map_in_threads[Result](
    function: Callable[..., Result], partitions: Sequence[object], *arguments: object
) -> list[Result]:
    """Return `function(*arguments, partition)` for each partition, computed concurrently."""
    if len(partitions) == 1:
        return [function(*arguments, partitions[0])]
    pool = _get_pool(os.getpid())
    futures = [pool.submit(function, *arguments, partition) for partition in partitions[1:]]
    return [function(*arguments, partitions[0]), *(future.result() for future in futures)]


def run_concurrently[First, Second](
    first: Callable[[], First], second: Callable[[], Second], entry_count: int
) -> tuple[First, Second]:
    """Call two functions that process `entry_count` entries each.

    `second` runs in the pool, so it must not wait for the pool itself.
    """
    if entry_count < ENTRIES_PER_THREAD or MAX_THREADS == 1:
        return first(), second()
    future = _get_pool(os.getpid()).submit(second)
    return first(), future.result()


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return the pool of this process. A forked process does not inherit its parent's threads."""
    return ThreadPoolExecutor(max(MAX_THREADS - 1, 1))
