"""Argument validation and result construction, shared by the learners."""

import math
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agents.core.mdp import MDP, Floats, Indices
from agents.core.validation import MAX_HORIZON, check_count, check_gamma
from agents.evaluation.stepping import MAX_EPISODES, check_seed, check_steppable
from agents.jit.clock import get_time
from agents.learning.learned import Learned
from agents.learning.runtime.actor import Actor, PolicyReader
from agents.learning.runtime.curves import get_reachable_states
from agents.learning.runtime.engine import Engine, InterceptedEnv
from agents.learning.runtime.masks import Masks
from agents.learning.runtime.problem import read_problem
from agents.learning.runtime.record import Checkpoints, Record
from agents.learning.runtime.run import Run
from agents.learning.runtime.schedule import Rate, check_fraction, is_average, read_schedule
from agents.learning.runtime.state_index import StateIndex
from agents.learning.runtime.table_source import is_table_env
from agents.learning.runtime.training_data import Estimates, TrainingData
from gridworlds.table.names import Names, align_pandas
from gridworlds.table.policies import PolicyLike
from gridworlds.table.terminals import find_absorbing_states
from gridworlds.table.wrappers import get_default_gamma
from gridworlds.table.wrappers.layers import Env, get_model_layer
from gridworlds.table.wrappers.spaces import get_space

type InitialQ = float | ArrayLike


class Training:
    """One call of a learner: `start_control` or `start_prediction`, and then `train`."""

    def __init__(
        self,
        method: str,
        env: Env,
        episodes: int,
        gamma: float | None,
        seed: int | None,
        horizon: float | None,
        runs: int | None,
        checkpoints: Checkpoints,
    ) -> None:
        self.start_time, self.method, self.checkpoints = get_time(), method, checkpoints
        self.interceptor = env.interceptor if isinstance(env, InterceptedEnv) else None
        self.env = env = env.env if isinstance(env, InterceptedEnv) else env
        check_steppable(env, method)
        self.episodes = check_count("episodes", episodes, 1, MAX_EPISODES)
        self.runs = None if runs is None else check_count("runs", runs, 1, MAX_EPISODES)
        self.gamma = check_gamma(get_default_gamma(env) if gamma is None else gamma)
        self.seed, self.horizon = check_seed(seed), horizon
        self.options: dict[str, object] = {"horizon": horizon}
        self.policy: PolicyLike | None = None

    def add_options(self, **options: object) -> None:
        """Store hyperparameters in the result, from which a legend takes those that differ."""
        self.options |= options

    def start_control(
        self, alpha: Rate, epsilon: Rate, initial_q: InitialQ, exploring_starts: bool = False
    ) -> Run:
        self.add_options(alpha=alpha, epsilon=epsilon, initial_q=initial_q)
        self._read_env(list_all_states=not np.isscalar(initial_q))
        starts = self._list_exploring_starts() if exploring_starts else np.zeros(0, np.intp)
        return self._build_run(alpha, epsilon, self._read_initial(initial_q, True), starts)

    def start_prediction(
        self,
        policy: PolicyLike,
        alpha: Rate,
        initial_q: InitialQ,
        behavior_policy: PolicyLike | None = None,
    ) -> tuple[Run, Actor]:
        self.add_options(alpha=alpha, initial_q=initial_q)
        self.policy, self.is_off_policy = policy, behavior_policy is not None
        is_array = not (callable(policy) or isinstance(policy, Mapping))
        self._read_env(is_array or self.is_off_policy or not np.isscalar(initial_q))
        actor = self._build_policy_reader().build_actor(policy, behavior_policy)
        initial = self._read_initial(initial_q, False)
        return self._build_run(alpha, 0.0, initial, np.zeros(0, np.intp)), actor

    def train(self, learn: Callable[..., None], run: Run, *arguments: object) -> Learned:
        """Call `learn(run, *arguments)` once per run, and return the result."""
        engine = Engine(
            self.method, self.env, self.problem, self.index, self.masks, self.seed, self.interceptor
        )
        seconds = engine.execute(learn, run, arguments)
        record = run.record
        estimates, initial = self._collect_estimates(run)
        models = engine.models or [self.problem.mdp] * (run.runs * len(record.checkpoints))
        is_exact = self.problem.mdp is not None and not self.problem.mdp.estimated
        if self.policy is not None:
            reader = self._build_policy_reader()
            if self.is_off_policy:
                policy = reader.read(self.policy).choices
            else:
                policy, is_known = reader.read_followed(self.policy, estimates.visits[:, -1])
                is_exact &= is_known
            estimates, initial = (_to_prediction(each, policy) for each in (estimates, initial))
        exact_models: list[MDP | None] = models if is_exact else [None] * len(models)
        is_unlimited = self.horizon == math.inf and run.horizon == MAX_HORIZON
        data = TrainingData(
            problem=self.problem,
            gamma=self.gamma,
            horizon=math.inf if is_unlimited else run.horizon,
            runs=self.runs,
            options={name: _copy_option(value) for name, value in self.options.items()},
            seconds=seconds,
            returns=record.returns,
            steps=record.steps,
            first_actions=record.first_actions,
            checkpoints=record.checkpoints,
            estimates=estimates,
            initial=initial,
            unvisited=dict.fromkeys(("q", "values"), self.unvisited_value),
            models=list(batched(exact_models, len(record.checkpoints), strict=True)),
        )
        return Learned(self.method, get_time() - self.start_time, data)

    def _read_env(self, list_all_states: bool) -> None:
        self.problem, self.world = read_problem(self.env, list_all_states)
        self.index = StateIndex(self.problem)
        self.masks = Masks(self.env, self.problem, self.index.arrays)

    def _build_policy_reader(self) -> PolicyReader:
        return PolicyReader(self.problem, self.world, get_space(self.env, "observation"))

    def _build_run(self, alpha: Rate, epsilon: Rate, initial: Floats, starts: Indices) -> Run:
        problem, arrays, episodes = self.problem, self.index.arrays, self.episodes
        horizon = problem.get_max_steps(self.env, self.horizon)
        record = Record(
            self.runs or 1,
            episodes,
            self.checkpoints,
            initial.shape,
            len(problem.actions),
            arrays,
            self.unvisited_value,
        )
        is_averaging = is_average(alpha) and self.method.startswith("monte_carlo")
        alphas = read_schedule("alpha", 0.0 if is_averaging else alpha, episodes)
        schedules = alphas, read_schedule("epsilon", epsilon, episodes)
        initial = arrays.register(initial, self.unvisited_value)
        return Run(record, initial, self.gamma, horizon, schedules, self.masks, starts)

    def _read_initial(self, initial_q: InitialQ, has_actions: bool) -> Floats:
        """Return the initial estimates: S×A, or S×1 for a prediction."""
        problem = self.problem
        shape = problem.shape if has_actions else problem.shape[:1]
        axes = (problem.states, problem.actions)[: len(shape)]
        initial_q = align_pandas(initial_q, "initial_q", *axes)
        try:
            given = np.asarray(initial_q)
        except ValueError:
            given = np.asarray(None)
        if given.dtype.kind not in "iuf" or given.shape not in ((), shape):
            raise ValueError(
                f"initial_q must be a number or an array of shape {shape}, not {initial_q!r:.60}"
            )
        self.unvisited_value = 0.0 if given.ndim else float(given)
        initial = np.empty((self.index.arrays.capacity, len(problem.actions) if has_actions else 1))
        initial[:] = given.reshape(initial.shape) if given.ndim else given
        if given.ndim == 2:
            initial[~np.isfinite(initial) & ~np.asarray(self.masks.allowed)] = 0
        if not np.isfinite(initial).all():
            raise ValueError("initial_q must be finite, or -inf for an unavailable action")
        if problem.mdp is not None and initial.any():
            initial[problem.get_terminal()] = 0
        return initial

    def _list_exploring_starts(self) -> Indices:
        if (mdp := self.problem.mdp) is None or not is_table_env(get_model_layer(self.env)):
            raise ValueError(
                "exploring_starts needs an env of gridworlds, which can be reset to any state. "
                'gym.make("CustomMDP-v0", P=agents.MDP.from_env(env)) makes one from a model; '
                "or explore with epsilon."
            )
        return np.flatnonzero(get_reachable_states(mdp) & ~find_absorbing_states(mdp.table))

    def _collect_estimates(self, run: Run) -> tuple[Estimates, Estimates]:
        """Return the checkpoints and the initial estimates, and update the problem's states."""
        record = run.record
        q, visits = np.asarray(record.q), np.asarray(record.visits)
        initial_q = np.asarray(run.initial_q)[None, None]
        if not np.isfinite(q[:, -1]).all():
            raise ValueError(f"The estimates of {self.method} diverged: pass a smaller alpha")
        # Each run is adjusted by its own observations, so that it does not depend on later runs.
        is_visited = visits[:, -1].any(axis=-1)
        is_terminal = (np.asarray(record.is_terminal) & ~is_visited)[:, None, :, None]
        is_masked = ~np.asarray(record.allowed)[:, None] & (self.policy is None)
        for value, where in ((0.0, is_terminal), (-np.inf, is_masked)):
            if where.any():
                np.copyto(q, value, where=where)
                np.copyto(initial_q, value, where=where[:1])
        estimates = Estimates(visits, q)
        initial = Estimates(np.zeros_like(visits[:1, :1]), initial_q)
        if not self.index.added_rows:
            return estimates, initial
        # Rows that were listed from a count such as `nS` remain only if the env produced them.
        keys, listed_count = self.index.list_keys(), len(self.problem.states)
        rows = [*np.flatnonzero(is_visited[:, :listed_count].any(axis=0))]
        rows += range(listed_count, len(keys))
        self.problem = replace(self.problem, states=Names(tuple(keys[row] for row in rows)))
        return estimates.select_rows(np.array(rows), {}), initial.select_rows(np.array(rows), {})


def check_n_steps(n_steps: int, trace: float) -> tuple[int, float]:
    """Validate `n_steps` and `trace`, which are alternatives."""
    n_steps, trace = check_count("n_steps", n_steps, 1, MAX_HORIZON), check_fraction("trace", trace)
    if n_steps > 1 and trace > 0:
        raise ValueError(f"n_steps={n_steps} and trace={trace} are alternatives: pass only one")
    return n_steps, trace


def _to_prediction(estimates: Estimates, policy: Any) -> Estimates:
    assert estimates.q is not None
    policies = np.broadcast_to(policy, (*estimates.q.shape[:2], *policy.shape))
    return Estimates(estimates.visits, values=estimates.q[..., 0], policy=policies)


def _copy_option(value: object) -> object:
    """Return a copy of `value`. A function becomes its name, so that results can be pickled."""
    return getattr(value, "__name__", type(value).__name__) if callable(value) else copy(value)
