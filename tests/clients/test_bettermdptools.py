import gymnasium as gym
import numpy as np
import pytest
from bettermdptools.algorithms.planner import Planner
from bettermdptools.envs.blackjack_wrapper import BlackjackWrapper

import agents
import gridworlds  # noqa: F401

PLANNERS = [agents.solve, agents.value_iteration, agents.policy_iteration]


@pytest.mark.parametrize(
    "name",
    [
        "SlipperyWalkFive-v0",
        "FrozenLakeClassic-v0",
        "FrozenLakeClassic8x8-v0",
        "FrozenLakeShaped-v0",
        "RussellNorvigGridworld-v0",
        "SlipperyGridWorld-v0",
        "CliffGridWorld-v0",
        "StudentDilemma-v0",
    ],
)
@pytest.mark.parametrize("method", ["value_iteration", "value_iteration_vectorized"])
def test_their_planner_on_our_tables(name, method):
    env = gym.make(name)
    values, _, policy = getattr(Planner(env.unwrapped.P), method)(gamma=0.95)
    expected = agents.solve(env, gamma=0.95).values
    assert values == pytest.approx(expected, abs=1e-4)
    assert agents.policy_evaluation(env, policy, gamma=0.95) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("plan", PLANNERS)
def test_our_planners_on_their_blackjack(plan):
    env = BlackjackWrapper(gym.make("Blackjack-v1"))
    solution = plan(env, gamma=1)
    assert solution.values == pytest.approx(Planner(env.P).value_iteration(gamma=1)[0], abs=1e-5)


def test_the_sampled_blackjack_return_matches_the_exact_one():
    env = BlackjackWrapper(gym.make("Blackjack-v1"))
    solution = agents.solve(env)
    agents.check_model(env, seed=0, steps=20_000)
    start_states = [env.reset(seed=None if index else 0)[0] for index in range(20_000)]
    start = np.bincount(start_states, minlength=len(env.P)) / len(start_states)
    assessment = agents.assess(env, solution, start=start)
    sampled = agents.rollout(env, solution, episodes=20_000, seed=1)
    print(assessment, sampled, sep="\n")
    assert assessment.expected_return in sampled.expected_return
