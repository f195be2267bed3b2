"""The result type of `soft_value_iteration`, and the preparation of its model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np

from agents.core.mdp import MDP
from agents.core.rounding import MAX_REWARD
from agents.core.types import Floats, Values
from agents.solvers.soft.softmax import Softmax
from gridworlds.table.plot_data import ValueData
from gridworlds.table.terminals import find_absorbing_states, find_continuing_absorbing_states


@dataclass(frozen=True, eq=False, repr=False)
class SoftSolution:
    """The result of `soft_value_iteration`.

    With a horizon T, each array has a leading axis for the number of steps already taken: of
    length T + 1 for `values`, and T for `q` and `policy`.

    Attributes:
        values: Shape (S,): the soft values.
        q: Shape (S, A): the soft Q values, and -inf for an unavailable action.
        policy: Shape (S, A): the probability of each action.
        error_bound: The maximum error of `values`.
        finished_by: The method that converged: the sweeps, or soft policy iteration.
        temperature: The weight of the entropy.
        gamma: The discount that was used.
        horizon: The number of steps, or None for no limit.
        states: The label of each row.
        actions: The label of each column.
        estimated: Whether the table only approximates its env.
    """

    values: Values
    q: Floats
    policy: Floats
    error_bound: float
    finished_by: str
    temperature: float
    gamma: float
    horizon: int | None
    states: Sequence[Hashable]
    actions: Sequence[Hashable]
    estimated: bool
    _observation_keys: Sequence[Hashable] | None

    def get_plot_data(self) -> ValueData:
        """Return the arrays that `gridworlds.plot` and `animate` draw."""
        return ValueData(
            values=self.values,
            policy=self.policy,
            q=self.q,
            states=self.states,
            observation_keys=self._observation_keys,
            actions=self.actions,
            method="soft_value_iteration",
            gamma=self.gamma,
        )

    def __repr__(self) -> str:
        values, policy = (x[0] if self.horizon else x for x in (self.values, self.policy))
        limit = f"the first of {self.horizon} steps" if self.horizon else "no step limit"
        format_array = partial(np.array2string, precision=6, threshold=64, prefix=" " * 10)
        return (
            f"Soft solution{' of an estimated table' * self.estimated} at "
            f"temperature={self.temperature:g} and gamma={self.gamma:.12g}, for {limit}: "
            f"finished by {self.finished_by}, error bound {self.error_bound:.1e}\n"
            f"  values: {format_array(values)}\n  policy: {format_array(policy)}"
        )


def prepare_soft_model(mdp: MDP, temperature: float, is_total_reward: bool) -> tuple[MDP, Softmax]:
    """Validate `temperature`, and return the model to plan on with its soft maximum.

    An absorbing state earns entropy like any other state, so that the values are continuous in
    the rewards. With `is_total_reward` (gamma=1 and no horizon) that entropy would be infinite,
    so the state is terminal instead.
    """
    is_number = isinstance(temperature, Real) and not isinstance(temperature, bool)
    if not (is_number and 1 / MAX_REWARD <= temperature <= MAX_REWARD):
        raise ValueError(
            f"temperature must be a positive number, from {1 / MAX_REWARD:g} to "
            f"{MAX_REWARD:g}, not {temperature!r}. For temperature 0, call `solve`"
        )
    is_terminal, is_absorbing = mdp.is_terminal, find_absorbing_states(mdp.table)
    if is_total_reward:
        is_terminal = is_terminal | find_continuing_absorbing_states(mdp.table)
    if (is_absorbing & ~is_terminal).any():
        mdp = mdp.with_zero_value_states(is_absorbing & is_terminal)
    return mdp, Softmax(mdp.state_action_model, float(temperature), is_terminal)


def build_soft_solution(
    mdp: MDP, soft: Softmax, gamma: float, values: Values, error_bound: float, finished_by: str
) -> SoftSolution:
    """Compute Q values and the policy from `values`, of shape (S,) or (T + 1, S)."""
    model, horizon = mdp.state_action_model, len(values) - 1 if values.ndim == 2 else None
    q, policy = (np.empty((horizon or 1, mdp.n_states, mdp.n_actions)) for _ in range(2))
    for t, next_values in enumerate(values[1:] if horizon else [values]):
        pair_q = model.compute_q_values(next_values, gamma)
        # In a state of value -inf, the policy is the softmax of the immediate rewards.
        scores = np.where(np.isneginf(next_values).take(model.state_indices), model.rewards, pair_q)
        q[t], policy[t] = (
            mdp.expand_to_actions(pair_q),
            mdp.expand_to_actions(soft.compute_policy(scores), 0),
        )
    q[:, ~mdp.table.available], policy[:, ~mdp.table.available] = -np.inf, 0
    if not horizon:
        q, policy = q[0], policy[0]
    settings = soft.temperature, gamma, horizon, mdp.table.states, mdp.table.actions, mdp.estimated
    return SoftSolution(
        values, q, policy, error_bound, finished_by, *settings, mdp.observation_keys
    )
