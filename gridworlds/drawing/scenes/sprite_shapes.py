"""The sprites of a frame. Each function draws one sprite, centered on the origin."""

import numpy as np

from gridworlds.drawing.scenes.colors import FOREGROUND, PINK, WHITE
from gridworlds.drawing.scenes.polygons import (
    CIRCLE,
    build_arrows,
    build_ring,
    build_rounded_rectangle,
    build_stroke,
    place_copies,
)
from gridworlds.drawing.scenes.scene import Scene


def draw_face(scene: Scene, radius: float) -> None:
    scene.add_polygons("agent", CIRCLE * (radius + max(1, radius / 9)), WHITE)
    scene.add_polygons("agent", CIRCLE * radius, PINK)
    if radius >= 6:
        eyes = radius * np.array([-0.36 - 0.14j, 0.36 - 0.14j])
        scene.add_polygons("agent", place_copies(0.27 * radius * CIRCLE, eyes), WHITE)
        scene.add_polygons(
            "agent", place_copies(0.13 * radius * CIRCLE, eyes + 0.04j * radius), FOREGROUND
        )
        scene.add_polygons(
            "agent", build_stroke(radius * (0.5 * CIRCLE[7:18] + 0.08j), radius / 9), WHITE
        )


def draw_border(scene: Scene, width: float, height: float, radius: float) -> None:
    """Draw a border around the agent's cell or node, which does not cover its text."""
    line_width = float(np.clip(min(width, height) / 16, 2, 4))
    outer = build_rounded_rectangle(
        width + line_width, height + line_width, radius + line_width / 2
    )
    inner = build_rounded_rectangle(
        width - line_width, height - line_width, max(0, radius - line_width / 2)
    )
    scene.add_polygons("agent", build_ring(outer, inner), PINK)


def draw_move(scene: Scene, direction: complex, width: float, is_actual: bool) -> None:
    """Draw the actual move as a solid arrow, or the intended move as a hollow arrow."""
    unit = direction / abs(direction)
    edge = max(1, width / 4)
    outline = build_arrows(
        -direction / 2 - edge * unit, direction / 2 + 1.9 * edge * unit, width + 1.35 * edge
    )
    scene.add_polygons("move", outline, WHITE if is_actual else PINK)
    scene.add_polygons(
        "move", build_arrows(-direction / 2, direction / 2, width), PINK if is_actual else WHITE
    )


def draw_marker(scene: Scene, height: float) -> None:
    scene.add_polygons("agent", build_rounded_rectangle(2, height, 0), PINK)
