"""Dyna's sample model: the observed outcomes of each state-action pair, with their counts."""

import numpy as np

from agents.jit.objects import Compilable, fill
from agents.learning.runtime.arrays import GrowingArray, allocate_like
from agents.learning.runtime.run import Run

MAX_OUTCOMES = 5 * 10**7
"""About 2 GB of address space, which the operating system allocates as it is written."""

NONE = -1


class SampleModel(Compilable):
    """An outcome is a next state and `terminated`, with its count and its mean reward.

    The outcomes of a pair form a linked list, from `heads` through `links`. With
    `includes_untried`, an untried action of a visited state is modelled as a self-loop with
    reward 0, as in Dyna-Q+.
    """

    def __init__(self, run: Run, latest_only: bool, includes_untried: bool) -> None:
        state_count, action_count = run.q.shape
        capacity = run.episodes * run.horizon * (1 + action_count * includes_untried)
        if not isinstance(run.q, GrowingArray):
            capacity = min(capacity, 2 * state_count * state_count * action_count)
        capacity = min(capacity, MAX_OUTCOMES)
        self.latest_only, self.includes_untried = latest_only, includes_untried
        self.time = self.state_count = self.outcome_count = 0
        self.states = allocate_like(run.allowed_counts, np.intp)
        self.actions = allocate_like(run.q, np.intp)
        self.action_counts = allocate_like(run.allowed_counts, np.intp)
        self.heads, self.totals = allocate_like(run.q, np.intp), allocate_like(run.q, np.int64)
        self.last_times = allocate_like(run.q, np.int64)
        """The real step at which each pair was last tried, counted from 1; 0 if never."""
        self.links, self.next_states = np.zeros(capacity, np.intp), np.zeros(capacity, np.intp)
        self.counts, self.rewards = np.zeros(capacity, np.int64), np.zeros(capacity)
        self.terminated = np.zeros(capacity, bool)

    def clear(self) -> None:
        self.time = self.state_count = self.outcome_count = 0
        fill(self.action_counts, 0)
        fill(self.totals, 0)
        fill(self.last_times, 0)

    def add(
        self, run: Run, state: int, action: int, next_state: int, reward: float, terminated: bool
    ) -> None:
        """Record a real step."""
        if self.includes_untried and self.action_counts[state] == 0:
            for index in range(run.allowed_counts[state]):
                self.add_outcome(state, run.allowed_actions[state, index], state, 0.0, False)
        self.add_outcome(state, action, next_state, reward, terminated)
        self.time += 1
        self.last_times[state, action] = self.time

    def get_age(self, state: int, action: int) -> int:
        """Return the number of real steps since the pair was last tried."""
        return self.time - self.last_times[state, action]

    def sample(self, run: Run) -> tuple[int, int, int, float, bool]:
        """Sample a modelled state, one of its modelled actions, and an outcome by its frequency."""
        state = self.states[run.sample_index(self.state_count)]
        action = self.actions[state, run.sample_index(self.action_counts[state])]
        outcome = self.heads[state, action]
        if self.links[outcome] != NONE:
            rank = run.sample_index(self.totals[state, action])
            while rank >= self.counts[outcome]:
                rank -= self.counts[outcome]
                outcome = self.links[outcome]
        next_state, reward = self.next_states[outcome], self.rewards[outcome]
        return state, action, next_state, reward, self.terminated[outcome]

    def add_outcome(
        self, state: int, action: int, next_state: int, reward: float, terminated: bool
    ) -> None:
        outcome = self.heads[state, action]
        if self.totals[state, action] == 0:
            self.add_pair(state, action)
            outcome = NONE
        elif self.latest_only or self.last_times[state, action] == 0:
            self.next_states[outcome], self.terminated[outcome] = next_state, terminated
            self.counts[outcome] = self.totals[state, action] = 0
        while outcome != NONE and (
            self.next_states[outcome] != next_state or self.terminated[outcome] != terminated
        ):
            outcome = self.links[outcome]
        if outcome == NONE:
            outcome = self.allocate_outcome(state, action)
            self.next_states[outcome], self.terminated[outcome] = next_state, terminated
        count = self.counts[outcome] + 1
        mean = self.rewards[outcome] if count > 1 else reward
        self.counts[outcome], self.rewards[outcome] = count, mean + (reward - mean) / count
        self.totals[state, action] += 1

    def add_pair(self, state: int, action: int) -> None:
        if self.action_counts[state] == 0:
            self.states[self.state_count] = state
            self.state_count += 1
        self.actions[state, self.action_counts[state]] = action
        self.action_counts[state] += 1
        self.heads[state, action] = NONE

    def allocate_outcome(self, state: int, action: int) -> int:
        outcome = self.outcome_count
        if outcome == len(self.counts):
            raise ValueError("dyna_q's model is full: pass latest_only=True or fewer episodes")
        self.outcome_count += 1
        self.counts[outcome], self.links[outcome] = 0, self.heads[state, action]
        self.heads[state, action] = outcome
        return outcome
