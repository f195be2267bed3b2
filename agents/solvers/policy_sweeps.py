"""Partial evaluation of a fixed policy, whose transitions are copied into contiguous memory."""

from functools import partial
from typing import NamedTuple

import numpy as np

from agents.core.state_action_model import StateActionModel
from agents.core.threads import ENTRIES_PER_THREAD, map_in_threads
from agents.core.types import Floats, Indices, Values
from agents.jit.arrays import (
    SIMD_MIN_LENGTH,
    Index,
    ModelArrays,
    StateRange,
    Unsigned,
    dot_row,
    get_model_arrays,
    partition_states,
)
from agents.jit.compiler import FASTMATH_NO_NAN, Kernel, inline_helper
from agents.solvers.convergence import FULL_PRECISION

DENSE_COPY_MIN_SWEEPS = 8
"""From this many sweeps, copying a dense policy's rows for BLAS saves time."""
THREADED_MIN_TRANSITIONS = 4 * ENTRIES_PER_THREAD
"""With fewer, moving the values between cores after each sweep costs what the threads save."""
MAX_PADDED_RATIO = 1.5
"""Long rows are copied only if padding multiplies their mean length by at most this."""
SWEEPS_PER_CALL = 1000
"""Compiled code cannot be interrupted, so the kernel returns after this many sweeps."""


class PolicyRows(NamedTuple):
    """Each state's pair, its reward, and its transitions padded to `width` (ELLPACK format).

    A fixed width makes the loop branches predictable. Long rows that are contiguous or
    of uneven length are not copied, and have width 0.
    """

    policy: Indices
    rewards: Floats
    next_states: Unsigned
    probabilities: Floats
    width: np.uint64


def allocate_policy_rows(model: StateActionModel) -> PolicyRows:
    """Return buffers for a policy, with the pair -1 in each state."""
    n, length = model.n_states, model.max_successor_count
    is_compact = length * len(model) <= MAX_PADDED_RATIO * model.transitions.nnz
    is_copied = length < SIMD_MIN_LENGTH or (is_compact and not get_model_arrays(model).is_sorted)
    width = length if is_copied else 0
    entries = np.empty(n * width, np.uint32), np.empty(n * width)
    return PolicyRows(np.full(n, -1), np.empty(n), *entries, np.uint64(width))


def estimate_sweep_transitions(model: StateActionModel, rows: PolicyRows) -> float:
    return len(rows.probabilities) or model.transitions.nnz / len(model) * model.n_states


def sweep_policy(
    model: StateActionModel, rows: PolicyRows, gamma: float, values: Values, sweep_count: int
) -> tuple[Values, Values]:
    """Return the values after the last sweep and the one before it. This overwrites `values`."""
    size, previous = estimate_sweep_transitions(model, rows), np.empty(len(values))
    sweep = partial(policy_sweep_kernel.compiled, get_model_arrays(model), rows, gamma)
    is_long = size > ENTRIES_PER_THREAD and sweep_count >= DENSE_COPY_MIN_SWEEPS
    if is_long and model.expectation.dense is not None:
        matrix = model.expectation.dense[rows.policy]
        for remaining in reversed(range(sweep_count)):
            previous, values = values, rows.rewards + gamma * matrix.dot(values)
            change = values - previous
            # Once all states change equally, the remaining sweeps are a geometric series.
            if (
                remaining
                and not model.can_terminate
                and np.ptp(change) <= FULL_PRECISION * abs(values[0])
            ):
                terms = change[0] * gamma ** np.arange(1, remaining + 1)
                return values + terms.sum(), values + terms[:-1].sum()
    elif size > THREADED_MIN_TRANSITIONS:
        for _ in range(sweep_count):
            map_in_threads(sweep, partition_states(model), values, previous, 1)
            previous, values = values, previous
    else:
        for remaining in range(sweep_count, 0, -SWEEPS_PER_CALL):
            sweep(values, previous, count := min(remaining, SWEEPS_PER_CALL), (0, len(values)))
            previous, values = (values, previous) if count % 2 else (previous, values)
    return values, previous


@inline_helper
def set_policy_row(
    arrays: ModelArrays, rewards: Floats, rows: PolicyRows, state: Index, pair: Index
) -> None:
    rows.policy[state], rows.rewards[state] = pair, rewards[pair]
    start = np.uint64(arrays.pair_offsets[pair])
    stop = np.uint64(arrays.pair_offsets[pair + np.uint32(1)])
    for k in range(rows.width):
        slot, is_stored = np.uint64(state) * rows.width + k, start + k < stop
        entry = start + k if is_stored else np.uint64(0)
        rows.next_states[slot] = arrays.next_states[entry]
        rows.probabilities[slot] = arrays.probabilities[entry] * is_stored


@inline_helper
def compute_policy_q_value(
    arrays: ModelArrays, rows: PolicyRows, gamma: float, values: Values, state: Index
) -> float:
    if rows.width:
        slot = state * rows.width
        total = dot_row(
            rows.next_states, rows.probabilities, False, slot, slot + rows.width, values
        )
        return rows.rewards[state] + gamma * total
    _, offsets, next_states, probabilities, is_sorted = arrays
    pair = np.uint32(rows.policy[state])
    start, stop = offsets[pair], offsets[pair + np.uint32(1)]
    total = dot_row(next_states, probabilities, is_sorted, start, stop, values)
    return rows.rewards[state] + gamma * total


@Kernel.with_options(fastmath=FASTMATH_NO_NAN)
def policy_sweep_kernel(
    arrays: ModelArrays,
    rows: PolicyRows,
    gamma: float,
    values: Values,
    out: Values,
    sweep_count: int,
    states: StateRange,
) -> None:
    """Sweep `sweep_count` times, and swap `values` and `out` after each sweep."""
    for _ in range(sweep_count):
        sweep_states(arrays, rows, gamma, values, out, states)
        values, out = out, values


@inline_helper
def sweep_states(
    arrays: ModelArrays,
    rows: PolicyRows,
    gamma: float,
    values: Values,
    out: Values,
    states: StateRange,
) -> None:
    # A constant width lets the compiler unroll the row, which saves a quarter of the time.
    if rows.width == 2:
        _sweep_fixed_width(rows, 2, gamma, values, out, states)
    elif rows.width == 3:
        _sweep_fixed_width(rows, 3, gamma, values, out, states)
    elif rows.width == 4:
        _sweep_fixed_width(rows, 4, gamma, values, out, states)
    elif rows.width == 5:
        _sweep_fixed_width(rows, 5, gamma, values, out, states)
    elif rows.width == 6:
        _sweep_fixed_width(rows, 6, gamma, values, out, states)
    else:
        for state in range(np.uint64(states[0]), np.uint64(states[1])):
            out[state] = compute_policy_q_value(arrays, rows, gamma, values, state)


@inline_helper
def _sweep_fixed_width(
    rows: PolicyRows, width: int, gamma: float, values: Values, out: Values, states: StateRange
) -> None:
    for state in range(np.uint64(states[0]), np.uint64(states[1])):
        slot, total = state * np.uint64(width), 0.0
        for k in range(np.uint64(width)):
            total += rows.probabilities[slot + k] * values[rows.next_states[slot + k]]
        out[state] = rows.rewards[state] + gamma * total
