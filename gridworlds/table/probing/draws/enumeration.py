"""The entry points of the enumerator."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from gridworlds.table.probing.draws.context import THREAD, Call, DrawError
from gridworlds.table.probing.draws.interception import INTERCEPTOR, intercept_draws
from gridworlds.table.probing.draws.search import TreeSearch
from gridworlds.table.probing.draws.stand_ins import call_without_branching
from gridworlds.table.probing.draws.values import LazyFloat

MAX_REPLACED_GENERATORS = 16
"""The number of real generators that one call can use. Replacing each scans the whole heap."""


@dataclass(slots=True)
class Enumeration[T]:
    """The distribution of the result of a function.

    Attributes:
        outcomes: One `(probability, result)` pair per sequence of draws. The probabilities sum to
            1, and equal results are not merged.
        draw_name: The name of the first draw, such as "Generator.integers", or None.
        truncated_probability: The probability of the loop iterations that were not followed. It
            is below 1e-12.
    """

    outcomes: list[tuple[float, T]]
    draw_name: str | None = None
    truncated_probability: float = 0.0


def enumerate_draws[T](
    function: Callable[[], T],
    *,
    key: Callable[[T], object] | None = None,
    max_paths: int = 100_000,
) -> Enumeration[T]:
    """Compute the exact distribution of `function()` by calling it once per sequence of draws.

    Args:
        function: A function whose result depends only on its draws. It must restore any state
            that it modifies.
        key: Maps a result to a value that supports `==`. The retries of a rejection loop are
            merged if they do not change this value. By default, results are compared directly.
        max_paths: The maximum number of sequences of draws.

    Returns:
        The results and their probabilities.

    Raises:
        DrawError: If a continuous value is used exactly, a source of randomness is not supported,
            or there are more than `max_paths` sequences.

    Example:
        >>> import random
        >>> from gridworlds.table.probing.draws import enumerate_draws
        >>> sorted(enumerate_draws(lambda: "slip" if random.random() < 0.25 else "move").outcomes)
        [(0.25, 'slip'), (0.75, 'move')]
    """
    if THREAD.scope is None or not THREAD.scope.detects_draws:
        with intercept_draws():
            return enumerate_draws(function, key=key, max_paths=max_paths)
    first_call = _execute_call(function, (), None)
    if not first_call.points:
        return Enumeration([(1.0, first_call.result)], first_call.draw_name)
    search = TreeSearch(partial(_execute_call, function), key, max_paths)
    outcomes, truncated_probability = call_without_branching(search.list_outcomes, first_call)
    return Enumeration(outcomes, first_call.draw_name, truncated_probability)


def find_draw[T](function: Callable[[], T]) -> tuple[str | None, T | None]:
    """Call `function` once, and abort it at its first draw.

    Args:
        function: The function to call. No generator is modified.

    Returns:
        `(name of the draw, None)`, or `(None, result)` if the function draws nothing.

    Example:
        >>> import random
        >>> from gridworlds.table.probing.draws import find_draw
        >>> find_draw(lambda: random.gauss()), find_draw(lambda: 3)
        (('random.gauss', None), (None, 3))
    """
    if THREAD.scope is None or not THREAD.scope.detects_draws:
        with intercept_draws():
            return find_draw(function)
    call = Call((), None, stops_at_draw=True)
    call.execute(function)
    return (None, call.result) if call.error is None else (call.draw_name, None)


def _execute_call(
    function: Callable[[], object], prefix: Sequence[int], sampler: random.Random | None
) -> Call:
    """Call `function` along `prefix`, and replace each real generator that it uses."""
    replaced: list[tuple[object]] = []
    while True:
        call = Call(prefix, sampler)
        call.execute(function)
        if call.error is None:
            return call
        if call.float_namespace is not None and "float" not in call.float_namespace:
            with INTERCEPTOR.lock:
                INTERCEPTOR.replacements.add_item(call.float_namespace, "float", LazyFloat)
            continue
        generator = call.real_generator
        is_replaced = any(generator is each for (each,) in replaced)
        if generator is None or is_replaced or len(replaced) == MAX_REPLACED_GENERATORS:
            raise DrawError(call.error)
        replaced.append((generator,))  # The tuple keeps this reference from being replaced.
        with INTERCEPTOR.lock:
            INTERCEPTOR.replacements.replace_generator(generator)
