"""The single envs inside a vector env, and the one model that they must have in common."""

from collections.abc import Generator, Iterator
from contextlib import suppress

from gymnasium.vector import AsyncVectorEnv

from gridworlds.table.probing.draws import isolate_global_generators
from gridworlds.table.types import Env
from gridworlds.table.world import World
from gridworlds.table.wrappers.comparison import are_equal
from gridworlds.table.wrappers.layers import (
    NoModelError,
    get_own_attribute,
    is_library_module,
    is_passive,
    list_layers,
    overrides_stock_method,
)

MODEL_ATTRIBUTES = (
    *("P", "initial_state_distrib", "isd", "goal_states", "gamma", "estimated"),
    *("state_names", "action_names", "layout", "desc", "nrow", "ncol"),
    *("step_limit", "_max_episode_steps", "fickle_passenger"),
)
"""The attributes that a model is read from. They are fetched from the workers of an async env."""


def iterate_single_envs(env: Env, strict: bool) -> Generator[Env]:
    """Yield each env of a sync or async vector env. Any other env yields nothing.

    The envs of an async env are in other processes, so each is constructed again here and given
    the worker's `MODEL_ATTRIBUTES`. Call this inside `guard_writes`.

    Raises:
        NoModelError: If `strict`, and an async env's model depends on user code. Its state in
            the workers cannot be read.
    """
    if not isinstance(env, AsyncVectorEnv):
        yield from getattr(env, "__dict__", {}).get("envs") or ()
        return
    values = {
        name: env.call("get_wrapper_attr", name)
        for name in MODEL_ATTRIBUTES
        if all(env.call("has_wrapper_attr", name))
    }
    for index, make_env in enumerate(env.env_fns):
        with isolate_global_generators():
            single_env = make_env()
        try:
            if strict:
                _check_no_user_code(single_env)
            for name in values:
                with suppress(AttributeError):  # It is read-only, so `set_attr` has not set it.
                    single_env.set_wrapper_attr(name, values[name][index])
            yield single_env
        finally:
            single_env.close()


def _check_no_user_code(env: Env) -> None:
    *wrappers, base = list_layers(env)
    user_layers = [wrapper for wrapper in wrappers if _runs_user_code(wrapper)]
    if overrides_stock_method(base, "step") or overrides_stock_method(base, "reset"):
        user_layers.append(base)
    if user_layers:
        raise NoModelError(
            f"{type(user_layers[0]).__name__} runs your own code in the workers of this async "
            "vector env, where its state cannot be read. Pass one copy of the env, such as "
            '`envs.env_fns[0]()` with the same attributes set, or use vectorization_mode="sync".'
        )


def _runs_user_code(wrapper: Env) -> bool:
    if is_passive(wrapper):
        return False
    function = get_own_attribute(
        wrapper, "func"
    )  # Gymnasium's Transform* wrappers keep their function here.
    definitions = [type(wrapper)] if function is None else [type(wrapper), function]
    return not all(is_library_module(getattr(each, "__module__", None)) for each in definitions)


def get_common_model(worlds: Iterator[World]) -> World | None:
    """Return the first of `worlds`, or None if there is none.

    Raises:
        ValueError: If another of `worlds` differs from the first.
    """
    first = next(worlds, None)
    for index, other in enumerate(worlds, start=1):
        for name in ("table", "start", "step_limit", "goal_states", "gamma"):
            if not are_equal(getattr(first, name), getattr(other, name)):
                raise ValueError(
                    f"Copies 0 and {index} of this vector env differ in their {name}, so no single "
                    "model describes it. Pass one copy of the env."
                )
    return first
