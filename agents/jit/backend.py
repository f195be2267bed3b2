"""Compile a function with numba, through this package's cache and clock.

numba has no public way to choose a cache key. This module therefore replaces a dispatcher's
`_cache`, and serializes with `CompileResult._reduce` and `_rebuild`. `tests/jit/test_cache.py`
fails if numba changes them.
"""

import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from threading import Event, local
from typing import Any

import numba
from numba import extending, types
from numba.core import caching, event, serialize
from numba.core.compiler import CompileResult

from agents.core.worker import POLL_SECONDS
from agents.jit.cache import CacheEntry
from agents.jit.clock import pause_clock
from agents.jit.fingerprint import compute_digest
from agents.jit.notice import CompilationNotice

_notice = CompilationNotice()


def register_helper(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Make `function` callable from compiled code, which inlines it."""
    extending.register_jitable(error_model="numpy", forceinline=True, **options)(function)


def create_dispatcher(
    function: Callable[..., Any], fastmath: frozenset[str], entry: CacheEntry
) -> Callable[..., Any]:
    """Return a callable that loads or compiles `function` for each new signature, and runs it."""
    options: dict[str, Any] = {"fastmath": set(fastmath) or False, "error_model": "numpy"}
    dispatcher: Any = numba.njit(function, nogil=True, **options)
    dispatcher._cache = _DispatcherCache(entry)
    dispatcher.compile = partial(_compile_in_thread, dispatcher.compile)

    def call(*arguments: object) -> Any:
        try:
            return dispatcher(*arguments)
        except SystemError as error:
            # Converting a result to Python objects runs pending signal handlers. numba does not
            # check for their exceptions, such as KeyboardInterrupt, so Python wraps them.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    return call


def _compile_in_thread(compile_signature: Callable[[object], object], signature: object) -> object:
    """Compile outside the main thread, where LLVM's callbacks would discard a KeyboardInterrupt."""
    canceller = _Canceller()
    with (
        pause_clock(),
        event.install_listener("numba:run_pass", canceller),
        ThreadPoolExecutor(1, initializer=canceller.attach_to_thread) as executor,
    ):
        try:
            future = executor.submit(compile_signature, signature)
            while not future.done():
                _notice.update()
                wait([future], POLL_SECONDS)
            return future.result()
        finally:
            canceller.cancelled.set()


class _Canceller(event.Listener):
    """Aborts one thread's compilation at its next compiler pass, once `cancelled` is set."""

    def __init__(self) -> None:
        self.cancelled, self._thread_state = Event(), local()

    def attach_to_thread(self) -> None:
        self._thread_state.is_attached = True

    def on_start(self, _: object) -> None:
        if self.cancelled.is_set() and hasattr(self._thread_state, "is_attached"):
            # numba would record an `Exception` as a permanent failure to compile a helper.
            raise KeyboardInterrupt

    def on_end(self, _: object) -> None:
        pass


class _DispatcherCache(caching.NullCache):
    """Adapts a `CacheEntry` to the interface that a dispatcher calls."""

    def __init__(self, entry: CacheEntry) -> None:
        self._entry = entry

    def load_overload(self, signature: tuple[types.Type, ...], context: Any) -> Any:
        context.refresh()
        data = self._entry.read(_hash_signature(signature, context))
        return None if data is None else CompileResult._rebuild(context, *pickle.loads(data))

    def save_overload(self, signature: tuple[types.Type, ...], result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Addresses are valid in this process only.
            key = _hash_signature(signature, result.target_context)
            self._entry.write(key, serialize.dumps(result._reduce()))


def _hash_signature(signature: tuple[types.Type, ...], context: Any) -> str:
    processor = context.codegen().magic_tuple()
    return compute_digest(repr((numba.__version__, processor, [*map(_describe_type, signature)])))


def _describe_type(numba_type: Any) -> object:
    """Add what the name of a named tuple's type omits: its module and its field names."""
    if not isinstance(numba_type, types.BaseTuple):
        return str(numba_type)
    tuple_class = getattr(numba_type, "instance_class", tuple)
    fields = getattr(numba_type, "fields", ())
    item_types = getattr(numba_type, "types", ())
    return [repr(tuple_class), fields, *map(_describe_type, item_types)]
