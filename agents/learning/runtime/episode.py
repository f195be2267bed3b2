"""The steps of the current episode, for Monte Carlo and n-step methods."""

import numpy as np

from agents.jit.objects import Compilable
from agents.learning.runtime.arrays import allocate_like
from agents.learning.runtime.run import Run


class Episode(Compilable):
    """`states[t]`, `actions[t]` and `rewards[t]` for each time `t` below `length`."""

    def __init__(self, run: Run) -> None:
        self.length, self.gamma = 0, run.gamma
        self.states, self.actions = np.zeros(run.horizon, np.intp), np.zeros(run.horizon, np.intp)
        self.rewards = np.zeros(run.horizon)
        self.has_action_values = run.q.shape[1] > 1
        self.first_times = allocate_like(run.q, np.intp)
        """The time of each estimate's first visit. Entries from earlier episodes are stale."""

    def clear(self) -> None:
        self.length = 0

    def add(self, state: int, action: int, reward: float) -> None:
        time, column = self.length, action * self.has_action_values
        first = self.first_times[state, column]
        is_other_column = self.actions[first] * self.has_action_values != column
        if first >= time or self.states[first] != state or is_other_column:
            self.first_times[state, column] = time
        self.states[time], self.actions[time], self.rewards[time] = state, action, reward
        self.length += 1

    def is_first_visit(self, time: int) -> bool:
        column = self.actions[time] * self.has_action_values
        return self.first_times[self.states[time], column] == time

    def compute_return(self, time: int, future: float) -> float:
        """Return the discounted rewards from `time` on, followed by the estimate `future`."""
        total = future
        for later in range(self.length - 1, time - 1, -1):
            total = self.rewards[later] + self.gamma * total
        return total

    def list_due_times(self, n_steps: int, done: bool) -> range:
        """Return the times whose n-step return the latest step completed."""
        first = self.length - n_steps
        return range(max(first, 0), self.length if done else first + 1)
