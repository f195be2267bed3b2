"""The env that `tabulate` returns: its numbers, observations, actions, and side effects."""

import copy
import ctypes
import pickle
import random
import sys
import threading
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import RenderCollection, TimeLimit

import agents
from gridworlds import tabulate
from gridworlds.table.probing.env_copy import EnvCopy
from gridworlds.tabulation import transition_log
from tests.tabulation.envs import (
    END,
    PRESS,
    RIGHT,
    Corridor,
    assert_is_plain_corridor,
    get_cell,
    make_corridor,
)


def test_result_has_true_table_and_runs_real_env():
    real = Corridor()
    env = tabulate(real, goal_states=[END], gamma=0.9)
    assert_is_plain_corridor(env)
    assert agents.solve(env).values[0] == pytest.approx(0.9**4)
    assert agents.assess(env, [RIGHT] * 6).success_probability == pytest.approx(1)
    assert env.reset(seed=7)[0] == 0
    assert env.step(RIGHT)[:4] == (1, 0.0, False, False)
    assert real.cell == 1
    agents.check_model(env, steps=300)


@pytest.mark.parametrize("state", [None, lambda env: ("cell", env.cell)])
@pytest.mark.parametrize("start", [0, -7, 3])
def test_discrete_observations_keep_their_numbers(start, state):
    real = make_corridor(
        get_observation=lambda self: start + 2 * (END - self.cell) + 1,
        observation_space=spaces.Discrete(13, start=start),
    )
    env = tabulate(real, state, gamma=0.5)
    assert env.observation_space == real.observation_space
    assert env.reset()[0] == start + 11
    assert env.P[start + 3][RIGHT] == [(1, start + 1, 1, True)]
    solution = agents.solve(env)
    assert agents.rollout(real, lambda observation: solution(observation), 1).expected_steps == END


def test_discrete_actions_keep_their_numbers():
    class Shifted(gym.ActionWrapper):
        action_space = spaces.Discrete(3, start=-1)

        def action(self, action):
            return action + 1

    env = tabulate(Shifted(Corridor()))
    assert agents.solve(env)(2) == RIGHT - 1
    env.reset()
    assert env.step(RIGHT - 1)[0] == 1


def test_composite_actions_reach_step_in_their_own_type():
    class Composite(gym.ActionWrapper):
        action_space = spaces.Dict(keys=spaces.MultiDiscrete([2, 2]))

        def action(self, action):
            return int(action["keys"].sum())

    env = tabulate(Composite(Corridor()))
    assert [env.P[1][action][0][1] for action in range(4)] == [0, 2, 2, 1]
    agent = lambda cell: {"keys": np.array([1, 0])}  # noqa: E731
    assert agents.assess(env.with_real_observations(), agent).regret == pytest.approx(0)


@dataclass(unsafe_hash=True)
class Reading:
    cell: int


def reuse_buffer(self):
    vars(self).setdefault("buffer", np.zeros(2, int))[0] = self.cell
    return self.buffer


@pytest.mark.parametrize("state", [None, get_cell])
@pytest.mark.parametrize(
    ("get_observation", "read_cell"),
    [
        (reuse_buffer, lambda observation: observation[0]),
        (lambda self: np.eye(6)[[self.cell] * 6], lambda observation: observation[0].argmax()),
        (lambda self: {"at": np.array([self.cell]), "task": "go"}, lambda x: x["at"][0]),
        (lambda self: (self.cell, [0.5]), lambda observation: observation[0]),
        (lambda self: Reading(self.cell), lambda observation: observation.cell),
    ],
)
def test_real_observations_are_accepted(get_observation, read_cell, state):
    real = make_corridor(get_observation=get_observation)
    env = tabulate(real, state, gamma=0.5)
    assert agents.solve(env)(real.reset()[0]) == RIGHT
    stop_early = lambda observation: RIGHT if read_cell(observation) < 4 else PRESS  # noqa: E731
    assert agents.assess(env.with_real_observations(), stop_early).regret == pytest.approx(0.5**4)


@pytest.mark.parametrize(
    "get_observation",
    [lambda self: (self.cell, self.time), lambda self: self.cell + self.np_random.normal()],
)
def test_observations_that_vary_within_a_state_cannot_be_evaluated(get_observation):
    env = tabulate(make_corridor(get_observation=get_observation), get_cell)
    assert_is_plain_corridor(env)
    with pytest.raises(ValueError, match="two different observations"):
        env.with_real_observations()


def test_env_files_and_global_generators_are_unchanged(tmp_path):
    log, path = [], tmp_path / "log.txt"

    def get_bonus(self, action):
        log.append(action)
        self.trail[self.cell] += 1
        type(self).total += 1
        with self.lock, path.open("a") as file:
            file.write("step")
        return random.random() < 0 or np.random.rand() < 0  # noqa: NPY002

    base = make_corridor(
        get_bonus=get_bonus, total=0, render_mode="rgb_array", lock=threading.Lock()
    )
    base.trail = np.zeros(6)
    real = TimeLimit(base, 30)
    real.reset(seed=1)
    real.step(RIGHT)

    def serialize_state():
        values = [vars(base), real._elapsed_steps, log, base.total, path.read_text()]
        return pickle.dumps([values, random.getstate(), np.random.get_state()])  # noqa: NPY002

    before = serialize_state()
    # A function that ignores its argument also sees the copy.
    assert_is_plain_corridor(tabulate(RenderCollection(real), lambda _: base.cell))
    with pytest.raises(ValueError, match="depends on `cell`"):
        tabulate(real, lambda _: 0)
    assert serialize_state() == before


BONUS, BONUSES, VISITS, VISITS_ALIAS = 0, {RIGHT: 0}, *[[0]] * 2


def test_variables_that_env_only_reads_keep_writes_of_other_threads(monkeypatch):
    namespace, cell_bonus = globals(), 0
    monkeypatch.setitem(namespace, "BONUS", 0)
    monkeypatch.setitem(namespace, "BONUSES", bonuses := {RIGHT: 0})

    def write_variables():
        nonlocal cell_bonus
        is_active.wait(60)
        namespace["BONUS"] = cell_bonus = 0.0
        BONUSES["written"] = True

    def get_bonus(self, action):
        VISITS_ALIAS[0] += 1
        assert VISITS[0] > 0
        return BONUS + cell_bonus + BONUSES.get(action, 0) + BONUSES[RIGHT]

    is_active = threading.Event()
    (thread := threading.Thread(target=write_variables)).start()
    with EnvCopy(real := make_corridor(get_bonus=get_bonus)).activate():
        is_active.set()
        thread.join()
    assert (type(BONUS), type(cell_bonus), "written" in bonuses) == (float, float, True)
    assert_is_plain_corridor(tabulate(real))
    assert VISITS == [0]


def test_native_state_is_used_only_on_request():
    class Native(Corridor):
        def __init__(self):
            self.pointer = ctypes.pointer(ctypes.c_int(3))

        cell = property(
            lambda self: self.pointer[0], lambda self, cell: self.pointer.__setitem__(0, cell)
        )

    real = Native()
    with pytest.raises(ValueError, match=r"cannot be copied.*share_native=True"):
        tabulate(real)
    assert real.cell == 3
    assert_is_plain_corridor(tabulate(real, share_native=True))
    unused = Corridor()
    unused.window = real.pointer
    assert_is_plain_corridor(tabulate(unused))


def test_step_raises_after_env_changes_and_copies_are_independent():
    real = Corridor()
    env = tabulate(real)
    env.reset()
    for duplicate in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert duplicate.step(RIGHT)[0] == 1
    assert real.cell == 0
    real.get_bonus = lambda action: 5
    with pytest.raises(ValueError, match=r"reward 5.0.*the table does not list"):
        env.step(RIGHT)


@pytest.mark.parametrize(
    ("make_env", "options", "cause"),
    [
        (lambda: gym.make("CartPole-v1"), {}, "uniform.*discretize"),
        (
            lambda: gym.make("CartPole-v1"),
            {"seed": 0, "max_states": 2000},
            "continuous.*discretize",
        ),
        (Corridor, {"state": lambda env: env.time, "max_states": 3}, "max_states=3|depends on"),
        (lambda: gym.make("Pendulum-v1"), {}, "action space"),
        (lambda: make_corridor(action_space=spaces.Discrete(10**9)), {}, "at most 100,000"),
        (lambda: gym.make_vec("Taxi-v4", 2), {}, "single env"),
        (Corridor, {"state": "cell"}, "function of the env"),
        (Corridor, {"seed": []}, "seed must be"),
        (Corridor, {"samples": 0}, "samples must be"),
        (lambda: make_corridor(gamma=0.2), {}, "gamma="),
        (lambda: make_corridor(get_bonus=lambda *_: np.ones(2)), {}, "vector.*TransformReward"),
        (lambda: make_corridor(get_bonus=lambda x, _: 1 / (3 - x.cell)), {}, "state 2.*Zero"),
    ],
)
def test_error_names_cause(make_env, options, cause):
    with pytest.raises(ValueError, match=cause):
        tabulate(make_env(), **options)


def test_large_observations_are_rejected_early(monkeypatch):
    monkeypatch.setattr(transition_log, "MAX_STATE_BYTES", 10**6)
    real = make_corridor(get_observation=lambda self: np.full(10_000, 9 * self.time + self.cell))
    with pytest.raises(ValueError, match="first 64 states take more than 1 MB"):
        tabulate(real)


def test_progress_is_shown(monkeypatch, capsys):
    monkeypatch.setattr("gridworlds.table.progress.DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    tabulate(Corridor())
    assert "tabulate" in capsys.readouterr().err


class Nim(gym.Env):
    """Take up to three of seven sticks, but no more than remain."""

    observation_space, action_space = spaces.Discrete(8), spaces.Discrete(3)
    is_strict, move_count = True, 0

    def get_mask(self):
        return np.array([self.sticks >= count for count in (3, 2, 1)])

    def reset(self, *, seed=None, options=None):
        self.sticks, self.move_count = 7, 0
        return 7, {"action_mask": self.get_mask()}

    def step(self, action):
        assert self.get_mask()[action] or not self.is_strict
        self.sticks, self.move_count = max(self.sticks - 3 + action, 0), self.move_count + 1
        return self.sticks, -1, self.sticks == 0, False, {"action_mask": self.get_mask()}


def test_masked_actions_that_raise_are_unavailable():
    env, lenient = tabulate(Nim()), Nim()
    assert env.P[2] == {0: [], 1: [(1, 0, -1, True)], 2: [(1, 1, -1, False)]}
    env.reset()
    assert [env.step(action)[0] for action in (0, 1)] == [4, 2]
    with pytest.raises(ValueError, match="state 2, action 0 is unavailable"):
        env.step(0)
    lenient.is_strict = False
    assert tabulate(lenient).P[2][0] == [(1, 0, -1, True)]


def test_mask_that_depends_on_hidden_variable_is_rejected():
    class Tiring(Nim):
        def get_mask(self):
            return super().get_mask() & [self.move_count < 2, True, True]

    with pytest.raises(ValueError, match=r"mask allowed.*omits"):
        tabulate(Tiring())
