"""A model, a discount and a tolerance, with the graph analysis that precedes any solver."""

from functools import cached_property

import numpy as np

from agents.bounds.almost_sure import AlmostSureValues, find_almost_sure_values
from agents.bounds.residual import ResidualBound
from agents.core.mdp import MDP
from agents.core.state_action_model import StateActionModel
from agents.core.types import Mask
from agents.core.validation import check_tol
from agents.graph.end_components import find_cyclic_pairs
from agents.graph.reachability import has_proper_policy
from agents.solvers.convergence import FULL_PRECISION
from agents.solvers.thresholds import EXACT_MAX_STATES
from agents.solvers.undiscounted.reduction import Reduction


class Problem:
    """A planning problem. The constructor raises if the optimal values are undefined.

    Attributes:
        has_improper_policy: Whether gamma is 1 and some policy may never terminate.
        needs_reduction: Whether the Bellman equation may have several solutions, or none.
        almost_sure: The optimal values, if they follow from the graph alone.
        is_infinite: The states whose optimal value is -inf.
    """

    def __init__(self, mdp: MDP, gamma: float | None, tol: float) -> None:
        self.mdp = mdp
        mdp.check_no_overflow()
        self.gamma, self.tol = mdp.resolve_gamma(gamma), check_tol(tol)
        self.residual_bound = ResidualBound(mdp, self.gamma)
        self.has_improper_policy = self.needs_reduction = False
        self.almost_sure: AlmostSureValues | None = None
        if self.gamma == 1:
            self.has_improper_policy = are_cycles_negative = self.residual_bound.step_cost > 0
            if not are_cycles_negative:
                rewards = self.model.rewards[find_cyclic_pairs(self.model)]
                self.has_improper_policy = len(rewards) > 0
                are_cycles_negative = bool((rewards < 0).all())
            self.needs_reduction = self.has_improper_policy and not (
                are_cycles_negative and has_proper_policy(self.model)
            )
            if mdp.n_states > EXACT_MAX_STATES and not self.residual_bound.applies:
                self.almost_sure = find_almost_sure_values(mdp, self.has_improper_policy)
        self.is_infinite: Mask = np.zeros(mdp.n_states, bool)
        if self.needs_reduction and not self.almost_sure:
            self.is_infinite = self.reduction.is_infinite

    @property
    def model(self) -> StateActionModel:
        return self.mdp.state_action_model

    @property
    def iterated_model(self) -> StateActionModel:
        """The form of the model that the iterative methods and their bound use."""
        return self.mdp.absorbing_model if self.gamma < 1 else self.model

    @property
    def min_tie_tolerance(self) -> float:
        """With costs, a value near 0 results from cancellation, and has an absolute error."""
        return 4 * FULL_PRECISION * min(-self.mdp.reward_range[0], 1.0)

    @cached_property
    def reduction(self) -> Reduction:
        return Reduction(self.mdp, self.gamma)
