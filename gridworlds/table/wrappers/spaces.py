"""Count, list and convert the elements of a finite space, Gymnasium's or another library's.

An element, such as an array or a dict, is identified by a hashable key: see `to_key`.
"""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeGuard

import numpy as np
from gymnasium.spaces import OneOf
from numpy.typing import NDArray

from gridworlds.table.keys import MAX_TUPLE_ARRAY_SIZE, FlatArray
from gridworlds.table.types import Env

MAX_ELEMENTS = 5 * 10**7
"""A table with a number for each takes 400 MB."""
_COUNT_ATTRIBUTES = {
    "observation": ("nS", "n_states", "num_states"),
    "action": ("nA", "n_actions", "num_actions"),
}

type Role = Literal["observation", "action"]


class Discrete(Protocol):
    n: int


def get_space(env: Env, role: Role) -> object:
    """Return the space of one copy of `env`, or None if it declares none."""
    space = getattr(env, f"single_{role}_space", None)
    return getattr(env, f"{role}_space", None) if space is None else space


def list_component_ranges(space: object) -> list[range] | None:
    """Return the range of each component of a flat discrete space, or None for other spaces."""
    if hasattr(space, "nvec") and np.ndim(space.nvec) == 1:
        starts = getattr(space, "start", [0] * len(space.nvec))
        return [range(low, low + n) for low, n in zip(starts, space.nvec, strict=True)]
    parts = getattr(space, "spaces", [space])
    if isinstance(parts, tuple | list) and all(map(is_discrete, parts)):
        return [get_discrete_range(part) for part in parts]
    return None


def is_discrete(space: object) -> TypeGuard[Discrete]:
    """Return whether the elements are scalars. `MultiBinary` has an `n` too, but also a shape."""
    return hasattr(space, "n") and not getattr(space, "shape", ())


def get_discrete_range(space: Discrete) -> range:
    start = int(getattr(space, "start", 0))
    return range(start, start + int(space.n))


def list_elements(env: Env, role: Role) -> Sequence[Hashable]:
    """List every observation or action. Without a space, a count such as `nS` is used."""
    space = get_space(env, role)
    if is_discrete(space):
        return get_discrete_range(space)
    if space is None:
        for name in _COUNT_ATTRIBUTES[role]:
            if isinstance(count := getattr(env, name, None), int | np.integer):
                return range(count)
    if isinstance(space, int | np.integer):
        return range(space)
    if isinstance(space, list | tuple | range):
        return space
    if (parts := list_component_ranges(space)) is None:
        raise ValueError(
            f"The {role} space must be Discrete, MultiDiscrete or a Tuple of Discrete, not {space}"
        )
    if (count := math.prod(map(len, parts))) > MAX_ELEMENTS:
        raise ValueError(f"The env has {count:,} {role}s, and the limit is {MAX_ELEMENTS:,}")
    return tuple(itertools.product(*parts))


def to_key(element: object) -> Hashable:
    """Convert an observation or an action to a hashable key. A key is returned unchanged.

    An array or a list of numbers becomes a flat tuple, or a number if it has one entry. A dict
    becomes a tuple of `(name, key)` pairs sorted by name. Unlike the nested and hashed result of
    `make_key`, this key can be converted back, with `to_element`.
    """
    if type(element) is int or type(element) is FlatArray:
        return element
    if isinstance(element, Mapping):
        return tuple((name, to_key(element[name])) for name in sorted(element))
    is_array = hasattr(element, "__array__") or _is_number_list(element)
    if isinstance(element, list | tuple) and not is_array:
        return tuple(map(to_key, element))
    if is_array:
        array = np.asarray(element)
        entries = array.ravel().tolist()
        if len(entries) > MAX_TUPLE_ARRAY_SIZE and not isinstance(element, list):
            return FlatArray.from_entries(entries, array.shape, array.dtype)
        if len(entries) != 1:
            return tuple(entries)
        element = entries[0]
    return int(element) if isinstance(element, float) and element.is_integer() else element


def to_element(space: Any, key: Any) -> Any:
    """Invert `to_key`: build a new element of `space`, of the type that `step` takes or returns."""
    if _is_integer_array(space):
        return np.array(key, space.dtype).reshape(space.shape)
    subspaces = getattr(space, "spaces", None)
    if isinstance(subspaces, Mapping):
        keys = dict(key)
        return {name: to_element(subspace, keys[name]) for name, subspace in subspaces.items()}
    if _is_union(space):
        return key[0], to_element(space.spaces[key[0]], key[1])
    if isinstance(subspaces, list | tuple):
        return tuple(map(to_element, subspaces, key, strict=True))
    return key


def count_elements(space: Any) -> float:
    """Return the number of elements, or `math.inf` if they cannot be listed or exceed 2**63."""
    if is_discrete(space):
        return int(space.n)
    if _is_integer_array(space):
        low, high = _get_bounds(space)
        sizes = high.astype(float) - low + 1
        return math.prod(map(int, sizes)) if np.log2(sizes).sum() < 63 else math.inf
    if (subspaces := _get_subspaces(space)) is None:
        return math.inf
    counts = map(count_elements, subspaces)
    return sum(counts) if _is_union(space) else math.prod(counts)


def list_keys(space: Any) -> Sequence[Hashable]:
    """List the key of every element, with the last component changing fastest.

    The caller checks first that `count_elements(space)` is small enough.
    """
    if is_discrete(space):
        return get_discrete_range(space)
    if _is_integer_array(space):
        low, high = _get_bounds(space)
        ranges = [range(int(a), int(b) + 1) for a, b in zip(low, high, strict=True)]
        elements = itertools.product(*ranges)
        if len(ranges) > MAX_TUPLE_ARRAY_SIZE:
            shape, dtype = space.shape, space.dtype
            return tuple(FlatArray.from_entries(each, shape, dtype) for each in elements)
        return ranges[0] if len(ranges) == 1 else tuple(elements)
    components = [list_keys(subspace) for subspace in _get_subspaces(space) or ()]
    if _is_union(space):
        return tuple((index, key) for index, keys in enumerate(components) for key in keys)
    product = itertools.product(*components)
    if isinstance(space.spaces, Mapping):
        names = sorted(space.spaces)
        return tuple(tuple(zip(names, keys, strict=True)) for keys in product)
    return tuple(product)


def is_continuous(space: Any) -> bool:
    """Return whether any component of `space` has a floating-point dtype."""
    if (subspaces := _get_subspaces(space)) is not None:
        return any(map(is_continuous, subspaces))
    if hasattr(space, "feature_space"):  # A `Sequence` space.
        return is_continuous(space.feature_space)
    dtype = getattr(space, "dtype", None)
    return dtype is not None and np.dtype(dtype).kind in "fc"


def expand_action_mask(space: Any, mask: Any, action_count: int) -> NDArray[np.bool_]:
    """Convert an action mask to one boolean per action, in the order of `list_keys(space)`.

    The mask of a composite space is per dimension: either nested as `space.sample(mask=)` takes
    it, or concatenated as MaskablePPO takes it. A flat mask is read as one entry per action only
    where its length differs from that of the concatenated form.

    Raises:
        ValueError: The length of `mask` fits neither form.
    """
    entries = _flatten_mask(mask)
    sizes = _list_dimension_sizes(space)
    if math.prod(sizes) == action_count:
        if len(entries) == sum(sizes):
            return _combine_masks(np.split(entries != 0, np.cumsum(sizes)[:-1]))
        if _is_multi_binary(space) and len(entries) == len(sizes):
            # As in `MultiBinary.sample`: 0 and 1 fix the bit, and 2 allows both values.
            return _combine_masks([np.array([bit != 1, bit != 0]) for bit in entries])
    if len(entries) != action_count:
        per_dimension = f", or {sum(sizes)} for the dimensions of {space}" * (len(sizes) > 1)
        raise ValueError(
            f"The action mask has {len(entries)} entries; expected {action_count}, one per "
            f"action{per_dimension}"
        )
    return entries != 0


def _is_number_list(element: object) -> bool:
    """Return whether `element` is a rectangular nesting of lists of numbers."""
    if not isinstance(element, list):
        return False
    if all(isinstance(entry, int | float | np.number) for entry in element):
        return True
    return all(map(_is_number_list, element)) and len(set(map(np.shape, element))) == 1


def _flatten_mask(mask: Any) -> NDArray[Any]:
    if isinstance(mask, Mapping):
        mask = [mask[name] for name in sorted(mask)]
    if isinstance(mask, list | tuple) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_flatten_mask(part) for part in mask])
    return np.ravel(mask)


def _combine_masks(masks: Sequence[NDArray[np.bool_]]) -> NDArray[np.bool_]:
    combined = masks[0]
    for mask in masks[1:]:
        combined = np.logical_and.outer(combined, mask).ravel()
    return combined


def _list_dimension_sizes(space: Any) -> list[int]:
    if is_discrete(space):
        return [int(space.n)]
    if _is_integer_array(space):
        return [int(high) - int(low) + 1 for low, high in zip(*_get_bounds(space), strict=True)]
    return [size for part in _get_subspaces(space) or () for size in _list_dimension_sizes(part)]


def _get_subspaces(space: Any) -> Sequence[Any] | None:
    subspaces = getattr(space, "spaces", None)
    if isinstance(subspaces, Mapping):
        return [subspaces[name] for name in sorted(subspaces)]
    return subspaces if isinstance(subspaces, list | tuple) else None


def _is_union(space: object) -> bool:
    return isinstance(space, OneOf)


def _is_multi_binary(space: object) -> bool:
    return hasattr(space, "n") and not is_discrete(space)


def _is_integer_array(space: Any) -> bool:
    """Return whether `space` is a `MultiDiscrete`, a `MultiBinary` or an integer `Box`."""
    if hasattr(space, "low"):
        return np.asarray(space.low).dtype.kind in "biu"
    return hasattr(space, "nvec") or _is_multi_binary(space)


def _get_bounds(space: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the inclusive lower and upper bounds of an integer array's entries, flattened."""
    if hasattr(space, "low"):
        return np.ravel(space.low), np.ravel(space.high)
    sizes = np.ravel(space.nvec if hasattr(space, "nvec") else np.full(space.shape, 2))
    low = np.ravel(getattr(space, "start", np.zeros_like(sizes)))
    return low, low + (sizes - 1)
