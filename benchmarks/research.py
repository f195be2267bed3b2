"""Average reward, many rewards on one model, and soft values and occupancy at scale."""

import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
from scipy import sparse

import agents
from benchmarks.families import build_random_sparse
from benchmarks.models import make_lake
from benchmarks.peers import ACCURACY
from benchmarks.timing import COMPARISON, Row, build_comparison_row, format_duration, time_call

COLUMNS = COMPARISON
REWARD_COUNT = 1000

type Gain = Callable[[], float]


def build_queue(size: int) -> agents.MDP:
    """A job arrives with probability .3. The cost grows with the service rate and the length."""
    matrices = []
    for service in (0.2, 0.3, 0.45):
        up, down = np.full(size - 1, 0.3), np.full(size - 1, service)
        stay = 1 - np.append(up, 0) - np.append(0, down)
        matrices.append(sparse.diags_array([down, stay, up], offsets=[-1, 0, 1], format="csr"))
    return agents.MDP.from_arrays(matrices, -0.1 * np.arange(size)[:, None] - np.array([0, 2, 8]))


def _prepare_pymdptoolbox(mdp: agents.MDP) -> Gain:
    """Return a single-use call. Its model validation, not timed, makes each matrix dense."""
    from mdptoolbox import mdp as toolbox
    from mdptoolbox import util

    with mock.patch.object(util, "check"):
        problem = toolbox.RelativeValueIteration(*mdp.to_arrays(sparse=True), ACCURACY, 10**7)
    return lambda: problem.run() or problem.average_reward


def _prepare_mdpsolver(mdp: agents.MDP) -> Gain:
    """Return a single-use call. It gives no gain, so one backup of its values is added."""
    from mdpsolver import model

    transitions, problem = mdp.transitions, model()
    transitions.sum_duplicates()

    def nest_rows(entries: Any) -> list[Any]:
        rows = [row.tolist() for row in np.split(entries, transitions.indptr[1:-1])]
        return [rows[first : first + mdp.n_actions] for first in range(0, len(rows), mdp.n_actions)]

    problem.mdp(
        rewards=mdp.rewards.tolist(),
        tranMatProbs=nest_rows(transitions.data),
        tranMatColumns=nest_rows(transitions.indices),
    )
    first = transitions[: mdp.n_actions].toarray()

    def gain() -> float:
        problem.solve(tolerance=ACCURACY, criterion="average")
        values = np.array(problem.getValueVector())
        return (mdp.rewards[0] + first @ values).max() - values[0]

    return gain


def _time_new_instances(
    prepare: Callable[[agents.MDP], Gain], mdp: agents.MDP
) -> tuple[float, float]:
    """The median time of a few runs, each on a problem of its own, and the gain."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1:
        call = prepare(mdp)
        started = perf_counter()
        gain = call()
        times.append(perf_counter() - started)
    return float(np.median(times)), gain


def _compare_average_reward(description: str, mdp: agents.MDP) -> Row:
    """The peers give relative values with no bound, so our proven bias is timed separately."""
    expected = agents.average_reward(mdp).gain[0]
    tol = ACCURACY / max(1, abs(expected))
    ours, result = time_call(lambda: agents.average_reward(mdp, tol=tol))
    with_bias, _ = time_call(lambda: agents.average_reward(mdp, tol=tol).bias)
    assert np.abs(result.gain - expected).max() <= ACCURACY
    times = {}
    for name, prepare in (
        ("mdpsolver", _prepare_mdpsolver),
        ("pymdptoolbox", _prepare_pymdptoolbox),
    ):
        seconds, gain = _time_new_instances(prepare, mdp)
        error = abs(gain - expected)
        times[name if error <= 1.01 * ACCURACY else f"{name} (off by {error:.0e})"] = seconds
    return build_comparison_row(
        f"`average_reward`, {description} ({format_duration(with_bias)} with `bias`)", ours, times
    )


def _compare_rare_slips(side: int = 100, slip: float = 1e-4, seed: int = 2) -> Row:
    """Time `average_reward` on a grid that mixes very slowly, against a discounted `solve`."""
    rng, states = np.random.default_rng(seed), np.arange(side * side)
    rows, columns = np.divmod(states, side)
    neighbors = np.column_stack(
        [
            (rows + down).clip(0, side - 1) * side + (columns + right).clip(0, side - 1)
            for down, right in ((0, -1), (1, 0), (0, 1), (-1, 0))
        ]
    )
    matrices = [
        sparse.csr_array((np.tile(weights, len(states)), (states.repeat(4), neighbors.ravel())))
        for weights in np.where(np.eye(4), 1 - slip, slip / 3)
    ]
    rewards = rng.normal(size=neighbors.shape) * 10.0 ** rng.integers(-3, 4, neighbors.shape)
    mdp = agents.MDP.from_arrays(matrices, rewards)
    return build_comparison_row(
        f"`average_reward`, {side}² grid with slip {slip:g} and rewards from 1e-3 to 1e3",
        time_call(lambda: agents.average_reward(mdp))[0],
        {"our `solve` at γ = .9999": time_call(lambda: agents.solve(mdp, 0.9999))[0]},
    )


def _compare_reward_batches() -> Iterator[Row]:
    mdp, gamma = agents.MDP.from_env(gym.make("FrozenLake8x8-v1")), 0.95
    rewards = np.random.default_rng(0).random((REWARD_COUNT, mdp.n_states, mdp.n_actions))
    transitions, policy = gamma * mdp.transitions.toarray(), agents.solve(mdp, gamma).policy

    def run_transposed_iteration() -> Any:
        # Actions first and rewards last, so that the maximum runs over whole rows.
        by_action = transitions.reshape(mdp.n_states, mdp.n_actions, -1).transpose(1, 0, 2).copy()
        step_rewards, values = (
            rewards.transpose(2, 1, 0).copy(),
            np.zeros((mdp.n_states, REWARD_COUNT)),
        )
        for _ in range(10_000):
            values, before = (step_rewards + by_action @ values).max(axis=0), values
            if np.abs(values - before).max() <= 1e-8 * (1 - gamma):
                break
        return values.T

    def run_plain_iteration() -> Any:
        values = np.zeros((REWARD_COUNT, mdp.n_states))
        for _ in range(10_000):
            q = rewards + (values @ transitions.T).reshape(rewards.shape)
            values, before = q.max(axis=2), values
            if np.abs(values - before).max() <= 1e-8 * (1 - gamma):
                break
        return values

    def run_batched_solve() -> Any:
        equations = np.eye(mdp.n_states) - transitions[mdp.get_policy_pairs(policy)]
        step_rewards = rewards[:, np.arange(mdp.n_states), policy, None]
        return np.linalg.solve(
            np.broadcast_to(equations, (REWARD_COUNT, *equations.shape)), step_rewards
        )[..., 0]

    for name, one, peer_call, batched in (
        ("solve", lambda m: agents.solve(m, gamma).values, "value iteration", run_plain_iteration),
        (
            "solve",
            lambda m: agents.solve(m, gamma).values,
            "value iteration, transposed for speed",
            run_transposed_iteration,
        ),
        (
            "policy_evaluation",
            lambda m: agents.policy_evaluation(m, policy, gamma),
            "`linalg.solve`",
            run_batched_solve,
        ),
    ):
        ours, values = time_call(
            lambda one=one: [one(mdp.with_rewards(reward)) for reward in rewards]
        )
        peer, expected = time_call(batched)
        assert np.abs(values - expected).max() <= ACCURACY
        description = f"{REWARD_COUNT:,} `with_rewards` and `{name}`, 8×8 lake, γ = {gamma}"
        yield build_comparison_row(description, ours, {f"batched NumPy {peer_call}": peer})


def _run_in_child(call: str, size: int) -> None:
    env = make_lake(size)
    policy = agents.solve(env).policy if "policy" in call else None
    started = perf_counter()
    eval(f"agents.{call}", {"agents": agents, "env": env, "policy": policy, "inf": np.inf})
    seconds, peak = perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(seconds, peak if sys.platform == "darwin" else peak * 1024)


def _measure_in_subprocess(call: str, size: int) -> tuple[float, str]:
    """The time and peak memory of a call, in a process of its own."""
    script = f"from benchmarks.research import _run_in_child; _run_in_child({call!r}, {size})"
    seconds, peak = map(float, subprocess.check_output([sys.executable, "-c", script]).split())
    return seconds, f"{peak / 1e9:.2f} GB"


def _compare_large_models(size: int = 1000) -> Iterator[Row]:
    for peer_call, calls in {
        "value_iteration(env)": [
            "soft_value_iteration(env, 0.001)",
            "soft_value_iteration(env, 1)",
        ],
        "assess(env, policy, horizon=inf)": ["occupancy(env, policy)"],
    }.items():
        peer, their_peak = _measure_in_subprocess(peer_call, size)
        for call in calls:
            ours, peak = _measure_in_subprocess(call, size)
            description = f"`{call}`, {size}×{size} lake ({peak})"
            yield build_comparison_row(description, ours, {f"`{peer_call}` ({their_peak})": peer})


def generate_rows() -> Iterator[Row]:
    # A child process inherits its parent's peak memory, so these run while that is small.
    yield from _compare_large_models()
    yield _compare_average_reward("queue of 100 states", build_queue(100))
    yield _compare_average_reward("queue of 10,000 states", build_queue(10_000))
    for states in (100, 1000, 50_000):
        description = f"random MDP: {states:,} states, 8 actions, 8 successors"
        yield _compare_average_reward(
            description, agents.MDP.from_arrays(*build_random_sparse(states, 8, 8))
        )
    yield _compare_rare_slips()
    yield from _compare_reward_batches()
