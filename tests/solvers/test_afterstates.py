"""State-action pairs share an afterstate only if their transition rows are equal."""

import gymnasium as gym
import numpy as np
import pytest

import agents
from agents.solvers.action_elimination import ActionElimination
from agents.solvers.afterstates import find_afterstates
from benchmarks import families


def make_shared_row_model(seed):
    """Each action has one of 12 rows, which differ only in columns 3 to 8. Row 0 terminates."""
    random, n = np.random.default_rng(seed), 40
    rows = np.tile(random.dirichlet(np.ones(n)), (12, 1))
    for row in rows[1:]:
        row[3:9] = random.permutation(row[3:9])
    rows[0] = np.arange(n) == 0
    transitions, rewards = rows[random.integers(12, size=(20, n))], random.normal(size=(n, 20))
    transitions[:, 0], rewards[0] = rows[0], 0
    return agents.MDP.from_arrays(transitions, rewards)


MODELS = {
    "savings": lambda: agents.MDP.from_arrays(*families.build_savings(40, 3)),
    "inventory": lambda: agents.MDP.from_arrays(*families.build_inventory(50, 12, 4)),
    "Jack's": lambda: agents.MDP.from_env(gym.make("JacksCarRental-v0")),
    "equal prefix and suffix": lambda: make_shared_row_model(0),
    "dense, with none shared": lambda: agents.MDP.from_arrays(*families.build_dense(40, 6)),
}


@pytest.mark.parametrize("name", MODELS)
def test_afterstates_are_the_distinct_rows(name):
    model = MODELS[name]().state_action_model
    afterstates, rows = find_afterstates(model), model.transitions.toarray()
    assert afterstates.indices.max() + 1 == len({row.tobytes() for row in rows})
    values = np.random.default_rng(0).random(model.n_states)
    np.testing.assert_allclose(
        afterstates.expectation(values)[afterstates.indices], rows @ values, 1e-13
    )


@pytest.mark.parametrize("name", MODELS)
def test_afterstate_backup_matches_a_full_backup(name):
    mdp = MODELS[name]()
    elimination, values, states = (
        ActionElimination(mdp.state_action_model, 0.9),
        np.zeros(mdp.n_states),
        range(mdp.n_states),
    )
    for step in range(80):
        q, actions = mdp.q_values(values, 0.9), np.full(mdp.n_states, -1)
        values = elimination.back_up(values, (actions, actions), (mdp.n_actions, 1e-13, 0.0))
        np.testing.assert_allclose(values, q.max(axis=1), 1e-13, 1e-13)
        np.testing.assert_allclose(values, q[states, actions], 1e-12, 1e-12)
        if step == 60:
            values = values[::-1].copy()
    assert elimination.back_up(np.full(mdp.n_states, -np.inf)) is None


def test_sparse_model_with_distinct_rows_has_no_afterstates():
    assert (
        find_afterstates(
            agents.MDP.from_arrays(*families.build_random_sparse(99, 20, 5)).state_action_model
        )
        is None
    )
