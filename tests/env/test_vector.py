import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

import agents
import gridworlds
from gridworlds.env.vector import TableVectorEnv
from gridworlds.table import read_table
from gridworlds.table.sampler import Sampler
from tests.env.common import IDS, assert_frequencies, make, make_vec

# Deterministic, so that two implementations can be compared step by step.
FORK = {
    0: {0: [(1, 1, 1, False)], 1: [(1, 0, 2, False)]},
    1: {1: [(1, 0, 3, False)], 2: [(1, 2, 4, True)]},
}


def assert_same(actual, reference):
    if isinstance(reference, dict):
        assert actual.keys() == reference.keys()
        for key in reference:
            assert_same(actual[key], reference[key])
    elif isinstance(reference, tuple):
        for pair in zip(actual, reference, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(actual, reference, strict=True)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("env_id", "options"),
    [("FrozenLakeDeterministic-v0", {}), ("CustomMDP-v0", {"P": FORK, "start": 0})],
)
def test_vector_env_matches_sync_vector_env(env_id, options, mode):
    options = {**options, "max_episode_steps": 5}
    actual = make_vec(env_id, 4, autoreset_mode=mode, **options)
    reference = make_vec(
        env_id, 4, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **options
    )
    assert actual.metadata["autoreset_mode"] is mode
    assert (actual.observation_space, actual.action_space) == (
        reference.observation_space,
        reference.action_space,
    )
    assert_same(actual.reset(seed=0), reference.reset(seed=0))
    actual.action_space.seed(0)
    for _ in range(60):
        actions = actual.action_space.sample()
        result = actual.step(actions)
        assert_same(result, reference.step(actions))
        ended = result[2] | result[3]
        if mode is AutoresetMode.DISABLED and ended.any():
            assert_same(
                *(envs.reset(options={"reset_mask": ended}) for envs in (actual, reference))
            )


@pytest.mark.parametrize("env_id", IDS)
def test_frequencies_match_P(env_id):
    envs = make_vec(env_id, 3000)
    assert isinstance(envs, TableVectorEnv)
    limit = make(env_id).spec.max_episode_steps
    assert envs.max_episode_steps == limit
    assert make_vec(env_id, 1, max_episode_steps=None).max_episode_steps == limit
    P, start = envs.P, envs.initial_state_distrib
    states, _ = envs.reset(seed=0)
    assert_frequencies([(s,) for s in states.tolist()], [(p, s) for s, p in enumerate(start)])
    pairs = np.random.default_rng(0).permutation(np.argwhere(read_table(P).available))[:3]
    states, actions = np.resize(pairs, (3000, 2)).T
    envs.s[:] = states
    outcomes = list(zip(*(column.tolist() for column in envs.step(actions)[:3]), strict=True))
    for position, (state, action) in enumerate(pairs.tolist()):
        assert_frequencies(outcomes[position :: len(pairs)], P[state][action])


@pytest.mark.parametrize("longest", [1, 2, 6, 7, 8, 9, 33])
def test_the_sampler_inverts_the_distribution_and_skips_zeros(longest):
    random = np.random.default_rng(longest)
    weights = [random.integers(0, 3, count) for count in (longest, 1, longest // 2 + 1, longest)]
    for row in weights:
        row[random.integers(len(row))] = 1
    table = read_table([[[(w / row.sum(), 0, 0, False) for w in row] for row in weights]])
    sampler = Sampler(table)
    for action, row in enumerate(weights):
        expected = table.offsets[action] + np.arange(len(row)).repeat(row)
        uniform = np.r_[0, (np.arange(row.sum()) + 0.5) / row.sum(), np.nextafter(1, 0)]
        drawn = sampler.draw(np.full(len(uniform), action), uniform)
        assert drawn.tolist() == [expected[0], *expected, expected[-1]]


def run_steps(envs):
    return [envs.step(np.full(envs.num_envs, turn % 4))[0].tolist() for turn in range(30)]


def test_seeds_are_reproducible_and_copies_step_identically():
    envs = make_vec("FrozenLakeClassic-v0", 3, render_mode="rgb_array")
    traces = [
        (envs.reset(seed=seed), run_steps(envs))[1] for seed in (1, 1, 2, [1, 2, 3], [1, 2, 3])
    ]
    assert traces[0] == traces[1] != traces[2] != traces[3] == traces[4]
    envs.render()
    env_copies = [copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))]
    assert run_steps(env_copies[0]) == run_steps(env_copies[1]) == run_steps(envs)


def test_results_do_not_alias_env_state():
    envs = make_vec("FrozenLakeDeterministic-v0", 2)
    states, info = envs.reset(seed=0)
    states[:], info["_prob"][:] = 9, False
    states, _, _, _, info = envs.step([2, 2])
    assert (states.tolist(), info["_prob"].all()) == ([1, 1], True)
    states[:] = 9
    assert envs.step([2, 2])[0].tolist() == [2, 2]
    envs.s = states
    envs.reset()
    assert states.tolist() == [9, 9]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("env_id", ["StudentDilemma-v0", "BookGrid-v0"])
def test_mutating_results_does_not_affect_later_steps(env_id, mode):
    def list_arrays(result):
        if isinstance(result, np.ndarray):
            return [result]
        return [
            a
            for part in (result.values() if isinstance(result, dict) else result)
            for a in list_arrays(part)
        ]

    envs, env_copy = (
        make_vec(env_id, 4, autoreset_mode=mode, max_episode_steps=3) for _ in range(2)
    )
    calls = [
        lambda e: e.reset(seed=0),
        *[lambda e: e.step(np.arange(4)), lambda e: e.action_masks()] * 8,
    ]
    for call in calls:
        result = call(envs)
        assert_same(result, call(env_copy))
        for array in list_arrays(result):
            array[...] = 0


def test_each_copy_renders_like_single_env():
    envs = make_vec("GridWorld-v0", 2, render_mode="rgb_array")
    env = make("GridWorld-v0", render_mode="rgb_array")
    solution = agents.solve(envs, gamma=0.9)
    for each in (envs, env):
        gridworlds.set_overlay(each, solution)
    envs.reset(seed=0)
    envs.step([1, 2])
    for action, frame in zip([1, 2], envs.render(), strict=True):
        env.reset(seed=0)
        env.step(action)
        np.testing.assert_array_equal(frame, env.render())


def test_get_attr_and_set_attr_match_sync_vector_env():
    pair = [make_vec("SilverStudent-v0", 2, vectorization_mode=mode) for mode in (None, "sync")]
    for envs in pair:
        assert envs.get_attr("s") == (None, None)
        envs.reset(seed=0, options={"start": "class2"})
        envs.set_attr("gamma", 0.5)
        envs.step(np.array([2, 2]))
        envs.set_attr("s", [0, 3])
    for name in ("s", "gamma", "P", "state_names", "action_masks", "action_space"):
        np.testing.assert_equal(*(envs.get_attr(name) for envs in pair))
    assert agents.solve(pair[0]).gamma == 0.5
    with pytest.raises(ValueError, match="share one gamma"):
        pair[0].set_attr("gamma", [0.1, 0.2])
    with pytest.raises(ValueError, match=r"envs\.step"):
        pair[0].call("step", 0)


def test_starts_and_actions_by_name():
    envs = make_vec("FrozenLakeDeterministic-v0", 2)
    assert envs.reset(options={"start": (2, 1)})[0].tolist() == [9, 9]
    assert envs.reset(options={"start": [1, (1, 0)]})[0].tolist() == [1, 4]
    assert envs.step(["right", "down"])[0].tolist() == [2, 8]
    some = {"start": 3, "reset_mask": np.array([False, True])}
    assert envs.reset(options=some)[0].tolist() == [2, 3]
    for options, message in [({"begin": 0}, "'begin'"), ({"start": [1]}, "a list of 2")]:
        with pytest.raises(ValueError, match=message):
            envs.reset(options=options)


def test_standard_wrappers():
    envs = wrappers.RecordEpisodeStatistics(make_vec("BanditWalk-v0", 2))
    envs = wrappers.DictInfoToList(wrappers.FlattenObservation(envs))
    envs.reset(seed=0)
    for _ in range(2):
        observations, _, _, _, infos = envs.step(np.array([0, 1]))
        assert observations.tolist() == [[1, 0, 0], [0, 0, 1]]
        assert [(info["episode"]["r"], info["episode"]["l"]) for info in infos] == [(0, 1), (1, 1)]
        envs.step(np.array([0, 0]))


def test_async_mode():
    envs = make_vec(
        "SilverStudent-v0", 2, vectorization_mode="async", vector_kwargs={"context": "spawn"}
    )
    envs.reset(seed=0)
    assert envs.step(np.array([0, 2]))[0].tolist() == [0, 2]
    envs.close()


def test_planners_read_vector_env_table_and_step_limit():
    envs = make_vec("FrozenLakeClassic-v0", 2)
    grade = agents.assess(envs, agents.solve(envs, gamma=0.99))
    assert grade.success_probability == pytest.approx(0.740165, abs=1e-6)


@pytest.mark.parametrize("actions", [[0, 4], [-1, 0], [0], [0.0, 1.0], [[0, 1]], 0])
def test_invalid_actions_raise(actions):
    envs = make_vec("FrozenLakeClassic-v0", 2)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="2 whole numbers from 0 to 3"):
        envs.step(actions)


@pytest.mark.parametrize(
    "option", [{"autoreset_mode": "never"}, {"max_episode_steps": 0}, {"noise": 2}]
)
def test_invalid_options_raise(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        make_vec("BookGrid-v0", 2, **option)


def test_stepping_needs_a_reset():
    envs = make_vec("BanditWalk-v0", 2, autoreset_mode="Disabled")
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset(seed=0)
    envs.step([0, 0])
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        envs.step([0, 0])
