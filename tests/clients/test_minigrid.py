"""`tabulate` on the real Minigrid package."""

import copy
import runpy
from collections import deque
from functools import cache
from pathlib import Path

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward
from matplotlib import pyplot

import agents
from gridworlds import tabulate
from gridworlds.tabulation import search


@pytest.fixture(autouse=True)
def shorten_checks(monkeypatch):
    monkeypatch.setattr(search, "EXTRA_CHECK_STEPS", 800)


def read_state(env):
    world = env.unwrapped
    return (*world.agent_pos, world.agent_dir, world.carrying is not None, world.grid.encode())


def make_env(name, **options):
    return TransformReward(gym.make(f"MiniGrid-{name}-v0", **options), lambda r: float(r > 0))


@cache
def tabulate_task(name):
    return tabulate(make_env(name), read_state, seed=0)


def list_continuing_states(env):
    return {to for row in env.P.values() for ((_, to, _, ends),) in row.values() if not ends}


@pytest.mark.parametrize(("name", "state_count"), [("Empty-8x8", 140), ("DoorKey-5x5", 260)])
def test_state_counts(name, state_count):
    assert len(list_continuing_states(tabulate_task(name))) == state_count


@pytest.mark.parametrize("name", ["Empty-8x8", "DoorKey-5x5"])
def test_shortest_path_lengths(name):
    env = tabulate_task(name)
    assessment = agents.assess(env, agents.solve(env))
    assert assessment.expected_steps == pytest.approx(11)
    assert assessment.horizon == env.unwrapped.max_steps
    assert env.action_names[:3] == ("left", "right", "forward")


def count_shortest_path(real):
    """Search deep copies, which shares nothing with `tabulate`."""
    queue, visited = deque([real.unwrapped]), set()
    while queue:
        current = queue.popleft()
        for action in range(3):
            successor = copy.deepcopy(current)
            _, reward, terminated, _, _ = successor.step(action)
            if reward:
                return successor.step_count
            if (
                not terminated
                and (key := (*successor.agent_pos, successor.agent_dir)) not in visited
            ):
                visited.add(key)
                queue.append(successor)
    raise AssertionError("The goal is unreachable.")


@pytest.mark.parametrize("name", ["LavaGapS5", "Empty-8x8"])
def test_plan_is_shortest_path_in_real_env(name):
    env, real = tabulate_task(name), make_env(name)
    real.reset(seed=0)
    rollout = agents.rollout(env, agents.solve(env), episodes=1, gamma=1)
    assert (rollout.expected_return, rollout.expected_steps) == (1, count_shortest_path(real))
    agents.check_model(env, seed=0, steps=300)


@pytest.mark.parametrize("name", ["Empty-5x5", "DoorKey-5x5"])
def test_a_state_without_the_step_count_is_rejected(name):
    with pytest.raises(ValueError, match=r"action 2 \(forward\) gave .*`step_count`.*r > 0"):
        tabulate(gym.make(f"MiniGrid-{name}-v0"), read_state, seed=0)


def test_a_state_with_the_step_count_gives_minigrids_own_reward():
    real = gym.make("MiniGrid-Empty-5x5-v0", max_steps=12)
    env = tabulate(real, lambda env: (*read_state(env), env.unwrapped.step_count), gamma=1)
    assert agents.assess(env, agents.solve(env)).expected_return == pytest.approx(1 - 0.9 * 5 / 12)


def test_a_state_without_the_key_is_rejected():
    with pytest.raises(ValueError, match="depends on"):
        tabulate(make_env("DoorKey-5x5"), lambda env: read_state(env)[:3], seed=0)


def test_moving_obstacles_are_sampled():
    real = gym.make("MiniGrid-Dynamic-Obstacles-5x5-v0", n_obstacles=1)
    env = tabulate(TransformReward(real, np.sign), read_state, samples=8)
    assert env.estimated
    assert agents.rollout(env, agents.solve(env), episodes=20, seed=0).total_reward > 0.8


def test_agent_position_gives_x_and_y():
    assert tabulate_task("Empty-8x8").variables.names[:2] == ("x", "y")


def test_an_agent_that_sees_minigrids_observations_is_evaluated_exactly():
    def follow_the_wall(observation):
        ahead = observation["image"][3, 5, 0]
        return 1 if ahead == 2 else 2  # Turn right at a wall; else go forward.

    real = make_env("Empty-8x8")
    observation, total, done = real.reset(seed=0)[0], 0.0, False
    while not done:
        observation, reward, terminated, truncated, _ = real.step(follow_the_wall(observation))
        total += 0.99 ** (real.unwrapped.step_count - 1) * reward
        done = terminated or truncated
    visited = tabulate_task("Empty-8x8").with_real_observations()
    assert total > 0
    assert agents.assess(visited, follow_the_wall).expected_return == pytest.approx(total)
    assert np.array_equal(visited.reset()[0]["image"], real.reset(seed=0)[0]["image"])


def test_the_example_ends_with_no_regret(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pyplot, "show", lambda: None)
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "minigrid_regret.py"))
    pyplot.close("all")
    # The untrained agent never arrives, and the best arrives at its eleventh step.
    assert names["regrets"][0] == pytest.approx(0.95**10)
    assert names["regrets"][-1] == pytest.approx(0)
    assert (tmp_path / "figures" / "minigrid-regret.png").exists()
