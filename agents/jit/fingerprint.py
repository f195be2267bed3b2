"""Hash a kernel together with every function, class and constant that it refers to.

numba keys its cache by the file that defines a kernel. That misses a change to a helper in another
file, and recompiles after an unrelated change in the same file. Bytecode has neither fault, and
is also available when the package is imported from a zip archive.
"""

import hashlib
import inspect
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from types import CodeType, FunctionType, ModuleType

import numpy as np


class Fingerprint:
    """The transitive dependencies of some functions and classes.

    Attributes:
        digest: A hexadecimal hash that is independent of file names, line numbers and comments.
        bytecode_size: The total size of the dependencies' bytecode, in bytes.
    """

    def __init__(self, *roots: object) -> None:
        self.bytecode_size = 0
        self._visited: dict[object, int] = {}
        self._packages = {"agents", "gridworlds"} | {
            _get_package(root) for root in roots if isinstance(root, FunctionType | type)
        }
        self.digest = compute_digest(repr(self._describe(roots)))

    def _describe(self, value: object) -> object:
        """Return nested lists of strings and bytes that are equal in every process."""
        if isinstance(value, FunctionType | type | ModuleType):
            if isinstance(value, ModuleType) or _get_package(value) not in self._packages:
                return value.__name__
            if value in self._visited:
                return self._visited[value]
            self._visited[value] = len(self._visited)
            if isinstance(value, type):
                return self._describe_class(value)
            return self._describe_function(value)
        if isinstance(value, CodeType):
            self.bytecode_size += len(value.co_code)
            parameters = value.co_varnames, value.co_argcount, value.co_kwonlyargcount
            constants = self._describe(value.co_consts)
            return [value.co_code, value.co_exceptiontable, value.co_names, parameters, constants]
        if isinstance(value, tuple | list):
            return [self._describe(type(value)), *map(self._describe, value)]
        if isinstance(value, dict):
            return self._describe(list(value.items()))
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, np.ndarray):
            return [str(value.dtype), value.shape, value.tobytes()]
        # A default repr contains a memory address. Compiled code cannot read such an object.
        return type(value).__name__ if " at 0x" in repr(value) else repr(value)

    def _describe_class(self, cls: type) -> object:
        if issubclass(cls, tuple):
            return [cls.__name__, getattr(cls, "_fields", ()), getattr(cls, "_field_defaults", {})]
        return [cls.__name__, self._describe(get_compiled_methods(cls))]

    def _describe_function(self, function: FunctionType) -> object:
        names = sorted(set(_iterate_names(function.__code__)))
        return self._describe(
            [
                function.__code__,
                function.__defaults__,
                function.__kwdefaults__,
                getattr(function, "jit_options", None),
                [cell.cell_contents for cell in function.__closure__ or ()],
                list(self._resolve_names(names, function.__globals__, set())),
            ]
        )

    def _resolve_names(
        self, names: list[str], namespace: dict[str, object], visited: set[ModuleType]
    ) -> Iterable[tuple[str, object]]:
        """Yield the values of `names` in `namespace`, and in the modules that they name."""
        for name in names:
            if name in namespace:
                yield name, (value := namespace[name])
                is_new_module = isinstance(value, ModuleType) and value not in visited
                if is_new_module and _get_package(value) in self._packages:
                    assert isinstance(value, ModuleType)
                    yield from self._resolve_names(names, vars(value), visited | {value})


def compute_digest(text: str) -> str:
    """Return a hash of `text` that is short enough for a file name."""
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def get_compiled_methods(cls: type) -> dict[str, FunctionType]:
    """Return the methods of `cls` that compiled code can call, by name."""
    methods = inspect.getmembers(cls, inspect.isfunction)
    return {name: method for name, method in methods if not name.startswith("__")}


def read_module(name: str) -> bytes:
    """Return the contents of a module's file, which may be in an archive, without importing it."""
    spec = find_spec(name)
    assert spec is not None
    return spec.loader.get_data(spec.origin)  # type: ignore[union-attr]


def _get_package(value: object) -> str:
    module_name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return module_name.partition(".")[0]


def _iterate_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_names(constant)
