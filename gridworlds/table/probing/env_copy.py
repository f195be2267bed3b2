"""A copy of an env that can be run without changing the original."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from operator import is_
from types import BuiltinMethodType, MethodType
from typing import Any

import gymnasium as gym

from gridworlds.table.probing.copier import Copier, is_immutable, is_shared
from gridworlds.table.probing.nodes import (
    GENERATOR_TYPES,
    DictNode,
    Node,
    ReferenceNode,
    inspect_value,
)
from gridworlds.table.probing.read_only import is_read_only
from gridworlds.table.probing.references import Reference, ReferenceFinder, list_slots
from gridworlds.table.probing.snapshots import SnapshotStore, Variable
from gridworlds.table.probing.write_guard import guard_writes
from gridworlds.table.types import Env
from gridworlds.table.wrappers.layers import get_package_name, list_layers

EXTERNAL = -1
"""The namespace index of globals, closure variables, class attributes and slots."""
# External variables are process-wide, so one thread at a time may substitute them.
_EXTERNAL_LOCK = threading.RLock()


class EnvCopy:
    """A deep copy of an env, with its own values for the external variables that its code uses.

    External variables are globals, closure variables, class attributes and default arguments.
    Classes and functions are shared with the original, so `activate` substitutes the copied values
    for the duration of a `with` block. Run the copy only inside that block. Globals and closure
    variables that the code only reads are shared, and are never substituted or restored.

    The copy has no passive wrappers and opens no window. An object that cannot be copied is
    replaced by a placeholder that raises `UncopyableError` when it is used.

    Args:
        env: Any env or wrapper.
        *companions: Other objects to copy with it, such as a function that refers to the env.
        share_native: Whether to share uncopyable objects with the original. Default False.

    Attributes:
        env: The copy.
        companions: The copies of `companions`.
        layers: The layers of the copy, outermost first.
        external: The external variables by a unique label.
    """

    def __init__(self, env: Env, *companions: object, share_native: bool = False) -> None:
        finder = ReferenceFinder(
            {get_package_name(type(layer).__module__) for layer in list_layers(env)}
        )
        pending: deque[Reference] = deque()
        copier = Copier(lambda code: pending.extend(finder.find_references(code)), share_native)
        self._references: list[Reference] = []
        self._values: list[object] = []
        self._is_active = False
        with _EXTERNAL_LOCK:
            self.env: Env = copier.copy_value(env)
            self.companions: list[Any] = [copier.copy_value(each) for each in companions]
            # A variable that appears read-only is checked again after all code has been found.
            candidates: list[Reference] = []
            while pending:
                reference = pending.popleft()
                if is_read_only(reference, ()):
                    candidates.append(reference)
                else:
                    self._references.append(reference)
                    self._values.append(copier.copy_value(reference.get_value()))
            written = [each for each in candidates if not is_read_only(each, finder.codes)]
            for reference in dict.fromkeys([*written, *candidates]):
                value = reference.get_value()
                if reference in written or copier.has_copy(value):
                    self._references.append(reference)
                    self._values.append(copier.copy_value(value))
        self.layers = list_layers(self.env)
        classes: list[Any] = list(map(type, self.layers))
        slots = [
            Reference(layer, name)
            for layer, cls in zip(self.layers, classes, strict=True)
            for name in list_slots(cls)
        ]
        self.external: dict[str, Reference] = {}
        for reference in (*self._references, *slots):
            label = reference.label
            while label in self.external:
                label += "'"
            self.external[label] = reference
        self._namespaces = [getattr(layer, "__dict__", {}) for layer in self.layers]

    @contextmanager
    def activate(self) -> Iterator[Env]:
        """Substitute the external variables and guard files until the block ends.

        Blocks may be nested and repeated. The copy keeps its state between them.

        Yields:
            The copy of the env.
        """
        with _EXTERNAL_LOCK, guard_writes():
            if self._is_active:
                yield self.env
                return
            originals = [reference.get_value() for reference in self._references]
            try:
                self._is_active = True
                self._assign_external(self._values)
                yield self.env
            finally:
                self._values = [reference.get_value() for reference in self._references]
                self._assign_external(originals)
                self._is_active = False

    def _assign_external(self, values: list[object]) -> None:
        for reference, value in zip(self._references, values, strict=True):
            reference.set_value(value)

    def list_variables(self) -> Iterator[tuple[Variable, object]]:
        """Yield each attribute of each layer, and each external variable, with its value."""
        for index, namespace in enumerate(self._namespaces):
            for name, value in namespace.items():
                yield (index, name), value
        for label, reference in self.external.items():
            yield (EXTERNAL, label), reference.get_value()

    def create_snapshot_store(self, mutable: Collection[Variable] = ()) -> SnapshotStore:
        """Return a store that saves and restores the active copy, except its generators.

        Args:
            mutable: Large variables that must not be assumed to be constant.
        """
        excluded = [*self.layers, *self._namespaces]
        return SnapshotStore(self._build_root_nodes(), self.list_variables, excluded, mutable)

    def replace_generators(
        self, replace: Callable[[Any], object], skipped: Collection[int] = ()
    ) -> None:
        """Replace each random generator that the active copy holds by `replace(generator)`.

        This includes bound methods such as `rng.random`, and the generator that an env or a space
        would create on first use. `replace` is called once for each generator.

        Args:
            replace: Returns the substitute, or its argument to keep that generator.
            skipped: The ids of objects that are not searched.
        """
        results: dict[int, tuple[object, object]] = {}

        def substitute(value: Any) -> object:
            if isinstance(value, MethodType | BuiltinMethodType) and not is_shared(value):
                owner = substitute(value.__self__)
                return value if owner is value.__self__ else getattr(owner, value.__name__)
            if type(value) is tuple and not is_immutable(value):
                members = tuple(map(substitute, value))
                return value if _are_identical(members, value) else members
            if not isinstance(value, GENERATOR_TYPES):
                return value
            if id(value) not in results:
                results[id(value)] = value, replace(value)
            return results[id(value)][1]

        external = ReferenceNode(list(self.external.values()))
        roots = [*self.layers, *self.companions, *external.read_contents()]
        for node in (external, *_list_container_nodes(roots, skipped)):
            contents = node.read_contents()
            if not _are_identical(replaced := list(map(substitute, contents)), contents):
                node.write_contents(replaced)

    def list_generators(self) -> list[Any]:
        """Return the random generators that the active copy holds."""
        generators: list[Any] = []

        def record_generator(generator: object) -> object:
            generators.append(generator)
            return generator

        self.replace_generators(record_generator)
        return generators

    def _build_root_nodes(self) -> list[Node]:
        return [*map(DictNode, self._namespaces), ReferenceNode(list(self.external.values()))]


def find_generators(env: Env) -> list[Any]:
    """Return the random generators that the attributes of `env` hold, at any depth."""
    values = (
        getattr(value, "__self__", None) if isinstance(value, MethodType) else value
        for node in _list_container_nodes([env], ())
        for value in node.read_contents()
    )
    return list({id(each): each for each in values if isinstance(each, GENERATOR_TYPES)}.values())


def _list_container_nodes(values: list[object], skipped: Collection[int]) -> list[Node]:
    """Return the reachable nodes that have members, after creating the lazy generators."""
    nodes = []
    visited: dict[int, object] = {}
    while values:
        value = values.pop()
        if is_immutable(value) or id(value) in visited or id(value) in skipped:
            continue
        visited[id(value)] = value
        if isinstance(value, gym.Env | gym.Space):
            getattr(value, "np_random", None)
        node, members = inspect_value(value)
        values += members
        if node is not None and node.views:
            nodes.append(node)
            values += node.read_contents()
    return nodes


def _are_identical(first: Collection[object], second: Collection[object]) -> bool:
    return all(map(is_, first, second, strict=True))
