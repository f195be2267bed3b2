"""Backward induction (Puterman, section 4.5): one backup per step, from the last to the first."""

import numpy as np
from numpy.typing import ArrayLike

from agents.core.mdp import MDP, Model
from agents.core.solution import Solution
from agents.core.types import Values
from agents.planning.support.finite import FiniteHorizonPlan
from agents.solvers.bellman import BellmanOperator
from gridworlds.table.progress import track_progress

FIXED_POINT_CHECK_INTERVAL = 16
"""The number of steps between tests of whether the values have stopped changing."""


def backward_induction(
    env: Model,
    horizon: int | None = None,
    gamma: float | None = None,
    tol: float = 1e-8,
    *,
    terminal_values: ArrayLike | None = None,
) -> Solution:
    """Compute the optimal policy for each step of an episode of at most `horizon` steps.

    Args:
        env: An env, a table or an `MDP`, with S states and A actions.
        horizon: The number of steps T. The default is the env's step limit.
        gamma: The discount, from 0 to 1. The default is the env's own `gamma`; else 0.99 for an
            env, and 1 for a table or arrays.
        tol: The maximum error of each value, relative to max(1, |value|).
        terminal_values: The value of being in each state after T steps, of shape (S,). An
            episode that terminates does not receive it. The default is zeros.

    Returns:
        A solution whose `values` have shape (T + 1, S), `policy` (T, S) and `q` (T, S, A). Row t
        applies after t steps, and `values[T]` is `terminal_values`.

    Raises:
        ValueError: If the model or an argument is invalid, or the result needs more than 4 GB.
        ConvergenceError: If the values cannot be proven accurate to `tol`.

    Example:
        >>> import gymnasium as gym, agents
        >>> solution = agents.backward_induction(gym.make("FrozenLake-v1"), gamma=1)
        >>> print(solution.values[0, 0].round(6))
        0.74419
    """
    plan = FiniteHorizonPlan(env, horizon, gamma, tol, terminal_values)
    bellman, values, policy, next_actions = plan.bellman, plan.values, plan.policy, None
    for t in track_progress(reversed(range(plan.horizon)), "backward_induction", plan.horizon):
        q = bellman.compute_q_values(values[t + 1])
        # Among tied actions, prefer the one that is also optimal with one step less to go.
        bellman.compute_max_and_greedy(
            q, next_actions, plan.tie_tolerance, out=(values[t], policy[t])
        )
        next_actions = policy[t]
    return plan.build_solution()


def compute_horizon_values(mdp: MDP, horizon: int, gamma: float) -> Values:
    """Return `backward_induction(...).values[0]`, without storing the other steps."""
    bellman, values = BellmanOperator(mdp, gamma), np.zeros(mdp.n_states)
    for step in track_progress(range(horizon), "optimal values", horizon):
        values, previous = bellman.max_over_actions(bellman.compute_q_values(values)), values
        if step % FIXED_POINT_CHECK_INTERVAL == 0 and np.array_equal(values, previous):
            break
    return values
