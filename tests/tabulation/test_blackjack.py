"""Blackjack's model against the published returns and against Gymnasium's own game."""

import gymnasium as gym
import pytest
from gymnasium.wrappers import NormalizeReward, TransformReward

import agents
from gridworlds import tabulate


def compute_optimal_return(env):
    return agents.solve(env).values @ env.get_wrapper_attr("initial_state_distrib")


@pytest.mark.parametrize(("sab", "expected"), [(True, -0.0431131054), (False, -0.0465559771)])
def test_optimal_return(sab, expected):
    for env in (
        tabulate(gym.make("Blackjack-v1", sab=sab)),
        gym.make("BlackjackClassic-v0", sab=sab),
    ):
        assert compute_optimal_return(env) == pytest.approx(expected, abs=1e-9)


def test_a_natural_that_wins_gives_half_more():
    plain, with_bonus = (
        tabulate(gym.make("Blackjack-v1", sab=False, natural=n)) for n in (False, True)
    )
    gain = compute_optimal_return(with_bonus) - compute_optimal_return(plain)
    # A natural is dealt with probability 8/169, and is worth its probability of winning.
    values, start = agents.solve(plain).values, plain.initial_state_distrib
    naturals = [state for state, name in enumerate(plain.state_names) if len(name) == 1]
    assert start[naturals].sum() == pytest.approx(8 / 169)
    assert gain == pytest.approx(values[naturals] @ start[naturals] / 2)


@pytest.mark.slow
@pytest.mark.parametrize("natural", [False, True])
@pytest.mark.parametrize("sab", [False, True])
def test_real_game_follows_the_model(sab, natural):
    env = tabulate(gym.make("Blackjack-v1", sab=sab, natural=natural))
    agents.check_model(env, seed=0, steps=400)


def test_an_agent_of_gymnasiums_game_is_evaluated_exactly():
    env = tabulate(gym.make("Blackjack-v1"))
    solution = agents.solve(env)
    assert solution((12, 2, 0)) == 1
    assert solution((12, 4, 0)) == 0
    assessment = agents.assess(env.with_real_observations(), lambda hand: solution(hand))
    assert assessment.expected_return == pytest.approx(-0.0431131054)
    cautious = agents.assess(env.with_real_observations(), lambda hand: int(hand[0] < 20))
    sampled = agents.rollout(gym.make("Blackjack-v1"), lambda hand: int(hand[0] < 20), 1000, seed=0)
    assert sampled.expected_return.low < cautious.expected_return < sampled.expected_return.high


def test_a_start_that_the_real_game_would_ignore_is_rejected():
    with pytest.raises(ValueError, match="cannot be reset to a given state"):
        tabulate(gym.make("Blackjack-v1")).reset(options={"start": 3})


def test_wrappers_are_followed_or_rejected():
    doubled = tabulate(TransformReward(gym.make("Blackjack-v1"), lambda reward: 2 * reward))
    assert compute_optimal_return(doubled) == pytest.approx(2 * -0.0431131054)
    agents.check_model(doubled, seed=0, steps=300)
    with pytest.raises(ValueError, match="NormalizeReward"):
        tabulate(NormalizeReward(gym.make("Blackjack-v1")))


def test_step_wrapper_is_followed_around_classic_game():
    class Doubling(gym.Wrapper):
        def step(self, action):
            observation, reward, *rest = self.env.step(action)
            return observation, 2 * reward, *rest

    with pytest.raises(ValueError, match="BlackjackClassic-v0"):
        tabulate(Doubling(gym.make("Blackjack-v1")))
    game = gym.make("BlackjackClassic-v0")
    start = game.reset(seed=0)[0]
    values = agents.solve(tabulate(Doubling(game), seed=0)).values
    assert values[start] == pytest.approx(2 * agents.solve(game).values[start])
