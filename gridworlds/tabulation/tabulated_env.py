"""The env that `tabulate` returns."""

from collections.abc import Hashable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from gridworlds.table.probing.draws import isolate_global_generators
from gridworlds.table.probing.env_copy import find_generators
from gridworlds.table.state_number import StateNumber
from gridworlds.table.types import Action, Env, Info, Observation, Step
from gridworlds.table.world import World
from gridworlds.table.wrappers import Stepper, get_step_limit
from gridworlds.table.wrappers.spaces import to_key
from gridworlds.tabulation.exploration import Explorer
from gridworlds.tabulation.model_wrapper import ModelWrapper, RealObservations
from gridworlds.tabulation.runner import Outcome, read_reward
from gridworlds.tabulation.states import format_state, list_active_layers
from gridworlds.tabulation.transition_log import TransitionLog


class Tabulated(ModelWrapper):
    """Runs the real env, has its table as `P`, and raises if the two disagree.

    Args:
        env: The real env, inside a `TimeLimit` if the search found a step limit.
        world: The model.
        explorer: The settings with which the search succeeded.
        log: The result of the search.
        indices: The index of each reachable state.
    """

    steps_real_env = True
    """The state is the real env's, so `rollout(start=)` cannot assign it."""

    def __init__(
        self,
        env: Env,
        world: World,
        explorer: Explorer,
        log: TransitionLog,
        indices: dict[Hashable, int],
    ) -> None:
        super().__init__(env, world, explorer.actions, None)
        self._table, self._indices = world.table, indices
        self._real_env, self._reader = explorer.env, explorer.reader
        self._real_layers = list_active_layers(explorer.env)
        self._seeds, self._horizon = explorer.seeds, explorer.horizon
        self._start_states, self._ambiguous_state = set(log.start), log.ambiguous_state
        # No agent acts in an unreachable state, so any valid observation can stand for it.
        self._observations = [log.observations[next(iter(log.start))]] * world.table.n_states
        for state, index in indices.items():
            self._observations[index] = log.observations[state]
        self._generator = np.random.default_rng()
        keys = [key for key in world.observation_keys or () if type(key) is int]
        self._has_shared_observations = len(set(keys)) < len(keys)
        self._step_limit, self._step_count, self._has_ended = get_step_limit(env), 0, False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[int, Info]:
        """Reset the real env to a start state of the table.

        Args:
            seed: Seeds the random draws. If `tabulate` was given seeds, the start is that of one
                of those seeds, and this only selects among them and seeds the later steps.
            options: Must be empty.

        Returns:
            The number of the state, and the real env's `info`.

        Raises:
            ValueError: If the real env starts in a state that the table does not start in.
        """
        if options:
            raise ValueError(f"The `reset` of a tabulated env takes no options, not {options!r}.")
        if self._seeds[0] is None:
            observation, info = Stepper(self._real_env, seed).reset()
        else:
            observation, info = self._reset_with_table_seed(seed)
        state = self._reader.read_state(self._real_env, self._real_layers, observation)
        if state not in (self._indices if self.estimated else self._start_states):
            raise self._build_mismatch_error(f"`reset` gave the state {format_state(state)}")
        self._state_index, self._step_count, self._has_ended = self._indices[state], 0, False
        return self._get_state_number(self._state_index), info

    def _reset_with_table_seed(self, seed: int | None) -> tuple[Observation, Info]:
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        table_seed = self._seeds[int(self._generator.integers(len(self._seeds)))]
        with isolate_global_generators(table_seed):
            result = Stepper(self._real_env, table_seed).reset()
        # Without new seeds, the steps of every episode would draw the same numbers.
        if len(self._table.probability) > np.count_nonzero(self._table.available):
            for generator in find_generators(self._real_env):
                _reseed_generator(generator, int(self._generator.integers(2**32)))
        return result

    def step(self, action: int) -> Step[int]:
        """Step the real env, and compare its outcome with the table.

        Args:
            action: An element of `action_space`.

        Returns:
            The real env's result, with the number of the state as the observation.

        Raises:
            ValueError: If `action` is unavailable, or the table does not list the outcome.
        """
        self._require_episode()
        if self._has_ended:
            raise gym.error.ResetNeeded("Call env.reset() first: the episode has ended.")
        action_index, table, index = self._find_action_index(action), self._table, self._state_index
        assert index is not None
        entries = range(*table.offsets[index * table.n_actions + action_index :][:2])
        if not entries:
            raise ValueError(f"{self._format_pair(action_index)} is unavailable: the env masks it.")
        result = Stepper(self._real_env).step(self._actions.build_action(action_index))
        observation, reward, terminated, truncated, info = result
        state = self._reader.read_state(self._real_env, self._real_layers, observation)
        self._step_count += 1
        outcome = Outcome(self._indices.get(state), read_reward(reward), bool(terminated))
        is_timeout = self._step_count == self._step_limit
        if self._step_count == self._horizon:  # The table has the horizon as a step limit.
            continuing = outcome._replace(terminated=False)
            outcome = continuing if self._is_listed(continuing, entries) else outcome
        is_possible = self._is_listed(outcome, entries) or (
            self.estimated and state in self._indices
        )
        if not is_possible or (truncated and not (is_timeout or terminated)):
            self._has_ended = True
            suffix = f", truncated at step {self._step_count}" if truncated else ""
            raise self._build_mismatch_error(
                f"{self._format_pair(action_index)} gave {outcome._replace(state=state)}{suffix}"
            )
        truncated = bool(truncated or is_timeout)
        self._state_index, self._has_ended = self._indices[state], outcome.terminated or truncated
        number = self._get_state_number(self._state_index)
        return number, outcome.reward, outcome.terminated, truncated, info

    def with_real_observations(self) -> gym.Env:
        """Return this env with the real observations and actions.

        `agents.assess` evaluates an agent of the real env exactly on the result.

        Returns:
            A wrapper of this env.

        Raises:
            ValueError: If a state has more than one observation.
        """
        if self._ambiguous_state:
            raise ValueError(
                f"The state {format_state(self._ambiguous_state[0])} has two different "
                "observations, so the table cannot evaluate an agent that uses them. Add what they "
                "show to `state`, or sample the agent with `agents.rollout`."
            )
        space = getattr(self._real_env, "observation_space", None)
        return RealObservations(self, space, self._observations)

    def _get_state_number(self, index: int) -> int:
        number = super()._get_state_number(index)
        return StateNumber(number) if self._has_shared_observations else number

    def _find_action_index(self, action: Action) -> int:
        """Also accept an element of a composite action space, such as an array."""
        keys = self._actions.keys
        if not (isinstance(keys, range) or isinstance(key := to_key(action), int)) and key in keys:
            return keys.index(key)
        return super()._find_action_index(action)

    def _is_listed(self, outcome: Outcome, entries: Sequence[int]) -> bool:
        table = self._table
        return any(
            outcome.is_close(Outcome(outcome.state, table.reward[entry], table.terminated[entry]))
            for entry in entries
            if table.next_state[entry] == outcome.state
        )

    def _format_pair(self, action_index: int) -> str:
        state = format_state(self.state_names[self._state_index or 0])
        return f"In state {state}, {self._actions.format_action(action_index)}"

    def _build_mismatch_error(self, event: str) -> ValueError:
        cause = (
            "Call tabulate with more samples."
            if self.estimated
            else "The env has changed since it was tabulated, or the state omits a variable that "
            "rarely matters."
        )
        return ValueError(f"{event}, which the table does not list. {cause}")


def _reseed_generator(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed)
