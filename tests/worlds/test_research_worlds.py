"""Known answers for the worlds from papers on exploration and control."""

from collections import Counter
from itertools import combinations

import gymnasium as gym
import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.stats import binom, chisquare, kstest

import agents
from tests.env.common import mean, sweep


def compute_optimal_gain(P):
    """Solve the linear program over stationary state-action frequencies."""
    pairs = [(state, entries) for state, row in P.items() for entries in row.values() if entries]
    balance, rewards = np.zeros((len(P), len(pairs))), np.zeros(len(pairs))
    for pair, (state, entries) in enumerate(pairs):
        balance[state, pair] = -1
        for probability, target, reward, _ in entries:
            balance[target, pair] += probability
            rewards[pair] += probability * reward
    return -linprog(-rewards, A_eq=[*balance, np.ones(len(pairs))], b_eq=[0] * len(P) + [1]).fun


@pytest.mark.parametrize(
    ("env_id", "options", "gain"),
    [
        ("RiverSwim-v0", {}, 7203 / 16805),
        ("RiverSwim-v0", {"n_states": 2, "right_reward": 10}, 10 * 0.6),
        ("RiverSwim-v0", {"left_reward": 0.5}, 0.5),
        ("AccessControl-v0", {}, 2.74764194),
        ("AccessControl-v0", {"n_servers": 1, "p_free": 1}, 15 / 4),
        ("AccessControl-v0", {"n_servers": 1, "priorities": [6], "p_free": 0.5}, 3),
        ("Inventory-v0", {}, 2.20454545),
        # One unit is sold each month. Ordering two at a time costs 4 + 2 × 2, and 2 + 1 to hold.
        ("Inventory-v0", {"capacity": 2, "demand": [0, 1], "price": 10}, (20 - 8 - 3) / 2),
    ],
)
def test_optimal_gain_matches_known_value(env_id, options, gain):
    assert compute_optimal_gain(gym.make(env_id, **options).unwrapped.P) == pytest.approx(
        gain, abs=1e-6
    )


def test_inventory_matches_putermans_three_month_values():
    values = sweep(gym.make("Inventory-v0").unwrapped.P, 1, sweeps=3)
    assert values == pytest.approx([4.1875, 8.0625, 12.125, 14.1875])


def test_inventory_reward_counts_units_sold():
    P = gym.make("Inventory-v0", fixed_cost=1, unit_cost=0.5, holding_cost=0.25).unwrapped.P
    assert P[0][1] == [(0.25, 1, -1.75, False), (0.5, 0, 6.25, False), (0.25, 0, 6.25, False)]
    assert [bool(entries) for entries in P[2].values()] == [True, True, False, False]


def test_busy_servers_become_free_independently():
    env = gym.make("AccessControl-v0", n_servers=30, priorities=(5, 1), p_free=0.2).unwrapped
    probabilities, targets, rewards, _ = np.transpose(
        env.P[2 * 7][1]
    )  # 7 are free, and 5 is offered.
    assert targets.tolist() == list(range(2 * 6, 2 * 31))
    np.testing.assert_allclose(probabilities, binom.pmf(targets // 2 - 6, 24, 0.2) / 2)
    assert set(rewards) == {5}
    assert env.P[0][1] == []
    assert env.reset(seed=0)[0] // 2 == 30


@pytest.mark.parametrize("size", [1, 2, 10])
@pytest.mark.parametrize("deterministic", [True, False])
def test_deep_sea_optimal_value_matches_closed_form(size, deterministic):
    env = gym.make("DeepSea-v0", size=size, deterministic=deterministic)
    success_probability = 1 if deterministic else (1 - 1 / size) ** (size - 1)
    # After a failed move, the optimal policy incurs no further move cost.
    cost_fraction = (
        sum(1 if deterministic else (1 - 1 / size) ** step for step in range(size)) / size
    )
    assert sweep(env.unwrapped.P, 1)[0] == pytest.approx(success_probability - 0.01 * cost_fraction)
    assert agents.assess(env, agents.solve(env)).success_probability == pytest.approx(
        success_probability
    )


def test_deep_sea_has_one_rewarding_action_sequence():
    env = gym.make("DeepSea-v0", size=6, mapping_seed=3, move_cost=0)
    assert sweep(env.unwrapped.P, 1, mean)[0] == 2**-6
    rightward = np.random.RandomState(3).binomial(1, 0.5, (6, 6)).diagonal().tolist()
    env.reset(seed=0)
    assert [env.step(action)[1:3] for action in rightward] == [(0, False)] * 5 + [(1, True)]
    unrandomized = gym.make("DeepSea-v0", size=6, randomize_actions=False).unwrapped
    assert [unrandomized.P[2 * 7 + 1][action][0][1] for action in (0, 1)] == [3 * 7, 3 * 7 + 2]


def test_four_rooms_layout_and_dynamics():
    env = gym.make("FourRoomsGrid-v0").unwrapped
    assert (env.desc != b"#").sum() == 104
    assert (env.reset(seed=0)[0], env.goal_states) == (13 + 1, (7 * 13 + 9,))
    probabilities = {target - 28: probability for probability, target, _, _ in env.P[28][1]}
    assert probabilities == pytest.approx({1: 2 / 3, -1: 1 / 9, 13: 1 / 9, -13: 1 / 9})
    # The shortest path crosses the north hallway, and takes 14 steps.
    deterministic = gym.make("FourRoomsGrid-v0", success_rate=1).unwrapped
    assert sweep(deterministic.P, 0.9)[14] == pytest.approx(0.9**13)
    random_start = gym.make("FourRoomsGrid-v0", start=None, goal=(9, 9)).unwrapped
    assert np.count_nonzero(random_start.initial_state_distrib) == 103
    assert random_start.goal_states == (9 * 13 + 9,)


def test_a_garnet_is_uniformly_random():
    P = gym.make("Garnet-v0", n_states=6, n_actions=500, reward_rate=0.3).unwrapped.P
    rows = np.array([entries for row in P.values() for entries in row.values()])
    subsets = Counter(map(tuple, rows[..., 1].tolist()))
    assert set(subsets) == set(combinations(range(6), 3))
    assert chisquare(list(subsets.values())).pvalue > 0.001
    assert kstest(rows[:, 0, 0], "beta", (1, 2)).pvalue > 0.001  # A marginal of Dirichlet(1, 1, 1).
    rewards = rows[:, 0, 2]
    assert (rewards > 0).mean() == pytest.approx(0.3, abs=0.03)
    assert kstest(rewards[rewards > 0], "uniform").pvalue > 0.001


@pytest.mark.parametrize("branching", [1, 8])
def test_garnet_is_determined_by_its_seed(branching):
    first, again, other = (
        gym.make("Garnet-v0", n_states=8, branching=branching, seed=seed).unwrapped.P
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert len({entry[1] for entry in first[0][0]}) == branching


def test_forest_options_set_its_table():
    P = gym.make("Forest-v0", p_fire=0.25, wait_reward=7, cut_reward=5).unwrapped.P
    assert P[2] == {0: [(0.25, 0, 7, False), (0.75, 2, 7, False)], 1: [(1, 0, 5, False)]}
