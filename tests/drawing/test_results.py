"""Tests every kind of result, as a picture and as text."""

import numpy as np
import pytest

import agents
import gridworlds
from tests.drawing.helpers import FigureReader, get_polygons, make, make_solved

LAKE = "FrozenLakeClassic-v0"


def test_unvisited_states_have_no_arrow():
    env = make("CliffGridWorld-v0")
    learned = agents.q_learning(env, episodes=1, horizon=6, seed=0)
    visited = set(np.flatnonzero(learned.visits.any(axis=1)).tolist())
    assert 0 < len(visited) <= 6
    for layers in ({"solution": learned}, {"policy": learned}, {"solution": learned, "q": True}):
        arrows = get_polygons(gridworlds.plot(env, **layers), "policy")
        assert {int(arrow.mean(axis=0).round() @ [1, 12]) for arrow in arrows} == visited


def test_an_exit_has_one_q_value(picture):
    env, solution = make_solved("BookGrid-v0")
    assert picture(env, solution, q=True).get_texts(0, 3) == ["+1"]
    assert FigureReader(env.unwrapped.P, q=solution.q, shape=(3, 4)).get_texts(1, 3) == ["−1"]
    text = gridworlds.to_text(env, q=solution.q)
    assert "1.0" not in text
    assert text.endswith("1 at (0, 3), -1 at (1, 3)")


@pytest.mark.parametrize("horizon", [None, 5])
def test_a_soft_solution_shows_its_probabilities(horizon):
    env = make("Forest-v0")
    soft = agents.soft_value_iteration(env, temperature=2, horizon=horizon)
    probability = soft.policy[0, 0] if horizon is None else soft.policy[0, 0, 0]
    assert 0.5 < probability < 0.95
    assert f"wait {probability:.0%}" in gridworlds.to_text(env, soft, q=True).splitlines()[1]
    assert f"wait {probability:.0%}" in FigureReader(env, soft).get_texts()


def test_average_reward_shows_the_gain_and_the_bias():
    env = make("RiverSwim-v0")
    result = agents.average_reward(env)
    assert "bias; gain 0.429 per step" in FigureReader(env, result).get_texts()
    assert f"{result.bias[5]:.3f}" in gridworlds.to_text(env, result, digits=3)
    two_chains = {"a": {0: [(1, "a", 1, False)]}, "b": {0: [(1, "b", 2, False)]}}
    text = gridworlds.to_text(two_chains, agents.average_reward(two_chains))
    assert " ".join(text.split()) == "state gain bias action a 1 0 0 b 2 0 0"


def test_occupancy_shows_visits_and_policy():
    env, solution = make_solved(LAKE)
    drawn = FigureReader(env, agents.occupancy(env, solution), digits=3)
    assert "11.226" in drawn.get_texts(0, 0)
    assert drawn.get_arrow_direction(2, 1) == "down"


def test_a_few_episodes_are_lines_and_many_are_arrows():
    env, solution = make_solved("CliffGridWorld-v0")
    one, many = (agents.rollout(env, solution, episodes=n, seed=0) for n in (1, 20))
    assert len(get_polygons(gridworlds.plot(env, one), "path")) == 13
    assert len(get_polygons(gridworlds.plot(env, many), "policy")) == 13
    assert gridworlds.to_text(env, many).splitlines()[3].split() == ["1"] * 12


def test_solution_is_matched_to_table_by_label():
    P = {"a": {"x": [(1, "b", 1, False)], "y": [(1, "b", 5, False)]}, "b": {}}
    other = {"b": {}, "a": dict(reversed(P["a"].items()))}
    texts = (gridworlds.to_text(P, agents.solve(table), q=True) for table in (P, other))
    assert next(texts) == next(texts)
