"""Classification of a table's terminal states, and index arrays over its entries."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gridworlds.table.arrays import Table
from gridworlds.table.cache import cache_per_table

type Mask = NDArray[np.bool_]


def list_pair_entries(
    table: Table, pairs: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the entry indices of these state-action `pairs`, and each pair's offset in them."""
    rows, ends = pairs, pairs + 1
    if table.pairs is not None:
        rows, ends = table.pairs.searchsorted(rows), table.pairs.searchsorted(ends)
    first = table.bounds[rows]
    counts = table.bounds[ends] - first
    offsets = np.concatenate([[0], np.cumsum(counts, dtype=np.intp)])
    return np.repeat(first - offsets[:-1], counts) + np.arange(offsets[-1]), offsets


def compute_source_states(table: Table) -> NDArray[np.int32]:
    """Return the source state of each entry."""
    return np.repeat(np.arange(table.n_states, dtype=np.int32), table.entry_counts)


@cache_per_table
def find_closed_states(table: Table) -> Mask:
    """Return the states that have no transition to another state, including those with none."""

    def is_leaving(entries: NDArray[np.integer], states: NDArray[np.integer]) -> Mask:
        return (table.next_state.take(entries) != states) & (table.probability.take(entries) > 0)

    # Testing the first and the last entry of each state eliminates most states in O(S).
    offsets = table.state_offsets.astype(np.intp)
    is_closed = offsets[1:] == offsets[:-1]
    states = (~is_closed).nonzero()[0]
    for entries in (offsets, offsets[1:] - 1):
        states = states.compress(~is_leaving(entries.take(states), states))
        if not len(states):
            return is_closed
    is_closed[states] = True
    entries, states = _list_entries(table, states)
    is_closed[states[is_leaving(entries, states)]] = False
    return is_closed


@cache_per_table
def find_absorbing_states(table: Table) -> Mask:
    """Return the closed states in which every reward is 0."""
    is_absorbing = find_closed_states(table).copy()
    if is_absorbing.any():
        states, rewards, _ = _list_self_loops(table)
        is_absorbing[states[rewards != 0]] = False
    return is_absorbing


@cache_per_table
def find_exit_states(table: Table) -> Mask:
    """Return the closed states in which every transition terminates, with the same reward."""
    is_exit = find_closed_states(table).copy()
    states, rewards, terminated = _list_self_loops(table)
    is_exit[states[~terminated]] = False
    is_exit[states[1:][(rewards[1:] != rewards[:-1]) & (states[1:] == states[:-1])]] = False
    return is_exit


def find_continuing_absorbing_states(table: Table) -> Mask:
    """Return the absorbing states that have a self-loop without the `terminated` flag."""
    return find_absorbing_states(table) & ~find_exit_states(table)


@cache_per_table
def find_idle_states(table: Table) -> Mask:
    """Return the states in which the action has no effect: absorbing states and exit states."""
    return find_absorbing_states(table) | find_exit_states(table)


def _list_entries(
    table: Table, states: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the entries of `states` that have a positive probability, and the state of each."""
    offsets = table.state_offsets
    starts = offsets[states].astype(np.intp)
    counts = offsets[states + 1] - starts
    entries = np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts)
    is_possible = table.probability.take(entries) > 0
    return entries[is_possible], states.repeat(counts)[is_possible]


def _list_self_loops(table: Table) -> tuple[NDArray[np.intp], NDArray[np.float64], Mask]:
    """Return the state, reward and `terminated` flag of each transition of a closed state."""
    entries, states = _list_entries(table, find_closed_states(table).nonzero()[0])
    if table.pair_rewards is None:
        rewards = table.reward.take(entries)
    else:  # Reading `table.reward` would compute it for every entry.
        pairs = table.offsets.searchsorted(entries.astype(np.int32), side="right") - 1
        rewards = table.pair_rewards.take(pairs)
    return states, rewards, table.terminated.take(entries)


@cache_per_table
def find_entered_states(table: Table) -> Mask:
    """Return the states that have a transition from another state."""
    return find_successors(table, table.probability > 0)


@cache_per_table
def find_states_entered_only_by_termination(table: Table) -> Mask:
    """Return the states that other states enter, but only by terminated transitions."""
    is_continuing = (table.probability > 0) & ~table.terminated
    return find_entered_states(table) & ~find_successors(table, is_continuing)


def mark_terminated_on_entry(table: Table, states: Mask | None = None) -> Table:
    """Return `table` with `terminated` set on every transition into `states`.

    `states` defaults to the absorbing states. If no flag changes, the result is `table` itself.
    """
    if states is None:
        entries = _find_continuing_entries_into_absorbing(table)
    elif (states <= find_absorbing_states(table)).all():
        entries = _find_continuing_entries_into_absorbing(table)
        entries = entries[states[table.next_state[entries]]]
    else:
        entries = _find_continuing_entries(table, states)
    if not len(entries):
        return table
    terminated = table.terminated.copy()
    terminated[entries] = True
    return replace(table, terminated=terminated)


@cache_per_table
def _find_continuing_entries_into_absorbing(table: Table) -> NDArray[np.intp]:
    return _find_continuing_entries(table, find_absorbing_states(table))


def _find_continuing_entries(table: Table, states: Mask) -> NDArray[np.intp]:
    """Return the entries that lead into `states` and are not terminated."""
    if not states.any():
        return np.zeros(0, np.intp)
    return (states[table.next_state] > table.terminated).nonzero()[0]


def find_successors(table: Table, entries: Mask) -> Mask:
    """Return the next states of the marked `entries`, ignoring self-loops."""
    is_entered = np.zeros(table.n_states, dtype=bool)
    is_entered[table.next_state[entries & (table.next_state != compute_source_states(table))]] = (
        True
    )
    return is_entered
