"""The representation that every form of policy is converted to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.table.types import Observation

type PolicyLike = ArrayLike | Sequence[object] | Mapping[Any, object] | PolicyFunction | Policy
type PolicyFunction = Callable[[Observation], object]
"""A policy as a function. It returns an action, or the probability of each action."""


@dataclass(frozen=True, eq=False)
class Policy:
    """A validated policy. It takes only available actions, and action 0 where there is none.

    Attributes:
        choices: S action indices or S×A probabilities, with a leading time axis if `timed`.
        timed: Whether the policy depends on the time step.
        n_actions: The number of actions.
        given: A mask of the states that were read, if states could be skipped. The other states
            have an arbitrary action.
    """

    choices: NDArray[Any]
    is_time_dependent: bool
    n_actions: int
    is_specified: NDArray[np.bool_] | None = None

    def __post_init__(self) -> None:
        self.choices.flags.writeable = False

    @property
    def step_count(self) -> int | None:
        """The number of steps that a time-dependent policy covers."""
        return len(self.choices) if self.is_time_dependent else None

    def get_choices(self, step: int = 0) -> NDArray[Any]:
        """Return the actions after `step` steps, or the probabilities of a stochastic policy."""
        if not self.is_time_dependent:
            return self.choices
        if not 0 <= step < len(self.choices):
            raise ValueError(
                f"The policy covers {self.step_count} steps, and step {step + 1} is needed"
            )
        return self.choices[step]

    def get_actions(self, step: int = 0) -> NDArray[np.intp] | None:
        """Return each state's action index, or None if the policy is stochastic."""
        choices = self.get_choices(step)
        return choices if choices.ndim == 1 else None

    def get_probabilities(self, step: int = 0) -> NDArray[np.float64]:
        """Return the probability of each action, with shape (S, A)."""
        choices = self.get_choices(step)
        if choices.ndim == 2:
            return choices
        return (choices[:, None] == np.arange(self.n_actions)).astype(float)


def check_horizon_covered(steps: int | None, horizon: float) -> None:
    """Raise `ValueError` if a time-dependent policy has fewer `steps` than `horizon`."""
    if steps is not None and steps < horizon:
        raise ValueError(
            f"The policy covers {steps} steps, but the horizon is {horizon}. "
            f"Pass horizon={steps}, or plan for longer."
        )
