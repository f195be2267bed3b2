"""Polygons for the shapes in a scene, centered on the origin unless points are given."""

import numpy as np
from numpy.typing import ArrayLike

from gridworlds.drawing.scenes.scene import Points

SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
CIRCLE = np.exp(2j * np.pi * np.arange(48) / 48)
STAR = -1j * np.exp(2j * np.pi * np.arange(10) / 10) * np.tile([1, 0.45], 5) + 0.08j


def place_copies(polygon: Points, centers: ArrayLike) -> Points:
    """Return a copy of `polygon` at each of `centers`."""
    return np.asarray(centers)[..., None] + polygon


def build_ring(outer: Points, inner: Points) -> Points:
    """Return the region between two nested polygons."""
    return np.concatenate([outer, outer[:1], inner[:1], inner[::-1]])


def build_rounded_rectangle(width: float, height: float, radius: float) -> Points:
    """Return a rectangle whose corners have the given `radius`."""
    arcs = np.exp(0.5j * np.pi * (np.arange(4)[:, None] + np.linspace(0, 1, 7)))
    corner = np.array([1, -1, -1, 1]) * (width / 2 - radius)
    corner = corner + 1j * np.array([1, 1, -1, -1]) * (height / 2 - radius)
    return (corner[:, None] + radius * arcs).ravel()


def build_arrows(tails: ArrayLike, tips: ArrayLike, width: ArrayLike) -> Points:
    """Return straight arrows. An arrow that is too short for its head is scaled down."""
    tails, tips = np.asarray(tails)[..., None], np.asarray(tips)[..., None]
    length = np.abs(tips - tails)
    width = np.minimum(np.asarray(width)[..., None], length / 3.2)
    axial = length * np.array([0, 1, 1, 1, 1, 1, 0])
    shape = np.array([0.5j, -2.3 + 0.5j, -2.6 + 1.6j, 0, -2.6 - 1.6j, -2.3 - 0.5j, -0.5j])
    return tails + (axial + width * shape) * np.exp(1j * np.angle(tips - tails))


def build_stroke(path: Points, width: float) -> Points:
    """Return a line of the given `width` along `path`."""
    side = 0.5j * width * np.exp(1j * np.angle(np.gradient(path, axis=-1)))
    return np.concatenate([path + side, (path - side)[..., ::-1]], axis=-1)


def build_curved_arrow(path: Points, width: float, head: float) -> Points:
    """Return a line along `path` that ends in an arrowhead of length `head`."""
    tip = path[-1]
    shaft = path[: max(2, np.flatnonzero(np.abs(path - tip) > head).max(initial=0) + 1)]
    direction = np.exp(1j * np.angle(tip - shaft[-1]))
    sides = np.split(build_stroke(np.append(shaft, tip - 0.85 * head * direction), width), 2)
    arrowhead = tip + head * direction * np.array([-1 + 0.45j, 0, -1 - 0.45j])
    return np.concatenate([sides[0], arrowhead, sides[1]])


def build_bezier(start: ArrayLike, control: ArrayLike, end: ArrayLike, points: int = 32) -> Points:
    """Sample quadratic Bézier curves."""
    t = np.linspace(0, 1, points)
    start, control, end = (np.asarray(item)[..., None] for item in (start, control, end))
    return (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end


def find_opposite_sides(directions: Points) -> Points | None:
    """Return the sides of a square that two directions point to, if they are opposite."""
    sides = np.where(directions.real == 0, directions, directions.real)
    return sides if len(sides) == 2 and sides[0] == -sides[1] != 0 else None


def build_wedges(directions: Points) -> list[Points]:
    """Return each direction's sector of the unit square, at most a quarter of it."""
    # Two triangles would merge with those of the adjacent cells.
    if (sides := find_opposite_sides(directions)) is not None:
        sign = np.array([0.01 - 0.4j, 0.36 - 0.4j, 0.49, 0.36 + 0.4j, 0.01 + 0.4j])
        return [side * sign for side in sides]
    perimeter = np.exp(2j * np.pi * np.arange(16) / 16)
    perimeter /= 2 * np.maximum(np.abs(perimeter.real), np.abs(perimeter.imag))
    wedges: list[Points] = []
    for direction in directions:
        if direction == 0:
            wedges.append(0.16 * CIRCLE)
            continue
        angles = np.angle(perimeter / direction)
        others = np.angle(directions[(directions != 0) & (directions != direction)] / direction) % (
            2 * np.pi
        )
        after = others.min(initial=np.pi / 2) / 2
        before = others.max(initial=1.5 * np.pi) / 2 - np.pi
        inside = (angles > before - 1e-6) & (angles < after + 1e-6)
        wedges.append(np.append(perimeter[inside][np.argsort(angles[inside])], 0))
    return wedges
