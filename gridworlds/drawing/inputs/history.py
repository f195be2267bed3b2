"""Reads values over time from a planner, a learner, or rows of numbers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridworlds.drawing.inputs.layers import read_layers
from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.drawing.inputs.results import get_plot_data, read_result
from gridworlds.table import Table
from gridworlds.table.names import is_pandas
from gridworlds.table.plot_data import (
    Floats,
    LearningCurves,
    Plottable,
    Snapshot,
    ValueData,
    ValueRows,
)

type Source = Plottable | ArrayLike
"""A planner's or a learner's result, or one row of values per iteration."""


class Timeline(NamedTuple):
    """The snapshots of a source, with their positions on the time axis."""

    data: ValueData
    """The final result."""
    snapshots: Sequence[Snapshot]
    counts: Sequence[int]
    """The number of `unit`s completed at each snapshot."""
    unit: str
    initial: Snapshot | None
    """The estimates at count 0, if known."""
    curves: LearningCurves | None = None

    def prepend_initial(self) -> Timeline:
        """Return a timeline that starts at count 0, if the initial estimates are known."""
        if self.initial is None or self.counts[0] == 0:
            return self
        return self._replace(snapshots=[self.initial, *self.snapshots], counts=[0, *self.counts])

    def get_data_at(self, index: int) -> ValueData:
        """Return the snapshot at `index`, with the result's state and action labels."""
        snapshot = self.snapshots[index]
        return ValueData(
            values=snapshot.values,
            policy=snapshot.policy,
            q=snapshot.q,
            visits=snapshot.visits,
            states=self.data.states,
            actions=self.data.actions,
        )


def read_timeline(source: Source | None, by_state: bool = True) -> Timeline:
    """Read the history of `source`. With `by_state`, rows are states and not observations."""
    data = get_plot_data(source, by_state)
    if data is None and _is_sequence_of_rows(source):
        data = ValueRows(np.asarray(source, dtype=float))
    if isinstance(data, ValueRows) and data.rows.ndim > 1 and len(data.rows):
        return _read_rows(data)
    if isinstance(data, ValueData):
        history = None if data.get_history is None else data.get_history()
        if history is not None and history.snapshots:
            counts, unit = history.episode_counts, "episode"
            if counts is None:
                counts, unit = range(1, len(history.snapshots) + 1), "iteration"
            return Timeline(data, history.snapshots, counts, unit, history.initial, history.curves)
        if data.values is not None and data.values.ndim == 2:
            return _read_finite_horizon(data)
    raise ValueError(
        "Expected a result with a history, or one row of values per iteration. Pass "
        "history=True to a planner, as in agents.value_iteration(env, history=True)."
    )


def _is_sequence_of_rows(source: object) -> bool:
    if is_pandas(source) or (isinstance(source, list | tuple) and any(map(is_pandas, source))):
        raise TypeError(
            "Rows of values are read by position, so they cannot be pandas objects. Order the "
            "states as the env does, and convert: frame[list(env.unwrapped.P)].to_numpy()."
        )
    return isinstance(source, np.ndarray | list | tuple) and np.ndim(source) > 1


def _read_rows(data: ValueRows) -> Timeline:
    residuals = [np.nan, *(compute_max_distance(*pair) for pair in pairwise(data.rows))]
    snapshots = [
        Snapshot(row, residual=residual) for row, residual in zip(data.rows, residuals, strict=True)
    ]
    initial = None if data.initial_values is None else Snapshot(data.initial_values)
    counts = range(1, len(snapshots) + 1)
    return Timeline(
        ValueData(values=data.rows[-1].ravel()), snapshots, counts, "iteration", initial
    )


def _read_finite_horizon(data: ValueData) -> Timeline:
    """Order the steps by the number of steps to go, as backward induction computes them."""
    values, policy = data.values, data.policy
    assert values is not None
    assert policy is not None
    snapshots = [
        Snapshot(values[t], policy[t], residual=compute_max_distance(*values[t : t + 2]))
        for t in reversed(range(len(policy)))
    ]
    initial = Snapshot(values[-1])
    return Timeline(data, snapshots, range(1, len(snapshots) + 1), "horizon", initial)


def read_q_at(timeline: Timeline, index: int, model: RenderModel) -> Floats | None:
    """Return the Q layer of one snapshot. If it stores no Q table, derive one from its values."""
    data = timeline.get_data_at(index)
    if timeline.unit == "horizon" and (q_by_step := timeline.data.q) is not None:
        step = timeline.counts[-1] - timeline.counts[index]
        is_initial = timeline.counts[index] == 0
        data = replace(data, q=np.zeros_like(q_by_step[0]) if is_initial else q_by_step[step])
    if data.q is not None:
        return read_layers(model, data, q=True).q
    values, gamma = read_result(data, model).values, timeline.data.gamma
    assert values is not None
    assert gamma is not None
    if index == 0 and any(snapshot.q is not None for snapshot in timeline.snapshots):
        # A method that iterates on Q starts every action at the initial value of its state.
        return read_layers(model, q=values[:, None].repeat(model.table.n_actions, axis=1)).q
    return read_layers(model, q=_compute_q(model.table, values, gamma)).q


def _compute_q(table: Table, values: Floats, gamma: float) -> Floats:
    """Return the one-step lookahead of `values`, in which NaN marks a terminal state."""
    future = values[table.next_state]
    future[table.terminated | (table.probability == 0) | np.isnan(future) | (gamma == 0)] = 0
    return table.sum_by_pair(table.probability * (table.reward + gamma * future))


def compute_max_distance(values: ArrayLike, others: ArrayLike) -> float:
    """Return the largest absolute difference. NaN entries and equal infinities are ignored."""
    values, others = np.ravel(values), np.ravel(others)
    differ = values != others
    return float(np.fmax.reduce(np.abs(values[differ] - others[differ]), initial=0))
