"""Time a call, and format a comparison."""

import gc
import os
import statistics
from collections.abc import Callable
from operator import itemgetter
from time import perf_counter
from typing import Any

COMPARISON = ("Work", "Ours", "Peers", "Ratio")
BUDGET_SECONDS = float(os.environ.get("BENCHMARK_SECONDS", 1))
"""The time spent on the repetitions of one call."""
MAX_REPEATS = 100
ROUND_COUNT, MAX_REPEATED_SECONDS = 3, 0.5
"""The rounds of `time_alternately`. A call that takes longer than this gets only the first."""

type Row = tuple[str, ...]


def time_call(call: Callable[[], Any]) -> tuple[float, Any]:
    """The median time and the last result. The first call is a warm-up, unless it is very long."""
    gc.collect()
    times: list[float] = []
    for _ in range(1 + MAX_REPEATS):
        started = perf_counter()
        result = call()
        times.append(perf_counter() - started)
        if times[0] > 3 or sum(times[1:]) > BUDGET_SECONDS:
            break
    return statistics.median(times[1:] or times), result


def time_alternately(*calls: Callable[[], Any]) -> list[tuple[float, Any]]:
    """Return each call's fastest `time_call` of several rounds, as the host's load varies."""
    results = [time_call(call) for call in calls]
    for _ in range(ROUND_COUNT - 1):
        for index, call in enumerate(calls):
            if results[index][0] < MAX_REPEATED_SECONDS:
                results[index] = min(results[index], time_call(call), key=itemgetter(0))
    return results


def format_duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if seconds >= 0.9995 * size or unit == "ns":
            return f"{seconds / size:.3g} {unit}"
    raise AssertionError


def format_ratio(factor: float) -> str:
    return f"{factor:.{1 if factor >= 0.1 else 2}f}×"


def format_times(times: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {format_duration(times[name])}" for name in sorted(times, key=times.__getitem__)
    )


def build_comparison_row(description: str, ours: float, peers: dict[str, float]) -> Row:
    """The ratio is to the fastest peer."""
    return (
        description,
        format_duration(ours),
        format_times(peers),
        format_ratio(min(peers.values()) / ours),
    )
