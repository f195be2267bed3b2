"""Propagate the state distribution of a policy through an episode.

With a finite horizon, the distribution advances one step at a time. Otherwise, the expected visits
solve visits = start + Pᵀ visits, after the recurrent classes are made terminal.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csgraph

from agents.core.errors import ConvergenceError, UnboundedError
from agents.core.mdp import MDP, Floats, Mask
from agents.evaluation.task import TOLERANCE, Task, find_success_entries, make_states_terminal
from agents.solvers.policy_values import evaluate_discounted_policy
from agents.solvers.visits import compute_episodic_visits, compute_visits
from gridworlds.table.policies import Policy
from gridworlds.table.progress import track_progress
from gridworlds.table.reachability import build_state_graph, can_reach, find_reachable_states

NEGLIGIBLE_PROBABILITY = 1e-200
"""A probability this small changes no result, even when multiplied by the largest reward."""
CHECK_INTERVAL = 16
"""The steps between checks of the remaining probability. A check costs nearly as much as a step."""
MAX_DENSE_ENTRIES = 20_000
"""Up to this size, a dense product costs less than the overhead of a sparse one."""
VISITS_TOLERANCE = 1e-6
"""Visits are reported if they are accurate to the six digits that are printed."""


@dataclass(frozen=True, eq=False)
class Flow:
    """The expected outcome of an episode. The fields are those of `Assessment`.

    `total_reward` is None if it needs a separate solve. `success_probability` counts only the
    episodes that terminate in a goal state.
    """

    expected_return: float
    total_reward: float | None
    success_probability: float
    timeout_probability: float
    expected_steps: float | None
    visits: Floats | None


def compute_flow(task: Task, policy: Policy) -> Flow:
    """Evaluate `policy` on `task`."""
    if (
        policy.is_time_dependent
        and task.mdp.table.pairs is not None
        and policy.get_actions() is not None
    ):
        task, policy = _compact_actions(task, policy)
    return (_compute_infinite_flow if task.horizon == math.inf else _compute_finite_flow)(
        task, policy
    )


def _compact_actions(task: Task, policy: Policy) -> tuple[Task, Policy]:
    """Renumber each state's available actions from 0, so that S×A arrays are small."""
    table, states = task.mdp.table, np.arange(task.mdp.n_states)
    assert table.pairs is not None
    first, state_indices = (
        table.pairs.searchsorted(states * table.n_actions),
        table.pairs // table.n_actions,
    )
    ranks = np.arange(len(state_indices)) - first[state_indices]
    n_actions = int(ranks.max()) + 1
    choices = table.pairs.searchsorted(task.mdp.get_policy_pairs(policy.choices)) - first
    table = replace(table, actions=range(n_actions), pairs=state_indices * n_actions + ranks)
    mdp = replace(task.mdp, table=table, action_names=None)
    return replace(task, mdp=mdp), Policy(choices, True, n_actions)


def propagate_distribution(
    mdp: MDP, start: Floats, policy: Policy, horizon: int
) -> Iterator[tuple[Floats, Floats]]:
    """Yield each step's state-action distribution, and the state distribution after it.

    For a stationary policy, `mdp` is its Markov chain. Iteration stops when the remaining
    probability is negligible.
    """
    transposed, distribution = mdp.transitions.T, start
    if math.prod(transposed.shape) <= MAX_DENSE_ENTRIES:
        transposed = transposed.toarray()
    else:
        transposed.eliminate_zeros()
    for step in track_progress(range(horizon), "evaluating the policy", horizon):
        pairs = (
            (distribution[:, None] * policy.get_probabilities(step)).ravel()
            if policy.is_time_dependent
            else distribution
        )
        distribution = transposed @ pairs
        if step % CHECK_INTERVAL == 0 and distribution.max() < NEGLIGIBLE_PROBABILITY:
            yield pairs, np.zeros_like(distribution)
            return
        yield pairs, distribution


def _compute_finite_flow(task: Task, policy: Policy) -> Flow:
    mdp = (
        task.mdp if policy.is_time_dependent else task.mdp.build_policy_chain(policy.get_choices())
    )
    rewards = _compute_mean_rewards(mdp)
    pair_visits, discounted, discount, remaining = np.zeros(len(rewards)), 0.0, 1.0, task.start
    for pairs, distribution in propagate_distribution(mdp, task.start, policy, int(task.horizon)):
        pair_visits += pairs
        discounted += discount * float(pairs @ rewards)
        discount, remaining = discount * task.gamma, distribution
    visits = pair_visits.reshape(mdp.n_states, -1).sum(axis=1)
    total = discounted if task.gamma == 1 else float(pair_visits @ rewards)
    success = float(pair_visits @ _compute_success_probabilities(mdp).ravel())
    return Flow(discounted, total, success, remaining.sum(), float(visits.sum()), visits)


def build_reachable_chain(task: Task, policy: Policy) -> tuple[MDP, Mask]:
    """Return the policy's chain with unreachable states made terminal, and the reachable mask."""
    chain = task.mdp.build_policy_chain(policy.get_choices())
    reached = find_reachable_states(chain.table, task.start > 0)
    return make_states_terminal(chain, ~reached), reached


def _compute_infinite_flow(task: Task, policy: Policy) -> Flow:
    chain, reached = build_reachable_chain(task, policy)
    is_recurrent = find_recurrent_states(chain)
    # Once terminal, a recurrent state's visits equal the probability of first entering it.
    transient = make_states_terminal(chain, is_recurrent)
    visits, error, residual = compute_episodic_visits(transient, task.start)
    if not error <= VISITS_TOLERANCE * visits.sum():
        visits, errors = compute_visits(transient, 1.0, task.start, TOLERANCE**2)
        error, residual = float(errors[reached].sum()), math.inf

    def sum_over_visits(per_visit: Floats | Mask, tolerance: float = TOLERANCE) -> float | None:
        """Return the expected sum of `per_visit`, or None if the visits are too inexact."""
        amounts = per_visit.ravel().astype(float)
        total, sizes, termination = (
            float(visits @ amounts),
            np.abs(amounts),
            transient.termination_probabilities.ravel(),
        )
        if not sizes.any():
            return total
        # Residual flow affects a terminal reward once, and other rewards at every visit.
        terminal_size = float(
            (sizes[termination > 0] / termination[termination > 0]).max(initial=0)
        )
        step_size = float(sizes[termination == 0].max(initial=0))
        error_bound = min(
            error * sizes.max(),
            (terminal_size and residual * terminal_size) + (step_size and error * step_size),
        )
        return total if error_bound <= tolerance * max(1, abs(total)) else None

    def compute_sum(per_visit: Floats | Mask) -> float:
        if (total := sum_over_visits(per_visit)) is not None:
            return total
        return task.compute_optimum(
            transient.with_rewards(per_visit.astype(float).reshape(-1, 1)), 1.0
        )

    rewards = _compute_mean_rewards(chain)
    total = discounted = None if rewards[is_recurrent].any() else sum_over_visits(rewards)
    if task.gamma < 1 or discounted is None:
        # Evaluating all states avoids analyzing the chain, but is wasteful if few are reachable.
        is_mostly_reachable = 2 * np.count_nonzero(reached) > len(reached)
        values = (
            evaluate_discounted_policy(task.mdp, policy.get_choices(), task.gamma, TOLERANCE)
            if is_mostly_reachable
            else None
        )
        discounted = (
            task.compute_optimum(chain, task.gamma)
            if values is None
            else task.average_over_start(values)
        )
    has_accurate_visits = sum_over_visits(reached, VISITS_TOLERANCE) is not None
    steps = math.inf if is_recurrent.any() else None
    with suppress(ConvergenceError):  # The number of steps can overflow a float.
        steps = steps or compute_sum(reached)
    return Flow(
        expected_return=discounted,
        total_reward=discounted if task.gamma == 1 else total,
        success_probability=compute_sum(_compute_success_probabilities(chain)),
        timeout_probability=compute_sum(is_recurrent),
        expected_steps=steps,
        visits=np.where(is_recurrent, math.inf, visits * reached) if has_accurate_visits else None,
    )


def compute_undiscounted_return(task: Task, policy: Policy) -> float:
    """Return the infinite-horizon total reward: ±inf if it diverges, NaN if it can do both."""
    chain, _ = build_reachable_chain(task, policy)
    rewards = _compute_mean_rewards(chain)[find_recurrent_states(chain)]
    if rewards.any() and not rewards.min() < 0 < rewards.max():
        return math.copysign(math.inf, rewards.sum())
    try:
        return task.compute_optimum(chain, 1.0)
    except UnboundedError:
        try:
            task.compute_optimum(chain.with_rewards(-chain.rewards), 1.0)
        except UnboundedError:
            return math.nan
        return math.inf


def _compute_mean_rewards(mdp: MDP) -> Floats:
    """Return each pair's mean reward, without the cached analysis of `mdp.rewards`."""
    mdp.check_no_overflow()
    return mdp.table.sum_by_pair(mdp.table.probability * mdp.table.reward).ravel()


def _compute_success_probabilities(mdp: MDP) -> Floats:
    """Return each pair's probability of terminating in a goal state, with shape (S, A)."""
    return mdp.table.sum_by_pair(mdp.table.probability * find_success_entries(mdp))


def find_recurrent_states(chain: MDP) -> Mask:
    """Return a mask of the states in is_closed, non-terminating strongly connected components."""
    graph, termination = build_state_graph(chain.table), chain.termination_probabilities.ravel() > 0
    if can_reach(graph, termination).all():
        return np.zeros_like(termination)
    graph.sum_duplicates()
    component_count, labels = csgraph.connected_components(graph, connection="strong")
    sources = np.repeat(labels, np.diff(graph.indptr))
    is_closed = np.ones(component_count, dtype=bool)
    is_closed[sources[sources != labels[graph.indices]]] = False
    is_closed[labels[termination]] = False
    return is_closed[labels]
