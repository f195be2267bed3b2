"""Parse what a policy gives for one state: an action, or a probability for each action."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridworlds.table import SUM_TOLERANCE
from gridworlds.table.arrays import check_size
from gridworlds.table.policies.policy import Policy
from gridworlds.table.policies.validation import Q_TABLE_ADVICE, PolicyValidator
from gridworlds.table.wrappers.spaces import to_key

type Choice = int | NDArray[np.float64]
"""The index of an action, or the probability of each action."""


class ChoiceParser(PolicyValidator):
    """Converts a policy's entries to `Choice` values. `state` is an index, or None if unknown."""

    def parse_choice(self, state: int | None, entry: object) -> Choice:
        """Convert an action's key or label, a dict of probabilities, or A probabilities."""
        entry = drop_recurrent_state(entry)
        if (action := self.actions.find(entry)) is not None:
            return action
        if entry is None:
            raise self.build_error(state, "has no action")
        if isinstance(entry, Mapping):
            return self._parse_mapping(state, entry)
        with suppress(TypeError, ValueError):
            row = np.array(entry, dtype=float)
            if row.shape == (self.table.n_actions,) and not np.isnan(row).any():
                return row
        raise self.build_error(
            state,
            f"gives {entry!r}, which is neither an action nor {self.table.n_actions} probabilities",
        )

    def _parse_mapping(self, state: int | None, entry: Mapping[Any, Any]) -> Choice:
        row = np.zeros(self.table.n_actions)
        for name, probability in entry.items():
            if (action := self.actions.find(name)) is None:
                with suppress(TypeError):  # It may be an element of a Dict action space.
                    if (action := self.actions.find(to_key(entry))) is not None:
                        return action
                raise self.build_error(state, f"names {name!r}, which is not an action")
            row[action] += probability
        return row

    def parse_valid_choice(self, state: int | None, entry: object) -> Choice:
        """Parse `entry`, and check its probabilities and that its actions are available."""
        choice = self.parse_choice(state, entry)
        if not isinstance(choice, int):
            self.check_distribution(state, choice)
        if state is not None and not self.is_skipped[state]:
            available = self._available
            for action in [choice] if isinstance(choice, int) else np.flatnonzero(choice).tolist():
                if not (
                    self.table.is_available(state, action)
                    if available is None
                    else available[state, action]
                ):
                    raise self.build_unavailable_error((state,), action)
        return choice

    def check_distribution(self, state: int | None, row: NDArray[np.float64]) -> None:
        """Raise `ValueError` unless `row` is a probability distribution."""
        if row.min() < 0 or abs(row.sum() - 1) > SUM_TOLERANCE:
            cause = f"gives {row}, which are not probabilities that sum to 1. {Q_TABLE_ADVICE}"
            raise self.build_error(state, cause)

    @cached_property
    def _available(self) -> NDArray[np.bool_] | None:
        """The S×A mask, which is faster than `offers`, unless the table is too sparse for one."""
        return self.table.available if self.table.pairs is None else None

    def parse_entry(self, state: int, entry: object) -> Choice | None:
        """Parse the entry of a whole policy. With `partial`, None marks the state as skipped."""
        if entry is None and self.partial:
            self.is_skipped[state] = True
            return None
        choice = self.parse_choice(state, entry)
        if isinstance(choice, np.ndarray):
            check_size(self.shape[0] * self.shape[1], "probabilities of its policy")
        return choice

    def read_entries(self, entries: Sequence[object]) -> Policy:
        """Read one unparsed entry per state."""
        is_skipped = self.is_skipped.tolist()
        return self.read_choices(
            [
                None if is_skipped[state] else self.parse_entry(state, entry)
                for state, entry in enumerate(entries)
            ]
        )

    def read_choices(self, choices: Sequence[Choice | None]) -> Policy:
        """Read one parsed choice per state, which is None for a skipped state."""
        if not any(isinstance(choice, np.ndarray) for choice in choices):
            return self.read_actions(np.array([-1 if each is None else each for each in choices]))
        rows = np.zeros(self.shape)
        for row, choice in zip(rows, choices, strict=True):
            if isinstance(choice, np.ndarray):
                row[:] = choice
            elif isinstance(choice, int):
                row[choice] = 1
        return self.read_probabilities(rows)


def drop_recurrent_state(output: Any) -> Any:
    """Return the action of Stable-Baselines3's `predict`, which returns `(action, None)`."""
    is_pair = type(output) is tuple and len(output) == 2 and output[1] is None
    return output[0] if is_pair and isinstance(output[0], np.ndarray) else output
