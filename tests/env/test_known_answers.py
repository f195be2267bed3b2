"""The textbooks' figures, from `P` alone by plain sweeps, and from the library's planners."""

import numpy as np
import pytest

import agents
from gridworlds.table import read_table
from tests.env.common import make, mean, q_values, sweep


def parse_values(text):
    return dict(enumerate(map(float, text.replace("/", " ").split())))


# id, options, {state: optimal value} at the world's own discount, decimals given
OPTIMAL = [
    ("SlipperyWalkFive-v0", {}, parse_values("0 .667582 .890110 .964286 .989011 .997253 0"), 6),
    ("BanditWalk-v0", {}, {1: 1}, 6),
    ("BanditSlipperyWalk-v0", {}, {1: 0.8}, 6),
    ("RandomWalk-v0", {}, {3: 0.5}, 6),
    ("SlipperyWalkSeven-v0", {}, {4: 81 / 82}, 6),
    (
        "FrozenLakeClassic-v0",
        {},
        parse_values(
            ".5420 .4988 .4707 .4569 / .5585 0 .3583 0 / .5918 .6431 .6152 0 / 0 .7417 .8628 0"
        ),
        4,
    ),
    ("FrozenLakeClassic8x8-v0", {}, {0: 0.414640}, 6),
    ("FrozenLakeDeterministic-v0", {}, {0: 0.99**5}, 6),
    (
        "FrozenLakeShaped-v0",
        {},
        parse_values(".433 .353 .409 .280 / .461 0 .450 0 / .636 .884 .831 0 / 0 .945 .977 0"),
        3,
    ),
    ("FrozenLakeRandom-v0", {"size": (3, 5), "is_slippery": False}, {0: 0.99**5}, 6),
    (
        "RussellNorvigGridworld-v0",
        {},
        parse_values(
            ".811558 .867808 .917808 0 / .761558 0 .660274 0 / .705308 .655308 .611416 .387925"
        ),
        6,
    ),
    ("GridWorld-v0", {}, {6: 0.918041, 7: -1, 11: 1}, 6),
    ("StudentDilemma-v0", {}, parse_values("18.079841 20.306732 15.792692 20.616193 0"), 6),
    ("SilverStudent-v0", {}, parse_values("6 6 8 10 0"), 6),
    ("JumpGridworld-v0", {}, parse_values("21.9775 24.4194 21.9775 19.4194 17.4775"), 4),
    ("CornerGridworld-v0", {}, parse_values("0 -1 -2 -3"), 6),
    ("GamblersProblem-v0", {}, {25: 0.16, 50: 0.4, 75: 0.64}, 6),
    ("WindyGridWorld-v0", {}, {30: -15}, 6),
    ("WindyGridWorld-v0", {"king_moves": True}, {30: -7}, 6),
    ("CliffGridWorld-v0", {}, {36: -13}, 6),
    ("DynaMaze-v0", {}, {18: 0.95**13}, 6),
    ("BookGrid-v0", {}, {8: 0.4907}, 4),
    ("BridgeGrid-v0", {}, {8: -17.28}, 4),
    ("DiscountGrid-v0", {}, {15: 2.9289}, 4),
    ("Forest-v0", {}, parse_values("26.244 29.484 33.484"), 6),
    ("MaximizationBias-v0", {}, parse_values("0 -.1 0"), 6),
    ("CustomGrid-v0", {"desc": "S . 5", "noise": 0, "gamma": 0.5}, {0: 1.1, 1: 2.4, 2: 5}, 6),
    # V(new) = 2 + .9 (.7 V(new) + .3 V(worn)), and V(worn) = −1 + .9 V(new).
    ("CustomMDP-v0", {}, {0: 1.73 / 0.127, 2: 0}, 6),
]
UNIFORM = [
    ("JumpGridworld-v0", "3.3090 8.7893 4.4276 5.3224 1.4922", 4),
    ("CornerGridworld-v0", "0 -14 -20 -22", 6),
    ("SilverStudent-v0", "-2.307692 -1.307692 2.692308 7.384615", 6),
]
STARTS = {
    "SlipperyWalkFive-v0": 3,
    "SlipperyWalkSeven-v0": 4,
    "RussellNorvigGridworld-v0": 8,
    "GridWorld-v0": 0,
    "StudentDilemma-v0": 1,
    "SilverStudent-v0": 1,
    "WindyGridWorld-v0": 30,
    "CliffGridWorld-v0": 36,
    "DynaMaze-v0": 18,
    "BridgeGrid-v0": 8,
    "DiscountGrid-v0": 15,
}


def assert_values(values, expected, decimals):
    assert {state: values[state] for state in expected} == pytest.approx(
        expected, abs=0.6 * 10**-decimals
    )


@pytest.mark.parametrize(("env_id", "options", "expected", "decimals"), OPTIMAL)
def test_optimal_values(env_id, options, expected, decimals):
    env = make(env_id, **options)
    gamma = env.unwrapped.gamma
    assert_values(sweep(env.unwrapped.P, gamma), expected, decimals)
    assert_values(agents.solve(env, gamma=gamma).values, expected, decimals)


@pytest.mark.parametrize(("env_id", "expected", "decimals"), UNIFORM)
def test_values_of_the_uniform_policy(env_id, expected, decimals):
    env = make(env_id).unwrapped
    available = read_table(env.P).available
    policy = available / available.sum(axis=1, keepdims=True)
    assert_values(sweep(env.P, env.gamma, mean), parse_values(expected), decimals)
    assert_values(
        agents.policy_evaluation(env, policy, gamma=env.gamma), parse_values(expected), decimals
    )


@pytest.mark.parametrize(("env_id", "start"), STARTS.items())
def test_starts(env_id, start):
    assert make(env_id).reset(seed=0)[0] == start


def test_bootcamp_q_values():
    env = make("GridWorld-v0").unwrapped
    assert env.P[0][1] == [(1.0, 1, -0.04, False)]
    q = q_values(env.P, sweep(env.P, 0.999), 6, 0.999)
    assert list(q.values()) == pytest.approx([0.836245836, -1.039, 0.918041, 0.877122959])


@pytest.mark.parametrize(
    ("env_id", "expected"),
    [
        ("GridWorld-v0", [0.86, 0.51854, 0.51854, 0.734]),
        ("SlipperyGridWorld-v0", [0.795362, 0.253961, 0.129942, 0.486440]),
    ],
)
def test_bootcamp_values_over_100_steps(env_id, expected):
    values = sweep(make(env_id).unwrapped.P, 0.9, sweeps=100)
    assert values[[10, 1, 3, 6]] == pytest.approx(expected, abs=1e-6)


def test_jacks_car_rental():
    env = make("JacksCarRental-v0").unwrapped
    solution = agents.solve(env, gamma=0.9)
    assert solution.values[[0, 440]] == pytest.approx([421.414063, 636.989607], abs=1e-5)
    assert (solution.policy[[420, 20]] - 5).tolist() == [5, -4]
    # Sweeping two million tuples is slow, so check the Bellman equation on a sample of the rows.
    for state in range(0, 441, 20):
        best = max(q_values(env.P, solution.values.tolist(), state, 0.9).values())
        assert best == pytest.approx(solution.values[state], abs=1e-5)
    assert [bool(entries) for entries in env.P[2 * 21 + 1].values()] == [
        -1 <= moved <= 2 for moved in range(-5, 6)
    ]


def test_gambler_optimal_stakes():
    solution = agents.solve(make("GamblersProblem-v0"))
    assert np.flatnonzero(solution.optimal_actions[64]).tolist() == [11, 14, 36]


def test_the_walk_lists_intended_stay_opposite():
    entries = make("SlipperyWalkFive-v0").unwrapped.P[5][1]
    assert entries == [(1 / 2, 6, 1.0, True), (1 / 3, 5, 0.0, False), (1 / 6, 4, 0.0, False)]


def test_stochastic_wind_applies_only_in_windy_columns():
    P = make("WindyGridWorld-v0", stochastic_wind=True).unwrapped.P
    assert {entry[:2] for entry in P[53][1]} == {(1 / 3, 54), (1 / 3, 44), (1 / 3, 34)}
    assert {entry[1] for entry in P[52][1]} == {53}


def test_the_cliff_leads_back_to_the_start():
    assert make("CliffGridWorld-v0").unwrapped.P[25][2] == [(1.0, 36, -100.0, False)]
