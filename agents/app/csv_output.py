"""The result table that `gridworlds solve --csv` writes."""

import csv
import io
from numbers import Real
from pathlib import Path

from agents.core.solution import Solution
from gridworlds.table.files import write_atomically

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def save_csv(solution: Solution, path: Path) -> None:
    """Write the table of `solution.to_frame()` as UTF-8, without using pandas."""
    values = solution.values[: len(solution.policy)]
    index, data = solution.labels.build_columns(solution.policy, {"value": values})
    columns = (map(_format_cell, column) for column in (*index.values(), *data.values()))
    with write_atomically(path) as file:
        text_file = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        writer = csv.writer(text_file)
        writer.writerow(map(_format_cell, [*index, *data]))
        writer.writerows(zip(*columns, strict=True))
        text_file.detach()  # This flushes the text, and leaves `file` open.


def _format_cell(value: object) -> str:
    """Prefix text that a spreadsheet would evaluate as a formula with an apostrophe."""
    text = str(value)
    is_formula = text.lstrip().startswith(_FORMULA_PREFIXES) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula and not isinstance(value, Real) else text
