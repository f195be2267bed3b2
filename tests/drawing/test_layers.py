import subprocess
import sys
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest

import agents
import gridworlds
from gridworlds.drawing.inputs.history import read_timeline
from tests.drawing.helpers import make, make_solved

ACTIONS = [int(digit) for digit in "0333000031000210"]
ARROWS = """\
Policy
←  ↑  ↑  ↑
←  H  ←  H
↑  ↓  ←  H
H  →  ↓  G"""


@pytest.fixture
def lake():
    return make("FrozenLakeClassic-v0")


@pytest.mark.parametrize(
    "policy",
    [
        ACTIONS,
        np.array(ACTIONS, dtype=float),
        np.reshape(ACTIONS, (4, 4)),
        np.eye(4)[ACTIONS],
        np.eye(4, dtype=bool)[ACTIONS].reshape(4, 4, 4),
        {state: action for state, action in enumerate(ACTIONS) if state != 5},
        {state: {action: 1.0} for state, action in enumerate(ACTIONS)},
        [["left", "down", "right", "up"][action] for action in ACTIONS],
        [None if state == 15 else action for state, action in enumerate(ACTIONS)],
        ACTIONS.__getitem__,
        lambda state: np.array(ACTIONS[state]),
        lambda state: np.eye(4)[ACTIONS[state]],
    ],
)
def test_every_form_of_policy(lake, policy):
    assert gridworlds.to_text(lake, policy=policy) == ARROWS


def test_text_of_russell_and_norvigs_world():
    assert gridworlds.to_text(*make_solved("RussellNorvigGridworld-v0")).splitlines() == [
        "Values",
        "0.8116  0.8678  0.9178       G",
        "0.7616       #  0.6603       H",
        "0.7053  0.6553  0.6114  0.3879",
        "",
        "Policy",
        "→  →  →  G",
        "↑  #  ↑  H",
        "↑  ←  ←  ←",
    ]


def test_text_of_a_graph_and_of_a_stochastic_policy(lake):
    lines = gridworlds.to_text(*make_solved("StudentDilemma-v0"), q=True).splitlines()
    assert lines[2].split() == ["class1", "20.307", "facebook", "20.307*", "19.872"]
    assert "study, sleep" in lines[3]
    assert "→75% ←25%" in gridworlds.to_text(lake, policy=lambda state: [0.25, 0, 0.75, 0])


def test_large_worlds_are_abridged_but_keep_the_agent():
    env = gym.make("FrozenLakeRandom-v0", size=100, hole_rate=0, render_mode="ansi")
    gridworlds.set_overlay(env, values=np.arange(10_000))
    env.reset()
    env.unwrapped.s = 5050
    text = env.render()
    assert len(text.splitlines()) < 25
    assert all(part in text for part in ("[5050]", "9998", "Abridged from 100×100"))
    taxi = gridworlds.to_text(gym.make("Taxi-v4").unwrapped.P, values=np.arange(500))
    assert len(taxi.splitlines()) < 25
    assert "Abridged from 500 states" in taxi


@pytest.mark.parametrize("view", [gridworlds.to_text, read_timeline])
def test_a_finite_horizon_is_read_without_the_q_values_of_all_steps(view):
    env, horizon = make("GamblersProblem-v0"), 200
    arguments = (env,) if view is gridworlds.to_text else ()
    view(*arguments, agents.backward_induction(env, horizon=1))
    solution = agents.backward_induction(env, horizon=horizon)
    tracemalloc.start()
    try:
        view(*arguments, solution)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < solution.q.nbytes / 4


@pytest.mark.parametrize(("horizon", "gamma"), [(100, 1), (30, 1), (50, 0.9), (200, 0.99)])
def test_an_unproven_finite_horizon_is_drawn_without_the_q_values_of_all_steps(horizon, gamma):
    P = {0: {0: [(0.3, 0, 0.1, False), (0.7, 0, 0.7, False)]}}
    with pytest.raises(agents.ConvergenceError) as error:
        agents.backward_induction(P, horizon, gamma, tol=1e-16)
    solution = error.value.solution
    gridworlds.to_text(P, solution, q=True)
    assert not {"q", "optimal_actions"} & vars(solution).keys()
    np.testing.assert_allclose(solution.get_plot_data().q[0], solution.q[0])


def test_drawn_steps_match_the_arrays_of_a_finite_horizon(lake):
    solution = agents.backward_induction(lake, horizon=4, terminal_values=np.arange(16.0) % 3)
    data = solution.get_plot_data()
    for step in range(4):
        np.testing.assert_allclose(data.q[step], solution.q[step])
        np.testing.assert_array_equal(data.optimal_actions[step], solution.optimal_actions[step])


def test_a_finite_horizon_shows_its_first_step(lake):
    finite_horizon = agents.backward_induction(lake, horizon=3)
    assert gridworlds.to_text(lake, finite_horizon, q=True).split("Policy")[0].strip() == (
        gridworlds.to_text(lake, values=finite_horizon.values[0])
    )
    assert gridworlds.to_text(lake, q=finite_horizon.q[0]) in gridworlds.to_text(
        lake, finite_horizon, q=True
    )
    # The relevant row is the first for a horizon and the last for a history, so it is ambiguous.
    with pytest.raises(ValueError, match=r"pick one row, such as values\[0\]"):
        gridworlds.to_text(lake, values=finite_horizon.values)


def test_dict_layers_are_matched_by_label():
    text = gridworlds.to_text(
        make("StudentDilemma-v0"), values={"class3": 7}, policy={"class3": "pub"}
    )
    assert text.splitlines()[4].split() == ["class3", "7", "pub"]


@pytest.mark.parametrize("view", [gridworlds.plot, gridworlds.set_overlay, gridworlds.to_text])
@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ({"values": np.zeros(15)}, r"values has shape \(15,\).* 16 states"),
        ({"values": ["x"] * 16}, "values must be an array of numbers"),
        ({"q": np.zeros((16, 3))}, r"q has shape \(16, 3\).* 4 actions"),
        ({"q": True}, "needs a solution"),
        ({"policy": [0] * 17}, "length 17, but the table has 16"),
        ({"policy": [0, 4] * 8}, "In state 1.*gives 4"),
        ({"policy": np.full((16, 4), -1)}, "probability -1"),
        ({"policy": np.full((16, 4), 0.1)}, "sum to 0.4"),
        ({"policy": lambda state: {0: 0.2, 1: 0.2}}, "sum to 0.4"),
        ({"policy": {16: 0}}, "16, which is not in the table"),
        ({"policy": {0: "north"}}, "'north', which is neither an action"),
        ({"solution": np.zeros(16)}, "values="),
        ({"rewards": np.zeros(16)}, "True or False"),
    ],
)
def test_invalid_layers_raise(lake, view, layers, message):
    with pytest.raises((TypeError, ValueError), match=message):
        view(lake, **layers)


def test_invalid_envs_and_options_raise(lake):
    with pytest.raises(ValueError, match="has no transition table"):
        gridworlds.plot(gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="15 cells, but the table has 16"):
        gridworlds.plot(lake, shape=(3, 5))
    with pytest.raises(ValueError, match="limits must be"):
        gridworlds.plot(lake, limits=(1, 0))
    with pytest.raises(TypeError, match="draws its own frames"):
        gridworlds.set_overlay(gym.make("FrozenLake-v1"), values=np.zeros(16))


def test_input_arrays_are_not_modified(lake):
    values, q, policy = np.zeros(16), np.zeros((16, 4)), np.full((16, 4), 0.25, dtype=np.float32)
    gridworlds.set_overlay(lake, values=values, q=q, policy=policy)
    assert (values == 0).all()
    assert (q == 0).all()
    assert (policy == 0.25).all()


def test_each_view_imports_only_its_backend():
    script = """
import sys, gymnasium, gridworlds
env = gymnasium.make("GridWorld-v0", render_mode="rgb_array")
gridworlds.to_text(env)
print("pygame" in sys.modules)
env.reset(), env.render()
import pygame
print("matplotlib" in sys.modules, pygame.display.get_init(), pygame.mixer.get_init())
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert result.stdout == "False\nFalse False None\n"
