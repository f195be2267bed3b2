import itertools
from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gridworlds.table.policies import read_policy
from gridworlds.table.wrappers import read_partial_model

NAMED = read_partial_model(
    {
        "home": {"stay": [(1, "home", 0, False)], "go": [(1, "road", 0, False)]},
        "road": {"go": [(1, "end", 1, True)]},
        "end": {},
    }
)


def create_ring(n_states, n_actions):
    moves = range(n_actions)
    return read_partial_model(
        [[[(1, (s + a) % n_states, 0, False)] for a in moves] for s in range(n_states)]
    )


@pytest.mark.parametrize(
    "policy",
    [
        [1, 1, 0],
        (1, 1, -1),
        np.array([1.0, 1.0, np.nan]),
        ["go", "go", None],
        np.array(["go", "go", ""]),
        {"home": "go", "road": "go"},
        {0: 1, 1: np.int64(1), 2: "anything"},
        defaultdict(lambda: "go"),
        lambda state: {"home": "go", "road": "go"}[state],
        lambda state: np.array(1),
        SimpleNamespace(
            policy=np.array([0, 1, 0]), states=["road", "end", "home"], actions=["go", "stay"]
        ),
    ],
)
def test_deterministic_forms(policy):
    read = read_policy(policy, NAMED)
    assert read.get_actions().tolist() == [1, 1, 0]
    assert read.get_probabilities().tolist() == [[0, 1], [0, 1], [1, 0]]
    assert (read.is_time_dependent, read.step_count) == (False, None)


@pytest.mark.parametrize(
    "policy",
    [
        [[0.25, 0.75], [0, 1], [0, 0]],
        np.array([[0.25, 0.75], [0, 1], [np.nan, np.nan]], dtype=np.float32),
        {"home": {"stay": 0.25, "go": 0.75}, "road": "go"},
        SimpleNamespace(policy=np.array([[0.25, 0.75], [0, 1], [0, 0]])),
        SimpleNamespace(
            policy=np.array([[1, 0], [0, 0], [0.75, 0.25]]),
            states=["road", "end", "home"],
            actions=["go", "stay"],
        ),
        lambda state: [0.25, 0.75] if state == "home" else [0, 1],
    ],
)
def test_stochastic_forms(policy):
    read = read_policy(policy, NAMED)
    assert read.get_actions() is None
    assert read.get_probabilities().tolist() == [[0.25, 0.75], [0, 1], [1, 0]]


def test_time_dependent_forms():
    actions = np.array([[0, 1, 0], [1, 1, 0]])
    for policy in (
        actions,
        actions.tolist(),
        np.eye(2)[actions],
        SimpleNamespace(policy=np.eye(2)[actions]),
    ):
        read = read_policy(policy, NAMED)
        assert (read.is_time_dependent, read.step_count) == (True, 2)
        assert [read.get_probabilities(step)[0].argmax() for step in (0, 1)] == [0, 1]
        with pytest.raises(ValueError, match="covers 2 steps"):
            read.get_actions(2)


def test_square_arrays():
    table = create_ring(3, 3)
    assert not read_policy(np.eye(3), table).is_time_dependent
    assert read_policy(np.full((3, 3), 2), table).is_time_dependent
    with pytest.raises(ValueError, match="could hold probabilities, or the actions of each step"):
        read_policy(np.eye(3, dtype=int), table)
    assert not read_policy(np.array([[0, 1]] * 3), create_ring(3, 2)).is_time_dependent


def test_tuples_as_names():
    table = read_partial_model(
        {(0, 0): {(0, 1): [(1, (0, 0), 0, False)], (1, 0): [(1, (0, 0), 1, True)]}}
    )
    for policy in ([(1, 0)], {(0, 0): (1, 0)}, lambda state: (1, 0)):
        assert read_policy(policy, table).get_actions().tolist() == [1]


def test_state_and_action_labels():
    read = read_policy(
        {"a": "on", "b": "off"},
        replace(create_ring(2, 2), state_names="ab", action_names=["off", "on"]),
    )
    assert read.get_actions().tolist() == [1, 0]


def test_bandit_state_requires_action():
    table = read_partial_model({0: {0: [(1, 0, 0, True)], 1: [(1, 0, 5, True)]}})
    assert read_policy(lambda state: 1, table).get_actions().tolist() == [1]
    with pytest.raises(ValueError, match="has no action"):
        read_policy({}, table)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([1, 1], "length 2, but the table has 3 states"),
        ([], "length 0"),
        (np.ones((2, 2)), r"shape \(2, 2\)"),
        ([0, 0, 0], "state 'road'.* action 'stay', which is unavailable.*'go'"),
        (np.array([[1, 1, 0], [1, 0, 0]]), "state 'road' at step 1.*unavailable"),
        (np.full((3, 2), 0.5), "state 'road'.* action 'stay', which is unavailable"),
        (np.array([-1, 1, 0]), "state 'home'.* action -1"),
        (np.array([0.5, 1, 0]), r"state 'home'.* action 0\.5"),
        (["fly", "go", None], "state 'home'.*'fly'"),
        ([[0.5, 0.4], [0, 1], [1, 0]], r"state 'home'.* sum to 0\.9"),
        ([[1.5, -0.5], [0, 1], [1, 0]], r"state 'home'.* action 'go' the probability -0\.5"),
        ({"home": "go"}, "state 'road', the policy has no action"),
        ({"moon": "go"}, "state 'moon'"),
        (None, "not NoneType"),
        ("gogo", "flat list"),
    ],
)
def test_errors_name_the_cause(policy, message):
    with pytest.raises(ValueError, match=message):
        read_policy(policy, NAMED)


def test_function_that_depends_on_earlier_calls_raises():
    actions = itertools.cycle([0, 1])
    with pytest.raises(ValueError, match="different actions for the same observation"):
        read_policy(lambda state: next(actions), create_ring(3, 2))


def test_input_policy_is_not_modified():
    actions, rows, lookup = np.array([1, 1, 9]), np.array([[0, 1.0]] * 3), defaultdict(lambda: 1)
    for policy in (actions, rows, lookup):
        read_policy(policy, NAMED)
    assert (actions[2], rows[2].tolist(), len(lookup)) == (9, [0, 1], 0)


def test_partial_policy_can_omit_states():
    read = read_policy({0: 1, 2: None}, create_ring(4, 2), partial=True)
    assert (read.is_specified.tolist(), read.get_actions()[0]) == ([True, False, False, False], 1)
    skip = np.arange(4) == 3
    assert (
        read_policy([1, 1, 1, -7], create_ring(4, 2), skip).is_specified.tolist()
        == (~skip).tolist()
    )
    with pytest.raises(ValueError, match=r"sum to 0\.4"):
        read_policy(np.full((4, 2), 0.2), create_ring(4, 2), partial=True)
