"""Search for lower and upper bounds on a reduced model's values. `agents.bounds` verifies them."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from agents.bounds.exact import verify_lower_bound, verify_upper_bound
from agents.core.rounding import RESOLUTION
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices, Values
from agents.graph.end_components import find_end_components
from agents.graph.reachability import find_proper_policy
from agents.solvers.exact.lookahead import PositiveCycleError, evaluate_policy, optimize_policy

BONUS_PER_STEP_COST = 1e-4
"""Each pair earns this fraction of the step cost as a bonus, to make the inequalities strict."""
MAX_BONUS_PER_ERROR = 1e-12
"""Limits that bonus, relative to the allowed error. It is 100 times the rounding error of that."""
MERGE_TOLERANCES = (10, 1, 100, -1)
"""Adjacent states whose values differ by at most this many step costs form an equal-value class.
Too small a tolerance leaves near-improper policies. Too large a one may close a positive cycle or
allow free retries of a rare event, so the last attempt merges nothing."""
UNIFORM_ERROR = 1e-9
"""Errors up to this size are charged to every state, which is easier to verify."""
STOP_DURATION = 1e5
"""Staying forever counts as this many steps, so that a tied path to termination is preferred."""


def find_lower_bound(model: StateActionModel, policy: Indices) -> tuple[Values, Values, Values]:
    """Return a lower bound on a policy's values (or -inf), the values, and the episode lengths."""
    durations = np.where(model.original_indices < 0, STOP_DURATION, 1.0)
    values, errors, lengths = (
        evaluate_policy(model, policy, rewards)
        for rewards in (model.rewards, model.reward_errors, durations)
    )
    # The rounding error of a solve is proportional to the values of a state and its successors.
    magnitude = np.abs(values) + np.abs(errors)
    uniform = min(magnitude.max(), UNIFORM_ERROR) * durations
    magnitude = magnitude[model.state_indices] + model.expectation(magnitude) + uniform
    lower = values - 2 * errors - 8 * RESOLUTION * evaluate_policy(model, policy, magnitude)
    if not verify_lower_bound(model.select(policy).subtract_potential(lower)):
        lower = np.full(model.n_states, -np.inf)
    return lower, values, lengths


def find_upper_bound(
    model: StateActionModel,
    policy: Indices,
    values: Values,
    correction: Values,
    step_costs: Floats,
    allowed_error: Floats,
    max_level: float = np.inf,
) -> Values:
    """Return a proven upper bound on the optimum minus `values`, or inf.

    It is the optimum of a relaxation, in which each pair also earns its reward's error bound.
    Each equal-value class of `values + correction` is merged into one state, or a policy could
    stay in it to accumulate those error bounds. All values above `max_level` count as equal.
    """
    upper, tried_sizes = np.full(len(values), np.inf), set()
    estimate = values + correction
    levels = np.minimum(estimate, max_level)
    for tolerance in MERGE_TOLERANCES:
        relaxation, labels = _merge_equal_value_classes(model, levels, tolerance * step_costs)
        if relaxation.n_states in tried_sizes:
            continue
        tried_sizes.add(relaxation.n_states)
        bonus = np.minimum(BONUS_PER_STEP_COST * step_costs, MAX_BONUS_PER_ERROR * allowed_error)
        potential, bonus, max_values = (
            _max_by_label(array, labels) for array in (estimate, bonus, allowed_error)
        )
        excess = _solve_relaxation(relaxation, policy, potential, bonus, max_values)
        upper = np.minimum(upper, (potential[labels] - values) + excess[labels])
        if (upper <= allowed_error).all():
            break
    return upper


def _max_by_label(array: Floats, labels: Indices) -> Floats:
    maxima = np.full(labels.max() + 1, -np.inf)
    np.maximum.at(maxima, labels, array)
    return maxima


def _solve_relaxation(
    model: StateActionModel, policy: Indices, potential: Values, bonus: Values, max_values: Values
) -> Values:
    """Return a proven upper bound on the optimum minus `potential`, or inf.

    `policy` holds the original indices of the pairs to start from.
    """
    unproven = np.full(model.n_states, np.inf)
    is_loop = ~model.is_terminating & (model.successor_counts == 0)
    if (model.rewards + model.reward_errors > 0)[is_loop].any():
        return unproven
    model = model.select(~is_loop).subtract_potential(potential)
    penalties = ~np.isin(model.original_indices, policy) * max_values[model.state_indices]
    policy = find_proper_policy(model, model.rewards - penalties)
    rewards = model.rewards + 2 * model.reward_errors + bonus[model.state_indices]
    try:
        _, upper = optimize_policy(model.with_rewards(rewards), policy, bonus / 2, max_values)
    except PositiveCycleError:
        return unproven
    return upper if verify_upper_bound(model.subtract_potential(upper)) else unproven


def _merge_equal_value_classes(
    model: StateActionModel, values: Values, tolerance: Floats
) -> tuple[StateActionModel, Indices]:
    """Merge states of equal value that nearly free transitions connect; also return the labels."""
    model = model.reset_indices()
    matrix, sources = model.transitions, model.source_states
    is_free = (model.rewards <= 0) & (model.rewards >= -tolerance[model.state_indices])
    is_link = np.abs(values.take(matrix.indices) - values.take(sources)) <= tolerance.take(sources)
    is_link &= np.repeat(is_free, model.successor_counts)
    if not is_link.any():
        return model, np.arange(model.n_states)
    arrays = is_link, matrix.indices, matrix.indptr[model.state_offsets]
    links = sparse.csr_array(arrays, (model.n_states,) * 2, copy=True)
    links.eliminate_zeros()
    labels = csgraph.connected_components(links, directed=False)[1]

    is_exit = model.sum_over_transitions(labels.take(matrix.indices) != labels.take(sources)) > 0
    kept = np.flatnonzero(
        is_exit | model.is_terminating | (model.rewards + model.reward_errors > 0)
    )
    kept = kept[labels[model.state_indices[kept]].argsort(kind="stable")]
    merged = model.select(kept).merge_states(labels)
    # Merging can close new cycles, such as out of a class and straight back.
    _, components = find_end_components(merged, is_free[merged.original_indices])
    if components.max() + 1 == merged.n_states:
        return merged, labels
    return merged.merge_states(components), components[labels]
