"""Variables that the observation omits: counters, flags, logs and step limits."""

import os
import re

import numpy as np
import pytest
from gymnasium.utils import EzPickle
from gymnasium.wrappers import NormalizeReward, TimeLimit

import agents
from gridworlds import tabulate
from gridworlds.tabulation import search
from tests.tabulation.envs import (
    END,
    LEFT,
    PRESS,
    RIGHT,
    Corridor,
    assert_is_plain_corridor,
    get_cell,
    make_corridor,
)


def reward_key(self, action):
    self.memory = bool(self.memory) or (self.cell == 2 and action == PRESS)
    return self.memory and self.cell == END


def reward_two_keys(self, action):
    self.first = self.time and (self.first or (self.cell, action) == (1, PRESS))
    self.second = self.time and (self.second or (self.cell, action) == (3, PRESS))
    return bool(self.first and self.second and self.cell == END)


def reward_consecutive_presses(self, action):
    self.memory = (self.memory or 0) + 1 if action == PRESS and self.cell == 3 else 0
    return self.memory == 40


def reward_combination(self, action):
    code = [PRESS, LEFT, LEFT, PRESS, RIGHT, LEFT, PRESS, PRESS, LEFT, RIGHT, PRESS, LEFT] * 2
    typed = self.lock["typed"] if self.time else 0
    typed = typed + 1 if typed < len(code) and action == code[typed] else 0
    self.lock = {"clock": self.time, "typed": typed}
    return typed == len(code)


def reward_rare_flag(self, action):
    self.memory = self.memory or (self.cell == 1 and self.np_random.random() < 1e-6)
    return self.memory and self.cell == END


@pytest.mark.parametrize(
    ("get_bonus", "names"),
    [
        (reward_key, "`memory`"),
        (reward_two_keys, "`first`, `second`|`first`|`second`"),
        (reward_consecutive_presses, "`memory`"),
        (reward_combination, "`lock.typed`"),
        (reward_rare_flag, "`memory`"),
        (lambda self, action: -1e-6 * self.time * (self.cell == END), "`time`"),
        (lambda self, action: self.time == 37 and self.cell == 4 and action == PRESS, "`time`"),
        (lambda self, action: self.time > 550 and self.cell == END, "`time`"),
    ],
)
def test_incomplete_state_function_is_rejected(get_bonus, names, monkeypatch):
    monkeypatch.setattr(search, "EXTRA_CHECK_STEPS", 12_000)
    with pytest.raises(ValueError, match=rf"In state \d, action \d gave .* depends on ({names})"):
        tabulate(make_corridor(get_bonus=get_bonus), get_cell)


def test_recommended_state_function_works():
    real = TimeLimit(make_corridor(get_bonus=reward_key), 20)
    with pytest.raises(ValueError, match="depends on") as error:
        tabulate(real, get_cell)
    source = re.search(r"state=(lambda .*\)), where", str(error.value))[1]
    env = tabulate(real, eval(source, {"my_state": get_cell}))
    assert agents.solve(env, gamma=1).values[env.reset()[0]] == pytest.approx(2)


HAS_KEY, SHELF = False, {"key": False}


def list_flag_accessors():
    """Return pairs of functions that write a flag to some storage, and read it."""
    cell_flag = False

    def write_cell(self, flag):
        nonlocal cell_flag
        cell_flag = flag

    def write_global(self, flag):
        global HAS_KEY
        HAS_KEY = flag

    def access_default(self, flag=None, box=[False]):  # noqa: B006
        box[0] = box[0] if flag is None else flag
        return box[0]

    def write_large_array(self, flag):
        self.terrain[77] = flag

    class Rebuilt(EzPickle):
        flag = False

    def write_member(self, flag):
        vars(self).setdefault("part", Rebuilt()).flag = flag

    return {
        "closure": (write_cell, lambda self: cell_flag),
        "global": (write_global, lambda self: HAS_KEY),
        "global dict": (lambda self, flag: SHELF.update(key=flag), lambda self: SHELF["key"]),
        "class": (lambda self, flag: setattr(type(self), "key", flag), lambda self: self.key),
        "default": (access_default, access_default),
        "large array": (write_large_array, lambda self: bool(self.terrain[77])),
        "member": (write_member, lambda self: self.part.flag),
    }


def make_keyed_corridor(write_flag, read_flag):
    def get_bonus(self, action):
        if (self.cell, action) == (2, PRESS):
            write_flag(self, True)
        return read_flag(self) and self.cell == END

    env = make_corridor(
        get_bonus=get_bonus, on_reset=lambda self: write_flag(self, False), key=False
    )
    if write_flag.__name__ == "write_large_array":
        env.terrain = np.zeros(40_000)
    return env


@pytest.mark.parametrize("storage", list_flag_accessors())
def test_flag_joins_state_wherever_it_is_stored(storage):
    write_flag, read_flag = list_flag_accessors()[storage]
    real = make_keyed_corridor(write_flag, read_flag)
    real.reset()
    env = tabulate(real, gamma=0.9)
    assert not read_flag(real)
    assert len(env.P) == 12
    solution = agents.solve(env)
    assert solution.values[0] == pytest.approx(2 * 0.9**5)
    assert agents.rollout(env, solution, 1).total_reward == 2


def write_generator(self, flag):
    self.frames = (each for each in [flag])


def read_generator(self):
    write_generator(self, flag := next(self.frames))
    return flag


@pytest.mark.parametrize(
    ("write_flag", "read_flag"),
    [
        (write_generator, read_generator),
        (
            lambda self, flag: os.environ.update(CORRIDOR_KEY="1" * flag),
            lambda self: bool(os.environ["CORRIDOR_KEY"]),
        ),
    ],
)
def test_state_outside_snapshots_is_replayed(write_flag, read_flag, monkeypatch):
    monkeypatch.setenv("CORRIDOR_KEY", "")
    real = make_keyed_corridor(write_flag, read_flag)
    with pytest.raises(ValueError, match="state="):
        tabulate(real, get_cell)
    env = tabulate(real, lambda env: (env.cell, read_flag(env)), gamma=0.9)
    assert agents.solve(env).values[0] == pytest.approx(2 * 0.9**5)


def test_variable_that_reset_does_not_restore_is_rejected():
    def count_episode(self):
        self.episodes = getattr(self, "episodes", 0) + 1

    real = make_corridor(on_reset=count_episode, get_bonus=lambda self, _: self.episodes > 10)
    with pytest.raises(ValueError, match="`reset` does not restore"):
        tabulate(real)


def test_unbounded_hidden_variable_is_rejected():
    with pytest.raises(ValueError, match=r"depend on `.*more than 200 states"):
        tabulate(NormalizeReward(Corridor()), max_states=2000)


def test_oversized_hidden_variable_gets_a_state_function_that_works():
    def count_presses(self, action):
        self.memory = ((self.memory or 0) + (action == PRESS)) % 30
        return 0.01 * self.memory

    real = make_corridor(get_bonus=count_presses)
    with pytest.raises(ValueError, match="depend on `memory`") as error:
        tabulate(real, max_states=200)
    source = re.search(r"state=(lambda .*,\))\.", str(error.value))[1]
    assert "time" not in source
    assert len(tabulate(real, eval(source), max_states=200).P) == 6 * 30 + 1


def test_step_count_joins_state_after_following_advice():
    real = TimeLimit(make_corridor(get_bonus=lambda self, _: -0.01 * self.time), 10)
    with pytest.raises(ValueError, match="step count") as error:
        tabulate(real, max_states=100)
    max_states = int(re.search(r"max_states=([\d_]+)", str(error.value))[1])
    env = tabulate(real, gamma=1, max_states=max_states)
    assert agents.solve(env).values[0] == pytest.approx(0.9)


@pytest.mark.parametrize("limit", [5, 8, 500])
def test_step_limit_of_env_is_found(limit):
    env = tabulate(make_corridor(is_truncated=lambda self: self.time >= limit))
    assert_is_plain_corridor(env)
    assert agents.assess(env, [LEFT] * 6).expected_steps == pytest.approx(limit)


@pytest.mark.parametrize("limit", [7, 500])
def test_horizon_reported_as_terminated_becomes_step_limit(limit):
    env = tabulate(make_corridor(is_terminated=lambda self: self.cell == END or self.time == limit))
    assert_is_plain_corridor(env)
    assert agents.assess(env, [LEFT] * 6).expected_steps == pytest.approx(limit)
    assert agents.rollout(env, [LEFT] * 6, 1).expected_steps == limit
    assert f"after {limit} steps" in repr(agents.solve(env))


def test_termination_by_flag_is_not_a_horizon():
    def is_terminated(self):
        self.memory = (self.memory or 0) + (self.cell == 1)
        return self.cell == END or self.memory == 3

    env = tabulate(make_corridor(is_terminated=is_terminated))
    assert env.variables.names[-1] == "memory"


def test_states_beyond_step_limit_are_omitted():
    env = tabulate(TimeLimit(Corridor(), 3), lambda env: [env.env.cell, env.env.time])
    assessment = agents.assess(env, [RIGHT] * len(env.P))
    assert (assessment.optimal_return, assessment.expected_steps) == (0, 3)
    agents.check_model(env, steps=300)


def test_truncation_in_a_state_is_rejected():
    with pytest.raises(ValueError, match="state 2, action 1 truncated the episode at step 3"):
        tabulate(make_corridor(is_truncated=lambda self: self.cell == 3))


@pytest.mark.parametrize("entry", [tuple, np.array])
def test_trajectory_log_adds_few_steps(entry, monkeypatch):
    counts = []
    step_env = search.Runner.step_env
    monkeypatch.setattr(search.Runner, "step_env", lambda *a: counts.append(1) or step_env(*a))
    tabulate(Corridor())
    plain_count = len(counts)
    real = make_corridor(
        on_reset=lambda self: setattr(self, "log", []),
        get_bonus=lambda self, action: self.log.append(entry([self.cell, action])) or 0,
    )
    assert_is_plain_corridor(tabulate(real))
    assert len(counts) - plain_count < 1.5 * plain_count


@pytest.mark.parametrize("initial_value", [False, True])
def test_flag_drawn_by_reset_is_found_whatever_its_initial_value(initial_value):
    def draw_flag(self):
        self.is_lucky = bool(self.np_random.random() < 0.3)

    real = make_corridor(on_reset=draw_flag, get_bonus=lambda x, _: x.is_lucky and x.cell == END)
    real.is_lucky = initial_value
    env = tabulate(real, gamma=1)
    assert agents.solve(env).values @ env.initial_state_distrib == pytest.approx(1.3)
