"""The optimal gain as a total reward: that of choosing the end component to stay in."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agents.bounds.certification import is_within_tolerance
from agents.core.errors import ConvergenceError
from agents.core.mdp import MDP
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices, Mask
from agents.graph.reachability import route_to_assigned_states
from agents.solvers.average_reward.action_tree import ActionTree
from agents.solvers.average_reward.components import (
    EndComponents,
    bound_component_gains,
    drop_self_loops,
)
from agents.solvers.optimum import find_optimum
from agents.solvers.problem import Problem

GAIN_TIE_TOLERANCE = 1e-12
"""Gains within this relative difference tie, so they are computed that accurately if possible."""


@dataclass(frozen=True)
class Gain:
    """`values`, and the gain of the actions `policy`, are within `error_bound` of the optimum."""

    values: Floats
    error_bound: float
    policy: Indices


class Decomposition:
    """A model's end components and their gains. The constructor raises if these are unproven."""

    def __init__(self, mdp: MDP, tol: float) -> None:
        self.mdp, self.tol, self.model = mdp, tol, drop_self_loops(mdp)
        self.components = components = EndComponents.from_model(self.model)
        self.bounds = bounds = bound_component_gains(components.model, components.partition, tol)
        self._widths = bounds.upper - bounds.lower
        is_proven = is_within_tolerance(self._widths, tol, bounds.gain)
        if not is_proven.all():
            is_proven |= is_within_tolerance(self._widths, tol, self._bound_mean_magnitude())
        if not is_proven.all():
            index = is_proven.argmin()
            raise ConvergenceError(
                "average_reward could only prove that the gain of the end component of state "
                f"{mdp.table.states[components.states[index]]!r} is between "
                f"{bounds.lower[index]:.12g} and {bounds.upper[index]:.12g}: it mixes too "
                "slowly for floating-point precision, or tol is too small. Use a larger tol, or "
                "solve with a discount"
            )

    def compute_gain(self) -> Gain:
        """Return the optimal gain of every state, and a policy that attains it."""
        if uniform := self._find_uniform_gain():
            return uniform
        tree = ActionTree(self._collapsed_model, self.mdp.n_actions)
        for tol in (min(GAIN_TIE_TOLERANCE, self.tol), self.tol):
            with suppress(ConvergenceError):
                if (optimum := find_optimum(Problem(tree.mdp, 1, tol))).is_proven:
                    policy = tree.convert_policy(tree.mdp.get_row_actions(optimum.policy))
                    return self._expand_solution(
                        optimum.values + 0.0, policy, float(np.max(optimum.error))
                    )
        raise ConvergenceError(
            "average_reward cannot prove the probabilities of reaching each recurrent class: that "
            "takes too many steps for floating-point precision, or tol is too small. Use a "
            "larger tol"
        )

    def find_gain_optimal(self, gain: Gain, rtol: float) -> tuple[Mask, Mask]:
        """Return the pairs that lose no gain, and the components where staying loses none."""
        values = np.zeros(self._collapsed_model.n_states)
        values[self._labels] = gain.values
        shaped = self._collapsed_model.subtract_potential(values)
        tolerance = (
            shaped.reward_errors + rtol * np.maximum(1, np.abs(values))[shaped.state_indices]
        )
        pairs = shaped.original_indices[shaped.rewards >= -tolerance]
        is_optimal = self.is_inner.copy()
        is_optimal[pairs[pairs >= 0]] = is_optimal[self.mdp.get_policy_rows(gain.policy)] = True
        return is_optimal, self.components.find_containing(-1 - pairs[pairs < 0])

    @cached_property
    def is_inner(self) -> Mask:
        """The pairs that stay in their component."""
        is_inner = np.zeros(len(self.model), dtype=bool)
        is_inner[self.components.model.original_indices] = True
        return is_inner

    def _bound_mean_magnitude(self) -> Floats:
        """Return a lower bound on the long-run mean |reward|, which may cancel in the gain."""
        table, chain = self.mdp.table, self.components.model.select(self.bounds.policy)
        magnitudes = table.sum_by_pair(table.probability * np.abs(table.reward))
        chain = chain.with_rewards(
            magnitudes.take(self.model.original_indices[chain.original_indices])
        )
        return np.maximum(
            bound_component_gains(chain, self.components.partition, self.tol).lower, 0
        )

    def _find_uniform_gain(self) -> Gain | None:
        """Return the gain if it is the same for all components, and for terminating."""
        terminal = [0.0] if self.model.can_terminate else []
        lower, upper = (
            np.append(self.bounds.lower, terminal),
            np.append(self.bounds.upper, terminal),
        )
        gain = 0.0 if lower.max() <= 0 <= upper.min() else (lower.max() + upper.min()) / 2
        width = float(upper.max() - lower.min())
        if lower.max() > upper.min() or width > self.tol * max(1, abs(gain)):
            return None
        policy = self.model.state_offsets[:-1].copy()
        policy[self.components.states] = self._staying_policy
        return Gain(np.full(self.mdp.n_states, gain), width, self.mdp.get_row_actions(policy))

    @property
    def _staying_policy(self) -> Indices:
        return self.components.model.original_indices[self.bounds.policy]

    @cached_property
    def _representatives(self) -> Indices:
        """For each of the components' states, the state that stands for its component."""
        return self.components.states[self.components.partition.argmax(self._widths)]

    @cached_property
    def _labels(self) -> Indices:
        """Each state's index in `_collapsed_model`."""
        labels = np.arange(self.mdp.n_states)
        labels[self.components.states] = self._representatives
        return np.unique(labels, return_inverse=True)[1]

    @cached_property
    def _collapsed_model(self) -> StateActionModel:
        """Each component as one state, with its exits and a stop action that earns its gain."""
        can_stop, gains = np.zeros(self.mdp.n_states, dtype=bool), np.zeros(self.mdp.n_states)
        can_stop[self._representatives], gains[self.components.states] = True, self.bounds.gain
        zeros = np.zeros(len(self.model))
        exits = self.model.reset_indices().with_rewards(zeros, zeros).select(~self.is_inner)
        return exits.add_stop_actions(can_stop, gains).merge_states(self._labels)

    def _expand_solution(self, values: Floats, policy: Indices, error_bound: float) -> Gain:
        """Convert the optimal values and policy of `_collapsed_model` to the whole model's."""
        pairs, states = self._collapsed_model.original_indices[policy], self.components.states
        exits, stays = pairs[pairs >= 0], self.components.find_containing(-1 - pairs[pairs < 0])
        policy, gain = np.full(self.mdp.n_states, -1), values[self._labels]
        policy[self.model.state_indices[exits]] = exits
        policy[states[stays]], gain[states[stays]] = (
            self._staying_policy[stays],
            self.bounds.gain[stays],
        )
        actions = self.mdp.get_row_actions(
            route_to_assigned_states(self.model, self.is_inner, policy)
        )
        return Gain(gain, error_bound + float(self._widths.max(initial=0)), actions)
