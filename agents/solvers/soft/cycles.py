"""At gamma=1, soft values are finite only if every cycle costs more than its entropy earns."""

from dataclasses import replace

import numpy as np

from agents.core.errors import ConvergenceError, UnboundedError
from agents.core.mdp import MDP
from agents.core.types import Floats
from agents.solvers.average_reward.components import EndComponents
from agents.solvers.average_reward.multichain import DISCOUNT_RATES
from agents.solvers.soft.bounds import SoftModel, solve_by_policy_iteration
from agents.solvers.soft.softmax import Softmax

MAX_REFINEMENTS = 3
"""Each multiplies the width of Odoni's bounds by about the discount rate × the mixing time."""
ADVICE = "use a discount (gamma < 1) or a horizon"


def solve_undiscounted(
    mdp: MDP, softmax: Softmax, optimal_values: Floats, tol: float
) -> tuple[Floats, float]:
    """Return the soft values and their error bound. They are -inf where `optimal_values` are."""
    _check_cycles_are_negative(mdp, SoftModel.from_mdp(mdp, softmax, 1.0), optimal_values)
    return solve_by_policy_iteration(mdp, softmax, 1.0, optimal_values, tol)


def _check_cycles_are_negative(mdp: MDP, soft: SoftModel, optimal_values: Floats) -> None:
    """Raise unless Odoni's bounds show that every end component has a negative soft gain."""
    model, names = soft.model, mdp.table.states
    is_finite_pair = np.isfinite(mdp.state_action_model.compute_q_values(optimal_values))
    action_counts = np.bincount(model.state_indices, is_finite_pair)
    # Leaving a free cycle with probability ε earns ε log(1/ε) in each of 1/ε rounds.
    free = EndComponents.from_model(model, model.rewards >= 0).states
    if len(free := free[action_counts[free] > 1]):
        raise UnboundedError(
            f"state {names[free[0]]!r} is on a cycle that has no cost and earns entropy forever, "
            f"so at gamma=1 its soft value is infinite: {ADVICE}"
        )
    components = EndComponents.from_model(model)
    states, soft = components.states, soft.select(components.model.original_indices)
    for _ in range(1 + MAX_REFINEMENTS):
        is_positive = components.partition.min(soft.compute_residual(-1)[states]) > 0
        if is_positive.any():
            raise UnboundedError(
                f"state {names[states[is_positive.argmax()]]!r} is on a cycle that earns more "
                f"entropy than it costs, at temperature={soft.temperature:g}, so at gamma=1 its "
                f"soft value is infinite: lower the temperature, or {ADVICE}"
            )
        if not len(undecided := states[soft.compute_residual(1)[states] >= 0]):
            return
        termination = soft.model.termination_probabilities + DISCOUNT_RATES[0]
        discounted = replace(soft.model, termination_probabilities=termination, cache={})
        soft = soft.subtract_potential(
            replace(soft, model=discounted).run_newton(np.zeros(model.n_states))[0]
        )
    raise ConvergenceError(
        f"state {names[undecided[0]]!r} is on a cycle whose costs and entropy cancel to within "
        f"rounding errors, so at gamma=1 soft_value_iteration cannot prove its value: {ADVICE}"
    )
