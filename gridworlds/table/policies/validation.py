"""Validation of a policy's arrays. Errors name the state, the action and the cause."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gridworlds.table import SUM_TOLERANCE
from gridworlds.table.policies.policy import Policy
from gridworlds.table.terminals import Mask, find_idle_states
from gridworlds.table.world import World

Q_TABLE_ADVICE = (
    "If these are Q values, pass their greedy policy, such as `q.argmax(axis=1)` for an array"
)


class PolicyValidator:
    """Builds a `Policy` from numeric arrays.

    Args:
        world: The model.
        skip: A mask of shape (S,) of the states whose entries are not read.
        partial: Whether any state may have no action.
    """

    def __init__(self, world: World, skip: Mask | None = None, partial: bool = False) -> None:
        self.table, self.shape = world.table, (world.table.n_states, world.table.n_actions)
        self.states, self.actions = world.named_states, world.named_actions
        self.skip, self.partial = skip, partial

    @cached_property
    def is_skipped(self) -> Mask:
        """A mask of the terminal states and the other states whose entries are not read."""
        return find_idle_states(self.table) | (False if self.skip is None else self.skip)

    def _build_policy(self, choices: NDArray[np.number], timed: bool) -> Policy:
        given = ~self.is_skipped if self.partial or self.skip is not None else None
        return Policy(choices, timed, self.table.n_actions, given)

    def is_timed_actions(self, array: NDArray[np.number]) -> bool:
        """Tell whether `array` can only be T×S actions."""
        return array.shape[1:] == self.shape[:1] and array.shape != self.shape and len(array) > 0

    def read_array(self, array: NDArray[np.number]) -> Policy:
        """Read actions or probabilities, depending on the shape and the dtype of `array`."""
        n_states, n_actions = shape = self.shape
        if array.ndim == 1:
            self.check_length(len(array))
            return self.read_actions(array)
        timed = array.ndim == 2 and array.shape[1] == n_states and len(array) > 0
        if timed and array.shape == shape and array.dtype.kind in "iu":
            rows = array[~self.is_skipped]
            if n_states > 1 and np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all():
                raise ValueError(
                    f"A {n_states}×{n_states} array of zeros and ones could hold probabilities, or "
                    "the actions of each step. Pass probabilities as floats, and steps as a "
                    "Solution or as T×S×A probabilities."
                )
            if n_states > 1 or array.item() == 0:
                return self.read_actions(array)
        if array.shape[-2:] == shape and array.ndim <= 3 and array.size:
            return self.read_probabilities(array)
        if timed:
            return self.read_actions(array)
        raise ValueError(
            f"The policy has shape {array.shape}. Expected {n_states} actions, "
            f"{n_states}×{n_actions} probabilities, or one of these for each step."
        )

    def read_actions(self, array: NDArray[np.number]) -> Policy:
        """Read action indices of shape (S,) or (T, S)."""
        n_states, n_actions = self.shape
        with np.errstate(invalid="ignore"):
            actions = array.astype(np.intp)
        is_in_range = (actions == array) & (actions >= 0) & (actions < n_actions)
        is_valid = is_in_range
        if self.table.pairs is not None or not self.table.available.all():
            is_valid = is_in_range & self.table.is_available(
                np.arange(n_states), np.where(is_in_range, actions, 0)
            )
        if not is_valid.all():
            if location := _find_first(~is_valid & ~self.is_skipped):
                if is_in_range[location]:
                    raise self.build_unavailable_error(location, actions[location])
                cause = (
                    f"takes action {array[location]}, but a NumPy array holds action indices, "
                    f"0…{n_actions - 1}"
                )
                raise self.build_error(location, cause)
            actions = np.where(is_valid, actions, self.table.first_actions)
        return self._build_policy(actions, timed=array.ndim == 2)

    def read_probabilities(self, array: NDArray[np.number]) -> Policy:
        """Read probabilities of shape (S, A) or (T, S, A)."""
        if array.shape[-2:] != self.shape:
            raise ValueError(
                f"The policy has probabilities of shape {array.shape}, but the table has "
                f"{self.table.n_states} states and {self.table.n_actions} actions"
            )
        rows = array.astype(float)
        fallback = self.table.first_actions[self.is_skipped]
        rows[..., self.is_skipped, :] = fallback[:, None] == np.arange(self.table.n_actions)
        if location := _find_first(~(rows >= 0)):
            action = self.actions.format_label(location[-1])
            cause = f"gives action {action} the probability {rows[location]}"
            raise self.build_error(location[:-1], f"{cause}. {Q_TABLE_ADVICE}")
        totals = rows.sum(axis=-1)
        if location := _find_first(abs(totals - 1) > SUM_TOLERANCE):
            cause = f"has probabilities that sum to {totals[location]:.9g}, not 1"
            raise self.build_error(location, f"{cause}. {Q_TABLE_ADVICE}")
        if location := _find_first((rows > 0) & ~self.table.available & ~self.is_skipped[:, None]):
            raise self.build_unavailable_error(location[:-1], location[-1])
        rows /= totals[..., None]
        return self._build_policy(rows, timed=array.ndim == 3)

    def check_length(self, length: int) -> None:
        """Raise `ValueError` unless `length` is the number of states."""
        if length != self.table.n_states:
            raise ValueError(
                f"The policy has length {length}, but the table has {self.table.n_states} states"
            )

    def build_unavailable_error(self, location: tuple[int, ...], action: int) -> ValueError:
        """Return the error for an unavailable `action` at `location`: ([step,] state)."""
        available = self.table.is_available(location[-1], np.arange(self.table.n_actions))
        available_text = ", ".join(
            map(self.actions.format_label, np.flatnonzero(available).tolist())
        )
        return self.build_error(
            location,
            f"takes action {self.actions.format_label(action)}, which is unavailable there. "
            f"Mask its choice to the available actions: {available_text}",
        )

    def build_error(self, location: int | tuple[int, ...] | None, cause: str) -> ValueError:
        """Return the error that the policy `cause` at `location`: a state, or ([step,] state)."""
        if location is None:
            return ValueError(f"The policy {cause}.")
        *step, state = (location,) if isinstance(location, int) else location
        step_text = f" at step {step[0]}" if step else ""
        return ValueError(
            f"In state {self.states.format_label(state)}{step_text}, the policy {cause}."
        )


def _find_first(mask: Mask) -> tuple[int, ...]:
    """Return the index of the first true element, or () if there is none."""
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape))) if mask.any() else ()
