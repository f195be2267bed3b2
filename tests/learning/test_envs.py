"""Learning on third-party envs and under wrappers, and argument validation."""

import itertools
import math
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from pytest import approx  # noqa: PT013

import agents
from tests.learning.envs import (
    PREDICTION,
    LoggingWrapper,
    each_controller,
    each_predictor,
    make_custom_env,
    make_uniform_policy,
)


def make_lake():
    return gym.make("FrozenLakeDeterministic-v0")


@each_controller
def test_default_and_explicit_gamma(learn):
    assert learn(gym.make("BookGrid-v0"), 1).gamma == 0.9
    assert learn(LoggingWrapper(gym.make("BookGrid-v0")), 1).gamma == 0.9
    assert learn(gym.make("Blackjack-v1"), 1).gamma == 0.99
    assert "gamma=0.5" in repr(learn(gym.make("BookGrid-v0"), 1, gamma=0.5))


@each_controller
def test_episodes_are_always_capped(learn):
    env = make_custom_env({0: {0: [(1, 0, 0, False)]}})
    assert learn(env, episodes=2).curves.steps.tolist() == [1000, 1000]
    assert learn(env, episodes=2, horizon=3).curves.steps.tolist() == [3, 3]


def test_infinite_horizon_uses_the_env_step_limit():
    env = gym.make("RandomWalk-v0", n_states=99, max_episode_steps=-1)
    curves = agents.monte_carlo(env, 5, seed=0, horizon=math.inf).curves
    assert curves.steps.max() > 1010
    assert curves.assess([0] * 101).horizon == math.inf
    limited = gym.make("JumpGridworld-v0", max_episode_steps=7)
    assert agents.sarsa(limited, 2, horizon=math.inf).curves.steps.tolist() == [7, 7]


@each_controller
@pytest.mark.parametrize("wrap", [LoggingWrapper, gym.Wrapper])
def test_masks(learn, wrap):
    env = gym.make("StudentDilemma-v0")
    learned = learn(wrap(env), episodes=100, seed=0)
    available = np.isfinite(agents.solve(env).q[:4])
    assert np.isfinite(learned.q[:4]).tolist() == available.tolist()
    assert (learned.visits[:4] > 0).tolist() == available.tolist()


class AlternatingMaskEnv(gym.Env):
    """The one state offers each of its actions in turn."""

    observation_space, action_space, offered = spaces.Discrete(1, start=7), spaces.Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        return 7, {}

    def action_masks(self):
        return [self.offered == 0, self.offered == 1]

    def step(self, action):
        assert action == self.offered
        self.offered = 1 - action
        return 7, 1.0 + action, True, False, {}


@pytest.mark.parametrize("learn", [agents.q_learning, agents.sarsa])
def test_a_changing_mask_keeps_estimates(learn):
    assert learn(AlternatingMaskEnv(), episodes=4, alpha=0.5).values == approx([0.75])


def test_masks_behind_an_action_wrapper():
    env = wrappers.TransformAction(gym.make("StudentDilemma-v0"), lambda a: 4 - a, None)
    assert agents.q_learning(env, episodes=200, seed=0)(0) in (3, 4)


class OldApiCorridor:
    """A corridor with the old API and no base class, which slips by NumPy's global generator."""

    nS, nA = 4, 2

    def reset(self):
        self.s = 0
        return 0

    def step(self, action):
        if np.random.random() < 0.8:  # noqa: NPY002
            self.s = max(self.s + 2 * action - 1, 0)
        return self.s, float(self.s == 3), self.s == 3, {}


@each_controller
def test_the_old_api(learn):
    before = np.random.get_state()[1].tolist()  # noqa: NPY002
    learned, again = (learn(OldApiCorridor(), 200, 0.9, 0) for _ in range(2))
    assert learned.policy[:3].tolist() == [1, 1, 1]
    assert learned.q.tolist() == again.q.tolist()
    assert np.random.get_state()[1].tolist() == before  # noqa: NPY002


def test_an_env_without_a_table():
    env = gym.make("Blackjack-v1")
    learned = agents.q_learning(env, episodes=2000, seed=0)
    assert learned((20, 6, 0)) == 0
    assert learned.curves.regret is learned.curves.value_error is None
    assert agents.rollout(env, learned, seed=0).expected_return > -0.25


def observe_as_dict(env):
    space = spaces.Dict(row=spaces.Discrete(4), column=spaces.Discrete(4))
    return wrappers.TransformObservation(env, lambda s: {"row": s // 4, "column": s % 4}, space)


def observe_as_pair(env):
    space = spaces.MultiDiscrete([4, 4])
    return wrappers.TransformObservation(env, lambda s: np.array([s % 4, s // 4]), space)


def observe_reversed(env):
    return wrappers.TransformObservation(env, lambda s: 15 - s, env.observation_space)


OBSERVATION_WRAPPERS = [
    wrappers.FlattenObservation,
    observe_as_dict,
    observe_as_pair,
    observe_reversed,
]


@pytest.mark.parametrize("wrap", OBSERVATION_WRAPPERS)
def test_injective_observations_have_exact_curves(wrap):
    env, bare = wrap(gym.make("FrozenLakeShaped-v0")), gym.make("FrozenLakeShaped-v0")
    learned, plain = (agents.q_learning(each, 300, seed=0, checkpoints=3) for each in (env, bare))
    assert learned(env.reset(seed=0)[0]) == plain(0)
    assert learned.by_state().q.tolist() == plain.q.tolist()
    assert learned.curves.regret.tolist() == plain.curves.regret.tolist()
    assert learned.curves.value_error.tolist() == plain.curves.value_error.tolist()
    assert agents.assess(env, learned).regret == approx(plain.curves.regret[-1])


def test_dict_observations_name_the_levels_of_a_frame():
    learned = agents.q_learning(observe_as_dict(make_lake()), 20, seed=0, initial_q=1)
    frame = learned.to_frame().reset_index().set_index(["row", "column"])
    assert frame.loc[(0, 1), "value"] == learned.by_state().values[1] != 1


def test_observations_that_merge_states():
    env = wrappers.TransformObservation(make_lake(), lambda s: s // 4, spaces.Discrete(4))
    learned = agents.sarsa(env, 100, seed=0)
    assert learned.q.shape == (4, 4)
    assert (
        learned.curves.regret[-1] == agents.assess(make_lake(), learned.policy.repeat(4)).regret > 0
    )
    with pytest.raises(ValueError, match="needs the state"):
        agents.td_prediction(env, agents.solve(env), 1)


def test_observations_that_depend_on_more_than_the_state():
    env = wrappers.DelayObservation(make_lake(), 1)
    learned = agents.q_learning(env, 50, seed=0)
    assert learned.curves.regret is learned.curves.value_error is None
    with pytest.raises(ValueError, match="DelayObservation"):
        agents.assess(env, learned)
    with pytest.raises(ValueError, match="rollout"):
        learned.by_state()


@each_predictor
def test_a_policy_in_any_form(predict):
    env = gym.make("StudentDilemma-v0")
    solution = agents.solve(env)
    names = {"leisure": "quit", "class1": "facebook", "class2": "study", "class3": "pub"}
    forms = [
        solution,
        solution.policy,
        names,
        solution.policy.__getitem__,
        np.eye(5)[solution.policy],
    ]
    results = [predict(env, form, 30, seed=0) for form in forms]
    for learned in results:
        assert learned.values.tolist() == results[0].values.tolist()
        assert learned.curves.value_error.tolist() == approx(results[0].curves.value_error)
        assert learned.curves.regret[-1] == approx(agents.assess(env, solution).regret)


@pytest.mark.parametrize(
    ("wrap", "predict"), list(zip(OBSERVATION_WRAPPERS, itertools.cycle(PREDICTION)))
)
def test_a_prediction_under_observation_wrappers(wrap, predict):
    env, solution = wrap(make_lake()), agents.solve(make_lake())
    expected = predict(make_lake(), solution, 20).values.tolist()
    for policy in (solution, agents.q_learning(env, 300, seed=0, initial_q=1, alpha=1, epsilon=0)):
        assert predict(env, policy, 20).by_state().values[0] == expected[0] > 0


@each_predictor
def test_prediction_with_a_random_function(predict):
    env, rng = gym.make("SlipperyWalkFive-v0"), random.Random(0)
    learned = predict(env, lambda state: int(rng.random() < 0.75), 1500, seed=0, alpha=(0.1, 0.002))
    exact = agents.policy_evaluation(env, [[0.25, 0.75]] * 7)
    assert learned.values[3] == approx(exact[3], abs=0.1)
    assert learned.policy[3] == approx([0.25, 0.75])
    assert learned.curves.value_error[-1] == approx(
        np.sqrt(np.mean((learned.values - exact)[1:6] ** 2))
    )


def test_a_rarely_random_function_has_no_exact_curves():
    answers = itertools.chain([1, 0], itertools.repeat(1))
    learned = agents.td_prediction(
        gym.make("SlipperyWalkFive-v0"), lambda _: next(answers), 9, 1, 0
    )
    assert learned.visits[:, 0].sum() == 1
    assert learned.curves.value_error is learned.curves.regret is None


@each_predictor
def test_a_prediction_without_a_table(predict):
    learned = predict(gym.make("Blackjack-v1"), lambda hand: int(hand[0] < 20), 1500, 1, 0)
    values = dict(zip(learned.states, learned.values, strict=True))
    assert np.mean([values[20, card, 0] for card in range(2, 10)]) > 0.2
    assert np.mean([values[16, card, 0] for card in range(2, 10)]) < -0.2


def test_prediction_is_equal_with_and_without_a_model():
    env = gym.make("SilverStudent-v0")
    hidden, plain = (
        agents.td_prediction(e, make_uniform_policy(env), 20, seed=0)
        for e in (LoggingWrapper(env), env)
    )
    assert hidden.values.tolist() == plain.values.tolist()


@pytest.mark.parametrize(
    ("learn", "options", "message"),
    [
        (agents.q_learning, {"episodes": 0}, "episodes"),
        (agents.q_learning, {"episodes": 10**12}, "episodes"),
        (agents.q_learning, {"gamma": -1}, "gamma"),
        (agents.q_learning, {"alpha": 2}, "alpha"),
        (agents.q_learning, {"alpha": None}, "alpha"),
        (agents.q_learning, {"epsilon": (1, None)}, "epsilon"),
        (agents.q_learning, {"epsilon": lambda episode: -1}, "epsilon"),
        (agents.q_learning, {"env": gym.make("CartPole-v1")}, "continuous.*discretize"),
        (agents.q_learning, {"env": gym.make_vec("FrozenLake-v1", 2)}, "not a vector env"),
        (agents.q_learning, {"runs": 0}, "runs"),
        (agents.q_learning, {"runs": 10**7}, "GB.*fewer episodes or runs"),
        (agents.q_learning, {"runs": 1000, "checkpoints": 10_000}, "GB.*fewer checkpoints"),
        (agents.q_learning, {"checkpoints": [10_001]}, "checkpoints"),
        (agents.q_learning, {"initial_q": np.ones(4)}, r"initial_q.*\(16, 4\)"),
        (agents.q_learning, {"initial_q": "1"}, "initial_q"),
        (agents.q_learning, {"initial_q": math.inf}, "initial_q"),
        (agents.sarsa, {"trace": 1.5}, "trace"),
        (agents.dyna_q, {"planning_steps": -1}, "planning_steps"),
        (agents.monte_carlo, {"exploring_starts": True}, "reset to any state"),
        (agents.td_prediction, {"policy": np.full((16, 4), 0.1)}, "sum to 0.4"),
        (agents.td_prediction, {"policy": np.zeros((100, 16), int)}, "depends on the time step"),
        (
            agents.td_prediction,
            {"policy": [3] * 16, "trace": 1, "accumulating": True, "alpha": 1, "episodes": 300}
            | {"initial_q": np.arange(16), "seed": 0},
            "diverged",
        ),
    ],
)
def test_invalid_arguments(learn, options, message):
    with pytest.raises(ValueError, match=message):
        learn(**{"env": gym.make("FrozenLake-v1"), **options})


def test_exact_curves_use_the_step_limit_of_a_subclass():
    class ShortLake(FrozenLakeEnv):
        def reset(self, **options):
            self.step_count = 0
            return super().reset(**options)

        def step(self, action):
            self.step_count += 1
            state, reward, terminated, _, info = super().step(action)
            return state, reward, terminated, self.step_count >= 12, info

    learned = agents.q_learning(ShortLake(), 3, seed=0)
    expected = agents.assess(gym.make("FrozenLake-v1", max_episode_steps=12), learned.policy)
    assert learned.curves.regret[-1] == approx(expected.regret)
