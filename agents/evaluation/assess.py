"""Exact evaluation of a policy, from the model."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from agents.core.errors import ConvergenceError, attribute_errors_to
from agents.core.mdp import Floats, Model
from agents.evaluation.flow import Flow, compute_flow, compute_undiscounted_return
from agents.evaluation.task import (
    TOLERANCE,
    Task,
    clip_probability,
    format_conditions,
    read_task,
    with_success_rewards,
)
from gridworlds.table.plot_data import VisitData
from gridworlds.table.policies import Policy, PolicyLike
from gridworlds.table.starts import Start, States


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """The result of `assess`: the expected outcome of one episode.

    The properties that need a planner are computed when they are first read.

    Attributes:
        expected_return: The expected return, discounted by `gamma`.
        success_probability: The probability of reaching a goal state; None if no goal is known.
        timeout_probability: The probability that the episode does not end within the horizon.
        expected_steps: The expected length of the episode; None if it is too large to compute.
        visits: The expected number of steps taken from each state, of shape (S,); None if they
            are too large to compute to six digits.
        gamma: The discount.
        horizon: The step limit, or `math.inf`.
    """

    expected_return: float
    success_probability: float | None
    timeout_probability: float
    expected_steps: float | None
    visits: Floats | None
    gamma: float
    horizon: float
    _task: Task = field(kw_only=True)
    _total: float | Policy = field(kw_only=True)
    """The total reward, or the policy if the total reward needs a separate solve."""

    @cached_property
    @attribute_errors_to("assess")
    def total_reward(self) -> float:
        """The expected sum of an episode's rewards, undiscounted, as training logs report it."""
        total = self._total
        return (
            compute_undiscounted_return(self._task, total) if isinstance(total, Policy) else total
        )

    @property
    @attribute_errors_to("assess")
    def optimal_return(self) -> float:
        """The highest expected return within the horizon, of any time-dependent policy."""
        return self._task.optimal_return

    @property
    def regret(self) -> float:
        """`optimal_return - expected_return`. A negative value within the tolerance becomes 0."""
        optimum = self.optimal_return
        if optimum == self.expected_return == -math.inf:
            raise ValueError(
                "regret is undefined: every policy has return -inf at gamma=1. Pass gamma < 1 or "
                "a horizon, or use `average_reward`."
            )
        regret = optimum - self.expected_return
        return 0.0 if -2 * TOLERANCE * max(1, abs(self.expected_return)) <= regret < 0 else regret

    @property
    @attribute_errors_to("assess")
    def best_success_probability(self) -> float | None:
        """The highest success probability of any policy within the horizon."""
        return self._task.best_success_probability

    def get_plot_data(self) -> VisitData:
        """Return the visits that `gridworlds.plot` draws."""
        states, actions = self._task.mdp.named_states, self._task.mdp.named_actions
        return VisitData(
            visits=self.visits, states=states.labels, actions=actions.labels, metrics=self
        )

    def __repr__(self) -> str:
        texts: dict[str, str] = {}
        for name in PRINTED_FIELDS:
            if name == "regret" and texts["optimal_return"].startswith("unknown"):
                texts[name] = texts["optimal_return"]  # It would repeat the solve that failed.
                continue
            try:
                value = getattr(self, name)
                texts[name] = "None" if value is None else f"{value:.6g}"
            except (ConvergenceError, ValueError) as error:
                texts[name] = f"unknown ({type(error).__name__})"
        rows = "".join(f"\n  {name:<20} {text}" for name, text in texts.items())
        notes = "".join(f"\n  {note}" for note in self._task.mdp.notes)
        return f"Assessment {format_conditions(self.gamma, self.horizon)}{notes}{rows}"


PRINTED_FIELDS = (
    "expected_return",
    "optimal_return",
    "regret",
    "total_reward",
    "success_probability",
    "timeout_probability",
    "expected_steps",
)


@attribute_errors_to("assess")
def assess(
    env: Model,
    policy: PolicyLike,
    gamma: float | None = None,
    horizon: float | None = None,
    goal: States | None = None,
    start: Start | None = None,
    *,
    batched: bool = False,
) -> Assessment:
    """Evaluate a policy exactly, from the env's model.

    Args:
        env: An env with a model, a table or an `MDP`.
        policy: An array, list, dict, pandas object, function of the observation, or the result of
            a planner or a learner. The random draws of a function are enumerated.
        gamma: The discount. Defaults to the env's `gamma`, or else 0.99; 1 for a bare table.
        horizon: The step limit, or `math.inf`. Defaults to the env's limit, or else to the length
            of a time-dependent policy, or else to no limit.
        goal: A state, several states, or S booleans. Defaults to the env's goal states.
        start: A state, a dict of states and probabilities, or S probabilities. Defaults to the
            env's start distribution.
        batched: Whether the function `policy` takes N stacked observations, and returns N actions
            or an (N, A) array of probabilities.

    Returns:
        The expected return, the regret, the success probability and the visits.

    Raises:
        ValueError: If an argument is invalid, `policy` does not fit the env or draws numbers that
            cannot be enumerated, or the env has no exact model.

    Example:
        >>> import gymnasium as gym
        >>> import agents
        >>> env = gym.make("FrozenLake-v1")
        >>> round(agents.assess(env, agents.solve(env)).success_probability, 3)
        0.74
    """
    task, policy_table = read_task(env, policy, gamma, horizon, goal, start, batched)
    flow = compute_flow(task, policy_table)
    return Assessment(
        expected_return=flow.expected_return,
        success_probability=_compute_success_probability(task, policy_table, flow),
        timeout_probability=clip_probability(flow.timeout_probability),
        expected_steps=flow.expected_steps,
        visits=flow.visits,
        gamma=task.gamma,
        horizon=task.horizon,
        _task=task,
        _total=policy_table if flow.total_reward is None else flow.total_reward,
    )


def _compute_success_probability(task: Task, policy_table: Policy, flow: Flow) -> float | None:
    if task.mdp.goal_states is None:
        return None
    goal_task, start_success = task.stop_at_goal()
    if goal_task is task:
        return clip_probability(flow.success_probability)
    if not goal_task.start.any():
        return 1.0
    goal_task = replace(goal_task, mdp=with_success_rewards(goal_task.mdp), gamma=1.0)
    return clip_probability(
        start_success + compute_flow(goal_task, policy_table).success_probability
    )
