import numpy as np
import pytest

from gridworlds.table.names import Names
from gridworlds.table.starts import read_goals, read_start

STATES = Names(range(3), ["home", (0, 1), "end"])


@pytest.mark.parametrize("start", [1, np.int64(1), (0, 1), {(0, 1): 1}, [0, 1, 0], np.eye(3)[1]])
def test_one_start(start):
    assert read_start(start, STATES).tolist() == [0, 1, 0]


@pytest.mark.parametrize("start", [[0, 2], ("home", "end"), {"end", 0}, [0.5, 0, 0.5]])
def test_start_distribution(start):
    assert read_start(start, STATES, prefer_states=True).tolist() == [0.5, 0, 0.5]


@pytest.mark.parametrize("start", ["moon", True, [], [0, 0], {0: 2, 1: -1}, {0: "all"}, [0.5, 0.5]])
def test_invalid_start_raises(start):
    with pytest.raises(ValueError, match="start"):
        read_start(start, STATES, prefer_states=True)


@pytest.mark.parametrize(
    ("goals", "found"),
    [
        ("end", [2]),
        ((0, 1), [1]),
        ([2, "home", 2], [0, 2]),
        ([True, False, True], [0, 2]),
        ((), []),
    ],
)
def test_goals(goals, found):
    assert read_goals(goals, STATES).tolist() == found
