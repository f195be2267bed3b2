"""Find out how wrappers remap actions, so that an inner env's masks can be translated."""

from collections.abc import Callable
from typing import Any

import numpy as np

from agents.core.mdp import Mask
from agents.learning.runtime.problem import MAX_ACTIONS
from gridworlds.table.wrappers.layers import Env
from gridworlds.table.wrappers.spaces import (
    count_elements,
    expand_action_mask,
    get_space,
    list_keys,
    to_key,
)

UNKNOWN = -1


class ActionProbe:
    """Records which action an inner layer receives for each action of the learner.

    The mapping is read from real steps: calling a wrapper's `action` could change its state, and
    a wrapper that overrides `step` has no such method. It is taken to be the identity until a
    step contradicts that. If it depends on the state or is random, masks restrict nothing.
    """

    def __init__(self, layer: Env, outer_space: object, action_count: int) -> None:
        self._step: Callable[[Any], Any] = layer.step
        self._space = get_space(layer, "action")
        is_listable = count_elements(self._space) <= MAX_ACTIONS
        keys = list_keys(self._space) if is_listable else range(action_count)
        self._inner_columns = {key: column for column, key in enumerate(keys)}
        self._mapping = np.full(action_count, UNKNOWN)
        self._is_identity = len(keys) == action_count and self._space == outer_space
        self._is_fixed = True
        self._received: int | None = None
        self.last_mask: object = None
        """The `action_mask` in the `info` of the layer's latest step."""

    def step(self, action: Any) -> Any:
        """Call the layer's own `step`, which this method replaces."""
        if self._received is None:
            self._received = self._inner_columns.get(to_key(action), UNKNOWN)
        result = self._step(action)
        self.last_mask = result[-1].get("action_mask") if isinstance(result[-1], dict) else None
        return result

    def record_action(self, column: int) -> bool:
        """Record a finished step of the learner. Return whether earlier translations are stale."""
        received, self._received = self._received, None
        if received is None or not self._is_fixed or received == self._mapping[column]:
            return False
        self._is_fixed = self._mapping[column] == UNKNOWN
        self._mapping[column] = received
        self._is_identity &= received == column
        return not (self._is_fixed and self._is_identity)

    def translate_mask(self, mask: object) -> Mask:
        """Convert the layer's `mask` to one boolean per action of the learner."""
        if not self._is_fixed:
            return np.ones(len(self._mapping), bool)
        allowed = expand_action_mask(self._space, mask, len(self._inner_columns))
        return allowed if self._is_identity else allowed[self._mapping] | (self._mapping == UNKNOWN)
