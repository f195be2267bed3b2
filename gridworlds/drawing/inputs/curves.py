"""Computes the curves, confidence bands and reference values of a convergence plot."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridworlds.drawing.inputs.history import Timeline, compute_max_distance
from gridworlds.drawing.inputs.label_format import format_label
from gridworlds.drawing.inputs.render_model import Drawable, read_render_model
from gridworlds.drawing.inputs.results import align_axis, get_plot_data
from gridworlds.table.names import Names, ObservedLabels, align_pandas
from gridworlds.table.plot_data import Floats, ValueData, VisitData

CONFIDENCE = 0.95
MAX_STATE_CURVES = 200
"""With more states than this, an evenly spaced subset is drawn."""
MAX_UNSMOOTHED_EPISODES, WINDOWS_PER_CURVE = 500, 50
"""By default, a longer curve is a moving average over 1 / `WINDOWS_PER_CURVE` of its length."""

EPISODE_CURVES = ("returns", "steps")
"""The curves that have one point per episode, and not one per checkpoint."""
_METRIC_NAMES = {"returns": "total_reward", "steps": "expected_steps", "regret": "regret"}
"""The property of `EpisodeMetrics` that corresponds to each curve."""


class Curve(NamedTuple):
    x: Floats
    runs: Floats
    """Shape (runs, points)."""

    @property
    def mean(self) -> Floats:
        return self.runs.mean(axis=0)

    def compute_band(self) -> tuple[Floats, Floats]:
        """Return the mean's confidence interval (Student's t), clipped to the range of the runs."""
        from scipy.special import stdtrit

        run_count = len(self.runs)
        margin = stdtrit(run_count - 1, (1 + CONFIDENCE) / 2) * self.runs.std(axis=0, ddof=1)
        bounds = self.mean + np.outer((-1, 1), margin / np.sqrt(run_count))
        low, high = bounds.clip(self.runs.min(axis=0), self.runs.max(axis=0))
        return low, high


def _build_curve(x: ArrayLike, runs: ArrayLike) -> Curve:
    runs = np.array(runs, dtype=float, ndmin=2)
    return Curve(np.array(x), np.where(np.isfinite(runs), runs, np.nan))


def _get_x_values(timeline: Timeline, against: str) -> Sequence[float]:
    if against != "seconds":
        return timeline.counts
    if np.isnan(timeline.snapshots[-1].seconds):
        raise ValueError("against='seconds' needs a learner, or a planner with history=True")
    return [snapshot.seconds for snapshot in timeline.snapshots]


def _get_value_runs(timeline: Timeline) -> Floats | list[list[Floats]]:
    """Return the values by run, snapshot and state."""
    if timeline.data.values is None:
        raise ValueError(
            "This result has no values to draw. Pass show='returns', 'steps' or 'regret', or "
            "give RecordLearning q= or values=."
        )
    curves = timeline.curves
    if curves is not None and timeline.data.run_count > 1 and curves.values is not None:
        return curves.values
    return [[np.ravel(item.values) for item in timeline.snapshots if item.values is not None]]


def _get_state_labels(timeline: Timeline) -> Sequence[Hashable]:
    states = timeline.data.states
    labels = states.labels if isinstance(states, ObservedLabels) else states
    return labels or range(len(_get_value_runs(timeline)[0][0]))


def read_true_values(optimum: Any, timeline: Timeline) -> Floats:
    """Return the values of a result, an array, a dict or a Series. An omitted state is NaN."""
    names = Names(_get_state_labels(timeline), observation_keys=timeline.data.observation_keys)
    data = get_plot_data(optimum)
    if isinstance(data, ValueData) and data.values is not None:
        values = data.values[0] if data.values.ndim == 2 else data.values
        if isinstance(timeline.data.states, ObservedLabels) and data.observation_keys is not None:
            states = Names(range(len(values)), data.states, observation_keys=data.observation_keys)
            return np.append(values, np.nan)[states.match_labels(timeline.data.states)]
        return align_axis(values, data.states, names, 0, np.nan)
    if isinstance(optimum, Mapping):
        values = np.full(len(names), np.nan)
        for state, value in optimum.items():
            values[names.index(state, "optimum")] = value
        return values
    values = np.asarray(align_pandas(optimum, "optimum", names, fill_value=np.nan, partial=True))
    if values.size != len(names):
        raise ValueError(f"optimum must have {len(names)} values, not {values.size}")
    return values.ravel()


def compute_error_curve(timeline: Timeline, against: str, optimum: object) -> Curve:
    """Return each snapshot's largest error or, if `optimum` is None, its residual."""
    runs, initial = _get_value_runs(timeline), timeline.initial
    if optimum is not None:
        true_values = read_true_values(optimum, timeline)
        errors = [[compute_max_distance(values, true_values) for values in run] for run in runs]
    elif len(runs) > 1 and initial is not None and initial.values is not None:
        errors = [
            list(map(compute_max_distance, run, [initial.values, *run[:-1]], strict=True))
            for run in runs
        ]
    else:
        errors = [[snapshot.residual for snapshot in timeline.snapshots]]
    return _build_curve(_get_x_values(timeline, against), errors)


def compute_value_curves(timeline: Timeline, against: str, states: list[int]) -> list[Curve]:
    """Return one curve for each state index in `states`."""
    values = np.array([[row[states] for row in run] for run in _get_value_runs(timeline)])
    x = _get_x_values(timeline, against)
    return [_build_curve(x, values[..., column]) for column in range(len(states))]


def select_states(timeline: Timeline, env: Drawable | None) -> dict[int, str]:
    """Return the legend label of each state to draw, by its index in the result."""
    labels = _get_state_labels(timeline)
    indices = shown = np.arange(len(labels))
    if env is not None:
        model = read_render_model(env, result=timeline.data)
        indices = align_axis(indices, timeline.data.states, model.world.named_states, 0, -1)
        labels, shown = model.state_names, np.flatnonzero(~model.terminal & (indices >= 0))
    if len(shown) > MAX_STATE_CURVES:
        shown = shown[np.linspace(0, len(shown) - 1, MAX_STATE_CURVES).astype(int)]
    prefix = "state " if isinstance(labels, range) else ""
    return {int(indices[state]): prefix + format_label(labels[state]) for state in shown.tolist()}


def choose_window(timelines: list[Timeline], smooth: int | None) -> int:
    """Return the number of episodes in the moving average."""
    episode_count = min(timeline.counts[-1] for timeline in timelines)
    if smooth is None:
        return 1 if episode_count <= MAX_UNSMOOTHED_EPISODES else episode_count // WINDOWS_PER_CURVE
    if not isinstance(smooth, int | np.integer) or not 1 <= smooth <= episode_count:
        raise ValueError(
            f"smooth must be a number of episodes from 1 to {episode_count}, not {smooth!r}"
        )
    return int(smooth)


def compute_learning_curve(timeline: Timeline, against: str, name: str, window: int) -> Curve:
    """Return the learner's curve `name`. Per-episode curves are averaged over `window` episodes."""
    if timeline.curves is None:
        raise ValueError(f"show={name!r} needs the result of a learner, such as agents.q_learning")
    if (runs := getattr(timeline.curves, name)) is None:
        raise ValueError(
            f"show={name!r} needs a learner whose env has a `.P` and a known start, and whose "
            f"{'values were' if name == 'value_error' else 'policy was'} recorded. "
            "show='returns' needs neither."
        )
    if name not in EPISODE_CURVES:
        return _build_curve(_get_x_values(timeline, against), runs)
    if runs.shape[-1] == 0:
        raise ValueError(f"show={name!r} needs at least one finished episode")
    x = np.arange(window, runs.shape[-1] + 1, dtype=float)
    if against == "seconds":
        x = np.interp(x, [0, *timeline.counts], [0, *_get_x_values(timeline, against)])
    if window > 1:
        totals = np.insert(runs.cumsum(axis=-1), 0, 0, axis=-1)
        runs = (totals[..., window:] - totals[..., :-window]) / window
    return _build_curve(x, runs)


def compute_reference_levels(optimum: object, timeline: Timeline, name: str) -> dict[str, float]:
    """Return the height of each reference line by label. A solution is assessed as the learner."""
    references = optimum if isinstance(optimum, Mapping) else {"exact": optimum}
    levels = {}
    for label, reference in references.items():
        level, data = reference, get_plot_data(reference) if name in _METRIC_NAMES else None
        if isinstance(data, VisitData) and data.metrics is not None:
            level = getattr(data.metrics, _METRIC_NAMES[name])
        elif data is not None and timeline.curves is not None:
            level = getattr(timeline.curves.assess(reference), _METRIC_NAMES[name])
        if not isinstance(level, Real):
            kinds = "a number, a solution or an assessment" if name in _METRIC_NAMES else "a number"
            raise ValueError(
                f"with show={name!r}, optimum must be {kinds}, or a dict of them by label, "
                f"not {type(reference).__name__}"
            )
        levels[format_label(label)] = float(level)
    return levels
