"""Modified policy iteration with extrapolation, against dense linear algebra."""

import numpy as np
import pytest

import agents
from agents.jit.compiler import force_mode
from agents.solvers.convergence import ConvergenceCriteria
from agents.solvers.extrapolation import extrapolation_kernel
from agents.solvers.modified_policy_iteration import run_modified_policy_iteration
from benchmarks.random_models import Parameters, build_arrays

PARAMETERS = [
    Parameters(150, 6, 3, 100, 0.1, 0.9, 0),
    Parameters(150, 30, 12, 10, 0.01, 0.95, 0.05),
    Parameters(200, 4, 25, 100, 1, 0.99, 0),
    Parameters(90, 5, 90, 100, 1, 0.999, 0),
    Parameters(90, 5, 90, 1, 1, 0.95, 0.001),
]


@pytest.fixture(autouse=True)
def force_compilation():
    with force_mode("always"):
        yield


def build_dense_arrays(parameters):
    matrices, rewards = build_arrays(parameters, np.random.default_rng(1))
    return np.array([m if isinstance(m, np.ndarray) else m.toarray() for m in matrices]), rewards


def solve_by_linear_algebra(matrices, rewards, gamma):
    states, values = np.arange(len(rewards)), np.zeros(len(rewards))
    for _ in range(30):
        policy = (rewards + gamma * (matrices @ values).T).argmax(axis=1)
        equations = np.eye(len(states)) - gamma * matrices[policy, states]
        values = np.linalg.solve(equations, rewards[states, policy])
    return values


def count_plain_sweeps(matrices, rewards, gamma, max_span):
    """Count the sweeps of Puterman's modified policy iteration, with 20 per improvement."""
    states, values = np.arange(len(rewards)), np.zeros(len(rewards))
    for iteration in range(1000):
        q = rewards + gamma * (matrices @ values).T
        if np.ptp(q.max(axis=1) - values) < max_span:
            return 20 * iteration
        policy, values = q.argmax(axis=1), q.max(axis=1)
        transitions = gamma * matrices[policy, states]
        for _ in range(20):
            values = rewards[states, policy] + transitions @ values
    raise AssertionError("no convergence")


@pytest.mark.parametrize("scale", [1, -1, 1e-250, 1e90])
@pytest.mark.parametrize("parameters", PARAMETERS, ids=str)
def test_values_match_linear_algebra_at_any_reward_scale(parameters, scale):
    matrices, rewards = build_dense_arrays(parameters)
    model = agents.MDP.from_arrays(matrices, scale * rewards).absorbing_model
    values, criteria = np.zeros(len(rewards)), ConvergenceCriteria(parameters.gamma, abs(scale))
    assert run_modified_policy_iteration(model, criteria, values)
    expected = solve_by_linear_algebra(matrices, np.sign(scale) * rewards, parameters.gamma)
    np.testing.assert_allclose(values / abs(scale), expected, rtol=1e-10, atol=1e-11)
    assert (values[-1] == 0) == (parameters.termination > 0)


@pytest.mark.parametrize("parameters", PARAMETERS, ids=str)
def test_extrapolation_needs_fewer_sweeps_than_the_plain_method(parameters, monkeypatch):
    results, kernel = [], extrapolation_kernel.compiled
    monkeypatch.setattr(
        extrapolation_kernel, "compiled", lambda *a: results.append(kernel(*a)) or results[-1]
    )
    matrices, rewards = build_dense_arrays(parameters)
    model, gamma = agents.MDP.from_arrays(matrices, rewards).absorbing_model, parameters.gamma
    criteria = ConvergenceCriteria(gamma, 1e6, precision=1e-14)
    assert run_modified_policy_iteration(model, criteria, np.zeros(len(rewards)))
    sweep_count = sum(count for _, count in results)
    assert sweep_count <= 0.6 * count_plain_sweeps(matrices, rewards, gamma, 1e-8)


@pytest.mark.parametrize("gamma", [0, 0.5, 0.99])
@pytest.mark.parametrize("reward", [0, 3, 5e-324])
def test_constant_rewards_give_a_geometric_series(gamma, reward):
    matrices, rewards = build_dense_arrays(PARAMETERS[3])
    solution = agents.solve(agents.MDP.from_arrays(matrices, 0 * rewards + reward), gamma)
    np.testing.assert_allclose(solution.values, reward / (1 - gamma), rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("gamma", [0, 0.9])
@pytest.mark.parametrize("scale", [5e-324, 1e-320, 1e-315, 1e-310])
def test_subnormal_rewards_are_solved(scale, gamma):
    matrices, rewards = build_dense_arrays(PARAMETERS[3])
    rewards = np.ceil(8 * rewards)
    values = agents.solve(agents.MDP.from_arrays(matrices, scale * rewards), gamma).values
    expected = scale * solve_by_linear_algebra(matrices, rewards, gamma)
    np.testing.assert_allclose(values, expected, rtol=1e-6, atol=1e-320)
