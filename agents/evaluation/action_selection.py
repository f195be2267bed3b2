"""Select the action of one step of a sampled episode, for each form of policy."""

from bisect import bisect_right
from collections.abc import Callable
from copy import deepcopy
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from agents.core.mdp import Floats
from agents.evaluation.env_frame import EnvFrame
from gridworlds.table.policies import PolicyLike, get_observation_function, is_result, read_policy
from gridworlds.table.policies.choices import ChoiceParser, drop_recurrent_state
from gridworlds.table.policies.observations import build_ambiguity_error
from gridworlds.table.policies.policy import PolicyFunction
from gridworlds.table.terminals import find_idle_states
from gridworlds.table.world import World

type IndexOrValue = Any
"""A state or an action: its index if they can be listed, and otherwise the env's own value."""
type SelectAction = Callable[[IndexOrValue, object, int], IndexOrValue]
"""Maps the state, the observation and the time step to an action."""


class ActionSelector(NamedTuple):
    """A policy, prepared for sampling.

    Attributes:
        select: Returns the action.
        uses_state: Whether `select` needs the index of the state.
        step_count: The number of steps that a time-dependent policy covers.
        fixed_actions: The action of each state if that is the whole policy. It saves a call.
    """

    select: SelectAction
    uses_state: bool
    step_count: int | None = None
    fixed_actions: list[int] | None = None


def create_selector(
    policy: PolicyLike, frame: EnvFrame, has_model: bool, sample_uniform: Callable[[], float]
) -> ActionSelector:
    """Prepare `policy` for the env of `frame`.

    Args:
        policy: A policy in any form.
        frame: The env's states and actions.
        has_model: Whether the env has a model, exact or estimated.
        sample_uniform: Returns a number in [0, 1), to sample a stochastic policy.

    Raises:
        ValueError: If `policy` does not fit the env.
    """
    world, function = frame.world, get_observation_function(policy, frame.world)
    if function is None and not has_model and is_result(policy):
        if hasattr(policy, "sees_observations") and callable(policy):
            function = policy
        elif _is_indexed_by_observations(policy, frame):
            return _create_solution_selector(policy, frame, sample_uniform)
    if function is not None and frame.actions is None:
        return ActionSelector(
            lambda state, observation, time: deepcopy(drop_recurrent_state(function(observation))),
            uses_state=False,
        )
    if function is not None:
        uses_state = frame.has_table
        is_label_function = not is_result(policy)
        select = create_function_selector(
            function, world, uses_state, sample_uniform, is_label_function
        )
        return ActionSelector(select, uses_state)
    if frame.states is None or frame.actions is None:
        role = "observations" if frame.states is None else "actions"
        raise ValueError(
            f"This env's {role} cannot be listed, so the policy must be a function of the "
            f"observation, not {type(policy).__name__}"
        )
    selector = _create_table_selector(policy, world, sample_uniform)
    if world.skipped and world.observer is None and not is_result(policy):
        return _add_ambiguity_check(selector, world)
    return selector


def create_function_selector(
    function: PolicyFunction,
    world: World,
    knows_state: bool,
    sample_uniform: Callable[[], float],
    takes_labels: bool = True,
) -> SelectAction:
    """Return a selector that calls `function` at every step, so it can have memory and be random.

    With `knows_state`, `function` is not called in terminal states, and must return available
    actions. With `takes_labels`, it gets a state's label where the env observes only its index.
    """
    parse = ChoiceParser(world).parse_valid_choice
    is_terminal, first_actions = find_idle_states(world.table).tolist(), world.table.first_actions
    states = world.named_states
    takes_labels &= knows_state and states.is_sparse and not (world.observer or world.skipped)

    def select_action(state: int, observation: object, time: int) -> int:
        if knows_state and is_terminal[state]:
            return int(first_actions[state])
        output = function(states.labels[state] if takes_labels else observation)
        choice = parse(state if knows_state else None, output)
        return choice if isinstance(choice, int) else _sample_index(choice, sample_uniform())

    return select_action


def _create_table_selector(
    policy: PolicyLike, world: World, sample_uniform: Callable[[], float]
) -> ActionSelector:
    table = read_policy(policy, world)
    if table.get_actions() is None:
        return ActionSelector(
            lambda state, _, time: _sample_index(table.get_choices(time)[state], sample_uniform()),
            True,
            table.step_count,
        )
    if table.is_time_dependent:
        return ActionSelector(
            lambda state, _, time: table.choices[time, state], True, table.step_count
        )
    actions = table.choices.tolist()
    return ActionSelector(lambda state, _, time: actions[state], True, fixed_actions=actions)


def _add_ambiguity_check(selector: ActionSelector, world: World) -> ActionSelector:
    """Raise as soon as an unknown wrapper reports one state as another."""
    states = world.named_states

    def select_action(state: int, observation: object, time: int) -> int:
        if states.find(observation) not in (state, None):
            raise build_ambiguity_error(" or ".join(world.skipped))
        return selector.select(state, observation, time)

    return selector._replace(select=select_action, fixed_actions=None)


def _is_indexed_by_observations(result: Any, frame: EnvFrame) -> bool:
    """Tell whether a planner's result belongs to a tabulated copy of an env without a model."""
    if (labels := getattr(result, "labels", None)) is None:
        return False
    return not frame.has_table or labels.find_observed_states(None) is not None


def _create_solution_selector(
    result: Any, frame: EnvFrame, sample_uniform: Callable[[], float]
) -> ActionSelector:
    """Look up each real observation in `result`, and convert its action to the real one."""
    labels, choices = result.labels, result.policy
    is_stochastic = choices.dtype.kind == "f"
    step_count = len(choices) if choices.ndim > 1 + is_stochastic else None
    actions: Any = labels.actions.labels
    if frame.actions is not None:
        names = frame.world.named_actions
        actions = [
            names.find(key) if (index := names.find(label)) is None else index
            for key, label in zip(labels.actions.keys, actions, strict=True)
        ]

    def select_action(state: object, observation: object, time: int) -> IndexOrValue:
        first, *others = labels.find_observed_states(observation) or labels.find_states(observation)
        rows = choices if step_count is None else choices[time]
        if others and (rows[others] != rows[first]).any():
            raise ValueError(
                f"The observation {observation!r:.200} does not determine the solution's action, "
                "because the env has hidden state. Pass the result of `tabulate` to `rollout`: it "
                "steps the real env, and tracks the state."
            )
        index = _sample_index(rows[first], sample_uniform()) if is_stochastic else rows[first]
        if actions[index] is None:
            raise ValueError(f"The env has no action {labels.actions.format_label(index)}")
        return actions[index]

    return ActionSelector(select_action, False, step_count)


def _sample_index(probabilities: Floats, uniform: float) -> int:
    bounds = list(accumulate(np.asarray(probabilities).tolist()))
    return bisect_right(bounds, uniform * bounds[-1])
