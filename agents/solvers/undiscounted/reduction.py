"""Reduce a model to a stochastic shortest path problem, whose Bellman equation has one solution.

At gamma=1, the equation has many solutions if a cycle sums to zero, and none if a cycle is positive
or a negative one is unavoidable. So a positive cycle raises, each zero-sum end component is
collapsed into one state, and the states with no proper policy get the value -inf.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from agents.core.mdp import MDP
from agents.core.rounding import RESOLUTION
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices, Mask, Values
from agents.graph.end_components import find_cyclic_pairs, find_end_components
from agents.graph.reachability import (
    find_proper_pairs,
    find_proper_policy,
    route_to_assigned_states,
)
from agents.graph.traversal import find_states_that_reach
from agents.solvers.tie_breaking import complete_policy
from agents.solvers.undiscounted.cycles import (
    bound_potential_error,
    check_no_nonnegative_cycle_gains,
    compute_cycle_potential,
)
from agents.solvers.undiscounted.shaping import remove_shaping


class Reduction:
    """A reduced model, and the maps between its solutions and the original's.

    Attributes:
        reduced_model: The stochastic shortest path problem.
        labels: Each state's index in `reduced_model`, or -1 if its value is -inf.
        potential: A state's value is that of its reduced state plus this.
        potential_error: The error bound of that sum.
        is_infinite: The states whose value is -inf.
    """

    def __init__(self, mdp: MDP, gamma: float) -> None:
        self._mdp = mdp
        full = original = (
            mdp.build_model_with_reward_errors()
            .discount_to_termination(gamma)
            .eliminate_self_loops()
        )
        self.potential, self.potential_error = np.zeros(mdp.n_states), np.zeros(mdp.n_states)
        if gamma == 1 and (unshaped := remove_shaping(mdp)):
            check_no_nonnegative_cycle_gains(original, mdp.named_states)
            errors = unshaped.reward_errors.take(original.original_indices)
            full = unshaped.mdp.build_model_with_reward_errors(errors).eliminate_self_loops()
            self.potential = unshaped.potential
            self.potential_error = _propagate_error(original, unshaped.potential_error)
        self._full_model = full

        # `_inner` pairs stay in a zero-sum end component, and `_free` pairs in a zero-reward one.
        potential, is_losing = compute_cycle_potential(full, mdp.named_states)
        self._inner, labels = find_end_components(
            full, ~is_losing & find_cyclic_pairs(mdp.state_action_model)
        )
        self._free, self._free_labels = self._inner, labels
        if ((original.rewards == 0) == is_losing)[~original.is_terminating].any():
            self._free, self._free_labels = find_end_components(original, original.rewards == 0)

        # One state of each zero-reward component gets a stop action, which means staying forever.
        members = np.flatnonzero(full.find_states_with(self._free))
        can_stop = np.zeros(mdp.n_states, dtype=bool)
        can_stop[members[np.unique(self._free_labels[members], return_index=True)[1]]] = True
        model = (
            full.reset_indices().select(~self._inner).add_stop_actions(can_stop, -self.potential)
        )

        # In a component whose rewards cancel, the values differ by the potential.
        is_cancelling = np.isin(
            labels, labels[full.state_indices[self._inner & (full.rewards != 0)]]
        )
        if is_cancelling.any():
            potential *= is_cancelling
            inner = self._inner & is_cancelling[full.state_indices]
            error = bound_potential_error(mdp.state_action_model, full, inner, labels, potential)
            errors = np.where(is_cancelling, 2 * error, 0.0)
            model = model.subtract_potential(potential)
            model = model.with_rewards(
                model.rewards, model.reward_errors + errors[model.state_indices]
            )
            self.potential = self.potential + potential
            self.potential_error += _propagate_error(original, errors)
        if self._inner.any():
            model = model.merge_states(labels)

        # Now only a negative cycle or a dead end can prevent termination.
        is_proper = np.ones(len(model), dtype=bool)
        if (is_losing & ~full.is_terminating).any() or not model.find_states_with(is_proper).all():
            is_proper = find_proper_pairs(model)
        is_finite = model.find_states_with(is_proper)
        new_indices, model = np.cumsum(is_finite) - 1, model.select(is_proper)
        self.labels = np.where(is_finite, new_indices, -1)[labels]
        self.is_infinite: Mask = self.labels < 0
        # The exact solver caches a factorization, which the original model must not keep.
        self.reduced_model = replace(model.relabel_states(new_indices), cache={})
        self._infinite_policy = self._route_to_negative_cycles(is_losing)

    def reduce_values(self, values: Values) -> Values:
        """Convert an estimate of the original values to one of the reduced values."""
        reduced = np.full(self.reduced_model.n_states + 1, -np.inf)
        np.fmax.at(reduced, self.labels, values - self.potential)
        return np.where(np.isfinite(reduced), reduced, 0)[:-1]

    def expand_values(self, values: Values) -> Values:
        """Convert values of the reduced model to values of the original."""
        return np.append(values, -np.inf)[self.labels] + self.potential

    def expand_policy(self, policy: Indices) -> Indices:
        """Convert a policy of the reduced model to a policy of the original."""
        full, pairs = self._full_model, self.reduced_model.original_indices[policy]
        result = self._infinite_policy.copy()
        result[full.state_indices[pairs[pairs >= 0]]] = pairs[pairs >= 0]
        if not (self._inner.any() or self._free.any()):
            return result
        stays = np.isin(self._free_labels, self._free_labels[-1 - pairs[pairs < 0]])
        exits = self._find_equivalent_exits(policy)
        result = np.where(
            stays, full.find_first_pairs(self._free), np.where(exits >= 0, exits, result)
        )
        return complete_policy(self._mdp.state_action_model, self._inner, result)

    @cached_property
    def proper_policy(self) -> Indices:
        """A policy of the original model whose value is finite wherever the optimum is."""
        model = self.reduced_model
        return self.expand_policy(find_proper_policy(model, model.termination_probabilities))

    def _route_to_negative_cycles(self, is_losing: Mask) -> Indices:
        """Return, for the states of value -inf, pairs whose total reward exists and is -inf."""
        full = self._full_model
        if not self.is_infinite.any():
            return np.full(full.n_states, -1)
        allowed = self.is_infinite[full.state_indices]
        on_cycle = full.find_first_pairs(find_end_components(full, allowed)[0] & is_losing)
        policy = route_to_assigned_states(full, allowed, on_cycle)
        if (is_undefined := self.is_infinite & (policy < 0)).any():
            state = self._mdp.named_states.format_label(int(is_undefined.argmax()))
            raise ValueError(
                f"state {state} cannot avoid a cycle whose rewards cancel, so at gamma=1 its total "
                "reward is undefined: use a discount (gamma < 1) or a horizon"
            )
        return policy

    def _find_equivalent_exits(self, policy: Indices) -> Indices:
        """Return each state's likeliest pair that terminates as well as its component's exit."""
        model, full = self.reduced_model, self._full_model
        pairs = np.flatnonzero((model.successor_counts == 0) & (model.original_indices >= 0))
        exit_pairs = policy[model.state_indices[pairs]]
        exit_rewards = model.rewards[exit_pairs]
        is_equivalent = model.successor_counts[exit_pairs] == 0
        is_equivalent &= model.rewards[pairs] >= exit_rewards - RESOLUTION * abs(exit_rewards)
        pairs = model.original_indices[pairs[is_equivalent]]
        pairs = pairs[full.find_states_with(self._inner)[full.state_indices[pairs]]]
        exits = np.full(full.n_states, -1)
        if len(pairs):
            scores, states = np.full(len(full), -np.inf), np.unique(full.state_indices[pairs])
            scores[pairs] = self._mdp.state_action_model.termination_probabilities[pairs]
            exits[states] = full.find_best_pairs(scores, states)
        return exits


def _propagate_error(model: StateActionModel, errors: Floats) -> Floats:
    """Return the largest of `errors` for the states that can reach one, and 0 for the others."""
    return errors.max() * find_states_that_reach(model, errors > 0)
