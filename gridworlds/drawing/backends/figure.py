"""Renders a scene with matplotlib."""

from collections.abc import Hashable, Sequence
from typing import cast
from weakref import WeakSet

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PolyCollection
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from gridworlds.drawing.inputs.label_format import format_label
from gridworlds.drawing.scenes.scene import Box, Points, Scene
from gridworlds.table.plot_data import Floats

PIXELS_PER_INCH = 100
"""The physical size of a scene's pixel, independent of the figure's dpi."""
MAX_MARKERS = 32
"""A curve over more states than this has no markers."""
MAX_TICK_LENGTH = 12
"""Longer tick labels are truncated, as they would overlap."""

_OWN_ARTISTS: WeakSet[Artist] = WeakSet()


def create_axes(width: float, height: float) -> Axes:
    """Create a figure with axes of about `width` × `height` pixels and space for a title."""
    from matplotlib import pyplot

    inches = (width / PIXELS_PER_INCH, height / PIXELS_PER_INCH + 0.3)
    figure = pyplot.figure(figsize=inches, layout="constrained")
    return figure.add_subplot()


def get_axes_size(ax: Axes) -> tuple[float, float]:
    """Return the width and height of `ax` after layout, in scene pixels."""
    ax.set_axis_off()
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    scale = PIXELS_PER_INCH / ax.figure.dpi
    width, height, cell = box.width, box.height, ax.get_subplotspec()
    if cell is not None and ax.figure.get_layout_engine() is not None:
        # The layout engine will reduce the margins.
        width, height = 1.28 * width, 1.2 * height
    return max(width * scale, 64), max(height * scale, 64)


def draw_scene(scene: Scene, ax: Axes) -> None:
    """Draw `scene` in `ax`, with one artist per raster, polygon group and label."""

    def to_data[Point: (complex, Points)](points: Point) -> Point:
        points = (points - scene.origin) / scene.unit
        return points.real + 1j * points.imag / scene.y_scale

    def get_extent(box: Box) -> tuple[float, float, float, float]:
        first, _, last, _ = to_data(box.corners)
        return first.real, last.real, last.imag, first.imag

    # Remove an earlier picture, which has other coordinates.
    for artist in ax.get_children():
        if artist in _OWN_ARTISTS:
            artist.remove()
    # All z-orders are below 1, so that artists which the user adds are on top.
    for raster in scene.rasters:
        is_downsampled = raster.colors.shape[1] > raster.box.width / 3
        smoothing = "antialiased" if is_downsampled else "nearest"
        image = ax.imshow(
            raster.colors, extent=get_extent(raster.box), origin="upper", interpolation=smoothing
        )
        image.set(label=f"_{raster.role}", zorder=0.1)
        _OWN_ARTISTS.add(image)
    for shapes in scene.shapes:
        points = to_data(shapes.polygons)
        # An array of polygons is much faster than the list in matplotlib's annotation.
        polygons = cast("list[Floats]", np.stack([points.real, points.imag], axis=-1))
        collection = PolyCollection(polygons, facecolors=shapes.colors / 255, linewidths=0)
        collection.set(label=f"_{shapes.role}", zorder=0.2, snap=shapes.role == "gaps")
        _OWN_ARTISTS.add(ax.add_collection(collection, autolim=False))
    for label in scene.labels:
        position = to_data(label.position)
        content = label.text if rcParams["axes.unicode_minus"] else label.text.replace("−", "-")
        text = _ScalingText(position.real, position.imag, content, usetex=False, parse_math=False)
        text.height = label.size / scene.unit
        text.set(
            color=np.divide(label.color, 255),
            fontsize=label.size * 72 / PIXELS_PER_INCH,
            fontfamily=get_font_families(),
            fontweight="bold" if label.bold else "normal",
            horizontalalignment=label.align,
            verticalalignment="center" if label.rotated else "center_baseline",
            rotation=90 * label.rotated,
            in_layout=False,
            zorder=0.3,
        )
        ax.add_artist(text).set_clip_on(True)
        _OWN_ARTISTS.add(text)

    left, right, bottom, top = get_extent(scene.content_box)
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect=abs(scene.y_scale))
    ax.set_axis_off()


def draw_curve(
    ax: Axes, values: Floats, names: Sequence[Hashable], state_label: str, value_label: str
) -> None:
    """Plot `values` against the state as a line, so that several calls share the axes."""

    def format_tick(x: float, _: float) -> str:
        in_range = 0 <= x < len(names)
        return (
            format_label(names[round(x)], MAX_TICK_LENGTH).replace("$", r"\$") if in_range else ""
        )

    ax.plot(values, marker="o" if len(values) <= MAX_MARKERS else "")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(format_tick)
    ax.tick_params(labelfontfamily=get_font_families())
    ax.set_xlabel(state_label, parse_math=False)
    ax.set_ylabel(value_label)


def get_font_families() -> list[str]:
    """Return the user's fonts, then a fallback with Greek letters, arrows and the minus sign."""
    return [*rcParams["font.family"], "DejaVu Sans"]


class _ScalingText(Text):
    """Text that keeps its size relative to the cells when the axes are resized or zoomed."""

    height = 1.0
    """The text height in data units."""

    def draw(self, renderer: RendererBase) -> None:
        assert self.axes is not None
        pixels = self.height * abs(self.axes.bbox.width / self.axes.viewLim.width)
        self.get_fontproperties().set_size(pixels * 72 / self.axes.figure.dpi)
        super().draw(renderer)
