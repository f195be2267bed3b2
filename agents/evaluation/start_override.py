"""Make an env start its episodes in given states, for `rollout(start=)`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from agents.core.mdp import Floats
from agents.evaluation.episode_sampler import Batch
from gridworlds.table import Table
from gridworlds.table.introspection import get_signature
from gridworlds.table.starts import StartSampler
from gridworlds.table.types import Env, Info, Step
from gridworlds.table.world import World
from gridworlds.table.wrappers.model_layer import read_model_layer
from gridworlds.table.wrappers.stepping import (
    STATE_ATTRIBUTES,
    override_methods,
    split_reset_result,
)

START_ERROR = (
    "start= needs an env that has a table `P` and keeps its state in the attribute `s` or `state`, "
    "and {cause}. Pass `gridworlds.tabulate(env)` as the env, or for an estimated table "
    '`gym.make("CustomMDP-v0", P=env.P, start=start)`.'
)


def override_start(
    layer: Env, world: World, distribution: Floats, sample_uniform: Callable[[], float]
) -> AbstractContextManager[None]:
    """Return a context in which `layer.reset` moves `layer` to a state from `distribution`.

    `layer` is the one that has the table, so the wrappers around it observe the new state.
    """
    starts = StartSampler(distribution, len(distribution))
    if getattr(type(layer), "steps_real_env", False) and not world.estimated:
        simulator = _TableSimulator(read_model_layer(layer), starts, sample_uniform)
        return override_methods(layer, reset=simulator.reset, step=simulator.step)
    states, reset = world.named_states, layer.reset

    def reset_to_start(*arguments: Any, **options: Any) -> object:
        result = reset(*arguments, **options)
        observation, info = split_reset_result(result)
        key = states.get_key(int(starts.sample_state(sample_uniform())))
        index, attributes = states.find(observation), getattr(layer, "__dict__", {})
        names = [name for name in STATE_ATTRIBUTES if name in attributes]
        names = [name for name in names if states.find(attributes[name]) == index]
        if not names:
            raise ValueError(START_ERROR.format(cause=f"{type(layer).__name__} does not"))
        for name in names:
            setattr(layer, name, key)
        return key if observation is result else (key, info)

    reset_to_start.__signature__ = get_signature(reset)  # type: ignore[attr-defined]
    return override_methods(layer, reset=reset_to_start)


class _TableSimulator:
    """Samples the exact table of a tabulated env, whose real env cannot be put in a given state."""

    def __init__(
        self, world: World, starts: StartSampler, sample_uniform: Callable[[], float]
    ) -> None:
        self._world, self._starts, self._sample_uniform = world, starts, sample_uniform
        self._state = 0

    def reset(self, **_: object) -> tuple[object, Info]:
        self._state = int(self._starts.sample_state(self._sample_uniform()))
        return self._world.named_states.get_key(self._state), {}

    def step(self, action: object) -> Step[object]:
        table, states = self._world.table, self._world.named_states
        index = self._world.named_actions.find(action)
        if index is None or not table.available[self._state, index]:
            if not table.available[self._state].any():
                return states.get_key(self._state), 0.0, True, False, {}
            raise ValueError(
                f"The action {action!r} is unavailable in state {states.format_label(self._state)}"
            )
        first, stop = table.offsets[self._state * table.n_actions + index :][:2]
        cumulative = table.probability[first:stop].cumsum()
        entry = first + cumulative.searchsorted(self._sample_uniform() * cumulative[-1], "right")
        self._state = int(table.next_state[entry])
        reward, terminated = float(table.reward[entry]), bool(table.terminated[entry])
        return states.get_key(self._state), reward, terminated, False, {}


def check_first_steps(batch: Batch, table: Table) -> None:
    """Raise `ValueError` if the first step of an episode shows that the env ignored its start."""
    first_indices = (batch.steps + 1).cumsum() - batch.steps - 1
    paths, offsets = np.asarray(batch.paths), np.append(0, table.entry_counts.cumsum())
    for state, next_state in set(zip(paths[first_indices], paths[first_indices + 1], strict=True)):
        successors = table.next_state[offsets[state] : offsets[state + 1]]
        if len(successors) and next_state not in successors:
            raise ValueError(START_ERROR.format(cause="this env's `step` ignores that attribute"))
