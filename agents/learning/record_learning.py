"""A wrapper that gives the user's own training loop the curves and pictures of a learner."""

from collections.abc import Hashable
from time import perf_counter
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from agents.core.validation import check_count, check_gamma
from agents.evaluation.stepping import MAX_EPISODES, check_steppable, read_reward
from agents.learning.learned import Learned
from agents.learning.runtime.problem import Problem, read_problem
from agents.learning.runtime.recorder import Recorder
from agents.learning.runtime.training_data import Estimates, TrainingData
from agents.learning.runtime.user_table import TableSource
from gridworlds.table.names import Names
from gridworlds.table.policies import PolicyLike
from gridworlds.table.wrappers import get_default_gamma
from gridworlds.table.wrappers.layers import list_layers
from gridworlds.table.wrappers.spaces import get_space, is_continuous, to_key


class RecordLearning(gym.Wrapper[Any, Any, Any, Any]):
    """Records the returns, steps and visits of a training loop, and checkpoints of its agent.

    It changes nothing that passes through it, so planners and `assess` look through it. An episode
    lasts from one `reset` to the next. Checkpoints are taken during `reset`, at the start and then
    every `checkpoint_interval` episodes, and `get_result` adds a last one.

    Args:
        env: A single Gymnasium env. Without a model, there are no exact curves.
        q: The table that the loop updates in place: an array of shape (S, A) or one that
            observations index, a dict or `defaultdict` of rows, or a dict keyed by
            `(state, action)`. It may also be a function without arguments that returns one.
        values: The state values, in the same forms.
        policy: A function from an observation to an action or to probabilities, or a table that
            `assess` takes. Defaults to the greedy policy of `q`.
        checkpoint_interval: The episodes between checkpoints. By default at most 50 evenly spaced
            ones are kept, besides the first and the last.
        batched: Whether `policy` takes stacked observations.
        gamma: The discount of the exact curves. Defaults to the env's own, else 0.99.
        name: The result's `method`, which a legend shows.

    Raises:
        ValueError: An argument is invalid, or a table or policy is given for a continuous space.
            A table or policy that does not fit the env raises at the first `reset`, and NaN in
            `q` at the next checkpoint.

    Examples:
        >>> import gymnasium as gym, numpy as np, agents
        >>> q = np.zeros((48, 4))
        >>> env = agents.RecordLearning(gym.make("CliffWalking-v1"), q=q)
        >>> for episode in range(200):
        ...     state, done = env.reset()[0], False
        ...     while not done:
        ...         action = q[state].argmax()
        ...         next_state, reward, done, _, _ = env.step(action)
        ...         q[state, action] = reward + 0.99 * q[next_state].max()
        ...         state = next_state
        >>> print(env.get_result().curves.regret[[0, -1]].round())
        [88.  0.]
    """

    is_passive_wrapper = True

    def __init__(
        self,
        env: gym.Env[Any, Any],
        q: TableSource | None = None,
        values: TableSource | None = None,
        policy: PolicyLike | None = None,
        checkpoint_interval: int | None = None,
        *,
        batched: bool = False,
        gamma: float | None = None,
        name: str = "your agent",
    ) -> None:
        check_steppable(env, "RecordLearning")
        if not isinstance(env, gym.Env):
            raise ValueError(
                f"RecordLearning needs a gymnasium.Env, not {type(env).__name__}. For an env with "
                "the old Gym API, wrap gridworlds.tabulate(env).with_real_observations()."
            )
        super().__init__(env)
        if checkpoint_interval is not None:
            check_count("checkpoint_interval", checkpoint_interval, 1, MAX_EPISODES)
        self._gamma = check_gamma(get_default_gamma(env) if gamma is None else gamma)
        self._name = str(name)
        has_agent = not (q is None and values is None and policy is None)
        spaces = get_space(env, "observation"), get_space(env, "action")
        self._is_tabular = has_agent or not any(map(is_continuous, spaces))
        problem, world = Problem(Names(()), Names(())), None
        if self._is_tabular:
            problem, world = read_problem(env)
        self._problem = problem
        tables = {"q": q, "values": values}
        self._in_place_tables = [
            name for name, table in tables.items() if table is not None and not callable(table)
        ]
        self._recorder = Recorder(env, problem, world, tables, policy, batched, checkpoint_interval)
        self._visits = self._recorder.visits
        self._autoresets = any(isinstance(x, gym.wrappers.Autoreset) for x in list_layers(env))
        self._rows: dict[Hashable, int] = {}
        self._columns: dict[Hashable, int] = {}
        self._episodes: list[tuple[float, int, int]] = []
        """The return, the length and the first action of each finished episode."""
        self._cutoff_length = 0
        """The length of the latest episode that the loop reset before the env ended it."""
        self._row = self._step_count = self._first_column = 0
        self._return = self._start_time = self._end_time = 0.0
        self._has_ended = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Finish the current episode, take a checkpoint if one is due, and reset the env."""
        result = self.env.reset(seed=seed, options=options)
        self._start_episode(result[0])
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the env, and record the transition."""
        result = self.env.step(action)
        observation, reward, terminated, truncated, _ = result
        if self._has_ended and self._autoresets:
            self._start_episode(observation)
            return result
        try:
            column, row = self._columns[action], self._rows[observation]
        except KeyError, TypeError:
            column, row = self._find_column(action), self._find_row(observation)
        if not self._step_count:
            if not self._recorder.snapshots:
                raise gym.error.ResetNeeded("Call RecordLearning's `reset` before its `step`")
            self._first_column = column
        self._visits[self._row, column] += 1
        self._row = row
        self._step_count += 1
        self._return += reward if type(reward) in (int, float) else read_reward(reward)  # type: ignore[operator]
        if terminated or truncated:
            self._has_ended, self._end_time = True, perf_counter()
        return result

    def get_result(self) -> Learned:
        """Return what was recorded so far. Training may continue afterwards.

        An episode in progress is left out, unless it is the only one or has reached the length at
        which the loop reset an earlier one.

        Returns:
            The same type as a learner returns, with a last checkpoint of the agent as it is now.

        Raises:
            ValueError: No step has been taken, or `q` holds NaN.
        """
        episodes, recorder = self._episodes, self._recorder
        is_complete = self._has_ended or not episodes or self._step_count == self._cutoff_length
        if self._step_count and is_complete:
            episodes = [*episodes, (self._return, self._step_count, self._first_column)]
        if not episodes:
            raise ValueError(
                "RecordLearning has recorded no step. Train on the wrapper itself, and not on the "
                "env that it wraps or on a copy."
            )
        snapshots = [each for each in recorder.snapshots if each.episode_count < len(episodes)]
        snapshots.append(recorder.take_snapshot(len(episodes), is_final=True))
        estimates, problem = recorder.stack_estimates(snapshots), recorder.get_problem()
        returns, steps, first_actions = (np.array([x]) for x in zip(*episodes, strict=True))
        seconds = max(self._end_time - self._start_time, 0.0)
        data = TrainingData(
            problem=problem,
            gamma=self._gamma,
            horizon=self._problem.get_max_steps(self.env, None),
            runs=None,
            options={},
            seconds=seconds,
            returns=returns,
            steps=steps,
            first_actions=first_actions,
            checkpoints=np.array([each.episode_count for each in snapshots], np.intp),
            estimates=estimates,
            initial=estimates.apply(lambda array: array[:, :1]),
            unvisited=recorder.get_unvisited(),
            models=[[each.model for each in snapshots]],
            notes=self._describe_constant_tables(estimates),
        )
        return Learned(self._name, seconds, data)

    def _describe_constant_tables(self, estimates: Estimates) -> tuple[str, ...]:
        """Return a note per table that never changed. A fixed agent has one, so it is no error."""
        return tuple(
            f"{name} is the same at every checkpoint. If the loop rebinds it, pass "
            f"{name}=lambda: {name}."
            for name in self._in_place_tables
            if ((array := getattr(estimates, name)) == array[:, :1]).all()
        )

    def _start_episode(self, observation: object) -> None:
        recorder, is_due = self._recorder, not self._recorder.snapshots
        if is_due:
            self._start_time = perf_counter()
        if self._step_count:
            self._episodes.append((self._return, self._step_count, self._first_column))
            is_due = len(self._episodes) % recorder.interval == 0
            if not self._has_ended:
                self._cutoff_length, self._end_time = self._step_count, perf_counter()
        self._return, self._step_count, self._has_ended = 0.0, 0, False
        try:
            self._row = self._rows[observation]
        except KeyError, TypeError:
            self._row = self._find_row(observation)
        if is_due:
            recorder.add_checkpoint(len(self._episodes))

    def _find_row(self, observation: object) -> int:
        if not self._is_tabular:
            return 0
        row = self._rows[to_key(observation)] = self._recorder.index.get_row(observation)
        return row

    def _find_column(self, action: object) -> int:
        if not self._is_tabular:
            return 0
        if (column := self._problem.find_column(action)) is None:
            raise ValueError(f"{action!r} is not an action of the env")
        self._columns[to_key(action)] = column
        return column
