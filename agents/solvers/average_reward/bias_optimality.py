"""Among the gain-optimal policies, find one with the highest bias (Denardo's third stage).

Such a policy repeats only the pairs that tie for a component's gain. Where those form an end
component, the bias is the relative values minus their long-run mean, so the best policy there
minimizes that mean. With this bias as a potential and the gain subtracted from each reward,
staying earns 0 and every other cycle is negative. What remains is a total-reward problem.

Ties are decided to within rounding errors, so the caller must prove the policy's gain.
"""

import numpy as np

from agents.core.mdp import MDP
from agents.core.rounding import TIE_TOLERANCE
from agents.core.types import Indices
from agents.solvers.average_reward.components import EndComponents, bound_component_gains
from agents.solvers.average_reward.gain import Decomposition, Gain
from agents.solvers.average_reward.multichain import get_min_reward_magnitude
from agents.solvers.optimum import find_optimum
from agents.solvers.problem import Problem


def maximize_bias(
    decomposition: Decomposition, gain: Gain, rtol: float, step_cost: float
) -> Indices:
    """Return the actions. Gains tie within `rtol`, and each transient step costs `step_cost`."""
    mdp, model, components = decomposition.mdp, decomposition.model, decomposition.components
    is_optimal, can_stay = decomposition.find_gain_optimal(gain, rtol)
    ties, bounds = np.zeros(len(model), dtype=bool), decomposition.bounds
    ties[components.model.original_indices] = bounds.ties & can_stay[components.model.state_indices]
    recurrent = EndComponents.from_model(model, ties)

    values, inner = (
        bounds.values[np.searchsorted(components.states, recurrent.states)],
        recurrent.model,
    )
    negated = inner.with_rewards(-values[inner.state_indices], np.zeros(len(inner)))
    lowest_mean = bound_component_gains(negated, recurrent.partition, decomposition.tol)
    potential = np.zeros(model.n_states)
    potential[recurrent.states] = values + lowest_mean.gain

    policy = mdp.get_policy_rows(gain.policy).copy()
    class_count, component_count = (
        c.partition.labels.max(initial=-1) for c in (recurrent, components)
    )
    if not (decomposition.is_inner.all() and class_count == component_count):
        total_reward = mdp
        # If nothing is subtracted, keep the rewards per outcome, from which shaping can be removed.
        if gain.values.any() or potential.any() or inner.rewards.any():
            # The upper bound of the gain keeps its error from making a cycle positive.
            upper = gain.values + gain.error_bound * (gain.values != 0)
            rewards = (
                model.subtract_potential(potential).rewards - upper[model.state_indices] - step_cost
            )
            rewards[inner.original_indices] = 0
            rewards[np.abs(rewards) < TIE_TOLERANCE * get_min_reward_magnitude(model)] = 0
            total_reward = mdp.with_rewards(mdp.expand_to_actions(rewards, 0.0))
        policy = mdp.get_policy_rows(
            _solve_total_reward(
                total_reward.restrict_actions(mdp.expand_to_actions(is_optimal, False))
            )
        )

    is_reached = recurrent.find_containing(EndComponents.from_model(model.select(policy)).states)
    policy[recurrent.states[is_reached]] = inner.original_indices[lowest_mean.policy[is_reached]]
    return mdp.get_row_actions(policy)


def _solve_total_reward(mdp: MDP) -> Indices:
    return mdp.get_row_actions(find_optimum(Problem(mdp, 1, 1e-8)).policy)
