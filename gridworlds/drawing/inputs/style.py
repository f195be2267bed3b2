"""The style options that all views share, and the theme read from matplotlib's settings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

type Color = tuple[int, int, int]
type Over = Sequence[str | int] | str | int
type Where = Mapping[Any, object]
"""Keyed by variable name or index. `Any`, because `Mapping` is invariant in its key type."""
WHITE, FOREGROUND = (255, 255, 255), (20, 28, 42)
MAX_DIGITS = 15
"""The decimal precision of a float."""


class Theme(NamedTuple):
    """The background color, the foreground color and the fonts."""

    background: Color = WHITE
    foreground: Color = FOREGROUND
    fonts: tuple[str, str] | None = None
    """The paths of the regular and the bold font; None for DejaVu Sans."""
    font_scale: float = 1.0
    """The size of captions and colorbars, relative to matplotlib's default of 10 points."""

    def blend_colors(self, fraction: float) -> Color:
        """Interpolate from the background (`fraction` 0) to the foreground (`fraction` 1)."""
        red, green, blue = (
            round(background + fraction * (foreground - background))
            for background, foreground in zip(self.background, self.foreground, strict=True)
        )
        return red, green, blue

    @property
    def secondary_text(self) -> Color:
        return self.blend_colors(0.7)

    @property
    def line_color(self) -> Color:
        # Thin lines need more contrast on a dark background.
        return self.blend_colors(0.34 if self.background > self.foreground else 0.5)


LIGHT_THEME = Theme()


def get_current_theme(ax: Axes | None = None) -> Theme:
    """Return the theme that matplotlib's settings give to `ax`, or to a new figure."""
    from matplotlib import colors, font_manager, rcParams

    foreground = np.array(colors.to_rgb(rcParams["text.color"]))
    *rgb, opacity = colors.to_rgba(
        rcParams["figure.facecolor"] if ax is None else ax.figure.figure.get_facecolor()
    )
    # For a transparent figure, assume a background that contrasts with the text color.
    background = np.array(rgb) if opacity > 0.5 else np.full(3, float(foreground.mean() < 0.5))
    if abs(background.mean() - foreground.mean()) < 0.4:
        foreground = np.full(3, float(background.mean() < 0.5))
    regular, bold = (
        str(font_manager.findfont(font_manager.FontProperties(weight=weight)))
        for weight in ("normal", "bold")
    )
    fonts = None if regular.endswith("DejaVuSans.ttf") else (regular, bold)
    # Larger captions would leave too little space for the cells.
    font_scale = float(np.clip(rcParams["font.size"] / 10, 0.8, 2))
    return Theme(
        _to_rgb_bytes(background),
        _to_rgb_bytes(foreground) if foreground.any() else FOREGROUND,
        fonts,
        font_scale,
    )


def _to_rgb_bytes(channels: NDArray[np.float64]) -> Color:
    red, green, blue = np.rint(255 * channels).astype(int).tolist()
    return red, green, blue


@dataclass(frozen=True, eq=False)
class Style:
    """Validated copies of the options of `plot` that are not layers."""

    limits: tuple[float, float] | None = None
    cmap: str | Colormap | None = None
    digits: int | None = None
    colorbar: bool = True
    show_states: bool = False
    over: Over | None = None
    where: Where | None = None
    theme: Theme = field(default_factory=get_current_theme)
    color_table: NDArray[np.uint8] | None = field(init=False, default=None)
    """256 RGB samples of `cmap`, from low to high."""
    axes: tuple[str | int, ...] = field(init=False, default=())
    """`over` as a tuple."""

    def __post_init__(self) -> None:
        digits, over = self.digits, self.over
        if digits is not None and (
            isinstance(digits, bool)
            or not isinstance(digits, Integral)
            or not 0 <= digits <= MAX_DIGITS
        ):
            raise ValueError(f"digits must be an integer from 0 to {MAX_DIGITS}, not {digits!r}")
        for name in ("colorbar", "show_states"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}")
        over = (over,) if isinstance(over, str | int) else over
        if over is not None and not (isinstance(over, Sequence) and 1 <= len(over) <= 2):
            raise ValueError(f"over must name one or two variables, not {over!r}")
        if not isinstance(self.where, Mapping | None):
            raise TypeError(f"where must be a dict of variables and values, not {self.where!r}")
        validated = {
            "limits": None if self.limits is None else _read_limits(self.limits),
            "color_table": None if self.cmap is None else _read_color_table(self.cmap),
            "over": None if over is None else tuple(over),
            "axes": tuple(over or ()),
            "where": dict(self.where or {}),
        }
        for name, value in validated.items():
            object.__setattr__(self, name, value)


def _read_limits(limits: tuple[float, float]) -> tuple[float, float]:
    try:
        low, high = map(float, limits)
    except TypeError, ValueError:
        low = high = np.nan
    if not -np.inf < low <= high < np.inf:
        raise ValueError(f"limits must be two finite numbers, (low, high), not {limits!r}")
    return low, high


def _read_color_table(cmap: str | Colormap) -> NDArray[np.uint8]:
    from matplotlib import colormaps

    try:
        colormap = colormaps.get_cmap(cmap)
    except TypeError, ValueError:
        raise ValueError(
            f"cmap must be a matplotlib colormap or its name, such as 'viridis', not {cmap!r}"
        ) from None
    return np.asarray(colormap(np.linspace(0, 1, 256), bytes=True))[:, :3]


DEFAULT_STYLE = Style(theme=LIGHT_THEME)
"""The style of frames without an overlay. It is fixed, because they can be observations."""
