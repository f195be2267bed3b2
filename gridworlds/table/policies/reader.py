"""Convert lists, dicts, pandas objects, functions and results to a `Policy`."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridworlds.table.names import Index, Names, align_pandas, is_pandas
from gridworlds.table.policies.choices import ChoiceParser
from gridworlds.table.policies.functions import read_batched_function, read_function
from gridworlds.table.policies.observations import Result, get_observation_function, is_result
from gridworlds.table.policies.policy import Policy, PolicyLike
from gridworlds.table.world import World


def read_policy(
    policy: PolicyLike,
    world: World,
    skip: NDArray[np.bool_] | None = None,
    partial: bool = False,
    batched: bool = False,
) -> Policy:
    """Convert a policy in any form to validated arrays.

    Args:
        policy: An array, list, dict, pandas object, function or result. NumPy arrays of numbers
            hold action indices, as `Solution.policy` does. All other forms use keys or labels.
        world: The model.
        skip: A mask of shape (S,) of the states whose entries are not read.
        partial: Whether any state may have no action.
        batched: Whether the function `policy` takes stacked observations.

    Returns:
        The policy. The random draws of a function become probabilities.

    Raises:
        ValueError: If `policy` does not fit the model. The message names the state and the cause.

    Example:
        >>> from gridworlds.table.policies import read_policy
        >>> from gridworlds.table.wrappers import read_partial_model
        >>> table = {"a": {"stay": [(1, "a", 1, False)], "go": [(1, "a", 2, True)]}}
        >>> world = read_partial_model(table)
        >>> read_policy({"a": "go"}, world).get_probabilities()
        array([[0., 1.]])
    """
    if isinstance(policy, Policy):
        return policy
    reader = _TableReader(world, skip, partial)
    if batched and callable(policy) and not is_result(policy):
        return read_batched_function(policy, world, reader)
    if (function := get_observation_function(policy, world)) is not None:
        return read_function(function, world, reader)
    return reader.read_table(policy)


class _TableReader(ChoiceParser):
    """Reads the forms that have one entry per state."""

    def read_table(self, policy: Any) -> Policy:
        if is_pandas(policy):
            return self._read_pandas(policy)
        if is_result(policy):
            return self._read_result(policy)
        if isinstance(policy, Mapping):
            return self._read_dict(policy)
        if isinstance(policy, list | tuple) and self._is_list_of_choices(policy):
            self.check_length(len(policy))
            return self.read_entries(policy)
        if not isinstance(policy, Sequence) and not hasattr(policy, "__array__"):
            raise ValueError(
                "A policy is an array of actions or of probabilities, a dict, a function of the "
                f"state or a Solution, not {type(policy).__name__}"
            )
        array = np.asarray(policy)
        if isinstance(policy, range) or (array.ndim == 1 and array.dtype.kind not in "biuf"):
            return self.read_table(array.tolist())
        if array.dtype.kind not in "biuf":
            raise ValueError(
                f"A policy must be a flat list of actions or numbers, not {policy!r:.60}"
            )
        if isinstance(policy, list | tuple) and self.is_timed_actions(array):
            return self._read_timed_labels(policy)
        return self.read_array(array)

    def _is_list_of_choices(self, policy: Sequence[object]) -> bool:
        """Return False for the rows of a two-dimensional array."""
        rows = [
            row for row in policy if isinstance(row, list | tuple | np.ndarray) and np.ndim(row)
        ]
        if len(rows) < len(policy) or len(set(map(len, rows))) != 1:
            return True
        return any(isinstance(row, tuple) and self.actions.find(row) is not None for row in policy)

    def _read_timed_labels(self, rows: Sequence[Any]) -> Policy:
        """Read a list with one policy per step. A list holds keys, and an array holds indices."""
        if self.actions.keys == range(len(self.actions)) and not self.actions.is_sparse:
            return self.read_actions(np.asarray(rows))
        return self.read_actions(np.array([self.read_table(row).choices for row in rows]))

    def _read_pandas(self, policy: Any) -> Policy:
        partial = self.partial or self.skip is not None
        if policy.ndim == 1:
            entries = align_pandas(policy, "policy", self.states, fill_value=None, partial=partial)
            # pandas represents a missing entry as NaN, which differs from itself.
            return self.read_entries(
                [
                    None if type(each) is float and each != each else each
                    for each in entries.tolist()
                ]
            )
        if "action" in policy.columns and self.actions.find("action") is None:
            return self._read_pandas(policy["action"])
        # A missing column has probability 0, and a missing row fails the check of its sum.
        rows = align_pandas(policy.fillna(0.0), "policy", self.states, self.actions, partial=True)
        if self.partial:
            self.is_skipped |= ~rows.any(axis=1)
        return self.read_probabilities(rows)

    def _read_result(self, result: Result) -> Policy:
        """Match a result to the model by its labels, since it may come from another table."""
        choices = result.policy
        is_stochastic = choices.dtype.kind == "f" and choices.ndim > 1
        axis = -2 if is_stochastic else -1
        observations = getattr(result, "observations", None)
        if observations is not None and self.states.observation_keys is not None:
            choices = choices.take(self._find_observation_rows(observations), axis)
        elif (states := _match_result_labels(self.states, result, "state_names", "states")) is None:
            self.check_length(choices.shape[axis])
        else:
            rows = np.full(len(self.states), -1)
            rows[states[states >= 0]] = np.flatnonzero(states >= 0)
            for state in np.flatnonzero((rows < 0) & ~self.is_skipped).tolist():
                self.parse_entry(state, None)
            choices = choices.take(rows, axis)
        actions = _match_result_labels(self.actions, result, "action_names", "actions")
        if actions is not None and is_stochastic:
            choices = choices @ (actions[:, None] == np.arange(len(self.actions)))
        elif actions is not None:
            choices = actions[choices]
        return self.read_probabilities(choices) if is_stochastic else self.read_actions(choices)

    def _find_observation_rows(self, observations: Sequence[Hashable]) -> NDArray[np.intp]:
        """Return the index in `observations` for each state of a tabulated env."""
        rows = self.states.find_observation_rows(observations)
        is_missing = (rows < 0) & ~self.is_skipped & ~self.states.unused
        if is_missing.any() and not self.partial:
            raise ValueError(
                "The result has no row for the observation of state "
                f"{self.states.format_label(int(is_missing.argmax()))}. Pass "
                "env.with_real_observations() as the env, where an unvisited observation gets the "
                "first action."
            )
        self.is_skipped |= is_missing
        return rows

    def _read_dict(self, policy: Mapping[Hashable, object]) -> Policy:
        entries: list[object] = [None] * self.table.n_states
        # If every key is a sparse integer label, none of them is meant as an index.
        labels = self.states.labels if self.states.is_sparse else ()
        indices = {label: index for index, label in enumerate(labels)}
        has_labels = all(name in indices and not isinstance(name, Index) for name in policy)
        for name, entry in policy.items():
            if (state := indices[name] if has_labels else self.states.find(name)) is None:
                raise ValueError(f"The policy names state {name!r}, which is not in the table")
            entries[state] = entry
        if hasattr(policy, "__missing__"):
            with_defaults = copy(policy)
            keys = self.states.labels if self.states.is_sparse else self.states.keys
            entries = [
                with_defaults[key] if entry is None else entry
                for key, entry in zip(keys, entries, strict=True)
            ]
        return self.read_entries(entries)


def _match_result_labels(
    names: Names, result: Result, label_attribute: str, key_attribute: str
) -> NDArray[np.intp] | None:
    labels = getattr(result, label_attribute, None)
    return names.match_labels(getattr(result, key_attribute, None) if labels is None else labels)
