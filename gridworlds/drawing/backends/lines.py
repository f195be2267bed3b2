"""Draws line plots in matplotlib's current style, with the legend outside the axes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib import rcParams, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation
from matplotlib.typing import ColorType

from gridworlds.drawing.backends.figure import get_font_families
from gridworlds.drawing.inputs.curves import Curve

MAX_MARKERS = 30
"""A curve with more points than this has no markers."""
LOG_AXIS_MIN_RATIO = 30
"""The x axis is logarithmic if the lengths of two curves differ by more than this factor."""
MAX_LEGEND_FRACTION = 0.4
"""A legend wider than this fraction of the axes is placed below them."""

# Okabe and Ito's palette, which color-blind readers can distinguish.
_COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777"]
DASHES = ["-", "--", ":", "-."]


class LineStyle(NamedTuple):
    color: ColorType
    dash: int
    """An index into `DASHES`, modulo its length."""


def get_line_style(index: int) -> LineStyle:
    """Return the style of line `index`. A non-default `axes.prop_cycle` replaces the palette."""
    cycle, colors = rcParams["axes.prop_cycle"], _COLORS
    if cycle != rcParamsDefault["axes.prop_cycle"]:
        colors = cycle.by_key().get("color", [rcParams["text.color"]])
    cycle_count, color = divmod(index, len(colors))
    return LineStyle(colors[color], cycle_count)


def draw_curve(
    ax: Axes, curve: Curve, label: str, line_style: LineStyle, marker: int | None = None
) -> Line2D:
    """Draw the mean over the runs, with a confidence band if there are several."""
    if len(curve.runs) > 1:
        ax.fill_between(
            curve.x, *curve.compute_band(), color=line_style.color, alpha=0.2, linewidth=0
        )
    dash = DASHES[line_style.dash % len(DASHES)]
    (line,) = ax.plot(curve.x, curve.mean, label=label, color=line_style.color, linestyle=dash)
    if marker is not None and len(curve.x) <= MAX_MARKERS:
        line.set(marker="osD^v"[marker % 5], fillstyle="none")
    return line


def draw_states_in_one_color(ax: Axes, curves: list[Curve], index: int, label: str) -> Line2D:
    """Draw all `curves` in the color of solution `index`, and return the line for the legend."""
    lines = [draw_curve(ax, curve, f"_{label}", get_line_style(index)) for curve in curves]
    for line in lines:
        line.set(linewidth=0.7, alpha=0.6)
    lines[0].set_label(label)
    return lines[0]


def draw_labeled_states(
    ax: Axes, curves: list[Curve], names: list[str], index: int, labels: Sequence[str]
) -> list[Line2D]:
    """Draw `curves` with a color per state and a dash pattern per solution."""
    label, lines = labels[index], []
    for rank, (name, curve) in enumerate(zip(names, curves, strict=True)):
        line_style = get_line_style(rank)
        if len(labels) > 1:
            name, line_style = f"{name} ({label})", line_style._replace(dash=index)
        lines.append(draw_curve(ax, curve, name, line_style, index))
    return lines


def draw_reference_line(
    ax: Axes, height: float, label: str, dash: int, color: ColorType | None = None
) -> Line2D:
    """Draw a horizontal line at an exact value."""
    color, dashes = color or rcParams["text.color"], DASHES[1 + dash % 3]
    return ax.axhline(height, label=label, color=color, linestyle=dashes, linewidth=1.1, zorder=1.5)


def label_axes(
    ax: Axes, curves: list[Curve], x_label: str, y_label: str, logarithmic: bool
) -> None:
    # A logarithmic axis needs at least one positive value.
    if logarithmic and any((curve.mean > 0).any() for curve in curves):
        ax.set_yscale("log")
    ends = [curve.x[-1] for curve in curves if curve.x[-1] > 0]
    if ends and max(ends) > LOG_AXIS_MIN_RATIO * min(ends):
        ax.set_xscale("log", nonpositive="mask")
    elif x_label != "seconds" and ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(nbins="auto", steps=[1, 2, 5, 10], integer=True))
    ax.set_xlabel(x_label, family=get_font_families())
    ax.set_ylabel(y_label, family=get_font_families())
    ax.tick_params(labelfontfamily=get_font_families())
    if not rcParams["axes.grid"]:
        ax.grid(color=rcParams["text.color"], alpha=0.1)
    ax.spines[["top", "right"]].set_visible(False)


def place_legend(ax: Axes, lines: list[Line2D], title: str | None) -> None:
    """Place the legend right of or below the axes, where it cannot cover a curve."""
    if ax.figure.get_layout_engine() is None and (cell := ax.get_subplotspec()):
        # Restore the space that an earlier legend took from the axes.
        ax.set_position(cell.get_position(ax.figure.figure))
    axes_box = ax.get_window_extent().frozen()
    # Set the labels afterwards, because `legend` parses `$` as math and skips a leading `_`.
    create_legend = partial(ax.legend, lines, ["name"] * len(lines), title=title, frameon=False)
    legend = _set_legend_labels(create_legend(loc="upper left", bbox_to_anchor=(1, 1)), lines)
    width = legend.get_window_extent().width
    if width > MAX_LEGEND_FRACTION * axes_box.width:
        ticks = ax.xaxis.get_tightbbox()
        offset = (axes_box.y0 - ticks.y0) / ax.figure.dpi if ticks else 0
        transform = ax.transAxes + ScaledTranslation(0, -offset, ax.figure.dpi_scale_trans)
        placement = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": transform}
        legend = _set_legend_labels(
            create_legend(ncols=max(1, int(axes_box.width / width / 1.15)), **placement), lines
        )
        box = legend.get_window_extent()
        legend_size = (0.0, min(max(box.height, 1 - box.y0), axes_box.height / 2))
    else:
        legend_size = (width, 0)
    # Without a layout engine, shrink the axes to make space.
    if ax.figure.get_layout_engine() is None:
        right_fraction, bottom_fraction = np.divide(legend_size, axes_box.size)
        left, bottom, axes_width, axes_height = ax.get_position().bounds
        ax.set_position(
            (
                left,
                bottom + bottom_fraction * axes_height,
                (1 - right_fraction) * axes_width,
                (1 - bottom_fraction) * axes_height,
            )
        )
        ax.set_in_layout(True)


def _set_legend_labels(legend: Legend, lines: list[Line2D]) -> Legend:
    legend.set_alignment("left")
    legend.get_title().set(fontsize="small", alpha=0.7)
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False, usetex=False, family=get_font_families())
    return legend
