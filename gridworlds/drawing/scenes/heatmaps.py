"""Draws each layer as a heatmap over two variables that are not spatial coordinates."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gridworlds.drawing.inputs.boards import Board, build_caption
from gridworlds.drawing.inputs.label_format import format_label
from gridworlds.drawing.inputs.number_format import compute_ticks, format_numbers, use_unicode_minus
from gridworlds.drawing.inputs.panels import Axis, Panels
from gridworlds.drawing.scenes import sprite_shapes
from gridworlds.drawing.scenes.colors import (
    ACTION_COLORS,
    FOREGROUND,
    Colors,
    get_action_colors,
    get_text_color,
)
from gridworlds.drawing.scenes.heatmap_layers import HeatmapLayer, build_heatmap_layers
from gridworlds.drawing.scenes.legend import (
    COLORBAR_HEIGHT_LINES,
    draw_action_legend,
    draw_colorbar,
    format_ticks,
)
from gridworlds.drawing.scenes.polygons import build_stroke
from gridworlds.drawing.scenes.scene import (
    MIN_FONT_SIZE,
    Box,
    Move,
    Raster,
    Scene,
    Sprite,
    measure_text,
)
from gridworlds.drawing.scenes.small_multiples import count_rows_and_columns, list_arrangements

MAX_ASPECT_RATIO = 2.5
"""Cells are square up to this aspect ratio of the heatmap."""
MAX_LEGEND_ACTIONS = 12
"""More entries than this do not fit the two lines of a legend."""
MIN_BORDER_CELL_SIZE = 7
"""Below this cell size in pixels, the borders between a policy's regions are not drawn."""


class HeatmapScene(Scene):
    """One block of heatmap panels per layer."""

    def __init__(
        self, boards: list[Board], panels: Panels, width: float, height: float, is_frame: bool
    ) -> None:
        self.style, caption = boards[0].layers.style, build_caption(boards[0], panels)
        super().__init__(width, height, self.style.theme)
        self.boards, self.panels, font_size = boards, panels, self.font_size
        self.rows, self.columns = panels.shape
        self.names = [format_label(name, 16) for name in boards[0].action_names]
        if self.names == list(map(str, range(len(self.names)))):
            self.names = [f"action {name}" for name in self.names]
        layers = build_heatmap_layers(boards, panels.layout, self.names)

        max_width = max(
            measure_text(text) for text in self._get_ticks(panels.y_axis, 12, 6).values()
        )
        self.left_margin = font_size * (2.4 + max_width)
        self.gap = complex(0.9 * font_size, 2 * font_size)
        self.top_margin = font_size * (2 + 1.5 * (len(boards) > 1))
        has_legend = self.style.colorbar or any(layer.scale is None for layer in layers)
        self.bottom_margin = font_size * (2.8 + COLORBAR_HEIGHT_LINES * has_legend)
        footer = 1.4 * font_size * (is_frame + (is_frame or bool(caption)))
        available_size = complex(width, height - footer)
        options = itertools.product(range(len(layers), 0, -1), list_arrangements(panels))
        # Prefer the layers in one row, which is easier to compare, even if the panels are smaller.
        column_count, arrangement = max(
            options,
            key=lambda option: (
                abs(self._compute_sizes(available_size, len(layers), *option)[0])
                * (1.25 if option[0] == len(layers) else 1)
            ),
        )
        self.panel_size, block = self._compute_sizes(
            available_size, len(layers), column_count, arrangement
        )
        self.cell_size = complex(
            self.panel_size.real / self.columns, self.panel_size.imag / self.rows
        )
        content_size = complex(
            column_count * block.real, math.ceil(len(layers) / column_count) * block.imag + footer
        )
        self.content_box = Box(
            (width - content_size.real) / 2,
            (height - content_size.imag) / 2,
            content_size.real,
            content_size.imag,
        )

        self.boxes: list[list[Box]] = []
        for index, layer in enumerate(layers):
            row, column = divmod(index, column_count)
            corner = complex(
                self.content_box.left + column * block.real, self.content_box.top + row * block.imag
            )
            self._draw_block(
                layer, corner + complex(self.left_margin, self.top_margin), arrangement
            )
        self.status_position = complex(
            self.content_box.left + font_size, self.content_box.bottom - 0.7 * font_size
        )
        self.add_caption(
            caption,
            self.status_position - 1.4j * font_size * is_frame,
            content_size.real - 2 * font_size,
        )

    def _compute_sizes(
        self,
        available_size: complex,
        count: int,
        column_count: int,
        arrangement: list[tuple[int, int]],
    ) -> tuple[complex, complex]:
        """Return the size of one panel, and the size of a block including its margins."""
        row_count, panels_per_row = count_rows_and_columns(arrangement)
        margins = complex(
            self.left_margin + self.font_size + (panels_per_row - 1) * self.gap.real,
            self.top_margin + self.bottom_margin + (row_count - 1) * self.gap.imag,
        )
        shape = np.clip(self.columns / self.rows, 1 / MAX_ASPECT_RATIO, MAX_ASPECT_RATIO)
        shape = 8 if self.rows == 1 else 1 if self.panels.binned else shape
        max_height = (
            available_size.imag / math.ceil(count / column_count) - margins.imag
        ) / row_count
        max_width = (available_size.real / column_count - margins.real) / panels_per_row
        # If the height is the limit, widen the cells so that their numbers fit.
        width = max(min(max_width, max_height * shape * (1.4 if row_count > 1 else 1)), 4)
        height = max(min(max_height, width / shape), 1)
        return complex(width, height), margins + complex(panels_per_row * width, row_count * height)

    def _draw_block(
        self, layer: HeatmapLayer, corner: complex, arrangement: list[tuple[int, int]]
    ) -> None:
        font_size, panel_size, (row_count, panels_per_row) = (
            self.font_size,
            self.panel_size,
            count_rows_and_columns(arrangement),
        )
        pitch, boxes = panel_size + self.gap, []
        for index, (row, column) in enumerate(arrangement):
            position = corner + complex(column * pitch.real, row * pitch.imag)
            box = Box(round(position.real), round(position.imag), panel_size.real, panel_size.imag)
            boxes.append(box)
            image = layer.colors[index].reshape(self.rows, self.columns, 3)
            self.rasters.append(Raster("cells", image, box))
            top = complex(box.center.real, box.top - 0.75 * font_size)
            self.add_title(self.panels.titles[index], top, pitch.real - 0.5 * font_size, bold=False)
            is_bottom_row = all(r <= row for r, c in arrangement if c == column)
            self._draw_ticks(
                box, all(c >= column for r, c in arrangement if r == row), is_bottom_row
            )
            if layer.regions is not None:
                self._draw_regions(box, layer.regions[index], layer.names, image)
        self._draw_numbers(boxes, layer)
        self.boxes.append(boxes)

        span = complex(panels_per_row * pitch.real, row_count * pitch.imag) - self.gap
        middle, bottom = corner + span / 2, corner.imag + span.imag
        self.add_title(
            layer.title, complex(middle.real, corner.imag - self.top_margin + font_size), span.real
        )
        position = complex(corner.real - self.left_margin + font_size, middle.imag)
        self.add_text(self.panels.y_axis.name, position, font_size, rotated=True)
        self.add_text(
            self.panels.x_axis.name, complex(middle.real, bottom + 2.1 * font_size), font_size
        )
        top = complex(middle.real, bottom + 2.8 * font_size)
        if layer.scale is not None and self.style.colorbar:
            draw_colorbar(self, layer.scale, top, min(0.9 * span.real, 28 * font_size))
        elif layer.scale is None and layer.regions is not None:
            actions = self._select_legend_actions(layer.regions)
            names = [self.names[action] for action in actions]
            colors = get_action_colors(len(self.names))[actions]
            draw_action_legend(self, names, colors, top, span.real + self.left_margin)

    def _select_legend_actions(self, regions: NDArray[np.intp]) -> list[int]:
        """Return all actions if they are few, else those that cover the most cells."""
        if len(self.names) <= len(ACTION_COLORS):
            return list(range(len(self.names)))
        actions, cell_counts = np.unique(regions[regions >= 0], return_counts=True)
        return sorted(
            actions[np.argsort(-cell_counts, kind="stable")[:MAX_LEGEND_ACTIONS]].tolist()
        )

    def _get_cell_center(self, box: Box, cell: int) -> complex:
        row, column = divmod(cell, self.columns)
        x_offset, y_offset = self.cell_size.real * (column + 0.5), self.cell_size.imag * (row + 0.5)
        return complex(box.left + x_offset, box.top + y_offset)

    def _draw_regions(
        self, box: Box, regions: NDArray[np.intp], names: Sequence[str], colors: Colors
    ) -> None:
        """Draw the borders between actions, and each action's name at its region's widest point."""
        from scipy.ndimage import distance_transform_edt

        regions, cell = regions.reshape(self.rows, self.columns), self.cell_size
        for axis, edge in ((0, cell.real), (1, 1j * cell.imag)):
            before, after = np.delete(regions, -1, axis), np.delete(regions, 0, axis)
            rows, columns = np.nonzero((before != after) & (before >= 0) & (after >= 0))
            ends = (
                complex(box.left, box.top) + (columns + 1) * cell.real + 1j * (rows + 1) * cell.imag
            )
            if min(cell.real, cell.imag) >= MIN_BORDER_CELL_SIZE:
                self.add_polygons(
                    "border", build_stroke(ends[:, None] - [edge, 0], 1.3), FOREGROUND
                )
        for action in np.unique(regions[regions >= 0]) if not self.style.show_states else ():
            # In units of the name's height and width, the distance to the border is a font size.
            steps = cell.imag / 1.1, cell.real / (measure_text(names[action], bold=True) + 0.2)
            distances = distance_transform_edt(np.pad(regions == action, 1), steps)[1:-1, 1:-1]
            best_cells = np.flatnonzero(distances == distances.max())
            best_cell = int(best_cells[len(best_cells) // 2])
            font_size = min(2 * distances.max() - min(steps), 1.15 * self.font_size)
            text_color = get_text_color(colors.reshape(-1, 3)[best_cell])
            self.add_text(
                names[action],
                self._get_cell_center(box, best_cell),
                font_size,
                text_color,
                bold=True,
            )

    def _draw_numbers(self, boxes: list[Box], layer: HeatmapLayer) -> None:
        """Draw the number of every cell, if the numbers fit."""
        numbers, digits = layer.numbers, self.style.digits
        if self.style.show_states:
            states = np.stack([board.states for board in self.boards])
            numbers, digits = (
                np.where(states < 0, np.nan, np.array(self.boards[0].state_numbers)[states]),
                0,
            )
        if numbers is None or min(self.cell_size.real, self.cell_size.imag) < 1.3 * MIN_FONT_SIZE:
            return
        min_font_size = MIN_FONT_SIZE
        # Round values near zero, because one long number would reduce the font size of all.
        if digits is None:
            largest = np.abs(numbers).max(where=np.isfinite(numbers), initial=0)
            numbers = np.where(np.abs(numbers) < min(0.005, largest / 200), 0, numbers)
        texts = [use_unicode_minus(text) for text in format_numbers(numbers, 4, digits)]
        max_width = max(1, *map(measure_text, texts))
        # Long numbers in many columns need a larger font to be distinguishable.
        if digits is None and max_width > 1.6 and self.columns > 12:
            min_font_size += 3
        font_size = min(0.6 * self.cell_size.imag, 0.84 * self.cell_size.real / max_width)
        if font_size >= min_font_size:
            positions = (
                self._get_cell_center(box, cell)
                for box in boxes
                for cell in range(numbers.shape[1])
            )
            for text, position, text_color in zip(
                texts, positions, get_text_color(layer.colors).reshape(-1, 3), strict=True
            ):
                self.add_text(text, position, min(font_size, self.font_size), text_color)

    def _get_ticks(self, axis: Axis, capacity: float, max_count: int) -> dict[float, str]:
        """Return tick labels by offset in cells: every level, or some round numbers."""
        levels, labels = axis.levels, [use_unicode_minus(label) for label in axis.labels]
        binned = self.panels.binned and len(levels) > 1
        if not binned and len(levels) <= min(capacity, 12):
            return {offset + 0.5: label for offset, label in enumerate(labels)}
        if all(type(level) in (int, float) for level in levels) and len(levels) > 1:
            numbers = np.array(levels, dtype=float)
            gap = (numbers[-1] - numbers[0]) / (len(numbers) - 1)
            # The tolerance allows for rounded bin centers.
            if np.allclose(np.diff(numbers), gap, rtol=0.05, atol=0):
                pad, integers_only = abs(gap) / 2 * binned, type(levels[0]) is int
                ticks = compute_ticks(
                    numbers.min() - pad, numbers.max() + pad, max_count, integers_only
                )
                offsets = (np.array(ticks) - numbers[0]) / gap + 0.5
                return dict(zip(offsets.tolist(), format_ticks(ticks), strict=True))
        stride = math.ceil(len(levels) / max(min(capacity, 12), 1))
        return {offset + 0.5: labels[offset] for offset in range(0, len(labels), stride)}

    def _draw_ticks(self, box: Box, left: bool, below: bool) -> None:
        font_size, text_color, x_axis = (
            self.font_size,
            self.theme.secondary_text,
            self.panels.x_axis,
        )
        max_count = 6 if box.height > 140 else 3
        ticks = (
            self._get_ticks(self.panels.y_axis, box.height / (1.15 * font_size), max_count)
            if left
            else {}
        )
        for offset, text in ticks.items():
            position = complex(box.left - 0.4 * font_size, box.top + offset * self.cell_size.imag)
            self.add_text(text, position, font_size, text_color, align="right")
        widths = [0, *map(measure_text, x_axis.labels)]
        # The space that two adjacent labels need.
        max_width = font_size * (max(map(sum, itertools.pairwise(widths))) / 2 + 0.3)
        max_count = int(np.clip(box.width / (3.2 * font_size), 2, 6))
        for offset, text in (
            self._get_ticks(x_axis, box.width / max_width, max_count) if below else {}
        ).items():
            position = complex(
                box.left + offset * self.cell_size.real, box.bottom + 0.9 * font_size
            )
            self.add_text(text, position, font_size, text_color)

    def get_agent_sprites(self, state: int, move: Move | None) -> list[Sprite]:
        if self.panels.agent_cells[state] < 0:
            return []
        panel, cell = divmod(int(self.panels.agent_cells[state]), self.rows * self.columns)
        radius = min(max(0.45 * min(self.cell_size.real, self.cell_size.imag), 6), 14)
        return [
            Sprite(self._get_cell_center(item[panel], cell), sprite_shapes.draw_face, (radius,))
            for item in self.boxes
        ]
