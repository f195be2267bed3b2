"""Find the outcomes of every state and action, and test that they depend on nothing else.

1. Breadth-first search: take every action at the first visit to each state.
2. Take every action again at variants, which are visits where some variable has another value.
3. Run one long episode, which finds the step limit, and repeat the search from late in it.
4. Run random episodes from `reset`, which use no snapshots.
"""

import math
import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from operator import attrgetter

from gridworlds.table.progress import track_progress
from gridworlds.tabulation.runner import ReplayError, Runner, Visit
from gridworlds.tabulation.significance import RETEST_SAMPLES, are_samples_different, needs_retest
from gridworlds.tabulation.transition_log import Row, TransitionLog, are_rows_equal, build_row
from gridworlds.tabulation.variants import VariableReader, VariantQueue

EXTRA_CHECK_STEPS = 12_000
"""The steps for phases 2 and 4 in a small env, in addition to half as many as phase 1 took."""
MAX_EPISODE_STEPS = 20_000
"""The length of the long episode, and so the largest step limit that is found."""
MIN_RESET_SAMPLES = 1_000
_OBJECTS_PER_STEP = 60  # Each this many objects in the env cost about as much as one small step.
_VARIANT_STEP_COST, _ITEMS_PER_STEP = 2, 4  # The cost of hashing the variables, in steps.
_RANDOM_EPISODE_STEPS = (1, 1, 1, 1, 1, 200)  # Short ones increment a counter of episodes.
_REPEAT_PROBABILITY = 0.5  # Repeated actions increment counters of consecutive actions.

_get_result_key = attrgetter("outcome", "truncated")


@dataclass
class ConflictError(Exception):
    """One state and action have different outcomes at two visits."""

    visits: tuple[Visit, Visit]
    action: int
    rows: tuple[Row, Row]


class HorizonError(Exception):
    """An episode continued after the step that was assumed to terminate all episodes."""


class GrowthError(Exception):
    """The hidden variables multiply the number of states too much."""


class Search:
    """One attempt to tabulate an env.

    Args:
        runner: Runs the env.
        log: Receives the results.
        seeds: The seeds of `reset`. `[None]` enumerates its draws.
        horizon: The step at which every episode terminates, if that is known.
        max_growth_states: The number of states above which hidden variables may multiply the
            number of observations by at most 10.
    """

    def __init__(
        self,
        runner: Runner,
        log: TransitionLog,
        seeds: Sequence[int | None],
        horizon: int | None,
        max_growth_states: int,
    ) -> None:
        self.runner, self.log, self.horizon = runner, log, horizon
        self.variables = VariableReader(runner.copy, runner.store)
        self._seeds, self._max_growth_states = seeds, max_growth_states
        self._is_sampled = runner.mode.samples is not None
        self._variants: VariantQueue | None = VariantQueue()
        self._random = random.Random(0)
        self._queue: deque[Visit] = deque()
        self._queued_states: set[Hashable] = set()
        self._visible_states: set[Hashable] = set()

    def run_phases(self) -> None:
        """Fill the log.

        Raises:
            ConflictError: If the outcomes depend on more than the state and the action.
            ConstantChangedError: If the snapshots were invalid. It replaces any other error.
        """
        try:
            for count, _ in enumerate(track_progress(self._iterate_phases(), "tabulate"), start=1):
                if count & (count - 1) == 0:  # At powers of two, for a small amortized cost.
                    self._verify_constants()
        finally:
            self._verify_constants()

    def are_outcomes_equal(
        self, first: Visit, second: Visit, action: int, modify: Callable[[], None] | None = None
    ) -> bool:
        """Return whether `action` has the same outcomes at two visits, up to sampling error.

        `modify` is called before each step from `second`.
        """
        self.runner.ensure_snapshot(first)
        self.runner.ensure_snapshot(second)

        def list_results(
            visit: Visit, modify: Callable[[], None] | None
        ) -> list[tuple[float, Visit]]:
            def take_action() -> Visit:
                self.runner.restore_visit(visit)
                if modify is not None:
                    modify()
                return self.runner.step_env(visit, action)

            return self.runner.mode.list_outcomes(take_action, _get_result_key, RETEST_SAMPLES)

        results = list_results(first, None), list_results(second, modify)
        is_last_step = second.step_count + 1 == self.horizon
        if self._is_sampled:
            samples = ([visit.outcome for _, visit in each] for each in results)
            return not are_samples_different(*samples, ignore_terminated=is_last_step)
        first_row, second_row = (build_row(each, is_sampled=False) for each in results)
        return are_rows_equal(first_row, second_row, ignore_terminated=is_last_step)

    def _take_recorded_step(self, visit: Visit, action: int) -> Visit:
        self.runner.restore_visit(visit)
        return self._inspect_visit(self.runner.step_env(visit, action))

    def _iterate_phases(self) -> Iterator[None]:
        runner = self.runner
        self._expand_resets()
        yield from self._expand_queue(math.inf)
        self._verify_constants()

        search_cost, snapshot = runner.cost, runner.save_snapshot()
        object_count = len(snapshot.baseline.objects) if snapshot else 0
        extra = EXTRA_CHECK_STEPS // (1 + object_count // _OBJECTS_PER_STEP)
        # Phase 3 tests step counters in every state, so they get only the fixed part of the budget.
        counter_stop = runner.cost + extra * 3 // 4
        stop, variants = counter_stop + search_cost // 2, self._variants
        assert variants is not None
        while runner.cost < stop and (visit := variants.pop_visit(runner.cost >= counter_stop)):
            self._expand_visit(visit)
            yield from self._expand_queue(math.inf)
            yield
        unspent = 0 if variants.has_skipped_counters else max(stop - runner.cost, 0)
        self._variants = None
        self._verify_constants()

        late_visit = yield from self._run_long_episode()
        if late_visit and late_visit.state in self.log.rows and not (unspent and runner.store):
            self._queued_states.clear()
            late_visit.snapshot = runner.save_snapshot(is_long_lived=True)
            self._queue_visit(late_visit)
            yield from self._expand_queue(runner.cost + search_cost + extra)
        self._verify_constants()
        if not self._is_sampled:
            budget = min(unspent, extra // 2) + search_cost // 50 + extra // 6
            yield from self._run_random_episodes(budget)
        yield from self._expand_queue(0)

    def _verify_constants(self) -> None:
        if self.runner.store is not None:
            self.runner.store.verify_constants()

    def _expand_resets(self) -> None:
        runner, origin = self.runner, self.runner.save_snapshot()

        def reset_env(seed: int | None) -> Visit:
            runner.restore_snapshot(origin)
            return self._inspect_visit(runner.reset_env(seed, origin))

        for seed in self._seeds:
            function = partial(reset_env, seed)
            if seed is None:
                results = runner.mode.list_outcomes(function, _get_result_key, MIN_RESET_SAMPLES)
            else:
                results = [(1.0, runner.mode.execute(function))]
            for probability, visit in results:
                previous = self.log.start.get(visit.state, 0.0)
                self.log.start[visit.state] = previous + probability / len(self._seeds)
                self._queue_visit(visit)

    def _expand_queue(self, stop: float) -> Iterator[None]:
        """Expand the queued visits. After the cost `stop`, expand only new states."""
        while self._queue:
            visit = self._queue.popleft()
            if self.runner.cost < stop or not self.log.rows[visit.state]:
                self._expand_visit(visit)
                yield
            if not self._is_sampled:  # A replay of sampled draws can fail.
                visit.snapshot = None

    def _inspect_visit(self, visit: Visit) -> Visit:
        """Record the visit that the env is at, with a snapshot if it may be expanded."""
        self._record_visit(visit)
        if visit.is_final:
            return visit
        is_needed = visit.state not in self._queued_states
        if self._variants is not None:
            visit.fingerprints = self.variables.read_fingerprints()
            self.runner.cost += _VARIANT_STEP_COST + self.variables.item_count // _ITEMS_PER_STEP
            is_needed = is_needed or self._variants.is_new(visit)
        if is_needed:
            visit.snapshot = self.runner.save_snapshot(is_long_lived=visit.previous is None)
        return visit

    def _record_visit(self, visit: Visit) -> None:
        if visit.step_count == self.horizon and not visit.outcome.terminated:
            raise HorizonError
        self.log.record_arrival(visit)

    def _queue_visit(self, visit: Visit) -> None:
        if visit.is_final:
            return
        state, log = visit.state, self.log
        if self._variants is not None:
            self._variants.add_visit(visit)
        if state not in self._queued_states:
            self._queued_states.add(state)
            self._queue.append(visit)
        if state not in log.rows:
            log.rows[state], log.first_visits[state] = {}, visit
            if self.runner.reader.hidden:
                self._visible_states.add(self.runner.reader.strip_hidden(state))
                if len(log.rows) > max(self._max_growth_states, 10 * len(self._visible_states)):
                    raise GrowthError

    def _expand_visit(self, visit: Visit, actions: Sequence[int] | None = None) -> None:
        log = self.log
        for action in actions or log.list_actions(visit.state):
            function = partial(self._take_recorded_step, visit, action)
            results = self.runner.mode.list_outcomes(function, _get_result_key)
            row, expected = build_row(results, self._is_sampled), log.rows[visit.state].get(action)
            if expected is None:
                log.add_row(visit.state, action, row)
            elif not self._is_consistent(visit, action, row, expected):
                first = log.first_visits[visit.state]
                raise ConflictError((first, visit), action, (expected, row))
            # A sampled table does not list the states that only a check reaches.
            for _, result in results:
                if expected is None or not self._is_sampled or result.state in log.rows:
                    self._queue_visit(result)

    def _is_consistent(self, visit: Visit, action: int, row: Row, expected: Row) -> bool:
        is_last_step = visit.step_count + 1 == self.horizon
        if are_rows_equal(expected, row, ignore_terminated=is_last_step):
            return True
        if (samples := self.runner.mode.samples) is None:
            return False
        return not needs_retest(expected, row, samples) or self.are_outcomes_equal(
            self.log.first_visits[visit.state], visit, action
        )

    def _take_checked_step(self, visit: Visit, action: int, draws: object = None) -> Visit | None:
        """Take one step without snapshots. Return None if the episode cannot be continued."""
        runner = self.runner
        row = self.log.rows.get(visit.state, {}).get(action) or Row({}, {})

        def take_action() -> Visit:
            self._record_visit(result := runner.step_env(visit, action))
            return result

        result = runner.mode.execute(take_action, draws)
        outcome = result.outcome
        if outcome in row.probabilities or self._is_listed(result, row):
            return result
        if self._is_sampled and not (outcome.terminated and row.probabilities):
            # The samples missed this outcome or this state.
            return result
        runner.ensure_snapshot(visit)
        self._expand_visit(visit, [action])
        if self._is_sampled:
            return None
        raise ReplayError(
            f"{runner.format_pair(visit.state, action)} gave {row} and later {outcome}, which "
            "the same actions and draws did not reproduce."
        )

    def _is_listed(self, visit: Visit, row: Row) -> bool:
        outcome = visit.outcome
        for listed in row.probabilities:
            if self._is_sampled:
                outcome = outcome._replace(reward=listed.reward)
            if visit.step_count == self.horizon:
                outcome = outcome._replace(terminated=listed.terminated)
            if outcome.is_close(listed):
                return True
        return False

    def _start_episode(self, target: Visit) -> Visit | None:
        """Reset the env as it is now, and follow the path to `target`."""
        try:
            return self.runner.replay_path(target.list_path(), from_origin=False)
        except ReplayError:
            if self._is_sampled:  # Sampling accepts draws that a seed does not control.
                return None
            raise

    def _run_long_episode(self) -> Generator[None, None, Visit | None]:
        """Return a late visit, which the env is at, with enough steps left to reach any state."""
        log, steps_left = self.log, _count_steps_left(self.log)
        longest_choices: dict[Hashable, list[tuple[int, object]]] = {}
        visit = self._start_episode(log.first_visits[max(log.start, key=steps_left.__getitem__)])
        while visit and not visit.is_final and visit.step_count < MAX_EPISODE_STEPS:
            if visit.state not in longest_choices:
                rows = log.rows.get(visit.state)
                longest_choices[visit.state] = (
                    _list_longest(rows, steps_left)
                    if rows
                    else [(action, None) for action in log.list_actions(visit.state)]
                )
            visit = self._take_checked_step(
                visit, *self._random.choice(longest_choices[visit.state])
            )
            yield
        if visit is None or not visit.is_final:
            return visit
        depth = max(first.step_count for first in log.first_visits.values())
        step_count = max(visit.step_count - 2 * depth - 2, visit.step_count // 2)
        return self._start_episode(visit.list_path()[step_count])

    def _run_random_episodes(self, budget: int) -> Iterator[None]:
        """Each episode takes the shortest path to a random state, and continues at random."""
        runner, log, draw = self.runner, self.log, self._random.random
        targets, stop = list(log.first_visits.values()), runner.cost + budget
        lengths = cycle(_RANDOM_EPISODE_STEPS)
        counts: Counter[tuple[Hashable, int]] = Counter()
        while runner.cost < stop:
            visit, action = self._start_episode(self._random.choice(targets)), -1
            for _ in range(next(lengths)):
                if visit is None or visit.is_final or not log.rows.get(visit.state):
                    break
                state, actions = visit.state, log.list_actions(visit.state)
                if draw() >= _REPEAT_PROBABILITY or action not in actions:
                    action = min(actions, key=lambda index: counts[state, index] + 3 * draw())
                counts[state, action] += 1
                visit = self._take_checked_step(visit, action)
            yield


def _list_longest(
    rows: dict[int, Row], steps_left: dict[Hashable, float]
) -> list[tuple[int, object]]:
    """Return the actions and draws after which an episode can continue for the most steps."""
    choices = [
        (-1 if outcome.terminated else steps_left[outcome.state], action, draws)
        for action, row in rows.items()
        for outcome, draws in row.draws.items()
    ]
    longest = max(length for length, _, _ in choices)
    return [(action, draws) for length, action, draws in choices if length == longest]


def _count_steps_left(log: TransitionLog) -> dict[Hashable, float]:
    """Return the length of the longest episode from each state: infinite if it reaches a cycle."""
    predecessors: dict[Hashable, list[Hashable]] = defaultdict(list)
    pending_counts = dict.fromkeys(log.observations, 0)
    for state, rows in log.rows.items():
        for row in rows.values():
            for outcome in row.probabilities:
                if not outcome.terminated:
                    predecessors[outcome.state].append(state)
                    pending_counts[state] += 1
    lengths = dict.fromkeys(pending_counts, 0)
    finished = [state for state, count in pending_counts.items() if count == 0]
    for state in finished:
        for predecessor in predecessors[state]:
            lengths[predecessor] = max(lengths[predecessor], lengths[state] + 1)
            pending_counts[predecessor] -= 1
            if pending_counts[predecessor] == 0:
                finished.append(predecessor)
    return {state: math.inf if pending_counts[state] else lengths[state] for state in lengths}
