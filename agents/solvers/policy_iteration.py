"""Policy iteration (Howard, 1960), with the policy evaluation as an argument."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.core.state_action_model import StateActionModel
from agents.core.types import Indices
from gridworlds.table.progress import track_progress


class Evaluation(NamedTuple):
    """What an evaluator returns for one policy.

    Attributes:
        q: A Q value or an advantage for each pair, of any number type.
        min_gain: A state switches to a pair only if that gains more than this.
        is_exact: False if evaluating the same policy again would change `q`.
    """

    q: NDArray[Any]
    min_gain: Any = 0
    is_exact: bool = True


type Evaluator = Callable[[Indices], Evaluation | None]
"""Evaluates a policy and stores its values. It returns None to stop the iteration."""


def run_policy_iteration(
    model: StateActionModel, policy: Indices, evaluate: Evaluator, max_iterations: int
) -> tuple[Indices, bool]:
    """Alternate evaluation and improvement. Return the last policy, and whether it is stable."""
    for _ in track_progress(range(max_iterations), "policy iteration", total=0):
        if (evaluation := evaluate(policy)) is None:
            break
        q, min_gain, is_exact = evaluation
        improvable = np.flatnonzero(model.max_over_actions(q) > q.take(policy) + min_gain)
        if len(improvable):
            policy = policy.copy()
            policy[improvable] = model.find_best_pairs(q, improvable)
        elif is_exact:
            return policy, True
    return policy, False
