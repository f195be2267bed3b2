"""Computes the colors of each layer of a heatmap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridworlds.drawing.inputs.boards import Board
from gridworlds.drawing.inputs.number_format import format_short, use_unicode_minus
from gridworlds.drawing.scenes.colors import (
    ACTION_COLORS,
    EMPTY_CELL,
    FOREGROUND,
    WHITE,
    Colors,
    ColorScale,
    blend,
    get_action_colors,
)
from gridworlds.table.layout import MapLayout
from gridworlds.table.plot_data import Floats

MAX_Q_HEATMAPS = 4
"""With more actions than this, only the maximum Q value is drawn."""


class HeatmapLayer(NamedTuple):
    """One heatmap per panel. The arrays have shape (panels, cells)."""

    title: str
    colors: Colors
    scale: ColorScale | None
    """None if the colors identify actions."""
    numbers: Floats | None = None
    regions: NDArray[np.intp] | None = None
    """The action index of each cell, or -1."""
    names: Sequence[str] = ()
    """The label of each action's region."""


def build_heatmap_layers(
    boards: list[Board], layout: MapLayout, names: list[str]
) -> list[HeatmapLayer]:
    style = boards[0].layers.style

    def stack_field(name: str) -> Floats:
        return np.stack([getattr(board.layers, name) for board in boards])

    def build_layer(title: str, numbers: Floats, scale: ColorScale | None = None) -> HeatmapLayer:
        scale = scale or ColorScale.from_style(numbers, style)
        return HeatmapLayer(title, scale(numbers), scale, numbers)

    first, layers = boards[0], []
    if first.layers.policy is not None:
        layers.append(_build_policy_layer(boards, layout, names))
    if first.layers.q is not None:
        q = stack_field("q")
        if len(names) > MAX_Q_HEATMAPS:
            layers.append(build_layer("best Q", np.fmax.reduce(q, axis=2)))
        else:
            scale = ColorScale.from_style(q, style)
            layers += [build_layer(f"Q({n})", q[..., a], scale) for a, n in enumerate(names)]
    elif first.layers.values is not None:
        layers.append(build_layer(first.layers.name, stack_field("values")))
    if first.rewards is not None:
        rewards = np.stack([board.rewards.by_state for board in boards if board.rewards])
        scale = ColorScale.from_values(rewards, None, style.color_table)
        layers.append(build_layer(first.rewards.caption, rewards, scale))
    if layers:
        return layers
    checkerboard = np.indices(first.layout.cells.shape).sum(axis=0).ravel() % 2
    decision_mask = np.stack([board.decision_mask for board in boards])
    return [
        HeatmapLayer(
            "",
            blend(
                EMPTY_CELL,
                FOREGROUND,
                np.where(decision_mask, 0.1 + 0.05 * checkerboard, 0)[..., None],
            ),
            None,
        )
    ]


def _build_policy_layer(boards: list[Board], layout: MapLayout, names: list[str]) -> HeatmapLayer:
    """Build the policy's layer: a color per action, or a scale if the actions are amounts."""
    weights = np.stack([board.layers.get_selected_weights() for board in boards])
    totals = weights.sum(axis=2)
    probabilities = weights / np.maximum(totals, 1e-30)[..., None]
    regions = np.where(totals > 0, weights.argmax(axis=2), -1)
    declared_amounts = layout.action_amounts or _parse_amounts(names)
    is_numbered = names == [f"action {action}" for action in range(len(names))]
    if not declared_amounts and not (is_numbered and len(names) > len(ACTION_COLORS)):
        # A mixture of colors could equal another action's color, so a lower probability is paler.
        saturation = probabilities.max(axis=2, keepdims=True) ** 1.5
        colors = blend(WHITE, get_action_colors(len(names))[regions], saturation)
        colors[totals == 0] = EMPTY_CELL
        return HeatmapLayer("policy", colors, None, None, regions, names)
    amounts = np.array(declared_amounts or range(len(names)))
    means = np.where(totals > 0, probabilities @ amounts, np.nan)
    scale = ColorScale(amounts.min(), amounts.max())
    if ((weights > 0).sum(axis=2) > 1).any():
        return HeatmapLayer(f"mean {layout.action_label}", scale(means), scale, means)
    names = [use_unicode_minus(format_short(amount)) for amount in amounts.tolist()]
    return HeatmapLayer(layout.action_label, scale(means), scale, None, regions, names)


def _parse_amounts(names: list[str]) -> tuple[float, ...]:
    """Return the actions as numbers if all their names are finite numbers, else ()."""
    try:
        amounts = tuple(map(float, names))
    except ValueError:
        return ()
    return amounts if np.isfinite(amounts).all() else ()
