"""Line plots of the convergence of planners and learners."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from gridworlds.drawing.inputs import curves
from gridworlds.drawing.inputs.history import Source, read_timeline
from gridworlds.drawing.inputs.label_format import format_label
from gridworlds.drawing.inputs.legend_labels import build_legend_labels
from gridworlds.drawing.inputs.render_model import Drawable
from gridworlds.table.world import World
from gridworlds.table.wrappers import is_env

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LABELED_STATES = 12
"""With more state curves than this, the legend lists the results and not the states."""

_Y_LABELS = {
    "residual": "largest change of a value",
    "values": "value",
    "returns": "total reward per episode",
    "steps": "steps per episode",
    "regret": "exact regret",
    "value_error": "RMS error of the values",
}


def plot_convergence(
    *solutions: Source,
    against: Literal["iterations", "seconds"] = "iterations",
    show: Literal["residual", "values", "returns", "steps", "regret", "value_error"] = "residual",
    optimum: object = None,
    smooth: int | None = None,
    env: Drawable | None = None,
    labels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot how planners and learners converge, with one curve per result.

    A result with several runs is drawn as their mean, with a 95% confidence band.

    Args:
        *solutions: Results of a planner with `history=True`, of `backward_induction`, of a learner
            or of `RecordLearning`; or arrays of shape (iterations, S).
        against: The x axis: "iterations" (episodes for a learner; the default) or "seconds".
        show: The y axis. "residual" (the default) is the largest change of a value. "values" is
            each state's value, for up to 200 evenly spaced states. "returns", "steps", "regret"
            and "value_error" are a learner's curves.
        optimum: The exact answer. With "residual" or "values": a solution, or values as an array,
            a dict or a Series; "residual" then shows the largest error. With a learner's curve: a
            number, a solution, an assessment or a dict of those by label, drawn as lines.
        smooth: The window, in episodes, of a moving average of "returns" or "steps". Defaults to
            1, or to a fiftieth of the episodes if there are more than 500.
        env: With "values", labels the states and omits the terminal ones.
        labels: One legend label per result. Defaults to the method, followed by the options that
            differ between results, such as "SARSA, α = 0.1".
        ax: The axes to draw in. Defaults to a new figure. Labeled lines stay in the legend.

    Returns:
        The matplotlib axes.

    Raises:
        TypeError: If an env is passed as a positional argument.
        ValueError: If a result has no history or lacks the data for `show`, or an option is
            invalid.

    Example:
        >>> import gymnasium as gym
        >>> import agents, gridworlds
        >>> env = gym.make("BookGrid-v0")
        >>> results = [agents.sarsa(env, 10, alpha=alpha, seed=0) for alpha in (0.1, 0.5)]
        >>> ax = gridworlds.plot_convergence(*results, show="returns")
        >>> [line.get_label() for line in ax.lines]
        ['SARSA, α = 0.1', 'SARSA, α = 0.5']
    """
    from gridworlds.drawing.backends import lines
    from gridworlds.drawing.backends.figure import create_axes

    if any(is_env(solution) or isinstance(solution, World) for solution in solutions):
        raise TypeError(
            "plot_convergence takes only results as positional arguments, not an env. Call "
            "plot_convergence(result), or plot_convergence(result, env=env) to label the states."
        )
    by_state = show in ("residual", "values") and (optimum is not None or env is not None)
    timelines = [read_timeline(solution, by_state) for solution in solutions or [None]]
    if against not in ("iterations", "seconds"):
        raise ValueError(f"against must be 'iterations' or 'seconds', not {against!r}")
    if show not in _Y_LABELS:
        raise ValueError(f"show must be one of {', '.join(map(repr, _Y_LABELS))}, not {show!r}")
    if labels is None:
        labels = build_legend_labels([timeline.data for timeline in timelines])
    if isinstance(labels, str) or len(labels) != len(solutions):
        raise ValueError(f"labels must be a list of {len(solutions)} names, not {labels!r}")
    labels = ["\n".join(map(format_label, str(label).splitlines())) for label in labels]
    if smooth is not None and show not in curves.EPISODE_CURVES:
        raise ValueError("smooth= requires show='returns' or show='steps'")

    # Compute every curve before creating the figure, so that an error leaves no figure open.
    y_label, states, true_values, levels = _Y_LABELS[show], [], None, {}
    if show == "values":
        states = [curves.select_states(timeline, env) for timeline in timelines]
        groups = [
            curves.compute_value_curves(timeline, against, list(state_labels))
            for timeline, state_labels in zip(timelines, states, strict=True)
        ]
        if optimum is not None:
            true_values = curves.read_true_values(optimum, timelines[0])
    elif show == "residual":
        groups = [[curves.compute_error_curve(item, against, optimum)] for item in timelines]
        if optimum is not None:
            y_label = "largest error of a value"
    else:
        window = curves.choose_window(timelines, smooth) if show in curves.EPISODE_CURVES else 1
        groups = [
            [curves.compute_learning_curve(item, against, show, window)] for item in timelines
        ]
        if optimum is not None:
            levels = curves.compute_reference_levels(optimum, timelines[0], show)
        if window > 1:
            y_label += f"\n(mean of the last {window})"

    ax = create_axes(760, 380) if ax is None else ax
    legend = [line for line in ax.lines if not str(line.get_label()).startswith("_")]
    existing_count, label_states = len(legend), sum(map(len, states)) <= MAX_LABELED_STATES
    for index, (group, label) in enumerate(zip(groups, labels, strict=True)):
        if states and label_states:
            names = list(states[index].values())
            legend += lines.draw_labeled_states(ax, group, names, index, labels)
        elif states:
            legend.append(lines.draw_states_in_one_color(ax, group, index, label))
        else:
            index += existing_count
            legend.append(lines.draw_curve(ax, group[0], label, lines.get_line_style(index), index))
    if true_values is not None:
        for rank, state in enumerate(states[0]):
            color = lines.get_line_style(rank).color if label_states else None
            line = lines.draw_reference_line(ax, true_values[state], "_true value", 1, color)
            line.set_alpha(1 if label_states else 0.3)
        legend.append(lines.draw_reference_line(ax, float("nan"), "true value", 1))
        legend[-1].remove()
    for dash, (name, level) in enumerate(levels.items()):
        legend.append(lines.draw_reference_line(ax, level, name, dash))

    drawn = [curve for group in groups for curve in group]
    units = " or ".join(dict.fromkeys(timeline.unit for timeline in timelines))
    x_label = against if against == "seconds" else units
    lines.label_axes(ax, drawn, x_label, y_label, logarithmic=show == "residual")
    run_counts = sorted({len(curve.runs) for curve in drawn})
    runs = " or ".join(f"{count:,}" for count in run_counts)
    title = f"mean of {runs} runs, {curves.CONFIDENCE:.0%} band"
    lines.place_legend(ax, legend, title if max(run_counts, default=1) > 1 else "")
    return ax
