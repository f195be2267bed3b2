"""The transitions, observations and step limit that a search has found, and their size limits."""

import copy
import math
import pickle
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from gridworlds.table.probing.draws import require_concrete
from gridworlds.table.types import Observation
from gridworlds.tabulation.draw_modes import Draws
from gridworlds.tabulation.runner import REWARD_TOLERANCE, Outcome, Runner, Visit
from gridworlds.tabulation.states import format_state, freeze_value

MAX_OUTCOMES = 2_000_000
"""The maximum number of entries of the table. They take about 600 MB during the search."""
MAX_STATE_BYTES = 300_000_000
"""The maximum total size of the state keys and the observations."""
_SIZE_CHECK_INTERVAL = 64
_PROBABILITY_TOLERANCE = 1e-10


class Row(NamedTuple):
    """The distribution of the outcome of one action, and the draws that gave each outcome."""

    probabilities: dict[Outcome, float]
    draws: dict[Outcome, Draws]

    def __str__(self) -> str:
        if len(self.probabilities) == 1:
            return str(next(iter(self.probabilities)))
        entries = [f"{p:.6g}: {outcome}" for outcome, p in islice(self.probabilities.items(), 4)]
        return f"[{', '.join(entries)}{', ...' * (len(self.probabilities) > 4)}]"


def build_row(results: Iterable[tuple[float, Visit]], is_sampled: bool) -> Row:
    """Merge equal outcomes. Samples that differ only in their reward get their mean reward."""
    row = Row({}, {})
    for probability, visit in results:
        row.probabilities[visit.outcome] = row.probabilities.get(visit.outcome, 0.0) + probability
        row.draws.setdefault(visit.outcome, visit.draws)
    if not is_sampled:
        return row
    groups = defaultdict(list)
    for outcome in row.probabilities:
        groups[outcome.state, outcome.terminated].append(outcome)
    for outcomes in groups.values():
        if len(outcomes) > 1:
            weights = [row.probabilities.pop(outcome) for outcome in outcomes]
            mean = math.sumprod(weights, [outcome.reward for outcome in outcomes]) / sum(weights)
            draws = [row.draws.pop(outcome) for outcome in outcomes]
            merged = outcomes[0]._replace(reward=mean)
            row.probabilities[merged], row.draws[merged] = sum(weights), draws[0]
    return row


def are_rows_equal(first: Row, second: Row, ignore_terminated: bool = False) -> bool:
    """Return whether each next state has the same probability and mean reward in both rows."""
    if first.probabilities == second.probabilities:
        return True
    differences: dict[Hashable, list[float]] = defaultdict(lambda: [0.0, 0.0])
    scale = 1.0
    for sign, row in ((1, first), (-1, second)):
        for outcome, probability in row.probabilities.items():
            difference = differences[outcome.state, outcome.terminated or ignore_terminated]
            difference[0] += sign * probability
            difference[1] += sign * probability * outcome.reward
            scale = max(scale, abs(outcome.reward))
    return all(
        abs(probability) <= _PROBABILITY_TOLERANCE and abs(reward) <= REWARD_TOLERANCE * scale
        for probability, reward in differences.values()
    )


class TransitionLog:
    """What a search has found.

    Attributes:
        start: The probability of each start state.
        rows: For each state that an episode continues from, the row of each action index.
        first_visits: For those states, the visit that the rows come from.
        observations: The observation in every state that was reached.
        ambiguous_state: A state whose observation varies, in a list; or an empty list.
        masks: The available action indices in each state, if masks are applied.
        truncated_visit: The earliest visit at which an episode was truncated.
        base_attributes: For each state, the base env's `s` and `agent_pos`, for the layout.
    """

    def __init__(self, runner: Runner, max_states: int, applies_masks: bool) -> None:
        self._runner, self._max_states, self._applies_masks = runner, max_states, applies_masks
        self.start: dict[Hashable, float] = {}
        self.rows: dict[Hashable, dict[int, Row]] = {}
        self.first_visits: dict[Hashable, Visit] = {}
        self.observations: dict[Hashable, Observation] = {}
        self.ambiguous_state: list[Hashable] = []
        self.masks: dict[Hashable, Sequence[int]] = {}
        self.truncated_visit: Visit | None = None
        self.base_attributes: dict[Hashable, tuple[Hashable, Hashable]] = {}
        self._longest_visit: Visit | None = None
        self._observation_keys: dict[Hashable, Hashable] = {}
        self._outcome_count = self._state_bytes = 0

    def list_actions(self, state: Hashable) -> Sequence[int]:
        """Return the indices of the actions that are available in `state`."""
        return self.masks.get(state) or range(len(self._runner.actions))

    def add_row(self, state: Hashable, action: int, row: Row) -> None:
        """Store the first row of a state and an action."""
        self.rows[state][action] = row
        self._outcome_count += len(row.probabilities)
        if self._outcome_count > MAX_OUTCOMES:
            raise ValueError(
                f"The table has more than {MAX_OUTCOMES:,} entries. Pass a state= with fewer "
                "values, or list the outcomes for gridworlds.from_function."
            )

    def record_arrival(self, visit: Visit) -> None:
        """Record the observation and the mask of the env, which is at `visit`."""
        state, runner = visit.state, self._runner
        if not visit.outcome.terminated:
            self._check_truncation(visit)
        if state not in self.observations:
            self._store_observation(state)
            self._check_size(state)
        if visit.is_final:  # No agent acts on the last observation of an episode.
            return
        if self._applies_masks:
            self._check_mask(state)
        if runner.reader.function is not None and not self.ambiguous_state:
            key = freeze_value(runner.observation)
            if state not in self._observation_keys:
                self._store_observation(state)
            if self._observation_keys.setdefault(state, key) != key:
                self.ambiguous_state.append(state)

    def _store_observation(self, state: Hashable) -> None:
        observation, base_env = self._runner.observation, self._runner.copy.layers[-1]
        if self._runner.reader.function and "'<random>'" in repr(freeze_value(observation)):
            self.ambiguous_state[:], observation = [state], None
        self.observations[state] = copy.deepcopy(require_concrete(observation))
        attributes = getattr(base_env, "__dict__", {})
        self.base_attributes[state] = (
            freeze_value(attributes.get("s")),
            freeze_value(attributes.get("agent_pos")),
        )

    def _check_size(self, state: Hashable) -> None:
        count = len(self.observations)
        if count % _SIZE_CHECK_INTERVAL == 0:
            with suppress(pickle.PicklingError, TypeError, AttributeError):
                size = len(pickle.dumps((state, self.observations[state])))
                # A member of a tuple takes 8 bytes in memory, and about 2 in a pickle.
                factor = 1 if hasattr(self.observations[state], "nbytes") else 4
                self._state_bytes += factor * size * _SIZE_CHECK_INTERVAL
        if self._state_bytes > MAX_STATE_BYTES:
            raise ValueError(
                f"The observations of the first {count:,} states take more than "
                f"{MAX_STATE_BYTES // 10**6} MB. Wrap the env so that its observations are "
                "smaller, and omit histories from the state."
            )
        if count > self._max_states:
            raise ValueError(
                f"There are more than max_states={self._max_states:,} states. The last found was "
                f"{format_state(state)}. Pass a state= without counters, or use "
                "gridworlds.discretize(env) if the state is continuous, or increase max_states."
            )
        if count == max(self._max_states // 20, 1000) and self._is_continuous():
            raise ValueError(
                f"The state is continuous: {count:,} states such as {format_state(state)} were "
                "found, and almost none was reached twice. Use gridworlds.discretize(env). If the "
                "states are finite, increase max_states."
            )

    def _is_continuous(self) -> bool:
        recent = list(islice(reversed(self.observations), 100))
        is_tree = len(self.observations) - len(self.start) > 0.9 * self._outcome_count
        return is_tree and all(map(_has_fraction, recent))

    def _check_mask(self, state: Hashable) -> None:
        runner = self._runner
        current = runner.actions.list_unmasked(runner.copy.env, runner.info)
        if list(first := self.masks.setdefault(state, current)) != list(current):
            raise ValueError(
                f"In state {format_state(state)}, the env's mask allowed the actions {list(first)} "
                f"and then {list(current)}. The state omits a variable that the mask depends on: "
                "pass state=, a function of the env that includes it."
            )

    def _check_truncation(self, visit: Visit) -> None:
        """Require truncation to occur after a fixed number of steps, since a table omits it."""
        truncated, longest = self.truncated_visit, self._longest_visit
        if visit.truncated and (truncated is None or visit.step_count < truncated.step_count):
            self.truncated_visit = truncated = visit
        elif not visit.truncated and (longest is None or visit.step_count > longest.step_count):
            self._longest_visit = longest = visit
        if (
            truncated
            and truncated.previous
            and longest
            and longest.step_count >= truncated.step_count
        ):
            raise ValueError(
                f"{self._runner.format_pair(truncated.previous.state, truncated.action)} "
                f"truncated the episode at step {truncated.step_count}, but another episode "
                f"continued after step {longest.step_count}. A table supports only a fixed "
                "step limit: return terminated=True for any other end."
            )


def _has_fraction(state: Any) -> bool:
    if isinstance(state, tuple):
        return any(map(_has_fraction, state))
    return isinstance(state, float) and not state.is_integer()
