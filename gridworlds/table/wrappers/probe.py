"""A copy of an env that can be stepped, put in any state and enumerated, with no side effects."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TypeGuard

import numpy as np

from gridworlds.table.probing.draws import (
    DrawError,
    create_stand_in,
    enumerate_draws,
    intercept_draws,
    is_random_source,
    isolate_global_generators,
)
from gridworlds.table.probing.env_copy import EXTERNAL, EnvCopy
from gridworlds.table.probing.nodes import RestoreError
from gridworlds.table.probing.snapshots import ConstantChangedError, SnapshotStore, Variable
from gridworlds.table.types import Env
from gridworlds.table.wrappers.layers import get_model_layer, get_own_attribute
from gridworlds.table.wrappers.stepping import STATE_ATTRIBUTES, set_state

COUNTER_OFFSET = 10**9
"""Added to each counter, to show what the env does at the end of a long training run."""
MAX_PATHS = 5_000
"""The maximum number of sequences of draws in one `step` or `reset`."""


class Probe:
    """A copy of `env`, to be run only inside `activate`.

    Attributes:
        env: The copy.
        model_layer: The layer of the copy that has the table.
    """

    def __init__(self, env: Env) -> None:
        self._copy = EnvCopy(env)
        self.env: Env = self._copy.env
        self.model_layer: Env = get_model_layer(self.env)

    @contextmanager
    def activate(self, seed: int | None = 0) -> Iterator[None]:
        """Isolate files, external variables and the global generators, which start from `seed`."""
        with self._copy.activate(), intercept_draws(), isolate_global_generators(seed):
            self.replace_generators()
            yield

    def replace_generators(self) -> None:
        """Make the copy's draws enumerable. A seeded `reset` undoes this for `np_random`."""
        self._copy.replace_generators(
            lambda source: create_stand_in(source) if is_random_source(source) else source,
            skipped={id(get_own_attribute(self.model_layer, "P"))},
        )

    def get_state(self) -> object:
        """Return the `s` or `state` attribute of the model layer, or None if it has neither."""
        attributes = getattr(self.model_layer, "__dict__", {})
        return next((attributes[name] for name in STATE_ATTRIBUTES if name in attributes), None)

    def set_state(self, state: object) -> bool:
        """Assign the attribute that `get_state` reads, and return whether it exists."""
        return set_state(self.model_layer, state)

    def read_numbers(self) -> dict[Variable, float]:
        """Return every numeric attribute and external variable, except the state."""
        return {
            variable: value
            for variable, value in self._copy.list_variables()
            if variable[1] not in STATE_ATTRIBUTES and _is_number(value)
        }

    @contextmanager
    def advance_counters(self, earlier_numbers: dict[Variable, float]) -> Iterator[None]:
        """Move each number that differs from `earlier_numbers` much further in that direction."""
        counters = {}
        for variable, value in self.read_numbers().items():
            earlier = earlier_numbers.get(variable, self._get_class_attribute(variable))
            if _is_number(earlier) and value != earlier:
                counters[variable] = value
                offset = COUNTER_OFFSET if value > earlier else -COUNTER_OFFSET
                self._assign(variable, np.asarray(value).item() + offset)
        try:
            yield
        finally:
            for variable, value in counters.items():
                self._assign(variable, value)

    def _get_class_attribute(self, variable: Variable) -> float:
        depth, name = variable
        return (
            np.nan if depth == EXTERNAL else getattr(type(self._copy.layers[depth]), name, np.nan)
        )

    def _assign(self, variable: Variable, value: object) -> None:
        depth, name = variable
        if depth == EXTERNAL:
            self._copy.external[name].set_value(value)
        else:
            self._copy.layers[depth].__dict__[name] = value

    def enumerate_results[T: Hashable](self, function: Callable[[], T]) -> dict[T, float] | None:
        """Return the exact distribution of `function()`, and leave the copy in its present state.

        Returns:
            The probability of each result. None if the draws cannot be enumerated, or the copy
            cannot be restored between calls.
        """

        def call_from_snapshot() -> T:
            self._snapshots.restore_snapshot(snapshot)
            return function()

        try:
            snapshot = self._snapshots.save_snapshot()
            try:
                outcomes = enumerate_draws(call_from_snapshot, max_paths=MAX_PATHS).outcomes
            finally:
                self._snapshots.restore_snapshot(snapshot)
        except DrawError, RestoreError:
            return None
        distribution: dict[T, float] = defaultdict(float)
        for probability, result in outcomes:
            distribution[result] += probability
        return dict(distribution)

    def has_exact_snapshots(self) -> bool:
        """Return False if a variable has changed that `enumerate_results` cannot restore."""
        try:
            self._snapshots.verify_constants()
        except ConstantChangedError, RestoreError:
            return False
        return True

    @cached_property
    def _snapshots(self) -> SnapshotStore:
        return self._copy.create_snapshot_store()


def _is_number(value: object) -> TypeGuard[float]:
    is_real = issubclass(type(value), int | float | np.integer | np.floating)
    return is_real and type(value) is not bool and value == value
