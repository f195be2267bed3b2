import copy
import os
import pickle
import shutil
import signal
import subprocess
import sys

import numpy as np
import pygame
import pytest

import gridworlds
from tests.drawing.helpers import FrameReader, find_agent_pixels, make

LAKE = "FrozenLakeClassic-v0"


def test_agent_is_drawn_only_at_current_state():
    env = make("FrozenLakeDeterministic-v0")
    drawn = FrameReader(env)
    first = env.render()
    env.step(2), env.step(2)
    drawn.pixels = env.render()
    assert [
        bool(find_agent_pixels(drawn.get_patch(0, column)).mean() > 0.1) for column in range(4)
    ] == [0, 0, 1, 0]
    drawn.pixels[:] = 0
    env.reset()
    assert np.array_equal(env.render(), first)


def test_a_slip_shows_the_intended_move_hollow_and_the_real_one_solid():
    env = make(LAKE)
    env.unwrapped.P[0][1] = [(1.0, 1, 0.0, False)]
    drawn = FrameReader(env)
    env.step(1)
    drawn.pixels = env.render()
    assert find_agent_pixels(drawn.get_color(0, 0, 0, 0.48))
    assert tuple(drawn.get_color(0, 0, 0.48, 0)) == (255, 255, 255)
    assert find_agent_pixels(drawn.get_patch(0.5, 0, top=-0.1, bottom=0.1)).any()


@pytest.mark.parametrize("size", [(1, 3), (2, 9), 8, 20, 300, (2, 900), (400, 9)])
def test_frame_sides_are_bounded_multiples_of_16(size):
    env = make("FrozenLakeRandom-v0", size=size)
    env.reset()
    frame = env.render()
    assert (frame.dtype, frame.shape[2]) == (np.uint8, 3)
    assert all(96 <= side <= 1024 and side % 16 == 0 for side in frame.shape[:2])
    assert find_agent_pixels(frame).sum() > 30


def test_overlays_are_copied_cleared_and_pickled():
    env, values = make(LAKE), np.arange(16.0)
    env.reset()
    plain = env.render()
    gridworlds.set_overlay(env, values=values, rewards=True)
    overlaid = env.render()
    values[:] = 0
    assert overlaid.shape == (512, 512, 3)
    assert not np.array_equal(overlaid, plain)
    for env_copy in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert np.array_equal(env_copy.render(), overlaid)
    gridworlds.set_overlay(env)
    assert np.array_equal(env.render(), plain)


def test_a_graph_follows_edits_to_the_table():
    env = make("Forest-v0")
    assert "r = +7" not in FrameReader(env).get_texts()
    env.unwrapped.P[0][1][0] = (1.0, 0, 7.0, False)
    assert "r = +7" in FrameReader(env).get_texts()


def test_frames_render_after_pygame_quit():
    env = make(LAKE)
    FrameReader(env, values=np.arange(16))
    pygame.quit()
    drawn = FrameReader(env, values=np.arange(16) + 71)
    assert drawn.get_texts(0, 1) == ["72"]
    assert drawn.get_foreground_mask(0, 1).sum() > 100


WINDOWS = """
import subprocess, gymnasium as gym, pygame, gridworlds
from PIL import ImageGrab

def count():
    search = ["xdotool", "search", "--onlyvisible", "--class", "gridworlds-test"]
    print(len(subprocess.run(search, capture_output=True).stdout.split()), end=" ")

one, other = (gym.make(id, render_mode="human") for id in ("Forest-v0", "GridWorld-v0"))
one.metadata["render_fps"] = 50
one.reset(), other.reset(), count()
print((214, 36, 124) in {colour for _, colour in ImageGrab.grab().getcolors(10**6)}, end=" ")
theirs = gym.make("FrozenLake-v1", render_mode="human")
theirs.reset(), one.close(), theirs.step(0), other.step(0), count()
theirs.close(), count()
one.reset(), other.step(0), count()
pygame.joystick.init(), pygame.display.quit(), pygame.display.init()
one.reset(), other.reset(), count()
window = one.unwrapped._renderer._window
pygame.event.post(pygame.event.Event(pygame.WINDOWCLOSE, window=window._open_windows[window]))
other.reset(), one.reset(), count()
"""


@pytest.mark.skipif(
    not (shutil.which("xvfb-run") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
def test_x11_windows_open_and_close_independently():
    result = subprocess.run(
        ["xvfb-run", "-a", "-s", "-screen 0 1024x768x24 -noreset", sys.executable, "-c", WINDOWS],
        env=os.environ | {"SDL_VIDEODRIVER": "x11", "SDL_VIDEO_X11_WMCLASS": "gridworlds-test"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    # Plain pygame has one window, shared by all envs.
    counts = "2 True 2 0 2 2 1 " if getattr(pygame, "IS_CE", False) else "1 True 1 0 1 1 0 "
    assert (result.returncode, result.stdout) == (0, counts), result.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_sigterm_ends_the_process_after_a_human_frame():
    script = """
import os, signal, time, gymnasium as gym, gridworlds
gym.make("GridWorld-v0", render_mode="human").reset()
print("SDL_NO_SIGNAL_HANDLERS" in os.environ, flush=True)
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(1)
"""
    environment = {k: v for k, v in os.environ.items() if k != "SDL_NO_SIGNAL_HANDLERS"}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stdout) == (-signal.SIGTERM, "False\n")
