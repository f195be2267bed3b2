"""A clock that omits the time spent importing numba, compiling kernels and loading them."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from time import perf_counter

_lock = Lock()
_pause_count = 0
# The total duration of completed pauses, and the start time of the current one. They form one
# tuple so that `get_time` reads a consistent pair without the lock.
_pauses: tuple[float, float | None] = (0.0, None)


def get_time() -> float:
    """Return `time.perf_counter()` minus all the seconds spent waiting for the compiler."""
    paused_seconds, paused_at = _pauses
    return (perf_counter() if paused_at is None else paused_at) - paused_seconds


@contextmanager
def pause_clock() -> Iterator[None]:
    """Stop `get_time` within the block. Overlapping pauses, from any thread, count once."""
    global _pause_count, _pauses
    with _lock:
        _pause_count += 1
        if _pause_count == 1:
            _pauses = (_pauses[0], perf_counter())
    try:
        yield
    finally:
        with _lock:
            _pause_count -= 1
            if _pause_count == 0:
                _pauses = (perf_counter() - get_time(), None)
