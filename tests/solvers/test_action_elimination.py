"""Action elimination never changes the result of a backup."""

import numpy as np
import pytest
from scipy import sparse

import agents
from agents.core import threads
from agents.solvers.action_elimination import ActionElimination
from benchmarks import families


@pytest.fixture(autouse=True)
def enable_elimination_on_small_models(monkeypatch):
    monkeypatch.setattr("agents.solvers.action_elimination.MIN_TRANSITIONS", 0)


def make_tied_arrays(seed, n_actions, successors):
    """Few distinct rewards, some unavailable actions, and for odd seeds a terminal state."""
    random, n = np.random.default_rng(seed), 60
    transitions = np.zeros((n_actions, n, n))
    for _ in range(successors):
        np.add.at(
            transitions, (*np.indices((n_actions, n)), random.integers(n, size=(n_actions, n))), 1
        )
    transitions[1:] *= random.random((n_actions - 1, n, 1)) < 0.8
    rewards = random.integers(-1, 2, (n, n_actions)) * 10.0 ** (seed % 5 * 2 - 4)
    if seed % 2:
        transitions[:, 0], rewards[0] = 0, 0
    rewards[(transitions.sum(axis=2) == 0).T] = 0
    return [sparse.csr_array(matrix / successors) for matrix in transitions], rewards


@pytest.mark.parametrize("shape", [(3, 1), (4, 4), (40, 2), (5, 32)])
@pytest.mark.parametrize("seed", range(10))
def test_backup_matches_a_full_backup(seed, shape, monkeypatch):
    if seed > 7:
        monkeypatch.setattr(threads, "ENTRIES_PER_THREAD", 50)
    mdp, random = (
        agents.MDP.from_arrays(*make_tied_arrays(seed, *shape)),
        np.random.default_rng(seed),
    )
    gamma, tie_tolerance, states = (0.9, 1.0, 0.5)[seed % 3], 1e-13, np.arange(mdp.n_states)
    elimination, values = ActionElimination(mdp.state_action_model, gamma), np.zeros(mdp.n_states)
    actions = np.full(mdp.n_states, -1)
    for step in range(120):
        q = mdp.q_values(values, gamma)
        best, preferred = q.max(axis=1), actions.copy()
        result = elimination.back_up(
            values, (preferred, actions), (mdp.n_actions, tie_tolerance, 0.0)
        )
        rounding_error = 1e-14 * (np.abs(values).max() + mdp.max_abs_reward)
        np.testing.assert_allclose(result, best, rtol=0, atol=rounding_error)
        assert (q[states, actions] >= best - 30 * rounding_error).all()
        if shape[1] == 1:  # With one successor there is no summation, so ties are exact.
            ties = (
                q + tie_tolerance * np.abs(np.nan_to_num(mdp.rewards))
                >= (best - tie_tolerance * abs(best))[:, None]
            )
            kept = (preferred >= 0) & ties[states, preferred]
            assert np.array_equal(actions, np.where(kept, preferred, ties.argmax(axis=1)))
        values = result
        if step % 40 == 30:
            values = values + random.normal(size=len(values)) * mdp.max_abs_reward
        if step % 40 == 20:
            elimination.set_policy(mdp.state_action_model.state_offsets[:-1])
        if step % 7 == 0:
            actions[:] = -1


def test_actions_are_eliminated_after_convergence():
    model = agents.MDP.from_arrays(*families.build_random_sparse(200, 4, 5)).state_action_model
    elimination, values = ActionElimination(model, 0.9), np.zeros(200)
    for _ in range(150):
        expected, values = (
            model.max_over_actions(model.compute_q_values(values, 0.9)),
            elimination.back_up(values),
        )
        np.testing.assert_allclose(values, expected, rtol=1e-14)
    assert (elimination._state_expiries > elimination._drift + 1e-9).all()


def test_infinite_values_return_none():
    model = agents.MDP.from_arrays(*families.build_random_sparse(20, 2, 2)).state_action_model
    elimination, values = ActionElimination(model, 0.9), np.arange(20.0)
    assert elimination.back_up(np.where(values == 3, -np.inf, values)) is None
    np.testing.assert_allclose(
        elimination.back_up(values), model.max_over_actions(model.compute_q_values(values, 0.9))
    )


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("stake", [0.3, 0.7, 10])
@pytest.mark.parametrize("order", [1, -1])
def test_fair_game_ties_with_stopping_at_every_step(order, stake, gamma, route):
    def make_walk_outcomes(state):
        return [(0.2, min(max(state + step, 0), 8), 0.0, False) for step in (-1, -2, 1, 2, 0)]

    table = [[make_walk_outcomes(state), []] for state in range(9)]
    table[0][0], table[8][0] = [(1.0, 0, -stake, True)], [(1.0, 8, stake, True)]
    table[4] = [make_walk_outcomes(4), [(1.0, 4, 0.0, True)]][::order]
    solution = agents.backward_induction(table, 20, gamma)
    assert solution.optimal_actions[:, 4].all()
    assert not solution.policy[:, 4].any()


def test_near_zero_values_determine_the_policy_without_cancellation(route):
    table = [
        [[(1.0, s, 0.0, False)], [(1.0, s, -1.0, True)], [(1.0, s + 1, 0.0, False)]]
        for s in range(80)
    ]
    solution = agents.backward_induction([*table, [[(1.0, 80, 1.0, True)]] * 3], 100, 0.5)
    assert solution.optimal_actions[0, 0].tolist() == [False, False, True]
    assert solution.policy[0, 0] == 2
