"""Small envs for the learners' tests."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import agents
import gridworlds  # noqa: F401

CONTROL = [
    agents.q_learning,
    agents.sarsa,
    agents.expected_sarsa,
    agents.double_q_learning,
    agents.dyna_q,
    agents.monte_carlo,
]
PREDICTION = [agents.td_prediction, agents.monte_carlo_prediction]

each_controller = pytest.mark.parametrize("learn", CONTROL)
each_predictor = pytest.mark.parametrize("predict", PREDICTION)


def make_custom_env(P, **options):
    return gym.make("CustomMDP-v0", P=P, start=0, **options)


class ScriptedEnv(gym.Env):
    """Replays episodes of (next state, reward) from state 0, regardless of the actions.

    An episode ends by terminating, or by truncation if `truncates`.
    """

    def __init__(self, *episodes, state_count=4, action_count=1, truncates=False):
        self.observation_space, self.action_space = Discrete(state_count), Discrete(action_count)
        self.episodes, self.truncates, self.actions = list(episodes), truncates, []

    def reset(self, *, seed=None, options=None):
        self.remaining_steps = list(self.episodes.pop(0))
        return 0, {}

    def step(self, action):
        self.actions.append(action)
        state, reward = self.remaining_steps.pop(0)
        is_last = not self.remaining_steps
        return state, reward, is_last and not self.truncates, is_last and self.truncates, {}


class LoggingWrapper(gym.Wrapper):
    """Logs transitions. It overrides `step`, so a learner has no model and must step the env."""

    def __init__(self, env):
        super().__init__(env)
        self.log = []

    def reset(self, **options):
        self.state, info = self.env.reset(**options)
        return self.state, info

    def step(self, action):
        result = self.env.step(action)
        assert result[4].get("substituted_action", -1) == -1
        self.log.append((self.state, action, result[1], result[0], result[2]))
        self.state = result[0]
        return result


def make_uniform_policy(env):
    available = agents.MDP.from_env(env).available
    available = available | ~available.any(axis=1, keepdims=True)
    return available / np.sum(available, axis=1, keepdims=True)
