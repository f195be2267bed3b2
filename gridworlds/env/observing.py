"""A wrapper that observes a state's variables in place of its number."""

from collections.abc import Hashable
from numbers import Integral, Real

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridworlds.table.terminals import find_idle_states
from gridworlds.table.variables import Levels
from gridworlds.table.wrappers import hides_states, read_partial_model


class ObserveVariables(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """A wrapper that observes an array of the state's variables, such as [row, column].

    The space is `MultiDiscrete`, or a `Box` if a variable is not an integer. A non-numeric variable
    is observed as its index in `variables.levels`. A terminal state without variables is observed
    as the lowest level of each.

    Args:
        env: An env with a table whose states have variables, and no observation wrapper.

    Raises:
        ValueError: If a non-terminal state has no variables, or `env` has an observation wrapper.

    Example:
        >>> import gymnasium as gym
        >>> ObserveVariables(gym.make("CliffGridWorld-v0")).reset()[0]
        array([3, 0])
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        world = read_partial_model(env)
        if hides_states(env):
            raise ValueError(
                "ObserveVariables needs the states: put it inside other observation wrappers."
            )
        if (variables := world.variables) is None:
            raise ValueError(
                "The states of this env have no variables. Grids have them, and so do states that "
                "are tuples, named tuples or dataclasses."
            )
        positions = variables.get_positions()
        if (is_missing := (positions[:, 0] < 0) & ~find_idle_states(world.table)).any():
            state = world.named_states.format_label(int(is_missing.argmax()))
            raise ValueError(
                f"State {state} lacks the variables {variables.names}, yet has choices."
            )

        levels = list(map(_convert_levels, variables.levels))
        low, high = np.array([[values.min(), values.max()] for values in levels]).T
        space: gym.Space
        if low.dtype.kind == "i":
            # Libraries that encode each variable as one-hot expect it to count from 0.
            low = np.minimum(low, 0)
            space = gym.spaces.MultiDiscrete(high - low + 1, start=low)
        else:
            space = gym.spaces.Box(low, np.where(high > low, high, low + 1), dtype=np.float64)
        columns = [
            values[indices] for values, indices in zip(levels, positions.clip(0).T, strict=True)
        ]
        self.observation_space = space
        self._values = np.stack(columns, axis=1).astype(space.dtype)
        self._states = world.named_states

    def observation(self, observation: Hashable) -> NDArray[np.int64 | np.float64]:
        """Return the variables of the state `observation`, as a new array of shape (V,)."""
        return self._values[self._states.index(observation, "The observation")].copy()


def _convert_levels(levels: Levels) -> NDArray[np.int64 | np.float64]:
    if all(isinstance(level, Integral) and abs(int(level)) < 2**62 for level in levels):
        return np.array(levels, np.int64)
    if all(isinstance(level, Real) for level in levels):
        return np.array(levels, np.float64)
    return np.arange(len(levels))
