"""Soft value iteration (Ziebart's maximum causal entropy; Haarnoja and others' soft Q-learning).

    v(s) ← temperature × log of the sum over a of exp(q(s, a) / temperature)

These are the optimal values when each step also earns temperature × the entropy of the policy.
"""

import math

import numpy as np

from agents.core.mdp import MDP, Model, as_mdp
from agents.core.validation import MAX_HORIZON, check_count, check_result_size, check_tol
from agents.planning.solve import solve_without_raising
from agents.planning.support.soft import SoftSolution, build_soft_solution, prepare_soft_model
from agents.solvers.bellman import BellmanOperator
from agents.solvers.soft.bounds import solve_by_policy_iteration
from agents.solvers.soft.cycles import solve_undiscounted
from agents.solvers.soft.softmax import Softmax
from agents.solvers.soft.sweeps import SweepMonitor, bound_finite_horizon_error
from gridworlds.table.progress import track_progress

METHOD, FINISH = "soft_value_iteration", "soft policy iteration"


def soft_value_iteration(
    env: Model,
    temperature: float = 1.0,
    gamma: float | None = None,
    horizon: float | None = None,
    tol: float = 1e-8,
) -> SoftSolution:
    """Maximize the return plus `temperature` times the entropy of each action choice.

    Args:
        env: An env, a table or an `MDP`. Its step limit is ignored.
        temperature: The weight of the entropy, a positive number.
        gamma: The discount. The default is the model's own.
        horizon: The number of steps. The default is no limit.
        tol: The maximum error of each value, relative to its magnitude or to 1.

    Returns:
        The soft values, of shape (S,), and the policy that attains them, of shape (S, A). With a
        `horizon`, each array has a leading axis for the number of steps already taken.

    Raises:
        ValueError: If an argument is invalid, or the result would need more than 4 GB.
        UnboundedError: If `gamma` is 1 with no horizon, and a cycle earns unbounded entropy.
        ConvergenceError: If the values cannot be proven within `tol`.

    Examples:
        >>> from agents import soft_value_iteration
        >>> bandit = [[[(1.0, 0, 0.0, True)], [(1.0, 0, 1.0, True)]]]
        >>> soft_value_iteration(bandit, temperature=1).policy.round(3)
        array([[0.269, 0.731]])
    """
    mdp, tol = as_mdp(env), check_tol(tol)
    gamma = mdp.resolve_gamma(gamma)
    steps = (
        0 if horizon in (None, math.inf) else check_count("horizon", horizon, maximum=MAX_HORIZON)
    )
    check_result_size(
        f"a soft plan over {mdp.n_states:,} states and {mdp.n_actions:,} actions"
        + f" for a horizon of {steps:,} steps" * bool(steps),
        max(steps, 1) * mdp.n_states * (16 * mdp.n_actions + 8),
        "use a shorter horizon, or none" if steps else "number each state's actions from 0",
    )
    original = mdp
    mdp, soft = prepare_soft_model(mdp, temperature, is_total_reward=gamma == 1 and not steps)
    if steps:
        return _plan_finite_horizon(steps, mdp, soft, gamma, tol)

    # Entropy is non-negative, so the optimal values are a lower bound on the soft values.
    values = solve_without_raising(original, gamma, 1e-6).values
    if gamma == 1:
        return build_soft_solution(
            mdp, soft, gamma, *solve_undiscounted(mdp, soft, values, tol), FINISH
        )
    bellman, sweeps = BellmanOperator(mdp, gamma), SweepMonitor(mdp, soft, gamma, tol)
    for _ in track_progress(range(sweeps.max_sweeps), METHOD, total=0):
        values, previous = soft.compute_values(np.asarray(bellman.compute_q_values(values))), values
        if sweeps.should_stop(previous, values):
            break
    if sweeps.error_bound is not None:
        return build_soft_solution(mdp, soft, gamma, values, sweeps.error_bound, METHOD)
    return build_soft_solution(
        mdp, soft, gamma, *solve_by_policy_iteration(mdp, soft, gamma, values, tol), FINISH
    )


def _plan_finite_horizon(
    horizon: int, mdp: MDP, soft: Softmax, gamma: float, tol: float
) -> SoftSolution:
    values = np.zeros((horizon + 1, mdp.n_states))
    for t in track_progress(reversed(range(horizon)), METHOD, horizon):
        values[t] = soft.compute_values(
            mdp.state_action_model.compute_q_values(values[t + 1], gamma)
        )
    error_bound = bound_finite_horizon_error(mdp, soft, gamma, values, tol)
    return build_soft_solution(mdp, soft, gamma, values, error_bound, METHOD)
