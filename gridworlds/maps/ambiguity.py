"""Rejection of mazes in other conventions that would parse as maps with a different meaning.

Each check requires evidence that a map in the standard format rarely shows.
"""

import re
from collections import Counter

from gridworlds.maps.cells import Map
from gridworlds.maps.legend import Legend, format_cell
from gridworlds.maps.rows import MapSyntaxError, Row
from gridworlds.table.layout import FLOOR, GOAL, START, WALL
from gridworlds.table.text import NUMBER

_SIZE_LINE = re.compile(r"([1-9]\d{0,7})(?:[ x×]+([1-9]\d{0,7}))?")
_MIN_FILLER_COUNT = 4  # Fewer equal numbers do not suggest a code for floor.
_MAX_GOAL_COUNT = 2  # A letter that occurs more often is unlikely to mark goals.


def check_no_size_line(rows: list[Row], parsed_map: Map | None) -> None:
    """Raise if the first row gives the map's size. `parsed_map` is None if parsing failed."""
    if len(rows) < 2:
        return
    first, last = (_list_words(row) for row in (rows[0], rows[-1]))
    if not (size := _SIZE_LINE.fullmatch(" ".join(first).strip())):
        return
    numbers = [int(number) for number in size.groups() if number]
    height, width = len(rows) - 1, len(last[0] if len(last) == 1 else last)
    is_size_line = height > 1 and sorted(numbers) == sorted([height, width])
    if parsed_map is None:
        # A size line may count only the rooms of a maze, excluding the walls between them.
        is_plausible_size = len(numbers) == 2 or height in numbers or width in numbers
        is_size_line |= is_plausible_size and len(first) != width
    else:
        is_size_line &= (
            len(parsed_map.exits) == 2
            and parsed_map.has_symbol(GOAL)
            and parsed_map.has_symbol(FLOOR)
        )
    if is_size_line:
        exits = f" If these are exits, write +{numbers[0]}." if parsed_map else ""
        raise MapSyntaxError(rows[0].line, 1, f"this line gives the map's size. Remove it.{exits}")


def check_numbers_are_exits(
    rows: list[Row], parsed_map: Map, has_explicit_cells: bool, is_aligned: bool
) -> None:
    """Raise if the numbers appear to be codes for floor and walls rather than exits.

    `has_explicit_cells` is whether `start=` or `goal=` was given. `is_aligned` is whether
    `map_text` could have written the text.
    """
    if not parsed_map.exits or parsed_map.has_symbol(FLOOR):
        return
    numbers = Counter(word for row in rows for word in _list_words(row) if NUMBER.fullmatch(word))
    if not numbers:
        return
    ((most_common, count),) = numbers.most_common(1)
    is_binary = "0" in numbers and set(numbers) <= {"0", "1"} and numbers.total() > 1
    is_signed = most_common.startswith("+")
    is_filler = count >= max(_MIN_FILLER_COUNT, numbers.total() / 2) and not is_signed
    if (
        has_explicit_cells
        or not parsed_map.has_symbol(START)
        or (is_filler and most_common == "0" and parsed_map.find_unreachable_cells().any())
        or ((is_binary or (is_filler and not is_aligned)) and parsed_map.is_goal_unreachable())
    ):
        raise MapSyntaxError(
            rows[0].line,
            1,
            "the map has no floor, since a number is an exit, which ends the episode. If numbers "
            'stand for floor and walls, say which, as in legend={0: ".", 1: "#"}; start= and '
            "goal= take a (row, column). If they are exits, give each a sign, as in +0.",
        )


def check_no_mistaken_goal(rows: list[Row], parsed_map: Map, legend: Legend) -> None:
    """Raise if the map has no goal, and a rare F may mean "finish" or a rare W may mean "win"."""
    if parsed_map.exits or parsed_map.has_symbol(GOAL):
        return
    for letter, symbol, meaning, standard_symbol in (
        ("F", FLOOR, "floor", "."),
        ("W", WALL, "wall", "#"),
    ):
        spellings = [(row, cell) for row in rows for cell in (letter, letter.lower())]
        count = sum(row.cells.count(cell) for row, cell in spellings if not legend.has_entry(cell))
        if not 0 < count <= _MAX_GOAL_COUNT:
            continue
        has_same_symbol = parsed_map.cells == symbol
        may_be_enclosed = symbol == FLOOR and len(rows) > 1 and parsed_map.has_symbol(WALL)
        if has_same_symbol.sum() >= 2 * count or (
            may_be_enclosed and parsed_map.find_unreachable_cells()[has_same_symbol].all()
        ):
            row, cell = next((row, cell) for row, cell in spellings if cell in row.cells)
            raise MapSyntaxError(
                row.line,
                row.indent + row.cells.index(cell) + 1,
                f"the map has no goal, since {cell} means {meaning}. If it is the goal, write G, "
                f'or pass legend={{"{cell}": "G"}}. If it is {meaning}, write "{standard_symbol}".',
            )


def _list_words(row: Row) -> list[str]:
    return row.cells.split() if isinstance(row.cells, str) else [*map(format_cell, row.cells)]
