"""Runs a learner step by step, and evaluates its greedy policy in the background."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from agents.app.console import format_error
from agents.app.explorer.background import run_in_background
from agents.app.explorer.episode import EpisodeRecord
from agents.app.explorer.world_model import WorldModel
from agents.core.errors import ConvergenceError
from agents.core.mdp import Floats, Indices
from agents.evaluation.assess import assess
from agents.learning.double_q_learning import double_q_learning
from agents.learning.dyna_q import dyna_q
from agents.learning.expected_sarsa import expected_sarsa
from agents.learning.learned import Learned
from agents.learning.monte_carlo import monte_carlo
from agents.learning.q_learning import q_learning
from agents.learning.sarsa import sarsa
from agents.learning.stepwise import Stepwise
from gridworlds.table.terminals import Mask

LEARNERS: dict[str, Callable[..., Learned]] = {
    "Q-learning": q_learning,
    "SARSA": sarsa,
    "Expected SARSA": expected_sarsa,
    "Double Q-learning": double_q_learning,
    "Monte Carlo": monte_carlo,
    "Dyna-Q": dyna_q,
}
MAX_EPISODE_STEPS = 1000
"""The step limit if the world's is larger. One key press runs a whole episode."""


class LearnerSettings(NamedTuple):
    """The algorithm and its hyperparameters."""

    method: str = "Q-learning"
    alpha: float = 0.1
    epsilon: float = 0.2


class Learner:
    """A learner for one world and one set of settings. It starts from the Q table of `previous`."""

    def __init__(
        self,
        world: WorldModel,
        gamma: float,
        settings: LearnerSettings,
        seed: int,
        previous: Learner | None = None,
    ) -> None:
        self.world, self.gamma, self.settings = world, gamma, settings
        self.horizon = min(world.mdp.step_limit or MAX_EPISODE_STEPS, MAX_EPISODE_STEPS)
        self._stepwise = Stepwise(
            LEARNERS[settings.method],
            world.create_learner_env(),
            gamma=gamma,
            seed=seed,
            alpha=settings.alpha,
            epsilon=settings.epsilon,
            horizon=self.horizon,
            initial_q=np.nan_to_num(previous.q, neginf=0.0) if previous else 0.0,
        )
        self.step_count: int = previous.step_count if previous else 0
        self.episode_count: int = previous.episode_count if previous else 0
        self._previous_visits = previous.visits if previous else 0
        self.episode = EpisodeRecord(int(world.start.argmax()))
        self.error_message = ""
        self.regret: float | None = None
        """The regret of the most recently evaluated greedy policy."""
        self._evaluated_policy: Indices = np.empty(0, np.intp)
        self._regret_job: Future[float] | None = None
        self._best_return: float | None = None
        self._refresh_estimates()

    def advance(self, step_count: int, to_end: bool = False) -> None:
        """Take `step_count` steps. With `to_end`, stop at the end of the episode."""
        for _ in range(step_count):
            if (move := self._stepwise.move()) is None:
                self.error_message = "The learner has used up its episodes. Press R to start again."
                break
            if self.episode.ended or not self.episode.steps:
                self.episode = EpisodeRecord(move.state)
            self.episode.record(move.action, move.reward, move.next_state, move.ended)
            self.step_count, self.episode_count = (
                self.step_count + 1,
                self.episode_count + move.ended,
            )
            if to_end and move.ended:
                break
        self._refresh_estimates()

    @property
    def greedy_actions(self) -> Mask:
        """Shape (S, A): the greedy action of each visited state with unequal Q values."""
        worst = np.where(np.isfinite(self.q), self.q, np.inf).min(axis=1)
        has_preference = self.visits.any(axis=1) & (worst < self.values)
        return (np.arange(self.q.shape[1]) == self.policy[:, None]) & has_preference[:, None]

    @property
    def is_evaluating(self) -> bool:
        """Whether `regret` is being recomputed for a newer policy."""
        return self._regret_job is not None

    @property
    def message(self) -> str:
        regret = "" if self.regret is None else f"{self.regret:.4g}"
        return (
            f"Episodes: {self.episode_count:,}. Moves: {self.step_count:,}. "
            "Exact regret of the greedy policy, "
            f"within {self.horizon:,} steps: {regret}{'…' if self.is_evaluating else '.'}"
        )

    def poll_jobs(self) -> bool:
        """Store a finished evaluation and start the next. Return whether one had finished."""
        finished = self._regret_job is not None and self._regret_job.done()
        if self._regret_job is not None and finished:
            try:
                self.regret = self._regret_job.result()
            except (ValueError, ConvergenceError, MemoryError) as error:
                self.error_message = format_error(error)
            self._regret_job = None
        policy = self.policy
        if self._regret_job is None and not np.array_equal(policy, self._evaluated_policy):
            self._evaluated_policy, self._regret_job = (
                policy,
                run_in_background(lambda: self._compute_regret(policy)),
            )
        return finished

    def cancel_jobs(self) -> None:
        self._stepwise.close()
        if self._regret_job is not None:
            self._regret_job.cancel()

    def _refresh_estimates(self) -> None:
        checkpoint = self._stepwise.now()
        assert checkpoint.q is not None
        self.q: Floats = checkpoint.q
        self.values, self.policy = checkpoint.values, checkpoint.policy
        self.visits: Indices = checkpoint.visits + self._previous_visits
        self.poll_jobs()

    def _compute_regret(self, policy: Indices) -> float:
        world = self.world
        assessment = assess(world.mdp, policy, self.gamma, self.horizon, start=world.start)
        if self._best_return is None:
            self._best_return = assessment.optimal_return
        best, expected_return = self._best_return, assessment.expected_return
        return (
            0.0 if np.isclose(best, expected_return, rtol=1e-9, atol=0) else best - expected_return
        )
