"""Almost-sure reachability of one terminal reward gives the values and a fast policy."""

import gymnasium as gym
import numpy as np
import pytest

import agents
from agents.jit.compiler import force_mode
from agents.solvers.problem import Problem
from benchmarks import families

STATE_COUNT = 1600


def make_chain(extra_actions, terminal_reward=1.0, n=STATE_COUNT):
    """Action 0 is a self-loop, action 1 advances, and `extra_actions(s)` lists the others."""
    P = {
        s: [[(1.0, s, 0.0, False)], [(1.0, s + 1, 0.0, False)], *extra_actions(s)] for s in range(n)
    }
    P[n - 1][1] = [(0.5, n - 1, terminal_reward, True), (0.5, n - 2, 0.0, False)]
    return agents.MDP.from_table(P)


def is_almost_sure(mdp):
    return Problem(mdp, 1, 1e-8).almost_sure is not None


@pytest.mark.parametrize("sign", [1, -1, 1e-30, 3e7])
def test_token_ring_stabilizes_almost_surely(sign, route):
    matrices, rewards = families.build_token_ring(11)
    mdp = agents.MDP.from_arrays(matrices, sign * rewards)
    solution, stable = agents.solve(mdp, 1), np.bitwise_count(np.arange(1, 2**11)) == 1
    assert is_almost_sure(mdp)
    assert solution.values == pytest.approx(sign * ~stable, rel=1e-14, abs=0)
    assert np.array_equal(solution.optimal_actions, mdp.available)
    assert np.array_equal(solution.policy, mdp.available.argmax(axis=1))


def test_slow_lowest_actions_are_replaced(route):
    P = {
        s: [[(p, s + 1, 0.0, False), (1 - p, s, 0.0, False)] for p in (1e-3, 0.5, 0.5)]
        for s in range(STATE_COUNT)
    }
    P[STATE_COUNT - 1] = [[(1.0, 0, 1.0, True)]]
    assert (agents.solve(P, 1).policy[:-1] == 1).all()


def test_policy_is_independent_of_jit_mode():
    env, policies = gym.make("FrozenLakeRandom-v0", size=45, hole_rate=0, success_rate=0.8), []
    for mode in ("never", "always"):
        with force_mode(mode):
            policies.append(agents.solve(env, 1).policy)
    assert np.array_equal(*policies)


def test_policy_avoids_self_loops_and_risky_actions(route):
    mdp = make_chain(lambda s: [[(0.9, s, 1.0, True), (0.1, s, 0.0, True)]])
    solution = agents.solve(mdp, 1)
    assert is_almost_sure(mdp)
    assert (solution.policy == 1).all()
    assert (solution.values == 1).all()
    assert not solution.optimal_actions[:, 2].any()


@pytest.mark.parametrize(
    ("mdp", "expected"),
    [
        (lambda: make_chain(lambda s: [], terminal_reward=-1.0), (0, 0)),
        (lambda: make_chain(lambda s: [[(1.0, s, 1 + 1e-6, True)]] * (s == 5)), (1 + 1e-6, 1)),
        (lambda: make_chain(lambda s: [[(1.0, s, 2.0, True)]] * (s == 0)), (2, 1)),
        (
            lambda: make_chain(
                lambda s: [[(1e-9, s, 3.0, True), (1 - 1e-9, s, 0.0, False)]] * (s < 9)
            ),
            (3, 1),
        ),
    ],
    ids=["self-loop is better", "slightly higher reward", "early reward", "rare reward"],
)
def test_models_without_a_single_almost_sure_reward(mdp, expected):
    assert agents.solve(mdp(), 1).values[[0, -1]] == pytest.approx(expected, abs=1e-8)


def test_positive_cycle_raises():
    with pytest.raises(agents.UnboundedError):
        agents.solve(make_chain(lambda s: [[(1.0, 0, 1e-6, False)]] * (s == 7)), 1)


def test_unavoidable_cost_is_included():
    P = {
        s: [[(1.0, s + 1, -0.25 * (s == 3), False)], [(1.0, s, 0.0, False)]]
        for s in range(STATE_COUNT)
    }
    P[STATE_COUNT - 1] = [[(1.0, 0, 0.0, True)]]
    P[3].pop()
    assert agents.solve(P, 1).values[2:5].tolist() == [0, -0.25, 0]


def test_walk_with_negative_drift_terminates_almost_surely():
    P = {
        s: [[(0.3, s + 1, 0.0, False), (0.7, max(s - 1, 0), 0.0, False)]]
        for s in range(STATE_COUNT)
    }
    P[STATE_COUNT - 1] = [[(1.0, 0, 1.0, True)]]
    assert (agents.solve(P, 1).values == 1).all()


@pytest.mark.parametrize("planner", ["solve", "value_iteration", "policy_iteration"])
def test_lake_without_holes_gets_a_near_shortest_path(planner):
    env = gym.make("FrozenLakeRandom-v0", size=40, hole_rate=0, success_rate=0.8)
    assessment = agents.assess(env, getattr(agents, planner)(env, 1), 1, horizon=np.inf)
    assert assessment.success_probability == pytest.approx(1)
    assert assessment.expected_steps < 78 / 0.8 * 1.02


def test_underflowing_terminal_reward_is_not_almost_sure():
    P = {s: [[(1.0, s, 0.0, False), (5e-324, 0, 0.6, True)]] for s in range(STATE_COUNT)}
    assert not is_almost_sure(agents.MDP.from_table(P))
