"""Test whether a wrapper's result depends on the clock, by advancing the clock that it reads."""

import datetime
import sys
import threading
import time
from collections.abc import Callable, Iterable
from types import FrameType, ModuleType
from typing import Any

from gridworlds.table.probing.draws.references import Replacements

CLOCK_OFFSETS = (0.37, 1.0, 31.0, 3_671.37, 45_000.0, 4e5, 1e8)
"""In seconds. They change each field of a date, and pass the end of any training run."""
_CLOCK_NAMES = ("time", "monotonic", "perf_counter", "process_time")
_TIME_FUNCTIONS = {
    name: getattr(time, name)
    for name in (*_CLOCK_NAMES, *(f"{name}_ns" for name in _CLOCK_NAMES), "localtime", "gmtime")
}


def check_with_advanced_clock(check: Callable[[], object], layers: Iterable[object]) -> None:
    """Call `check`, and if it reads the clock, call it again for each of `CLOCK_OFFSETS`.

    Args:
        check: Raises if a result has changed. Only the calling thread sees the advanced clock.
        layers: The objects whose attributes may hold a clock function.
    """
    if not (caller_globals := _find_clock_callers(check)):
        return
    namespaces = [vars(time), *caller_globals, *(getattr(x, "__dict__", {}) for x in layers)]
    for offset in CLOCK_OFFSETS:
        substitutes = _create_substitutes(offset)
        replacements = Replacements()
        try:
            for namespace in namespaces:
                for name, value in list(namespace.items()):
                    if id(value) in substitutes:
                        replacements.set_item(namespace, name, substitutes[id(value)])
            check()
        finally:
            replacements.restore()


def _find_clock_callers(function: Callable[[], object]) -> list[dict[str, Any]]:
    """Call `function`, and return the globals of the modules in which it reads the clock."""
    namespaces: dict[str, dict[str, Any]] = {}

    def record_caller(frame: FrameType, event: str, callee: Any) -> None:
        if event != "c_call":
            return
        is_now = callee.__self__ is datetime.datetime and callee.__name__ == "now"
        if is_now or _TIME_FUNCTIONS.get(callee.__name__) is callee:
            module = str(frame.f_globals.get("__name__"))
            if module.partition(".")[0] not in sys.stdlib_module_names:
                namespaces[module] = frame.f_globals

    previous = sys.getprofile()
    sys.setprofile(record_caller)
    try:
        function()
    finally:
        sys.setprofile(previous)
    return list(namespaces.values())


def _create_substitutes(offset: float) -> dict[int, object]:
    """Map the id of each clock to one that is `offset` seconds ahead in the calling thread."""
    thread_id = threading.get_ident()

    def get_offset() -> float:
        return offset if threading.get_ident() == thread_id else 0.0

    def read_time() -> float:
        return float(_TIME_FUNCTIONS["time"]()) + get_offset()

    def advance_clock(name: str, clock: Any) -> Callable[..., Any]:
        if name in ("localtime", "gmtime"):
            return lambda seconds=None: clock(read_time() if seconds is None else seconds)
        if name.endswith("_ns"):
            return lambda: clock() + int(get_offset() * 1e9)
        return lambda: clock() + get_offset()

    class DatetimeMeta(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, datetime.datetime)

        def __call__(cls, *arguments: Any, **options: Any) -> datetime.datetime:
            return datetime.datetime(*arguments, **options)

    class AdvancedDatetime(datetime.datetime, metaclass=DatetimeMeta):
        @classmethod
        def now(cls, tz: datetime.tzinfo | None = None) -> Any:
            return datetime.datetime.fromtimestamp(read_time(), tz)

    module = ModuleType("datetime")
    vars(module).update(vars(datetime), datetime=AdvancedDatetime)
    clocks = {id(clock): advance_clock(name, clock) for name, clock in _TIME_FUNCTIONS.items()}
    return {**clocks, id(datetime): module, id(datetime.datetime): AdvancedDatetime}
