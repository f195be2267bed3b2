"""Opening a model file on the command line: a CSV transition list or a saved `.npz` model."""

import csv
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from agents.app.options import Option
from agents.core.mdp import MDP
from gridworlds.table.transition_list.columns import parse_label
from gridworlds.table.transition_list.csv_file import is_transition_file

_STATE_OPTIONS = ("start", "goal_states", "terminal_states")
_PYTHON_ARGUMENT = re.compile(r"\b(columns|terminal_states)=(\{.*?\}|\[.*?\])")


def open_model_file(path: Path, options: list[Option]) -> MDP | None:
    """Return the model in the file at `path`, or None if the file may be a map."""
    if _is_archive(path):
        if options:
            raise ValueError(f"a saved model takes no --option, but {options[0].name} was given")
        return MDP.load(path)
    names = [option.name for option in options]
    if "columns" not in names and not is_transition_file(path):
        return None
    arguments: dict[str, Any] = {}
    for option in options:
        if option.name == "columns":
            arguments["columns"] = _parse_columns(option)
        elif option.name in _STATE_OPTIONS:
            arguments[option.name] = _parse_states(option)
        else:
            raise ValueError(
                f"a transition list has no option {option.name!r}; its options are columns, "
                f"{', '.join(_STATE_OPTIONS)}"
            )
    try:
        return MDP.from_transitions(path, **arguments)
    except ValueError as error:
        raise ValueError(_PYTHON_ARGUMENT.sub(r'--option "\1=\2"', str(error))) from None


def _is_archive(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".npz" or file.read(4) == b"PK\x03\x04"


def _parse_columns(option: Option) -> object:
    """Parse a Python literal, pairs such as `from:state,to:next_state`, or a list of names."""
    if isinstance(option.value, dict | list):
        return option.value
    items = [item.strip() for item in option.text.split(",")]
    if all(":" in item for item in items):
        return dict(item.rsplit(":", 1) for item in items)
    return items


def _parse_states(option: Option) -> object:
    """Parse a Python literal, or labels separated by commas and spelled as in the file."""
    if isinstance(option.value, dict | list):
        return option.value
    (cells,) = csv.reader([option.text], skipinitialspace=True)
    labels: list[Hashable] = [parse_label(cell, ".") for cell in cells]
    return labels[0] if len(labels) == 1 else labels
