"""Eligibility traces (Sutton and Barto, chapter 12), stored sparsely."""

import math

import numpy as np

from agents.jit.objects import Compilable
from agents.learning.runtime.arrays import allocate_like
from agents.learning.runtime.run import Run

MIN_TRACE = 1e-12
"""Smaller traces are dropped, so the cost of a step does not grow with the number of states."""


class Traces(Compilable):
    """A trace for each of a run's estimates. A visit sets it to 1, or adds 1 if `accumulating`."""

    def __init__(self, run: Run, trace: float, accumulating: bool) -> None:
        self.decay, self.accumulating = run.gamma * trace, bool(accumulating)
        self.estimates, self.column_count = run.values, run.q.shape[1]
        shape = (math.prod(run.q.shape),)
        self.count = 0
        self.indices, self.z = (
            allocate_like(run.q, np.intp, shape),
            allocate_like(run.q, float, shape),
        )
        """The first `count` entries: the index of each eligible estimate, and its trace."""

    def clear(self) -> None:
        self.count = 0

    def update(self, state: int, action: int, amount: float) -> None:
        """Decay the traces by γλ, visit a pair, and add `amount` × its trace to each estimate."""
        estimates, indices, z, decay = self.estimates, self.indices, self.z, self.decay
        visited, visited_trace, count = state * self.column_count + action, 1.0, 0
        for k in range(self.count):
            index, trace = indices[k], z[k] * decay
            if index == visited:
                visited_trace += trace * self.accumulating
            elif trace > MIN_TRACE:
                estimates[index] += amount * trace
                indices[count], z[count] = index, trace
                count += 1
        estimates[visited] += amount * visited_trace
        indices[count], z[count] = visited, visited_trace
        self.count = count + 1
