"""The substitutes for the functions and constructors of `random`, `np.random` and Gymnasium."""

import inspect
import random
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NoReturn, cast

import numpy as np
from gymnasium.utils import seeding
from numpy.random import Generator, RandomState

from gridworlds.table.probing.draws.context import THREAD, get_branching_call, raise_draw_error
from gridworlds.table.probing.draws.stand_ins import (
    GeneratorStandIn,
    RandomStandIn,
    RandomStateStandIn,
    StandIn,
    call_without_branching,
    get_global_stand_in,
    list_methods,
)
from gridworlds.table.probing.draws.values import RandomValue

INTERCEPTED_MODULES = (random, np.random, seeding)
_DEFAULT_RNG, _SEED_GYMNASIUM = np.random.default_rng, seeding.np_random
_INITIALIZE_RANDOM = random.Random.__init__


def _create_seeded[S: StandIn](stand_in: S, seed: Any) -> S:
    assert THREAD.call is not None
    stand_in.set_seed(THREAD.call, seed)
    return stand_in


def _create_default_rng(seed: Any = None) -> Generator:
    if get_branching_call() is None or isinstance(seed, Generator):
        return _DEFAULT_RNG(seed)
    return cast(Generator, _create_generator(GeneratorStandIn, seed))


def _create_gymnasium_generator(seed: Any = None) -> tuple[Generator, int]:
    if get_branching_call() is None:
        return _SEED_GYMNASIUM(seed)
    return _create_seeded(GeneratorStandIn(), seed), -1 if seed is None else seed


def initialize_random(self: Any, x: Any = None) -> None:
    if get_branching_call() is None or type(self) not in (random.Random, random.SystemRandom):
        _INITIALIZE_RANDOM(self, x)
        return
    seed = x if type(self) is random.Random else None
    self.__class__ = RandomStandIn
    StandIn.__init__(self)
    _create_seeded(self, seed)


def _create_factory(real_type: type, create: Callable[..., Any]) -> type:
    """Return a substitute for the immutable `real_type`, whose constructor is `create`.

    Outside enumerated calls, and in `isinstance` and `issubclass`, it equals `real_type`.
    """

    class FactoryMeta(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if cls is not factory:
                return super().__call__(*args, **kwargs)
            if get_branching_call() is None:
                return real_type(*args, **kwargs)
            return create(*args, *kwargs.values())

        def __instancecheck__(cls, instance: object) -> bool:
            return issubclass(type(instance), cls)

        def __subclasscheck__(cls, subclass: type) -> bool:
            return type.__subclasscheck__(real_type if cls is factory else cls, subclass)

    factory = FactoryMeta(real_type.__name__, (real_type,), {})
    return factory


class _UnseededBitGenerator:
    """A bit generator that an enumerated call creates without a constant seed."""

    def __getattr__(self, name: str) -> NoReturn:
        raise_draw_error(f"BitGenerator.{name}", "raw bits and states are not supported")


def _create_bit_generator(real_type: type, seed: Any = None, *others: Any) -> Any:
    if seed is None or type(seed) is RandomValue:
        return _UnseededBitGenerator()
    assert THREAD.call is not None
    bit_generator = call_without_branching(real_type, seed, *others)
    THREAD.call.seeded_generators[bit_generator] = bit_generator
    return bit_generator


def _create_generator(stand_in_type: type[StandIn], seed: Any = None) -> Any:
    """Return a stand-in for a new generator. `seed` may also be a bit generator."""
    assert THREAD.call is not None
    if isinstance(seed, np.random.BitGenerator) and seed not in THREAD.call.seeded_generators:
        # Its state outlives the call, so its draws are neither constant nor enumerable.
        return stand_in_type.real_type(seed)
    return _create_seeded(stand_in_type(), None if type(seed) is _UnseededBitGenerator else seed)


def _list_substitutes() -> list[tuple[Any, str, Any]]:
    patches: list[tuple[Any, str, Any]] = [
        (np.random, "default_rng", _create_default_rng),
        (seeding, "np_random", _create_gymnasium_generator),
    ]
    constructors: dict[type, Callable[..., Any]] = {
        Generator: partial(_create_generator, GeneratorStandIn),
        RandomState: partial(_create_generator, RandomStateStandIn),
    }
    for cls in (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.SFC64):
        constructors[cls] = partial(_create_bit_generator, cls)
    patches += [
        (np.random, cls.__name__, _create_factory(cls, create))
        for cls, create in constructors.items()
    ]
    for module in (random, np.random):
        stand_in = get_global_stand_in(module is np.random)
        names = [name for name in list_methods(stand_in.real_type) if hasattr(module, name)]
        patches += [(module, name, getattr(stand_in, name)) for name in names]
    random_sample = getattr(get_global_stand_in(True), "random_sample")  # noqa: B009
    return [*patches, (np.random, "sample", random_sample), (np.random, "ranf", random_sample)]


# Maps the id of each original to (original, substitute). Storing the original keeps its id unique.
SUBSTITUTES = {
    id(getattr(module, name)): (getattr(module, name), substitute)
    for module, name, substitute in _list_substitutes()
}


class InterceptedModule(ModuleType):
    """The class of `INTERCEPTED_MODULES` inside a block. Their dictionaries are not modified."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if THREAD.scope is None or id(value) not in SUBSTITUTES:
            return value
        caller = inspect.currentframe().f_back  # type: ignore[union-attr]
        # The JIT compiler recognizes the original functions by identity.
        if caller is not None and (str(caller.f_globals.get("__name__")).startswith("numba.")):
            return value
        return SUBSTITUTES[id(value)][1]
