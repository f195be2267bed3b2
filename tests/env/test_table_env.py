import copy

import gymnasium as gym
import numpy as np
import pytest

from gridworlds.env import TableEnv
from gridworlds.grid import MOVES
from tests.env.common import IDS, make, make_vec


def run_steps(env, steps=30):
    trace = [env.reset()[0]]
    for turn in range(steps):
        state, _, *ended, _ = env.step(turn % env.action_space.n)
        trace += [state, env.reset()[0]] if any(ended) else [state]
    return trace


@pytest.mark.parametrize("env_id", ["FrozenLakeClassic8x8-v0", "GamblersProblem-v0"])
@pytest.mark.parametrize("before", [0, 7, 600])
def test_restoring_generator_state_replays_steps(env_id, before):
    env, untouched = make(env_id), make(env_id)
    for each in (env, untouched):
        each.reset(seed=5)
        run_steps(each, before)
    generator = env.np_random
    for _ in range(2):  # The second time, through a reference that was kept.
        saved, env_copy = generator.bit_generator.state, copy.deepcopy(generator)
        first = run_steps(env)
        assert first == run_steps(untouched)
        generator.bit_generator.state = saved
        assert run_steps(env) == first
        other = make(env_id)
        other.np_random = env_copy
        assert run_steps(other) == first


def test_step_consumes_one_random_number():
    env = make("RandomWalk-v0", n_states=2001, max_episode_steps=-1)
    state, _ = env.reset(seed=9)
    draws = np.random.default_rng(9).random(701)
    path = state + np.where(draws[:-1] < 0.5, 1, -1).cumsum()
    assert [env.step(1)[0] for _ in path] == path.tolist()
    assert env.np_random.random() == draws[-1]


@pytest.mark.parametrize(
    ("env_id", "start", "state"),
    [
        ("FrozenLakeClassic-v0", np.int64(9), 9),
        ("BookGrid-v0", (1, 2), 6),
        ("BookGrid-v0", [1, 2], 6),
        ("JacksCarRental-v0", (2, 1), 43),
        ("StudentDilemma-v0", "leisure", 0),
        ("CustomMDP-v0", "worn", 1),
    ],
)
def test_start_option_applies_to_one_episode(env_id, start, state):
    env = make(env_id)
    usual = env.reset(options={})[0]
    assert env.reset(options={"start": start})[0] == env.unwrapped.s == state != usual
    assert env.reset()[0] == usual


@pytest.mark.parametrize(
    "options", [{"state": 1}, "start", *({"start": s} for s in (12, -1, 0.5, "S", (0, 4), True))]
)
def test_invalid_reset_options_leave_env_unchanged(options):
    env = make("GridWorld-v0")
    env.reset()
    env.step(1)
    with pytest.raises(ValueError, match="start"):
        env.reset(options=options)
    assert env.step(1)[0] == 2


def test_actions_by_name():
    env = make("SilverStudent-v0")
    env.reset()
    assert [env.step(name)[1] for name in ("study", np.str_("study"), "study")] == [-2, -2, 10]
    with pytest.raises(ValueError, match=r"one of .*'facebook'.* not 'work'"):
        env.step("work")


@pytest.mark.parametrize("env_id", IDS)
def test_info_always_has_the_same_keys_and_types(env_id):
    env = make(env_id)
    infos = [env.reset(seed=0)[1]]
    infos += [env.step(turn // 3 % env.action_space.n)[4] for turn in range(30)]
    assert len({tuple((key, type(value)) for key, value in info.items()) for info in infos}) == 1


def list_outcomes(env_id, state, action, edit=lambda P: None, **options):
    """Each next state with its move, which the single env and the vector env must agree on."""
    env, envs = make(env_id, **options).unwrapped, make_vec(env_id, 200, **options)
    env.reset(seed=0)
    envs.reset(seed=0, options={"start": state})
    edit(env.P)
    edit(envs.P)
    steps = [(env.reset(options={"start": state}), env.step(action))[1] for _ in range(200)]
    found = {(step[0], step[4]["move"]) for step in steps}
    states, *_, info = envs.step(np.full(200, action))
    assert found == set(zip(states.tolist(), info["move"].tolist(), strict=True))
    return {(to, env.action_names[move] if move >= 0 else None) for to, move in found}


def test_info_reports_sampled_move():
    assert list_outcomes("FrozenLakeClassic-v0", 0, 0) == {(0, "up"), (0, "left"), (4, "down")}
    assert list_outcomes("SlipperyWalkFive-v0", 3, 0) == {(2, "left"), (3, None), (4, "right")}
    assert list_outcomes("WindyGridWorld-v0", 33, 1) == {(24, "right")}
    assert list_outcomes("CliffGridWorld-v0", 25, 2) == {(36, "down")}
    assert list_outcomes("JumpGridworld-v0", 1, 2) == {(21, None)}
    assert list_outcomes("BookGrid-v0", 3, 2) == {(3, None)}
    for to, move in list_outcomes("FrozenLakeRandom-v0", 41, 1, size=40, hole_rate=0):
        assert to == 41 + np.dot(MOVES[move], (40, 1))


def test_the_move_follows_edits():
    def change_probabilities(P):
        P[0][0] = [(p, *entry[1:]) for p, entry in zip((0, 0.5, 0.5), P[0][0], strict=True)]

    def replace(P):
        P[0][0] = [(0.25, to, 0.0, False) for to in (0, 1, 3, 4)]

    assert list_outcomes("FrozenLakeClassic-v0", 0, 0, change_probabilities) == {
        (0, "left"),
        (4, "down"),
    }

    def change_next_state(P):
        P[0][0][0] = (1 / 3, 1, 0.0, False)

    assert list_outcomes("FrozenLakeClassic-v0", 0, 0, change_next_state) == {
        (1, "right"),
        (0, "left"),
        (4, "down"),
    }
    moves = {(0, None), (1, "right"), (3, None), (4, "down")}
    assert list_outcomes("FrozenLakeClassic-v0", 0, 0, replace) == moves


def test_envs_of_one_world_share_no_mutable_state():
    world = make("BookGrid-v0").unwrapped.grid.world()
    env = TableEnv(world)
    env.desc[:], env.initial_state_distrib[:], env.metadata["render_fps"] = b"H", 0, 99
    env.P[0][0].clear()
    for cells in (env.grid.cells, env.layout.cells):
        with pytest.raises(ValueError, match="read-only"):
            cells[:] = b"H"
    env_copy, fresh = TableEnv(world), gym.make("BookGrid-v0").unwrapped
    for name in ("desc", "initial_state_distrib", "P"):
        np.testing.assert_equal(getattr(env_copy, name), getattr(fresh, name))
    assert env_copy.metadata["render_fps"] == 4
