"""Variables that an env's code uses outside its instances: globals, closures, class attributes."""

import inspect
import types
from collections.abc import Collection, Iterator
from enum import Enum
from functools import cache, cached_property, lru_cache
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from gridworlds.table.probing.caches import is_user_cache
from gridworlds.table.wrappers.layers import get_package_name, is_user_module

UNSET = object()
"""The value of a variable that does not exist."""
SCALAR_TYPES = frozenset({int, float, complex, bool, str, bytes, range, type(None)})
_CACHED_FUNCTION = type(cache(abs))
_DECORATORS = property, cached_property, staticmethod, classmethod, _CACHED_FUNCTION
DEFINITION_TYPES = type, ModuleType, FunctionType, *_DECORATORS
"""Code objects, which a copy shares with the original."""
_INTERNAL_PREFIXES = "__", "_abc_", "_field"
_LAZY_IMPORT: Any = getattr(types, "LazyImportType", ())  # Python 3.15 and later.


class Reference:
    """One variable: the key `name` of a dict `holder`, or the attribute `name` of another object.

    `label` names the variable in messages.
    """

    __slots__ = "holder", "label", "name"

    def __init__(self, holder: Any, name: str, label: str | None = None) -> None:
        self.holder, self.name, self.label = holder, name, label or name

    def get_value(self) -> Any:
        """Return the variable's value, or `UNSET`."""
        if type(self.holder) is dict:
            return self.holder.get(self.name, UNSET)
        try:
            return getattr(self.holder, self.name)
        except AttributeError, ValueError:  # An empty cell raises ValueError.
            return UNSET

    def set_value(self, value: object) -> None:
        """Assign `value` to the variable, or delete the variable if `value` is `UNSET`."""
        holder = self.holder
        if self.get_value() is value:
            return
        if type(holder) is dict:
            if value is UNSET:
                del holder[self.name]
            else:
                holder[self.name] = value
        elif value is UNSET:
            delattr(holder, self.name)
        elif isinstance(holder, type):
            setattr(holder, self.name, value)
        else:
            object.__setattr__(holder, self.name, value)  # Also assigns in a frozen dataclass.


@lru_cache(maxsize=1024)
def list_slots(cls: type) -> tuple[str, ...]:
    """Return the attribute names that `cls` and its bases declare in `__slots__`."""
    return tuple(
        name
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    )


class ReferenceFinder:
    """Finds the variables that classes and functions use, each variable once.

    Only user code is searched for globals and class attributes: modules that are not installed,
    and those of `packages`. Closures are searched in all code.

    Attributes:
        codes: The code of each function that was searched.
    """

    def __init__(self, packages: Collection[str]) -> None:
        self._packages = packages
        self.codes: list[CodeType] = []
        self._visited: dict[int, object] = {}
        self._found: set[tuple[int, str]] = set()

    def find_references(self, definition: Any) -> Iterator[Reference]:
        """Yield the variables of `definition` that no earlier call has yielded."""
        if id(definition) in self._visited:
            return
        self._visited[id(definition)] = definition
        if isinstance(definition, _DECORATORS):
            for name in ("__wrapped__", "__func__", "func", "fget", "fset"):
                yield from self.find_references(getattr(definition, name, None))
        elif isinstance(definition, FunctionType):
            yield from self._search_function(definition)
        elif isinstance(definition, type) and self._is_user_module(definition.__module__):
            yield from self._search_class(definition)

    def _is_user_module(self, name: str) -> bool:
        return is_user_module(name, self._packages) and get_package_name(name) != "agents"

    def _search_class(self, cls: type) -> Iterator[Reference]:
        for base in cls.__bases__:
            yield from self.find_references(base)
        for name, value in list(vars(cls).items()):
            if hasattr(type(value), "__get__") and not is_user_cache(value):
                if not name.startswith("__annotate"):
                    yield from self.find_references(value)
            elif not (name.startswith(_INTERNAL_PREFIXES) or issubclass(cls, Enum)):
                yield from self._add_reference(cls, name, f"{cls.__name__}.{name}")

    def _search_function(self, function: FunctionType) -> Iterator[Reference]:
        code, is_user_code = function.__code__, self._is_user_module(function.__module__)
        # A library's decorator or generated method holds the library's own state in its closure.
        if is_user_code or ("<locals>" in function.__qualname__ and not vars(function)):
            self.codes.append(code)
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                if name != "__class__":
                    yield from self._add_reference(cell, "cell_contents", name)
        if not is_user_code:
            return
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        if not SCALAR_TYPES.issuperset(map(type, defaults)):
            for name in ("__defaults__", "__kwdefaults__"):
                yield from self._add_reference(function, name, f"{function.__name__}.{name}")
        for name in [name for name in vars(function) if name != "__isabstractmethod__"]:
            yield from self._add_reference(function, name, f"{function.__name__}.{name}")
        global_names, all_names = _list_names(code)
        yield from self._search_namespace(function.__globals__, global_names, all_names, True)

    def _search_namespace(
        self,
        namespace: dict[str, Any],
        names: Collection[str],
        attribute_names: Collection[str],
        search_modules: bool,
    ) -> Iterator[Reference]:
        for name in names:
            value = _resolve_global(namespace, name)
            if isinstance(value, ModuleType):
                if search_modules and self._is_user_module(value.__name__):
                    used = [name for name in attribute_names if name in vars(value)]
                    yield from self._search_namespace(vars(value), used, (), False)
            elif isinstance(value, DEFINITION_TYPES) and not is_user_cache(value):
                yield from self.find_references(value)
            elif value is not UNSET and not name.startswith("__"):
                yield from self._add_reference(namespace, name, name)

    def _add_reference(self, holder: object, name: str, label: str) -> Iterator[Reference]:
        if (id(holder), name) not in self._found:
            self._found.add((id(holder), name))
            yield Reference(holder, name, label)


def _resolve_global(namespace: dict[str, Any], name: str) -> object:
    """Return a global's value after any lazy import, or `UNSET` if that import fails."""
    if isinstance(namespace.get(name), _LAZY_IMPORT):
        try:
            namespace[name] = namespace[name].resolve()
        except ImportError:
            return UNSET
    return namespace.get(name, UNSET)


@lru_cache(maxsize=4096)
def _list_names(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the names that `code` and its nested functions may use as globals, and all names."""
    cells = tuple(CellType(None) for _ in code.co_freevars)
    loaded = inspect.getclosurevars(FunctionType(code, dict.fromkeys(code.co_names), closure=cells))
    # `unbound` holds the attributes that are read. A name that is only assigned may be a global.
    global_names = [
        name for name in code.co_names if name in loaded.globals or name not in loaded.unbound
    ]
    all_names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            nested_global_names, nested_names = _list_names(constant)
            global_names += nested_global_names
            all_names += nested_names
    return tuple(global_names), tuple(all_names)
