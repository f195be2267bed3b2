"""Kernels, and the rule that decides when compiling them is worth the wait.

The rule solves a ski-rental problem. A job uses compiled kernels if the wait is covered by the
time that this job saves, plus a fraction of the time already spent in those kernels' uncompiled
fallback. The fraction bounds the slowdown of a script that ends right after the wait.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from importlib import import_module
from threading import Lock
from typing import Any, ClassVar, Literal, overload

from agents.jit.cache import CacheEntry, get_toolchain_versions
from agents.jit.clock import get_time, pause_clock
from agents.jit.fingerprint import Fingerprint, read_module

type Function = Callable[..., Any]
type Mode = Literal["auto", "always", "never"]

FASTMATH_REASSOCIATE = frozenset({"contract", "reassoc", "nsz"})
"""Sums may be reordered, which lets long ones use SIMD instructions."""
FASTMATH_NO_NAN = frozenset({"contract", "nsz", "nnan"})
"""No operand is NaN, which makes `max` one instruction. Combine the two sets with `|`."""

STARTUP_SECONDS = 0.5
"""The time to import numba and initialize its compiler."""
LOAD_SECONDS = 0.02
"""The time to load one kernel from the cache."""
COMPILE_SECONDS, COMPILE_SECONDS_PER_BYTE = 0.6, 6e-4
"""The time to compile one kernel: a constant, and a term for the bytecode of it and its helpers."""
MAX_COMPILE_OVERHEAD, MAX_LOAD_OVERHEAD = 0.4, 0.1
"""The fractions of past fallback time that may be spent on compiling, and on loading."""
MAX_COMPILED_FRACTION = 0.5
"""A compiled job is assumed to take at most this fraction of its uncompiled time."""

_mode_override: Mode | None = None
_unregistered_helpers: list[Any] = []
_registration_lock = Lock()


class Kernel:
    """A function over arrays that gives the same result interpreted or compiled.

    Use it as a decorator. A call runs whichever version `KernelGroup.should_compile` selects.
    `compiled` and `function` are the two versions.

    Args:
        function: The Python function. It may call functions marked with `inline_helper`.
        fastmath: LLVM's fast-math flags.
        seconds_per_item: The interpreter's time for each item of the largest array argument.
        extensions: Names of modules that extend numba for this kernel. They are imported before
            compiling, and are part of the cache key.
        dependencies: Classes whose methods the kernel calls. They are part of the cache key.
    """

    def __init__(
        self,
        function: Function,
        *,
        fastmath: frozenset[str] = frozenset(),
        seconds_per_item: float = 1e-6,
        extensions: Sequence[str] = (),
        dependencies: Sequence[type] = (),
    ) -> None:
        self.function, self.fastmath, self.seconds_per_item = function, fastmath, seconds_per_item
        self._extensions, self._dependencies = ("agents.jit.backend", *extensions), dependencies
        self.is_enabled = False
        """Whether the wait for this kernel has been accepted, so that later jobs ignore it."""
        self.fallback_seconds = 0.0
        self._group = KernelGroup(self)

    @classmethod
    def with_options(cls, **options: Any) -> Callable[[Function], Kernel]:
        """Return a decorator that passes `options` to the constructor."""
        return partial(cls, **options)

    def __call__(self, *arguments: object) -> Any:
        seconds = 0.0 if self.is_enabled else _get_max_size(arguments) * self.seconds_per_item
        if self._group.should_compile(seconds):
            return self.compiled(*arguments)
        with self._group.time_fallback():
            return self.function(*arguments)

    @cached_property
    def compiled(self) -> Function:
        """The compiled version, whatever its cost, or `function` if numba is unavailable."""
        if not has_numba():
            return self.function
        with pause_clock(), _registration_lock:
            backend, *_ = map(import_module, self._extensions)
            while _unregistered_helpers:
                function = _unregistered_helpers.pop()
                backend.register_helper(function, function.jit_options)
            KernelGroup.is_numba_started = self.is_enabled = True
            return backend.create_dispatcher(self.function, self.fastmath, self._cache_entry)

    @cached_property
    def is_cached(self) -> bool:
        """Whether the disk cache had this version of the kernel when first checked."""
        with pause_clock():
            return self._cache_entry.exists()

    @property
    def wait_seconds(self) -> float:
        """The estimated time to load or compile this kernel, once numba has started."""
        if self.is_cached:
            return LOAD_SECONDS
        return COMPILE_SECONDS + COMPILE_SECONDS_PER_BYTE * self._fingerprint.bytecode_size

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        settings = self.fastmath, get_toolchain_versions(), [*map(read_module, self._extensions)]
        return Fingerprint(self.function, *self._dependencies, settings)

    @cached_property
    def _cache_entry(self) -> CacheEntry:
        name = f"{self.function.__module__}.{self.function.__name__}".replace("<", "")
        return CacheEntry(f"{name.replace('>', '')}-{self._fingerprint.digest}")


class KernelGroup:
    """The kernels that one method needs, where an uncompiled fallback can do the same job.

    All state is in the kernels, so groups may overlap and may be created for a single job.
    """

    is_numba_started: ClassVar[bool] = False
    _total_fallback_seconds: ClassVar[float] = 0.0

    def __init__(self, *kernels: Kernel) -> None:
        self.kernels = kernels

    def should_compile(self, seconds: float = 0.0) -> bool:
        """Return whether a job should call the `compiled` versions of these kernels.

        Once true, it stays true. A long fallback may ask again between its iterations.

        Args:
            seconds: A low estimate of the time that the rest of the job takes in the fallback.
        """
        if (mode := get_mode()) != "auto":
            return mode == "always" and has_numba()
        pending = [kernel for kernel in self.kernels if not kernel.is_enabled]
        if pending and not (_is_wait_justified(pending, seconds) and has_numba()):
            return False
        for kernel in pending:
            kernel.is_enabled = True
        return True

    def add_fallback_time(self, seconds: float) -> None:
        """Record `seconds` of work that these kernels would have accelerated."""
        KernelGroup._total_fallback_seconds += seconds
        pending = [kernel for kernel in self.kernels if not kernel.is_enabled]
        for kernel in pending:
            kernel.fallback_seconds += seconds / len(pending)

    @contextmanager
    def time_fallback(self) -> Iterator[None]:
        """Record the block's duration as fallback time, except what nested blocks record."""
        started = get_time() - KernelGroup._total_fallback_seconds
        try:
            yield
        finally:
            ended = get_time() - KernelGroup._total_fallback_seconds
            self.add_fallback_time(max(ended - started, 0.0))


def _is_wait_justified(kernels: list[Kernel], job_seconds: float) -> bool:
    fallback_seconds = sum(kernel.fallback_seconds for kernel in kernels)
    saved_seconds = (1 - MAX_COMPILED_FRACTION) * job_seconds
    compile_budget = saved_seconds + MAX_COMPILE_OVERHEAD * (fallback_seconds + job_seconds)
    load_budget = saved_seconds + MAX_LOAD_OVERHEAD * fallback_seconds
    startup_seconds = 0.0 if KernelGroup.is_numba_started else STARTUP_SECONDS
    if compile_budget < startup_seconds + LOAD_SECONDS:  # A short script reads no cache directory.
        return False
    budget = load_budget if all(kernel.is_cached for kernel in kernels) else compile_budget
    return startup_seconds + sum(kernel.wait_seconds for kernel in kernels) <= budget


def _get_max_size(value: object) -> int:
    if isinstance(value, tuple):
        return max(map(_get_max_size, value), default=0)
    return getattr(value, "size", 0)


@overload
def inline_helper[F: Function](function: F, /) -> F: ...
@overload
def inline_helper[F: Function](
    *, allocates: bool = False, fastmath: frozenset[str] = frozenset()
) -> Callable[[F], F]: ...
def inline_helper(
    function: Any = None, /, *, allocates: bool = False, fastmath: frozenset[str] = frozenset()
) -> Any:
    """Let kernels call a function, which remains a plain Python function for other callers.

    Args:
        function: The function, if the decorator is used without arguments.
        allocates: Whether the function creates or returns arrays. If not, it is compiled without
            reference counting, which would cost more than a small function's work.
        fastmath: LLVM's fast-math flags. By default it inherits those of the calling kernel.
    """
    if function is None:
        return partial(inline_helper, allocates=allocates, fastmath=fastmath)  # type: ignore[call-overload]
    function.jit_options = {} if allocates else {"_nrt": False}
    if fastmath:
        function.jit_options["fastmath"] = set(fastmath)
    _unregistered_helpers.append(function)
    return function


@cache
def has_numba() -> bool:
    """Return whether numba is installed and enabled. This imports it."""
    if os.environ.get("NUMBA_DISABLE_JIT") == "1":
        return False
    try:
        with pause_clock():
            import numba
    except ImportError:
        return False
    return not getattr(numba.config, "DISABLE_JIT", False)


def get_mode() -> str:
    """Return the mode set by `force_mode`, else by the variable GRIDWORLDS_JIT, else "auto"."""
    mode = _mode_override or os.environ.get("GRIDWORLDS_JIT") or "auto"
    if mode not in ("auto", "always", "never"):
        raise ValueError(f"GRIDWORLDS_JIT must be 'auto', 'always' or 'never', not {mode!r}")
    return mode


@contextmanager
def force_mode(mode: Mode) -> Iterator[None]:
    """Set the mode of all threads within the block, for tests and benchmarks."""
    global _mode_override
    previous, _mode_override = _mode_override, mode
    try:
        yield
    finally:
        _mode_override = previous
