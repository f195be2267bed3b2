"""Set a continuous env to points in each cell, and count where its steps lead."""

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress

import numpy as np
from gymnasium.wrappers import TimeLimit

from gridworlds.table.arrays import Table, compute_offsets
from gridworlds.table.checks import validate_table
from gridworlds.table.probing.draws import create_stand_in, isolate_global_generators
from gridworlds.table.probing.env_copy import EnvCopy
from gridworlds.table.probing.nodes import RestoreError
from gridworlds.table.progress import track_progress
from gridworlds.table.types import Env, Observation
from gridworlds.table.wrappers import Stepper
from gridworlds.tabulation.actions import ActionSet
from gridworlds.tabulation.bins import Bins, Floats
from gridworlds.tabulation.runner import read_reward
from gridworlds.tabulation.variants import Fingerprint, VariableReader

# These find every start cell with a probability of 1%, and the range of a random policy.
_RESET_COUNT, _RANDOM_STEP_COUNT = 2_000, 5_000
_MAX_STEPS_PER_RESET = 50
"""The env is reset after this many samples, so that a step counter stays in the tested range."""
# Rounding or a little noise moves a few observations to the next cell.
_OBSERVATION_COUNT, _MIN_AGREEMENT = 200, 0.9
_BLOCK_SIZE = 4_096  # Samples are counted in blocks, which bounds the memory.
_TESTS_PER_VARIABLE, _SAMPLES_PER_TEST = 4, 600

type Sample = tuple[Floats, int]
"""A point and the index of an action."""
type StepResult = tuple[Floats, float, bool, bool]
"""The next point, the reward, whether the episode terminated, and whether it ended."""


class StateAttributes:
    """Reads and writes the attributes that hold an env's state, as one vector.

    Attributes:
        names: The name of each component of the vector.
    """

    def __init__(self, env: Env, attributes: str | Sequence[str]) -> None:
        self.attributes = [attributes] if isinstance(attributes, str) else list(attributes)
        self.names: list[str] = []
        self._formats: list[tuple[str, slice, type, tuple[int, ...]]] = []
        for name in self.attributes:
            array = np.asarray(value := getattr(env, name, None))
            if array.dtype.kind not in "fiu" or not array.size:
                raise ValueError(
                    f"discretize assigns the attribute `{name}`, but {type(env).__name__} has no "
                    'numbers there. Name the attributes that hold its state, as in state=("x", '
                    '"speed"). If the states are discrete, use gridworlds.tabulate(env).'
                )
            start = len(self.names)
            self.names += [f"{name}[{i}]" for i in range(array.size)] if array.ndim else [name]
            self._formats.append((name, slice(start, len(self.names)), type(value), array.shape))
        if not any(np.asarray(getattr(env, name)).dtype.kind == "f" for name in self.attributes):
            raise ValueError(
                f"The state {self.names} holds only integers: use gridworlds.tabulate(env), which "
                "also handles random steps."
            )

    def read_point(self, env: Env) -> Floats:
        """Return the state of `env`."""
        if len(self.attributes) == 1:
            return np.array(getattr(env, self.attributes[0]), float).ravel()
        return np.concatenate([np.ravel(getattr(env, x)) for x in self.attributes], dtype=float)

    def write_point(self, env: Env, point: Floats) -> None:
        """Assign `point` to the attributes of `env`, in their original types."""
        for name, components, cls, shape in self._formats:
            value = point[components].reshape(shape)
            if cls is np.ndarray:
                value = value.copy()
            elif shape:
                value = getattr(cls, "_make", cls)(value.tolist())
            setattr(env, name, value if shape or cls is np.ndarray else float(value))


class CellSampler:
    """Samples the steps of an active copy of an env.

    Args:
        copy: The copy.
        attributes: The names of the attributes that hold the state.
        actions: The actions to use.
        generator: Selects the sample points.
    """

    def __init__(
        self,
        copy: EnvCopy,
        attributes: str | Sequence[str],
        actions: ActionSet,
        generator: np.random.Generator,
    ) -> None:
        self._copy, self._actions, self._generator = copy, actions, generator
        self._test_generator = generator.spawn(1)[0]
        self.base_env, self.stepper = copy.layers[-1], Stepper(copy.env)
        copy.replace_generators(create_stand_in)
        self.stepper.reset()
        self._creates_generators = any(x is not create_stand_in(x) for x in copy.list_generators())
        self.reset_env()
        self.stepper.step(actions.build_action(0))  # A start state often has an integer dtype.
        self.attributes = StateAttributes(self.base_env, attributes)
        self.reset_env()
        try:
            store = copy.create_snapshot_store()
        except RestoreError:
            store = None
        self._variables = VariableReader(copy, store)
        self._seen_values: set[Fingerprint] = set()
        self._test_counts: Counter[Hashable] = Counter()

    def reset_env(self) -> Observation:
        """Reset the env, and return its observation."""
        if not self._creates_generators:
            return self.stepper.reset()[0]
        observation, _ = self.stepper.reset(int(self._test_generator.integers(2**31)))
        self._copy.replace_generators(create_stand_in)
        return observation

    def read_point(self) -> Floats:
        """Return the state of the env."""
        return self.attributes.read_point(self.base_env)

    def _step_env(self, action: int, point: Floats | None = None) -> StepResult:
        if point is not None:
            self.attributes.write_point(self.base_env, point)
        _, reward, terminated, truncated, _ = self.stepper.step(self._actions.build_action(action))
        return self.read_point(), read_reward(reward), terminated, terminated or truncated

    def _step_without_time_limit(self, action: int, point: Floats) -> StepResult:
        """A test may outlast the step limit, after which a wrapper can behave differently."""
        for layer in self._copy.layers:
            if type(layer) is TimeLimit:
                vars(layer)["_elapsed_steps"] = 0
        return self._step_env(action, point)

    def _sample_actions(self, count: int) -> list[int]:
        return self._generator.integers(len(self._actions), size=count).tolist()

    def _sample_starts(self) -> list[Floats]:
        return [(self.reset_env(), self.read_point())[1] for _ in range(_RESET_COUNT)]

    def estimate_start(self, bins: Bins) -> Floats:
        """Return the frequency of each cell after `reset`."""
        cells = bins.find_cells(self._sample_starts())
        return np.bincount(cells, minlength=bins.n_cells) / _RESET_COUNT

    def sample_random_policy(self) -> Floats:
        """Return the points that a uniformly random policy visits."""
        points = []
        for action in self._sample_actions(_RANDOM_STEP_COUNT):
            point, _, _, has_ended = self._step_env(action)
            points.append(point)
            if has_ended:
                self.reset_env()
        return np.array(points + self._sample_starts())

    def is_state_observed(self, bins: Bins, is_wrapped: bool) -> bool:
        """Return whether the base env's observation gives the cell.

        Under an observation wrapper, only the observations of `reset` are tested.
        """
        stepper = Stepper(self.base_env) if is_wrapped else self.stepper
        match_count, has_ended = 0, True
        for action in self._sample_actions(_OBSERVATION_COUNT):
            if is_wrapped or has_ended:
                observation, has_ended = stepper.reset()[0], False
            else:
                observation, _, *flags, _ = stepper.step(self._actions.build_action(action))
                has_ended = any(flags)
            with suppress(TypeError, ValueError):
                cell = bins.find_observed_cell(observation)
                match_count += cell == bins.find_cells(self.read_point())
        return match_count >= _MIN_AGREEMENT * _OBSERVATION_COUNT

    def check_real_episode(self) -> None:
        """Require each step of an episode to equal that of a reset env in the same state."""
        steps: list[tuple[Sample, StepResult]] = []
        for action in self._sample_actions(_MAX_STEPS_PER_RESET):
            point = self.read_point()
            with isolate_global_generators(len(steps)):
                steps.append(((point, action), result := self._step_env(action)))
            if result[-1]:
                self.reset_env()
        for seed, (sample, result) in enumerate(steps):
            self._compare_with_reset_env(sample, seed, result)
        self.reset_env()

    def _compare_with_reset_env(self, sample: Sample, seed: int, result: StepResult) -> None:
        point, action = sample
        self.reset_env()
        with isolate_global_generators(seed):
            expected = self._step_env(action, point)
        first, second = ([*x[0].tolist(), x[1], bool(x[2])] for x in (expected, result))
        # The tolerance is for envs that store their state in single precision.
        if not np.allclose(first, second, rtol=1e-4, atol=1e-6):
            raise ValueError(
                f"In state {point.tolist()}, {self._actions.format_action(action)} gave {first} as "
                f"the next state, reward and terminated after `reset`, but {second} later in an "
                f"episode. So {self.attributes.names} omits a variable that matters. Name all the "
                "continuous attributes in state=, and remove flags, and wrappers that keep a "
                "history."
            )

    def _check_history(self, history: list[Sample], bins: Bins) -> None:
        """If `history` gave some variable a new value, test whether that changes any step."""
        values = self._variables.read_fingerprints() - self._seen_values
        paths = [
            path
            for path, _ in values
            if self._test_counts[path] < _TESTS_PER_VARIABLE
            and path[0][1] not in self.attributes.attributes
        ]
        if not paths:
            return
        self._seen_values |= values
        self._test_counts.update(paths)
        generator = self._test_generator
        cells = generator.integers(bins.n_cells, size=_SAMPLES_PER_TEST)
        actions = generator.integers(len(self._actions), size=_SAMPLES_PER_TEST).tolist()
        samples = [
            *history,
            *zip(bins.sample_points(cells, 1, generator)[:, 0], actions, strict=True),
        ]
        results: list[StepResult] = []
        while len(results) < len(samples):
            self._repeat_history(history)
            for point, action in samples[len(results) :][:_MAX_STEPS_PER_RESET]:
                with isolate_global_generators(len(results)):
                    results.append(self._step_without_time_limit(action, point))
                if results[-1][2]:
                    break
        for seed, (sample, result) in enumerate(zip(samples, results, strict=True)):
            self._compare_with_reset_env(sample, seed, result)

    def _repeat_history(self, history: list[Sample]) -> None:
        """Reset the env, and repeat `history` without the samples that terminate the episode."""
        history = history.copy()
        while True:
            self.reset_env()
            for index, (point, action) in enumerate(history):
                if self._step_without_time_limit(action, point)[2]:
                    del history[index]
                    break
            else:
                return

    def estimate_table(self, bins: Bins, samples: int) -> Table:
        """Return the table. Samples with the same next cell and flag share their mean reward."""
        action_count = len(self._actions)
        cells_per_block = max(_BLOCK_SIZE // (samples * action_count), 1)
        starts, blocks = range(0, bins.n_cells, cells_per_block), []
        history: list[Sample] = []
        for start in track_progress(starts, "discretize", len(starts)):
            cells = np.arange(start, min(start + cells_per_block, bins.n_cells))
            points = bins.sample_points(cells, samples, self._generator).reshape(-1, len(bins.axes))
            results = []
            # All actions use the same points, which reduces the variance of their differences.
            for point in points:
                for action in range(action_count):
                    results.append(result := self._step_env(action, point))
                    history.append((point, action))
                    is_last = start == starts[-1] and len(results) == len(points) * action_count
                    if result[-1] or len(history) == _MAX_STEPS_PER_RESET or is_last:
                        if len(history) > result[-1]:
                            self._check_history(history, bins)
                        self.reset_env()
                        history = []
            next_points, rewards, terminated, _ = map(np.array, zip(*results, strict=True))
            pairs = (
                cells.repeat(samples)[:, None] * action_count + np.arange(action_count)
            ).ravel()
            codes = (pairs * bins.n_cells + bins.find_cells(next_points)) * 2 + terminated.ravel()
            codes, entries, counts = np.unique(codes, return_inverse=True, return_counts=True)
            blocks.append((codes, counts, np.bincount(entries, rewards) / counts))
        codes, counts, rewards = map(np.concatenate, zip(*blocks, strict=True))
        pairs, next_cells = np.divmod(codes // 2, bins.n_cells)
        table = Table(
            bounds=compute_offsets(np.bincount(pairs)),
            probability=counts / samples,
            next_state=next_cells.astype(np.int32),
            reward=rewards,
            terminated=codes % 2 == 1,
            states=range(bins.n_cells),
            actions=self._actions.table_keys,
        )
        return validate_table(table)
