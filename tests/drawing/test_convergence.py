import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import agents
import gridworlds
from tests.drawing.helpers import make


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.fixture(scope="module")
def student():
    env = make("StudentDilemma-v0")
    planners = (agents.value_iteration, agents.policy_iteration)
    return env, *(planner(env, gamma=0.95, history=True) for planner in planners)


def test_residuals_against_iterations_and_time(student):
    _, sweeps, improvements = student
    ax = gridworlds.plot_convergence(sweeps, improvements)
    assert ax.get_yscale() == "log"
    assert ax.lines[0].get_xydata()[0].tolist() == [1, 10]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "value iteration",
        "policy iteration",
    ]
    ax = gridworlds.plot_convergence(sweeps, against="seconds", labels=[r"_$\mine$"])
    assert list(ax.lines[0].get_xdata()) == [step.seconds for step in sweeps.history]
    ax.figure.canvas.draw()
    assert ax.get_legend().get_texts()[0].get_text() == r"_$\mine$"


def test_each_states_value_over_the_iterations(student):
    env, sweeps, _ = student
    lines = gridworlds.plot_convergence(sweeps, show="values", env=env).lines
    assert {line.get_label(): line.get_ydata()[-1] for line in lines} == pytest.approx(
        {"leisure": 18.079841, "class1": 20.306732, "class2": 15.792692, "class3": 20.616193}
    )


def test_the_legend_of_several_solutions_values_fits_the_figure():
    env = make("FrozenLakeClassic-v0")
    planners = agents.value_iteration, agents.policy_iteration
    solutions = [planner(env, gamma=0.9, history=True) for planner in planners]
    ax = gridworlds.plot_convergence(*solutions, show="values", optimum=solutions[1], env=env)
    ax.figure.canvas.draw()
    assert get_legend_labels(ax) == ["value iteration", "policy iteration", "true value"]
    assert ax.get_legend().get_window_extent().y0 > 0
    assert ax.get_position().height > 0.7


def test_invalid_arguments_raise_and_leave_no_figure(student):
    env, sweeps, _ = student
    plain = agents.value_iteration(env, gamma=0.9)
    for call, message in [
        (lambda: gridworlds.plot_convergence(plain), "history=True"),
        (lambda: gridworlds.plot_convergence(sweeps, against="days"), "against"),
        (lambda: gridworlds.plot_convergence(sweeps, labels=["a", "b"]), "labels"),
        (lambda: gridworlds.plot_convergence(sweeps, show="returns"), "result of a learner"),
        (lambda: gridworlds.plot_convergence(sweeps, show="loss"), "show must be one of"),
        (lambda: gridworlds.plot_convergence(sweeps, smooth=3), "smooth"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert not pyplot.get_fignums()


def test_finite_horizon_curve_starts_at_horizon_one():
    env = make("CornerGridworld-v0")
    finite_horizon = agents.backward_induction(env, horizon=4)
    ax = gridworlds.plot_convergence(finite_horizon, show="values")
    assert ax.lines[3].get_xydata().tolist() == [[1, -1], [2, -2], [3, -3], [4, -3]]


def test_optimum_gives_error_curves_for_learner_and_planner(student):
    env, sweeps, improvements = student
    learned = agents.q_learning(env, episodes=200, seed=0)
    ax = gridworlds.plot_convergence(improvements, learned, optimum=sweeps)
    error = np.abs(learned.values - sweeps.values).max()
    assert ax.lines[1].get_xydata()[-1].tolist() == [200, error]
    assert (ax.lines[1].get_label(), ax.get_xscale()) == ("Q-learning", "log")
    with pytest.raises(ValueError, match="optimum must have 5 values"):
        gridworlds.plot_convergence(learned, optimum=[0, 1])


def test_residuals_of_value_rows():
    uniform = np.full((16, 4), 0.25)
    env = make("CornerGridworld-v0")
    rows = agents.policy_evaluation(env, uniform, method="sweeps", history=True)[:4].tolist()
    changes = gridworlds.plot_convergence(rows).lines[0].get_ydata()
    assert np.array_equal(changes, [np.nan, 1, 1, 1 - 2 / 4**3], equal_nan=True)
    with pytest.raises(ValueError, match="seconds"):
        gridworlds.plot_convergence(rows, against="seconds")


def test_true_value_lines_use_state_colors(student):
    env, sweeps, best = student
    ax = gridworlds.plot_convergence(sweeps, show="values", optimum=best, env=env)
    curves, levels = ax.lines[:4], ax.lines[4:]
    assert [tuple(line.get_ydata()) for line in levels] == [(v, v) for v in best.values[:4]]
    assert [line.get_color() for line in levels] == [line.get_color() for line in curves]
    assert get_legend_labels(ax)[-1] == "true value"
    ax = gridworlds.plot_convergence(sweeps, optimum={1: 30})
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(30 - best.values[1])


@pytest.mark.parametrize("layout", [None, "constrained", "tight"])
@pytest.mark.parametrize("label", ["short", "a name that is a good deal longer than most"])
def test_legend_is_inside_figure_and_outside_all_axes(student, layout, label):
    _, sweeps, improvements = student
    figure, axes = pyplot.subplots(1, 2, figsize=(10, 4), layout=layout)
    for ax in axes:
        gridworlds.plot_convergence(sweeps, labels=[label], ax=ax)
        gridworlds.plot_convergence(improvements, labels=["second"], ax=ax)
    figure.canvas.draw()
    for ax in axes:
        assert get_legend_labels(ax) == [label, "second"]
        assert ax.lines[0].get_color() != ax.lines[1].get_color()
        box = ax.get_legend().get_window_extent()
        assert all(figure.bbox.contains(*corner) for corner in box.corners())
        assert not any(box.overlaps(other.bbox) for other in axes)
        assert not box.overlaps(ax.xaxis.label.get_window_extent())


def test_convergence_plot_follows_matplotlib_style(student):
    env, sweeps, best = student
    serif = {"font.family": "cmr10", "axes.formatter.use_mathtext": True}
    with pyplot.style.context(["dark_background", serif]):
        other = agents.value_iteration(env, gamma=0.5, history=True)
        ax = gridworlds.plot_convergence(sweeps, other, show="values", optimum=-best.values)
        # A glyph that the font lacks, such as γ, would warn.
        ax.figure.canvas.draw()
        cycle = pyplot.rcParams["axes.prop_cycle"].by_key()["color"]
    assert [line.get_color() for line in ax.lines[:5]] == cycle[:5]


def test_multiple_runs_show_mean_and_confidence_band():
    env = make("CliffGridWorld-v0")
    learned = agents.sarsa(env, 12, seed=0, runs=20, epsilon=0.1)
    best = agents.solve(env)
    exact = {"best": best, "assessed": agents.assess(env, best), "mine": -20}
    for show, level in [("returns", -13), ("steps", 13)]:
        runs = getattr(learned.curves, show)
        ax = gridworlds.plot_convergence(learned, show=show, optimum=exact)
        assert ax.lines[0].get_xydata() == pytest.approx(np.c_[1:13, runs.mean(axis=0)])
        assert [line.get_ydata()[0] for line in ax.lines[1:]] == pytest.approx([level, level, -20])
        assert get_legend_labels(ax) == ["SARSA", "best", "assessed", "mine"]
        x, y = ax.collections[0].get_paths()[0].vertices.T
        interval = stats.ttest_1samp(runs[:, 1], 0).confidence_interval()
        assert (y[x == 2].min(), y[x == 2].max()) == pytest.approx(tuple(interval))


def test_every_curve_is_the_mean_over_the_runs(student):
    env, _, best = student
    learned = agents.q_learning(env, 20, seed=0, runs=3, checkpoints=[0, 5, 20])
    curves = learned.curves
    for options, runs in [
        ({"show": "regret"}, curves.regret),
        ({"show": "value_error"}, curves.value_error),
        ({"show": "values"}, curves.values[..., 0]),
        ({"optimum": best}, np.abs(curves.values - best.values).max(axis=2)),
        ({}, np.abs(np.diff(curves.values, axis=1, prepend=0)).max(axis=2)),
    ]:
        line = gridworlds.plot_convergence(learned, **options).lines[0]
        assert line.get_xydata() == pytest.approx(np.c_[[0, 5, 20], runs.mean(axis=0)])


@pytest.mark.parametrize(("smooth", "window"), [(None, 12), (1, 1), (50, 50)])
def test_long_curves_use_moving_average(student, smooth, window):
    learned = agents.q_learning(student[0], 600, seed=0)
    ax = gridworlds.plot_convergence(learned, show="returns", smooth=smooth)
    means = np.convolve(learned.curves.returns, np.ones(window) / window, "valid")
    assert ax.lines[0].get_xydata() == pytest.approx(np.c_[window:601, means])
    assert (f"last {window}" in ax.get_ylabel()) == (window > 1)


@pytest.mark.parametrize(
    ("run_counts", "expected"),
    [([1], ""), ([3], "mean of 3 runs, 95% band"), ([3, 1], "mean of 1 or 3 runs, 95% band")],
)
def test_the_legend_title_lists_every_run_count(run_counts, expected):
    env = make("RandomWalk-v0")
    results = [agents.sarsa(env, 3, seed=0, runs=count) for count in run_counts * 2]
    ax = gridworlds.plot_convergence(*results, show="returns")
    assert ax.get_legend().get_title().get_text() == expected
