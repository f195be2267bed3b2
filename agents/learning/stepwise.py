"""Run a learner one step, or one episode, at a time."""

import weakref
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple

import numpy as np

from agents.learning.learned import Checkpoint, Learned, build_checkpoint
from agents.learning.runtime.engine import InterceptedEnv
from agents.learning.runtime.run import Cancelled, Run, Source
from agents.learning.runtime.training_data import Estimates
from gridworlds.table.wrappers.layers import Env

DEFAULT_EPISODES = 100_000
"""More than interactive use reaches."""

MOVE, EPISODE, STOP = "move", "episode", "stop"


class Move(NamedTuple):
    """One transition. The states and the action are indices; `ended` includes truncation."""

    state: int
    action: int
    reward: float
    next_state: int
    ended: bool


class Stepwise:
    """Runs `learner(env, **options)` in a thread that advances only while the caller waits.

    Args:
        learner: A learner, such as `agents.q_learning`.
        env: The env to learn on.
        **options: The learner's arguments. `episodes` defaults to 100,000.

    Attributes:
        close: Call it to end the thread. Garbage collection of this object does so too.

    Raises:
        ValueError: The learner rejects `env` or an option.

    Examples:
        >>> import gymnasium as gym, agents
        >>> from agents.learning.stepwise import Stepwise
        >>> Stepwise(agents.sarsa, gym.make("CliffWalking-v1"), seed=0).move().state
        36
    """

    def __init__(self, learner: Callable[..., Learned], env: Env, **options: object) -> None:
        self._source = source = _PausingSource()
        options = {"episodes": DEFAULT_EPISODES, "checkpoints": 1, **options}
        Thread(target=source.run_learner, args=(learner, env, options), daemon=True).start()
        self.close = weakref.finalize(self, source.commands.put, STOP)
        source.wait_until_paused()

    def move(self) -> Move | None:
        """Take one step and learn from it. Return it, or None after the last episode."""
        return self._advance(MOVE)

    def episode(self) -> Move | None:
        """Finish the episode or play the next. Return its last step, or None after the last."""
        return self._advance(EPISODE)

    @property
    def episodes(self) -> int:
        """The number of finished episodes."""
        return int(self._source.run.record.finished_count[0])

    def now(self) -> Checkpoint:
        """Return a copy of the estimates. A prediction's `policy` is its most frequent action."""
        run = self._source.run
        q, visits = np.asarray(run.q), np.asarray(run.visits)
        if q.shape != visits.shape:
            return build_checkpoint(Estimates(visits, values=q[:, 0], policy=visits.argmax(axis=1)))
        return build_checkpoint(Estimates(visits, np.where(run.allowed, q, -np.inf)))

    def _advance(self, command: str) -> Move | None:
        if self._source.is_finished or not self.close.alive:
            return None
        self._source.commands.put(command)
        self._source.wait_until_paused()
        return self._source.last_move


class _PausingSource:
    """A source that pauses at the learner's next call, by which time the update is done."""

    def __init__(self) -> None:
        self.commands: SimpleQueue[str] = SimpleQueue()
        self.errors: SimpleQueue[BaseException | None] = SimpleQueue()
        self.command, self.is_finished = EPISODE, False
        self.last_move: Move | None = None

    def run_learner(
        self, learner: Callable[..., Learned], env: Env, options: dict[str, object]
    ) -> None:
        failure = None
        try:
            learner(InterceptedEnv(env, self.attach), **options)
        except BaseException as error:
            failure = error
        self.is_finished = True
        self.errors.put(failure)

    def attach(self, source: Source, run: Run) -> Source:
        self.source, self.run = source, run
        return self

    def wait_until_paused(self) -> None:
        if (failure := self.errors.get()) is not None:
            raise failure

    def pause(self) -> None:
        self.errors.put(None)
        self.command = self.commands.get()
        if self.command == STOP:
            raise Cancelled

    def reset(self, start: int) -> int:
        self.pause()
        return self.source.reset(start)

    def step(self, action: int) -> tuple[int, float, bool, bool]:
        if self.command == MOVE and self.run.time > 0:
            self.pause()
        next_state, reward, terminated, truncated = outcome = self.source.step(action)
        ended = terminated or truncated or self.run.time + 1 == self.run.horizon
        self.last_move = Move(self.run.state, action, reward, next_state, ended)
        return outcome
