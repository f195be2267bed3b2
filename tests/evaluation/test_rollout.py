import pickle
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from scipy import stats

import agents
from agents.evaluation.estimate import estimate_mean, estimate_proportion
from tests.evaluation.test_assess import LAKE, OPTIMAL


@pytest.mark.parametrize(
    ("name", "gamma", "value"),
    [
        ("FrozenLake8x8-v1", 0.99, 0.414640),
        ("CliffWalkingSlippery-v1", 1, -64.709176),
        ("Taxi-v4", 1, 7.93),
    ],
)
def test_solutions_of_gymnasium_envs_achieve_known_returns(name, gamma, value):
    env = gym.make(name, max_episode_steps=2000)
    sampled = agents.rollout(env, agents.solve(env, gamma), episodes=500, seed=0, gamma=gamma)
    assert value in sampled.expected_return
    assert sampled.expected_return.high - sampled.expected_return.low < 0.2 * abs(value)


def test_seed_reproduces_stochastic_policy():
    env, uniform = gym.make(LAKE), np.full((16, 4), 0.25)
    first, again, other = (agents.rollout(env, uniform, 2000, seed) for seed in (1, 1, 2))
    assert first.steps.tolist() == again.steps.tolist() != other.steps.tolist()
    assert agents.assess(env, uniform).expected_steps in first.expected_steps


def test_env_rejected_by_planners_has_no_regret():
    env = wrappers.StickyAction(gym.make(LAKE), 0.5)
    sampled = agents.rollout(env, OPTIMAL, episodes=300, seed=0)
    assert 0 < sampled.success_probability.high < 0.6
    assert sampled.regret is None


def test_env_without_table():
    sampled = agents.rollout(gym.make("Blackjack-v1"), lambda hand: int(hand[0] < 30), 50, seed=0)
    assert (sampled.total_reward, sampled.success_probability) == (-1, None)


def test_function_can_sample_actions():
    env, generator = gym.make(LAKE), np.random.default_rng(5)
    sampled = agents.rollout(env, lambda state: generator.integers(4), seed=0)
    assert agents.assess(env, np.full((16, 4), 0.25)).expected_steps in sampled.expected_steps


def test_default_step_limit():
    sampled = agents.rollout(gym.make("CliffWalking-v1"), [0] * 48, episodes=2)
    assert (sampled.steps.tolist(), sampled.timeout_probability) == ([1000, 1000], 1)


def test_confidence_intervals_match_scipy_and_cover_mean():
    exact = stats.binomtest(3, 50).proportion_ci(0.9)
    actual = pickle.loads(pickle.dumps(estimate_proportion(3, 50, 0.9)))
    assert [actual, actual.low, actual.high] == pytest.approx([0.06, exact.low, exact.high])
    assert 0.5 not in actual
    for probability in (0.005, 0.03, 0.5):
        samples = (np.random.default_rng(0).random((400, 100)) < probability).astype(float)
        assert np.mean([probability in estimate_mean(row, 1.0, 0.95) for row in samples]) >= 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": 0}, "episodes"),
        ({"seed": -1}, "seed"),
        ({"confidence": 95}, "confidence"),
        ({"horizon": 101}, "max_episode_steps=101"),
        ({"policy": lambda state: 7}, "state 0.* gives 7"),
        ({"policy": lambda state: [1, 1, 0, 0]}, "state 0.* sum to 1"),
        ({"env": gym.make("StudentDilemma-v0"), "policy": lambda state: 4}, "unavailable"),
        ({"env": gym.make_vec("FrozenLake-v1", 2)}, "not a vector env"),
        ({"env": gym.make(LAKE).unwrapped.P}, "needs an env"),
        ({"env": gym.make("CartPole-v1")}, "must be a function of the observation"),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(ValueError, match=message):
        agents.rollout(**{"env": gym.make(LAKE), "policy": OPTIMAL, **options})


def test_trajectories_match_env_steps():
    env, steps = gym.make(LAKE, max_episode_steps=20), []
    sampled = agents.rollout(env, OPTIMAL, episodes=30, seed=4)
    for episode in range(30):
        state, is_done = env.reset(seed=None if episode else 4)[0], False
        while not is_done:
            next_state, reward, terminated, truncated, _ = env.step(OPTIMAL[state])
            steps.append(
                (
                    state,
                    OPTIMAL[state],
                    reward,
                    next_state,
                    terminated,
                    truncated and not terminated,
                )
            )
            state, is_done = next_state, terminated or truncated

    def list_rows(trajectory):
        return list(zip(*vars(trajectory).values(), strict=True))

    assert list_rows(sampled.trajectories.joined()) == steps
    assert [row for trajectory in sampled.trajectories for row in list_rows(trajectory)] == steps
    assert [len(t) for t in sampled.trajectories[-2:]] == sampled.steps[-2:].tolist()
    returns = [t.rewards @ 0.99 ** np.arange(len(t)) for t in sampled.trajectories]
    assert sampled.returns == pytest.approx(returns)
    assert 0 < sampled.timeout_probability < 1

    sampled.trajectories[0].states[:] = sampled.trajectories.joined().rewards[:] = sampled.steps[
        :
    ] = 9
    assert list_rows(pickle.loads(pickle.dumps(sampled)).trajectories.joined()) == steps


def test_steps_over_memory_limit_are_not_stored(monkeypatch):
    monkeypatch.setattr(sys.modules["agents.evaluation.rollout"], "MAX_BYTES", 1000)
    sampled = agents.rollout(gym.make(LAKE), OPTIMAL, episodes=30, seed=0)
    assert sampled.visits.sum() == pytest.approx(sampled.expected_steps)
    with pytest.raises(ValueError, match="not stored"):
        _ = sampled.trajectories


def test_function_policy_supports_continuous_spaces():
    pole = agents.rollout(gym.make("CartPole-v1"), lambda x: int(x[2] + x[3] > 0), 3, seed=0)
    assert pole.total_reward > 200
    assert (pole.visits, pole.regret, pole.gamma) == (None, None, 0.99)
    steps = pole.trajectories[1]
    assert steps.actions.tolist() == (steps.states[:, 2:].sum(axis=1) > 0).tolist()
    swing = agents.rollout(gym.make("Pendulum-v1"), lambda x: -x[2:] / 4, 2, seed=0).trajectories[0]
    assert swing.actions == pytest.approx(-swing.states[:, 2:] / 4)
