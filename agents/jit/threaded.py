"""Run a long compiled call in a thread, so that its caller can monitor and interrupt it."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from threading import Event, Thread

from agents.core.worker import POLL_SECONDS
from agents.jit.compiler import Kernel, inline_helper
from agents.jit.objects import Compilable

type Procedure = Callable[..., None]


class CompiledCall:
    """The compiled call `driver(function, arguments)`, in its own thread.

    The constructor loads or compiles the kernel. Compiled code does not handle signals, so the
    caller's thread only waits.

    Attributes:
        error: The exception that ended the call, or None.
    """

    def __init__(self, driver: Procedure, function: Procedure, *arguments: object) -> None:
        self._kernel, self._arguments = get_kernel(driver, function, *arguments).compiled, arguments
        self._kernel(False, arguments)
        self._thread, self._ended = Thread(target=self._run, daemon=True), Event()
        self.error: Exception | None = None

    @property
    def failed(self) -> bool:
        """Whether the call raised an exception."""
        return self.error is not None

    def start(self) -> None:
        """Start the call."""
        self._thread.start()

    def wait(self, until: Callable[[], bool] = lambda: False) -> None:
        """Block until the call has ended or `until()` is true."""
        while not (self._ended.is_set() or until()):
            self._ended.wait(POLL_SECONDS)
        if self._ended.is_set():
            self._thread.join()  # The caller may fork once no other thread remains.

    def _run(self) -> None:
        try:
            self._kernel(True, self._arguments)
        except Exception as error:
            self.error = error
        finally:
            self._ended.set()


def get_kernel(driver: Procedure, function: Procedure, *arguments: object) -> Kernel:
    """Return the kernel that `CompiledCall` runs for the same arguments, without importing numba.

    The kernel depends on the classes of the `Compilable` objects in `arguments`, at any depth.
    Such a class may be passed in place of an object that does not exist yet.
    """
    classes = sorted(set(_iterate_classes(arguments)), key=repr)
    return _create_kernel(driver, function, tuple(classes))


def _iterate_classes(values: Iterable[object]) -> Iterator[type]:
    for value in values:
        if isinstance(value, type) and issubclass(value, Compilable):
            yield value
        elif isinstance(value, Compilable):
            yield type(value)
            yield from _iterate_classes(vars(value).values())


@cache
def _create_kernel(driver: Procedure, function: Procedure, classes: tuple[type, ...]) -> Kernel:
    for procedure in (driver, function):
        if not hasattr(procedure, "jit_options"):
            inline_helper(allocates=True)(procedure)

    def call_driver(should_run: bool, arguments: tuple[object, ...]) -> None:
        if should_run:
            driver(function, arguments)

    # numba derives symbol names from the qualified name, so each kernel needs a distinct one.
    name = f"{function.__module__}.{function.__name__}".replace(".", "_")
    call_driver.__name__ = call_driver.__qualname__ = name
    return Kernel(call_driver, extensions=["agents.jit.lowering"], dependencies=classes)
