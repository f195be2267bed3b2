"""The layers of a wrapped env, from any library, and what each layer is known to change."""

import inspect
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cache, lru_cache
from typing import Any

import numpy as np
from gymnasium import Wrapper
from gymnasium.vector import VectorEnv, VectorWrapper

from gridworlds.table.types import Env
from gridworlds.table.world import World

DEFAULT_ENV_GAMMA = 0.99
"""The discount of an env that has no `gamma`."""
MIN_FOREIGN_GAMMA = 0.5
"""Below this, the `gamma` of another library's env is more likely a rate than a discount."""


class WrapperEffect(Enum):
    """What a wrapper's `step` or `reset` changes in the values that pass through it."""

    NOTHING = auto()
    REWARDS = auto()
    ACTIONS = auto()
    OBSERVATIONS = auto()
    HISTORY = auto()
    """Observations, by adding earlier observations or the time."""
    ANYTHING = auto()


_LIBRARIES = {"gymnasium", "gym", "shimmy", "stable_baselines3"}
_STOCK_ENV_MODULES = ("gymnasium.envs.", "gym.envs.", "gridworlds.")
_DECLARED_PASSIVE = "is_passive_wrapper"
"""The class attribute that declares a wrapper passive, and its entry in `_STOCK_WRAPPERS`."""
_PASSIVE_WRAPPERS = {
    *("HumanRendering", "Monitor", "PassiveEnvChecker", "RecordVideo", "RenderCollection"),
    _DECLARED_PASSIVE,
}
_STOCK_WRAPPERS = {
    WrapperEffect.NOTHING: _PASSIVE_WRAPPERS
    | {"ArrayConversion", "Autoreset", "DictInfoToList", "OrderEnforcing", "TimeLimit"}
    | {"RecordEpisodeStatistics", "StepAPICompatibility", "EnvCompatibility"}
    | {"GymV21CompatibilityV0", "GymV26CompatibilityV0"},
    WrapperEffect.REWARDS: {"RewardWrapper", "VectorRewardWrapper"},
    WrapperEffect.ACTIONS: {"ActionWrapper", "VectorActionWrapper"},
    WrapperEffect.OBSERVATIONS: {"ObservationWrapper", "VectorObservationWrapper"}
    | {"DelayObservation", "NormalizeObservation", "VectorizeTransformObservation"},
    WrapperEffect.HISTORY: {"FrameStackObservation", "TimeAwareObservation"},
}
_BASE_CLASSES = {"Env", "VectorEnv", "Wrapper", "VectorWrapper"}


class NoModelError(ValueError):
    """The env has no transition table, or its table does not describe it."""


def is_env(source: object) -> bool:
    """Return whether `source` is an env, as opposed to a table or a model."""
    return hasattr(source, "P") or (hasattr(source, "step") and hasattr(source, "reset"))


def get_inner_env(layer: Env) -> Env | None:
    """Return the env that `layer` wraps: its `env`, or else the attribute whose `P` it exposes."""
    if isinstance(layer, Wrapper | VectorWrapper):
        return layer.env
    attributes = getattr(layer, "__dict__", {})
    if isinstance(layer, VectorEnv) or isinstance(attributes.get("world"), World):
        return None
    if is_env(attributes.get("env")):
        return attributes["env"]
    for value in attributes.values():
        table = getattr(value, "P", None) if hasattr(type(value), "step") else None
        if table is not None and table is getattr(layer, "P", None):
            return value
    return None


def list_layers(env: Env) -> list[Env]:
    """Return `env` and every env that it wraps, outermost first."""
    layers = [env]
    while (inner := get_inner_env(layers[-1])) is not None and not any(inner is x for x in layers):
        layers.append(inner)
    return layers


def list_stock_classes(layer: Env, method: str) -> tuple[str, ...] | None:
    """Return the names of the library classes that define `method`, or None if user code does."""
    if method in getattr(layer, "__dict__", ()):
        return None
    layer_class: type = type(layer)
    return _list_stock_classes(layer_class, method)


@lru_cache(maxsize=256)  # Far more than the number of wrapper classes in one program.
def _list_stock_classes(layer_class: type, method: str) -> tuple[str, ...] | None:
    names = []
    for cls in layer_class.__mro__:
        if method not in vars(cls):
            continue
        if vars(cls).get(_DECLARED_PASSIVE) is True:
            names.append(_DECLARED_PASSIVE)
        elif get_package_name(cls.__module__) not in _LIBRARIES:
            return None
        elif cls.__name__ not in _BASE_CLASSES:
            names.append(cls.__name__)
    return tuple(names)


def find_stock_class(env: Env, method: str) -> Any:
    """Return the class of a stock env from which `env` inherits `method`, or None."""
    classes = (cls for cls in type(env).__mro__ if method in vars(cls))
    return next((cls for cls in classes if cls.__module__.startswith(_STOCK_ENV_MODULES)), None)


def overrides_stock_method(env: Env, method: str) -> bool:
    """Return whether `env` replaces the `method` that it inherits from a stock env."""
    if (stock_class := find_stock_class(env, method)) is None:
        return False
    return method in vars(env) or getattr(type(env), method) is not getattr(stock_class, method)


def is_passive(layer: Env) -> bool:
    """Return whether `layer` only records, renders or warns, so that a copy can omit it.

    A class declares this of the `step` and `reset` that it defines with the class attribute
    `is_passive_wrapper = True`. A subclass that overrides either must declare it again.
    """
    step_classes, reset_classes = (list_stock_classes(layer, name) for name in ("step", "reset"))
    if not step_classes or reset_classes is None:
        return False
    return _PASSIVE_WRAPPERS.issuperset(step_classes + reset_classes)


def get_package_name(module: str | None) -> str:
    """Return the top-level package of a module name."""
    return str(module).partition(".")[0]


def is_library_module(module: str | None) -> bool:
    """Return whether `module` belongs to gridworlds or to a library whose wrappers are known."""
    return get_package_name(module) in _LIBRARIES or get_package_name(module) == "gridworlds"


def is_user_module(module: str, also: Collection[str] = ()) -> bool:
    """Return whether `module` is user code: not installed, or else in a package named in `also`."""
    package = get_package_name(module)
    if package in sys.stdlib_module_names or is_library_module(module):
        return False
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return package in also or not ("site-packages" in path or "dist-packages" in path)


def classify_wrapper(wrapper: Env, method: str = "step") -> WrapperEffect:
    """Classify what `method` of `wrapper` changes. An override in user code may change anything."""
    if (classes := list_stock_classes(wrapper, method)) is None:
        return WrapperEffect.ANYTHING
    return _classify_stock_classes(classes)


@cache
def _classify_stock_classes(classes: tuple[str, ...]) -> WrapperEffect:
    effects = {
        next(
            (key for key, names in _STOCK_WRAPPERS.items() if name in names), WrapperEffect.ANYTHING
        )
        for name in classes
    }
    if effects == {WrapperEffect.HISTORY, WrapperEffect.OBSERVATIONS}:
        return WrapperEffect.HISTORY
    # With two stock base classes, the method of one may or may not call that of the other.
    return (
        WrapperEffect.ANYTHING if len(effects) > 1 else next(iter(effects), WrapperEffect.NOTHING)
    )


def get_own_attribute(layer: Env, name: str) -> Any:
    """Return the attribute `name` of `layer`, or None if only its `__getattr__` forwards one."""
    forwards = hasattr(type(layer), "__getattr__") and get_inner_env(layer) is not None
    if forwards and inspect.getattr_static(layer, name, None) is None:
        return None
    return getattr(layer, name, None)


def has_table(layer: Env) -> bool:
    """Return whether `layer.P` has the structure of a transition table, valid or not.

    An env may use the name for something else, such as a price or a covariance matrix.
    """
    if (table := get_own_attribute(layer, "P")) is None or isinstance(
        get_own_attribute(layer, "world"), World
    ):
        return table is not None
    entries = (
        entry
        for row in _get_items(table)
        for outcomes in _get_items(row)
        for entry in _get_items(outcomes)
    )
    return len(list(_get_items(next(entries, None)))) >= 3


def _get_items(container: object) -> Iterable[object]:
    if isinstance(container, Mapping):
        return (container[key] for key in container)
    if isinstance(container, np.ndarray):
        return container if container.ndim and not isinstance(container, np.matrix) else ()
    return container if isinstance(container, Sequence) and not isinstance(container, str) else ()


def split_layers(env: Env) -> tuple[list[Env], Env]:
    """Return the wrappers around the layer that has the model, outermost first, and that layer.

    That is the outermost layer with a table that no inner layer has. If there is none, it is the
    outermost layer with any other `P`, and otherwise the innermost layer.
    """
    layers = list_layers(env)
    tables = [get_own_attribute(layer, "P") for layer in layers]
    depths = [
        depth
        for depth, table in enumerate(tables)
        if table is not None and not any(table is inner for inner in tables[depth + 1 :])
    ] or [len(layers) - 1]
    if len(depths) > 1:
        depths = [depth for depth in depths if has_table(layers[depth])] or depths
    return layers[: depths[0]], layers[depths[0]]


def get_model_layer(env: Env) -> Env:
    """Return the layer that has the model, or the innermost layer if none has."""
    return split_layers(env)[1]


def changes_observations(wrapper: Env) -> bool:
    """Return whether `wrapper` changes observations. For an unknown wrapper, compare the spaces."""
    if (change := classify_wrapper(wrapper)) is not WrapperEffect.ANYTHING:
        return change in (WrapperEffect.OBSERVATIONS, WrapperEffect.HISTORY)
    if hasattr(type(wrapper), "observation"):
        return True
    outer, inner = (
        getattr(x, "observation_space", None) for x in (wrapper, get_inner_env(wrapper))
    )
    return outer is not None and inner is not None and repr(outer) != repr(inner)


def get_state_layer(env: Env) -> Env:
    """Return the outermost layer whose observations are the model's states."""
    wrappers, model_layer = split_layers(env)
    observation_wrappers = [wrapper for wrapper in wrappers if changes_observations(wrapper)]
    if observation_wrappers and has_table(model_layer):
        return get_inner_env(observation_wrappers[-1])
    return env


def hides_states(env: Env) -> bool:
    """Return whether `env` has a model, and wrappers that map its states to other observations."""
    return get_state_layer(env) is not env


def get_step_limit(env: Env) -> int | None:
    """Return the smallest step limit of any layer, or None if there is none."""
    *wrappers, base = list_layers(env)
    limits = [
        w._max_episode_steps for w in wrappers if list_stock_classes(w, "step") == ("TimeLimit",)
    ]
    if isinstance(getattr(base, "world", None), World):
        limits.append(getattr(base, "step_limit", None))
    if isinstance(base, VectorEnv):
        limits.append(getattr(base, "max_episode_steps", None))
    return min((int(limit) for limit in limits if limit is not None), default=None)


def read_gamma(env: Env) -> tuple[float, str | None]:
    """Return the env's `gamma`, or 0.99, and an error message if it may not be a discount.

    `env.gamma = ...` sets an attribute of the outermost wrapper, so wrappers are read too. In an
    unknown wrapper, such as `NormalizeReward`, `gamma` is the wrapper's own parameter.
    """
    wrappers, model_layer = split_layers(env)
    known = [
        wrapper for wrapper in wrappers if classify_wrapper(wrapper) is not WrapperEffect.ANYTHING
    ]
    for layer in (*known, *list_layers(model_layer)):
        if (gamma := get_own_attribute(layer, "gamma")) is None:
            continue
        is_stock_wrapper = get_package_name(type(layer).__module__) in _LIBRARIES and any(
            layer is wrapper for wrapper in known
        )
        if _is_defined_here(model_layer if is_stock_wrapper else layer):
            return gamma, None
        is_number = np.ndim(gamma) == 0 and hasattr(gamma, "__float__")
        if is_number and MIN_FOREIGN_GAMMA <= gamma <= 1:
            return gamma, None
        is_discount = is_number and 0 <= gamma <= 1
        return (gamma if is_discount else DEFAULT_ENV_GAMMA), (
            f"{type(layer).__name__}.gamma is {gamma}, which is not between {MIN_FOREIGN_GAMMA} "
            "and 1, so it may not be a discount. Pass the discount, such as "
            f"gamma={DEFAULT_ENV_GAMMA}"
            + (f", or gamma={gamma} to confirm that value." if is_discount else ".")
        )
    return DEFAULT_ENV_GAMMA, None


def _is_defined_here(layer: Env) -> bool:
    return any(get_package_name(cls.__module__) == "gridworlds" for cls in type(layer).__mro__)


def get_default_gamma(env: Env) -> float:
    """Return the discount for a call that was given no `gamma`: the env's own, or else 0.99.

    Raises:
        ValueError: If the env is from another library and its `gamma` is not between 0.5 and 1.
    """
    gamma, error = read_gamma(env)
    if error is not None:
        raise ValueError(error)
    return gamma


def build_rejection(layer: Env, cause: str) -> NoModelError:
    """Return the error for a `layer` that makes the env differ from its table."""
    argument = "one copy of the env" if isinstance(layer, VectorEnv) else "it"
    return NoModelError(
        f"{type(layer).__name__} {cause}, so `P` does not describe the env that you step. Call "
        f"`gridworlds.tabulate(env)` on {argument}, which derives the model from `reset` and "
        f"`step`. `env.unwrapped.P` is the model without the effect of {type(layer).__name__}."
    )
