"""`occupancy` against exact fractions, the dual linear program and `assess`."""

import math
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from scipy import optimize

import agents
import gridworlds  # noqa: F401
from gridworlds.table.terminals import find_absorbing_states
from tests.planning.awkward import KINDS, tables
from tests.planning.oracle import _solve

OPTIMAL_LAKE_POLICY = [int(action) for action in "0333000031000210"]


def approximate(expected):
    return pytest.approx(expected, rel=1e-8, abs=1e-8)


def make_uniform_policy(P):
    """Choose among the first two available actions, so that the probabilities are exact."""
    is_selected = np.array([[bool(outcomes) for outcomes in row] for row in P])
    is_selected &= is_selected.cumsum(axis=1) <= 2
    is_selected[~is_selected.any(axis=1), 0] = True
    return is_selected / is_selected.sum(axis=1, keepdims=True)


def compute_exact_visits(P, policy, gamma):
    n = len(P)
    matrix = [[Fraction(s == t) for s in range(n)] for t in range(n)]
    for s, a in np.argwhere(policy):
        for p, t, _, terminated in P[s][a]:
            if not (terminated or not any(P[t])):
                matrix[t][s] -= Fraction(gamma) * Fraction(policy[s, a]) * Fraction(p)
    visits = _solve(matrix, [Fraction(s == 0) for s in range(n)])
    return np.array(visits, dtype=float)[:, None] * policy


@pytest.mark.parametrize("gamma", [0, 0.9, 1 - 1e-11])
@pytest.mark.parametrize("kind", KINDS)
def test_visits_match_exact_arithmetic(kind, gamma):
    for P in tables(kind, range(12)):
        policy = make_uniform_policy(P)
        assert agents.occupancy(P, policy, gamma, start=0) == approximate(
            compute_exact_visits(P, policy, gamma)
        )


@pytest.mark.parametrize("horizon", [7, math.inf])
@pytest.mark.parametrize("kind", ["ending", "penalty", "ties"])
def test_return_and_visits_match_assess(kind, horizon):
    for P in tables(kind, range(12)):
        policy, mdp = make_uniform_policy(P), agents.MDP.from_table(P)
        visits = agents.occupancy(P, policy, 0.9, horizon, start=0)
        assessment = agents.assess(P, policy, 0.9, horizon, start=0)
        assert visits[mdp.available] @ mdp.rewards[mdp.available] == approximate(
            assessment.expected_return
        )
        is_ordinary = ~find_absorbing_states(mdp.table)
        state_visits = agents.occupancy(P, policy, 1, horizon, start=0).sum(axis=1)
        assert state_visits[is_ordinary] == approximate(assessment.visits[is_ordinary])


@pytest.mark.parametrize("policy", [[0, 1], np.array([[1, 0], [0, 1.0]]), lambda state: state])
def test_absorbing_state_is_counted_unless_undiscounted_without_horizon(policy):
    P = [[[(1.0, 1, 1.0, False)]] * 2, [[(1.0, 1, 0.0, False)]] * 2]
    for gamma, horizon, expected in ((1, 10, 9), (0.5, None, 1), (1, None, 0)):
        visits = agents.occupancy(P, policy, gamma, horizon, start=0)
        assert visits == approximate(np.array([[1, 0], [0, expected]]))


def test_policy_may_omit_an_absorbing_state():
    P = [[[(1.0, 1, 1.0, False)]] * 2, [[(1.0, 1, 0.0, False)]] * 2]
    assert agents.occupancy(P, {0: 1}, 1, 10, start=0).sum(axis=1) == approximate([1, 9])


def test_frozen_lake_matches_known_visits():
    visits = agents.occupancy(gym.make("FrozenLake-v1"), OPTIMAL_LAKE_POLICY)
    assert visits[0] == pytest.approx([11.226155, 0, 0, 0], abs=5e-7)
    assert visits.sum() == pytest.approx(34.652422, abs=5e-7)


@pytest.mark.parametrize("horizon", [None, 4, 16])
def test_result_prints_its_settings_and_acts_as_a_policy(horizon):
    env = gym.make("FrozenLake-v1")
    solution = agents.backward_induction(env, horizon) if horizon else agents.solve(env)
    visits = agents.occupancy(env, solution, 0.9)
    assert "gamma=0.9," in str(visits)
    assert type(visits * 2) is type(visits.sum(axis=1)) is np.ndarray
    assert isinstance(visits.sum(), float)
    assert "gamma" not in str(visits[0])
    assessments = (agents.assess(env, policy, horizon=horizon) for policy in (visits, solution))
    assert next(assessments).expected_return == next(assessments).expected_return


def test_the_optimal_policy_solves_the_dual_linear_program():
    mdp = agents.MDP.from_env(gym.make("Garnet-v0"))
    outflow = np.eye(mdp.n_states).repeat(mdp.n_actions, axis=1)
    balance = outflow - 0.9 * mdp.transitions.toarray().T
    dual = optimize.linprog(-mdp.rewards.ravel(), A_eq=balance, b_eq=mdp.start).x
    assert agents.occupancy(mdp, agents.solve(mdp, 0.9), 0.9).ravel() == pytest.approx(
        dual, abs=1e-7
    )


def test_time_dependent_policy_gives_its_return():
    env = gym.make("FrozenLake-v1")
    solution = agents.backward_induction(env, 20)
    expected_return = (agents.occupancy(env, solution) * agents.MDP.from_env(env).rewards).sum()
    assert expected_return == approximate(solution.values[0, 0])


def test_soft_occupancy_is_the_gradient_of_the_soft_value():
    mdp = agents.MDP.from_env(gym.make("FrozenLake-v1"))
    perturbation = np.zeros((16, 4))
    perturbation[9, 1] = 1e-5
    up, down = (
        agents.soft_value_iteration(
            mdp.with_rewards(mdp.rewards + sign * perturbation), 0.1, tol=1e-12
        )
        for sign in (1, -1)
    )
    visits = agents.occupancy(mdp, agents.soft_value_iteration(mdp, 0.1))
    assert visits[9, 1] == pytest.approx((up.values[0] - down.values[0]) / 2e-5, rel=1e-5)


def test_recurrent_visits_are_infinite_without_discount():
    def make_transition(state):
        return [(1.0, state, 1.0, False)]

    P = [
        [make_transition(1), make_transition(0)],
        [make_transition(1), make_transition(0)],
        [make_transition(2), make_transition(2)],
    ]
    policy = np.array([[0.25, 0.75], [1, 0], [1, 0]])
    assert agents.occupancy(P, policy, start=0) == approximate(
        np.array([[1, 3], [math.inf, 0], [0, 0]])
    )


def make_ring(termination_probability):
    return [
        [
            [
                (1 - termination_probability, (s + 1) % 3, 1.0, False),
                (termination_probability, s, 1.0, True),
            ]
        ]
        for s in range(3)
    ]


def test_long_episodes_are_exact_or_raise():
    assert agents.occupancy(make_ring(2.0**-40), [0] * 3, start=0).sum() == approximate(2.0**40)
    with pytest.raises(agents.ConvergenceError, match="too long"):
        agents.occupancy(make_ring(1e-30), [0] * 3, start=0)


@pytest.mark.parametrize("gamma", [0.99, 1])
def test_termination_probabilities_sum_to_one_on_a_large_lake(gamma):
    mdp = agents.MDP.from_env(gym.make("FrozenLakeRandom-v0", size=80, hole_rate=0.02))
    visits = agents.occupancy(mdp, np.full((6400, 4), 0.25), gamma)
    # Every episode ends once, by the discount if not otherwise.
    assert (visits * (1 - gamma + gamma * mdp.termination_probabilities)).sum() == approximate(1)
