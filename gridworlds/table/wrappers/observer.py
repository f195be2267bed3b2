"""The observation that an agent receives in each state, through observation wrappers."""

import sys
from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import cached_property

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from gridworlds.table.probing.write_guard import BlockedWriteError
from gridworlds.table.types import Env, Observation
from gridworlds.table.world import World
from gridworlds.table.wrappers.clock import check_with_advanced_clock
from gridworlds.table.wrappers.layers import WrapperEffect, classify_wrapper, list_layers
from gridworlds.table.wrappers.spaces import get_space
from gridworlds.table.wrappers.statelessness import (
    SHORT_EPISODE_COUNT,
    StatefulError,
    WrapperProbe,
    call_without_draws,
    check_equal,
    check_with_advanced_counters,
)

MAX_PICKLED_STATES = 4096
"""A pickle holds the observations instead of the wrappers. This many one-hot arrays take 130 MB."""
MAX_CACHE_BYTES = 2**26
"""Activating a copy takes milliseconds, so observations are computed in blocks of this size."""


class WrapperObserver:
    """Computes observations on a copy of `wrapper`, whose inner env has the model `inner`.

    The wrapper is tested on first use, because planners need no observations.
    """

    def __init__(self, wrapper: Env, inner: World) -> None:
        self.name, self.space = type(wrapper).__name__, get_space(wrapper, "observation")
        self._inner = inner
        self._cache: dict[int, Observation] = {}
        if classify_wrapper(wrapper) is WrapperEffect.OBSERVATIONS:
            self._probe = WrapperProbe(wrapper, inner)
        else:
            self._error = self._format_error("it has its own `step`")

    def observation(self, state: int) -> Observation:
        """Return the observation in the state with index `state`.

        Raises:
            ValueError: If the observation depends on more than the state.
        """
        if self._error:
            raise ValueError(self._error)
        if state not in (cache := self._cache):
            with self._probe.activate():
                first = self._compute_observation(self._probe, state)
                block_size = max(1, MAX_CACHE_BYTES // _count_bytes(first))
                start = state - state % block_size
                states = range(start, min(start + block_size, self._inner.table.n_states))
                cache = {index: self._compute_observation(self._probe, index) for index in states}
            self._cache = cache
        return deepcopy(cache[state])

    def _compute_observation(self, probe: WrapperProbe, state: int) -> Observation:
        inner, wrapper, batch_size = self._inner, probe.env, probe.batch_size
        key = inner.named_states.get_key(state)
        probe.set_state(key)
        argument = inner.observer.observation(state) if inner.observer else key
        if not batch_size:
            return deepcopy(wrapper.observation(argument))  # It may reuse one output array.
        space = wrapper.env.single_observation_space
        empty: Observation = create_empty_array(space, batch_size, np.empty)
        batch = concatenate(space, [argument] * batch_size, empty)
        results = list(iterate(wrapper.observation_space, wrapper.observations(batch)))
        check_equal(f"{self.name}.observations", argument, results[0], results[-1])
        return deepcopy(results[0])

    @cached_property
    def _error(self) -> str | None:
        """Why the observation is not a function of the state, or None if it is one."""
        if self._inner.observer:
            self._inner.observer.observation(0)  # The innermost stateful wrapper raises first.
        try:
            with self._probe.activate():
                self._check_stateless(self._probe)
        except BlockedWriteError:
            raise
        except StatefulError as error:
            return self._format_error(str(error))
        except Exception as error:
            return self._format_error(f"it fails when given only the state ({error!r})")
        return None

    def _check_stateless(self, probe: WrapperProbe) -> None:
        name, table = f"{self.name}.observation", self._inner.table
        expected: dict[int, Observation] = {}

        def compute(state: int, probe: WrapperProbe = probe) -> Observation:
            return call_without_draws(name, lambda: self._compute_observation(probe, state))

        def check_states(states: Iterable[int], probe: WrapperProbe = probe) -> None:
            for state in states:
                result = compute(state, probe)
                check_equal(name, table.states[state], expected.setdefault(state, result), result)

        with probe.activate_second_copy() as second:
            sample = probe.sample_indices(table.n_states, SHORT_EPISODE_COUNT)
            check_states(sorted(sample, reverse=True), second)
        with check_with_advanced_counters(probe, lambda: check_states(list(expected))):
            check_states(state for state in probe.iterate_steps() if state is not None)
            for state in range(table.n_states):  # Any state may change the wrapper's attributes.
                compute(state)
            states = list(expected)
            check_states(states[index] for index in probe.list_call_order(len(states)))
        check_with_advanced_clock(lambda: check_states(sample), list_layers(probe.env))

    def _format_error(self, evidence: str) -> str:
        return (
            f"The observations of {self.name} depend on more than the state: {evidence}. A policy "
            "that receives them cannot be evaluated from this model. Sample it with `rollout`."
        )

    def __deepcopy__(self, memo: object) -> WrapperObserver:
        return self  # Its results never change.

    def __reduce__(self) -> tuple[object, ...]:
        state_count = self._inner.table.n_states
        try:
            if state_count > MAX_PICKLED_STATES:
                raise ValueError(f"This model lost its {self.name} when pickled: pass the env.")
            observations = [self.observation(state) for state in range(state_count)]
        except ValueError as error:
            return _ListedObserver, (self.name, self.space, str(error))
        return _ListedObserver, (self.name, self.space, observations)


class _ListedObserver:
    """An unpickled `WrapperObserver`: its observations, or the message of its error."""

    def __init__(self, name: str, space: object, observations: list[Observation] | str) -> None:
        self.name, self.space, self._observations = name, space, observations

    def observation(self, state: int) -> Observation:
        if isinstance(self._observations, str):
            raise ValueError(self._observations)
        return deepcopy(self._observations[state])


def _count_bytes(observation: Observation) -> int:
    parts = observation.values() if isinstance(observation, Mapping) else observation
    if isinstance(observation, Mapping | tuple | list):
        return sys.getsizeof(observation) + sum(map(_count_bytes, parts))
    return max(sys.getsizeof(observation), getattr(observation, "nbytes", 0))
