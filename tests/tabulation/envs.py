"""Small envs in the styles of tutorials, and helpers that read their tables."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

LEFT, RIGHT, PRESS = range(3)
END = 5


class Corridor(gym.Env):
    """Cells 0…5. Entering the last gives 1 and terminates. PRESS does nothing."""

    observation_space, action_space = spaces.Discrete(END + 1), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.time = 0
        self.memory = None
        self.on_reset()
        return self.get_observation(), {}

    def step(self, action):
        self.cell = max(self.cell + (-1, 1, 0)[action], 0)
        reward = (self.cell == END) + self.get_bonus(action)
        self.time += 1
        return self.get_observation(), reward, self.is_terminated(), self.is_truncated(), {}

    def on_reset(self):
        pass

    def get_bonus(self, action):
        return 0

    def is_terminated(self):
        return self.cell == END

    def is_truncated(self):
        return False

    def get_observation(self):
        return self.cell


def make_corridor(**members):
    return type("Variant", (Corridor,), members)()


def get_cell(env):
    return env.unwrapped.cell


def assert_is_plain_corridor(env):
    assert len(env.P) == END + 1
    for cell in range(END):
        for action in range(3):
            next_cell = max(cell + (-1, 1, 0)[action], 0)
            is_end = next_cell == END
            assert env.P[cell][action] == [(1.0, next_cell, float(is_end), is_end)]


def merge_entries(entries):
    """Return the total probability of each (next state, reward, terminated)."""
    merged = defaultdict(float)
    for probability, *outcome in entries:
        if probability:
            merged[tuple(outcome)] += probability
    return dict(merged)


def assert_rows_equal(entries, expected):
    assert merge_entries(entries) == pytest.approx(merge_entries(expected), abs=1e-12)


class SlipperyGridWorld(gym.Env):
    """An agent and a target start in distinct random cells. A move may slip to any direction."""

    MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])

    def __init__(self, size=3, slip=0.2):
        self.size, self.slip = size, slip
        cell_space = spaces.Box(0, size - 1, (2,), int)
        self.observation_space = spaces.Dict(agent=cell_space, target=cell_space)
        self.action_space = spaces.Discrete(4)

    def get_observation(self):
        return {"agent": self.agent, "target": self.target}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.agent = self.target = self.np_random.integers(0, self.size, size=2)
        while np.array_equal(self.agent, self.target):
            self.target = self.np_random.integers(0, self.size, size=2)
        return self.get_observation(), {}

    def step(self, action):
        if self.np_random.random() < self.slip:
            action = self.action_space.sample()
        self.agent = np.clip(self.agent + self.MOVES[action], 0, self.size - 1)
        terminated = np.array_equal(self.agent, self.target)
        return self.get_observation(), int(terminated), terminated, False, {}
