"""Envs and wrappers with the old Gym API. tests/clients/test_gym.py tests the real `gym`."""

import random
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import sparse

import agents
from gridworlds.table.wrappers import read_env_model
from tests.evaluation.test_assess import OPTIMAL


class OldLake:
    nS, nA, nrow, ncol = 16, 4, 4, 4
    desc = ("SFFF", "FHFH", "FFFH", "HFFG")

    def __init__(self):
        self.P, self.isd = gym.make("FrozenLake-v1").unwrapped.P, np.eye(16)[0]

    def reset(self):
        self.state = 0
        return self.state

    def step(self, action):
        _, self.state, reward, done = random.choice(self.P[self.state][action])
        return self.state, reward, done, None


def set_gym_module(cls):
    cls.__module__ = "gym.core"
    return cls


@set_gym_module
class Wrapper:
    def __init__(self, env):
        self.env = env

    def __getattr__(self, name):
        return getattr(self.env, name)

    def reset(self, **options):
        return self.env.reset(**options)

    def step(self, action):
        return self.env.step(action)


@set_gym_module
class RewardWrapper(Wrapper):
    def step(self, action):
        state, reward, done, info = self.env.step(action)
        return state, self.reward(reward), done, info


@set_gym_module
class TimeLimit(Wrapper):
    _max_episode_steps = 100

    def reset(self, **options):
        self.steps = 0
        return self.env.reset(**options)

    def step(self, action):
        state, reward, done, _ = self.env.step(action)
        self.steps += 1
        return state, reward, done or self.steps >= 100, {"TimeLimit.truncated": not done}


class StepCost(RewardWrapper):
    def reward(self, reward):
        return reward - 0.04


def test_old_wrappers_are_followed():
    env = StepCost(TimeLimit(OldLake()))
    assert agents.solve(env).values[0] == approx(-0.1433, abs=1e-4)
    exact, sampled = agents.assess(env, OPTIMAL), agents.rollout(env, OPTIMAL, 200, 0)
    assert (exact.horizon, exact.success_probability) == (100, approx(0.740165, abs=1e-6))
    for metric in ("expected_return", "success_probability", "timeout_probability"):
        assert getattr(exact, metric) in getattr(sampled, metric)
    assert agents.check_model(env, seed=0, steps=3000).pairs_tried == 44


class Forwarding:
    def __init__(self, lake):
        self._lake = lake

    def __getattr__(self, name):
        return getattr(self._lake, name)

    def step(self, action):
        return self._lake.step(0)


class SharedTable(Forwarding):
    def __init__(self, lake):
        self._lake, self.P = lake, lake.P


class FixedAction(Wrapper):
    def step(self, action):
        return self.env.step(0)


@pytest.mark.parametrize("wrap", [Forwarding, SharedTable, FixedAction])
def test_wrapper_of_any_library_that_overrides_step_is_rejected(wrap):
    with pytest.raises(ValueError, match=f"{wrap.__name__} overrides `step`"):
        agents.solve(wrap(OldLake()))
    assert agents.rollout(wrap(OldLake()), OPTIMAL, 20, seed=0).success_probability == 0


def test_seed_reproduces_an_env_that_uses_the_global_generator():
    before = random.getstate()
    first, repeated, other = (
        agents.rollout(OldLake(), OPTIMAL, 20, seed).steps for seed in (1, 1, 2)
    )
    assert first.tolist() == repeated.tolist() != other.tolist()
    assert random.getstate() == before


def test_foreign_lake_has_a_grid_layout():
    assert read_env_model(Wrapper(OldLake())).layout.cells.shape == (4, 4)


DENSE = np.full((16, 4, 16), 1 / 16)


@pytest.mark.parametrize(
    "P", [DENSE, DENSE.tolist(), dict(enumerate(DENSE)), [sparse.eye_array(16, format="csr")] * 4]
)
def test_error_for_matrices_recommends_from_arrays(P):
    with pytest.raises(ValueError, match="from_arrays"):
        agents.solve(SimpleNamespace(P=P))
    lake = OldLake()
    env = SimpleNamespace(P=P, nS=16, nA=4, reset=lake.reset, step=lake.step)
    assert agents.rollout(env, OPTIMAL, 100, seed=0, goal=15).success_probability > 0.6


def test_state_attribute_may_have_another_encoding():
    class TupleStateLake(OldLake):
        def reset(self):
            self.state = (0, 0)
            return 0

        def step(self, action):
            row, column = self.state
            _, state, reward, done = random.choice(self.P[4 * row + column][action])
            self.state = divmod(state, 4)
            return state, reward, done, {}

    @set_gym_module
    class ObservationWrapper(Wrapper):
        def reset(self):
            return self.observation(self.env.reset())

        def step(self, action):
            state, *rest = self.env.step(action)
            return self.observation(state), *rest

    class Mirrored(ObservationWrapper):
        def observation(self, state):
            return 15 - state

    env = Mirrored(StepCost(TimeLimit(TupleStateLake())))
    assessment = agents.assess(env, lambda observation: OPTIMAL[15 - observation])
    assert assessment.success_probability == approx(0.740165, abs=1e-6)
    assert agents.check_model(env, seed=0, steps=2000).pairs_tried > 30
