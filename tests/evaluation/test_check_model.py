"""`check_model` names each difference between an env and its table, and no other."""

import copy
import itertools
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

import agents
import gridworlds  # noqa: F401


@pytest.mark.parametrize(
    "name",
    [
        "FrozenLake8x8-v1",
        "CliffWalkingSlippery-v1",
        "Taxi-v4",
        "FrozenLakeClassic-v0",
        "SlipperyGridWorld-v0",
        "StudentDilemma-v0",
    ],
)
def test_correct_envs_pass_with_every_pair_tested(name):
    report = agents.check_model(gym.make(name), seed=0, steps=7000 if name == "Taxi-v4" else 700)
    assert report.pairs_tried == report.pairs_reachable > 0


def test_no_false_positives_through_wrappers():
    env = wrappers.TransformAction(gym.make("FrozenLakeShaped-v0"), lambda a: 3 - a, None)
    env = wrappers.FlattenObservation(wrappers.RecordEpisodeStatistics(env))
    env = wrappers.TransformReward(wrappers.Autoreset(env), lambda r: np.float32(r) / 3)
    assert agents.check_model(env, seed=0, steps=1000).pairs_tried == 44


class StaleTable(FrozenLakeEnv):
    """Steps by a copy of `P`, and so ignores changes to `P`."""

    def __init__(self):
        super().__init__()
        self.true_table = copy.deepcopy(self.P)

    def step(self, action):
        entries = self.true_table[self.s][action]
        _, self.s, reward, terminated = entries[int(self.np_random.random() * len(entries))]
        return self.s, reward, terminated, False, {}


@pytest.mark.parametrize(
    "entries",
    [
        [(1 / 3, 14, 0, False), (1 / 3, 15, 2, True), (1 / 3, 10, 0, False)],
        [(1 / 3, 14, 0, False), (1 / 3, 15, 1, False), (1 / 3, 10, 0, False)],
        [(1 / 3, 14, 0, False), (1 / 3, 15, 1, True), (1 / 3, 9, 0, False)],
        [(0.3, 14, 0, False), (0.4, 15, 1, True), (0.3, 10, 0, False)],
    ],
    ids=["reward", "terminated", "next state", "probability"],
)
def test_error_names_the_state_and_the_action(entries):
    env = StaleTable()
    env.P[14][2] = entries
    with pytest.raises(ValueError, match="In state 14, action 2: `step` gave"):
        agents.check_model(env, seed=0, steps=5000)


def test_wrong_start_is_reported():
    class MovedStart(StaleTable):
        def reset(self, **arguments):
            super().reset(**arguments)
            self.s = 1
            return 1, {}

    with pytest.raises(ValueError, match="`reset` gave state"):
        agents.check_model(MovedStart(), seed=0, steps=1000)


def test_rejected_wrapper_is_compared_with_the_inner_table():
    class Delegating(gym.Wrapper):
        def step(self, action):
            return self.env.step(action)

    lake = gym.make("FrozenLakeClassic-v0")
    assert agents.check_model(Delegating(lake), seed=0, steps=1000).pairs_tried == 44
    for env in (wrappers.StickyAction(lake, 0.25), gym.make("Taxi-v4", fickle_passenger=True)):
        with pytest.raises(ValueError, match=r"In state \d+.*, action \d"):
            agents.check_model(env, seed=0, steps=4000)


def test_env_that_ignores_an_assigned_state_passes():
    class ReadOnlyState(StaleTable):
        def reset(self, **arguments):
            self.cell, info = super().reset(**arguments)
            return self.cell, info

        def step(self, action):
            self.s = self.cell
            self.cell, *rest = super().step(action)
            return self.cell, *rest

    assert agents.check_model(ReadOnlyState(), seed=0, steps=1500).pairs_tried > 30


@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "FrozenLakeClassic8x8-v0"])
def test_check_does_not_affect_a_running_episode(name):
    def run_episode(interrupt):
        env = wrappers.RecordEpisodeStatistics(gym.make(name))
        env = wrappers.TransformReward(env, lambda reward: reward - 1)
        env.reset(seed=3)
        steps = [env.step(3)[:4] for _ in range(5)]
        if interrupt:
            agents.check_model(env, steps=500)
        return steps + [env.step(3)[:4] for _ in range(195)], list(env.env.return_queue)

    assert run_episode(interrupt=True) == run_episode(interrupt=False)


def test_env_without_a_table_is_rejected():
    with pytest.raises(ValueError, match="no transition table"):
        agents.check_model(gym.make("Blackjack-v1"))


class Walk(gym.Env):
    """A corridor whose table has a slip of 0.2. It has no `s` or `state` to assign."""

    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(2)

    def __init__(self, slips):
        self.slips, self.initial_state_distrib = slips, np.eye(6)[0]
        self.P = {s: {a: self.list_entries(s, a) for a in range(2)} for s in range(6)}

    def list_entries(self, state, action):
        target = min(state + action, 5)
        return [(0.8, target, -1.0, target == 5), (0.2, max(state - 1, 0), -1.0, False)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps, self.is_icy = 0, 0, random.random() < 0.5
        return 0, {}

    def step(self, action):
        self.cell = max(self.cell - 1, 0) if self.slips(self) else self.cell + action
        self.steps += 1
        return self.cell, -1.0, self.cell == 5, False, {}


def test_small_error_in_a_slip_is_found_without_assigning_the_state():
    env = Walk(lambda env: env.np_random.random() < 0.25)
    with pytest.raises(ValueError, match=r"with probability 0\.25, but `P` says 0\.2\."):
        agents.check_model(env, seed=0, steps=4000)


def test_small_error_in_one_pair_of_a_large_table_is_found():
    class SlipperyCell(FrozenLakeEnv):
        def step(self, action):
            if self.s == 50 and random.random() < 1 / 16:  # The slip becomes 0.25 in total.
                action = (action + random.choice([-1, 1])) % 4
                _, self.s, reward, terminated = self.P[self.s][action][1]
                return self.s, reward, terminated, False, {}
            return super().step(action)

    with pytest.raises(ValueError, match=r"In state 50.* probability 0\.125, but `P` says 0\.1\."):
        agents.check_model(SlipperyCell(map_name="8x8", success_rate=0.8), seed=0, steps=6000)


def slip_by_hidden_variable(env):
    """Slips with probability 0.1 or 0.3, which a fair draw in the previous step decides."""
    was_icy, env.is_icy = env.is_icy, random.random() < 0.5
    return random.random() < (0.3 if was_icy else 0.1)


@pytest.mark.parametrize(
    "slips",
    [
        slip_by_hidden_variable,
        lambda env: hash(random.random()) % 5 == 0,
        lambda env, calls=itertools.count(): next(calls) >= 0 and random.random() < 0.2,  # noqa: B008
    ],
    ids=["hidden variable", "not enumerable", "not restorable"],
)
def test_env_whose_exact_probabilities_differ_or_are_unknown_passes(slips):
    assert agents.check_model(Walk(slips), seed=0, steps=2000).pairs_tried == 10


def test_undeclared_step_limit_is_part_of_the_model():
    class Limited(Walk):
        def step(self, action):
            return *super().step(action)[:3], self.steps >= 8, {}

    env = Limited(lambda env: random.random() < 0.2)
    assert agents.MDP.from_env(env).step_limit == 8
    assert agents.check_model(env, seed=0, steps=1000).pairs_tried == 10
