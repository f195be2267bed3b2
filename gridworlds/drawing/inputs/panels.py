"""Chooses the variables that form the axes, the fixed variables, and those that form panels."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gridworlds.drawing.inputs.grid_inference import (
    compute_mean_displacements,
    infer_consistent_moves,
    infer_moves,
    slice_grid,
)
from gridworlds.drawing.inputs.label_format import format_label
from gridworlds.drawing.inputs.number_format import format_short
from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.drawing.inputs.style import Style
from gridworlds.table.layout import FLOOR, GridLayout, MapLayout
from gridworlds.table.terminals import compute_source_states

MAX_GRID_PANELS, MAX_HEATMAP_PANELS, MAX_GRID_PANEL_CELLS = 25, 16, 1600
"""The most grid panels, heatmap panels and total grid cells that are readable on a slide."""
MAX_CELLS = 20_000_000
"""Equals the limit on states. Variables with many levels can span far more cells."""

MAX_CELLS_PER_STATE = 50
"""Sparser variables are not drawn as a heatmap, unless `over` or `where` is given."""
GRAPH_PREFERRED_MAX_STATES = 12
"""Up to this many states are drawn as a graph, unless their variables are coordinates."""

_COORDINATE_NAMES = [("row", "column"), ("row", "col"), ("y", "x")]
_UP_ACTION_NAMES = ("up", "u", "north", "n", "↑", "^")


class Axis(NamedTuple):
    name: str
    levels: Sequence[Hashable]
    labels: Sequence[str]


@dataclass(frozen=True, eq=False)
class Panels:
    """Panels of one shape: one for each combination of the variables that are not axes or fixed."""

    y_axis: Axis
    x_axis: Axis
    """The levels of both axes are in cell order, from the top left."""
    binned: bool
    layout: MapLayout
    grid: GridLayout | None
    """The grid, if the axes are spatial coordinates; None for a heatmap."""
    titles: list[str]
    matrix: tuple[Axis, Axis, list[tuple[int, int]]] | None
    """If two variables form the panels: their axes, and each panel's row and column."""
    cells: NDArray[np.intp]
    """Each state's cell index across all panels; -1 if the state is not shown."""
    agent_cells: NDArray[np.intp]
    """As `cells`, but a state that is not shown maps to its cell in the first panel."""
    fixed_label: str
    aggregated: tuple[str, ...]
    """The variables that did not fit as panels. Each cell aggregates over them."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y_axis.levels), len(self.x_axis.levels)

    def format_caption(self, is_sum: bool) -> str:
        aggregation = f"{'sum' if is_sum else 'mean'} over {', '.join(self.aggregated)}"
        return "; ".join(filter(None, [self.fixed_label, aggregation * bool(self.aggregated)]))


_PANEL_CACHE: WeakKeyDictionary[RenderModel, tuple[Style, Panels | None]] = WeakKeyDictionary()


def read_panels(model: RenderModel, style: Style) -> Panels | None:
    """Return the panels, or None if the model is drawn whole as a grid, a graph or a chart."""
    # Cached, because an animation calls this for every frame.
    if _PANEL_CACHE.get(model, (None,))[0] is not style:
        _PANEL_CACHE[model] = style, _choose_panels(model, style)
    return _PANEL_CACHE[model][1]


def _choose_panels(model: RenderModel, style: Style) -> Panels | None:
    variables, layout = model.variables, model.layout
    if style.over or style.where:
        if variables is None:
            raise ValueError(
                "over= and where= need states that have variables, such as tuples or the cells of "
                "a grid. For a grid that does not say so, pass shape=(rows, columns)."
            )
        return _PanelBuilder(model, style).build_panels()
    if variables is None or isinstance(layout, GridLayout) or len(variables.names) < 2:
        return None
    if isinstance(layout, MapLayout):
        return _PanelBuilder(model, style).build_panels()
    builder = _PanelBuilder(model, style)
    # Variables with a different value in nearly every state would give an almost empty heatmap.
    cells = math.prod(variables.shape[axis] for axis in builder.choose_default_axes())
    if cells > min(MAX_CELLS_PER_STATE * variables.n_states, MAX_CELLS):
        return None
    panels = builder.build_panels()
    return panels if panels.grid or variables.n_states > GRAPH_PREFERRED_MAX_STATES else None


class _PanelBuilder:
    """Builds `Panels`. It identifies a variable by its index, and a value by its level index."""

    def __init__(self, model: RenderModel, style: Style) -> None:
        assert model.variables is not None
        self.style = style
        self.model, self.variables = model, model.variables
        layout = model.layout
        if isinstance(layout, GridLayout) and self.variables.shape == layout.cells.shape:
            layout = MapLayout((self.variables.names[0], self.variables.names[1]), ground=layout)
        self.layout = layout if isinstance(layout, MapLayout) else MapLayout()
        self.positions = self.variables.get_positions()
        self.over = [self.variables.find_axis(name) for name in style.axes]
        if len(set(self.over)) < len(self.over):
            raise ValueError(f"over names one variable twice: {style.over!r}")

        requested = {
            self.variables.find_axis(name): value for name, value in (style.where or {}).items()
        }
        defaults = {
            self.variables.find_axis(name): value for name, value in self.layout.where.items()
        }
        self.shown_levels = [
            self._select_levels(axis, defaults | requested)
            for axis in range(len(self.variables.names))
        ]
        self.fixed_axes = [
            axis for axis in defaults | requested if len(self.shown_levels[axis]) == 1
        ]
        # Each state's index in `shown_levels`, per variable; -1 if its level is not shown.
        self.level_indices = np.empty_like(self.positions)
        for axis, shown_levels in enumerate(self.shown_levels):
            lookup = np.full(self.variables.shape[axis] + 1, -1)
            lookup[shown_levels] = np.arange(len(shown_levels))
            self.level_indices[:, axis] = lookup[self.positions[:, axis]]
        candidates = np.flatnonzero((self.level_indices >= 0).all(axis=1))
        if not candidates.size:
            raise ValueError(f"No state has {dict(style.where or {})!r}")
        # If several states have the same levels, show the first.
        self.shown = np.zeros(len(self.level_indices), np.bool_)
        self.shown[candidates[_find_first_unique_rows(self.level_indices[candidates])]] = True

    def _get_level_labels(self, axis: int) -> Mapping[Hashable, str]:
        return self.layout.labels.get(self.variables.names[axis], {})

    def _select_levels(self, axis: int, where: Mapping[int, object]) -> list[int]:
        """Return the level indices to show, in the order of the layout's labels if all have one."""
        levels: Sequence[Hashable] = self.variables.levels[axis]
        level_labels = self._get_level_labels(axis)
        if axis not in where:
            labeled_levels = [levels.index(value) for value in level_labels if value in levels]
            return (
                labeled_levels if len(labeled_levels) == len(levels) else list(range(len(levels)))
            )
        requested = where[axis]
        is_single = isinstance(requested, str | bytes) or (
            isinstance(requested, tuple) and requested in levels
        )
        is_sequence = isinstance(requested, Sequence) or getattr(requested, "ndim", None) == 1
        values = (
            requested
            if isinstance(requested, Iterable) and is_sequence and not is_single
            else [requested]
        )
        values_by_label = {label: value for value, label in level_labels.items()}
        values = [
            values_by_label.get(value, value) if type(value) is str else value for value in values
        ]
        return list(dict.fromkeys(self.variables.find_level(axis, value) for value in values))

    def _build_axis(self, axis: int | None) -> Axis:
        if axis is None:
            return Axis("", [""], [""])
        level_labels = self._get_level_labels(axis)
        levels = [self.variables.levels[axis][level] for level in self.shown_levels[axis]]
        labels = [
            level_labels.get(level)
            or (format_short(level) if type(level) is float else format_label(level, 20))
            for level in levels
        ]
        if len(set(labels)) < len(labels) or any(type(level) is bytes for level in levels):
            labels = [f"#{index}" for index in self.shown_levels[axis]]
        return Axis(format_label(self.variables.names[axis]).replace("_", " "), levels, labels)

    def _format_condition(self, axis: Axis, index: int) -> str:
        label = axis.labels[index]
        return label if axis.name in label else f"{axis.name} = {label}"

    def choose_default_axes(self) -> list[int]:
        names, sizes = (
            self.variables.names,
            [len(shown_levels) for shown_levels in self.shown_levels],
        )
        free_axes = [axis for axis in range(len(names)) if axis not in self.fixed_axes]
        prefixed = [(name, name[:-1] + "x") for name in names if name.endswith("_y")]
        prefixed.sort(key=lambda pair: names.index(pair[0]) in self.static_axes)
        for pair in (self.layout.over, *_COORDINATE_NAMES, *prefixed):
            axes = [names.index(name) for name in pair or () if name in names]
            if len(axes) == 2 and (set(axes) <= set(free_axes) or len(names) == 2):
                return axes
        # As in a phase portrait: the position on the x axis and the velocity on the y axis.
        if self.variables.binned:
            return sorted(sorted(free_axes, key=sizes.__getitem__)[-2:], reverse=True) or [0]
        # States usually list their coordinates first, and flags after them.
        numeric_axes = [
            a
            for a in free_axes
            if sizes[a] > 2 and type(self.variables.levels[a][-1]) in (int, float)
        ]
        rest = sorted(set(free_axes) - set(numeric_axes), key=lambda axis: (-sizes[axis], axis))
        candidates = sorted([*numeric_axes, *rest], key=self.static_axes.__contains__)
        return sorted(candidates[:2]) or [0]

    @cached_property
    def static_axes(self) -> set[int]:
        """The variables that no transition changes, such as the position of a random target."""
        table, has_variables = self.model.table, self.positions[:, 0] >= 0
        sources, targets = compute_source_states(table), table.next_state
        is_counted = (table.probability > 0) & has_variables[sources] & has_variables[targets]
        sources, targets = sources[is_counted], targets[is_counted]
        axes = {
            axis
            for axis, levels in enumerate(self.positions.T)
            if np.array_equal(levels[sources], levels[targets])
        }
        return axes if self.model.has_transitions else set()

    def _build_grid(self, y_axis: int, x_axis: int) -> GridLayout | None:
        """Return a grid if the layout, the variable names or the moves show spatial coordinates."""
        layout, table = self.layout, self.model.table
        names = self.variables.names[y_axis], self.variables.names[x_axis]
        rows, columns = self.shown_levels[y_axis], self.shown_levels[x_axis]
        if layout.ground and layout.over and layout.over in (names, names[::-1]):
            grid, indices = layout.ground, map(self.variables.find_axis, layout.over)
            moves = grid.moves or infer_moves(table, *self.positions[:, list(indices)].T)
            return slice_grid(replace(grid, moves=moves), rows, columns, layout.over != names)
        if layout.ground or self.variables.binned or layout.action_amounts:
            return None
        moves = infer_consistent_moves(table, self.positions[:, y_axis], self.positions[:, x_axis])
        # Two counters can also increase and decrease, so require moves in all four directions.
        if not moves or (names not in _COORDINATE_NAMES and len(set(moves) - {(0, 0)}) < 4):
            return None
        cells = np.full((self.variables.shape[y_axis], self.variables.shape[x_axis]), FLOOR)
        return slice_grid(GridLayout(cells, moves), rows, columns, transposed=False)

    def _find_up_action(self) -> int | None:
        """Return the index of the action named "up" or "north", if there is one."""
        names = (format_label(name).lower() for name in self.model.action_names)
        return next((action for action, name in enumerate(names) if name in _UP_ACTION_NAMES), None)

    def _find_up_move(self, grid: GridLayout | None) -> tuple[int, int] | None:
        action = self._find_up_action()
        return grid.moves[action] if action is not None and grid and grid.moves else None

    def _is_screen_coordinate(self, axis: int) -> bool:
        """Return whether a heatmap's y variable increases downward, as Minigrid's y does."""
        suffix = _get_suffix(self.variables.names[axis])
        if suffix != "y" or type(self.variables.levels[axis][-1]) is not int:
            return suffix == "row"
        if (up_action := self._find_up_action()) is None:
            return True
        levels = self.positions[:, axis]
        displacements = compute_mean_displacements(self.model.table, levels, levels)
        return bool(displacements[:, up_action].imag.sum() < 0)

    def _orient_axes(self) -> tuple[int | None, int, GridLayout | None]:
        """Return the y variable, the x variable and the grid, oriented so that "up" points up."""
        *rest, x_axis = self.over or self.choose_default_axes()
        if not rest:
            return None, x_axis, None
        y_axis, grid = rest[0], self._build_grid(rest[0], x_axis)
        if not self.over and self._find_up_move(grid) in ((0, 1), (0, -1)):
            y_axis, x_axis, grid = x_axis, y_axis, self._build_grid(x_axis, y_axis)
        downward = grid is not None or self._is_screen_coordinate(y_axis)
        if not downward or self._find_up_move(grid) == (1, 0):
            self.shown_levels[y_axis].reverse()
            indices = self.level_indices[:, y_axis]
            indices[indices >= 0] = len(self.shown_levels[y_axis]) - 1 - indices[indices >= 0]
            grid = grid and self._build_grid(y_axis, x_axis)
        return y_axis, x_axis, grid

    def _choose_panel_axes(
        self, other_axes: list[int], max_count: int
    ) -> tuple[list[int], NDArray[np.int32]]:
        """Return the variables that fit as panels, and their level indices in each panel."""
        # Omit the panels that no episode reaches.
        reachable = self.shown & self.model.reachable if other_axes else self.shown
        indices = self.level_indices[reachable if reachable.any() else self.shown]
        axes: list[int] = []
        for axis in sorted(other_axes, key=lambda axis: len(self.shown_levels[axis])):
            if len(_find_first_unique_rows(indices[:, [*axes, axis]])) <= max_count:
                axes.append(axis)
        # Variables of equal size, such as two velocity components, are kept or omitted together.
        omitted_sizes = {len(self.shown_levels[axis]) for axis in other_axes if axis not in axes}
        axes = sorted(axis for axis in axes if len(self.shown_levels[axis]) not in omitted_sizes)
        return axes, indices[_find_first_unique_rows(indices[:, axes])][:, axes]

    def _fix_variables(self, axes: set[int]) -> _PanelBuilder:
        """Return a builder with `axes` fixed at their values in the last reachable state.

        A variable that never changes selects a task, and a mean over tasks describes none of them.
        """
        reachable = self.shown & self.model.reachable
        state = np.flatnonzero(reachable if reachable.any() else self.shown)[-1]
        where = {
            self.variables.find_axis(name): value
            for name, value in (self.style.where or {}).items()
        }
        where |= {axis: self.variables.levels[axis][self.positions[state, axis]] for axis in axes}
        return _PanelBuilder(self.model, replace(self.style, where=where))

    def _arrange_matrix(
        self, panel_axes: list[int], level_tuples: list[tuple[int, ...]], y_axis: int | None
    ) -> tuple[Axis, Axis, list[tuple[int, int]]]:
        """Return the row axis, the column axis and the (row, column) of each panel.

        If the panels' variables are coordinates like a grid's, such as `target[0]` beside
        `agent[0]`, the matrix has the orientation of that grid.
        """
        suffixes = list(map(_get_suffix, self.variables.names))
        matches = [y_axis is not None and suffixes[axis] == suffixes[y_axis] for axis in panel_axes]
        row = 0 if matches[0] else 1
        row_axis, column_axis = map(self._build_axis, (panel_axes[row], panel_axes[1 - row]))
        cells = [(levels[row], levels[1 - row]) for levels in level_tuples]
        if y_axis is not None and any(matches) and np.diff(self.shown_levels[y_axis]).sum() < 0:
            row_axis = Axis(row_axis.name, row_axis.levels[::-1], row_axis.labels[::-1])
            cells = [(len(row_axis.levels) - 1 - index, column) for index, column in cells]
        return row_axis, column_axis, cells

    def build_panels(self) -> Panels:
        y_axis, x_axis, grid = self._orient_axes()
        rows = (
            np.zeros(len(self.level_indices), np.intp)
            if y_axis is None
            else self.level_indices[:, y_axis]
        )
        columns, drawn_axes = (
            self.level_indices[:, x_axis],
            (self._build_axis(y_axis), self._build_axis(x_axis)),
        )
        size = math.prod(len(axis.levels) for axis in drawn_axes)
        if size > MAX_CELLS:
            raise ValueError(
                f"A map over {drawn_axes[0].name} and {drawn_axes[1].name} would have "
                f"{size:,} cells; the limit is {MAX_CELLS:,}. "
                "Choose other variables with over=, or a part with where="
            )
        other_axes = [
            axis
            for axis in range(len(self.shown_levels))
            if axis not in (y_axis, x_axis, *self.fixed_axes)
        ]
        other_axes = [axis for axis in other_axes if len(self.shown_levels[axis]) > 1]
        max_count = (
            min(MAX_GRID_PANELS, MAX_GRID_PANEL_CELLS // size) if grid else MAX_HEATMAP_PANELS
        )
        panel_axes, combinations = self._choose_panel_axes(
            other_axes, min(max_count, MAX_CELLS // size)
        )
        aggregated_axes = [axis for axis in other_axes if axis not in panel_axes]
        if grid and not self.over and (static_axes := self.static_axes & set(aggregated_axes)):
            return self._fix_variables(static_axes).build_panels()
        panel = np.full(len(rows), -1)
        for index, combination in enumerate(combinations):
            panel[self.shown & (self.level_indices[:, panel_axes] == combination).all(axis=1)] = (
                index
            )
        agent_cells = np.maximum(panel, 0) * size + rows * len(drawn_axes[1].levels) + columns
        agent_cells[(rows < 0) | (columns < 0)] = -1

        axes = [self._build_axis(axis) for axis in panel_axes]
        level_tuples = [tuple(combination) for combination in combinations.tolist()]
        matrix = None
        if len(axes) == 2 and 2 * len(level_tuples) > len(axes[0].levels) * len(axes[1].levels):
            matrix = self._arrange_matrix(panel_axes, level_tuples, y_axis if grid else None)
        return Panels(
            *drawn_axes,
            self.variables.binned,
            self.layout,
            grid,
            [
                ", ".join(map(self._format_condition, axes, levels, strict=True))
                for levels in level_tuples
            ],
            matrix,
            np.where(panel >= 0, agent_cells, -1),
            agent_cells,
            ", ".join(
                self._format_condition(self._build_axis(axis), 0)
                for axis in sorted(self.fixed_axes)
            ),
            tuple(self._build_axis(axis).name for axis in aggregated_axes),
        )


def _get_suffix(name: str) -> str:
    """Return the last word or number of a variable name: "y" for `agent_y`, "0" for `agent[0]`."""
    return "".join(re.findall(r"[^\W_]+", name)[-1:])


def _find_first_unique_rows(rows: NDArray[np.int32]) -> NDArray[np.intp]:
    """Return the index of the first occurrence of each distinct row, in sorted row order."""
    order = np.lexsort(rows.T[::-1]) if rows.shape[1] else np.arange(len(rows))
    return order[np.append(True, np.diff(rows[order], axis=0).any(axis=1))]
