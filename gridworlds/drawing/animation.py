"""Animations of values and policies over iterations or episodes."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gridworlds.drawing.backends.notebook import build_player_html
from gridworlds.drawing.inputs.history import Source, read_q_at, read_timeline
from gridworlds.drawing.inputs.layers import Layers, read_layers
from gridworlds.drawing.inputs.number_format import format_short
from gridworlds.drawing.inputs.render_model import Drawable, read_render_model
from gridworlds.drawing.inputs.style import Over, Style, Where
from gridworlds.table.policies import PolicyLike

if TYPE_CHECKING:
    from matplotlib.colors import Colormap
    from PIL.Image import Image

    from gridworlds.drawing.backends.pixels import Frame

MAX_FRAMES = 60
"""This gives 15 seconds at the default `fps`, and 1 to 2 MB in a notebook."""
LAST_FRAME_SECONDS = 2.0
"""The minimum duration of the last frame, before a GIF loops."""
MIN_FPS, MAX_FPS = 0.1, 50
"""The range of `fps`. Browsers slow down a GIF with a higher frame rate."""


@dataclass(frozen=True, eq=False, repr=False)
class Animation:
    """The result of `animate`: frames that play in a notebook or a window, and save as a GIF.

    Attributes:
        frames: RGB arrays of shape (height, width, 3).
        iterations: The number of iterations or episodes completed at each frame; 0 at the start.
        fps: The frames per second.
    """

    frames: list[Frame]
    iterations: list[int]
    fps: float

    def save(self, path: str | os.PathLike[str]) -> Animation:
        """Write the frames as a looping GIF.

        Args:
            path: The file to write. An existing file is replaced.

        Returns:
            This animation, so that a notebook cell also plays it.

        Raises:
            ValueError: If `path` does not end in ".gif".
        """
        if Path(path).suffix.lower() != ".gif":
            raise ValueError(f"an animation is saved as a GIF, so {str(path)!r} must end in .gif")
        first, *rest = self._images
        durations = [round(1000 * seconds) for seconds in self._get_durations()]
        file = io.BytesIO()
        first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
        Path(path).write_bytes(file.getvalue())
        return self

    def show(self) -> None:
        """Play the frames once, in a window or below the running notebook cell."""
        from gridworlds.drawing.backends.pixels import as_surface
        from gridworlds.drawing.backends.window import open_screen

        screen = open_screen("gridworlds")
        try:
            for frame, seconds in zip(self.frames, self._get_durations(), strict=True):
                screen.show(as_surface(frame))
                screen.wait(seconds)
        finally:
            screen.close()

    def _get_durations(self) -> list[float]:
        return [1 / self.fps] * (len(self.frames) - 1) + [max(1 / self.fps, LAST_FRAME_SECONDS)]

    @cached_property
    def _images(self) -> list[Image]:
        """The frames with one shared palette, which reduces their size and prevents flicker."""
        from PIL import Image

        sample = np.concatenate([frame[::4, ::4] for frame in self.frames])
        palette = Image.fromarray(sample).quantize(255, Image.Quantize.MAXCOVERAGE)
        images = [
            Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
            for frame in self.frames
        ]
        # Quantization merges the background with similar colors, so restore its exact value.
        colors = np.reshape(images[0].getpalette() or [], (-1, 3))
        colors[np.asarray(images[0])[-1, -1]] = self.frames[0][-1, -1]
        for image in images:
            image.putpalette(colors.ravel().tolist())
        return images

    def _repr_html_(self) -> str:
        return build_player_html(self._images, self.fps, f"Animation of {len(self.frames)} frames")

    def __repr__(self) -> str:
        return f"Animation of {len(self.frames)} frames: call .save(path) or .show()"


def animate(
    env: Drawable,
    solution: Source,
    *,
    policy: PolicyLike | None = None,
    q: bool = False,
    fps: float = 4,
    shape: tuple[int, int] | None = None,
    limits: tuple[float, float] | None = None,
    cmap: str | Colormap | None = None,
    digits: int | None = None,
    colorbar: bool = True,
    show_states: bool = False,
    over: Over | None = None,
    where: Where | None = None,
) -> Animation:
    """Animate the values and the policy over iterations or episodes, on one color scale.

    A longer history is subsampled to 60 frames, more densely at the start.

    Args:
        env: An env, an `MDP` or a table, as for `plot`.
        solution: The result of a planner with `history=True`, of `backward_induction`, of a
            learner or of `RecordLearning`; or an array of shape (iterations, S).
        policy: A policy to draw on every frame. Defaults to the policy of each iteration.
        q: Whether to show Q values instead of state values. Defaults to False.
        fps: The frames per second, from 0.1 to 50. Defaults to 4.
        shape: As for `plot`.
        limits: The (low, high) of the color scale. Defaults to the range over all frames.
        cmap: As for `plot`.
        digits: As for `plot`.
        colorbar: As for `plot`.
        show_states: As for `plot`.
        over: As for `plot`.
        where: As for `plot`.

    Returns:
        An `Animation`, which has `save(path)` and `show()`, and plays in a notebook.

    Raises:
        TypeError: If an argument has the wrong type.
        ValueError: If `solution` has no history, does not match `env`, or lacks the Q values for
            `q=True`; or if an option is invalid.

    Example:
        >>> import gymnasium as gym
        >>> import agents, gridworlds
        >>> env = gym.make("BookGrid-v0")
        >>> solution = agents.value_iteration(env, max_iter=3, history=True)
        >>> gridworlds.animate(env, solution).iterations
        [0, 1, 2, 3]
    """
    from gridworlds.drawing.backends import pixels
    from gridworlds.drawing.scenes.colors import ColorScale
    from gridworlds.drawing.scenes.compose import compose_scene, compute_default_size

    model = read_render_model(env, shape, solution)
    timeline = read_timeline(solution).prepend_initial()
    if not (isinstance(fps, Real) and MIN_FPS <= float(fps) <= MAX_FPS):
        raise ValueError(f"fps must be from {MIN_FPS} to {MAX_FPS}, not {fps!r}")
    if not isinstance(q, bool | np.bool_):
        raise TypeError("q must be True or False: an animation takes its Q values from `solution`")
    if q and timeline.data.q is None:
        raise ValueError("q=True needs the result of a planner, or of a learner of Q values")
    style = Style(limits, cmap, digits, colorbar, show_states, over, where)
    shown = _subsample_indices(len(timeline.snapshots))

    # A frame without a policy gets an empty one, so that all frames have the same layout.
    default_policy = policy
    if policy is None and timeline.snapshots[-1].policy is not None:
        default_policy = np.zeros((model.table.n_states, model.table.n_actions), bool)

    def read_frame_layers(index: int) -> Layers:
        data = timeline.get_data_at(index)
        frame_policy = default_policy if data.policy is None else policy
        if data.states is None and data.policy is None and data.values is not None:
            # The user's own rows may have the shape of the grid.
            layers = read_layers(model, values=data.values, policy=frame_policy, style=style)
        else:
            layers = read_layers(model, data, policy=frame_policy, style=style)
        return replace(layers, q=read_q_at(timeline, index, model)) if q else layers

    if limits is None:
        arrays = (
            array for item in map(read_frame_layers, shown) for array in (item.values, item.q)
        )
        scales = [ColorScale.from_values(array, None) for array in arrays if array is not None]
        if scales:
            bounds = min(scale.low for scale in scales), max(scale.high for scale in scales)
            style = replace(style, limits=bounds)

    frames, size = [], compute_default_size(model, style)
    for index in shown:
        scene = compose_scene(model, read_frame_layers(index), *size, is_frame=True)
        surface = pixels.render_scene(scene)
        count, residual = timeline.counts[index], timeline.snapshots[index].residual
        status = f"{timeline.unit} {count} of {timeline.counts[-1]}"
        if count and not np.isnan(residual):
            status += f", largest change {format_short(residual)}"
        pixels.draw_sprites(surface, [scene.create_status_sprite(status)])
        frames.append(pixels.to_frame(surface))
    return Animation(frames, [timeline.counts[index] for index in shown], fps)


def _subsample_indices(count: int) -> list[int]:
    """Return up to `MAX_FRAMES` indices from 0 to `count - 1`, with increasing gaps."""
    frame_count = min(count, MAX_FRAMES)
    skipped = np.rint(np.linspace(0, 1, frame_count) ** 4 * (count - frame_count)).astype(int)
    return (np.arange(frame_count) + skipped).tolist()
