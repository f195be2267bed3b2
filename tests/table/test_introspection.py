"""User code and objects on which `inspect` and `copy` fail by default."""

import builtins
import importlib
import itertools
import sys
from typing import TYPE_CHECKING

import gymnasium as gym
import pytest

import agents
import gridworlds
from agents.app.options import get_parameter_defaults
from gridworlds.env import TableEnv

if TYPE_CHECKING:
    from gymnasium.core import ObsType


class Annotated(gym.Wrapper):
    def reset(self, *, seed=None, options=None) -> tuple[ObsType, dict]:
        return super().reset(seed=seed, options=options)


def build_annotated_world(size: ObsType = 3):
    return gym.make("Forest-v0", n_states=size).unwrapped.world


def test_annotations_may_use_names_that_are_not_imported():
    lake = gym.make("FrozenLake-v1")
    plain, wrapped = (agents.rollout(env, [0] * 16, 5, seed=0) for env in (lake, Annotated(lake)))
    assert wrapped.steps.tolist() == plain.steps.tolist()
    assert TableEnv(f"{__name__}:build_annotated_world", size=5).observation_space.n == 5
    assert get_parameter_defaults(build_annotated_world) == {"size": 3}


LAZY = """
import gymnasium as gym
lazy import module_state
lazy import not_installed
lazy from module_state import calls

class Counted(gym.RewardWrapper):
    def reward(self, reward):
        calls.append(reward)
        return reward

class Walk(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        module_state.cell = 0
        return 0, {}
    def step(self, action):
        module_state.cell = max(0, module_state.cell + 2 * action - 1)
        return module_state.cell, -1, module_state.cell == 3, False, {}
    def render(self):
        not_installed.draw()
"""


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_lazily_imported_variables_are_read_and_not_modified(tmp_path, monkeypatch):
    (tmp_path / "lazy_envs.py").write_text(LAZY)
    (tmp_path / "module_state.py").write_text("calls, cell = [], 7")
    monkeypatch.syspath_prepend(tmp_path)
    envs, state = map(importlib.import_module, ("lazy_envs", "module_state"))
    assert agents.solve(gridworlds.tabulate(envs.Walk()), 1).values[0] == -3
    agents.solve(envs.Counted(gym.make("FrozenLake-v1")))
    assert (state.calls, state.cell) == ([], 7)


class Numbered(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.numbers = itertools.count(5, 2)

    def reward(self, reward):
        self.last = next(self.numbers)
        return reward - 0.04


def test_itertools_count_is_copied():
    env = Numbered(gym.make("FrozenLake-v1"))
    assert agents.solve(env).values[0] == pytest.approx(-0.1433, abs=1e-4)
    deterministic = Numbered(gym.make("FrozenLake-v1", is_slippery=False))
    assert gridworlds.tabulate(deterministic).observation_space.n == 16
    assert next(env.numbers) == next(deterministic.numbers) == 5
    env.numbers = itertools.cycle([1, 2])
    with pytest.raises(ValueError, match="uses a cycle object, which cannot be copied"):
        agents.solve(env)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs frozendict")
def test_frozendict_can_be_a_state():
    state = builtins.frozendict
    env = gridworlds.from_function(
        lambda s, a: [(1.0, state(x=s["x"] + 1), -1.0, s["x"] == 2)], state(x=1), [0]
    )
    assert agents.assess(env, lambda _: 0, 1, start=state(x=1)).expected_return == -2
