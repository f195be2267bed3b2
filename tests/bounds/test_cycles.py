"""Mid-sized models with many costly, zero-cost or shaped cycles, against linear programs."""

import numpy as np
import pytest
from scipy import optimize, sparse

import agents
from agents.solvers.approximation import approximate_values
from agents.solvers.convergence import ConvergenceCriteria


def make_rooms(seed, n_states=400, n_actions=4, outcomes=2):
    """Rooms of twenty states, each with doors into the next. A few states absorb."""
    rng = np.random.default_rng(seed)
    sources = np.arange(n_states).repeat(outcomes)
    is_terminal = rng.random(n_states) < 0.03
    is_terminal[-1] = True
    matrices = []
    for _ in range(n_actions):
        target = np.minimum(sources // 20 * 20 + rng.integers(23, size=len(sources)), n_states - 1)
        probability = rng.dirichlet(np.ones(outcomes), n_states).ravel()
        entries = probability, (sources, np.where(is_terminal[sources], sources, target))
        matrices.append(sparse.csr_array(entries, (n_states, n_states)))
    return matrices, rng.random((n_states, n_actions)) * ~is_terminal[:, None], is_terminal


def compute_min_costs(matrices, costs, is_terminal):
    """The largest v with v ≤ cost + Pv, where terminal states have value 0."""
    rows = sparse.vstack([sparse.eye_array(len(is_terminal)) - matrix for matrix in matrices])
    bounds = [(0, 0 if end else None) for end in is_terminal]
    return optimize.linprog(-np.ones(len(is_terminal)), rows, costs.T.ravel(), bounds=bounds).x


@pytest.mark.parametrize("seed", [0, 1, 8])
def test_approximate_evaluation_avoids_a_costly_cycle(route, seed):
    matrices, costs, is_terminal = make_rooms(seed)
    mdp, expected = (
        agents.MDP.from_arrays(matrices, -costs),
        -compute_min_costs(matrices, costs, is_terminal),
    )
    assert approximate_values(
        mdp.state_action_model, ConvergenceCriteria(1.0, 1.0), has_improper_policy=True
    ) == pytest.approx(expected)
    assert agents.solve(mdp).values == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(2))
def test_bias_is_the_optimal_total_reward_with_zero_cost_cycles(seed):
    matrices, draws, _ = make_rooms(seed, 200, 3, 3)
    mdp = agents.MDP.from_arrays(matrices, -1.0 * (draws > 0.7))
    assert agents.average_reward(mdp).bias == pytest.approx(agents.solve(mdp).values, abs=1e-7)


def make_shaped_model(seed, n_states, gamma, terminal_fraction, max_offset):
    """Deterministic transitions within `max_offset`, with shaping and some terminal rewards."""
    rng = np.random.default_rng(seed)
    is_terminal = rng.random(n_states) < terminal_fraction
    potential, terminal_reward = (
        rng.integers(8, size=n_states) * ~is_terminal,
        is_terminal & (rng.random(n_states) < 0.3),
    )
    table = [
        [
            [(1, t, terminal_reward[t] + gamma * potential[t] - potential[s], is_terminal[t])]
            for t in targets
        ]
        for s, targets in enumerate(
            (
                np.arange(n_states)[:, None]
                + rng.integers(-max_offset, max_offset + 1, (n_states, 6))
            )
            % n_states
        )
    ]
    return agents.MDP.from_table(table), potential


@pytest.mark.parametrize("seed", range(3))
def test_shaped_optimum_stays_at_the_highest_potential(seed):
    mdp, potential = make_shaped_model(seed, 1600, 1, 0.1, 800)
    assert agents.solve(mdp).values == pytest.approx(7 - potential)


def test_shaping_cancels_with_a_discount_near_one():
    mdp, potential = make_shaped_model(0, 1600, 0.999995, 0, 2)
    solution = agents.solve(mdp, 0.999995)
    assert solution.values == pytest.approx(-potential, abs=solution.error_bound + 1e-9)


@pytest.mark.parametrize("huge", [1e308, -1e308])
def test_overflowing_initial_values_raise(huge):
    with pytest.raises(ValueError, match=r"initial_values is .* in state 0"):
        agents.value_iteration([[[(1, 0, 1, True)]]], initial_values=[huge])


@pytest.mark.parametrize("planner", [agents.solve, agents.policy_iteration])
@pytest.mark.parametrize("length", [1, 13, 150])
def test_integer_values_are_exact(planner, length):
    path = [[[(1, s + 1, -1, s + 1 == length)]] for s in range(length)] + [[[]]]
    assert planner(path).values.tolist() == list(range(-length, 1))


def test_oversized_results_raise():
    road = {s: {s + 1: [(1, s + 1, -1, False)]} for s in range(25_000)} | {25_000: {}}
    with pytest.raises(ValueError, match=r"needs 10\.0 GB"):
        agents.soft_value_iteration(road, gamma=0.9)
    with pytest.raises(ValueError, match=r"needs 5\.0 GB"):
        agents.occupancy(road, lambda state: state + 1, start=0)


def test_discount_near_one_causes_no_false_ties():
    matrices, rewards, _ = make_rooms(0, 1600)
    rewards[:, 1:], rewards[:, 0] = 1 + rewards[:, :1], 0.99 + rewards[:, 0]
    matrices[0] = matrices[1]
    solution = agents.solve(agents.MDP.from_arrays(matrices, rewards), 1 - 1e-8)
    assert not solution.optimal_actions[:, 0].any()


def test_slightly_worse_cycle_does_not_tie_beside_a_huge_penalty():
    def make_transition(state, reward):
        return [(1, state, reward, False)]

    # State 1 incurs the penalty once to reach the best cycle; states 3 and 4 avoid it.
    table = [
        [make_transition(0, 1), make_transition(2, 0)],
        [make_transition(1, 0.99), make_transition(0, -1e10)],
        [make_transition(1, 0), make_transition(3, -1e10)],
        [make_transition(1, 0), make_transition(0, 0)],
        [make_transition(1, 5), make_transition(0, 0)],
    ]
    result = agents.average_reward(table)
    assert result.gain == pytest.approx(1)
    assert result.policy[3:].tolist() == [1, 1]
