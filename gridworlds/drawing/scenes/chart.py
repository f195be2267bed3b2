"""Draws a model that is not a grid or a small graph, with each layer plotted against the state."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gridworlds.drawing.inputs.label_format import format_label
from gridworlds.drawing.inputs.layers import Layers
from gridworlds.drawing.inputs.number_format import compute_ticks, format_numbers, use_unicode_minus
from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.drawing.inputs.rewards import compute_action_rewards
from gridworlds.drawing.scenes import sprite_shapes
from gridworlds.drawing.scenes.colors import BLUE, EMPTY_CELL, ColorScale, blend
from gridworlds.drawing.scenes.legend import COLORBAR_HEIGHT_LINES, draw_colorbar, format_ticks
from gridworlds.drawing.scenes.polygons import CIRCLE, place_copies
from gridworlds.drawing.scenes.scene import Box, Move, Raster, Scene, Sprite, measure_text
from gridworlds.table.layout import ChartLayout
from gridworlds.table.plot_data import Floats

MAX_COLUMNS = 1024
"""With more states than this, each column aggregates a range of states."""
MAX_LABELS = 12


class ChartScene(Scene):
    """Vertically stacked panels that share the state axis."""

    def __init__(
        self, model: RenderModel, layers: Layers, width: float, height: float, is_frame: bool
    ) -> None:
        super().__init__(width, height, layers.style.theme)
        self.model, self.layers, font_size = model, layers, self.font_size
        table, layout = model.table, model.layout
        chart = layout if isinstance(layout, ChartLayout) else None
        self.action_label = chart.action_label if chart else "action"
        self.action_names = chart.action_amounts if chart else model.action_names
        self.bin_starts = np.arange(0, table.n_states, -(-table.n_states // MAX_COLUMNS))

        candidates = [
            (layers.values, self._draw_values),
            (layers.policy, self._draw_policy),
            (layers.q, self._draw_q),
            (layers.rewards or None, self._draw_rewards),
        ]
        panels = [draw for layer, draw in candidates if layer is not None] or [self._draw_available]
        left = font_size * (
            3 + max(2.6, *(measure_text(text) for text in self._get_action_ticks(8).values()))
        )
        has_footer = is_frame or bool(layers.caption)
        self.area = Box(
            left,
            font_size,
            width - left - 1.5 * font_size,
            height - font_size * (4 + 1.4 * has_footer),
        )
        pitch = (self.area.height + 2 * font_size) / len(panels)
        self.unit = self.area.width / table.n_states
        self.origin = complex(self._get_x(0), self.area.bottom)
        for index, draw in enumerate(panels):
            draw(
                self.area._replace(
                    top=font_size + index * pitch, height=max(pitch - 2 * font_size, 1)
                )
            )
        self.add_caption(layers.caption, self.status_position, width - 2 * font_size, is_frame)
        self._draw_state_axis()

    def _get_x[Scalars: (float, NDArray[np.number])](self, states: Scalars) -> Scalars:
        return self.area.left + self.area.width * (states + 0.5) / self.model.table.n_states

    def _draw_state_axis(self) -> None:
        (label, names), font_size = (
            self.model.get_state_axis(self.layers.style.show_states),
            self.font_size,
        )
        ticks: Sequence[float] = compute_ticks(
            0, len(names) - 1, max(3, int(self.area.width / 70)), integers_only=True
        )
        max_width = (
            max(measure_text(format_label(names[round(tick)], 2 * MAX_LABELS)) for tick in ticks)
            * font_size
            + font_size
        )
        if max_width * len(names) < self.area.width and len(names) <= 2 * MAX_LABELS:
            ticks = range(len(names))
        for tick in ticks[:: int(max_width * len(ticks) / self.area.width) + 1]:
            text = format_label(names[round(tick)], 2 * MAX_LABELS)
            x = min(self._get_x(tick), self.width - font_size * measure_text(text) / 2)
            self.add_text(
                text, complex(x, self.area.bottom + font_size), font_size, self.theme.secondary_text
            )
        self.add_text(
            label, complex(self.area.center.real, self.area.bottom + 2.3 * font_size), font_size
        )

    def _draw_axis(
        self, box: Box, label: str, ticks: dict[float, str], show_gridlines: bool
    ) -> None:
        for y, text in ticks.items():
            if show_gridlines:
                gridline = Box(box.left, round(y) - 0.5, box.width, 1)
                self.add_polygons("gridline", gridline.corners, self.theme.blend_colors(0.1))
            position = complex(box.left - 0.5 * self.font_size, y)
            self.add_text(text, position, self.font_size, self.theme.secondary_text, align="right")
        self.add_polygons(
            "axis", Box(box.left, round(box.bottom), box.width, 1).corners, self.theme.line_color
        )
        self.add_text(label, complex(self.font_size, box.center.imag), self.font_size, rotated=True)

    def _draw_values(self, box: Box) -> None:
        """Draw a bar per state, or a dot if the values are far from zero relative to their range.

        An infinite value fills the panel.
        """
        values = self.layers.values
        assert values is not None
        scale = ColorScale.from_style(values, self.layers.style)
        spread = scale.high - scale.low
        use_dots = not scale.infinities and 0 < spread < min(abs(scale.low), abs(scale.high)) / 2
        low, high = min(scale.low, 0), max(scale.high, 0)
        if use_dots:
            low, high = scale.low - 0.12 * spread, scale.high + 0.12 * spread
        # Leave space for the value labels.
        high += 0.1 * (high - low) * (len(values) <= MAX_LABELS) or high == low
        padding = 0.08 * (high - low)
        low -= padding * (-np.inf in scale.infinities)
        high += padding * (np.inf in scale.infinities)

        def get_y[Scalars: (float, NDArray[np.number])](numbers: Scalars) -> Scalars:
            return box.bottom - box.height * (np.clip(numbers, low, high) - low) / (high - low)

        # Use this panel's data coordinates for the figure, so that users can draw on it.
        self.origin = complex(self.origin.real, box.bottom + box.height * low / (high - low))
        self.y_scale = -box.height / (high - low) / self.unit
        ticks = compute_ticks(low, high, int(np.clip(box.height / (2.4 * self.font_size), 2, 6)))
        tick_labels = dict(zip(get_y(np.array(ticks)), format_ticks(ticks), strict=True))
        self._draw_axis(box, self.layers.name, tick_labels, show_gridlines=True)
        lowest, highest = (merge.reduceat(values, self.bin_starts) for merge in (np.fmin, np.fmax))
        shown = ~np.isnan(lowest)
        lowest, highest, x = (
            lowest[shown],
            highest[shown],
            self._get_x(self.bin_starts[shown] - 0.5),
        )
        pitch = box.width / len(self.bin_starts)
        # Thin bars overlap, to avoid antialiasing gaps.
        gap = 0.1 * pitch if pitch > 4 else -0.25
        top, bottom = get_y(np.maximum(highest, 0)), get_y(np.minimum(lowest, 0))
        bar_x = x[:, None] + np.array([gap, pitch - gap, pitch - gap, gap])
        bars = bar_x + 1j * np.column_stack([top, top, bottom, bottom])
        extremes = np.where(highest > -lowest, highest, lowest)
        # Darken the palest colors, which are invisible on the background.
        tinted = np.isfinite(extremes)[:, None] & (scale.color_table is None)
        colors = blend(scale(extremes), BLUE, 0.25 * tinted)
        radius = float(np.clip(0.42 * pitch, 1.5, 6))
        if use_dots:
            tips = x + pitch / 2 + 1j * get_y(np.array([lowest, highest]))
            bars = tips.T[:, (CIRCLE.imag < 0).astype(int)] + radius * CIRCLE
            self.add_polygons("rim", bars + CIRCLE * (radius > 3), self.theme.secondary_text)
        self.add_polygons("values", bars, colors)
        texts = list(map(use_unicode_minus, format_numbers(extremes, 6, self.layers.style.digits)))
        if self.font_size * max([0, *map(measure_text, texts)]) < 0.9 * pitch:
            ends = get_y(extremes) - radius * use_dots if use_dots else top
            for text, position in zip(texts, x + pitch / 2 + 1j * ends, strict=True):
                self.add_text(text, position - 0.7j * self.font_size, self.font_size)
        for end in scale.infinities:
            position = complex(box.right + 0.1 * self.font_size, get_y(end))
            self.add_text(
                "∞" if end > 0 else "−∞",
                position,
                0.9 * self.font_size,
                self.theme.secondary_text,
                align="left",
            )

    def _get_action_ticks(self, max_count: int) -> dict[int, str]:
        names = self.action_names
        ticks: Sequence[float] = range(len(names))
        if len(names) > max_count:
            ticks = compute_ticks(0, len(names) - 1, min(max_count, 6), integers_only=True)
        return {round(tick): format_label(names[round(tick)], MAX_LABELS) for tick in ticks}

    def _draw_action_axis(self, box: Box, label: str, show_gridlines: bool) -> None:
        ticks = self._get_action_ticks(int(np.clip(box.height / (1.3 * self.font_size), 2, 8)))
        texts = {self._get_y(box, action): text for action, text in ticks.items()}
        self._draw_axis(box, label, texts, show_gridlines)

    def _get_y[Scalars: (float, NDArray[np.number])](self, box: Box, actions: Scalars) -> Scalars:
        return box.bottom - box.height * (actions + 0.5) / self.model.table.n_actions

    def _draw_policy(self, box: Box) -> None:
        """Draw a dot per action: dark if selected, pale if tied, and smaller if improbable."""
        assert self.layers.policy is not None
        self._draw_action_axis(box, self.action_label, show_gridlines=True)
        weights = np.maximum.reduceat(self.layers.policy, self.bin_starts)
        selected = np.logical_or.reduceat(self.layers.get_selected_mask(), self.bin_starts)
        radius = float(np.clip(0.42 * box.width / len(self.bin_starts), 1.5, 5))
        for shown, color in (
            (~selected, blend(EMPTY_CELL, BLUE, 0.45)),
            (selected, self.theme.foreground),
        ):
            columns, actions = np.nonzero(shown & (weights > 0))
            dots = radius * np.sqrt(0.1 + 0.9 * weights[columns, actions, None]) * CIRCLE[::3]
            centers = self._get_x(self.bin_starts[columns]) + 1j * self._get_y(box, actions)
            self.add_polygons("policy", place_copies(dots, centers), color)

    def _draw_q(self, box: Box) -> None:
        assert self.layers.q is not None
        self._draw_heatmap(box, "Q", self.layers.q, self.layers.style.limits)

    def _draw_rewards(self, box: Box) -> None:
        rewards = compute_action_rewards(self.model.table, self.model.terminal)
        self._draw_heatmap(box, "reward", rewards, None)

    def _draw_heatmap(
        self, box: Box, name: str, numbers: Floats, limits: tuple[float, float] | None
    ) -> None:
        style = self.layers.style
        scale, legend = (
            ColorScale.from_values(numbers, limits, style.color_table),
            COLORBAR_HEIGHT_LINES * self.font_size,
        )
        if style.colorbar and box.height > 2 * legend:
            top = complex(box.center.real, box.top - 0.5 * self.font_size)
            draw_colorbar(self, scale, top, min(box.width, 24 * self.font_size))
            box = box._replace(top=box.top + legend, height=box.height - legend)
        colors = scale(np.fmax.reduceat(numbers, self.bin_starts).T[::-1])
        self.rasters.append(Raster(name.lower(), colors, box))
        self._draw_action_axis(box, f"{name} by {self.action_label}", show_gridlines=False)

    def _draw_available(self, box: Box) -> None:
        fraction = (
            0.35
            * np.logical_or.reduceat(self.model.available_actions, self.bin_starts).T[::-1, :, None]
        )
        self.rasters.append(Raster("available", blend(EMPTY_CELL, BLUE, fraction), box))
        self._draw_action_axis(box, f"{self.action_label} available", show_gridlines=False)

    def get_agent_sprites(self, state: int, move: Move | None) -> list[Sprite]:
        x = self._get_x(state)
        return [
            Sprite(
                complex(x, self.area.center.imag), sprite_shapes.draw_marker, (self.area.height,)
            ),
            Sprite(complex(x, self.area.top), sprite_shapes.draw_face, (0.8 * self.font_size,)),
        ]
