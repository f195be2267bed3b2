"""n-step methods, Q(λ), importance sampling and Dyna-Q+, against plain-Python references."""

import math

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import agents
from tests.learning.envs import LoggingWrapper, ScriptedEnv, make_custom_env, make_uniform_policy

GAMMA, ALPHA = 0.9, 0.3


def make_logged_lake():
    return LoggingWrapper(gym.make("FrozenLakeShaped-v0", max_episode_steps=10_000))


def split_episodes(env, learned):
    ends = learned.curves.steps.cumsum()
    return [env.log[end - n : end] for n, end in zip(learned.curves.steps, ends, strict=True)]


@pytest.mark.parametrize("n", [2, 5, 1000])
@pytest.mark.parametrize("is_control", [False, True])
def test_n_step_updates_match_the_forward_view(is_control, n):
    env, options = make_logged_lake(), {"gamma": GAMMA, "seed": 0, "alpha": ALPHA, "n_steps": n}
    if is_control:
        learned = agents.sarsa(env, 20, epsilon=0.5, **options)
    else:
        learned = agents.td_prediction(env, np.full((16, 4), 0.25), 20, **options)
    expected = np.zeros((16, 4) if is_control else 16)
    for steps in split_episodes(env, learned):
        keys = [step[:2] if is_control else step[0] for step in steps]
        for t, key in enumerate(keys):
            target = sum(GAMMA**k * step[2] for k, step in enumerate(steps[t : t + n]))
            if t + n < len(steps):
                target += GAMMA**n * expected[keys[t + n]]
            expected[key] += ALPHA * (target - expected[key])
    assert (learned.q if is_control else learned.values) == approx(expected)


def test_n_step_return_bootstraps_through_truncation():
    env = ScriptedEnv([(1, 1.0), (2, 2.0)], truncates=True)
    learned = agents.td_prediction(env, [0] * 4, 1, 0.5, n_steps=3, alpha=1, initial_q=8)
    assert learned.values[:2].tolist() == [1 + 0.5 * 2 + 0.25 * 8, 2 + 0.5 * 8]


@pytest.mark.parametrize("accumulating", [False, True])
def test_watkins_traces_match_dense_traces(accumulating):
    env, options = (
        make_logged_lake(),
        {"alpha": ALPHA, "epsilon": 0.3, "accumulating": accumulating},
    )
    learned = agents.q_learning(env, 30, GAMMA, 0, trace=0.8, **options)
    q, z, cut_count = np.zeros((16, 4)), np.zeros((16, 4)), 0
    for (s, a, r, next_s, ended), following in zip(env.log, [*env.log[1:], None], strict=True):
        is_cut = ended or q[next_s, following[1]] < q[next_s].max()
        z[s, a] = 1 + z[s, a] * accumulating
        q += ALPHA * (r + (0 if ended else GAMMA * q[next_s].max()) - q[s, a]) * z
        z *= 0 if is_cut else GAMMA * 0.8
        cut_count += is_cut and not ended
    assert cut_count > 10
    assert learned.q == approx(q, abs=1e-10)


@pytest.mark.parametrize("first_visit", [False, True])
@pytest.mark.parametrize("kind", ["ordinary", "weighted"])
def test_importance_sampling_matches_its_definition(kind, first_visit):
    rng, env = np.random.default_rng(0), make_logged_lake()
    target, behavior = rng.dirichlet([1] * 4, 16), rng.dirichlet([9] * 4, 16)
    target[0] = 0, 0.5, 0.5, 0
    options = {"importance_sampling": kind, "first_visit": first_visit}
    learned = agents.monte_carlo_prediction(
        env, target, 60, GAMMA, 0, behavior_policy=behavior, **options
    )
    sums, weights = np.zeros(16), np.zeros(16)
    for steps in split_episodes(env, learned):
        for t, (state, *_) in enumerate(steps):
            if not first_visit or state not in [step[0] for step in steps[:t]]:
                ratio = math.prod(target[step[:2]] / behavior[step[:2]] for step in steps[t:])
                sums[state] += ratio * sum(GAMMA**k * step[2] for k, step in enumerate(steps[t:]))
                weights[state] += ratio if kind == "weighted" else 1
    assert learned.values == approx(sums / np.where(weights, weights, 1))


@pytest.mark.parametrize("kind", ["ordinary", "weighted"])
def test_off_policy_estimates_converge_under_a_step_limit(kind):
    table = {0: {0: [(1, 0, 1, False)], 1: [(1, 0, -5, False)]}}
    env = make_custom_env(table, max_episode_steps=2)
    options = {"behavior_policy": [[0.7, 0.3]], "importance_sampling": kind}
    learned = agents.monte_carlo_prediction(env, [0], 20_000, 0.9, 0, **options)
    assert learned.values[0] == approx(10, rel=0.03)
    assert learned.curves.value_error[-1] == approx(abs(learned.values[0] - 10))


def test_off_policy_functions_on_an_env_without_a_table():
    options = {"behavior_policy": lambda hand: [0.5, 0.5], "seed": 0}
    learned = agents.monte_carlo_prediction(gym.make("Blackjack-v1"), lambda _: 0, 2000, **options)
    values = dict(zip(learned.states, learned.values, strict=True))
    assert np.mean([values[20, card, 0] for card in range(2, 10)]) > 0.4
    assert learned.visits[:, 1].sum() > 500
    assert not learned.policy.any()


@pytest.mark.parametrize(("gamma", "limit"), [(0.99, 5), (0.99, 1), (0.9, 2), (1, 3)])
@pytest.mark.parametrize("is_control", [False, True])
def test_a_short_step_limit_does_not_bias_the_mean_return(is_control, gamma, limit):
    end = 0.05 if gamma == 1 else 0
    table = {
        0: {0: [(0.5, 0, 1, False), (0.5, 1, 2, False)]},
        1: {0: [(0.7 - end, 0, 0, False), (0.3, 1, 3, False), (end, 1, 0, True)]},
    }
    env = gym.make("CustomMDP-v0", P=table, start={0: 0.5, 1: 0.5}, max_episode_steps=limit)
    if is_control:
        learned = agents.monte_carlo(env, 20_000, gamma, 0, alpha="average")
    else:
        learned = agents.monte_carlo_prediction(env, [0, 0], 20_000, gamma, 0)
    assert learned.values == approx(agents.policy_evaluation(env, [0, 0], gamma), rel=0.05)


def test_dyna_bonus_grows_with_the_time_since_a_pair_was_tried():
    """With alpha=1 and many planning steps, Q is the fixed point of the model with its bonuses."""
    env = ScriptedEnv([(1, 0.0), (2, 0.0), (3, 8.0)], action_count=2)
    options = {"alpha": 1, "planning_steps": 2000, "exploration_bonus": 0.1}
    learned = agents.dyna_q(env, 1, 0.5, 0, **options)
    expected = np.zeros((4, 2))
    for _ in range(100):
        for state, action in enumerate(env.actions):
            future = 8 if state == 2 else 0.5 * expected[state + 1].max()
            expected[state, action] = 0.1 * math.sqrt(2 - state) + future
            expected[state, 1 - action] = 0.1 * math.sqrt(3) + 0.5 * expected[state].max()
    assert learned.q == approx(expected)


@pytest.mark.parametrize("convert", [np.array, list, tuple])
def test_array_schedules(convert):
    env = make_custom_env({0: {0: [(1, 0, 1, True)], 1: [(1, 0, -1, True)]}})
    options = {"epsilon": convert([0, 0, 0]), "initial_q": [[0, -1]]}
    learned = agents.q_learning(env, 3, alpha=convert([0.5, 0, 0.25]), **options)
    assert learned.curves.values.ravel().tolist() == [0.5, 0.5, 0.625]
    epsilon = np.repeat([0, 1], 50)
    actions = agents.sarsa(
        env, 100, seed=0, epsilon=epsilon, initial_q=[[1, -1]]
    ).curves.first_actions
    assert actions[:50].sum() == 0 < actions[50:].sum()


def test_results_keep_their_options():
    env = gym.make("RandomWalk-v0")
    options = agents.td_prediction(env, make_uniform_policy(env), 2, n_steps=4, alpha=0.1).options
    assert (options["n_steps"], options["alpha"], options["trace"]) == (4, 0.1, 0)


UNIFORM = np.full((16, 4), 0.25)


@pytest.mark.parametrize(
    ("learn", "options", "message"),
    [
        (agents.sarsa, {"n_steps": 0}, "n_steps"),
        (agents.sarsa, {"n_steps": 2, "trace": 0.5}, "alternatives"),
        (agents.q_learning, {"trace": -1}, "trace"),
        (agents.q_learning, {"alpha": "average"}, "alpha must be"),
        (agents.q_learning, {"alpha": np.ones(7)}, "7 values.*episodes=7"),
        (agents.q_learning, {"epsilon": [0, np.nan, 1], "episodes": 3}, r"epsilon\[1\]"),
        (agents.dyna_q, {"exploration_bonus": -1}, "exploration_bonus"),
        (agents.monte_carlo_prediction, {"behavior_policy": [0] * 16}, "never takes action 1"),
        (agents.monte_carlo_prediction, {"importance_sampling": "both"}, "importance_sampling"),
        (agents.monte_carlo_prediction, {"behavior_policy": UNIFORM, "alpha": 0.1}, "ordinary"),
    ],
)
def test_invalid_options(learn, options, message):
    policy = [UNIFORM] * (learn is agents.monte_carlo_prediction)
    with pytest.raises(ValueError, match=message):
        learn(gym.make("FrozenLake-v1"), *policy, **options)
