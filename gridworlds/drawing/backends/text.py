"""Renders text tables for a terminal, in characters that its encoding supports."""

import itertools
import sys
import unicodedata

from gridworlds.drawing.inputs.layers import Layers
from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.drawing.scenes.text_tables import TextTable, build_text_tables

TERMINAL_WIDTH = 100
"""Panels are placed side by side up to this many columns."""
_ASCII_SUBSTITUTES = {
    "↖": "NW", "↑": "^", "↗": "NE", "←": "<", "•": "o", "→": ">", "↙": "SW", "↓": "v", "↘": "SE",
    "∞": "inf", "…": "...", "×": "x",
}  # fmt: skip


def render_text(model: RenderModel, layers: Layers, agent_index: int | None = None) -> str:
    tables, notes = build_text_tables(model, layers, agent_index)
    has_agent = agent_index is not None
    blocks = []
    for title, group in itertools.groupby(tables, lambda table: table.title):
        body = _join_horizontally([_align_table(table, has_agent) for table in group])
        blocks.append(f"{title}\n{body}" if title else body)
    return encode_for_console("\n\n".join(blocks + notes))


def encode_for_console(text: str) -> str:
    """Return `text` with substitutes for the characters that `sys.stdout` cannot encode."""
    if text.isascii():
        return text
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    substitutes = {
        ord(c): substitute
        for c, substitute in _ASCII_SUBSTITUTES.items()
        if not c.encode(encoding, "ignore")
    }
    return text.translate(substitutes).encode(encoding, "backslashreplace").decode(encoding)


def _measure_width(text: str) -> int:
    """Return the width of `text` in terminal columns."""
    if text.isascii():
        return len(text)
    kinds = (unicodedata.east_asian_width(c) for c in text if not unicodedata.combining(c))
    return sum(1 + (kind in "WF") for kind in kinds)


def _align_table(table: TextTable, has_agent: bool) -> list[str]:
    """Return the aligned lines of `table`. With `has_agent`, grid cells are already padded."""
    encoded = {text: encode_for_console(text) for text in set().union(*table.rows)}
    widths = {text: _measure_width(encoded[text]) for text in encoded}

    def pad_column(column: int, texts: tuple[str, ...]) -> list[str]:
        width = max(widths[text] for text in texts)
        pad = str.ljust if column in table.text_columns else str.rjust
        return [pad(encoded[text], len(encoded[text]) + width - widths[text]) for text in texts]

    gap = "" if has_agent and not table.text_columns else "  "
    columns = itertools.starmap(pad_column, enumerate(zip(*table.rows, strict=True)))
    lines = [gap.join(row).rstrip() for row in zip(*columns, strict=True)]
    return [encode_for_console(table.panel), *lines] if table.panel else lines


def _join_horizontally(blocks: list[list[str]]) -> str:
    if len(blocks) == 1:
        return "\n".join(blocks[0])
    pitch = 4 + max(_measure_width(line) for block in blocks for line in block)
    blocks_per_row = max(1, (TERMINAL_WIDTH + 4) // pitch)
    return "\n\n".join(
        "\n".join(
            "".join(part + " " * (pitch - _measure_width(part)) for part in parts).rstrip()
            for parts in zip(*blocks[first : first + blocks_per_row], strict=True)
        )
        for first in range(0, len(blocks), blocks_per_row)
    )
