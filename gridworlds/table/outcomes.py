"""Construction of a world from a function that lists the outcomes of a state and an action."""

import reprlib
import struct
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, filterfalse, islice
from typing import Any

import numpy as np

from gridworlds.table import options
from gridworlds.table.arrays import Table, check_size, compute_offsets
from gridworlds.table.building import with_entries, with_terminals
from gridworlds.table.checks import (
    ENTRY_FORMAT,
    NUMBER_TYPES,
    SUM_TOLERANCE,
    describe_vector_reward,
    is_hashable,
    is_vector,
    make_pair_error,
    to_python_scalar,
    validate_table,
)
from gridworlds.table.lazy import is_in_range
from gridworlds.table.progress import track_progress
from gridworlds.table.starts import Start
from gridworlds.table.state_size import LimitError, StateSizeMonitor
from gridworlds.table.world import MAX_STATES, World

# States and actions are the user's own types, which only the user's functions inspect.
type Outcomes = Callable[[Any, Any], Iterable[tuple[float, Hashable, float, bool]] | None]
type Actions = Iterable[Hashable] | Callable[[Any], Iterable[Hashable]]
type Goals = Iterable[Hashable] | Callable[[Any], bool]

DEFAULT_MAX_STATES = 1_000_000
"""The default of `max_states`. An unbounded model reaches it in seconds."""
MAX_ACTIONS = 1_000_000

# Packing an outcome converts it, and checks its types, in one call into C.
_pack, _OUTCOME_BYTES = struct.Struct("4d").pack, 32
# A generator may be infinite, as for a geometric distribution.
_MAX_OUTCOMES_PER_PAIR = 5_000_000


def build_world_from_function(
    outcomes: Outcomes,
    *,
    start: Start,
    actions: Actions,
    goal_states: Goals = (),
    gamma: float = 0.99,
    max_states: int = DEFAULT_MAX_STATES,
    states: Iterable[Hashable] | None = None,
) -> World:
    """Build the world of `gridworlds.from_function`, which documents the arguments.

    `states` fixes the order of the states that it lists, and includes them even if unreachable.
    """
    if not callable(outcomes):
        raise options.make_option_error("outcomes", "a function of a state and an action", outcomes)
    gamma = options.check_probability("gamma", gamma)
    max_states = options.check_integer("max_states", max_states, 1, MAX_STATES)
    probabilities = _read_start_probabilities(start, max_states)
    listed_states = [] if states is None else list(states)

    search = _Search(outcomes, actions, max_states)
    search.explore([*listed_states, *probabilities])
    order = list(range(len(search.states))) if listed_states else _compute_sort_order(search.states)
    table = with_terminals(search.build_table(order))

    state_indices = np.argsort(order)
    distribution = np.zeros(table.n_states)
    start_indices = state_indices[[search.state_indices[state] for state in probabilities]]
    distribution[start_indices] = list(probabilities.values())
    goals = sorted(state_indices[find_goal_indices(goal_states, search.state_indices)].tolist())
    return World(table, distribution / distribution.sum(), goal_states=goals, gamma=gamma)


def make_max_states_error(found: Sequence[Hashable], max_states: int, advice: str) -> ValueError:
    """Return the error for exceeding `max_states`, which shows the last states found."""
    last = ", ".join(f"{state!r:.200}" for state in found[-3:])
    return LimitError(
        f"There are more than max_states={max_states:,} states. The last found were {last}. "
        f"{advice}; or, if there really are so many, raise max_states."
    )


class _Search:
    """A breadth-first search. States are indexed as found, and outcomes are stored as bytes."""

    def __init__(self, outcomes: Outcomes, actions: Actions, max_states: int) -> None:
        self.outcomes, self.max_states = outcomes, max_states
        self.size_monitor = StateSizeMonitor(max_states)
        self.states: list[Hashable] = []
        self.state_indices: dict[Hashable, int] = {}
        self.queue: list[Hashable] = []
        """The states to expand. A state that is only entered with `terminated` is not one."""
        self.queued: dict[Hashable, int] = {}
        self.action_indices: dict[Hashable, int] = {}
        # An Enum is callable too, but it is a list of actions.
        self.get_actions = actions if callable(actions) and not np.iterable(actions) else None
        self.fixed_actions = [] if self.get_actions else self.register_actions(actions)
        self.expanded_actions: list[list[Hashable]] = []
        """The actions of each state in the queue."""
        self.end_offsets = [0]
        """The length of `packed` after each state and action."""
        self.packed = bytearray()

    def explore(self, starts: list[Hashable]) -> None:
        for state in dict.fromkeys(starts):
            self.add_state(state, enqueue=True)
        outcomes, packed, end_offsets = self.outcomes, self.packed, self.end_offsets
        actions, get_index, add_state = self.fixed_actions, self.queued.get, self.add_state
        for state in track_progress(self.queue, "from_function"):
            if self.get_actions:
                actions = self.register_actions(self.get_actions(state))
            self.expanded_actions.append(actions)
            for action in actions:
                pair_outcomes = outcomes(state, action)
                try:
                    pair_outcomes = islice(
                        () if pair_outcomes is None else pair_outcomes, _MAX_OUTCOMES_PER_PAIR
                    )
                except TypeError:
                    raise _make_outcome_error(state, action, pair_outcomes) from None
                for outcome in pair_outcomes:
                    try:
                        probability, target, reward, terminated = outcome
                        if (index := get_index(target)) is None:
                            index = add_state(target, not terminated) if probability else 0
                        packed += _pack(probability, index, reward, terminated)
                    except LimitError:
                        raise
                    except TypeError, ValueError, OverflowError, struct.error:
                        raise _make_outcome_error(state, action, outcome) from None
                if len(packed) - end_offsets[-1] >= _MAX_OUTCOMES_PER_PAIR * _OUTCOME_BYTES:
                    raise make_pair_error(
                        state, action, "its outcomes never end; lump the tail into a last one"
                    )
                end_offsets.append(len(packed))
            check_size(len(packed) // _OUTCOME_BYTES)
            check_size(len(self.states) * len(self.action_indices), "pairs of state and action")

    def add_state(self, state: Hashable, enqueue: bool) -> int:
        index = self.state_indices.setdefault(state, len(self.states))
        if index == len(self.states):
            self.states.append(state)
            if index == self.size_monitor.next_index:
                self.size_monitor.check_state(state)
            if index >= self.max_states:
                advice = "If the model is endless, bound what keeps growing"
                raise make_max_states_error(self.states, self.max_states, advice)
        if enqueue:
            self.queued[state] = index
            self.queue.append(state)
        return index

    def register_actions(self, actions: Any) -> list[Hashable]:
        """Return `actions` without duplicates, and assign an index to each new one."""
        expected = "a list of hashable actions, such as range(4), or a function that gives one"
        if isinstance(actions, str) and len(set(actions)) < len(actions):  # "NESW" is a list.
            raise options.make_option_error("actions", expected, actions)
        try:
            action_list = list(islice(actions, MAX_ACTIONS + 1))
            distinct = list(dict.fromkeys(action_list))
        except TypeError:
            raise options.make_option_error("actions", expected, actions) from None
        if len(action_list) > MAX_ACTIONS:
            raise options.make_option_error(
                "actions", f"at most {MAX_ACTIONS:,} actions per state", actions
            )
        if isinstance(actions, set | frozenset):  # The order of a set differs between processes.
            distinct.sort(key=repr)
            distinct = [distinct[i] for i in _compute_sort_order(distinct)]
        for action in filterfalse(self.action_indices.__contains__, distinct):
            self.action_indices[action] = len(self.action_indices)
        return distinct

    def get_pair_of_entry(self, entry: int) -> tuple[Hashable, Hashable]:
        """Return the state and the action that gave the outcome at index `entry`."""
        expanded_actions = zip(self.queue, self.expanded_actions, strict=False)
        pairs = ((state, action) for state, actions in expanded_actions for action in actions)
        return next(islice(pairs, bisect_right(self.end_offsets, entry * _OUTCOME_BYTES) - 1, None))

    def build_table(self, order: list[int]) -> Table:
        """Return the validated table, in which state i is the one found at index `order[i]`."""
        probability, target, reward, flags = np.frombuffer(self.packed).reshape(-1, 4).T
        end_offsets, terminated = np.array(self.end_offsets) // _OUTCOME_BYTES, flags != 0
        lengths = np.diff(end_offsets)
        if not len(flags):
            raise ValueError(f"No action has any outcome in the start state {self.states[0]!r}.")
        if (is_invalid_flag := flags != terminated).any():
            cause = f"terminated is not True or False; the order is {ENTRY_FORMAT}"
            raise make_pair_error(*self.get_pair_of_entry(int(is_invalid_flag.argmax())), cause)

        actions, state_indices = list(self.action_indices), np.argsort(order).astype(np.int32)
        action_order = (
            _compute_sort_order(actions) if self.get_actions else list(range(len(actions)))
        )
        check_size(n_pairs := len(order) * len(actions), "pairs of state and action")
        rows = state_indices[list(self.queued.values())].repeat(
            list(map(len, self.expanded_actions))
        )
        columns = map(self.action_indices.__getitem__, chain.from_iterable(self.expanded_actions))
        pairs = rows * np.int64(len(actions)) + np.argsort(action_order)[np.fromiter(columns, int)]
        counts, start_offsets = np.zeros((2, n_pairs), np.int32)
        counts[pairs], start_offsets[pairs] = lengths, end_offsets[:-1]
        offsets = compute_offsets(counts)
        entries = (start_offsets - offsets[:-1]).repeat(counts) + np.arange(len(flags))
        table = Table(
            bounds=offsets,
            probability=probability[entries],
            next_state=state_indices[target[entries].astype(np.intp)],
            reward=reward[entries],
            terminated=terminated[entries],
            states=_build_keys(self.states, order),
            actions=_build_keys(actions, action_order),
        )
        return _drop_zero_probabilities(validate_table(table))


def _drop_zero_probabilities(table: Table) -> Table:
    possible = table.probability > 0
    if possible.all():
        return table
    kept_before = np.concatenate([[0], possible.cumsum()])
    return with_entries(table, np.flatnonzero(possible), kept_before[table.offsets])


def _make_outcome_error(state: Hashable, action: Hashable, outcome: object) -> ValueError:
    if isinstance(outcome, tuple | list) and len(outcome) == 4 and is_vector(outcome[2]):
        return make_pair_error(state, action, describe_vector_reward(outcome[2]))
    cause = (
        f"an outcome must be {ENTRY_FORMAT}, with a hashable next state, "
        f"not {reprlib.repr(outcome)}"
    )
    return make_pair_error(state, action, cause)


def _compute_sort_order(names: Sequence[Any]) -> list[int]:
    """Return the indices of numbers ascending, then tuples ascending, then the rest."""
    order = []
    for kind in (NUMBER_TYPES, tuple):
        indices = [index for index, name in enumerate(names) if isinstance(name, kind)]
        with suppress(TypeError):
            indices = sorted(indices, key=names.__getitem__)
        order += indices
    if len(order) < len(names):
        order += sorted(set(range(len(names))).difference(order))
    return order


def _build_keys(found: Sequence[Hashable], order: list[int]) -> Sequence[Hashable]:
    names = tuple(map(found.__getitem__, order))
    if isinstance(names[0], tuple):
        return names
    names = tuple(map(to_python_scalar, names))
    is_index_range = set(map(type, names)) == {int} and names == tuple(range(len(names)))
    return range(len(names)) if is_index_range else names


def _read_start_probabilities(start: Start, max_states: int) -> dict[Hashable, float]:
    if isinstance(start, range) and start[max_states:]:
        raise ValueError(
            f"start={start} has more than max_states={max_states:,} states. Pass fewer start "
            "states, or raise max_states."
        )
    expected = "a hashable state, a list of states, or a dict of states' probabilities"
    if isinstance(start, Mapping) and not is_hashable(start):  # A frozendict is a state.
        probabilities = {
            s: options.check_probability("Each value of start", p) for s, p in start.items()
        }
        if abs(sum(probabilities.values()) - 1) > SUM_TOLERANCE:
            raise ValueError(
                f"The probabilities of start sum to {sum(probabilities.values()):.9g}, not 1."
            )
        return {state: probability for state, probability in probabilities.items() if probability}
    states = list(start) if isinstance(start, list | set | range) else [start]
    try:
        probabilities = dict.fromkeys(states, 1.0)
    except TypeError:
        raise options.make_option_error("start", expected, start) from None
    if not 0 < len(probabilities) == len(states):
        raise options.make_option_error("start", expected, start)
    return probabilities


def find_goal_indices(goal_states: object, state_indices: Mapping[Hashable, int]) -> list[int]:
    """Return the indices of the reachable goals, given one state, several or a predicate."""
    with suppress(KeyError, TypeError):
        if not isinstance(goal_states, tuple) or goal_states:
            return [state_indices[goal_states]]
    if callable(goal_states):
        return [index for state, index in state_indices.items() if goal_states(state)]
    if goal_states is None:
        return []
    goal_labels = (
        [goal_states]
        if isinstance(goal_states, str) or not np.iterable(goal_states)
        else goal_states
        if isinstance(goal_states, range)
        else list(goal_states)
    )
    candidates = goal_labels
    if isinstance(goal_labels, range):  # It may be too long to iterate over.
        candidates = [state for state in state_indices if is_in_range(state, goal_labels)]
    goals = {
        state_indices[goal]
        for goal in candidates
        if isinstance(goal, Hashable) and goal in state_indices
    }
    if goal_labels and not goals:
        raise ValueError(f"goal_states names no reachable state: {reprlib.repr(goal_states)}.")
    return list(goals)
