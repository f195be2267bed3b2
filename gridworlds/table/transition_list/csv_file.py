"""Reading a transition list from CSV text, as a spreadsheet or a script saves it."""

import csv
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice, tee
from pathlib import Path
from typing import NamedTuple

from gridworlds.table.transition_list.columns import CHUNK_ROWS, Columns
from gridworlds.table.transition_list.header import COLUMNS, HeaderReader

MAX_FILE_BYTES = 2 * 10**9
"""About fifty million rows."""
MAX_HEADER_LINE = 100
"""The header must be within this many lines of the top."""
MIN_HEADER_MATCHES = 2
"""A line that names this many columns is a header. No row of a map does."""

_DELIMITERS = ",;\t| "
_MAX_HEADER_CHARACTERS = 10_000


class _HeaderLine(NamedTuple):
    match_count: int
    line_index: int
    delimiter: str
    cells: list[str]


def is_transition_file(path: Path) -> bool:
    """Return whether `path` is a regular file that has the header of a transition list."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = file.read(MAX_HEADER_LINE * _MAX_HEADER_CHARACTERS).split("\n")[:MAX_HEADER_LINE]
    return _find_header(lines, HeaderReader(None)).match_count >= MIN_HEADER_MATCHES


def read_csv_file(path: str | os.PathLike[str], reader: HeaderReader) -> Columns:
    """Read the UTF-8 file at `path`."""
    if (size := os.path.getsize(path)) > MAX_FILE_BYTES:
        raise ValueError(f"{path} has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}.")
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            return read_csv_lines(file, reader, os.fspath(path))
    except UnicodeDecodeError:
        raise ValueError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None


def read_csv_lines(lines: Iterable[str], reader: HeaderReader, source: str) -> Columns:
    """Read the text `lines`. Error messages call them `source`."""
    lines = iter(lines)
    first_lines = list(islice(lines, MAX_HEADER_LINE))
    if not any(line.strip() for line in first_lines):
        raise ValueError(f"{source} is empty. It needs the header {','.join(COLUMNS[:-1])}.")
    match_count, header_index, delimiter, cells = _find_header(first_lines, reader)
    has_header = reader.order is None or match_count >= MIN_HEADER_MATCHES
    if reader.order is None and not match_count and any(map(str.isdigit, "".join(cells))):
        raise ValueError(
            f"{source} has no header. Add the line {','.join(COLUMNS[:-1])}, or give the order "
            f"of its columns, as in columns={list(COLUMNS[:-1])}."
        )
    try:
        header = reader.read(cells)
    except ValueError as error:
        raise ValueError(f"{source}, line {header_index + 1}: {error}") from None

    columns = Columns(header, f"{source}, line", "," if delimiter == ";" else ".")
    skipped_count = header_index + has_header
    records = _iterate_records(
        chain(first_lines[skipped_count:], lines), delimiter, skipped_count, source
    )
    width = len(reader.order or cells)
    while reader.order is None and not cells[width - 1].strip():
        width -= 1
    state_position = header.positions["state"]
    rows, line_numbers = [], []
    for line_number, row in records:
        if len(row) != width or not row[state_position].strip():
            if not "".join(row).strip() or (row[0].startswith("#") and len(row) < width):
                continue
            if "".join(row[width:]).strip():
                raise ValueError(
                    f"{source}, line {line_number}: the row {delimiter.join(row)!r:.100} has "
                    f"{len(row)} cells, but there are {width} columns. Quote a cell that contains "
                    f"{delimiter!r}."
                )
            row += [""] * (width - len(row))
        if (
            has_header
            and row[state_position] == cells[state_position]
            and row[:width] == cells[:width]
        ):
            continue  # Concatenated files repeat the header.
        rows.append(row)
        line_numbers.append(line_number)
        if len(rows) == CHUNK_ROWS:
            columns.add_rows(rows, line_numbers)
            rows, line_numbers = [], []
    columns.add_rows(rows, line_numbers)
    return columns


def _iterate_records(
    lines: Iterable[str], delimiter: str, line_offset: int, source: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield each record with the number of its first line."""
    lines, raw_lines = tee(lines)
    parse = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    records, line_number = parse(lines), 1
    try:
        for record in records:
            if records.line_num == line_number:
                next(raw_lines)
            else:
                # Without `strict`, an unclosed quote merges the following rows into one cell.
                next(parse(islice(raw_lines, records.line_num - line_number + 1), strict=True))
            yield line_offset + line_number, record
            line_number = records.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{source}, line {line_offset + line_number}: {error}. Check for an unclosed quote."
        ) from None


def _find_header(lines: list[str], reader: HeaderReader) -> _HeaderLine:
    """Return the line and delimiter that name the most columns, or else give the most cells."""
    candidates = [_HeaderLine(0, 0, ",", [""])]
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            with suppress(csv.Error):
                text = line[:_MAX_HEADER_CHARACTERS].rstrip("\r\n")
                (cells,) = csv.reader([text], delimiter=delimiter, skipinitialspace=True)
                # Words in a title are separated by spaces too.
                count = reader.count_matches(cells)
                if delimiter != " " or len(cells) <= count + 1:
                    candidates.append(_HeaderLine(count, index, delimiter, cells))
    best = max(candidates, key=lambda candidate: candidate.match_count)
    if best.match_count >= MIN_HEADER_MATCHES:
        return best
    return max(candidates, key=lambda candidate: sum(map(bool, candidate.cells)))
