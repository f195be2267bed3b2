"""Find a candidate for `agents.bounds.episode_length`, component by component."""

import math

import numpy as np

from agents.bounds.certification import compute_max_norm
from agents.bounds.episode_length import verify_episode_lengths
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Mask, Values
from agents.graph import strong_components
from agents.jit.arrays import ModelArrays, Unsigned, dot_row, get_model_arrays
from agents.jit.compiler import Kernel, KernelGroup, inline_helper

RELATIVE_GAP = 1e-6
"""Pairs compete within this fraction of the largest value. It allows about 1e8 steps."""
STEP_WEIGHT = 1.01
"""Each step counts as slightly more than 1, which leaves a margin for rounding errors."""
INITIAL_STEP_COST, STEP_COST_FACTOR, MIN_STEP_COST = 1 / 8, 1 / 3, 1e-6
"""The step cost of the first sweep of a component, its factor per sweep, and its lower limit."""
MAX_ERROR_FRACTION = 0.25
"""The rest of the allowed error is for the distance of a textbook planner from the optimum."""
MAX_SWEEPS = 30
"""With more, the per-state bound is about as fast."""


def bound_by_episode_length(
    model: StateActionModel, values: Values, upper_q: Floats, residual: float, allowed_error: Values
) -> Values | float:
    """Bound the error of `values`, and of a greedy policy, at gamma=1; or return inf.

    Args:
        model: A model in terminating form.
        values: Shape (S,): finite values.
        upper_q: Each pair's Q value plus any error bound of its reward that `residual` omits.
        residual: The residual of `agents.bounds.residual`, which includes rounding errors.
        allowed_error: The search stops once a state's bound exceeds a fraction of this.
    """
    if not KERNELS.should_compile():
        return math.inf
    gap = max(RELATIVE_GAP * compute_max_norm(values), residual)
    is_competing = upper_q >= (values - gap).take(model.state_indices)
    components = strong_components.find_strong_components(model)
    inputs = is_competing, *components, residual / MAX_ERROR_FRACTION, allowed_error
    lengths = _compute_lengths.compiled(get_model_arrays(model), *inputs)
    return verify_episode_lengths(model, is_competing, lengths, residual, gap)


@Kernel
def _compute_lengths(
    arrays: ModelArrays,
    is_competing: Mask,
    order: Unsigned,
    offsets: Unsigned,
    error_per_step: float,
    allowed_error: Values,
) -> Values:
    """Return a candidate for N ≥ `STEP_WEIGHT` + P N. After a failure, it has zeros."""
    state_offsets, pair_offsets, next_states, probabilities, _ = arrays
    lengths, scaled_times = np.zeros(len(order)), np.zeros(len(order))
    for component in range(len(offsets) - 1):
        start, stop = offsets[component], offsets[component + 1]
        if stop == start + 1:
            state, length = order[start], STEP_WEIGHT
            for pair in range(state_offsets[state], state_offsets[state + 1]):
                total, exit_probability = STEP_WEIGHT, 1.0
                for entry in range(pair_offsets[pair], pair_offsets[pair + 1]):
                    total += probabilities[entry] * lengths[next_states[entry]]
                    exit_probability -= probabilities[entry] * (next_states[entry] == state)
                length = max(length, is_competing[pair] * total / max(exit_probability, 1e-100))
            if length * error_per_step > allowed_error[state]:
                break
            lengths[state] = length
            continue
        states, length_after_exit, max_error = order[start:stop], 0.0, np.inf
        for state in states:
            max_error = min(max_error, allowed_error[state])
            first_pair, stop_pair = state_offsets[state], state_offsets[state + 1]
            for entry in range(pair_offsets[first_pair], pair_offsets[stop_pair]):
                length_after_exit = max(length_after_exit, lengths[next_states[entry]])
        min_step_cost = max(MIN_STEP_COST, error_per_step / max_error)
        step_cost = _bound_exit_times(arrays, is_competing, states, scaled_times, min_step_cost)
        if step_cost == 0 or length_after_exit * error_per_step > max_error:
            break
        for state in states:
            lengths[state] = length_after_exit + STEP_WEIGHT * scaled_times[state] / step_cost
            scaled_times[state] = 0
    return lengths


@inline_helper
def _bound_exit_times(
    arrays: ModelArrays,
    is_competing: Mask,
    states: Unsigned,
    scaled_times: Values,
    min_step_cost: float,
) -> float:
    """Find x ≥ c + P x on one component, with x = 0 outside it. Return c, or 0 on failure.

    x / c bounds the steps until the component is left. Sweeps lower x from 1. Once a state has been
    lowered, it satisfies the inequality for that c and any smaller one. So the sweeps need not
    converge: they only need to reach every state.
    """
    state_offsets, pair_offsets, next_states, probabilities, _ = arrays
    for state in states:
        scaled_times[state] = 1
    step_cost, previous_count = INITIAL_STEP_COST, len(states)
    for _ in range(MAX_SWEEPS):
        unreached_count = 0
        for state in states:
            highest = 0.0
            for pair in range(state_offsets[state], state_offsets[state + 1]):
                start, stop = pair_offsets[pair], pair_offsets[pair + 1]
                total = dot_row(next_states, probabilities, False, start, stop, scaled_times)
                highest = max(highest, is_competing[pair] * total)
            scaled_times[state] = min(scaled_times[state], highest + step_cost)
            unreached_count += scaled_times[state] == 1
        if unreached_count == 0:
            return step_cost
        if unreached_count == previous_count and step_cost <= min_step_cost:
            break
        step_cost = max(step_cost * STEP_COST_FACTOR, min(min_step_cost, step_cost))
        previous_count = unreached_count
    return 0.0


KERNELS = KernelGroup(*strong_components.KERNELS.kernels, _compute_lengths)
