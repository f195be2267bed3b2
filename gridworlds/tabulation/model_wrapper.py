"""The wrapper that gives a real env the model that was derived from it."""

import copy
import operator
from collections.abc import Sequence
from typing import Any, cast

import gymnasium as gym
from gymnasium.core import RenderFrame
from gymnasium.vector import VectorEnv

from gridworlds.table.lazy import as_dict
from gridworlds.table.numbering import make_space
from gridworlds.table.options import make_option_error
from gridworlds.table.types import Action, Env, Info, Observation, Step
from gridworlds.table.variables import read_variables
from gridworlds.table.world import World
from gridworlds.table.wrappers import Stepper
from gridworlds.tabulation.actions import ActionSet


class ModelWrapper(gym.Wrapper):
    """Has the model as `P`, runs the real env, and observes the model's state numbers.

    Args:
        env: The real env.
        world: The model. The keys of its states and actions are ranges.
        actions: The real action at each action index.
        seed: The seed of a first `reset` that is given none.
    """

    def __init__(self, env: Env, world: World, actions: ActionSet, seed: int | None) -> None:
        super().__init__(to_gymnasium(env))
        table, states = world.table, world.named_states
        assert world.start is not None
        self.observation_space = make_space(table.states)
        self.action_space = make_space(table.actions)
        self.P = as_dict(table)
        self.initial_state_distrib = world.start.copy()
        goals = () if world.goal_states is None else world.goal_states
        self.goal_states = tuple(states.get_key(int(goal)) for goal in goals)
        self.state_names, self.action_names = states.labels, world.named_actions.labels
        self.variables = world.variables or read_variables(None, states.labels)
        self.gamma, self.layout, self.estimated = world.gamma, world.layout, world.estimated
        self.table_notes, self.observation_keys = world.notes, world.observation_keys
        self.gap_states = world.gap_states
        self._states, self._action_keys = states, table.actions
        self._state_index: int | None = None
        self._actions, self._seed = actions, seed

    @property
    def s(self) -> int | None:
        """The current state. It is read-only, because the real env would not follow a change."""
        return None if self._state_index is None else self._get_state_number(self._state_index)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[int, Info]:
        """Reset the real env.

        Args:
            seed: The seed of the real env.
            options: The options of the real env.

        Returns:
            The number of the state, and the real env's `info`.

        Raises:
            ValueError: If `options` has a "start".
        """
        if options and "start" in options:
            raise ValueError("This env runs the real one, which cannot be reset to a given state.")
        is_first = seed is None and self._state_index is None
        _, info = self.env.reset(seed=self._seed if is_first else seed, options=options)
        self._state_index = self._find_state_index(terminated=False)
        return self._get_state_number(self._state_index), info

    def step(self, action: int) -> Step[int]:
        """Step the real env.

        Args:
            action: An element of `action_space`.

        Returns:
            The real env's result, with the number of the state as the observation.

        Raises:
            ValueError: If `action` is not in `action_space`.
        """
        self._require_episode()
        _, reward, terminated, truncated, info = self.env.step(self.real_action(action))
        self._state_index = self._find_state_index(terminated)
        number = self._get_state_number(self._state_index)
        return number, float(reward), bool(terminated), bool(truncated), info

    def real_action(self, action: int) -> Action:
        """Convert an action of this env to the argument of the real env's `step`.

        Args:
            action: An element of `action_space`.

        Returns:
            An element of the real env's action space.

        Raises:
            ValueError: If `action` is not in `action_space`.
        """
        return self._actions.build_action(self._find_action_index(action))

    def _find_state_index(self, terminated: bool) -> int:
        """Return the index of the state that the real env is in."""
        raise NotImplementedError

    def _get_state_number(self, index: int) -> int:
        return cast(int, self._states.get_key(index))

    def _find_action_index(self, action: Any) -> int:
        keys = self._action_keys
        if not (hasattr(action, "__index__") and operator.index(action) in keys):
            raise make_option_error(
                "The action", f"an integer from {keys[0]} to {keys[-1]}", action
            )
        return keys.index(operator.index(action))

    def _require_episode(self) -> None:
        if self._state_index is None:
            raise gym.error.ResetNeeded("Call env.reset() first: the episode has not begun.")


class RealObservations(gym.ObservationWrapper):
    """Replaces each state number by the real env's observation in that state."""

    def __init__(
        self, env: gym.Env, space: gym.Space | None, observations: Sequence[Observation]
    ) -> None:
        super().__init__(env)
        self.observation_space = gym.Space() if space is None else space
        self._observations = observations
        self._first_number = int(getattr(env.observation_space, "start", 0))

    def observation(self, observation: int) -> Observation:
        """Return a copy of the real observation in the state with the number `observation`."""
        return copy.deepcopy(self._observations[observation - self._first_number])


def require_single_env(env: Env, caller: str) -> None:
    """Raise a ValueError that names the function `caller`, unless `env` is a single env."""
    if isinstance(env, VectorEnv) or not (hasattr(env, "reset") and hasattr(env, "step")):
        raise ValueError(f"{caller} needs a single env, as from gym.make, not {env!r:.80}.")


def to_gymnasium(env: Env) -> gym.Env:
    """Return `env` as a `gymnasium.Env`, which Gymnasium's wrappers require."""
    return env if isinstance(env, gym.Env) else _GymnasiumAdapter(env)


class _GymnasiumAdapter(gym.Env):
    """Gives Gymnasium's API to an env of the old Gym, or to one with no base class."""

    def __init__(self, env: Env) -> None:
        self.env = env
        self.render_mode = getattr(env, "render_mode", None)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        return Stepper(self.env, seed).reset()

    def step(self, action: Action) -> Step[Observation]:
        return Stepper(self.env).step(action)

    def render(self) -> RenderFrame | list[RenderFrame] | None:
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()
