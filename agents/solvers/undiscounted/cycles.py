"""Classify a model's cycles by their total reward: positive, zero or negative."""

import numpy as np

from agents.core.errors import UnboundedError
from agents.core.rounding import MAX_REWARD, RESOLUTION
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats, Indices, Mask
from agents.graph.end_components import find_end_components
from agents.solvers.exact.lookahead import PositiveCycleError, evaluate_policy, optimize_policy
from agents.solvers.tie_breaking import complete_policy
from gridworlds.table.names import Names

MAX_RELATIVE_ERROR = 1e-11
"""A cycle that loses more than this fraction of its rewards never counts as a zero cycle."""


def compute_cycle_potential(model: StateActionModel, names: Names) -> tuple[Floats, Mask]:
    """Return a potential under which no pair on a cycle gains, and the pairs that then lose.

    A cycle's total reward is the sum of its advantages under any potential. Under this one, a
    cycle therefore sums to zero if it has no losing pair. The potential is the optimal value of
    the cycles' pairs when every state may also stop, which is finite unless a cycle is positive.
    """
    potential = np.zeros(model.n_states)
    if not (model.rewards[~model.is_terminating] > 0).any():
        return potential, model.rewards < 0
    is_cyclic, _ = find_end_components(model)
    if not (model.rewards[is_cyclic] > 0).any():
        return potential, model.rewards < 0

    check_no_nonnegative_cycle_gains(model, names)
    stopping = (
        model.reset_indices().select(is_cyclic).add_stop_actions(np.ones(model.n_states, bool))
    )
    # With the error bounds subtracted, a cycle that is positive only by rounding is negative.
    pessimistic = stopping.with_rewards(stopping.rewards - stopping.reward_errors)
    try:
        policy, lower = optimize_policy(pessimistic, stopping.state_offsets[1:] - 1, min_gain=0)
    except PositiveCycleError as error:
        is_recurrent, _ = find_end_components(stopping.select(error.policy))
        raise _build_unbounded_error(names.format_label(int(is_recurrent.argmax()))) from None
    potential = evaluate_policy(stopping, policy, stopping.rewards)
    # One step of iterative refinement recovers the digits that long paths lose.
    potential += evaluate_policy(stopping, policy, stopping.subtract_potential(potential).rewards)

    shaped = model.subtract_potential(potential)
    magnitude = (
        np.abs(model.rewards) + potential[model.state_indices] + model.expectation(potential)
    )
    tolerance = shaped.reward_errors + RESOLUTION * magnitude + 4 * np.abs(potential - lower).max()
    return potential, shaped.rewards < -np.minimum(tolerance, MAX_RELATIVE_ERROR * magnitude)


def check_no_nonnegative_cycle_gains(model: StateActionModel, names: Names) -> None:
    """Raise if a cycle has a positive reward and no negative one. This needs only the graph."""
    is_gaining = find_end_components(model, model.rewards >= 0)[0] & (model.rewards > 0)
    if is_gaining.any():
        raise _build_unbounded_error(names.format_label(model.state_indices[is_gaining.argmax()]))


def bound_potential_error(
    original: StateActionModel,
    model: StateActionModel,
    inner: Mask,
    labels: Indices,
    potential: Floats,
) -> float:
    """Bound the distance of `potential` from one under which `inner` has zero advantages.

    On the way to one reference state per component, they diverge by at most the largest advantage
    per step. `model` is `original` without self-loops.
    """
    shaped = model.subtract_potential(potential)
    max_advantage = (np.abs(shaped.rewards) + shaped.reward_errors)[inner].max()
    is_transient = model.find_states_with(inner)
    members = np.flatnonzero(is_transient)
    members = members[np.argsort(potential[members])]
    is_transient[members[np.unique(labels[members], return_index=True)[1]]] = False
    policy = complete_policy(original, inner, np.where(is_transient, -1, model.state_offsets[:-1]))
    chain = model.select(policy[is_transient]).add_stop_actions(~is_transient)
    steps = evaluate_policy(chain, np.arange(len(chain)), np.ones(len(chain)))
    # If each step reduces `steps` by at least 1/2, the true lengths are at most 2 × `steps`.
    is_bound = (
        steps.min() > 0 and (steps * (1 - RESOLUTION) - chain.expectation(steps)).min() >= 0.5
    )
    return float(2 * max_advantage * steps.max()) if is_bound else MAX_REWARD


def _build_unbounded_error(state: str) -> UnboundedError:
    return UnboundedError(
        f"state {state} is on a cycle with a positive total reward, so at gamma=1 its value is "
        "infinite: use a discount (gamma < 1) or a horizon, or compute its reward per step "
        "with agents.average_reward"
    )
