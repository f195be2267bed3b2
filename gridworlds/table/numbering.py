"""Assignment of the integers that an env observes and takes. An integer label is its own number."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridworlds.table.arrays import Table, compute_offsets
from gridworlds.table.building import with_terminals
from gridworlds.table.checks import NUMBER_TYPES
from gridworlds.table.layout import GraphLayout
from gridworlds.table.lazy import get_numbers
from gridworlds.table.names import Names, SparseLabels
from gridworlds.table.variables import Variables
from gridworlds.table.world import World, make_uniform_distribution

# Integer labels are sparse if they span more than MIN_SPAN + MAX_SPAN_PER_LABEL * their count.
MIN_SPAN = 1024
MAX_SPAN_PER_LABEL = 4
MAX_PADDED_PAIRS = 20_000_000
"""Gaps between action labels may grow a table to this many state-action pairs."""
_MAX_NUMBER = 2**62
"""A `Discrete` space computes with int64."""


class _Numbering(NamedTuple):
    keys: Sequence[Hashable]
    labels: Sequence[Hashable] | None
    new_indices: NDArray[np.intp] | None = None
    """The new index of each old one, or None if the indices are unchanged."""


def assign_numbers(world: World) -> World:
    """Reorder and pad a world so that each integer label is the number that an env uses for it.

    The integer keys of the table become a `range` from the lowest to the highest. A gap becomes an
    unreachable terminal state or an unavailable action. Other keys get the numbers that follow.
    If the integers are too sparse, the keys become 0…n−1 and the labels become `SparseLabels`.

    Args:
        world: A world with any keys.

    Returns:
        The renumbered world, or `world` itself if its keys need no change.

    Example:
        >>> from gridworlds.table import read_table
        >>> P = {3: {0: [(1.0, 1, 0.0, True)]}, 1: {}}
        >>> assign_numbers(World(read_table(P))).table.states
        range(1, 4)
    """
    table = world.table
    states = _number_keys(world.named_states, _get_max_span(table.n_states))
    max_action_span = max(MAX_PADDED_PAIRS // len(states.keys), 2 * table.n_actions)
    actions = _number_keys(
        world.named_actions, min(_get_max_span(table.n_actions), max_action_span)
    )
    if states.keys is table.states and actions.keys is table.actions:
        return world
    world = replace(world, state_names=states.labels, action_names=actions.labels)
    if states.new_indices is None and actions.new_indices is None:
        return replace(world, table=table.with_keys(states.keys, actions.keys))
    if states.new_indices is not None:
        world = _move_state_data(world, states.new_indices, len(states.keys))
    table = with_terminals(_move_entries(table, states, actions))
    return replace(world, table=table, layout=GraphLayout())


def make_space(keys: Sequence[Hashable]) -> gym.spaces.Discrete:
    """Return the space of an env whose table has `keys`, as `assign_numbers` returns them."""
    return gym.spaces.Discrete(len(keys), start=get_numbers(keys).start)


def _get_max_span(label_count: int) -> int:
    return MIN_SPAN + MAX_SPAN_PER_LABEL * label_count


def _number_keys(names: Names, max_span: int) -> _Numbering:
    keys, count = names.keys, len(names)
    integers = {} if isinstance(keys, range) else _find_integer_keys(keys)
    if all(index == number for index, number in integers.items()):
        return _Numbering(keys, None if names.labels is keys else names.labels)
    low, high = min(integers.values()), max(integers.values())
    if high - low >= max_span or max(-low, high) >= _MAX_NUMBER:
        return _Numbering(range(count), SparseLabels(keys))

    new_keys = range(low, high + 1 + count - len(integers))
    other_numbers = iter(new_keys[high + 1 - low :])
    numbers = [integers[i] if i in integers else next(other_numbers) for i in range(count)]
    labels: list[Hashable] = list(new_keys)
    for number, label in zip(numbers, names.labels, strict=True):
        labels[number - low] = label
    is_plain = set(map(type, labels)) == {int} and labels == list(new_keys)
    new_indices = None if numbers == list(new_keys) else np.array(numbers, np.intp) - low
    return _Numbering(new_keys, None if is_plain else tuple(labels), new_indices)


def _find_integer_keys(keys: Sequence[Any]) -> dict[int, int]:
    """Return the integer keys by index. Floats count as integers if none has a fractional part."""
    numbers = {index: key for index, key in enumerate(keys) if isinstance(key, NUMBER_TYPES)}
    is_all_whole = all(key.is_integer() for key in numbers.values())
    return {
        index: int(key)
        for index, key in numbers.items()
        if is_all_whole or isinstance(key, int | np.integer)
    }


def _move_entries(table: Table, states: _Numbering, actions: _Numbering) -> Table:
    """Return `table` with each entry at the new indices of its state and action."""
    counts = np.diff(table.bounds)
    rows = np.flatnonzero(counts)
    state, action = np.divmod(rows if table.pairs is None else table.pairs[rows], table.n_actions)
    next_state = table.next_state
    if states.new_indices is not None:
        state = states.new_indices[state]
        next_state = states.new_indices.astype(np.int32)[next_state]
    if actions.new_indices is not None:
        action = actions.new_indices[action]
    pairs = state * len(actions.keys) + action
    order = pairs.argsort()
    rows = rows[order]
    bounds = compute_offsets(counts[rows])
    entries = (table.bounds[rows] - bounds[:-1]).repeat(counts[rows]) + np.arange(bounds[-1])
    moved = Table(
        bounds,
        table.probability[entries],
        next_state[entries].astype(np.int32),
        table.reward[entries],
        table.terminated[entries],
        states.keys,
        actions.keys,
        pairs[order],
    )
    return moved if table.pairs is not None else replace(moved, bounds=moved.offsets, pairs=None)


def _move_state_data(world: World, new_indices: NDArray[np.intp], state_count: int) -> World:
    """Return `world` with its start, goals, variables and observations at the new indices."""

    def scatter(data: NDArray[Any], fill_value: object) -> NDArray[Any]:
        result = np.full((state_count, *data.shape[1:]), fill_value, data.dtype)
        result[new_indices] = data
        return result

    # The default start is the state that the table lists first, whatever its new index.
    start = make_uniform_distribution(0, len(new_indices)) if world.start is None else world.start
    changes: dict[str, Any] = {"start": scatter(start, 0)}
    is_declared = scatter(np.ones(len(new_indices), bool), False)
    changes["gap_states"] = tuple(np.flatnonzero(~is_declared).tolist())
    if world.goal_states is not None:
        changes["goal_states"] = np.sort(new_indices[np.asarray(world.goal_states, np.intp)])
    if (variables := world.variables) is not None:
        levels = dict(zip(variables.names, variables.levels, strict=True))
        positions = scatter(variables.get_positions(), -1)
        changes["variables"] = Variables(levels, positions, variables.binned)
    if world.observation_keys is not None:
        keys = np.fromiter(world.observation_keys, object)
        changes["observation_keys"] = tuple(scatter(keys, None))
    return replace(world, **changes)
