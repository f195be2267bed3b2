"""The columns of a transition list, and how a header's names map to them."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from gridworlds.table.options import make_option_error

COLUMNS = ("state", "action", "next_state", "probability", "reward", "terminated")
REQUIRED_COLUMNS = COLUMNS[:-1]
NEGATED_REWARD = "-reward"

type ColumnNames = Mapping[Any, str | None] | Sequence[str | None]
"""The column that each header stands for, or the column at each position. None ignores one."""

_TARGETS = (*COLUMNS, NEGATED_REWARD, None)
_SYNONYMS = {name.replace("_", ""): name for name in COLUMNS} | {
    "prob": "probability",
    "done": "terminated",
    "isdone": "terminated",
    "isterminated": "terminated",
}
_AMBIGUOUS_HEADER = re.compile(
    r".*(terminal|terminat|absorbing).*|(episode|is)?(dones?|end(s|ed)?|final)"
)


class Header(NamedTuple):
    """Where the columns are in each row."""

    positions: dict[str, int]
    is_reward_negated: bool


class HeaderReader:
    """Matches headers to columns, ignoring case, spaces and punctuation.

    Attributes:
        order: The column at each position, if the caller gave `columns` as a list.
    """

    def __init__(self, columns: ColumnNames | None) -> None:
        """Validate `columns`. A mapping may go from header to column, or the other way."""
        self.order: Sequence[str | None] | None = None
        self._targets: dict[str, str | None] = dict(_SYNONYMS)
        expected = f"a dict from headers to {', '.join(COLUMNS)} or {NEGATED_REWARD}, or a list"
        if isinstance(columns, Mapping):
            pairs: list[tuple[Any, Any]] = list(columns.items())
            if not all(target in _TARGETS for _, target in pairs):
                pairs = [(header, target) for target, header in pairs]
            if not all(target in _TARGETS for _, target in pairs):
                raise make_option_error("columns", expected, columns)
            mapped = {target and target.removeprefix("-") for _, target in pairs}
            self._targets = {key: name for key, name in _SYNONYMS.items() if name not in mapped}
            self._targets.update((_normalize(header), target) for header, target in pairs)
        elif isinstance(columns, list | tuple) and all(name in _TARGETS for name in columns):
            self.order = columns
        elif columns is not None:
            raise make_option_error("columns", expected, columns)

    def count_matches(self, cells: Sequence[Hashable]) -> int:
        """Return the number of distinct columns that `cells` name."""
        return len({self._targets.get(_normalize(cell)) for cell in cells} - {None})

    def read(self, cells: Sequence[Hashable]) -> Header:
        """Locate the columns in the header `cells`, or raise if one is missing or repeated."""
        if self.order is not None:
            return locate_columns(self.order)
        keys = [*map(_normalize, cells)]
        header = locate_columns([self._targets.get(key) for key in keys], cells)
        for key, cell in zip(keys, cells, strict=True):
            is_ignored = key in self._targets or "terminated" in header.positions
            if _AMBIGUOUS_HEADER.fullmatch(key) and not is_ignored:
                raise ValueError(
                    f"The column {cell!r} is ambiguous. If it marks the transitions that end the "
                    f"episode, pass columns={{{cell!r}: 'terminated'}}. To ignore it, pass "
                    f"columns={{{cell!r}: None}}."
                )
        return header


def locate_columns(
    targets: Sequence[str | None], cells: Sequence[Hashable] | None = None
) -> Header:
    """Return the header in which position `i`, named `cells[i]`, holds the column `targets[i]`."""
    cells = targets if cells is None else cells
    positions: dict[str, int] = {}
    for position, target in enumerate(targets):
        if target and positions.setdefault(name := target.removeprefix("-"), position) != position:
            raise ValueError(
                f"Both {cells[positions[name]]!r} and {cells[position]!r} name the column {name}. "
                "Remove one of them."
            )
    if missing := [name for name in REQUIRED_COLUMNS if name not in positions]:
        unknown = [cell for cell, target in zip(cells, targets, strict=True) if not target]
        unknown = [cell for cell in unknown if cell not in ("", None)][:20]
        advice = "Add a column for each."
        if unknown:
            example = dict(zip(unknown, missing, strict=False))
            advice = f"Say which headers hold them, as in columns={example!r}."
        if unknown and "reward" in missing:
            advice += f" Rewards are maximized: map a cost to {NEGATED_REWARD!r} to minimize it."
        raise ValueError(
            f"The transitions have no column for {', '.join(missing)}; the header is "
            f"{list(cells)[:20]!r:.300}. {advice}"
        )
    return Header(positions, NEGATED_REWARD in targets)


def _normalize(header: object) -> str:
    """Return `header` in lower case, without spaces and punctuation."""
    return re.sub(r"[\s_.\"\ufeff#?-]", "", str(header)).lower()
