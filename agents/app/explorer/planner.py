"""Runs value iteration and policy iteration one visible step at a time.

At gamma = 1, sweeps can stall at wrong values or diverge. The certified optimum is therefore
computed in the background, and decides when the sweeps have converged.
"""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.app.console import format_error
from agents.app.explorer.background import JobLauncher
from agents.core.errors import ConvergenceError, UnboundedError
from agents.core.mdp import MDP, Floats, Indices
from agents.core.solution import Solution
from agents.core.state_action_model import max_over_actions
from agents.core.types import PolicyArray
from agents.planning.policy_evaluation import policy_evaluation
from agents.planning.policy_improvement import policy_improvement
from agents.planning.solve import solve
from agents.solvers.bellman import BellmanOperator

CONVERGED_TOLERANCE, STALL_TOLERANCE = 1e-4, 1e-10
"""Relative tolerances: of the gap to the optimum, and of the change in a stalled sweep."""
MAX_SWEEPS = 20_000
"""Enough to converge at gamma = 0.999, the largest preset below 1."""
OPTIMAL_TOLERANCE = 1e-7
"""The relative tolerance for calling a policy optimal: ten times the solver's tolerance."""


class Planner:
    """A planner for one model and one discount. It starts from the estimates of `previous`."""

    def __init__(
        self, mdp: MDP, gamma: float, launch: JobLauncher, previous: Planner | None
    ) -> None:
        self.mdp, self.gamma, self._launch = mdp, gamma, launch
        self.values = np.zeros(mdp.n_states)
        self.policy: PolicyArray | None = None
        """Actions or S×A probabilities; None if the policy is greedy with respect to `values`."""
        self.solution: Solution | None = None
        """The optimal solution, once `values` have converged to it."""
        self.sweeps = 0
        self.message = self.error_message = ""
        self.solve_failed = False
        """Whether `solve` raised for this model."""
        self._optimum: Solution | None = None
        self._solve_job: Future[Solution] | None = None
        self._jobs: list[tuple[Future[Any], Callable[[Any], None]]] = []
        """The pending jobs, each with the callback for its result."""
        self._optimum_requested = False
        if previous is not None:
            self.values = np.nan_to_num(previous.values, neginf=0.0)
            self.policy = previous.policy

    @property
    def busy(self) -> bool:
        """Whether a job that the user requested is still running."""
        requested = any(future is not self._solve_job for future, _ in self._jobs)
        return requested or (self._optimum_requested and not self.solve_failed)

    @property
    def q(self) -> Floats:
        return self.solution.q if self.solution else self.mdp.q_values(self.values, self.gamma)

    def get_policy(self) -> PolicyArray:
        if self.solution:
            return self.solution.policy
        if self.policy is not None:
            return self.policy
        model = self.mdp.state_action_model
        return self._build_uniform_policy(
            self.mdp.expand_to_actions(model.find_ties(self.q.take(model.original_indices)), False)
        )

    def reset(self) -> None:
        """Reset to zero values and the uniformly random policy."""
        self._set_estimates(
            np.zeros(self.mdp.n_states), self._build_uniform_policy(self.mdp.table.available)
        )
        self.sweeps, self.message = 0, "All values are 0, and the policy is random."

    def sweep(self) -> None:
        """Run one sweep of value iteration."""
        self._start_solve()
        if self.solution:
            return
        previous = self.values
        self._set_estimates(max_over_actions(self.q), None)
        self.sweeps += 1
        change = self._compute_distance(previous)
        self.message = f"Sweep {self.sweeps:,}: largest change {change:.2g}{self._format_gap()}."
        if self._is_near_optimum(CONVERGED_TOLERANCE):
            self._show_optimum(f"Converged after {self.sweeps:,} sweep{'s' * (self.sweeps > 1)}")
        elif self._is_near(previous, STALL_TOLERANCE) or self.sweeps >= MAX_SWEEPS:
            self._show_optimum("Sweeps alone do not converge to the optimum")

    def solve(self) -> None:
        self._start_solve()
        self._show_optimum("Solved")

    def sweep_policy_evaluation(self) -> None:
        previous, policy = self.values, self.get_policy()
        self._set_estimates(
            BellmanOperator(self.mdp, self.gamma).sweep_policy(policy, previous), policy
        )
        self.message = f"Evaluation sweep: largest change {self._compute_distance(previous):.2g}."

    def evaluate(self) -> None:
        policy = self.get_policy()

        def on_evaluated(values: Floats) -> None:
            self._set_estimates(values, policy)
            self.message = f"These are the policy's exact values{self._format_gap()}."
            if self._is_near_optimum(OPTIMAL_TOLERANCE):
                self.message = "These are the policy's exact values, and it is optimal."

        self._submit_job(partial(policy_evaluation, self.mdp, policy, self.gamma), on_evaluated)
        self._start_solve()

    def improve(self) -> None:
        previous = self.get_policy()

        def on_improved(policy: Indices) -> None:
            unchanged = (
                policy == previous
                if previous.ndim == 1
                else previous.ravel()[self.mdp.get_policy_pairs(policy)]
            )
            changed = np.count_nonzero(unchanged < 1)
            self._set_estimates(self.values, policy)
            self.message = "The policy is now greedy on these values."
            if not changed:
                self.message = "The policy is stable: it was already greedy on these values."

        self._submit_job(
            partial(policy_improvement, self.mdp, self.values, self.gamma), on_improved
        )

    def poll_jobs(self) -> bool:
        """Run the callbacks of the finished jobs, and return whether there were any."""
        pending_count = len(self._jobs)
        while job := next((job for job in self._jobs if job[0].done()), None):
            self._jobs.remove(job)
            future, callback = job
            try:
                callback(future.result())
            except (ValueError, ConvergenceError, MemoryError) as error:
                self.solve_failed |= future is self._solve_job
                self.error_message = format_error(error)
                if isinstance(error, UnboundedError):
                    self.error_message = "Unbounded return: a cycle gains reward at γ = 1. Lower γ."
        return len(self._jobs) < pending_count

    def cancel_jobs(self) -> None:
        for future, _ in self._jobs:
            future.cancel()

    def _set_estimates(self, values: Floats, policy: PolicyArray | None) -> None:
        """Replace the values and the policy, and cancel the jobs that used the old ones."""
        self.values, self.policy, self.solution = values, policy, None
        self._cancel_requests()

    def _cancel_requests(self) -> None:
        self._optimum_requested = False
        self.error_message = self.error_message if self.solve_failed else ""
        for job in [job for job in self._jobs if job[0] is not self._solve_job]:
            job[0].cancel()
            self._jobs.remove(job)

    def _submit_job[Result](
        self, job: Callable[[], Result], callback: Callable[[Result], None]
    ) -> None:
        self._cancel_requests()
        self._jobs.append((self._launch(job), callback))

    def _start_solve(self) -> None:
        if self._solve_job is None:
            self._solve_job = self._launch(partial(solve, self.mdp, self.gamma))
            self._jobs.insert(0, (self._solve_job, self._on_solved))
        self.poll_jobs()

    def _on_solved(self, optimum: Solution) -> None:
        self._optimum = optimum
        if self._optimum_requested:
            self._show_optimum("Solved")

    def _show_optimum(self, reason: str) -> None:
        optimum = self._optimum
        if optimum is None:
            self._cancel_requests()
            self._optimum_requested = True
            return
        self._set_estimates(optimum.values, None)
        self.solution = optimum
        self.message = f"{reason}. This is the optimum, to within {optimum.error_bound:.1e}."
        if np.isneginf(optimum.values).any():
            self.message += " A value of −∞ means that every policy has unbounded cost."

    def _compute_differences(self, other: Floats) -> Floats:
        """Return the absolute differences from `values`; 0 where the optimal value is -inf."""
        counted = self.values != other
        if self._optimum is not None:
            counted &= self._optimum.values > -np.inf
        return np.abs(np.subtract(self.values, other, out=np.zeros(len(other)), where=counted))

    def _compute_distance(self, other: Floats) -> float:
        return float(self._compute_differences(other).max())

    def _is_near(self, other: Floats, tolerance: float) -> bool:
        """Compare relative to each state's own value, so that one large penalty hides no gap."""
        sizes = np.abs(np.nan_to_num(other, neginf=0.0))
        return bool(
            (self._compute_differences(other) <= tolerance * sizes.clip(min(1, sizes.max()))).all()
        )

    def _format_gap(self) -> str:
        if self._optimum is None:
            return ""
        return f"; largest gap to the optimum {self._compute_distance(self._optimum.values):.2g}"

    def _is_near_optimum(self, tolerance: float) -> bool:
        return self._optimum is not None and self._is_near(self._optimum.values, tolerance)

    def _build_uniform_policy(self, actions: NDArray[np.bool_]) -> Floats:
        actions = actions & (self.mdp.rewards > -np.inf)
        actions[:, 0] |= ~actions.any(axis=1)
        return actions / actions.sum(axis=1, keepdims=True)
