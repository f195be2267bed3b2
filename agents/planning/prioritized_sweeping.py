"""Prioritized sweeping (Moore and Atkeson; Sutton and Barto, section 8.4).

Back up the state with the largest Bellman residual, and raise the priorities of its predecessors.
"""

import heapq

from numpy.typing import ArrayLike

from agents.bounds.certification import compute_distance
from agents.core.mdp import Model
from agents.core.solution import Solution
from agents.core.types import Floats, Values
from agents.graph.traversal import Predecessors, find_predecessors
from agents.jit.arrays import ModelArrays, as_read_only, compute_best_q_value, get_model_arrays
from agents.jit.compiler import Kernel
from agents.planning.support.lifecycle import finish_planning, start_planning


def prioritized_sweeping(
    env: Model,
    gamma: float | None = None,
    tol: float = 1e-8,
    *,
    max_iter: int | None = None,
    history: bool = False,
    finish: bool = True,
    initial_values: ArrayLike | None = None,
) -> Solution:
    """Back up the states in order of their Bellman residuals.

    One iteration is S backups, so that it compares with one sweep of value iteration.

    Args:
        env: An env, a table or an `MDP`, with S states and A actions.
        gamma: The discount, from 0 to 1. The default is the env's own `gamma`; else 0.99 for an
            env, and 1 for a table or arrays.
        tol: The maximum error of each value, relative to max(1, |value|).
        max_iter: Stop after this many iterations, and return the last iterate even if it has not
            converged. The default is no limit.
        history: Whether to keep every iteration in `Solution.history`.
        finish: If the algorithm cannot reach `tol`, True lets `solve` finish, and False raises.
        initial_values: The values to start from, of shape (S,). The default is zeros.

    Returns:
        The optimal values and policy, each of shape (S,), and their error bound.

    Raises:
        ValueError: If the model or an argument is invalid.
        UnboundedError: If `gamma` is 1 and a cycle has a positive total reward.
        ConvergenceError: If the values cannot be proven accurate to `tol`.

    Example:
        >>> import gymnasium as gym, agents
        >>> solution = agents.prioritized_sweeping(gym.make("FrozenLake-v1"), gamma=0.99)
        >>> print(solution.values[0].round(6), solution(0))
        0.542026 0
    """
    bellman, recorder, stopping = start_planning(
        "prioritized_sweeping", env, gamma, tol, max_iter, history
    )
    model, values = bellman.model, recorder.start_from(initial_values)
    inputs = (
        get_model_arrays(model),
        as_read_only(model.rewards),
        bellman.gamma,
        find_predecessors(model),
    )
    backed_up = bellman.max_over_actions(bellman.compute_q_values(values))
    for _ in recorder:
        values = values.copy()
        _back_up_by_priority(*inputs, values, compute_distance(values, backed_up))
        recorder.record(values)
        backed_up = bellman.max_over_actions(bellman.compute_q_values(values))
        if stopping.should_stop(values, backed_up):
            break
    return finish_planning(recorder, stopping, finish)


@Kernel
def _back_up_by_priority(
    model: ModelArrays,
    rewards: Floats,
    gamma: float,
    predecessors: Predecessors,
    values: Values,
    priorities: Values,
) -> None:
    offsets, sources, probabilities = predecessors
    queue = [(-priorities[state], state) for state in range(len(values))]
    heapq.heapify(queue)
    backup_count = 0
    while queue and backup_count < len(values):
        key, state = heapq.heappop(queue)
        if -key != priorities[state] or key == 0:
            continue  # The entry is stale, or the state has no residual.
        previous, values[state] = (
            values[state],
            compute_best_q_value(model, rewards, gamma, values, state),
        )
        priorities[state], backup_count = 0.0, backup_count + 1
        if values[state] != previous:
            for edge in range(offsets[state], offsets[state + 1]):
                priorities[sources[edge]] += probabilities[edge] * abs(values[state] - previous)
                heapq.heappush(queue, (-priorities[sources[edge]], sources[edge]))
