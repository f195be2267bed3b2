"""Keep the current thread from changing files while it runs a copy of a user's env.

Plain output is discarded, so that an env that keeps a log still has a model: `print`, log records,
files opened for writing, and writes to files that are already open. Any other change raises
`BlockedWriteError` before it happens. An audit hook detects operations on paths and processes.
Python audits no write to an open handle, so those methods are intercepted while a guard is active.
"""

import builtins
import functools
import gc
import inspect
import io
import logging
import mmap
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import compress
from types import FrameType
from typing import Any, NoReturn

import numpy as np

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_PATH_EVENTS = {
    f"os.{name}"
    for name in (
        *("remove", "rename", "mkdir", "rmdir", "truncate", "link", "symlink"),
        *("chmod", "chown", "chflags", "utime", "setxattr", "removexattr"),
    )
} | {"shutil.copyfile", "shutil.move", "shutil.rmtree"}
_PROCESS_EVENTS = {"subprocess.Popen"} | {
    f"os.{name}" for name in ("system", "exec", "spawn", "posix_spawn", "fork", "startfile")
}
_AUDITED_EVENTS = _PATH_EVENTS | _PROCESS_EVENTS | {"open", "sqlite3.connect", "mmap.__new__"}
_MEMMAP_MUTATORS = (
    *("__setitem__", "fill", "put", "sort"),
    *(f"__i{name}__" for name in ("add", "sub", "mul", "truediv", "floordiv", "and", "or", "xor")),
)


class BlockedWriteError(ValueError):
    """A copy of an env tried to change a file, and the change could not be discarded safely."""


@dataclass
class _Guard:
    """The state of one `guard_writes` block."""

    import_depth: int
    discarded_paths: set[str] = field(default_factory=set)
    error: BlockedWriteError | None = None


class _ThreadState(threading.local):
    guard: _Guard | None = None


_thread = _ThreadState()


@contextmanager
def guard_writes() -> Iterator[None]:
    """Discard or block every change that the current thread makes to a file.

    Other threads, imports and standard error are unaffected. If a file is open for writing, the
    outermost block scans the heap for its handles, so enter it once around a whole search.

    Raises:
        BlockedWriteError: If a change was blocked, even if the code in the block caught the error.
    """
    outer_guard, guard = _thread.guard, _Guard(_count_import_frames())
    with ExitStack() as stack:
        _thread.guard = guard
        stack.callback(setattr, _thread, "guard", outer_guard)
        if outer_guard is None:
            stack.enter_context(_interceptors.install())
        try:
            yield
        except Exception:
            if guard.error is None:
                raise
    if guard.error is not None:
        raise guard.error from None


def _iterate_frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _count_import_frames() -> int:
    return sum(
        frame.f_code.co_filename.startswith("<frozen importlib") for frame in _iterate_frames()
    )


def _get_active_guard() -> _Guard | None:
    """Return this thread's guard, unless an import that began inside it is running."""
    guard = _thread.guard
    return guard if guard is not None and _count_import_frames() <= guard.import_depth else None


def _block(operation: str) -> NoReturn:
    """Record and raise an error that names `operation` and the innermost env on the call stack."""
    frames = (frame for frame in _iterate_frames() if frame.f_code.co_argcount)
    receivers = (type(frame.f_locals.get(frame.f_code.co_varnames[0])) for frame in frames)
    name = next((cls.__name__ for cls in receivers if _is_env_class(cls)), "The env")
    error = BlockedWriteError(
        f"{name} tried to {operation} while a copy of the env was run to derive its model. No file "
        "was changed. Pass the env without that wrapper, or with that output turned off."
    )
    if (guard := _thread.guard) is not None and guard.error is None:
        guard.error = error
    raise error


def _is_env_class(cls: type) -> bool:
    return hasattr(cls, "step") and hasattr(cls, "reset")


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _AUDITED_EVENTS or (guard := _get_active_guard()) is None:
        return
    if event in _PROCESS_EVENTS:
        _block(f"start a process ({event} {arguments[:2]}), which could change files,")
    elif event == "mmap.__new__":
        if arguments[0] != -1 and arguments[2] == mmap.ACCESS_WRITE:
            _block(f"map file descriptor {arguments[0]} for writing")
    elif isinstance(arguments[0], int):
        if (event != "open" or arguments[2] & _WRITE_FLAGS) and _is_file_or_pipe(arguments[0]):
            _block(f"change file descriptor {arguments[0]} ({event})")
    else:
        _audit_path(guard, event, os.fsdecode(arguments[0]), arguments)


def _audit_path(guard: _Guard, event: str, path: str, arguments: tuple[Any, ...]) -> None:
    if path == os.devnull or "__pycache__" in path:  # JIT compilers cache their output there too.
        return
    if event == "open" and not arguments[2] & _WRITE_FLAGS:
        if os.path.abspath(path) in guard.discarded_paths:
            _block(f"write {path} and read it back")
    elif event == "sqlite3.connect":
        if path and not any(part in path for part in (":memory:", "mode=memory", "mode=ro")):
            _block(f"open the database {path} for writing")
    elif event != "os.mkdir" or not os.path.isdir(path):
        targets = [os.fsdecode(x) for x in arguments[:2] if isinstance(x, str | os.PathLike)]
        _block(f"change {path if event == 'open' else ' and '.join(targets)} ({event})")


def _is_file_or_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISREG(mode) or stat.S_ISFIFO(mode)


def _discard(*arguments: object, **options: object) -> None:
    """Do nothing, in place of a function that writes."""


def _open_null_device(
    original: Callable[..., Any], file: Any, mode: str = "r", *arguments: Any, **options: Any
) -> Any:
    """Replace `open`: a path that is opened for output gives the null device."""
    is_output = mode.strip("bt") in ("w", "a", "x") and options.get("opener") is None
    if is_output and not isinstance(file, int) and _thread.guard is not None:
        path = os.path.abspath(os.fsdecode(file))
        if "__pycache__" not in path:
            _thread.guard.discarded_paths.add(path)
            file, mode = os.devnull, mode.replace("x", "w")
    return original(file, mode, *arguments, **options)


def _save_text(original: Callable[..., None], fname: Any, *arguments: Any, **options: Any) -> None:
    """Replace `np.savetxt`, which opens a path twice and requires it to exist the second time."""
    with nullcontext(fname) if hasattr(fname, "write") else open(fname, "w") as file:
        original(file, *arguments, **options)


def _start_thread(original: Callable[..., None], thread: threading.Thread) -> None:
    if not type(thread).__module__.startswith("tqdm"):  # A progress bar starts a monitor thread.
        _block(f"start the thread {thread.name}, which could change files,")
    original(thread)


def _print(original: Callable[..., None], *values: object, **options: Any) -> None:
    if options.get("file") is not None:
        original(*values, **options)


def _write_descriptor(original: Callable[..., int], descriptor: int, data: Any) -> int:
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        return memoryview(data).nbytes
    return original(descriptor, data)


def _mutate_memmap(
    original: Callable[..., Any], array: Any, *arguments: Any, **options: Any
) -> Any:
    if array.mode in ("r+", "w+"):
        _block(f"change the memory-mapped file {array.filename}")
    return original(array, *arguments, **options)


class _Interceptors:
    """Replacements that act only in guarded threads, installed while any thread is guarded."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._thread_count = 0
        self._has_audit_hook = False
        self._undo = ExitStack()
        self._handles: dict[int, object] = {}

    @contextmanager
    def install(self) -> Iterator[None]:
        with ExitStack() as stack:
            with self._lock:
                self._thread_count += 1
                stack.callback(self._release)
                if self._thread_count == 1:
                    self._intercept_functions()
                self._intercept_handles()
            yield

    def _release(self) -> None:
        with self._lock:
            self._thread_count -= 1
            if self._thread_count == 0:
                self._handles.clear()
                self._undo.close()

    def _intercept(self, target: Any, name: str, replacement: Callable[..., Any]) -> None:
        """Make guarded threads call `replacement(original, ...)` for `target.name(...)`."""
        original = getattr(target, name)

        @functools.wraps(original)
        def dispatch(*arguments: Any, **options: Any) -> Any:
            if _get_active_guard() is None:
                return original(*arguments, **options)
            return replacement(original, *arguments, **options)

        if name in vars(target):
            self._undo.callback(setattr, target, name, original)
        else:
            self._undo.callback(delattr, target, name)
        setattr(target, name, dispatch)

    def _intercept_functions(self) -> None:
        if not self._has_audit_hook:  # Python cannot remove an audit hook.
            sys.addaudithook(_audit)
            self._has_audit_hook = True
        self._intercept(builtins, "open", _open_null_device)
        self._intercept(io, "open", _open_null_device)
        self._intercept(builtins, "print", _print)
        self._intercept(os, "write", _write_descriptor)
        self._intercept(os, "fsync", _discard)
        self._intercept(np, "savetxt", _save_text)
        self._intercept(threading.Thread, "start", _start_thread)
        self._intercept(logging.Logger, "handle", _discard)
        # Loggers are global, and must not keep a handler whose file is the null device.
        self._intercept(logging.Logger, "addHandler", _discard)
        for name in _MEMMAP_MUTATORS:
            self._intercept(np.memmap, name, _mutate_memmap)

    def _intercept_handles(self) -> None:
        sqlite3 = sys.modules.get("sqlite3")
        handle_types = (io.IOBase, sqlite3.Connection) if sqlite3 else io.IOBase
        objects = (
            _list_heap_objects() if sqlite3 or _may_have_output_files() else _list_stdout_layers()
        )
        classes = list(map(type, objects))
        handle_classes = {cls for cls in set(classes) if issubclass(cls, handle_types)}
        candidates = compress(objects, map(handle_classes.__contains__, classes))
        handles = [x for x in candidates if id(x) not in self._handles]
        files = [x for x in handles if isinstance(x, io.IOBase) and _is_output_file(x)]
        self._intercept_files(files)
        for connection in handles:
            if sqlite3 and isinstance(connection, sqlite3.Connection):
                with suppress(sqlite3.ProgrammingError):  # It is closed, or another thread's.
                    self._intercept_connection(connection, sqlite3)

    def _intercept_files(self, files: list[Any]) -> None:
        self._handles.update((id(file), file) for file in files)
        # A `csv.writer` holds the bound `write` of a text file. With `write_through`, that calls
        # the binary file's `write` at once, where it is intercepted. Text that is still pending
        # moves to the binary buffer first, and is not flushed to disk.
        for file in files:
            if not isinstance(file, io.TextIOWrapper):
                self._intercept(file, "flush", _discard)
        for file in files:
            if isinstance(file, io.TextIOWrapper) and not file.write_through:
                file.reconfigure(write_through=True)
                self._undo.callback(_restore_buffering, file)
        # The process at the other end of a pipe may be expected to reply, so that write raises.
        discardable = [x.fileno() == 1 or stat.S_ISREG(os.fstat(x.fileno()).st_mode) for x in files]
        null_descriptor = os.open(os.devnull, os.O_WRONLY)
        self._undo.callback(os.close, null_descriptor)
        for file, can_discard in zip(files, discardable, strict=True):
            block = functools.partial(_block_file_method, file)
            self._intercept(file, "write", (lambda _, data: len(data)) if can_discard else block)
            self._intercept(file, "fileno", lambda _: null_descriptor)
            self._intercept(file, "close", _discard)
            self._intercept(file, "seek", block)
            self._intercept(file, "truncate", block)

    def _intercept_connection(self, connection: Any, sqlite3: Any) -> None:
        read_actions = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)

        def authorize(action: int, *details: object) -> int:
            if action not in read_actions and _get_active_guard() is not None:
                _block(f"change the database {path}")  # SQLite denies the statement.
            return previous(action, *details) if previous else sqlite3.SQLITE_OK

        # sqlite3 has no getter for the authorizer: it is the referent that the setter releases.
        referents = gc.get_referents(connection)
        connection.set_authorizer(None)
        remaining = set(map(id, gc.get_referents(connection)))
        previous = next((x for x in referents if callable(x) and id(x) not in remaining), None)
        self._undo.callback(_restore_authorizer, connection, previous, sqlite3)
        path = "of an open sqlite3 connection"
        with suppress(sqlite3.Error):
            cursor = sqlite3.Cursor(connection)
            cursor.row_factory = None
            path = cursor.execute("PRAGMA database_list").fetchall()[0][2] or ":memory:"
        connection.set_authorizer(authorize)
        self._handles[id(connection)] = connection


def _may_have_output_files() -> bool:
    """Return False if the process can write to no file or pipe but its standard streams."""
    if sys.platform != "linux":
        return True
    try:
        descriptors = [int(name) for name in os.listdir("/proc/self/fd")]
    except OSError:
        return True
    for descriptor in set(descriptors) - {1, 2}:
        with suppress(FileNotFoundError):  # It has been closed, as that of `listdir` is.
            # The permissions of the link show the mode in which the descriptor was opened.
            link_mode = os.lstat(link := f"/proc/self/fd/{descriptor}").st_mode
            mode = os.stat(link).st_mode
            if link_mode & stat.S_IWUSR and (stat.S_ISREG(mode) or stat.S_ISFIFO(mode)):
                return True
    return False


def _list_stdout_layers() -> list[Any]:
    """Return the text, buffered and raw objects of standard output."""
    streams = [sys.stdout, sys.__stdout__]
    buffers = [getattr(stream, "buffer", None) for stream in streams]
    layers = [*streams, *buffers, *(getattr(buffer, "raw", None) for buffer in buffers)]
    return list({id(layer): layer for layer in layers}.values())


def _list_heap_objects() -> list[Any]:
    gc.unfreeze()  # `get_objects` omits the objects that `gc.freeze` has moved.
    return gc.get_objects()


def _is_output_file(file: io.IOBase) -> bool:
    """Return whether `file` writes to a regular file or a pipe, other than standard error."""
    try:
        if not (hasattr(file, "__dict__") and file.writable() and _is_file_or_pipe(file.fileno())):
            return False
    except OSError, ValueError, AttributeError:  # It is closed, detached or in memory.
        return False
    with suppress(OSError, ValueError, AttributeError):
        return file.fileno() not in (2, sys.stderr.fileno())
    return file.fileno() != 2


def _block_file_method(file: Any, original: Callable[..., Any], *arguments: object) -> NoReturn:
    _block(f"call {original.__name__}() on the open file {getattr(file, 'name', file)}")


def _restore_buffering(file: io.TextIOWrapper) -> None:
    with suppress(ValueError):  # Another thread has closed it.
        file.reconfigure(write_through=False)


def _restore_authorizer(connection: Any, authorizer: object, sqlite3: Any) -> None:
    with suppress(sqlite3.ProgrammingError):  # It has been closed.
        connection.set_authorizer(authorizer)


_interceptors = _Interceptors()
