"""Reading the model of a single env through its wrappers."""

import collections
import datetime
import functools
import itertools
import random
import threading
import time
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Discrete

import agents
import gridworlds
from gridworlds.table.wrappers import read_env_model, read_partial_model

GENERATOR = np.random.default_rng(0)
CALLS = 0


def make_lake(**options):
    return gym.make("FrozenLake-v1", **options)


def get_entries(table, state, action):
    pair = state * table.n_actions + action
    entries = slice(table.offsets[pair], table.offsets[pair + 1])
    return table.next_state[entries].tolist(), table.reward[entries].tolist()


@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLakeClassic-v0"])
def test_start_goal_and_step_limit_are_read(name):
    world = read_env_model(gym.make(name))
    assert world.start.tolist() == [1] + [0] * 15
    assert world.goal_states.tolist() == [15]
    assert world.step_limit == 100


def test_taxi_desc_declares_no_goal_states():
    assert read_env_model(gym.make("Taxi-v4")).goal_states is None


@pytest.mark.parametrize(("outer", "expected"), [(7, 7), (500, 100)])
def test_smallest_step_limit_is_used(outer, expected):
    assert read_env_model(wrappers.TimeLimit(make_lake(), outer)).step_limit == expected


def test_plain_object_with_a_table_is_read():
    world = read_env_model(
        SimpleNamespace(P=make_lake().unwrapped.P, desc=["SFFF", "FHFH", "FFFH", "HFFG"])
    )
    assert (world.start, world.step_limit, world.goal_states.tolist()) == (None, None, [15])


@pytest.mark.parametrize(
    "desc",
    [
        [b"SFFF", b"FHFH", b"FFFH", b"HFFG"],
        np.array(list("SFFFFHFHFFFHHFFG"), "S1"),
        ["S", "FFF", "FHFHF", "FFHHFFG"],
        [0] * 15 + ["G"],
    ],
)
def test_goal_is_read_from_every_desc_format(desc):
    assert read_env_model(
        SimpleNamespace(P=make_lake().unwrapped.P, desc=desc)
    ).goal_states.tolist() == [15]


def test_env_without_a_table_is_rejected():
    with pytest.raises(
        ValueError, match=r"CartPoleEnv has no .*tabulate.*discretize.*from_function"
    ):
        read_env_model(gym.make("CartPole-v1"))


def test_fickle_passenger_is_rejected():
    with pytest.raises(ValueError, match=r"fickle_passenger.*gridworlds\.tabulate\(env\)"):
        read_env_model(gym.make("Taxi-v4", fickle_passenger=True))


def test_statistics_and_observation_wrappers_keep_the_table():
    env = wrappers.RecordEpisodeStatistics(wrappers.FlattenObservation(make_lake()))
    env = wrappers.Autoreset(wrappers.FrameStackObservation(wrappers.NormalizeObservation(env), 2))
    world = read_env_model(env)
    assert (world.start[0], world.step_limit) == (1, 100)
    assert get_entries(world.table, 14, 2) == ([14, 15, 10], [0, 1, 0])


def test_reward_wrappers_apply_in_order_and_skip_terminal_rows():
    def subtract_cost(env):
        return wrappers.TransformReward(env, lambda reward: reward - 2)

    def clip_reward(env):
        return wrappers.ClipReward(env, -1.5, 0.5)

    assert get_entries(read_env_model(clip_reward(subtract_cost(make_lake()))).table, 14, 2)[1] == [
        -1.5,
        -1,
        -1.5,
    ]
    table = read_env_model(subtract_cost(clip_reward(make_lake()))).table
    assert get_entries(table, 14, 2)[1] == [-2, -1.5, -2]
    assert get_entries(table, 15, 0)[1] == [0]


def test_terminal_row_entered_without_termination_is_transformed():
    env = make_lake()
    env.unwrapped.P[14][2] = [(1.0, 15, 1.0, False)]
    table = read_env_model(wrappers.TransformReward(env, lambda reward: reward - 2)).table
    assert get_entries(table, 15, 0)[1] == [-2]


def test_action_wrappers_apply_in_order():
    rotated = wrappers.TransformAction(
        make_lake(is_slippery=False), lambda a: (a + 1) % 4, Discrete(4)
    )
    env = wrappers.TransformAction(rotated, lambda a: [1, 0][a], Discrete(2))
    table = read_env_model(env).table
    assert table.n_actions == 2
    for action in range(2):
        env.reset()
        assert get_entries(table, 0, action)[0] == [env.step(action)[0]]


class Scaled(gym.RewardWrapper):
    factor = 3

    def __init__(self, env):
        super().__init__(env)
        self.log = (line for line in "cannot be copied, and is not used")
        self.bonus = {1.0: 1}

    def reward(self, reward):
        return self.scale(reward) + self.bonus.get(reward, 0) + self.action_space.n

    def scale(self, reward):
        return self.factor * reward


class Doubled(Scaled):
    def reward(self, reward):
        return 2 * super().reward(reward)


def test_stateless_user_class_is_applied():
    assert get_entries(read_env_model(Doubled(make_lake())).table, 14, 2)[1] == [8, 16, 8]


class CountingEnv(gym.Env):
    observation_space, action_space = Discrete(1), Discrete(1)
    tax = 1

    def __init__(self):
        self.P = {0: {0: [(1.0, 0, 1.0, False)]}}
        self.price, self.prices, self.notes = 3, {"step": 3}, []
        self.steps, self.visits, self.wear, self.age = 0, [0], 0, 0

    def step(self, action):
        self.steps += 1
        self.visits[0] += self.price
        increment_wear(self)
        return 0, 1.0, False, False, {}

    @property
    def late(self):
        return self.steps > 5

    def reset(self, **_):
        self.age += 1
        return 0, {}


def increment_wear(env):
    env.wear += 1


class Cached(gym.RewardWrapper):
    @functools.cache  # noqa: B019
    def reward(self, reward):
        return reward + 3


STATELESS = {
    "cached function": lambda env: wrap_reward(functools.lru_cache(lambda r: r + 3))(env),
    "cached method": Cached,
    "number": lambda env: wrap_reward(lambda r: r + env.unwrapped.price)(env),
    "dict": lambda env: wrap_reward(lambda r: r + env.prices["step"])(env),
    "of the class": lambda env: wrap_reward(lambda r: r + 3 * env.tax)(env),
    "by name": lambda env: wrap_reward(lambda r: r + env.get_wrapper_attr("price"))(env),
    "table": lambda env: wrap_reward(lambda r: r + 3 * len(env.P))(env),
}


@pytest.mark.parametrize("wrap", STATELESS.values(), ids=STATELESS)
def test_caches_and_constants_of_the_env_are_not_state(wrap):
    assert get_entries(read_env_model(wrap(CountingEnv())).table, 0, 0)[1] == [4]


@pytest.mark.parametrize(
    "use",
    [
        lambda env: env.steps,
        lambda env: env.visits[0],
        lambda env: env.wear,
        lambda env: env.age,
        lambda env: env.late,
        lambda env: env.get_wrapper_attr("steps"),
        lambda env: env.notes.append(1) or len(env.notes),
    ],
)
def test_reward_that_reads_a_changing_attribute_is_rejected(use):
    env = CountingEnv()
    with pytest.raises(ValueError, match="not stateless"):
        read_env_model(wrap_reward(lambda reward: reward + use(env))(env))
    assert env.notes == []


class Counting(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.seen = []

    def reward(self, reward):
        self.seen.append(reward)
        return reward if len(self.seen) < 1000 else 0


class ClassCounter(gym.RewardWrapper):
    calls = 0

    def reward(self, reward):
        ClassCounter.calls += 1
        return reward / ClassCounter.calls


class InheritedCounter(ClassCounter):
    def reward(self, reward):
        return super().reward(reward)


class Annealed(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward - 0.04 * (self.steps < 500_000)


class StateDependent(gym.RewardWrapper):
    def reward(self, reward):
        return reward + (self.env.unwrapped.s == 15)


class Repeating(gym.ActionWrapper):
    last = None

    def action(self, action):
        repeated, self.last = action == self.last, action
        return 0 if repeated else action


class RunningMaxNormalized(gym.RewardWrapper):
    """Its results are constant only after it has received the largest cost."""

    largest = 1

    def reward(self, reward):
        self.largest = max(self.largest, abs(reward - 2))
        return (reward - 2) / self.largest


class Budgeted(gym.RewardWrapper):
    budget = 50_000.0

    def reward(self, reward):
        self.budget -= reward
        return reward * (self.budget > 0)


class Noise:
    def __call__(self, reward):
        return reward + (GENERATOR.random() < 1e-9)


class RandomAction(gym.ActionWrapper):
    def action(self, action):
        return self.action_space.sample() if self.np_random.random() < 1e-9 else action


def count_calls(reward):
    global CALLS
    CALLS += 1
    return reward * (CALLS % 7 > 0)


def wrap_reward(function):
    return lambda env: wrappers.TransformReward(env, function)


def read_clock_in_method(env):
    class Timed(gym.RewardWrapper):
        def reward(self, reward):
            return reward * (self.clock() < deadline)

    wrapper, deadline = Timed(env), time.monotonic() + 3600
    wrapper.clock = time.monotonic
    return wrapper


STATEFUL = {
    "clock": wrap_reward(lambda r, deadline=time.time() + 86400: r * (time.time() < deadline)),  # noqa: B008
    "clock attribute": read_clock_in_method,
    "date": wrap_reward(lambda r: r + (datetime.datetime.now().hour < 12)),
    "list": Counting,
    "class counter": ClassCounter,
    "parent's counter": InheritedCounter,
    "late change": Annealed,
    "budget": Budgeted,
    "order": RunningMaxNormalized,
    "state": StateDependent,
    "last action": Repeating,
    "callable object": wrap_reward(Noise()),
    "end of the episode": lambda env: wrap_reward(lambda r: r - (env._elapsed_steps > 95))(env),
    "generator": wrap_reward(lambda r, noise=(n for n in range(9)): r + next(noise)),
    "env's generator": RandomAction,
    "sticky": lambda env: wrappers.StickyAction(env, 0.25),
    "closure": lambda env: wrap_reward(lambda r: r + getattr(env.unwrapped, "s", 0))(env),
    "global counter": wrap_reward(count_calls),
    "global generator": wrap_reward(lambda r: r + (GENERATOR.random() < 1e-9)),
    "partial": wrap_reward(functools.partial(lambda g, r: r + (g.random() < 1e-9), GENERATOR)),
    "iterator": wrap_reward(lambda r, steps=itertools.count(): r + (next(steps) > 900)),  # noqa: B008
    "random": wrap_reward(lambda r: r + (random.random() < 1e-9)),
    "numpy": wrap_reward(lambda r: r + (np.random.rand() < 1e-9)),  # noqa: NPY002
    "fresh generator": wrap_reward(lambda r: r + (np.random.default_rng().random() < 0.05)),
}


@pytest.mark.parametrize("wrap", STATEFUL.values(), ids=STATEFUL)
def test_stateful_wrappers_are_rejected_and_not_modified(wrap):
    def take_snapshot():
        generators = [g.bit_generator.state for g in (GENERATOR, env.np_random)]
        legacy = np.random.get_state()  # noqa: NPY002
        seen = list(getattr(env, "seen", ()))
        return (
            generators,
            random.getstate(),
            legacy[1].tolist(),
            legacy[2],
            CALLS,
            ClassCounter.calls,
            seen,
        )

    env = wrap(make_lake())
    env.reset(seed=0)
    before = take_snapshot()
    with pytest.raises(ValueError, match=rf"{type(env).__name__} .*gridworlds\.tabulate\(env\)"):
        read_env_model(env)
    assert take_snapshot() == before


class StepOverride(gym.Wrapper):
    def step(self, action):
        return self.env.step(action)


class TimeLimitOverride(wrappers.TimeLimit):
    def step(self, action):
        return super().step(0)


class DecoratedOverride(wrappers.TimeLimit):
    @functools.wraps(wrappers.TimeLimit.step)
    def step(self, action):
        return super().step(0)


class MultipleInheritance(wrappers.RecordEpisodeStatistics, gym.RewardWrapper):
    def reward(self, reward):
        return reward - 1


def patch_step(env):
    env.step = lambda action: env.env.step(0)
    return env


@pytest.mark.parametrize(
    "wrap",
    [
        StepOverride,
        wrappers.NormalizeReward,
        lambda env: TimeLimitOverride(env, 5),
        lambda env: DecoratedOverride(env, 5),
        MultipleInheritance,
        patch_step,
    ],
)
def test_other_wrappers_that_override_step_are_rejected(wrap):
    with pytest.raises(ValueError, match="overrides `step`"):
        read_env_model(wrappers.RecordEpisodeStatistics(wrap(make_lake())))


def test_a_wrappers_own_table_is_the_model():
    env = StepOverride(make_lake())
    env.P = make_lake(is_slippery=False).unwrapped.P
    world = read_env_model(wrappers.TransformReward(env, lambda reward: 5 * reward))
    assert get_entries(world.table, 14, 2) == ([15], [5])
    assert (world.start[0], world.step_limit, world.goal_states.tolist()) == (1, 100, [15])


def test_a_table_assigned_to_a_wrapper_that_ignores_it_is_rejected():
    env = make_lake()
    env.P = make_lake().unwrapped.P
    assert read_env_model(env).step_limit == 100
    env.P = make_lake(is_slippery=False).unwrapped.P
    with pytest.raises(ValueError, match=r"TimeLimit .* Assign it to `env\.unwrapped\.P`"):
        read_env_model(env)


def test_a_forwarded_table_is_not_the_wrappers_own():
    env = Scaled(make_lake())
    env.P = env.unwrapped.P
    assert get_entries(read_env_model(env).table, 14, 2)[1] == [4, 8, 4]


class Logging(gym.RewardWrapper):
    """Logs to attributes, files and standard output, none of which affects the reward."""

    total_calls = 0

    def __init__(self, env, path):
        super().__init__(env)
        self.file, self.path, self.lock = path.open("w"), path, threading.Lock()
        self.last, self.total, self.calls, self.visits = None, 0, 0, np.zeros(16)

    def reset(self, **options):
        self.total = 0
        return super().reset(**options)

    def reward(self, reward):
        with self.lock, open(self.path, "a") as reopened:
            self.last, self.when = reward, time.time()
            self.total, self.calls = self.total + reward, self.calls + 1
            self.visits[self.unwrapped.s] += 1
            Logging.total_calls += 1
            print(reward)
            self.file.write("step")
            reopened.write("step")
        return reward - 0.04


def test_logging_wrapper_is_applied_and_not_modified(tmp_path, capsys):
    env = Logging(make_lake(), tmp_path / "log")
    world = read_env_model(env)
    env.file.close()
    assert get_entries(world.table, 14, 2)[1] == [-0.04, 0.96, -0.04]
    assert world.start[0] == 1
    assert (env.last, env.calls, Logging.total_calls, env.visits.sum()) == (None, 0, 0, 0)
    assert (env.path.read_text(), capsys.readouterr().out) == ("", "")


@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLakeClassic8x8-v0"])
def test_reading_the_model_does_not_affect_a_running_episode(name):
    def run_episode(interrupt):
        env = Doubled(wrappers.RecordEpisodeStatistics(gym.make(name)))
        env = wrappers.FlattenObservation(env)
        env.reset(seed=1)
        if interrupt:
            read_env_model(env).observer.observation(3)
        return [env.step(3)[0].argmax() for _ in range(50)], env.env.env.episode_lengths

    assert run_episode(interrupt=True) == run_episode(interrupt=False)


def test_partial_model_skips_only_rejected_wrappers():
    env = wrappers.TransformAction(
        StepOverride(gym.make("FrozenLakeClassic-v0")), lambda a: 3 - a, None
    )
    world = read_partial_model(ClassCounter(env))
    assert (world.skipped, world.inner_actions) == (("StepOverride", "ClassCounter"), (3, 2, 1, 0))
    assert (world.layout.moves[0], world.named_actions.labels[0]) == ((-1, 0), "up")
    assert world.variables.names == ("row", "column")


def test_an_observation_that_turns_to_nan_depends_on_more_than_the_state():
    env = make_lake()

    def observe_until_failure(state):
        return np.array([state if env._elapsed_steps < 10 else np.nan])

    observer = read_env_model(
        wrappers.TransformObservation(env, observe_until_failure, None)
    ).observer
    with pytest.raises(ValueError, match=r"returned array\(\[\d+\]\) and then .*nan"):
        observer.observation(0)


def test_reward_wrapper_may_index_by_integer_rewards():
    env = wrappers.TransformReward(make_lake(), lambda reward: (-0.01, 1)[reward])
    assert get_entries(read_env_model(env).table, 14, 2)[1] == [-0.01, 1, -0.01]
    env = wrappers.TransformReward(make_lake(), lambda reward: np.array([2, 3])[reward])
    assert get_entries(read_env_model(env).table, 14, 2)[1] == [2, 3, 2]


def test_features_from_a_generator_seeded_by_the_state_are_stateless():
    def compute_features(state):
        return np.random.default_rng(state).normal(size=3)

    observer = read_env_model(
        wrappers.TransformObservation(make_lake(), compute_features, None)
    ).observer
    assert observer.observation(5).tolist() == compute_features(5).tolist()


def test_observations_are_computed_in_blocks(monkeypatch):
    monkeypatch.setattr("gridworlds.table.wrappers.observer.MAX_CACHE_BYTES", 1500)
    observer = read_env_model(wrappers.FlattenObservation(make_lake())).observer
    assert [observer.observation(state).argmax() for state in (15, 0, 9)] == [15, 0, 9]


class Recorder(gym.Wrapper):
    is_passive_wrapper = True

    def step(self, action):
        raise AssertionError("A copy must omit a passive wrapper")


def test_declared_passive_wrapper_is_ignored_unless_a_subclass_overrides_it():
    class Overriding(Recorder):
        def step(self, action):
            return self.env.step(0)

    assert get_entries(read_env_model(Scaled(Recorder(make_lake()))).table, 14, 2)[1] == [4, 8, 4]
    with pytest.raises(ValueError, match="Overriding overrides `step`"):
        read_env_model(Overriding(make_lake()))


def test_wrapper_that_renames_a_file_is_rejected_by_planners_but_can_be_stepped(tmp_path):
    class Checkpointing(gym.RewardWrapper):
        def reward(self, reward):
            (tmp_path / "new").write_text(str(reward))
            (tmp_path / "new").replace(tmp_path / "checkpoint")
            return reward

    env = Checkpointing(make_lake())
    with pytest.raises(ValueError, match=r"^Checkpointing tried to change .*checkpoint"):
        agents.solve(env)
    assert not list(tmp_path.iterdir())
    agents.rollout(env, [0] * 16, 1, seed=0)
    assert (tmp_path / "checkpoint").read_text() == "0"


class Corridor(gym.Env):
    """Reaches state 2 in two steps. Its attributes come from the constructor."""

    observation_space, action_space = Discrete(3), Discrete(1)

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def reset(self, **options):
        self.s = 0
        return 0, {}

    def step(self, action):
        self.s += 1
        return self.s, 1.0, self.s == 2, False, {}


@pytest.mark.parametrize(
    "P",
    [np.zeros(3), 101.3, "pressure", {"mass": 1.0}, np.eye(3), [[(0, 1), (1, 1)]], []],
    ids=repr,
)
def test_unrelated_p_attribute_is_not_a_table(P):
    env = Corridor(P=P)
    assert agents.rollout(env, lambda _: 0, 2).returns.tolist() == [1.99, 1.99]
    assert agents.q_learning(env, 3, alpha=1, seed=0).values[0] == 1.99
    with pytest.raises(ValueError, match=r"`P` of Corridor .*gridworlds\.tabulate\(env\)"):
        read_env_model(env)
    wrapper = Scaled(make_lake())
    wrapper.P = P
    assert get_entries(read_env_model(wrapper).table, 14, 2)[1] == [4, 8, 4]


CORRIDOR_TABLE = {
    state: {0: [(1.0, min(state + 1, 2), state < 2, state > 0)]} for state in range(3)
}
DISCOUNTED_CALLS = {
    "solve": lambda env, **gamma: agents.solve(env, **gamma).values[0],
    "MDP": lambda env, **gamma: agents.value_iteration(agents.MDP.from_env(env), **gamma).values[0],
    "assess": lambda env, **gamma: agents.assess(env, [0] * 3, start=0, **gamma).expected_return,
    "rollout": lambda env, **gamma: agents.rollout(env, [0] * 3, 1, **gamma).returns[0],
    "learner": lambda env, **gamma: agents.q_learning(env, 3, alpha=1, **gamma).values[0],
    "tabulate": lambda env, **gamma: agents.solve(gridworlds.tabulate(env, **gamma)).values[0],
}


@pytest.mark.parametrize("call", DISCOUNTED_CALLS.values(), ids=DISCOUNTED_CALLS)
def test_foreign_gamma_below_one_half_must_be_confirmed(call):
    env = Corridor(P=CORRIDOR_TABLE, gamma=0.2)
    with pytest.raises(ValueError, match=r"Corridor\.gamma is 0\.2.* gamma=0\.99"):
        call(env)
    assert call(env, gamma=0.2) == pytest.approx(1.2)
    assert call(Corridor(P=CORRIDOR_TABLE, gamma=0.5)) == pytest.approx(1.5)


def test_small_gamma_of_an_env_of_this_library_is_used():
    env = gym.make("CustomMDP-v0", P=CORRIDOR_TABLE, gamma=0.2)
    assert agents.solve(env).gamma == 0.2
    env.gamma = 0.1
    assert agents.solve(env).gamma == 0.1


def test_integer_labels_are_read_through_wrappers():
    table = {-1: {2: [(1.0, 0, 1.0, False)], 3: [(1.0, 1, 0.5, True)]}}
    table |= {
        state: {action: [(1.0, 1, 1.0 - state, True)] for action in (2, 3)} for state in (0, 1)
    }
    env = gym.make("CustomMDP-v0", P=table, start=-1, gamma=1)
    env = wrappers.TransformAction(Scaled(env), lambda action: 13 - action, Discrete(2, start=10))
    solution = agents.solve(env)
    assert (solution(-1), solution.values[0]) == (11, 12)
    assert agents.rollout(env, solution, 1).returns.tolist() == [12]
    assert agents.check_model(env, seed=0, steps=100).pairs_tried == 4


@functools.cache
def get_visit_counts():
    return collections.Counter()


def add_count_bonus(reward):
    get_visit_counts()[reward] += 1
    return reward + 1 / get_visit_counts()[reward]


def test_counter_behind_a_cache_is_rejected_and_the_cache_stays_empty():
    calls = itertools.count(1)
    divide_by_call_count = functools.cache(lambda reward: reward / next(calls))
    for function in (add_count_bonus, divide_by_call_count):
        with pytest.raises(ValueError, match="not stateless"):
            read_env_model(wrappers.TransformReward(make_lake(), function))
    assert get_visit_counts.cache_info().currsize == divide_by_call_count.cache_info().currsize == 0


def test_copy_reads_the_modified_result_that_a_cache_holds():
    get_settings = functools.lru_cache(lambda: {"cost": 0})
    get_settings()["cost"] = 2
    env = wrappers.TransformReward(make_lake(), lambda reward: reward - get_settings()["cost"])
    assert get_entries(read_env_model(env).table, 14, 2)[1] == [-2, -1, -2]
