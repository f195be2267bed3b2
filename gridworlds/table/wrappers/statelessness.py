"""Test on a copy whether a wrapper's function depends only on its argument.

The function is called again with the same arguments: in other orders, at other steps of an episode,
in other states, and with the counters and the clock advanced. A result that changes, or a random
draw, shows that it depends on something else.
"""

import random
import reprlib
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import ceil
from operator import itemgetter
from typing import NoReturn, cast

import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorEnv

from gridworlds.table.probing.draws import find_draw
from gridworlds.table.types import Env
from gridworlds.table.world import World
from gridworlds.table.wrappers.clock import check_with_advanced_clock
from gridworlds.table.wrappers.comparison import are_equal
from gridworlds.table.wrappers.layers import get_inner_env, get_state_layer, list_layers
from gridworlds.table.wrappers.probe import Probe
from gridworlds.table.wrappers.stepping import Stepper, watch_observations

# Together, these limit one test to tens of milliseconds.
RANDOM_CALL_COUNT = 1000
"""The number of calls with arguments in random order."""
LONG_EPISODE_STEPS = 200
"""The length of the one long episode. No tabular env of Gymnasium has a larger step limit."""
SHORT_EPISODE_COUNT = 40
"""Enough episodes to reveal a schedule that advances with each episode."""
CALLS_PER_STEP = 4
"""This covers all the rewards or actions of most small envs."""
CONSECUTIVE_CALL_COUNT = 20
"""Reveals a wrapper that penalizes repeating an action."""
FULL_TEST_MAX_ENVS = 16
"""A vector env with more sub-environments takes proportionally fewer steps."""


class StatefulError(Exception):
    """A wrapper's function depends on more than its argument. The message gives the evidence."""


class WrapperProbe(Probe):
    """A copy of `wrapper`, whose inner env has the model `inner`.

    Attributes:
        batch_size: The number of sub-environments, or 0 for a single env.
    """

    def __init__(self, wrapper: Env, inner: World) -> None:
        super().__init__(wrapper)
        self.inner = inner
        self.batch_size = wrapper.num_envs if isinstance(wrapper, VectorEnv) else 0
        self._can_set_state = not self.batch_size
        self._random = random.Random(0)
        self._termination_probabilities: dict[int | None, list[tuple[float, int]]] = {}

    def set_state(self, state: object) -> bool:
        """Assign the state, unless the env's attribute has been seen to hold something else."""
        return self._can_set_state and super().set_state(state)

    @contextmanager
    def activate_second_copy(self) -> Iterator[WrapperProbe]:
        """Yield a copy of the active copy, at the start of an episode."""
        second = WrapperProbe(self.env, self.inner)
        with second.activate():
            steps = second.iterate_steps()
            next(steps)
            steps.close()
            yield second

    def sample_indices(self, count: int, max_count: int) -> Sequence[int]:
        """Return at most `max_count` distinct indices below `count`."""
        return range(count) if count <= max_count else self._random.sample(range(count), max_count)

    def list_call_order(self, count: int) -> list[int]:
        """Return indices below `count`: first in random order, then in runs of equal indices."""
        scale = 1 / max(self.batch_size, 1) if count else 0
        repeated = self.sample_indices(count, CALLS_PER_STEP)
        runs = np.repeat(repeated, ceil(CONSECUTIVE_CALL_COUNT * scale)).tolist()
        return self._random.choices(range(count), k=ceil(RANDOM_CALL_COUNT * scale)) + runs

    def iterate_steps(self) -> Generator[int | None]:
        """Run episodes, and yield the state index after each reset and step, or None if unknown."""
        if not isinstance(list_layers(self.env)[-1], AsyncVectorEnv):  # Its workers are not copies.
            with suppress(NotImplementedError):  # The env has a table but no `step`.
                yield from self._iterate_vector() if self.batch_size else self._iterate_single()
        yield None

    def _iterate_single(self) -> Iterator[int | None]:
        inner_env, states = get_inner_env(self.env), self.inner.named_states
        with watch_observations(get_state_layer(inner_env)) as watcher:
            outer, inner = Stepper(self.env), Stepper(inner_env)
            for step_count in [LONG_EPISODE_STEPS] + [1] * SHORT_EPISODE_COUNT:
                outer.reset()
                # An env's `state` attribute may use another encoding than its observations.
                self._can_set_state &= are_equal(watcher.observation, self.get_state())
                yield (state := states.find(watcher.state))
                for _ in range(step_count):
                    is_done = any(inner.step(self._choose_safe_action(state))[2:4])
                    yield (state := states.find(watcher.state))
                    if is_done:  # Only the model layer is reset, so the wrappers keep counting.
                        state = states.find(Stepper(self.model_layer).reset()[0])

    def _iterate_vector(self) -> Iterator[None]:
        self.env.reset(seed=0)
        for _ in range(ceil(LONG_EPISODE_STEPS / ceil(self.batch_size / FULL_TEST_MAX_ENVS))):
            yield None
            action = self._random.choice(self.inner.table.actions)
            _, _, terminated, truncated, _ = self.env.env.step(np.full(self.batch_size, action))
            if (terminated | truncated).any():
                yield None
                self.env.reset()

    def _choose_safe_action(self, state: int | None) -> Hashable:
        """Of two random available actions, return the one that is less likely to terminate."""
        table = self.inner.table
        if state not in self._termination_probabilities:
            row = {} if state is None else table.build_row(state)
            self._termination_probabilities[state] = [
                (sum(p * terminated for p, _, _, terminated in entries), action)
                for action, entries in row.items()
                if entries
            ] or [(0.0, action) for action in range(table.n_actions)]
        candidates = self._random.choices(self._termination_probabilities[state], k=2)
        return self.inner.named_actions.get_key(min(candidates, key=itemgetter(0))[1])


def evaluate_stateless[Argument, Result](
    probe: WrapperProbe,
    name: str,
    evaluate: Callable[[Env, Argument], Result],
    arguments: Sequence[Argument],
) -> list[Result]:
    """Return `evaluate(wrapper, argument)` for each argument, on the active `probe`.

    Raises:
        StatefulError: If a result depends on anything else. The message calls the function `name`.
    """
    count = len(arguments)

    def check_results(indices: Iterable[int] = range(count)) -> None:
        def call_all() -> None:
            for index in indices:
                result = evaluate(probe.env, arguments[index])
                check_equal(name, arguments[index], expected[index], result)

        call_without_draws(name, call_all)

    with probe.activate_second_copy() as second:
        expected = call_without_draws(
            name, lambda: [evaluate(second.env, argument) for argument in reversed(arguments)][::-1]
        )
    with check_with_advanced_counters(probe, check_results):
        for step, _ in enumerate(probe.iterate_steps()):
            check_results(probe.sample_indices(count, CALLS_PER_STEP if step else count))
        check_results(probe.list_call_order(count))
        if _reads_state(probe, check_results):
            for state in probe.inner.table.states:
                probe.set_state(state)
                check_results(probe.sample_indices(count, CALLS_PER_STEP))
    sample = probe.sample_indices(count, SHORT_EPISODE_COUNT)
    check_with_advanced_clock(lambda: check_results(sample), list_layers(probe.env))
    return expected


@contextmanager
def check_with_advanced_counters(probe: Probe, check: Callable[[], object]) -> Iterator[None]:
    """After the block, advance the numbers that changed in it, and call `check`."""
    numbers = probe.read_numbers()
    yield
    # These errors mean that a number was not a counter, such as an index into a list.
    with probe.advance_counters(numbers), suppress(LookupError, ArithmeticError, ValueError):
        check()


def _reads_state(probe: WrapperProbe, check: Callable[[], None]) -> bool:
    state = probe.get_state()
    if not probe.set_state(_UnusableState()):
        return False
    try:
        check()
    except Exception:
        return True
    finally:
        probe.set_state(state)
    return False


class _UnusableState:
    """Replaces the state, and raises on any operation."""

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError

    def __bool__(self) -> NoReturn:
        raise TypeError


def call_without_draws[T](name: str, function: Callable[[], T]) -> T:
    """Return `function()`, or raise a `StatefulError` about `name` at its first random draw."""
    draw_name, result = find_draw(function)
    if draw_name is not None:
        raise StatefulError(f"{name} draws random numbers with {draw_name}")
    return cast(T, result)


def check_equal(name: str, argument: object, first: object, second: object) -> None:
    """Raise a `StatefulError` unless two results of `name(argument)` are equal."""
    if not ((type(first) is type(second) is float and first == second) or are_equal(first, second)):
        argument, first, second = map(reprlib.repr, (argument, first, second))
        raise StatefulError(f"{name}({argument}) returned {first} and then {second}")
