"""Sample the episodes of a policy through an env's `reset` and `step`."""

import struct
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from pickle import dumps
from typing import Any, NamedTuple

import numpy as np

from agents.core.mdp import MDP, Floats, Indices, Mask
from agents.evaluation.action_selection import IndexOrValue, create_selector
from agents.evaluation.env_frame import read_env_frame
from agents.evaluation.stepping import (
    count_index_keys,
    create_state_indexer,
    find_model,
    read_reward,
)
from gridworlds.table.policies import PolicyLike
from gridworlds.table.progress import track_progress
from gridworlds.table.terminals import find_absorbing_states
from gridworlds.table.types import Action, Env
from gridworlds.table.wrappers import Stepper
from gridworlds.table.wrappers.spaces import get_space, to_element
from gridworlds.table.wrappers.stepping import ObservationWatcher

BATCH_BYTES = 2**18
"""A batch of this size amortizes the cost of NumPy calls, and fits in the processor's cache."""


class Batch(NamedTuple):
    """Whole episodes, concatenated.

    Attributes:
        paths: The states. Each episode has one more state than it has steps.
        actions: The action of each step.
        rewards: The reward of each step.
        steps: The length of each episode.
        terminated: Whether each episode terminated, as opposed to being truncated.
        byte_count: The approximate size of the batch.
    """

    paths: Sequence[IndexOrValue]
    actions: Sequence[IndexOrValue]
    rewards: Floats
    steps: Indices
    terminated: Mask
    byte_count: int


class EpisodeSampler:
    """Samples episodes. States and actions are indices if they can be listed.

    Args:
        env: A single env.
        policy: A policy in any form.
        sample_uniform: Returns a number in [0, 1), to sample a stochastic policy.

    Attributes:
        frame: The env's states and actions.
        model: The env's model if it is exact, or else None.
        selector: The policy.
        records_indices: Whether `Batch.paths` holds state indices, as opposed to observations.
    """

    def __init__(self, env: Env, policy: PolicyLike, sample_uniform: Callable[[], float]) -> None:
        model = find_model(env)
        self.model: MDP | None = None if model is None or model.estimated else model
        self.frame = frame = read_env_frame(env, model)
        self.selector = create_selector(policy, frame, model is not None, sample_uniform)
        self.records_indices = frame.states is not None and (
            self.selector.uses_state or not frame.has_guessed_states
        )
        self._states = frame.states if self.records_indices else None
        self._read_state = deepcopy if self._states is None else create_state_indexer(self._states)
        terminals = (
            np.flatnonzero(find_absorbing_states(self.model.table)).tolist() if self.model else ()
        )
        self._terminal_states = frozenset(terminals)
        self._convert_action = self._create_action_converter(get_space(env, "action"))

    def _create_action_converter(self, space: object) -> Callable[[int], Action] | None:
        """Return the map from an action's index to the argument of `step`, or None if equal."""
        actions = self.frame.world.named_actions
        if self.frame.actions is None or (count_index_keys(actions.keys) and not actions.is_sparse):
            return None
        keys = [actions.get_key(index) for index in range(len(actions))]
        if not isinstance(keys[0], tuple):
            return keys.__getitem__
        return lambda index: to_element(space, keys[index])

    def sample_batches(
        self, env: Stepper, episode_count: int, horizon: int, watcher: ObservationWatcher | None
    ) -> Iterator[Batch]:
        """Yield `episode_count` episodes. `watcher` gives the state if wrappers may hide it."""
        episodes = track_progress(range(episode_count), "rollout", episode_count)
        return iter(partial(self._sample_batch, env, episodes, horizon, watcher), None)

    def _sample_batch(
        self,
        env: Stepper,
        episodes: Iterator[int],
        horizon: int,
        watcher: ObservationWatcher | None,
    ) -> Batch | None:
        read_state, convert_action = self._read_state, self._convert_action
        select, fixed_actions = self.selector.select, self.selector.fixed_actions
        terminals, index_key_count = self._terminal_states, count_index_keys(self._states)
        has_indices, step_bytes = self._states is not None and self.frame.actions is not None, 0
        paths, actions, rewards, steps, terminations = [], [], [], [], []
        for _ in episodes:
            observation = env.reset()[0]
            paths.append(state := read_state(watcher.state if watcher else observation))
            for time in range(horizon):
                action = fixed_actions[state] if fixed_actions else select(state, observation, time)
                observation, reward, terminated, truncated, _ = env.step(
                    convert_action(action) if convert_action else action
                )
                state = watcher.state if watcher else observation
                if not (type(state) is int and 0 <= state < index_key_count):
                    state = read_state(state)
                paths.append(state)
                actions.append(action)
                rewards.append(reward if type(reward) in (float, int) else read_reward(reward))
                if terminated or truncated or (terminals and state in terminals):
                    break
            steps.append(time + 1)
            terminations.append(bool(terminated or (terminals and state in terminals)))
            step_bytes = step_bytes or (16 if has_indices else len(dumps((state, action))))
            if len(rewards) * step_bytes >= BATCH_BYTES:
                break
        if not steps:
            return None
        return Batch(
            paths if self._states is None else _pack_array(paths, "i"),
            actions if self.frame.actions is None else _pack_array(actions, "i"),
            _pack_array(rewards, "d"),
            np.array(steps),
            np.array(terminations),
            len(rewards) * step_bytes,
        )


def _pack_array(numbers: list[Any], type_code: str) -> Any:
    """Compute `np.array(numbers, type_code)` in a third of the time."""
    return np.frombuffer(struct.pack(f"{len(numbers)}{type_code}", *numbers), type_code)
