"""Each learner's update, against values computed in the test."""

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import agents
from tests.learning.envs import (
    LoggingWrapper,
    ScriptedEnv,
    each_controller,
    each_predictor,
    make_custom_env,
)

HALF_RATES = {"gamma": 0.5, "alpha": 0.5}
# With epsilon=0, state 0 takes action 0, and state 1 action 1.
INITIAL_Q = [[4.0, 0.0], [2.0, 6.0], [0.0, 0.0], [0.0, 0.0]]
TWO_STEPS = [(1, 1.0), (2, 10.0)]
LOOP = [(1, 1.0), (0, 2.0), (1, 4.0), (3, 8.0)]


@pytest.mark.parametrize(
    ("learn", "first"),
    [
        (agents.q_learning, 4 + 0.5 * (1 + 0.5 * 6 - 4)),
        (agents.sarsa, 4 + 0.5 * (1 + 0.5 * 6 - 4)),
        (agents.expected_sarsa, 4 + 0.5 * (1 + 0.5 * 6 - 4)),
        (agents.monte_carlo, 4 + 0.5 * (1 + 0.5 * 10 - 4)),
    ],
)
def test_a_greedy_episode(learn, first):
    env = ScriptedEnv([(1, 1.0), (2, 10.0)], action_count=2)
    learned = learn(env, 1, **HALF_RATES, epsilon=0, initial_q=INITIAL_Q)
    assert learned.q[:2].tolist() == [[first, 0], [2, 6 + 0.5 * (10 - 6)]]
    assert learned.visits[:2].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("seed", range(6))
def test_targets_under_an_exploring_next_action(seed):
    for learn, future in [
        (agents.q_learning, lambda taken: 6),
        (agents.sarsa, lambda taken: INITIAL_Q[1][taken]),
        (agents.expected_sarsa, lambda taken: 0.4 * 2 + 0.6 * 6),
    ]:
        env = ScriptedEnv(TWO_STEPS, action_count=2)
        learned = learn(env, 1, seed=seed, **HALF_RATES, epsilon=0.8, initial_q=INITIAL_Q)
        action, next_action = env.actions
        old = INITIAL_Q[0][action]
        assert learned.q[0, action] == approx(old + 0.5 * (1 + 0.5 * future(next_action) - old))


def test_epsilon_greedy_explores_evenly_and_breaks_ties_at_random():
    env = make_custom_env({0: {action: [(1, 1, 0, True)] for action in range(4)}, 1: {}})
    start = [[1, 0, 1, 0], [0, 0, 0, 0]]
    learned = agents.q_learning(env, 20_000, seed=0, alpha=0, epsilon=0.4, initial_q=start)
    assert learned.visits[0] / 20_000 == approx([0.4, 0.1, 0.4, 0.1], abs=0.01)


def test_double_q_learning_chooses_by_one_table_and_evaluates_by_the_other():
    """The first episode drops the best action of state 1 from 6 to 0, in one of the two tables.

    The other table still chooses it, and gets the value 0. The updated table chooses the
    second best, worth 2.
    """
    start, options = [[4, -9], [2, 6], [0, 0], [0, 0]], {"gamma": 0.5, "alpha": 1, "epsilon": 0}
    targets = set()
    for seed in range(30):
        env = ScriptedEnv([(1, 1.0), (2, 0.0)], [(1, 1.0), (2, 0.0)], action_count=2)
        learned = agents.double_q_learning(env, 2, seed=seed, initial_q=start, **options)
        targets.add(2 * learned.q[0, 0] - 4)
    assert targets == {1 + 0.5 * 0, 1 + 0.5 * 2}


@pytest.mark.slow
def test_double_q_learning_has_no_maximization_bias():
    """Sutton and Barto, figure 6.5."""
    env = gym.make("MaximizationBias-v0")
    settings = {"episodes": 300, "seed": 0, "alpha": 0.1, "epsilon": 0.1, "runs": 500}
    single, double = (
        (learn(env, **settings).curves.first_actions == 0).mean(axis=0)
        for learn in (agents.q_learning, agents.double_q_learning)
    )
    assert single.max() > 0.85
    assert double.max() < 0.6
    assert 0.04 < double[-50:].mean() < 0.09 < single[-50:].mean()


def test_dyna_plans_with_observed_transitions():
    """One pair is known, so each of three planning steps halves the distance again."""
    learned = agents.dyna_q(ScriptedEnv([(1, 16.0)]), 1, **HALF_RATES, planning_steps=3)
    assert learned.q[0, 0] == 15
    assert learned.visits.sum() == 1
    env, options = ScriptedEnv(TWO_STEPS, action_count=2), {"epsilon": 0, "initial_q": INITIAL_Q}
    converged = agents.dyna_q(env, 1, seed=0, **HALF_RATES, **options, planning_steps=200)
    assert converged.q[:2] == approx(np.array([[1 + 0.5 * 10, 0], [2, 10]]))


def test_dyna_without_planning_is_q_learning():
    env = gym.make("FrozenLakeShaped-v0")
    dyna, plain = (
        agents.dyna_q(env, 50, seed=0, planning_steps=0),
        agents.q_learning(env, 50, seed=0),
    )
    assert dyna.q.tolist() == plain.q.tolist()


@pytest.mark.parametrize(("latest_only", "value"), [(False, (0 + 2 + 4 + 10) / 4), (True, 10)])
def test_dyna_model_outcomes(latest_only, value):
    env = ScriptedEnv([(1, 0.0)], [(1, 2.0)], [(1, 4.0)], [(2, 10.0)])
    options = {"alpha": 0.002, "planning_steps": 5000, "latest_only": latest_only}
    assert agents.dyna_q(env, 4, seed=0, **options).q[0, 0] == approx(value, abs=0.3)


def test_td_zero():
    learned = agents.td_prediction(ScriptedEnv(LOOP), [0] * 4, 1, **HALF_RATES)
    # v0 = .5; v1 = .5 (2 + .25); v0 += .5 (4 + .5625 − .5); v1 += .5 (8 − 1.125)
    assert learned.values.tolist() == [2.53125, 4.5625, 0, 0]


@pytest.mark.parametrize("accumulating", [False, True])
@pytest.mark.parametrize("control", [False, True])
def test_traces(control, accumulating):
    """Only the last step has an error, of 16. The traces of 0 and 1 are then (γλ, 1), or more."""
    env = ScriptedEnv([(1, 0.0), (0, 0.0), (1, 0.0), (3, 16.0)], [(3, 0.0)])
    options = {"gamma": 1, "alpha": 0.5, "trace": 0.5, "accumulating": accumulating}
    learned = (
        agents.sarsa(env, 2, **options)
        if control
        else agents.td_prediction(env, [0] * 4, 2, **options)
    )
    traces = [0.5 + 0.125, 1 + 0.25] if accumulating else [0.5, 1]
    assert learned.history[0].values[:2].tolist() == [8 * trace for trace in traces]
    # The next episode starts with no traces: state 1 is not updated by its error.
    assert learned.values[:2].tolist() == [4 * traces[0], 8 * traces[1]]


def test_sarsa_lambda_matches_dense_traces():
    env = LoggingWrapper(gym.make("FrozenLakeShaped-v0", max_episode_steps=10_000))
    learned = agents.sarsa(env, 30, 0.9, 0, trace=0.8, alpha=0.2, epsilon=0.3)
    q, z = np.zeros((16, 4)), np.zeros((16, 4))
    for (s, a, r, next_s, ended), following in zip(env.log, [*env.log[1:], None], strict=True):
        error = r + (0 if ended else 0.9 * q[next_s, following[1]]) - q[s, a]
        z[s, a] = 1
        q += 0.2 * error * z
        z *= 0 if ended else 0.9 * 0.8
    assert learned.q == approx(q, abs=1e-10)


@pytest.mark.parametrize("control", [False, True])
@pytest.mark.parametrize(
    ("first_visit", "values"),
    [(True, [(4 + 2) / 2, 6]), (False, [(4 + 8 + 2) / 3, (6 + 8) / 2])],
)
def test_monte_carlo_averages_returns(control, first_visit, values):
    """At gamma=.5 the returns of the first episode are 4, 6, 8 and 8, and the second's is 2."""
    env = ScriptedEnv(LOOP, [(3, 2.0)])
    learn = agents.monte_carlo if control else agents.monte_carlo_prediction
    policy = [] if control else [[0] * 4]
    learned = learn(env, *policy, 2, 0.5, alpha="average", first_visit=first_visit, initial_q=9)
    assert learned.values[:2] == approx(values)


def test_monte_carlo_with_a_constant_step():
    env = ScriptedEnv(TWO_STEPS, TWO_STEPS)
    assert agents.monte_carlo_prediction(env, [0] * 4, 2, **HALF_RATES).values[:2].tolist() == [
        4.5,
        7.5,
    ]


@each_controller
@pytest.mark.parametrize(("truncates", "value"), [(False, 1), (True, 1 + 0.5 * 8)])
def test_control_bootstraps_through_truncation_only(learn, truncates, value):
    env = ScriptedEnv(*[[(1, 1.0)]] * 60, truncates=truncates)
    assert learn(env, 60, seed=0, gamma=0.5, alpha=1, initial_q=8).values[0] == value


@each_predictor
@pytest.mark.parametrize(("truncates", "values"), [(False, [1, 0]), (True, [1 + 0.5 * 8, 8])])
def test_prediction_bootstraps_through_truncation_only(predict, truncates, values):
    learned = predict(
        ScriptedEnv([(1, 1.0)], truncates=truncates), [0] * 4, 1, gamma=0.5, alpha=1, initial_q=8
    )
    assert learned.values[:2].tolist() == values


def test_rates():
    env = make_custom_env({0: {0: [(1, 0, 1, True)]}})
    assert agents.sarsa(env, episodes=2, alpha=(0.5, 0.2)).values == approx([0.6])
    assert agents.sarsa(env, episodes=3, alpha=lambda n: n / 4).values == approx([0.625])
