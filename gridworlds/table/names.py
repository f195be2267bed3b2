"""The one reader of labels: it maps what the user calls a state or an action to an index.

A state or an action has an *index*, which is its position in arrays; a *key*, which `P` uses and
an env observes or takes; and a *label*, which is displayed. The label defaults to the key.
"""

import reprlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridworlds.table.checks import NUMBER_TYPES, to_python_scalar
from gridworlds.table.keys import FlatArray, Record, make_key
from gridworlds.table.variables import Variables


class Index(int):
    """An integer that is always read as the index of a state or an action, never as a label."""

    __slots__ = ()


class SparseLabels(tuple[Hashable, ...]):
    """Labels whose integers are too far apart for a `Discrete` space. The keys are 0…n−1."""

    __slots__ = ()


@dataclass(frozen=True)
class ObservedLabels(Sequence[Hashable]):
    """The labels of a result whose rows stand for an env's observations, and not for states.

    Attributes:
        labels: The label of each row.
        keys: The key of each row's observation.
    """

    labels: Sequence[Hashable]
    keys: Sequence[Hashable]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> Any:
        return self.labels[index]


class Names:
    """The keys and the labels of a model's states, or of its actions.

    Args:
        keys: The key at each index.
        labels: The label at each index. Defaults to `keys`.
        variables: The states' variables. A tuple of their values also identifies a state.
        find_unused: Returns a mask of the indices that labelled data may omit.
        observation_keys: `make_key` of the observation in each state of a tabulated env.
    """

    def __init__(
        self,
        keys: Sequence[Hashable],
        labels: Sequence[Hashable] | None = None,
        variables: Variables | None = None,
        find_unused: Callable[[], NDArray[np.bool_]] | None = None,
        observation_keys: Sequence[Hashable] | None = None,
    ) -> None:
        keys = keys.labels if isinstance(keys, ObservedLabels) else keys
        self.observation_keys = observation_keys
        self.keys, self.variables, self._find_unused = keys, variables, find_unused
        self.labels = labels if labels is not None and len(labels) == len(keys) else keys
        self.is_sparse = isinstance(self.labels, SparseLabels)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def unused(self) -> NDArray[np.bool_]:
        """A mask of the terminal states, or of the actions that are never available."""
        return np.zeros(len(self), bool) if self._find_unused is None else self._find_unused()

    def find(self, name: object) -> int | None:
        """Return the index of a key, a label or an `Index`, or None if there is none.

        An integer is a key. If no key is a number, it is an index. Arrays and dicts are compared
        by value.

        Raises:
            ValueError: If the labels are sparse, and `name` is one's label and another's index.
        """
        if type(name) is not int:
            if isinstance(name, Index):
                return int(name) if 0 <= name < len(self) else None
            if isinstance(name, float | np.floating) and name in self._label_indices:
                return self._label_indices[name]
            if isinstance(name, np.ndarray) and name.ndim:
                return self._find_array(name)
            name = as_key(name)
        if isinstance(self.keys, range) and isinstance(name, int):
            index = self.keys.index(int(name)) if int(name) in self.keys else None
            return self._resolve_sparse_integer(name, index) if self.is_sparse else index
        with suppress(TypeError):
            if (index := self._indices.get(name)) is not None:
                return index
        with suppress(TypeError, ValueError):
            return self._indices.get(make_key(name)) if isinstance(name, tuple | Mapping) else None
        return None

    def index(self, name: object, argument: str) -> int:
        """Return the index of the state `name`, which may also be a tuple of its variables.

        Raises:
            ValueError: If there is no such state. The message names the parameter `argument`.
        """
        index = self.find(name)
        if index is None and isinstance(name, tuple):
            index = self.find_by_variables(name)
        is_boolean = isinstance(name, bool | np.bool_)
        if index is None or (is_boolean and not isinstance(self.labels[index], bool)):
            raise ValueError(
                f"{argument} names {as_key(name)!r}, which is not a state of the table"
            )
        return index

    def find_by_variables(self, values: tuple[object, ...]) -> int | None:
        """Return the index of the only state whose variables have `values`, or None."""
        if (variables := self.variables) is None or len(values) != len(variables.names):
            return None
        try:
            position = tuple(variables.find_level(axis, value) for axis, value in enumerate(values))
        except ValueError:
            return None
        return self._position_indices.get(position)

    def get_key(self, index: int) -> Hashable:
        """Return the key at `index`, in a form that `find` and an env's `step` always accept."""
        return Index(index) if self.is_sparse else self.keys[index]

    def match_labels(self, labels: Sequence[Hashable] | None) -> NDArray[np.intp] | None:
        """Match the state or action labels of a result, which may come from another model.

        Returns:
            The index here of each of `labels`, and −1 for one that only the result has, such as
            a gap between integer labels. None if the result is to be read by position.

        Raises:
            ValueError: If the result has other labels than this model.
        """
        if isinstance(labels, ObservedLabels):
            if self.observation_keys is not None:
                return self._match_observations(labels.keys)
            labels = labels.labels
        if labels is None or labels is self.labels or _are_equal(labels, self.labels):
            return None
        is_unlabelled = _is_index_range(labels)
        if is_unlabelled and _is_index_range(self.labels):
            return None
        indices = _match_unique(labels, self.labels)
        if indices is None and not (is_unlabelled and _is_index_range(self.keys)):
            indices = _match_unique(labels, self.keys)
        if indices is None:
            # A learner flattens the arrays and dicts of an observation, and a table nests them.
            indices = _match_unique([*map(_flatten, labels)], [*map(_flatten, self.labels)])
        if indices is not None:
            return indices
        # Labels that are absent or repeated do not identify a row.
        both = (labels, self.labels)
        if any(_is_index_range(each) or len(set(each)) < len(each) for each in both):
            return None
        own = set(self.labels)
        unknown = next(label for label in labels if label not in own)
        raise ValueError(
            f"The result is for another table, with {unknown!r} in it. To match by position, pass "
            "its array `policy` or `values`."
        )

    def find_observation_rows(self, keys: Sequence[Hashable]) -> NDArray[np.intp]:
        """Return the index in `keys` of each state's observation, or −1 if it is not there.

        Raises:
            ValueError: If no state has one of the observations `keys`.
        """
        lookup = {_flatten(key): row for row, key in enumerate(keys)}
        own_keys = self.observation_keys or ()
        rows = [-1 if key is None else lookup.get(_flatten(key), -1) for key in own_keys]
        if max(rows, default=-1) < 0:
            raise ValueError(
                f"The result is indexed by observations, such as {keys[0]!r:.80}, and no state of "
                "this table has one of them as its only observation. Use the result with its "
                "training env, or train on the env that `tabulate` returned."
            )
        return np.array(rows, np.intp)

    def _match_observations(self, keys: Sequence[Hashable]) -> NDArray[np.intp]:
        """Return the index of the state that has each of the observations `keys`, or −1."""
        indices = np.full(len(keys), -1, np.intp)
        for state, row in enumerate(self.find_observation_rows(keys).tolist()):
            if row < 0:
                continue
            if indices[row] >= 0:
                raise ValueError(
                    f"The result is indexed by observations, and the states "
                    f"{self.format_label(indices[row])} and {self.format_label(state)} have the "
                    f"same observation {keys[row]!r:.80}. Use the result with its training env, "
                    "or train on the env that `tabulate` returned."
                )
            indices[row] = state
        return indices

    def format_label(self, index: int) -> str:
        """Format the key at `index` for a message, with its label if that differs."""
        key, label = self.keys[index], self.labels[index]
        if self.is_sparse or str(label) == str(key):
            return repr(label if self.is_sparse else key)
        return f"{key!r} ({label})"

    def _find_array(self, array: NDArray[Any]) -> int | None:
        with suppress(TypeError, ValueError):
            if (index := self._indices.get(make_key(array))) is not None:
                return index
        return self.find(as_key(array))

    def _resolve_sparse_integer(self, number: int, index: int | None) -> int | None:
        label_index = self._label_indices.get(number)
        if index is None or label_index is None or index == label_index:
            return label_index if index is None else index
        raise ValueError(
            f"{number} is ambiguous: it is a label, and also the index of the label "
            f"{self.labels[index]!r}. The labels {reprlib.repr(self.labels[:])} are too sparse for "
            f"a Discrete space. Pass gridworlds.table.Index({label_index}) for the label {number}, "
            f"or gridworlds.table.Index({index}) for the label {self.labels[index]!r}."
        )

    @cached_property
    def _label_indices(self) -> dict[object, int]:
        if self.labels is self.keys or isinstance(self.labels, range):
            return {}
        return {as_key(label): index for index, label in enumerate(self.labels)}

    @cached_property
    def _indices(self) -> dict[object, int]:
        if isinstance(self.keys, range):
            return self._label_indices
        indices = self._label_indices.copy()
        if not any(isinstance(key, NUMBER_TYPES) for key in self.keys):
            indices.update((index, index) for index in range(len(self)))
        indices.update((key, index) for index, key in enumerate(self.keys))
        return indices

    @cached_property
    def _position_indices(self) -> dict[tuple[int, ...], int | None]:
        """The state at each combination of levels, or None where several states share it."""
        assert self.variables is not None
        indices: dict[tuple[int, ...], int | None] = {}
        for index, position in enumerate(map(tuple, self.variables.get_positions().tolist())):
            indices[position] = None if position in indices else index
        return indices


def as_key(name: object) -> object:
    """Convert a NumPy or PyTorch scalar to a Python number, and an array to a tuple."""
    if isinstance(name, np.generic):
        name = to_python_scalar(name)
    elif getattr(name, "shape", None) in ((), (1,)) and hasattr(name, "item"):
        name = name.item()
    elif isinstance(name, np.ndarray):
        return tuple(name.ravel().tolist())
    return int(name) if isinstance(name, float) and name.is_integer() else name


def is_pandas(data: object) -> bool:
    """Return whether `data` is a pandas Series or DataFrame, without importing pandas."""
    return hasattr(data, "axes") and hasattr(data, "iloc")


def align_pandas(
    data: Any, argument: str, *axes: Names, fill_value: object = 0.0, partial: bool = False
) -> Any:
    """Convert a pandas object to an array in the model's order, by matching its labels.

    Args:
        data: A Series or a DataFrame. Anything else is returned unchanged.
        argument: The name of the parameter, for error messages.
        *axes: The `Names` of the rows, then those of the columns. An axis of `data` that has
            none keeps its order.
        fill_value: The entry for a label that `data` omits.
        partial: Whether `data` may omit any label. By default it may omit only terminal states
            and actions that are never available.

    Returns:
        A new array, whose length on each matched axis is that of its `Names`.

    Raises:
        ValueError: If a label of `data` is unknown or repeated, or a required one is missing.

    Example:
        >>> import pandas as pd
        >>> align_pandas(pd.Series({"b": 2.0, "a": 1.0}), "values", Names(("a", "b")))
        array([1., 2.])
    """
    if not is_pandas(data):
        return data
    array = data.to_numpy(copy=True)
    for axis, (pandas_index, names) in enumerate(zip(data.axes, axes, strict=False)):
        description = f"The {('index', 'column index')[axis]} of {argument}"
        indices = _match_pandas_index(pandas_index, names, description, partial)
        if len(indices) == len(names):
            array = array.take(indices.argsort(), axis)
            continue
        is_numeric = array.dtype.kind in "biuf" and isinstance(fill_value, NUMBER_TYPES)
        dtype = np.result_type(array, np.asarray(fill_value)) if is_numeric else object
        shape = (*array.shape[:axis], len(names), *array.shape[axis + 1 :])
        aligned = np.full(shape, fill_value, dtype)
        aligned[(slice(None),) * axis + (indices,)] = array
        array = aligned
    return array


def _match_pandas_index(
    pandas_index: Any, names: Names, description: str, partial: bool
) -> NDArray[np.intp]:
    """Return the index in `names` of each label of one pandas axis."""
    variable_names = names.variables.names if names.variables else ()
    if len(variable_names) > 1 and set(pandas_index.names) == set(variable_names):
        pandas_index = pandas_index.reorder_levels(variable_names)
    labels = pandas_index.tolist()
    indices = _find_all(labels, names)
    if None in indices:
        problem = f"has the unknown label {labels[indices.index(None)]!r}"
    elif (counts := np.bincount(np.array(indices, np.intp), minlength=len(names))).max() > 1:
        problem = f"repeats the label {names.labels[int(counts.argmax())]!r}"
    elif not partial and not counts.all() and (missing := (counts == 0) & ~names.unused).any():
        problem = f"lacks the label {names.labels[missing.argmax()]!r}"
    else:
        return np.array(indices, np.intp)
    raise ValueError(
        f"{description} {problem}. pandas objects are matched by label, and the model's labels "
        f"are {reprlib.repr(names.labels[:])}. To match by position, pass its .to_numpy()."
    )


def _find_all(labels: list[Hashable], names: Names) -> list[int | None]:
    """Return the index of each label. Integers that are all sparse labels are not ambiguous."""
    if names.is_sparse and all(label in names._label_indices for label in labels):
        return [names._label_indices[label] for label in labels]
    indices = [*map(names.find, labels)]
    return [
        _find_by_variables(label, names) if index is None and isinstance(label, tuple) else index
        for label, index in zip(labels, indices, strict=True)
    ]


def _find_by_variables(values: tuple[Hashable, ...], names: Names) -> int | None:
    """Read a row of `to_frame`'s index, where a state without variables is (label, "", ...)."""
    index = names.find_by_variables(values)
    return names.find(values[0]) if index is None and set(values[1:]) == {""} else index


def _match_unique(
    labels: Sequence[Hashable], own_labels: Sequence[Hashable]
) -> NDArray[np.intp] | None:
    """Return each label's index in `own_labels`, if both are unique and one includes the other."""
    lookup = {label: index for index, label in enumerate(own_labels)}
    indices = np.array([lookup.get(label, -1) for label in labels], np.intp)
    is_unique = len(lookup) == len(own_labels) and len(set(labels)) == len(labels)
    is_subset = np.count_nonzero(indices >= 0) == min(len(own_labels), len(labels))
    return indices if is_unique and is_subset else None


def _flatten(label: Hashable) -> tuple[Hashable, ...]:
    """Return the scalars of a nested label in order, with the keys of each `Record`."""
    if isinstance(label, FlatArray):
        label = label.compute_digest()
    if isinstance(label, Record):
        label = tuple(zip(label._fields, label, strict=True))
    if not isinstance(label, tuple):
        return (label,)
    return tuple(chain.from_iterable(map(_flatten, label)))


def _is_index_range(labels: Sequence[Hashable]) -> bool:
    return isinstance(labels, range) and labels == range(len(labels))


def _are_equal(first: Sequence[Hashable], second: Sequence[Hashable]) -> bool:
    if isinstance(first, range) and isinstance(second, range):
        return first == second
    return len(first) == len(second) and tuple(first) == tuple(second)
