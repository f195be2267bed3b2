"""Tests the explorer's window with posted events."""

import itertools
import random
from pathlib import Path

import gymnasium as gym
import pygame
import pytest

from agents.app.explorer import loop, view
from agents.app.explorer.state import Explorer
from gridworlds.drawing.scenes.colors import RED, WALL_GRAY
from gridworlds.env.registration import WORLDS


class WindowDriver:
    def __init__(self, env_id, **options):
        self.explorer = Explorer(gym.make(env_id, **options), name="world", seed=0)
        self.loop, self.clock = loop.EventLoop(self.explorer), itertools.count(1)

    def post(self, kind, **details):
        pygame.event.post(pygame.event.Event(kind, **details))

    def run_frames(self, frame_count=1):
        for _ in range(frame_count):
            self.loop.update(next(self.clock))

    def press(self, *keys):
        for key in keys:
            shift, _, name = key.rpartition("+")
            mod = pygame.KMOD_LSHIFT if shift else 0
            self.post(pygame.KEYDOWN, key=pygame.key.key_code(name), mod=mod)
        self.run_frames()

    def drag(self, first, *others, button=1):
        self.post(pygame.MOUSEBUTTONDOWN, pos=first, button=button)
        for point in others:
            self.post(pygame.MOUSEMOTION, pos=point)
        self.post(pygame.MOUSEBUTTONUP, pos=first, button=button)
        self.run_frames()

    def find_pixel_in(self, state):
        """Return a pixel in the cell of `state` that is outside its arrow and its number."""
        points = itertools.product(
            range(0, view.WINDOW_SIZE[0], 6), range(0, view.WINDOW_SIZE[1], 6)
        )
        x, y = next(point for point in points if self.loop.view.get_state_at(*point) == state)
        return x + 12, y + 70

    def get_color_at(self, point):
        return tuple(self.loop.view.render().get_at(point))[:3]

    @property
    def buttons(self):
        return {button.key: box for box, button in self.loop.view.panel.buttons}


@pytest.fixture
def open_window():
    drivers = []

    def open_window(env_id="RussellNorvigGridworld-v0", **options):
        drivers.append(WindowDriver(env_id, **options))
        return drivers[-1]

    yield open_window
    for driver in drivers:
        driver.loop.close()


def test_space_runs_value_iteration_and_the_picture_follows(open_window):
    driver = open_window()
    near, far = driver.find_pixel_in(2), driver.find_pixel_in(11)
    assert driver.get_color_at(near) == driver.get_color_at(far)
    driver.press("space")
    assert driver.explorer.planner.sweeps == 1
    driver.run_frames(20)
    assert driver.explorer.planner.solution.values[8] == pytest.approx(0.705308, abs=1e-6)
    assert sum(driver.get_color_at(near)) < sum(driver.get_color_at(far)) - 100
    driver.press("1")
    assert driver.get_color_at(near) == driver.get_color_at(far)


def test_dragging_paints_and_the_right_button_erases(open_window):
    driver = open_window()
    first, second, third = map(driver.find_pixel_in, (0, 1, 2))
    driver.drag(first, second)
    driver.post(pygame.MOUSEMOTION, pos=third)
    driver.run_frames()
    assert driver.explorer.grid.cells[0].tobytes() == b"##FG"
    assert driver.get_color_at(second) == pytest.approx(WALL_GRAY, abs=4)
    driver.press("h")
    driver.drag(third)
    driver.drag(first, button=3)
    # The mouse wheel.
    driver.drag(second, button=4)
    assert driver.explorer.grid.cells[0].tobytes() == b"F#HG"


def test_buttons_do_what_their_keys_do(open_window):
    driver = open_window()
    center = driver.buttons["shift+d"].center
    driver.drag((view.PANEL_RECT.left + center.real, center.imag))
    assert driver.explorer.gamma == 0.999
    driver.press("shift+d", "shift+d", "d")
    assert driver.explorer.gamma == 0.99


@pytest.mark.parametrize("presses", [(), ("tab",)])
def test_panel_fits_and_keys_are_unique(open_window, presses):
    driver = open_window()
    driver.press(*presses)
    panel = driver.loop.view.panel
    keys = [button.key for _, button in panel.buttons]
    assert len(set(keys)) == len(keys)
    assert all(box.right < panel.width and box.bottom < panel.height for box, _ in panel.buttons)


def test_unbounded_return_message_is_red(open_window):
    driver = open_window("JumpGridworld-v0")

    def count_red_pixels():
        heading = driver.loop.view.render().subsurface(
            0, 0, view.PANEL_RECT.left, view.SCENE_RECT.top
        )
        return (pygame.surfarray.array3d(heading) == RED).all(axis=2).sum()

    driver.press("o")
    assert count_red_pixels() == 0
    driver.press(*"ddddd")
    assert count_red_pixels() > 50


def test_policy_steps_follow_the_timer(open_window):
    driver = open_window("FrozenLakeDeterministic-v0")
    driver.press("o", "p")
    driver.loop.update(1.01)
    assert driver.explorer.episode.steps == 1
    driver.run_frames(5)
    assert driver.explorer.episode.state == 15


def test_screenshots_get_new_names(open_window):
    open_window().press("c", "c")
    assert sorted(path.name for path in Path().iterdir()) == ["world-1.png", "world-2.png"]
    assert pygame.image.load("world-2.png").get_size() == view.WINDOW_SIZE


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [*(w for w in WORLDS if "Custom" not in w), "Taxi-v4"])
def test_every_key_works_in_every_world(open_window, env_id):
    driver = open_window(env_id)
    keys = sorted(driver.buttons.keys() - {"escape", "c", "tab"})
    random.Random(env_id).shuffle(keys)
    driver.drag(view.SCENE_RECT.center)
    driver.press(*keys, "shift+d", "1", "2", "o")
    explorer = driver.explorer
    env = explorer.world.create_env()
    best = [
        max(
            sum(
                p * (r + explorer.gamma * explorer.planner.values[next_state] * (not terminated))
                for p, next_state, r, terminated in entries
            )
            for entries in env.P[state].values()
            if entries
        )
        for state in range(min(len(env.P), 12))
    ]
    assert explorer.planner.values[:12] == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(
    "event",
    [
        pygame.event.Event(pygame.KEYDOWN, key=pygame.K_ESCAPE, mod=0),
        pygame.event.Event(pygame.QUIT),
    ],
)
def test_the_command_opens_a_map_and_closes(run, monkeypatch, event):
    Path("maze.txt").write_text("S.G")
    script = [event, pygame.event.Event(pygame.KEYDOWN, key=pygame.K_m, mod=0)]
    monkeypatch.setattr(loop.time, "sleep", lambda _: script and pygame.event.post(script.pop()))
    assert run("explore maze.txt").code == 0
    assert Path("maze-1.txt").read_text() == "S.G\n"


def test_a_running_learner_changes_the_picture(open_window):
    driver = open_window()
    driver.press("tab")
    blank = pygame.surfarray.array3d(driver.loop.view.render().subsurface(view.SCENE_RECT))
    driver.press("v", "v")
    assert driver.explorer.learner.step_count == 2
    driver.press(*"eeeee", "space")
    driver.run_frames(3)
    assert driver.explorer.learner.step_count > driver.explorer.learner.episode_count + 3 >= 8
    now = pygame.surfarray.array3d(driver.loop.view.render().subsurface(view.SCENE_RECT))
    assert (now != blank).any(axis=2).mean() > 0.3
    driver.press("tab")
    assert (driver.explorer.learner, driver.explorer.planner.sweeps) == (None, 0)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["BookGrid-v0", "StudentDilemma-v0", "Forest-v0", "Taxi-v4"])
def test_every_key_works_in_learning_mode(open_window, env_id):
    driver = open_window(env_id)
    driver.press("tab")
    keys = sorted(driver.buttons.keys() - {"escape", "c", "tab"})
    random.Random(env_id).shuffle(keys)
    driver.press(*keys, "r", "e")
    assert (driver.explorer.learner.episode_count, driver.explorer.learner.error_message) == (1, "")
