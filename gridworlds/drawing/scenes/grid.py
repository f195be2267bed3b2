"""Draws a single board with a colorbar and a caption below it."""

from gridworlds.drawing.inputs.boards import Board, build_caption
from gridworlds.drawing.inputs.panels import Panels
from gridworlds.drawing.scenes.board import BoardScene, fit_color_scale
from gridworlds.drawing.scenes.legend import COLORBAR_HEIGHT_LINES, draw_colorbar
from gridworlds.drawing.scenes.scene import Box, Move, Sprite, compute_font_size, measure_text


class GridScene(BoardScene):
    """A single grid. With `is_frame`, the cell positions do not depend on the layers."""

    def __init__(
        self, board: Board, panels: Panels | None, width: float, height: float, is_frame: bool
    ) -> None:
        """Draw `board`, which is the whole model if `panels` is None."""
        self.agent_cells, caption = (
            panels.agent_cells if panels else board.states,
            build_caption(board, panels),
        )
        font_size = compute_font_size(width, height, board.layers.style.theme)
        rows, columns = board.layout.cells.shape
        has_colorbar = board.has_colors and board.layers.style.colorbar
        footer_height = font_size * (
            1.6 * bool(board.layout.wind) + COLORBAR_HEIGHT_LINES * (is_frame or has_colorbar)
        )
        # The caption of a slice needs its own line.
        has_caption_line = is_frame and panels is not None
        footer_height += font_size * 1.4 * ((is_frame or bool(caption)) + has_caption_line)
        # The markers of a fine grid extend past its border.
        margin = 6 if min(width / columns, height / rows) > 12 else 11
        bounds = Box(
            margin, margin, width - 2 * margin, height - margin - max(footer_height, margin)
        )
        scale = fit_color_scale([board], min(bounds.width / columns, bounds.height / rows))
        super().__init__(board, width, height, bounds, scale)

        box = self.box
        top = box.bottom + self._draw_wind()
        footer_width = min(
            width - 2 * margin, max(box.width, font_size * max(26, measure_text(caption)))
        )
        left = box.center.real - footer_width / 2
        if has_colorbar:
            draw_colorbar(
                self, scale, complex(box.center.real, top), min(0.8 * footer_width, 28 * font_size)
            )
        self.status_position = complex(left, box.bottom + footer_height - 0.62 * font_size)
        self.add_caption(
            caption,
            self.status_position - 1.4j * font_size * has_caption_line,
            footer_width,
            is_frame and not has_caption_line,
        )
        self.content_box = Box(
            left - margin,
            box.top - margin,
            footer_width + 2 * margin,
            box.height + margin + max(footer_height, margin),
        )

    def _draw_wind(self) -> float:
        """Draw each column's wind strength below it, and return the height used."""
        wind, font_size, text_color = self.layout.wind, self.font_size, self.theme.secondary_text
        if not wind:
            return 0
        for column, strength in enumerate(wind):
            text = f"{'↑' if strength > 0 else '↓'}{abs(strength)}" if strength else ""
            position = complex(self.get_centers(column).real, self.box.bottom + font_size)
            self.add_text(text, position, min(font_size, self.unit / 1.8), text_color, bold=True)
        if not wind[0]:
            position = complex(self.box.left, self.box.bottom + font_size)
            self.add_text("wind", position, font_size, text_color, align="left")
        return 1.6 * font_size

    def get_state_at(self, x: float, y: float) -> int | None:
        cell = super().get_state_at(x, y)
        return None if cell is None or self.board.states[cell] < 0 else int(self.board.states[cell])

    def get_agent_sprites(self, state: int, move: Move | None) -> list[Sprite]:
        return self.get_agent_sprites_in_cell(
            self.agent_cells[state], move and (self.agent_cells[move[0]], move[1])
        )
