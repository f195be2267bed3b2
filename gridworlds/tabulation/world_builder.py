"""Turn a transition log into a `World`, with the numbers, variables and layout of the real env."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gridworlds.table.arrays import Table, compute_offsets
from gridworlds.table.checks import NUMBER_TYPES, validate_table
from gridworlds.table.keys import make_key
from gridworlds.table.layout import GraphLayout, read_layout
from gridworlds.table.names import SparseLabels
from gridworlds.table.outcomes import Goals, find_goal_indices
from gridworlds.table.types import Env
from gridworlds.table.variables import Variables, read_variables
from gridworlds.table.world import World
from gridworlds.table.wrappers.layers import WrapperEffect, classify_wrapper, list_layers
from gridworlds.table.wrappers.model_layer import read_goal_states
from gridworlds.table.wrappers.spaces import get_discrete_range, get_space, is_discrete
from gridworlds.tabulation.actions import ActionSet
from gridworlds.tabulation.states import StateReader
from gridworlds.tabulation.transition_log import TransitionLog

MAX_PADDED_PAIRS = 2_000_000
"""Unreachable observations are kept as terminal states up to this many state-action pairs."""


def build_world(
    env: Env, log: TransitionLog, reader: StateReader, actions: ActionSet, goal_states: Goals
) -> tuple[World, dict[Hashable, int]]:
    """Return the model of `env`, and the index of each reachable state."""
    states = _list_reachable_states(log)
    keys, labels, indices = _number_states(env, log, reader, states, len(actions))
    table = _build_table(log, indices, keys, actions.table_keys)
    start = np.zeros(len(keys))
    start[[indices[state] for state in log.start]] = list(log.start.values())
    world = World(
        table,
        start / start.sum(),
        goal_states=_find_goals(goal_states, reader, indices),
        state_names=None if labels is keys else labels,
        action_names=None if actions.names is actions.table_keys else actions.names,
        observation_keys=_list_observation_keys(log, indices, len(keys)),
        gap_states=tuple(sorted(set(range(len(keys))) - set(indices.values()))),
    )
    world = _copy_base_layout(env, log, reader, world, indices)
    if world.variables is None:
        world = replace(world, variables=_build_variables(log, labels, indices))
    return world, indices


def _list_reachable_states(log: TransitionLog) -> list[Hashable]:
    """Return the states in the order of discovery, with those that have rows first."""
    outcomes = (x for rows in log.rows.values() for row in rows.values() for x in row.probabilities)
    return list(dict.fromkeys([*log.rows, *(outcome.state for outcome in outcomes)]))


def _sort_states(states: Sequence[Any]) -> list[Hashable]:
    """Order numbers ascending, then tuples ascending, and then other states as they were found."""
    numbers = [state for state in states if isinstance(state, NUMBER_TYPES)]
    tuples = [state for state in states if isinstance(state, tuple)]
    with suppress(TypeError):
        tuples = sorted(tuples)
    return list(dict.fromkeys([*sorted(numbers), *tuples, *states]))


def _number_states(
    env: Env, log: TransitionLog, reader: StateReader, states: list[Hashable], action_count: int
) -> tuple[range, Sequence[Hashable], dict[Hashable, int]]:
    """Return the table's keys, their labels and the index of each state.

    An integer state is its own number. Otherwise, an integer observation is the number of the
    first state that shows it, and the remaining states follow the last observation.
    """
    has_integer_states = all(type(state) is int for state in states)
    numbers: list[Any] = states
    if not has_integer_states:
        numbers = [_read_integer(log.observations[state]) for state in states]
    span = None
    if has_integer_states or not (None in numbers or log.ambiguous_state):
        is_observed = reader.function is None or not has_integer_states
        span = _find_span(numbers, get_space(env, "observation") if is_observed else None)
    if span is None or len(span) > max(MAX_PADDED_PAIRS // action_count, 4 * len(states)):
        ordered = _sort_states(states)
        labels = SparseLabels(ordered) if has_integer_states else tuple(ordered)
        return range(len(ordered)), labels, {state: index for index, state in enumerate(ordered)}
    if has_integer_states:
        return span, span, {state: span.index(state) for state in numbers}

    first_states: dict[int, Hashable] = {}
    for number, state in zip(numbers, states, strict=True):
        first_states.setdefault(number, state)
    numbered = set(first_states.values())
    slots = [first_states.get(number, f"unreachable {number}") for number in span]
    slots += _sort_states([state for state in states if state not in numbered])
    positions = {state: index for index, state in enumerate(slots)}
    keys = range(span.start, span.start + len(slots))
    return keys, tuple(slots), {state: positions[state] for state in states}


def _read_integer(observation: Any) -> int | None:
    is_integer = isinstance(observation, int | np.integer) and not isinstance(observation, bool)
    return int(observation) if is_integer else None


def _find_span(numbers: Sequence[int], space: object) -> range:
    """Return the range of a `Discrete` space that contains `numbers`, or else their own range."""
    low, high = min(numbers), max(numbers)
    if is_discrete(space) and low in (span := get_discrete_range(space)) and high in span:
        return span if len(span) <= MAX_PADDED_PAIRS // 10 else range(span.start, high + 1)
    return range(low, high + 1)


def _build_table(
    log: TransitionLog, indices: dict[Hashable, int], keys: range, action_keys: range
) -> Table:
    """A state without rows is terminal: it is unreachable, or reached only as an episode ends."""
    rows_by_index = {indices[state]: rows for state, rows in log.rows.items()}
    entries: list[tuple[float, int, float, bool]] = []
    counts = np.zeros((len(keys), len(action_keys)), np.int32)
    for index in range(len(keys)):
        if (rows := rows_by_index.get(index)) is None:
            entries += [(1.0, index, 0.0, True)] * len(action_keys)
            counts[index] = 1
            continue
        for action in sorted(rows):
            probabilities = rows[action].probabilities
            counts[index, action] = len(probabilities)
            entries += [
                (min(probability, 1.0), indices[state], reward, terminated)
                for (state, reward, terminated), probability in probabilities.items()
            ]
    columns = np.array(entries).T
    table = Table(
        compute_offsets(counts.ravel()),
        columns[0].copy(),
        columns[1].astype(np.int32),
        columns[2].copy(),
        columns[3].astype(bool),
        keys,
        action_keys,
    )
    return validate_table(table)


def _find_goals(goal_states: Goals, reader: StateReader, indices: dict[Hashable, int]) -> list[int]:
    """`goal_states` refers to the states without the hidden variables that were added."""
    groups = defaultdict(list)
    for state, index in indices.items():
        groups[reader.strip_hidden(state)].append(index)
    members = list(groups.values())
    goals = find_goal_indices(goal_states, {state: number for number, state in enumerate(groups)})
    return sorted(index for goal in goals for index in members[goal])


def _list_observation_keys(
    log: TransitionLog, indices: dict[Hashable, int], state_count: int
) -> tuple[Hashable, ...] | None:
    keys: list[Hashable] = [None] * state_count
    if log.ambiguous_state:
        return tuple(keys)
    try:
        for state in log.rows:
            keys[indices[state]] = make_key(log.observations[state])
    except ValueError:  # The observations compare by identity.
        return None
    return tuple(keys)


def _copy_base_layout(
    env: Env, log: TransitionLog, reader: StateReader, world: World, indices: dict[Hashable, int]
) -> World:
    """Use the map, variables and goals of the base env, if the observations are its states."""
    *wrappers, base_env = list_layers(env)
    space = get_space(base_env, "observation")
    if reader.function is not None or not is_discrete(space):
        return world
    numbers = {index: _read_integer(log.observations[state]) for state, index in indices.items()}
    for state, index in indices.items():
        base_state = log.base_attributes[state][0]
        if numbers[index] not in range(space.n) or base_state not in (numbers[index], None):
            return world
    table, base_states = world.table, range(space.n)
    if table.states[: space.n] != base_states or get_space(env, "observation") != space:
        return world
    base_indices: list[Any] = [numbers.get(index, index) for index in range(table.n_states)]
    base_table = replace(table, states=base_states)
    if not world.goal_states and (goals := read_goal_states(base_env, base_table)) is not None:
        world = replace(world, goal_states=np.flatnonzero(np.isin(base_indices, goals)).tolist())
    variables = read_variables(base_env, base_states)
    if reader.hidden:
        return replace(world, variables=variables and _add_hidden(variables, world, base_indices))
    has_same_actions = get_space(env, "action") == get_space(base_env, "action") and not any(
        classify_wrapper(wrapper) is WrapperEffect.ACTIONS for wrapper in wrappers
    )
    layout = read_layout(base_env, table) if has_same_actions else GraphLayout()
    return replace(world, variables=variables, layout=layout)


def _add_hidden(variables: Variables, world: World, base_indices: Sequence[Any]) -> Variables:
    """Return the base env's `variables`, followed by the hidden variables in the state labels."""
    labels = world.named_states.labels
    has_fields = np.array([isinstance(label, tuple) for label in labels])
    records: list[Any] = [label for label in labels if isinstance(label, tuple)]
    levels = dict(zip(variables.names, variables.levels, strict=True))
    columns = [*variables.get_positions()[base_indices][has_fields].T]
    for field, name in list(enumerate(records[0]._fields))[1:]:
        values = list(dict.fromkeys(record[field] for record in records))
        with suppress(TypeError):
            values = sorted(values, key=lambda value: (value is not None, value))
        levels[name + "'" * (name in levels)] = tuple(values)
        positions = {value: position for position, value in enumerate(values)}
        columns.append(np.array([positions[record[field]] for record in records]))
    all_positions = np.full((len(labels), len(columns)), -1)
    all_positions[has_fields] = np.transpose(columns)
    return Variables(levels, all_positions)


def _build_variables(
    log: TransitionLog, labels: Sequence[Hashable], indices: dict[Hashable, int]
) -> Variables | None:
    """Return the fields of the states. Two that hold Minigrid's `agent_pos` are named x and y."""
    reachable = sorted(indices, key=indices.__getitem__)
    variables = read_variables(None, tuple(reachable))
    if variables is None:
        return None
    names, positions = list(variables.names), variables.get_positions()
    agent_positions: list[Any] = [log.base_attributes[state][1] for state in reachable]
    if all(isinstance(each, tuple) and len(each) == 2 for each in agent_positions):
        for coordinate, name in enumerate("xy"):
            expected = [position[coordinate] for position in agent_positions]
            for axis, levels in enumerate(variables.levels):
                is_unnamed = names[axis].endswith("]") and name not in names
                if is_unnamed and [levels[level] for level in positions[:, axis]] == expected:
                    names[axis] = name
    all_positions = np.full((len(labels), len(names)), -1)
    all_positions[[indices[state] for state in reachable]] = positions
    return Variables(dict(zip(names, variables.levels, strict=True)), all_positions)
