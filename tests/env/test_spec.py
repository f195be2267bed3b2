"""Step limits, autoreset modes, and specs that rebuild the same env."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

import agents
from gridworlds.env import TableEnv
from tests.env.common import LAZY, MACHINE, make, make_vec

LOOP = replace(agents.MDP.from_table([[[(1, 0, 1, False)]]]), step_limit=7)
PAIRS = {(0, 0): {-1: [(1, (0, 1), 1, False)]}, (0, 1): {1: [(1, (0, 0), 2, True)]}}
MIXED = {5: {"go": [(1, "7", 1, False)]}, "7": {"go": [(1, 9, 2, True)]}}


def create_cycle(states, actions):
    """Return an MDP with these integer labels, a non-uniform start and a goal."""
    table = {
        state: {action: [(1, next_state, state + action, False)] for action in actions}
        for state, next_state in zip(states, [*states[1:], states[0]], strict=True)
    }
    start = {states[0]: 0.25, states[1]: 0.75}
    env = gym.make("CustomMDP-v0", P=table, start=start, goal_states=[states[1]])
    return agents.MDP.from_env(env)


def measure_episode_length(env, action=0):
    env.reset()
    return next((steps for steps in range(1, 30) if np.all(env.step(action)[3])), None)


def round_trip_json(spec):
    return EnvSpec.from_json(spec.to_json())


@pytest.mark.parametrize(("requested", "limit"), [(None, None), (3, 3), (20, 20), (-1, None)])
def test_env_truncates_at_the_limit_in_its_spec(requested, limit):
    options = {"P": LOOP, "max_episode_steps": requested}
    env = make("CustomMDP-v0", start=0, **options)
    assert env.spec.max_episode_steps == limit
    for each in (env, gym.make(env.spec), gym.make(round_trip_json(env.spec))):
        assert measure_episode_length(each) == agents.MDP.from_env(each).step_limit == limit
    for mode in (None, "sync"):
        envs = make_vec("CustomMDP-v0", 2, start=0, vectorization_mode=mode, **options)
        saved = envs.spec if mode else round_trip_json(envs.spec)
        for each in (envs, gym.make_vec(saved), gym.make_vec(env.spec, 2, mode)):
            assert (
                measure_episode_length(each, [0, 0])
                == agents.MDP.from_env(each).step_limit
                == limit
            )


@pytest.mark.parametrize("env_id", ["RiverSwim-v0", "Racetrack-v0", "RandomWalk-v0"])
def test_limit_of_a_new_registration_applies(env_id, monkeypatch):
    spec = replace(gym.spec(env_id), id="Long-v0", max_episode_steps=7000)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    with pytest.warns(UserWarning, match="latest version"):
        env = gym.make("Long")
    assert agents.MDP.from_env(env).step_limit == env.spec.max_episode_steps == 7000


@pytest.mark.parametrize("vectorization_mode", ["sync", "async"])
def test_autoreset_mode_error_recommends_a_call_that_works(vectorization_mode):
    arguments = "BanditWalk-v0", 2, vectorization_mode
    with pytest.raises(ValueError, match=r"vector_kwargs=\{'autoreset_mode': 'SameStep'\}"):
        gym.make_vec(*arguments, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)
    with closing(gym.make_vec(*arguments, vector_kwargs={"autoreset_mode": "SameStep"})) as envs:
        envs.reset(seed=0)
        assert envs.step(np.array([0, 1]))[4]["final_obs"].tolist() == [0, 2]


def test_step_limit_among_the_kwargs_of_a_spec_raises():
    spec = gym.spec("RiverSwim-v0")
    with pytest.raises(ValueError, match=r"Pass it to gym\.make"):
        gym.make(replace(spec, kwargs=spec.kwargs | {"max_episode_steps": -1}))


def test_an_env_made_without_gymnasium_keeps_its_worlds_step_limit():
    env = TableEnv(LOOP)
    assert (
        measure_episode_length(env)
        == measure_episode_length(env)
        == agents.MDP.from_env(env).step_limit
        == 7
    )


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("FrozenLakeRandom-v0", {"map_seed": None}),
        ("FrozenLakeClassic-v0", {"map_name": None}),
        ("Garnet-v0", {"seed": None}),
        ("CustomGrid-v0", {"desc": Path(__file__).parents[2] / "assets" / "maps" / "exits.csv"}),
        ("CustomGrid-v0", {"desc": np.eye(3), "legend": {0: ".", 1: "#"}, "start": (0, 1)}),
        ("CustomGrid-v0", {"desc": np.eye(2) > 0, "legend": {False: "S", True: "G"}}),
        ("FrozenLakeClassic-v0", {"desc": gym.make("FrozenLake8x8-v1").unwrapped.desc}),
        ("CustomMDP-v0", {"P": gym.make("CliffWalking-v1").unwrapped.P, "start": {36: 1.0}}),
        ("CustomMDP-v0", {"P": make("FrozenLakeRandom-v0", **LAZY).P, "goal_states": {143}}),
        ("CustomMDP-v0", {"P": MACHINE, "start": ["new", "worn"]}),
        ("CustomMDP-v0", {"P": PAIRS, "start": (0, 1), "goal_states": [(0, 0)]}),
        ("CustomMDP-v0", {"P": MIXED, "start": {5: 0.5, "7": 0.5}}),
        ("CustomMDP-v0", {"P": agents.MDP.from_env(make("StudentDilemma-v0"))}),
        ("CustomMDP-v0", {"P": create_cycle(range(-2, 3), [0, 1])}),
        ("CustomMDP-v0", {"P": create_cycle([3, 1], [-1, 4])}),
        ("CustomMDP-v0", {"P": create_cycle([2, 0, 1], [1, 0])}),
        ("CustomMDP-v0", {"P": create_cycle([10**9, 7], [0])}),
    ],
)
def test_spec_rebuilds_the_same_env(env_id, options):
    env, envs = gym.make(env_id, **options), gym.make_vec(env_id, **options)
    pairs = [(env, gym.make(env.spec)), (env, gym.make(round_trip_json(env.spec)))]
    for pair in [*pairs, (envs, gym.make_vec(round_trip_json(envs.spec)))]:
        for name in ("P", "initial_state_distrib", "goal_states", "gamma"):
            np.testing.assert_equal(*(getattr(each.unwrapped, name) for each in pair))
        for name in ("state_names", "action_names"):
            assert len({tuple(getattr(each.unwrapped, name)) for each in pair}) == 1


def test_map_seed_none_gives_different_maps():
    first, second = (gym.make("FrozenLakeRandom-v0", size=20, map_seed=None) for _ in range(2))
    assert (first.desc != second.desc).any()


def test_table_survives_a_json_round_trip():
    P = gym.make("FrozenLake-v1").unwrapped.P
    assert gym.make("CustomMDP-v0", P=json.loads(json.dumps(P))).P == P


def test_spec_equals_its_json_round_trip():
    spec = make("BookGrid-v0", noise=0.1).spec
    assert round_trip_json(spec) == spec != make("BookGrid-v0").spec


def test_spec_stored_by_version_0_2_opens():
    fields = {
        "id": "FrozenLakeClassic-v0",
        "entry_point": "gridworlds.env.making:make_env",
        "vector_entry_point": "gridworlds.env.vector:TableVectorEnv",
        "kwargs": {"world": "gridworlds.worlds.lake:frozen_lake"},
        "max_episode_steps": 9,
        "additional_wrappers": [],
    }
    spec, expected = EnvSpec.from_json(json.dumps(fields)), gym.make("FrozenLakeClassic-v0")
    assert gym.make(spec).unwrapped.P == expected.unwrapped.P
    assert agents.MDP.from_env(gym.make_vec(spec, 2)).step_limit == 9
