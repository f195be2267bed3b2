"""Step sizes and exploration rates, per episode."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from agents.core.mdp import Floats

type Rate = float | tuple[float, float] | ArrayLike | Callable[[int], float]
type AveragingRate = Rate | Literal["average"]
"""With "average", the step size is 1/n, so that an estimate is the mean of its n returns."""

# The slippery lakes need large rates at first to explore, and small ones later to converge.
ALPHA = (0.5, 0.01)
EPSILON = (1.0, 0.01)

DECAY_FACTOR = 100.0
"""The exponential decay of a pair (first, last): at half time, a tenth of the gap remains."""

RATE_FORMS = (
    "a number from 0 to 1, a pair (first, last) of them, an array with one per episode, or a "
    "function of the episode"
)

PURE_GLOBALS = (math, np, abs, float, int, len, max, min, pow, round, *vars(math).values())
"""What a function may refer to and still be evaluated for all episodes before training."""


@dataclass(frozen=True)
class FunctionSchedule:
    """Calls `function` at the start of each episode, so that it can react to training."""

    name: str
    function: Callable[[int], float]

    def __getitem__(self, episode: int) -> float:
        rate = self.function(episode)
        if isinstance(rate, np.ndarray) and rate.ndim == 0:  # `np.where` returns such arrays.
            rate = rate.item()
        return check_fraction(self.name, rate, RATE_FORMS)


type Schedule = Floats | FunctionSchedule


def read_schedule(name: str, rate: Rate, episode_count: int) -> Schedule:
    """Return the rate in each episode. A pair (first, last) decays exponentially."""
    if callable(rate):
        return FunctionSchedule(name, rate)
    is_sequence = isinstance(rate, tuple | list)
    if is_sequence and len(rate) == 2:  # type: ignore[arg-type]
        first, last = (check_fraction(name, end, RATE_FORMS) for end in rate)  # type: ignore[union-attr]
        remaining = 1 - np.arange(episode_count) / max(episode_count - 1, 1)
        return last + (first - last) * (DECAY_FACTOR**remaining - 1) / (DECAY_FACTOR - 1)
    if is_sequence or getattr(rate, "ndim", 0) > 0:
        return _read_array(name, rate, episode_count)
    return np.full(episode_count, check_fraction(name, rate, RATE_FORMS))


def can_precompute(schedule: Schedule) -> bool:
    return not isinstance(schedule, FunctionSchedule) or _is_pure(schedule.function)


def precompute(schedule: Schedule, episode_count: int) -> Floats:
    """Return the rates of all episodes as an array, which compiled code requires."""
    if isinstance(schedule, FunctionSchedule):
        return np.fromiter(map(schedule.__getitem__, range(episode_count)), float, episode_count)
    return schedule


def _read_array(name: str, rate: object, episode_count: int) -> Floats:
    rates = np.asarray(rate)
    if rates.ndim != 1 or rates.dtype.kind not in "iuf":
        raise ValueError(f"{name} must be {RATE_FORMS}, not {rate!r:.60}")
    if len(rates) != episode_count:
        raise ValueError(
            f"{name} has {len(rates):,} values, but episodes={episode_count}. Pass one value per "
            f"episode, or episodes={len(rates)}."
        )
    for episode in np.flatnonzero(~((rates >= 0) & (rates <= 1)))[:1]:
        check_fraction(f"{name}[{episode}]", rates[episode].item())
    return rates.astype(float)


def _is_pure(value: object, callers: tuple[object, ...] = ()) -> bool:
    """Return whether `value` refers only to numbers and arithmetic, so cannot reach the env."""
    if isinstance(value, list | tuple):
        return all(isinstance(each, Real) for each in value)
    if inspect.isfunction(value) and value not in callers:
        # `getclosurevars` does not list the names that a nested function uses.
        if any(map(inspect.iscode, value.__code__.co_consts)):
            return False
        *scopes, _ = inspect.getclosurevars(value)
        used = [each for scope in (*scopes, value.__kwdefaults__ or {}) for each in scope.values()]
        used += value.__defaults__ or ()
        return all(_is_pure(each, (*callers, value)) for each in used)
    is_listed = any(value is each for each in PURE_GLOBALS)
    return is_listed or isinstance(value, Real | np.ndarray | np.ufunc)


def is_average(alpha: AveragingRate) -> bool:
    return isinstance(alpha, str) and alpha == "average"


def check_fraction(name: str, value: object, expected: str = "a number from 0 to 1") -> float:
    # The check against `Real` takes longer than a short episode, so `float` is tested first.
    if not isinstance(value, (float, Real)) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be {expected}, not {value!r}")
    return float(value)
