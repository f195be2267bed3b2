import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

import agents
from gridworlds.table import read_table
from gridworlds.table.matrices.export import export_matrices
from tests.env.common import MACHINE, make

MATRICES = np.array([[[0.5, 0.5], [0, 1]], [[0, 0], [1, 0]], [[1, 0], [1, 0]]])
REWARDS = np.array([[1, 0, 3], [4, 5, 6]])
BY_TRANSITION = REWARDS.T[:, :, None] * np.ones((3, 2, 2))
EXPECTED = [
    {0: [(0.5, 0, 1, False), (0.5, 1, 1, False)], 1: [], 2: [(1, 0, 3, False)]},
    {0: [(1, 1, 4, False)], 1: [(1, 0, 5, False)], 2: [(1, 0, 6, False)]},
]
FORMS = {
    "array": np.array,
    "float32": lambda cube: cube.astype(np.float32),
    "lists": lambda cube: cube.tolist(),
    "np.matrix": lambda cube: [matrix.view(np.matrix) for matrix in cube],
    "coo": lambda cube: [*map(sparse.coo_array, cube)],
    "csr": lambda cube: [*map(sparse.csr_matrix, cube)],
    "mixed": lambda cube: (sparse.lil_matrix(cube[0]), *cube[1:]),
    "objects": lambda cube: np.fromiter(map(sparse.csc_matrix, cube), object),
    "dict": lambda cube: dict(reversed([*enumerate(cube)])),
}
parametrize_forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def read_arrays(*arguments, **options):
    return agents.MDP.from_arrays(*arguments, **options).table


def list_rows(table):
    return [table.build_row(state) for state in range(table.n_states)]


def compute_values(table, gamma):
    values = np.zeros(table.n_states)
    for _ in range(400):
        next_values = gamma * values[table.next_state] * ~table.terminated
        q = table.sum_by_pair(table.probability * (table.reward + next_values))
        values = np.where(table.available, q, -np.inf).max(axis=1)
        values[table.entry_counts == 0] = 0
    return values


@parametrize_forms
@pytest.mark.parametrize(("layout", "axes"), [("ass", (0, 1, 2)), ("sas", (1, 0, 2))])
def test_all_input_forms_give_the_same_table(form, layout, axes):
    transitions, by_transition = (form(cube.transpose(axes)) for cube in (MATRICES, BY_TRANSITION))
    for rewards in (REWARDS, REWARDS.view(np.matrix), sparse.dok_array(REWARDS), by_transition):
        assert list_rows(read_arrays(transitions, rewards, layout)) == EXPECTED


@pytest.mark.parametrize("rewards", [[7, 8], [[7], [8]], np.array([[7, 8]]).view(np.matrix)])
def test_reward_per_state_applies_to_every_action(rewards):
    assert read_arrays(MATRICES[[0, 2]], rewards, "ass").reward.tolist() == [7, 7, 7, 8, 8]


@pytest.mark.parametrize("rewards", [REWARDS.T, BY_TRANSITION])
def test_dict_keys_label_the_actions(rewards):
    named = dict(reversed([*zip("cab", rewards, strict=True)]))
    table = read_arrays(dict(zip("cab", MATRICES, strict=True)), named)
    assert (table.actions, list_rows(table)) == (("c", "a", "b"), EXPECTED)


@parametrize_forms
@pytest.mark.parametrize(
    ("rewards", "last"),
    [([-0.04, 1], 1), ([[-0.04, -9], [-2, -2]], -2), ([[-0.04, -9], [-np.inf, -3]], -3)],
)
def test_terminal_state_reward_is_collected_once(form, rewards, last):
    table = read_arrays(form(np.array([[[0, 1], [0, 0]]] * 2)), rewards, "ass")
    assert compute_values(table, 1) == pytest.approx([last - 0.04, last])


@pytest.mark.parametrize("reward", [0, -np.inf, np.nan, None])
def test_terminal_state_without_reward_has_value_zero(reward):
    assert read_arrays([[[0, 1], [0, 0]]], [1, reward]).build_row(1) == {0: [(1, 1, 0, True)]}


@parametrize_forms
@pytest.mark.parametrize("ignored_row", [[1, 0], [0.3, 0.3], [np.nan, 7]])
def test_minus_infinity_marks_an_action_as_unavailable(form, ignored_row):
    transitions, rewards, by_transition = MATRICES.copy(), REWARDS * 1.0, BY_TRANSITION.copy()
    transitions[1, 0] = ignored_row
    rewards[0, 1] = by_transition[1, 0, 0] = by_transition[0, 1, 0] = -np.inf
    for given_rewards in (rewards, form(by_transition)):
        assert list_rows(read_arrays(form(transitions), given_rewards)) == EXPECTED


@parametrize_forms
def test_tiny_negative_probabilities_are_dropped(form):
    assert list_rows(read_arrays(form(MATRICES - 3e-17 * (MATRICES == 0)), REWARDS)) == EXPECTED


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("dense", [False, True])
def test_input_arrays_are_neither_modified_nor_shared(dtype, dense):
    # Unsorted, with a repeat, a stored zero and a sum that needs rescaling.
    data = np.array([0.25, 0.5, 0.2500001, 0, 1], dtype)
    matrix = sparse.csr_matrix((data, [1, 0, 1, 0, 1], [0, 3, 5]))
    given = matrix.toarray()[None] if dense else [matrix]
    for rewards in (np.ones((2, 1)), copy.deepcopy(given)):
        before = pickle.dumps((given, rewards))
        table = read_arrays(given, rewards)
        assert pickle.dumps((given, rewards)) == before
        input_arrays = [given] if dense else [matrix.data, matrix.indices, matrix.indptr]
        for output in (table.offsets, *table.columns):
            assert not any(np.shares_memory(output, array) for array in input_arrays)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((MATRICES, REWARDS.T), r"shape \(2, 3\)"),
        ((MATRICES.transpose(1, 0, 2), REWARDS), r'\(2, 3, 2\).* layout="sas"'),
        ((MATRICES.transpose(1, 2, 0), REWARDS), r"transpose\(2, 0, 1\)"),
        ((MATRICES, REWARDS, "sas"), 'layout="ass"'),
        ((MATRICES, REWARDS, "SAS"), "layout must be"),
        ((MATRICES[0], [1, 2]), "one matrix"),
        ((MATRICES, [7, 8]), r"state 0, action 1: .* rewards\[0, 1\] = -np.inf.* terminal_states"),
        (([np.eye(2), np.eye(3)], [1, 2]), r"matrix 1 has shape \(3, 3\)"),
        ((MATRICES * [1, 0.5], REWARDS), "state 0, action 0: the probabilities sum to 0.75"),
        (([[[1.01, -0.01], [0, 1]]], [1, 2]), "is negative"),
        ((MATRICES, [0, -np.inf]), "state 1, every action has the reward -inf"),
        ((MATRICES, [0, np.inf]), "not a finite number"),
        (({"a": np.eye(2)}, {"b": [1, 2]}), "keys of rewards"),
        ((MATRICES, None), "rewards must be"),
        ((None, REWARDS), "transitions must be"),
        (([], REWARDS), "there is none"),
    ],
)
def test_errors_name_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        read_arrays(*arguments)


@pytest.mark.parametrize(
    ("P", "added"),
    [
        (MACHINE, 1),
        (gym.make("CliffWalking-v1").unwrapped.P, 1),
        (make("BookGrid-v0").unwrapped.P, 1),
        (make("GamblersProblem-v0").unwrapped.P, 1),
        (make("Forest-v0").unwrapped.P, 0),
        ([[[(1, 1, -1, False)], []], [[], []]], 1),
        ([[[(1, 0, -1, False), (0, 0, 5, True)], []]], 0),
    ],
)
def test_exported_matrices_have_the_same_values(P, added):
    table = read_table(P)
    expected = np.append(compute_values(table, 0.9), [0] * added)
    (matrices, rewards), (cube, _) = (export_matrices(table, form) for form in (True, False))
    np.testing.assert_array_equal([matrix.toarray() for matrix in matrices], cube)
    assert abs(cube.sum(axis=2) - 1).max() < 1e-15
    assert (rewards + 0.9 * (cube @ expected).T).max(axis=1) == pytest.approx(expected)

    restored = read_arrays(matrices, rewards)
    assert compute_values(restored, 0.9) == pytest.approx(expected)
    has_actions = table.entry_counts > 0
    np.testing.assert_array_equal(
        restored.available[: table.n_states][has_actions], table.available[has_actions]
    )
    for matrix in matrices:
        matrix.data[:], matrix.indices[:] = 0, 0
    np.testing.assert_array_equal(export_matrices(table, False)[0], cube)


def test_exported_terminal_state_is_absorbing():
    transitions, _ = export_matrices(read_table(make("BanditWalk-v0").unwrapped.P), False)
    assert transitions.argmax(axis=2).tolist() == [[0, 3, 2, 3]] * 2


def test_oversized_dense_export_raises():
    table = read_arrays([sparse.identity(100_000)], np.zeros(100_000))
    with pytest.raises(ValueError, match=r"80\.0 GB.* sparse=True"):
        export_matrices(table, sparse=False)


@pytest.mark.parametrize("layout", ["ass", "sas"])
@pytest.mark.parametrize("reward_form", ["pair", "series", "transition"])
def test_pandas_objects_are_matched_by_their_labels(layout, reward_form):
    pd = pytest.importorskip("pandas")
    states, actions = ["low", "high"], ["wait", "work", "sell"]
    keys, rows, axis = (actions, states, 0) if layout == "ass" else (states, actions, 1)

    def make_frames(cube):
        parts = zip(keys, cube.swapaxes(0, axis), strict=True)
        return {key: pd.DataFrame(part, rows, states) for key, part in parts}

    transitions = make_frames(MATRICES)
    transitions[keys[1]] = transitions[keys[1]].iloc[::-1, ::-1]
    reversed_frame = pd.DataFrame(REWARDS, states, actions).iloc[::-1, ::-1]
    rewards = {
        "pair": reversed_frame,
        "series": dict((reversed_frame.T if axis else reversed_frame).items()),
        "transition": {key: part.iloc[::-1] for key, part in make_frames(BY_TRANSITION).items()},
    }[reward_form]
    table = read_arrays(transitions, rewards, layout)
    assert [table.build_row(state) for state in range(2)] == EXPECTED


@pytest.mark.parametrize("states", [["low", "high"], [0, 1], [7, 3], [1.5, 0.5], [(0, 1), (1, 0)]])
@pytest.mark.parametrize("actions", [["wait", "work", "sell"], [0, 1, 2]])
def test_with_rewards_matches_pandas_labels(states, actions):
    pd = pytest.importorskip("pandas")
    frames = {a: pd.DataFrame(m, states, states) for a, m in zip(actions, MATRICES, strict=True)}
    reversed_frame = pd.DataFrame(REWARDS, states, actions).iloc[::-1, ::-1]
    mdp = agents.MDP.from_arrays(frames, reversed_frame)
    expected = [[1, -np.inf, 3], [4, 5, 6]]
    assert mdp.rewards.tolist() == mdp.with_rewards(reversed_frame).rewards.tolist() == expected
    by_state = mdp.with_rewards(reversed_frame[actions[1]])
    assert by_state.rewards[:, 2].tolist() == [0, 5]


def generate_arrays(seed, state_count, action_count, density):
    """Return transitions of shape (S, A, S) and rewards of shape (S, A)."""
    rng = np.random.default_rng(seed)
    shape = state_count, action_count, state_count
    cube = rng.random(shape) * (rng.random(shape) < density)
    cube[:, :, 0] += 0.01
    cube /= cube.sum(axis=2, keepdims=True)
    return cube, rng.normal(size=shape[:2])


def iterate_values(cube, rewards, gamma=0.5):
    values = np.zeros(len(cube))
    for _ in range(60):
        values = (rewards + gamma * cube @ values).max(axis=1)
    return values


@pytest.mark.parametrize(("state_count", "density"), [(4, 1), (7, 0.4), (90, 1), (200, 0.1)])
@pytest.mark.parametrize("variant", ["plain", "unavailable", "terminal"])
def test_all_layouts_match_value_iteration(state_count, density, variant):
    cube, rewards = generate_arrays(state_count, state_count, 3, density)
    options, expected_cube = {}, cube.copy()
    if variant == "unavailable":
        rewards[::2, 1] = -np.inf
    if variant == "terminal":
        options, expected_cube[[1, 3]] = {"terminal_states": [1, 3]}, 0
    by_action, by_pair = cube.swapaxes(0, 1).copy(), cube.reshape(-1, state_count)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(rewards > -np.inf))
    indices = {"s_indices": rows // 3, "a_indices": rows % 3}
    calls = [
        (cube, rewards, {"layout": "sas"}),
        (by_action, rewards, {}),
        ([*map(sparse.csr_array, by_action)], np.asfortranarray(rewards), {}),
        ([*map(sparse.csr_array, cube)], rewards, {"layout": "sas"}),
        (by_pair, rewards, {"layout": "sas"}),
        (sparse.csr_array(by_pair), rewards.ravel(), {"layout": "sas"}),
        (sparse.coo_array(np.vstack(by_action)), rewards.T.ravel(), {"layout": "ass"}),
        (sparse.csr_array(by_pair[rows]), rewards.take(rows), indices),
        (by_pair[rows], rewards.take(rows), indices),
    ]
    expected = iterate_values(expected_cube, rewards)
    for transitions, given_rewards, layout in calls:
        mdp = agents.MDP.from_arrays(transitions, given_rewards, **layout, **options)
        assert agents.solve(mdp, 0.5).values == pytest.approx(expected, abs=1e-7)
        assert mdp.table.probability.all()


def test_zero_in_a_mostly_dense_array_is_dropped():
    cube, rewards = generate_arrays(0, 20, 2, 1)
    cube[1, 1] = np.eye(20)[4]
    assert read_arrays(cube, rewards, "sas").build_row(1)[1] == [(1, 4, rewards[1, 1], False)]


@pytest.mark.parametrize(
    ("s_indices", "a_indices", "message"),
    [
        ([0, 0], [1, 1], "state 0, action 1 twice"),
        ([0, 2], [0, 0], "s_indices must be 2 integers from 0 to 1"),
        ([0, 1], None, "a_indices must be"),
    ],
)
def test_invalid_pair_indices_raise(s_indices, a_indices, message):
    with pytest.raises(ValueError, match=message):
        read_arrays(np.eye(2), [0, 0], s_indices=s_indices, a_indices=a_indices)


def test_solving_does_not_expand_rewards_to_every_entry():
    cube, rewards = generate_arrays(0, 60, 3, 0.5)
    mdp = agents.MDP.from_arrays(cube, rewards, "sas")
    agents.solve(mdp, 0.9)
    assert "reward" not in vars(mdp.table)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, list])
def test_ambiguous_layout_raises(form):
    cube = np.array([[(0.5, 0.5), (0, 1)], [(0.8, 0.2), (0.1, 0.9)]])
    rewards = np.array([[5, 10], [-1, 2]])
    with pytest.raises(ValueError, match=r'layout="ass".*layout="sas"'):
        read_arrays(form(cube), rewards)
    for layout, by_state in (("sas", cube), ("ass", cube.swapaxes(0, 1))):
        values = compute_values(read_arrays(form(cube), rewards, layout), 0.5)
        assert values == pytest.approx(iterate_values(by_state, rewards))
    cube[1, 0] = cube[0, 1]
    assert list_rows(read_arrays(form(cube), rewards)) == list_rows(
        read_arrays(cube, rewards, "sas")
    )


def test_error_recommends_the_only_valid_layout():
    cube, rewards = [[(0.5, 0.5), (0, 0)], [(0, 1), (0, 1)]], np.array([[5, -np.inf], [-1, 2]])
    with pytest.raises(ValueError, match='pass layout="sas"'):
        read_arrays(cube, rewards)
    assert read_arrays(cube, rewards.T).available.tolist() == [[True, True], [False, True]]


def test_both_fixes_for_an_ambiguous_zero_row_work():
    cube, rewards = np.array([[[1.0], [0.0]]]), np.array([[0.1, 1.0]])
    with pytest.raises(ValueError, match=r"terminal_states=\[1\]"):
        read_arrays(cube, rewards, "sas")
    with pytest.raises(ValueError, match="ambiguous"):
        agents.MDP.from_arrays(cube, [0], "sas").with_rewards(rewards)
    assert compute_values(read_arrays(cube, [[0.1, -np.inf]], "sas"), 0.5) == pytest.approx([0.2])
    extended = read_arrays([np.eye(2)] * 2, [[0.1, 1], [0, 0]], "sas", terminal_states=[1])
    assert compute_values(extended, 0.5) == pytest.approx([1, 0])


@pytest.mark.parametrize(
    ("transitions", "rewards", "layout"),
    [
        ([[[0, 1], None], [[0, 1], [1, 0]]], [[0, 9], [1, 0]], "sas"),
        ([[[0, 1], [0, 1]], [None, [1, 0]]], [[0, None], [1, 0]], "ass"),
        ([[[0, 1], [1, 0]], [[0, 1], [1, 0]]], [[0, None], [1, 0]], "sas"),
        ([[[0, 1], None], [[0, 1], [1, 0]]], [[[0, 0], None], [[0, 1], [0, 0]]], "sas"),
    ],
)
def test_none_marks_an_action_as_unavailable(transitions, rewards, layout):
    table = read_arrays(transitions, rewards, layout)
    assert table.available.tolist() == [[True, False], [True, True]]
    assert compute_values(table, 0.5) == pytest.approx([1, 2])


@pytest.mark.parametrize("terminal_states", ["end", ["end"], [False, True]])
def test_terminal_states_by_label_or_mask(terminal_states):
    transitions = {"begin": [[0, 1]], "end": [[np.nan, 7]]}
    table = read_arrays(transitions, [1, 2], "sas", terminal_states=terminal_states)
    assert compute_values(table, 1).tolist() == [3, 2]


@pytest.mark.parametrize("seed", range(6))
def test_with_rewards_equals_from_arrays(seed):
    cube, initial_rewards = generate_arrays(seed, 6, 3, 0.5)
    cube[2], cube[4] = 0, np.eye(6)[4]
    rng, options = np.random.default_rng(seed), {"layout": "sas", "terminal_states": [5]}
    mdp = agents.MDP.from_arrays(cube, initial_rewards * (seed % 2), **options)
    by_pair = rng.normal(size=(6, 3))
    forbidding = np.where(np.arange(3) == seed % 3, -np.inf, by_pair)
    for rewards in (by_pair, by_pair[:, 0], np.zeros(6), forbidding, rng.normal(size=cube.shape)):
        changed, expected = (
            mdp.with_rewards(rewards),
            agents.MDP.from_arrays(cube, rewards, **options),
        )
        assert list_rows(changed.table) == list_rows(expected.table)
        for plan in (agents.solve, agents.soft_value_iteration):
            values = plan(expected, gamma=0.5).values
            assert plan(changed, gamma=0.5).values == pytest.approx(values, abs=1e-7)


@pytest.mark.parametrize(
    ("env_id", "state"), [("FrozenLake-v1", 15), ("CliffWalking-v1", 47), ("Taxi-v4", 0)]
)
def test_reward_per_state_on_a_terminal_state_of_an_env_raises(env_id, state):
    mdp = agents.MDP.from_env(gym.make(env_id))
    rewards, shape = np.eye(mdp.n_states)[state], (mdp.n_actions, mdp.n_states, mdp.n_states)
    with pytest.raises(ValueError, match=rf"in state {state}\b.*broadcast_to"):
        mdp.with_rewards(rewards)
    on_arrival = mdp.with_rewards(np.broadcast_to(rewards, shape), layout="ass")
    table = on_arrival.table
    assert np.array_equal(table.reward, table.next_state == state)
    assert mdp.with_rewards(np.eye(mdp.n_states)[1]).rewards[1, 0] == 1


def test_misspelled_reward_label_raises():
    pd = pytest.importorskip("pandas")
    mdp = agents.MDP.from_table({s: {"stay": [(1.0, s, 0, False)]} for s in ("low", "high")})
    assert mdp.with_rewards(pd.Series({"high": 3, "low": 1})).rewards.ravel().tolist() == [1, 3]
    assert mdp.with_rewards({"high": 3, "low": 1}).rewards.ravel().tolist() == [1, 3]
    with pytest.raises(ValueError, match="rewards"):
        mdp.with_rewards(pd.Series({"high": 3, "Low": 1}))
