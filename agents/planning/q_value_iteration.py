"""Q-value iteration: q(s, a) ← r(s, a) + gamma * sum of p(s' | s, a) * max over a' of q(s', a')."""

import numpy as np
from numpy.typing import ArrayLike

from agents.core.mdp import Model
from agents.core.solution import Solution
from agents.planning.support.lifecycle import finish_planning, start_planning


def q_value_iteration(
    env: Model,
    gamma: float | None = None,
    tol: float = 1e-8,
    *,
    max_iter: int | None = None,
    history: bool = False,
    finish: bool = True,
    initial_values: ArrayLike | None = None,
) -> Solution:
    """Back up every state-action pair until the Q values converge.

    `Solution.q` is the last iterate. With `history=True`, each iteration has its own `q`.

    Args:
        env: An env, a table or an `MDP`, with S states and A actions.
        gamma: The discount, from 0 to 1. The default is the env's own `gamma`; else 0.99 for an
            env, and 1 for a table or arrays.
        tol: The maximum error of each value, relative to max(1, |value|).
        max_iter: Stop after this many iterations, and return the last iterate even if it has not
            converged. The default is no limit.
        history: Whether to keep every iteration in `Solution.history`.
        finish: If the algorithm cannot reach `tol`, True lets `solve` finish, and False raises.
        initial_values: The Q values to start from, of shape (S, A), or (S,) for the same value
            in all actions. The default is zeros.

    Returns:
        The optimal values and policy, each of shape (S,), and their error bound.

    Raises:
        ValueError: If the model or an argument is invalid.
        UnboundedError: If `gamma` is 1 and a cycle has a positive total reward.
        ConvergenceError: If the values cannot be proven accurate to `tol`.

    Example:
        >>> import gymnasium as gym, agents
        >>> solution = agents.q_value_iteration(gym.make("FrozenLake-v1"), gamma=0.99)
        >>> print(solution.values[0].round(6), solution(0))
        0.542026 0
    """
    bellman, recorder, stopping = start_planning(
        "q_value_iteration", env, gamma, tol, max_iter, history
    )
    q = recorder.start_from_q(initial_values)
    values = bellman.max_over_actions(q)
    for _ in recorder:
        previous, q = q, np.asarray(bellman.compute_q_values(values))
        values = bellman.max_over_actions(q)
        recorder.record(values, q=q)
        if stopping.should_stop(q, previous, values):
            break
    return finish_planning(recorder, stopping, finish)
