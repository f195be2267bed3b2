import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from pytest import approx  # noqa: PT013

import agents
import gridworlds
from tests.evaluation.test_assess import LAKE, OPTIMAL

OPTIMAL_SUCCESS = 0.740165


def transform_observations(function, space=None):
    return lambda env: wrappers.TransformObservation(env, function, space)


class ReadsEnvState(gym.ObservationWrapper):
    """Ignores its argument, and reuses one output array."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space, self.image = spaces.Box(0, 1, (4, 4)), np.zeros((4, 4))

    def observation(self, observation):
        self.image[:] = 0
        self.image.flat[self.unwrapped.s] = 1
        return self.image


mirror_states = transform_observations(lambda state: 15 - state)
cells = transform_observations(
    lambda state: divmod(state, 4), spaces.Tuple([spaces.Discrete(4)] * 2)
)
STATELESS_WRAPPERS = {
    "one-hot": (wrappers.FlattenObservation, np.argmax),
    "mirrored": (mirror_states, lambda observation: 15 - observation),
    "cells": (cells, lambda cell: 4 * cell[0] + cell[1]),
    "dict": (
        transform_observations(lambda state: {"at": np.array([state])}),
        lambda observation: observation["at"][0],
    ),
    "from the env": (ReadsEnvState, np.argmax),
    "two": (lambda env: wrappers.FlattenObservation(mirror_states(env)), lambda x: 15 - x.argmax()),
    "no delay": (lambda env: wrappers.DelayObservation(env, 0), int),
}


@pytest.mark.parametrize(("wrap", "decode"), STATELESS_WRAPPERS.values(), ids=STATELESS_WRAPPERS)
def test_function_takes_observations_and_solution_takes_states(wrap, decode):
    env = wrap(gym.make(LAKE))
    bare = agents.rollout(gym.make(LAKE), OPTIMAL, episodes=5, seed=0)
    mdp = agents.MDP.from_env(env)
    models = mdp, pickle.loads(pickle.dumps(mdp))
    for policy in (lambda observation: OPTIMAL[decode(observation)], agents.solve(env)):
        for model in models:
            assert agents.assess(model, policy).success_probability == approx(
                OPTIMAL_SUCCESS, abs=1e-6
            )
        sampled = agents.rollout(env, policy, episodes=5, seed=0)
        assert [*sampled.returns, *sampled.visits] == [*bare.returns, *bare.visits]


class Numbering(gym.ObservationWrapper):
    def observation(self, observation):
        numbers = vars(self).setdefault("numbers", {})
        return numbers.setdefault(observation, len(numbers))


class Unlocking(gym.ObservationWrapper):
    def reset(self, **options):
        self.has_key = False
        return super().reset(**options)

    def observation(self, observation):
        self.has_key |= observation == 14
        return observation, self.has_key


STATEFUL_WRAPPERS = {
    "Numbering": Numbering,
    "Unlocking": Unlocking,
    "DelayObservation": lambda env: wrappers.DelayObservation(env, 1),
    "FrameStackObservation": lambda env: wrappers.FrameStackObservation(env, 2),
    "TimeAwareObservation": wrappers.TimeAwareObservation,
    "NormalizeObservation": lambda e: wrappers.NormalizeObservation(wrappers.FlattenObservation(e)),
    "TransformObservation": lambda env: transform_observations(
        lambda s: s * (env.np_random.random() > 1e-9)
    )(env),
}


@pytest.mark.parametrize("name", STATEFUL_WRAPPERS)
def test_stateful_observation_wrapper_is_named_in_error(name):
    env = transform_observations(lambda observation: observation)(
        STATEFUL_WRAPPERS[name](gym.make(LAKE))
    )
    with pytest.raises(ValueError, match=f"{name} depend on more than the state.*`rollout`"):
        agents.assess(env, lambda observation: 0)
    assert agents.assess(env, agents.solve(env)).success_probability == approx(
        OPTIMAL_SUCCESS, abs=1e-6
    )


def test_rollout_applies_observation_delay():
    env = wrappers.DelayObservation(gym.make(LAKE), 1)
    assert agents.rollout(env, OPTIMAL.__getitem__, 60, seed=0).success_probability < 0.1
    assert (
        OPTIMAL_SUCCESS in agents.rollout(env, agents.solve(env), 200, seed=0).success_probability
    )


@pytest.mark.parametrize("evaluate", [agents.assess, agents.rollout])
@pytest.mark.parametrize("wrap", [mirror_states, STATEFUL_WRAPPERS["DelayObservation"]])
@pytest.mark.parametrize(
    "policy", [OPTIMAL, dict(enumerate(OPTIMAL)), np.eye(4)[OPTIMAL], np.tile(OPTIMAL, (100, 1))]
)
def test_policy_that_fits_states_and_observations_raises(evaluate, wrap, policy):
    with pytest.raises(ValueError, match="by the states, or by the observations"):
        evaluate(wrap(gym.make(LAKE)), policy)


@pytest.mark.parametrize(
    ("wrap", "policy"),
    [
        (wrappers.FlattenObservation, OPTIMAL),
        (wrappers.FlattenObservation, dict(enumerate(OPTIMAL))),
        (STATEFUL_WRAPPERS["FrameStackObservation"], OPTIMAL),
        (transform_observations(np.int32), OPTIMAL),
        (cells, OPTIMAL),
        (cells, np.reshape(OPTIMAL, (4, 4))),
        (cells, {divmod(state, 4): action for state, action in enumerate(OPTIMAL)}),
        (transform_observations(lambda state: state + 2, spaces.Discrete(18)), [0, 0, *OPTIMAL]),
    ],
)
def test_unambiguous_policy_is_accepted(wrap, policy):
    env = wrap(gym.make(LAKE))
    assert agents.assess(env, policy).success_probability == approx(OPTIMAL_SUCCESS, abs=1e-6)
    assert (
        OPTIMAL_SUCCESS
        in agents.rollout(env, policy, 30, seed=0, confidence=0.99).success_probability
    )


def test_learner_result_takes_observations():
    env = mirror_states(gym.make("FrozenLakeDeterministic-v0"))
    learned = agents.q_learning(env, episodes=1500, seed=0)
    assert agents.assess(env, learned).success_probability == 1
    assert agents.rollout(env, learned, episodes=2).success_probability == 1
    unwrapped_result = agents.q_learning(env.env, episodes=1500, seed=0)
    assert agents.assess(env, unwrapped_result).success_probability == 0


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync", "async"])
def test_vector_observation_wrappers(mode):
    env = wrappers.vector.FlattenObservation(gym.make_vec(LAKE, 2, mode))
    try:
        assessment = agents.assess(env, lambda observation: OPTIMAL[observation.argmax()])
    finally:
        env.close()
    assert assessment.success_probability == approx(OPTIMAL_SUCCESS, abs=1e-6)


class Undeclared(gym.Wrapper):
    """Changes observations in `step` without changing the observation space."""

    def __init__(self, env, change):
        super().__init__(env)
        self.change = change

    def reset(self, **options):
        state, info = self.env.reset(**options)
        return self.change(state), info

    def step(self, action):
        state, *rest = self.env.step(action)
        return self.change(state), *rest


def test_rollout_reads_state_under_unknown_wrapper():
    bare = agents.rollout(gym.make(LAKE), OPTIMAL, 20, seed=0).success_probability
    one_hot = Undeclared(gym.make(LAKE), np.eye(16).__getitem__)
    reversed_env = Undeclared(gym.make(LAKE), lambda state: 15 - state)
    for env, policy in [
        (one_hot, OPTIMAL),
        (one_hot, lambda observation: OPTIMAL[observation.argmax()]),
        (reversed_env, lambda observation: OPTIMAL[15 - observation]),
        (reversed_env, agents.solve(gym.make(LAKE))),
    ]:
        assert agents.rollout(env, policy, 20, seed=0).success_probability == bare > 0
    with pytest.raises(ValueError, match="or by the observations of Undeclared"):
        agents.rollout(reversed_env, OPTIMAL)


def test_rollout_tracks_wrapper_that_sets_state():
    class Teleport(gym.Wrapper):
        def step(self, action):
            state, *rest = self.env.step(action)
            self.unwrapped.s = 14 if state == 4 else state
            return self.unwrapped.s, *rest

    env = Teleport(gym.make("FrozenLake-v1", is_slippery=False))
    sampled = agents.rollout(env, [1] * 14 + [2, 2], episodes=1)
    assert sampled.trajectories[0].next_states.tolist() == [14, 15]


def test_function_of_state_variables_is_evaluated_exactly():
    env = gridworlds.ObserveVariables(gym.make("Taxi-v4"))
    plan = agents.solve(env).policy
    assessment = agents.assess(env, lambda observation: plan[env.unwrapped.encode(*observation)])
    assert assessment.total_reward == approx(7.93)


def test_function_of_real_observations_is_evaluated_exactly():
    real = gym.make("FrozenLake-v1", desc=["SFFF", "FFFF", "FFFG"], is_slippery=False)
    env = gridworlds.tabulate(wrappers.FlattenObservation(real)).with_real_observations()
    path = {0: 2, 1: 2, 2: 2, 3: 1, 7: 1}
    assert agents.assess(
        env, lambda observation: path.get(observation.argmax(), 0)
    ).expected_return == approx(0.99**4)
