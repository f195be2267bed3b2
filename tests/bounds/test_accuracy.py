"""Each state's value has relative accuracy, whatever the magnitudes in other states."""

import math
import random
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest

import agents
import gridworlds  # noqa: F401
from agents.jit.compiler import force_mode
from benchmarks import families
from tests.bounds.test_hard_tables import make_terminal_transition, make_transition
from tests.bounds.test_random_tables import make_random_table
from tests.planning import oracle
from tests.planning.planners import PLANNERS, every_planner

pytestmark = pytest.mark.usefixtures("route")


def assert_accurate(values, exact, bound=math.inf, tol=1e-8):
    for value, expected_value in zip(values, exact, strict=True):
        if value != expected_value:
            assert abs(Fraction(value) - expected_value) <= min(
                bound, tol * max(1, abs(expected_value))
            )


def run_reference_sweeps(mdp, gamma):
    values, transitions = np.zeros(mdp.n_states), mdp.transitions
    for _ in range(20_000):
        previous = values
        values = (mdp.rewards + gamma * (transitions @ values).reshape(mdp.n_states, -1)).max(
            axis=1
        )
        if (np.abs(values - previous) <= 1e-15 * np.maximum(1, np.abs(values))).all():
            return values
    raise AssertionError("the reference did not converge")


def make_table_with_huge_rewards(seed):
    """A random table whose rewards have one sign, some of them enormous."""
    rng = random.Random(seed)
    sign, huge = rng.choice([-1, -1, 1]), rng.choice([1e7, 1e10, 1e15, 1e30])
    return [
        [
            [(p, t, sign * abs(r) * (huge if rng.random() < 0.15 else 0.1), e) for p, t, r, e in o]
            for o in row
        ]
        for row in make_random_table(seed)
    ]


@pytest.mark.parametrize("gamma", [0.9, pytest.param(1, marks=pytest.mark.slow)])
def test_tables_with_huge_rewards_match_brute_force(gamma):
    for seed in (*range(1, 30), 1043):  # The last has small rewards beside a huge potential.
        P = make_table_with_huge_rewards(seed)
        exact = oracle.compute_optimal_values(P, gamma)
        for planner in () if math.inf in exact else PLANNERS.values():
            solution = planner(P, gamma)
            assert_accurate(solution.values, exact, solution.error_bound)
            attained_values = oracle.compute_policy_values(P, solution.policy, gamma)
            assert_accurate(attained_values, exact, solution.error_bound)


@every_planner
@pytest.mark.parametrize("penalty", [-1e9, -1e20])
def test_exit_with_a_huge_penalty(planner, penalty):
    desc = ["S . . .", f". # . {penalty:.0f}", ". . . .", ". . . G"]
    mdp = agents.MDP.from_env(gym.make("CustomGrid-v0", desc=desc, noise=0.2))
    solution, exact = planner(mdp), run_reference_sweeps(mdp, 0.99)
    assert solution.finished_by == solution.method or planner is agents.solve
    assert_accurate(solution.values, exact)
    assert_accurate(run_reference_sweeps(mdp.build_policy_chain(solution.policy), 0.99), exact)


@pytest.mark.parametrize(("size", "gamma"), [(45, 0.95), (110, 0.9)])
def test_large_lake_with_huge_hole_penalties(size, gamma):
    options = {"size": size, "hole_rate": 0.04, "success_rate": 0.8}
    env = gym.make("FrozenLakeRandom-v0", reward_schedule=(1, -1e10, -1), **options)
    mdp = agents.MDP.from_env(env)
    solution, exact = agents.solve(mdp, gamma), run_reference_sweeps(mdp, gamma)
    attained_values = run_reference_sweeps(mdp.build_policy_chain(solution.policy), gamma)
    for values in (
        solution.values,
        attained_values,
        agents.policy_evaluation(mdp, solution, gamma),
    ):
        assert (np.abs(values - exact) <= 1e-8 * np.maximum(1, np.abs(exact))).all()


def test_backward_induction_with_a_huge_penalty():
    P = [
        [make_transition(0, 0.1), make_transition(1)],
        [make_terminal_transition(-1e12), make_terminal_transition(-2e12)],
    ]
    solution = agents.backward_induction(P, 50)
    assert solution.values[0, 0] == pytest.approx(5, abs=1e-12)
    assert solution.optimal_actions[0, 0].tolist() == [True, False]


@every_planner
def test_large_canceling_rewards_set_the_error_scale(planner):
    P = [
        [[(0.3, 1, 0, False), (0.7, 2, 0, False)]],
        [make_terminal_transition(7e12)],
        [make_terminal_transition(-3e12)],
    ]
    solution = planner(P, 0.9)
    assert abs(solution.values[0]) <= solution.error_bound <= 1e-8 * 7e12


@every_planner
@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("tol", [1e-8, 1e-2])
def test_tie_tolerance_is_independent_of_tol(planner, gamma, tol):
    slow = [[(0.9, 3, -1, False), (0.1, 3, -1, True)]] * 2
    P = [
        [make_transition(1, -1), make_transition(2, -1)],
        [make_terminal_transition(5)] * 2,
        [make_terminal_transition(5 + 1e-10)] * 2,
        slow,
        [make_terminal_transition(1e6), make_terminal_transition(-1e9)],
    ]
    solution = planner(P, gamma, tol)
    assert solution.policy[0] == 1
    assert solution.optimal_actions[0].tolist() == [False, True]


@pytest.mark.parametrize("shape", [(1, 8, 6), (6, 10, 12), (40, 60, 1), (3, 20, 40)])
def test_protocols_with_zero_and_nonzero_costs_are_solved(shape):
    from scipy import optimize, sparse

    mdp = agents.MDP.from_arrays(*families.build_protocol(*shape, seed=shape[0]))
    state_selector = sparse.kron(sparse.eye_array(mdp.n_states), np.ones((3, 1)))
    exact = optimize.linprog(
        np.ones(mdp.n_states), mdp.transitions - state_selector, -mdp.rewards.ravel()
    ).x
    np.testing.assert_allclose(agents.solve(mdp).values, exact, rtol=1e-6, atol=1e-6)


def test_near_improper_policy_is_evaluated_on_a_large_lake():
    env = gym.make("FrozenLakeRandom-v0", size=60, hole_rate=0.02, success_rate=0.8)
    mdp = agents.MDP.from_env(env)
    best = agents.solve(mdp, 1)
    argmax_policy = best.q.argmax(axis=1)
    values = agents.policy_evaluation(mdp, argmax_policy, 1)
    assert ((values >= 0) & (values <= best.values + 1e-8)).all()
    np.testing.assert_allclose(
        mdp.build_policy_chain(argmax_policy).q_values(values, 1).ravel(), values, atol=1e-8
    )


@pytest.mark.parametrize("cycle_target", [None, 1000, 1999])
@force_mode("always")
def test_error_bound_covers_long_paths_and_cycles(cycle_target):
    P = [[[(1.0, state + 1, 0.5, False)]] for state in range(2000)] + [[[]]]
    if cycle_target is not None:
        P[1999] = [[(0.5, 2000, 0.5, False), (0.5, cycle_target, 0.5, False)]]
    mdp = agents.MDP.from_table(P)
    solution, steps = agents.solve(mdp), 2000 + (0 if cycle_target is None else 2000 - cycle_target)
    assert abs(solution.values[0] - steps / 2) <= solution.error_bound < 1e-5


@every_planner
def test_ties_among_tiny_rewards_are_independent_of_the_planner(planner):
    table = [[[(1.0, 0, reward, True)] for reward in (-1e-20, 1e-20, -1.0)]]
    result, solved = planner(table, 0.9), agents.solve(table, 0.9)
    assert np.array_equal(result.optimal_actions, solved.optimal_actions)
    assert np.array_equal(result.policy, solved.policy)


def test_removing_shaping_may_exceed_the_reward_limit():
    table = [
        [[(1.0, 1, -1e100, False)], [(1.0, 0, 1.0, True)]],
        [[(1.0, 0, 1e100, False)], [(1.0, 1, -1e100, True)]],
    ]
    assert agents.solve(table, 1).values[1] == pytest.approx(1e100)


@pytest.mark.parametrize("planner", [agents.solve, agents.policy_iteration])
def test_lowest_tied_action_is_taken_after_the_exact_fallback(planner):
    """With a reward of -1e15, the exact solver distinguishes actions that count as tied."""
    table = [
        [[(1.0, 1, -0.1, False)], [(1.0, 2, -0.2, False)]],
        [[(1.0, 2, -0.2, False)], [(1.0, 1, -0.1, False)]],
        [[(0.5, 1, -1e15, False), (0.5, 1, 0.0, True)], [(1.0, 0, -0.1, False)]],
    ]
    assert planner(table, 1).policy.tolist() == [0, 0, 0]


def test_residual_initial_values_cause_no_ties():
    table = [[[(1.0, 0, reward, False)] for reward in (1e-30, 2e-30)]]
    solution = agents.value_iteration(table, 0.5, initial_values=[1.0], in_place=True)
    assert solution.optimal_actions.tolist() == [[False, True]]
    table.append([[(1.0, 1, 0.0, False)], []])
    table[0] = [[(0.5, 0, reward, False), (0.5, 1, reward, False)] for reward in (1e-30, 2e-30)]
    assert agents.value_iteration(table, 0.5, initial_values=[1.0, 0.0]).policy[0] == 1
