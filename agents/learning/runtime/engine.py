"""Execute a learner's loop: compiled on the env's table if that is equivalent, else on the env."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace

import numpy as np

from agents.core.mdp import MDP
from agents.evaluation.stepping import create_uniform_sampler
from agents.jit.clock import get_time
from agents.jit.compiler import KernelGroup
from agents.jit.objects import Compilable, convert_to_memoryviews
from agents.jit.threaded import CompiledCall, get_kernel
from agents.learning.runtime.env_source import EnvSource
from agents.learning.runtime.masks import Masks
from agents.learning.runtime.model_watcher import ModelWatcher
from agents.learning.runtime.problem import Problem
from agents.learning.runtime.run import Cancelled, Run, Source, repeat_runs
from agents.learning.runtime.schedule import can_precompute, precompute
from agents.learning.runtime.state_index import StateIndex
from agents.learning.runtime.table_source import TableSource, is_pure_sampler, is_table_env
from gridworlds.table.progress import track_progress
from gridworlds.table.wrappers import Stepper
from gridworlds.table.wrappers.layers import Env

MIN_EPISODE_SECONDS = 5e-6
"""A lower estimate of an interpreted episode. The actual time is measured while training."""
CHECK_INTERVAL_SECONDS = 0.02
"""How often interpreted training reconsiders compiling."""

type Interceptor = Callable[[Source, Run], Source]
"""Returns a source that is placed between a learner and the given source."""


@dataclass(frozen=True)
class InterceptedEnv:
    """Passed to a learner in place of `env`, to install `interceptor`."""

    env: Env
    interceptor: Interceptor


@dataclass
class Engine:
    """Executes one call of a learner.

    Attributes:
        models: The env's model at each checkpoint of each run. It stays empty if the model cannot
            have changed.
    """

    label: str
    env: Env
    problem: Problem
    index: StateIndex
    masks: Masks
    seed: int | None
    interceptor: Interceptor | None
    models: list[MDP | None] = field(default_factory=list)

    def execute(self, learn: Callable[..., None], run: Run, arguments: tuple[object, ...]) -> float:
        """Fill `run.record`, and return the seconds that it took."""
        schedules = run.alphas, run.epsilons
        if not (self._can_compile(arguments) and all(map(can_precompute, schedules))):
            mdp = self.problem.mdp
            watcher = None if mdp is None else ModelWatcher(self.env, mdp)
            return self._interpret(learn, run, arguments, self.interceptor, watcher)
        run.alphas, run.epsilons = (precompute(each, run.episodes) for each in schedules)
        kernels = KernelGroup(get_kernel(repeat_runs, learn, TableSource, run, *arguments))
        if not kernels.should_compile(MIN_EPISODE_SECONDS * run.runs * run.episodes):
            # A short job does not wait for numba. A job that turns out to be long restarts.
            with suppress(Cancelled), kernels.time_fallback():
                return self._interpret(learn, run, arguments, partial(_TimedSource, kernels), None)
        return self._run_compiled(learn, run, arguments)

    def _can_compile(self, arguments: tuple[object, ...]) -> bool:
        mdp = self.problem.mdp
        if self.interceptor is not None or mdp is None or mdp.start is None:
            return False
        keys, indices = (mdp.table.states, mdp.table.actions), map(range, self.problem.shape)
        return (
            all(isinstance(each, Compilable | np.ndarray | int | float) for each in arguments)
            and is_pure_sampler(self.env)
            and (keys == tuple(indices) or is_table_env(self.env.unwrapped))
        )

    def _interpret(
        self,
        learn: Callable[..., None],
        run: Run,
        arguments: tuple[object, ...],
        interceptor: Interceptor | None,
        watcher: ModelWatcher | None,
    ) -> float:
        start_time, run = get_time(), convert_to_memoryviews(run)
        run.generator = SimpleNamespace(random=create_uniform_sampler(self.seed))  # type: ignore[assignment]
        episode_count = run.runs * run.episodes
        progress_bar = track_progress(range(episode_count), self.label, episode_count)

        def record_model(is_final: bool = False) -> None:
            if watcher and (count := run.record.count_checkpoints() - len(self.models)):
                self.models += [watcher.get_model(reread=is_final)] * count

        def prepare_episode() -> None:
            next(progress_bar)
            record_model()

        with Stepper(self.env) as stepper, self.masks as masks:
            source = EnvSource(stepper, self.seed, self.problem, self.index, masks, prepare_episode)
            run.source = interceptor(source, run) if interceptor else source
            repeat_runs(learn, (run, *map(convert_to_memoryviews, arguments)))
        seconds = get_time() - start_time
        record_model(is_final=True)
        return seconds

    def _run_compiled(
        self, learn: Callable[..., None], run: Run, arguments: tuple[object, ...]
    ) -> float:
        assert self.problem.mdp is not None
        self.env.reset(seed=self.seed)
        env_generator = np.random.default_rng(self.seed)
        run.source = TableSource(self.env, self.problem.mdp, env_generator)
        run.generator = np.random.default_rng(np.random.SeedSequence(self.seed).spawn(1)[0])
        finished_count, episode_count = run.record.finished_count, run.runs * run.episodes
        finished_count[0] = 0

        def has_finished(percent: int) -> bool:
            return 100 * int(finished_count[0]) >= percent * episode_count

        call = CompiledCall(repeat_runs, learn, run, *arguments)
        start_time = get_time()
        try:
            call.start()
            for percent in track_progress(range(1, 101), self.label, 100):
                call.wait(partial(has_finished, percent))
            call.wait()
        finally:
            run.is_cancelled[0] = True
        if call.error is not None:
            raise call.error
        if self.seed is not None:  # Leave the env's generator where stepping would have left it.
            self.env.unwrapped.np_random.bit_generator.state = env_generator.bit_generator.state
        return get_time() - start_time


class _TimedSource:
    """Cancels interpreted training once compiling is expected to finish sooner."""

    def __init__(self, kernels: KernelGroup, source: Source, run: Run) -> None:
        self.kernels, self.source, self.run, self.reset = kernels, source, run, source.reset
        self.start_time = self.last_time = get_time()

    def step(self, action: int) -> tuple[int, float, bool, bool]:
        if (now := get_time()) - self.last_time > CHECK_INTERVAL_SECONDS:
            self.kernels.add_fallback_time(now - self.last_time)
            self.last_time, elapsed = now, now - self.start_time
            finished_count = self.run.record.finished_count[0]
            remaining_count = self.run.runs * self.run.episodes - finished_count
            # Early episodes are the longest, so the projection is scaled down.
            projected = elapsed * remaining_count / (4 * finished_count) if finished_count else 0
            if self.kernels.should_compile(max(projected - elapsed, 0)):
                raise Cancelled
        return self.source.step(action)
