"""The start distribution of a wrapper or subclass that overrides `reset`, found on a copy."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import new_class
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.table.probing.draws import require_concrete
from gridworlds.table.types import Action, Env
from gridworlds.table.world import World, make_uniform_distribution
from gridworlds.table.wrappers.comparison import are_equal
from gridworlds.table.wrappers.layers import (
    build_rejection,
    changes_observations,
    find_stock_class,
    get_inner_env,
    get_model_layer,
    get_own_attribute,
    get_step_limit,
    hides_states,
)
from gridworlds.table.wrappers.model_layer import read_model_layer, read_start
from gridworlds.table.wrappers.probe import Probe
from gridworlds.table.wrappers.statelessness import (
    SHORT_EPISODE_COUNT,
    StatefulError,
    call_without_draws,
    check_with_advanced_counters,
)
from gridworlds.table.wrappers.stepping import Stepper, override_methods, split_reset_result

PROBABILITY_TOLERANCE = 1e-11
"""Exceeds the rounding error of a cumulative sum, and the probability that enumeration omits."""
MAX_TESTED_STARTS = 1000
"""The number of start states for which a `reset` is tested to keep them."""
MAX_RETRIES = 5000
"""The longest rejection loop that is tested. It allows an acceptance probability of 0.005."""
REPEATED_START_COUNT = 200
"""`reset` is enumerated in further episodes until it has given about this many start states."""


def find_start(layer: Env, world: World) -> NDArray[np.float64] | None:
    """Return the start distribution of `layer.reset`, or None if it is unknown or not constant.

    Args:
        layer: A wrapper, or the model layer.
        world: The model without the effect of this `reset`.

    Raises:
        NoModelError: If `reset` changes the table or the step limit.
    """
    declared_start = None if layer is get_model_layer(layer) else read_start(layer, world.table)
    if (
        get_own_attribute(get_model_layer(layer), "P") is None
    ):  # A vector env, whose envs may be in other processes.
        return declared_start
    probe = Probe(layer)
    with probe.activate():
        before, step_limit = read_model_layer(probe.model_layer), get_step_limit(probe.env)
        with suppress(Exception):  # The tests below detect a `reset` that fails.
            Stepper(probe.env).reset()
        is_delegated = _delegates_reset(probe, world)
        _check_model_unchanged(layer, probe, before, step_limit)
        if is_delegated and are_equal(before.start, read_start(probe.model_layer, before.table)):
            return world.start
        if declared_start is not None:
            return declared_start
        start = None if hides_states(layer) else _enumerate_start(probe, world)
        _check_model_unchanged(layer, probe, before, step_limit)
    if start is None:
        return None
    if world.start is not None and _are_close(start, world.start):
        return world.start
    start.flags.writeable = False
    return start


def _check_model_unchanged(layer: Env, probe: Probe, before: World, step_limit: int | None) -> None:
    table = read_model_layer(get_model_layer(probe.env)).table
    if not are_equal(before.table, table) or step_limit != get_step_limit(probe.env):
        raise build_rejection(layer, "changes the table or the step limit in its `reset`")


def _reject_step(action: Action) -> NoReturn:
    raise StatefulError("`reset` takes a step")


def _delegates_reset(probe: Probe, world: World) -> bool:
    """Return whether `reset` always keeps the start state of the `reset` that it overrides.

    That inner `reset` is replaced by a stub, so the test needs no enumeration.
    """
    env, states, generator = probe.env, world.named_states, random.Random(0)
    results: list[tuple[object, object]] = []

    def stub_reset(*arguments: object, **options: object) -> object:
        if not results or _has_arguments(arguments, options):
            raise StatefulError("the inner `reset` is called again, or with arguments")
        result, state = results.pop()
        probe.set_state(state)
        return result

    def check_reset(start: int | None = None) -> None:
        """Test one real start, or else the start state with index `start`."""
        result, state = inner_reset(), probe.get_state()
        observation, info = split_reset_result(result)
        if start is not None and are_equal(observation, state):
            state = observation = states.get_key(start)
            result = (
                (observation, info) if result is not split_reset_result(result)[0] else observation
            )
        if states.find(state) is not None:  # The start may depend on where an episode ended.
            probe.set_state(states.get_key(generator.randrange(len(states))))
        results.append((result, state))
        actual = split_reset_result(call_without_draws("reset", env.reset))[0]
        is_kept = hides_observation or are_equal(actual, observation)
        if results or not (is_kept and are_equal(probe.get_state(), state)):
            raise StatefulError("`reset` changes the start state")

    hides_observation = env is not probe.model_layer and changes_observations(env)
    starts = np.flatnonzero(() if world.start is None else world.start)
    try:
        with (
            _replace_inner_reset(probe, stub_reset) as inner_reset,
            check_with_advanced_counters(probe, check_reset),
        ):
            for _ in range(SHORT_EPISODE_COUNT):
                check_reset()
            for index in generator.sample(range(len(starts)), min(len(starts), MAX_TESTED_STARTS)):
                check_reset(int(starts[index]))
    except Exception:
        return False
    return True


@contextmanager
def _replace_inner_reset(
    probe: Probe, stub: Callable[..., object]
) -> Iterator[Callable[..., object]]:
    """Make the copy's `reset` call `stub` instead of the `reset` that is yielded."""
    env = probe.env
    if env is not probe.model_layer:
        inner_env: Env = get_inner_env(env)
        inner_reset = inner_env.reset
        # A snapshot of the copy would include the object of a bound method, but not a closure.
        with override_methods(
            inner_env, reset=lambda *args, **kw: stub(*args, **kw), step=_reject_step
        ):
            yield inner_reset
        return
    # A class between the subclass and its stock base receives the call of `super().reset`.
    subclass, base = type(env), find_stock_class(env, "reset")
    stub_class = new_class("Stub", (base,), {}, lambda body: body.update(reset=staticmethod(stub)))
    env.__class__ = new_class(subclass.__name__, (subclass, stub_class))
    try:
        yield partial(base.reset, env)
    finally:
        env.__class__ = subclass


def _enumerate_start(probe: Probe, world: World) -> NDArray[np.float64] | None:
    """Enumerate `reset` in several episodes, and return its distribution if that never changes."""
    try:
        return _StartEnumerator(probe, world).run()
    except Exception:
        return None


class _Retry(BaseException):
    """Aborts a `reset` that calls the inner `reset` once more than the stub allows."""


class _StartEnumerator:
    """Enumerates `reset`, with one branch point in place of the inner `reset`.

    A start is usually narrowed by calling the inner `reset` until it gives an acceptable state.
    Enumerating all such sequences takes too long, so only the last call branches. Rejected starts
    are inserted before it, to test that they do not affect the result.
    """

    def __init__(self, probe: Probe, world: World) -> None:
        self._probe, self._world, self._stepper = probe, world, Stepper(probe.env)
        self._random = random.Random(0)
        self._weights = (
            [] if world.start is None else world.start[world.start > 0].cumsum().tolist()
        )
        self._inner_starts: list[tuple[object, object]] = []
        self._pending: list[int] = []

    def run(self) -> NDArray[np.float64] | None:
        """Return the start distribution. Raise if it cannot be enumerated or is not constant."""
        probe, states = self._probe, self._world.named_states
        with _replace_inner_reset(probe, self._stub_reset) as self._inner_reset:
            self._inner_starts = _list_inner_starts(probe, self._world, self._inner_reset)
            results = self._enumerate([])

            def check_results(rejected_starts: Sequence[int] = ()) -> None:
                other = self._enumerate(rejected_starts)
                if other.keys() != results.keys() or not _are_close(
                    [other[key] for key in results], list(results.values())
                ):
                    raise StatefulError("the start distribution changes")

            interval = math.ceil(SHORT_EPISODE_COUNT * len(results) / REPEATED_START_COUNT)
            with check_with_advanced_counters(probe, check_results):
                for episode in range(1, SHORT_EPISODE_COUNT + 1):
                    if self._reset(()) not in results:
                        return None
                    probe.set_state(states.get_key(self._random.randrange(len(states))))
                    if episode % interval == 0:
                        check_results()

            start = np.zeros(len(states))
            for (_, state), probability in results.items():
                if state is not None:
                    start[state] += probability
            # A loop with a bounded number of attempts fails the test with `retry_count` of them.
            if rejected := [position for position, state in results if state is None]:
                retry_count = math.ceil(math.log(PROBABILITY_TOLERANCE) / math.log1p(-start.sum()))
                if retry_count > MAX_RETRIES:
                    return None
                for count in (1, retry_count):
                    check_results(self._random.choices(rejected, k=count))
        return start / start.sum() if probe.has_exact_snapshots() else None

    def _enumerate(self, rejected_starts: Sequence[int]) -> dict[tuple[int, int | None], float]:
        results = self._probe.enumerate_results(partial(self._reset, rejected_starts))
        if results is None:
            raise StatefulError("`reset` cannot be enumerated")
        return results

    def _reset(self, rejected_starts: Sequence[int]) -> tuple[int, int | None]:
        """Return the position of the drawn inner start, and the state or None for a retry."""
        states, position = self._world.named_states, 0
        if self._inner_starts:
            positions = range(len(self._weights))
            position = int(random.choices(positions, cum_weights=self._weights)[0])
        self._pending = [position, *reversed(rejected_starts)]
        try:
            index = states.find(require_concrete(self._stepper.reset()[0]))
        except _Retry:
            return position, None
        attribute = require_concrete(self._probe.get_state())
        if index is None or (attribute is not None and states.find(attribute) != index):
            raise StatefulError("`reset` returns an observation that is not the state")
        return position, index

    def _stub_reset(self, *arguments: object, **options: object) -> object:
        if not self._inner_starts or _has_arguments(arguments, options):
            return self._inner_reset(*arguments, **options)
        if not self._pending:
            raise _Retry
        result, state = self._inner_starts[self._pending.pop()]
        self._probe.set_state(state)
        return result


def _list_inner_starts(
    probe: Probe, world: World, inner_reset: Callable[..., object]
) -> list[tuple[object, object]]:
    """Return the result and the state of `inner_reset` for each start state of `world`.

    Each is obtained by making it the only start. The list is empty if that is not possible.
    """
    layer, starts = probe.model_layer, []
    declared = get_own_attribute(layer, "initial_state_distrib")
    if world.start is None or declared is None or np.count_nonzero(world.start) > MAX_TESTED_STARTS:
        return []
    try:
        for index in np.flatnonzero(world.start):
            layer.initial_state_distrib = make_uniform_distribution(index, len(world.start))
            starts.append((result := inner_reset(), probe.get_state()))
            if world.named_states.find(split_reset_result(result)[0]) != index:
                return []
    finally:
        layer.initial_state_distrib = declared
    return starts


def _has_arguments(arguments: tuple[object, ...], options: dict[str, object]) -> bool:
    return any(each is not None for each in (*arguments, *options.values()))


def _are_close(first: ArrayLike, second: ArrayLike) -> bool:
    return np.allclose(first, second, rtol=0, atol=PROBABILITY_TOLERANCE)
