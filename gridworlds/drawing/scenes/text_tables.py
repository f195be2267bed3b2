"""Formats the layers as text tables: a grid per board, or one row per state."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gridworlds.drawing.inputs.boards import Board, build_grid_board, build_panel_boards
from gridworlds.drawing.inputs.label_format import format_label, format_percent
from gridworlds.drawing.inputs.layers import Layers, find_best_actions
from gridworlds.drawing.inputs.number_format import format_numbers, format_short, format_signed
from gridworlds.drawing.inputs.panels import Panels, read_panels
from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.drawing.inputs.results import VISITS
from gridworlds.drawing.inputs.rewards import compute_action_rewards
from gridworlds.drawing.inputs.teleports import RANDOM_TARGET
from gridworlds.table.layout import EXIT, FLOOR, GridLayout, MapLayout
from gridworlds.table.plot_data import Floats

MAX_GRID_SIDE, MAX_STATE_ROWS, MAX_ACTIONS = 24, 128, 12
"""Above these limits, only the first and last rows, columns, states or actions are printed."""
ELLIPSIS = -1

_ARROWS = {
    (-1, -1): "↖", (-1, 0): "↑", (-1, 1): "↗",
    (0, -1): "←", (0, 0): "•", (0, 1): "→",
    (1, -1): "↙", (1, 0): "↓", (1, 1): "↘",
}  # fmt: skip


class TextTable(NamedTuple):
    """The cells of a table, before alignment."""

    title: str
    rows: list[list[str]]
    header: bool = False
    """Whether the first row and the first column are headers."""
    panel: str = ""
    text_columns: tuple[int, ...] = ()
    """The indices of the left-aligned columns."""


def build_text_tables(
    model: RenderModel, layers: Layers, agent_index: int | None = None
) -> tuple[list[TextTable], list[str]]:
    """Return the tables and the notes below them. The state `agent_index` is in brackets."""
    if panels := read_panels(model, layers.style):
        boards = build_panel_boards(model, layers, panels)
        agent_cell = -1 if agent_index is None else int(panels.agent_cells[agent_index])
    elif isinstance(model.layout, GridLayout):
        boards, agent_cell = (
            [build_grid_board(model, layers)],
            -1 if agent_index is None else agent_index,
        )
    else:
        text_table, notes = _build_state_table(model, layers, agent_index)
        return [text_table], notes
    formatters, cells_per_board = [], len(boards[0].states)
    for index, board in enumerate(boards):
        cell = agent_cell - index * cells_per_board
        local_cell = None if agent_index is None else cell if 0 <= cell < cells_per_board else -1
        formatters.append(
            _BoardFormatter(board, panels, local_cell, panels.titles[index] if panels else "")
        )
    by_layer = zip(*(item.build_tables(formatters) for item in formatters), strict=True)
    return [text_table for layer in by_layer for text_table in layer], formatters[0].build_notes()


def _abridge_indices(
    count: int, max_count: int, end_count: int, required: int | None = None
) -> list[int]:
    """Return the indices to print, with `ELLIPSIS` in place of each omitted range."""
    if count <= max_count:
        return list(range(count))
    neighborhood = () if required is None else range(max(required - 2, 0), min(required + 3, count))
    indices: list[int] = []
    for index in sorted({*range(end_count), *neighborhood, *range(count - end_count, count)}):
        indices += [ELLIPSIS, index] if indices and index > indices[-1] + 1 else [index]
    return indices


def _subsample_indices(count: int, required: int | None) -> list[int]:
    """Return all indices of a labeled axis, or an evenly spaced subset of a long one."""
    spaced = np.linspace(
        0, count - 1, count if count <= MAX_GRID_SIDE else MAX_GRID_SIDE // 2
    ).round()
    return sorted({*spaced.astype(int).tolist(), required or 0})


def _format_policy(layers: Layers, state: int, names: Sequence[object], separator: str) -> str:
    """Format the selected action and its ties, or the actions with their probabilities."""
    assert layers.policy is not None
    weights = layers.policy[state]
    actions = weights.nonzero()[0].tolist()
    if len(actions) == 1:
        return format_label(names[actions[0]])
    selected = layers.get_selected_mask(state)
    actions.sort(key=lambda action: (~selected[action], -weights[action]))
    texts = [format_label(names[action]) for action in actions[:MAX_ACTIONS]]
    if (weights[actions] < 1 - 1e-6).any():
        fractions = map(format_percent, weights[actions] / weights.sum())
        space = "" if texts[0] in _ARROWS.values() else " "
        texts = [
            f"{text}{space}{fraction}" for text, fraction in zip(texts, fractions, strict=False)
        ]
        separator = separator or " "
    return separator.join(texts + ["…"] * (len(actions) > MAX_ACTIONS))


def _format_values(numbers: Floats, layers: Layers) -> list[str]:
    return format_numbers(numbers, decimals=layers.style.digits, extra_digits=2)


def _format_rewards(rewards: Floats) -> list[str]:
    return [format_signed(reward) for reward in rewards.ravel().tolist()]


def _format_q_values(q: Floats, layers: Layers) -> list[str]:
    markers = np.where(find_best_actions(q), "*", " ").ravel().tolist()
    return [
        text and text + marker
        for text, marker in zip(_format_values(q, layers), markers, strict=True)
    ]


class _BoardFormatter:
    """Formats one board as a table per layer."""

    def __init__(
        self, board: Board, panels: Panels | None, agent_index: int | None, title: str
    ) -> None:
        """`agent_index` is the agent's cell, -1 if it is on another board, or None."""
        self.board, self.panels, self.agent_index, self.title = board, panels, agent_index, title
        self.shape = shape = board.layout.cells.shape
        self.map_layout = panels.layout if panels else MapLayout()
        self.is_teleporting = board.find_teleporting_pairs()
        self.labeled = panels is not None and panels.grid is None
        required = (
            (None, None)
            if agent_index is None or agent_index < 0
            else divmod(agent_index, shape[1])
        )
        self.rows, self.columns = (
            _subsample_indices(count, index)
            if self.labeled
            else _abridge_indices(count, MAX_GRID_SIDE, 6, index)
            for count, index in zip(shape, required, strict=True)
        )
        rows, columns = (
            item[item != ELLIPSIS] for item in map(np.array, (self.rows, self.columns))
        )
        self.cells = (rows[:, None] * shape[1] + columns).ravel()

    def _get_action_symbols(self) -> tuple[list[str], str]:
        """Return a symbol for each action, and the separator between two symbols."""
        moves, names = self.board.layout.moves, self.board.action_names
        if moves:
            arrows = (_ARROWS[row, column] for row, column in np.sign(moves).tolist())
            return [self.board.action_letters.get(a, arrow) for a, arrow in enumerate(arrows)], ""
        return list(map(format_short, self.map_layout.action_amounts)) or list(
            map(format_label, names)
        ), "/"

    def build_tables(self, panels: list[_BoardFormatter]) -> list[TextTable]:
        def concatenate_field(name: str) -> Floats:
            """Return this panel's numbers followed by all panels', to share the decimals."""
            return np.concatenate(
                [getattr(item.board.layers, name)[item.cells] for item in (self, *panels)]
            )

        board, layers, cells = self.board, self.board.layers, self.cells
        (names, separator), text_tables = self._get_action_symbols(), []
        title = "Values" if layers.name == "value" else layers.name.capitalize()
        for heading, name in ((title, "values"), ("Bias", "bias")):
            if getattr(layers, name) is not None:
                text_tables.append(
                    self._build_table(
                        heading, _format_values(concatenate_field(name), layers)[: len(cells)]
                    )
                )
        if layers.paths:
            steps: dict[int, str] = {}
            for path in layers.paths:
                for step, cell in enumerate(path.tolist()):
                    steps.setdefault(cell, str(step))
            source = "the episodes" if layers.policy is None else "the policy's likeliest runs"
            text_tables.append(
                self._build_table(f"Steps of {source}", [steps.get(cell, "") for cell in cells])
            )
        elif layers.policy is not None and self.panels and self.panels.aggregated:
            rows = layers.policy[cells]
            cell_texts = [names[row.argmax()] if row.any() else "" for row in rows]
            text_tables.append(self._build_table("Commonest action", cell_texts))
        elif layers.policy is not None:
            cell_texts = [self._format_cell_policy(cell, names, separator) for cell in cells]
            text_tables.append(self._build_table("Policy", cell_texts))
        if layers.q is not None:
            q = np.where(board.decision_mask[cells, None], layers.q[cells], np.nan)
            texts = _format_q_values(q, layers)
            text_tables += [
                self._build_table(
                    f"Q for {name} (* is best)", texts[action :: len(names)], show_payoff=False
                )
                for action, name in enumerate(names[:MAX_ACTIONS])
            ]
        if (rewards := board.rewards) is not None:
            texts = _format_rewards(rewards.by_state[cells])
            if rewards.action_overrides is not None:
                for row, action in np.argwhere(~np.isnan(rewards.action_overrides[cells])):
                    reward = format_signed(rewards.action_overrides[cells[row], action])
                    texts[row] += f" {names[action]}{reward}"
            text_tables.append(self._build_table(rewards.caption.capitalize(), texts))
        return text_tables or [self._build_table("", [""] * len(cells))]

    def _format_cell_policy(self, cell: int, symbols: list[str], separator: str) -> str:
        """Format the policy of `cell`, with the target cell in place of the arrow of a teleport."""
        board = self.board
        if board.teleports is None or not self.is_teleporting[cell].any():
            return _format_policy(board.layers, cell, symbols, separator)
        if cell in board.layout.jumps:
            return self._format_target(board.layout.jumps[cell]) * bool(
                board.layers.get_selected_mask(cell).any()
            )
        symbols = [
            self._format_target(int(board.teleports[cell, action])) if is_teleport else symbol
            for action, (symbol, is_teleport) in enumerate(
                zip(symbols, self.is_teleporting[cell], strict=True)
            )
        ]
        return _format_policy(board.layers, cell, symbols, separator)

    def _format_target(self, cell: int) -> str:
        return (
            "to(?)" if cell == RANDOM_TARGET else "to({},{})".format(*divmod(cell, self.shape[1]))
        )

    def _build_table(self, title: str, texts: Sequence[str], show_payoff: bool = True) -> TextTable:
        layout, width = self.board.layout, self.shape[1]
        by_cell = dict(zip(self.cells.tolist(), texts, strict=True))
        fenced = {min(cells) for cells in layout.fences if abs(cells[0] - cells[1]) == 1}

        def format_cell(row: int, column: int) -> str:
            if ELLIPSIS in (row, column):
                return "…" if self.agent_index is None else " … "
            cell = row * width + column
            sign, text = layout.signs.get(cell, ""), by_cell[cell]
            text = (
                f"{sign}:{text}"
                if sign and text
                else text or sign or self._get_cell_symbol(cell, show_payoff)
            )
            if self.agent_index is not None:
                text = f"[{text}]" if cell == self.agent_index else f" {text} "
            return text + (" |" if cell in fenced else "  " if fenced else "")

        rows = [[format_cell(row, column) for column in self.columns] for row in self.rows]
        if self.labeled and self.panels:
            y_labels, x_labels = self.panels.y_axis.labels, self.panels.x_axis.labels
            padding = " " * (self.agent_index is not None)
            rows = [[y_labels[index], *row] for index, row in zip(self.rows, rows, strict=True)]
            rows.insert(0, ["", *(padding + x_labels[column] + padding for column in self.columns)])
        return TextTable(title, rows, self.labeled, self.title)

    def _get_cell_symbol(self, cell: int, show_payoff: bool) -> str:
        symbol = self.board.layout.cells.flat[cell]
        if symbol == EXIT and show_payoff and cell in self.board.payoffs:
            return format_signed(self.board.payoffs[cell])
        return "." if symbol == FLOOR else str(symbol.decode())

    def build_notes(self) -> list[str]:
        board, layers, panels, notes = self.board, self.board.layers, self.panels, []
        exits = self.cells[board.layout.cells.flat[self.cells] == EXIT]
        if layers.q is not None and (exits := exits[~np.isnan(layers.q[exits]).all(axis=1)]).size:
            values = _format_values(np.fmax.reduce(layers.q[exits], axis=1), layers)
            coordinates = (divmod(cell, self.shape[1]) for cell in exits.tolist())
            listed = ", ".join(
                f"{q} at {position}" for q, position in zip(values, coordinates, strict=True)
            )
            notes.append(f"Q for leaving an exit (X): {listed}")
        if panels is not None:
            parts = {"Rows": panels.y_axis.name, "Columns": panels.x_axis.name}
            parts = {} if parts == {"Rows": "row", "Columns": "column"} else parts
            parts["Actions"] = self.map_layout.action_label * bool(self.map_layout.action_amounts)
            parts["Shown"] = panels.format_caption(is_sum=layers.name == VISITS)
            notes.append(" ".join(f"{name}: {text}." for name, text in parts.items() if text))
        if board.layout.wind:
            notes.append("Wind by column: " + " ".join(map(str, board.layout.wind)))
        if len(self.cells) < len(board.states):
            notes.append(f"Abridged from {self.shape[0]}×{self.shape[1]}.")
        return list(filter(None, [layers.caption.capitalize(), board.action_key, *notes]))


def _build_state_table(
    model: RenderModel, layers: Layers, agent_index: int | None
) -> tuple[TextTable, list[str]]:
    table, names = model.table, model.action_names
    listed = (
        model.listed_states
        if agent_index is None
        else np.union1d(model.listed_states, [agent_index])
    )
    agent_row = None if agent_index is None else int(np.searchsorted(listed, agent_index))
    lines = _abridge_indices(len(listed), MAX_STATE_ROWS, 10, agent_row)
    states = listed[np.setdiff1d(lines, [ELLIPSIS])]
    used_actions = np.flatnonzero(~model.world.named_actions.unused)
    shown_actions = _abridge_indices(len(used_actions), MAX_ACTIONS, 4)
    actions = [used_actions[index] for index in shown_actions if index != ELLIPSIS]

    def add_action_columns(
        title: str, array: Floats, to_texts: Callable[[Floats], list[str]]
    ) -> None:
        texts = to_texts(array[states])
        for action in actions:
            heading = f"{title}({format_label(names[action])})"
            columns.append([heading, *texts[action :: table.n_actions]])

    labels = [format_label(model.state_names[state]) for state in states]
    if agent_index is not None:
        marked = zip(labels, states, strict=True)
        labels = [f"[{label}]" if state == agent_index else f" {label}" for label, state in marked]
    columns, text_columns = [["state", *labels]], [0]
    for name, numbers in ((layers.name, layers.values), ("bias", layers.bias)):
        if numbers is not None:
            columns.append(
                [name, *(text or "." for text in _format_values(numbers[states], layers))]
            )
    if layers.policy is not None:
        text_columns.append(len(columns))
        columns.append(["action", *(_format_policy(layers, s, names, ", ") or "." for s in states)])
    if layers.q is not None:
        add_action_columns("Q", layers.q, lambda q: _format_q_values(q, layers))
    if layers.rewards:
        add_action_columns("R", compute_action_rewards(table, model.terminal), _format_rewards)

    header, *body = map(list, zip(*columns, strict=True))
    rest = iter(body)
    rows = [header, *(["…"] * len(header) if state == ELLIPSIS else next(rest) for state in lines)]
    notes = [layers.caption.capitalize()] if layers.caption else []
    if ELLIPSIS in lines or (
        (layers.q is not None or layers.rewards) and ELLIPSIS in shown_actions
    ):
        notes.append(f"Abridged from {len(listed)} states and {len(used_actions)} actions.")
    return TextTable("", rows, True, text_columns=tuple(text_columns)), notes
