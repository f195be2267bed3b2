"""The learners' time per update against bettermdptools', and the overhead of `RecordLearning`."""

import contextlib
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import RecordEpisodeStatistics

import agents
import gridworlds  # noqa: F401
from agents.jit.compiler import force_mode
from agents.learning.learned import Learned
from benchmarks.timing import Row, format_duration, time_call

COLUMNS = ("Work", "Per update", "bettermdptools", "Ratio")
LAKE, EPISODES, PLANNING_STEPS = "FrozenLakeClassic8x8-v0", 2000, 5


class _StepCounter(gym.Wrapper):
    step_count = 0

    def step(self, action: Any) -> Any:
        self.step_count += 1
        return self.env.step(action)


def _time_peer(method: str) -> float:
    """Return the seconds per step, since the two libraries take different numbers of steps."""
    from bettermdptools.algorithms.rl import RL

    def learn(env: gym.Env) -> None:
        getattr(RL(env), method)(n_episodes=EPISODES, seed=0)

    counter = _StepCounter(gym.make(LAKE))
    with contextlib.redirect_stderr(io.StringIO()):
        learn(counter)
        return time_call(partial(learn, gym.make(LAKE)))[0] / counter.step_count


def _measure_learner(
    description: str, call: Callable[[], Learned], peer_seconds: float, updates_per_step: int = 1
) -> Row:
    with force_mode("always"):
        seconds, learned = time_call(call)
    own_seconds = seconds / (updates_per_step * learned.curves.steps.sum())
    return (
        description,
        format_duration(own_seconds),
        format_duration(peer_seconds),
        f"{peer_seconds / own_seconds:.0f}×",
    )


def _run_plain_loop(is_recorded: bool) -> int:
    """Run a textbook Q-learning loop on Gymnasium's lake, and return its number of steps."""
    q, rng, step_count = np.zeros((16, 4)), np.random.default_rng(0), 0
    env = gym.make("FrozenLake-v1")
    if is_recorded:
        env = agents.RecordLearning(env, q=q)
    env.reset(seed=0)
    for _ in range(EPISODES):
        state, done = env.reset()[0], False
        while not done:
            action = rng.integers(4) if rng.random() < 0.1 else q[state].argmax()
            next_state, reward, terminated, truncated, _ = env.step(action)
            q[state, action] += 0.1 * (reward + 0.99 * q[next_state].max() - q[state, action])
            state, done, step_count = next_state, terminated or truncated, step_count + 1
    if isinstance(env, agents.RecordLearning):
        env.get_result()
    return step_count


def _measure_recording() -> Row:
    plain_seconds, step_count = time_call(partial(_run_plain_loop, False))
    recorded_seconds = time_call(partial(_run_plain_loop, True))[0]
    return (
        "a plain Python Q-learning loop under `RecordLearning`, Gymnasium's lake",
        format_duration(recorded_seconds / step_count),
        f"the loop alone {format_duration(plain_seconds / step_count)}",
        f"{recorded_seconds / plain_seconds - 1:+.0%} time",
    )


def generate_rows() -> Iterator[Row]:
    """Where bettermdptools lacks a learner, the comparison is with its Q-learning."""
    peer = {method: _time_peer(method) for method in ("q_learning", "sarsa")}
    lake, options = gym.make(LAKE), {"episodes": EPISODES, "seed": 0}
    random_policy = {"policy": np.full((64, 4), 0.25)}
    for method, extra in {
        "q_learning": {},
        "sarsa": {},
        "expected_sarsa": {},
        "double_q_learning": {},
        "dyna_q": {"planning_steps": PLANNING_STEPS},
        "monte_carlo": {},
        "td_prediction": random_policy,
        "monte_carlo_prediction": random_policy,
    }.items():
        call = partial(getattr(agents, method), lake, **options, **extra)
        updates = 1 + PLANNING_STEPS * (method == "dyna_q")
        yield _measure_learner(
            f"`{method}`, 8×8 lake", call, peer.get(method, peer["q_learning"]), updates
        )

    call = partial(agents.sarsa, lake, trace=0.9, **options)
    yield _measure_learner("`sarsa` with `trace=0.9`, 8×8 lake", call, peer["sarsa"])
    for description, env in {
        "Gymnasium's 8×8 lake": gym.make("FrozenLake8x8-v1"),
        "8×8 lake behind a recorder, so really stepped": RecordEpisodeStatistics(lake),
    }.items():
        call = partial(agents.q_learning, env, **options)
        yield _measure_learner(f"`q_learning`, {description}", call, peer["q_learning"])
    bias = gym.make("MaximizationBias-v0")
    call = partial(agents.q_learning, bias, 300, seed=0, alpha=0.1, epsilon=0.1, runs=10_000)
    yield _measure_learner(
        "`q_learning`, figure 6.5's 10,000 runs of 300 episodes", call, peer["q_learning"]
    )
    yield _measure_recording()
