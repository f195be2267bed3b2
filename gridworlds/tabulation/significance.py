"""Two-sample tests of whether the outcomes of a step have the same distribution."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gridworlds.tabulation.runner import Outcome
from gridworlds.tabulation.transition_log import Row

RETEST_SAMPLES = 200
"""The minimum size of each sample in the test that decides."""
_RETEST_Z_SCORE = 3.0
_DECISION_Z_SCORE = 6.0  # A false alarm has a probability below 1e-7.


def needs_retest(first: Row, second: Row, samples: int) -> bool:
    """Return whether two rows, each from `samples` steps, may have different distributions."""
    entries = [
        {
            (outcome.state, outcome.terminated): (outcome, probability)
            for outcome, probability in row.probabilities.items()
        }
        for row in (first, second)
    ]
    common = entries[0].keys() & entries[1].keys()
    if any(not entries[0][key][0].is_close(entries[1][key][0]) for key in common):
        return True
    counts = (
        [samples * row[key][1] if key in row else 0.0 for row in entries]
        for key in entries[0].keys() | entries[1].keys()
    )
    is_disjoint = not common and len(entries[0]) == len(entries[1]) == 1
    return is_disjoint or any(_compute_z_score(a, b, samples) > _RETEST_Z_SCORE for a, b in counts)


def are_samples_different(
    first: Sequence[Outcome], second: Sequence[Outcome], *, ignore_terminated: bool
) -> bool:
    """Return whether two samples of equal size differ in a frequency or in their mean reward."""
    counts = [
        Counter((outcome.state, outcome.terminated or ignore_terminated) for outcome in sample)
        for sample in (first, second)
    ]
    scores = [
        _compute_z_score(counts[0][key], counts[1][key], len(first))
        for key in counts[0] | counts[1]
    ]
    rewards = np.array([[outcome.reward for outcome in sample] for sample in (first, second)])
    if np.ptp(rewards) > 1e-9 * np.abs(rewards).max():
        centered = rewards - rewards.mean()
        scores.append(abs(centered[0].sum() - centered[1].sum()) / np.linalg.norm(centered))
    return max(scores) > _DECISION_Z_SCORE


def _compute_z_score(first_count: float, second_count: float, samples: int) -> float:
    """Return the statistic of the pooled two-proportion z-test."""
    total = first_count + second_count
    variance = total * (1 - total / (2 * samples))
    return abs(first_count - second_count) / math.sqrt(variance) if variance > 1e-9 else 0.0
