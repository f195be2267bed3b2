"""Generators that branch in an enumerated call, and delegate to a real generator otherwise."""

import copy
import inspect
import itertools
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from types import BuiltinMethodType, MethodType
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.random import Generator, RandomState, default_rng

from gridworlds.table.probing.draws.context import (
    THREAD,
    Call,
    Scope,
    get_branching_call,
    raise_draw_error,
)
from gridworlds.table.probing.draws.distributions import Distributions
from gridworlds.table.probing.draws.numpy_methods import NumpyMethods
from gridworlds.table.probing.draws.python_methods import PythonMethods
from gridworlds.table.probing.draws.values import RandomValue, require_concrete

GENERATOR_TYPES = (Generator, RandomState, random.Random)
STATE_GETTERS, STATE_SETTERS = ("getstate", "get_state"), ("setstate", "set_state")
_TOKENS = itertools.count()
_UNUSED_BIT_GENERATOR = np.random.MT19937(0)


def call_without_branching(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `function` as if no call were being enumerated in this thread."""
    call, THREAD.call = THREAD.call, None
    try:
        return function(*args, **kwargs)
    finally:
        THREAD.call = call


@dataclass(frozen=True)
class _SavedState:
    """What `getstate` returns for a branching generator, which has no real state."""

    call: Call
    draw_count: int


class StandIn:
    """The behavior that the three stand-in classes share.

    Attributes:
        token: Identifies the generator that this object and its copies represent.
        originals: The generator that is used outside enumerated calls, if there is one. It is in
            a tuple so that replacing the references to that generator leaves this one intact.
        is_global: Whether it represents the generator of `random` or `np.random`.
    """

    real_type: ClassVar[type]
    branching_methods: ClassVar[type[Distributions]]
    create_real: ClassVar[Callable[..., Any]]
    validator: ClassVar[Any]
    originals: tuple[Any, ...] = ()
    is_global = False

    def __init__(self, token: object = None) -> None:
        self.token = next(_TOKENS) if token is None else token
        if isinstance(self, Generator | RandomState):
            self.real_type.__init__(self, _UNUSED_BIT_GENERATOR)  # type: ignore[misc]

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_global:
            return get_global_stand_in, (self.real_type is RandomState,)
        return type(self), (self.token,)

    def get_delegate(self) -> Any:
        """Return the real generator that serves this thread outside enumerated calls."""
        scope = THREAD.scope
        if scope is None or (self.originals and not self.is_global):
            self.originals = self.originals or (type(self).create_real(),)
            return self.originals[0]
        return scope.generators.get(self.token) or self._get_private_generator(scope)

    def _get_private_generator(self, scope: Scope) -> Any:
        key = self.real_type
        if key not in scope.generators:
            if scope.seed is not None:
                seed = scope.seed % 2**32 if key is RandomState else scope.seed
                scope.generators[key] = type(self).create_real(seed)
            elif scope.parent is not None:
                scope.generators[key] = copy.deepcopy(self._get_private_generator(scope.parent))
            elif key is Generator:
                scope.generators[key] = default_rng(0)
            else:
                real_global = get_global_stand_in(key is RandomState).originals[0]
                scope.generators[key] = copy.deepcopy(real_global)
        return scope.generators[key]

    def set_seed(self, call: Call, seed: Any) -> None:
        """Make later draws of `call` concrete, unless `seed` is None, random or the time."""
        assert THREAD.scope is not None
        if seed is None or type(seed) is RandomValue or _is_read_from_clock(seed):
            call.seeded_generators.pop(self.token, None)
            THREAD.scope.constant_seed_tokens.discard(self.token)
            return
        call.seeded_generators[self.token] = call_without_branching(type(self).create_real, seed)
        THREAD.scope.constant_seed_tokens.add(self.token)

    def call_method(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call the generator method with the name `method`."""
        call, scope = get_branching_call(), THREAD.scope
        if call is None or scope is None:
            if method == "seed" and scope and not self.originals:
                scope.generators[self.token] = type(self).create_real()
            return getattr(self.get_delegate(), method)(*args, **kwargs)
        name = self._format_name(method)
        if method == "seed":
            return self.set_seed(call, next(iter((*args, *kwargs.values())), None))
        if method in STATE_SETTERS:
            return self._set_state(call, method, *args, *kwargs.values())
        if (seeded := call.seeded_generators.get(self.token)) is not None:
            return call_without_branching(getattr(seeded, method), *args, **kwargs)
        if method in STATE_GETTERS:
            return _SavedState(call, call.draw_count)
        if method == "spawn":
            return [type(self)() for _ in range(*args, *kwargs.values())]
        call.record_draw(name)
        if self.token in scope.constant_seed_tokens:
            raise_draw_error(
                name,
                "an earlier call seeded its generator with a constant, so every episode repeats "
                "the same sequence of draws",
            )
        return self._draw(call, method, args, kwargs)

    def _format_name(self, method: str) -> str:
        if self.is_global:
            return f"{'np.random' if self.real_type is RandomState else 'random'}.{method}"
        return f"{self.real_type.__name__}.{method}"

    def _set_state(self, call: Call, method: str, state: Any) -> None:
        if not isinstance(state, _SavedState):
            self.set_seed(call, 0)
            call_without_branching(getattr(call.seeded_generators[self.token], method), state)
        elif state == _SavedState(call, call.draw_count):
            self.set_seed(call, None)
        else:
            raise_draw_error(self._format_name(method), "it makes the generator repeat its draws")

    def _draw(self, call: Call, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
        name = self._format_name(method)
        if kwargs.pop("out", None) is not None:
            raise_draw_error(name, "the parameter out is not supported")
        if method == "shuffle":
            return getattr(self.branching_methods(call, name), method)(*args, **kwargs)
        example = None
        if kwargs or not _is_known_valid(method, args):
            args, kwargs = _resolve_arguments(args, kwargs)
            # The real method raises for invalid arguments, and shows the type of the result.
            example = call_without_branching(getattr(self.validator, method), *args, **kwargs)
        if branching_method := getattr(self.branching_methods(call, name), method, None):
            return branching_method(*args, **kwargs)
        if np.asarray(example).dtype.kind != "f":
            raise_draw_error(name, "its distribution is not supported")
        untracked = RandomValue(name)
        shape = np.asarray(example).shape
        return np.full(shape, untracked, object) if shape else untracked


def _is_read_from_clock(seed: object) -> bool:
    """Return whether `seed` is the current time, and the code that passes it reads the clock."""
    if not isinstance(seed, int | float):
        return False
    if not any(abs(int(time.time()) - seed // unit) < 60 for unit in (1, 10**3, 10**6, 10**9)):
        return False
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame is not None and not {"time", "time_ns", "now"}.isdisjoint(frame.f_code.co_names)


def _is_known_valid(method: str, args: tuple[Any, ...]) -> bool:
    """Recognize the most frequent calls, for which validation would double the cost."""
    if method in ("integers", "randint", "randrange") and 1 <= len(args) <= 2:
        return all(type(each) is int for each in args) and (0, *args)[-2] < args[-1] < 2**31
    return not args and method in ("random", "rand")


def _resolve_arguments(args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Make random parameters concrete, and convert iterators, which are read twice, to lists."""

    def resolve(value: Any) -> Any:
        if type(value) is RandomValue:
            return require_concrete(value)
        return list(value) if isinstance(value, Iterator) else value

    return [resolve(value) for value in args], {key: resolve(kwargs[key]) for key in kwargs}


class GeneratorStandIn(StandIn, Generator):
    """A stand-in for `np.random.Generator`."""

    real_type, branching_methods = Generator, NumpyMethods
    create_real, validator = staticmethod(default_rng), default_rng(0)

    @property
    def bit_generator(self) -> Any:
        """The bit generator of the delegate. An enumerated call cannot use it."""
        if THREAD.call is not None:
            raise_draw_error("Generator.bit_generator", "raw bits and states are not supported")
        return self.get_delegate().bit_generator


class RandomStateStandIn(StandIn, RandomState):
    """A stand-in for `np.random.RandomState`."""

    real_type, branching_methods = RandomState, NumpyMethods
    create_real, validator = RandomState, RandomState(0)


class RandomStandIn(StandIn, random.Random):
    """A stand-in for `random.Random` and `random.SystemRandom`."""

    real_type, branching_methods = random.Random, PythonMethods
    create_real, validator = random.Random, random.Random(0)


def list_methods(generator_type: type) -> list[str]:
    """Return the names of the public methods of a generator class."""
    return [
        name
        for name in dir(generator_type)
        if not name.startswith("_") and callable(getattr(generator_type, name))
    ]


def _define_method(stand_in_type: type[StandIn], name: str) -> None:
    def method(self: StandIn, /, *args: Any, **kwargs: Any) -> Any:
        return self.call_method(name, args, kwargs)

    method.__name__ = name
    setattr(stand_in_type, name, method)


STAND_IN_TYPES: dict[type, type[StandIn]] = {
    Generator: GeneratorStandIn,
    RandomState: RandomStateStandIn,
    random.Random: RandomStandIn,
    random.SystemRandom: RandomStandIn,
}
for _stand_in_type in (GeneratorStandIn, RandomStateStandIn, RandomStandIn):
    for _name in list_methods(_stand_in_type.real_type):
        _define_method(_stand_in_type, _name)


def find_stand_in_type(generator: object) -> type[StandIn] | None:
    """Return the stand-in class for `generator`, or None if it has none.

    A subclass of a generator has one if it only adds methods: it overrides no draw, and its
    instance has no attributes of its own, which a snapshot could not restore.
    """
    cls: type = type(generator)
    if cls in STAND_IN_TYPES or not issubclass(cls, GENERATOR_TYPES):
        return STAND_IN_TYPES.get(cls)
    has_attributes = vars(generator).keys() - {"gauss_next"} if cls.__dictoffset__ else False
    return None if has_attributes else _derive_stand_in_type(cast(type, cls))


@cache
def _derive_stand_in_type(subclass: type) -> type[StandIn] | None:
    real_type = next(each for each in GENERATOR_TYPES if issubclass(subclass, each))
    methods = list_methods(real_type)
    if any(getattr(subclass, name) is not getattr(real_type, name) for name in methods):
        return None
    if any(vars(base).get("__slots__") for base in subclass.__mro__):
        return None
    base = STAND_IN_TYPES[real_type]
    members = {name: getattr(base, name) for name in ("__init__", "__deepcopy__", *methods)}
    members["__reduce__"] = lambda self: (_restore_derived_stand_in, (subclass, self.token))
    return type(subclass.__name__, (subclass, base), members)


def _restore_derived_stand_in(subclass: type, token: object) -> StandIn:
    stand_in_type = _derive_stand_in_type(subclass)
    assert stand_in_type is not None
    return stand_in_type(token)


def _create_global_stand_in(module_function: Any) -> StandIn:
    generator = module_function.__self__
    stand_in = STAND_IN_TYPES[type(generator)]()
    stand_in.originals, stand_in.is_global = (generator,), True
    return stand_in


_PYTHON_GLOBAL = _create_global_stand_in(random.getstate)
_NUMPY_GLOBAL = _create_global_stand_in(np.random.get_state)


def get_global_stand_in(is_numpy: bool) -> StandIn:
    """Return the stand-in for the generator of `np.random`, or for that of `random`."""
    return _NUMPY_GLOBAL if is_numpy else _PYTHON_GLOBAL


def get_generator(value: Any) -> Any:
    """Return the object that `value` is bound to if it is a method, and otherwise `value`."""
    return value.__self__ if type(value) in (MethodType, BuiltinMethodType) else value


def is_random_source(value: object) -> bool:
    """Tell whether `create_stand_in` accepts a value.

    Args:
        value: Any object.

    Returns:
        True for a `Generator`, `RandomState`, `Random` or `SystemRandom`, for a stand-in, and for
        a bound method of one of these. True for a subclass only if it just adds methods.

    Example:
        >>> import random
        >>> from gridworlds.table.probing.draws import is_random_source
        >>> is_random_source(random.Random()), is_random_source(random.choice), is_random_source(1)
        (True, True, False)
    """
    generator = get_generator(value)
    return issubclass(type(generator), StandIn) or find_stand_in_type(generator) is not None


def create_stand_in(source: Any) -> Any:
    """Create a stateless replacement for a generator, for use in a copy of an env.

    Args:
        source: A value for which `is_random_source` is True. It is never modified.

    Returns:
        An instance of a subclass of the generator's class, or the same method of one. It branches
        inside `enumerate_draws`, and otherwise draws from the private generators of the enclosing
        `isolate_global_generators` block.

    Example:
        >>> import numpy as np
        >>> from gridworlds.table.probing.draws import create_stand_in, enumerate_draws
        >>> generator = create_stand_in(np.random.default_rng())
        >>> sorted(enumerate_draws(lambda: generator.random() < 0.25).outcomes)
        [(0.25, True), (0.75, False)]
    """
    generator = get_generator(source)
    if isinstance(generator, StandIn):
        is_private = generator.is_global or not generator.originals
        stand_in = generator if is_private else type(generator)(generator.token)
    else:
        stand_in_type = find_stand_in_type(generator)
        assert stand_in_type is not None
        stand_in = find_global_stand_in(generator) or stand_in_type()
    return stand_in if generator is source else getattr(stand_in, source.__name__)


def find_global_stand_in(generator: object) -> StandIn | None:
    """Return the stand-in for `generator` if it is one of the two global generators."""
    for stand_in in (_PYTHON_GLOBAL, _NUMPY_GLOBAL):
        if generator is stand_in.originals[0]:
            return stand_in
    return None
