"""Conversion between a table and the state-action model that the solvers use."""

from copy import copy

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices, Mask
from agents.core.validation import check_result_size
from gridworlds.table import Table
from gridworlds.table.cache import cache_per_table
from gridworlds.table.matrices import has_ascending_next_states, has_zero_probabilities
from gridworlds.table.terminals import find_absorbing_states, find_closed_states

CACHE_MAX_ENTRIES = 5_000_000
"""The model of a larger table uses too much memory to cache for the next call on its env."""
_CLOSED_STATES_KEY = "closed states"


def get_absorbing_model(table: Table) -> StateActionModel:
    """Return the model of `table` in absorbing form if it has one, else in terminating form."""
    is_small = len(table.probability) <= CACHE_MAX_ENTRIES
    return (_get_cached_model if is_small else _build_absorbing_model)(table)


def build_terminating_model(table: Table, zero_value_states: Mask) -> StateActionModel:
    """Return the model of `table` in which transitions into `zero_value_states` terminate."""
    is_terminating = table.terminated | zero_value_states.take(table.next_state)
    return _build_continuing_model(table, None).terminate_transitions(is_terminating)


def _build_absorbing_model(table: Table) -> StateActionModel:
    is_absorbing = find_absorbing_states(table)
    if has_zero_probabilities(table) or (
        table.terminated.any() and not is_absorbing[table.next_state[table.terminated]].all()
    ):
        return build_terminating_model(table, is_absorbing)
    return _build_continuing_model(table, is_absorbing if is_absorbing.any() else None)


_get_cached_model = cache_per_table(_build_absorbing_model)


def _build_continuing_model(table: Table, absorbing_states: Mask | None) -> StateActionModel:
    """Return a model that shares the table's entries, and ignores their `terminated` flags.

    The original index of a pair is `state * n_actions + action`. A state with no action gets one
    pair, which terminates.
    """
    pairs, offsets = list_pairs(table)
    shape = len(pairs), table.n_states
    matrix = sparse.csr_array((table.probability, table.next_state, offsets), shape)
    if has_ascending_next_states(table):
        matrix.has_canonical_format = True
    if (rewards := table.pair_rewards) is None:
        terms = copy(matrix)
        terms.data = table.probability * table.reward
        rewards = terms @ np.ones(table.n_states)
    elif len(pairs) < len(rewards):
        rewards = rewards.take(pairs)
    terminations, errors = np.zeros(len(pairs)), np.zeros(len(pairs))
    if offsets is table.bounds:
        states = np.arange(table.n_states).repeat(table.n_actions)
    else:
        states = pairs // table.n_actions
        terminations[offsets[1:] == offsets[:-1]] = 1
    for array in (states, matrix.indptr, terminations, rewards, errors, pairs):
        array.setflags(write=False)
    return StateActionModel(
        table.n_states, states, matrix, terminations, rewards, errors, pairs, absorbing_states
    )


def has_same_terminations(table: Table, model: StateActionModel, rewards: Floats) -> bool:
    """Return whether `model` has the same terminations under `rewards`, one per pair."""
    if _CLOSED_STATES_KEY not in model.cache:
        # A state that only terminated transitions enter has no effect on the terminations.
        is_relevant = np.zeros(table.n_states, bool)
        if find_closed_states(table).any():
            is_relevant[table.next_state[~table.terminated]] = True
            is_relevant &= find_closed_states(table)
        rows = is_relevant[model.state_indices].nonzero()[0]
        rewarded_states = (is_relevant & ~find_absorbing_states(table)).nonzero()[0]
        model.cache[_CLOSED_STATES_KEY] = rows, rewarded_states
    rows, rewarded_states = model.cache[_CLOSED_STATES_KEY]
    return not len(rows) or np.array_equal(
        np.unique(model.state_indices[rows[rewards[rows] != 0]]), rewarded_states
    )


def list_pairs(table: Table) -> tuple[Indices, NDArray[np.int32]]:
    """Return the available pairs, plus action 0 of each state that has none, and their offsets."""
    bounds = table.bounds
    is_available = bounds[1:] > bounds[:-1]
    if table.pairs is None and is_available.all():
        return np.arange(len(is_available)), bounds
    rows = is_available.nonzero()[0]
    pairs = rows if table.pairs is None else table.pairs[rows]
    offsets = np.append(bounds[rows], bounds[-1])
    added_pairs = (table.entry_counts == 0).nonzero()[0] * table.n_actions
    if not len(added_pairs):
        return pairs, offsets
    indices = pairs.searchsorted(added_pairs)
    return np.insert(pairs, indices, added_pairs), np.insert(offsets, indices, offsets[indices])


def expand_to_actions(
    values: NDArray, pairs: Indices, shape: tuple[int, int], missing: float
) -> NDArray:
    """Return an (S, A) array with `values` at `pairs`: a view if every action is available."""
    if len(pairs) == shape[0] * shape[1]:
        return values.reshape(shape)
    check_result_size(
        f"an array over {shape[0]:,} states and {shape[1]:,} actions",
        shape[0] * shape[1] * values.itemsize,
        "number each state's actions from 0",
    )
    full = np.full(shape, missing, values.dtype)
    full.put(pairs, values)
    return full
