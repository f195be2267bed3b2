"""Renders text tables as LaTeX that needs no package."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from gridworlds.drawing.inputs.layers import Layers
from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.drawing.scenes.text_tables import TextTable, build_text_tables

PAGE_WIDTH, PAGE_ROWS = 345, 40
"""The text width of an article in points, and its rows per page. A tabular cannot break."""
RULE_WIDTH = 0.4
"""The width of a vertical rule, in points."""
_FONT_SIZES = [
    ("", 5.0, 4),
    (r"\footnotesize", 4.25, 3),
    (r"\scriptsize", 4.0, 2),
    (r"\tiny", 3.4, 1.5),
]
"""Each font size command, with its digit width and its column padding in points."""

_MATH_COMMANDS = {
    "↖": "nwarrow", "↑": "uparrow", "↗": "nearrow", "←": "leftarrow", "•": "bullet",
    "→": "rightarrow", "↙": "swarrow", "↓": "downarrow", "↘": "searrow", "∞": "infty",
    "×": "times", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "\\": "backslash",
    "{": "{", "}": "}",
}  # fmt: skip
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_ESCAPES = {
    **{symbol: f"$\\{name}$" for symbol, name in _MATH_COMMANDS.items()},
    **{symbol: f"${symbol}$" for symbol in "<>|"},
    **{symbol: f"\\{symbol}" for symbol in "#$%&_"},
    # At the start of a row, these would be parsed as an option of `\\`.
    **{symbol: f"{{{symbol}}}" for symbol in "[]*"},
    # The text font maps these to accents or curly quotes, and babel makes `"` active.
    **{symbol: f"\\texttt{{\\char{ord(symbol)}}}" for symbol in '"^~'},
    "`": r"\`{}",
    "−": "$-$",
    "…": r"\dots{}",
}


def render_latex(model: RenderModel, layers: Layers) -> str:
    tables, notes = build_text_tables(model, layers)
    grid_tables = {(table.title, table.panel): table for table in tables if not table.header}
    blocks: list[str] = []
    for table in tables:
        if table.title == "Values" and (policy := grid_tables.get(("Policy", table.panel))):
            blocks += _split_into_tabulars(_interleave_rows(table, policy), lines_per_row=2)
        elif not (table.title == "Policy" and ("Values", table.panel) in grid_tables):
            blocks += _split_into_tabulars(table)
    return (
        "\n\n\\medskip\n".join([*blocks, *(rf"\noindent {escape_latex(n)}" for n in notes)]) + "\n"
    )


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text` literally, with minus signs for negative numbers."""
    text = unicodedata.normalize("NFC", text.strip())
    text = re.sub(r"(?<![\w-])-(?=\.?\d|∞)", "−", text)
    text = "".join(_format_greek(c) if c in _GREEK else _ESCAPES.get(c, c) for c in text)
    # Prevent the ligatures that turn pairs into dashes and quotes.
    return re.sub(r"([-',])(?=\1)", r"\1{}", text)


def _format_greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if letter.isupper() else name}$"


def _interleave_rows(values: TextTable, policy: TextTable) -> TextTable:
    """Put each row of values above its row of arrows. A symbol common to both appears once."""
    rows = []
    for upper, lower in zip(values.rows, policy.rows, strict=True):
        rows += [upper, [b * (a != b) for a, b in zip(upper, lower, strict=True)]]
    return values._replace(title="Values and policy", rows=rows)


def _split_into_tabulars(table: TextTable, lines_per_row: int = 1) -> Iterator[str]:
    """Yield `table` in the largest font that fits the page, split into parts if none fits."""
    lengths = np.array(
        [max(map(_estimate_width, column)) for column in zip(*table.rows, strict=True)]
    )
    for size, digit_width, padding in [*_FONT_SIZES, _FONT_SIZES[1]]:  # noqa: B007 (split tables use the last entry)
        widths = digit_width * lengths + 2 * padding + RULE_WIDTH
        if widths.sum() <= PAGE_WIDTH:
            break
    # Every part repeats the header row and column.
    header_count = int(table.header)
    available_width = PAGE_WIDTH - widths[:header_count].sum()
    columns_per_part = (
        len(widths)
        if widths.sum() <= PAGE_WIDTH
        else max(int(available_width // widths[header_count:].max()), 1)
    )
    # The outer braces limit the scope of these settings.
    opening = rf"{{{size}\setlength{{\tabcolsep}}{{{padding}pt}}\noindent"
    title = [": ".join(filter(None, [table.title, table.panel]))]
    for top in range(header_count, len(table.rows), PAGE_ROWS):
        for left in range(header_count, max(len(widths), header_count + 1), columns_per_part):
            columns = [*range(header_count), *range(len(widths))[left : left + columns_per_part]]
            rows = table.rows[:header_count] + table.rows[top : top + PAGE_ROWS]
            part = table._replace(title=", ".join(filter(None, title)), rows=rows)
            yield f"{opening}\n{_format_tabular(part, columns, lines_per_row)}}}"
            title[1:] = ["continued"]


def _format_tabular(table: TextTable, columns: list[int], lines_per_row: int) -> str:
    """Format the given `columns`, with a rule under the header or around every cell."""
    lines = [" & ".join(escape_latex(row[c]) for c in columns) + r" \\" for row in table.rows]
    if table.header:
        first, *rest = ("l" if column in table.text_columns else "r" for column in columns)
        alignment = f"{first}|{''.join(rest)}"
        lines[0] += r" \hline"
    else:
        alignment = "|" + "c|" * len(columns)
        for last in range(lines_per_row - 1, len(lines), lines_per_row):
            lines[last] += r" \hline"
        lines.insert(0, r"\hline")
    if table.title:
        span = rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}"
        lines.insert(0, rf"{span}{{\rlap{{{escape_latex(table.title)}}}}} \\")
    return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", *lines, r"\end{tabular}"])


def _estimate_width(cell: str) -> float:
    """Estimate the width of `cell` in digit widths."""
    return sum(2 if c in _MATH_COMMANDS else {"-": 1.6, ".": 0.6}.get(c, 1) for c in cell.strip())
