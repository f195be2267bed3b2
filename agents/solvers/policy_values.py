"""The values of one policy."""

from typing import NamedTuple

import numpy as np

from agents.bounds.certification import is_accurate
from agents.bounds.residual import ResidualBound
from agents.core.mdp import MDP
from agents.core.rounding import bound_sum_error, get_value_scale
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices, PolicyArray, Values
from agents.graph.end_components import find_end_components
from agents.graph.traversal import find_states_that_reach
from agents.linalg.linear_system import LinearSystem
from agents.solvers.approximation import approximate_values
from agents.solvers.optimum import build_criteria
from agents.solvers.thresholds import FULL_PRECISION_MAX_STATES

MAX_GAMMA = 1 - 1e-9
"""Closer to 1, the rounding term of the residual bound exceeds any `tol`."""
INVERSE_MAX_STATES = 200
"""Up to this size, an inverse costs about as much as a solve, and is reused for other rewards."""


class _CachedInverse(NamedTuple):
    """M ≈ (I - γP)⁻¹ for one policy, and the error bound of M r for rewards of size 1."""

    key: tuple[object, ...]
    pairs: Indices
    matrix: Floats
    relative_error: float


def solve_policy_equations(chain: StateActionModel, gamma: float) -> Values:
    """Solve v = r + γPv, with no error bound. At gamma=1, a cycle with rewards gets -inf."""
    if gamma < 1:
        return LinearSystem(gamma * chain.transitions).solve_and_refine(chain.rewards)
    is_infinite = np.zeros(chain.n_states, bool)
    if not find_states_that_reach(chain, chain.is_terminating).all():
        # The equations of a recurrent class are singular, so its values are set directly.
        is_recurrent, _ = find_end_components(chain)
        is_infinite = find_states_that_reach(chain, is_recurrent & (chain.rewards != 0))
        chain = chain.select(~(is_recurrent | is_infinite)).add_stop_actions(
            is_recurrent | is_infinite
        )
    chain = chain.eliminate_self_loops()
    return np.where(
        is_infinite, -np.inf, LinearSystem(chain.transitions).solve_and_refine(chain.rewards)
    )


def evaluate_discounted_policy(
    mdp: MDP, policy: PolicyArray, gamma: float, tol: float
) -> Values | None:
    """Return a deterministic policy's values if the residual bound proves them, else None.

    This is faster than solving the policy's Markov chain as an MDP of its own.
    """
    if gamma > MAX_GAMMA or policy.ndim == 2:
        return None
    if (values := get_cached_values(mdp, policy, gamma, tol)) is not None:
        return values
    if mdp.n_states <= INVERSE_MAX_STATES:
        mdp.state_action_model.cache["inverse"] = _invert_equations(mdp, policy, gamma)
        return get_cached_values(mdp, policy, gamma, tol)
    chain = mdp.state_action_model.select(mdp.get_policy_rows(policy))
    # On a small model, extra digits cost almost nothing.
    safety_factor = 4 if mdp.n_states > FULL_PRECISION_MAX_STATES else 100
    residual = tol * (1 - gamma) * get_value_scale(mdp.max_abs_reward) / safety_factor
    values = approximate_values(chain, build_criteria(mdp, gamma, residual))
    backed_up = chain.compute_q_values(values, gamma)
    error = ResidualBound(mdp, gamma).bound_error(values, backed_up, backed_up)
    return values + 0.0 if is_accurate(error, tol, values) else None


def get_cached_values(mdp: MDP, policy: object, gamma: float, tol: float) -> Values | None:
    """Return the values if `policy` is the array that was last evaluated on these dynamics."""
    model = mdp.state_action_model
    if type(policy) is not np.ndarray or (inverse := model.cache.get("inverse")) is None:
        return None
    if (
        inverse.key != _make_key(policy, gamma)
        or not inverse.relative_error * mdp.max_abs_reward <= tol
    ):
        return None
    return inverse.matrix.dot(model.rewards.take(inverse.pairs))


def _make_key(policy: PolicyArray, gamma: float) -> tuple[object, ...]:
    return gamma, policy.dtype, policy.shape, policy.tobytes()


def _invert_equations(mdp: MDP, policy: PolicyArray, gamma: float) -> _CachedInverse:
    """Invert I - γP. The residual of M r is (I - (I - γP) M) r."""
    pairs, identity = mdp.get_policy_rows(policy), np.eye(mdp.n_states)
    equations = identity - gamma * mdp.state_action_model.transitions[pairs].toarray()
    # The transpose needs no pivoting, so small values keep their relative accuracy.
    inverse = np.linalg.inv(equations.T).T + 0.0
    residual, norm = (
        np.abs(x).sum(axis=1).max() for x in (identity - equations @ inverse, inverse)
    )
    residual += 3 * bound_sum_error(mdp.n_states + mdp.max_outcome_count) * norm
    return _CachedInverse(_make_key(policy, gamma), pairs, inverse, float(residual) / (1 - gamma))
