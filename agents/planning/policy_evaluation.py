"""Policy evaluation (Sutton and Barto, section 4.1): solve v = r + gamma * P v for one policy.

A policy turns an MDP into a Markov chain, which is an MDP with one action. Its values are that
MDP's optimal values, so they have the same error bound as a planner's.
"""

import math
from typing import Any, Literal

import numpy as np

from agents.core.errors import attribute_errors_to
from agents.core.mdp import MDP, Model, as_mdp
from agents.core.types import Floats, Values
from agents.core.validation import MAX_HORIZON, check_count, check_tol
from agents.planning.backward_induction import compute_horizon_values
from agents.planning.solve import solve
from agents.planning.value_iteration import value_iteration
from agents.solvers.policy_values import evaluate_discounted_policy, get_cached_values
from gridworlds.table.plot_data import ValueRows
from gridworlds.table.policies import Policy, PolicyLike, read_policy
from gridworlds.table.progress import track_progress


class SweepHistory(np.ndarray):
    """One row of values per sweep. `initial_values` precede the first row, if they are known."""

    initial_values: Values | None = None

    def __getitem__(self, key: Any) -> Any:
        """Index the rows. A slice from the first row keeps `initial_values`."""
        rows = super().__getitem__(key)
        if isinstance(key, slice) and key.indices(len(self))[::2] == (0, 1) and self.ndim == 2:
            rows.initial_values = self.initial_values
        return rows

    def get_plot_data(self) -> ValueRows:
        """Return the rows that `gridworlds.animate` and `plot_convergence` draw."""
        return ValueRows(np.asarray(self), self.initial_values)


def policy_evaluation(
    env: Model,
    policy: PolicyLike,
    gamma: float | None = None,
    horizon: float | None = None,
    *,
    tol: float = 1e-8,
    method: Literal["exact", "sweeps"] = "exact",
    history: bool = False,
    in_place: bool = False,
) -> Floats:
    """Compute each state's expected return under `policy`.

    Args:
        env: An env, a table or an `MDP`, with S states and A actions.
        policy: Actions of shape (S,), probabilities of shape (S, A), a dict, a function of the
            observation, or the result of a planner or a learner.
        gamma: The discount, from 0 to 1. The default is the env's own `gamma`; else 0.99 for an
            env, and 1 for a table or arrays.
        horizon: The number of steps to count. The default is all, or a timed policy's own number.
        tol: The maximum error of each value, relative to max(1, |value|).
        method: "exact" solves the linear equations, and "sweeps" iterates from zero.
        history: Whether to return a row for every sweep. It needs `method="sweeps"`.
        in_place: Whether the sweeps are Gauss–Seidel sweeps. It needs `method="sweeps"`.

    Returns:
        The values, of shape (S,); or, with `history`, of shape (sweeps, S) with the result last.

    Raises:
        ValueError: If the model, the policy or another argument is invalid.
        UnboundedError: If `gamma` is 1 and the policy stays on a cycle with a positive reward.
        ConvergenceError: If the values cannot be proven accurate to `tol`.

    Example:
        >>> import gymnasium as gym, agents
        >>> always_down = [1] * 16
        >>> print(agents.policy_evaluation(gym.make("FrozenLake-v1"), always_down)[14].round(3))
        0.657
    """
    mdp = as_mdp(env)
    gamma, tol = mdp.resolve_gamma(gamma), check_tol(tol)
    if method not in ("exact", "sweeps"):
        raise ValueError(f"method must be 'exact' or 'sweeps', not {method!r}")
    if (history or in_place) and (method != "sweeps" or horizon not in (None, math.inf)):
        raise ValueError("history=True and in_place=True need method='sweeps' and no horizon")
    is_cacheable = method == "exact" and horizon is None and mdp.observer is None
    if is_cacheable and (values := get_cached_values(mdp, policy, gamma, tol)) is not None:
        return values
    given = read_policy(policy, mdp)
    steps = given.step_count if horizon is None else horizon
    if given.is_time_dependent:
        return _evaluate_timed_policy(mdp, given, gamma, steps)
    if steps is not None and steps != math.inf:
        steps = check_count("horizon", steps, 0, MAX_HORIZON)
        return compute_horizon_values(mdp.build_policy_chain(given.get_choices()), steps, gamma)
    if (
        method == "exact"
        and (values := evaluate_discounted_policy(mdp, given.get_choices(), gamma, tol)) is not None
    ):
        return values

    with attribute_errors_to("policy_evaluation"):
        chain = mdp.build_policy_chain(given.get_choices())
        if method == "exact":
            return solve(chain, gamma, tol).values
        solution = value_iteration(chain, gamma, tol, history=history, in_place=in_place)
    if not history:
        return solution.values
    rows = [sweep.values for sweep in solution.history]
    is_own = solution.finished_by == solution.method
    result = np.array(rows if is_own else [*rows, solution.values]).view(SweepHistory)
    result.initial_values = solution.initial_values
    return result


def _evaluate_timed_policy(mdp: MDP, given: Policy, gamma: float, horizon: float | None) -> Values:
    if horizon is None or horizon > (given.step_count or 0):
        raise ValueError(
            f"the policy covers {given.step_count} steps, but the horizon is {horizon}"
        )
    horizon = check_count("horizon", horizon, 0, MAX_HORIZON)
    values = np.zeros(mdp.n_states)
    for step in track_progress(reversed(range(horizon)), "policy_evaluation", horizon):
        q, actions = mdp.state_action_model.compute_q_values(values, gamma), given.get_choices(step)
        if actions.ndim == 1:
            values = q.take(mdp.get_policy_rows(actions))
        else:
            values[:] = np.bincount(
                mdp.state_action_model.state_indices,
                q * actions.take(mdp.state_action_model.original_indices),
            )
    return values
