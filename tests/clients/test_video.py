"""Gymnasium's `RecordVideo`. It needs moviepy, which requires an older Pillow."""

import gymnasium as gym
import numpy as np
from moviepy import VideoFileClip

import gridworlds
from tests.drawing.helpers import FrameReader, make_solved

LAKE = "FrozenLakeClassic-v0"


def test_record_video_records_the_overlay(tmp_path):
    env, solution = make_solved(LAKE)
    env = gym.wrappers.RecordVideo(env, str(tmp_path / "videos"), episode_trigger=lambda _: True)
    drawn = FrameReader(env, solution)
    env.step(0), env.step(0)
    env.close()
    with VideoFileClip(next((tmp_path / "videos").glob("*.mp4"))) as clip:
        recorded = clip.get_frame(0)
    x, y = drawn.to_pixel(1.6, 3.4)
    assert np.allclose(recorded[y, x], (33, 96, 170), atol=10)


def test_tabulating_a_recorded_env_writes_no_video(tmp_path):
    env = gym.make("FrozenLake-v1", is_slippery=False, render_mode="rgb_array")
    table = gridworlds.tabulate(gym.wrappers.RecordVideo(env, tmp_path / "videos"))
    assert table.observation_space.n == 16
    assert not list(tmp_path.glob("videos/*"))
