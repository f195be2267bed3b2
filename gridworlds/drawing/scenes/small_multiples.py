"""Draws several small grids, such as Taxi's grid for each passenger and destination."""

import math

from gridworlds.drawing.inputs.boards import Board, build_caption
from gridworlds.drawing.inputs.panels import Panels
from gridworlds.drawing.scenes.board import BoardScene, fit_color_scale
from gridworlds.drawing.scenes.legend import COLORBAR_HEIGHT_LINES, draw_colorbar
from gridworlds.drawing.scenes.scene import Box, Move, Scene, Sprite


def list_arrangements(panels: Panels) -> list[list[tuple[int, int]]]:
    """Return the candidate assignments of a (row, column) to each panel."""
    if panels.matrix is not None:
        return [panels.matrix[2]]
    count = len(panels.titles)
    return [
        [divmod(index, column_count) for index in range(count)]
        for column_count in range(1, count + 1)
    ]


def count_rows_and_columns(arrangement: list[tuple[int, int]]) -> tuple[int, int]:
    """Return the number of rows and columns that `arrangement` occupies."""
    rows, columns = zip(*arrangement, strict=True)
    return max(rows) + 1, max(columns) + 1


class SmallMultiplesScene(Scene):
    """Small multiples of a grid, with one color scale."""

    def __init__(
        self, boards: list[Board], panels: Panels, width: float, height: float, is_frame: bool
    ) -> None:
        style, caption = boards[0].layers.style, build_caption(boards[0], panels)
        super().__init__(width, height, style.theme)
        self.panels, font_size, (rows, columns) = panels, self.font_size, panels.shape
        has_colorbar = boards[0].has_colors and style.colorbar
        footer_height = font_size * (
            COLORBAR_HEIGHT_LINES * (is_frame or has_colorbar)
            + 1.4 * (is_frame + (is_frame or bool(caption)))
        )
        # A matrix of panels has titles along its edges; otherwise each panel has its own.
        left_margin = font_size * (2.8 if panels.matrix else 0.4)
        gap = complex(font_size, font_size * (1 if panels.matrix else 2.2))
        top = left_margin if panels.matrix else gap.imag - 0.4 * font_size

        def compute_cell_size(arrangement: list[tuple[int, int]]) -> float:
            row_count, column_count = count_rows_and_columns(arrangement)
            return min(
                ((width - left_margin + 0.6 * font_size) / column_count - gap.real) / columns,
                ((height - footer_height - top + gap.imag - 0.4 * font_size) / row_count - gap.imag)
                / rows,
            )

        arrangement = max(list_arrangements(panels), key=compute_cell_size)
        cell_size, (row_count, column_count) = (
            max(compute_cell_size(arrangement), 1),
            count_rows_and_columns(arrangement),
        )
        grid_size = math.floor(cell_size) * complex(columns, rows)
        pitch = grid_size + gap
        content_size = complex(
            left_margin + column_count * pitch.real - 0.6 * font_size,
            top + row_count * pitch.imag - gap.imag + 0.4 * font_size + footer_height,
        )
        self.content_box = Box(
            (width - content_size.real) / 2,
            (height - content_size.imag) / 2,
            content_size.real,
            content_size.imag,
        )
        corner = complex(self.content_box.left + left_margin, self.content_box.top + top)

        scale, self.board_scenes = fit_color_scale(boards, math.floor(cell_size)), []
        for board, title, (row, column) in zip(boards, panels.titles, arrangement, strict=True):
            position = corner + complex(column * pitch.real, row * pitch.imag)
            available_size = Box(
                position.real, position.imag, grid_size.real + 0.01, grid_size.imag + 0.01
            )
            self.board_scenes.append(
                BoardScene(board, width, height, available_size, scale, boards)
            )
            self.add_scene(self.board_scenes[-1])
            if panels.matrix is None:
                self.add_title(
                    title,
                    position + complex(grid_size.real / 2, -0.8 * font_size),
                    pitch.real - font_size / 2,
                )
        if panels.matrix is not None:
            self._draw_matrix_titles(corner, pitch, gap)

        middle, bottom = (
            corner.real + (column_count * pitch.real - gap.real) / 2,
            self.content_box.bottom,
        )
        if has_colorbar:
            draw_colorbar(
                self,
                scale,
                complex(middle, bottom - footer_height),
                min(0.8 * content_size.real, 28 * font_size),
            )
        self.status_position = complex(corner.real, bottom - 0.7 * font_size)
        self.add_caption(
            caption,
            self.status_position - 1.4j * font_size * is_frame,
            column_count * pitch.real - gap.real,
        )

    def _draw_matrix_titles(self, corner: complex, pitch: complex, gap: complex) -> None:
        assert self.panels.matrix is not None
        font_size = self.font_size
        for axis, direction, normal in zip(self.panels.matrix[:2], (1j, 1), (-1, -1j), strict=True):
            rotated = direction == 1j
            step, space = (pitch.imag, gap.imag) if rotated else (pitch.real, gap.real)
            for index, label in enumerate(axis.labels):
                position = (
                    corner
                    + direction * ((index + 0.5) * step - space / 2)
                    + 0.8 * font_size * normal
                )
                self.add_title(label, position, step, rotated)
            position = (
                corner
                + direction * (len(axis.labels) * step - space) / 2
                + 2.1 * font_size * normal
            )
            self.add_text(
                axis.name, position, font_size, self.theme.secondary_text, rotated=rotated
            )

    def get_agent_sprites(self, state: int, move: Move | None) -> list[Sprite]:
        cells, cells_per_panel = self.panels.agent_cells, math.prod(self.panels.shape)
        if cells[state] < 0:
            return []
        panel, cell = divmod(int(cells[state]), cells_per_panel)
        return self.board_scenes[panel].get_agent_sprites_in_cell(
            cell, move and (int(cells[move[0]]) % cells_per_panel, move[1])
        )
