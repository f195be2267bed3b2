"""Splitting the text of a map into rows of cells."""

import csv
import re
import textwrap
from collections.abc import Hashable
from typing import NamedTuple

from gridworlds.maps.legend import Legend
from gridworlds.table.layout import FLOOR, WALL
from gridworlds.table.text import NUMBER, normalize_characters

type Lines = list[tuple[int, str]]
"""Each line of text with its number."""

_QUOTES = "\"'"


class Row(NamedTuple):
    """The cells of one row, with its line number and indentation for error messages."""

    line: int
    cells: str | list[Hashable]
    indent: int = 0
    decimal_mark: str = "."


class MapSyntaxError(Exception):
    """An error at a line and column of a map."""

    def __init__(self, line: int, column: int, cause: str) -> None:
        super().__init__(f"line {line}, column {column}: {cause}")


def list_interpretations(text: str, legend: Legend, is_row_list: bool) -> list[list[Row]]:
    """Return the possible splits of `text`, most likely first.

    There are several only if the map has no floor symbol, so that spaces may be floor.
    `is_row_list` is whether the user passed a list of rows.
    """
    lines = list(enumerate(normalize_characters(text).splitlines(), 1))
    nonblank_lines = [(number, line) for number, line in lines if line.strip()]
    texts = [line for _, line in nonblank_lines]
    if separator := _detect_separator(texts, legend):
        return [_remove_padding(_split_at_separator(lines, separator), legend)]
    if not _may_use_spaces_as_floor(texts, legend):
        return [_split_at_spaces(nonblank_lines, legend)]
    character_rows = _split_into_characters(lines, legend, is_row_list)
    if legend.has_entry(" "):
        return character_rows
    if _are_columns_aligned(texts):
        top = texts[0].split()
        has_top_wall = len(top) > 2 and {legend[word] for word in top} == {WALL}
        return [_split_at_spaces(nonblank_lines, legend), *([] if has_top_wall else character_rows)]
    first = character_rows[0][0]
    if len(first.cells) > 3 and all(set(row.cells[1::2]) == {" "} for row in character_rows[0]):
        raise MapSyntaxError(
            first.line,
            first.indent + 2,
            "every other column is blank, so a space may be floor or may only separate cells. "
            'Write each cell of floor as ".", or pass legend={" ": "."} if every space is one.',
        )
    return character_rows


def _split_at_spaces(nonblank_lines: Lines, legend: Legend) -> list[Row]:
    """Split at spaces, or into characters if no line has several words."""
    words = [[word.strip(_QUOTES) for word in line.split()] for _, line in nonblank_lines]
    rows = [(number, line, row) for (number, line), row in zip(nonblank_lines, words, strict=True)]
    if any(len(row) > 1 or (NUMBER.fullmatch(row[0]) and not legend.has_numbers) for row in words):
        return [Row(number, [*row]) for number, _, row in rows]
    return [Row(number, row[0], line.index(row[0])) for number, line, row in rows]


def _may_use_spaces_as_floor(lines: list[str], legend: Legend) -> bool:
    text = "\n".join(lines)
    text = textwrap.dedent(text) if " " in text else text
    if " " not in text or legend.has_entry(" "):
        return " " in text
    words = {word.strip(_QUOTES) for word in set(text.split())}
    if not legend.has_numbers and any(map(NUMBER.fullmatch, words)):
        return False
    top = lines[0].strip().strip(_QUOTES)
    if (
        len(top) > 1
        and set(legend.translate_cells(top)) == {ord(WALL)}
        and not _are_columns_aligned(lines)
    ):
        return True  # The top row is a continuous wall, so spaces are not separators.
    symbols = {legend[cell] for cell in words | set(text) if not cell.isspace()}
    if FLOOR in symbols:
        return False
    return WALL in symbols or (len(set(map(len, lines))) == 1 and not _are_columns_aligned(lines))


def _are_columns_aligned(lines: list[str]) -> bool:
    """Return whether the spaces in `lines` could be only separators or margins."""
    indents = {len(line) - len(line.lstrip()) for line in lines}
    if len(indents) > 1 and len(set(map(len, lines))) == 1:
        return False
    pattern, *others = {re.sub(r"\S", "x", re.sub("[\"']", "", line).strip()) for line in lines}
    return not others and not (" " in pattern and "xx" in pattern)


def _split_into_characters(lines: Lines, legend: Legend, is_row_list: bool) -> list[list[Row]]:
    """Return splits in which each character is a cell, without and with the margins."""
    lines = [(number, _remove_quotes(line).expandtabs()) for number, line in lines]
    nonblank_lines = [(number, line) for number, line in lines if line.strip()]
    stripped = [line.strip() for _, line in nonblank_lines]
    if len(set(map(len, stripped))) == 1 and all(
        legend[line[0]] == legend[line[-1]] == WALL for line in stripped
    ):
        enclosed_rows = [
            Row(n, line.strip(), len(line) - len(line.lstrip())) for n, line in nonblank_lines
        ]
        if not is_row_list or len({len(line) for _, line in lines}) > 1:
            return [enclosed_rows]

    left = min(len(line) - len(line.lstrip()) for _, line in nonblank_lines)
    right = max(len(line.rstrip()) for _, line in nonblank_lines)
    # Editors strip trailing spaces, so a blank line is a row only if it has the full width.
    kept = [(number, line) for number, line in lines if line.strip() or len(line) >= right]
    trimmed = [Row(number, line[left:right].ljust(right - left), left) for number, line in kept]
    if len({len(line) for _, line in kept}) > 1 or kept[0][0] > 1:
        end = max(len(line) for _, line in nonblank_lines)
        padded = [Row(number, line[left:end].ljust(end - left), left) for number, line in kept]
        return [trimmed, padded] if end > right else [trimmed]
    untrimmed = [Row(number, line) for number, line in kept]
    return [untrimmed] if is_row_list else [trimmed, untrimmed]


def _remove_quotes(line: str) -> str:
    stripped = line.strip()
    return (
        stripped[1:-1]
        if len(stripped) > 1 and stripped[0] == stripped[-1] and stripped[0] in _QUOTES
        else line
    )


def _detect_separator(lines: list[str], legend: Legend) -> str | None:
    content = "".join(map(str.strip, lines))
    # Semicolons and tabs take precedence, because commas may be decimal marks.
    for separator in ";\t,":
        if separator in content and (separator == "\t" or not legend.has_entry(separator)):
            return separator
    # Tabs at the ends of lines are indentation, unless their number varies by line.
    tabs = {line.count("\t") for line in lines}
    leading = (line.count("\t", 0, len(line.rstrip())) for line in lines)
    return "\t" if len(tabs) == 1 and tabs != {0} and len(set(leading)) > 1 else None


def _split_at_separator(lines: Lines, separator: str) -> list[Row]:
    rows = []
    decimal_mark = "," if separator == ";" else "."
    separator_count = next(line.count(separator) for _, line in lines if line.strip())
    for number, line in lines:
        # A line of only tabs is blank, unless it has as many as a full row.
        if line.strip() or 0 < line.count(separator) == separator_count:
            try:
                (fields,) = csv.reader([line], delimiter=separator, skipinitialspace=True)
            except csv.Error as error:
                raise MapSyntaxError(number, 1, f"{error}.") from None
            cells: list[Hashable] = [field.strip().strip(_QUOTES) for field in fields]
            rows.append(Row(number, cells, decimal_mark=decimal_mark))
    return rows


def _remove_padding(rows: list[Row], legend: Legend) -> list[Row]:
    """Remove empty rows and margins, if the map writes every floor cell explicitly."""
    filled = [row for row in rows if any(row.cells)]
    used = {position for row in filled for position, cell in enumerate(row.cells) if cell}
    first, end = min(used, default=0), max(used, default=0) + 1
    trimmed = [row._replace(cells=row.cells[first:end], indent=first) for row in filled]
    cells = {cell for row in trimmed for cell in row.cells}
    has_explicit_floor = "" not in cells and FLOOR in map(legend.__getitem__, cells)
    return trimmed if has_explicit_floor else rows
