"""Column-wise storage of a transition list, and conversion of its cells to numbers and labels."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridworlds.table.arrays import check_size
from gridworlds.table.checks import is_hashable, to_python_scalar
from gridworlds.table.text import AMBIGUOUS_NUMBER, normalize_characters
from gridworlds.table.transition_list.header import Header

CHUNK_ROWS = 512
"""Rows converted at once. Larger chunks make the garbage collector scan them repeatedly."""

_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0", "wahr", "vrai"), True)
_FLAGS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0,0", "falsch", "faux", ""), False)
_INTEGER_LABEL = re.compile(r"(0|-?[1-9]\d{0,30})(?:\.00?)?", re.ASCII)
_DECIMAL_LABEL = re.compile(r"-?(0|[1-9]\d{0,15})\.\d{0,16}[1-9]", re.ASCII)
_GROUPED_NUMBER = re.compile(
    r"([+-]?[1-9]\d{0,2}([., '\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?"
)


class Columns:
    """The cells of each column, stored as indices into its distinct values.

    Args:
        header: The position of each column in a row.
        source: The start of a row's location in error messages, such as "model.csv, line".
        decimal_mark: For text, the decimal mark to assume unless a number shows another.
            None if the cells are Python objects, whose labels need no parsing.
    """

    def __init__(self, header: Header, source: str, decimal_mark: str | None = None) -> None:
        self.header, self._source, self._decimal_mark = header, source, decimal_mark
        self._row_numbers = array("q")
        self._codes = {name: array("i") for name in header.positions}
        self._values: dict[str, dict[Any, int]] = {
            name: defaultdict(count().__next__) for name in header.positions
        }

    def __len__(self) -> int:
        return len(self._row_numbers)

    def add_rows(self, rows: Sequence[Sequence[object]], row_numbers: Sequence[int]) -> None:
        """Append `rows`, which error messages identify by `row_numbers`."""
        positions = self.header.positions
        self.add_columns(
            {n: [*map(itemgetter(i), rows)] for n, i in positions.items()}, row_numbers
        )

    def add_columns(self, cells: dict[str, list[Any]], row_numbers: Sequence[int]) -> None:
        """Append the `cells` of each column."""
        check_size(len(self) + len(row_numbers))
        for name, column in cells.items():
            try:
                self._codes[name].extend(map(self._values[name].__getitem__, column))
            except TypeError:
                row = [*map(is_hashable, column)].index(False)
                expected = (
                    "hashable, such as a tuple"
                    if name.endswith(("state", "action"))
                    else "a scalar"
                )
                raise ValueError(
                    f"{self._source} {row_numbers[row]}, state {cells['state'][row]!r}, action "
                    f"{cells['action'][row]!r}: the {name} {column[row]!r:.60} must be {expected}."
                ) from None
        self._row_numbers.extend(row_numbers)

    def build_error(self, row: int | np.integer, cause: str) -> ValueError:
        """Return an error that gives the location, state and action of the row at index `row`."""
        state, action = (
            self._parse_label(list(self._values[name])[self._codes[name][row]])
            for name in ("state", "action")
        )
        location = f"{self._source} {self._row_numbers[row]}"
        return ValueError(f"{location}, state {state!r}, action {action!r}: {cause}.")

    def read_labels(self, name: str) -> tuple[list[Hashable], NDArray[np.intc]]:
        """Return the labels of a column in order of appearance, and each row's index in them."""
        labels = [*map(self._parse_label, self._values[name])]
        for code, label in enumerate(labels):
            if _is_missing(label):
                raise self.build_error(self._codes[name].index(code), f"the {name} is empty")
        return labels, np.frombuffer(self._codes[name], np.intc)

    def read_numbers(self, name: str) -> NDArray[np.float64]:
        """Return a column as floats."""
        cells = self._values[name]
        with suppress(TypeError, ValueError, OverflowError):
            numbers = np.fromiter(map(float, cells), np.float64, len(cells))
            # `float` is right unless a point in a reward may be a thousands separator.
            if name == "probability" or not self._may_group_with_points():
                return numbers.take(np.frombuffer(self._codes[name], np.intc))
        return self._convert(name, lambda cell: self._parse_number(cell, name), np.float64)

    def read_flags(self, name: str) -> NDArray[np.bool_]:
        """Return a column as booleans: all False if there is no such column."""
        if name not in self._codes:
            return np.zeros(len(self), bool)
        return self._convert(name, _parse_flag, np.bool_)

    def _convert(self, name: str, parse: Callable[[Any], object], dtype: type) -> NDArray[Any]:
        values = []
        for code, cell in enumerate(self._values[name]):
            try:
                values.append(parse(cell))
            except ValueError as error:
                cause = f"the {name} {to_python_scalar(cell)!r:.60} {error}"
                raise self.build_error(self._codes[name].index(code), cause) from None
        return np.array(values, dtype).take(np.frombuffer(self._codes[name], np.intc))

    def _parse_label(self, cell: Hashable) -> Hashable:
        """Convert text that spells a number exactly, and a float that is an integer."""
        if self._decimal_mark is None:
            label = to_python_scalar(cell)
            return int(label) if isinstance(label, float) and label.is_integer() else label
        return parse_label(str(cell), self._decimal_mark)

    def _parse_number(self, cell: Any, name: str) -> float:
        try:
            if not isinstance(cell, str):
                return float(cell)
            text = normalize_characters(cell).strip()
            if text.startswith("(") and text.endswith(")"):  # The accounting format.
                text = f"-{text[1:-1]}"
            if text.endswith("%"):
                return float(text[:-1].replace(",", ".") + "e-2")
            if "/" in text:
                numerator, denominator = map(int, text.split("/"))
                return numerator / denominator
            if name == "probability" or not (match := _GROUPED_NUMBER.fullmatch(text)):
                return float(text.replace(",", "."))
        except TypeError, ValueError, ArithmeticError:
            raise ValueError("is not a number") from None
        if AMBIGUOUS_NUMBER.fullmatch(text) and self._is_decimal_mark(match[2], text):
            return float(text.replace(",", "."))
        return float(f"{match[1].replace(match[2], '')}.{match[3] or 0}")

    def _may_group_with_points(self) -> bool:
        """Return whether a reward such as "1.500" could mean 1500."""
        texts = (cell for cell in self._values["probability"] if isinstance(cell, str))
        return self._decimal_mark == "," or "," in "".join(texts)

    @cached_property
    def _used_marks(self) -> set[str]:
        return _find_decimal_marks(self._values["probability"], self._values["reward"])

    def _is_decimal_mark(self, mark: str, text: str) -> bool:
        """Return whether `mark` in `text`, such as "1,500", is the source's decimal mark."""
        if mark == (self._decimal_mark or ".") and self._used_marks in ({mark}, set()):
            return True
        if len(self._used_marks) == 1:
            return mark in self._used_marks
        raise ValueError(f"is ambiguous: write {text.replace(mark, '')} or {text}0")


def parse_label(text: str, decimal_mark: str) -> Hashable:
    """Return the number that `text` spells in canonical form, or else the stripped text."""
    number = normalize_characters(text).strip().replace(decimal_mark, ".")
    if match := _INTEGER_LABEL.fullmatch(number):
        return int(match[1])
    if _DECIMAL_LABEL.fullmatch(number) and repr(float(number)) == number:
        return float(number)
    return unicodedata.normalize("NFC", text.replace("\xa0", " ").lstrip("\ufeff").strip())


def _find_decimal_marks(probabilities: Iterable[object], rewards: Iterable[object]) -> set[str]:
    """Return the decimal marks of the numbers that can be read in only one way."""
    texts = [cell for cell in probabilities if isinstance(cell, str)]
    for cell in rewards:
        if isinstance(cell, str):
            match = _GROUPED_NUMBER.fullmatch(normalize_characters(cell).strip())
            texts.append(match[0].replace(match[2], "") if match else cell)
    joined = "".join(texts)
    return {mark for mark in ".," if mark in joined}


def _parse_flag(cell: object) -> bool:
    flag = False if _is_missing(cell) else _FLAGS.get(str(cell).strip().lower())
    if flag is None:
        raise ValueError("is not true or false")
    return flag


def _is_missing(cell: object) -> bool:
    """Return whether `cell` is empty text, NaN, or one of pandas's missing values."""
    if isinstance(cell, str):
        return not cell
    try:
        return bool(cell != cell)
    except TypeError:  # `pandas.NA` has no truth value.
        return True
