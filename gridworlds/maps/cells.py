"""Conversion of rows of cells to a `Map`, and placement of its start and goals."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.grid import check_shape
from gridworlds.maps.legend import UNKNOWN, Legend, format_cell
from gridworlds.maps.rows import MapSyntaxError, Row
from gridworlds.table.layout import CLIFF, EXIT, FLOOR, GOAL, HOLE, START, WALL
from gridworlds.table.options import make_option_error
from gridworlds.table.text import AMBIGUOUS_NUMBER, NUMBER

_SYMBOLS = (
    "Cells are S (start), F or . (floor), # or W (wall), H (hole), G (goal), C (cliff) and, "
    "where cells are separated, numbers (exits)."
)
_KINDS = {START: "the start", GOAL: "a goal", WALL: "a wall", HOLE: "a hole", CLIFF: "a cliff"}


class Map(NamedTuple):
    """The symbol of each cell, and the reward of each exit by state."""

    cells: NDArray[np.bytes_]
    exits: dict[int, float]

    def has_symbol(self, symbol: bytes) -> bool:
        """Return whether any cell is `symbol`."""
        return symbol in self.cells.tobytes()

    def find_unreachable_cells(self) -> NDArray[np.bool_]:
        """Return a mask of the cells that are not adjacent to any floor reachable from a start."""
        from scipy import ndimage

        regions, _ = ndimage.label((self.cells == FLOOR) | (self.cells == START))
        return ~ndimage.binary_dilation(np.isin(regions, regions[self.cells == START]))

    def is_goal_unreachable(self) -> bool:
        """Return whether the map has goals and none of them is reachable."""
        return self.has_symbol(GOAL) and bool(
            self.find_unreachable_cells()[self.cells == GOAL].all()
        )


def parse_rows(rows: list[Row], legend: Legend) -> Map:
    """Translate `rows` with `legend`, or raise `MapSyntaxError`."""
    if not any(row.cells for row in rows):
        raise MapSyntaxError(1, 1, "the map is empty.")
    width = len(rows[0].cells)
    check_shape(len(rows), width)
    symbols = bytearray()
    exits: dict[int, float] = {}
    for row in rows:
        row_symbols, position = legend.translate_cells(row.cells).replace(UNKNOWN, EXIT), -1
        while (position := row_symbols.find(EXIT, position + 1)) >= 0:
            exits[len(symbols) + position] = _parse_exit_reward(
                row, position, legend, row is rows[0]
            )
        if len(row_symbols) != width:
            cause = f"this row has {len(row_symbols)} cells, but line {rows[0].line} has {width}."
            raise MapSyntaxError(row.line, row.indent + min(len(row_symbols), width) + 1, cause)
        symbols += row_symbols
    return Map(np.frombuffer(symbols, "S1").reshape(-1, width), exits)


def mark_start_and_goal(parsed_map: Map, start: ArrayLike | None, goal: ArrayLike | None) -> None:
    """Replace the starts and goals of `parsed_map` in place, where `start` or `goal` is given."""
    given = ("start", START, start), ("goal", GOAL, goal)
    marks = [
        (name, symbol, positions) for name, symbol, positions in given if positions is not None
    ]
    for _, symbol, _ in marks:
        parsed_map.cells[parsed_map.cells == symbol] = FLOOR
    for name, symbol, positions in marks:
        for position in _parse_positions(name, positions, parsed_map.cells.shape):
            if (current_symbol := bytes(parsed_map.cells[position])) not in (FLOOR, symbol):
                raise ValueError(
                    f"{name}={position} is {_KINDS.get(current_symbol, 'an exit')}, not floor. "
                    "Cells are (row, column), counted from 0 at the top left."
                )
            parsed_map.cells[position] = symbol


def _parse_positions(name: str, given: ArrayLike, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    try:
        positions = np.array(given, ndmin=2)
    except ValueError:  # The items differ in length.
        positions = np.empty(0)
    is_integer_pair = positions.dtype.kind in "iu" and positions.shape[1:] == (2,)
    if not (is_integer_pair and positions.size and ((positions >= 0) & (positions < shape)).all()):
        expected = (
            f"a (row, column) from (0, 0) to {(shape[0] - 1, shape[1] - 1)}, or a list of them"
        )
        raise make_option_error(name, expected, given)
    return [*map(tuple, positions.tolist())]


def _parse_exit_reward(row: Row, position: int, legend: Legend, is_first_row: bool) -> float:
    """Return the reward of the exit at `position`, or raise if that cell is not an exit."""
    if legend[row.cells[position]] == EXIT:
        return legend.get_exit_reward(row.cells[position])
    cell, column = format_cell(row.cells[position]), row.indent + position + 1
    number = cell.replace(",", ".")
    if NUMBER.fullmatch(number) and legend.has_numbers:
        advice = (
            f'Add it, as in {{{cell}: "G"}}, or {{{cell}: {cell}}} for an exit with that reward.'
        )
        raise MapSyntaxError(
            row.line, column, f"the legend gives numbers a meaning, but not {cell}. {advice}"
        )
    if AMBIGUOUS_NUMBER.fullmatch(cell) and row.decimal_mark not in cell:
        integer, decimal = cell[:-4] + cell[-3:], cell[:-4] + row.decimal_mark + cell[-3:]
        raise MapSyntaxError(
            row.line, column, f"{cell!r} is ambiguous. Write {integer} or {decimal}."
        )
    if isinstance(row.cells, list) and NUMBER.fullmatch(number) and math.isfinite(float(number)):
        return float(number)
    title = " If this line is a title, remove it." if is_first_row else ""
    if len(cell) > 1 and UNKNOWN not in legend.translate_cells(cell):
        advice = 'Separate all cells or none. If spaces are floor, pass legend={" ": "."}.'
        raise MapSyntaxError(row.line, column, f"{cell[:30]!r} is several cells.{title} {advice}")
    advice = 'Define other symbols, as in legend={"E": "G", "%": "#", 0: "."}.'
    raise MapSyntaxError(
        row.line, column, f"unknown symbol {cell[:30]!r}.{title} {_SYMBOLS} {advice}"
    )
