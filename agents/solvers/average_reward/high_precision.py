"""The gain and the bias in `Decimal`s, for a small model that mixes too slowly for floats.

With the discount rate ρ, a policy's values are gain / ρ + bias, to within ρ × T² × the largest
reward, where T bounds the mixing time of every policy. T is at most the number of states divided
by the product of each state's smallest probability. So with a small enough ρ, discounted policy
iteration gives the gain and the bias to the last digit of a float.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from decimal import Context, Decimal, localcontext

import numpy as np

from agents.core.errors import ConvergenceError
from agents.core.mdp import MDP
from agents.core.rounding import EPSILON
from agents.core.types import Floats, Indices
from agents.linalg.gth_elimination import Edges, WorkBudget, WorkLimitError
from agents.solvers.average_reward.components import drop_self_loops
from agents.solvers.average_reward.gain import Gain
from agents.solvers.exact.arbitrary_precision import ArbitraryPrecisionModel, convert_numbers
from agents.solvers.policy_iteration import Evaluation, run_policy_iteration

GUARD_DIGITS = 40
"""They cover the bound's constant factors, and the rounding errors of all allowed operations."""
TRUNCATION_ERROR = 1e-20
"""The error that remains with those digits."""
MAX_WORK = 3_000_000
"""Multiplications of 300 digits: a few seconds."""


def run_with_decimal_fallback[Result](
    in_floats: Callable[[MDP, float], Result],
    in_decimals: Callable[[MDP], Result],
    mdp: MDP,
    tol: float,
) -> Result:
    """Call `in_floats`, and if its result is unproven, `in_decimals`."""
    try:
        return in_floats(mdp, tol)
    except ConvergenceError:
        if tol >= EPSILON:
            with suppress(WorkLimitError):
                return in_decimals(mdp)
        raise


def compute_gain_in_decimals(mdp: MDP) -> Gain:
    context, rate = _choose_precision(mdp)
    with localcontext(context):
        decimal, rewards = _convert_to_decimals(mdp, context)
        values = np.empty(0, object)

        def evaluate(policy: Indices) -> Evaluation:
            nonlocal values
            values = decimal.evaluate_policy(rewards, policy, rate)
            min_gain = rate * Decimal(TRUNCATION_ERROR) / 2
            return Evaluation(decimal.compute_advantages(rewards, values), min_gain)

        # The work budget runs out before the iteration limit.
        policy, _ = run_policy_iteration(
            mdp.state_action_model, mdp.state_action_model.state_offsets[:-1], evaluate, MAX_WORK
        )
        gain = (values * rate).astype(float)
    gain[np.abs(gain) < TRUNCATION_ERROR / 2] = 0
    return Gain(
        gain, TRUNCATION_ERROR + EPSILON * float(np.abs(gain).max()), mdp.get_row_actions(policy)
    )


def compute_bias_in_decimals(chain: MDP) -> tuple[Floats, Floats]:
    """Return the bias and its error bound. Richardson extrapolation cancels the term gain / ρ."""
    context, rate = _choose_precision(chain)
    with localcontext(context):
        (decimal, rewards), policy = _convert_to_decimals(chain, context), np.arange(chain.n_states)
        single, double = (decimal.evaluate_policy(rewards, policy, k * rate) for k in (1, 2))
        bias = (2 * double - single).astype(float)
    if not np.isfinite(bias).all():
        raise WorkLimitError
    return bias, TRUNCATION_ERROR + EPSILON * np.abs(bias)


def _choose_precision(mdp: MDP) -> tuple[Context, Decimal]:
    """Return the decimal context and the discount rate ρ."""
    model, smallest = drop_self_loops(mdp), np.ones(mdp.n_states)
    np.minimum.at(smallest, model.source_states, model.transitions.data)
    np.minimum.at(
        smallest,
        model.state_indices,
        np.where(model.is_terminating, model.termination_probabilities, 1),
    )
    mixing_digits = math.log10(mdp.n_states) - np.log10(smallest).sum()
    reward_digits = math.ceil(math.log10(max(1, mdp.max_abs_reward)))
    rate_digits = math.ceil(2 * mixing_digits) + reward_digits + GUARD_DIGITS
    precision = 2 * rate_digits + reward_digits + GUARD_DIGITS
    return Context(prec=precision, Emin=-(10**8), Emax=10**8), Decimal(f"1e-{rate_digits}")


def _convert_to_decimals(mdp: MDP, context: Context) -> tuple[ArbitraryPrecisionModel, np.ndarray]:
    """Return the dynamics and each pair's expected reward, from the table's own outcomes."""
    table, model = mdp.table, mdp.state_action_model
    budget = WorkBudget(MAX_WORK / max(1, context.prec / 300) ** 2)
    for _ in range(10):  # Converting an outcome costs about ten multiplications.
        budget.charge(table.reward)
    counts = np.diff(table.offsets).take(model.original_indices)
    empty = np.flatnonzero(counts == 0)  # The pair of a state with no action terminates.
    outcomes = Edges(
        np.append(np.arange(len(model)).repeat(counts), empty),
        np.append(
            np.where(table.terminated, mdp.n_states, table.next_state),
            np.full(len(empty), mdp.n_states),
        ),
        convert_numbers(np.append(table.probability, np.ones(len(empty))), Decimal),
    )
    decimal = ArbitraryPrecisionModel.from_outcomes(model, outcomes, budget)
    rewards = convert_numbers(np.append(table.reward, np.zeros(len(empty))), Decimal)
    return decimal, decimal.compute_expectation(rewards)
