"""A bound on the episode length at gamma=1, for the residual bound, by Foster's criterion.

Suppose that N ≥ 1 + P N for every *competing* pair: one whose Q value is within a gap of the best.
Every policy of those pairs is then proper, and takes at most N steps. With the residual ρ, the
values v ± ρN satisfy the inequalities of `agents.bounds` for those pairs. The other pairs satisfy
them too if ρN never exceeds the gap.
"""

import math

import numpy as np

from agents.core.rounding import bound_sum_error
from agents.core.state_action_model import StateActionModel
from agents.core.types import Mask, Values


def verify_episode_lengths(
    model: StateActionModel, is_competing: Mask, lengths: Values, residual: float, gap: float
) -> Values | float:
    """Return the error bound ρN if N = `lengths` satisfies the conditions, else inf."""
    if not (lengths.min() >= 1 and residual * lengths.max() <= gap):
        return math.inf
    limits = lengths * (1 - 4 * bound_sum_error(model.max_successor_count)) - 1
    is_violated = model.expectation(lengths) > limits.take(model.state_indices)
    return math.inf if np.any(is_violated & is_competing) else residual * lengths
