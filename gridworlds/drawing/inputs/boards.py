"""Arranges states in rectangles of cells: a whole grid, or one panel over two variables."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from gridworlds.drawing.inputs.label_format import format_label
from gridworlds.drawing.inputs.landmarks import mark_exits, mark_landmarks
from gridworlds.drawing.inputs.layers import Layers
from gridworlds.drawing.inputs.panels import Panels
from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.drawing.inputs.results import VISITS
from gridworlds.drawing.inputs.rewards import (
    CellRewards,
    compute_action_rewards,
    compute_cell_rewards,
)
from gridworlds.drawing.inputs.teleports import NO_TELEPORT, find_teleport_actions
from gridworlds.table.layout import EXIT, FLOOR, STAY, GridLayout
from gridworlds.table.plot_data import Floats
from gridworlds.table.terminals import Mask

MAX_PATH_COUNT, MAX_PATH_LENGTH = 8, 500
"""More paths than this, or longer ones, are unreadable on one grid."""


@dataclass(frozen=True, eq=False)
class Board:
    """One rectangle of cells. Its arrays, and those of its layers, have one row per cell."""

    layout: GridLayout
    """`layout.moves` is empty if the actions cannot be drawn as arrows."""
    layers: Layers
    decision_mask: Mask
    payoffs: dict[int, float]
    rewards: CellRewards | None
    states: Sequence[int] | NDArray[np.intp]
    """The state index of each cell; -1 if the cell holds no state or several."""
    action_names: Sequence[Hashable]
    state_numbers: Sequence[Hashable]
    """What `show_states` prints, by state index."""
    teleports: NDArray[np.intp] | None = None
    """Shape (cells, A), as `find_teleports` returns it."""
    teleport_actions: tuple[int, ...] = ()
    """The actions that teleport from most cells. They are drawn as letters."""

    @cached_property
    def directions(self) -> NDArray[np.complex128]:
        """The displacement of each move, as the complex number `columns + rows * 1j`."""
        return np.array([complex(column, row) for row, column in self.layout.moves])

    @cached_property
    def action_letters(self) -> dict[int, str]:
        """The letter of each action that has no direction, unless a dot identifies it."""
        stay_actions = [action for action, move in enumerate(self.layout.moves) if move == STAY]
        letters = [format_label(self.action_names[action])[:1].upper() for action in stay_actions]
        if len(set(letters)) < len(stay_actions):
            letters = [str(action) for action in stay_actions]
        return (
            dict(zip(stay_actions, letters, strict=True))
            if len(stay_actions) > 1 or self.teleport_actions
            else {}
        )

    @property
    def action_key(self) -> str:
        """The legend of `action_letters`; empty if no policy is drawn."""
        entries = []
        for action, letter in self.action_letters.items():
            name = format_label(self.action_names[action])
            if action in self.teleport_actions:
                name = "teleport" if name == letter else f"{name} (teleport)"
            if name != letter:
                entries.append(f"{letter}: {name}")
        return "" if self.layers.policy is None else ", ".join(entries)

    def find_teleporting_pairs(self) -> Mask:
        """Return the mask of the (cell, action) pairs that teleport although drawn as arrows."""
        if self.teleports is None:
            return np.zeros((len(self.states), len(self.layout.moves)), bool)
        return (self.teleports != NO_TELEPORT) & (self.directions != 0)

    @property
    def has_colors(self) -> bool:
        return any(item is not None for item in (self.layers.values, self.layers.q, self.rewards))


def build_caption(board: Board, panels: Panels | None) -> str:
    """Build the caption: the fixed and aggregated variables, the quantity and the action key."""
    layers = board.layers
    parts = [panels.format_caption(is_sum=layers.name == VISITS) if panels else ""]
    if layers.paths and layers.policy is not None:
        parts.append("lines: the policy's likeliest runs")
    # A heatmap names its quantity in its title instead.
    if panels is None or panels.grid is not None:
        parts += [board.rewards.caption if board.rewards else "", layers.heading]
    else:
        parts.append(layers.caption)
    return "; ".join(filter(None, [*parts, board.action_key]))


def build_grid_board(model: RenderModel, layers: Layers) -> Board:
    """Build the board of a whole grid."""
    layout = model.layout
    assert isinstance(layout, GridLayout)
    rewards = compute_cell_rewards(model.table, model.terminal) if layers.rewards else None
    states = range(model.table.n_states)
    layers, rewards = _index_by_move(layout, layers, rewards)
    board = Board(
        layout,
        layers,
        model.decision_mask,
        model.payoffs,
        rewards,
        states,
        model.action_names,
        model.state_numbers,
    )
    if model.teleports is None:
        return board
    actions = np.flatnonzero(find_teleport_actions(model.table, model.teleports))
    return replace(board, teleports=model.teleports, teleport_actions=tuple(actions.tolist()))


def _map_fields[Arrays: (Layers, CellRewards)](
    arrays: Arrays, transform: Callable[[Floats], Floats], *names: str
) -> Arrays:
    """Return a copy of `arrays` with `transform` applied to each named field that is not None."""
    present = (name for name in names if getattr(arrays, name) is not None)
    transformed = {name: transform(getattr(arrays, name)) for name in present}
    return replace(arrays, **transformed)  # type: ignore[arg-type]


def _index_by_move(
    layout: GridLayout, layers: Layers, rewards: CellRewards | None
) -> tuple[Layers, CellRewards | None]:
    """Index the columns by move instead of by action, if `layout.turns` is given."""
    turns = layout.turns
    if turns is None:
        return layers, rewards

    def reindex(array: Floats, missing: float = np.nan) -> Floats:
        columns = np.full((len(turns), len(layout.moves)), missing, array.dtype)
        np.fmax.at(columns, (np.arange(len(turns))[:, None], turns), array)
        return columns

    selected_actions = (
        None
        if layers.selected_actions is None
        else turns[np.arange(len(turns)), layers.selected_actions]
    )
    layers = _map_fields(
        replace(layers, selected_actions=selected_actions), partial(reindex, missing=0), "policy"
    )
    return _map_fields(layers, reindex, "q"), rewards and _map_fields(
        rewards, reindex, "action_overrides"
    )


def build_panel_boards(model: RenderModel, layers: Layers, panels: Panels) -> list[Board]:
    """Build one board per panel. A cell that holds several states shows their mean."""
    cells_per_panel = math.prod(panels.shape)
    likeliest_paths: tuple[NDArray[np.intp], ...] = ()
    if layers.policy is not None and panels.aggregated and panels.grid is not None:
        likeliest_paths = _compute_likeliest_paths(model, layers)
    cell_count = cells_per_panel * len(panels.titles)
    if isinstance(model.layout, GridLayout):
        full_board = build_grid_board(model, layers)
        layers, rewards = full_board.layers, full_board.rewards
    elif layers.rewards:
        best = np.fmax.reduce(compute_action_rewards(model.table, model.terminal), axis=1)
        rewards = CellRewards("best mean reward", best)
    else:
        rewards = None
    shown_states = np.flatnonzero(panels.cells >= 0)
    cells = panels.cells[shown_states]
    states = np.full(cell_count, -1)
    states[cells] = -1 if panels.aggregated else shown_states

    def aggregate(array: NDArray[np.floating] | Mask, mean: bool = True) -> Floats:
        sums, counts = np.zeros((2, cell_count, *array.shape[1:]))
        known = ~np.isnan(array[shown_states])
        with np.errstate(invalid="ignore"):
            np.add.at(sums, cells, np.where(known, array[shown_states], 0))
            np.add.at(counts, cells, known)
            return sums / (counts if mean else counts > 0)

    policy, selected_actions, paths = layers.policy, layers.selected_actions, layers.paths
    if policy is not None and panels.aggregated:
        weights, selected_actions = layers.get_selected_weights(), None
        policy = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        paths = paths or likeliest_paths
    if policy is not None:
        policy = np.nan_to_num(aggregate(policy))
        policy /= np.maximum(policy.max(axis=1, keepdims=True), 1e-30)
    layers = replace(
        layers,
        policy=policy,
        selected_actions=None if selected_actions is None else selected_actions[states],
    )
    layers = _map_fields(layers, partial(aggregate, mean=layers.name != VISITS), "values")
    layers = _map_fields(layers, aggregate, "bias", "q")
    rewards = rewards and _map_fields(rewards, aggregate, "by_state", "action_overrides")
    decision_mask = aggregate(model.decision_mask, mean=False) > 0
    grid = panels.grid or GridLayout(np.full(panels.shape, FLOOR), ())
    symbols = np.tile(grid.cells.ravel(), len(panels.titles))
    cell_payoffs = {int(panels.cells[state]): reward for state, reward in model.payoffs.items()}
    if panels.grid is not None:
        mark_landmarks(symbols, model, panels, decision_mask)
        if not isinstance(model.layout, GridLayout):
            cell_payoffs = mark_exits(symbols, model, panels)
            decision_mask &= symbols != EXIT
            if policy is not None:
                policy[~decision_mask] = 0

    def build_board(index: int) -> Board:
        panel_slice = slice(index * cells_per_panel, (index + 1) * cells_per_panel)
        panel_layers = _map_fields(
            layers, itemgetter(panel_slice), "values", "bias", "q", "policy", "selected_actions"
        )
        # -1 marks the steps of a path that are outside this board.
        shifted_paths = (panels.cells[path] - panel_slice.start for path in paths)
        panel_paths = tuple(
            np.where((shifted >= 0) & (shifted < cells_per_panel), shifted, -1)
            for shifted in shifted_paths
        )
        return Board(
            replace(grid, cells=symbols[panel_slice].reshape(panels.shape)),
            replace(panel_layers, paths=panel_paths),
            decision_mask[panel_slice],
            {
                cell % cells_per_panel: reward
                for cell, reward in cell_payoffs.items()
                if cell // cells_per_panel == index
            },
            rewards
            and _map_fields(rewards, itemgetter(panel_slice), "by_state", "action_overrides"),
            states[panel_slice],
            model.action_names,
            model.state_numbers,
        )

    return [build_board(index) for index in range(len(panels.titles))]


def _compute_likeliest_paths(model: RenderModel, layers: Layers) -> tuple[NDArray[np.intp], ...]:
    """Follow the most probable action and outcome from up to `MAX_PATH_COUNT` start states."""
    likeliest_paths, weights = [], layers.get_selected_weights()
    for state in model.start_states[:: len(model.start_states) // MAX_PATH_COUNT + 1].tolist():
        path: list[int] = []
        while len(path) < MAX_PATH_LENGTH and state not in path:
            path.append(state)
            if weights[state].any():
                _, state, _, terminated = max(
                    model.table.build_row(state)[int(weights[state].argmax())]
                )
                if terminated:
                    path.append(state)
                    break
        likeliest_paths.append(np.array(path))
    return tuple(likeliest_paths)
