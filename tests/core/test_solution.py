"""Solutions by label: frames, printing and lookup by observation."""

import pickle
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import agents
from gridworlds import from_function
from gridworlds.table import Index
from gridworlds.table.keys import make_key
from gridworlds.table.names import align_pandas
from gridworlds.table.variables import Variables
from tests.env.common import MACHINE

CHAIN = {
    "a": {"stop": [(1.0, "end", 1.0, True)], "go": [(1.0, "b", 0.0, False)]},
    "b": {"stop": [(1.0, "end", 3.0, True)]},
}


def test_frame_is_indexed_by_label():
    pytest.importorskip("pandas")
    frame = agents.solve(CHAIN, gamma=0.5).to_frame(q=True)
    assert (frame.index.name, list(frame.index)) == ("state", ["a", "b", "end"])
    assert frame.loc["a"].to_dict() == pytest.approx(
        {"value": 1.5, "action": "go", "q_stop": 1, "q_go": 1.5}
    )
    assert frame.loc["b", "q_go"] == -np.inf


def test_finite_horizon_frame_has_a_row_per_step_and_state():
    pytest.importorskip("pandas")
    frame = agents.backward_induction(CHAIN, horizon=2).to_frame(q=True)
    assert (frame.index.names, len(frame)) == (["step", "state"], 6)
    assert frame.loc[0, "a"].tolist() == [3, "go", 1, 3]
    assert frame.loc[1, "a"].tolist() == [1, "stop", 1, 0]


@pytest.mark.parametrize(
    "env_id", ["FrozenLakeClassic-v0", "BlackjackClassic-v0", "SilverStudent-v0"]
)
def test_sorted_frame_column_is_matched_back_to_the_states(env_id):
    pytest.importorskip("pandas")
    mdp = agents.MDP.from_env(gym.make(env_id))
    solution = agents.solve(mdp, gamma=0.9)
    frame = solution.to_frame().sort_values("value")
    assert list(frame.index.names) == list(mdp.variables.names if mdp.variables else ["state"])
    np.testing.assert_equal(align_pandas(frame.value, "values", mdp.named_states), solution.values)


def test_frame_without_pandas_raises(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        agents.solve(CHAIN).to_frame()


def test_repr_shows_labels_and_notes():
    mdp = replace(agents.MDP.from_table(MACHINE), notes=("the table keeps one reset",))
    lines = [line.split() for line in repr(agents.solve(mdp, gamma=0)).splitlines()]
    assert lines[1:5] == [
        ["the", "table", "keeps", "one", "reset"],
        ["state", "value", "action"],
        ["new", "2", "use"],
        ["worn", "0.5", "use"],
    ]
    assert "policy: [left up up up" in repr(agents.solve(gym.make("FrozenLakeClassic-v0")))


def test_repr_of_a_large_named_model_is_truncated():
    text = repr(agents.solve({f"s{i}": {"stop": [(1.0, "s0", i, True)]} for i in range(100)}))
    assert ("s9 " in text, "s10 " in text, "80 more" in text, "s99 " in text) == (
        True,
        False,
        True,
        True,
    )


OBSERVATIONS = {
    "tuple": lambda state: (state, 1),
    "array": lambda state: np.array([[state, 1], [0, 2]]),
    "image": lambda state: np.full((5, 5), state, np.uint8),
    "dict": lambda state: {"target": np.array([2, 2]), "agent": np.array([0, state])},
}


@pytest.mark.parametrize("observe", OBSERVATIONS.values(), ids=OBSERVATIONS)
@pytest.mark.parametrize("source", ["labels", "observation_keys", "wrapper"])
def test_solution_takes_the_real_observation(observe, source):
    keys = [make_key(observe(state)) for state in range(3)]
    labels = keys if source == "labels" else range(3)

    def list_outcomes(label, action):  # The best action in state i is i.
        state = labels.index(label)
        return [(1.0, labels[(state + 1) % 3], float(action == state), False)]

    model = from_function(list_outcomes, labels[0], range(3))
    if source == "observation_keys":
        model = replace(agents.MDP.from_env(model), observation_keys=keys)
    elif source == "wrapper":
        model = gym.wrappers.TransformObservation(model, lambda state: observe(state), gym.Space())
    solution = pickle.loads(pickle.dumps(agents.solve(model)))
    assert [solution(observe(state)) for state in range(3)] == [0, 1, 2]
    with pytest.raises(ValueError, match="not a state"):
        solution(observe(7))


def test_wrapped_integer_observation_takes_precedence():
    env = gym.make("FrozenLakeClassic-v0")
    expected = agents.solve(env).policy.tolist()
    wrapped = gym.wrappers.TransformObservation(env, lambda s: 15 - s, env.observation_space)
    solution = agents.solve(wrapped)
    assert [solution(15 - state) for state in range(16)] == expected
    assert [solution(Index(state)) for state in range(16)] == expected


def test_observation_of_states_with_different_actions_raises():
    mdp = replace(agents.MDP.from_table(CHAIN), observation_keys=[(0,), (0,), None])
    with pytest.raises(ValueError, match="states 'a' and 'b', whose actions differ"):
        agents.solve(mdp)((0,))


def test_dict_of_coordinate_arrays_has_a_variable_per_coordinate():
    keys = [make_key(OBSERVATIONS["dict"](state)) for state in range(3)]
    variables = agents.MDP.from_env(
        from_function(lambda s, a: [(1, s, 0, True)], keys, [0])
    ).variables
    assert variables.names == ("agent[0]", "agent[1]", "target[0]", "target[1]")
    assert variables.levels == ((0,), (0, 1, 2), (2,), (2,))


def test_repr_omits_gaps_between_integer_labels():
    env = from_function(lambda state, _: [(1.0, state + 10, 1.0, state == 20)], 10, ["go"])
    rows = [line.split() for line in repr(agents.solve(env)).splitlines()[-4:]]
    assert [row[0] for row in rows] == ["state", "10", "20", "30"]


def test_continuous_observation_of_a_binned_model_raises():
    variables = Variables({"x": [0.5], "y": [0.5, 1.5, 2.5]}, binned=True)
    solution = agents.solve(replace(agents.MDP.from_table(CHAIN), variables=variables))
    with pytest.raises(ValueError, match="env that discretize returned"):
        solution(np.array([0.4, 1.0]))
