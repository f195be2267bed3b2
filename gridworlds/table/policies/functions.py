"""Evaluate a policy function in every state, one observation at a time or in batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from gridworlds.table.policies.choices import Choice, ChoiceParser, drop_recurrent_state
from gridworlds.table.policies.policy import Policy, PolicyFunction
from gridworlds.table.probing.draws import DrawError, enumerate_draws, find_draw, intercept_draws
from gridworlds.table.types import Observation
from gridworlds.table.world import World

REPEATED_CALL_COUNT = 300
"""The number of extra calls that test whether a function depends on its earlier calls."""
MAX_PATHS_PER_STATE = 10_000
MAX_BATCH_SIZE, MAX_BATCH_BYTES = 4096, 2**26

_ADVICE = (
    "Return the probabilities of the actions, make the function deterministic, or sample it with "
    "`rollout`"
)


def read_function(function: PolicyFunction, world: World, parser: ChoiceParser) -> Policy:
    """Call `function` in every state that is not skipped, and enumerate its random draws."""
    get_observation = _select_observations(world)
    choices: list[Choice | None] = [None] * world.table.n_states
    with intercept_draws():
        for state in np.flatnonzero(~parser.is_skipped).tolist():
            choices[state] = _evaluate_state(function, get_observation(state), state, parser)
        states = np.flatnonzero(~parser.is_skipped).tolist()
        stride = max(1, len(states) // REPEATED_CALL_COUNT)
        for index in range(REPEATED_CALL_COUNT if states else 0):
            state = states[index * stride % len(states)]
            choice = _evaluate_state(function, get_observation(state), state, parser)
            if not np.array_equal(np.asarray(choice), np.asarray(choices[state])):
                cause = f"returned different actions for the same observation. {_ADVICE}"
                raise parser.build_error(state, cause)
    return parser.read_choices(choices)


def _select_observations(world: World) -> Callable[[int], Observation]:
    """Return the map from a state's index to the argument of a policy function."""
    if world.observer is not None:
        return world.observer.observation
    states = world.named_states
    return (states.labels if states.is_sparse else states.keys).__getitem__


def _evaluate_state(
    function: PolicyFunction, observation: Observation, state: int, parser: ChoiceParser
) -> Choice | None:
    def call_function() -> Choice | None:
        is_mutable = isinstance(observation, np.ndarray | dict | list)
        return parser.parse_entry(
            state, function(deepcopy(observation) if is_mutable else observation)
        )

    try:
        outcomes = enumerate_draws(
            call_function, key=lambda each: np.asarray(each).tolist(), max_paths=MAX_PATHS_PER_STATE
        ).outcomes
    except DrawError as error:
        raise parser.build_error(state, f"is random. {error} {_ADVICE}") from None
    except Exception as error:
        if _requires_batch(function, observation):
            raise ValueError(
                f"The policy fails for one observation ({type(error).__name__}: {error}), but "
                "accepts a batch of observations. Pass batched=True to `assess` or "
                "`RecordLearning`."
            ) from error
        raise
    if len(outcomes) == 1 or parser.is_skipped[state]:
        return None if parser.is_skipped[state] else outcomes[0][1]
    row = np.zeros(parser.table.n_actions)
    for probability, choice in outcomes:
        if isinstance(choice, np.ndarray):
            parser.check_distribution(state, choice)
            row += probability * choice
        else:
            row[choice] += probability
    return row


def _requires_batch(function: PolicyFunction, observation: Observation) -> bool:
    """Tell whether `function` returns one output per row of a batch, but no scalar without one."""
    with suppress(Exception):
        if _to_array(find_draw(partial(function, observation))[1]).ndim == 0:
            return False
    with suppress(Exception):
        batches = (_stack_observations([observation] * size, None) for size in (2, 3))
        return [len(_to_array(find_draw(partial(function, each))[1])) for each in batches] == [2, 3]
    return False


def read_batched_function(function: PolicyFunction, world: World, parser: ChoiceParser) -> Policy:
    """Call `function` with the stacked observations of all states that are not skipped."""
    choices: list[Choice | None] = [None] * world.table.n_states
    space = getattr(world.observer, "space", None)
    with intercept_draws():
        for index, (states, observations) in enumerate(_list_batches(world, parser)):
            outputs = _evaluate_batch(function, observations, space)
            if index == 0 and not np.array_equal(
                outputs, _evaluate_batch(function, observations, space), outputs.dtype.kind == "f"
            ):
                raise ValueError(
                    f"The policy returned different actions for the same observations. {_ADVICE}."
                )
            for state, output in zip(states, outputs, strict=True):
                choices[state] = parser.parse_entry(state, output)
    return parser.read_choices(choices)


def _list_batches(
    world: World, parser: ChoiceParser
) -> Iterator[tuple[list[int], list[Observation]]]:
    get_observation = _select_observations(world)
    states = np.flatnonzero(~parser.is_skipped).tolist()
    byte_count = _count_bytes(get_observation(states[0])) if states else 1
    size = max(1, min(MAX_BATCH_SIZE, MAX_BATCH_BYTES // max(1, byte_count)))
    for start in range(0, len(states), size):
        batch_states = states[start : start + size]
        yield batch_states, [get_observation(state) for state in batch_states]


def _evaluate_batch(
    function: PolicyFunction, observations: Sequence[Observation], space: object
) -> np.ndarray:
    batch = _stack_observations(observations, space)
    draw_name, output = find_draw(lambda: function(batch))
    if draw_name is not None:
        raise ValueError(f"With batched=True, the policy cannot call {draw_name}. {_ADVICE}.")
    outputs = _to_array(output)
    if outputs.shape[:1] != (len(observations),):
        raise ValueError(
            f"With batched=True, the policy must return one action or one row of probabilities per "
            f"observation, but it returned shape {outputs.shape} for {len(observations)} of them."
        )
    return outputs


def _stack_observations(observations: Sequence[Observation], space: Any) -> Observation:
    """Add a leading batch axis, to each component of a dict or of a `Tuple` space's element."""
    first, subspaces = observations[0], getattr(space, "spaces", None)
    if isinstance(first, Mapping):
        return {
            name: _stack_observations(
                [each[name] for each in observations], subspaces.get(name) if subspaces else None
            )
            for name in first
        }
    if isinstance(subspaces, tuple):
        return tuple(
            map(_stack_observations, zip(*observations, strict=True), subspaces, strict=True)
        )
    return np.array(observations)


def _count_bytes(observation: Observation) -> int:
    if isinstance(observation, Mapping | tuple):
        parts = observation.values() if isinstance(observation, Mapping) else observation
        return sum(map(_count_bytes, parts))
    return getattr(observation, "nbytes", 8)


def _to_array(output: Any) -> np.ndarray:
    output = drop_recurrent_state(output)
    return np.asarray(output.detach().cpu() if hasattr(output, "detach") else output)
