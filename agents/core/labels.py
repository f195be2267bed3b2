"""The labels of a result: lookup by state or observation, and conversion to a table."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridworlds.table.keys import make_key
from gridworlds.table.names import Index, Names
from gridworlds.table.state_number import StateNumber
from gridworlds.table.terminals import find_idle_states
from gridworlds.table.variables import read_variables
from gridworlds.table.world import World, find_unused_gaps

type Columns = dict[str, Sequence[Any] | NDArray[Any]]


class ResultLabels:
    """What the rows and the actions of a result's arrays stand for. It holds no table.

    Args:
        states: The keys, labels and variables of the rows.
        actions: The keys and labels of the actions.
    """

    def __init__(self, states: Names, actions: Names) -> None:
        self._states = Names(states.keys, states.labels, states.variables)
        self.actions = Names(actions.keys, actions.labels)
        self.observation_keys = states.observation_keys
        self.notes: tuple[str, ...] = ()
        self.gaps: NDArray[np.intp] = np.empty(0, np.intp)
        """The states that only fill gaps between integer labels. Tables of results omit them."""
        self._observations: _Observations | None = None

    @classmethod
    def from_world(cls, world: World) -> ResultLabels:
        """Return the labels, the notes and the real observations of a model."""
        labels = cls(world.named_states, world.named_actions)
        labels.notes = world.notes
        if world.gap_states and world.table.states[0] != 0:
            labels.gaps = find_unused_gaps(world)
        if world.observer is not None or world.observation_keys is not None:
            labels._observations = _Observations(world)
        return labels

    @cached_property
    def states(self) -> Names:
        """The states, with the variables that their labels have if the model declares none."""
        states = self._states
        return Names(
            states.keys, states.labels, states.variables or read_variables(None, states.labels)
        )

    def find_states(self, state: object) -> list[int]:
        """Return the indices of the states that a key, a label or an observation stands for.

        The output of an observation wrapper takes precedence, since that is what the user's env
        returns. Several states can share an observation.

        Raises:
            ValueError: If `state` stands for no state.
        """
        observations = self._observations
        if isinstance(state, int | np.integer) and observations is not None:
            if not (observations.is_wrapped or isinstance(state, Index | StateNumber)):
                # An observation that hidden states share is also the number of the first of them.
                indices = observations.find_states(state)
                if self.states.find(state) in indices:
                    return indices
            is_observation = observations.wraps_integers and not isinstance(state, Index)
            observations = observations if is_observation else None
        indices = [] if observations is None else observations.find_states(state)
        if indices and observations is not None and observations.is_wrapped:
            return indices
        index = self.states.find(state)
        if index is None and not indices:
            return [self._find_by_variables(state, observations)]
        return indices if index is None else [index, *indices]

    def _find_by_variables(self, state: object, observations: _Observations | None) -> int:
        """Return the index of the state with these variables, or raise a ValueError."""
        variables = self.states.variables
        if variables is not None and variables.binned:
            # The nearest bin centre may not be the cell in which the discretized env puts a point.
            cause = "Pass an observation of the env that discretize returned."
        elif observations is not None and observations.is_wrapped and isinstance(state, np.ndarray):
            cause = observations.error
        else:
            with suppress(ValueError):
                return self.states.index(make_key(state), "state")
            cause = "" if observations is None else observations.error
        raise ValueError(f"{state!r:.200} is not a state of this solution's table. {cause}".strip())

    def find_observed_states(self, observation: object) -> list[int] | None:
        """Return the states in which a tabulated env's real env gives `observation`.

        Returns:
            The state indices, or None if the model has no `observation_keys`.
        """
        observations = self._observations
        return (
            observations.find_states(observation)
            if observations and observations.has_keys
            else None
        )

    def get_action(self, policy: NDArray[np.integer], state: object) -> Hashable:
        """Return the action that `policy` takes in `state`, in the form that `env.step` takes.

        Raises:
            ValueError: If `state` is unknown, or is an observation of states whose actions differ.
        """
        first, *others = self.find_states(state)
        for other in others:
            if policy[other] != policy[first]:
                raise ValueError(
                    f"{state!r:.200} does not determine the action: it is an observation of the "
                    f"states {self.states.format_label(first)} and "
                    f"{self.states.format_label(other)}, whose "
                    f"actions differ. Pass a state's index, as gridworlds.table.Index({first}), "
                    "or an observation of the env that `tabulate` returned, which tracks the state."
                )
        return self.actions.get_key(policy[first])

    def build_columns(
        self,
        policy: NDArray[np.integer] | None,
        per_state: Mapping[str, NDArray[Any]],
        per_action: Mapping[str, NDArray[Any]] | None = None,
    ) -> tuple[Columns, Columns]:
        """Return a result as the index columns and the data columns of a table, without pandas.

        Args:
            policy: S action indices, which become the labels in the column `action`; or None.
            per_state: Columns of shape (S,), such as `{"value": values}`.
            per_action: Arrays of shape (S, A). `{"q": q}` gives the columns `q_left`, `q_right`
                and so on. All arrays may have a leading axis of time steps.

        Returns:
            The index columns (`step` if there is that axis, then `state` or the states' variables)
            and the data columns. All have the same length. The states in `gaps` have no rows.
        """
        data: Columns = {name: np.array(array).ravel() for name, array in per_state.items()}
        labels = self.actions.labels
        if policy is not None:
            data["action"] = [labels[action] for action in policy.ravel().tolist()]
        suffixes = labels if len(set(map(str, labels))) == len(labels) else range(len(labels))
        for name, array in (per_action or {}).items():
            columns = np.array(array).reshape(-1, len(labels)).T
            data.update(zip((f"{name}_{suffix}" for suffix in suffixes), columns, strict=True))

        index: Columns = dict(self._build_state_columns())
        example = policy if policy is not None else next(iter(per_state.values()))
        if example.ndim == 2:
            step_count, state_count = example.shape
            steps = np.arange(step_count).repeat(state_count)
            index = {"step_index" if "step" in index else "step": steps} | {
                name: list(column) * step_count for name, column in index.items()
            }
        if len(self.gaps):
            is_kept = np.ones(example.shape, bool)
            is_kept[..., self.gaps] = False
            index, data = (_select_rows(each, is_kept.ravel()) for each in (index, data))
        return index, data

    def build_frame(
        self,
        policy: NDArray[np.integer] | None,
        per_state: Mapping[str, NDArray[Any]],
        per_action: Mapping[str, NDArray[Any]] | None = None,
    ) -> Any:
        """Return the table of `build_columns` as a `pandas.DataFrame`.

        Raises:
            ImportError: If pandas is not installed.
        """
        try:
            import pandas as pd
        except ImportError:
            raise ImportError("to_frame() needs pandas. Run: pip install pandas") from None

        index, data = self.build_columns(policy, per_state, per_action)
        levels = [pd.Index(list(c), name=name, tupleize_cols=False) for name, c in index.items()]
        return pd.DataFrame(
            data, levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
        )

    def _build_state_columns(self) -> dict[str, list[Hashable]]:
        """Return a column per variable if the states have several, or else the labels."""
        labels, variables = self.states.labels, self.states.variables
        if variables is None or len(variables.names) < 2:
            return {"state": list(labels)}
        positions = variables.get_positions()
        has_variables = np.zeros(len(labels), bool)
        has_variables[np.unique(positions, axis=0, return_index=True)[1]] = True
        has_variables &= positions[:, 0] >= 0
        positions[~has_variables] = -1
        columns = {
            name: [levels[level] if level >= 0 else "" for level in column]
            for name, levels, column in zip(
                variables.names, variables.levels, positions.T.tolist(), strict=True
            )
        }
        # A state without variables of its own, such as "end", has its label in the first column.
        for state in np.flatnonzero(~has_variables).tolist():
            columns[variables.names[0]][state] = labels[state]
        return columns


def _select_rows(columns: Columns, mask: NDArray[np.bool_]) -> Columns:
    return {
        name: column[mask] if isinstance(column, np.ndarray) else [*compress(column, mask)]
        for name, column in columns.items()
    }


class _Observations:
    """The map from the env's real observations to states. It is built on first use."""

    def __init__(self, world: World) -> None:
        self._observer, self._keys = world.observer, world.observation_keys
        self._is_idle = find_idle_states(world.table)
        self.is_wrapped = world.observer is not None
        self.has_keys = world.observation_keys is not None
        space = getattr(world.observer, "space", None)
        self.wraps_integers = self.is_wrapped and getattr(space, "shape", None) == ()
        self.error = ""
        """Why the observations are not known, if they are not."""

    def find_states(self, observation: object) -> list[int]:
        """Return the states that give `observation`. Terminal ones count only if all are."""
        try:
            key = make_key(observation)
        except ValueError:
            return []
        states = self._state_indices.get(key, [])
        return [state for state in states if not self._is_idle[state]] or states[:1]

    @cached_property
    def _state_indices(self) -> dict[Hashable, list[int]]:
        keys = self._keys or ()
        if self._observer is not None:
            observations = map(self._observer.observation, range(len(self._is_idle)))
            try:
                keys = [*map(make_key, observations)]
            except ValueError as error:
                keys, self.error = (), str(error)
        indices: dict[Hashable, list[int]] = {}
        for state, key in enumerate(keys):
            if key is not None:
                indices.setdefault(key, []).append(state)
        return indices

    def __getstate__(self) -> dict[str, object]:
        """Store the map in place of the wrappers, which may not be picklable."""
        state_indices = self._state_indices
        return vars(self) | {"_state_indices": state_indices, "_observer": None, "_keys": None}
