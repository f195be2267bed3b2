"""Helpers that read the content of a picture, from its pixels where possible."""

import gymnasium as gym
import numpy as np

import agents
import gridworlds


def make(env_id, **options):
    return gym.make(env_id, render_mode="rgb_array", **options)


def make_solved(env_id, gamma=None, **options):
    env = make(env_id, **options)
    return env, agents.solve(env, gamma=gamma or env.unwrapped.gamma)


def compute_luminance(color):
    linear = np.asarray(color) / 255
    linear = np.where(linear < 0.04045, linear / 12.92, ((linear + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def find_agent_pixels(pixels):
    """Return the mask of the pixels that have the agent's color."""
    return np.abs(pixels.astype(int) - (214, 36, 124)).sum(axis=-1) < 20


class PictureReader:
    """A subclass provides `pixels`, `labels` as (text, x, y) in cell units, and `to_pixel`."""

    def get_patch(self, row, column, top=-0.45, bottom=0.45, left=-0.45, right=0.45):
        x0, y0 = self.to_pixel(column + left, row + top)
        x1, y1 = self.to_pixel(column + right, row + bottom)
        return self.pixels[y0:y1, x0:x1]

    def get_color(self, row, column, y_offset=0.43, x_offset=-0.43):
        x, y = self.to_pixel(column + x_offset, row + y_offset)
        return self.pixels[y, x]

    def get_darkness(self, *location):
        return 1 - compute_luminance(self.get_color(*location))

    def get_foreground_mask(self, row, column, **bounds):
        return (
            np.abs(self.get_patch(row, column, **bounds) - self.get_color(row, column)).sum(axis=-1)
            > 150
        )

    def get_arrow_direction(self, row, column):
        """Return the direction of a cell's only arrow, whose head has more pixels than its tail."""
        y, x = np.nonzero(
            self.get_foreground_mask(row, column, top=-0.42, bottom=0.13, left=-0.23, right=0.25)
        )
        if np.ptp(x) > np.ptp(y):
            return "right" if x.mean() > (x.min() + x.max()) / 2 else "left"
        return "down" if y.mean() > (y.min() + y.max()) / 2 else "up"

    def get_texts(self, row=None, column=None):
        return [
            text
            for text, x, y in self.labels
            if row is None or (abs(x - column) < 0.5 and abs(y - row) < 0.5)
        ]


class FigureReader(PictureReader):
    def __init__(self, env, *solution, **layers):
        self.ax = gridworlds.plot(env, *solution, **layers)
        self.ax.figure.canvas.draw()
        self.pixels = np.asarray(self.ax.figure.canvas.buffer_rgba())[..., :3].astype(int)
        self.labels = [(text.get_text(), *text.get_position()) for text in self.ax.texts]

    def to_pixel(self, x, y):
        x_pixel, y_pixel = self.ax.transData.transform((x, y))
        return int(x_pixel), int(len(self.pixels) - y_pixel)


class FrameReader(PictureReader):
    """Reads the env's frame before the agent is drawn on it."""

    def __init__(self, env, *solution, **layers):
        gridworlds.set_overlay(env, *solution, **layers)
        env.reset(seed=0)
        env.render()
        self.scene, static_frame = env.unwrapped._renderer._static_frame
        self.pixels = static_frame.astype(int)
        positions = [
            (label.position - self.scene.origin) / self.scene.unit for label in self.scene.labels
        ]
        self.labels = [
            (label.text, position.real, position.imag)
            for label, position in zip(self.scene.labels, positions, strict=True)
        ]

    def to_pixel(self, x, y):
        position = self.scene.origin + self.scene.unit * complex(x, y)
        return int(position.real), int(position.imag)


def get_polygons(ax, role):
    """Return the vertices of the polygons that have `role`."""
    collections = [item for item in ax.collections if item.get_label() == f"_{role}"]
    return [path.vertices for item in collections for path in item.get_paths()]
