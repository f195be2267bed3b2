"""Normalize the rewards, so that the optimal policy does not depend on their origin and unit."""

import math
from dataclasses import replace
from typing import NamedTuple

from agents.core.mdp import MDP
from agents.core.rounding import EPSILON
from agents.solvers.average_reward.gain import Gain

MIN_MAGNITUDE = 1 / 16
"""Smaller rewards are scaled up, because the tolerances are absolute for values below 1."""


class NormalizedModel(NamedTuple):
    """A model with the rewards `(original - offset) / scale`, where `scale` is a power of 2."""

    mdp: MDP
    offset: float = 0.0
    scale: float = 1.0

    def restore_gain(self, gain: Gain) -> Gain:
        """Return the gain in the original unit, with the rounding errors of both conversions."""
        values = gain.values * self.scale + self.offset
        rounding_error = 2 * EPSILON * abs(self.offset)
        return Gain(values, gain.error_bound * self.scale + rounding_error, gain.policy)


def normalize_rewards(mdp: MDP) -> NormalizedModel:
    """Remove an offset that dominates the rewards, and scale tiny rewards up. Both are exact."""
    table = mdp.table
    if not len(table.reward):
        return NormalizedModel(mdp)
    lowest, highest, offset = float(table.reward.min()), float(table.reward.max()), 0.0
    nearest = min(lowest, highest, key=abs)
    # A terminated episode earns 0, whatever the offset. Sterbenz's lemma makes the rest exact.
    if 0 < highest - lowest <= abs(nearest) and not mdp.state_action_model.can_terminate:
        offset = nearest
    magnitude = max(abs(lowest - offset), abs(highest - offset))
    scale = math.ldexp(1, math.frexp(magnitude)[1]) if 0 < magnitude < MIN_MAGNITUDE else 1.0
    if not offset and scale == 1:
        return NormalizedModel(mdp)
    normalized = replace(mdp, table=table.with_reward((table.reward - offset) / scale))
    return NormalizedModel(normalized, offset, scale)
