"""Reading the model of native, sync and async vector envs."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from gridworlds.table.wrappers import read_env_model
from tests.table.test_wrappers import get_entries, make_lake


class OptionalCost(gym.RewardWrapper):
    cost = None

    def reward(self, reward):
        return reward - (self.cost or 0)


def subtract_one(env):
    return wrappers.TransformReward(env, lambda reward: reward - 1)


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync", "async"])
def test_vector_wrappers_are_applied(mode):
    env = gym.make_vec("FrozenLakeClassic-v0", 2, vectorization_mode=mode)
    env = wrappers.vector.TransformReward(env, lambda rewards: 4 * rewards - 1)
    env = wrappers.vector.RecordEpisodeStatistics(wrappers.vector.ClipReward(env, -5, 2))
    with closing(wrappers.vector.TransformAction(env, lambda actions: 3 - actions)) as env:
        world = read_env_model(env)
    assert (world.start[0], world.step_limit, world.goal_states.tolist()) == (1, 100, [15])
    assert get_entries(world.table, 14, 1) == ([14, 15, 10], [-1, 2, -1])


def test_wrappers_inside_a_sync_env_are_applied_with_their_current_attributes():
    env = gym.make_vec("FrozenLake-v1", 2, "sync", wrappers=[OptionalCost, subtract_one])
    env.set_attr("cost", 2)
    assert get_entries(read_env_model(env).table, 14, 2)[1] == [-3, -2, -3]
    env.set_attr("cost", [1, 2])
    with pytest.raises(ValueError, match=r"Copies 0 and 1 .* differ in their table"):
        read_env_model(env)


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [OptionalCost, subtract_one])
def test_async_env_with_user_code_is_rejected_with_advice_that_works(wrap):
    with closing(gym.make_vec("FrozenLake-v1", 1, "async", wrappers=[wrap])) as envs:
        with pytest.raises(ValueError, match=r"your own code .* Pass one copy .*env_fns\[0\]\(\)"):
            read_env_model(envs)
        assert read_env_model(envs.env_fns[0]()).step_limit == 100


@pytest.mark.parametrize("function", [lambda r: r - r.mean(), lambda r: r * [1, 2]])
def test_vector_reward_that_depends_on_the_batch_is_rejected(function):
    env = wrappers.vector.TransformReward(gym.make_vec("FrozenLake-v1", 2), function)
    with pytest.raises(ValueError, match=r"not stateless.*tabulate\(env\)` on one copy"):
        read_env_model(env)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_model_attributes_set_through_a_vector_env_are_read(mode):
    def clip_reward(env):
        return wrappers.ClipReward(env, 0, 0.5)

    with closing(gym.make_vec("FrozenLake-v1", 2, mode, wrappers=[clip_reward])) as env:
        env.set_attr("initial_state_distrib", np.eye(16)[14])
        env.set_attr("P", make_lake(is_slippery=False).unwrapped.P)
        env.set_attr("_max_episode_steps", 7)
        env.set_attr("goal_states", [[3], [3]])
        env.set_attr("gamma", 0.5)
        world = read_env_model(env)
        env.reset(seed=0)
        assert get_entries(world.table, 14, 2)[1] == [env.step([2, 2])[1][0]] == [0.5]
        assert (world.start[14], world.step_limit, world.goal_states.tolist()) == (1, 7, [3])
        assert world.gamma == 0.5
        env.set_attr("_max_episode_steps", [1, 2])
        with pytest.raises(ValueError, match="differ in their step_limit"):
            read_env_model(env)
