"""Draws the cells and the landmarks of a grid, without layers."""

import math
from typing import overload

import numpy as np
from numpy.typing import NDArray

from gridworlds.drawing.inputs.style import Color, Theme
from gridworlds.drawing.scenes import colors as palette
from gridworlds.drawing.scenes.colors import Colors, blend, get_text_color
from gridworlds.drawing.scenes.polygons import (
    CIRCLE,
    SQUARE,
    STAR,
    build_bezier,
    build_curved_arrow,
    build_ring,
    build_rounded_rectangle,
    build_stroke,
    place_copies,
)
from gridworlds.drawing.scenes.scene import MIN_FONT_SIZE, Box, Points, Raster, Scene, measure_text
from gridworlds.table.layout import CLIFF, EXIT, GOAL, HOLE, START, WALL, GridLayout

MIN_ICON_CELL_SIZE = 9
"""Below this size in pixels, a cell is a solid color without an icon."""
MAX_MARKERS = 64
"""On a fine grid, up to this many starts or goals get an enlarged marker."""

# The colors of Taxi's R, G, Y and B.
_SIGN_COLORS = ((204, 44, 44), palette.GREEN, palette.GOLD, (28, 52, 190))
_HOLE_COLOR = (38, 48, 66)
_HOLE_SHAPE = CIRCLE.real + 0.8j * CIRCLE.imag
_CLIFF_SHAPE = np.array([-5 + 5j, -5 + 1j, -3 - 2j, -1 + 1j, 1.5 - 3.5j, 5 + 1j, 5 + 5j]) / 10
_CHEVRON = np.array([-1 + 0.5j, -0.5j, 1 + 0.5j, 1 + 1.1j, 0.1j, -1 + 1.1j])


class CellScene(Scene):
    """A grid of the largest square cells that fit in `bounds`. `unit` is the cell size."""

    def __init__(
        self, width: float, height: float, theme: Theme, shape: tuple[int, ...], bounds: Box
    ) -> None:
        super().__init__(width, height, theme)
        self.rows, self.columns = shape
        cell_size = min(bounds.width / self.columns, bounds.height / self.rows)
        self.unit = math.floor(cell_size) if cell_size >= MIN_ICON_CELL_SIZE else cell_size
        size = self.unit * complex(self.columns, self.rows)
        corner = bounds.center - size / 2
        self.box = Box(round(corner.real), round(corner.imag), size.real, size.imag)
        self.origin = complex(self.box.left, self.box.top) + self.unit * (0.5 + 0.5j)

    @overload
    def get_centers(self, states: int) -> complex: ...
    @overload
    def get_centers(self, states: NDArray[np.intp]) -> Points: ...
    def get_centers(self, states: int | NDArray[np.intp]) -> complex | Points:
        return self.origin + self.unit * (states % self.columns + 1j * (states // self.columns))

    def get_state_at(self, x: float, y: float) -> int | None:
        row, column = (y - self.box.top) // self.unit, (x - self.box.left) // self.unit
        inside = 0 <= row < self.rows and 0 <= column < self.columns
        return int(row * self.columns + column) if inside else None

    def draw_cells(self, cell_colors: Colors) -> None:
        self.rasters.append(
            Raster("cells", cell_colors.reshape(self.rows, self.columns, 3), self.box)
        )

    def draw_gaps(self, color: Color) -> None:
        if self.unit < MIN_ICON_CELL_SIZE:
            return
        box, gap = self.box, 2 if self.unit >= 40 else 1
        vertical = Box(box.left - 1, box.top - 1, gap, box.height + gap).corners
        horizontal = Box(box.left - 1, box.top - 1, box.width + gap, gap).corners
        self.add_polygons(
            "gaps", place_copies(vertical, self.unit * np.arange(self.columns + 1)), color
        )
        self.add_polygons(
            "gaps", place_copies(horizontal, self.unit * 1j * np.arange(self.rows + 1)), color
        )

    def draw_tag(self, text: str, position: complex, align_right: bool) -> None:
        """Draw `text` on a small white tag, which distinguishes a reward from a value."""
        font_size = max(0.115 * self.unit, MIN_FONT_SIZE)
        width = font_size * (measure_text(text) + 0.5)
        if width < 0.8 * self.unit and font_size < 0.24 * self.unit:
            position -= align_right * width / 2
            self.add_polygons(
                "reward",
                position + build_rounded_rectangle(width, 1.25 * font_size, 0.4 * font_size),
                palette.WHITE,
            )
            self.add_text(text, position, font_size, palette.FOREGROUND)

    def fit_font_size(
        self, texts: list[str], width_fraction: float, max_fraction: float, bold: bool
    ) -> float:
        """Return the largest font size at which all `texts` fit. Fractions are of the cell size."""
        max_width = max((measure_text(text, bold) for text in set(texts)), default=0)
        font_size = max(max_fraction * self.unit, min(MIN_FONT_SIZE + 2, 0.34 * self.unit))
        return min(font_size, width_fraction * self.unit / max(max_width, 1))


class Landmarks:
    """Draws the walls, holes, goals, exits, starts, wind and jumps of a layout."""

    def __init__(self, scene: CellScene, layout: GridLayout, payoffs: dict[int, float]) -> None:
        self.scene, self.layout, self.symbols = scene, layout, layout.cells.ravel()
        self.payoffs = payoffs

    def find_cells(self, symbol: bytes) -> NDArray[np.intp]:
        return np.flatnonzero(self.symbols == symbol)

    def apply_colors(self, cell_colors: Colors, has_no_value: NDArray[np.bool_]) -> None:
        """Set the colors of the landmarks among the cells in `has_no_value`."""
        show_icons = self.scene.unit >= MIN_ICON_CELL_SIZE
        if self.layout.wind:
            strength = np.tile(np.abs(self.layout.wind), self.scene.rows)[has_no_value, None]
            cell_colors[has_no_value] = blend(
                palette.EMPTY_CELL, palette.BLUE, np.minimum(0.1 * strength, 0.4)
            )
        for symbol, color in (
            (WALL, palette.WALL_GRAY),
            (GOAL, palette.GREEN),
            (
                HOLE,
                blend(palette.EMPTY_CELL, palette.LIGHT_GRAY, 0.3)
                if show_icons
                else palette.FOREGROUND,
            ),
            (
                CLIFF,
                blend(palette.EMPTY_CELL, palette.LIGHT_GRAY, 0.3)
                if show_icons
                else palette.FOREGROUND,
            ),
        ):
            cell_colors[(self.symbols == symbol) & has_no_value] = color
        exits = np.flatnonzero((self.symbols == EXIT) & has_no_value)
        signs = np.sign([self.payoffs.get(state, 0) for state in exits.tolist()])
        cell_colors[exits] = np.array([palette.RED, palette.LIGHT_GRAY, palette.BLUE])[
            signs.astype(int) + 1
        ]

    def draw(
        self,
        cell_colors: Colors,
        has_bottom_text: NDArray[np.bool_],
        has_layers: bool,
        corners_free: bool,
    ) -> None:
        """Draw the icons, at a smaller size in the cells in `has_bottom_text`.

        If `has_layers` and `corners_free`, letters move to the cells' corners.
        """
        scene, cell_size = self.scene, self.scene.unit
        if cell_size < MIN_ICON_CELL_SIZE:
            self._draw_markers()
            return
        for symbol, role, polygon, color in (
            (HOLE, "rim", 0.34 * _HOLE_SHAPE, blend(palette.LIGHT_GRAY, palette.WALL_GRAY, 0.55)),
            (HOLE, "hole", 0.305 * _HOLE_SHAPE + 0.03j, _HOLE_COLOR),
            (GOAL, "goal", 0.37 * STAR, palette.GOLD),
        ):
            states = self.find_cells(symbol)
            small = has_bottom_text[states]
            centers = scene.get_centers(states) - 0.14j * cell_size * small
            scene.add_polygons(
                role,
                place_copies(cell_size * polygon * np.where(small, 0.68, 1)[:, None], centers),
                color,
            )
        scene.add_polygons(
            "cliff",
            place_copies(cell_size * _CLIFF_SHAPE, scene.get_centers(self.find_cells(CLIFF))),
            _HOLE_COLOR,
        )

        exits = self.find_cells(EXIT)
        border = build_ring(
            0.86 * cell_size * SQUARE, (0.86 * cell_size - max(2, cell_size / 22)) * SQUARE
        )
        scene.add_polygons(
            "exit",
            place_copies(border, scene.get_centers(exits)),
            get_text_color(cell_colors[exits]),
        )
        self._draw_starts(cell_colors, has_layers, corners_free)
        if corners_free or not has_layers or len(self.layout.moves) <= 4:
            self._draw_wind(cell_colors)
        self._draw_jumps(cell_colors, corners_free)
        self._draw_fences_and_signs()

    def _draw_fences_and_signs(self) -> None:
        scene, cell_size = self.scene, self.scene.unit
        for cells in self.layout.fences:
            first, second = map(scene.get_centers, cells)
            ends = (first + second) / 2 + (second - first) * np.array([-0.52j, 0.52j])
            scene.add_polygons(
                "fence", build_stroke(ends, max(3, cell_size / 11)), palette.FOREGROUND
            )
        font_size = max(0.19 * cell_size, MIN_FONT_SIZE + 1)
        for index, (cell, sign) in enumerate(self.layout.signs.items()):
            color = _SIGN_COLORS[index % len(_SIGN_COLORS)]
            border = build_ring(
                (cell_size - 1) * SQUARE, (cell_size - 1 - max(4, cell_size / 8)) * SQUARE
            )
            scene.add_polygons("sign", scene.get_centers(cell) + border, color)
            if font_size < 0.35 * cell_size:
                corner = scene.get_centers(cell) - (cell_size / 2 - 0.55 * font_size - 0.5) * (
                    1 + 1j
                )
                scene.add_polygons("sign", corner + 1.1 * font_size * SQUARE, color)
                scene.add_text(sign, corner, font_size, get_text_color(color), bold=True)

    def _draw_markers(self) -> None:
        for symbol, role, color in (
            (START, "start", palette.FOREGROUND),
            (GOAL, "goal", palette.GREEN),
        ):
            centers = self.scene.get_centers(self.find_cells(symbol))
            if len(centers) > MAX_MARKERS:
                continue
            radius = float(np.clip(self.scene.box.width / 60, 6, 9))
            self.scene.add_polygons(
                role, place_copies((radius + 1.5) * CIRCLE, centers), palette.WHITE
            )
            self.scene.add_polygons(role, place_copies(radius * CIRCLE, centers), color)
            if symbol == GOAL:
                self.scene.add_polygons(
                    role, place_copies(0.85 * radius * STAR, centers), palette.GOLD
                )
                continue
            for center in centers:
                self.scene.add_text("S", center, 1.4 * radius, palette.WHITE, bold=True)

    def _draw_starts(self, cell_colors: Colors, has_layers: bool, corners_free: bool) -> None:
        scene, cell_size, starts = self.scene, self.scene.unit, self.find_cells(START)
        font_size = max(0.16 * cell_size, MIN_FONT_SIZE) if has_layers else 0.42 * cell_size
        text_colors = get_text_color(cell_colors[starts])
        if (
            font_size < MIN_FONT_SIZE
            or not corners_free
            or (has_layers and font_size > 0.22 * cell_size)
        ):
            border = build_ring(
                (cell_size - 1) * SQUARE, (cell_size - 1 - max(3, cell_size / 10)) * SQUARE
            )
            scene.add_polygons(
                "start", place_copies(border, scene.get_centers(starts)), palette.GREEN
            )
            return
        centers: Points = scene.get_centers(starts) - has_layers * (
            cell_size / 2 - 0.62 * font_size - 2
        ) * (1 + 1j)
        badge = build_rounded_rectangle(1.24 * font_size, 1.24 * font_size, 0.3 * font_size)
        scene.add_polygons(
            "start", place_copies(badge, centers), text_colors if has_layers else palette.LIGHT_GRAY
        )
        for center, cell_color in zip(centers, cell_colors[starts], strict=True):
            scene.add_text(
                "S", center, font_size, cell_color if has_layers else palette.FOREGROUND, bold=True
            )

    def _draw_wind(self, cell_colors: Colors) -> None:
        scene, cell_size = self.scene, self.scene.unit
        for column, strength in enumerate(self.layout.wind):
            states = np.arange(column, len(self.symbols), scene.columns)
            colors = blend(cell_colors[states], get_text_color(cell_colors[states]), 0.45)
            for chevron in range(min(abs(strength), 3)):
                centers = scene.get_centers(states) + cell_size * (0.36 - 0.39j + 0.1j * chevron)
                scene.add_polygons(
                    "wind",
                    place_copies(0.08 * cell_size * np.sign(strength) * _CHEVRON, centers),
                    colors,
                )

    def _draw_jumps(self, cell_colors: Colors, corners_free: bool) -> None:
        scene, cell_size = self.scene, self.scene.unit
        for index, (source, target) in enumerate(self.layout.jumps.items()):
            start, end = scene.get_centers(source), scene.get_centers(target)
            normal = -1j * cell_size * np.exp(1j * np.angle(end - start))
            path = build_bezier(
                start + 0.36 * normal, (start + end) / 2 + 0.85 * normal, end + 0.33 * normal
            )
            scene.add_polygons(
                "jump", build_curved_arrow(path, cell_size / 30, cell_size / 7), palette.GREEN
            )
            letter = chr(ord("A") + index % 26)
            for state, name in ((source, letter), (target, letter + "′")):
                corner = scene.get_centers(state) - cell_size * (
                    0.44 + (0.36j if corners_free else 0.15j)
                )
                scene.add_text(
                    name,
                    corner,
                    0.17 * cell_size,
                    get_text_color(cell_colors[state]),
                    bold=True,
                    align="left",
                )
