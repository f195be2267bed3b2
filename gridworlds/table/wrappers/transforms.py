"""Apply stateless reward and action wrappers to a table, without enumerating its states."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gridworlds.table.building import with_entries
from gridworlds.table.layout import remap_layout_actions
from gridworlds.table.names import Index, as_key
from gridworlds.table.probing.write_guard import BlockedWriteError
from gridworlds.table.terminals import find_idle_states, list_pair_entries
from gridworlds.table.types import Env
from gridworlds.table.world import World
from gridworlds.table.wrappers.layers import build_rejection
from gridworlds.table.wrappers.spaces import get_discrete_range, get_space, is_discrete
from gridworlds.table.wrappers.statelessness import (
    StatefulError,
    WrapperProbe,
    check_equal,
    evaluate_stateless,
)

MIXED_BATCH_ENTRIES = 64
"""Enough to detect a vector wrapper whose sub-environments affect one another."""


def apply_reward_wrapper(wrapper: Env, inner: World) -> World:
    """Return `inner` with `wrapper.reward` applied to the rewards of its table."""
    # No step is taken from a wall or a terminal state, so their rewards stay 0.
    table = inner.table
    is_unused = find_idle_states(table).copy()
    continues = ~np.repeat(is_unused, table.entry_counts) & ~table.terminated
    is_unused[table.next_state[continues & (table.probability > 0)]] = False
    if inner.start is not None:
        is_unused[inner.start > 0] = False
    is_transformed = np.repeat(~is_unused, table.entry_counts)

    inputs = np.unique(table.reward[is_transformed])
    outputs = _convert_rewards(wrapper, _evaluate_method(wrapper, inner, "reward", inputs.tolist()))
    if not (is_finite := np.isfinite(outputs)).all():
        index = is_finite.argmin()
        raise ValueError(
            f"{type(wrapper).__name__} turns the reward {inputs[index]} into {outputs[index]}"
        )
    rewards = table.reward.copy()
    rewards[is_transformed] = outputs[np.searchsorted(inputs, table.reward[is_transformed])]
    return replace(inner, table=replace(table, reward=rewards))


def _convert_rewards(wrapper: Env, results: list[object]) -> NDArray[np.float64]:
    for result in results:
        if not hasattr(result, "__float__"):
            raise ValueError(
                f"{type(wrapper).__name__}.reward returned {result!r}, but a reward must be one "
                "number. Combine the components of a vector reward in a RewardWrapper."
            )
    return np.array(results, dtype=float)


def apply_action_wrapper(wrapper: Env, inner: World) -> World:
    """Return the model whose actions `wrapper.action` maps to the actions of `inner`."""
    table, names = inner.table, inner.named_actions
    if not is_discrete(space := get_space(wrapper, "action")):
        raise build_rejection(wrapper, f"takes its actions from {space}, which is not Discrete")
    actions = get_discrete_range(space)
    results, columns = _evaluate_method(wrapper, inner, "action", actions), []
    for action, result in zip(actions, results, strict=True):
        if (column := names.find(result)) is None:
            raise build_rejection(
                wrapper, f"turns action {action} into {result!r}, which `P` lacks"
            )
        columns.append(column)

    available = table.available
    loses_actions = (
        available.any(axis=1) & ~available[:, columns].any(axis=1) & ~find_idle_states(table)
    )
    if loses_actions.any():
        state = table.states[int(loses_actions.argmax())]
        raise build_rejection(wrapper, f"leaves state {state!r} without an available action")
    pairs = (np.arange(table.n_states)[:, None] * table.n_actions + columns).ravel()
    base_actions = inner.inner_actions or range(table.n_actions)
    # An integer label of the inner env would be confused with the wrapper's own integer actions.
    labels = tuple(names.labels[column] for column in columns)
    has_integer_labels = any(isinstance(label, int | np.integer) for label in labels)
    return replace(
        inner,
        table=replace(with_entries(table, *list_pair_entries(table, pairs)), actions=actions),
        action_names=None if has_integer_labels else labels,
        layout=remap_layout_actions(inner.layout, columns),
        inner_actions=tuple(base_actions[column] for column in columns),
    )


def _evaluate_method(
    wrapper: Env, inner: World, method: str, arguments: Sequence[float]
) -> list[object]:
    """Return the result of the wrapper's `method` for each argument, if it is stateless."""

    def call_method(wrapper_copy: Env, argument: float) -> object:
        function = getattr(wrapper_copy, method)
        try:
            result = function(argument)
        except TypeError, IndexError, AttributeError:
            # A table stores floats, but the env may return integers, which can be indices.
            if not (isinstance(argument, float) and argument.is_integer()):
                raise
            result = function(int(argument))
        return result if type(result) is float or type(result) is Index else as_key(result)

    probe = WrapperProbe(wrapper, inner)
    name = f"{type(wrapper).__name__}.{method}"
    with probe.activate():
        try:
            if probe.batch_size:
                return _evaluate_batches(probe, f"{name}s", f"{method}s", arguments)
            return evaluate_stateless(probe, name, call_method, arguments)
        except BlockedWriteError:
            raise
        except StatefulError as error:
            raise build_rejection(wrapper, f"is not stateless ({error})") from None
        except Exception as error:
            raise build_rejection(wrapper, f"fails on a copy of the env ({error!r})") from error


def _evaluate_batches(
    probe: WrapperProbe, name: str, method: str, arguments: Sequence[float]
) -> list[object]:
    """Evaluate a vector wrapper. Mixed batches reveal a result that depends on other entries."""
    inputs, size = np.array(arguments), probe.batch_size
    indices = [np.full(size, index) for index in range(len(inputs))]
    mixed_shape = MIXED_BATCH_ENTRIES // size + 1, size
    indices += list(np.random.default_rng(0).integers(len(inputs), size=mixed_shape))
    batches = [inputs[batch_indices] for batch_indices in indices]
    outputs = evaluate_stateless(
        probe,
        name,
        lambda wrapper, batch: np.array(getattr(wrapper, method)(batch.copy())),
        batches,
    )
    results = np.array([output[0] for output in outputs[: len(inputs)]])
    for batch_indices, batch, output in zip(indices, batches, outputs, strict=True):
        check_equal(name, batch, results[batch_indices], output)
    return list(results.tolist())
