"""Variants: visits to a known state at which some variable of the env has another value."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Any

from gridworlds.table.probing.env_copy import EXTERNAL, EnvCopy
from gridworlds.table.probing.references import UNSET
from gridworlds.table.probing.snapshots import SnapshotStore, Variable
from gridworlds.tabulation.runner import Visit
from gridworlds.tabulation.states import HiddenVariable, compute_fingerprint, is_plain_class

MAX_QUEUE_LENGTH = 5_000
"""Each queued visit keeps a snapshot in memory."""
# A flag can be tested in every state, unlike a counter, so it gets several consecutive turns.
_MAX_FLAG_VALUES, _FLAG_TURNS = 2, 32
_MAX_PATH_LENGTH, _MAX_MEMBERS = 7, 64  # Deeper or larger containers count as one variable.

type Path = tuple[Variable, *tuple[str, ...]]
"""A variable, followed by the attribute names or dict keys that lead to one of its members."""
type Fingerprint = tuple[Path, int]
type _QueueItem = tuple[int, int, int, Visit, int]
"""The priority, the negated step count, the insertion order, the visit and its hash."""

_INITIAL_VALUE = 2**64
"""The hash of a variable that has its initial value, which a visit does not list."""
_ALL_VARIABLES: Path = ((0, ""),)
"""Stands for the combination of all variables that do not equal the step count."""


class VariableReader:
    """Hashes the variables of an active copy. With a `store`, it skips the unchanged ones.

    Attributes:
        item_count: The total length of the lists and other containers that were last hashed.
    """

    def __init__(self, copy: EnvCopy, store: SnapshotStore | None) -> None:
        self._copy, self._store, self.item_count = copy, store, 0
        self._constants = store.constants if store else {}
        self._initial_values = dict(copy.list_variables())
        self._initial_fingerprints = frozenset(self._hash_variables(self._initial_values))

    def read_fingerprints(self) -> frozenset[Fingerprint]:
        """Return the hashes that differ from those at the start of the search."""
        store, get_initial = self._store, self._initial_values.get
        if store is not None:
            store.detect_changes()
        variables = {
            variable: value
            for variable, value in self._copy.list_variables()
            if store is None
            or value is not get_initial(variable, UNSET)
            or variable in store.modified
        }
        return frozenset(self._hash_variables(variables)) - self._initial_fingerprints

    def build_hidden_variable(self, path: Path) -> HiddenVariable:
        """Return an accessor for `path`, which also works in the original env."""
        (index, name), *members = path
        label, copy = ".".join((name, *members)), self._copy
        if index != EXTERNAL:
            return HiddenVariable(index, (name, *members), label)
        reference = copy.external[name]
        for index, layer in enumerate(copy.layers):
            if layer is reference.holder:  # A slot.
                return HiddenVariable(index, (reference.name, *members), label)
        return HiddenVariable(reference, tuple(members), label)

    def _hash_variables(self, variables: dict[Variable, object]) -> Iterator[Fingerprint]:
        pending: list[tuple[Path, Any]] = [((key,), value) for key, value in variables.items()]
        self.item_count = 0
        visited = set(map(id, self._copy.layers))
        for path, value in pending:
            if type(value) is int:
                yield path, value
                continue
            members = value if type(value) is dict else None
            cls: type = type(value)
            if is_plain_class(cls):
                if id(value) in visited:
                    continue
                visited.add(id(value))
                members = vars(value)
            if (
                members
                and len(path) < _MAX_PATH_LENGTH
                and len(members) <= _MAX_MEMBERS
                and id(value) not in self._constants
                and all(type(name) is str for name in members)
            ):
                pending += [((*path, name), member) for name, member in members.items()]
            else:
                if type(value) in (list, dict, set, deque):
                    self.item_count += len(value)
                yield path, compute_fingerprint(value, self._constants)


class VariantQueue:
    """Selects the next variant to expand, in order to test whether its variables matter.

    Variables are served in round-robin order, so that a counter cannot starve a flag. Each has two
    queues. One prefers its newest value, which increments a counter repeatedly. The other prefers
    the least tested state, which propagates a value to every state.

    Attributes:
        has_skipped_counters: Whether `pop_visit` has discarded the variants of a step counter.
    """

    def __init__(self) -> None:
        self._first_fingerprints: dict[Hashable, frozenset[Fingerprint]] = {}
        self._queued: set[tuple[Hashable, Fingerprint]] = set()
        self._tested: set[tuple[Hashable, Fingerprint]] = set()
        self._seen_values: set[Fingerprint] = set()
        self._test_counts: Counter[tuple[Path, Hashable]] = Counter()
        self._queues: dict[tuple[Path, bool], list[_QueueItem]] = defaultdict(list)
        self._schedule: deque[tuple[Path, bool]] = deque()
        self._value_counts: Counter[Path] = Counter()
        self._order, self._turn_count = count(), 0
        self._non_counters: set[Path] = set()
        self.has_skipped_counters = False

    def is_new(self, visit: Visit) -> bool:
        """Return whether `visit` has a value that no queued visit to its state has."""
        return any(
            (visit.state, each) not in self._queued for each in self._list_differences(visit)
        )

    def add_visit(self, visit: Visit) -> None:
        """Queue `visit` for each new value. The first visit to a state is only recorded."""
        if visit.state not in self._first_fingerprints:
            self._first_fingerprints[visit.state] = _add_combination(visit)
        for fingerprint in self._list_differences(visit):
            if (visit.state, fingerprint) in self._queued:
                continue
            self._queued.add((visit.state, fingerprint))
            path, value = fingerprint
            if value != visit.step_count:
                self._non_counters.add(path)
            self._push_visit((path, False), self._test_counts[path, visit.state], visit, value)
            if fingerprint not in self._seen_values:
                self._seen_values.add(fingerprint)
                self._value_counts[path] += 1
                self._push_visit((path, True), 0, visit, value)

    def pop_visit(self, skips_counters: bool) -> Visit | None:
        """Return the next variant, or None if every value has been tested in its state.

        With `skips_counters`, variables that have always equaled the step count are not tested.
        """
        while self._schedule:
            path, prefers_newest = key = self._schedule.popleft()
            queue = self._queues[key]
            if skips_counters and path not in self._non_counters:
                self.has_skipped_counters, queue = True, []
            while queue:
                priority, _, _, visit, value = heapq.heappop(queue)
                if (visit.state, (path, value)) in self._tested:
                    continue
                if not prefers_newest and priority < self._test_counts[path, visit.state]:
                    self._push_visit(key, self._test_counts[path, visit.state], visit, value)
                    continue
                self._turn_count += 1
                is_flag = not prefers_newest and self._value_counts[path] <= _MAX_FLAG_VALUES
                if is_flag and self._turn_count % _FLAG_TURNS:
                    self._schedule.appendleft(key)
                else:
                    self._schedule.append(key)
                for fingerprint in self._list_differences(visit):
                    self._tested.add((visit.state, fingerprint))
                    self._test_counts[fingerprint[0], visit.state] += 1
                return visit
            del self._queues[key]
        return None

    def _list_differences(self, visit: Visit) -> list[Fingerprint]:
        first = self._first_fingerprints.get(visit.state)
        if first is None:
            return []
        current = _add_combination(visit)
        reverted = dict(first).keys() - dict(current).keys()
        return sorted([*(current - first), *((path, _INITIAL_VALUE) for path in reverted)])

    def _push_visit(self, key: tuple[Path, bool], priority: int, visit: Visit, value: int) -> None:
        if key not in self._queues:
            self._schedule.append(key)
        queue = self._queues[key]
        heapq.heappush(queue, (priority, -visit.step_count, next(self._order), visit, value))
        if len(queue) > 2 * MAX_QUEUE_LENGTH:
            queue[:] = heapq.nsmallest(MAX_QUEUE_LENGTH, queue)


def _add_combination(visit: Visit) -> frozenset[Fingerprint]:
    others = [(path, 2 * value) for path, value in visit.fingerprints if value != visit.step_count]
    return visit.fingerprints | {(_ALL_VARIABLES, hash(frozenset(others)))}
