"""The result of a planner."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from agents.core.labels import ResultLabels
from agents.core.types import Actions, Floats, Mask, Values
from gridworlds.table.plot_data import History, Snapshot, ValueData

MAX_PRINTED_STATES = 20
MAX_LABEL_WIDTH = 60


@dataclass(frozen=True, eq=False)
class Iteration:
    """A planner's state after one iteration.

    Attributes:
        values: The value of each state, of shape (S,).
        policy: The index of each state's action, of shape (S,).
        residual: The largest change of a value in this iteration.
        seconds: The time since the planner was called.
        q: The (S, A) iterate of a method that iterates on Q, or else None.
    """

    values: Values
    policy: Actions
    residual: float
    seconds: float
    q: Floats | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Optimal values and an optimal policy. Call it with an observation to get the action.

    Arrays are indexed by position in `states` and `actions`. Those from `backward_induction` have
    a leading axis, which is the number of steps already taken.

    Attributes:
        values: The value of each state, of shape (S,).
        policy: The position in `actions` of each state's action, of shape (S,).
        error_bound: In every state, `values` and the true value of `policy` are within this
            distance of the optimum.
        converged: Whether `error_bound` meets the tolerance.
        iterations: The number of iterations.
        seconds: The running time.
        history: One `Iteration` per iteration with `history=True`, or else empty.
        initial_values: The values before the first iteration, if the method starts from values.
        method: The name of the planner.
        finished_by: `method` if the values are that algorithm's own, or else the name of the
            method that computed them.
        gamma: The discount.
        estimated: Whether the table only approximates its env.
        states: The key of each state, which is what the env observes.
        actions: The key of each action, which is what the env takes.
        labels: The reader of states, observations and action labels.

    Example:
        >>> import agents
        >>> solution = agents.solve({"home": {"wait": [(1.0, "home", 1.0, False)]}}, gamma=0.5)
        >>> solution("home"), solution.values.round(6)
        ('wait', array([2.]))
    """

    values: Values
    policy: Actions
    error_bound: float
    converged: bool
    iterations: int
    seconds: float
    history: tuple[Iteration, ...]
    initial_values: Values | None
    method: str
    finished_by: str
    gamma: float
    estimated: bool
    states: Sequence[Hashable]
    actions: Sequence[Hashable]
    labels: ResultLabels = field(kw_only=True)
    _q: Callable[[], Floats] = field(kw_only=True)
    _optimal_actions: Callable[[], Mask] = field(kw_only=True)

    @cached_property
    def q(self) -> Floats:
        """The action values, of shape (S, A). An unavailable action has −inf."""
        return self._q()

    @cached_property
    def optimal_actions(self) -> Mask:
        """A mask of shape (S, A), which is True for every action that ties for the best."""
        return self._optimal_actions()

    @property
    def state_names(self) -> Sequence[Hashable]:
        """The label of each state."""
        return self.labels.states.labels

    @property
    def action_names(self) -> Sequence[Hashable]:
        """The label of each action."""
        return self.labels.actions.labels

    def __call__(self, state: object, step: int = 0) -> Any:
        """Return the action for a state or an observation.

        Args:
            state: An observation of the env (a number, tuple, array or dict), a state's label, or
                a tuple of its variables such as (row, column).
            step: The number of steps already taken. Only a finite-horizon policy depends on it.

        Returns:
            The action, in the form that `env.step` takes or that the table uses as a key.

        Raises:
            ValueError: If `state` is unknown or ambiguous, or `step` is outside the horizon.
        """
        if self.policy.ndim == 1:
            return self.labels.get_action(self.policy, state)
        if not 0 <= step < len(self.policy):
            raise ValueError(f"step {step} is outside the horizon of {len(self.policy)} steps")
        return self.labels.get_action(self.policy[step], state)

    def to_frame(self, q: bool = False) -> Any:
        """Return the values and the policy as a `pandas.DataFrame`.

        Args:
            q: Whether to add a column `q_<label>` with the Q values of each action.

        Returns:
            A row per state, with the columns `value` and `action` (the action's label). The index
            is the states' variables if they have several, and else their labels. With a finite
            horizon there is a row per step and state, and the index starts with `step`.

        Raises:
            ImportError: If pandas is not installed.

        Example:
            >>> import agents
            >>> P = {"home": {"wait": [(1.0, "home", 1.0, False)]}}
            >>> agents.solve(P, gamma=0.5).to_frame().loc["home", "action"]
            'wait'
        """
        values = self.values[: len(self.policy)]
        return self.labels.build_frame(self.policy, {"value": values}, {"q": self.q} if q else None)

    def get_plot_data(self) -> ValueData:
        """Return the arrays that `gridworlds.plot`, `animate` and `plot_convergence` draw."""
        return ValueData(
            values=self.values,
            policy=self.policy,
            q=self.q,
            optimal_actions=self.optimal_actions,
            states=self.state_names,
            observation_keys=self.labels.observation_keys,
            actions=self.action_names,
            method=self.method,
            gamma=self.gamma,
            get_history=self._build_history,
        )

    def _build_history(self) -> History:
        snapshots = [
            Snapshot(each.values, each.policy, each.q, residual=each.residual, seconds=each.seconds)
            for each in self.history
        ]
        initial = None if self.initial_values is None else Snapshot(self.initial_values)
        return History(snapshots, initial)

    def __repr__(self) -> str:
        lines = [
            f"Solution by {self.method} at gamma={self.gamma:.12g}: "
            f"{'converged' if self.converged else 'not converged'} after {self.iterations} "
            f"iteration{'s' * (self.iterations != 1)} in {self.seconds:.2g} s, "
            f"error bound {self.error_bound:.1e}"
        ]
        if self.method not in (self.finished_by, "solve"):
            lines.append(f"  finished by {self.finished_by}: these are not {self.method}'s values")
        if self.estimated:
            lines.append("  the table is an estimate: the bound holds for it, not for the real env")
        lines += [f"  {note}" for note in self.labels.notes]
        if self.policy.ndim == 1:
            return "\n".join(lines + format_policy(self.labels, self.values, self.policy))
        suffix = " at the first step"
        return "\n".join(lines + format_policy(self.labels, self.values[0], self.policy[0], suffix))


def format_policy(
    labels: ResultLabels, values: Values, policy: Actions, suffix: str = ""
) -> list[str]:
    """Return the lines that show values and actions: a table if states have labels, else arrays."""
    states, actions = labels.states.labels, labels.actions.labels
    if isinstance(states, range) and states.start == 0:
        format_array = partial(
            np.array2string, precision=6, threshold=64, prefix=" " * (10 + len(suffix))
        )
        if isinstance(actions, range):
            policy_text = format_array(policy + actions.start)
        else:
            separator = ", " if any(" " in str(label) for label in actions) else " "
            formatter: Any = {"int": lambda action: _format_label(actions[action])}
            policy_text = format_array(policy, separator=separator, formatter=formatter)
        return [f"  values{suffix}: {format_array(values)}", f"  policy{suffix}: {policy_text}"]

    indices = np.delete(np.arange(len(states)), labels.gaps).tolist()
    count, half = len(indices), MAX_PRINTED_STATES // 2
    is_truncated = count > MAX_PRINTED_STATES
    indices = indices[:half] + indices[-half:] if is_truncated else indices
    rows = [("state", "value", f"action{suffix}")] + [
        (_format_label(states[i]), f"{values[i]:.6g}", _format_label(actions[policy[i]]))
        for i in indices
    ]
    state_width, value_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    lines = [
        f"  {state:<{state_width}}  {value:>{value_width}}  {action}"
        for state, value, action in rows
    ]
    if is_truncated:
        lines.insert(1 + half, f"  ... {count - 2 * half:,} more; to_frame() has all the states")
    return lines


def _format_label(label: Hashable) -> str:
    text = str(label)
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= MAX_LABEL_WIDTH else f"{text[: MAX_LABEL_WIDTH - 3]}..."
