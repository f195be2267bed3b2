"""Reading and writing grid maps as text, lists of rows, arrays or CSV files."""

import os
import re
from collections.abc import Hashable, Iterable, Mapping
from operator import length_hint
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gridworlds.grid import Grid, check_shape
from gridworlds.maps import ambiguity
from gridworlds.maps.cells import Map, mark_start_and_goal, parse_rows
from gridworlds.maps.legend import Legend
from gridworlds.maps.rows import MapSyntaxError, Row, list_interpretations
from gridworlds.table.layout import EXIT, FLOOR, START
from gridworlds.table.options import make_option_error

__all__ = ["Desc", "Map", "SymbolMapping", "map_text", "read_map"]

MAX_FILE_BYTES = 200_000_000
"""Ten bytes for each cell of the largest map."""

type Desc = str | os.PathLike[str] | Iterable[str | bytes | Iterable[Hashable]]
"""A multi-line string, a `Path`, a list of rows or a 2-D array."""
type SymbolMapping = Mapping[Any, str | float]
"""A legend: maps each of the user's symbols to a standard symbol, or to an exit's reward."""


def read_map(
    desc: Desc,
    needs_start: bool = True,
    *,
    legend: SymbolMapping | None = None,
    start: ArrayLike | None = None,
    goal: ArrayLike | None = None,
) -> Map:
    """Parse a map.

    Args:
        desc: A multi-line string, a `Path`, a list of rows or a 2-D array.
        needs_start: Whether a map without a start is an error.
        legend: The meaning of each non-standard symbol.
        start: A (row, column) or a list of them, which replaces the map's starts.
        goal: A (row, column) or a list of them, which replaces the map's goals.

    Returns:
        The cells, of shape (rows, columns), and the reward of each exit by state.

    Raises:
        ValueError: If the map is invalid or ambiguous. The message gives the line and column.

    Examples:
        >>> from gridworlds.maps import read_map
        >>> read_map("S . 5").exits
        {2: 5.0}
    """
    source = "desc"
    if isinstance(desc, os.PathLike):
        source, desc = str(desc), _read_file(Path(desc))
    try:
        rows, parsed_map = _parse_description(desc, Legend(legend), start, goal)
    except MapSyntaxError as error:
        hint = ""
        if source == "desc" and isinstance(desc, str) and re.fullmatch(r".+\.[a-z]{3}", desc):
            hint = f" To read a file, pass Path({desc!r})."
        raise ValueError(f"{source}, {error}{hint}") from None
    if needs_start and not parsed_map.has_symbol(START):
        raise ValueError(
            f"{source}, lines {rows[0].line} to {rows[-1].line}: the map has no start in any "
            "column. Mark one with S, or pass start=(row, column)."
        )
    return parsed_map


def map_text(grid: Grid) -> str:
    """Format the cells and exits of a grid as text that `read_map` parses.

    Args:
        grid: The grid. Its slip, wind, jumps and other rewards are not included.

    Returns:
        One line per row.

    Examples:
        >>> from gridworlds.grid import Grid
        >>> from gridworlds.maps import map_text, read_map
        >>> print(map_text(Grid(*read_map("SFG"))), end="")
        S.G
    """
    cells = np.where(grid.cells == FLOOR, b".", grid.cells)
    if not grid.find_states(START).size:
        cells[cells == b"."] = START
    exits = grid.find_states(EXIT).tolist()
    if not exits:
        return "".join(row.tobytes().decode() + "\n" for row in cells)
    words = cells.astype(str).astype(object)
    words.flat[exits] = [
        repr(float(grid.exits.get(state, 0))).removesuffix(".0") for state in exits
    ]
    # A sign prevents `read_map` from rejecting a number as a floor code or as the map's size.
    if b"." not in cells:
        words[words == "0"] = "+0"
    if sorted(words[0]) == sorted([str(len(words) - 1), "2"]):
        words[0, 0] = f"+{words[0, 0]}"
    width = max(map(len, words.flat))
    return "".join(" ".join(word.rjust(width) for word in row) + "\n" for row in words)


def _parse_description(
    desc: Desc, legend: Legend, start: ArrayLike | None, goal: ArrayLike | None
) -> tuple[list[Row], Map]:
    """Return the first interpretation of `desc` whose goal is reachable, or else the first."""
    content = desc if isinstance(desc, str) else _normalize_rows(desc)
    if isinstance(content, str):
        interpretations = list_interpretations(content, legend, is_row_list=content is not desc)
        lengths = set(map(len, content.splitlines()))
        is_aligned = len(lengths) == 1 and not any(separator in content for separator in ",;\t")
        is_aligned &= content.endswith("\n") or content is not desc
    else:
        interpretations, is_aligned = [content], False

    candidates, errors = [], []
    for rows in interpretations:
        try:
            parsed_map = _parse_checked_rows(rows, legend)
            if not legend.has_numbers:
                has_explicit_cells = start is not None or goal is not None
                ambiguity.check_numbers_are_exits(rows, parsed_map, has_explicit_cells, is_aligned)
            mark_start_and_goal(parsed_map, start, goal)
            candidates.append((rows, parsed_map))
        except (MapSyntaxError, ValueError) as error:
            errors.append(error)
    if not candidates:
        raise errors[0]
    rows, parsed_map = candidates[0]
    if len(candidates) > 1:
        rows, parsed_map = min(candidates, key=lambda each: each[1].is_goal_unreachable())
    ambiguity.check_no_mistaken_goal(rows, parsed_map, legend)
    return rows, parsed_map


def _parse_checked_rows(rows: list[Row], legend: Legend) -> Map:
    try:
        parsed_map = parse_rows(rows, legend)
    except MapSyntaxError:
        ambiguity.check_no_size_line(rows, None)
        raise
    ambiguity.check_no_size_line(rows, parsed_map)
    return parsed_map


def _read_file(path: Path) -> str:
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise ValueError(f"{path} has {size:,} bytes; the limit for a map is {MAX_FILE_BYTES:,}.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save the map as UTF-8 text or CSV.") from None


def _normalize_rows(desc: object) -> str | list[Row]:
    """Return the rows joined as text if all are strings, and else as lists of cells."""
    expected = "a list of rows, a 2-D array, a multi-line string or a Path"
    if hasattr(desc, "__array__") and (array := np.asarray(desc)).ndim == 2:
        check_shape(*array.shape)
        if array.dtype == "S1":
            return [Row(n, row.tobytes().decode("latin-1")) for n, row in enumerate(array, 1)]
        desc = array.tolist()
    if not np.iterable(desc) or isinstance(desc, bytes | dict | set):
        raise make_option_error("desc", expected, desc)
    rows = [row.decode(errors="replace") if isinstance(row, bytes) else row for row in desc]
    # A list can repeat one row object, so check the total size before expanding it.
    if (size := sum(map(length_hint, rows))) > MAX_FILE_BYTES:
        raise ValueError(f"desc has {size:,} symbols; the limit for a map is {MAX_FILE_BYTES:,}.")
    if all(isinstance(row, str) for row in rows):
        return "\n".join(row.rstrip("\r\n") for row in rows)
    try:
        cells: list[list[Hashable]] = [list(row) for row in rows]
        set().union(*cells)  # This raises TypeError if a cell is a list.
    except TypeError:
        raise make_option_error("desc", expected, desc) from None
    return [Row(line, row) for line, row in enumerate(cells, 1)]
