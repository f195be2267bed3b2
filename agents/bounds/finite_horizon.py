"""The error bound of backward induction, from the Bellman residual of every time step.

The residuals come from a backup of all pairs that shares no code with the planner's kernels.
"""

import numpy as np

from agents.bounds.certification import compute_allowed_error, compute_distance, compute_max_norm
from agents.bounds.residual import bound_backup_error
from agents.core.mdp import MDP
from agents.core.rounding import TIE_TOLERANCE, bound_sum_error
from agents.core.threads import map_in_threads
from agents.core.types import Floats, Indices
from agents.jit.arrays import (
    ModelArrays,
    StateRange,
    as_read_only,
    estimate_backup_seconds,
    get_model_arrays,
    partition_states,
)
from agents.jit.compiler import FASTMATH_NO_NAN, Kernel, KernelGroup
from gridworlds.table.progress import track_progress

BATCH_SIZE = 32
"""The number of time steps that the kernel backs up together, with SIMD instructions."""


def compute_effective_horizon(horizon: int, gamma: float) -> float:
    """Bound the sum of gamma**t over the horizon."""
    return horizon if gamma == 1 else min(horizon, 1 / (1 - gamma))


def choose_tie_tolerance(mdp: MDP, horizon: int, gamma: float, tol: float) -> float:
    """Return the relative loss that a tie may cause per step, so that the total is within `tol`."""
    steps = compute_effective_horizon(horizon, gamma)
    allowed = tol / (16 * steps * max(1.0, steps * mdp.max_abs_reward))
    return min(TIE_TOLERANCE, max(allowed, bound_sum_error(mdp.max_outcome_count)))


def certify_finite_horizon(
    mdp: MDP, gamma: float, tol: float, values: Floats, actions: Indices
) -> tuple[float, str | None]:
    """Return an error bound for all steps and states, and the cause if `tol` does not allow it."""
    horizon, residuals = len(actions), _measure_residuals(mdp, gamma, values, actions)
    steps = compute_effective_horizon(horizon, gamma)
    step_error = residuals.max() + 2 * bound_backup_error(mdp, compute_max_norm(values))
    if (error_bound := float(steps * step_error)) <= tol:
        return error_bound, None

    # Each step's tolerance is relative to its own values, and only later steps affect them.
    magnitudes = np.abs(np.nan_to_num(values[::-1], neginf=0))
    max_values = np.maximum.accumulate(magnitudes.max(axis=1))[1:]
    step_errors = np.maximum.accumulate(residuals[::-1]) + 2 * bound_backup_error(mdp, max_values)
    errors = np.minimum(np.arange(1, horizon + 1), steps) * step_errors
    if (errors <= compute_allowed_error(tol, magnitudes[1:].min(axis=1))).all():
        return error_bound, None
    return _certify_per_state(mdp, gamma, tol, values, actions)


def _measure_residuals(mdp: MDP, gamma: float, values: Floats, actions: Indices) -> Floats:
    """Return, per step, how far the best Q value is above the values plus the policy's below."""
    model, horizon = mdp.state_action_model, len(actions)
    residuals, seconds = np.empty(horizon), horizon * estimate_backup_seconds(model)
    if not (_KERNELS.should_compile(seconds) and np.isfinite(values[-1]).all()):
        with _KERNELS.time_fallback():
            for t in track_progress(range(horizon), "error bound", horizon):
                q = model.compute_q_values(values[t + 1], gamma)
                above = compute_distance(model.max_over_actions(q), values[t])
                residuals[t] = (
                    above.max()
                    + compute_distance(q.take(mdp.get_policy_rows(actions[t])), values[t]).max()
                )
        return residuals
    pair_actions = model.original_indices - model.state_indices * mdp.n_actions
    inputs = get_model_arrays(model), as_read_only(model.rewards), pair_actions, gamma
    next_values = np.zeros((model.n_states, BATCH_SIZE))
    for start in track_progress(range(0, horizon, BATCH_SIZE), "error bound", total=0):
        stop = min(start + BATCH_SIZE, horizon)
        next_values[:, : stop - start] = values[start + 1 : stop + 1].T
        batch = next_values, values[start:stop], actions[start:stop]
        results = map_in_threads(_measure_batch.compiled, partition_states(model), *inputs, *batch)
        residuals[start:stop] = np.max(results, axis=0).sum(axis=0)
    return residuals


@Kernel.with_options(fastmath=FASTMATH_NO_NAN)
def _measure_batch(
    arrays: ModelArrays,
    rewards: Floats,
    pair_actions: Indices,
    gamma: float,
    next_values: Floats,
    values: Floats,
    actions: Indices,
    states: StateRange,
) -> Floats:
    """Return two rows with a residual per step: that of the best Q value, and the policy's."""
    state_offsets, pair_offsets, next_states, probabilities, _ = arrays
    step_count, residuals = len(values), np.zeros((2, len(values)))
    total, best, taken = np.empty(BATCH_SIZE), np.empty(BATCH_SIZE), np.empty(BATCH_SIZE)
    policy = np.zeros(BATCH_SIZE, np.intp)
    for state in range(np.uint64(states[0]), np.uint64(states[1])):
        for t in range(step_count):
            best[t], taken[t], policy[t] = -np.inf, -np.inf, actions[t, state]
        for pair in range(state_offsets[state], state_offsets[state + np.uint64(1)]):
            for t in range(step_count):
                total[t] = 0.0
            for entry in range(pair_offsets[pair], pair_offsets[pair + 1]):
                probability, row = probabilities[entry], next_states[entry]
                for t in range(step_count):
                    total[t] += probability * next_values[row, t]
            reward, action = rewards[pair], pair_actions[pair]
            for t in range(step_count):
                q = reward + gamma * total[t]
                best[t], taken[t] = max(best[t], q), q if policy[t] == action else taken[t]
        for t in range(step_count):
            residuals[0, t] = max(residuals[0, t], best[t] - values[t, state])
            residuals[1, t] = max(residuals[1, t], values[t, state] - taken[t])
    return residuals


def _certify_per_state(
    mdp: MDP, gamma: float, tol: float, values: Floats, actions: Indices
) -> tuple[float, str | None]:
    """Propagate the errors backward, so that each state's bound covers only its own future."""
    model, relative_error = (
        mdp.build_model_with_reward_errors(),
        bound_sum_error(mdp.max_outcome_count),
    )
    reward_errors = 2 * (model.reward_errors + relative_error * np.abs(model.rewards))
    error, error_bound, failure = np.zeros(mdp.n_states), 0.0, None
    scale = magnitudes = np.abs(np.nan_to_num(values[-1], neginf=0))
    for t in reversed(range(len(actions))):
        own, q = values[t].take(model.state_indices), model.compute_q_values(values[t + 1], gamma)
        gaps = np.subtract(own, q, out=np.zeros(len(q)), where=own != q)
        q_errors = reward_errors + gamma * model.expectation(
            error + 2 * relative_error * magnitudes
        )
        error = np.maximum(
            model.max_over_actions(q_errors - gaps),
            (q_errors + gaps).take(mdp.get_policy_rows(actions[t])),
        )
        # Where large amounts cancel, the tolerance is relative to them.
        future = np.maximum(model.reward_errors / relative_error, gamma * model.expectation(scale))
        magnitudes = np.abs(np.nan_to_num(values[t], neginf=0))
        scale = np.maximum(magnitudes, model.max_over_actions(future * (gaps <= q_errors)))
        error_bound = float(np.max([error_bound, 2 * error.max()]))
        if (
            failure is None
            and not (is_within := 2 * error <= compute_allowed_error(tol, scale)).all()
        ):
            state = int(is_within.argmin())
            failure = (
                f"the residuals and the rounding over {len(actions) - t:,} steps add up to "
                f"{2 * error[state]:.1e} in state {mdp.named_states.format_label(state)}, which "
                "is more "
                "than tol allows. Use a larger tol or a shorter horizon"
            )
    return error_bound, failure


_KERNELS = KernelGroup(_measure_batch)
