"""The palette.

Positive is blue and negative is orange, which color-blind readers can distinguish.
"""

import colorsys
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.drawing.inputs.style import FOREGROUND, WHITE, Style

type Colors = NDArray[np.uint8]

DARK_GRAY = (92, 102, 118)
LIGHT_GRAY = (178, 186, 198)
EMPTY_CELL = (232, 237, 243)
WALL_GRAY = (88, 95, 108)
GREEN = (16, 122, 84)
GOLD = (255, 208, 64)
BLUE = (33, 96, 170)
RED = (178, 62, 36)
PINK = (214, 36, 124)
MINUS_INFINITY = (84, 22, 74)
PLUS_INFINITY = (14, 36, 98)
ACTION_COLORS = np.array(
    [
        (247, 178, 110),
        (134, 184, 226),
        (150, 212, 176),
        (206, 170, 214),
        (246, 228, 132),
        (226, 140, 140),
        (176, 176, 176),
        (190, 160, 124),
    ]
)
"""One color per action. All are light enough for dark text."""

LOG_SCALE_MIN_COUNT, LOG_SCALE_MIN_FRACTION = 1000, 1e-12
"""A logarithmic scale needs more values than this count, and ends at this fraction of the top."""

_NEGATIVE_COLORS = [RED, (224, 112, 58), (247, 170, 98), (253, 218, 160)]
_POSITIVE_COLORS = [(196, 229, 218), (124, 198, 206), (62, 150, 198), BLUE]
_STOPS = np.array([*_NEGATIVE_COLORS, (251, 248, 234), *_POSITIVE_COLORS])
_DEFAULT_COLOR_TABLE = np.column_stack(
    [np.interp(np.linspace(0, 8, 511), np.arange(9), channel) for channel in _STOPS.T]
).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class ColorScale:
    """Maps numbers to colors that darken away from zero, symmetrically if both signs occur."""

    low: float
    high: float
    infinities: tuple[float, ...] = ()
    logarithmic: bool = False
    color_table: Colors | None = None
    """The samples of a user's colormap, spread evenly from `low` to `high`."""

    @classmethod
    def from_style(cls, numbers: NDArray[np.floating], style: Style) -> ColorScale:
        return cls.from_values(numbers, style.limits, style.color_table)

    @classmethod
    def from_values(
        cls,
        numbers: NDArray[np.floating],
        limits: tuple[float, float] | None,
        color_table: Colors | None = None,
    ) -> ColorScale:
        finite = numbers[np.isfinite(numbers)]
        bounds = limits or ((finite.min(), finite.max()) if finite.size else (0, 0))
        low, high = map(float, bounds)
        # Treat a range within rounding error as constant.
        if high - low < 1e-7 * abs(high):
            low = high
        infinities = tuple(
            infinity for infinity in (-np.inf, np.inf) if (numbers == infinity).any()
        )
        # On a large grid values decay exponentially, and a linear scale would hide most of them.
        if limits is None and finite.size > LOG_SCALE_MIN_COUNT and 0 <= low < high:
            near_zero = (finite > 0) & (finite < high / 50)
            if near_zero.mean() > 0.5:
                low = max(float(finite[near_zero].min()), LOG_SCALE_MIN_FRACTION * high)
                return cls(low, high, infinities, True, color_table)
        return cls(low, high, infinities, False, color_table)

    def normalize(self, numbers: ArrayLike) -> NDArray[np.floating]:
        """Return the position of `numbers` on the scale, from 0 to 1."""
        transform = np.log if self.logarithmic else np.asarray
        return (transform(numbers) - transform(self.low)) / (
            transform(self.high) - transform(self.low)
        )

    def __call__(self, numbers: ArrayLike) -> Colors:
        numbers = np.asarray(numbers, dtype=float)
        clipped = np.clip(numbers, self.low, self.high)
        color_table = _DEFAULT_COLOR_TABLE if self.color_table is None else self.color_table
        if self.low == self.high:
            signed_fractions = np.sign(clipped) / 2
        elif self.color_table is not None:
            signed_fractions = 2 * self.normalize(clipped) - 1
        elif self.low < 0 < self.high:
            signed_fractions = clipped / max(-self.low, self.high)
        else:
            signed_fractions = self.normalize(clipped) - (self.low < 0)
        indices = (1 + np.nan_to_num(signed_fractions)) * ((len(color_table) - 1) / 2)
        colors = color_table.take(np.rint(indices).astype(np.int16), axis=0)
        colors[np.isnan(numbers)] = EMPTY_CELL
        colors[numbers == -np.inf] = MINUS_INFINITY
        colors[numbers == np.inf] = PLUS_INFINITY
        return colors


def get_action_colors(action_count: int) -> Colors:
    """Return one light color per action: `ACTION_COLORS`, then hues a golden angle apart."""
    extra_colors = [
        colorsys.hls_to_rgb((0.3 + 0.382 * index) % 1, (0.55, 0.68, 0.85)[index % 3], 0.6)
        for index in range(action_count - len(ACTION_COLORS))
    ]
    return np.vstack([ACTION_COLORS, 255 * np.reshape(extra_colors, (-1, 3))]).astype(np.uint8)


def get_text_color(backgrounds: ArrayLike) -> Colors:
    """Return `FOREGROUND` or `WHITE` for each background, whichever has more contrast."""
    luminance = (np.asarray(backgrounds) / 255) ** 2.2 @ (0.2126, 0.7152, 0.0722)
    return np.where(luminance[..., None] > 0.21, FOREGROUND, WHITE).astype(np.uint8)


def blend(colors: ArrayLike, others: ArrayLike, fraction: float | NDArray[np.floating]) -> Colors:
    """Interpolate linearly from `colors` (`fraction` 0) to `others` (`fraction` 1)."""
    return (np.multiply(colors, 1.0 - fraction) + np.multiply(others, 1.0 * fraction)).astype(
        np.uint8
    )
