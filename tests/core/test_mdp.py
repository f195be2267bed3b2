"""An `MDP` exposes no mutable state, and its memory is proportional to its available pairs."""

import contextlib
import copy
import pickle
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

import agents
import gridworlds  # noqa: F401
from benchmarks import families


def overwrite_arrays(value, depth=3):
    """Overwrite every array that can be reached through public names, where that is allowed."""
    if sparse.issparse(value):
        with contextlib.suppress(ValueError):
            value.max(), value.sum()
        overwrite_arrays(value.data), overwrite_arrays(value.indices)
    elif isinstance(value, np.ndarray):
        with contextlib.suppress(ValueError):
            value[...] = 1
    elif depth and type(value).__module__.startswith(("agents", "gridworlds")):
        for name in dir(value):
            if not name.startswith("_") and name not in ("cache", "predecessors"):
                overwrite_arrays(getattr(value, name), depth - 1)


@pytest.mark.parametrize(
    "copy_model", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_writing_to_exposed_arrays_does_not_change_later_results(copy_model):
    env = gym.make("FrozenLakeRandom-v0", size=32, hole_rate=0.05, map_seed=3, success_rate=0.8)
    mdp = agents.MDP.from_env(env)
    first = agents.solve(mdp, 0.999)
    expected, mdp = first.values.copy(), copy_model(mdp)
    assert expected[0] == pytest.approx(0.93, abs=0.01)
    expected_return = agents.assess(mdp, first, horizon=50).expected_return
    for value in (mdp.transitions, mdp, agents.solve(mdp, 0.999), *mdp.to_arrays()[0]):
        overwrite_arrays(value)
    for model in (mdp, env):
        np.testing.assert_allclose(agents.solve(model, 0.999).values, expected, atol=1e-9)
        assert agents.assess(model, first, horizon=50).expected_return == expected_return


@pytest.mark.parametrize("planner", [agents.solve, agents.backward_induction])
def test_editing_values_does_not_change_lazy_q(planner):
    env = gym.make("FrozenLakeClassic-v0")
    solution = planner(env)
    solution.values[...] = 7
    assert np.array_equal(pickle.loads(pickle.dumps(solution)).q, planner(env).q)
    assert np.array_equal(solution.q, planner(env).q)


def test_default_discount_depends_on_the_source():
    assert agents.solve(gym.make("BookGrid-v0")).values[8] == pytest.approx(0.4907, abs=1e-4)
    forest, lake = gym.make("Forest-v0"), gym.make("FrozenLake-v1")
    sources = forest, agents.MDP.from_env(forest), lake, lake.unwrapped.P
    assert [agents.solve(source).gamma for source in sources] == [0.9, 0.9, 0.99, 1]
    assert agents.solve(forest, 0).gamma == 0


def test_solution_accepts_state_labels():
    solution = agents.solve(gym.make("StudentDilemma-v0"))
    assert solution("class1") == solution(1) == 0


@pytest.mark.parametrize("world", ["FrozenLakeClassic-v0", "StudentDilemma-v0", "Forest-v0"])
def test_with_rewards_matches_a_newly_built_model(world):
    mdp, rng = agents.MDP.from_env(gym.make(world)), np.random.default_rng(0)
    for model in (mdp, agents.MDP.from_arrays(*mdp.to_arrays())):
        for _ in range(4):
            rewards = rng.normal(size=model.rewards.shape) * rng.integers(
                2, size=(model.n_states, 1)
            )
            changed = model.with_rewards(rewards)
            expected = agents.solve(agents.MDP(changed.table), 0.9)
            np.testing.assert_allclose(
                agents.solve(changed, 0.9).values, expected.values, atol=1e-9
            )
            np.testing.assert_allclose(changed.rewards[model.available], rewards[model.available])
            model = changed
    assert (
        mdp.with_rewards(np.ones(mdp.rewards.shape)).state_action_model.cache
        is mdp.state_action_model.cache
    )


@pytest.mark.parametrize(
    "rewards", [np.ones((4, 16)), np.full(16, np.nan), "many", np.full(16, 1e200)]
)
def test_invalid_rewards_raise(rewards):
    with pytest.raises(ValueError, match="rewards"):
        agents.MDP.from_env(gym.make("FrozenLakeClassic-v0")).with_rewards(rewards)


@pytest.mark.parametrize("gamma", [0.99, 1])
@pytest.mark.parametrize("size", [8, 45])
def test_absorbing_states_match_terminated_transitions(gamma, size, route):
    P = gym.make("FrozenLakeRandom-v0", size=size, hole_rate=0.1, success_rate=0.8).unwrapped.P
    unflagged = [[[(*entry[:3], False) for entry in P[s][a]] for a in range(4)] for s in P]
    one, other = agents.solve(P, gamma), agents.solve(unflagged, gamma)
    np.testing.assert_allclose(one.values, other.values, atol=1e-10)
    assert np.array_equal(one.policy, other.policy)


def test_per_state_action_labels_use_little_memory():
    named, numbered = (
        families.build_road_network(3000, True),
        families.build_road_network(3000, False),
    )
    expected = agents.solve(numbered)
    tracemalloc.start()
    solution = agents.solve(named)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000
    np.testing.assert_allclose(solution.values, expected.values, rtol=1e-12)
    assert named[7][solution(7)] == numbered[7][expected(7)]
    assert np.isfinite(solution.q[7]).sum() == len(named[7])
    np.testing.assert_allclose(
        agents.policy_evaluation(named, solution), expected.values, rtol=1e-9
    )
