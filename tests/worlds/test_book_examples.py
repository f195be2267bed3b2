"""Sutton and Barto's walks, maximization bias and exercise on Jack's car rental."""

import gymnasium as gym
import numpy as np
import pytest

import agents


def simulate_left_fractions(draw, n_bets, double, runs=2000):
    """Return the fraction of runs that go left in each episode, with the book's α = ε = 0.1."""
    generator = np.random.default_rng(0)
    run = np.arange(runs)
    a, b = np.zeros((1 + double, runs, 2)), np.zeros((1 + double, runs, n_bets))

    def select_greedy(q):
        return (q + 1e-12 * generator.random(q.shape)).argmax(axis=1)

    def select_epsilon_greedy(q):
        exploring = generator.random(runs) < 0.1
        return np.where(
            exploring, generator.integers(q.shape[2], size=runs), select_greedy(q.sum(axis=0))
        )

    fractions = []
    for _ in range(300):
        left = select_epsilon_greedy(a) == 0
        fractions.append(left.mean())
        one, other = generator.integers(1 + double, size=(2, runs))
        future = b[double - one, run, select_greedy(b[one, run])]
        a[one, run, 0] += 0.1 * left * (future - a[one, run, 0])
        bet = select_epsilon_greedy(b)
        b[other, run, bet] += 0.1 * left * (draw(generator, runs) - b[other, run, bet])
    return np.array(fractions)


@pytest.mark.parametrize(("double", "peak", "last"), [(0, 0.95, 0.12), (1, 0.5, 0.07)])
def test_discretized_reward_reproduces_figure_6_5(double, peak, last):
    P = gym.make("MaximizationBias-v0").unwrapped.P
    bets = [entries for entries in P[1].values() if entries]
    probabilities, _, rewards, _ = zip(*bets[0], strict=True)
    tabulated = simulate_left_fractions(
        lambda rng, n: rng.choice(rewards, n, p=probabilities), len(bets), double
    )
    normal = simulate_left_fractions(lambda rng, n: rng.normal(-0.1, 1, n), 10, double)
    assert abs(tabulated - normal).reshape(-1, 10).mean(axis=1).max() < 0.04
    assert (tabulated.max(), tabulated[-20:].mean()) == pytest.approx((peak, last), abs=0.03)


@pytest.mark.parametrize(("mean", "std"), [(-0.1, 1), (2, 0.5), (-1, 0)])
def test_bet_rewards_have_the_exact_mean_and_std(mean, std):
    env = gym.make("MaximizationBias-v0", n_bets=3, mean=mean, std=std)
    P = env.unwrapped.P
    assert [P[0][0], P[0][1]] == [[(1.0, 1, 0.0, False)], [(1.0, 2, 0.0, True)]]
    assert [action for action, entries in P[1].items() if entries] == [2, 3, 4]
    probabilities, _, rewards, terminated = np.transpose(P[1][4])
    assert terminated.all()
    assert (probabilities @ rewards, probabilities @ (rewards - mean) ** 2) == pytest.approx(
        (mean, std**2)
    )
    assert agents.solve(env).values == pytest.approx([max(mean, 0), mean, 0])


def test_19_state_walk_values_are_linear():
    values = agents.solve(gym.make("RandomWalk19-v0")).values
    assert values == pytest.approx([0, *np.arange(-9, 10) / 10, 0], abs=1e-7)


@pytest.mark.parametrize(
    ("env_id", "options", "action"),
    [
        ("RandomWalk-v0", {"n_states": 150}, 1),
        ("BanditWalk-v0", {"n_states": 4001}, 0),
        ("SlipperyWalkFive-v0", {"p_stay": 0.9999, "p_backward": 0}, 1),
        ("GamblersProblem-v0", {"p_heads": 0.5}, 1),
    ],
)
def test_options_that_lengthen_episodes_do_not_truncate_them(env_id, options, action):
    env = gym.make(env_id, **options)
    assert env.env.P is env.unwrapped.P
    env.reset(seed=2, options={"start": len(env.unwrapped.P) // 2})
    step_count, terminated = 0, False
    while not terminated:
        _, _, terminated, truncated, _ = env.step(action)
        step_count += 1
        assert not truncated
    assert step_count > 1000


def test_long_walk_is_assessed_without_truncation():
    env = gym.make("RandomWalk-v0", n_states=999)
    assert env.spec.max_episode_steps is None
    assert agents.assess(env, [1] * 1001).expected_steps == pytest.approx(500**2)


def test_exercise_4_7_changes_only_the_costs():
    original = gym.make("JacksCarRental-v0").unwrapped.P
    exercise = gym.make("JacksCarRental-v0", free_moves=1, parking_cost=4).unwrapped.P
    # The cars at each site, the cars moved to site 2, and what the exercise adds to the reward.
    for cars1, cars2, moved, added in [
        (10, 10, 0, 0),
        (11, 10, 0, -4),
        (11, 9, 1, 2),
        (11, 10, 1, 2 - 4),
        (20, 8, 3, 2 - 8),
        (5, 12, -2, 0),
        (10, 12, -1, -8),
    ]:
        before, after = (np.array(P[21 * cars1 + cars2][moved + 5]) for P in (original, exercise))
        np.testing.assert_allclose(after, np.add(before, [0, 0, added, 0]), atol=1e-12)
