"""Redirection of one thread's draws to stand-ins.

Inside a block, looking up a function of `random` or `np.random` gives the method of a stand-in.
Other threads get the original, and a stand-in delegates to the real generator there, so their draws
do not change. Two `sys.monitoring` events cover the references that were bound earlier:

- When a function first runs, its globals and the attributes of `self` are checked for a global
  generator or one of its methods.
- In an enumerated call, a call of any real generator aborts before it draws. The references to
  that generator are then replaced, and the call is repeated.

Both events disable themselves where they find nothing, so other code runs at full speed.
"""

import inspect
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import CodeType
from typing import Any

from gridworlds.table.probing.draws.context import (
    THREAD,
    Call,
    Scope,
    get_branching_call,
    raise_draw_error,
)
from gridworlds.table.probing.draws.references import Replacements
from gridworlds.table.probing.draws.stand_ins import (
    GENERATOR_TYPES,
    STATE_GETTERS,
    StandIn,
    create_stand_in,
    find_global_stand_in,
    get_generator,
    list_methods,
)
from gridworlds.table.probing.draws.substitutes import (
    INTERCEPTED_MODULES,
    SUBSTITUTES,
    InterceptedModule,
    initialize_random,
)

_EVENTS = sys.monitoring.events
_TOOL_IDS = (4, 3, 2, 1, 0, 5)
_DRAW_METHODS = {name for each in GENERATOR_TYPES for name in list_methods(each)}
_DRAW_METHODS -= set(STATE_GETTERS)
_TORCH_DRAWS = {
    *("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like"),
    *("multinomial", "bernoulli", "normal", "poisson"),
    *("uniform_", "normal_", "bernoulli_", "exponential_", "random_"),
}
_MONITORED_NAMES = _DRAW_METHODS | _TORCH_DRAWS | {"urandom"}


class _Interceptor:
    """Installs the patches for the first block of any thread, and removes them after the last."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.replacements = Replacements()
        self._block_count = self._detecting_block_count = 0
        self._tool_id = -1

    def enter_block(self, detects_draws: bool) -> None:
        with self.lock:
            if self._block_count == 0:
                self._install()
            self._count_block(1, detects_draws)

    def exit_block(self, detects_draws: bool) -> None:
        with self.lock:
            self._count_block(-1, detects_draws)
            if self._block_count == 0:
                self.replacements.restore()
                sys.monitoring.free_tool_id(self._tool_id)

    def _count_block(self, change: int, detects_draws: bool) -> None:
        self._block_count += change
        self._detecting_block_count += change * detects_draws
        events = _EVENTS.PY_START if self._block_count else 0
        events |= _EVENTS.CALL if self._detecting_block_count else 0
        sys.monitoring.set_events(self._tool_id, events)

    def _install(self) -> None:
        free_ids = [each for each in _TOOL_IDS if sys.monitoring.get_tool(each) is None]
        if not free_ids:
            raise RuntimeError("gridworlds needs a sys.monitoring tool id, and all 6 are in use.")
        self._tool_id = free_ids[0]
        sys.monitoring.use_tool_id(self._tool_id, "gridworlds")
        sys.monitoring.register_callback(self._tool_id, _EVENTS.PY_START, self._handle_start)
        sys.monitoring.register_callback(self._tool_id, _EVENTS.CALL, _handle_call)
        for module in INTERCEPTED_MODULES:
            self.replacements.set_attribute(module, "__class__", InterceptedModule)
        self.replacements.set_attribute(random.Random, "__init__", initialize_random)

    def _handle_start(self, code: CodeType, offset: int) -> object:
        """Replace the early-bound global functions that the starting function refers to."""
        frame = inspect.currentframe().f_back  # type: ignore[union-attr]
        assert frame is not None
        if code.co_name == "<module>" and THREAD.call is not None:
            THREAD.call.has_imported = True
        if not str(frame.f_globals.get("__name__")).startswith(_EXEMPT_MODULES):
            self._replace_names(frame.f_globals, code.co_names)
            if code.co_argcount and code.co_varnames[0] == "self":
                try:
                    attributes = object.__getattribute__(frame.f_locals["self"], "__dict__")
                except AttributeError, KeyError:
                    return sys.monitoring.DISABLE
                if type(attributes) is dict and self._replace_names(attributes, code.co_names):
                    return None  # Other instances probably have the same attribute.
        return sys.monitoring.DISABLE

    def _replace_names(self, namespace: dict[str, Any], names: tuple[str, ...]) -> bool:
        """Return whether any of `names` refers to a global generator or to its stand-in."""
        is_found = False
        for name in names:
            if (value := namespace.get(name)) is None:
                continue
            generator = get_generator(value)
            if id(value) in SUBSTITUTES:
                substitute = SUBSTITUTES[id(value)][1]
            elif find_global_stand_in(generator):
                substitute = create_stand_in(value)
            else:
                is_found |= issubclass(type(generator), StandIn) and generator.is_global
                continue
            is_found = True
            with self.lock:
                if self._block_count:
                    self.replacements.set_item(namespace, name, substitute)
        return is_found


_EXEMPT_MODULES = (__name__.rpartition(".")[0], "numpy.random")
_DIRECTORY = __file__.removesuffix("interception.py")
INTERCEPTOR = _Interceptor()


def _handle_call(code: CodeType, offset: int, function: Any, first_argument: Any) -> object:
    """Abort an enumerated call that is about to draw from anything but a stand-in."""
    if code.co_filename.startswith(_DIRECTORY) and code is not Call.execute.__code__:
        return sys.monitoring.DISABLE
    is_partial = type(function) is partial
    if is_partial:
        function, first_argument = function.func, next(iter(function.args), first_argument)
    try:
        name = function.__name__
        if name not in _MONITORED_NAMES:
            # A call site that does not name its function can call another one next time.
            return sys.monitoring.DISABLE if name in code.co_names and not is_partial else None
    except Exception:  # A user's callable can define any __getattr__.
        return None
    if (call := get_branching_call()) is None:
        return None
    if function is os.urandom:
        raise_draw_error("os.urandom", "it reads the entropy of the operating system")
    generator = get_generator(function)
    if generator is function and name in _DRAW_METHODS:
        is_method = getattr(type(first_argument), name, None) is function
        generator = first_argument if is_method else None
    if isinstance(generator, GENERATOR_TYPES) and not isinstance(generator, StandIn):
        call.real_generator = generator
        raise_draw_error(
            f"{type(generator).__name__}.{name}",
            "its generator is of a subclass that overrides a draw or has attributes, wraps a bit "
            "generator that the env keeps, or is only referenced by a tuple or a partial",
        )
    if name in _TORCH_DRAWS and _is_torch_function(function):
        raise_draw_error(f"torch.{name}", "PyTorch's generators are not supported")
    return None


def _is_torch_function(function: Callable[..., Any]) -> bool:
    owner = getattr(function, "__objclass__", function)
    return str(getattr(owner, "__module__", "")).partition(".")[0] == "torch"


@contextmanager
def _enter_scope(seed: int | None, detects_draws: bool) -> Iterator[None]:
    parent, call = THREAD.scope, THREAD.call
    scope = Scope(seed, parent, detects_draws or bool(parent and parent.detects_draws))
    if parent is not None and parent.detects_draws:
        scope.constant_seed_tokens = parent.constant_seed_tokens
    INTERCEPTOR.enter_block(detects_draws)
    # Draws that a seed determines are not random, so an enclosing enumeration is suspended.
    THREAD.scope, THREAD.call = scope, call if seed is None else None
    try:
        yield
    finally:
        THREAD.scope, THREAD.call = parent, call
        INTERCEPTOR.exit_block(detects_draws)


def isolate_global_generators(seed: int | None = None) -> AbstractContextManager[None]:
    """Give the calling thread private copies of the generators of `random` and `np.random`.

    The real generators are neither read nor modified by the draws in the block, and other threads
    continue to use them. Stand-ins from `create_stand_in` also draw from the private generators.

    Args:
        seed: The seed of the private generators. By default they copy the current state.

    Returns:
        A context manager. Blocks can be nested.

    Example:
        >>> import random
        >>> from gridworlds.table.probing.draws import isolate_global_generators
        >>> with isolate_global_generators(seed=1):
        ...     random.random() == random.Random(1).random()
        True
    """
    return _enter_scope(None if seed is None else int(seed), detects_draws=False)


def intercept_draws() -> AbstractContextManager[None]:
    """Set up interception once for many calls of `enumerate_draws` or `find_draw`.

    Outside those calls, the block behaves like `isolate_global_generators()`.

    Returns:
        A context manager. Blocks can be nested.

    Example:
        >>> import random
        >>> from gridworlds.table.probing.draws import enumerate_draws, intercept_draws
        >>> with intercept_draws():
        ...     [len(enumerate_draws(lambda: random.randrange(n)).outcomes) for n in (2, 3)]
        [2, 3]
    """
    return _enter_scope(None, detects_draws=True)
