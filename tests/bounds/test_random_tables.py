"""The accuracy guarantee, against brute force, on small degenerate tables."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

import agents
from tests.planning import oracle
from tests.planning.planners import PLANNERS

SPLITS = [(1.0,), (1.0,), (0.5, 0.5), (0.25, 0.75), (0.5, 0.25, 0.25), (2**-7, 1 - 2**-7)]
REWARDS = [(0, 0, 0, 1), (0, 0, -1), (-1, -2), (0, 0, 1, -1, -2), (0, -1, -1, 0.5), (0,)]


def make_random_table(seed):
    rng = random.Random(seed)
    n_states, n_actions = rng.randint(1, 4), rng.randint(1, 3)
    rewards, termination_rate = rng.choice(REWARDS), rng.choice([0.1, 0.3])
    shaped = rng.random() < 0.3
    potential = [rng.randint(-2, 2) * shaped for _ in range(n_states)]

    def make_outcome(state, probability):
        next_state, terminated = rng.randrange(n_states), rng.random() < termination_rate
        reward = rng.choice([0, 1, -1, 3] if terminated else rewards)
        return (
            probability,
            next_state,
            reward + potential[next_state] - potential[state],
            terminated,
        )

    return [
        [
            [make_outcome(state, p) for p in rng.choice(SPLITS)] if rng.random() < 0.85 else []
            for _ in range(n_actions)
        ]
        for state in range(n_states)
    ] + [[[(1.0, 0, 0.0, True)]] * n_actions]


def assert_within(values, exact, bound):
    for value, expected_value in zip(values, exact, strict=True):
        assert value == expected_value or abs(Fraction(value) - expected_value) <= bound


def check_guarantee(P, gamma, planners):
    exact = oracle.compute_optimal_values(P, gamma)
    for planner in planners:
        if math.inf in exact:
            with pytest.raises(agents.UnboundedError):
                planner(P, gamma=gamma)
        elif oracle.NO_TOTAL in exact:
            with pytest.raises(ValueError, match="cancel"):
                planner(P, gamma=gamma)
        else:
            solution = planner(P, gamma=gamma)
            largest = np.abs(solution.values[np.isfinite(solution.values)]).max(initial=1)
            assert solution.converged
            assert solution.error_bound <= 1e-8 * largest
            assert_within(solution.values, exact, solution.error_bound)
            attained_values = oracle.compute_policy_values(P, solution.policy, gamma)
            assert_within(attained_values, exact, solution.error_bound)


@pytest.mark.parametrize(("gamma", "table_count"), [(0, 20), (0.5, 30), (0.999, 6), (1, 100)])
@pytest.mark.parametrize("batch", range(2))
def test_every_planner_matches_brute_force(gamma, table_count, batch):
    for seed in range(batch, table_count, 2):
        check_guarantee(make_random_table(seed), gamma, PLANNERS.values())


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [0.999, 1])
def test_solve_and_policy_iteration_match_brute_force_on_more_tables(gamma):
    for seed in range(1000, 1120):
        check_guarantee(make_random_table(seed), gamma, [agents.solve, agents.policy_iteration])


def test_discount_near_one_is_accurate_and_rarely_raises():
    error_count = 0
    for seed in range(150):
        try:
            check_guarantee(make_random_table(seed), 1 - 1e-12, [agents.solve])
        except agents.ConvergenceError:
            error_count += 1
    assert error_count <= 5


@pytest.mark.parametrize("gamma", [0.5, 1])
def test_policy_evaluation_matches_exact_values(gamma):
    for seed in range(200):
        P, rng = make_random_table(seed), random.Random(seed)
        policy = [rng.choice([a for a, outcomes in enumerate(row) if outcomes] or [0]) for row in P]
        exact = oracle.compute_policy_values(P, policy, gamma)
        if math.inf in exact or oracle.NO_TOTAL in exact:
            with pytest.raises(ValueError, match="cycle"):
                agents.policy_evaluation(P, policy, gamma=gamma)
        else:
            values = agents.policy_evaluation(P, policy, gamma=gamma)
            np.testing.assert_allclose(values, np.array(exact, float), rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("gamma", [0.5, 0.99])
def test_unconverged_solution_has_a_valid_error_bound(gamma):
    for seed in range(60):
        P = make_random_table(seed)
        exact, solution = (
            oracle.compute_optimal_values(P, gamma),
            agents.value_iteration(P, gamma, max_iter=3),
        )
        assert_within(solution.values, exact, solution.error_bound)
        assert_within(
            oracle.compute_policy_values(P, solution.policy, gamma), exact, solution.error_bound
        )


def test_every_exact_tie_is_an_optimal_action():
    for seed in range(100):
        P = make_random_table(seed)
        exact, solution = oracle.compute_optimal_values(P, 0.5), agents.value_iteration(P, 0.5)
        for s, row in enumerate(P):
            for a, outcomes in enumerate(row):
                q = sum(
                    Fraction(p) * (Fraction(r) + exact[t] * (not end) / 2)
                    for p, t, r, end in outcomes
                )
                if not outcomes or exact[s] - q > 1e-6:
                    assert not solution.optimal_actions[s, a]
                elif q == exact[s]:
                    assert solution.optimal_actions[s, a]
