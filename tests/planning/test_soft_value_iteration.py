"""`soft_value_iteration` against 60-digit arithmetic and closed-form answers."""

import math

import gymnasium as gym
import numpy as np
import pytest
from scipy import special

import agents
import gridworlds  # noqa: F401
from agents.solvers.soft import sweeps
from tests.planning.awkward import KINDS, compute_soft_values, tables


def approximate(expected):
    return pytest.approx(expected, rel=1e-8, abs=1e-8)


def make_transition(state, reward=0.0, terminated=False):
    return [(1.0, state, reward, terminated)]


@pytest.mark.parametrize("temperature", [1e-6, 0.1, 1e3])
@pytest.mark.parametrize(("gamma", "horizon"), [(0.9, None), (0.999999, None), (1, 6)])
def test_values_are_within_their_bound_in_every_state(temperature, gamma, horizon):
    for P in (P for kind in KINDS for P in tables(kind, range(5))):
        solution = agents.soft_value_iteration(P, temperature, gamma, horizon)
        values, expected = (
            solution.values[0] if horizon else solution.values,
            compute_soft_values(P, temperature, gamma, horizon),
        )
        assert values == approximate(expected)
        assert np.abs(values - expected).max() <= solution.error_bound
        available = agents.MDP.from_table(P).available
        assert not solution.policy[..., ~available].any()
        assert np.isneginf(solution.q[..., ~available]).all()
        assert solution.policy.sum(axis=-1)[..., available.any(axis=1)] == pytest.approx(
            1, abs=1e-14
        )


@pytest.mark.parametrize("temperature", [1e-6, 0.1, 1e3])
def test_sweeps_converge_without_policy_iteration(temperature, monkeypatch):
    monkeypatch.setattr(sweeps, "SWEEPS_PER_WIDTH", 1000)
    for P in tables("dense", range(6)):
        solution = agents.soft_value_iteration(P, temperature, 0.8)
        expected = compute_soft_values(P, temperature, 0.8)
        assert solution.finished_by == "soft_value_iteration"
        assert (
            np.abs(solution.values - expected).max()
            <= solution.error_bound
            <= 1e-8 * max(1, *abs(expected))
        )


@pytest.mark.parametrize("horizon", [None, 30])
def test_lake_matches_arrays_with_terminal_states(horizon):
    env, terminal_states = gym.make("FrozenLake-v1"), [5, 7, 11, 12, 15]
    solution = agents.soft_value_iteration(env, temperature=0.01, horizon=horizon)
    arrays = agents.MDP.from_env(env).to_arrays()
    mdp = agents.MDP.from_arrays(*arrays, terminal_states=[*terminal_states, 16])
    from_arrays = agents.soft_value_iteration(mdp, 0.01, 0.99, horizon)
    assert from_arrays.values[..., :16] == approximate(solution.values)
    assert not solution.values[..., terminal_states].any()
    assert "temperature=0.01 and gamma=0.99" in repr(solution)
    if horizon is None:
        assert solution.values[0] == pytest.approx(0.598924, abs=5e-7)


@pytest.mark.parametrize("reward", [0, 1e-12])
def test_absorbing_state_earns_entropy(reward):
    P = [
        [make_transition(1), make_transition(2)],
        [make_transition(1, reward)] * 2,
        [make_transition(2, 0.1)] * 2,
    ]
    finite = agents.soft_value_iteration(P, gamma=1, horizon=10)
    assert finite.policy[0, 0, 0] == approximate(1 / (1 + math.exp(0.9)))
    assert agents.soft_value_iteration(P, gamma=0.5).values[1] == approximate(2 * math.log(2))


def test_absorbing_state_is_terminal_without_discount_or_horizon():
    P = [[make_transition(1, -1), make_transition(1, -1)], [make_transition(1), make_transition(1)]]
    assert agents.soft_value_iteration(P, gamma=1).values == approximate([math.log(2) - 1, 0])


@pytest.mark.parametrize(("gamma", "horizon"), [(0.9, None), (1, 5)])
def test_values_and_occupancy_are_continuous_in_the_rewards(gamma, horizon):
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.ones(5), (5, 2))
    transitions[1], transitions[2] = np.eye(5)[1], 0
    models = [
        agents.MDP.from_arrays(transitions, np.zeros(5), "sas", terminal_states=[3]),
        agents.MDP.from_table([[make_transition(0, 0, True)] * 2]),
        *(agents.MDP.from_env(gym.make(name)) for name in ("BookGrid-v0", "FrozenLake-v1")),
    ]
    for mdp in models:
        perturbed = mdp.with_rewards(mdp.rewards + 1e-12 * rng.normal(size=mdp.rewards.shape))
        results = []
        for model in (mdp, perturbed):
            soft = agents.soft_value_iteration(model, 1, gamma, horizon)
            visits = agents.occupancy(model, soft, gamma, start=0)
            results.append(np.concatenate([soft.values, soft.policy, visits], axis=None))
        assert results[0] == pytest.approx(results[1], abs=1e-7)


@pytest.mark.parametrize("temperature", [1e-6, 1, 1e3])
def test_the_policy_is_the_softmax_of_q(temperature):
    gap = temperature * math.log(3)
    P = [
        [make_transition(1, 2), make_transition(1, 2 + gap), []],
        [make_transition(1, 1), make_transition(1, 1), make_transition(2, -1e10)],
        [[], [], []],
    ]
    solution = agents.soft_value_iteration(P, temperature, 0.5)
    next_value = 2 * (1 + temperature * math.log(2))
    assert solution.values == approximate(
        [2 + next_value / 2 + temperature * math.log(4), next_value, 0]
    )
    assert solution.policy == pytest.approx(np.array([[0.25, 0.75, 0], [0.5, 0.5, 0], [0, 0, 0]]))


def test_exit_state_earns_no_entropy():
    solution = agents.soft_value_iteration(gym.make("BookGrid-v0"), 10)
    assert {1.0, -1.0} <= set(solution.values)


def test_policy_attains_the_soft_values():
    mdp = agents.MDP.from_env(gym.make("Garnet-v0"))
    solution = agents.soft_value_iteration(mdp, 0.3)
    with_entropy = mdp.with_rewards(mdp.rewards - 0.3 * np.log(solution.policy))
    assert agents.policy_evaluation(with_entropy, solution) == approximate(solution.values)


@pytest.mark.parametrize("temperature", [1e-6, 1e-2, 1e3])
def test_a_large_lake_satisfies_the_soft_bellman_equation(temperature):
    env = gym.make("FrozenLakeRandom-v0", size=101, reward_schedule=(1, -1, -0.01))
    solution, cells = agents.soft_value_iteration(env, temperature, 0.9), env.unwrapped.desc.ravel()
    backed_up = temperature * special.logsumexp(solution.q / temperature, axis=1)
    assert solution.values == approximate(np.where(np.isin(cells, [b"H", b"G"]), 0, backed_up))


def test_undiscounted_value_is_the_log_sum_over_paths():
    # Waiting n times and then leaving has return 3 − n, so the sum is e³ / (1 − 1/e).
    P = [
        [make_transition(0, -1), make_transition(1, 3, True), make_transition(2, 9)],
        [[], [], []],
        [make_transition(2, -2)] * 3,
    ]
    solution = agents.soft_value_iteration(P, temperature=1)
    assert solution.values[:2] == approximate([3 - math.log(1 - 1 / math.e), 0])
    assert solution.values[2] == -math.inf
    assert solution.policy[0] == approximate([1 / math.e, 1 - 1 / math.e, 0])


@pytest.mark.parametrize(
    ("P", "error", "cause"),
    [
        (
            [[make_transition(0, 1), make_transition(1, 0, True)], [[], []]],
            agents.UnboundedError,
            "positive total reward",
        ),
        (
            [[make_transition(0, 0), make_transition(1, -5, True)], [[], []]],
            agents.UnboundedError,
            "has no cost",
        ),
        (
            [[make_transition(1, -0.69)] * 2, [make_transition(0, -0.69)] * 2],
            agents.UnboundedError,
            "more entropy",
        ),
        ([[make_transition(1)], [make_transition(0)]], agents.ConvergenceError, "cancel"),
    ],
)
def test_undiscounted_cycle_with_nonnegative_gain_raises(P, error, cause):
    with pytest.raises(error, match=cause):
        agents.soft_value_iteration(P, temperature=1)


def test_cycle_with_negative_total_is_accepted():
    P = [
        [make_transition(1, 1), make_transition(1, 1)],
        [make_transition(0, -1.7), make_transition(2, 0, True)],
        [[], []],
    ]
    assert agents.soft_value_iteration(P, 1).values == approximate(compute_soft_values(P, 1, 1))


@pytest.mark.parametrize("temperature", [0, -1, math.nan, math.inf, "1", True])
def test_invalid_temperature_raises(temperature):
    with pytest.raises(ValueError, match="temperature"):
        agents.soft_value_iteration([[make_transition(0)]], temperature)


def test_oversized_result_raises():
    with pytest.raises(ValueError, match="GB"):
        agents.soft_value_iteration(gym.make("FrozenLake-v1"), horizon=10**7)
