"""An edit to `P` applies to `step` and to the planners, whether `P` is lazy or a plain dict."""

import copy
import json
import pickle

import numpy as np
import pytest

import agents
from gridworlds.table import read_table
from gridworlds.table.lazy import LazyP
from tests.env.common import LAZY, make, make_vec, sweep

TERMINAL_ENTRY = (1.0, 5, 7.0, True)


@pytest.fixture(params=[{"size": 4}, LAZY], ids=["plain", "lazy"])
def env(request):
    return make("FrozenLakeRandom-v0", **request.param)


def make_lazy_and_plain_tables():
    lazy, env_copy = (make("FrozenLakeRandom-v0", **LAZY).P for _ in range(2))
    assert isinstance(lazy, LazyP)
    return lazy, {state: env_copy[state] for state in range(144)}


def edit_entries(env):
    for position in range(3):
        env.P[0][1][position] = (1 / 3, *TERMINAL_ENTRY[1:])


def edit_action(env):
    env.P[0][1] = [TERMINAL_ENTRY]


def edit_row(env):
    env.P[0] = {1: [TERMINAL_ENTRY]}


def edit_row_as_list(env):
    env.P[0] = [[], [(1, np.int64(5), np.float32(7), np.True_)]]


def assign_table(env):
    env.P = {**env.P, 0: {1: [TERMINAL_ENTRY]}}


EDITS = [edit_entries, edit_action, edit_row, edit_row_as_list, assign_table]


@pytest.mark.parametrize("edit", EDITS)
def test_edits_apply_to_step_and_planners(env, edit):
    env.reset(seed=0)
    edit(env)
    result = env.step(1)
    assert result[:3] == TERMINAL_ENTRY[1:]
    assert [*map(type, result[:4]), type(result[4]["prob"])] == [int, float, bool, bool, float]
    assert agents.solve(env, gamma=0.9).values[0] == pytest.approx(7)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("options", [{"size": 4}, LAZY])
def test_edits_apply_to_vector_env(edit, options):
    envs = make_vec("FrozenLakeRandom-v0", 3, **options)
    envs.reset(seed=0)
    edit(envs)
    assert envs.step([1, 1, 1])[1].tolist() == [7, 7, 7]


@pytest.mark.parametrize("copies", [2, 200], ids=["fewer copies than rows", "more"])
@pytest.mark.parametrize("own", [None, dict, lambda P: list(P.values())])
def test_edits_through_saved_references_apply_to_vector_env(copies, own):
    envs = make_vec("FrozenLakeRandom-v0", copies, **LAZY)
    if own:
        envs.P = own(envs.P)
    P = envs.P
    row, entries = P[0], P[0][1]
    envs.reset(seed=0)

    def get_rewards():
        return set(envs.step([1] * copies)[1].tolist())

    entries[:] = [(1.0, 0, 1.0, False)]
    assert get_rewards() == {1}
    row[1] = mine = [[1.0, 0, 2.0, False]]
    assert get_rewards() == {2}
    mine[0][2] = 3.0
    assert get_rewards() == {3}
    P[0] = {1: [(1.0, 0, 4.0, False)]}
    assert get_rewards() == {4}


def test_a_deleted_action_is_unavailable(env):
    del env.P[0][0]
    env.P[0][1] = [TERMINAL_ENTRY]
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [0, 1, 1, 1]
    _, reward, _, _, info = env.step(0)
    assert (reward, info["substituted_action"]) == (7, 1)
    assert read_table(env.P).available[0].tolist() == [False, True, True, True]


def test_only_a_terminal_row_may_be_deleted(env):
    goal = env.goal_states[0]
    del env.P[goal]
    assert not read_table(env.P).available[goal].any()
    del env.P[0]
    with pytest.raises(ValueError, match="next state 0 has no row"):
        read_table(env.P)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([(1e-9, 1, 0.0, False)], "sum to 1e-09"),
        ([(0.8, 1, 0.0, False), (0.8, 2, 0.0, False)], "sum to 1.6"),
        ([(1.5, 1, 0.0, False), (-0.5, 2, 0.0, False)], "is negative"),
        ([(1.0, 1, np.nan, False)], "not a finite number"),
        ([(1.0, 999, 0.0, False)], "next state 999"),
        ([(1.0, 1, 0.0)], "3 parts"),
    ],
)
def test_error_names_invalid_edit(env, entries, cause):
    env.reset(seed=0)
    env.step(2)
    env.reset()
    env.P[0][2][:] = entries
    for use in (lambda: env.step(2), lambda: read_table(env.P)):
        with pytest.raises(ValueError, match=f"state 0, action 2: .*{cause}"):
            use()


def test_reading_rows_does_not_rebuild_table():
    lazy, _ = make_lazy_and_plain_tables()
    table = read_table(lazy)
    assert len(lazy[17]) == 4
    assert read_table(lazy) is table
    assert dict.__len__(lazy) <= 2


def test_lazy_P_acts_as_a_dict():
    uses = [
        *(len, list, dict, repr, json.dumps, copy.copy, copy.deepcopy),
        lambda P: pickle.loads(pickle.dumps(P)),
        lambda P: (list(P.items()), list(P.values()), list(reversed(P)), P.keys() & {1, 500}),
        lambda P: (P.get(9), P.get(144), P.get("a"), P[np.int64(3)], -1 in P, 143 in P),
        lambda P: (P | {1: 2}, {500: 2} | P, {**P}, P.copy()),
        lambda P: (P.pop(7), P.pop(7, None), P.setdefault(8), 7 in P, len(P)),
        lambda P: (P.update({3: {}, "new": {}}), list(P), copy.deepcopy(P)),
        lambda P: (P.clear(), len(P), list(P)),
    ]
    for use in uses:
        lazy, plain = make_lazy_and_plain_tables()
        assert use(lazy) == use(plain)
        assert lazy == plain
        assert (plain != lazy) is False
    with pytest.raises(KeyError):
        make_lazy_and_plain_tables()[0][144]


def test_random_edits_match_plain_dict():
    random = np.random.default_rng(0)
    lazy, plain = make_lazy_and_plain_tables()
    for turn in range(30):
        state, action, count = random.integers([144, 4, 5]).tolist()
        entries = [(1 / count, int(random.integers(144)), turn, False) for _ in range(count)]
        for P in (lazy, plain):
            P[state][action] = list(entries)
            if turn == 25:
                P["extra"] = {"new action": [TERMINAL_ENTRY]}
        merged, expected = read_table(pickle.loads(pickle.dumps(lazy))), read_table(plain)
        assert list(merged.states) == list(expected.states)
        np.testing.assert_equal(
            (merged.offsets, merged.columns), (expected.offsets, expected.columns)
        )


def test_a_deep_copy_has_its_own_rows():
    lazy, plain = make_lazy_and_plain_tables()
    copy.deepcopy(lazy)[0][0].clear()
    assert lazy == plain


@pytest.mark.parametrize("size", [4, 70])
def test_reset_uses_edited_start_distribution(size):
    env = make("FrozenLakeRandom-v0", size=size)
    assert env.reset(seed=0)[0] == 0
    env.initial_state_distrib[[0, 2, 3]] = 0, 0.25, 0.75
    assert np.mean([env.reset()[0] for _ in range(2000)]) == pytest.approx(2.75, abs=0.04)
    env.initial_state_distrib = np.eye(1, size * size, 9)[0]
    assert env.reset()[0] == 9
    env.initial_state_distrib[9] = 0.5
    with pytest.raises(ValueError, match=r"initial_state_distrib .* sum to 0\.5"):
        env.reset()


def test_rewriting_the_classic_lake_gives_the_shaped_one():
    env = make("FrozenLakeClassic-v0")
    P = env.env.P
    terminal_entries = {15: 1.0, 5: -1.0, 7: -1.0, 11: -1.0, 12: -1.0}
    for state in set(P) - set(terminal_entries):
        for entries in P[state].values():
            for position, (_, target, _, _) in enumerate(entries):
                entries[position] = (
                    (0.1, 0.8, 0.1)[position],
                    target,
                    terminal_entries.get(target, -0.01),
                    False,
                )
    shaped = sweep(make("FrozenLakeShaped-v0").unwrapped.P, 0.99)
    assert agents.solve(env, gamma=0.99).values == pytest.approx(shaped, abs=1e-7)
    env.reset(seed=0)
    steps = [(env.reset(), env.step(1))[1] for _ in range(1000)]
    assert np.mean([step[0] == 4 for step in steps]) == pytest.approx(0.8, abs=0.05)
    assert {step[1] for step in steps} == {-0.01}
