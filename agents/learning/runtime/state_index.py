"""The mapping from observations to rows during training."""

from collections.abc import Hashable

from agents.learning.runtime.arrays import StateArrays
from agents.learning.runtime.problem import Problem
from gridworlds.table.wrappers.spaces import to_key


class StateIndex:
    """Finds the row of an observation. In an open problem, a new observation adds a row."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.arrays = StateArrays(len(problem.states), problem.is_open)
        self.added_rows: dict[Hashable, int] = {}
        """The rows that follow those of `problem.states`, in order of their first visit."""

    def __len__(self) -> int:
        return len(self._problem.states) + len(self.added_rows)

    def get_row(self, observation: object) -> int:
        """Return the row of `observation`, or raise `ValueError` if it is outside the space."""
        if not self._problem.is_open:
            return self._problem.get_row(observation)
        key = to_key(observation)
        row = self.added_rows.get(key)
        if row is None and (row := self._problem.states.find(key)) is None:
            self.arrays.reserve(len(self) + 1)
            row = self.added_rows[key] = len(self)
        return row

    def list_keys(self) -> list[Hashable]:
        """Return the key of every row."""
        return [*self._problem.states.keys, *self.added_rows]
