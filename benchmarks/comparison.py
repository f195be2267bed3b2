"""Time one of our planners and its peers on one model, at an absolute accuracy of 1e-6."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

import agents
from benchmarks import peers
from benchmarks.timing import Row, format_duration, format_ratio, format_times, time_alternately
from gridworlds.table.cache import TABLE_CACHE

COLUMNS = ("Work", "Ours, first call", "Peers", "Ratio", "Ours, repeated", "Ratio")


def compare_with_peers(
    description: str,
    env: Any,
    gamma: float,
    peer_calls: dict[str, peers.Planner],
    planner: Callable[..., agents.Solution] = agents.solve,
) -> Row:
    tol = compute_tolerance(env, gamma)
    repeatable = {name: call for name, call in peer_calls.items() if name != "mdpsolver"}
    (ours, solution), (first, _), *results = time_alternately(
        lambda: planner(env, gamma, tol),
        lambda: planner(clear_caches(env), gamma, tol),
        *repeatable.values(),
    )
    assert solution.error_bound <= peers.ACCURACY
    peer_results, times = dict(zip(repeatable, results, strict=True)), {}
    for name, peer_call in peer_calls.items():
        seconds, values = peer_results.get(name) or _time_once(peer_call)
        error = np.abs(values - solution.values).max()
        times[name if error <= 2 * peers.ACCURACY else f"{name} (off by {error:.0e})"] = seconds
    best = min(times.values())
    ratios = format_ratio(best / first), format_duration(ours), format_ratio(best / ours)
    return description, format_duration(first), format_times(times), *ratios


def compute_tolerance(env: Any, gamma: float) -> float:
    """Return the relative `tol` that guarantees the absolute accuracy of the comparison."""
    return peers.ACCURACY / max(1, np.abs(agents.solve(env, gamma, 1e-6).values).max()) / 1.001


def clear_caches(env: Any) -> Any:
    """Return the model with no cached analysis, as for a first call."""
    for cache in TABLE_CACHE.values():
        # The other entries are facts that `from_arrays` recorded while it read the table.
        for key in [*filter(callable, cache)]:
            del cache[key]
    return agents.MDP.from_world(env) if isinstance(env, agents.MDP) else env


def _time_once(call: peers.Planner) -> tuple[float, Any]:
    started = perf_counter()
    result = call()
    return perf_counter() - started, result
