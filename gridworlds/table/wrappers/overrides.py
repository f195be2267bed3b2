"""A subclass of a stock env inherits its `P`, which an overridden `step` may not follow."""

import random
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial
from itertools import cycle, islice

import numpy as np

from gridworlds.table.checks import SUM_TOLERANCE
from gridworlds.table.probing.draws import require_concrete
from gridworlds.table.terminals import (
    Mask,
    find_idle_states,
    find_states_entered_only_by_termination,
)
from gridworlds.table.types import Env
from gridworlds.table.world import World
from gridworlds.table.wrappers.layers import (
    build_rejection,
    find_stock_class,
    overrides_stock_method,
)
from gridworlds.table.wrappers.outcomes import (
    Outcome,
    format_outcomes,
    list_outcomes,
    match_outcome,
)
from gridworlds.table.wrappers.probe import Probe
from gridworlds.table.wrappers.resets import find_start
from gridworlds.table.wrappers.statelessness import StatefulError, check_with_advanced_counters
from gridworlds.table.wrappers.stepping import Stepper
from gridworlds.table.wrappers.truncation import (
    MAX_EPISODE_STEPS,
    build_truncation_error,
    measure_step_limit,
)

MAX_TESTED_PAIRS = 500
"""This many state-action pairs that terminate or have a reward are tested, and as many others."""
MIN_ENUMERATED_STEPS = 200
"""The pairs of a small table are enumerated repeatedly, each time after other steps."""


class _TruncationError(StatefulError):
    """`step` truncates in a way that is not a measurable step limit."""


def apply_overrides(env: Env, world: World, known_step_limit: int | None) -> World:
    """Return `world` with the start of an overridden `reset` and the limit of an overridden `step`.

    Args:
        env: The model layer.
        world: The model that was read from its attributes.
        known_step_limit: The smallest step limit that `env` or one of its wrappers declares.

    Raises:
        NoModelError: If `env` departs from its table in any other way.
    """
    if _has_own_step(env):
        step_limit = measure_step_limit(env, world, known_step_limit)
        return replace(world, step_limit=step_limit or world.step_limit)
    overrides_step, overrides_reset = (overrides_stock_method(env, x) for x in ("step", "reset"))
    if overrides_reset:
        world = replace(world, start=find_start(env, world))
    if not overrides_step and not (overrides_reset and world.start is None):
        return world
    probe = Probe(env)
    with probe.activate():
        try:
            test = _StepTest(probe, world, known_step_limit)
            step_limit = test.run() if overrides_step else None
        except _TruncationError as error:
            raise build_truncation_error(env, str(error)) from None
        except StatefulError as error:
            raise build_rejection(env, str(error)) from None
        except Exception as error:
            raise build_rejection(env, f"fails on a copy of the env ({error!r})") from error
    return replace(world, step_limit=step_limit or world.step_limit)


def _has_own_step(env: Env) -> bool:
    """Return whether `env` can be stepped, and inherits no `step` from a stock env."""
    is_single_env = hasattr(env, "step") and hasattr(env, "reset") and not hasattr(env, "num_envs")
    return is_single_env and find_stock_class(env, "step") is None


class _StepTest:
    """Puts a copy in one state after another, and compares `step` with the table.

    Its methods raise `StatefulError` at the first difference.
    """

    def __init__(self, probe: Probe, world: World, known_step_limit: int | None) -> None:
        self._probe, self._world, self._stepper = probe, world, Stepper(probe.env)
        self._known_step_limit = known_step_limit
        self._max_steps = min(known_step_limit or MAX_EPISODE_STEPS, MAX_EPISODE_STEPS)
        self._list_outcomes = cache(partial(list_outcomes, world.table))
        self._random = random.Random(0)
        self._reset()

    def run(self) -> int | None:
        """Return the number of steps after which `step` always truncates, or None."""
        table = self._world.table
        is_tested = (
            table.available
            & ~(find_idle_states(table) | find_states_entered_only_by_termination(table))[:, None]
        )
        can_terminate = table.sum_by_pair(table.probability * table.terminated) > 0
        is_notable = can_terminate | (table.sum_by_pair(table.probability * (table.reward > 0)) > 0)
        safe_pairs = self._sample_pairs(is_tested & ~can_terminate)
        pairs = self._sample_pairs(is_tested & is_notable)
        pairs += self._sample_pairs(is_tested & ~is_notable)
        self._random.shuffle(pairs)

        def check_late_steps() -> None:
            for pair in (safe_pairs + pairs)[:MIN_ENUMERATED_STEPS]:
                outcome, truncated = self._step(pair)
                if outcome[2]:
                    return
                if truncated and not (step_limit or self._max_steps == self._known_step_limit):
                    raise _TruncationError("overrides `step`, and truncates long episodes")

        with check_with_advanced_counters(self._probe, check_late_steps):
            step_limit = self._measure_step_limit(safe_pairs)
            if step_limit is not None:
                self._check_step_limit(step_limit, pairs, safe_pairs)
            self._check_distributions(pairs, step_limit)
            self._reset()
            for pair in safe_pairs[:1]:  # This moves the counters of the current episode.
                self._step(pair)
        return step_limit

    def _sample_pairs(self, mask: Mask) -> list[int]:
        pairs = np.flatnonzero(mask)
        positions = self._random.sample(range(len(pairs)), min(len(pairs), MAX_TESTED_PAIRS))
        return pairs[positions].tolist()

    def _reset(self) -> None:
        if self._world.named_states.find(observation := self._stepper.reset()[0]) is None:
            raise StatefulError(f"overrides `reset`, which returned {observation!r}, not a state")

    def _step(self, pair: int) -> tuple[Outcome, bool]:
        """Take one step from `pair`, and return the table's outcome and `truncated`."""
        states, actions = self._world.named_states, self._world.named_actions
        state, action = divmod(pair, len(actions))
        self._probe.set_state(states.get_key(state))
        result = require_concrete(tuple(self._stepper.step(actions.get_key(action))[:4]))
        observation, reward, terminated, truncated = result
        outcome = None
        if (next_state := states.find(observation)) is not None:
            outcome = next_state, float(reward), bool(terminated)
            outcome = match_outcome(outcome, self._list_outcomes(pair))
        if outcome is None:
            raise self._build_error(pair, f"gave {result[:3]}")
        return outcome, bool(truncated)

    def _measure_step_limit(self, safe_pairs: list[int]) -> int | None:
        for step_count, pair in enumerate(islice(cycle(safe_pairs), self._max_steps), start=1):
            if self._step(pair)[1]:
                return step_count
        return None

    def _check_step_limit(self, step_limit: int, pairs: list[int], safe_pairs: list[int]) -> None:
        """Check that each pair counts as exactly one step, when two steps remain."""

        def is_truncated_on_time(pair: int) -> bool:
            outcome, truncated = self._step(pair)
            return outcome[2] or (not truncated and self._step(safe_pairs[0])[1])

        self._reset()
        for pair in islice(cycle(reversed(safe_pairs)), max(step_limit - 2, 0)):
            if self._step(pair)[1]:
                raise self._build_error(
                    pair, "truncated an episode of another length", _TruncationError
                )
        for pair in pairs if step_limit > 1 else ():
            results = self._probe.enumerate_results(partial(is_truncated_on_time, pair))
            if results is None or False in results:
                raise self._build_error(
                    pair, "may truncate an episode of another length", _TruncationError
                )

    def _check_distributions(self, pairs: list[int], step_limit: int | None) -> None:
        """Enumerate each pair, and then take its step, so that the env accumulates a history."""
        step_count = 0
        for pair in islice(cycle(pairs), max(len(pairs), MIN_ENUMERATED_STEPS)):
            if step_count == 0:
                self._reset()
            step_count += 1
            results = self._probe.enumerate_results(partial(self._step, pair))
            if results is not None:
                self._check_probabilities(pair, results)
            result = self._step(pair)
            for outcome, truncated in results or [result]:
                if not outcome[2] and truncated != (step_count == step_limit):
                    raise self._build_error(
                        pair, f"gave {truncated=} at step {step_count}", _TruncationError
                    )
            if result[0][2] or result[1] or step_count == self._max_steps:
                step_count = 0

    def _check_probabilities(self, pair: int, results: dict[tuple[Outcome, bool], float]) -> None:
        probabilities: dict[Outcome, float] = defaultdict(float)
        for (outcome, _), probability in results.items():
            probabilities[outcome] += probability
        for outcome, expected in self._list_outcomes(pair).items():
            if abs(probabilities[outcome] - expected) > SUM_TOLERANCE:
                text = format_outcomes([outcome], self._world.named_states)
                raise self._build_error(
                    pair,
                    f"gives {text} with probability {probabilities[outcome]:.6g} instead of "
                    f"{expected:.6g}",
                )

    def _build_error(
        self, pair: int, cause: str, error_type: type[StatefulError] = StatefulError
    ) -> StatefulError:
        states, actions = self._world.named_states, self._world.named_actions
        state, action = divmod(pair, len(actions))
        return error_type(
            f"overrides `step`, and {cause} for state {states.format_label(state)} and action "
            f"{actions.format_label(action)}"
        )
