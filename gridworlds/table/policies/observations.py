"""Decide whether a policy is indexed by states or by the output of observation wrappers.

A function and a learner's result take the observation, as in a training loop. A planner's result
is indexed by states. An array or a dict is indexed by whichever of the two it fits.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from copy import copy
from typing import Any, Protocol, TypeGuard

import numpy as np
from numpy.typing import NDArray

from gridworlds.table.names import as_key, is_pandas
from gridworlds.table.policies.policy import Policy, PolicyFunction, PolicyLike
from gridworlds.table.terminals import find_idle_states
from gridworlds.table.types import Observation
from gridworlds.table.world import Observer, World
from gridworlds.table.wrappers.spaces import list_component_ranges, to_key


class Result(Protocol):
    """The result of a planner or a learner."""

    @property
    def policy(self) -> NDArray[Any]: ...


def is_result(policy: object) -> TypeGuard[Result]:
    """Tell whether `policy` is the result of a planner or a learner."""
    return isinstance(getattr(policy, "policy", None), np.ndarray)


def get_observation_function(policy: PolicyLike, world: World) -> PolicyFunction | None:
    """Return `policy` as a function of the observation, or None if it is indexed by states."""
    if is_result(policy):
        # An unknown wrapper may change observations without declaring it.
        is_wrapped = world.observer is not None or bool(world.skipped)
        sees_observations = getattr(policy, "sees_observations", None)
        # A tabulated env observes state numbers, and its table lists the real observations.
        is_function = sees_observations is not None and (
            is_wrapped or (sees_observations and world.observation_keys is None)
        )
        return policy if callable(policy) and is_function else None
    if callable(policy):
        return policy
    if world.observer is None or isinstance(policy, Policy):
        return None
    if is_pandas(policy):
        policy = _convert_pandas(policy)
    if isinstance(policy, Mapping):
        is_indexed_by_states = _has_state_keys(policy, world, world.observer)
        return None if is_indexed_by_states else create_dict_lookup(policy, world.observer.name)
    return _create_array_lookup(policy, world, world.observer)


def _convert_pandas(policy: Any) -> Mapping[Hashable, object]:
    if policy.ndim == 2 and "action" not in policy.columns:
        return policy.fillna(0.0).to_dict("index")
    return (policy if policy.ndim == 1 else policy["action"]).to_dict()


def _has_state_keys(policy: Mapping[Hashable, object], world: World, observer: Observer) -> bool:
    """Return whether the keys of `policy` are states, and not observations of `observer`."""
    ranges, states = (
        _list_component_ranges(world, observer),
        [world.named_states.find(key) for key in policy],
    )
    fits_observations = all(_find_flat_index(key, ranges) is not None for key in policy)
    is_missing = ~find_idle_states(world.table)
    is_missing[[state for state in states if state is not None]] = False
    if None not in states and (hasattr(policy, "__missing__") or not is_missing.any()):
        if fits_observations and policy:
            _check_unambiguous(world, observer, ranges, world.named_states.find)
        return True
    return None not in states and not fits_observations


def create_dict_lookup(policy: Mapping[Hashable, object], env_name: str) -> PolicyFunction:
    """Return a function that looks up an observation in `policy`, and adds no key to it."""
    entries = copy(policy) if hasattr(policy, "__missing__") else policy

    def look_up(observation: Observation) -> object:
        try:
            return entries[to_key(observation)]
        except KeyError, TypeError:
            raise ValueError(
                f"The policy has no action for {observation!r}, an observation of {env_name}"
            ) from None

    return look_up


def _create_array_lookup(policy: Any, world: World, observer: Observer) -> PolicyFunction | None:
    ranges, n_states = _list_component_ranges(world, observer), world.table.n_states
    sizes = tuple(map(len, ranges))
    try:
        shape = np.shape(policy)
    except ValueError:  # Some entries are actions, and others are probabilities.
        shape = (len(policy),)
    has_component_axes = len(sizes) > 1 and shape[: len(sizes)] == sizes
    is_timed = shape[1:2] == (n_states,) and shape[1:] != (world.table.n_actions,)
    if shape[:1] == (n_states,) or is_timed:
        if has_component_axes or math.prod(sizes) == n_states:
            _check_unambiguous(world, observer, ranges, lambda each: _find_flat_index(each, ranges))
        return None
    if not has_component_axes and shape[:1] != (math.prod(sizes),):
        return None
    entries = np.reshape(policy, (-1, *shape[len(sizes) :])) if has_component_axes else policy

    def look_up(observation: Observation) -> object:
        if (index := _find_flat_index(observation, ranges)) is None:
            raise ValueError(f"{observer.name} gave {observation!r}, which is not in its space")
        return entries[index]

    return look_up


def _list_component_ranges(world: World, observer: Observer) -> list[range]:
    """Return each component's range. Without a discrete space, assume state numbers."""
    return list_component_ranges(observer.space) or [range(world.table.n_states)]


def _find_flat_index(observation: Observation, ranges: list[range]) -> int | None:
    """Return the row-major index of `observation`, or None if it is out of range."""
    key = as_key(observation)
    numbers = key if isinstance(key, tuple) else (key,)
    if len(numbers) != len(ranges):
        return None
    index = 0
    for number, component_range in zip(map(as_key, numbers), ranges, strict=True):
        if not isinstance(number, int) or number not in component_range:
            return None
        index = index * len(component_range) + component_range.index(number)
    return index


def _check_unambiguous(
    world: World,
    observer: Observer,
    ranges: list[range],
    find_entry: Callable[[Observation], int | None],
) -> None:
    """Raise if indexing by observation is possible, and selects another state's entry."""
    if len(ranges) == 1 and math.prod(getattr(observer.space, "shape", None) or ()) > 1:
        return
    try:
        is_ambiguous = False
        for state in np.flatnonzero(~find_idle_states(world.table)).tolist():
            if _find_flat_index(observation := observer.observation(state), ranges) is None:
                return
            is_ambiguous |= find_entry(observation) != state
    except ValueError:  # The observations are not a function of the state.
        is_ambiguous = list_component_ranges(observer.space) is not None
    if is_ambiguous:
        raise build_ambiguity_error(observer.name)


def build_ambiguity_error(wrapper: str) -> ValueError:
    """Return the error for a policy that fits the states and the observations of `wrapper`."""
    return ValueError(
        f"This policy could be indexed by the states, or by the observations of {wrapper}. For "
        "observations, pass `lambda observation: policy[observation]`. For states, pass a "
        "planner's result, or the env without that wrapper."
    )
