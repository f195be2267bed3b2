"""Results are read through `Plottable`, and other arguments get advice that works."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

import agents
import gridworlds
from gridworlds.table.plot_data import History, Snapshot, ValueData
from tests.drawing.helpers import FigureReader, make_solved

LAKE = "FrozenLakeClassic-v0"
P = {"a": {"x": [(1, "b", 1, False)], "y": [(1, "a", 5, False)]}, "b": {"x": [(1, "a", 0, False)]}}


class CustomResult:
    """Has no attribute of a built-in result, and lists its states and actions in reverse."""

    def get_plot_data(self):
        snapshots = [Snapshot(np.array([step, 2.0 * step]), residual=1 / step) for step in (1, 2)]
        return ValueData(
            values=np.array([3.0, 7.0]),
            policy=np.array([1, 0]),
            states=("b", "a"),
            actions=("y", "x"),
            method="my_q_method",
            get_history=lambda: History(snapshots),
        )


def test_any_plottable_is_drawn_by_label():
    assert gridworlds.to_text(P, CustomResult()).split()[3:] == ["a", "7", "y", "b", "3", "x"]
    (line,) = gridworlds.plot_convergence(CustomResult()).lines
    assert (line.get_label(), line.get_ydata().tolist()) == ("my_q_method", [1, 0.5])
    lines = gridworlds.plot_convergence(CustomResult(), show="values", env=P).lines
    assert {line.get_label(): line.get_ydata()[-1] for line in lines} == {"a": 4, "b": 2}


def test_matching_attribute_names_do_not_make_a_result():
    with pytest.raises(TypeError, match="solution must be the result"):
        gridworlds.to_text(P, SimpleNamespace(values=np.zeros(2), policy=np.zeros(2, int)))


@pytest.mark.parametrize("view", [gridworlds.plot, gridworlds.to_text, gridworlds.set_overlay])
def test_bare_q_table_raises_and_recommends_q(view):
    env, solution = make_solved(LAKE)
    with pytest.raises(TypeError, match="q= for Q values"):
        view(env, np.array(solution.q))


def test_misplaced_env_or_result_raises_with_the_correct_call():
    env, solution = make_solved(LAKE)
    for view in (gridworlds.plot, gridworlds.to_text, gridworlds.to_latex):
        with pytest.raises(TypeError, match=r"plot\(env, solution\)"):
            view(solution)
    with pytest.raises(TypeError, match="env first"):
        gridworlds.animate(solution, env)
    with pytest.raises(TypeError, match=r"plot_convergence\(result, env=env\)"):
        gridworlds.plot_convergence(env, agents.q_learning(env, 2, seed=0))


def test_learner_result_is_drawn_for_an_env_without_a_table():
    env = gym.make("Blackjack-v1")
    learned = agents.monte_carlo(env, 200, seed=0)
    where = {"state[0]": 20, "state[2]": 0}
    text = gridworlds.to_text(env, learned, over="state[1]", where=where, digits=3)
    values = dict(zip(learned.states, learned.values, strict=True))
    assert values[20, 10, 0] > 0
    assert text.splitlines()[2].split()[-1] == f"{values[20, 10, 0]:.3f}"
    assert "action 0" in FigureReader(env, learned).get_texts()
    with pytest.raises(ValueError, match="rewards=True needs"):
        gridworlds.plot(env, learned, rewards=True)


def test_legend_names_the_options_that_differ():
    env = gym.make("BookGrid-v0")
    results = [
        agents.sarsa(env, 3, alpha=0.1, epsilon=0.2, seed=0),
        agents.sarsa(env, 3, alpha=(0.5, 0.01), epsilon=0.2, seed=0),
        *(agents.q_learning(env, 3, alpha=0.3, seed=seed) for seed in (0, 1)),
    ]
    lines = gridworlds.plot_convergence(*results, show="returns").lines
    assert [line.get_label() for line in lines] == [
        "SARSA, α = 0.1",
        "SARSA, α = 0.5→0.01",
        "Q-learning #1",
        "Q-learning #2",
    ]
