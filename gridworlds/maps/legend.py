"""The meaning of each cell of a map: the standard symbols, and the user's legend."""

import math
from collections.abc import Hashable, Mapping
from numbers import Real

from gridworlds.table.layout import CLIFF, EXIT, FLOOR, GOAL, HOLE, START, WALL
from gridworlds.table.options import make_option_error
from gridworlds.table.text import NUMBER, normalize_characters

UNKNOWN = b"?"

_KINDS = {"start": START, "floor": FLOOR, "wall": WALL, "hole": HOLE, "goal": GOAL, "cliff": CLIFF}
_SYMBOLS = {symbol.decode(): symbol for symbol in _KINDS.values()} | {".": FLOOR, "W": WALL}
_SYMBOLS |= {letter.lower(): symbol for letter, symbol in _SYMBOLS.items()}
_SYMBOLS |= {"": FLOOR}


def format_cell(cell: object) -> str:
    """Return `cell` as stripped text."""
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    return normalize_characters(text).strip()


def _make_legend_key(cell: object) -> str | float:
    """Return a key that is equal for 1, 1.0, True and "1"."""
    text = format_cell(cell)
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    return float(text) if NUMBER.fullmatch(text) else text


class Legend(dict[Hashable, bytes]):
    """Maps a cell to a symbol of `table.layout` or to `UNKNOWN`, and caches the result."""

    def __init__(self, given: Mapping[Hashable, str | float] | None = None) -> None:
        if not isinstance(given, Mapping | None):
            raise make_option_error("legend", 'a dict such as {"E": "G", "%": "#"}', given)
        self._user_symbols: dict[str | float, bytes] = {}
        self._codes: dict[int, int] = {}
        """For `str.translate`: the symbols of the characters seen so far."""
        self._exit_rewards: dict[str | float, float] = {}
        for cell, meaning in (given or {}).items():
            key = _make_legend_key(cell)
            if isinstance(meaning, Real) and math.isfinite(meaning):
                self._user_symbols[key], self._exit_rewards[key] = EXIT, float(meaning)
            elif symbol := (_SYMBOLS | _KINDS).get(format_cell(meaning).lower()):
                self._user_symbols[key] = symbol
            else:
                expected = f"S, ., #, H, G, C, an exit's number, or one of {', '.join(_KINDS)}"
                raise make_option_error(f"The legend's meaning of {cell!r}", expected, meaning)
        self.has_numbers = any(isinstance(key, float) for key in self._user_symbols)
        """Whether numbers are codes. If so, an undefined number is an error, not an exit."""

    def __missing__(self, cell: Hashable) -> bytes:
        user_symbol = self._user_symbols.get(_make_legend_key(cell))
        self[cell] = user_symbol or _SYMBOLS.get(format_cell(cell), UNKNOWN)
        return self[cell]

    def has_entry(self, cell: object) -> bool:
        """Return whether the user's legend has an entry for `cell`."""
        return _make_legend_key(cell) in self._user_symbols

    def get_exit_reward(self, cell: object) -> float:
        """Return the reward of a cell that the legend defines as an exit."""
        return self._exit_rewards[_make_legend_key(cell)]

    def translate_cells(self, cells: str | list[Hashable]) -> bytes:
        """Return the symbol of each of `cells`."""
        if isinstance(cells, str):  # `str.translate` is fast enough for millions of cells.
            for character in set(cells.translate(dict.fromkeys(self._codes))):
                self._codes[ord(character)] = ord(self[character])
            return cells.translate(self._codes).encode()
        return b"".join(map(self.__getitem__, cells))
