"""Cached results of a table are invalidated by an edit, and freed with the table."""

import copy
import gc
import pickle

import gymnasium as gym
import numpy as np
import pytest

import agents
import gridworlds
from gridworlds.table import read_env_table
from gridworlds.table.cache import TABLE_CACHE
from gridworlds.table.terminals import find_absorbing_states


def make_lake(size):
    return gym.make("FrozenLakeRandom-v0", size=size, hole_rate=0.1)


def add_an_exit(P):
    P[0][1] = [(1.0, 0, 5.0, True)]


def edit_an_entry(P):
    P[0][1][:] = [(1.0, 0, 5.0, True)]


def insert_array(P):
    P[0][1] = np.array([[1.0, 0, 5.0, True]])


def replace_a_row(P):
    P[0] = {action: [(1.0, 0, 5.0, True)] for action in range(4)}


@pytest.mark.parametrize("size", [4, 30])
@pytest.mark.parametrize("edit", [add_an_exit, edit_an_entry, insert_array, replace_a_row])
def test_edit_after_solving_is_detected(size, edit):
    env = make_lake(size)
    assert agents.solve(env).values[0] < 1
    edit(env.unwrapped.P)
    assert agents.solve(env).values[0] == pytest.approx(5)
    assert agents.solve(make_lake(size)).values[0] < 1


@pytest.mark.parametrize("size", [4, 30])
def test_an_env_is_analysed_once(size):
    env = make_lake(size)
    first, second = (agents.MDP.from_env(env).state_action_model for _ in range(2))
    assert first.transitions is second.transitions
    assert first.cache is second.cache


def test_cached_array_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        find_absorbing_states(read_env_table(make_lake(4).unwrapped))[0] = True


@pytest.mark.parametrize("size", [4, 30])
def test_cache_is_freed_with_env_and_not_pickled(size):
    gc.collect()
    before, env = len(TABLE_CACHE), make_lake(size)
    unsolved = len(pickle.dumps(env))
    gridworlds.to_text(env, agents.solve(env, 1))
    assert len(pickle.dumps(env)) < 1.01 * unsolved
    assert len(TABLE_CACHE) > before
    assert agents.solve(copy.deepcopy(env)).converged
    del env
    gc.collect()
    assert len(TABLE_CACHE) <= before


@pytest.mark.parametrize("kind", [np.float32, np.float16])
@pytest.mark.parametrize("width", [4, 200])  # A large P is lazy.
def test_edit_that_only_rounds_is_detected(kind, width):
    env = gym.make("CustomGrid-v0", desc=["S" + "." * width + "G"], noise=0.2, step_reward=-0.04)
    before, P = agents.solve(env, 1).values, env.unwrapped.P
    for row in P.values():
        for action, entries in row.items():
            row[action] = [(p, to, kind(reward), ends) for p, to, reward, ends in entries]
    after = agents.solve(env, 1).values
    assert np.array_equal(after, agents.solve(dict(P.items()), 1).values)
    assert not np.array_equal(after, before)
