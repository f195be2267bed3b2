"""Conversion of `P`, in any accepted form, to a validated `Table`."""

import math
import os
import reprlib
import struct
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, starmap
from operator import length_hint
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridworlds.table.arrays import Entry, Table, check_size, compute_offsets, convert_memory_error
from gridworlds.table.checks import (
    ENTRY_FORMAT,
    SUM_TOLERANCE,
    describe_unknown_state,
    describe_vector_reward,
    is_hashable,
    is_vector,
    make_entry_error,
    make_pair_error,
    to_python_scalar,
    validate_table,
)
from gridworlds.table.from_json import has_json_keys, restore_table_keys
from gridworlds.table.lazy import LazyP, get_numbers, get_unedited_table, is_in_range
from gridworlds.table.names import is_pandas
from gridworlds.table.types import Env

type Row = Mapping[Hashable, Any]
"""The entries of each action. They are not validated until they are packed."""
type Rows = Mapping[Any, Row]
type Keys = Sequence[Hashable]

# Packing an entry converts it, and checks its length and its types, in one call into C.
_pack = struct.Struct("dqdd").pack
_PACKED = np.dtype(
    [("probability", "f8"), ("next_state", "i8"), ("reward", "f8"), ("terminated", "f8")]
)
_BLOCK_SIZE = 4096
"""The number of entries packed at once, which fits in the CPU cache."""
_MIN_SPARSE_RATIO = 4
"""If S * A exceeds the listed pairs by this factor, the table stores only the listed pairs."""
_PLAIN_TYPES = [float, int, float, bool]


class _IrregularEntryError(Exception):
    """An entry does not consist of numbers with a valid index as its next state."""


def read_table(P: object, keys: tuple[range, range] | None = None) -> Table:
    """Validate `P` and flatten it to arrays. `P` is not modified.

    Args:
        P: `P[state][action]` lists `(probability, next_state, reward, terminated)`. `P` and its
            rows may be dicts or lists. Keys 0…n−1 are ordered by value, and others as listed.
        keys: The observations and the actions of an env. If given, they are the table's states
            and actions, even those that `P` omits. Defaults to the keys of `P`.

    Returns:
        The immutable table.

    Raises:
        ValueError: If `P` is invalid. The message names the state, the action and the cause.

    Example:
        >>> read_table({"a": {"go": [(1.0, "end", 1.0, True)]}}).states
        ('a', 'end')
    """
    if isinstance(P, Table):
        return P
    if isinstance(P, LazyP) and keys in (None, base_keys := _get_key_ranges(P.base)):
        edits = P.get_edited_rows()
        if not edits and not P.deleted:
            return P.base
        rows = _as_rows(edits)
        if keys or _find_unknown_key(rows, *base_keys) is None:
            return _merge_edits(P.base, rows, P.deleted)

    _check_is_table(P)
    with convert_memory_error():
        return _read_all_rows(restore_table_keys(P) if not keys and has_json_keys(P) else P, keys)


def _check_is_table(P: object) -> None:
    """Raise a ValueError that names the right call if `P` is a model in another form."""
    if isinstance(P, str) and P.rpartition(":")[2] in gym.registry:
        raise ValueError(f"{P!r} is the id of an env, not an env. Pass gym.make({P!r}).")
    if isinstance(P, str | os.PathLike):
        raise ValueError(
            f"Expected an env, a table P or an MDP, not {P!r:.200}. Pass gym.make(id) for the id "
            "of an env, agents.MDP.from_transitions(path) for a CSV file of transitions, "
            'agents.MDP.load(path) for a saved model, or gym.make("CustomGrid-v0", '
            "desc=Path(path)) for a map file."
        )
    if is_pandas(P):
        form = f"a pandas {type(P).__name__}"
    elif (
        isinstance(P, dict)
        and not isinstance(P, LazyP)
        and _is_keyed_by_pair(*next(iter(P.items()), (None, None)))
    ):
        form = "a dict keyed by (state, action)"
    elif isinstance(P, list | tuple) and P and _is_transition_row(P[0]):
        form = "a list of transitions"
    else:
        return
    raise ValueError(
        f"The model is {form}, but a table P[state][action] must list {ENTRY_FORMAT}. Read it with "
        "agents.MDP.from_transitions(source)."
    )


def _is_keyed_by_pair(key: object, value: object) -> bool:
    """Return whether `value` lists the entries of a state-action pair, not a state's actions."""
    if not (isinstance(key, tuple) and len(key) == 2 and isinstance(value, list | tuple) and value):
        return False
    return isinstance(value[0], list | tuple) and any(map(_is_number, value[0]))


def _is_transition_row(row: object) -> bool:
    if isinstance(row, Mapping):
        return "next_state" in row and "state" in row
    return isinstance(row, list | tuple) and len(row) in (5, 6) and _is_number(row[3])


def _get_key_ranges(table: Table) -> tuple[range, range]:
    return get_numbers(table.states), get_numbers(table.actions)


def _read_all_rows(P: object, keys: tuple[range, range] | None) -> Table:
    rows = _as_rows(P)
    if not any(rows.values()):
        raise ValueError("The table is empty: P needs at least one state with an action.")
    if keys:
        table = _read_with_keys(rows, keys[0], *keys)
        _check_never_entered(table, [i for i, state in enumerate(keys[0]) if state not in rows])
        return table
    return _read_without_keys(rows)


def read_env_table(env: Env) -> Table:
    """Read `env.P` into a table, ordered as the env's spaces are if its keys fit them.

    Args:
        env: An env with the attribute `P`.

    Returns:
        The immutable table.

    Raises:
        ValueError: If `env.P` is invalid.

    Example:
        >>> import gymnasium as gym
        >>> read_env_table(gym.make("FrozenLake-v1").unwrapped).states
        range(0, 16)
    """
    world_table = getattr(getattr(env, "world", None), "table", None)
    table = (
        isinstance(world_table, Table) and get_unedited_table(env.P, world_table)
    ) or read_table(env.P)
    if isinstance(table.states, range) and isinstance(table.actions, range):
        return table
    spaces = (getattr(env, name, None) for name in ("observation_space", "action_space"))
    states, actions = map(_get_space_range, spaces)
    fits_spaces = all(is_in_range(state, states) for state in table.states) and all(
        is_in_range(action, actions) for action in table.actions
    )
    return read_table(env.P, (states, actions)) if fits_spaces else table


def _get_space_range(space: object) -> range:
    """Return the elements of a `Discrete` space, or an empty range for any other space."""
    count, start = getattr(space, "n", None), getattr(space, "start", 0)
    return range(start, start + count) if isinstance(count, int | np.integer) else range(0)


def read_entries(state: int, action: int, entries: Sequence[Entry], states: range) -> list[Entry]:
    """Return a validated copy of `P[state][action]` as Python numbers, for `env.step`."""
    if not _is_plain_and_valid(entries, states):
        rows: Rows = {state: {action: entries}}
        _read_with_keys(rows, [state], states, range(action, action + 1))  # Raises if invalid.
        return [
            (float(p), int(target), float(reward), bool(terminated))
            for p, target, reward, terminated in entries
        ]
    return [*entries]


def _is_plain_and_valid(entries: object, states: range) -> bool:
    """Return whether `entries` is a valid list of Python tuples, without using NumPy."""
    total = 0.0
    for entry in entries if type(entries) is list else ():
        if type(entry) is not tuple or [*map(type, entry)] != _PLAIN_TYPES:
            return False
        probability, target, reward, _ = entry
        if not (probability >= 0 and target in states and math.isfinite(reward)):
            return False
        total += probability
    return abs(total - 1) <= SUM_TOLERANCE


def _as_mapping(level: object, subject: str, keys: str) -> Row:
    if isinstance(level, Mapping):
        return level
    if (isinstance(level, np.ndarray) and level.ndim > 0) or (
        isinstance(level, Sequence) and not isinstance(level, str | bytes)
    ):
        return dict(enumerate(level))
    raise ValueError(f"{subject} must be a dict or a list of {keys}, not {_format_value(level)}.")


def _as_rows(P: object) -> Rows:
    rows = _as_mapping(P, "The table P", "states")
    if not isinstance(rows, dict):  # Its rows may be computed on demand, so read each once.
        rows = dict(rows.items())
    # States can share one row, so a small P can expand to a table that exceeds memory.
    check_size(sum(map(length_hint, rows.values())), "pairs of state and action")
    if type(rows) is dict and set(map(type, rows.values())) == {dict}:
        return rows
    return {
        state: _as_mapping(row, f"The row of state {to_python_scalar(state)!r}", "actions")
        for state, row in rows.items()
    }


def _order_keys(keys: Iterable[Hashable]) -> Keys:
    names = dict.fromkeys(keys)
    indices = range(len(names))
    return indices if all(map(names.__contains__, indices)) else tuple(map(to_python_scalar, names))


def _read_without_keys(rows: Rows) -> Table:
    states, actions = _order_keys(rows), _order_keys(chain.from_iterable(rows.values()))
    if isinstance(states, range):
        with suppress(_IrregularEntryError):
            return _flatten(rows, states, actions, len(states))
    check_size(sum(map(length_hint, chain.from_iterable(row.values() for row in rows.values()))))
    states = _order_keys(
        chain(states, _validate_entries(rows, rows.__contains__, new_terminals=True))
    )
    index = {state: number for number, state in enumerate(states)}
    return _flatten(rows, states, actions, len(states), index.__getitem__)


def _read_with_keys(rows: Rows, states: Keys, all_states: range, actions: range) -> Table:
    """Read the rows of `states`, in an env whose keys are `all_states` and `actions`."""
    first = all_states.start
    if unknown_key := _find_unknown_key(rows, all_states, actions):
        numbering = f", numbered from {first} and {actions.start}" if first or actions.start else ""
        raise ValueError(
            f"P has {unknown_key}, but the env has {len(all_states)} states and {len(actions)} "
            f"actions{numbering}."
        )
    if first == 0:
        with suppress(_IrregularEntryError):
            return _flatten(rows, states, actions, len(all_states))
    _validate_entries(rows, lambda state: is_in_range(state, all_states), new_terminals=False)
    return _flatten(rows, states, actions, len(all_states), lambda state: int(state) - first)


def _find_unknown_key(rows: Rows, states: range, actions: range) -> str | None:
    unknown_keys = chain(
        (
            f"a state {to_python_scalar(state)!r}"
            for state in rows
            if not is_in_range(state, states)
        ),
        (
            f"an action {to_python_scalar(action)!r}"
            for action in set(chain.from_iterable(rows.values())).difference(actions)
        ),
    )
    return next(unknown_keys, None)


def _merge_edits(table: Table, edits: Rows, deleted: set[int]) -> Table:
    states = sorted(map(int, chain(edits, deleted)))
    all_states, actions = _get_key_ranges(table)
    rows = _read_with_keys(edits, states, all_states, actions)
    table = table.with_rows(np.array(states) - all_states.start, rows)
    _check_never_entered(table, [state - all_states.start for state in deleted])
    return table


def _check_never_entered(table: Table, states_without_rows: list[int]) -> None:
    if states_without_rows:
        entered = np.isin(table.next_state, states_without_rows) & ~table.terminated
        if entered.any():
            entry = entered.argmax()
            raise make_entry_error(
                table, entry, describe_unknown_state(table.states[table.next_state[entry]])
            )


def _flatten(
    rows: Rows,
    states: Keys,
    actions: Keys,
    n_targets: int,
    get_index: Callable[[Any], int] | None = None,
) -> Table:
    """Build the validated table. Without `get_index`, next states are indices below `n_targets`."""
    no_row: Row = {}
    ordered, pairs = [rows.get(state, no_row) for state in states], None
    if len(states) * len(actions) > _MIN_SPARSE_RATIO * sum(map(len, ordered)):
        pairs, lists = _list_pairs(ordered, actions)
    else:
        lists = [row.get(action, ()) for row in ordered for action in actions]
    entries: Iterable[Entry] = chain.from_iterable(lists)
    if get_index is not None:
        entries = (
            (p, get_index(state), reward, terminated) for p, state, reward, terminated in entries
        )
    try:
        counts = np.fromiter(map(len, lists), np.int64, len(lists))
    except TypeError as error:
        raise _IrregularEntryError from error

    offsets = compute_offsets(counts)
    size = int(offsets[-1])
    probability, next_state = np.empty(size), np.empty(size, np.int32)
    reward, terminated = np.empty(size), np.empty(size, bool)
    for first in range(0, size, _BLOCK_SIZE):
        try:
            packed = np.frombuffer(b"".join(starmap(_pack, islice(entries, _BLOCK_SIZE))), _PACKED)
        except (struct.error, TypeError, OverflowError) as error:
            raise _IrregularEntryError from error
        block = slice(first, first + _BLOCK_SIZE)
        targets, flags = packed["next_state"], packed["terminated"]
        probability[block], reward[block] = packed["probability"], packed["reward"]
        next_state[block], terminated[block] = targets, flags != 0
        if targets.min() < 0 or targets.max() >= n_targets or (flags != terminated[block]).any():
            raise _IrregularEntryError
    columns = probability, next_state, reward, terminated
    return validate_table(Table(offsets, *columns, states, actions, pairs))


def _list_pairs(rows: list[Row], actions: Keys) -> tuple[NDArray[np.int64], list[Sequence[Entry]]]:
    """Return the ascending indices of the pairs that `rows` list, and the entries of each."""
    column = {action: number for number, action in enumerate(actions)}
    pairs = np.fromiter(map(column.__getitem__, chain.from_iterable(rows)), np.int64)
    pairs += (np.arange(len(rows)) * len(actions)).repeat([*map(len, rows)])
    lists, order = [entries for row in rows for entries in row.values()], pairs.argsort()
    return pairs[order], [lists[index] for index in order.tolist()]


def _validate_entries(
    rows: Rows, is_state: Callable[[Hashable], bool], new_terminals: bool
) -> list[Hashable]:
    """Raise at the first invalid entry. Return the terminal states that have no row."""
    terminals = []
    for state, row in rows.items():
        for action, entries in row.items():
            if not isinstance(entries, Collection) or isinstance(entries, str | Mapping):
                raise make_pair_error(
                    state,
                    action,
                    f"expected a list of {ENTRY_FORMAT}, not {_format_value(entries)}",
                )
            for entry in entries:
                if cause := _describe_invalid_entry(entry):
                    raise make_pair_error(state, action, cause)
                _, target, _, terminated = entry
                if not is_state(target):
                    if not (terminated and new_terminals and target == target):  # Rejects NaN.
                        raise make_pair_error(state, action, describe_unknown_state(target))
                    terminals.append(target)
    return terminals


def _describe_invalid_entry(entry: object) -> str | None:
    if not isinstance(entry, tuple | list | np.ndarray):
        return f"expected a list of {ENTRY_FORMAT}, but it holds {_format_value(entry)}"
    if len(entry) != 4:
        return (
            f"the entry {_format_value(entry)} has {len(entry)} parts, "
            f"not the four of {ENTRY_FORMAT}"
        )
    probability, target, reward, terminated = entry
    if not _is_number(probability):
        return f"the probability {_format_value(probability)} is not a number"
    if is_vector(reward):
        return describe_vector_reward(reward)
    if not _is_number(reward):
        return f"the reward {_format_value(reward)} is not a number"
    if not (_is_number(terminated) and terminated in (0, 1)):
        return (
            f"terminated is {_format_value(terminated)}, not True or False; "
            f"the order is {ENTRY_FORMAT}"
        )
    if not is_hashable(target):
        return f"the next state {_format_value(target)} is not hashable, so it cannot name a state"
    return None


def _is_number(value: object) -> bool:
    try:
        struct.pack("d", value)
    except struct.error, TypeError, OverflowError:
        return False
    return True


def _format_value(value: object) -> str:
    return reprlib.repr(to_python_scalar(value))
