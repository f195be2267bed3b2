"""Find the step limit of an env that has its own `P` and its own `step`, on a copy."""

import random
import time
from contextlib import suppress

import numpy as np

from gridworlds.table.arrays import Table
from gridworlds.table.types import Env
from gridworlds.table.world import World
from gridworlds.table.wrappers.layers import NoModelError
from gridworlds.table.wrappers.probe import Probe
from gridworlds.table.wrappers.stepping import Stepper

MAX_EPISODE_STEPS = 2000
"""The largest step limit that is measured."""
TRUNCATED_EPISODE_COUNT = 8
"""The number of truncated episodes whose lengths are compared."""
LOOKAHEAD_STEPS = 20
TIMEOUT_SECONDS = 5.0
"""Ends the search in an env whose `step` sleeps or renders."""


def build_truncation_error(env: Env, evidence: str) -> NoModelError:
    """Return the error for an env whose `step` truncates, but not at a measurable step limit."""
    return NoModelError(
        f"{type(env).__name__} {evidence}, and a model supports only a fixed step limit. If the "
        f"limit is fixed and above {MAX_EPISODE_STEPS:,}, declare it with "
        "`gymnasium.wrappers.TimeLimit(env, limit)`. Otherwise return terminated=True for that "
        "end and call `gridworlds.tabulate(env)`, or sample the env as it is with "
        "`agents.rollout`. `env.unwrapped.P` is the model without truncation."
    )


def measure_step_limit(env: Env, world: World, known_step_limit: int | None) -> int | None:
    """Return the number of steps after which `env.step` truncates, or None if it is not seen to.

    Args:
        env: The model layer. If a copy of it cannot run, the result is None.
        world: The model that was read from its attributes.
        known_step_limit: The smallest step limit that `env` or one of its wrappers declares.

    Raises:
        NoModelError: If episodes are truncated after different numbers of steps.
    """
    max_steps = min(known_step_limit or MAX_EPISODE_STEPS, MAX_EPISODE_STEPS)
    truncated_lengths: list[int] = []
    max_continued_length = total_steps = 0
    generator, states, actions = random.Random(0), world.named_states, world.named_actions
    is_safest = _find_safest_actions(world.table)
    with suppress(Exception), (probe := Probe(env)).activate():
        stepper, deadline = Stepper(probe.env), time.monotonic() + TIMEOUT_SECONDS
        while (
            total_steps < max(max_steps, 200) + MAX_EPISODE_STEPS * len(truncated_lengths)
            and len(truncated_lengths) < TRUNCATED_EPISODE_COUNT
        ):
            observation = stepper.reset()[0]
            for step_count in range(1, max_steps + 1):
                if (state := states.find(observation)) is None or time.monotonic() > deadline:
                    raise LookupError("the search cannot continue")
                action = int(generator.choice(np.flatnonzero(is_safest[state]).tolist()))
                observation, _, terminated, truncated, _ = stepper.step(actions.get_key(action))
                total_steps += 1
                if terminated or truncated:
                    truncated_lengths += [] if terminated else [step_count]
                    break
                max_continued_length = max(max_continued_length, step_count)
    if not truncated_lengths:
        return None
    step_limit = min(truncated_lengths)
    if max_continued_length >= step_limit:
        raise build_truncation_error(
            env, f"truncated one episode at step {step_limit} and continued another after it"
        )
    return step_limit


def _find_safest_actions(table: Table) -> np.ndarray:
    """Return an (S, A) mask of the actions that are least likely to end the episode soon."""
    survival = np.ones(table.n_states)
    continuation = table.probability * ~table.terminated
    for _ in range(LOOKAHEAD_STEPS):
        by_action = table.sum_by_pair(continuation * survival[table.next_state])
        survival, previous = by_action.max(axis=1), survival
        if np.allclose(survival, previous):
            break
    return np.asarray(table.available & (by_action >= survival[:, None] - 1e-6))
