"""The variables of states, wherever they come from."""

import pickle
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium as gym
import pytest

from gridworlds.table.variables import Variables, read_variables
from gridworlds.table.wrappers import read_env_model


def list_values(variables):
    return [
        tuple(levels[i] for levels, i in zip(variables.levels, row, strict=True))
        if row[0] >= 0
        else None
        for row in variables.get_positions().tolist()
    ]


def test_taxi_variables_match_decode():
    env = gym.make("Taxi-v4")
    variables = read_env_model(env).variables
    assert variables.names == ("row", "column", "passenger", "destination")
    assert list_values(variables) == [tuple(env.unwrapped.decode(state)) for state in range(500)]


@pytest.mark.parametrize(
    ("name", "width"), [("FrozenLake8x8-v1", 8), ("CliffWalking-v1", 12), ("DynaMaze-v0", 9)]
)
def test_a_grid_has_rows_and_columns(name, width):
    variables = read_env_model(gym.make(name)).variables
    assert variables.names == ("row", "column")
    assert list_values(variables) == [divmod(state, width) for state in range(variables.n_states)]


class Shop(NamedTuple):
    stock: int
    day: str | None


@dataclass(frozen=True)
class Store:
    stock: int
    day: str | None


@pytest.mark.parametrize("record", [Shop, Store, lambda *fields: fields])
def test_records_give_their_fields_in_order(record):
    fields = [(3, "tue"), (-1, None), (3, "mon")]
    variables = read_variables(None, ["end", *(record(*each) for each in fields)])
    named = record in (Shop, Store)
    assert variables.names == (("stock", "day") if named else ("state[0]", "state[1]"))
    assert variables.levels == ((-1, 3), (None, "mon", "tue"))
    assert (
        list_values(variables)
        == list_values(pickle.loads(pickle.dumps(variables)))
        == [None, *fields]
    )


def test_mostly_non_record_states_have_no_variables():
    assert read_variables(None, range(10**9)) is None
    assert read_variables(None, ["a", "b", (1, 2)]) is None


def test_levels_are_found_by_value_or_by_bin():
    assert Variables({"x": [2, 4, 8]}).find_level("x", 8) == 2
    assert Variables({"x": [0.5, 1.5]}, binned=True).find_level(0, 1.1) == 1
    with pytest.raises(ValueError, match="x is never 3; it takes 2, 4, 8"):
        Variables({"x": [2, 4, 8]}).find_level("x", 3)
    with pytest.raises(ValueError, match=r"no variable 'y'.*'x'"):
        Variables({"x": [2]}).find_axis("y")
