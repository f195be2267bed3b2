"""The backend-independent form of a picture: rasters, then polygons, then text, in pixels.

A point is the complex number `x + y * 1j` with y downward, so multiplication rotates and scales it.
"""

import functools
from collections.abc import Callable, Hashable
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ImageFont

from gridworlds.drawing.inputs.style import FOREGROUND, LIGHT_THEME, Color, Theme
from gridworlds.drawing.scenes.colors import Colors

type Points = NDArray[np.inexact]
"""Complex arrays. NumPy's annotations lose the complex type in arithmetic."""
type Align = Literal["left", "center", "right"]
type Move = tuple[int, int, float]
"""The previous state, the action and the reward."""

MIN_FONT_SIZE = 8


def compute_font_size(width: float, height: float, theme: Theme) -> int:
    """Return the font size of colorbars and captions in a picture of this size."""
    return max(round(theme.font_scale * min(max(width, height) / 36, 13)), MIN_FONT_SIZE + 1)


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def center(self) -> complex:
        return complex(self.left + self.width / 2, self.top + self.height / 2)

    @property
    def corners(self) -> Points:
        is_right, is_bottom = np.array([0, 1, 1, 0]), np.array([0, 0, 1, 1])
        return self.left + is_right * self.width + 1j * (self.top + is_bottom * self.height)


class Raster(NamedTuple):
    role: str
    colors: Colors
    box: Box


class Shapes(NamedTuple):
    role: str
    polygons: Points
    """One row of vertices per polygon."""
    colors: Colors


class Label(NamedTuple):
    text: str
    position: complex
    size: float
    color: Color = FOREGROUND
    bold: bool = False
    align: Align = "center"
    rotated: bool = False


class Sprite(NamedTuple):
    """The image that `draw(scene, *arguments)` draws at the origin, placed at `position`.

    The moving parts of a frame are sprites, so that each is rendered once and cached.
    """

    position: complex
    draw: Callable[..., None]
    arguments: tuple[Hashable, ...]


class Scene:
    """The primitives that a backend renders. Each kind of picture is a subclass."""

    supersampling = 2
    """The supersampling factor per axis, a power of two."""

    def __init__(self, width: float, height: float, theme: Theme = LIGHT_THEME) -> None:
        self.width, self.height, self.theme = width, height, theme
        self.font_size = compute_font_size(width, height, theme)
        self.status_position = complex(self.font_size, height - self.font_size)
        """The left end of a frame's status line."""
        self.rasters: list[Raster] = []
        self.shapes: list[Shapes] = []
        self.labels: list[Label] = []
        self.content_box = Box(0, 0, width, height)
        """The bounding box of the content."""
        self.origin, self.unit = 0j, 1.0
        """The origin and the unit of a figure's data coordinates. On a grid, the unit is a cell."""
        self.y_scale = 1.0
        """The ratio of the y unit to the x unit; negative if y increases upward."""

    def add_polygons(self, role: str, polygons: Points, colors: ArrayLike) -> None:
        """Add one polygon or rows of polygons, with one color or a color each."""
        polygons = np.atleast_2d(polygons)
        if polygons.size:
            polygon_colors = np.broadcast_to(np.asarray(colors, dtype=np.uint8), (len(polygons), 3))
            self.shapes.append(Shapes(role, polygons, polygon_colors))

    def add_text(
        self,
        text: str,
        position: complex,
        font_size: float,
        color: Color | Colors | None = None,
        bold: bool = False,
        align: Align = "center",
        rotated: bool = False,
    ) -> None:
        """Add a line of text, unless `font_size` is below `MIN_FONT_SIZE`."""
        if text and font_size >= MIN_FONT_SIZE:
            red, green, blue = map(int, self.theme.foreground if color is None else color)
            text_color = red, green, blue
            self.labels.append(
                Label(text, complex(position), float(font_size), text_color, bold, align, rotated)
            )

    def add_title(
        self,
        text: str,
        position: complex,
        max_width: float,
        rotated: bool = False,
        bold: bool = True,
    ) -> None:
        """Add a line of text, scaled down and then truncated to fit `max_width`."""
        text, font_size = self._fit_text(text, max_width, bold)
        self.add_text(text, position, font_size, bold=bold, rotated=rotated)

    def add_caption(
        self, text: str, left: complex, max_width: float, has_status: bool = False
    ) -> None:
        """Add a caption. With `has_status`, it is right-aligned beside the status line."""
        text, font_size = self._fit_text(
            text, max(max_width - 17 * self.font_size * has_status, max_width / 2), False
        )
        position = left + (max_width if has_status else max_width / 2)
        self.add_text(
            text,
            position,
            font_size,
            self.theme.secondary_text,
            align="right" if has_status else "center",
        )

    def _fit_text(self, text: str, max_width: float, bold: bool) -> tuple[str, float]:
        font_size = max(
            min(self.font_size, max_width / max(measure_text(text, bold), 1)), MIN_FONT_SIZE
        )
        while len(text) > 1 and font_size * measure_text(text, bold) > max_width + 1:
            text = text[:-2] + "…"
        return text, font_size

    def add_scene(self, other: Scene) -> None:
        self.rasters += other.rasters
        self.shapes += other.shapes
        self.labels += other.labels

    def get_agent_sprites(self, state: int, move: Move | None) -> list[Sprite]:
        """Return the sprites of the agent in `state` and of its last `move`."""
        return []

    def create_status_sprite(self, text: str) -> Sprite:
        """Return the sprite of a frame's status line."""
        return Sprite(self.status_position, _draw_status, (text, self.font_size, self.theme))

    def get_state_at(self, x: float, y: float) -> int | None:
        """Return the state of the cell at pixel (x, y), or None."""
        return None


def _draw_status(scene: Scene, text: str, font_size: float, theme: Theme) -> None:
    scene.theme = theme
    scene.add_text(text, 0, font_size, theme.secondary_text, align="left")


@functools.cache
def get_font_path(bold: bool) -> str:
    """Return the path of matplotlib's DejaVu Sans, without importing matplotlib."""
    package = find_spec("matplotlib")
    assert package is not None
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return str(Path(str(package.origin)).parent / "mpl-data" / "fonts" / "ttf" / name)


def measure_text(text: str, bold: bool = False) -> float:
    """Return the width of `text` at font size 1."""
    return sum(_measure_character(character, bold) for character in text)


@functools.cache
def _measure_character(character: str, bold: bool) -> float:
    return ImageFont.truetype(get_font_path(bold), 100).getlength(character) / 100
