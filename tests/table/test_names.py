"""Matching of pandas objects and of results by label."""

import numpy as np
import pytest

from gridworlds.table import read_table
from gridworlds.table.keys import make_key
from gridworlds.table.names import Names, SparseLabels, align_pandas
from gridworlds.table.starts import read_goals, read_start
from gridworlds.table.variables import Variables
from gridworlds.table.world import World

pd = pytest.importorskip("pandas")

LEVELS = Names(("low", "mid", "high"))


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (LEVELS, ["high", "low", "mid"]),
        (LEVELS, [2, 0, 1]),
        (Names(range(3), LEVELS.keys), ["high", "low", "mid"]),
        (Names(range(-1, 2)), [1, -1, 0]),
        (Names((5, 0, 1)), [1, 5, 0]),
        (Names(range(3), SparseLabels((1, 2, 10**9))), [10**9, 1, 2]),
    ],
)
def test_series_is_matched_by_label(names, labels):
    assert align_pandas(pd.Series([3, 1, 2], labels), "values", names).tolist() == [1, 2, 3]


def test_dataframe_is_matched_on_both_axes():
    frame = pd.DataFrame([[6, 5], [2, 1], [4, 3]], ["high", "low", "mid"], ["b", "a"])
    assert align_pandas(frame, "q", LEVELS, Names(("a", "b"))).tolist() == [[1, 2], [3, 4], [5, 6]]


def test_multiindex_levels_are_matched_by_variable_name():
    names = Names(range(4), variables=Variables({"row": range(2), "column": range(2)}))
    index = pd.MultiIndex.from_product([[0, 1], [0, 1]], names=["column", "row"])
    assert align_pandas(pd.Series([0, 2, 1, 3], index), "values", names).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("names", "labels", "message"),
    [
        (LEVELS, ["high", "Low", "mid"], "unknown label 'Low'"),
        (LEVELS, ["high", "high", "mid"], "repeats the label 'high'"),
        (LEVELS, ["high", "mid"], "lacks the label 'low'"),
        (Names(range(1, 4)), range(3), "unknown label 0"),
    ],
)
def test_mismatched_labels_raise(names, labels, message):
    with pytest.raises(ValueError, match=f"index of values .*{message}.*to_numpy"):
        align_pandas(pd.Series(1.0, labels), "values", names)


def test_terminal_states_may_be_omitted():
    world = World(read_table({"end": {}, "a": {"go": [(1.0, "end", 1.0, True)]}}))
    assert align_pandas(pd.Series({"a": 2}), "values", world.named_states).tolist() == [0, 2]


def test_start_and_goals_are_matched_by_label():
    assert read_start(pd.Series({"high": 0.75, "low": 0.25}), LEVELS).tolist() == [0.25, 0, 0.75]
    mask = pd.Series({"high": True, "low": False, "mid": False})
    assert read_goals(mask, LEVELS).tolist() == [2]


@pytest.mark.parametrize(
    ("keys", "labels", "expected"),
    [
        (range(3), range(3), None),
        (("a", "b"), range(2), None),
        (("a", "b"), ("b", "a"), [1, 0]),
        (range(5), (4, 0, 2), [4, 0, 2]),
        ((4, 0, 2), range(5), [1, -1, 2, -1, 0]),
        ((((1, 0), (1, 1)), ((0, 0), (1, 1))), ((0, 0, 1, 1), (1, 0, 1, 1)), [1, 0]),
        (((2,), (1,)), range(1, 3), [1, 0]),
        ((make_key({"x": 1}), make_key({"x": 0})), ((("x", 0),), (("x", 1),)), [1, 0]),
    ],
)
def test_result_rows_are_matched_by_label(keys, labels, expected):
    np.testing.assert_equal(Names(keys).match_labels(labels), expected)


def test_result_with_other_labels_raises():
    with pytest.raises(ValueError, match="another table, with 4"):
        Names(range(1, 4)).match_labels(range(2, 5))


@pytest.mark.parametrize("labels", [("b", "a", "C"), ("x", "y", "z")])
def test_result_with_equally_many_other_labels_raises(labels):
    with pytest.raises(ValueError, match="another table"):
        Names(range(3), ("a", "b", "c")).match_labels(labels)


def test_unlabelled_result_does_not_match_a_prefix_of_labelled_states():
    assert Names(range(3), ("a", "b", "c")).match_labels(range(2)) is None
