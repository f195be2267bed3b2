"""`average_reward` against exact fractions, linear programs and published gains."""

import math
import pickle

import gymnasium as gym
import numpy as np
import pytest
from scipy import optimize, sparse

import agents
import gridworlds  # noqa: F401
from agents.solvers.average_reward.high_precision import (
    compute_bias_in_decimals,
    compute_gain_in_decimals,
)
from tests.planning.awkward import (
    KINDS,
    compute_gain_and_bias,
    compute_optimal_gain_and_bias,
    make_absorbing,
    tables,
)


def approximate(expected):
    return pytest.approx(expected, rel=1e-8, abs=1e-8)


def make_transition(state, reward=0.0):
    return [(1.0, state, reward, False)]


def make_queue(size, arrival=0.3, services=(0.2, 0.3, 0.45), order=None):
    """Faster service costs more, and so does each waiting job."""
    order = np.arange(size) if order is None else order
    matrices = []
    for service in services:
        up, down = np.full(size - 1, arrival), np.full(size - 1, service)
        stay = 1 - np.append(up, 0) - np.append(0, down)
        matrix = sparse.diags_array([down, stay, up], offsets=[-1, 0, 1], format="csr")
        matrices.append(matrix[order][:, order])
    return matrices, -0.1 * order[:, None] - np.array([0, 2, 8])


def make_random_arrays(size, seed, blocks=1, shift=0):
    """Each block of states leads to the one `shift` further on."""
    random, rows = np.random.default_rng(seed), np.arange(size).repeat(3)
    width = size // blocks
    base = (rows // width + shift) % blocks * width
    matrices = [
        sparse.csr_array(
            (
                random.dirichlet(np.ones(3), size).ravel(),
                (rows, base + random.integers(width, size=len(rows))),
            ),
            (size, size),
        )
        for _ in range(3)
    ]
    return matrices, random.random((size, 3))


def solve_linear_program(matrices, rewards):
    """Puterman, section 9.3: the least g with g ≥ Pg and g + h ≥ r + Ph."""
    size = len(rewards)
    eye = sparse.eye_array(size)
    rows = [row for p in matrices for row in ([p - eye, None], [-eye, p - eye])]
    limits = np.concatenate([part for r in rewards.T for part in (0 * r, -r)])
    costs = np.repeat([1.0, 0.0], size)
    return optimize.linprog(costs, sparse.block_array(rows), limits, bounds=(None, None)).x[:size]


@pytest.mark.parametrize("kind", KINDS)
def test_gain_and_bias_match_brute_force(kind):
    for P in tables(kind, range(20, 35)):
        result = agents.average_reward(P)
        best_gain, best_bias = compute_optimal_gain_and_bias(P)
        gain, bias = compute_gain_and_bias(P, result.policy)
        assert result.gain == approximate(best_gain)
        assert gain == approximate(best_gain)
        assert result.bias == approximate(bias)
        assert bias == approximate(best_bias)
        assert np.abs([result.gain - best_gain, gain - best_gain]).max() <= result.error_bound
        assert np.abs(result.bias - bias).max() <= result.bias_error_bound


@pytest.mark.parametrize("kind", KINDS)
def test_given_policy_matches_exact_gain_and_bias(kind):
    for P in tables(kind, range(15)):
        last = [max((a for a, outcomes in enumerate(row) if outcomes), default=0) for row in P]
        result, (gain, bias) = agents.average_reward(P, last), compute_gain_and_bias(P, last)
        assert list(result.policy) == last
        assert result.gain == approximate(gain)
        assert result.bias == approximate(bias)


@pytest.mark.parametrize("kind", ["ending", "ties"])
def test_terminated_flags_match_absorbing_states(kind):
    for P in tables(kind, range(12)):
        flagged, absorbed = agents.average_reward(P), agents.average_reward(make_absorbing(P))
        assert absorbed.gain == approximate([*flagged.gain, 0])
        assert absorbed.bias == approximate([*flagged.bias, 0])


@pytest.mark.parametrize(
    "arrays",
    [
        make_queue(30),
        make_queue(300, arrival=0.5),
        make_queue(200, order=np.random.default_rng(0).permutation(200)),
        make_random_arrays(60, 0),
        make_random_arrays(300, 1),
        make_random_arrays(180, 2, blocks=3, shift=1),
        make_random_arrays(180, 3, blocks=3),
    ],
    ids=["queue", "overloaded", "shuffled", "dense", "sparse", "period 3", "three classes"],
)
def test_larger_models_match_a_linear_program(arrays):
    mdp = agents.MDP.from_arrays(*arrays)
    result = agents.average_reward(mdp)
    assert result.gain == pytest.approx(solve_linear_program(*arrays), rel=1e-6)
    assert agents.average_reward(mdp, result.policy).gain == approximate(result.gain)
    assert result.q.max(axis=1) == pytest.approx(result.bias, rel=1e-8, abs=1e-7)


@pytest.mark.parametrize(
    ("name", "options", "gain"),
    [
        ("RiverSwim-v0", {}, 7203 / 16805),
        ("RiverSwim-v0", {"n_states": 2000}, 3 / 7),
        ("AccessControl-v0", {}, 2.74764194),
        ("Inventory-v0", {}, 2.20454545),
        ("Forest-v0", {}, 3.24),
    ],
)
def test_known_gains(name, options, gain):
    assert agents.average_reward(gym.make(name, **options)).gain == approximate(gain)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "GamblersProblem-v0"])
def test_episodic_bias_is_the_optimal_total_reward(name):
    result = agents.average_reward(gym.make(name))
    assert not result.gain.any()
    assert result.bias == approximate(agents.solve(gym.make(name), gamma=1).values)


def test_stochastic_policy():
    P = [
        [make_transition(0, 1), make_transition(1, 0)],
        [make_transition(1, 4), make_transition(0, 0)],
    ]
    result = agents.average_reward(P, np.array([[0.75, 0.25], [0.5, 0.5]]))
    # The states are visited in the ratio 2:1, and their rewards are 3/4 and 2.
    assert result.gain == approximate(7 / 6)
    assert result.bias == approximate([-5 / 9, 10 / 9])


@pytest.mark.parametrize("exit_probability", [1e-6, 1e-12, 1e-30])
def test_states_with_small_exit_probabilities(exit_probability):
    P = [
        [[(1 - exit_probability, 0, 1.0, False), (exit_probability, 1, 1.0, False)]],
        [[(1 - 3 * exit_probability, 1, 5.0, False), (3 * exit_probability, 0, 5.0, False)]],
    ]
    result = agents.average_reward(P)
    assert result.gain == approximate(2)
    assert result.bias == approximate(np.array([-1, 3]) / (4 * exit_probability))


def test_rare_termination_outweighs_any_transient_reward():
    risky = [(1 - 1e-13, 1, 5.0, False), (1e-13, 0, 5.0, True)]
    result = agents.average_reward([[risky, make_transition(0, 1)], [make_transition(0, 5), []]])
    assert result.gain == approximate(1)
    assert result.policy[0] == 1


@pytest.mark.parametrize("penalty", [-1e10, -1e90])
def test_huge_penalty_does_not_reduce_gain_accuracy(penalty):
    matrices, rewards = make_queue(200)
    plain = agents.average_reward(agents.MDP.from_arrays(matrices, rewards))
    P = [
        [[(p, t, r, False) for t, p in enumerate(m[[s]].toarray()[0]) if p] for m, r in pairs]
        for s, pairs in enumerate(zip(matrices, row, strict=True) for row in rewards)
    ]
    P = [[*row, make_transition(200, 100)] for row in P] + [[make_transition(0, penalty)] * 4]
    result = agents.average_reward(P)
    assert result.gain == approximate(plain.gain[0])
    assert result.bias[:200] == approximate(plain.bias)


def test_component_with_many_exits():
    ring = [[make_transition((s + 1) % 40), make_transition(40 + s)] for s in range(40)]
    loop_rewards = np.random.default_rng(0).permutation(40)
    result = agents.average_reward(
        ring + [[make_transition(40 + s, loop_rewards[s])] * 2 for s in range(40)]
    )
    assert result.gain == approximate([39] * 40 + list(loop_rewards))
    assert np.flatnonzero(result.policy[:40]) == [loop_rewards.argmax()]


def make_double_well(size):
    """Each half drifts to its own end, so that crossing takes about 7^(size / 2) steps."""

    def make_row(s):
        down = 0.875 if s < size // 2 else 0.125
        return [[(down, max(s - 1, 0), s, False), (1 - down, min(s + 1, size - 1), s, False)]]

    return [make_row(s) for s in range(size)]


def test_double_well_beyond_float_precision():
    result = agents.average_reward(make_double_well(60))
    assert result.gain == approximate(29.5)
    assert result.bias == approximate(-result.bias[::-1])
    assert result.bias[-1] > 7.0**30
    with pytest.raises(agents.ConvergenceError, match="mixes too slowly"):
        agents.average_reward(make_double_well(3000))


@pytest.mark.parametrize("kind", KINDS)
def test_decimal_fallback_is_exact(kind):
    for P in tables(kind, range(8, 16)):
        mdp, (gain, bias) = agents.MDP.from_table(P), compute_optimal_gain_and_bias(P)
        result = compute_gain_in_decimals(mdp)
        assert result.values == pytest.approx(gain, rel=1e-15, abs=1e-20)
        assert compute_bias_in_decimals(mdp.build_policy_chain(result.policy))[0] == pytest.approx(
            bias, rel=1e-15, abs=1e-20
        )


def test_gain_is_returned_if_the_bias_cannot_be_certified():
    policy = np.arange(2000).clip(max=1)  # Returning to state 0 takes 7^2000 steps.
    result = agents.average_reward(gym.make("RiverSwim-v0", n_states=2000), policy)
    assert result.gain == approximate(0.005)
    assert "the bias is unknown" in repr(result)
    with pytest.raises(agents.ConvergenceError, match="cannot prove the bias"):
        _ = result.bias


def test_result_shares_no_arrays_and_has_a_repr():
    result = agents.average_reward(gym.make("Forest-v0"))
    result.policy[:], result.gain[:], result.bias[:] = 1, 0, 0
    assert pickle.loads(pickle.dumps(result)).bias == approximate(
        agents.average_reward(gym.make("Forest-v0")).bias
    )
    assert "no discount" in repr(result)


def test_invalid_arguments_raise():
    env = gym.make("FrozenLake-v1")
    with pytest.raises(ValueError, match="time step"):
        agents.average_reward(env, agents.backward_induction(env, 5))
    with pytest.raises(ValueError, match="tol"):
        agents.average_reward(env, tol=math.nan)
