"""Successive Bellman backups with temporary action elimination (Hastings, 1976).

When the values change, the gap between two Q values changes by at most the span of that change.
The *drift* is the sum of those spans. A pair is eliminated until its *expiry*: the drift at which
its gap to the best pair could have closed. It is evaluated again slightly earlier, to allow for
ties and rounding errors, so the result equals that of a backup of all pairs.
"""

import math
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from agents.core.rounding import EPSILON, MAX_VALUE, TIE_TOLERANCE, bound_sum_error, get_range
from agents.core.state_action_model import StateActionModel
from agents.core.threads import ENTRIES_PER_THREAD, map_in_threads
from agents.core.types import Actions, Floats, Indices, Values
from agents.jit.arrays import (
    Index,
    ModelArrays,
    StateRange,
    Unsigned,
    as_read_only,
    compute_best_q_value,
    compute_q_value,
    get_model_arrays,
    partition_states,
)
from agents.jit.compiler import FASTMATH_NO_NAN, Kernel, inline_helper
from agents.solvers.afterstates import Afterstates, build_dense_afterstates, find_afterstates
from agents.solvers.policy_sweeps import (
    THREADED_MIN_TRANSITIONS,
    PolicyRows,
    allocate_policy_rows,
    compute_policy_q_value,
    estimate_sweep_transitions,
    set_policy_row,
)

PER_PAIR_MIN_TRANSITIONS = 64
"""With no more transitions per state, there is one expiry per state instead of one per pair."""
MAX_ACTIVE_FRACTION, FULL_BACKUPS_BEFORE_RETRY = 0.5, 40
"""If a larger fraction of the transitions remains active, this many full backups follow."""
MIN_TRANSITIONS = 10_000
"""On a smaller model, a full backup is faster than maintaining the expiries."""
STATE_OVERHEAD_TRANSITIONS = 5
"""Maintaining a state's expiry costs about as much as this many transitions."""
THREADED_MIN_WORK = 2 * ENTRIES_PER_THREAD
"""The number of active transitions from which a backup uses threads."""

type TieSettings = tuple[int, float, float]
"""The number of actions, and the relative and absolute tolerance within which Q values tie."""
type GreedyArrays = tuple[Actions, Actions]
"""The actions to prefer where they tie for the best, and the output array of greedy actions."""
NO_GREEDY = np.zeros(0, np.intp), np.zeros(0, np.intp)
NO_TIES, NO_EXPECTATIONS = (0, 0.0, 0.0), np.zeros(0)


class _Constants(NamedTuple):
    gamma: float
    max_action_count: int
    relative_margin: float
    max_reward: float
    tracks_policy: bool


def select_backup_kernel(model: StateActionModel, gamma: float) -> Kernel:
    """Return the kernel that the first backup calls, unless the policy is tracked."""
    is_small = model.transitions.nnz < MIN_TRANSITIONS and not _has_many_transitions(model)
    return full_backup_kernel if gamma and is_small else active_backup_kernel


def _has_many_transitions(model: StateActionModel) -> bool:
    return model.max_action_count * model.max_successor_count > PER_PAIR_MIN_TRANSITIONS


class ActionElimination:
    """Computes Bellman backups of a sequence of value functions.

    Attributes:
        rows: If `tracks_policy`, the greedy policy of the last backup.
    """

    def __init__(self, model: StateActionModel, gamma: float, tracks_policy: bool = False) -> None:
        n, self._ranges = model.n_states, partition_states(model)
        self.rows, self._absorbing_states = allocate_policy_rows(model), model.absorbing_states
        self._arrays, self._rewards = get_model_arrays(model), as_read_only(model.rewards)
        margin = 8 * (TIE_TOLERANCE + bound_sum_error(model.max_successor_count))
        max_reward = float(max(model.rewards.max(), -model.rewards.min()))
        constants = _Constants(
            float(gamma),
            model.max_action_count,
            margin,
            max_reward,
            tracks_policy,
        )
        self._inputs = self._arrays, self._rewards, as_read_only(model.original_indices), constants

        is_large_state = _has_many_transitions(model)
        # With the few backups of modified policy iteration, a dense model needs no shared rows.
        dense = build_dense_afterstates(model) if is_large_state and tracks_policy else None
        self._afterstates = dense or (find_afterstates(model) if is_large_state else None)
        is_per_pair = is_large_state and self._afterstates is dense
        self._pair_expiries = np.full(len(model) if is_per_pair else 0, -np.inf)
        self._state_expiries = np.full(n, -np.inf)
        self._previous_values, self._drift, self._max_value = np.zeros(n), 0.0, 0.0
        self._can_terminate = model.can_terminate

        min_work = estimate_sweep_transitions(model, self.rows) + STATE_OVERHEAD_TRANSITIONS * n
        self._always_threaded, self._is_threaded = min_work > THREADED_MIN_TRANSITIONS, True
        allows_full = gamma and not (is_large_state or tracks_policy)
        self._max_work = MAX_ACTIVE_FRACTION * model.transitions.nnz if allows_full else math.inf
        is_small = select_backup_kernel(model, gamma) is full_backup_kernel
        self._full_backups_left = math.inf if allows_full and is_small else 0

    def back_up(
        self,
        values: Values,
        greedy: GreedyArrays = NO_GREEDY,
        ties: TieSettings = NO_TIES,
        out: Values | None = None,
    ) -> Values | None:
        """Return each state's best Q value. It may be None if a |value| is not below `MAX_VALUE`.

        The greedy action is the preferred one if that ties for the best, else the lowest that does.
        """
        out = np.empty(len(values)) if out is None else out
        self._full_backups_left -= 1
        if self._full_backups_left >= 0:
            map_in_threads(self._back_up_all, self._ranges, values, out, greedy, ties)
            return out
        values = np.array(values, np.float64)
        low, high = get_range(values)
        if not -MAX_VALUE < low <= high < MAX_VALUE:
            return None
        self._max_value = max(self._max_value, high, -low)
        low, high = get_range(np.subtract(values, self._previous_values, out=self._previous_values))
        span = max(high, 0.0) - min(low, 0.0) if self._can_terminate else high - low
        self._previous_values, self._drift = values, (self._drift + span) * (1 + 4 * EPSILON)

        expectations, is_threaded = NO_EXPECTATIONS, self._is_threaded
        has_many_pairs = len(self._rewards) > THREADED_MIN_WORK
        if not self._max_value:
            is_threaded = has_many_pairs  # Only the rewards are read.
        elif self._afterstates:
            expectations = self._compute_expectations(self._afterstates, values)
            is_threaded = self._always_threaded or (len(expectations) > 0 and has_many_pairs)
        ranges = self._ranges if is_threaded else [(0, len(out))]
        inputs = expectations, values, span, self._drift, self._max_value, out, greedy, ties
        work = sum(map_in_threads(self._back_up_active, ranges, *inputs))
        self._is_threaded = self._always_threaded or work > THREADED_MIN_WORK
        # Nearly all pairs are active in the first backup after full ones, whatever the model.
        if work > self._max_work and self._full_backups_left < -1:
            self._full_backups_left = FULL_BACKUPS_BEFORE_RETRY
        return out

    def bound_min_gap(self) -> float:
        """If `tracks_policy`, bound the gap between best and second-best pairs from below."""
        is_counted = True if self._absorbing_states is None else ~self._absorbing_states
        return float(self._state_expiries.min(initial=np.inf, where=is_counted)) - self._drift

    def set_policy(self, policy: Indices) -> None:
        """Copy the transitions of `policy` into `rows`."""
        set_policy_kernel.compiled(
            self._arrays, self._rewards, self.rows, self._state_expiries, policy
        )

    @cached_property
    def _back_up_all(self) -> partial[None]:
        # numba takes longer to recognize a named tuple than to back up a hundred states.
        arrays, rewards, original_indices, constants = self._inputs
        inputs = tuple(arrays), rewards, original_indices, tuple(constants)
        return partial(full_backup_kernel.compiled, *inputs)

    @cached_property
    def _back_up_active(self) -> partial[int]:
        indices = self._afterstates.indices if self._afterstates else np.zeros(0, np.uint32)
        expiries = self._pair_expiries, self._state_expiries
        return partial(active_backup_kernel.compiled, *self._inputs, self.rows, *expiries, indices)

    def _compute_expectations(self, afterstates: Afterstates, values: Values) -> Floats:
        """Return each afterstate's expected value, unless the few active pairs cost less."""
        expiries = self._pair_expiries if len(self._pair_expiries) else self._state_expiries
        active_fraction = np.count_nonzero(expiries <= self._drift) / len(expiries)
        is_cheaper = active_fraction > afterstates.relative_cost
        return afterstates.expectation(values) if is_cheaper else NO_EXPECTATIONS


@Kernel
def set_policy_kernel(
    arrays: ModelArrays, rewards: Floats, rows: PolicyRows, state_expiries: Floats, policy: Indices
) -> None:
    for state in range(np.uint64(len(policy))):
        if policy[state] != rows.policy[state]:
            set_policy_row(arrays, rewards, rows, state, np.uint32(policy[state]))
            state_expiries[state] = -np.inf


@Kernel.with_options(fastmath=FASTMATH_NO_NAN)
def full_backup_kernel(
    array_fields: tuple[Any, ...],
    rewards: Floats,
    original_indices: Indices,
    constant_fields: tuple[Any, ...],
    values: Values,
    out: Values,
    greedy: GreedyArrays,
    ties: TieSettings,
    states: StateRange,
) -> None:
    """Back up all pairs of `states`."""
    arrays, constants = ModelArrays(*array_fields), _Constants(*constant_fields)
    (preferred, actions), (n_actions, rtol, atol) = greedy, ties
    q, gamma = np.empty(constants.max_action_count), constants.gamma
    state_range = range(np.uint64(states[0]), np.uint64(states[1]))
    if not len(actions):
        for state in state_range:
            out[state] = compute_best_q_value(arrays, rewards, gamma, values, state)
        return
    for state in state_range:
        start, stop = arrays.state_offsets[state], arrays.state_offsets[state + np.uint64(1)]
        best, second, best_pair = -np.inf, -np.inf, start
        for pair in range(start, stop):
            q[pair - start] = value = compute_q_value(arrays, rewards, gamma, values, pair)
            best, second, best_pair = _update_top_two(best, second, best_pair, value, pair)
        out[state], base = best, np.int64(state) * n_actions
        if second >= best - (atol + 2 * rtol * (abs(best) + constants.max_reward)):
            best_pair = _find_tied_pair(
                q, rewards, original_indices, start, stop, best, ties, base + preferred[state]
            )
        actions[state] = original_indices[np.uint64(best_pair)] - base


@Kernel.with_options(fastmath=FASTMATH_NO_NAN)
def active_backup_kernel(
    arrays: ModelArrays,
    rewards: Floats,
    original_indices: Indices,
    constants: _Constants,
    rows: PolicyRows,
    pair_expiries: Floats,
    state_expiries: Floats,
    afterstate_indices: Unsigned,
    expectations: Floats,
    values: Values,
    span: float,
    drift: float,
    max_value: float,
    out: Values,
    greedy: GreedyArrays,
    ties: TieSettings,
    states: StateRange,
) -> int:
    """Back up the active pairs. Return the number of transitions of their states."""
    gamma = constants.gamma
    margin = constants.relative_margin * (max_value + constants.max_reward + drift)
    deadline, (preferred, actions) = drift + margin, greedy
    q, work = np.empty(constants.max_action_count), 0
    active = np.empty(constants.max_action_count, np.uint32)
    for state in range(np.uint64(states[0]), np.uint64(states[1])):
        base = np.int64(state) * ties[0]
        if state_expiries[state] > deadline:
            best = compute_policy_q_value(arrays, rows, gamma, values, state)
            best_pair: Index = np.uint32(rows.policy[state])
        else:
            start, stop = arrays.state_offsets[state], arrays.state_offsets[state + np.uint64(1)]
            best, second, best_pair, expiry = -np.inf, -np.inf, start, np.inf
            if len(expectations) or not max_value:
                for pair in range(start, stop):
                    value = rewards[pair]
                    if max_value:
                        value += gamma * expectations[afterstate_indices[pair]]
                    q[pair - start] = value
                    best, second, best_pair = _update_top_two(best, second, best_pair, value, pair)
                for pair in range(start, stop if len(pair_expiries) else start):
                    pair_expiries[pair] = drift + (best - q[pair - start])
            elif not len(pair_expiries):
                for pair in range(start, stop):
                    q[pair - start] = value = compute_q_value(arrays, rewards, gamma, values, pair)
                    best, second, best_pair = _update_top_two(best, second, best_pair, value, pair)
            else:
                # Listing the active pairs first avoids an unpredictable branch for each pair.
                active_count = np.uint32(0)
                for pair in range(start, stop):
                    pair_expiry = pair_expiries[pair]
                    active[active_count], q[pair - start] = pair, -np.inf
                    active_count += np.uint32(pair_expiry <= deadline)
                    expiry = min(expiry, pair_expiry if pair_expiry > deadline else np.inf)
                for index in range(active_count):
                    pair = active[index]
                    q[pair - start] = value = compute_q_value(arrays, rewards, gamma, values, pair)
                    best, second, best_pair = _update_top_two(best, second, best_pair, value, pair)
                for index in range(active_count):
                    pair_expiries[active[index]] = drift + (best - q[active[index] - start])
            expiry = min(expiry, drift + (best - second))
            work += arrays.pair_offsets[stop] - arrays.pair_offsets[start]
            if len(actions) and best - second <= margin:
                best_pair = _find_tied_pair(
                    q, rewards, original_indices, start, stop, best, ties, base + preferred[state]
                )
            # Copying a row saves time only if the state's other pairs then stay eliminated.
            is_stale = best_pair != rows.policy[state]
            if is_stale & (constants.tracks_policy | (expiry > deadline + 4 * span)):
                set_policy_row(arrays, rewards, rows, state, best_pair)
                is_stale = False
            state_expiries[state] = -np.inf if is_stale else expiry
        if len(actions):
            actions[state] = original_indices[np.uint64(best_pair)] - base
        out[state] = best
    return work


@inline_helper
def _update_top_two(
    best: float, second: float, best_pair: Index, value: float, pair: Index
) -> tuple[float, float, Index]:
    """Return the two highest Q values and the best pair, after including `value` of `pair`."""
    return max(best, value), max(second, min(best, value)), pair if value > best else best_pair


@inline_helper
def _find_tied_pair(
    q: Floats,
    rewards: Floats,
    original_indices: Indices,
    start: int,
    stop: int,
    best: float,
    ties: TieSettings,
    preferred: int,
) -> int:
    """Return the pair with the original index `preferred` if it ties, else the lowest that does."""
    _, rtol, atol = ties
    threshold, result = best - (rtol * abs(best) + atol), stop
    for pair in range(start, stop):
        is_tied = q[pair - start] + rtol * abs(rewards[pair]) >= threshold
        result = (
            pair if is_tied & ((result == stop) | (original_indices[pair] == preferred)) else result
        )
    return result
