"""The optimal gain within each end component, between Odoni's bounds."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from agents.bounds.certification import is_within_tolerance
from agents.core.mdp import MDP
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices, Mask
from agents.graph.end_components import find_end_components
from agents.solvers.average_reward.multichain import Partition, bound_value_rounding, optimize_gain

MAX_REFINEMENTS = 8
"""Each gains about 14 digits, and rewards can be as large as 1e100."""
TIE_ERROR_FACTOR = 1000
"""Advantages within this many rounding errors tie, because the values have errors too."""


def drop_self_loops(mdp: MDP) -> StateActionModel:
    """Return the model without its self-loop entries, which add nothing to an advantage.

    Unlike `eliminate_self_loops`, this does not rescale the pairs: each still takes one step.
    """
    model = mdp.build_model_with_reward_errors()
    transitions = model.transitions.copy()
    transitions.data[transitions.indices == model.source_states] = 0
    transitions.eliminate_zeros()
    return replace(model, transitions=transitions, cache={})


@dataclass(frozen=True)
class EndComponents:
    """The maximal end components of a model, as a model of their own.

    Attributes:
        states: The components' states, as indices of the whole model.
        model: The pairs that stay in their component. Its original indices refer to the whole.
        partition: The component of each of `states`.
    """

    states: Indices
    model: StateActionModel
    partition: Partition

    @classmethod
    def from_model(cls, model: StateActionModel, allowed: Mask | None = None) -> EndComponents:
        is_inner, labels = find_end_components(model, allowed)
        inner, is_member = model.reset_indices().select(is_inner), model.find_states_with(is_inner)
        states, new_indices, matrix = (
            np.flatnonzero(is_member),
            np.cumsum(is_member) - 1,
            inner.transitions,
        )
        arrays = matrix.data, new_indices.astype(np.int32)[matrix.indices], matrix.indptr
        inner = replace(
            inner,
            n_states=len(states),
            state_indices=new_indices[inner.state_indices],
            transitions=sparse.csr_array(arrays, (len(inner), len(states))),
            cache={},
        )
        return cls(states, inner, Partition(np.unique(labels[states], return_inverse=True)[1]))

    def find_containing(self, states: Indices) -> Mask:
        """Return, for each of `self.states`, whether its component contains one of `states`."""
        return self.partition.max(np.isin(self.states, states)) > 0


@dataclass(frozen=True)
class GainBounds:
    """The optimal gain of staying in each component, indexed like `EndComponents.model`.

    Attributes:
        lower: A lower bound on the gain of `policy`.
        upper: An upper bound on the gain of every policy.
        values: The policy's bias plus a constant per component. It has no error bound.
        ties: The pairs that can be repeated with no loss of gain, to within rounding.
    """

    lower: Floats
    upper: Floats
    policy: Indices
    values: Floats
    ties: Mask

    @property
    def gain(self) -> Floats:
        return np.where((self.lower <= 0) & (self.upper >= 0), 0.0, (self.lower + self.upper) / 2)


def bound_component_gains(model: StateActionModel, partition: Partition, tol: float) -> GainBounds:
    """Return bounds that are within `tol` of each other, unless rounding errors prevent that."""
    values, policy = optimize_gain(model, partition, model.find_best_pairs(model.rewards))
    shaped = model.subtract_potential(values)
    advantages, errors = shaped.rewards, shaped.reward_errors
    tolerance = errors + bound_value_rounding(model, values)
    # The rounding error of a huge penalty on the policy's own pair must not make other pairs tie.
    threshold = (advantages - tolerance)[policy[model.state_indices]]
    ties = advantages + tolerance + TIE_ERROR_FACTOR * errors >= threshold

    lower = partition.min((advantages - errors)[policy])
    upper = partition.max(model.max_over_actions(advantages + errors))
    if not is_within_tolerance(upper - lower, tol, lower).all():
        upper, policy = _refine_upper_bound(shaped, partition, policy, tol / 4)
        chain = shaped.select(policy)
        negated = chain.with_rewards(-chain.rewards)
        lower = -_refine_upper_bound(negated, partition, chain.state_offsets[:-1], tol / 4)[0]
        ties[policy] = True
    return GainBounds(lower, upper, policy, values, ties)


def _refine_upper_bound(
    model: StateActionModel, partition: Partition, policy: Indices, tol: float
) -> tuple[Floats, Indices]:
    """Bound the gain by that of a model in which each pair also earns its reward's error bound.

    The large rounding error of a state with huge values then counts only as often as it is visited.
    """
    width = np.full(model.n_states, np.inf)
    for _ in range(MAX_REFINEMENTS):
        relaxed = model.with_rewards(model.rewards + model.reward_errors, np.zeros(len(model)))
        values, policy = optimize_gain(relaxed, partition, policy)
        model = relaxed.subtract_potential(values)
        upper = partition.max(model.max_over_actions(model.rewards + model.reward_errors))
        width, previous_width = upper - partition.min(model.rewards[policy]), width
        if (is_within_tolerance(width, tol, upper) | (width > previous_width / 2)).all():
            break
    return upper, policy
