"""Each solver method in isolation, because a fallback would hide a faulty one."""

import multiprocessing
import os

import numpy as np
import pytest

import agents
from agents.core import threads
from agents.jit.compiler import force_mode
from agents.jit.stencil_backup import back_up_stencil
from agents.solvers.convergence import ConvergenceCriteria
from agents.solvers.direct_evaluation import run_direct_policy_iteration
from agents.solvers.gauss_seidel.stencils import build_stencils
from agents.solvers.gauss_seidel.topological import sweep_components
from agents.solvers.gauss_seidel.wavefront import Wavefront
from agents.solvers.modified_policy_iteration import run_modified_policy_iteration
from benchmarks import families

MODELS = {
    "lake": (lambda: families.build_absorbing_lake(42, 1), 0.99),
    "shuffled lake": (lambda: families.shuffle_states(families.build_absorbing_lake(42, 2)), 0.99),
    "restarting lake": (
        lambda: families.build_absorbing_lake(40, 3, 0.02, -0.001, restart=True),
        0.98,
    ),
    "inventory": (lambda: families.build_inventory(90, 15, 6), 0.99),
    "savings": (lambda: families.build_savings(40), 0.96),
    "tandem queues": (lambda: families.build_tandem_queues(30), 0.999),
    "three queues": (lambda: families.build_three_queues(9), 0.998),
    "mountain car": (lambda: families.build_mountain_car(45), 0.995),
    "pendulum": (lambda: families.build_pendulum(50), 0.99),
    "forest": (lambda: families.build_forest(2000), 0.99),
    "dense": (lambda: families.build_dense(60, 5), 0.99),
    "random": (lambda: families.build_random_sparse(800, 4, 5), 0.99),
    "protocol": (lambda: families.build_protocol(10, 20, 9), 1.0),
    "acyclic": (lambda: families.build_protocol(40, 50, 1), 1.0),
}


def solve_by_components(model, criteria):
    values = np.zeros(model.n_states)
    assert sweep_components(model, criteria, values, -np.inf, model.n_states)
    return values


def solve_by_extrapolation(model, criteria):
    values = np.zeros(model.n_states)
    assert run_modified_policy_iteration(model, criteria, values)
    return values


def solve_by_wavefront(model, criteria):
    wavefront = Wavefront(build_stencils(model, criteria.gamma), criteria)
    assert wavefront.run(criteria)
    return wavefront.values


def solve_by_factorization(model, criteria):
    values, converged = run_direct_policy_iteration(model, criteria, np.zeros(model.n_states))
    assert converged
    return values


CASES = [
    *((solve_by_components, name) for name in MODELS),
    *((solve_by_factorization, name) for name in MODELS),
    *((solve_by_extrapolation, name) for name in ("dense", "random", "pendulum")),
    *((solve_by_wavefront, name) for name in MODELS if "lake" in name),
]


@pytest.mark.parametrize(("method", "name"), CASES)
def test_values_satisfy_the_bellman_equation(method, name):
    make_model, gamma = MODELS[name]
    matrices, rewards = make_model()
    values = method(
        agents.MDP.from_arrays(matrices, rewards).state_action_model,
        ConvergenceCriteria(gamma, 1.0),
    )
    q = rewards + gamma * np.column_stack([matrix @ values for matrix in matrices])
    q[np.column_stack([matrix.sum(axis=1) == 0 for matrix in matrices])] = -np.inf
    np.testing.assert_allclose(q.max(axis=1), values, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_policy_and_ties_are_independent_of_jit_mode(name):
    make_model, gamma = MODELS[name]
    solutions = []
    for mode in ("never", "always"):
        with force_mode(mode):
            solutions.append(agents.solve(agents.MDP.from_arrays(*make_model()), gamma))
    interpreted, compiled = solutions
    assert interpreted.finished_by == compiled.finished_by == "solve"
    assert np.array_equal(interpreted.policy, compiled.policy)
    assert np.array_equal(interpreted.optimal_actions, compiled.optimal_actions)


def solve_random_model():
    return agents.solve(
        agents.MDP.from_arrays(*families.build_random_sparse(3000, 4, 5)), 0.9
    ).values


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@force_mode("always")
def test_threaded_result_is_bit_identical_and_fork_safe(monkeypatch):
    expected = solve_random_model()
    monkeypatch.setattr(threads, "ENTRIES_PER_THREAD", 1000)
    monkeypatch.setattr(threads, "MAX_THREADS", 3)
    assert np.array_equal(solve_random_model(), expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        forked = pool.apply_async(solve_random_model).get(60)
        pool.close()
        pool.join()
    assert np.array_equal(forked, expected)


@pytest.mark.parametrize("n_actions", [1, 3, 5])
def test_simd_stencil_backup_matches_the_scalar_backup(n_actions):
    import numba

    import agents.jit.simd  # noqa: F401

    compiled, random = numba.njit(lambda *a: back_up_stencil(*a)), np.random.default_rng(0)
    weights, values = random.normal(size=200), random.normal(size=9)
    neighbors = random.integers(9, size=50).astype(np.uint32)
    for index in np.arange(40, dtype=np.uint64):
        arguments = weights, index, values, neighbors, index, (0,) * 4, (0,) * n_actions
        assert compiled(*arguments) == pytest.approx(back_up_stencil(*arguments), abs=1e-14)


@pytest.mark.parametrize(
    ("n", "gamma", "slip"), [(90, 0.5, 0), (400, 0.9, 0.01), (900, 0.9, 0.1), (90, 0.1, 0.01)]
)
def test_near_zero_values_have_relative_accuracy(n, gamma, slip, route):
    def make_outcomes(s, ahead):
        return [(ahead, s + 1, float(s == n - 1), s == n - 1), (1 - ahead, max(s - 1, 0), 0, False)]

    solution = agents.solve(
        [[make_outcomes(s, slip), make_outcomes(s, 1 - slip)] for s in range(n)] + [[]], gamma
    )
    exact = np.zeros(n)
    for _ in range(6 * n):
        ahead, behind = np.append(gamma * exact[1:], 1), gamma * np.append(exact[0], exact[:-1])
        exact = (1 - slip) * ahead + slip * behind
    assert solution.policy[:n].all()
    np.testing.assert_allclose(solution.values[:n], exact, rtol=1e-3)


@pytest.mark.parametrize("scale", [1e-300, 1e-312, 1e-322])
def test_subnormal_rewards_are_solved(scale, route):
    matrices, rewards = families.build_random_sparse(200, 3, 3)
    unscaled = agents.solve(agents.MDP.from_arrays(matrices, rewards), 0.9)
    tiny = agents.solve(agents.MDP.from_arrays(matrices, rewards * scale), 0.9)
    np.testing.assert_allclose(tiny.values, unscaled.values * scale, rtol=1e-6, atol=1e-318)


@pytest.mark.parametrize("seed", range(3))
def test_dense_model_whose_optimal_actions_have_low_rewards(seed, monkeypatch):
    """Action 3 leads to the best state, and the initial greedy policy never takes it."""
    for fallback in ("compute_per_state_bound", "solve_exactly"):
        monkeypatch.setattr(f"agents.solvers.optimum.{fallback}", None)
    transitions, rewards = families.build_dense(150, 4, seed)
    rewards[0] += 0.6
    transitions[3] *= 0.01
    transitions[3, :, 0] += 0.99
    rewards[:, 3] = rewards[:, :3].max(axis=1) - 0.3
    solution = agents.solve(agents.MDP.from_arrays(transitions, rewards), 0.95)
    q = rewards + 0.95 * (transitions @ solution.values).T
    np.testing.assert_allclose(q.max(axis=1), solution.values, rtol=1e-11)
    assert (solution.policy == 3).mean() > 0.5
