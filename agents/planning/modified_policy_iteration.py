"""Modified policy iteration (Puterman, section 6.5): improve, then evaluate by a few sweeps."""

from numpy.typing import ArrayLike

from agents.core.mdp import Model
from agents.core.solution import Solution
from agents.core.validation import check_count
from agents.planning.support.lifecycle import finish_planning, start_planning
from agents.planning.support.policy_steps import choose_preferred_actions, read_initial_policy
from gridworlds.table.policies import PolicyLike


def modified_policy_iteration(
    env: Model,
    gamma: float | None = None,
    tol: float = 1e-8,
    *,
    max_iter: int | None = None,
    history: bool = False,
    finish: bool = True,
    sweeps: int = 20,
    initial_values: ArrayLike | None = None,
    initial_policy: PolicyLike | None = None,
) -> Solution:
    """Alternate a fixed number of evaluation sweeps with a greedy improvement.

    Args:
        env: An env, a table or an `MDP`, with S states and A actions.
        gamma: The discount, from 0 to 1. The default is the env's own `gamma`; else 0.99 for an
            env, and 1 for a table or arrays.
        tol: The maximum error of each value, relative to max(1, |value|).
        max_iter: Stop after this many iterations, and return the last iterate even if it has not
            converged. The default is no limit.
        history: Whether to keep every iteration in `Solution.history`.
        finish: If the algorithm cannot reach `tol`, True lets `solve` finish, and False raises.
        sweeps: The evaluation sweeps per improvement. With 1 this is value iteration, and with
            very many it is policy iteration.
        initial_values: The values to start from, of shape (S,). The default is zeros.
        initial_policy: The first policy. The default is greedy for `initial_values`.

    Returns:
        The optimal values and policy, each of shape (S,), and their error bound.

    Raises:
        ValueError: If the model or an argument is invalid.
        UnboundedError: If `gamma` is 1 and a cycle has a positive total reward.
        ConvergenceError: If the values cannot be proven accurate to `tol`.

    Example:
        >>> import gymnasium as gym, agents
        >>> solution = agents.modified_policy_iteration(gym.make("FrozenLake-v1"), gamma=0.99)
        >>> print(solution.values[0].round(6), solution(0))
        0.542026 0
    """
    sweeps, method = check_count("sweeps", sweeps, maximum=100_000), "modified_policy_iteration"
    bellman, recorder, stopping = start_planning(method, env, gamma, tol, max_iter, history)
    values, preferred = recorder.start_from(initial_values), choose_preferred_actions(bellman.mdp)
    if initial_policy is None:
        policy = bellman.compute_greedy(bellman.compute_q_values(values), preferred)
    else:
        policy = read_initial_policy(initial_policy, bellman.mdp)
    for _ in recorder:
        values = bellman.sweep_policy(policy, values, sweeps)
        q = bellman.compute_q_values(values)
        backed_up, improved = bellman.compute_max_and_greedy(q, preferred)
        values, backed_up = stopping.extrapolate(values, backed_up)
        recorder.record(values, policy)
        if stopping.should_stop(values, backed_up):
            break
        policy = improved
    return finish_planning(recorder, stopping, finish)
