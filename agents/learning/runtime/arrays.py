"""Per-state arrays that grow while a learner discovers states."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from agents.core.validation import check_result_size


class StateArrays:
    """The arrays that have an axis of states, which double together when `capacity` is reached.

    If `can_grow` is False they stay plain NumPy arrays, which compiled code requires.
    """

    def __init__(self, state_count: int, can_grow: bool) -> None:
        self.capacity, self.can_grow = max(state_count, 1), can_grow
        self._arrays: list[GrowingArray] = []

    def register[Array: NDArray[Any]](
        self, array: Array, fill_value: ArrayLike = 0, axis: int = 0
    ) -> Array:
        """Return `array`, or a stand-in for it that appends `fill_value` along `axis` on growth."""
        if not self.can_grow:
            return array
        self._arrays.append(GrowingArray(self, array, fill_value, axis))
        return cast(Array, self._arrays[-1])

    def reserve(self, state_count: int) -> None:
        """Grow every array to hold at least `state_count` states."""
        while self.capacity < state_count:
            check_result_size(
                f"Storing more than {self.capacity:,} visited states",
                2 * sum(growing.array.nbytes for growing in self._arrays),
                "pass fewer episodes, runs or checkpoints",
            )
            for growing in self._arrays:
                growing.double()
            self.capacity *= 2


class GrowingArray:
    """Element access to an array that is reallocated, so that references to it stay valid."""

    def __init__(
        self, group: StateArrays, array: NDArray[Any], fill_value: ArrayLike, axis: int
    ) -> None:
        self.group, self.array, self.fill_value, self.axis = group, array, fill_value, axis

    def double(self) -> None:
        padding = np.full_like(self.array, self.fill_value)
        self.array = np.concatenate([self.array, padding], self.axis)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __getitem__(self, index: Any) -> Any:
        return self.array.item(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array[index] = value

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.array, dtype, copy=copy)


class _FlatView:
    """The one-dimensional view of a `GrowingArray`."""

    def __init__(self, base: GrowingArray) -> None:
        self.base = base

    def __getitem__(self, index: int) -> Any:
        return self.base.array.item(index)

    def __setitem__(self, index: int, value: Any) -> None:
        self.base.array.flat[index] = value


def flatten[Array: NDArray[Any]](array: Array) -> Array:
    """Return a one-dimensional view of `array`, which follows its growth."""
    return cast(Array, _FlatView(array) if isinstance(array, GrowingArray) else array.reshape(-1))


def clone[Array: NDArray[Any]](array: Array) -> Array:
    """Return a copy of `array`, which grows as it does."""
    if isinstance(array, GrowingArray):
        return array.group.register(array.array.copy(), array.fill_value, array.axis)
    return array.copy()


def allocate_like(
    template: NDArray[Any], dtype: DTypeLike = float, shape: tuple[int, ...] | None = None
) -> NDArray[Any]:
    """Return zeros whose first axis grows with `template`'s. `shape` defaults to `template`'s."""
    zeros = np.zeros(shape or template.shape, dtype)
    return template.group.register(zeros) if isinstance(template, GrowingArray) else zeros
