"""On slowly mixing models, iteration falls back to another method early."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

import agents
from agents.jit.compiler import force_mode
from agents.solvers import approximation
from agents.solvers.bellman import BellmanOperator
from agents.solvers.convergence import ConvergenceCriteria
from agents.solvers.direct_evaluation import _DirectEvaluator
from agents.solvers.gauss_seidel import topological, wavefront
from agents.solvers.gauss_seidel.stencils import build_stencils
from benchmarks import families


@pytest.fixture(autouse=True)
def force_compilation():
    with force_mode("always"):
        yield


def make_walk(n, probabilities, steps, rewards):
    """Each action steps up with its probability, or else down. Both ends absorb."""
    state = np.arange(n)
    targets = (state[:, None] + steps).clip(0, n - 1)
    targets[[0, -1]] = state[[0, -1], None]
    matrices = [
        sparse.csr_array((np.tile([p, 1 - p], n), (state.repeat(2), targets.ravel())), (n, n))
        for p in probabilities
    ]
    expected_rewards = np.column_stack([matrix @ rewards for matrix in matrices])
    expected_rewards[[0, -1]] = 0
    return agents.MDP.from_arrays(matrices, expected_rewards)


def record_results(monkeypatch, jit_kernel):
    results, kernel = [], jit_kernel.compiled
    monkeypatch.setattr(
        jit_kernel, "compiled", lambda *a: results.append(kernel(*a)) or results[-1]
    )
    return results


@pytest.mark.parametrize("arrange", [lambda model: model, families.shuffle_states])
def test_long_queue_is_factorized(arrange, monkeypatch):
    monkeypatch.delattr(topological, "sweep_components")
    matrices, rewards = arrange(families.build_single_queue(6000))
    values = agents.solve(agents.MDP.from_arrays(matrices, rewards), 0.999).values
    q = rewards + 0.999 * np.column_stack([matrix @ values for matrix in matrices])
    np.testing.assert_allclose(q.max(axis=1), values, rtol=1e-12)


def test_pauses_do_not_reset_the_stall_limit(monkeypatch):
    calls, n = record_results(monkeypatch, topological._solve_components), 100_000
    model = agents.MDP.from_arrays(*families.build_single_queue(n)).state_action_model
    assert not topological.sweep_components(
        model, ConvergenceCriteria(0.999, 1.0), np.zeros(n), -np.inf, 80
    )
    assert len(calls) > 1


def test_sweeps_stop_early_if_forecast_not_to_converge(monkeypatch):
    calls = record_results(monkeypatch, wavefront._sweep_blocks)
    env = gym.make("FrozenLakeRandom-v0", size=200, hole_rate=0, reward_schedule=(-1, -1, -1))
    chain = (
        agents.MDP.from_env(env)
        .build_policy_chain(np.full((200 * 200, 4), 0.25))
        .state_action_model
    )

    def count_work():
        calls.clear()
        criteria = ConvergenceCriteria(1.0, 1.0)
        assert not wavefront.Wavefront(build_stencils(chain, 1.0), criteria).run(criteria, 1 / 3)
        return sum(done for done, _, _ in calls)

    work_with_forecast = count_work()
    monkeypatch.setattr(wavefront, "FORECAST_DISCOUNT", np.inf)
    assert work_with_forecast < 0.75 * count_work()


def test_fair_walk_duration_matches_gamblers_ruin():
    n = 3000
    solution = agents.solve(make_walk(n, [0.5], [1, -1], -np.ones(n)), 1)
    np.testing.assert_allclose(solution.values, -np.arange(n) * np.arange(n)[::-1], rtol=1e-8)


def test_episode_may_exceed_the_initial_length_estimate():
    n = 15_000
    model = make_walk(n, [1.0, 0.0], [1, 0], -np.ones(n)).state_action_model
    values = approximation.approximate_values(
        model, ConvergenceCriteria(1.0, 1.0), has_improper_policy=True
    )
    assert np.array_equal(values[1:], -np.arange(n - 1)[::-1])


@pytest.mark.parametrize(
    ("n", "probabilities"), [(20_000, (0.3, 0.33)), (30_000, (0.331, 0.2, 0.32))]
)
def test_tiny_success_probability_is_solved(n, probabilities):
    """Far from the top the values are near zero, but they are not an equal-value class."""
    values = agents.solve(make_walk(n, probabilities, [2, -1], np.arange(n) == n - 1), 1).values
    # The probability of ever rising by k is a linear combination of two roots' powers.
    p = max(probabilities)
    roots = np.roots([p, p, p - 1])
    coefficients = np.linalg.solve([[1, 1], roots], [1, 1])
    below = np.arange(n - 2, 0, -1)[:, None]
    np.testing.assert_allclose(values[1:-1], (1 / roots) ** below @ coefficients, atol=1e-8)


def test_policy_iteration_solves_a_corridor_in_few_iterations():
    options = {"hole_rate": 0, "success_rate": 0.8, "reward_schedule": (1, 0, -1e-4)}
    env = gym.make("FrozenLakeRandom-v0", size=(3, 1500), **options)
    assert agents.policy_iteration(env, 0.999, finish=False).iterations < 20


def test_batched_dense_sweeps_match_single_sweeps():
    matrices, rewards = families.build_dense(450, 2)
    mdp = agents.MDP.from_arrays(matrices, rewards)
    policy, values = rewards.argmax(axis=1), np.zeros(450)
    transitions, expected_rewards = matrices[policy, np.arange(450)], rewards.max(axis=1)
    for _ in range(40):
        values = expected_rewards + 0.99 * transitions @ values
    np.testing.assert_allclose(
        BellmanOperator(mdp, 0.99).sweep_policy(policy, 0 * values, 40), values, rtol=1e-13
    )


@pytest.mark.parametrize("blocks_per_call", [1, 2, 3, 7])
def test_pausing_sweeps_does_not_change_values(blocks_per_call, monkeypatch):
    """A pause may coincide with the convergence of a whole band."""
    env = gym.make("FrozenLakeRandom-v0", size=(400, 30), hole_rate=0, reward_schedule=(1, 0, 0))
    stencils, criteria = (
        build_stencils(agents.MDP.from_env(env).state_action_model, 0.01),
        ConvergenceCriteria(0.01, 1.0),
    )
    uninterrupted, paused = (wavefront.Wavefront(stencils, criteria) for _ in range(2))
    uninterrupted.run(criteria)
    monkeypatch.setattr(wavefront, "BLOCKS_PER_CALL", blocks_per_call)
    monkeypatch.setattr(wavefront, "FORECAST_DISCOUNT", np.inf)
    assert paused.run(criteria)
    assert np.array_equal(paused.values, uninterrupted.values)


@pytest.mark.parametrize("termination_probability", [1e-2, 1e-4, 1e-6, 1e-9])
def test_rarely_terminating_cycle_with_canceling_rewards(termination_probability):
    transitions = np.array(
        [
            [
                [0, 1 - termination_probability, termination_probability],
                [1 - termination_probability, 0, termination_probability],
                [0, 0, 1],
            ]
        ]
    )
    values = agents.solve(agents.MDP.from_arrays(transitions, [[1.0], [-1.0], [0.0]]), 1).values
    np.testing.assert_allclose(
        values, np.array([1, -1, 0]) / (2 - termination_probability), atol=1e-8
    )


def test_deep_acyclic_model_takes_few_iterations_without_numba(monkeypatch):
    calls, evaluate = [], _DirectEvaluator.__call__
    monkeypatch.setattr(_DirectEvaluator, "__call__", lambda *a: calls.append(a) or evaluate(*a))
    with force_mode("never"):
        solution = agents.solve(agents.MDP.from_arrays(*families.build_protocol(300, 20, 1)), 1)
    assert solution.finished_by == "solve"
    assert len(calls) < 50


def test_improvement_that_moves_one_state_per_solve_converges_without_numba():
    """Stopping earns 1. Continuing costs little, but gains only if all later states continue."""
    n, stop = 1600, [(1.0, 0, 1.0, True)]
    P = [[stop, [(1.0, state + 1, -1e-4, False)]] for state in range(n - 1)]
    P.append([stop, [(1.0, 0, 2.0, True)]])
    with force_mode("never"):
        values = agents.solve(P, 1).values
    np.testing.assert_allclose(values, 2 - 1e-4 * np.arange(n)[::-1])
