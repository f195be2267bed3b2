"""Detection of rejection loops, whose infinite trees have a closed form.

A *retry* is a sequence of branches that leads from a branch point, the loop's *head*, to an
equivalent one. If the retries have total probability r, the probabilities of the other paths from
the head, its *exits*, are divided by 1 - r.

Equivalence is tested by execution. The two points must have the same call stack and distribution,
and each exit must give the same draws and result after retries are inserted before it. A retry
that fails the test is expanded like any other path.
"""

import bisect
import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from gridworlds.table.probing.draws.context import BranchPoint, Call

MAX_TRUNCATED_PROBABILITY = 1e-12
MAX_INSERTED_RETRIES = 5000
MAX_TESTED_EXITS, MAX_TESTED_LENGTH = 4, 6
MAX_EXPANDED_SEQUENCES = 300
"""A bounded loop with at most this many sequences of retries is expanded instead of merged."""


@dataclass(slots=True, eq=False)
class Leaf:
    """A path from the current node.

    Attributes:
        probability: The probability of the path, given that node.
        call: A call that took the path, or None if the path was truncated.
        depth: For a retry, the number of branches that `call` had taken at its end.
        head_depth: For a retry, the depth of the loop's head.
    """

    probability: float
    call: Call | None
    depth: int = 0
    head_depth: int | None = None


def scale_leaves(leaves: list[Leaf], factor: float) -> list[Leaf]:
    """Multiply the probabilities of `leaves` by `factor` in place, and return them."""
    for leaf in leaves:
        leaf.probability *= factor
    return leaves


def starts_iteration(points: list[BranchPoint], head_depth: int, depth: int) -> bool:
    """Tell whether `points[head_depth]` is the first draw of the cycle that ends at `depth`."""
    earlier_points = set(points[: points.index(points[head_depth])])
    return earlier_points.isdisjoint(points[head_depth:depth])


class Loop:
    """The candidate retries and the exits of one head.

    Args:
        prefix: The branches that lead to the head.
        retries: The leaves that appear to return to the head.
        exits: All other leaves below the head.
        is_reproduced: Tells whether the rest of a call, from a depth, has the same effect after
            another prefix.

    Attributes:
        max_retries: The number of retries after which the loop behaves differently, or None if
            there is no limit with a probability that matters. `find_false_retries` sets it.
    """

    def __init__(
        self,
        prefix: list[int],
        retries: list[Leaf],
        exits: list[Leaf],
        is_reproduced: Callable[[list[int], Call, int], bool],
    ) -> None:
        self._prefix, self.retries, self.exits = prefix, retries, exits
        self._is_reproduced = is_reproduced
        self._segments = [
            leaf.call.branches[len(prefix) : leaf.depth] for leaf in retries if leaf.call
        ]
        self.retry_probability = math.fsum(leaf.probability for leaf in retries)
        self.max_retries: int | None = None

    def create_prefix(self, retry_count: int, last_index: int) -> list[int]:
        """Return the branches up to the head, followed by `retry_count` retries in cyclic order."""
        indices = range(last_index - retry_count + 1, last_index + 1)
        segments = (self._segments[index % len(self._segments)] for index in indices)
        return self._prefix + [branch for segment in segments for branch in segment]

    def find_false_retries(self) -> list[Leaf]:
        """Return the retries that change the effect of an exit, or all if none can be isolated."""
        exit_calls = [leaf.call for leaf in self.exits if leaf.call]
        if not exit_calls or self.retry_probability >= 1:
            return self.retries
        for exit_call in dict.fromkeys((exit_calls[0], exit_calls[-1])):
            if false_retries := self._test_each_retry(exit_call):
                return false_retries

        count = math.log(MAX_TRUNCATED_PROBABILITY / 100) / math.log(self.retry_probability)
        count = min(math.ceil(count), MAX_INSERTED_RETRIES)
        if self._changes_exit(count, 0, exit_calls[0]):
            count = self.max_retries = 1 + bisect.bisect_left(
                range(2, count), True, key=lambda n: self._changes_exit(n, 0, exit_calls[0])
            )
            if len(self._segments) ** count <= MAX_EXPANDED_SEQUENCES:
                return self.retries
        tests = [(len(self._segments), index) for index in range(len(exit_calls))]
        if self.max_retries is not None:
            tests += [(count, index) for index in range(len(exit_calls))]
        # Each exit follows all retries once. A small loop is also tested with other lengths.
        exit_count = min(len(exit_calls), MAX_TESTED_EXITS)
        tests += itertools.product(range(1, MAX_TESTED_LENGTH + 1), range(exit_count))
        for length, index in tests:
            if self._changes_exit(min(count, length), index + length, exit_calls[index]):
                return self._test_each_retry(exit_calls[index]) or self.retries
        return self._test_sequences(exit_calls, count)

    def _test_sequences(self, exit_calls: list[Call], max_length: int) -> list[Leaf]:
        """Insert random sequences of retries, since a retry may change what a later one does."""
        sampler = random.Random(0)
        for length in (max_length, max_length, *range(2, 2 + 2 * MAX_TESTED_LENGTH)):
            segments = sampler.choices(self._segments, k=min(length, max_length))
            prefix = [*self._prefix, *itertools.chain.from_iterable(segments)]
            if not self._is_reproduced(prefix, sampler.choice(exit_calls), len(self._prefix)):
                return self.retries
            if len(self._segments) == 1:
                break
        return []

    def is_independent_of_retries(self, tail: list[Leaf], depth: int) -> bool:
        """Tell whether the paths from `depth`, after `max_retries` retries, ignore their values."""
        assert self.max_retries is not None
        for index in range(max(len(self._segments), len(tail))):
            prefix = self._prefix + self._segments[index % len(self._segments)] * self.max_retries
            call = tail[index % len(tail)].call
            if call and not self._is_reproduced(prefix, call, depth):
                return False
        return True

    def _changes_exit(self, retry_count: int, last_index: int, exit_call: Call) -> bool:
        prefix = self.create_prefix(retry_count, last_index)
        return not self._is_reproduced(prefix, exit_call, len(self._prefix))

    def _test_each_retry(self, exit_call: Call) -> list[Leaf]:
        return [
            retry
            for index, retry in enumerate(self.retries)
            if self._changes_exit(1, index, exit_call)
        ]
