"""The rewards printed on a grid are those of the user's env."""

import gymnasium as gym
import numpy as np

import gridworlds
from tests.drawing.helpers import FigureReader, make


def set_reward(env, state, reward, actions=range(4)):
    for action in actions:
        row = env.unwrapped.P[state]
        row[action] = [(p, target, reward, terminated) for p, target, _, terminated in row[action]]


def test_edited_exit_shows_new_reward_and_color(picture):
    env = make("BookGrid-v0")
    assert picture(env).get_texts(0, 3) == ["+1"]
    set_reward(env, 3, -5.0)
    drawn = picture(env)
    assert drawn.get_texts(0, 3) == ["−5"]
    assert (drawn.get_color(0, 3, 0.3, -0.3) == drawn.get_color(1, 3, 0.3, -0.3)).all()
    assert gridworlds.to_text(env).split()[3] == "-5"


def test_exit_with_varying_rewards_shows_no_number(picture):
    env = make("BookGrid-v0")
    set_reward(env, 3, 7.0, actions=[0])
    assert picture(env).get_texts(0, 3) == []


def test_frames_follow_edits_in_a_large_world():
    env = gym.make("CustomGrid-v0", desc=["S" + " ." * 18 + " 3"] * 20, render_mode="ansi")
    env.reset(seed=0)
    assert "+8" not in env.render()
    set_reward(env, 19, 8.0)
    assert "+8" in env.render()


def test_goals_holes_and_jumps_follow_reward_wrappers(picture):
    world = make("RussellNorvigGridworld-v0")
    drawn = picture(gym.wrappers.TransformReward(world, lambda r: 3 * r), policy=[0] * 12)
    assert (drawn.get_texts(0, 3), drawn.get_texts(1, 3)) == (["+3"], ["−3"])
    jumps = gym.wrappers.TransformReward(make("JumpGridworld-v0"), lambda r: r / 5)
    assert "+2" in picture(jumps, policy=[0] * 25).get_texts(0, 1)


def test_status_line_shows_wrapped_reward():
    env = gym.wrappers.TransformReward(gym.make("BookGrid-v0", render_mode="ansi"), lambda r: r - 2)
    gridworlds.set_overlay(env, policy=[0] * 12)
    env.reset(seed=0)
    assert env.step(0)[1] == -2
    assert env.render().endswith("action up, reward -2\n")


def test_vector_wrappers_change_rewards_and_arrow_directions():
    envs = gym.wrappers.vector.TransformReward(gym.make_vec("BookGrid-v0", 3), lambda r: 4 * r)
    envs = gym.wrappers.vector.TransformAction(envs, lambda a: (a + 1) % 4)
    drawn = FigureReader(envs, policy=[0] * 12, values=np.arange(12.0))
    assert "+4" in drawn.get_texts(0, 3)
    assert drawn.get_arrow_direction(0, 1) == "right"
