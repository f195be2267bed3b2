"""The absorbing and the terminating form of a model."""

import gymnasium as gym
import numpy as np
import pytest

import agents
from agents.core.state_action_model import StateActionModel
from agents.jit.compiler import force_mode


def make_lake(size, **options):
    return gym.make("FrozenLakeRandom-v0", size=size, success_rate=0.8, **options)


@force_mode("always")
def test_discounted_solve_does_not_copy_the_transitions(monkeypatch):
    monkeypatch.delattr(StateActionModel, "terminate_transitions")
    mdp = agents.MDP.from_env(make_lake(60, reward_schedule=(1, -1, -0.001)))
    assert agents.solve(mdp, 0.99).converged
    assert np.shares_memory(mdp.absorbing_model.transitions.data, mdp.table.probability)


@pytest.mark.parametrize("size", [6, 30])
@pytest.mark.parametrize("rewards", [(1, 0, 0), (0, 0, 0), (1, -1, -0.01)])
def test_both_forms_give_the_same_solution(size, rewards, route):
    absorbing = agents.MDP.from_env(make_lake(size, reward_schedule=rewards))
    terminating = absorbing.with_zero_value_states(absorbing.absorbing_model.absorbing_states)
    assert terminating.absorbing_model.absorbing_states is None
    actual, expected = (agents.solve(mdp, 0.95) for mdp in (absorbing, terminating))
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-13)
    assert np.array_equal(actual.policy, expected.policy)
    assert not actual.values[absorbing.absorbing_model.absorbing_states].any()


def test_terminated_transition_into_a_live_state_ends_the_episode(route):
    P = [
        [[(0.5, 1, 1.0, True), (0.5, 2, 0.0, False)]],
        [[(1.0, 1, 1.0, False)]],
        [[(1.0, 2, 0.0, False)]],
    ]
    np.testing.assert_allclose(agents.solve(P, 0.9).values, [0.5, 10, 0])


@pytest.mark.parametrize("layout", ["ass", "sas"])
@pytest.mark.parametrize("zero_fraction", [0.001, 0.2, 0.6])
def test_dense_arrays_of_any_density_are_read_exactly(zero_fraction, layout):
    rng = np.random.default_rng(0)
    matrices = rng.random((3, 40, 40)) * (rng.random((3, 40, 40)) > zero_fraction)
    matrices /= matrices.sum(axis=2, keepdims=True)
    given = matrices if layout == "ass" else matrices.swapaxes(0, 1).copy()
    mdp = agents.MDP.from_arrays(given, rng.random((40, 3)), layout)
    assert len(mdp.table.probability) == np.count_nonzero(matrices)
    np.testing.assert_allclose(mdp.to_arrays(sparse=False)[0], matrices, rtol=1e-14)
