"""With `shape=`, a transition to a distant cell is never drawn as an arrow to a neighbor."""

import gymnasium as gym
import numpy as np
import pytest

import agents
import gridworlds
from tests.drawing.helpers import get_polygons

STEPS = [(-1, 0), (0, 1), (1, 0), (0, -1)]


def make_table(teleports, action_count=4):
    """Return a 5×5 grid in which `teleports` maps (state, action) to equally likely targets."""

    def get_targets(state, action):
        if (state, action) in teleports:
            return teleports[state, action]
        row, column = np.clip(np.add(divmod(state, 5), STEPS[action]), 0, 4).tolist()
        return [5 * row + column]

    return {
        state: {
            action: [(1 / len(targets), target, -1.0, False) for target in targets]
            for action in range(action_count)
            for targets in [get_targets(state, action)]
        }
        for state in range(25)
    }


def test_state_whose_actions_all_teleport_is_a_jump():
    P = gym.make("JumpGridworld-v0").unwrapped.P
    solution = agents.solve(P, 0.9)
    first_row = gridworlds.to_text(P, policy=solution, shape=(5, 5)).splitlines()[1]
    assert first_row.split() == ["→", "to(4,1)", "←", "to(2,3)", "←"]
    ax = gridworlds.plot(P, solution, shape=(5, 5))
    assert [round(jump[:, 1].max()) for jump in get_polygons(ax, "jump")] == [4, 2]
    arrow_cells = {tuple(arrow.mean(axis=0).round()) for arrow in get_polygons(ax, "policy")}
    assert len(arrow_cells) == 23
    assert not arrow_cells & {(1, 0), (3, 0)}


@pytest.mark.parametrize(("targets", "label"), [([23], "to(4,3)"), ([20, 22, 24], "to(?)")])
def test_one_teleporting_pair_shows_its_target(targets, label):
    P, policy = make_table({(1, 0): targets}), {1: 0, 6: 0}
    assert gridworlds.to_text(P, policy=policy, shape=(5, 5)).split()[2:8:5] == [label, "↑"]
    ax = gridworlds.plot(P, policy=policy, shape=(5, 5))
    assert len(get_polygons(ax, "policy")) == 1
    ends = [curve.max(axis=0).round().tolist() for curve in get_polygons(ax, "teleport")]
    assert ends == ([[3, 4]] if len(targets) == 1 else [])


@pytest.mark.parametrize("targets", [[0], [12], range(25)])
def test_teleport_action_is_a_letter(targets):
    P = make_table({(state, 4): targets for state in range(25)}, action_count=5)
    text = gridworlds.to_text(P, policy=[0, 1, 2, 3, 4] * 5, shape=(5, 5))
    assert text.splitlines()[5].split() == list("↑→↓←4")
    assert text.endswith("4: teleport")


def test_wind_is_not_a_teleport():
    P = gym.make("WindyGridWorld-v0").unwrapped.P
    for action in range(4):
        assert "to(" not in gridworlds.to_text(P, policy=[action] * 70, shape=(7, 10))
