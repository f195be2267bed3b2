"""Pictures read and print the user's labels, not positions."""

import itertools

import gymnasium as gym
import numpy as np
import pytest

import agents
import gridworlds
from tests.drawing.helpers import FigureReader, make_solved


def make_chain(states, actions):
    """Return a cycle over `states`, in which an action's reward is its label."""
    P = {
        state: {action: [(1.0, next_state, action, False)] for action in actions}
        for state, next_state in zip(states, np.roll(states, -1).tolist(), strict=True)
    }
    return gym.make("CustomMDP-v0", P=P, gamma=0.5, render_mode="rgb_array")


def test_pandas_layers_are_matched_by_label():
    pd = pytest.importorskip("pandas")
    env, solution = make_solved("FrozenLakeClassic-v0")
    for name, array in [
        ("values", solution.values),
        ("q", solution.q),
        ("policy", solution.policy),
        ("policy", solution.optimal_actions),
    ]:
        labeled = pd.Series(array) if array.ndim == 1 else pd.DataFrame(array).iloc[:, ::-1]
        expected = gridworlds.to_text(env, **{name: array})
        assert gridworlds.to_text(env, **{name: labeled.iloc[::-1]}) == expected
    with pytest.raises(ValueError, match="99"):
        gridworlds.plot(env, values=pd.Series({99: 1.0}))
    with pytest.raises(TypeError, match="pandas"):
        gridworlds.animate(env, [pd.Series(solution.values)] * 2)
    sweeps = agents.value_iteration(env, history=True)
    ax = gridworlds.plot_convergence(sweeps, optimum=pd.Series(sweeps.values).iloc[::-1])
    assert ax.lines[0].get_ydata()[-1] < 1e-6


@pytest.mark.parametrize("states", [[-1, 0, 1], [1, 2, 3], [2, 4, 8]])
def test_integer_labels_are_read_and_printed(states):
    env, last = make_chain(states, [2, 6]), states[-1]
    text = gridworlds.to_text(env, values={last: 7}, policy={last: 6}, q={last: {2: 5}})
    header, *rows = (line.split() for line in text.splitlines())
    assert header == ["state", "value", "action", "Q(2)", "Q(6)"]
    assert [int(row[0]) for row in rows] == states
    assert rows[-1] == [str(last), "7", "6", "5*"]

    solution = agents.solve(env)
    texts = FigureReader(env, solution, show_states=True).get_texts()
    assert texts.count("12") >= len(states)
    assert set(map(str, states)) <= set(texts)
    assert not any(":" in text or text == "7" for text in texts)
    bare_table = {state: {a: env.unwrapped.P[state][a] for a in (6, 2)} for state in states[::-1]}
    assert gridworlds.to_text(env, agents.solve(bare_table, 0.5)) == gridworlds.to_text(
        env, solution
    )


def test_show_states_prints_integer_labels_on_a_grid():
    drawn = FigureReader(make_chain([1, 2, 3, 4], [0]), shape=(2, 2), show_states=True)
    assert [drawn.get_texts(*cell) for cell in np.ndindex(2, 2)] == [["1"], ["2"], ["3"], ["4"]]


def test_many_tuple_actions_are_shown_by_label():
    actions = list(itertools.product((0, 4, 8), repeat=2))
    P = {
        state: {action: [(1.0, state, 1.0, False)] for action in actions}
        for state in np.ndindex(4, 4)
    }
    texts = FigureReader(P, policy=lambda state: (8, 4) if state[0] else (0, 8)).get_texts()
    assert {text for text in texts if text.startswith("(")} == {"(8, 4)", "(0, 8)"}
    assert "7" not in texts
