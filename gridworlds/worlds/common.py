"""Functions that several families of worlds share."""

from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np

from gridworlds.table.options import make_option_error

# With this many levels, the expected maximum of ten draws is within 1% of a normal distribution's.
NORMAL_LEVELS = 64


def discretize_normal(mean: float, std: float) -> list[float]:
    """Return equally likely rewards that approximate a normal distribution.

    They are the quantiles at the midpoints of equal intervals, scaled to exactly this `std`.
    """
    if std == 0:
        return [mean]
    midpoints = (np.arange(NORMAL_LEVELS) + 0.5) / NORMAL_LEVELS
    quantiles = np.array([NormalDist().inv_cdf(midpoint) for midpoint in midpoints])
    return (mean + std * quantiles / quantiles.std()).tolist()


def read_number_list(
    name: str, values: Sequence[float], check: Callable[[str, float], float]
) -> list[float]:
    """Return the option `name` as a non-empty list of numbers, each validated by `check`."""
    is_vector = isinstance(values, np.ndarray) and values.ndim == 1
    if not (is_vector or isinstance(values, list | tuple | range)) or not len(values):
        raise make_option_error(name, "a list of numbers", values)
    return [check(f"Each of {name}", value) for value in values]
