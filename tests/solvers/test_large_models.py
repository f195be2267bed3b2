"""The methods that `solve` selects for large models match plain value iteration."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import agents
import gridworlds  # noqa: F401


def make_lake(**options):
    options = {"size": (70, 90), "hole_rate": 0.05, "success_rate": 0.8, **options}
    return agents.MDP.from_env(gym.make("FrozenLakeRandom-v0", **options))


def make_random_model(n_states, termination_probability=0.0):
    """Every action leads to four random states, with random rewards."""
    rng = np.random.default_rng(0)
    return agents.MDP.from_table(
        [
            [
                [
                    ((1 - termination_probability) / 4, t, reward, False)
                    for t in rng.integers(n_states, size=4)
                ]
                + [(termination_probability, 0, 0.0, True)]
                for reward in rng.normal(size=3)
            ]
            for _ in range(n_states)
        ]
    )


def make_irregular_ring(n_states=9000):
    """A non-terminating ring in which every state has different probabilities and rewards."""
    rng = np.random.default_rng(1)
    matrices = []
    for step in (-1, 1, 2):
        move_probabilities = rng.uniform(0.5, 1, n_states)
        entries = (
            move_probabilities,
            (np.arange(n_states), (np.arange(n_states) + step) % n_states),
        )
        matrices.append(sparse.csr_array(entries) + sparse.diags_array(1 - move_probabilities))
    return agents.MDP.from_arrays(matrices, rng.normal(size=(n_states, 3)))


MODELS = {
    "step cost": (lambda: make_lake(reward_schedule=(1, -1, -0.01)), 0.99),
    "goal only": (lambda: make_lake(success_rate=1 / 3), 0.99),
    "large values": (lambda: make_lake(reward_schedule=(1e6, -1e5, 50)), 0.9),
    "shortest path": (lambda: make_lake(hole_rate=0, reward_schedule=(-1, -1, -1)), 1),
    "irregular ring": (make_irregular_ring, 0.95),
    "random": (lambda: make_random_model(3000), 0.95),
    "random, terminating": (lambda: make_random_model(3000, termination_probability=0.05), 1),
}


def run_reference_sweeps(mdp, gamma):
    values = np.zeros(mdp.n_states)
    for _ in range(5000):
        previous = values
        values = (mdp.rewards + gamma * (mdp.transitions @ values).reshape(mdp.n_states, -1)).max(1)
        if np.abs(values - previous).max() <= 1e-14 * np.abs(values).max():
            return values
    raise AssertionError("the reference did not converge")


@pytest.mark.parametrize("name", MODELS)
def test_solve_matches_reference_sweeps(name):
    make_model, gamma = MODELS[name]
    mdp = make_model()
    solution, expected = agents.solve(mdp, gamma), run_reference_sweeps(mdp, gamma)
    tolerance = solution.error_bound + 1e-11 * np.abs(expected).max()
    np.testing.assert_allclose(solution.values, expected, rtol=0, atol=tolerance)
    attained_values = run_reference_sweeps(mdp.build_policy_chain(solution.policy), gamma)
    np.testing.assert_allclose(attained_values, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("hole_rate", [0.01, 0.05, 0.1])
def test_goal_probability_on_a_large_lake(hole_rate):
    mdp = make_lake(hole_rate=hole_rate)
    solution = agents.solve(mdp, 1)
    chain = mdp.build_policy_chain(solution.policy)
    attained_values = spsolve(
        sparse.eye_array(mdp.n_states) - chain.transitions, chain.rewards.ravel()
    )
    np.testing.assert_allclose(attained_values, solution.values, atol=1e-8)
    assert (solution.q.max(axis=1) <= solution.values + solution.error_bound).all()


def test_zero_cost_lake_gets_a_near_shortest_path():
    zero_cost, unit_cost = (
        make_lake(hole_rate=0),
        make_lake(hole_rate=0, reward_schedule=(-1, -1, -1)),
    )
    steps = -agents.policy_evaluation(unit_cost, agents.solve(zero_cost, 1), 1)
    assert steps[0] == pytest.approx(-agents.solve(unit_cost, 1).values[0], rel=0.02)


def test_assess_matches_a_linear_solve_on_a_large_lake():
    mdp = make_lake(size=150, reward_schedule=(1, -1, -0.01))
    solution = agents.solve(mdp, 0.999)
    chain, assessment = mdp.build_policy_chain(solution.policy), agents.assess(mdp, solution, 1)
    visits = spsolve((sparse.eye_array(mdp.n_states) - chain.transitions).T.tocsr(), mdp.start)
    np.testing.assert_allclose(assessment.visits, visits, atol=1e-10)
    assert assessment.expected_return == pytest.approx(visits @ chain.rewards.ravel(), abs=1e-8)


def test_values_far_below_tol_determine_the_policy():
    mdp = make_lake(hole_rate=0.1)
    solution, exact = agents.solve(mdp, 0.7), agents.backward_induction(mdp, 500, 0.7)
    assert solution.values[0] < 1e-25
    assert solution.values[0] == pytest.approx(exact.values[0, 0], rel=1e-2, abs=0)


def test_small_models_never_load_numba():
    script = """
import sys, gymnasium as gym, agents, gridworlds
for gamma in (0.99, 1):
    agents.solve(gym.make("FrozenLakeRandom-v0", size=32), gamma)
    agents.solve(gym.make("Taxi-v4"), gamma)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
