"""The state of a learner's loop: its estimates, its source of transitions and action selection."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from agents.core.mdp import Floats, Indices
from agents.jit.objects import Compilable, copy_into, fill
from agents.learning.runtime.arrays import allocate_like, clone, flatten
from agents.learning.runtime.masks import Masks
from agents.learning.runtime.record import Record
from agents.learning.runtime.schedule import Schedule


class Source(Protocol):
    """A source of transitions. States and actions are indices."""

    def reset(self, start: int) -> int:
        """Start an episode in `start` or, if that is negative, in the env's start distribution."""

    def step(self, action: int) -> tuple[int, float, bool, bool]:
        """Return the next state, the reward, `terminated` and `truncated`."""


class Cancelled(Exception):
    """Raised inside a learner's loop to stop it."""


class Run(Compilable):
    """A run of `episodes` episodes. `reset` starts each, and sets `alpha` and `epsilon` for it.

    Attributes:
        q: The S×A estimates; S×1 for a prediction.
        values: `q` flattened, which for a prediction is the state values.
        allowed_actions: Row `s` begins with the `allowed_counts[s]` actions that `s` allows.
        is_terminal: The states in which an episode of this run terminated.
        start_states: The states to sample an exploring start from; empty if there are none.
        is_cancelled: Set by another thread to stop the loop.
    """

    source: Source
    generator: np.random.Generator

    def __init__(
        self,
        record: Record,
        initial_q: Floats,
        gamma: float,
        horizon: int,
        schedules: tuple[Schedule, Schedule],
        masks: Masks,
        start_states: Indices,
    ) -> None:
        self.record, self.initial_q, self.gamma, self.horizon = record, initial_q, gamma, horizon
        self.runs, self.episodes = record.returns.shape
        self.q = clone(initial_q)
        self.values = flatten(self.q)
        self.allowed, self.allowed_actions = masks.allowed, masks.actions
        self.allowed_counts = masks.counts
        self.visits = allocate_like(masks.actions, np.int64)
        self.is_terminal = allocate_like(masks.counts, bool)
        self.start_states = start_states
        self.alphas, self.epsilons = schedules
        self.alpha = self.epsilon = self.total_reward = 0.0
        self.state = self.time = self.first_action = 0
        self.tied_actions = np.zeros(masks.actions.shape[1], np.intp)
        self.is_cancelled = np.zeros(1, bool)

    # Interaction with the env

    def reset(self) -> int:
        """Start the next episode, and return its first state."""
        self.finish_episode()
        starts = self.start_states
        self.state = self.source.reset(
            starts[self.sample_index(len(starts))] if len(starts) else -1
        )
        episode = self.record.episode
        self.alpha, self.epsilon = self.alphas[episode], self.epsilons[episode]
        return self.state

    def step(self, action: int) -> tuple[int, float, bool, bool]:
        """Return the next state, the reward, `terminated`, and whether the episode is over."""
        if self.is_cancelled[0]:
            raise Cancelled
        state, reward, terminated, truncated = self.source.step(action)
        if self.time == 0:
            self.first_action = action
        self.visits[self.state, action] += 1
        if terminated:
            self.is_terminal[state] = True
        self.state = state
        self.total_reward += reward
        self.time += 1
        return state, reward, terminated, terminated or truncated or self.time == self.horizon

    # Action selection

    def sample_uniform(self) -> float:
        return self.generator.random()

    def sample_index(self, count: int) -> int:
        """Return a uniform sample of `range(count)`."""
        return int(self.generator.random() * count) if count > 1 else 0

    def select_random(self, state: int) -> int:
        """Return a uniformly sampled allowed action."""
        return self.allowed_actions[state, self.sample_index(self.allowed_counts[state])]

    def select_greedy(self, q: Floats, state: int) -> int:
        """Return an allowed action with the largest value in `q`, breaking ties at random."""
        max_value, actions = self.get_max_value(q, state), self.allowed_actions
        tied_actions, count = self.tied_actions, 0
        for index in range(self.allowed_counts[state]):
            tied_actions[count] = action = actions[state, index]
            count += q[state, action] == max_value
        return tied_actions[self.sample_index(count)]

    def select_epsilon_greedy(self, state: int) -> int:
        """Return a random allowed action with probability `epsilon`, else a greedy one."""
        if self.generator.random() < self.epsilon:
            return self.select_random(state)
        return self.select_greedy(self.q, state)

    def get_max_value(self, q: Floats, state: int) -> float:
        """Return the largest value in `q` of an allowed action."""
        max_value, actions = -math.inf, self.allowed_actions
        for index in range(self.allowed_counts[state]):
            value = q[state, actions[state, index]]
            if value > max_value:
                max_value = value
        return max_value

    def get_mean_value(self, q: Floats, state: int) -> float:
        """Return the mean value in `q` of the allowed actions."""
        total, actions = 0.0, self.allowed_actions
        for index in range(self.allowed_counts[state]):
            total += q[state, actions[state, index]]
        return total / self.allowed_counts[state]

    # Recording

    def clear(self) -> None:
        copy_into(self.q, self.initial_q)
        fill(self.visits, 0)
        fill(self.is_terminal, False)

    def finish_episode(self) -> None:
        if self.time > 0:
            self.record.add_episode(self.total_reward, self.time, self.first_action)
            self.total_reward, self.time = 0.0, 0
        if self.record.is_checkpoint_due():
            self.record.add_checkpoint(self.q, self.visits)


def repeat_runs(learn: Callable[..., None], arguments: tuple[Run, *tuple[object, ...]]) -> None:
    """Call `learn(*arguments)` once per run, from the initial estimates."""
    run = arguments[0]
    for _ in range(run.runs):
        run.clear()
        learn(*arguments)
        run.finish_episode()
        run.record.finish_run(run.is_terminal, run.allowed)
