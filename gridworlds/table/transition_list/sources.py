"""Reading a transition list from each kind of source into `Columns`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain
from numbers import Real
from typing import Any

import numpy as np

from gridworlds.table.options import make_option_error
from gridworlds.table.transition_list.columns import CHUNK_ROWS, Columns
from gridworlds.table.transition_list.csv_file import read_csv_file, read_csv_lines
from gridworlds.table.transition_list.header import (
    COLUMNS,
    ColumnNames,
    HeaderReader,
    locate_columns,
)

type TransitionSource = str | os.PathLike[str] | Mapping[Any, Any] | Iterable[Any]
"""A path to a CSV file, a DataFrame, an iterable of rows, or a dict keyed by (state, action)."""

_OUTCOME_ORDER = ("probability", "next_state", "reward", "terminated")
_EXPECTED_SOURCE = "a path, a DataFrame, an iterable of rows, or a dict keyed by (state, action)"


def read_columns(source: Any, columns: ColumnNames | None) -> Columns:
    """Read `source`, whose columns `columns` may rename or order."""
    reader = HeaderReader(columns)
    if isinstance(source, str | os.PathLike):
        return read_csv_file(source, reader)
    if hasattr(source, "columns") and hasattr(source, "iloc"):
        return _read_frame(source, reader)
    if hasattr(source, "readline"):
        if not isinstance(source.read(0), str):
            raise ValueError("source is a binary file. Pass its path, or open it as text.")
        return read_csv_lines(source, reader, str(getattr(source, "name", "source")))
    if isinstance(source, Mapping):
        return _read_dict(source, reader)
    if isinstance(source, bytes) or not np.iterable(source):
        raise make_option_error("source", _EXPECTED_SOURCE, source)
    return _read_rows(iter(source), reader)


def _read_frame(frame: Any, reader: HeaderReader) -> Columns:
    index_names = [name for name in frame.index.names if name not in (None, *frame.columns)]
    if reader.order is None and index_names:
        frame = frame.reset_index(index_names)
    if reader.order is None and list(frame.columns) in ([*range(5)], [*range(6)]):
        reader.order = COLUMNS[: frame.shape[1]]  # The frame was built from rows with no header.
    header = reader.read(list(frame.columns))
    if max(header.positions.values()) >= frame.shape[1]:
        raise ValueError(f"columns lists more than the {frame.shape[1]} columns of source.")
    columns = Columns(header, "Row")
    row_numbers = np.flatnonzero(frame.notna().any(axis=1).to_numpy())
    cells = {name: frame.iloc[row_numbers, i].tolist() for name, i in header.positions.items()}
    columns.add_columns(cells, row_numbers.tolist())
    return columns


def _read_dict(source: Mapping[Any, Any], reader: HeaderReader) -> Columns:
    """Read `{(state, action): outcomes}`. An outcome is ordered as an entry of `P`."""
    rows: list[Any] = []
    for key, outcomes in source.items():
        if not (isinstance(key, tuple) and len(key) == 2):
            raise ValueError(
                f"The keys of source must be (state, action) pairs, not {key!r:.60}. Read a table "
                "P[state][action] with MDP.from_table, and a dict of columns as a DataFrame."
            )
        if not isinstance(outcomes, list | tuple) or not all(map(_is_row, outcomes)):
            raise ValueError(
                f"In state {key[0]!r}, action {key[1]!r}: expected a list of (probability, "
                f"next_state, reward) or ({', '.join(_OUTCOME_ORDER)}), not {outcomes!r:.80}."
            )
        for outcome in outcomes:
            fields = outcome._asdict() if hasattr(outcome, "_asdict") else outcome
            is_named = isinstance(fields, Mapping)
            rows.append(
                {**fields, "state": key[0], "action": key[1]} if is_named else (*key, *fields)
            )
    if rows and not isinstance(rows[0], Mapping):
        order = reader.order or _OUTCOME_ORDER
        if reader.order is None and not any(isinstance(row[2], Real) for row in rows if row[2:]):
            order = COLUMNS[2:]  # The first item cannot be a probability.
        reader.order = ["state", "action", *(name for name in order if name not in COLUMNS[:2])]
        return _read_rows(iter(rows), reader, f"With outcomes read as {tuple(order)}: row")
    return _read_rows(iter(rows), reader)


def _read_rows(rows: Iterator[Any], reader: HeaderReader, source: str = "Row") -> Columns:
    """Read dicts, named tuples, or sequences, the first of which may be a header."""
    if (first := next(rows, None)) is None:
        raise ValueError("source has no transitions.")
    first_index, names = (
        0,
        getattr(first, "_fields", None) or getattr(getattr(first, "dtype", None), "names", None),
    )
    if isinstance(first, Mapping):
        names = list(first)
        if "terminated" not in (header := reader.read(names)).positions:
            header.positions["terminated"] = len(names)  # Later rows may have it.
            names.append("terminated")
        rows = _iterate_dict_rows(chain([first], rows), names, header.positions, reader)
    elif names and reader.count_matches(names):
        header, rows = reader.read(names), chain([first], rows)
    elif (
        _is_row(first)
        and all(isinstance(cell, str) for cell in first)
        and reader.count_matches(first) > 1
    ):
        header, first_index, names = reader.read(first), 1, first
    else:
        names = reader.order or COLUMNS
        header, rows = locate_columns(names), chain([first], rows)

    columns, width = Columns(header, source), len(names)
    min_width = width - (header.positions.get("terminated") == width - 1)
    for chunk in batched(enumerate(rows, first_index), CHUNK_ROWS, strict=False):
        complete_rows, row_numbers = [], []
        for index, row in chunk:
            if not (_is_row(row) and len(row) in (0, min_width, width)):
                raise ValueError(
                    f"{source} {index} must be ({', '.join(map(str, names))}), not {row!r:.80}."
                )
            if len(row):
                complete_rows.append(row if len(row) == width else (*row, False))
                row_numbers.append(index)
        columns.add_rows(complete_rows, row_numbers)
    return columns


def _is_row(row: object) -> bool:
    return type(row) is tuple or (
        isinstance(row, Sequence | Mapping | np.ndarray | np.void)
        and not isinstance(row, str | bytes)
    )


def _iterate_dict_rows(
    rows: Iterable[Any], keys: list[Any], positions: dict[str, int], reader: HeaderReader
) -> Iterator[Any]:
    """Yield the values of `keys` in each dict. Any row may add a key for `terminated`."""
    known_keys = set(keys)
    for row in rows:
        if not isinstance(row, Mapping):
            yield row
            continue
        row_keys = keys
        if reader.order is None and not known_keys.issuperset(row):
            own_keys = list(row)
            if (position := reader.read(own_keys).positions.get("terminated")) is not None:
                row_keys = keys.copy()
                row_keys[positions["terminated"]] = own_keys[position]
        yield [row.get(key, "") for key in row_keys]
