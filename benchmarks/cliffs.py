"""Similar inputs, which should take similar times."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym

import agents
from benchmarks import families
from benchmarks.comparison import clear_caches
from benchmarks.models import get_map_rows, make_lake
from benchmarks.timing import Row, format_duration, time_call

COLUMNS = ("Work", "Time", "Against", "Time", "Factor")


def _compare_calls(
    description: str, call: Callable[[], Any], other: str, reference: Callable[[], Any]
) -> Row:
    seconds, baseline = time_call(call)[0], time_call(reference)[0]
    return (
        description,
        format_duration(seconds),
        other,
        format_duration(baseline),
        f"{seconds / baseline:.1f}",
    )


def generate_rows() -> Iterator[Row]:
    for size, holes in ((300, 0.15), (500, 0.1)):
        solve = partial(agents.solve, make_lake(size, holes, rewards=(1, 0, 0)))
        description = f"{size}² lake, {holes:.0%} holes, γ = 1"
        yield _compare_calls(description, partial(solve, 1), "γ = .999", partial(solve, 0.999))

    solve = partial(agents.solve, agents.MDP.from_arrays(*families.build_mountain_car(250)))
    yield _compare_calls(
        "mountain car, 250², γ = 1", partial(solve, 1), "γ = .995", partial(solve, 0.995)
    )

    env = make_lake(200, rewards=(1, 0, 0))
    best = agents.solve(env, 1)
    evaluate = partial(agents.policy_evaluation, env, gamma=1)
    description = "`policy_evaluation` of `q.argmax(1)`, 200² lake, γ = 1"
    yield _compare_calls(
        description, partial(evaluate, best.q.argmax(1)), "of `policy`", partial(evaluate, best)
    )

    named, numbered = (
        partial(agents.solve, families.build_road_network(5000, names)) for names in (True, False)
    )
    yield _compare_calls(
        "5,000 crossroads, actions named for their destination", named, "numbered", numbered
    )

    env = make_lake(300)
    best = agents.solve(env)
    assess = partial(agents.assess, env, best)
    yield _compare_calls(
        "making and showing an assessment, 300² lake",
        lambda: repr(assess()),
        "`solve`",
        partial(agents.solve, env),
    )

    peer = gym.make(
        "FrozenLake-v1", desc=get_map_rows(env), success_rate=0.8, reward_schedule=(1, -1, -0.01)
    )
    arrays, ours = agents.MDP.from_env(env).to_arrays(), lambda: agents.solve(clear_caches(env))
    for description, call in {
        "Gymnasium's env": partial(agents.solve, peer),
        "a dict": partial(agents.solve, peer.unwrapped.P, 0.99),
        "arrays": lambda: agents.solve(agents.MDP.from_arrays(*arrays), 0.99),
    }.items():
        yield _compare_calls(
            f"reading and solving a 300² lake, from {description}", call, "from our env", ours
        )
