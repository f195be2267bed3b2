"""Small tables with closed-form answers, each of a kind on which naive planners fail."""

import math
import pickle

import numpy as np
import pytest

import agents
from tests.planning import oracle
from tests.planning.planners import PLANNERS, UNASSISTED, every_planner

pytestmark = pytest.mark.usefixtures("route")


def make_transition(state, reward=0.0):
    return [(1.0, state, reward, False)]


def make_terminal_transition(reward):
    return [(1.0, 0, reward, True)]


CASES = {
    "self-loop ties with the exit": (1, [[make_transition(0), make_terminal_transition(1)]], [1]),
    "self-loop beats a costly exit": (1, [[make_transition(0), make_terminal_transition(-1)]], [0]),
    "sweeps from zero overshoot": (
        1,
        [[make_transition(0), make_transition(1, 2)], [make_terminal_transition(-1), []]],
        [1, -1],
    ),
    "improper initial policy": (1, [[make_transition(0, -1), make_terminal_transition(-3)]], [-3]),
    "zero discount": (0, [[make_terminal_transition(2), make_terminal_transition(5)]], [5]),
    "a small span": (0.9, [[make_transition(0, 1)], [make_transition(1, 1.001)]], [10, 10.01]),
    "zero rewards": (
        0.9,
        [
            [make_transition(1), make_transition(0)],
            [make_transition(0), make_terminal_transition(0)],
        ],
        [0, 0],
    ),
    "unavailable action": (
        0.9,
        [[[], make_terminal_transition(-5)], [make_transition(0), make_terminal_transition(-7)]],
        [-5, -4.5],
    ),
    "no value after termination": (
        0.9,
        [[[(1.0, 1, 1.0, True)]], [make_transition(1, 1)]],
        [1, 10],
    ),
    "a repeated successor": (0.5, [[[(0.25, 0, 8.0, False), (0.75, 0, 0.0, False)]]], [4]),
    "a long horizon": (0.999, [[make_transition(0, 1)]], [1000]),
    "discount near 1": (
        1 - 2**-40,
        [[make_transition(1, 1)], [make_transition(0, 1)]],
        [2**40, 2**40],
    ),
    "absorbing state": (
        1,
        [[[(0.5, 0, -1, False), (0.5, 1, -1, False)]], [make_transition(1)]],
        [-2, 0],
    ),
    "canceling cycle": (
        1,
        [
            [make_transition(1, 1), make_terminal_transition(0.5)],
            [make_transition(0, -1), make_terminal_transition(2)],
        ],
        [3, 2],
    ),
    "negative cycle": (
        1,
        [
            [make_transition(1, 1), make_terminal_transition(0)],
            [make_transition(0, -2), make_terminal_transition(-0.5)],
        ],
        [0.5, -0.5],
    ),
    "self-loop on a canceling cycle": (
        1,
        [
            [make_transition(1, 1), make_transition(0)],
            [make_transition(0, -1), make_terminal_transition(-4)],
        ],
        [0, -1],
    ),
    "infinite cost": (
        1,
        [[make_transition(1, 5), make_terminal_transition(-1)], [make_transition(1, -1), []]],
        [-1, -math.inf],
    ),
    "infinite cost everywhere": (
        1,
        [[make_transition(1, -1)], [make_transition(0)]],
        [-math.inf, -math.inf],
    ),
    "infinite cost beside a canceling cycle": (
        1,
        [[make_transition(1, 1), make_transition(0, -1)], [make_transition(0, -1), []]],
        [-math.inf] * 2,
    ),
    "rare termination": (
        1,
        [[make_terminal_transition(0.5), [(1e-7, 0, 1.0, True), (1 - 1e-7, 0, 0.0, False)]]],
        [1],
    ),
    "tiny step cost": (1, [[make_terminal_transition(-1), make_transition(0, -1e-7)]], [-1]),
    "a cost below rounding": (
        1,
        [
            [make_transition(1, -1e-30), make_terminal_transition(-2)],
            [make_transition(0, -1e-30), make_terminal_transition(-1)],
        ],
        [-1, -1],
    ),
    "a huge penalty on a cycle": (
        1,
        [
            [make_transition(1, -1e9), make_terminal_transition(3)],
            [make_transition(0, 1), make_terminal_transition(0)],
        ],
        [3, 4],
    ),
    "tiny rewards": (
        1,
        [
            [make_terminal_transition(1e-20), make_transition(1)],
            [make_terminal_transition(3e-20), make_transition(0, -1e-20)],
        ],
        [3e-20, 3e-20],
    ),
    "huge rewards": (
        1,
        [
            [make_terminal_transition(1e30), make_transition(1, -1e29)],
            [make_terminal_transition(3e30), make_transition(0)],
        ],
        [2.9e30, 3e30],
    ),
}
SWEEPS_NEED_FALLBACK = {
    "sweeps from zero overshoot",
    "self-loop on a canceling cycle",
    "infinite cost",
    "infinite cost everywhere",
    "infinite cost beside a canceling cycle",
    "rare termination",
    "tiny step cost",
    "a cost below rounding",
}
"""Sweeps from zero converge too slowly, or to another solution of the Bellman equation."""


@pytest.mark.parametrize("method", PLANNERS)
@pytest.mark.parametrize("case", CASES)
def test_values_and_policy_are_optimal(method, case):
    gamma, P, expected = CASES[case]
    needs_solve = case == "discount near 1" or (
        case in SWEEPS_NEED_FALLBACK and method != "policy_iteration"
    )
    solution = (PLANNERS if needs_solve else UNASSISTED)[method](P, gamma=gamma)
    attained_values = np.array(oracle.compute_policy_values(P, solution.policy, gamma), dtype=float)
    for values in (solution.values, attained_values):
        np.testing.assert_allclose(values, expected, rtol=1e-15, atol=solution.error_bound)
    assert solution.error_bound <= 1e-8 * max([1, *(abs(v) for v in expected if v > -math.inf)])


@every_planner
@pytest.mark.parametrize("gain", [1, 1e-9])
def test_unbounded_error_names_a_state_on_the_cycle(planner, gain):
    P = {
        "porch": {"in": make_transition("hall")},
        "hall": {"on": make_transition("yard", 1 + gain), "out": [(1.0, "porch", 0, True)]},
        "yard": {"on": make_transition("hall", -1)},
    }
    with pytest.raises(agents.UnboundedError, match=r"'(hall|yard)'.*discount.*horizon"):
        planner(P)


@every_planner
def test_unavoidable_canceling_cycle_raises(planner):
    with pytest.raises(ValueError, match="cancel") as error:
        planner([[make_transition(1, 0.1)], [make_transition(2, 0.2)], [make_transition(0, -0.3)]])
    assert not isinstance(error.value, agents.UnboundedError)


@every_planner
@pytest.mark.parametrize("n", [8, pytest.param(20, marks=pytest.mark.slow), 100])
def test_haddad_and_monmege_chain(planner, n):
    """From the middle, n heads in a row reach a terminal state, and a tail restarts."""
    P = {n: {0: [(0.7, n - 1, 0, False), (0.3, n + 1, 0, False)]}, 0: {}, 2 * n: {}}
    for state in {*range(1, 2 * n)} - {n}:
        outward = state - 1 if state < n else state + 1
        P[state] = {0: [(0.5, outward, outward == 0, outward % (2 * n) == 0), (0.5, n, 0, False)]}
    solution = planner(P)
    assert solution.values[[1, n]] == pytest.approx([0.85, 0.7], abs=solution.error_bound + 1e-15)


@pytest.mark.slow
@every_planner
def test_zero_cost_chain_with_negative_drift_terminates(planner):
    n = 60
    advances = [[(0.1, s + 1, 0, False), (0.9, max(s - 1, 0), 0, False)] for s in range(n)]
    solution = planner(
        [[make_terminal_transition(0.5), advance] for advance in advances]
        + [[make_terminal_transition(1), []]]
    )
    assert solution.values == pytest.approx(1, abs=1e-12)
    assert solution.policy[:n].all()


def make_shaped_drift_chain(n):
    """The reward is the displacement, plus 1 at the goal, so state s has value n − s + 1."""

    def make_outcome(probability, state, next_state):
        next_state = max(next_state, 0)
        return probability, next_state, next_state - state + (next_state == n), next_state == n

    advances = [[make_outcome(0.25, s, s + 1), make_outcome(0.75, s, s - 1)] for s in range(n)]
    return [[advances[s], [make_outcome(1.0, s, s - 1)]] for s in range(n)] + [
        [make_terminal_transition(0), []]
    ]


@every_planner
def test_shaped_chain_with_negative_drift_terminates(planner):
    P = make_shaped_drift_chain(40)
    solution = planner(P)
    assert solution.values[:40] == pytest.approx(np.arange(41, 1, -1), abs=solution.error_bound)
    assert not solution.policy.any()
    P[39][1] = make_transition(0, -38)
    with pytest.raises(agents.UnboundedError):
        planner(P)


@pytest.mark.parametrize("n", [3, 10, 20, 40])
def test_rewards_that_cancel_in_expectation_are_accurate_or_raise(n):
    P = [
        [
            [
                (p, t, sum(o[0] * o[2] for o in outcomes), terminated)
                for p, t, _, terminated in outcomes
            ]
            for outcomes in row
        ]
        for row in make_shaped_drift_chain(n)
    ]
    try:
        solution = agents.solve(P)
    except agents.ConvergenceError:
        assert n > 10
    else:
        assert solution.values[:n] == pytest.approx(
            np.arange(n + 1, 1, -1), abs=solution.error_bound
        )


def test_avoided_penalty_does_not_increase_the_error_bound():
    assert (
        agents.backward_induction(
            [[make_terminal_transition(1), make_terminal_transition(-1e9)]], 100
        ).error_bound
        < 1e-10
    )


def test_costly_chain_with_negative_drift_is_evaluated_accurately():
    n = 30
    P = [[[(0.1, s + 1, -1, s == n - 1), (0.9, max(s - 1, 0), -1, False)]] for s in range(n)]
    P.append([make_terminal_transition(0)])
    exact = np.array(oracle.compute_policy_values(P, [0] * (n + 1), 1), dtype=float)
    assert exact[0] < -1e28
    np.testing.assert_allclose(agents.policy_evaluation(P, [0] * (n + 1)), exact, rtol=1e-12)


def test_tied_terminating_action_is_preferred_to_a_self_loop():
    assert agents.solve(
        [
            [make_transition(0), make_transition(1)],
            [make_transition(1), make_terminal_transition(0)],
        ]
    ).policy.tolist() == [1, 1]


@every_planner
def test_convergence_error_holds_the_best_solution(planner):
    with pytest.raises(agents.ConvergenceError, match="tol") as error:
        planner([[make_transition(1, 0.1)], [make_transition(0, 0.7)]], gamma=0.9, tol=1e-30)
    best = pickle.loads(pickle.dumps(error.value)).solution
    assert not best.converged
    assert best.values[0] == pytest.approx(0.73 / 0.19)
