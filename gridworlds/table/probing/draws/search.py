"""Depth-first traversal of the tree of branch points."""

import math
import random
from collections.abc import Callable, Generator, Sequence
from typing import Any, NoReturn

from gridworlds.table.probing.draws.context import BranchPoint, Call, DrawError, format_draw_error
from gridworlds.table.probing.draws.loops import (
    MAX_TRUNCATED_PROBABILITY,
    Leaf,
    Loop,
    scale_leaves,
    starts_iteration,
)

MIN_ITERATION_PROBABILITY = 1e-16
"""An iteration of an expanded loop that is less probable than this is not followed."""
CALLS_PER_PATH, BRANCHES_PER_CALL = 3, 50
"""The budget per allowed path. Testing loops takes extra calls, and long calls count as several."""
MIN_CALLS_FOR_ESTIMATE = 2000
MAX_FALSE_RETRIES, MAX_EXTRA_SCREENINGS = 200, 12


type _Visit = Generator[_Visit, list[Leaf], list[Leaf]]
"""A recursive call that yields its own recursive calls, so that the depth is not limited."""


class TreeSearch:
    """Lists the paths of one function.

    Args:
        execute: Calls the function along a prefix of branches, and samples the later ones.
        key: Maps a result to a comparable value. None compares results directly.
        max_paths: The maximum number of paths.
    """

    def __init__(
        self,
        execute: Callable[[Sequence[int], random.Random | None], Call],
        key: Callable[[Any], object] | None,
        max_paths: int,
    ) -> None:
        self._execute, self._max_paths = execute, max_paths
        self._key = key or (lambda result: result)
        self._sampler: random.Random | None = None
        self._heads: dict[BranchPoint, list[tuple[int, Call]]] = {}
        self._path_count, self._false_retry_count, self._cost = 0, 0, 0.0
        self._finished_probability = self._finished_fraction = 0.0

    def list_outcomes(self, first_call: Call) -> tuple[list[tuple[float, Any]], float]:
        """Return the `(probability, result)` pairs, and the probability that was truncated."""
        self._sampler = random.Random(1)
        stack, leaves = [self._visit(first_call, 0, 1.0, 1.0)], None
        while stack:
            try:
                stack.append(stack[-1].send(leaves))  # type: ignore[arg-type]
                leaves = None
            except StopIteration as stop:
                stack.pop()
                leaves = stop.value
        assert leaves is not None
        truncated = math.fsum(leaf.probability for leaf in leaves if leaf.call is None)
        if truncated > MAX_TRUNCATED_PROBABILITY:
            self._raise_too_many_paths(first_call)
        return [
            (leaf.probability / (1 - truncated), leaf.call.result)
            for leaf in leaves
            if leaf.call and leaf.probability > 0
        ], truncated

    def _visit(
        self, call: Call, depth: int, probability: float, fraction: float, is_head: bool = False
    ) -> _Visit:
        """List the leaves below the node that `call` reached after `depth` branches.

        `probability` is that of the node, and `fraction` is its fraction of a balanced tree.
        With `is_head`, the node is not tested as a retry of an enclosing loop.
        """
        leaf = None if is_head else self._find_leaf(call, depth, probability)
        if leaf is not None:
            self._finished_probability += probability
            self._finished_fraction += fraction
            return [leaf]
        heads = self._heads.setdefault(call.points[depth], [])
        heads.append((depth, call))
        leaves = yield from self._visit_children(call, depth, probability, fraction)
        heads.pop()
        while retries := [each for each in leaves if each.head_depth == depth]:
            exits = [each for each in leaves if each.head_depth != depth]
            loop = Loop(call.branches[:depth], retries, exits, self._is_reproduced)
            if false_retries := loop.find_false_retries():
                leaves = exits + [each for each in retries if each not in false_retries]
            elif (merged := (yield from self._merge_retries(loop, probability))) is not None:
                return merged
            else:
                leaves, false_retries = exits, retries
            self._false_retry_count += len(false_retries)
            if self._false_retry_count > MAX_FALSE_RETRIES:
                self._raise_too_many_paths(call)
            for retry in false_retries:
                assert retry.call is not None
                subtree = yield self._visit(
                    retry.call, retry.depth, probability * retry.probability, 0.0, is_head=True
                )
                leaves += scale_leaves(subtree, retry.probability)
        return leaves

    def _find_leaf(self, call: Call, depth: int, probability: float) -> Leaf | None:
        """Return a leaf if the node ends the call, is a retry, or is a negligible iteration."""
        if depth == len(call.points):
            self._path_count += 1
            return Leaf(1.0, call)
        if heads := self._heads.get(call.points[depth]):
            # If the loop's body draws twice or more at one call site, the head is not the nearest.
            for head_depth, head_call in dict.fromkeys((*heads[:-3:-1], heads[0])):
                if self._is_retry(call, depth, head_call, head_depth):
                    return Leaf(1.0, call, depth, head_depth)
            if probability < MIN_ITERATION_PROBABILITY:
                return Leaf(1.0, None)
        return None

    def _is_retry(self, call: Call, depth: int, head_call: Call, head_depth: int) -> bool:
        """Screen a candidate by running the same continuations from its node and from the head."""
        prefix, head_prefix = call.branches[:depth], call.branches[:head_depth]
        return (
            starts_iteration(call.points, head_depth, depth)
            and self._is_reproduced(head_prefix, call, depth)
            and self._is_reproduced(prefix, head_call, head_depth)
            # A false retry is expensive to undo, so each one makes the screening stricter.
            and all(
                self._is_reproduced(head_prefix, self._execute_counted(prefix), depth)
                for _ in range(min(2 * self._false_retry_count, MAX_EXTRA_SCREENINGS))
            )
        )

    def _visit_children(
        self, call: Call, depth: int, probability: float, fraction: float
    ) -> _Visit:
        point, leaves = call.points[depth], []
        if point.branch_count > self._max_paths:
            self._raise_too_many_paths(call)
        branches: Sequence[int] = range(point.branch_count)
        if point.probabilities:  # In a chain of thresholds, the less probable branch ends first.
            branches = sorted(branches, key=point.get_probability)
        results = {}
        for branch in branches:
            child = call
            if branch != call.branches[depth]:
                child = self._execute_counted([*call.branches[:depth], branch])
                self._check_replay(call, child, depth + 1)
            factor = point.get_probability(branch)
            results[branch] = yield self._visit(
                child, depth + 1, probability * factor, fraction / point.branch_count
            )
            scale_leaves(results[branch], factor)
        for branch in range(point.branch_count):
            leaves += results[branch]
        return leaves

    def _merge_retries(
        self, loop: Loop, probability: float
    ) -> Generator[_Visit, list[Leaf], list[Leaf] | None]:
        """Return the leaves of `loop` without its retries, or None if they cannot be merged."""
        tail: list[Leaf] = []
        tail_probability = 0.0
        if loop.max_retries is not None:
            tail_probability = loop.retry_probability**loop.max_retries
        if 0 < tail_probability * loop.retry_probability < MAX_TRUNCATED_PROBABILITY:
            # Such loops usually raise after their last attempt. Only that failure is truncated.
            tail_probability *= loop.retry_probability
            tail = [Leaf(1.0, None)]
        elif loop.max_retries is not None:  # The last attempt is a subtree of its own.
            prefix = loop.create_prefix(loop.max_retries, 0)
            tail = yield self._visit(
                self._execute_counted(prefix), len(prefix), probability * tail_probability, 0.0
            )
            if not loop.is_independent_of_retries(tail, len(prefix)):
                return None
        exit_probability = math.fsum(leaf.probability for leaf in loop.exits)
        exits = scale_leaves(loop.exits, (1 - tail_probability) / exit_probability)
        # The retries stay as paths of probability 0, so that enclosing loops are tested on them.
        retry_paths = [Leaf(0.0, retry.call) for retry in loop.retries]
        return exits + scale_leaves(tail, tail_probability) + retry_paths

    def _is_reproduced(self, prefix: list[int], call: Call, depth: int) -> bool:
        """Tell whether the rest of `call` from `depth` has the same effect after `prefix`."""
        try:
            other = self._execute_counted(prefix + call.branches[depth:])
        except DrawError:
            raise
        except Exception:  # The traversal raises it again if the path has to be followed.
            return False
        if other.points[len(prefix) :] != call.points[depth:]:
            return False
        try:
            return bool(self._key(other.result) == self._key(call.result))
        except ValueError:  # The results contain arrays or continuous draws.
            return False

    def _execute_counted(self, prefix: list[int]) -> Call:
        call = self._execute(prefix, self._sampler)
        self._cost += 1 + len(call.points) / BRANCHES_PER_CALL
        budget = CALLS_PER_PATH * self._max_paths
        progress = max(self._finished_probability, self._finished_fraction)
        if self._path_count > self._max_paths or self._cost > max(
            MIN_CALLS_FOR_ESTIMATE, budget * min(progress, 1)
        ):
            self._raise_too_many_paths(call)
        return call

    def _check_replay(self, call: Call, replay: Call, depth: int) -> None:
        if call.points[:depth] != replay.points[:depth]:
            cause = "the function made different draws when it was called again in the same state"
            raise DrawError(format_draw_error(call.points[depth - 1].name, cause))

    def _raise_too_many_paths(self, call: Call) -> NoReturn:
        point = max(call.points or self._heads, key=lambda point: point.branch_count)
        cause = f"one call has more than about {self._max_paths:,} possible sequences of draws"
        raise DrawError(format_draw_error(point.name, cause))
