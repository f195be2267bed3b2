"""A learner gives the same result compiled and interpreted."""

import functools
import math
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

import agents
from agents.jit.compiler import KernelGroup, force_mode
from agents.learning.runtime import engine
from gridworlds.env import TableEnv
from tests.learning.envs import CONTROL, PREDICTION, make_uniform_policy

pytest.importorskip("numba")

LEARNERS = [(learn, {}) for learn in CONTROL + PREDICTION] + [
    (agents.sarsa, {"trace": 0.6}),
    (agents.td_prediction, {"trace": 0.6, "accumulating": True, "alpha": 0.05}),
    (agents.monte_carlo, {"first_visit": False, "alpha": 0.1}),
    (agents.dyna_q, {"latest_only": True}),
    (agents.dyna_q, {"exploration_bonus": 0.01}),
    (agents.q_learning, {"trace": 0.6}),
    (agents.sarsa, {"n_steps": 3}),
    (agents.td_prediction, {"n_steps": 3}),
]


@pytest.fixture
def compiled_calls(monkeypatch):
    """Force compilation, and list the compiled calls."""
    calls, original = [], engine.CompiledCall
    monkeypatch.setattr(engine, "CompiledCall", lambda *a: calls.append(a) or original(*a))
    with force_mode("always"):
        yield calls


def collect_arrays(learn, env, **options):
    policy = [make_uniform_policy(env)] if learn in PREDICTION else []
    learned = learn(env, *policy, 12, seed=3, runs=2, checkpoints=[0, 5], horizon=30, **options)
    curves = learned.curves
    arrays = curves.values, curves.returns, curves.steps, curves.first_actions, learned.visits
    return [array.tolist() for array in (*arrays, learned.policy)]


@pytest.mark.parametrize(
    ("learn", "options"),
    # Each learner takes seconds to compile.
    [*LEARNERS[:3], *(pytest.param(*case, marks=pytest.mark.slow) for case in LEARNERS[3:])],
)
@pytest.mark.parametrize("name", ["StudentDilemma-v0", "BlackjackClassic-v0", "FrozenLake-v1"])
def test_compiled_results_equal_stepped_results(compiled_calls, name, learn, options):
    env = gym.make(name)
    recorder = wrappers.RecordEpisodeStatistics(env)
    assert collect_arrays(learn, env, **options) == collect_arrays(learn, recorder, **options)
    assert len(compiled_calls) == 1
    assert recorder.episode_count > 0 or name == "StudentDilemma-v0"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "learn", "options"),
    [
        ("Taxi-v4", agents.q_learning, {}),
        ("CliffWalkingSlippery-v1", agents.sarsa, {"initial_q": -3}),
        (
            "FrozenLake-v1",
            agents.monte_carlo_prediction,
            {"behavior_policy": [[0.1, 0.2, 0.3, 0.4]] * 16},
        ),
        ("JacksCarRental-v0", agents.expected_sarsa, {}),
        ("GamblersProblem-v0", agents.monte_carlo, {"exploring_starts": True}),
        ("BlackjackClassic-v0", agents.monte_carlo, {"exploring_starts": True}),
    ],
)
def test_compiled_results_equal_stepped_results_on_other_tables(
    compiled_calls, name, learn, options
):
    env, other = gym.make(name), gym.make(name)
    stepped = collect_arrays(learn, wrappers.RecordEpisodeStatistics(other), **options)
    assert collect_arrays(learn, env, **options) == stepped
    assert len(compiled_calls) == 1
    assert env.unwrapped.np_random.random() == other.unwrapped.np_random.random()


@pytest.mark.slow
@pytest.mark.parametrize(("learn", "options"), LEARNERS)
def test_a_long_interpreted_job_restarts_compiled(compiled_calls, monkeypatch, learn, options):
    env = gym.make("FrozenLakeShaped-v0")
    expected, answers = collect_arrays(learn, env, **options), iter([False] * 40 + [True])
    monkeypatch.setattr(engine, "CHECK_INTERVAL_SECONDS", -1)
    monkeypatch.setattr(KernelGroup, "should_compile", lambda *_: next(answers, True))
    assert collect_arrays(learn, env, **options) == expected
    assert len(compiled_calls) == 2


def test_compiled_learner_uses_edited_table_and_start(compiled_calls):
    env = gym.make("FrozenLakeDeterministic-v0")
    agents.q_learning(env, 5, seed=0)
    env.unwrapped.P[14] = {action: [(1.0, 15, 7.0, True)] for action in range(4)}
    env.unwrapped.initial_state_distrib[[0, 14]] = 0, 1
    assert agents.q_learning(env, 5, seed=0).curves.returns.tolist() == [7] * 5
    assert len(compiled_calls) == 2


def test_envs_with_side_effects_are_stepped(compiled_calls, monkeypatch):
    calls = []

    class Subclass(TableEnv):
        def step(self, action):
            calls.append(action)
            return super().step(action)

    class Rewards(gym.RewardWrapper):
        def reward(self, reward):
            calls.append(reward)
            return reward

    def with_call_log(function):
        return lambda *arguments: calls.append(arguments) or function(*arguments)

    patched, shown = gym.make("RandomWalk-v0"), gym.make("RandomWalk-v0", render_mode="human")
    patched.unwrapped.step = with_call_log(patched.unwrapped.step)
    monkeypatch.setattr(TableEnv, "render", with_call_log(lambda self: None))
    subclass = Subclass("gridworlds.worlds.walk:walk")
    for env in (subclass, Rewards(gym.make("RandomWalk-v0")), patched, shown):
        calls.clear()
        assert 500 < agents.q_learning(env, 200, seed=0).curves.steps.sum() <= len(calls)
    monkeypatch.setattr(
        TableEnv, "step", functools.wraps(TableEnv.step)(with_call_log(TableEnv.step))
    )
    agents.q_learning(gym.make("RandomWalk-v0"), 3)
    assert not compiled_calls


def test_pure_schedule_functions_are_compiled(compiled_calls):
    def decay(n, floor=0.01):
        return max(floor, math.exp(-n / 5))

    env, rates = gym.make("FrozenLakeShaped-v0"), np.linspace(0.5, 0.1, 12)
    options = {"alpha": lambda n: np.where(n, rates[n], 1), "epsilon": lambda n: decay(n) / 2}
    stepped = collect_arrays(agents.q_learning, wrappers.RecordEpisodeStatistics(env), **options)
    assert collect_arrays(agents.q_learning, env, **options) == stepped
    assert len(compiled_calls) == 1


def test_impure_schedule_functions_run_before_each_episode(compiled_calls):
    env = wrappers.RecordEpisodeStatistics(gym.make("BanditWalk-v0"))
    seen = []
    agents.q_learning(env, 3, runs=2, epsilon=lambda n: seen.append((n, env.episode_count)) or 0)
    assert seen == [(0, 0), (1, 1), (2, 2), (0, 3), (1, 4), (2, 5)]

    def alpha(episode):
        bare.P[1] = {action: [(1.0, 2, episode, True)] for action in (0, 1)}
        return 0.5

    bare = gym.make("BanditWalk-v0").unwrapped
    assert agents.q_learning(bare, 3, alpha=alpha).curves.returns.tolist() == [0, 1, 2]


def start_python(script):
    prelude = "import os, sys, gymnasium as gym, agents, gridworlds\n"
    command, root = [sys.executable, "-c", prelude + script], Path(__file__).parents[2]
    return subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True)


def test_numba_and_pandas_are_lazy_and_optional():
    script = """
env = gym.make("FrozenLakeClassic-v0")
agents.q_learning(env, 20, seed=0)
assert not {"numba", "pandas"} & sys.modules.keys()
sys.modules["numba"] = None
os.environ["GRIDWORLDS_JIT"] = "always"
print(agents.q_learning(env, 300, seed=0).q.tolist())
"""
    with start_python(script) as process:
        printed = process.communicate(timeout=120)[0].strip()
    here = agents.q_learning(gym.make("FrozenLakeClassic-v0"), 300, seed=0)
    assert printed == str(here.q.tolist())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="no SIGINT to send")
def test_sigint_stops_a_compiled_episode():
    script = """
import math, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
env = gym.make("JumpGridworld-v0", max_episode_steps=-1)
os.environ["GRIDWORLDS_JIT"] = "always"
agents.dyna_q(env, 1)
try:
    threading.Timer(0.3, print, ["learning"], {"flush": True}).start()
    agents.dyna_q(env, 1, horizon=math.inf, planning_steps=10**6)
except KeyboardInterrupt:
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()
    print("stopped")
"""
    with start_python(script) as process:
        try:
            assert process.stdout.readline() == "learning\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "stopped\n"
        finally:
            process.kill()
