"""Policy iteration (Sutton and Barto, section 4.3): evaluate and improve until stable."""

from agents.core.mdp import Model
from agents.core.solution import Solution
from agents.planning.support.lifecycle import finish_planning, start_planning
from agents.planning.support.policy_steps import (
    choose_initial_policy,
    evaluate_policy,
    improve_policy,
)
from gridworlds.table.policies import PolicyLike


def policy_iteration(
    env: Model,
    gamma: float | None = None,
    tol: float = 1e-8,
    *,
    max_iter: int | None = None,
    history: bool = False,
    finish: bool = True,
    initial_policy: PolicyLike | None = None,
) -> Solution:
    """Alternate a linear solve for the policy's values with a greedy improvement.

    Each entry of the history is a policy and its values, starting with the initial policy.

    Args:
        env: An env, a table or an `MDP`, with S states and A actions.
        gamma: The discount, from 0 to 1. The default is the env's own `gamma`; else 0.99 for an
            env, and 1 for a table or arrays.
        tol: The maximum error of each value, relative to max(1, |value|).
        max_iter: Stop after this many iterations, and return the last iterate even if it has not
            converged. The default is no limit.
        history: Whether to keep every iteration in `Solution.history`.
        finish: If the algorithm cannot reach `tol`, True lets `solve` finish, and False raises.
        initial_policy: The policy to start from, which need not terminate. The default takes the
            best immediate reward, and breaks ties by the values of the uniform random policy.

    Returns:
        The optimal values and policy, each of shape (S,), and their error bound.

    Raises:
        ValueError: If the model or an argument is invalid.
        UnboundedError: If `gamma` is 1 and a cycle has a positive total reward.
        ConvergenceError: If the values cannot be proven accurate to `tol`.

    Example:
        >>> import gymnasium as gym, agents
        >>> solution = agents.policy_iteration(gym.make("FrozenLake-v1"), gamma=0.99)
        >>> print(solution.values[0].round(6), solution(0))
        0.542026 0
    """
    bellman, recorder, stopping = start_planning(
        "policy_iteration", env, gamma, tol, max_iter, history
    )
    policy = choose_initial_policy(bellman, initial_policy)
    for _ in recorder:
        values = evaluate_policy(bellman, policy)  # Solves v = r + gamma * P v.
        recorder.record(values, policy)
        q = bellman.compute_q_values(values)
        policy, is_stable = improve_policy(bellman, stopping.problem, policy, q)
        if stopping.should_stop_improving(values, bellman.max_over_actions(q), is_stable):
            break
    return finish_planning(recorder, stopping, finish)
