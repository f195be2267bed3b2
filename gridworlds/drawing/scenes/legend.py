"""Draws the colorbar or the action legend below a picture."""

import math

import numpy as np

from gridworlds.drawing.inputs.number_format import (
    compute_ticks,
    format_numbers,
    format_short,
    use_unicode_minus,
)
from gridworlds.drawing.scenes.colors import Colors, ColorScale
from gridworlds.drawing.scenes.scene import MIN_FONT_SIZE, Box, Raster, Scene, measure_text

COLORBAR_HEIGHT_LINES = 2.7
"""The height of a colorbar with its tick labels, in lines of text."""


def draw_colorbar(scene: Scene, scale: ColorScale, top: complex, width: float) -> None:
    """Draw a horizontal colorbar with ticks. `top` is the center of its top edge."""
    font_size = scene.font_size
    width -= 6 * font_size * bool(scale.infinities)
    bar = Box(top.real - width / 2, top.imag + 0.7 * font_size, width, 0.7 * font_size)
    baseline = 1j * (bar.bottom + 0.85 * font_size)
    sample = np.geomspace if scale.logarithmic else np.linspace
    color_table = scale(sample(scale.low, scale.high, 256))[None]
    scene.rasters.append(Raster("scale", color_table, bar))

    for max_count in (7, 5, 3):
        ticks = compute_ticks(scale.low, scale.high, max_count)
        if scale.logarithmic:
            powers = compute_ticks(
                math.log10(scale.low), math.log10(scale.high), max_count, integers_only=True
            )
            ticks = [10.0**power for power in powers]
        ticks = ticks if len(ticks) > 1 else sorted({scale.low, scale.high})
        texts = format_ticks(ticks)
        if sum(measure_text(text) + 1.5 for text in texts) * font_size < width:
            break
    for tick, text in zip(ticks, texts, strict=True):
        fraction = float(scale.normalize(tick)) if len(ticks) > 1 else 0.5
        x = bar.left + fraction * width
        scene.add_polygons(
            "tick",
            Box(x - 0.5, bar.bottom, 1, 0.25 * font_size).corners,
            scene.theme.secondary_text,
        )
        scene.add_text(text, x + baseline, font_size, scene.theme.secondary_text)
    for infinity in scale.infinities:
        x = top.real + np.sign(infinity) * (width / 2 + 2.3 * font_size)
        swatch = Box(x - 0.7 * font_size, bar.top, 1.4 * font_size, bar.height)
        scene.add_polygons("infinity", swatch.corners, scale([infinity]))
        scene.add_text(
            use_unicode_minus(format_short(infinity)),
            x + baseline,
            font_size,
            scene.theme.secondary_text,
        )


def draw_action_legend(
    scene: Scene, names: list[str], colors: Colors, top: complex, width: float
) -> None:
    """Draw a swatch and a name per action on one or two lines, centered below `top`."""
    if not names:
        return
    spans = np.array([measure_text(name) + 2.2 for name in names])
    lines = np.array_split(np.arange(len(names)), 1 + (spans.sum() * scene.font_size > 1.2 * width))
    font_size = min(
        scene.font_size, max(width / max(spans[line].sum() for line in lines), MIN_FONT_SIZE)
    )
    for row, line in enumerate(lines):
        position = (
            top
            - font_size * (spans[line].sum() - 1) / 2
            + 1j * scene.font_size * (0.95 + 1.2 * row)
        )
        for action in line:
            swatch = Box(
                position.real, position.imag - 0.45 * font_size, 0.9 * font_size, 0.9 * font_size
            )
            scene.add_polygons("key", swatch.corners, colors[action])
            scene.add_text(names[action], position + 1.2 * font_size, font_size, align="left")
            position += font_size * spans[action]


def format_ticks(ticks: list[float]) -> list[str]:
    """Format tick values with the fewest digits that distinguish them."""
    texts = [format_short(tick) for tick in ticks]
    if len(set(texts)) < len(texts):
        texts = format_numbers(ticks)
    return [use_unicode_minus(text) for text in texts]
