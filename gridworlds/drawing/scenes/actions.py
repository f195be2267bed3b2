"""Draws the actions on a board: policy arrows, Q triangles and episode paths."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gridworlds.drawing.inputs.boards import Board
from gridworlds.drawing.inputs.layers import find_best_actions
from gridworlds.drawing.inputs.number_format import format_numbers, use_unicode_minus
from gridworlds.drawing.inputs.teleports import RANDOM_TARGET
from gridworlds.drawing.scenes.cells import CellScene
from gridworlds.drawing.scenes.colors import (
    EMPTY_CELL,
    FOREGROUND,
    GREEN,
    WHITE,
    Colors,
    ColorScale,
    blend,
    get_text_color,
)
from gridworlds.drawing.scenes.polygons import (
    CIRCLE,
    build_arrows,
    build_bezier,
    build_curved_arrow,
    build_stroke,
    build_wedges,
    find_opposite_sides,
    place_copies,
)
from gridworlds.drawing.scenes.scene import MIN_FONT_SIZE
from gridworlds.table.plot_data import Floats

MAX_PATH_STEPS = 2000
"""A longer path overlaps itself too often to be readable."""


def draw_policy(
    scene: CellScene, board: Board, cell_colors: Colors, has_bottom_text: NDArray[np.bool_]
) -> None:
    """Draw an arrow for each action. In a cell with several, the length grows with probability."""
    assert board.layers.policy is not None
    cells, actions = np.nonzero(board.layers.policy * ~board.find_teleporting_pairs())
    weights = board.layers.policy[cells, actions]
    selected = board.layers.get_selected_mask()[cells, actions]
    directions = np.exp(1j * np.angle(board.directions[actions])) * (board.directions[actions] != 0)
    is_only_arrow = np.bincount(cells)[cells] == 1
    # Keep a minimum length, so that improbable actions stay visible.
    tips = directions * (0.55 + 0.45 * weights)

    # Scale and center each cell's arrows by their bounding box.
    low, high = np.zeros((2, len(has_bottom_text), 2))
    np.minimum.at(low, cells, np.column_stack([tips.real, tips.imag]))
    np.maximum.at(high, cells, np.column_stack([tips.real, tips.imag]))
    available_size = np.column_stack(
        [np.full(len(cells), 0.8), np.where(has_bottom_text[cells], 0.54, 0.8)]
    )
    max_length = scene.unit * np.where(has_bottom_text[cells], 0.44, 0.63)
    fitting_lengths = scene.unit * (available_size / ((high - low)[cells] + 0.15)).min(axis=1)
    lengths = np.where(is_only_arrow, max_length, np.minimum(fitting_lengths, 0.8 * max_length))
    centers = scene.get_centers(cells) - 0.14j * scene.unit * has_bottom_text[cells]
    tails = centers - lengths * ((low + high)[cells] @ [0.5, 0.5j])
    widths = np.maximum(
        max_length * np.where(is_only_arrow, 0.142, 0.125), min(scene.unit / 9, 3.2)
    )
    widths *= 0.55 + 0.45 * weights
    opacities = np.where(selected, 0.6 + 0.4 * weights, 0.55)
    text_colors = blend(cell_colors[cells], get_text_color(cell_colors[cells]), opacities[:, None])

    order = np.argsort(opacities, kind="stable")
    arrow_order, marker_order = order[directions[order] != 0], order[directions[order] == 0]
    scene.add_polygons(
        "policy",
        build_arrows(tails, tails + lengths * tips, widths)[arrow_order],
        text_colors[arrow_order],
    )
    if not board.action_letters:
        scene.add_polygons(
            "stay",
            place_copies(CIRCLE * 0.17 * max_length[:, None], tails)[marker_order],
            text_colors[marker_order],
        )
        return
    radii = max_length * np.where(is_only_arrow, 0.55, 0.3)
    scene.add_polygons(
        "stay",
        place_copies(CIRCLE * radii[:, None], tails)[marker_order],
        text_colors[marker_order],
    )
    for marker in marker_order.tolist():
        letter, cell_color = board.action_letters[actions[marker]], cell_colors[cells[marker]]
        scene.add_text(letter, tails[marker], 1.35 * radii[marker], cell_color, bold=True)


def draw_teleports(scene: CellScene, board: Board) -> None:
    """Draw a curved arrow to the target of each teleport that the policy takes."""
    if board.teleports is None or board.layers.policy is None:
        return
    is_taken = board.find_teleporting_pairs() & (board.layers.policy > 0)
    is_taken[list(board.layout.jumps)] = False  # The layout already draws these.
    for cell, action in np.argwhere(is_taken).tolist():
        start, target = scene.get_centers(cell), int(board.teleports[cell, action])
        if target == RANDOM_TARGET:
            scene.draw_tag("to ?", start - 0.14j * scene.unit, align_right=False)
            continue
        end = scene.get_centers(target)
        direction = scene.unit * (end - start) / abs(end - start)
        middle = (start + end) / 2 - 0.6j * direction
        path = build_bezier(start - 0.14j * scene.unit, middle, end - 0.4 * direction)
        scene.add_polygons(
            "teleport", build_curved_arrow(path, scene.unit / 22, scene.unit / 6), GREEN
        )


def draw_q(
    scene: CellScene, board: Board, q: Floats, scale: ColorScale, sibling_boards: Sequence[Board]
) -> None:
    """Draw a triangle per action, with the best value in bold and arrowheads for the policy."""
    cell_size, cells = scene.unit, np.flatnonzero(board.decision_mask)
    q, centers, wedges = q[cells], scene.get_centers(cells), build_wedges(board.directions)
    colors, best = scale(q), find_best_actions(q)
    text_colors = get_text_color(colors)
    policy = board.layers.policy
    weights = best if policy is None else policy[cells]
    selected = best if policy is None else board.layers.get_selected_mask(cells)
    best = best & weights.any(axis=1, keepdims=True)
    available_size = int(0.4 * cell_size / (0.58 * max(MIN_FONT_SIZE, 0.1 * cell_size)))
    formatted_together = [
        q,
        *(
            sibling.layers.q[sibling.decision_mask]
            for sibling in sibling_boards
            if sibling.layers.q is not None
        ),
    ]
    texts = list(
        map(
            use_unicode_minus,
            format_numbers(
                np.vstack(formatted_together), available_size, board.layers.style.digits
            ),
        )
    )
    compact = len(wedges) - len(board.action_letters) > 4
    font_size = scene.fit_font_size(texts, 0.3 if compact else 0.365, 0.14, bold=True)
    show_numbers, sides = font_size >= MIN_FONT_SIZE, find_opposite_sides(board.directions)

    letters = board.action_letters
    actions = [
        a for a in np.argsort(board.directions == 0, kind="stable").tolist() if a not in letters
    ]
    for action in actions:
        scene.add_polygons(
            "q", place_copies(cell_size * wedges[action], centers), colors[:, action]
        )
    for action in actions:
        separator = build_stroke(cell_size * wedges[action][-2:], 1)
        scene.add_polygons("seams", place_copies(separator, centers), EMPTY_CELL)
    # Actions without a direction share the center, so each is shown only where it is the best.
    for action, letter in letters.items():
        for row in np.flatnonzero(best[:, action]).tolist():
            position = centers[row] + 0.17j * cell_size * show_numbers
            scene.draw_tag(
                f"{letter} {texts[row * len(wedges) + action]}", position, align_right=False
            )
    has_arrowhead = (weights > 0) & ~board.find_teleporting_pairs()[cells]
    for action in actions:
        direction, shown = board.directions[action], has_arrowhead[:, action]
        near, far = (0.015, 0.095) if show_numbers else (0.14, 0.42)
        head = np.array([far, near + 0.5j * (far - near), near - 0.5j * (far - near)])
        head = cell_size * (head * direction / abs(direction) if direction else 0.05 * CIRCLE)
        head = head.mean() + (head - head.mean()) * (0.5 + 0.5 * weights[shown, action, None])
        arrowhead_colors = blend(
            colors[:, action], text_colors[:, action], 0.5 + 0.5 * selected[:, action, None]
        )
        scene.add_polygons("policy", place_copies(head, centers[shown]), arrowhead_colors[shown])
        if show_numbers:
            text_direction = direction if sides is None else sides[action]
            offset = cell_size * complex(
                (0.33 if compact else 0.295) * text_direction.real, 0.36 * text_direction.imag
            )
            for row, text in enumerate(texts[action : q.size : len(wedges)]):
                bold = bool(best[row, action])
                scene.add_text(
                    text, centers[row] + offset, font_size, text_colors[row, action], bold=bold
                )


def draw_paths(scene: CellScene, paths: Sequence[NDArray[np.intp]]) -> None:
    """Draw each path as a line through its cells, offset so that paths do not coincide."""
    line_width = float(np.clip(scene.unit / 14, 1.2, 2.6))
    shifts = np.linspace(-1, 1, len(paths) + 2)[1:-1] * 0.22 * scene.unit * (1 + 1j)
    for path, shift in zip(paths, shifts, strict=True):
        path = path[:MAX_PATH_STEPS]
        points = scene.get_centers(path) + shift
        visible = (path[:-1] >= 0) & (path[1:] >= 0) & (path[:-1] != path[1:])
        steps = np.column_stack([points[:-1], points[1:]])[visible]
        vertices = np.unique(points[path >= 0])
        for role, width, color in (
            ("halo", line_width + 1.5, WHITE),
            ("path", line_width, FOREGROUND),
        ):
            scene.add_polygons(role, build_stroke(steps, width), color)
            scene.add_polygons(
                "stop", place_copies((width + line_width) / 2 * CIRCLE[::4], vertices), color
            )
