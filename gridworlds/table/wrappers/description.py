"""Read an env into a `World`: first the layer that has the table, then each wrapper around it."""

from contextlib import closing, nullcontext
from dataclasses import replace

from gymnasium.vector import VectorEnv

from gridworlds.table import read_env_table, read_table
from gridworlds.table.probing.write_guard import BlockedWriteError, guard_writes
from gridworlds.table.types import Env
from gridworlds.table.variables import read_variables
from gridworlds.table.world import World
from gridworlds.table.wrappers.comparison import are_equal
from gridworlds.table.wrappers.layers import (
    NoModelError,
    WrapperEffect,
    build_rejection,
    changes_observations,
    classify_wrapper,
    get_own_attribute,
    get_step_limit,
    has_table,
    is_env,
    list_layers,
    read_gamma,
    split_layers,
)
from gridworlds.table.wrappers.model_layer import read_goal_states, read_model_layer
from gridworlds.table.wrappers.observer import WrapperObserver
from gridworlds.table.wrappers.overrides import apply_overrides
from gridworlds.table.wrappers.resets import find_start
from gridworlds.table.wrappers.transforms import apply_action_wrapper, apply_reward_wrapper
from gridworlds.table.wrappers.vectors import get_common_model, iterate_single_envs


def read_env_model(env: Env) -> World:
    """Return the model of `env` as its user steps it, wrappers included.

    Raises:
        NoModelError: If the env has no table, or a layer makes it differ from its table.
        ValueError: If the table is invalid.
    """
    return _read_env(env, strict=True)


def read_partial_model(source: object) -> World:
    """Return enough of the model of an env, a table or an `MDP` to label and draw it.

    A wrapper that `read_env_model` rejects is ignored, and is named in `World.skipped`.
    """
    if isinstance(source, World):
        return source
    if is_env(source):
        return _read_env(source, strict=False)
    table = read_table(source)
    return World(table, variables=read_variables(None, table.states))


def _read_env(env: Env, strict: bool) -> World:
    wrappers, model_layer = split_layers(env)
    if get_own_attribute(model_layer, "P") is None:
        return _apply_layers(env, wrappers, _read_vector_env(model_layer, strict), strict)
    world = _apply_layers(env, [*wrappers, model_layer], read_model_layer(model_layer), strict)
    step_limits = [limit for limit in (get_step_limit(env), world.step_limit) if limit is not None]
    gamma, gamma_error = read_gamma(env)
    return replace(
        world, step_limit=min(step_limits, default=None), gamma=gamma, gamma_error=gamma_error
    )


def _apply_layers(env: Env, layers: list[Env], world: World, strict: bool) -> World:
    """Apply `layers` of `env` to `world`, innermost first."""
    model_layer = split_layers(env)[1]
    for layer in reversed(layers):
        if layer is not model_layer and changes_observations(layer):
            world = replace(world, observer=WrapperObserver(layer, world))
        try:
            if layer is model_layer:
                _check_table_is_used(layer, world)
                world = apply_overrides(layer, world, get_step_limit(env))
            else:
                world = _apply_wrapper(layer, world)
        except (NoModelError, BlockedWriteError) as error:
            if strict:  # `rollout` and the learners then step the real env, which may write.
                raise NoModelError(str(error)) from error.__cause__
            world = replace(world, skipped=(*world.skipped, type(layer).__name__))
    return world


def _read_vector_env(env: Env, strict: bool) -> World:
    # One guard serves the probes of all the single envs.
    guard = guard_writes() if isinstance(env, VectorEnv) else nullcontext()
    with guard, closing(iterate_single_envs(env, strict)) as single_envs:
        worlds = (_read_env(single_env, strict) for single_env in single_envs)
        world = get_common_model(worlds) if strict else next(worlds, None)
    if world is None:
        raise NoModelError(
            f"{type(env).__name__} has no transition table `.P`, and a model is needed here. "
            "`gridworlds.tabulate(env)` derives one from an env with finitely many states, "
            "`gridworlds.discretize` from a continuous env, and `gridworlds.from_function` from a "
            "function of the state and action. `agents.rollout` and the learners need none."
        )
    return world


def _check_table_is_used(model_layer: Env, world: World) -> None:
    if get_own_attribute(model_layer, "fickle_passenger"):
        raise build_rejection(model_layer, "with fickle_passenger=True has hidden state")
    # `env.P = ...` sets an attribute of the outermost wrapper, which `step` never reads.
    *wrappers, base = list_layers(model_layer)
    only_delegates = wrappers and all(
        classify_wrapper(wrapper) is WrapperEffect.NOTHING for wrapper in wrappers
    )
    if only_delegates and has_table(base) and not are_equal(world.table, read_env_table(base)):
        raise NoModelError(
            f"The `P` on {type(model_layer).__name__} is not the one that `step` uses. Assign it "
            "to `env.unwrapped.P` instead, or pass the table itself."
        )


def _apply_wrapper(wrapper: Env, inner: World) -> World:
    change = classify_wrapper(wrapper)
    if change is WrapperEffect.ANYTHING:
        raise build_rejection(wrapper, "overrides `step` and may change the dynamics")
    if classify_wrapper(wrapper, "reset") is WrapperEffect.ANYTHING:
        inner = replace(inner, start=find_start(wrapper, inner))
    if (goal_states := read_goal_states(wrapper, inner.table)) is not None:
        inner = replace(inner, goal_states=goal_states)
    if change is WrapperEffect.REWARDS:
        return apply_reward_wrapper(wrapper, inner)
    if change is WrapperEffect.ACTIONS:
        return apply_action_wrapper(wrapper, inner)
    return inner
