"""Solvers for models whose episodes are too long for an LU factorization in floating point.

Their bounds follow from the Markov chain tree theorem: a value is a ratio of sums of products with
one probability per state. A relative error d in the probabilities of m states therefore changes a
value by no more than a relative error 2md in the rewards would.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from agents.core.rounding import EPSILON, bound_sum_error
from agents.core.state_action_model import StateActionModel
from agents.core.types import Indices, Values
from agents.graph.reachability import find_improper_states
from agents.linalg.gth_elimination import (
    Edges,
    Numbers,
    WorkBudget,
    WorkLimitError,
    solve_by_elimination,
)
from agents.solvers.exact.arbitrary_precision import ArbitraryPrecisionModel, convert_numbers
from agents.solvers.policy_iteration import Evaluation, run_policy_iteration

RATIONAL_MAX_PAIRS = 1000
"""A larger model would exceed `RATIONAL_MAX_WORK`."""
RATIONAL_MAX_WORK = 2 * 10**11
"""The sum of the squared bit lengths of all computed fractions: a few seconds."""
MIN_BIT_LENGTH = 1000
"""Interpreter overhead makes a shorter fraction cost as much as one of this length."""


class BoundedSolution(NamedTuple):
    """The optimum, `values` and the true values of `policy` are within `error` of each other."""

    policy: Indices
    values: Values
    error: Values


def solve_chain_by_elimination(chain: StateActionModel) -> BoundedSolution | None:
    """Solve a chain by GTH elimination in `longdouble`. Return None if that is too costly.

    Where the platform has it, `longdouble` adds three digits and prevents underflow.
    """
    matrix, dtype = chain.transitions, np.longdouble
    edges = Edges(chain.source_states, matrix.indices, matrix.data.astype(dtype))
    # Separate columns for the two signs keep all terms positive.
    rewards = np.column_stack(
        [chain.rewards.clip(0), (-chain.rewards).clip(0), chain.reward_errors]
    )
    termination = chain.termination_probabilities.astype(dtype)
    try:
        totals, rounding_count = solve_by_elimination(
            edges, termination, rewards.astype(dtype), WorkBudget(np.inf)
        )
    except WorkLimitError:
        return None
    if not totals.max() < np.finfo(float).max:
        return None
    gains, costs, reward_errors = totals.astype(float).T
    relative_error = float(bound_sum_error(chain.successor_counts).sum()) + EPSILON
    relative_error += rounding_count * float(np.finfo(dtype).eps)
    error = 2 * (relative_error * (gains + costs) + reward_errors)
    return BoundedSolution(np.arange(chain.n_states), gains - costs, error)


def solve_in_rationals(model: StateActionModel, policy: Indices) -> BoundedSolution | None:
    """Run policy iteration in fractions from a proper policy. Return None if that is too costly.

    The optimum with the rewards raised by their error bounds is the upper bound. Its policy's
    values with the rewards lowered are the lower bound.
    """
    if len(model) > RATIONAL_MAX_PAIRS:
        return None
    relative_error = 4 * model.n_states * bound_sum_error(model.max_successor_count)
    errors = 2 * model.reward_errors + relative_error * np.abs(model.rewards)
    raised, lowered = (convert_numbers(model.rewards + e, Fraction) for e in (errors, -errors))
    rational = _convert_to_rationals(model)
    values = np.empty(0, object)

    def evaluate(policy: Indices) -> Evaluation | None:
        nonlocal values
        if find_improper_states(model, policy).any():
            return None
        values = rational.evaluate_policy(raised, policy)
        return Evaluation(rational.compute_advantages(raised, values))

    try:
        policy, converged = run_policy_iteration(model, policy, evaluate, RATIONAL_MAX_PAIRS)
        if not converged:
            return None
        upper, lower = values.astype(float), rational.evaluate_policy(lowered, policy).astype(float)
    except WorkLimitError, OverflowError:
        return None
    return BoundedSolution(policy, (upper + lower) / 2, upper - lower + 2 * EPSILON * np.abs(upper))


def _convert_to_rationals(model: StateActionModel) -> ArbitraryPrecisionModel:
    matrix, terminating = model.transitions.tocoo(), np.flatnonzero(model.is_terminating)
    probabilities = np.append(matrix.data, model.termination_probabilities[terminating])
    outcomes = Edges(
        np.append(matrix.row, terminating),
        np.append(matrix.col, np.full(len(terminating), model.n_states)),
        convert_numbers(probabilities, Fraction),
    )
    budget = WorkBudget(RATIONAL_MAX_WORK, _measure_rational_cost)
    return ArbitraryPrecisionModel.from_outcomes(model, outcomes, budget)


def _measure_rational_cost(operands: Numbers) -> int:
    return sum(max(x.denominator.bit_length(), MIN_BIT_LENGTH) ** 2 for x in operands)
