"""`gridworlds solve`: plan, evaluate the policy, and write the requested files."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import gymnasium as gym

from agents.app import pictures
from agents.app.csv_output import save_csv
from agents.core.errors import ConvergenceError
from agents.core.mdp import MDP, as_mdp
from agents.core.solution import Solution
from agents.evaluation.assess import assess
from agents.planning.backward_induction import backward_induction
from agents.planning.modified_policy_iteration import modified_policy_iteration
from agents.planning.policy_iteration import policy_iteration
from agents.planning.prioritized_sweeping import prioritized_sweeping
from agents.planning.q_value_iteration import q_value_iteration
from agents.planning.solve import solve
from agents.planning.value_iteration import value_iteration
from gridworlds import animate

_ITERATIVE: dict[str, Callable[..., Solution]] = {
    "value_iteration": value_iteration,
    "q_value_iteration": q_value_iteration,
    "policy_iteration": policy_iteration,
    "modified_policy_iteration": modified_policy_iteration,
    "prioritized_sweeping": prioritized_sweeping,
}
METHODS = ("solve", *_ITERATIVE, "backward_induction")

BEST_SUCCESS_MAX_STATES = 100_000
"""Above this, computing the best success probability with no step limit can take minutes."""


@dataclass(frozen=True)
class Request:
    """The options of `solve`. The constructor validates them, before any planning starts."""

    method: str | None = None
    horizon: float | None = None
    plot: Path | None = None
    animation: Path | None = None
    max_iter: int | None = None
    csv: Path | None = None

    def __post_init__(self) -> None:
        if self.plot:
            pictures.check_output_path("--plot", self.plot, pictures.PLOT_FORMATS)
        if self.animation:
            pictures.check_output_path("--animate", self.animation, ["gif"])
        if self.csv:
            pictures.check_output_path("--csv", self.csv, None)
        if self._iteration_flag and self.planner not in _ITERATIVE:
            raise ValueError(
                f"{self.planner} has no iterations for {self._iteration_flag}; "
                f"set --method to one of {', '.join(_ITERATIVE)}"
            )

    @property
    def output_paths(self) -> list[Path]:
        """The files to write."""
        return [path for path in (self.plot, self.animation, self.csv) if path]

    @property
    def planner(self) -> str:
        """The name of the planning method."""
        if self.method:
            return self.method
        if self.horizon not in (None, math.inf):
            return "backward_induction"
        return "value_iteration" if self._iteration_flag else "solve"

    @property
    def _iteration_flag(self) -> str | None:
        if self.max_iter is not None:
            return "--max-iter"
        return "--animate" if self.animation else None


@dataclass(frozen=True)
class Evaluation:
    """The policy's metrics within the horizon, and the best possible ones."""

    horizon: float
    metrics: dict[str, float | None] = field(default_factory=dict)
    error_message: str | None = None
    """Why some metrics are absent."""


@dataclass(frozen=True, eq=False)
class Result:
    """Everything that `gridworlds solve` reports."""

    name: str
    mdp: MDP
    solution: Solution
    evaluation: Evaluation
    saved_paths: list[Path]

    @property
    def is_time_dependent(self) -> bool:
        """Whether the policy has one row per step."""
        return self.solution.policy.ndim == 2

    @property
    def start_value(self) -> float | None:
        """The mean value over the start distribution, or None if that is unknown."""
        if (start := self.mdp.start) is None:
            return None
        values = self.solution.values[0] if self.is_time_dependent else self.solution.values
        is_possible = start > 0  # Zero times −inf must count as zero.
        return float(start[is_possible] @ values[is_possible])


def solve_world(name: str, env: gym.Env | MDP, gamma: float | None, request: Request) -> Result:
    """Solve `env` as `request` specifies. `name` is the title of the report and the plot."""
    mdp = as_mdp(env)
    gamma = mdp.resolve_gamma(gamma)
    horizon = request.horizon or mdp.step_limit or math.inf
    solution = _run_planner(mdp, gamma, horizon, request)
    if request.csv:
        save_csv(solution, request.csv)
    if request.plot:
        pictures.save_plot(env, solution, f"{Path(name).name}, γ = {gamma:.12g}", request.plot)
    if request.animation:
        animate(env, solution).save(request.animation)
    evaluation = _evaluate_policy(
        mdp, solution, horizon, is_horizon_explicit=request.horizon is not None
    )
    return Result(name, mdp, solution, evaluation, request.output_paths)


def _run_planner(mdp: MDP, gamma: float, horizon: float, request: Request) -> Solution:
    if request.planner in _ITERATIVE:
        history = request.animation is not None
        return _ITERATIVE[request.planner](mdp, gamma, max_iter=request.max_iter, history=history)
    if request.planner == "solve":
        return solve(mdp, gamma)
    if horizon == math.inf:
        raise ValueError("backward_induction needs a number of steps: pass --horizon")
    return backward_induction(mdp, int(horizon), gamma)


def _evaluate_policy(
    mdp: MDP, solution: Solution, horizon: float, is_horizon_explicit: bool
) -> Evaluation:
    names = ["expected_return", "optimal_return"] if horizon < math.inf else []
    if mdp.goal_states is not None:
        names += ["success_probability", "best_success_probability"]
    if not names:
        return Evaluation(horizon)
    if mdp.start is None:
        return Evaluation(horizon, error_message="the start distribution is unknown")
    error_message = None
    if horizon == math.inf and mdp.n_states > BEST_SUCCESS_MAX_STATES and not is_horizon_explicit:
        names.remove("best_success_probability")
        error_message = (
            f"the best possible is slow to compute above {BEST_SUCCESS_MAX_STATES:,} states; "
            "pass --horizon inf to compute it"
        )
    metrics = {}
    try:
        assessment = assess(mdp, solution, solution.gamma, horizon)
        for name in names:
            metrics[name] = getattr(assessment, name)
    except (ConvergenceError, ValueError) as error:  # The solution is still printed.
        error_message = str(error)
    return Evaluation(horizon, metrics, error_message)
