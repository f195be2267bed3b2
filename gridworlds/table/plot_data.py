"""The protocol through which `gridworlds.drawing` reads results.

`gridworlds` never imports `agents`. A result becomes drawable by implementing `Plottable`: one
method that returns one of the records below. In shapes, S is the number of states, A the number
of actions and T the horizon. Drawing never modifies the arrays.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type PlotData = ValueData | VisitData | ValueRows


@runtime_checkable
class Plottable(Protocol):
    """A result that `plot`, `animate` and `plot_convergence` accept."""

    def get_plot_data(self) -> PlotData:
        """Return the arrays to draw."""


class EpisodeMetrics(Protocol):
    """The expected outcome of an episode, drawn as a horizontal line beside a learning curve."""

    @property
    def total_reward(self) -> float: ...
    @property
    def expected_steps(self) -> float | None: ...
    @property
    def regret(self) -> float | None: ...


class Transitions(Protocol):
    """State and action indices, with one entry per step."""

    @property
    def states(self) -> NDArray[Any]: ...
    @property
    def actions(self) -> NDArray[Any]: ...
    @property
    def next_states(self) -> NDArray[Any]: ...


class Episodes(Protocol):
    """The sampled episodes of a rollout."""

    def __len__(self) -> int: ...
    def __getitem__(self, episode: int, /) -> Transitions: ...

    def joined(self) -> Transitions:
        """Return the steps of all episodes, concatenated."""


class LearningCurves(Protocol):
    """A learner's curves. With several runs, each array has a leading axis of runs.

    `returns` and `steps` have one entry per episode. `values` (S per entry), `regret` and
    `value_error` have one entry per snapshot, and are None where they cannot be computed.
    """

    @property
    def returns(self) -> Floats: ...
    @property
    def steps(self) -> NDArray[np.intp]: ...
    @property
    def values(self) -> Floats | None: ...
    @property
    def regret(self) -> Floats | None: ...
    @property
    def value_error(self) -> Floats | None: ...

    def assess(self, policy: Any) -> EpisodeMetrics:
        """Evaluate `policy` exactly, with the learner's model, discount and step limit."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The estimates after one iteration or checkpoint. The arrays are as in `ValueData`.

    Attributes:
        q: None if the method stores no Q table. An animation then derives it from `values`.
        residual: The largest change of a value since the previous snapshot; NaN if unknown.
        seconds: The time since the method started; NaN if unknown.
    """

    values: Floats | None
    policy: NDArray[Any] | None = None
    q: Floats | None = None
    visits: NDArray[Any] | None = None
    residual: float = math.nan
    seconds: float = math.nan


@dataclass(frozen=True, eq=False)
class History:
    """The snapshots of a planner or a learner, in order.

    Attributes:
        snapshots: Empty if the history was not recorded.
        initial: The estimates before the first iteration or episode, if known.
        episode_counts: A learner's number of episodes at each snapshot; None for a planner.
        curves: A learner's curves; None for a planner.
    """

    snapshots: Sequence[Snapshot]
    initial: Snapshot | None = None
    episode_counts: Sequence[int] | None = None
    curves: LearningCurves | None = None


@dataclass(frozen=True, eq=False)
class LazySteps:
    """A (T, S, A) array that is never stored: indexing computes the (S, A) array of one step."""

    compute_step: Callable[[int], NDArray[Any]]

    def __getitem__(self, step: int) -> NDArray[Any]:
        return self.compute_step(step)


@dataclass(frozen=True, eq=False, kw_only=True)
class ValueData:
    """The values and the policy of a planner or a learner.

    For a finite horizon, `values` has shape (T + 1, S), and `policy`, `q` and `optimal_actions`
    have a leading axis of length T. Drawing reads `q` and `optimal_actions` one step at a time,
    so they may be `LazySteps`.

    Attributes:
        values: Shape (S,); the bias if `gain` is given; None if the learner recorded no values.
        policy: Action indices of shape (S,), or probabilities of shape (S, A).
        q: Shape (S, A); -inf for an unavailable action.
        optimal_actions: Boolean, shape (S, A): the actions that tie for the best.
        visits: A learner's counts, shape (S, A). Unvisited states are drawn without a policy.
        gain: The average reward per step, shape (S,).
        error_bound: The error bound of `gain`.
        states: The label of each row, to match rows to the states of the drawn env.
        observation_keys: Given if rows are a tabulated env's states: `World.observation_keys`.
        actions: The label of each column.
        method: The algorithm's name, for the legend.
        gamma: The discount.
        options: The hyperparameters by argument name. A legend shows those that differ.
        run_count: The number of runs. The arrays are those of the first run.
        get_history: Builds the history on demand.
        get_data_by_state: Given if rows are observations: builds the same data indexed by state.
    """

    values: Floats | None
    policy: NDArray[Any] | None = None
    q: Floats | LazySteps | None = None
    optimal_actions: NDArray[np.bool_] | LazySteps | None = None
    visits: NDArray[Any] | None = None
    gain: Floats | None = None
    error_bound: float = 0.0
    states: Sequence[Hashable] | None = None
    observation_keys: Sequence[Hashable] | None = None
    actions: Sequence[Hashable] | None = None
    method: str = "values"
    gamma: float | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    run_count: int = 1
    get_history: Callable[[], History] | None = None
    get_data_by_state: Callable[[], ValueData] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class VisitData:
    """The visits of a policy: an assessment, a rollout or an occupancy.

    Attributes:
        visits: Shape (S,), or (S, A) for an occupancy; None if unknown.
        states: The label of each row, to match rows to the states of the drawn env.
        actions: The label of each column.
        episodes: The sampled episodes, if their steps were stored.
        metrics: The expected outcome of an episode.
    """

    visits: Floats | None
    states: Sequence[Hashable] | None = None
    actions: Sequence[Hashable] | None = None
    episodes: Episodes | None = None
    metrics: EpisodeMetrics | None = None


@dataclass(frozen=True, eq=False)
class ValueRows:
    """One row of values per iteration.

    Attributes:
        rows: Shape (iterations, S).
        initial_values: The values before the first iteration, if known.
    """

    rows: Floats
    initial_values: Floats | None = None
