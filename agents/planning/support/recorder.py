"""Count, time and record a planner's iterations."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from agents.bounds.certification import compute_distance
from agents.core.mdp import MDP
from agents.core.solution import Iteration
from agents.core.types import Floats, PolicyArray, Values
from agents.core.validation import MAX_STORED_BYTES, check_count, check_result_size, check_values
from agents.jit.clock import get_time
from agents.solvers.bellman import BellmanOperator
from gridworlds.table.names import align_pandas
from gridworlds.table.progress import track_progress

MAX_ITERATIONS = 100_000
"""Enough for value iteration to converge at gamma = 0.9997."""
BYTES_PER_STATE = 16
"""One value and one action."""
FORECAST_MIN_FRACTION = 0.05
"""Once a history uses this fraction of the memory limit, its final size is forecast."""
FORECAST_MIN_IMPROVEMENTS = 8
"""After this many, policy iteration changes far fewer actions, unless values propagate slowly."""


def read_values(name: str, values: ArrayLike, mdp: MDP) -> Values:
    """Return the argument `name` as a new array with one validated value per state."""
    return check_values(name, align_pandas(values, name, mdp.named_states), (mdp.n_states,))


class Recorder:
    """Iterate over it to run a planner's loop, and call `record` once per iteration."""

    def __init__(
        self,
        method: str,
        bellman: BellmanOperator,
        start_time: float,
        max_iter: int | None,
        history: bool,
        tol: float,
    ) -> None:
        self.method, self.start_time, self._bellman, self._tol = method, start_time, bellman, tol
        self.max_iter = None if max_iter is None else check_count("max_iter", max_iter, minimum=0)
        self.history: list[Iteration] | None = [] if history else None
        self.values, self.iteration_count = np.zeros(bellman.mdp.n_states), 0
        self.initial_values: Values | None = None
        self.q: Floats | None = None

    def start_from(self, values: ArrayLike | None) -> Values:
        """Record and return the initial values, which are zeros by default."""
        if values is not None:
            self.values = read_values("initial_values", values, self._bellman.mdp)
        self.initial_values = self.values.copy()
        return self.values

    def start_from_q(self, values: ArrayLike | None) -> Floats:
        """Record and return the initial Q value of each pair, from (S, A) or (S,) values."""
        mdp, model, name = self._bellman.mdp, self._bellman.model, "initial_values"
        if values is None or np.ndim(values) != 2:
            self.q = self.start_from(values).take(model.state_indices)
            return self.q
        table = align_pandas(values, name, mdp.named_states, mdp.named_actions)
        table = check_values(name, table, (mdp.n_states, mdp.n_actions))
        table[mdp.states_without_actions] = 0
        self.q = table.take(model.original_indices)
        self.start_from(model.max_over_actions(self.q))
        return self.q

    def __iter__(self) -> Iterator[int]:
        limit = MAX_ITERATIONS if self.max_iter is None else self.max_iter
        return track_progress(range(limit), self.method, self.max_iter or 0)

    def record(
        self, values: Values, policy: PolicyArray | None = None, q: Floats | None = None
    ) -> None:
        """Record an iteration: its values, its policy if not the greedy one, and its Q iterate."""
        previous, self.values, self.q = self.values, values, q
        self.iteration_count += 1
        if self.history is None:
            return
        bellman, q_table = self._bellman, None
        if q is not None:
            q_table = np.where(
                bellman.mdp.table.available, bellman.mdp.expand_to_actions(q), -np.inf
            )
        if policy is None:
            policy = bellman.compute_greedy(bellman.compute_q_values(values) if q is None else q)
        residual = float(compute_distance(values, previous).max())
        actions = policy.argmax(axis=1) if policy.ndim == 2 else policy.astype(np.intp)
        seconds = get_time() - self.start_time
        self.history.append(Iteration(values + 0.0, actions, residual, seconds, q_table))
        self._check_history_fits(self.history)

    def _check_history_fits(self, history: list[Iteration]) -> None:
        """Raise early if, at the current convergence rate, the history will exceed the limit."""
        n_states, count, q = len(self.values), len(history), history[-1].q
        row_bytes, expected = BYTES_PER_STATE * n_states + (0 if q is None else q.nbytes), count
        if count > 1 and row_bytes * count > FORECAST_MIN_FRACTION * MAX_STORED_BYTES:
            # Convergence often accelerates once values have crossed the model: √S steps on a grid.
            expected += int(min(self._forecast_remaining_iterations(history), n_states**0.5))
        expected = min(expected, self.max_iter or expected)
        check_result_size(
            f"a history of about {expected:,} iterations over {n_states:,} states",
            row_bytes * expected,
            f"pass max_iter={MAX_STORED_BYTES // row_bytes}, or history=False",
        )

    def _forecast_remaining_iterations(self, history: list[Iteration]) -> float:
        count, middle = len(history), len(history) // 2 - 1
        if self.initial_values is None:  # The residuals of policy iteration predict nothing.
            early, late = (np.sum(history[k].policy != history[k - 1].policy) for k in (middle, -1))
            return np.inf if count >= FORECAST_MIN_IMPROVEMENTS and 2 * late > early else 0
        earlier, last = history[middle].residual, history[-1].residual
        rate = (
            (last / earlier) ** (1 / (count - count // 2)) if 0 < last < earlier < np.inf else 1.0
        )
        rate = min(rate, self._bellman.gamma)
        return np.log(self._tol / max(last, self._tol)) / np.log(rate) if 0 < rate < 1 else np.inf
