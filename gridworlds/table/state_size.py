"""An estimate of the memory that users' states take, to reject states that grow without bound."""

import reprlib
import sys
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import fields, is_dataclass

MAX_STATE_BYTES = 1 << 22
MAX_STATE_DEPTH = 500
"""Hashing a tuple recurses into it, so the time per state grows with its nesting depth."""
MAX_INTEGER_BITS = 10_000
"""Integers that keep doubling share 61 hash values, so a dict of them takes quadratic time."""
MIN_BUDGET_BYTES = 500_000_000
BUDGET_BYTES_PER_STATE = 500

# The first states are all measured, because a state that doubles fills memory in 30 steps.
_FULLY_MEASURED_STATES = 256
_SAMPLE_INTERVAL = 64


class LimitError(ValueError):
    """A model exceeds a size limit."""


class StateSizeMonitor:
    """Measures a sample of the states that a search finds. The caller must keep them all alive.

    Args:
        max_states: The limit on the number of states. The memory budget grows with it.
    """

    def __init__(self, max_states: int) -> None:
        self.next_index = 0
        """The index of the next state to pass to `check_state`."""
        self._budget = max(MIN_BUDGET_BYTES, BUDGET_BYTES_PER_STATE * max_states)
        self._estimated_bytes = self._state_bytes = 0
        self._integer_bits = 0
        self._depths: dict[int, int] = {}
        """The nesting depth of each measured object, by id. A shared object is counted once."""

    def check_state(self, state: Hashable) -> None:
        """Add `state` to the estimate, and raise a `LimitError` if a limit is exceeded."""
        index, self._state_bytes = self.next_index, 0
        interval = 1 if index < _FULLY_MEASURED_STATES else _SAMPLE_INTERVAL
        depth = self._measure_object(state, 0)
        self._estimated_bytes += interval * self._state_bytes
        self.next_index += interval
        advice = "If a state holds a history or another value that keeps growing, bound it"
        if depth > MAX_STATE_DEPTH:
            problem = f"A state is nested more than {MAX_STATE_DEPTH} levels deep"
        elif self._integer_bits > MAX_INTEGER_BITS:
            problem = f"A state holds an integer of more than {MAX_INTEGER_BITS:,} bits"
        elif index and self._state_bytes > MAX_STATE_BYTES:
            problem = f"A state takes more than {MAX_STATE_BYTES / 1e6:.0f} MB"
        elif self._estimated_bytes > self._budget:
            problem = f"The first {index:,} states take more than {self._budget / 1e6:,.0f} MB"
            advice += f"; or raise max_states, which allows {BUDGET_BYTES_PER_STATE} bytes for each"
        else:
            return
        raise LimitError(f"{problem}. The last found was {reprlib.repr(state):.200}. {advice}.")

    def _measure_object(self, value: object, level: int) -> int:
        """Add the bytes of the unseen parts of `value` to the total, and return its depth."""
        if (depth := self._depths.get(id(value))) is not None:
            return depth
        self._state_bytes += sys.getsizeof(value)
        if isinstance(value, int):
            self._integer_bits = max(self._integer_bits, value.bit_length())
        depth = self._depths[id(value)] = 1
        for child in _get_children(value) if level < MAX_STATE_DEPTH else ():
            depth = max(depth, 1 + self._measure_object(child, level + 1))
        self._depths[id(value)] = depth
        return depth


def _get_children(value: object) -> Iterable[object]:
    if isinstance(value, tuple | frozenset):
        return value
    if isinstance(value, Mapping):
        return value.values()
    if is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in fields(value) if field.compare]
    return ()
