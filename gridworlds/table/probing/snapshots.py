"""Save and restore an object graph in place, at a cost proportional to what changes.

A baseline holds the contents of every mutable object that is reachable from the variables. A
snapshot holds only the objects that have differed from its baseline, and those created since. Other
objects are compared with the baseline by identity, in one pass that runs in C. A variable too large
for that pass is assumed to be constant, and is compared only by `verify_constants`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, compress, islice
from operator import is_not
from typing import Any, NamedTuple

from gridworlds.table.probing.copier import is_immutable
from gridworlds.table.probing.nodes import Node, inspect_value

MAX_COMPARED_MEMBERS = 2_000
"""A variable with more members than this, at any depth, is assumed to be constant."""
_BYTES_PER_MEMBER = 128  # Comparing this many bytes of an array costs as much as one member.
_MAX_FIELDS = 100
_MAX_NEW_NODES = 32  # With more, a new baseline is faster than rewriting them in each restore.
_MAX_LONG_LIVED_NODES = 6

type Variable = tuple[int, str]
"""The index of a namespace, such as a layer of an env, and a name in it."""
type Record = tuple[Node, Any]
"""A node and its contents."""


class ConstantChangedError(Exception):
    """Variables that were assumed to be constant have changed, so the snapshots are invalid."""

    def __init__(self, variables: Collection[Variable]) -> None:
        super().__init__(variables)
        self.variables = variables


class _NodeGroup:
    """Nodes with their expected contents."""

    def __init__(self, contents: dict[Node, Any]) -> None:
        self.contents = contents
        self._views = [view for node in contents for view in node.views]
        self._binary = [(node, data) for node, data in contents.items() if not node.views]
        self._members = [
            *chain.from_iterable(data for node, data in contents.items() if node.views)
        ]
        self._lengths = list(map(len, self._views))

    def find_changed(self) -> list[Node]:
        """Return the nodes whose contents differ from the expected contents."""
        if list(map(len, self._views)) == self._lengths and not any(
            map(is_not, chain.from_iterable(self._views), self._members, strict=True)
        ):
            return [node for node, data in self._binary if node.read_contents() != data]
        return [node for node, data in self.contents.items() if _has_changed(node, data)]


def _has_changed(node: Node, expected: Any) -> bool:
    current = node.read_contents()
    if not node.views:
        return current != expected
    return len(current) != len(expected) or any(map(is_not, current, expected, strict=True))


class _Baseline:
    def __init__(
        self, contents: dict[Node, Any], owners: dict[Node, Variable], objects: dict[int, object]
    ) -> None:
        self.owners, self.objects = owners, objects
        self.stable = _NodeGroup(contents)
        self.volatile: dict[Node, Any] = {}


class Snapshot(NamedTuple):
    """The contents of the object graph at one time. `size` estimates the cost of a restore."""

    baseline: _Baseline
    contents: dict[Node, Any]
    size: int


class SnapshotStore:
    """Saves and restores all that is reachable from some namespaces.

    Args:
        namespaces: The nodes that hold the variables.
        list_variables: Yields each variable with its current value.
        excluded: Objects that are not traversed.
        mutable: Variables that are never assumed to be constant.

    Attributes:
        modified: The variables whose value was seen to be modified in place.
        constants: The objects that are assumed to be constant, by id.
    """

    def __init__(
        self,
        namespaces: Collection[Node],
        list_variables: Callable[[], Iterable[tuple[Variable, object]]],
        excluded: Iterable[object],
        mutable: Collection[Variable],
    ) -> None:
        self._namespaces, self._list_variables, self._mutable = namespaces, list_variables, mutable
        self._excluded = {id(value): value for value in excluded}
        self.modified: set[Variable] = set()
        self.constants: dict[int, object] = {}
        self._constant_groups: list[tuple[Variable, _NodeGroup]] = []
        self._baseline = self._build_baseline()

    def save_snapshot(self, is_long_lived: bool = False) -> Snapshot:
        """Return a snapshot of the current contents.

        Args:
            is_long_lived: Whether most later snapshots will hold the objects that are new now,
                as after `reset`. They then join the baseline. Default False.

        Raises:
            RestoreError: An object cannot be read, such as a Python generator.
        """
        baseline = self._baseline
        self.detect_changes()
        contents, new_values = {}, list[object]()
        for node, original in baseline.volatile.items():
            contents[node] = current = node.read_contents()
            if node.views:
                new_values += compress(current, map(is_not, current, original, strict=False))
                new_values += current[len(original) :]
        if len(new_values) <= MAX_COMPARED_MEMBERS:
            limit = _MAX_LONG_LIVED_NODES if is_long_lived else _MAX_NEW_NODES
            new_records = dict(islice(self._traverse(new_values, {}, baseline.objects), limit + 1))
            if len(new_records) <= limit:
                return Snapshot(baseline, contents | new_records, len(new_records))
        self._baseline = self._build_baseline()
        return Snapshot(self._baseline, {}, len(self._baseline.objects))

    def restore_snapshot(self, snapshot: Snapshot) -> None:
        """Overwrite every object with its contents in `snapshot`.

        Raises:
            RestoreError: An object of an extension type has changed.
        """
        self._baseline = snapshot.baseline
        self.detect_changes()
        for node, contents in (snapshot.baseline.volatile | snapshot.contents).items():
            node.write_contents(contents)

    def detect_changes(self) -> None:
        """Update `modified`."""
        baseline = self._baseline
        if not (changed := baseline.stable.find_changed()):
            return
        stable = baseline.stable
        for node in changed:
            baseline.volatile[node] = stable.contents.pop(node)
            self.modified.add(baseline.owners[node])
        baseline.stable = _NodeGroup(stable.contents)

    def verify_constants(self) -> None:
        """Raise `ConstantChangedError` if a variable that is assumed constant has changed."""
        changed = {variable for variable, group in self._constant_groups if group.find_changed()}
        if changed:
            raise ConstantChangedError(changed)

    def _build_baseline(self) -> _Baseline:
        contents: dict[Node, Any] = {}
        owners: dict[Node, Variable] = {}
        objects: dict[int, object] = {}
        pending = [item for item in self._list_variables() if not is_immutable(item[1])]
        for variable, value in pending:
            visited: dict[int, object] = {}
            records = dict(self._traverse([value], visited, objects))
            if sum(map(_count_members, records.items())) > MAX_COMPARED_MEMBERS:
                node, members = inspect_value(value)
                if _is_record(node) if node else type(value) is not tuple:
                    # An object's large attribute may be constant while its others change.
                    records = {} if node is None else {node: node.read_contents()}
                    pending += [(variable, each) for each in chain(members, *records.values())]
                    visited = {id(value): value}
                elif variable not in self._mutable:
                    # The outermost list is still compared, because a log grows there.
                    first = next(iter(records))
                    kept = {first: records.pop(first)} if type(value) is list else {}
                    self._constant_groups.append((variable, _NodeGroup(records)))
                    outermost = {id(value): visited.pop(id(value))} if kept else {}
                    self.constants |= visited
                    records, visited = kept, outermost
            contents |= records
            owners |= dict.fromkeys(records, variable)
            objects |= visited
        baseline = _Baseline(contents, owners, objects)
        baseline.volatile = {node: node.read_contents() for node in self._namespaces}
        return baseline

    def _traverse(
        self, values: list[object], visited: dict[int, object], known: Collection[int]
    ) -> Iterator[Record]:
        return traverse_graph(values, visited, known, self.constants, self._excluded)


def traverse_graph(
    values: list[object], visited: dict[int, object], *skipped: Collection[int]
) -> Iterator[Record]:
    """Yield the nodes that are reachable from `values`, and add every object to `visited`.

    Objects whose id is in `visited` or in one of `skipped` are not entered.
    """
    while values:
        value = values.pop()
        if is_immutable(value) or (key := id(value)) in visited:
            continue
        for ids in skipped:
            if key in ids:
                break
        else:
            visited[key] = value
            node, members = inspect_value(value)
            values += members
            if node is not None:
                yield node, (contents := node.read_contents())
                if node.views:
                    values += contents


def _is_record(node: Node) -> bool:
    target = node.target
    return type(target) is dict and len(target) <= _MAX_FIELDS and set(map(type, target)) == {str}


def _count_members(record: Record) -> int:
    node, contents = record
    return 1 + (len(contents) if node.views else len(contents) // _BYTES_PER_MEMBER)
