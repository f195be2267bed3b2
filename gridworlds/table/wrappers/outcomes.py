"""Compare what `step` returns with the entries of a table."""

import math
from collections.abc import Iterable

from gridworlds.table.arrays import Table
from gridworlds.table.names import Names

REWARD_TOLERANCE = 1e-6
"""The relative tolerance, which allows for a reward that was rounded to float32."""

type Outcome = tuple[int, float, bool]
"""The index of the next state, the reward, and whether the episode terminates."""


def list_outcomes(table: Table, pair: int) -> dict[Outcome, float]:
    """Return the probability of each possible outcome of `pair`, a state-action index."""
    entries = slice(table.offsets[pair], table.offsets[pair + 1])
    probabilities: dict[Outcome, float] = {}
    columns = (column[entries].tolist() for column in table.columns)
    for probability, next_state, reward, terminated in zip(*columns, strict=True):
        if probability > 0:
            outcome = next_state, reward, terminated
            outcome = match_outcome(outcome, probabilities) or outcome
            probabilities[outcome] = probabilities.get(outcome, 0) + probability
    return probabilities


def match_outcome(outcome: Outcome, candidates: dict[Outcome, float]) -> Outcome | None:
    """Return the candidate that equals `outcome` within `REWARD_TOLERANCE`, or None."""
    if outcome in candidates:
        return outcome
    for candidate in candidates:
        if candidate[::2] == outcome[::2] and math.isclose(
            candidate[1], outcome[1], rel_tol=REWARD_TOLERANCE, abs_tol=1e-12
        ):
            return candidate
    return None


def format_outcomes(outcomes: Iterable[Outcome], states: Names) -> str:
    """Format `outcomes` for an error message."""
    return "; ".join(
        f"(next state {states.format_label(next_state)}, reward {reward:.9g}, {terminated=})"
        for next_state, reward, terminated in outcomes
    )
