"""The result of a learner."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from agents.core.labels import ResultLabels
from agents.core.mdp import Floats
from agents.core.solution import format_policy
from agents.core.types import PolicyArray
from agents.learning.runtime.curves import Curves
from agents.learning.runtime.training_data import Estimates, TrainingData
from gridworlds.table.dict_keys import convert_dict_keys
from gridworlds.table.names import Names, ObservedLabels
from gridworlds.table.plot_data import History, Snapshot, ValueData
from gridworlds.table.wrappers.spaces import to_key

if TYPE_CHECKING:
    from pandas import DataFrame  # type: ignore[import-untyped, unused-ignore]


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A learner's estimates after some episodes.

    Attributes:
        values: As in `Learned`, like `policy`, `q` and `visits`.
        residual: The largest change of a value since the previous checkpoint.
        seconds: The training time so far, apportioned by the number of steps.
    """

    values: Floats | Any
    policy: PolicyArray | Any
    q: Floats | None
    visits: NDArray[np.int64]
    residual: float = np.nan
    seconds: float = 0.0


def build_checkpoint(
    estimates: Estimates, residual: float = np.nan, seconds: float = 0.0
) -> Checkpoint:
    """Copy the estimates of one checkpoint."""
    own = estimates.apply(np.array)
    return Checkpoint(own.get_values(), own.get_policy(), own.q, own.visits, residual, seconds)


class Learned:
    """The result of a learner or of `RecordLearning`. Call it with an observation for an action.

    With several runs, the estimates are the first run's, and `curves` holds those of every run.

    Attributes:
        values: Shape (S,); None if `RecordLearning` was given neither `q` nor `values`.
        q: Shape (S, A), with -inf for a masked action; None if no Q values were learned.
        policy: The greedy action indices, shape (S,). For a prediction or a recorded `policy`, it
            is that policy, and may be probabilities of shape (S, A).
        visits: Shape (S, A): how often each action was taken in the env.
        curves: The returns and steps of each episode, and the exact regret of each checkpoint.
        states: The key of each row. An array observation is a flat tuple.
        actions: The key of each column.
        state_names: The label of each row, like `action_names` for the columns.
        method: The learner's name.
        options: The learner's hyperparameters, by argument name.
        gamma: The discount.
        runs: The number of runs; None for a single run whose curves have no axis of runs.
        seconds: The duration of the call.
        sees_observations: Whether `states` are the output of observation wrappers, and not the
            states of `P`.
        observations: `states` if they are observations, under observation wrappers or without a
            model; else None. A tabulated env's states are matched to them by observation.
    """

    def __init__(self, method: str, seconds: float, data: TrainingData) -> None:
        self._data, problem = data, data.problem
        last = build_checkpoint(data.estimates.select(0, -1))
        self.values, self.policy = last.values, last.policy
        self.q, self.visits = last.q, last.visits
        self.curves = Curves(data)
        self.method, self.seconds, self.options = method, seconds, deepcopy(dict(data.options))
        self.gamma, self.runs = data.gamma, data.runs
        self.states, self.actions = _freeze(problem.states.keys), _freeze(problem.actions.keys)
        self.state_names = _freeze(problem.states.labels)
        self.action_names = _freeze(problem.actions.labels)
        self.sees_observations = problem.sees_observations
        has_model_states = problem.mdp is not None or problem.states.observation_keys is not None
        is_observed = problem.sees_observations or not has_model_states
        self.observations = self.states if is_observed else None

    def __call__(self, observation: object) -> Any:
        """Return the action for an observation, as the env's `step` takes it.

        Args:
            observation: An observation of the training env, or a state's name. Where only visited
                states have a row, an unvisited one gets the first action.

        Returns:
            The action or, if `policy` is stochastic, the probability of each action.

        Raises:
            ValueError: `observation` is not one of the env's, or no policy was recorded.
        """
        problem = self._data.problem
        if self.policy is None:
            raise ValueError("This result has no policy: pass q= or policy= to RecordLearning")
        row = problem.find_row(observation)
        if row is None and problem.mdp and not problem.sees_observations:
            with suppress(ValueError):  # A tuple of variables, or a tabulated env's observation.
                (row,) = set(self._labels.find_states(observation))
        is_unvisited = problem.is_open and row is None
        if is_unvisited and _get_structure(to_key(observation)) == _get_structure(self.states[0]):
            uniform = np.full(len(self.actions), 1 / len(self.actions))
            return problem.get_action(0) if self.policy.ndim == 1 else uniform
        choice = self.policy[problem.get_row(observation) if row is None else row]
        return problem.get_action(choice) if self.policy.ndim == 1 else choice.copy()

    @cached_property
    def initial(self) -> Checkpoint:
        """The estimates before the first episode."""
        return build_checkpoint(self._data.initial.select(0, 0))

    @cached_property
    def history(self) -> tuple[Checkpoint, ...]:
        """The estimates at each of `curves.checkpoints`."""
        data = self._data
        step_counts = np.append(0, data.steps[0].cumsum())[data.checkpoints]
        history, previous = [], data.initial.select(0, 0).get_values()
        for index, seconds in enumerate(data.seconds * step_counts / data.steps.sum()):
            estimates = data.estimates.select(0, index)
            values = estimates.get_values()
            residual = np.nan if values is None else np.abs(values - np.asarray(previous)).max()
            history.append(build_checkpoint(estimates, float(residual), float(seconds)))
            previous = values
        return tuple(history)

    def by_state(self) -> Learned:
        """Return the same result indexed by the states of `P`, and not by their observations.

        Raises:
            ValueError: The observations are not known to be a function of the state.
        """
        if not self.sees_observations:
            return self
        if self._data.problem.rows is None:
            raise ValueError(
                "This result is indexed by observations that are not known to depend on the state "
                "alone, so it has no entry per state. Evaluate it with `rollout`."
            )
        return Learned(self.method, self.seconds, self._data.index_by_state())

    def to_frame(self, q: bool = False) -> DataFrame:
        """Return the estimates as a pandas table, indexed by state label or by state variables.

        Args:
            q: Whether to add a column `q_<action>` for each action.

        Returns:
            The columns `value` and `action`, where they are known. A stochastic policy has a
            column `probability_<action>` for each action instead of `action`. Without values,
            the column `visits` replaces `value`.

        Raises:
            ValueError: `q` is True and no Q values were learned.
            ImportError: pandas is not installed.
        """
        if q and self.q is None:
            raise ValueError(f"q=True needs Q values, and {self.method} has none: call to_frame()")
        last = self._data.estimates.select(0, -1)
        values, policy = last.get_values(), last.get_policy()
        per_state = {"visits": last.visits.sum(axis=1)} if values is None else {"value": values}
        per_action = {"q": last.q} if q and last.q is not None else {}
        if policy is not None and policy.ndim == 2:
            per_action["probability"], policy = policy, None
        return self._labels.build_frame(policy, per_state, per_action)

    @cached_property
    def _labels(self) -> ResultLabels:
        problem = self._data.problem
        if problem.mdp is None or problem.sees_observations:
            states, labels = problem.states, convert_dict_keys(problem.states.labels)
            if labels is not states.labels:
                states = Names(states.keys, labels)
            return ResultLabels(states, problem.actions)
        return ResultLabels.from_world(problem.mdp)

    def get_plot_data(self) -> ValueData:
        """Return the arrays that `gridworlds.plot`, `animate` and `plot_convergence` draw."""
        labels, observations = self.state_names, self.observations
        return ValueData(
            values=self.values,
            policy=self.policy,
            q=self.q,
            visits=self.visits,
            states=labels if observations is None else ObservedLabels(labels, observations),
            observation_keys=self._data.problem.states.observation_keys,
            actions=self.action_names,
            method=self.method,
            gamma=self.gamma,
            options=self.options,
            run_count=self.runs or 1,
            get_history=self._build_history,
            get_data_by_state=self._get_plot_data_by_state if self.sees_observations else None,
        )

    def _get_plot_data_by_state(self) -> ValueData:
        return self.by_state().get_plot_data()

    def _build_history(self) -> History:
        initial, *snapshots = (
            Snapshot(each.values, each.policy, each.q, each.visits, each.residual, each.seconds)
            for each in (self.initial, *self.history)
        )
        return History(snapshots, initial, self.curves.checkpoints.tolist(), self.curves)

    def __repr__(self) -> str:
        run_count, episode_count = self._data.returns.shape
        last_returns = self._data.returns[:, -max(1, episode_count // 10) :]
        summary = (
            f"Learned by {self.method} at gamma={self.gamma:.12g}: "
            f"{f'{run_count} runs of ' * (run_count > 1)}{episode_count} episodes in "
            f"{self.seconds:.2g} s, mean return {last_returns.mean():.4g} over the last "
            f"{last_returns.shape[1]}"
        )
        lines, suffix = [summary], " of the first run" * (run_count > 1)
        lines += (f"  {note}" for note in (*self._labels.notes, *self._data.notes))
        if self.values is not None and self.policy is not None and self.policy.ndim == 1:
            lines += format_policy(self._labels, self.values, self.policy, suffix)
        elif self.values is not None:
            label = f"  values{suffix}: "
            lines.append(
                label + np.array2string(self.values, precision=6, threshold=64, prefix=label)
            )
        return "\n".join(lines)


def _freeze(keys: Sequence[Hashable]) -> Sequence[Hashable]:
    return keys if isinstance(keys, range | tuple) else tuple(keys)


def _get_structure(key: object) -> object:
    """Return the nesting of `key`, with each leaf reduced to whether it is a string."""
    return tuple(map(_get_structure, key)) if isinstance(key, tuple) else isinstance(key, str)
