"""Learning curves: the statistics of each episode, and the exact evaluation of each checkpoint."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from agents.core.mdp import MDP, Floats, Indices
from agents.core.types import PolicyArray
from agents.evaluation.assess import Assessment, assess
from agents.evaluation.task import Task, make_states_terminal
from agents.learning.runtime.training_data import Estimates, TrainingData
from agents.planning.policy_evaluation import policy_evaluation
from agents.planning.solve import solve
from gridworlds.table.policies import PolicyLike
from gridworlds.table.progress import track_progress
from gridworlds.table.reachability import find_reachable_states

if TYPE_CHECKING:
    from pandas import DataFrame  # type: ignore[import-untyped, unused-ignore]

PER_EPISODE = ("returns", "steps", "first_actions")
PER_CHECKPOINT = ("regret", "value_error")


class Curves:
    """The learning curves of a `Learned`, as its `curves` attribute.

    With several runs, every curve but `checkpoints` has a first axis of runs. `regret` and
    `value_error` are computed on first access, from the env's model at each checkpoint.
    """

    def __init__(self, data: TrainingData) -> None:
        self._data = data

    @cached_property
    def returns(self) -> Floats:
        """The undiscounted return of each training episode."""
        return self._copy_curve(self._data.returns)

    @cached_property
    def steps(self) -> Indices:
        """The length of each training episode."""
        return self._copy_curve(self._data.steps)

    @cached_property
    def first_actions(self) -> Indices:
        """The index of the first action of each training episode."""
        return self._copy_curve(self._data.first_actions)

    @cached_property
    def checkpoints(self) -> Indices:
        """The number of finished episodes at each checkpoint."""
        return self._data.checkpoints.copy()

    @cached_property
    def values(self) -> Floats | None:
        """The state values, checkpoints × S; None if only a policy was recorded."""
        values = self._data.estimates.get_values()
        return None if values is None else self._copy_curve(values)

    @cached_property
    def q(self) -> Floats | None:
        """The Q values, checkpoints × S × A; None for a prediction."""
        q = self._data.estimates.q
        return None if q is None else self._copy_curve(q)

    @cached_property
    def regret(self) -> Floats | None:
        """The policy's exact regret at each checkpoint; None without a model and a start."""
        return None if self._regret is None else self._copy_curve(self._regret)

    @cached_property
    def value_error(self) -> Floats | None:
        """The RMS error over the reachable states at each checkpoint; None without a model."""
        return None if self._value_error is None else self._copy_curve(self._value_error)

    def assess(self, policy: PolicyLike) -> Assessment:
        """Evaluate a policy exactly, with the learner's discount, horizon and final model.

        Args:
            policy: A policy over the model's states, in any form that `agents.assess` takes.

        Returns:
            The assessment, which is comparable with the curves.

        Raises:
            ValueError: The training env has no exact model.
        """
        data = self._data
        if (mdp := data.models[0][-1] or data.problem.mdp) is None:
            raise ValueError(
                "curves.assess needs a model, and the training env has none. Use agents.rollout."
            )
        return assess(mdp, policy, data.gamma, data.horizon)

    def to_frame(self, *curves: str) -> DataFrame:
        """Return a pandas table with one row per run and episode.

        Args:
            *curves: The curves to include; by default `returns`, `steps`, `first_actions`,
                `regret` and `value_error`.

        Returns:
            The columns `run`, `episode` and one per curve. `regret` and `value_error` are NaN
            between checkpoints, and are omitted where they are None.

        Raises:
            ValueError: A name is not that of a curve.
        """
        from pandas import DataFrame

        for name in curves:
            if name not in (known := PER_EPISODE + PER_CHECKPOINT):
                raise ValueError(f"There is no curve {name!r}: choose from {', '.join(known)}")
        data = self._data
        run_count, episode_count = data.steps.shape
        first = min(data.checkpoints[0], 1)
        run, episode = np.mgrid[:run_count, first : episode_count + 1]
        columns = {"run": run, "episode": episode}
        for name in curves or PER_EPISODE + PER_CHECKPOINT:
            if name in PER_EPISODE and first == 1:
                columns[name] = getattr(data, name)
            elif name in PER_EPISODE:
                columns[name] = np.column_stack([np.full(run_count, np.nan), getattr(data, name)])
            elif (curve := getattr(self, f"_{name}")) is not None:
                columns[name] = np.full(run.shape, np.nan)
                columns[name][:, data.checkpoints - first] = curve
        return DataFrame({name: column.ravel() for name, column in columns.items()}, copy=True)

    def __repr__(self) -> str:
        run_count, episode_count = self._data.steps.shape
        return (
            f"Curves of {f'{run_count} runs of ' * (run_count > 1)}{episode_count} episodes with "
            f"{len(self._data.checkpoints)} checkpoints: "
            f"{', '.join((*PER_EPISODE, 'values', 'q', *PER_CHECKPOINT))}"
        )

    def _copy_curve[Number: np.number](self, curve: NDArray[Number]) -> NDArray[Number]:
        return (curve[0] if self._data.runs is None else curve).copy()

    def _evaluate(self, label: str, measure: Callable[[MDP, Estimates], float]) -> Floats | None:
        """Measure each checkpoint against its model. Return None if no measure is defined."""
        data = self._data.index_by_state()
        if data.estimates.q is None and data.estimates.policy is None:
            return None
        curve = np.full(data.estimates.visits.shape[:2], np.nan)
        is_defined = False
        for run, checkpoint in track_progress(np.ndindex(curve.shape), label, curve.size):
            if (mdp := data.models[run][checkpoint]) is not None:
                curve[run, checkpoint] = measure(mdp, data.estimates.select(run, checkpoint))
                is_defined = True
        return curve if is_defined else None

    @cached_property
    def _regret(self) -> Floats | None:
        data = self._data
        if data.problem.mdp is None or data.problem.mdp.start is None:
            return None
        tasks: dict[MDP, Task] = {}  # A task computes its model's optimum once.
        regrets: dict[tuple[MDP, bytes], float] = {}

        def compute_regret(mdp: MDP, estimates: Estimates) -> float:
            if mdp.start is None:
                return np.nan
            policy = _get_available_policy(mdp, estimates)
            if (key := (mdp, policy.tobytes())) not in regrets:
                if mdp not in tasks:
                    tasks[mdp] = Task.create(mdp, None, data.gamma, data.horizon)
                assessment = assess(mdp, policy, data.gamma, data.horizon)
                regrets[key] = replace(assessment, _task=tasks[mdp]).regret
            return regrets[key]

        return self._evaluate("regret", compute_regret)

    @cached_property
    def _value_error(self) -> Floats | None:
        data = self._data
        if data.estimates.q is None and data.estimates.values is None:
            return None
        references: dict[tuple[MDP, bytes], tuple[NDArray[np.bool_], Floats]] = {}

        def compute_error(mdp: MDP, estimates: Estimates) -> float:
            policy = estimates.policy if estimates.q is None else None
            if (key := (mdp, b"" if policy is None else policy.tobytes())) not in references:
                references[key] = _compute_true_values(mdp, policy, data.gamma)
            is_reachable, true_values = references[key]
            errors = np.asarray(estimates.get_values())[is_reachable] - true_values
            return np.sqrt(errors @ errors / len(errors))

        return self._evaluate("value_error", compute_error)


def _get_available_policy(mdp: MDP, estimates: Estimates) -> PolicyArray:
    """Return the recorded policy, or else the greedy one among the actions that `mdp` offers."""
    if estimates.policy is not None:
        return estimates.policy
    assert estimates.q is not None
    finite_q = np.maximum(estimates.q, np.finfo(float).min)
    return np.where(mdp.table.available, finite_q, -np.inf).argmax(axis=1)


def _compute_true_values(
    mdp: MDP, policy: PolicyArray | None, gamma: float
) -> tuple[NDArray[np.bool_], Floats]:
    """Return the reachable states, and their values under `policy` or else their optimal values."""
    is_reachable = get_reachable_states(mdp)
    mdp = make_states_terminal(mdp, ~is_reachable)
    values = solve(mdp, gamma).values if policy is None else policy_evaluation(mdp, policy, gamma)
    return is_reachable, values[is_reachable]


def get_reachable_states(mdp: MDP) -> NDArray[np.bool_]:
    """Return the states from which an episode can take a step."""
    return (
        np.ones(mdp.n_states, bool)
        if mdp.start is None
        else find_reachable_states(mdp.table, mdp.start > 0)
    )
