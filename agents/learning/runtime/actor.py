"""The fixed policy that a prediction follows, and policies as arrays over a learner's rows."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from agents.core.mdp import Floats
from agents.core.types import PolicyArray
from agents.evaluation.action_selection import create_function_selector
from agents.evaluation.env_frame import create_placeholder_table
from agents.jit.objects import Compilable
from agents.learning.runtime.problem import Problem
from agents.learning.runtime.run import Run
from gridworlds.table.policies import (
    Policy,
    PolicyLike,
    get_observation_function,
    is_result,
    read_policy,
)
from gridworlds.table.policies.choices import drop_recurrent_state
from gridworlds.table.policies.observations import create_dict_lookup
from gridworlds.table.policies.policy import PolicyFunction
from gridworlds.table.probing.draws import isolate_global_generators
from gridworlds.table.world import World
from gridworlds.table.wrappers.spaces import to_element, to_key


class Actor(Protocol):
    def select_action(self, run: Run, state: int) -> int: ...

    def get_ratio(self, state: int, action: int) -> float:
        """Return the importance sampling ratio π(action | state) / b(action | state)."""


class TableActor(Compilable):
    """Samples from S×A `behavior` probabilities, on behalf of the `target` probabilities."""

    def __init__(self, behavior: Floats, target: Floats) -> None:
        sums = np.cumsum(behavior, axis=1)
        self.cumulative = np.ascontiguousarray(sums / sums[:, -1:])
        self.ratios = np.divide(target, behavior, out=np.zeros(target.shape), where=behavior > 0)

    def select_action(self, run: Run, state: int) -> int:
        cumulative, uniform, action = self.cumulative, run.sample_uniform(), 0
        while cumulative[state, action] <= uniform:  # The last entry is exactly 1.
            action += 1
        return action

    def get_ratio(self, state: int, action: int) -> float:
        return self.ratios[state, action]


class FunctionActor:
    """Uses one random number per step, as `TableActor` does, so a seed gives both one result."""

    def __init__(self, function: PolicyFunction, world: World, knows_state: bool) -> None:
        self._uniform = 0.0
        self._choose = create_function_selector(function, world, knows_state, lambda: self._uniform)

    def select_action(self, run: Run, state: int) -> int:
        self._uniform = run.sample_uniform()
        return self._choose(state, run.source.observation, run.time)  # type: ignore[attr-defined]

    def get_ratio(self, state: int, action: int) -> float:
        return 1.0


class PolicyReader:
    """Reads a policy in any form for `problem`. `world` is the env's model or outline, or None."""

    def __init__(self, problem: Problem, world: World | None, observation_space: object) -> None:
        self._problem, self._world, self._observation_space = problem, world, observation_space

    def build_actor(self, policy: PolicyLike, behavior_policy: PolicyLike | None) -> Actor:
        """Return the actor that follows `behavior_policy` if given, else `policy`."""
        problem = self._problem
        if behavior_policy is None and (function := self._get_function(policy)) is not None:
            world = self._get_world(is_function=True)
            knows_state = not (problem.sees_observations or problem.is_open)
            return FunctionActor(function, world, knows_state)
        if problem.is_open and not len(problem.states):
            raise ValueError(
                "The env's observations cannot be listed, so the policy must be a function of the "
                "observation or a dict, and behavior_policy is not supported"
            )
        target = self.read(policy).get_probabilities()
        if behavior_policy is None:
            return TableActor(target, target)
        behavior = self.read(behavior_policy).get_probabilities()
        uncovered = (target > 0) & (behavior == 0) & ~problem.get_terminal()[:, None]
        for row, column in np.argwhere(uncovered)[:1]:
            raise ValueError(
                f"behavior_policy never takes action {problem.actions.format_label(column)} in "
                "state "
                f"{problem.states.format_label(row)}, but policy does. Importance sampling needs a "
                "positive probability there; a function must return the probabilities."
            )
        return TableActor(behavior, target)

    def read(self, policy: PolicyLike, batched: bool = False) -> Policy:
        """Return `policy` with one entry per row of the problem."""
        problem, function = self._problem, self._get_function(policy)
        world = self._get_world(function is not None)
        if function is not None and not batched:
            policy = function
        if function is not None and world is not self._world:
            observer = _KeyObserver(problem.states.keys, self._observation_space)
            world = replace(world, observer=observer)
        skip = np.zeros(world.table.n_states, bool)
        table = read_policy(policy, world, skip=skip, batched=batched)
        if table.is_time_dependent:
            raise ValueError("policy depends on the time step, so its states have no single value")
        if not problem.sees_observations or (function is not None and problem.mdp is None):
            return table
        if problem.rows is not None:
            rows, choices = problem.rows[table.is_specified], table.choices[table.is_specified]
            by_row = np.repeat(table.choices[:1], len(problem.states), axis=0)
            by_row[problem.rows] = table.choices
            by_row[rows] = choices
            if np.array_equal(by_row[rows], choices):
                return Policy(by_row, False, table.n_actions)
        raise ValueError(
            "This policy needs the state, which the env's observation wrappers hide from the "
            "learner. Pass a function of the observation, or the env without those wrappers."
        )

    def read_followed(
        self, policy: PolicyLike, visits: NDArray[np.int64]
    ) -> tuple[PolicyArray, bool]:
        """Return the policy as an array and True, or the first run's action frequencies and False.

        `visits` has shape (runs, S, A).
        """
        if self._problem.mdp is not None or self._get_function(policy) is None:
            # A function may be random, or may raise in a state that training never reached.
            with suppress(Exception), isolate_global_generators():
                table = self.read(policy)
                if not visits[:, table.get_probabilities() == 0].any():
                    return table.choices.copy(), True
        is_visited = visits[0].any(axis=1, keepdims=True)
        counts = np.where(is_visited, visits[0], self._problem.get_available())
        return counts / counts.sum(axis=1, keepdims=True), False

    def _get_world(self, is_function: bool) -> World:
        """Return the env's world if it describes the policy, else one with the problem's keys."""
        problem, world = self._problem, self._world
        if problem.mdp is None and world is not None:
            is_observed = is_function and problem.sees_observations
            world = None if is_observed or problem.actions is not world.named_actions else world
        if world is not None:
            return world
        table = create_placeholder_table(problem.states.keys, problem.actions.keys)
        labels = self._world.state_names if self._world and not problem.sees_observations else None
        return World(table, state_names=labels, action_names=problem.actions.labels)

    def _get_function(self, policy: PolicyLike) -> PolicyFunction | None:
        """Return `policy` as a function of the observation, or None if it is a table of states."""
        problem = self._problem
        function: PolicyFunction | None
        if self._world is not None:
            function = get_observation_function(policy, self._world)
        elif isinstance(policy, Mapping):
            function = create_dict_lookup(policy, "the env") if problem.is_open else None
        else:
            is_table = is_result(policy) and not problem.is_open
            function = policy if callable(policy) and not is_table else None
        if function is None:
            return None

        def get_action_key(observation: object) -> object:
            answer = drop_recurrent_state(function(observation))
            is_element = (
                problem.action_space is not None and problem.find_column(answer) is not None
            )
            return to_key(answer) if is_element else answer

        return get_action_key


@dataclass
class _KeyObserver:
    """Converts the key of each row back to the observation that a policy function takes."""

    keys: Sequence[Hashable]
    space: object
    name: str = "the env"

    def observation(self, state: int) -> Any:
        return to_element(self.space, self.keys[state])
