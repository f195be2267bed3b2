"""Building, stepping and drawing envs, and starting up."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

import agents
import gridworlds
from benchmarks.models import get_map_rows, make_lake
from benchmarks.timing import COMPARISON, Row, build_comparison_row, time_call

COLUMNS = COMPARISON
OURS, THEIRS = "FrozenLakeClassic8x8-v0", "FrozenLake8x8-v1"
ENV_COUNT = 1024
FIRST_SCRIPT = """
import gymnasium, agents, gridworlds
assert 0.542 < agents.solve(gymnasium.make("FrozenLakeClassic-v0"), 0.99).values[0] < 0.543
"""
EPISODES_PER_STEP = (0.025, 0.036)
"""A random walk on this lake ends about every 32 steps; every env must show that."""


def _time_step(env: gym.Env) -> float:
    actions = np.random.default_rng(0).integers(4, size=50_000).tolist()

    def run_steps() -> int:
        episode_count = 0
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                episode_count += 1
                env.reset()
        return episode_count

    return _compute_seconds_per_step(*time_call(run_steps), len(actions))


def _time_vector_step(envs: Any, steps: int = 1000) -> float:
    actions = np.random.default_rng(0).integers(4, size=(steps, ENV_COUNT))
    envs.reset()
    seconds, episode_count = time_call(lambda: [envs.step(batch)[2] for batch in actions])
    return _compute_seconds_per_step(seconds, np.sum(episode_count), actions.size)


def _time_gymnax_step(steps: int = 1000) -> float:
    import gymnax
    import jax

    env, params = gymnax.make("FrozenLake-misc", map_name="8x8")
    params = params.replace(max_steps_in_episode=200)
    actions = jax.numpy.array(np.random.default_rng(0).integers(4, size=(steps, ENV_COUNT)))

    def step(carry: Any, batch: Any) -> Any:
        key, state = carry
        key, now = jax.random.split(key)
        keys = jax.random.split(now, ENV_COUNT)
        _, state, _, terminated, *_ = jax.vmap(env.step, (0, 0, 0, None))(
            keys, state, batch, params
        )
        return (key, state), terminated

    key = jax.random.key(0)
    _, state = jax.vmap(env.reset, (0, None))(jax.random.split(key, ENV_COUNT), params)
    run_steps = jax.jit(lambda state: jax.lax.scan(step, (key, state), actions)[1])
    seconds, episode_count = time_call(lambda: run_steps(state).block_until_ready())
    return _compute_seconds_per_step(seconds, episode_count.sum(), actions.size)


def _compute_seconds_per_step(seconds: float, episode_count: int, steps: int) -> float:
    assert EPISODES_PER_STEP[0] < episode_count / steps < EPISODES_PER_STEP[1], (
        episode_count / steps
    )
    return seconds / steps


def _time_frame(env: gym.Env) -> float:
    env.reset(seed=0)

    def render_frame() -> Any:
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
        return env.render()

    seconds, image = time_call(render_frame)
    assert min(image.shape[:2]) >= 512
    return seconds


def _time_process(script: str) -> float:
    def run() -> None:
        with tempfile.TemporaryDirectory() as empty:
            environment = {**os.environ, "NUMBA_CACHE_DIR": empty, "GRIDWORLDS_JIT": "auto"}
            subprocess.run([sys.executable, "-c", script], check=True, env=environment)

    return time_call(run)[0]


def generate_rows() -> Iterator[Row]:
    peer_calls = {"`import quantecon`": _time_process("import quantecon")}
    yield build_comparison_row(
        "a new process that solves a 4×4 lake", _time_process(FIRST_SCRIPT), peer_calls
    )

    peer_calls = {"Gymnasium": _time_step(gym.make(THEIRS))}
    yield build_comparison_row(
        "`step` through `gym.make`, 8×8 lake", _time_step(gym.make(OURS)), peer_calls
    )

    env = gym.make(OURS, render_mode="rgb_array")
    gridworlds.set_overlay(env, agents.solve(env, 0.99))
    peer_calls = {"Gymnasium's plain frame": _time_frame(gym.make(THEIRS, render_mode="rgb_array"))}
    yield build_comparison_row(
        "a frame of 512×512 or more, with values and arrows", _time_frame(env), peer_calls
    )

    desc = get_map_rows(make_lake(300))
    peer_calls = {"Gymnasium": time_call(lambda: gym.make("FrozenLake-v1", desc=desc))[0]}
    ours, _ = time_call(lambda: gym.make("FrozenLakeClassic-v0", desc=desc))
    yield build_comparison_row("building a 300×300 env", ours, peer_calls)

    import envpool

    description, ours = (
        f"`make_vec`, {ENV_COUNT:,} copies, per step",
        _time_vector_step(gym.make_vec(OURS, ENV_COUNT)),
    )
    peer_calls = {
        "EnvPool": _time_vector_step(envpool.make_gymnasium(THEIRS, num_envs=ENV_COUNT), 200),
        "Gymnasium": _time_vector_step(gym.make_vec(THEIRS, ENV_COUNT), 100),
    }
    yield build_comparison_row(description, ours, peer_calls)
    yield build_comparison_row(description, ours, {"gymnax in a jitted scan": _time_gymnax_step()})
