"""`from_function` against published answers and against the same model written as a table."""

import itertools
import random
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np
import pytest

import agents
from gridworlds import from_function


def list_inventory_outcomes(stock, order):
    if stock + order <= 3:
        for demand, probability in enumerate([0.25, 0.5, 0.25]):
            sold = min(demand, stock + order)
            cost = (4 + 2 * order if order else 0) + stock + order
            yield probability, stock + order - sold, 8 * sold - cost, False


@pytest.mark.parametrize("actions", [range(4), lambda stock: range(3 - stock, -1, -1)])
def test_puterman_inventory_values(actions):
    env = from_function(list_inventory_outcomes, start=2, actions=actions, gamma=1)
    values = agents.backward_induction(env, horizon=3).values[0]
    assert values == pytest.approx([4.1875, 8.0625, 12.125, 14.1875])
    assert env.reset(seed=0)[0] == 2
    assert env.P[2][2] == []
    agents.check_model(env, seed=0, steps=1000)


class Pair(NamedTuple):
    low: int
    high: int


@dataclass(frozen=True)
class Boxed:
    number: int


@pytest.mark.parametrize(
    "name", [lambda n: n + 0.5, str, lambda n: Pair(n % 3, n // 3), Boxed, lambda n: frozenset([n])]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_random_model_keeps_its_outcomes_under_any_names(name, seed):
    draw = random.Random(seed)
    model = {
        (name(state), action): [
            (probability, name(draw.randrange(12)), draw.random(), draw.random() < 0.1)
            for probability in draw.choice([[1.0], [0.25, 0.75]])
        ]
        for state, action in itertools.product(range(12), "xyz")
        if action == "x" or draw.random() < 0.6
    }
    env = from_function(lambda *pair: model.get(pair), start=name(0), actions=["z", "x", "y"])
    names, queue = env.state_names, [name(0)]
    assert names[env.reset()[0]] == name(0)
    for state in queue:
        for number, action in enumerate("zxy"):
            listed = [(p, names[to], *rest) for p, to, *rest in env.P[names.index(state)][number]]
            assert listed == model.get((state, action), [])
            queue += {to for _, to, _, ends in listed if not ends and to not in queue}


def test_terminal_and_zero_probability_states_are_not_expanded():
    def list_outcomes(state, action):
        assert state < 3
        yield 1.0, state + 1, 1.0, state == 2
        yield 0.0, 99, 0.0, False

    env = from_function(list_outcomes, start=0, actions=["go"], goal_states=[3, 7], gamma=1)
    assert env.P[0] == {0: [(1.0, 1, 1.0, False)]}
    assert (len(env.P), env.goal_states) == (4, (3,))
    assert agents.assess(env, [0] * 4).success_probability == pytest.approx(1)


def test_start_goal_and_action_formats():
    Move = Enum("Move", ["ON"])

    def list_outcomes(state, action):
        return [(1, (state[0] + 1, "a"), 0, False)] if state[0] < 2 else []

    def make(**options):
        return from_function(list_outcomes, actions=Move, **options)

    assert make(start=[(0, "a"), (1, "a")]).initial_state_distrib.tolist() == [0.5, 0.5, 0]
    assert make(start={(1, "a"): 0.75, (0, "a"): 0.25}).initial_state_distrib[1] == 0.75
    for goals in ((2, "a"), [(2, "a")], lambda state: state[0] == 2):
        assert make(start=(0, "a"), goal_states=goals).goal_states == (2,)
    assert make(start=(0, "a")).action_names == (Move.ON,)


def test_outcomes_is_called_once_per_pair():
    asked = []

    def list_outcomes(state, action):
        asked.append((state, action))
        yield 1.0, (state + action) % 500, 0.0, False

    from_function(list_outcomes, start=0, actions=[1, 7])
    assert len(asked) == len(set(asked)) == 1000


def test_unbounded_model_error_shows_last_states():
    with pytest.raises(ValueError, match=r"max_states=1,000 .* 998, 999, 1000\."):
        from_function(lambda n, _: [(1, n + 1, 0, False)], start=0, actions=[0], max_states=1000)


def test_user_exception_propagates():
    def list_outcomes(state, action):
        yield 0.5, state, 0, False
        raise TypeError("mine")

    with pytest.raises(TypeError, match="mine"):
        from_function(list_outcomes, start=0, actions=[0])


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ([(0.5, "s", 0, False)], "sum to 0.5"),
        ([(0, "s", 0, False)], "sum to 0"),
        ([(1.5, "s", 0, False), (-0.5, "s", 0, False)], "negative"),
        ([(1, "s", float("nan"), False)], "reward nan"),
        ([(1, "s", 0)], "must be"),
        ((1, "s", 0, False), "must be"),
        (1.0, "must be"),
        ([("s", 1, 0, False)], "must be"),
        ([(1, ["s"], 0, False)], "hashable"),
        ([(1, "s", False, -1)], "terminated is not"),
    ],
)
def test_invalid_outcome_error_names_state_and_action(listed, cause):
    with pytest.raises(ValueError, match=f"In state 's', action 'a': .*{cause}"):
        from_function(lambda state, action: listed, start="s", actions=["a"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"actions": 4}, "range"),
        ({"actions": "order"}, "range"),
        ({"actions": []}, "No action"),
        ({"start": []}, "start must be"),
        ({"start": {0: 0.5}}, "sum to 0.5"),
        ({"goal_states": ["gaol"]}, "gaol"),
        ({"gamma": 2}, "gamma"),
    ],
)
def test_invalid_options_raise(options, cause):
    with pytest.raises(ValueError, match=cause):
        from_function(list_inventory_outcomes, **{"start": 0, "actions": range(4), **options})


@pytest.mark.parametrize(
    ("goals", "expected"), [(np.array([1, 2]), (1, 2)), (np.int64(2), (2,)), (np.array([]), ())]
)
def test_goals_may_come_from_numpy(goals, expected):
    ends = [(0.5, 1, 0, True), (0.5, 2, 0, True)]
    assert from_function(lambda *_: ends, 0, ["go"], goal_states=goals).goal_states == expected


@pytest.mark.parametrize(
    ("get_next_state", "start", "actions", "message"),
    [
        (lambda state: 0, range(10**30), [0], "more than max_states"),
        (lambda state: 0, 0, range(10**9), "at most 1,000,000 actions"),
        (lambda state: 0, 0, lambda state: itertools.count(), "at most 1,000,000 actions"),
        (lambda state: (*state, 0), (), [0], "states take more than 20 MB"),
        (lambda state: (0, state[1] + "ab"), (0, ""), [0], "states take more than 20 MB"),
        (lambda state: state + state, "a", [0], "A state takes more than 4 MB"),
        (lambda state: (state, 0), (), [0], "nested more than 500 levels"),
        (lambda state: 2 * state, 1, [0], "more than 10,000 bits"),
    ],
)
def test_oversized_input_is_rejected(get_next_state, start, actions, message, monkeypatch):
    monkeypatch.setattr("gridworlds.table.state_size.MIN_BUDGET_BYTES", 20_000_000)
    with pytest.raises(ValueError, match=message):
        from_function(
            lambda state, _: [(1, get_next_state(state), 0, False)],
            start,
            actions,
            max_states=20_000,
        )


def test_memory_shared_by_states_is_counted_once(monkeypatch):
    monkeypatch.setattr("gridworlds.table.state_size.MIN_BUDGET_BYTES", 0)
    walls = frozenset(range(1000))
    env = from_function(
        lambda state, _: [(1, (state[0] + 1, walls), 0, state[0] == 1000)],
        (0, walls),
        [0],
        max_states=2000,
    )
    assert env.observation_space.n == 1002


def test_goal_states_may_be_a_long_range():
    env = from_function(lambda s, a: [(1, s + 1, 0, s == 2)], 0, [0], goal_states=range(3, 10**12))
    assert env.goal_states == (3,)
