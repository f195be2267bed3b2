import gymnasium as gym
import numpy as np
import pytest

import agents
from tests.env.common import MACHINE, make


def test_custom_grid_matches_frozen_lake():
    desc = ["SFFF", "FHFH", "FFFH", "HFFG"]
    env = gym.make(
        "CustomGrid-v0", desc=desc, noise=0.5, step_reward=-2, goal_reward=3, hole_reward=-4
    )
    lake = gym.make("FrozenLake-v1", success_rate=0.5, reward_schedule=(3, -4, -2))
    assert env.P == lake.unwrapped.P


def test_several_starts_are_equally_likely():
    assert gym.make("CustomGrid-v0", desc="S.SG").initial_state_distrib.tolist() == [0.5, 0, 0.5, 0]


def test_labelled_table_becomes_env():
    env = make("CustomMDP-v0", goal_states=["scrap"])
    assert (env.state_names, env.action_names) == (("new", "worn", "scrap"), ("use", "repair"))
    assert env.P[0] == {0: [(0.7, 0, 2.0, False), (0.3, 1, 2.0, False)], 1: []}
    assert env.P[2] == {0: [(1.0, 2, 0.0, True)], 1: [(1.0, 2, 0.0, True)]}
    assert env.goal_states == (2,)
    assert make("CustomMDP-v0", P=agents.MDP.from_table(MACHINE)).P == env.P


def test_entering_a_state_with_no_action_ends_the_episode():
    env = gym.make(
        "CustomMDP-v0", P={(0, 0): {"go": [(1, (0, 1), 3, False)]}, (0, 1): {}}, start=(0, 0)
    )
    env.reset(seed=0)
    assert env.step(0)[:3] == (1, 3.0, True)


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (None, [1, 0, 0]),
        ("worn", [0, 1, 0]),
        (["new", "worn"], [0.5, 0.5, 0]),
        ({"worn": 0.75, "new": 0.25}, [0.25, 0.75, 0]),
        (np.array([0.25, 0.75, 0]), [0.25, 0.75, 0]),
    ],
)
def test_start_formats(start, expected):
    assert make("CustomMDP-v0", start=start).initial_state_distrib.tolist() == expected


@pytest.mark.parametrize(
    "start", ["old", ["new", "old"], [], {"new": 0.5}, [0.5, 0.5], ["new"] * 2]
)
def test_invalid_start_raises(start):
    with pytest.raises(ValueError, match="start"):
        make("CustomMDP-v0", start=start)


@pytest.mark.parametrize("env_id", ["Taxi-v4", "StudentDilemma-v0", "BookGrid-v0", "FrozenLake-v1"])
def test_custom_mdp_keeps_mdp_metadata(env_id):
    mdp = agents.MDP.from_env(gym.make(env_id))
    again = agents.MDP.from_env(gym.make("CustomMDP-v0", P=mdp))
    for name in ("start", "goal_states", "gamma"):
        np.testing.assert_equal(getattr(again, name), getattr(mdp, name))
    assert (again.layout, again.variables) == (mdp.layout, mdp.variables)
    for name in ("named_states", "named_actions"):
        assert list(getattr(again, name).labels) == list(getattr(mdp, name).labels)


def test_taxi_as_a_custom_mdp():
    env = gym.make("CustomMDP-v0", P=agents.MDP.from_env(gym.make("Taxi-v4")), gamma=0.9)
    start = env.unwrapped.initial_state_distrib
    assert start @ agents.solve(env).values == pytest.approx(-1.2633, abs=1e-4)


def test_options_override_mdp_metadata():
    mdp = agents.MDP.from_env(gym.make("StudentDilemma-v0"))
    env = gym.make("CustomMDP-v0", P=mdp, start="class3", goal_states="end", gamma=0).unwrapped
    assert (env.reset()[0], env.goal_states, env.gamma) == (3, (4,), 0)


def test_bare_table_gets_default_env_discount():
    assert gym.make("CustomMDP-v0", P=agents.MDP.from_table(MACHINE)).gamma == 0.99
