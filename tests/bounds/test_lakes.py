"""Lakes without a discount, where nearly everything ties, against independent linear algebra."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import optimize, sparse
from scipy.sparse.linalg import spsolve

import agents
from agents.jit.compiler import force_mode
from tests.planning.planners import every_planner


def make_lake(size, holes, seed, **options):
    desc = generate_random_map(size, 1 - holes, seed)
    return gym.make("FrozenLake-v1", desc=desc, **options).unwrapped.P


def build_equations(P, pairs, gamma):
    """`matrix @ v == rewards` says that each pair's Q value is its state's value."""
    matrix, rewards = sparse.lil_array((len(pairs), len(P))), np.zeros(len(pairs))
    for row, (state, action) in enumerate(pairs):
        matrix[row, state] = 1
        for probability, next_state, reward, terminated in P[state][action]:
            matrix[row, next_state] -= gamma * probability * (not terminated)
            rewards[row] += probability * reward
    return matrix.tocsr(), rewards


def evaluate_policy(P, policy, gamma=1):
    return spsolve(*build_equations(P, list(enumerate(policy)), gamma))


def solve_linear_program(P, gamma):
    matrix, rewards = build_equations(P, [(s, a) for s in P for a in P[s]], gamma)
    return optimize.linprog(np.ones(len(P)), A_ub=-matrix, b_ub=-rewards, bounds=(0, None)).x


def apply_shaping(unshaped, size, shaping):
    potential = [-shaping * (2 * size - 2 - sum(divmod(s, size))) for s in unshaped]
    P = [
        [
            [(p, t, r + potential[t] * (not end) - potential[s], end) for p, t, r, end in outcomes]
            for outcomes in row.values()
        ]
        for s, row in unshaped.items()
    ]
    return P, potential


def follow_policy(P, policy):
    state = 0
    for steps in range(1, len(P)):
        ((_, state, _, terminated),) = P[state][policy[state]]
        if terminated:
            return state, steps
    return None


@pytest.mark.parametrize("success_rate", [1 / 3, 0.8])
@pytest.mark.parametrize(("size", "holes", "seed"), [(20, 0.05, 0), (20, 0.15, 1), (50, 0.1, 3)])
def test_random_slippery_lakes_are_solved(size, holes, seed, success_rate):
    P = make_lake(size, holes, seed, success_rate=success_rate)
    solution = agents.solve(P)
    np.testing.assert_allclose(evaluate_policy(P, solution.policy), solution.values, atol=1e-8)
    assert (solution.q.max(axis=1) <= solution.values + solution.error_bound).all()


@every_planner
@pytest.mark.parametrize("gamma", [0.99, 1])
def test_values_match_a_linear_program(planner, gamma):
    P = make_lake(12, 0.15, 2)
    np.testing.assert_allclose(planner(P, gamma).values, solve_linear_program(P, gamma), atol=1e-6)


@every_planner
@pytest.mark.parametrize("size", [4, 8])
@pytest.mark.parametrize("shaping", [0, 1, 0.1])
def test_policy_reaches_the_goal_on_a_deterministic_lake(planner, size, shaping):
    unshaped = gym.make("FrozenLake-v1", map_name=f"{size}x{size}", is_slippery=False).unwrapped.P
    P, potential = apply_shaping(unshaped, size, shaping)
    solution = planner(P)
    assert solution.values[0] == pytest.approx(1 - potential[0], abs=1e-12)
    assert follow_policy(P, solution.policy) == (size * size - 1, 2 * size - 2)
    assert follow_policy(P, agents.policy_improvement(P, solution.values))[0] == size * size - 1


@every_planner
@pytest.mark.parametrize("step_reward", [0, -0.01])
def test_policy_reaches_the_goal_from_values_below_tol(planner, step_reward):
    P = make_lake(16, 0.1, 0, is_slippery=False, reward_schedule=(1, -1, step_reward))
    assert follow_policy(P, planner(P, gamma=0.3).policy)[0] == len(P) - 1


@every_planner
def test_values_far_below_tol_give_the_optimal_policy(planner):
    P = make_lake(16, 0.1, 0, success_rate=0.8)
    best = agents.backward_induction(P, 300, gamma=0.4).values[0]
    assert best[0] < 1e-12
    assert evaluate_policy(P, planner(P, gamma=0.4).policy, 0.4)[0] == pytest.approx(
        best[0], 1e-3, abs=0
    )


@pytest.mark.parametrize("shaping", [1, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_shaping_shifts_values_by_the_potential(shaping, seed):
    unshaped = make_lake(20, 0.1, seed, success_rate=0.8)
    P, potential = apply_shaping(unshaped, 20, shaping)
    solution, expected = agents.solve(P), agents.solve(unshaped).values - potential
    np.testing.assert_allclose(solution.values, expected, atol=solution.error_bound + 1e-8)
    np.testing.assert_allclose(evaluate_policy(P, solution.policy), expected, atol=1e-6)


@pytest.mark.parametrize(("size", "seed"), [(12, 9), (20, 0), (20, 1), (20, 2)])
def test_policy_improvement_avoids_near_improper_policies(size, seed):
    P = make_lake(size, 0.1, seed, success_rate=0.8)
    values = agents.solve(P).values
    np.testing.assert_allclose(
        evaluate_policy(P, agents.policy_improvement(P, values)), values, atol=1e-6
    )


@pytest.mark.parametrize("seed", range(4))
def test_near_improper_argmax_policy_is_evaluated(seed):
    P = make_lake(20, 0.03, seed, success_rate=0.8)
    solution = agents.solve(P)
    values = agents.policy_evaluation(P, solution.q.argmax(axis=1))
    assert (values >= 0).all()
    assert (values <= solution.values + 1e-8).all()
    chain = agents.MDP.from_table(P).build_policy_chain(solution.q.argmax(axis=1))
    np.testing.assert_allclose(chain.q_values(values, 1).ravel(), values, atol=1e-8)


def test_policy_improvement_tolerates_approximate_values():
    env = gym.make("FrozenLake8x8-v1")
    approximate_values = agents.value_iteration(env, gamma=1, history=True).history[-1].values
    policy = agents.policy_improvement(env, approximate_values, 1)
    assert agents.policy_evaluation(env, policy, 1)[0] == pytest.approx(1)


def test_unreachable_goal_gives_exactly_zero_values():
    env = gym.make("FrozenLake-v1", desc=["SFHFG", "FFHFF"])
    assert agents.solve(env, 1).values[[0, 1, 2, 4, 5, 6, 7]].tolist() == [0] * 7


def test_backward_induction_takes_the_shortest_tied_path():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    assert follow_policy(env.unwrapped.P, agents.backward_induction(env, gamma=1).policy[0]) == (
        15,
        6,
    )


@pytest.mark.parametrize("world", ["Taxi-v4", "CliffWalkingSlippery-v1"])
def test_policy_iteration_converges_from_an_improper_policy(world):
    env = gym.make(world)
    left = np.full(env.observation_space.n, 3)
    solution = agents.policy_iteration(env, initial_policy=left, gamma=1, history=True)
    assert np.isneginf(solution.history[0].values).all()
    np.testing.assert_allclose(solution.history[-1].values, agents.solve(env, 1).values, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("holes", "success_rate", "seed", "hole_reward"),
    [(0.15, 0.8, 0, 0), (0.1, 1 / 3, 1, -1), (0.25, 0.8, 2, -2)],
)
@pytest.mark.parametrize("terminal_reward", [1, 100])
@force_mode("always")
def test_lake_with_long_episodes_needs_no_exact_refinement(
    holes, success_rate, seed, hole_reward, terminal_reward, monkeypatch
):
    """Sweeps and linear solves converge without exact policy evaluation."""
    monkeypatch.setattr("agents.solvers.exact.refinement.evaluate_policy", None)
    monkeypatch.setattr("agents.solvers.thresholds.STEP_COST_SWEEP_FRACTION", 0)
    monkeypatch.setattr("agents.solvers.gauss_seidel.wavefront.INITIAL_BLOCKS", 0)
    P = make_lake(
        70,
        holes,
        seed,
        success_rate=success_rate,
        reward_schedule=(terminal_reward, hole_reward, 0),
    )
    solution = agents.solve(P)
    policy_values = evaluate_policy(P, solution.policy)
    np.testing.assert_allclose(
        policy_values, solution.values, atol=solution.error_bound + 1e-11 * terminal_reward
    )
    matrix, rewards = build_equations(P, [(s, a) for s in P for a in P[s]], 1)
    assert (rewards - matrix @ policy_values).max() < 1e-9 * terminal_reward


@pytest.mark.parametrize("gamma", [0.9, 0.9999])
def test_loose_lower_bound_is_not_accepted_as_optimal(gamma, monkeypatch):
    """The injected lower bound is valid, but makes many optimal actions appear suboptimal."""
    P = make_lake(45, 0.15, 0, success_rate=0.8)
    best, suboptimal_policy = agents.solve(P), agents.solve(P, gamma).policy
    matrix, rewards = build_equations(P, list(enumerate(suboptimal_policy)), 1)
    lower_bound = spsolve(matrix, rewards - 1e-13)
    assert (best.values - lower_bound).max() > 1e-6
    monkeypatch.setattr(
        "agents.solvers.optimum.compute_step_cost_lower_bound", lambda *_: (lower_bound, None)
    )
    np.testing.assert_allclose(agents.solve(P).values, best.values, atol=1e-8)
