"""The optimum by the fastest method for the model. `agents.solvers.dispatch` selects it."""

from agents.core.mdp import Model, as_mdp
from agents.core.solution import Solution
from agents.jit.clock import get_time
from agents.planning.support.lifecycle import build_solution
from agents.solvers.optimum import find_optimum
from agents.solvers.problem import Problem


def solve(env: Model, gamma: float | None = None, tol: float = 1e-8) -> Solution:
    """Compute the optimal values and an optimal policy, proven accurate to `tol`.

    Args:
        env: An env, a table or an `MDP`, with S states and A actions.
        gamma: The discount, from 0 to 1. The default is the env's own `gamma`; else 0.99 for an
            env, and 1 for a table or arrays.
        tol: The maximum error of each value, relative to max(1, |value|).

    Returns:
        The optimal values and policy, each of shape (S,), and their error bound.

    Raises:
        ValueError: If the model or an argument is invalid.
        UnboundedError: If `gamma` is 1 and a cycle has a positive total reward.
        ConvergenceError: If the values cannot be proven accurate to `tol`.

    Example:
        >>> import gymnasium as gym, agents
        >>> solution = agents.solve(gym.make("FrozenLake-v1"), gamma=0.99)
        >>> print(solution.values[0].round(6), solution(0))
        0.542026 0
    """
    start_time = get_time()
    problem = Problem(as_mdp(env), gamma, tol)
    return build_solution(problem, find_optimum(problem), "solve", start_time)


def solve_without_raising(env: Model, gamma: float, tol: float = 1e-8) -> Solution:
    """Return the result of `solve` even if unproven, for a caller that has its own error bound."""
    problem = Problem(as_mdp(env), gamma, tol)
    return build_solution(problem, find_optimum(problem), "solve", get_time(), allow_unproven=True)
