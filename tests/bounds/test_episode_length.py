"""The bound at gamma=1 from the expected episode length."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import agents
from agents.bounds.episode_length import verify_episode_lengths
from agents.jit.compiler import force_mode
from agents.solvers import optimum
from agents.solvers.episode_lengths import bound_by_episode_length
from agents.solvers.exact import iterative
from benchmarks import families


def iterate_values(matrices, rewards, sweep_count=1500):
    values = np.zeros(len(rewards))
    for _ in range(sweep_count):
        values = (rewards + np.column_stack([m @ values for m in matrices])).max(axis=1)
    return values


def test_lengths_are_accepted_only_if_they_satisfy_every_competing_pair():
    fast, slow = ([(1 - p, 0, 1.0, False), (p, 0, 0.0, True)] for p in (0.5, 0.1))
    model = agents.MDP.from_table([[fast, slow]]).state_action_model

    def verify(is_competing, length, gap=1.0):
        return verify_episode_lengths(model, np.array(is_competing), np.array([length]), 0.01, gap)

    assert verify([True, False], 2.1) == pytest.approx([0.021])
    assert verify([True, True], 10.1) == pytest.approx([0.101])
    assert verify([True, False], 1.9) == verify([True, True], 9.9) == np.inf
    assert verify([True, False], 2.1, gap=0.02) == verify([True, False], np.nan) == np.inf


@force_mode("always")
@pytest.mark.parametrize("shape", [(30, 10, 1), (8, 6, 5), (2, 10, 6)])
def test_bound_covers_values_whose_error_accumulates_at_every_step(shape):
    matrices, rewards = families.build_protocol(*shape)
    model = agents.MDP.from_arrays(matrices, rewards).state_action_model
    bias = 1e-11 * (np.arange(len(rewards)) < len(rewards) - 1)[:, None]
    expected, values = iterate_values(matrices, rewards), iterate_values(matrices, rewards + bias)
    q, allowed_error = model.compute_q_values(values), np.ones(len(values))
    error = bound_by_episode_length(model, values, q, 1.1e-11, allowed_error)
    assert (values - expected).max() > 1e-10
    assert (values - expected <= error).all()
    assert np.max(error) < 1e-5


@force_mode("always")
@pytest.mark.parametrize("cycle_length", [1, 2, 5])
def test_competing_cycle_has_no_bound(cycle_length):
    leave = [(1.0, 0, 1.0, True)]
    P = [[[(1.0, (s + 1) % cycle_length, 0.0, False)], leave] for s in range(cycle_length)]
    model, ones = agents.MDP.from_table(P).state_action_model, np.ones(cycle_length)
    assert bound_by_episode_length(model, ones, model.compute_q_values(ones), 1e-15, ones) == np.inf


@pytest.mark.parametrize(
    "build_arrays",
    [
        lambda: families.build_reachability_model(40, 50, 1, 0.1),
        lambda: families.build_reachability_model(30, 12, 5, 0.1),
        lambda: families.build_reachability_model(30, 12, 5, 0),
        lambda: families.build_irreversible_puzzle(100, 20),
    ],
    ids=["self-loops", "components with self-loops", "components", "end components"],
)
def test_large_reachability_model_matches_value_iteration(
    build_arrays, route, request, monkeypatch
):
    if "compiled" in request.node.name:
        for module in (optimum, iterative):
            monkeypatch.delattr(module, "compute_per_state_bound")
    matrices, rewards = build_arrays()
    solution = agents.solve(agents.MDP.from_arrays(matrices, rewards), 1, 1e-7)
    expected = iterate_values(matrices, rewards, 3000)
    np.testing.assert_allclose(solution.values, expected, atol=1e-9)
    # With a discount this close to 1, only a policy that stays in an end component loses value.
    states = np.arange(len(rewards))
    transitions = sparse.vstack(matrices, "csr")[solution.policy * len(states) + states]
    equations = sparse.eye_array(len(states)) - (1 - 1e-13) * transitions
    attained = spsolve(equations.tocsc(), rewards[states, solution.policy])
    np.testing.assert_allclose(attained, expected, atol=1e-7)
