"""`solve` on our own worlds and on Gymnasium's."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

import agents
from benchmarks import peers
from benchmarks.comparison import COLUMNS, compare_with_peers  # noqa: F401
from benchmarks.models import generate_maze, get_map_rows, make_lake
from benchmarks.timing import Row


def _compare_discounted(
    description: str, env: Any, gamma: float, includes_mdpsolver: bool = False
) -> Row:
    mdp = agents.MDP.from_env(env)
    peer_calls = {"QuantEcon": peers.prepare_quantecon(mdp, gamma)}
    if includes_mdpsolver:
        peer_calls["mdpsolver"] = peers.prepare_mdpsolver(mdp, gamma)
    return compare_with_peers(f"{description}, γ = {gamma}", env, gamma, peer_calls)


def generate_rows() -> Iterator[Row]:
    yield _compare_discounted("300² lake", make_lake(300), 0.99, includes_mdpsolver=True)
    yield _compare_discounted(
        "300² lake, 1/3 moves, 2% holes, goal reward only",
        make_lake(300, 0.02, 1 / 3, (1, 0, 0)),
        0.999,
    )
    yield _compare_discounted(
        "1000² lake, step −.001", make_lake(1000, rewards=(1, -1, -0.001)), 0.999
    )
    yield _compare_discounted("32² lake", make_lake(32), 0.99, includes_mdpsolver=True)
    yield _compare_discounted("64² lake", make_lake(64, map_seed=1), 0.99)
    yield _compare_discounted(
        "299² maze", gym.make("CustomGrid-v0", desc=generate_maze(150), noise=0.2), 0.999
    )
    yield _compare_discounted(
        "walk of 100,000 states", gym.make("SlipperyWalkFive-v0", n_states=100_000), 0.999
    )
    for name, gamma in (("Taxi-v4", 0.99), ("JacksCarRental-v0", 0.9), ("FrozenLake-v1", 0.99)):
        mdp = agents.MDP.from_env(gym.make(name))
        yield compare_with_peers(
            f"{name}, as an `MDP`, γ = {gamma}",
            mdp,
            gamma,
            peers.prepare_quantecon_methods(mdp, gamma),
        )

    for description, env, query in (
        ("probability of the goal, 5% holes", make_lake(300, rewards=(1, 0, 0)), "Pmax"),
        ("probability of the goal, 3% holes", make_lake(300, 0.03, rewards=(1, 0, 0)), "Pmax"),
        ("shortest path, no holes", make_lake(300, 0, rewards=(-1, -1, -1)), "Rmin"),
    ):
        mdp = agents.MDP.from_env(env)
        peer_call = peers.prepare_storm(mdp, query, mdp.n_states - 1, np.ones(mdp.rewards.size))
        yield compare_with_peers(f"300² lake, {description}, γ = 1", env, 1, {"Storm": peer_call})

    peer = gym.make(
        "FrozenLake-v1",
        desc=get_map_rows(make_lake(300)),
        success_rate=0.8,
        reward_schedule=(1, -1, -0.01),
    )
    peer_calls = {"bettermdptools": peers.prepare_bettermdptools(peer.unwrapped.P, 0.99)}
    yield compare_with_peers("Gymnasium's 300² lake, γ = 0.99", peer, 0.99, peer_calls)
