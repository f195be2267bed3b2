"""An MDP as a list of transitions: rows of state, action, next state, probability and reward."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridworlds.table.arrays import Table, compute_offsets, convert_memory_error
from gridworlds.table.checks import NEGATIVE_ROUNDING, SUM_TOLERANCE, validate_table
from gridworlds.table.names import Names
from gridworlds.table.starts import Start, States, read_goals, read_start
from gridworlds.table.terminals import compute_source_states, find_entered_states
from gridworlds.table.transition_list.columns import Columns
from gridworlds.table.transition_list.header import ColumnNames
from gridworlds.table.transition_list.sources import TransitionSource, read_columns
from gridworlds.table.world import World

_SPARSE_PAIR_RATIO = 4
"""If S × A is this many times the number of listed pairs, the table stores only those."""


def read_transition_list(
    source: TransitionSource,
    column_names: ColumnNames | None = None,
    start: Start | None = None,
    goal_states: States | None = None,
    terminal_states: States | None = None,
) -> World:
    """Build a model from rows. `agents.MDP.from_transitions` documents the arguments."""
    with convert_memory_error():
        columns = read_columns(source, column_names)
        if not len(columns):
            raise ValueError("source has a header but no transitions.")
        states, (state, next_state) = _index_labels(columns, "state", "next_state")
        actions, (action,) = _index_labels(columns, "action")
        probability, reward = _read_numbers(columns)
        terminated = columns.read_flags("terminated")

        names = Names(states)
        goals = None if goal_states is None else read_goals(goal_states, names, "goal_states")
        has_rows, is_terminal = np.zeros((2, len(states)), bool)
        has_rows[state] = True
        if terminal_states is not None:
            is_terminal[read_goals(terminal_states, names, "terminal_states")] = True
        if goals is not None:
            is_terminal[goals] |= ~has_rows[goals]
        terminated |= is_terminal[next_state]

        pair = state.astype(np.int64) * len(actions) + action
        order = pair.argsort(kind="stable")
        pairs, counts = np.unique_counts(pair.take(order))
        offsets = compute_offsets(counts)
        _check_sums(columns, probability.take(order), offsets, order)
        _check_next_states(columns, ~has_rows[next_state] & ~terminated, next_state, states)
        table = Table(
            offsets,
            probability.take(order),
            next_state.take(order),
            reward.take(order),
            terminated.take(order),
            states,
            actions,
            pairs,
        )
        if len(states) * len(actions) <= _SPARSE_PAIR_RATIO * len(pairs):
            table = replace(table, bounds=table.offsets, pairs=None)
    return World(
        validate_table(table),
        start=None if start is None else read_start(start, names, prefer_states=True),
        goal_states=goals,
    )


def list_transitions(world: World) -> dict[str, Any]:
    """Return the columns of the transition list of `world`, by name."""
    table = world.table
    pairs = np.arange(len(table.bounds) - 1) if table.pairs is None else table.pairs
    action = (pairs % table.n_actions).repeat(np.diff(table.bounds))
    has_no_action = table.entry_counts == 0
    terminated = table.terminated | has_no_action[table.next_state]
    arrays: list[Any] = [compute_source_states(table), action, table.next_state]
    arrays += [table.probability, table.reward, terminated]
    if has_no_action.any() and len(
        isolated := np.flatnonzero(has_no_action & ~find_entered_states(table))
    ):
        # No row mentions these states, so each gets a terminated self-loop.
        indices = table.state_offsets[isolated]
        values: list[Any] = [isolated, 0, isolated, 1, 0, True]
        arrays = [np.insert(a, indices, value) for a, value in zip(arrays, values, strict=True)]
    states, actions = _list_labels(world.named_states), _list_labels(world.named_actions)
    return {
        "state": states.take(arrays[0]),
        "action": actions.take(arrays[1]),
        "next_state": states.take(arrays[2]),
        "probability": arrays[3].copy(),
        "reward": arrays[4].copy(),
        "terminated": arrays[5],
    }


def _list_labels(names: Names) -> NDArray[Any]:
    """Return the labels as an array, or the keys if the labels are not unique."""
    labels = names.labels
    if isinstance(labels, range):
        return np.arange(labels.start, labels.stop, labels.step)
    return np.fromiter(labels if len(set(labels)) == len(labels) else names.keys, object)


def _index_labels(
    columns: Columns, *names: str
) -> tuple[Sequence[Hashable], list[NDArray[np.int32]]]:
    """Return the labels of these columns, and for each column the index of each row's label."""
    labelled = [columns.read_labels(name) for name in names]
    keys = _order_keys(chain.from_iterable(labels for labels, _ in labelled))
    index_of = {key: index for index, key in enumerate(keys)}
    return keys, [
        np.array([index_of[label] for label in labels], np.int32).take(codes)
        for labels, codes in labelled
    ]


def _order_keys(labels: Iterable[Hashable]) -> Sequence[Hashable]:
    """Return a range if the labels are 0…n−1, and else the labels in order of appearance."""
    distinct = dict.fromkeys(labels)
    indices = range(len(distinct))
    is_range = all(map(distinct.__contains__, indices)) and bool not in map(type, distinct)
    return indices if is_range else tuple(distinct)


def _read_numbers(columns: Columns) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the validated probabilities and rewards."""
    probability, reward = columns.read_numbers("probability"), columns.read_numbers("reward")
    is_valid = (probability >= -NEGATIVE_ROUNDING) & (probability <= 1 + SUM_TOLERANCE)
    if not is_valid.all():
        row = is_valid.argmin()
        raise columns.build_error(row, f"the probability {probability[row]:g} is not from 0 to 1")
    if not (is_valid := np.isfinite(reward)).all():
        row = is_valid.argmin()
        cause = f"the reward {reward[row]} is not finite; to forbid an action, remove its rows"
        raise columns.build_error(row, cause)
    return probability.clip(0), 0.0 - reward if columns.header.is_reward_negated else reward


def _check_sums(
    columns: Columns,
    sorted_probability: NDArray[np.float64],
    offsets: NDArray[np.int32],
    order: NDArray[np.intp],
) -> None:
    totals = np.add.reduceat(sorted_probability, offsets[:-1])
    (invalid,) = (np.abs(totals - 1) > SUM_TOLERANCE * (1 + 1e-6)).nonzero()
    if len(invalid):
        pair = invalid[order[offsets[invalid]].argmin()]
        cause = f"the probabilities sum to {totals[pair]:.9g}, not 1"
        if abs(totals[pair] - 1) < 0.02:
            cause += "; write more digits, or fractions such as 1/3"
        raise columns.build_error(order[offsets[pair]], cause)


def _check_next_states(
    columns: Columns,
    is_unknown: NDArray[np.bool_],
    next_state: NDArray[np.int32],
    states: Sequence[Hashable],
) -> None:
    """Raise if an episode continues in a state that has no rows, which may be a misspelling."""
    if is_unknown.any():
        row = is_unknown.argmax()
        unknown = [states[index] for index in np.unique(next_state[is_unknown])[:20]]
        raise columns.build_error(
            row,
            f"the next state {states[next_state[row]]!r} has no rows. Check its spelling. If "
            f"episodes end there, pass terminal_states={unknown!r} or add a terminated column",
        )
