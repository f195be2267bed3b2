"""Draws a small MDP as a bipartite graph of states and actions."""

import numpy as np

from gridworlds.drawing.inputs.label_format import format_label, format_percent
from gridworlds.drawing.inputs.layers import Layers, find_best_actions
from gridworlds.drawing.inputs.number_format import format_numbers, format_short, use_unicode_minus
from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.drawing.inputs.style import Color
from gridworlds.drawing.scenes import sprite_shapes
from gridworlds.drawing.scenes.colors import Colors, ColorScale, blend, get_text_color
from gridworlds.drawing.scenes.graph_layout import (
    ActionNode,
    compute_clearance,
    compute_geometry,
    place_labels,
)
from gridworlds.drawing.scenes.graph_model import (
    collect_outcomes,
    compute_canvas_size,
    get_declared_points,
)
from gridworlds.drawing.scenes.legend import COLORBAR_HEIGHT_LINES, draw_colorbar
from gridworlds.drawing.scenes.polygons import (
    build_curved_arrow,
    build_ring,
    build_rounded_rectangle,
    build_stroke,
)
from gridworlds.drawing.scenes.scene import (
    MIN_FONT_SIZE,
    Box,
    Move,
    Points,
    Scene,
    Sprite,
    measure_text,
)
from gridworlds.table.layout import GraphLayout

MAX_LABEL_LENGTH = 24
RADIUS = 40
CANVAS_FONT_SIZE = 15
"""The font size on the canvas, before the canvas is scaled to the picture."""

NO_REWARD = "r = 0"


class GraphScene(Scene):
    """A graph. Each reward is written once, on the state, action or edge that determines it."""

    supersampling = 4

    def __init__(
        self, model: RenderModel, layers: Layers, width: float, height: float, is_frame: bool
    ) -> None:
        super().__init__(width, height, layers.style.theme)
        assert isinstance(model.layout, GraphLayout)
        self.model, self.layers = model, layers
        self.outcomes = collect_outcomes(model)
        layout, points = model.layout, get_declared_points(model)
        states = model.listed_states.tolist()
        self.state_nodes = {state: node for node, state in enumerate(states)}
        copies = () if points is None else layout.copies
        self.copies = {link: len(states) + index for index, link in enumerate(copies)}
        self.states = [*states, *(target for _, target in copies)]
        """The state index of each state node, including the copies of terminal states."""
        self.nodes = {pair: len(self.states) + i for i, pair in enumerate(self.outcomes)}
        self.state_rewards = {
            state: self._find_common_reward([pair for pair in self.outcomes if pair[0] == state])
            for state in range(model.table.n_states)
        }
        self.names = [format_label(name, MAX_LABEL_LENGTH) for name in model.state_names]
        if layers.style.show_states:
            self.names = [
                name if name == str(number) else f"{number}: {name}"
                for number, name in zip(model.state_numbers, self.names, strict=True)
            ]
        action_nodes = tuple(
            ActionNode(
                self.state_nodes[pair[0]],
                tuple(
                    self.copies.get((pair[0], target), self.state_nodes[target])
                    for target in outcomes
                ),
                self._measure_action(pair),
                self._measure_edge_labels(pair),
            )
            for pair, outcomes in self.outcomes.items()
        )
        positions = tuple(complex(x, -y) for x, y in layout.positions or ()) or None
        self.geometry = compute_geometry(
            tuple(map(self._measure_state, self.states)),
            action_nodes,
            positions if points is None else tuple(points.tolist()),
            compute_canvas_size(model),
        )

        numbers = [item.ravel() for item in (layers.values, layers.q) if item is not None]
        has_colorbar = bool(numbers) and layers.style.colorbar
        footer_height = COLORBAR_HEIGHT_LINES * (is_frame or has_colorbar) + 1.4 * (
            is_frame or bool(layers.heading)
        )
        footer_height *= self.font_size
        self._fit_to_bounds(Box(0, 0, width, height - footer_height))
        self.content_box = self.content_box._replace(height=self.content_box.height + footer_height)
        self.scale = ColorScale.from_style(np.concatenate([[], *numbers]), layers.style)
        line = complex(
            self.font_size,
            self.status_position.imag
            if is_frame
            else self.content_box.bottom - 0.7 * self.font_size,
        )
        self.add_caption(layers.heading, line, width - 2 * self.font_size, is_frame)
        if has_colorbar:
            top = complex(width / 2, self.content_box.bottom - footer_height)
            draw_colorbar(
                self, self.scale, top, min(0.8 * self.content_box.width, 28 * self.font_size)
            )
        self._draw_edges()
        self._draw_actions()
        self._draw_states()

    def _fit_to_bounds(self, bounds: Box) -> None:
        geometry = self.geometry
        paths = [edge for edges in geometry.edges for edge in edges]
        half_sizes = geometry.sizes / 2 + (8 + 14j)
        points = np.concatenate(
            [geometry.centers - half_sizes, geometry.centers + half_sizes, *paths]
        )
        width, height = np.ptp(points.real) + 36, np.ptp(points.imag) + 28
        self.unit = min(bounds.width / width, bounds.height / height, 1.3)
        corner = bounds.center - self.unit * complex(width, height) / 2
        self.origin = corner - self.unit * complex(points.real.min() - 18, points.imag.min() - 14)
        self.content_box = Box(corner.real, corner.imag, self.unit * width, self.unit * height)

    def _find_common_reward(self, pairs: list[tuple[int, int]]) -> str | None:
        """Return the reward text if all outcomes of `pairs` have the same reward, else None."""
        results = [item for pair in pairs for item in self.outcomes[pair].values()]
        rewards = {reward for item in results for reward, _ in item}
        return rewards.pop() if len(rewards) == 1 else None

    def _format_reward(self, reward: str | None) -> str:
        return "" if reward is None or (reward == NO_REWARD and not self.layers.rewards) else reward

    def _measure_state(self, state: int) -> complex:
        reward = 0.92 * measure_text(self._format_reward(self.state_rewards[state]))
        max_width = CANVAS_FONT_SIZE * max(measure_text(self.names[state], bold=True), reward)
        return complex(max(2 * RADIUS, max_width + 20), 2 * RADIUS)

    def _format_action_lines(self, pair: tuple[int, int]) -> list[str]:
        depends_on_action = self.state_rewards[pair[0]] is None
        reward = self._format_reward(self._find_common_reward([pair])) if depends_on_action else ""
        name = format_label(self.model.action_names[pair[1]], MAX_LABEL_LENGTH)
        policy = self.layers.policy
        if policy is not None and policy[pair] > 0 and (policy[pair[0]] % 1).any():
            name += f" {format_percent(policy[pair] / policy[pair[0]].sum())}"
        return [name, *filter(None, [reward])]

    def _measure_action(self, pair: tuple[int, int]) -> complex:
        lines = self._format_action_lines(pair) + ["Q 00.00"] * (self.layers.q is not None)
        width = 0.93 * CANVAS_FONT_SIZE * max(measure_text(line, bold=True) for line in lines) + 18
        height = 12 + CANVAS_FONT_SIZE * len(lines)
        return complex(max(width, height), height)

    def _measure_edge_labels(self, pair: tuple[int, int]) -> float:
        texts = (self._format_edge_label(pair, results) for results in self.outcomes[pair].values())
        return 0.87 * CANVAS_FONT_SIZE * max(map(measure_text, texts))

    def _get_emphasis(self, pair: tuple[int, int]) -> float:
        """Return a weight from 0 for an action that is not taken to 1 for the selected action."""
        layers, (state, action) = self.layers, pair
        if layers.policy is None:
            return 0.5 if layers.q is None else float(find_best_actions(layers.q[state])[action])
        return float(layers.policy[pair]) * (1 if layers.get_selected_mask(state)[action] else 0.6)

    def _to_pixels[Point: (complex, Points)](self, points: Point) -> Point:
        return self.origin + self.unit * points

    def _draw_edges(self) -> None:
        labels, texts = [], []
        drawn = zip(self.outcomes, self.geometry.connectors, self.geometry.edges, strict=True)
        for pair, connector, edges in sorted(drawn, key=lambda item: self._get_emphasis(item[0])):
            emphasis = self._get_emphasis(pair)
            color = blend(self.theme.line_color, self.theme.foreground, emphasis)
            width = self.unit * (1.3 + 0.9 * emphasis)
            self.add_polygons(
                "stem", build_stroke(self._to_pixels(connector[[0, -1]]), 2 * width), color
            )
            for edge, results in zip(edges, self.outcomes[pair].values(), strict=True):
                self.add_polygons(
                    "edge", build_curved_arrow(self._to_pixels(edge), width, 11 * self.unit), color
                )
                if text := self._format_edge_label(pair, results):
                    labels.append(
                        (
                            edge,
                            complex(
                                0.87 * CANVAS_FONT_SIZE * measure_text(text) + 8,
                                CANVAS_FONT_SIZE + 2,
                            ),
                        )
                    )
                    texts.append(
                        (text, blend(self.theme.secondary_text, self.theme.foreground, emphasis))
                    )
        locations = place_labels(self.geometry, labels) if self._get_font_size(0.87) else []
        for location, (_, size), (text, color) in zip(locations, labels, texts, strict=False):
            self.add_polygons(
                "probability",
                self._to_pixels(location + build_rounded_rectangle(size.real, size.imag, 6)),
                self.theme.background,
            )
            self.add_text(text, self._to_pixels(location), self._get_font_size(0.87), color)

    def _format_edge_label(
        self, pair: tuple[int, int], results: dict[tuple[str, bool], float]
    ) -> str:
        parts = []
        for (reward, terminates), probability in results.items():
            fields = [
                format_short(probability) if probability < 1 - 1e-9 else "",
                self._format_reward(reward) if self._find_common_reward([pair]) is None else "",
                "ends" if terminates else "",
            ]
            parts.append(", ".join(filter(None, fields)))
        return "; ".join(parts[:2] + ["…"] * (len(parts) > 2))

    def _draw_actions(self) -> None:
        q, digits = self.layers.q, self.layers.style.digits
        numbers = (
            format_numbers([q[pair] for pair in self.nodes], 6, digits) if q is not None else []
        )
        for index, (pair, node) in enumerate(self.nodes.items()):
            emphasis, lines = self._get_emphasis(pair), self._format_action_lines(pair)
            has_policy = self.layers.policy is not None or q is not None
            color = blend(
                self.theme.background, self.theme.foreground, emphasis**3 if has_policy else 0
            )
            if q is not None:
                color = self.scale([q[pair]])[0]
                lines += [f"Q {use_unicode_minus(numbers[index])}"] * bool(numbers[index])
            border_color = blend(self.theme.line_color, self.theme.foreground, emphasis)
            self._draw_node(
                "action",
                node,
                color,
                border_color,
                1.2 + 1.6 * emphasis * has_policy,
                corner_radius=8,
            )
            if not self._get_font_size(0.93) and emphasis == 1:
                self._draw_tag(lines[0], self.geometry.centers[node], self.theme.foreground)
            self._draw_lines(
                node, lines, [0.93] + [0.84] * 2, get_text_color(color), emphasis > 0.5
            )

    def _draw_states(self) -> None:
        model, values = self.model, self.layers.values
        values = np.full(model.table.n_states, np.nan) if values is None else values
        colors, numbers = self.scale(values), format_numbers(values, 7, self.layers.style.digits)
        for node, state in enumerate(self.states):
            text_color = get_text_color(colors[state])
            self._draw_node("state", node, colors[state], self.theme.foreground, 1.6, RADIUS)
            if model.terminal[state]:
                border = build_ring(
                    self._build_outline(node, 4, RADIUS), self._build_outline(node, 5.5, RADIUS)
                )
                self.add_polygons("terminal", border, text_color)
            lines = [self.names[state], use_unicode_minus(numbers[state])]
            lines.append(self._format_reward(self.state_rewards[state]))
            # If the label does not fit in the node, draw it below.
            if not self._get_font_size(1):
                center = self.geometry.centers[node]
                self._draw_tag(
                    lines[0], center + 1j * (RADIUS + 5 / self.unit), self.theme.background
                )
                if measure_text(lines[1]) * MIN_FONT_SIZE < 76 * self.unit:
                    self.add_text(lines[1], self._to_pixels(center), MIN_FONT_SIZE, text_color)
            self._draw_lines(node, lines, [1, 1.1, 0.8], text_color, True)
        for state in model.start_states.tolist() if len(model.start_states) <= 3 else []:
            self._mark_start(state)

    def _mark_start(self, state: int) -> None:
        """Draw a "start" tag on the side of the node that has fewer edges."""
        node = self.state_nodes[state]
        center, size = self.geometry.centers[node], self.geometry.sizes[node]
        locations = center + (0.5j * size.imag + 5j) * np.array([-1, 1])
        near = (
            compute_clearance(np.concatenate([[], *self.geometry.paths]), locations, 50 + 22j) < 0
        )
        self._draw_tag(
            "start",
            locations[near.sum(axis=0).argmin() if self._get_font_size(1) else 0],
            self.theme.foreground,
        )

    def _draw_tag(self, text: str, location: complex, color: Color) -> None:
        font_size = max(0.78 * CANVAS_FONT_SIZE * self.unit, MIN_FONT_SIZE)
        polygon = build_rounded_rectangle(
            font_size * (measure_text(text) + 1), 1.35 * font_size, 0.6 * font_size
        )
        self.add_polygons("tag", self._to_pixels(location) + polygon, color)
        self.add_text(text, self._to_pixels(location), font_size, get_text_color(color))

    def _build_outline(self, node: int, inset: float, corner_radius: float) -> Points:
        size = self.geometry.sizes[node] - 2 * inset * (1 + 1j)
        polygon = build_rounded_rectangle(size.real, size.imag, corner_radius - inset)
        return self._to_pixels(self.geometry.centers[node] + polygon)

    def _draw_node(
        self,
        role: str,
        node: int,
        color: Colors,
        border_color: Color | Colors,
        line_width: float,
        corner_radius: int,
    ) -> None:
        self.add_polygons("rim", self._build_outline(node, 0, corner_radius), border_color)
        self.add_polygons(role, self._build_outline(node, line_width, corner_radius), color)

    def _get_font_size(self, fraction: float) -> float:
        """Return the scaled font size: raised to `MIN_FONT_SIZE` if close to it, 0 if far below."""
        font_size = fraction * CANVAS_FONT_SIZE * self.unit
        return max(font_size, MIN_FONT_SIZE) if font_size > 0.72 * MIN_FONT_SIZE else 0

    def _draw_lines(
        self, node: int, lines: list[str], fractions: list[float], color: Colors, bold: bool
    ) -> None:
        sizes = [self._get_font_size(fraction) for fraction in fractions]
        shown = [
            (line, font_size)
            for line, font_size in zip(lines, sizes, strict=False)
            if line and font_size
        ]
        position = self._to_pixels(self.geometry.centers[node]) - 0.59j * sum(
            font_size for _, font_size in shown
        )
        for index, (line, font_size) in enumerate(shown):
            self.add_text(
                line, position + 0.59j * font_size, font_size, color, bold=bold and index == 0
            )
            position += 1.18j * font_size

    def get_agent_sprites(self, state: int, move: Move | None) -> list[Sprite]:
        def build_border(node: int, corner_radius: float) -> Sprite:
            size = self.unit * (self.geometry.sizes[node] + 3 + 3j)
            arguments = (size.real, size.imag, self.unit * (corner_radius + 1.5))
            return Sprite(
                self._to_pixels(self.geometry.centers[node]), sprite_shapes.draw_border, arguments
            )

        if (node := self.state_nodes.get(state)) is None:
            return []
        if move is not None:
            node = self.copies.get((move[0], state), node)
        sprites = [build_border(node, RADIUS)]
        if move is not None and move[:2] in self.nodes:
            sprites.append(build_border(self.nodes[move[:2]], 8))
        # Place the face outside the node, because the label can fill the node.
        left_end = self.geometry.centers[node] - self.geometry.sizes[node].real / 2 + RADIUS
        location = left_end + (RADIUS + 11) * complex(-0.64, -0.77)
        return [
            *sprites,
            Sprite(self._to_pixels(location), sprite_shapes.draw_face, (13 * self.unit,)),
        ]
