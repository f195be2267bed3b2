"""The stopping rule: stop once the values are proven, or once further iterations cannot help."""

import math

import numpy as np

from agents.bounds.certification import compute_allowed_error
from agents.core.rounding import EPSILON
from agents.core.types import Floats, Values
from agents.jit.clock import get_time
from agents.solvers.bellman import BellmanOperator
from agents.solvers.certifier import Certifier
from agents.solvers.problem import Problem

FULL_CHECK_INTERVAL = 50
"""In between, the entry that last changed most suffices to show that convergence is far off."""
TYPICAL_EPISODE_LENGTH = 100
"""At gamma=1, the first certification is attempted at the residual that this length allows."""
STALL_LIMIT = 1000
"""The change must fall by a tenth within this many iterations plus one per state."""


class StoppingRule:
    """Decides when a planner's loop ends. Without `max_iter`, slow progress ends it too."""

    def __init__(self, problem: Problem, bellman: BellmanOperator, max_iter: int | None) -> None:
        self._bellman, self._max_iter = bellman, math.inf if max_iter is None else max_iter
        self._last_check = 0, math.inf, get_time()
        self.problem, self.certifier, self.has_stopped = problem, Certifier(problem), False
        self._stall_limit = STALL_LIMIT + problem.mdp.n_states if max_iter is None else math.inf
        self._threshold = problem.tol * (1 - problem.gamma or 1 / TYPICAL_EPISODE_LENGTH) / 2
        self._call_count = self._worst_index = self._last_progress_call = 0
        self._min_change = math.inf
        self._previous_values: Values | None = None

    def should_stop(self, iterate: Floats, adjacent: Floats, values: Values | None = None) -> bool:
        """Return whether to stop, given an iterate and one that is a backup before or after it.

        If the iterates are Q values, `values` is the maximum of `iterate` in each state.
        """
        self._call_count += 1
        entry, other = iterate.item(self._worst_index), adjacent.item(self._worst_index)
        is_far = abs(entry - other) > max(self._threshold, 2 * EPSILON) * max(1, abs(entry))
        if is_far and self._call_count % FULL_CHECK_INTERVAL != 1:
            return False
        with np.errstate(invalid="ignore"):
            changes = np.abs(iterate - adjacent) / np.maximum(1, np.abs(iterate))
        changes[np.isnan(changes)] = math.inf
        changes[iterate == adjacent] = 0
        if (is_infinite := self.problem.is_infinite).any():
            if values is not None:
                is_infinite = self.problem.model.expectation(is_infinite.astype(float)) > 0
            changes[is_infinite] = 0
        self._worst_index = int(changes.argmax())
        change = changes.item(self._worst_index)
        self._forecast_work(change)
        self.has_stopped = change <= 2 * EPSILON or self._has_stalled(change)
        if change <= self._threshold and not self.has_stopped:
            self._threshold = change / 2
            self.has_stopped = self.certifier.certify(
                iterate if values is None else values
            ).is_proven
        return self.has_stopped

    def should_stop_improving(self, values: Values, backed_up: Values, is_stable: bool) -> bool:
        """Return whether policy iteration should stop. Only rounding can lower its values."""
        previous, self._previous_values = self._previous_values, values
        is_finite = bool(values.min() > -math.inf)
        tolerance = compute_allowed_error(
            self.problem.tol, values if is_finite else np.nan_to_num(values, neginf=0)
        )
        has_fallen = previous is not None and not (values >= previous - tolerance).all()
        self.has_stopped = (
            is_stable or has_fallen or (is_finite and self.should_stop(values, backed_up))
        )
        return self.has_stopped

    def extrapolate(self, values: Values, backed_up: Values) -> tuple[Values, Values]:
        """If the remaining error is a constant, remove it from both (Puterman, section 6.6.3)."""
        gamma = self.problem.gamma
        if gamma == 1 or self.problem.model.can_terminate or values.min() == -math.inf:
            return values, backed_up
        change = backed_up - values
        low, high = change.min(), change.max()
        shift = (low + high) / 2 / (1 - gamma)
        if high - low > self._threshold * max(1, abs(values[0] + shift)):
            return values, backed_up
        return values + shift, backed_up + gamma * shift

    def _forecast_work(self, change: float) -> None:
        """Tell the Bellman operator how long the iteration will take at its measured rate."""
        (call, previous, time), now = self._last_check, get_time()
        self._last_check, count = (self._call_count, change, now), self._call_count - call
        if self._threshold < change < previous < math.inf:
            remaining = count * math.log(change / self._threshold) / math.log(previous / change)
            if self.problem.model.can_terminate:
                # The change can vanish abruptly once values have crossed the model.
                remaining = min(remaining, max(2 * math.isqrt(self.problem.model.n_states), call))
            remaining = min(remaining, self._max_iter - self._call_count)
            self._bellman.expect_work(remaining * (now - time) / count)

    def _has_stalled(self, change: float) -> bool:
        if change < 0.9 * self._min_change:
            self._min_change, self._last_progress_call = change, self._call_count
        return self._call_count - self._last_progress_call > self._stall_limit
