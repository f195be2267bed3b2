"""The result of `average_reward`."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from agents.bounds.certification import is_accurate
from agents.core.errors import ConvergenceError
from agents.core.labels import ResultLabels
from agents.core.solution import format_policy
from agents.core.types import Floats, PolicyArray
from agents.linalg.gth_elimination import WorkLimitError
from agents.planning.solve import solve
from agents.solvers.average_reward.bias import compute_bias
from agents.solvers.average_reward.gain import Gain
from agents.solvers.average_reward.high_precision import (
    compute_bias_in_decimals,
    run_with_decimal_fallback,
)
from agents.solvers.average_reward.normalization import NormalizedModel
from gridworlds.table.plot_data import ValueData


class AverageReward:
    """A policy and its long-run reward per step. Call it with an observation to get the action.

    `average_reward` creates it. The bias is computed on first use.

    Attributes:
        gain: The long-run reward per step from each state, of shape (S,).
        policy: The index of each state's action, of shape (S,); or the (S, A) probabilities of a
            stochastic policy that was given.
        error_bound: `gain` is within this of the policy's true gain and, if no policy was given,
            of the optimum.
        states: The key of each state, which is what the env observes.
        actions: The key of each action, which is what the env takes.
    """

    def __init__(self, model: NormalizedModel, gain: Gain, policy: PolicyArray, tol: float) -> None:
        """Store the `gain` of the normalized `model` under `policy`."""
        self._mdp, self._scale, self._tol = model.mdp, model.scale, tol
        self._gain, self._policy = gain.values, policy.copy()
        restored = model.restore_gain(gain)
        self.gain, self.policy, self.error_bound = (
            restored.values,
            policy.copy(),
            restored.error_bound,
        )
        self.states, self.actions = model.mdp.table.states, model.mdp.table.actions

    @cached_property
    def labels(self) -> ResultLabels:
        """The labels of the states and the actions."""
        return ResultLabels.from_world(self._mdp)

    @property
    def state_names(self) -> Sequence[Hashable]:
        """The label of each state."""
        return self.labels.states.labels

    @property
    def action_names(self) -> Sequence[Hashable]:
        """The label of each action."""
        return self.labels.actions.labels

    @property
    def bias(self) -> Floats:
        """The policy's total of reward - gain, of shape (S,). Its long-run mean is zero."""
        return self._scale * self._normalized_bias[0]

    values = bias

    @property
    def bias_error_bound(self) -> float:
        """The error bound of `bias` in all states."""
        return self._scale * self._normalized_bias[1]

    @property
    def q(self) -> Floats:
        """Reward - gain + the next state's bias, of shape (S, A); -inf if unavailable."""
        q = self._mdp.q_values(self._normalized_bias[0], 1.0) - self._gain[:, None]
        return np.where(self._mdp.table.available, self._scale * q, -np.inf)

    def __call__(self, state: object) -> Any:
        """Return the action for a state or an observation.

        Args:
            state: An observation of the env, or a state's label.

        Returns:
            The action, in the form that `env.step` takes.

        Raises:
            ValueError: If `state` is unknown, or the policy is stochastic.
        """
        if self.policy.ndim == 2:
            raise ValueError("this policy is stochastic: draw an action from a row of .policy")
        return self.labels.get_action(self.policy, state)

    def to_frame(self, q: bool = False) -> Any:
        """Return the result as a `pandas.DataFrame`.

        Args:
            q: Whether to add a column `q_<label>` with the Q values of each action.

        Returns:
            A row per state, with the columns `value` (the bias), `gain` and `action`. A stochastic
            policy has a column `probability_<label>` per action in place of `action`.

        Raises:
            ImportError: If pandas is not installed.
            ConvergenceError: If the bias cannot be proven.
        """
        is_stochastic = self.policy.ndim == 2
        per_action = ({"probability": self.policy} if is_stochastic else {}) | (
            {"q": self.q} if q else {}
        )
        per_state = {"value": self.bias, "gain": self.gain}
        return self.labels.build_frame(
            None if is_stochastic else self.policy, per_state, per_action
        )

    def get_plot_data(self) -> ValueData:
        """Return the arrays that `gridworlds.plot` draws."""
        return ValueData(
            values=self.bias,
            policy=self.policy,
            q=self.q,
            gain=self.gain,
            error_bound=self.error_bound,
            states=self.state_names,
            observation_keys=self.labels.observation_keys,
            actions=self.action_names,
            method="average_reward",
        )

    @cached_property
    def _normalized_bias(self) -> tuple[Floats, float]:
        chain = self._mdp.build_policy_chain(self._policy)
        if not self._gain.any():
            with suppress(ConvergenceError, ValueError):  # A cycle's rewards may still cancel.
                total = solve(chain, 1, self._tol)
                if np.isfinite(total.values).all():
                    return total.values, total.error_bound
        bias, error = run_with_decimal_fallback(
            compute_bias, compute_bias_in_decimals, chain, self._tol
        )
        if not is_accurate(error, self._tol, bias):  # Large amounts cancel in the bias.
            with suppress(WorkLimitError):
                bias, error = compute_bias_in_decimals(chain)
        return bias, float(error.max())

    def __repr__(self) -> str:
        """Show the gain, the bias and the policy."""
        format_array = partial(np.array2string, precision=6, threshold=64, prefix=" " * 10)
        lines = [
            f"Average reward{' of an estimated table' * self._mdp.estimated} with no discount "
            f"and no step limit: error bound {self.error_bound:.1e}",
            *(f"  {note}" for note in self.labels.notes),
            f"  gain:   {format_array(self.gain)}",
        ]
        try:
            bias = self.bias
        except ConvergenceError:
            bias = np.full(len(self.gain), np.nan)
            lines.append("  the bias is unknown (ConvergenceError)")
        if self.policy.ndim == 2:
            return "\n".join(
                [
                    *lines,
                    f"  bias:   {format_array(bias)}",
                    f"  policy: {format_array(self.policy)}",
                ]
            )
        first, *rest = format_policy(self.labels, bias, self.policy)
        return "\n".join(
            [*lines, first.replace("values:", "bias:  ", 1).replace("value", " bias", 1), *rest]
        )
