"""The occupancy measure (Puterman, section 6.9): how often a policy takes each action.

    x(s, a) = sum over t of gamma^t × Pr(the state at step t is s, and the action is a)

Every expected return is linear in it: the sum of x(s, a) r(s, a).
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agents.core.errors import ConvergenceError
from agents.core.mdp import MDP, Floats, Model, as_mdp
from agents.core.types import PolicyArray
from agents.core.validation import check_result_size
from agents.evaluation.flow import (
    NEGLIGIBLE_PROBABILITY,
    build_reachable_chain,
    find_recurrent_states,
    propagate_distribution,
)
from agents.evaluation.task import (
    TOLERANCE,
    Task,
    format_conditions,
    make_states_terminal,
    read_task,
)
from agents.solvers.visits import compute_visits
from gridworlds.table.plot_data import VisitData
from gridworlds.table.policies import Policy, PolicyLike, read_policy
from gridworlds.table.starts import Start
from gridworlds.table.terminals import (
    find_continuing_absorbing_states,
    find_idle_states,
    mark_terminated_on_entry,
)


class Occupancy(np.ndarray):
    """An array of shape (S, A) with the discounted visits of a policy.

    Evaluators accept it in place of its policy. Arithmetic on it returns a plain array.

    Attributes:
        gamma: The discount that was used.
        horizon: The number of steps, or `math.inf`.
        policy: The policy whose visits were result.
        states: The label of each row.
        actions: The label of each column.
    """

    gamma: float
    horizon: float
    policy: PolicyArray
    states: Sequence[Hashable] | None = None
    actions: Sequence[Hashable] | None = None

    def get_plot_data(self) -> VisitData:
        """Return the visits that `gridworlds.plot` draws."""
        return VisitData(visits=np.asarray(self), states=self.states, actions=self.actions)

    def __array_wrap__(
        self, array: ArrayLike, context: object = None, return_scalar: bool = False
    ) -> Any:
        return np.asarray(array)[()]

    def __repr__(self) -> str:
        if not hasattr(self, "gamma"):
            return repr(np.asarray(self))
        return f"Occupancy {format_conditions(self.gamma, self.horizon)}\n{np.asarray(self)}"

    def __str__(self) -> str:
        return repr(self) if hasattr(self, "gamma") else str(np.asarray(self))


def occupancy(
    env: Model,
    policy: PolicyLike,
    gamma: float | None = None,
    horizon: float | None = None,
    start: Start | None = None,
) -> Occupancy:
    """Compute the expected discounted number of times that each action is taken in each state.

    An absorbing state that is not marked as terminated is counted like any other state, unless
    `gamma` is 1 with no horizon.

    Args:
        env: An env, a table or an `MDP`. Its step limit is ignored.
        policy: A policy in any form that `assess` takes.
        gamma: The discount. The default is the model's own.
        horizon: The number of steps. The default is no limit, or that of a time-dependent policy.
        start: A state, or a distribution over states. The default is the model's own.

    Returns:
        An array of shape (S, A). It is not normalized, so its product with the mean rewards sums
        to the expected return.

    Raises:
        ValueError: If an argument is invalid, or the start is unknown.
        ConvergenceError: If episodes are too long for floating-point precision.

    Examples:
        >>> from agents import occupancy
        >>> loop = [[[(1.0, 0, 1.0, False)]]]
        >>> float(occupancy(loop, [0], gamma=0.5, start=0).sum())
        2.0
    """
    mdp = replace(as_mdp(env), step_limit=None, estimated=False)
    check_result_size(
        f"an occupancy over {mdp.n_states:,} states and {mdp.n_actions:,} actions",
        8 * mdp.n_states * mdp.n_actions,
        "number each state's actions from 0",
    )
    task, plan = read_task(mdp, policy, gamma, horizon, start=start)
    # `task` ends episodes on arrival in every absorbing state, which depends on the rewards.
    is_skipped = mdp.table.entry_counts == 0
    if task.gamma == 1 and task.horizon == math.inf:
        is_skipped |= find_continuing_absorbing_states(mdp.table)
    table = mark_terminated_on_entry(mdp.table, is_skipped)
    task = replace(task, mdp=replace(task.mdp, table=table))
    plan = _read_policy_in_idle_states(policy, mdp, task) or plan
    if task.horizon == math.inf:
        visits = _count_infinite_horizon(task, plan)
    else:
        visits = _count_finite_horizon(task, plan)
    if not plan.is_time_dependent:
        probabilities = plan.get_probabilities()
        visits = np.where(probabilities > 0, visits[:, None], 0) * probabilities
    result = visits.reshape(mdp.n_states, mdp.n_actions).view(Occupancy)
    result.gamma, result.horizon, result.policy = task.gamma, task.horizon, plan.choices.copy()
    result.states, result.actions = mdp.table.states, mdp.table.actions
    return result


def _read_policy_in_idle_states(policy: PolicyLike, mdp: MDP, task: Task) -> Policy | None:
    """Read `policy` also in the visited states where the action has no effect.

    `read_policy` substitutes the first action there. Returns None if no such state is visited,
    or if `policy` is not defined in one.
    """
    table = task.mdp.table
    is_visited = task.start > 0
    if find_idle_states(table).any():
        is_visited[table.next_state[~table.terminated]] = True
    is_visited &= find_idle_states(table) & (table.entry_counts > 0)
    if not is_visited.any():
        return None
    # Distinct rewards make these states ordinary ones for the reader.
    is_marked = is_visited.repeat(table.entry_counts)
    reward = np.where(is_marked, np.arange(1, len(is_marked) + 1), table.reward)
    try:
        return read_policy(policy, replace(mdp, table=mdp.table.with_reward(reward)))
    except ValueError, LookupError:
        return None


def _count_finite_horizon(task: Task, plan: Policy) -> Floats:
    """Return visits by state, or by state-action pair if the policy is time-dependent."""
    mdp = task.mdp if plan.is_time_dependent else task.mdp.build_policy_chain(plan.get_choices())
    visits, discount = np.zeros(mdp.rewards.size), 1.0
    for probabilities, _ in propagate_distribution(mdp, task.start, plan, int(task.horizon)):
        visits += discount * probabilities
        if (discount := discount * task.gamma) < NEGLIGIBLE_PROBABILITY:
            break
    return visits


def _count_infinite_horizon(task: Task, plan: Policy) -> Floats:
    chain, reached = build_reachable_chain(task, plan)
    is_recurrent = find_recurrent_states(chain) if task.gamma == 1 else np.zeros_like(reached)
    chain = make_states_terminal(chain, is_recurrent)
    # The tolerance is scaled by the largest reward, so that the expected return is accurate.
    magnitudes = np.abs(chain.rewards.ravel())
    visits, error = compute_visits(
        chain, task.gamma, task.start, TOLERANCE / max(1, magnitudes.max())
    )
    if not (error <= TOLERANCE * np.maximum(1, visits)).all():
        raise ConvergenceError(
            f"occupancy cannot prove the visits at gamma={task.gamma:.12g}: under this policy "
            "episodes are too long for the precision of floats. Use a smaller gamma or a horizon"
        )
    return np.where(is_recurrent, math.inf, visits * reached)
