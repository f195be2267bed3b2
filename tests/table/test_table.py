import copy
import json
import math
from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest

from gridworlds.table import arrays, read_table
from gridworlds.table.matrices import read_matrices

END = [(1.0, 0, 0.0, True)]


def build_rows(table):
    return {state: table.build_row(state) for state in range(table.n_states)}


@pytest.mark.parametrize("env_id", ["FrozenLake8x8-v1", "CliffWalkingSlippery-v1", "Taxi-v4"])
def test_gymnasium_tables_are_read_exactly(env_id):
    P = gym.make(env_id).unwrapped.P
    table = read_table(P)
    assert build_rows(table) == P
    assert read_table(table) is table


CLEAN = {0: {0: [(0.5, 0, 1.0, False), (0.5, 1, 2.0, True)], 1: []}, 1: {0: END, 1: END}}


@pytest.mark.parametrize(
    "P",
    [
        [[[[0.5, 0, 1, False], [0.5, 1, 2, True]]], [END, END]],
        {1: {1: END, 0: END}, 0: [CLEAN[0][0]]},
        ({np.int64(0): ((np.float32(0.5), np.int8(0), 1, np.False_), (0.5, 1, 2, 1))}, CLEAN[1]),
        [[np.array([[0.5, 0, 1, 0], [0.5, 1, 2, 1]])], CLEAN[1]],
    ],
    ids=["lists", "out of order", "numpy scalars", "float array"],
)
def test_equivalent_formats_give_same_table(P):
    table = read_table(P)
    assert (table.states, table.actions) == (range(2), range(2))
    assert build_rows(table) == CLEAN


def test_labels_are_indexed_in_table_order():
    table = read_table(
        {(1, 1): {"b": [(1, "x", 1, False)]}, "x": {"a": [(1, None, 2, True)]}, 7: {}}
    )
    assert (table.states, table.actions) == (((1, 1), "x", 7, None), ("b", "a"))
    assert table.build_row(1) == {0: [], 1: [(1.0, 3, 2.0, True)]}
    assert table.available.tolist() == [[True, False], [False, True], [False] * 2, [False] * 2]


def test_integer_keys_that_are_not_indices_are_names():
    table = read_table({2: {5: [(1, 1, 0, False)]}, 1: {5: [(1, 2, 0, True)]}})
    assert (table.states, table.actions) == ((2, 1), (5,))
    assert table.next_state.tolist() == [1, 0]


def test_terminal_without_row_keeps_its_index():
    table = read_table({2: [[(1, 1, 5, True)]], 0: [[(1, 2, 0, False)]]})
    assert table.states == range(3)
    assert build_rows(table) == {0: {0: [(1, 2, 0, False)]}, 1: {0: []}, 2: {0: [(1, 1, 5, True)]}}
    assert read_table([[[(1, -1, 5, True)]]]).states == (0, -1)


def test_keys_argument_preserves_missing_rows():
    table = read_table({2: {1: END}, 0: {1: END}}, keys=(range(3), range(2)))
    assert table.available.tolist() == [[False, True], [False, False], [False, True]]
    with pytest.raises(ValueError, match="P has a state 3"):
        read_table({3: {1: END}}, keys=(range(3), range(2)))


def test_defaultdicts_are_not_modified():
    P = defaultdict(lambda: defaultdict(list))
    P["a"]["x"].append((1.0, "b", 0, False))
    P["b"]["y"].append((1.0, "end", 1, True))
    before = copy.deepcopy(P)
    assert read_table(P).n_states == 3
    assert before == P


@pytest.mark.parametrize("third", [np.float32(1 / 3), 0.333333])
def test_probabilities_within_tolerance_are_normalized(third):
    table = read_table([[[(third, 0, 0, True)] * 3, [(0.1, 0, 0, True)] * 10]])
    assert table.probability[:3] == pytest.approx(1 / 3, abs=1e-15)
    assert table.probability[3:].tolist() == [0.1] * 10


@pytest.mark.parametrize("good", [0, "home"])
@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([(0.9, 1, 0, True)], "sum to 0.9,"),
        ([(0.0, 1, 0, True)], "sum to 0,"),
        ([(1.5, 1, 0, True), (-0.5, 1, 0, True)], "-0.5 is negative"),
        ([(math.nan, 1, 0, True)], "probability nan"),
        ([("1", 1, 0, True)], "probability '1' is not a number"),
        ([(1, 1, -math.inf, True)], "reward -inf"),
        ([(1, 1, None, True)], "reward None"),
        ([(1, 9, 0, False)], "next state 9 has no row"),
        ([(1, -1, 0, False)], "next state -1 has no row"),
        ([(1, 0.5, 0, False)], "next state 0.5 has no row"),
        ([(1, "1", 0, False)], "next state '1' has no row"),
        ([(1, math.nan, 0, True)], "next state nan has no row"),
        ([(1, [0, 1], 0, True)], "not hashable"),
        ([(1, 1, 0)], "has 3 parts"),
        ([(1, 1, False, -5)], "terminated is -5"),
        ((1, 1, 0, True), "expected a list"),
        (None, "expected a list"),
    ],
)
def test_errors_name_state_action_and_cause(good, entries, cause):
    fine = [(1.0, good, 0.0, True)]
    with pytest.raises(ValueError, match=f"In state 1, action 'go': .*{cause}"):
        read_table({good: {"stay": fine, "go": fine}, 1: {"stay": fine, "go": entries}})


@pytest.mark.parametrize("P", [None, 3, {}, [{}], {0: None}, np.ones((2, 3, 3))])
def test_non_table_raises(P):
    with pytest.raises(ValueError, match=r"must be a dict|empty|expected a list"):
        read_table(P)


def test_table_with_many_pairs_is_stored_sparsely():
    table = read_table({state: {f"to {state}": END} for state in range(20_000)})
    assert len(table.bounds) == 20_001
    with pytest.raises(ValueError, match="400,000,000 pairs"):
        table.available  # noqa: B018


@pytest.mark.parametrize("n_states", [3, 2000])
def test_total_sums_each_action(n_states):
    random = np.random.default_rng(0)
    P = [
        [[(1 / k, 0, random.normal(), False) for _ in range(k)] for k in random.integers(0, 4, 3)]
        for _ in range(n_states)
    ]
    table = read_table(P)
    expected = [[sum(entry[2] for entry in entries) for entries in row] for row in P]
    np.testing.assert_allclose(table.sum_by_pair(table.reward), expected)


def test_table_round_trips_through_json():
    P = gym.make("FrozenLake-v1").unwrapped.P
    table = read_table(json.loads(json.dumps(P)))
    assert (table.states, table.actions, build_rows(table)) == (range(16), range(4), P)
    digits = read_table({"1": {"0": [[1.0, "1", 0.0, True]]}})
    assert (digits.states, digits.actions) == (("1",), ("0",))


@pytest.mark.parametrize(
    "read",
    [
        lambda n: read_table([[END] * n] * n),
        lambda n: read_table(dict.fromkeys(range(n), dict.fromkeys(range(n), END))),
        lambda n: read_table(dict.fromkeys(range(1, n), {0: [(1 / n, 1, 0, False)] * n})),  # noqa: RUF024
        lambda n: read_matrices(np.broadcast_to(True, (9, n, n)), np.zeros(n)),
    ],
)
def test_shared_rows_that_exceed_size_limit_raise(read):
    with pytest.raises(ValueError, match=r"would have [\d,]{11,} "):
        read(200_000)


def test_table_larger_than_physical_memory_raises(monkeypatch):
    monkeypatch.setattr(arrays, "_PHYSICAL_MEMORY_BYTES", 10**9)
    with pytest.raises(ValueError, match=r"120,000,000 entries.*has 1\.0 GB"):
        gym.make("gridworlds:Garnet-v0", n_states=10**7)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("FrozenLake-v1", r"Pass gym.make\('FrozenLake-v1'\)"),
        ("model.csv", r"from_transitions\(path\)"),
        ({("a", "go"): [(1.0, "a", 0.0, True)]}, r"keyed by \(state, action\).*from_transitions"),
        ([("a", "go", "a", 1.0, 0.0)], "list of transitions.*from_transitions"),
        ([[[(1.0, 0, np.array([1.0, 2.0]), True)]]], "is a vector.*np.dot"),
        ({"a": {"go": [(1.0, "a", (1, 2), True)]}}, "state 'a', action 'go'.*is a vector"),
    ],
)
def test_error_for_another_model_format_names_the_call(model, message):
    with pytest.raises(ValueError, match=message):
        read_table(model)


def test_error_for_a_dataframe_names_from_transitions():
    frame = pytest.importorskip("pandas").DataFrame({"state": [0], "action": [0]})
    with pytest.raises(ValueError, match=r"DataFrame.*from_transitions"):
        read_table(frame)


def test_states_that_are_pairs_are_not_read_as_state_action_keys():
    assert read_table({(0, 1): [[(1.0, (0, 1), 0.0, True)]]}).states == ((0, 1),)
