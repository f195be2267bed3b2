"""The setting of an evaluation: a model, a start distribution, a discount and a horizon."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agents.core.mdp import MDP, Floats, Indices, Mask, Model, as_mdp
from agents.core.validation import MAX_HORIZON, check_count
from agents.planning.backward_induction import compute_horizon_values
from agents.planning.solve import solve
from gridworlds.table.policies import Policy, PolicyLike, check_horizon_covered, read_policy
from gridworlds.table.reachability import find_reachable_states
from gridworlds.table.starts import Start, States, read_goals, read_start
from gridworlds.table.terminals import mark_terminated_on_entry
from gridworlds.table.world import World

TOLERANCE = 1e-8
"""The error bound of a result, relative to its magnitude or to 1. It is the planners' default."""
MAX_INDUCTION_WORK = 5 * 10**7
"""Above this product of entries and steps, a solve costs far less than backward induction."""


@dataclass(frozen=True, eq=False)
class Task:
    """An evaluation problem.

    Attributes:
        mdp: The model, with every transition into an absorbing state flagged as terminated.
        start: The start distribution, of shape (S,).
        gamma: The discount.
        horizon: The step limit, or `math.inf`.
    """

    mdp: MDP
    start: Floats
    gamma: float
    horizon: float

    @classmethod
    def create(cls, mdp: MDP, start: Start | None, gamma: float, horizon: float) -> Task:
        """Create a task. `start` defaults to the start distribution of `mdp`."""
        if (start := mdp.start if start is None else start) is None:
            raise ValueError(
                "The first state is unknown: there is no `initial_state_distrib`, or a wrapper's "
                "`reset` changes it. Pass start=, as a state or as a probability for each state."
            )
        # The policy is already read, so the result need not keep a copy of the env's wrappers.
        if (table := mark_terminated_on_entry(mdp.table)) is not mdp.table or mdp.observer:
            mdp = replace(mdp, table=table, observer=None)
        return cls(mdp, read_start(start, mdp.named_states), gamma, horizon)

    @cached_property
    def optimal_return(self) -> float:
        """The highest expected return."""
        return self.compute_optimum(self.mdp, self.gamma)

    @cached_property
    def best_success_probability(self) -> float | None:
        """The highest probability of reaching a goal; None if no goal is known."""
        if self.mdp.goal_states is None:
            return None
        goal_task, start_success = self.stop_at_goal()
        return clip_probability(
            start_success + goal_task.compute_optimum(with_success_rewards(goal_task.mdp), 1.0)
        )

    def stop_at_goal(self) -> tuple[Task, float]:
        """Return the task that terminates at a goal, and the probability of starting at one.

        The new start distribution omits that probability. If nothing changes, the task is `self`.
        """
        at_goal = build_goal_mask(self.mdp)
        table, start_success = (
            mark_terminated_on_entry(self.mdp.table, at_goal),
            float(self.start @ at_goal),
        )
        if table is self.mdp.table and not start_success:
            return self, start_success
        return replace(
            self, mdp=replace(self.mdp, table=table), start=self.start * ~at_goal
        ), start_success

    def compute_optimum(self, mdp: MDP, gamma: float) -> float:
        """Return the optimal expected return of `mdp` for this start and horizon."""
        if self.horizon == math.inf:
            # An unreachable cycle with unbounded return must not cause an error.
            if gamma == 1:
                mdp = make_states_terminal(mdp, ~find_reachable_states(mdp.table, self.start > 0))
            return self.average_over_start(solve(mdp, gamma).values)
        is_long = gamma < 1 and self.horizon * len(mdp.table.reward) > MAX_INDUCTION_WORK
        if is_long and (optimum := self._compute_optimum_without_horizon(mdp, gamma)) is not None:
            return optimum
        return self.average_over_start(compute_horizon_values(mdp, int(self.horizon), gamma))

    def _compute_optimum_without_horizon(self, mdp: MDP, gamma: float) -> float | None:
        """Return the infinite-horizon optimum if it provably equals the finite one, else None.

        Truncation raises any policy's return by at most `-min(values) * gamma**horizon`. It lowers
        the optimal policy's by at most `max(values) * gamma**horizon`, or by what evaluating that
        policy over the horizon shows.
        """
        solution = solve(mdp, gamma)
        optimum, final_discount = self.average_over_start(solution.values), gamma**self.horizon
        tolerance = TOLERANCE * max(1, abs(optimum)) / 2
        if -solution.values.min() * final_discount > tolerance:
            return None
        if solution.values.max() * final_discount <= tolerance:
            return optimum
        truncated_values = compute_horizon_values(
            mdp.build_policy_chain(solution.policy), int(self.horizon), gamma
        )
        return optimum if optimum - self.average_over_start(truncated_values) <= tolerance else None

    def average_over_start(self, values: Floats) -> float:
        """Return the mean of `values` under the start distribution."""
        is_possible = self.start > 0
        return float(self.start[is_possible] @ values[is_possible])


def read_task(
    env: Model,
    policy: PolicyLike,
    gamma: float | None = None,
    horizon: float | None = None,
    goal: States | None = None,
    start: Start | None = None,
    batched: bool = False,
) -> tuple[Task, Policy]:
    """Validate the arguments of an exact evaluation, and default them to the env's settings."""
    mdp = as_mdp(env)
    if mdp.estimated:
        raise ValueError(
            "This table is an estimate, so an exact evaluation on it would not hold for the "
            "real env. Sample the policy with `rollout`."
        )
    if goal is not None:
        mdp = replace(mdp, goal_states=read_goal_states(mdp, goal))
    gamma, policy_table = mdp.resolve_gamma(gamma), read_policy(policy, mdp, batched=batched)
    if horizon is None:
        horizon = mdp.step_limit or policy_table.step_count or math.inf
    elif horizon != math.inf:
        horizon = check_count("horizon", horizon, 1, MAX_HORIZON)
    check_horizon_covered(policy_table.step_count, horizon)
    return Task.create(mdp, start, gamma, horizon), policy_table


def format_conditions(gamma: float, horizon: float) -> str:
    """Format the discount and the horizon for the heading of a printed result."""
    limit = "no step limit" if horizon == math.inf else f"at most {horizon} steps"
    return f"at gamma={gamma:.12g}, with {limit}"


def read_goal_states(world: World, goal: States) -> Indices:
    """Return the indices of the states in `goal`. An ambiguous tuple such as (2, 3) raises."""
    states = world.named_states
    if isinstance(goal, tuple) and states.find(goal) is None:
        single_state, is_state_list = (
            states.find_by_variables(goal),
            None not in map(states.find, goal),
        )
        if single_state is not None and is_state_list and len(goal) > 1:
            raise ValueError(
                f"goal={goal} could be several states, or the variables of one. For the former, "
                f"pass {list(goal)}; for the latter, [{goal}]."
            )
        goal = goal if is_state_list or single_state is None else [goal]
    return read_goals(goal, states)


def build_goal_mask(mdp: MDP) -> Mask:
    """Return a mask of shape (S,) of the goal states."""
    is_goal = np.zeros(mdp.n_states, dtype=bool)
    if mdp.goal_states is not None:
        is_goal[mdp.goal_states] = True
    return is_goal


def find_success_entries(mdp: MDP) -> Mask:
    """Return a mask of the entries that end the episode in a goal state."""
    return mdp.table.terminated & build_goal_mask(mdp)[mdp.table.next_state]


def with_success_rewards(mdp: MDP) -> MDP:
    """Return `mdp` with reward 1 for terminating in a goal state, and 0 otherwise."""
    return replace(mdp, table=mdp.table.with_reward(find_success_entries(mdp).astype(float)))


def make_states_terminal(mdp: MDP, states: Mask) -> MDP:
    """Return `mdp` with every step from `states` changed to terminate with reward 0."""
    if not states.any():
        return mdp
    table = mdp.table
    stopped = np.repeat(states, table.entry_counts)
    table = replace(
        table, terminated=table.terminated | stopped, reward=np.where(stopped, 0.0, table.reward)
    )
    return replace(mdp, table=table)


def clip_probability(number: float) -> float:
    """Clip `number` to [0, 1] if it is outside by no more than the tolerance."""
    nearest = min(max(float(number), 0.0), 1.0)
    return nearest if abs(nearest - number) <= 2 * TOLERANCE else float(number)
