"""The finite actions of an env, and its action mask."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from gridworlds.table.types import Action, Env, Info
from gridworlds.table.wrappers.layers import (
    WrapperEffect,
    classify_wrapper,
    get_own_attribute,
    get_package_name,
    list_layers,
)
from gridworlds.table.wrappers.spaces import (
    count_elements,
    expand_action_mask,
    get_space,
    is_continuous,
    list_elements,
    list_keys,
    to_element,
)

MAX_ACTIONS = 100_000
_CLASSIC_CONTROL_NAMES = {
    "gymnasium.AcrobotEnv": ("-1", "0", "1"),
    "gymnasium.CartPoleEnv": ("left", "right"),
    "gymnasium.MountainCarEnv": ("left", "coast", "right"),
}


@dataclass(frozen=True)
class ActionSet:
    """The actions of a table, by index.

    Attributes:
        keys: Each action as `spaces.to_key` gives it. A `range` for a `Discrete` space.
        names: The label of each action.
        space: The action space of the real env.
    """

    keys: Sequence[Hashable]
    names: Sequence[Hashable]
    space: Any

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def table_keys(self) -> range:
        """The numbers of the actions in the table: those of a `Discrete` space, else indices."""
        return self.keys if isinstance(self.keys, range) else range(len(self))

    def build_action(self, index: int) -> Action:
        """Return the argument of the real env's `step` for the action at `index`."""
        key = self.keys[index]
        if type(self.space) is Discrete:
            return key
        if hasattr(self.space, "low"):
            return np.array(key, self.space.dtype).reshape(self.space.shape)
        return to_element(self.space, key)

    def format_action(self, index: int) -> str:
        """Return the action at `index` and its label, for a message."""
        key, name = self.keys[index], self.names[index]
        return f"action {key}" + (f" ({name})" if name != key else "")

    def list_unmasked(self, env: Env, info: Info) -> Sequence[int]:
        """Return the indices that the env's mask allows: all, if it has none or allows none."""
        get_mask = next(
            filter(callable, (get_own_attribute(x, "action_masks") for x in list_layers(env))), None
        )
        mask = get_mask() if get_mask else info.get("action_mask")
        if mask is None:
            return range(len(self))
        return np.flatnonzero(expand_action_mask(self.space, mask, len(self))).tolist() or range(
            len(self)
        )


def read_actions(env: Env) -> ActionSet:
    """Return every action of `env`.

    Raises:
        ValueError: If the action space is not finite, or has more than `MAX_ACTIONS` elements.
    """
    space = get_space(env, "action")
    if is_continuous(space):
        raise ValueError(
            f"The action space {space} is continuous. Use gridworlds.discretize(env) if the state "
            "is continuous too, or else an ActionWrapper with a Discrete action space."
        )
    is_space = hasattr(space, "sample")
    if is_space and count_elements(space) > MAX_ACTIONS:
        raise ValueError(f"The action space {space} must have at most {MAX_ACTIONS:,} elements.")
    keys = list_keys(space) if is_space else list_elements(env, "action")
    return ActionSet(keys, _find_action_names(env, keys) or keys, space)


def _find_action_names(env: Env, keys: Sequence[Hashable]) -> Sequence[Hashable] | None:
    *wrappers, base_env = list_layers(env)
    if any(
        classify_wrapper(wrapper) in (WrapperEffect.ACTIONS, WrapperEffect.ANYTHING)
        for wrapper in wrappers
    ):
        return None
    cls = type(base_env)
    default = _CLASSIC_CONTROL_NAMES.get(f"{get_package_name(cls.__module__)}.{cls.__name__}")
    names, enum = getattr(base_env, "action_names", default), getattr(base_env, "actions", None)
    members = list(enum) if isinstance(enum, type) and issubclass(enum, Enum) else []
    if members and [member.value for member in members[: len(keys)]] == list(keys):  # Minigrid.
        names = [member.name for member in members[: len(keys)]]
    return tuple(names) if isinstance(names, Sequence) and len(set(names)) == len(keys) else None
