"""The Gymnasium contract, tested for every registered id."""

import copy
import json
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from gridworlds.env import TableEnv
from gridworlds.table import read_table
from gridworlds.table.checks import validate_table
from tests.env.common import IDS, assert_frequencies, make

UNWRAPPED_IDS = (
    "FrozenLakeRandom",
    "CustomGrid",
    "CustomMDP",
    "DeepSea",
    "BlackjackClassic",
)

every_id = pytest.mark.parametrize("env_id", IDS)


def run_steps(env, steps=40):
    trace = []
    for step in range(steps):
        state, reward, terminated, truncated, info = env.step(step * 7 % env.action_space.n)
        trace.append((state, reward, terminated, truncated, info["prob"]))
        assert [*map(type, trace[-1])] == [int, float, bool, bool, float]
        if terminated or truncated:
            trace.append(env.reset()[0])
    return trace


@every_id
def test_gymnasium_env_checker_passes(env_id, monkeypatch):
    monkeypatch.setitem(TableEnv.metadata, "render_fps", 1000)
    check_env(make(env_id).unwrapped)


@every_id
def test_seed_is_reproducible_with_or_without_rendering(env_id):
    traces = []
    env = make(env_id)
    for one in (env, env, make(env_id, render_mode="ansi")):
        one.reset(seed=3)
        traces.append(run_steps(one))
    assert traces[0] == traces[1] == traces[2]


@every_id
def test_copies_made_after_rendering_step_identically(env_id):
    env = make(env_id, render_mode="rgb_array")
    env.reset(seed=1)
    run_steps(env, 3)
    frame = env.render()
    env_copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    np.testing.assert_array_equal(env_copies[1].render(), frame)
    assert run_steps(env_copies[0]) == run_steps(env_copies[1]) == run_steps(env)


@every_id
def test_step_frequencies_match_P(env_id):
    env = make(env_id).unwrapped
    env.reset(seed=0)
    available = read_table(env.P).available
    for state, action in np.random.default_rng(0).permutation(np.argwhere(available))[:8].tolist():
        outcomes = []
        for _ in range(400):
            env.s = state
            outcomes.append(env.step(action)[:3])
        assert_frequencies(outcomes, env.P[state][action])


@every_id
def test_table_and_attributes_are_valid(env_id):
    env = make(env_id)
    world = env.unwrapped
    n_states, n_actions = env.observation_space.n, env.action_space.n
    assert isinstance(world.P, dict)
    assert list(world.P) == list(range(n_states))
    assert (len(world.state_names), len(world.action_names)) == (n_states, n_actions)
    assert world.initial_state_distrib.sum() == pytest.approx(1)
    table = read_table(world.P)
    assert validate_table(table) is table
    for state in range(0, n_states, 1 + n_states // 50):
        assert list(world.P[state]) == list(range(n_actions))
        for entries in world.P[state].values():
            assert all([*map(type, entry)] == [float, int, float, bool] for entry in entries)
    assert set(world.goal_states) <= set(table.next_state[table.terminated].tolist())
    if env_id.removesuffix("-v0") in UNWRAPPED_IDS:
        assert env is world
    else:
        has_no_limit = env_id.startswith("RandomWalk")
        assert isinstance(
            env, gym.wrappers.OrderEnforcing if has_no_limit else gym.wrappers.TimeLimit
        )
        assert env.env.P is world.P
    assert json.loads(gym.spec(env_id).to_json())["id"] == env_id


def test_seeds_differ_and_assigned_generator_is_used():
    env = make("FrozenLakeClassic8x8-v0")
    traces = []
    for seed in (0, 1):
        env.reset(seed=seed)
        traces.append(run_steps(env))
    assert traces[0] != traces[1]
    env.reset()
    env.np_random = np.random.default_rng(0)
    assert run_steps(env) == traces[0]


def test_an_unavailable_action_acts_as_the_first_available():
    env, env_copy = make("StudentDilemma-v0"), make("StudentDilemma-v0")
    mask = env.reset(seed=0)[1]["action_mask"]
    env_copy.reset(seed=0)
    assert (mask.dtype, mask.tolist()) == (np.int8, [1, 0, 1, 0, 0])
    assert env.unwrapped.action_masks().tolist() == [True, False, True, False, False]
    *result, info = env.step(4)
    *expected, plain_info = env_copy.step(0)
    assert result == expected
    assert info["substituted_action"] == 0
    assert plain_info["substituted_action"] == -1


@pytest.mark.parametrize("action", [4, -1, 1.0, "1", None, [1], np.array([1, 2])])
def test_an_action_outside_the_space_raises(action):
    env = make("FrozenLakeDeterministic-v0")
    env.reset(seed=0)
    with pytest.raises(ValueError, match="action must be a whole number from 0 to 3"):
        env.step(action)
    assert env.step(np.array(1))[0] == 4


def test_step_and_render_need_a_reset():
    env = make("FrozenLakeClassic-v0", render_mode="ansi")
    for call in (lambda: env.step(0), env.render):
        with pytest.raises(gym.error.ResetNeeded, match="reset"):
            call()


def test_frames_can_be_collected():
    env = make("GridWorld-v0", render_mode="rgb_array_list")
    env.reset(seed=0)
    env.step(1)
    first, second = env.render()
    assert (first != second).any()


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        ("SlipperyWalkFive-v0", {"p_stay": 1.5}, "p_stay"),
        ("SlipperyWalkFive-v0", {"p_stay": 0.6, "p_backward": 0.6}, r"p_stay \+ p_backward"),
        ("SlipperyWalkFive-v0", {"n_states": 0}, "n_states"),
        ("SlipperyWalkFive-v0", {"n_states": 10**12}, "n_states .* 19,999,998"),
        ("FrozenLakeClassic-v0", {"success_rate": -0.1}, "success_rate"),
        ("FrozenLakeClassic-v0", {"map_name": "5x5"}, "map_name"),
        ("FrozenLakeClassic-v0", {"is_slippery": "False"}, "is_slippery"),
        ("FrozenLakeClassic-v0", {"reward_schedule": (1, 0)}, "reward_schedule"),
        ("FrozenLakeClassic-v0", {"desc": ["FF", "FG"]}, "desc.* no start"),
        ("FrozenLakeRandom-v0", {"size": 10**6}, "size .* limit is 20,000,000"),
        ("FrozenLakeRandom-v0", {"size": 1}, "size"),
        ("FrozenLakeRandom-v0", {"size": 2.5}, "size"),
        ("FrozenLakeRandom-v0", {"hole_rate": 2}, "hole_rate"),
        ("FrozenLakeRandom-v0", {"map_seed": -1}, "map_seed"),
        ("RussellNorvigGridworld-v0", {"noise": float("nan")}, "noise"),
        ("RussellNorvigGridworld-v0", {"step_reward": "-1"}, "step_reward"),
        ("RussellNorvigGridworld-v0", {"nois": 0.1}, "'nois'.* noise, step_reward"),
        ("GamblersProblem-v0", {"p_heads": 40}, "p_heads"),
        ("Forest-v0", {"n_states": 1}, "n_states"),
        ("Forest-v0", {"p_fire": -1}, "p_fire"),
        ("RandomWalk19-v0", {"left_reward": None}, "left_reward"),
        ("JacksCarRental-v0", {"free_moves": 6}, "free_moves"),
        ("MaximizationBias-v0", {"n_bets": 10**9}, "n_bets .* 10,000"),
        ("MaximizationBias-v0", {"std": -1}, "std"),
        ("RiverSwim-v0", {"n_states": 1}, "n_states"),
        ("DeepSea-v0", {"size": 10**5}, "size .* 2,000"),
        ("DeepSea-v0", {"mapping_seed": -1}, "mapping_seed"),
        ("FourRoomsGrid-v0", {"goal": (0, 0)}, "goal"),
        ("FourRoomsGrid-v0", {"goal": (1, 1)}, "start|goal"),
        ("FourRoomsGrid-v0", {"goal": None}, "goal"),
        ("FourRoomsGrid-v0", {"start": (13, 1)}, "start"),
        ("Garnet-v0", {"n_states": 2}, "branching .* from 1 to 2"),
        ("Garnet-v0", {"n_states": 10**7, "n_actions": 100}, "3,000,000,000 entries"),
        ("AccessControl-v0", {"priorities": (1, 1)}, "priorities .* different"),
        ("AccessControl-v0", {"priorities": "1248"}, "priorities .* list of numbers"),
        ("AccessControl-v0", {"n_servers": 10**6}, "entries; the limit"),
        ("Inventory-v0", {"demand": (1, 1)}, "demand .* sum to 2"),
        ("Inventory-v0", {"demand": {0: 0.5, 1: 0.5}}, "demand .* list of numbers"),
        ("Inventory-v0", {"capacity": 10**6}, "entries; the limit"),
        ("CustomGrid-v0", {"desc": None}, "desc"),
        ("CustomMDP-v0", {"P": None}, "P="),
    ],
)
def test_error_names_invalid_option(env_id, options, message):
    with pytest.raises(ValueError, match=message):
        make(env_id, **options)


def test_error_names_unknown_render_mode():
    with (
        pytest.warns(UserWarning, match="render_mode"),
        pytest.raises(ValueError, match="render_mode"),
    ):
        make("GridWorld-v0", render_mode="video")


def test_id_imports_package_without_optional_dependencies():
    script = (
        "import sys, gymnasium as gym\n"
        "env = gym.make('gridworlds:StudentDilemma-v0'); env.reset(); env.step(0)\n"
        "print(list({'matplotlib', 'pygame', 'numba', 'agents'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
