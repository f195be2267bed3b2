"""What the learners converge to, against exact values and the book's results."""

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import agents
from tests.learning.envs import each_controller, each_predictor, make_uniform_policy


@pytest.mark.slow
@each_controller
@pytest.mark.parametrize(
    ("name", "regret"),
    [("FrozenLakeClassic-v0", 0.05), ("FrozenLakeDeterministic-v0", 0.001), ("BookGrid-v0", 0.02)],
)
def test_default_options_reach_low_regret(learn, name, regret):
    curves = learn(gym.make(name), seed=0, runs=5, checkpoints=1).curves
    assert np.median(curves.regret) < regret


@pytest.mark.parametrize("learn", [agents.q_learning, agents.double_q_learning, agents.dyna_q])
def test_off_policy_learners_find_the_optimal_q_while_acting_at_random(learn):
    env = gym.make("StudentDilemma-v0")
    learned = learn(env, 30_000, seed=0, epsilon=1, alpha=(0.1, 0.001))
    assert learned.q[:4] == approx(agents.solve(env).q[:4], abs=0.6)


@pytest.mark.parametrize(
    ("learn", "options"),
    [
        (agents.sarsa, {"alpha": (0.1, 0.0005)}),
        (agents.sarsa, {"alpha": (0.1, 0.0005), "trace": 0.7}),
        (agents.expected_sarsa, {"alpha": (0.1, 0.0005)}),
        (agents.monte_carlo, {"alpha": "average"}),
    ],
)
def test_on_policy_learners_find_the_q_of_acting_at_random(learn, options):
    env = gym.make("SilverStudent-v0")
    learned = learn(env, 50_000, seed=0, epsilon=1, **options)
    values = agents.policy_evaluation(env, make_uniform_policy(env))
    assert learned.q[:4] == approx(agents.MDP.from_env(env).q_values(values, 1.0)[:4], abs=0.25)


@pytest.mark.slow
@each_predictor
def test_prediction_finds_the_values_of_a_policy(predict):
    env = gym.make("SilverStudent-v0")
    learned = predict(env, make_uniform_policy(env), 50_000, seed=0, alpha=(0.1, 0.0005))
    assert learned.values[:4] == approx([-2.307692, -1.307692, 2.692308, 7.384615], abs=0.25)


@each_predictor
def test_a_step_limit_does_not_bias_a_prediction(predict):
    env = gym.make("FrozenLakeClassic-v0", max_episode_steps=20)
    learned = predict(env, agents.solve(env), 100_000, seed=0, alpha=(0.1, 0.001))
    assert learned.values[0] == approx(0.542026, abs=0.03)


def test_the_random_walk():
    """Sutton and Barto, example 6.2: TD's error falls faster than Monte Carlo's."""
    env, options = gym.make("RandomWalk-v0"), {"initial_q": 0.5, "runs": 100, "seed": 0}
    td, monte_carlo = (
        predict(env, [0] * 7, 100, alpha=alpha, checkpoints=range(101), **options)
        for predict, alpha in [(agents.td_prediction, 0.05), (agents.monte_carlo_prediction, 0.03)]
    )
    assert td.history[0].values.tolist() == [0, 0.5, 0.5, 0.5, 0.5, 0.5, 0]
    errors = [learned.curves.value_error.mean(axis=0) for learned in (td, monte_carlo)]
    assert errors[0][0] == errors[1][0] == approx(np.sqrt(1 / 18))
    assert errors[0][-1] < 0.045 < errors[1][-1] < 0.1


def test_the_cliff():
    """Sutton and Barto, example 6.6: Q-learning takes the edge, and falls more while it learns."""
    env = gym.make("CliffGridWorld-v0")
    settings = {"episodes": 500, "alpha": 0.5, "epsilon": 0.1, "seed": 0, "runs": 20}
    q_result, sarsa_result, expected_result = (
        learn(env, **settings) for learn in (agents.q_learning, agents.sarsa, agents.expected_sarsa)
    )
    assert agents.assess(env, q_result).expected_return == -13
    assert agents.assess(env, expected_result).expected_return == -15
    late = [
        learned.curves.returns[:, 200:].mean()
        for learned in (q_result, sarsa_result, expected_result)
    ]
    assert late[0] + 15 < late[1] < late[2]


def test_planning_steps_shorten_maze_episodes():
    """Sutton and Barto, figure 8.2."""
    env = gym.make("DynaMaze-v0", max_episode_steps=-1)
    settings = {"alpha": 0.1, "epsilon": 0.1, "runs": 30, "seed": 0, "horizon": np.inf}
    steps = [
        agents.dyna_q(env, 50, planning_steps=n, **settings).curves.steps.mean(axis=0)
        for n in (0, 5, 50)
    ]
    assert steps[0][2] > steps[1][2] > steps[2][2]
    assert steps[2][4:].max() < 25 < steps[0][10]


def test_exploring_starts_learn_blackjack():
    """Sutton and Barto, figure 5.2."""
    env = gym.make("BlackjackClassic-v0")
    learned = agents.monte_carlo(env, 1_000_000, seed=0, exploring_starts=True, checkpoints=1)
    assert learned.curves.regret[-1] < 0.003


def test_exploring_starts_try_every_pair_without_epsilon():
    env = gym.make("RussellNorvigGridworld-v0", max_episode_steps=1)
    visits = agents.monte_carlo(env, 36_000, seed=0, exploring_starts=True).visits
    assert not visits[[3, 5, 7]].any()
    assert np.delete(visits, [3, 5, 7], axis=0) == approx(1000, rel=0.12)


def test_optimistic_initial_q_explores_without_epsilon():
    env = gym.make("FrozenLakeDeterministic-v0")
    learned = agents.q_learning(env, 500, seed=0, epsilon=0, alpha=1, initial_q=2)
    assert learned.values[0] == approx(0.99**5)
    assert learned.visits[np.isin(range(16), [5, 7, 11, 12, 15], invert=True)].all()


def test_taxi():
    env = gym.make("Taxi-v4")
    assert agents.assess(env, agents.q_learning(env, 5000, seed=0)).total_reward > 7.8
