"""The actions that a learner may take: those that the model offers and the env's masks allow."""

from collections.abc import Callable
from contextlib import ExitStack
from itertools import pairwise

import numpy as np

from agents.core.mdp import Mask
from agents.learning.runtime.action_probe import ActionProbe
from agents.learning.runtime.arrays import StateArrays
from agents.learning.runtime.problem import Problem
from agents.learning.runtime.table_source import TAXI, get_class_name
from gridworlds.table.types import Info
from gridworlds.table.wrappers.layers import (
    Env,
    WrapperEffect,
    classify_wrapper,
    get_model_layer,
    get_own_attribute,
    list_layers,
    split_layers,
)
from gridworlds.table.wrappers.spaces import expand_action_mask, get_space
from gridworlds.table.wrappers.stepping import override_methods


class Masks:
    """The latest action mask of every state. Use it as a context manager while stepping the env.

    Attributes:
        allowed: S×A booleans.
        actions: S×A. Row `s` begins with the `counts[s]` allowed actions.
        counts: The number of allowed actions in each state.
    """

    def __init__(self, env: Env, problem: Problem, arrays: StateArrays) -> None:
        self._space, self._action_count = get_space(env, "action"), len(problem.actions)
        layers = list_layers(env)
        self._get_mask, depth = _find_mask_method(layers)
        if problem.mdp is not None:  # The model describes every layer from its owner inwards.
            depth = min(depth, len(split_layers(env)[0]))
        self._remapped_layers = [
            inner
            for wrapper, inner in pairwise(layers[: depth + 1])
            if classify_wrapper(wrapper) in (WrapperEffect.ACTIONS, WrapperEffect.ANYTHING)
        ]
        self._probes: list[ActionProbe] = []
        self._patches = ExitStack()
        self._mask_bytes: dict[int, bytes | None] = {}
        # A model already lists the available actions in terms of the outermost wrapper.
        self._ignores_masks = bool(problem.mdp and self._remapped_layers)

        if problem.is_open:
            allowed = np.ones((arrays.capacity, self._action_count), bool)
        elif (
            problem.mdp and not self._ignores_masks and get_class_name(get_model_layer(env)) == TAXI
        ):
            masks = map(get_model_layer(env).action_mask, range(problem.mdp.n_states))
            allowed = problem.get_available(np.array([*masks], bool))
        else:
            allowed = problem.get_available()
        self.allowed = arrays.register(allowed, True)
        order = np.argsort(~allowed, axis=1, kind="stable")
        self.actions = arrays.register(order, np.arange(self._action_count))
        self.counts = arrays.register(allowed.sum(axis=1, dtype=np.intp), self._action_count)

    def __enter__(self) -> Masks:
        return self

    def __exit__(self, *_: object) -> None:
        self._patches.close()

    def update(self, state: int, info: Info, action: int | None) -> None:
        """Read the mask of `state`, which `action` led to. After a reset, `action` is None."""
        mask = self._get_mask() if self._get_mask else info.get("action_mask")
        if self._probes and action is not None:
            self._update_probes(action, mask)
        if mask is None or self._ignores_masks:
            return
        if self._remapped_layers:
            self._install_probes()
        mask_bytes = mask.tobytes() if isinstance(mask, np.ndarray) else None
        if mask_bytes and mask_bytes == self._mask_bytes.get(state):
            return
        self._mask_bytes[state] = mask_bytes
        if self._probes:
            self._set_row(state, self._probes[-1].translate_mask(mask))
        else:
            self._set_row(state, expand_action_mask(self._space, mask, self._action_count))

    def _set_row(self, state: int, allowed: Mask) -> None:
        if count := np.count_nonzero(allowed):
            self.allowed[state], self.counts[state] = allowed, count
            self.actions[state] = np.argsort(~allowed, kind="stable")

    def _install_probes(self) -> None:
        """Observe the layer under each wrapper that may remap actions, outermost first."""
        while self._remapped_layers:
            layer = self._remapped_layers.pop(0)
            self._probes.append(probe := ActionProbe(layer, self._space, self._action_count))
            self._patches.enter_context(override_methods(layer, step=probe.step))

    def _update_probes(self, action: int, mask: object) -> None:
        """Make the last probe that of the layer which produced `mask`, and drop stale rows."""
        is_stale = [probe.record_action(action) for probe in self._probes][-1]
        while (
            self._probes and not self._get_mask and not _is_same(self._probes[-1].last_mask, mask)
        ):
            self._probes.pop()
            is_stale = True
        if is_stale:
            for state in self._mask_bytes:
                self._set_row(state, np.ones(self._action_count, bool))
            self._mask_bytes.clear()


def _is_same(mask: object, other: object) -> bool:
    return mask is other or repr(mask) == repr(other)


def _find_mask_method(layers: list[Env]) -> tuple[Callable[[], object] | None, int]:
    """Return the outermost `action_masks` and its layer's depth, else None and the last depth.

    `TableEnv.action_masks` is skipped, because `info` holds the same mask.
    """
    for depth, layer in enumerate(layers):
        method = get_own_attribute(layer, "action_masks")
        if callable(method) and getattr(method, "__qualname__", "") != "TableEnv.action_masks":
            return method, depth
    return None, len(layers) - 1
