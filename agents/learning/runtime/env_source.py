"""Transitions from the env's own `reset` and `step`."""

from collections.abc import Callable
from math import isfinite

from agents.evaluation.stepping import read_reward
from agents.learning.runtime.masks import Masks
from agents.learning.runtime.problem import Problem
from agents.learning.runtime.state_index import StateIndex
from gridworlds.table.types import Info
from gridworlds.table.wrappers import Stepper


class EnvSource:
    """Steps an env, and converts between its observations and actions and their indices."""

    def __init__(
        self,
        stepper: Stepper,
        seed: int | None,
        problem: Problem,
        index: StateIndex,
        masks: Masks,
        before_reset: Callable[[], object],
    ) -> None:
        self._stepper, self._seed, self._problem = stepper, seed, problem
        self._index, self._masks, self._before_reset = index, masks, before_reset
        self._get_action: Callable[[int], object] = problem.get_action
        if problem.action_space is None:  # A list lookup saves two calls per step.
            self._get_action = [*map(problem.get_action, range(len(problem.actions)))].__getitem__
        keys = problem.states.keys
        self._identity_count = len(keys) if keys == range(len(keys)) else 0
        """An integer observation below this count is its own row."""
        self.observation: object = None

    def reset(self, start: int) -> int:
        self._before_reset()
        seed, self._seed = self._seed, None
        if start < 0:
            observation, info = self._stepper.reset(seed)
        else:
            assert self._problem.mdp is not None
            options = {"start": self._problem.mdp.named_states.get_key(start)}
            observation, info = self._stepper.env.reset(seed=seed, options=options)
        return self._observe(observation, info, None)

    def step(self, action: int) -> tuple[int, float, bool, bool]:
        result = self._stepper.step(self._get_action(action))
        observation, reward, terminated, truncated, info = result
        if type(reward) is not float:
            reward = read_reward(reward)
        if not isfinite(reward):
            raise ValueError(f"The env returned a reward of {reward}; rewards must be finite")
        return self._observe(observation, info, action), reward, bool(terminated), bool(truncated)

    def _observe(self, observation: object, info: Info, action: int | None) -> int:
        self.observation = observation
        if type(observation) is int and 0 <= observation < self._identity_count:
            state = observation
        else:
            state = self._index.get_row(observation)
        self._masks.update(state, info, action)
        return state
