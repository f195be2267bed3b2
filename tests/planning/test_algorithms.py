"""Each textbook planner runs the algorithm that its name says."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import agents
import gridworlds  # noqa: F401
from agents.solvers import approximation
from agents.solvers.bellman import BellmanOperator


def make_arrays(seed, n_states=7, n_actions=3):
    random = np.random.default_rng(seed)
    transitions = random.dirichlet(np.full(n_states, 0.3), (n_states, n_actions))
    return transitions, random.normal(size=(n_states, n_actions))


@pytest.mark.parametrize("seed", range(3))
def test_q_value_iteration_iterates_on_q(seed, route):
    transitions, rewards = make_arrays(seed)
    mdp = agents.MDP.from_arrays(transitions, rewards, layout="sas")
    expected = np.random.default_rng(seed).normal(size=rewards.shape)
    solution = agents.q_value_iteration(mdp, 0.9, max_iter=3, history=True, initial_values=expected)
    for iteration in solution.history:
        expected = rewards + 0.9 * transitions @ expected.max(axis=1)
        np.testing.assert_allclose(iteration.q, expected, atol=1e-13)
        assert np.array_equal(iteration.policy, expected.argmax(axis=1))
    np.testing.assert_allclose(solution.q, expected, atol=1e-13)
    assert np.array_equal(solution.policy, expected.argmax(axis=1))
    assert np.abs(solution.values - agents.solve(mdp, 0.9).values).max() <= solution.error_bound


def test_q_value_iteration_continues_until_suboptimal_q_values_converge():
    # After one iteration the values are final, but Q(0, 1) still lacks the value of state 1.
    table = [[[(1.0, 0, 5.0, True)], [(1.0, 1, 0.0, False)]], [[(1.0, 1, 2.0, True)], []]]
    solution = agents.q_value_iteration(table, 0.5, finish=False)
    assert solution.q.tolist() == [[5, 1], [2, -np.inf]]
    assert solution.iterations == agents.value_iteration(table, 0.5).iterations + 1


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_policy_iteration_evaluates_by_a_linear_solve(gamma, monkeypatch):
    mdp = agents.MDP.from_env(gym.make("FrozenLakeShaped-v0"))
    monkeypatch.setattr(approximation, "choose_methods", None)
    history = agents.policy_iteration(mdp, gamma, max_iter=1, history=True).history
    rows = np.arange(16) * 4 + history[0].policy
    matrix = np.eye(16) - gamma * mdp.transitions.toarray()[rows]
    expected = np.linalg.solve(matrix, mdp.rewards.ravel()[rows])
    np.testing.assert_allclose(history[0].values, expected, atol=1e-13)


@pytest.mark.parametrize("size", [4, 22, 23])
def test_initial_policy_follows_one_rule_at_every_size(size):
    mdp = agents.MDP.from_env(gym.make("FrozenLakeRandom-v0", size=size, hole_rate=0.05))
    policy = agents.policy_iteration(mdp, 0.99, max_iter=1, history=True).history[0].policy
    uniform = agents.policy_evaluation(mdp, np.full((size * size, 4), 0.25), 0.99, tol=1e-12)
    # Next to the goal, the rewards 1/3 and (1 - 1/3) / 2 differ only by rounding, and tie.
    is_best = np.isclose(mdp.rewards, mdp.rewards.max(axis=1, keepdims=True), rtol=1e-15, atol=0)
    scores = np.where(is_best, mdp.q_values(uniform, 0.99), -np.inf)
    np.testing.assert_allclose(
        scores[np.arange(size * size), policy], scores.max(axis=1), atol=1e-11
    )


def inject_wrong_discount(monkeypatch):
    initialize = BellmanOperator.__init__
    monkeypatch.setattr(
        BellmanOperator,
        "__init__",
        lambda self, mdp, gamma, *rest: initialize(self, mdp, 0.9 * gamma, *rest),
    )


def inject_fault(change):
    def inject(monkeypatch):
        back_up, calls = BellmanOperator.compute_max_and_greedy, []

        def corrupt_one_step(*arguments, **options):
            calls.append(back_up(*arguments, **options))
            if len(calls) == 35:
                change(*calls[-1])

        monkeypatch.setattr(BellmanOperator, "compute_max_and_greedy", corrupt_one_step)

    return inject


FAULTS = {
    "discount": inject_wrong_discount,
    "value too high": inject_fault(lambda values, _: np.add.at(values, 3, 1e-4)),
    "value too low": inject_fault(lambda values, _: np.add.at(values, 3, -1e-4)),
    "action": inject_fault(lambda _, actions: actions.put(3, (actions[3] + 1) % 3)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_backward_induction_detects_a_wrong_backup(fault, route, monkeypatch):
    mdp = agents.MDP.from_arrays(*make_arrays(0), layout="sas")
    expected = agents.backward_induction(mdp, 40, 0.99).values
    FAULTS[fault](monkeypatch)
    with pytest.raises(agents.ConvergenceError, match="residuals") as error:
        agents.backward_induction(mdp, 40, 0.99)
    solution = error.value.solution
    assert np.abs(solution.values - expected).max() <= solution.error_bound


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
def test_terminal_values_match_the_recursion(gamma, route):
    transitions, rewards = make_arrays(1)
    transitions[6], rewards[6] = np.eye(7)[6], 0  # An absorbing state keeps its terminal value.
    mdp, expected = agents.MDP.from_arrays(transitions, rewards, layout="sas"), np.arange(7.0) - 2
    shuffled = pd.Series(expected).iloc[::-1]
    solution = agents.backward_induction(mdp, 5, gamma, terminal_values=shuffled)
    for t in reversed(range(5)):
        np.testing.assert_allclose(solution.values[t + 1], expected, atol=1e-13)
        q = rewards + gamma * transitions @ expected
        np.testing.assert_allclose(solution.q[t], q, atol=1e-13)
        expected = q.max(axis=1)


def test_terminal_value_of_minus_infinity_is_a_constraint(route):
    table = [[[(1.0, 0, 1.0, False)], [(1.0, 1, -3.0, False)]], [[(1.0, 1, 0.5, False)], []]]
    solution = agents.backward_induction(table, 4, terminal_values=[-np.inf, 0])
    assert solution.values[:, 0].tolist() == [0, -1, -2, -3, -np.inf]
    assert solution.policy[:, 0].tolist() == [0, 0, 0, 1]


def test_optimal_terminal_values_are_stationary():
    env = gym.make("FrozenLake-v1")
    optimum = agents.solve(env).values
    solution = agents.backward_induction(env, 3, terminal_values=optimum)
    np.testing.assert_allclose(solution.values, [optimum] * 4, atol=1e-12)
