"""Plain Python objects whose methods give the same result interpreted or compiled."""

from copy import copy
from typing import cast

import numpy as np
from numpy.typing import NDArray


class Compilable:
    """An object whose attributes and methods compiled code can use.

    Its attributes are numbers, contiguous arrays, random generators and other `Compilable`s.
    Its methods index the arrays one element at a time, and otherwise use `fill` and `copy_into`.
    The caller sees what compiled code writes to an array, but not what it assigns to an attribute.
    """


def fill(array: NDArray[np.number], value: float) -> None:
    """Set every item of `array` to `value`."""
    np.asarray(array).fill(value)


def copy_into(target: NDArray[np.number], source: NDArray[np.number], block: int = 0) -> None:
    """Copy `source` into the flattened `target`, from index `block * source.size`."""
    flat = np.asarray(source).reshape(-1)
    np.asarray(target).reshape(-1, flat.size)[block] = flat


def convert_to_memoryviews[Value](value: Value) -> Value:
    """Return `value` with its arrays as memoryviews, which the interpreter indexes faster."""
    if isinstance(value, np.ndarray):
        return cast(Value, value.data)  # It supports the indexing that a `Compilable` uses.
    if isinstance(value, Compilable):
        value = copy(value)
        for name, attribute in list(vars(value).items()):
            setattr(value, name, convert_to_memoryviews(attribute))
    return value
