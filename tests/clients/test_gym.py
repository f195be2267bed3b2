"""The old `gym`, whose `step` returns four values up to version 0.25, and five from 0.26."""

from functools import partial

import gym
import numpy as np
import pytest

import agents
import gridworlds

OPTIMAL_POLICY = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
make = partial(gym.make, disable_env_checker=True)  # The checker needs NumPy 1.


class StepCost(gym.RewardWrapper):
    def reward(self, reward):
        self.last_reward = reward
        return reward - 0.04


class MirroredActions(gym.ActionWrapper):
    def action(self, action):
        return 3 - action


def test_a_reward_wrapper_and_the_step_limit():
    env = StepCost(make("FrozenLake-v1"))
    assert agents.solve(env).values[0] == pytest.approx(-0.1433, abs=1e-4)
    assert agents.assess(env, OPTIMAL_POLICY).success_probability == pytest.approx(
        0.740165, abs=1e-6
    )


@pytest.mark.parametrize(
    ("wrap", "policy"),
    [
        (StepCost, OPTIMAL_POLICY),
        (MirroredActions, 3 - np.array(OPTIMAL_POLICY)),
        (gym.wrappers.RecordEpisodeStatistics, OPTIMAL_POLICY),
        (gym.wrappers.FlattenObservation, lambda observation: OPTIMAL_POLICY[observation.argmax()]),
    ],
)
def test_exact_and_sampled_evaluations_agree(wrap, policy):
    env = wrap(make("FrozenLake-v1"))
    exact = agents.assess(env, policy)
    sampled, repeated = (
        agents.rollout(env, policy, 500, seed=0, confidence=0.99) for _ in range(2)
    )
    assert exact.success_probability == pytest.approx(0.740165, abs=1e-6)
    for metric in ("expected_return", "success_probability", "timeout_probability"):
        assert getattr(exact, metric) in getattr(sampled, metric)
    assert sampled.steps.tolist() == repeated.steps.tolist()
    assert agents.check_model(env, seed=0, steps=3000).pairs_tried == 44


def test_a_stateful_wrapper_is_rejected():
    with pytest.raises(ValueError, match="NormalizeReward overrides `step`"):
        agents.solve(gym.wrappers.NormalizeReward(make("FrozenLake-v1")))


def test_learning():
    env = make("FrozenLake-v1", is_slippery=False)
    assert agents.assess(env, agents.q_learning(env, 2000, seed=0)).success_probability == 1


def test_taxi():
    env = make("Taxi-v3")
    assert agents.assess(env, agents.solve(env)).total_reward == pytest.approx(7.93)


def test_the_lake_is_drawn_as_a_grid():
    lake = make("FrozenLake-v1")
    assert "←" in gridworlds.to_text(lake, agents.solve(lake))
