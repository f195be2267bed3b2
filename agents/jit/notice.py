"""Tell an interactive user why a call is waiting for the compiler."""

import sys
from math import inf
from time import perf_counter

NOTICE_SECONDS = 2.0
MESSAGE = "Compiling with numba. The result is cached, so later runs start faster."


class CompilationNotice:
    """Prints `MESSAGE` once for each series of compilations that exceeds `NOTICE_SECONDS`.

    One call may compile several kernels. Compilations less than `NOTICE_SECONDS` apart form
    one series.
    """

    def __init__(self) -> None:
        self._started_at, self._updated_at, self._is_printed = 0.0, -inf, False

    def update(self) -> None:
        """Record that the compiler is running now, and print the message if it is due."""
        now = perf_counter()
        if now - self._updated_at > NOTICE_SECONDS:
            self._started_at, self._is_printed = now, False
        self._updated_at = now
        if now - self._started_at > NOTICE_SECONDS and not self._is_printed:
            self._is_printed = True
            if sys.stderr and ("ipykernel" in sys.modules or sys.stderr.isatty()):
                print(MESSAGE, file=sys.stderr, flush=True)
