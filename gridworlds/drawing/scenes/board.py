"""Draws one board with its layers: colors, numbers, arrows, Q triangles and rewards."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gridworlds.drawing.inputs.boards import Board
from gridworlds.drawing.inputs.number_format import format_numbers, format_signed, use_unicode_minus
from gridworlds.drawing.inputs.rewards import CellRewards
from gridworlds.drawing.scenes import sprite_shapes
from gridworlds.drawing.scenes.actions import draw_paths, draw_policy, draw_q, draw_teleports
from gridworlds.drawing.scenes.cells import MIN_ICON_CELL_SIZE, CellScene, Landmarks
from gridworlds.drawing.scenes.colors import EMPTY_CELL, WHITE, ColorScale, get_text_color
from gridworlds.drawing.scenes.scene import MIN_FONT_SIZE, Box, Sprite, measure_text
from gridworlds.table.layout import CLIFF, EXIT, GOAL, HOLE
from gridworlds.table.plot_data import Floats

# The minimum cell size, in pixels, at which each layer is drawn.
(
    MIN_ARROW_CELL_SIZE,
    MIN_TRIANGLE_CELL_SIZE,
    MIN_NUMBER_CELL_SIZE,
    MIN_NUMBER_AND_ARROW_CELL_SIZE,
) = 9, 14, 20, 26
MIN_NUMBER_AND_TIES_CELL_SIZE = 42
"""Below this size, numbers are hidden if many cells have several arrows."""


def _get_color_values(board: Board, cell_size: float) -> tuple[Floats, Floats | None]:
    """Return the number that colors each cell, and the Q values if triangles fit `cell_size`."""
    layers = board.layers
    numbers = layers.values if layers.q is None else np.fmax.reduce(layers.q, axis=1)
    if numbers is None:
        numbers = board.rewards.by_state if board.rewards else np.full(len(board.states), np.nan)
    triangles = layers.q is not None and cell_size >= MIN_TRIANGLE_CELL_SIZE
    return numbers.copy(), layers.q if triangles else None


def fit_color_scale(boards: Sequence[Board], cell_size: float) -> ColorScale:
    """Fit one color scale to all `boards`."""
    shown = []
    for board in boards:
        numbers, q = _get_color_values(board, cell_size)
        shown += [numbers] if q is None else [numbers, q[board.decision_mask].ravel()]
    return ColorScale.from_style(np.concatenate(shown), boards[0].layers.style)


class BoardScene(CellScene):
    def __init__(
        self,
        board: Board,
        width: float,
        height: float,
        bounds: Box,
        scale: ColorScale,
        sibling_boards: Sequence[Board] = (),
    ) -> None:
        """Draw `board` in `bounds`. `sibling_boards` share its `scale` and its decimals."""
        self.sibling_boards = sibling_boards
        self.board, self.layers, self.layout = board, board.layers, board.layout
        layers, self.style = board.layers, board.layers.style
        super().__init__(width, height, self.style.theme, self.layout.cells.shape, bounds)
        self.landmarks = Landmarks(self, self.layout, board.payoffs)
        self.has_layers = board.has_colors or layers.policy is not None or self.style.show_states
        arrows_fit = self.unit >= MIN_ARROW_CELL_SIZE and not layers.paths
        self.show_arrows = layers.policy is not None and arrows_fit
        self._move_positions: dict[tuple[int, complex], complex] = {}

        numbers, q = _get_color_values(board, self.unit)
        only_rewards = layers.values is None and layers.q is None and board.rewards is not None
        self.cell_colors = scale(numbers)
        has_no_value = np.isnan(numbers)
        # Exits get a fixed color, because a small reward would be too pale on the scale.
        for cell, reward in board.payoffs.items():
            has_no_value[cell] |= self.landmarks.symbols[cell] == EXIT and np.isclose(
                numbers[cell], reward
            )
        self.landmarks.apply_colors(self.cell_colors, has_no_value)
        if q is not None:
            self.cell_colors[board.decision_mask] = EMPTY_CELL
        self.draw_cells(self.cell_colors)
        if q is not None:
            draw_q(self, board, q, scale, sibling_boards)
            numbers[board.decision_mask] = np.nan
        # Fences are dark, so they need white gaps.
        self.draw_gaps(WHITE if self.layout.fences else self.theme.background)

        has_bottom_text = np.zeros(len(numbers), dtype=np.bool_)
        if self.unit >= (
            MIN_NUMBER_AND_ARROW_CELL_SIZE if self.show_arrows else MIN_NUMBER_CELL_SIZE
        ):
            if q is None and self._should_hide_numbers():
                numbers[board.decision_mask] = np.nan
            has_bottom_text = self._draw_numbers(numbers, only_rewards)
        has_state_labels = self._draw_state_labels(on_triangles=q is not None)
        corners_free = not has_state_labels and (
            q is None or len(board.directions) - len(board.action_letters) <= 4
        )
        self.landmarks.draw(self.cell_colors, has_bottom_text, self.has_layers, corners_free)
        draw_paths(self, layers.paths)
        if self.show_arrows and q is None:
            draw_policy(self, board, self.cell_colors, has_bottom_text)
        if self.show_arrows:
            draw_teleports(self, board)
        if board.rewards and self.unit >= MIN_NUMBER_AND_ARROW_CELL_SIZE:
            self._draw_rewards(board.rewards, corners_free=not only_rewards)

    def _should_hide_numbers(self) -> bool:
        policy = self.layers.policy
        if self.style.digits is not None:
            return False
        if self.layers.paths:
            return True
        if policy is None or self.unit >= MIN_NUMBER_AND_TIES_CELL_SIZE:
            return False
        counts = np.count_nonzero(policy, axis=1)
        return bool(self.board.action_letters) or 4 * (counts > 1).sum() > (counts > 0).sum()

    def _draw_numbers(self, numbers: Floats, are_rewards: bool) -> NDArray[np.bool_]:
        """Draw the values and payoffs, and return the mask of the cells with text at the bottom."""
        cell_size, symbols = self.unit, self.landmarks.symbols
        rewards = {} if are_rewards else self.board.payoffs
        payoffs = {
            cell: use_unicode_minus(format_signed(reward)) for cell, reward in rewards.items()
        }
        shown = ~np.isnan(numbers)
        for cell in payoffs:
            shown[cell] &= not np.isclose(numbers[cell], self.board.payoffs[cell])
        cells = np.flatnonzero(shown)
        if are_rewards:
            texts = [use_unicode_minus(format_signed(number)) for number in numbers[cells].tolist()]
        else:
            max_length = int(0.88 * cell_size / (0.58 * max(MIN_FONT_SIZE + 1, 0.17 * cell_size)))
            formatted_together = [
                numbers[cells],
                *(_get_color_values(sibling, cell_size)[0] for sibling in self.sibling_boards),
            ]
            texts = list(
                map(
                    use_unicode_minus,
                    format_numbers(np.hstack(formatted_together), max_length, self.style.digits),
                )
            )
        font_size = self.fit_font_size(texts, 0.86, 0.21 if self.show_arrows else 0.23, bold=False)
        shown &= font_size >= MIN_FONT_SIZE

        text_colors = get_text_color(self.cell_colors)
        text_colors[symbols == CLIFF] = WHITE
        icons = np.isin(symbols, (GOAL, HOLE, CLIFF))
        at_bottom = icons | (
            (self.show_arrows or bool(self.layers.paths)) & self.board.decision_mask
        )
        at_bottom[[cell for cell in payoffs if symbols[cell] == EXIT]] = True
        for cell, text in zip(cells.tolist(), texts, strict=False):
            self.add_text(
                text,
                self.get_centers(cell) + 0.28j * cell_size * at_bottom[cell],
                font_size,
                text_colors[cell],
            )

        has_bottom_text = shown & at_bottom
        font_size = self.fit_font_size(list(payoffs.values()), 0.72, 0.27, bold=True)
        for cell, text in payoffs.items():
            center = self.get_centers(cell)
            if symbols[cell] == EXIT:
                self.add_text(
                    text,
                    center - 0.1j * cell_size * shown[cell],
                    font_size,
                    text_colors[cell],
                    bold=True,
                )
            elif icons[cell] and not shown[cell]:
                icon_font_size = min(font_size, max(0.22 * cell_size, MIN_FONT_SIZE))
                self.add_text(
                    text, center + 0.29j * cell_size, icon_font_size, text_colors[cell], bold=True
                )
                has_bottom_text[cell] = icon_font_size >= MIN_FONT_SIZE
            elif self.board.rewards is None:
                self.draw_tag(text, center + cell_size * (0.46 - 0.36j), align_right=True)
        return has_bottom_text

    def _draw_state_labels(self, on_triangles: bool) -> bool:
        """Label each cell with its state if `show_states` is set and it fits; return whether it
        did.
        """
        if not self.style.show_states:
            return False
        font_size, states = max(0.13 * self.unit, MIN_FONT_SIZE), np.asarray(self.board.states)
        numbers = self.board.state_numbers
        if font_size * measure_text(f"{numbers[states.max()]}0") > self.unit:
            return False
        text_colors = get_text_color(self.cell_colors)
        for cell in np.flatnonzero(states >= 0).tolist():
            text = str(numbers[states[cell]])
            inset = 0.1 if self.landmarks.symbols[cell] == EXIT else 0.06
            position = (
                self.get_centers(cell) - (0.5 - inset) * self.unit * (1 + 1j) + 0.5j * font_size
            )
            if on_triangles:
                self.draw_tag(
                    text, position + font_size * (measure_text(text) + 0.3), align_right=True
                )
            else:
                self.add_text(text, position, font_size, text_colors[cell], align="left")
        return True

    def _draw_rewards(self, rewards: CellRewards, corners_free: bool) -> None:
        # Q values occupy the middle of each edge.
        avoid_q = self.layers.q is not None
        corner = 0.47 - (0.19j if avoid_q else 0.39j)
        tagged = ~np.isnan(rewards.by_state) & corners_free
        # An exit already shows its reward.
        for cell, reward in self.board.payoffs.items():
            tagged[cell] &= self.landmarks.symbols[cell] != EXIT or reward != rewards.by_state[cell]
        for cell in np.flatnonzero(tagged).tolist():
            text = use_unicode_minus(format_signed(rewards.by_state[cell]))
            self.draw_tag(text, self.get_centers(cell) + self.unit * corner, align_right=True)
        if rewards.action_overrides is not None:
            for cell, action in np.argwhere(~np.isnan(rewards.action_overrides)).tolist():
                text = use_unicode_minus(format_signed(rewards.action_overrides[cell, action]))
                edge = (0.47 + 0.33j * avoid_q) * self.board.directions[action]
                self.draw_tag(text, self.get_centers(cell) + self.unit * edge, align_right=False)

    def get_agent_sprites_in_cell(self, cell: int, move: tuple[int, int] | None) -> list[Sprite]:
        """Return the sprites of the agent in `cell`. `move` is the previous cell and the action."""
        if cell < 0:
            return []
        cell_size, center = self.unit, self.get_centers(cell)
        if (self.has_layers or cell in self.board.payoffs) and cell_size >= 2 * MIN_ICON_CELL_SIZE:
            radius = max(0.125 * cell_size, 4)
            corner = (cell_size / 2 - radius) * (1 - 1j if self.style.show_states else -1 - 1j)
            sprites = [
                Sprite(
                    center,
                    sprite_shapes.draw_border,
                    (cell_size - 2, cell_size - 2, cell_size / 12),
                ),
                Sprite(center + corner, sprite_shapes.draw_face, (radius,)),
            ]
        else:
            sprites = [Sprite(center, sprite_shapes.draw_face, (max(0.28 * cell_size, 5),))]
        if move is not None and move[0] >= 0 and cell_size >= 2 * MIN_ICON_CELL_SIZE:
            source, action = move
            intended = actual = (center - self.get_centers(source)) / cell_size
            if self.layout.moves:
                turns = self.layout.turns
                intended = complex(
                    self.board.directions[action if turns is None else turns[source, action]]
                )
            for direction, is_actual in ((intended, False), (actual, True)):
                if direction and (is_actual or abs(intended - actual) > 0.01):
                    unit = direction / abs(direction)
                    position = self._move_positions.get((source, unit)) or self._find_free_position(
                        source, unit
                    )
                    sprites.append(
                        Sprite(
                            position,
                            sprite_shapes.draw_move,
                            (0.28 * cell_size * unit, 0.07 * cell_size, is_actual),
                        )
                    )
        return sprites

    def _find_free_position(self, cell: int, unit: complex) -> complex:
        """Return the position on the edge of `cell` at which a move arrow covers the least text."""
        cell_size = self.unit
        middle = self.get_centers(cell) + 0.5 * cell_size * unit / max(
            abs(unit.real), abs(unit.imag)
        )
        tangent = 1j if abs(unit.real) > abs(unit.imag) else -1
        shifts = np.array(
            [-0.17, 0, -0.35, 0.17, 0.35, -0.27, 0.27] if self.has_layers else [0, -0.35, 0.35]
        )
        locations = middle + cell_size * (tangent * shifts - 0.02 * unit)
        overlap = np.zeros(len(locations))
        for label in self.labels:
            if abs(label.position - middle) < cell_size:
                half_size = label.size * complex(measure_text(label.text, label.bold), 1) / 2
                offsets = locations - label.position - half_size.real * (label.align == "left")
                overlap_width = (
                    half_size.real
                    + cell_size * (0.12 + 0.05 * abs(unit.real))
                    - np.abs(offsets.real)
                )
                overlap_height = (
                    half_size.imag
                    + cell_size * (0.12 + 0.05 * abs(unit.imag))
                    - np.abs(offsets.imag)
                )
                overlap += overlap_width.clip(0) * overlap_height.clip(0)
        self._move_positions[cell, unit] = location = complex(locations[overlap.argmin()])
        return location
