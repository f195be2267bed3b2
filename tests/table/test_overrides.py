"""A wrapper's `reset`, and a subclass's `reset` or `step`, are followed exactly or rejected."""

import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

import agents
import gridworlds
from gridworlds.env import TableEnv
from gridworlds.table.wrappers import read_env_model
from tests.table.test_wrappers import make_lake


class MovedStart(gym.Wrapper):
    """Starts in `choose_state(self)`."""

    def __init__(self, env, choose_state):
        super().__init__(env)
        self.choose_state, self.episode_count, self.last_state = choose_state, 0, 0

    def reset(self, **options):
        self.last_state = getattr(self.unwrapped, "s", 0)
        _, info = super().reset(**options)
        self.episode_count += 1
        self.unwrapped.s = self.choose_state(self)
        return self.unwrapped.s, info


@pytest.mark.parametrize(
    ("choose_state", "expected"),
    [
        (lambda env: 14, {14: 1}),
        (lambda env: random.choice([1, 2, 2, 4]), {1: 0.25, 2: 0.5, 4: 0.25}),
        (lambda env: 14 if env.np_random.random() < 1e-9 else 0, {0: 1 - 1e-9, 14: 1e-9}),
    ],
)
def test_start_of_a_wrapper_is_enumerated(choose_state, expected):
    start = read_env_model(MovedStart(make_lake(), choose_state)).start
    assert {state: start[state] for state in start.nonzero()[0]} == pytest.approx(expected)


@pytest.mark.parametrize(
    "choose_state",
    [
        lambda env: env.episode_count % 10 // 9,
        lambda env: int(env.episode_count > 100_000),
        lambda env: env.last_state,
        lambda env: env.env.step(3)[0],
        lambda env: hash(random.random()) % 4,
    ],
    ids=["periodic", "curriculum", "previous state", "takes a step", "continuous"],
)
def test_start_that_is_not_constant_is_unknown_unless_declared(choose_state):
    env = MovedStart(make_lake(), choose_state)
    assert read_env_model(env).start is None
    env.initial_state_distrib = np.eye(16)[14]
    assert read_env_model(env).start[14] == 1


class RandomReward(gym.Wrapper):
    def reset(self, **options):
        self.unwrapped.P[0][0] = [(1.0, 1, random.random(), False)]
        return super().reset(**options)


class GrowingLimit(wrappers.TimeLimit):
    def reset(self, **options):
        self._max_episode_steps += 1
        return super().reset(**options)


class RandomSlip(FrozenLakeEnv):
    def reset(self, **options):
        self.P = FrozenLakeEnv(success_rate=random.choice([0.5, 0.9])).P
        return super().reset(**options)


@pytest.mark.parametrize(
    "wrap", [RandomReward, lambda env: GrowingLimit(env, 5), lambda _: RandomSlip()]
)
def test_reset_that_changes_the_model_is_rejected(wrap):
    env = wrap(make_lake())
    with pytest.raises(ValueError, match=r"in its `reset`.*gridworlds\.tabulate\(env\)"):
        read_env_model(env)
    assert env.unwrapped.P == make_lake().unwrapped.P


def test_start_that_a_subclass_narrows_is_followed():
    class TopRowLake(FrozenLakeEnv):
        def reset(self, **options):
            state, info = super().reset(**options)
            while state >= 4:
                state, info = super().reset()
            return state, info

    start = read_env_model(TopRowLake(desc=["SFSS", "SHSG"])).start
    assert start == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3, 0, 0, 0, 0])


class RedPassengerTaxi(TaxiEnv):
    """Resets up to `max_attempts` times, until the passenger is at location 0."""

    max_attempts = 10**6

    def reset(self, **options):
        for _ in range(self.max_attempts):
            state, info = super().reset(**options)
            if list(self.decode(state))[2] == 0:
                break
        return state, info


def test_rejection_loop_is_followed_unless_its_attempts_are_bounded():
    env = RedPassengerTaxi()
    expected = env.initial_state_distrib * (np.arange(500) % 20 < 4) * 4
    assert read_env_model(env).start == pytest.approx(expected)
    env.max_attempts = 10
    assert read_env_model(env).start is None


def test_start_option_of_an_inner_env_is_followed():
    class FixedStart(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=seed, options={"start": 9})

    assert read_env_model(FixedStart(gym.make("FrozenLakeClassic-v0"))).start[9] == 1


def test_wrapper_that_rejects_a_rare_start_is_followed():
    class Resampling(gym.Wrapper):
        def reset(self, **options):
            state, info = self.env.reset(**options)
            return self.reset() if state == 2 else (state, info)

    env = make_lake(desc=["SSSG"])
    env.unwrapped.initial_state_distrib = np.array([0.5, 0.4999, 0.0001, 0])
    assert read_env_model(Resampling(env)).start == pytest.approx(
        np.array([5000, 4999, 0, 0]) / 9999
    )


def test_reset_that_keeps_the_start_is_not_enumerated(monkeypatch):
    class CountingTaxi(TaxiEnv):
        episode_count = 0

        def reset(self, **options):
            self.episode_count += 1
            return super().reset(**options)

    monkeypatch.setattr("gridworlds.table.wrappers.resets._enumerate_start", None)
    assert np.count_nonzero(read_env_model(CountingTaxi()).start) == 300


def make_subclass(change, base=FrozenLakeEnv, *arguments):
    """Return an env whose `step` applies `change(env, result)` to the list that it returns."""

    class Subclass(base):
        total_steps = 0

        def reset(self, **options):
            self.steps, self.fuel, self.history = 0, 40, []
            return super().reset(**options)

        def step(self, action):
            self.steps, self.total_steps = self.steps + 1, self.total_steps + 1
            self.previous, self.action = self.s, action
            self.history.append(action)
            result = list(super().step(action))
            for index, value in change(self, result).items():
                result[index] = value
            return tuple(result)

    return Subclass(*arguments)


NEXT_STATE, REWARD, TERMINATED, TRUNCATED = range(4)
LAKE_WORLD = gym.make("FrozenLakeClassic-v0").unwrapped.world


@pytest.mark.parametrize(
    ("env", "step_limit"),
    [
        (make_subclass(lambda env, _: {}), None),
        (make_subclass(lambda env, _: {TRUNCATED: env.steps >= 1}), 1),
        (make_subclass(lambda env, _: {TRUNCATED: len(env.history) > 500}, CliffWalkingEnv), 501),
        (make_subclass(lambda env, _: {TRUNCATED: env.steps == 9}, TableEnv, LAKE_WORLD), 9),
        (wrappers.TimeLimit(make_subclass(lambda env, _: {TRUNCATED: env.steps > 10**6}), 50), 50),
    ],
)
def test_fixed_step_limit_of_a_subclass_is_followed(env, step_limit):
    world = read_env_model(env)
    assert (world.step_limit, world.start.max()) == (step_limit, 1)


def test_subclass_with_a_step_limit_is_evaluated_as_under_time_limit():
    env = make_subclass(lambda env, _: {TRUNCATED: env.steps >= 30})
    solution = agents.solve(env)
    expected = agents.assess(make_lake(max_episode_steps=30), solution).total_reward
    assert agents.assess(env, solution).total_reward == expected == pytest.approx(0.34, abs=0.01)


def use_fuel(env, result):
    env.fuel -= 2 if env.previous == 6 else 1
    return {TRUNCATED: env.fuel <= 0}


def slip_back(env, result):
    """Stays in place more often, which `P` also lists as an outcome of this pair."""
    if (env.previous, env.action) == (0, 2) and random.random() < 0.001:
        env.s = 0
    return {NEXT_STATE: env.s}


@pytest.mark.parametrize(
    "change",
    [
        lambda env, result: {REWARD: result[REWARD] - (env.s == 12)},
        lambda env, result: {REWARD: result[REWARD] - (env.total_steps > 10**6)},
        lambda env, result: {TERMINATED: result[TERMINATED] or env.steps >= 300},
        slip_back,
    ],
)
def test_other_changes_in_a_subclass_are_rejected(change):
    with pytest.raises(ValueError, match=r"Subclass overrides `step`.*gridworlds\.tabulate\(env\)"):
        read_env_model(make_subclass(change))


@pytest.mark.parametrize(
    "change",
    [
        lambda env, _: {TRUNCATED: env.steps >= 10**5},
        lambda env, _: {TRUNCATED: env.total_steps >= 50},
        lambda env, _: {TRUNCATED: env.s == 10},
        lambda env, _: {TRUNCATED: random.random() < 1e-6},
        use_fuel,
    ],
)
def test_irregular_truncation_in_a_subclass_is_rejected(change):
    with pytest.raises(ValueError, match=r"Subclass overrides `step`.*TimeLimit.*terminated=True"):
        read_env_model(make_subclass(change))


class OwnLake(gym.Env):
    """Inherits from no stock env, and truncates when `is_truncated(self)`."""

    observation_space, action_space = gym.spaces.Discrete(16), gym.spaces.Discrete(4)

    def __init__(self, is_truncated):
        self.P, self.is_truncated = FrozenLakeEnv().P, is_truncated
        self.initial_state_distrib = np.eye(16)[0]

    def reset(self, **options):
        self.cell, self.steps = 0, 0
        return 0, {}

    def step(self, action):
        _, self.cell, reward, terminated = random.choice(self.P[self.cell][action])
        self.steps += 1
        return self.cell, reward, terminated, self.is_truncated(self), {}


@pytest.mark.parametrize(
    ("is_truncated", "step_limit"),
    [(lambda env: env.steps >= 300, 300), (lambda env: False, None), (lambda env: 1 / 0, None)],
    ids=["fixed limit", "no limit", "step fails"],
)
def test_step_limit_of_an_env_with_its_own_table_is_measured(is_truncated, step_limit):
    assert read_env_model(OwnLake(is_truncated)).step_limit == step_limit


def test_advice_for_irregular_truncation_works():
    class Terminating(gym.Wrapper):
        def step(self, action):
            state, reward, terminated, truncated, info = self.env.step(action)
            return state, reward, terminated or truncated, False, info

    env = OwnLake(lambda env: env.cell == 3)
    with pytest.raises(ValueError, match=r"OwnLake truncated .*terminated=True.*agents\.rollout"):
        agents.solve(env)
    assert agents.rollout(env, [3] * 16, 5, seed=0).timeout_probability == 1
    assert agents.assess(gridworlds.tabulate(Terminating(env)), [3] * 16).timeout_probability == 0
