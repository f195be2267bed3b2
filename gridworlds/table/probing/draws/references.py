"""Temporary replacement of the references to generators and to their methods."""

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CellType, MemberDescriptorType
from typing import Any

from gridworlds.table.probing.draws.stand_ins import (
    find_global_stand_in,
    find_stand_in_type,
    get_generator,
)


class Replacements:
    """A log of replaced references, which `restore` undoes."""

    def __init__(self) -> None:
        self._log: list[tuple[Callable[[], Any], Callable[[Any], object], Any, Any]] = []

    def set_item(self, container: Any, key: Any, value: Any) -> None:
        """Replace `container[key]` by `value`."""
        self._set(partial(container.__getitem__, key), partial(container.__setitem__, key), value)

    def add_item(self, namespace: dict[str, Any], name: str, value: Any) -> None:
        """Define `namespace[name]`, which must not exist, until `restore` deletes it."""
        namespace[name] = value
        self._log.append((partial(namespace.get, name), lambda _: namespace.pop(name), None, value))

    def set_attribute(self, target: Any, name: str, value: Any) -> None:
        """Replace the attribute `name` of `target` by `value`."""
        setter: Any = setattr if isinstance(target, type) else object.__setattr__
        self._set(partial(getattr, target, name), partial(setter, target, name), value)

    def _set(self, read: Callable[[], Any], write: Callable[[Any], None], value: Any) -> None:
        original = read()
        write(value)
        self._log.append((read, write, original, value))

    def restore(self) -> None:
        """Restore every reference that has not been reassigned or deleted since."""
        while self._log:
            read, write, original, value = self._log.pop()
            with suppress(LookupError, AttributeError, ValueError):
                if read() is value:
                    write(original)

    def replace_generator(self, generator: Any) -> None:
        """Replace the mutable references to `generator` and its methods by a stand-in.

        The stand-in delegates to `generator` outside enumerated calls, so other threads get the
        same numbers as before.
        """
        if (stand_in_type := find_stand_in_type(generator)) is None:
            return
        stand_in = find_global_stand_in(generator)
        if stand_in is None:
            stand_in = stand_in_type()
            stand_in.originals = (generator,)
        gc.unfreeze()  # `get_referrers` omits the objects that `gc.freeze` has moved.
        referrers = gc.get_referrers(generator)
        methods = tuple(each for each in referrers if get_generator(each) is generator)
        substitutes = {id(each): getattr(stand_in, each.__name__) for each in methods}
        substitutes[id(generator)] = stand_in
        for referrer in referrers + (gc.get_referrers(*methods) if methods else []):
            if referrer is not referrers:
                self._replace_in(referrer, substitutes)

    def _replace_in(self, referrer: Any, substitutes: dict[int, Any]) -> None:
        if isinstance(referrer, dict | list):
            items = list(referrer.items() if isinstance(referrer, dict) else enumerate(referrer))
            owner = _find_class(referrer)
            for key, value in items:
                if id(value) in substitutes and owner:
                    self.set_attribute(owner, str(key), substitutes[id(value)])
                elif id(value) in substitutes:
                    self.set_item(referrer, key, substitutes[id(value)])
        elif isinstance(referrer, CellType):
            if id(referrer.cell_contents) in substitutes:
                self.set_attribute(
                    referrer, "cell_contents", substitutes[id(referrer.cell_contents)]
                )
        else:
            for name in _list_attributes(referrer):
                with suppress(AttributeError):  # The slot is empty or read-only.
                    if id(value := getattr(referrer, name)) in substitutes:
                        self.set_attribute(referrer, name, substitutes[id(value)])


def _find_class(namespace: Any) -> type | None:
    """Return the class whose `__dict__` is `namespace`. Only `setattr` may modify that."""
    if isinstance(namespace, dict) and "__module__" in namespace:
        return next((each for each in gc.get_referrers(namespace) if isinstance(each, type)), None)
    return None


def _list_attributes(instance: object) -> list[str]:
    slots = [
        name
        for base in type(instance).__mro__
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    ]
    return [*getattr(instance, "__dict__", ()), *slots]
