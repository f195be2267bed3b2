"""A transition table as flat arrays."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_ENTRIES = 300_000_000
"""The limit on a table's entries, and on its state-action pairs. That many take about 7 GB."""

_ENTRY_BYTES = 42
"""Twice the size of an entry, because building a table needs temporary arrays of its own size."""
_PHYSICAL_MEMORY_BYTES = (
    os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else None
)
"""None on Windows, which raises MemoryError. POSIX systems overcommit and then kill the process."""

_MAX_BINCOUNT_ENTRIES = 4_000
"""Up to this count, `np.bincount` is faster than constructing a SciPy matrix."""

type Entry = tuple[float, int, float, bool]


def check_size(count: int, item_name: str = "entries") -> None:
    """Raise a ValueError if `count` exceeds `MAX_ENTRIES` or would not fit in physical memory."""
    if count > MAX_ENTRIES:
        raise ValueError(
            f"The table would have {count:,} {item_name}; the limit is {MAX_ENTRIES:,}."
        )
    if _PHYSICAL_MEMORY_BYTES and count * _ENTRY_BYTES > _PHYSICAL_MEMORY_BYTES:
        raise ValueError(
            f"The table would have {count:,} {item_name}, which take "
            f"{count * _ENTRY_BYTES / 1e9:.1f} GB to build; "
            f"this machine has {_PHYSICAL_MEMORY_BYTES / 1e9:.1f} GB."
        )


@contextmanager
def convert_memory_error() -> Iterator[None]:
    """Convert a MemoryError to a ValueError, for a process with a memory limit."""
    try:
        yield
    except MemoryError as error:
        raise ValueError(f"The model does not fit in memory. {error}".strip()) from None


def compute_offsets(counts: NDArray[np.integer]) -> NDArray[np.int32]:
    """Return the start offset of each segment and the end of the last, given their lengths."""
    check_size(int(counts.sum(dtype=np.int64)))
    offsets = np.zeros(counts.size + 1, np.int32)
    np.cumsum(counts, dtype=np.int32, out=offsets[1:])
    return offsets


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The entries of `P`, in `P`'s own order, with states and actions as indices.

    The entries of `P[s][a]` are `offsets[pair]:offsets[pair + 1]`, where
    `pair = s * n_actions + a`. An empty range is an unavailable action; the probabilities in
    any other sum to 1. The arrays are shared, so they are read-only.
    """

    bounds: NDArray[np.int32]
    """`offsets`, restricted to the state-action pairs in `pairs`."""
    probability: NDArray[np.float64]
    next_state: NDArray[np.int32]
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    states: Sequence[Hashable]
    """The keys of `P`, by index: a `range` if they are 0…n−1 or the elements of an env's space."""
    actions: Sequence[Hashable]
    pairs: NDArray[np.int64] | None = None
    """The ascending pairs that `bounds` lists, or None for all. This keeps memory proportional to
    the entries when each state has its own actions."""

    def __post_init__(self) -> None:
        for array in (self.bounds, *self.columns):
            array.setflags(write=False)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @cached_property
    def offsets(self) -> NDArray[np.int32]:
        """The entry offset of every state-action pair, of shape (S * A + 1,)."""
        if self.pairs is None:
            return self.bounds
        n_pairs = self.n_states * self.n_actions
        check_size(n_pairs, "pairs of state and action")
        offsets = self.bounds.repeat(np.diff(self.pairs, prepend=-1, append=n_pairs))
        offsets.setflags(write=False)
        return offsets

    @property
    def pair_rewards(self) -> NDArray[np.float64] | None:
        """The reward of each pair if all its entries are known to share it, or None."""
        return vars(self).get("_pair_rewards")

    def set_pair_rewards(self, rewards: NDArray[np.float64]) -> Table:
        """Record that `reward` repeats the per-pair `rewards`, and return this table."""
        rewards.setflags(write=False)
        vars(self)["_pair_rewards"] = rewards
        return self

    def with_reward(self, reward: NDArray[np.float64]) -> Table:
        """Return `replace(self, reward=reward)`, in a tenth of the time."""
        reward.setflags(write=False)
        other = object.__new__(Table)
        vars(other).update(vars(self), reward=reward, _pair_rewards=None)
        return other

    def with_keys(self, states: Sequence[Hashable], actions: Sequence[Hashable]) -> Table:
        """Return the same entries under other keys. Unlike `replace`, this keeps `pair_rewards`."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), states=states, actions=actions)
        return other

    @property
    def state_offsets(self) -> NDArray[np.int32]:
        """The entries of state `s` are `state_offsets[s]:state_offsets[s + 1]`."""
        if self.pairs is None:
            return self.bounds[:: self.n_actions]
        return self.bounds[self.pairs.searchsorted(np.arange(self.n_states + 1) * self.n_actions)]

    @property
    def n_states(self) -> int:
        """The number of states, S."""
        return len(self.states)

    @property
    def n_actions(self) -> int:
        """The number of actions, A."""
        return len(self.actions)

    @property
    def available(self) -> NDArray[np.bool_]:
        """A mask of shape (S, A), which is True where an action is available."""
        return (self.offsets[1:] > self.offsets[:-1]).reshape(self.n_states, self.n_actions)

    def is_available(self, states: ArrayLike, actions: ArrayLike) -> NDArray[np.bool_]:
        """Return `available[states, actions]` without allocating the S×A mask."""
        rows = np.asarray(states, np.int64) * self.n_actions + np.asarray(actions)
        if self.pairs is None:
            return self.bounds[rows + 1] > self.bounds[rows]
        first, last = self.pairs.searchsorted(rows), self.pairs.searchsorted(rows + 1)
        return self.bounds[last] > self.bounds[first]

    @property
    def first_actions(self) -> NDArray[np.intp]:
        """The index of each state's first available action, or 0 if it has none."""
        if self.pairs is None:
            return self.available.argmax(axis=1)
        rows = self.bounds.searchsorted(self.state_offsets[:-1], side="right") - 1
        return self.pairs.take(rows, mode="clip") % self.n_actions * (self.entry_counts > 0)

    @property
    def entry_counts(self) -> NDArray[np.int32]:
        """The number of entries of each state, over all its actions."""
        return np.diff(self.state_offsets)

    @property
    def columns(self) -> tuple[NDArray, ...]:
        """The four parts of the entries, in the order of `P`'s tuples."""
        return self.probability, self.next_state, self.reward, self.terminated

    def sum_by_pair(self, per_entry: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the sum of `per_entry` over each state-action pair, of shape (S, A)."""
        n_pairs = len(self.offsets) - 1
        if len(per_entry) <= _MAX_BINCOUNT_ENTRIES:
            pairs = np.arange(n_pairs).repeat(self.offsets[1:] - self.offsets[:-1])
            totals = np.bincount(pairs, per_entry, n_pairs).astype(np.float64, copy=False)
        else:
            # A sparse product sums many short segments faster than NumPy does.
            from scipy.sparse import csr_array

            matrix = csr_array((per_entry, self.next_state, self.offsets), (n_pairs, self.n_states))
            totals = matrix @ np.ones(self.n_states)
        return totals.reshape(self.n_states, self.n_actions)

    def build_row(self, state: int) -> dict[int, list[Entry]]:
        """Return the row of the state index `state` as Python numbers, keyed by action index."""
        return self.build_rows(state, state + 1)[0]

    def build_rows(self, start: int, stop: int) -> list[dict[int, list[Entry]]]:
        """Return the `row` of each state index from `start` up to `stop`."""
        n_actions = self.n_actions
        begin, end = start * n_actions, stop * n_actions + 1
        if self.pairs is None:
            bounds = self.bounds[begin:end].tolist()
        else:
            bounds = self.bounds[self.pairs.searchsorted(np.arange(begin, end))].tolist()
        first, last = bounds[0], bounds[-1]
        entries = list(zip(*[column[first:last].tolist() for column in self.columns], strict=True))
        lists = [entries[low - first : high - first] for low, high in pairwise(bounds)]
        return [dict(enumerate(lists[k : k + n_actions])) for k in range(0, len(lists), n_actions)]

    def with_rows(self, states: NDArray[np.integer], rows: Table) -> Table:
        """Return a copy in which the ascending `states` have the successive rows of `rows`."""
        counts = np.diff(self.offsets).reshape(-1, self.n_actions)
        is_replaced_state = np.zeros(self.n_states, bool)
        is_replaced_state[states] = True
        is_kept_entry = np.repeat(~is_replaced_state, counts.sum(axis=1))
        counts[states] = np.diff(rows.offsets).reshape(-1, self.n_actions)
        is_new_entry = np.repeat(is_replaced_state, counts.sum(axis=1))
        columns: list[NDArray] = []
        for old, new in zip(self.columns, rows.columns, strict=True):
            column = np.empty(len(is_new_entry), old.dtype)
            column[~is_new_entry] = old[is_kept_entry]
            column[is_new_entry] = new
            columns.append(column)
        probability, next_state, reward, terminated = columns
        return Table(
            compute_offsets(counts),
            probability,
            next_state,
            reward,
            terminated,
            self.states,
            self.actions,
        )

    def __deepcopy__(self, memo: dict) -> Table:
        return self  # A table is immutable.
