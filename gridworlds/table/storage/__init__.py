"""Saving and loading a model. docs/your-own-worlds.md specifies the file format.

Every release must read every earlier version of the format. The names of the arrays and the JSON
keys are therefore literals that do not follow the names of classes or attributes.
"""

import os
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridworlds.table import options
from gridworlds.table.arrays import Table, check_size, convert_memory_error
from gridworlds.table.checks import validate_table
from gridworlds.table.layout import GridLayout
from gridworlds.table.matrices.rewards import RewardStructure
from gridworlds.table.names import SparseLabels
from gridworlds.table.starts import validate_distribution
from gridworlds.table.storage.archive import (
    Arrays,
    build_damaged_file_error,
    read_archive,
    write_archive,
)
from gridworlds.table.storage.layouts import decode_layout, encode_layout
from gridworlds.table.storage.observations import decode_observer, encode_observer
from gridworlds.table.storage.values import Decoder, Encoder
from gridworlds.table.variables import Variables
from gridworlds.table.world import World

_DECODING_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    AssertionError,
    RecursionError,
)


def save_model(
    path: str | os.PathLike[str], world: World, structure: RewardStructure | None
) -> None:
    """Write `world` to `path`. Everything is encoded before the file is opened."""
    table, encoder = world.table, Encoder()
    variables, positions = _encode_variables(world.variables, encoder)
    observer, keys = world.observer, world.observation_keys
    metadata = {
        "states": _encode_axis(table.states, world.state_names, encoder),
        "actions": _encode_axis(table.actions, world.action_names, encoder),
        "gamma": float(world.gamma),
        "gamma_error": world.gamma_error,
        "step_limit": None if world.step_limit is None else int(world.step_limit),
        "estimated": bool(world.estimated),
        "notes": world.notes,
        "rewards_by_pair": table.pair_rewards is not None,
        "variables": variables,
        "observations": observer and encode_observer(observer, table.n_states, encoder),
        "observation_keys": None if keys is None else encoder.encode_labels(keys),
        "unwrapped_actions": encoder.encode(world.inner_actions),
        "unmodelled_wrappers": world.skipped,
        "layout": encode_layout(world.layout, encoder),
        "classes": encoder.classes,
    }
    arrays: dict[str, Any] = {
        "offsets": table.bounds,
        "pairs": table.pairs,
        "probability": table.probability,
        "next_state": table.next_state,
        "reward": table.reward,
        "terminated": table.terminated,
        "start": world.start,
        "goal_states": None if world.goal_states is None else np.array(world.goal_states, np.int64),
        "gap_states": np.array(world.gap_states, np.int64) if world.gap_states else None,
        "variable_levels": positions,
        "terminal_states": structure and structure.is_terminal.nonzero()[0],
        "zero_rows": structure and structure.zero_rows,
    }
    write_archive(path, metadata, {name: a for name, a in arrays.items() if a is not None})


def load_model(path: str | os.PathLike[str]) -> tuple[World, RewardStructure | None]:
    """Read and validate the file at `path`."""
    with convert_memory_error():
        metadata, arrays = read_archive(path)
        try:
            world = _decode_world(metadata, arrays)
            return world, _decode_structure(world.table, arrays)
        except _DECODING_ERRORS as error:
            raise build_damaged_file_error(path, error) from None


def _encode_axis(
    keys: Sequence[Hashable], labels: Sequence[Hashable] | None, encoder: Encoder
) -> dict[str, Any]:
    return {
        "keys": encoder.encode_labels(keys),
        "labels": None if labels is None else encoder.encode_labels(labels),
        "sparse": isinstance(labels, SparseLabels),
    }


def _decode_axis(data: dict[str, Any], decoder: Decoder) -> tuple[Any, Any]:
    keys, labels = decoder.decode(data["keys"]), decoder.decode(data["labels"])
    check_size(len(keys), "states or actions")
    if not keys or not (isinstance(keys, range) or len(set(keys)) == len(keys)):
        raise ValueError("its state or action keys are empty or repeated")
    return keys, SparseLabels(labels) if data["sparse"] else labels


def _encode_variables(
    variables: Variables | None, encoder: Encoder
) -> tuple[dict[str, Any] | None, NDArray[np.int32] | None]:
    """Return the JSON data, and the states' level indices unless they are the full product."""
    if variables is None:
        return None, None
    levels = [*map(encoder.encode_labels, variables.levels)]
    data = {"names": variables.names, "levels": levels, "binned": bool(variables.binned)}
    product = Variables(dict(zip(variables.names, variables.levels, strict=True)))
    positions = variables.get_positions()
    is_product = product.n_states == len(positions) and (product.get_positions() == positions).all()
    return data, None if is_product else positions


def _decode_variables(
    data: dict[str, Any], arrays: Arrays, state_count: int, decoder: Decoder
) -> Variables:
    levels = dict(zip(data["names"], decoder.decode(data["levels"]), strict=True))
    positions = arrays.get("variable_levels")
    variables = Variables(levels, positions, bool(data["binned"]))
    if variables.n_states != state_count or not (
        positions is None or ((positions >= -1) & (positions < variables.shape)).all()
    ):
        raise ValueError("its variables do not match its states")
    return variables


def _decode_world(metadata: dict[str, Any], arrays: Arrays) -> World:
    decoder = Decoder(metadata["classes"])
    states, state_labels = _decode_axis(metadata["states"], decoder)
    actions, action_labels = _decode_axis(metadata["actions"], decoder)
    table = _decode_table(arrays, states, actions, metadata["rewards_by_pair"])
    layout, state_count = decode_layout(metadata["layout"], decoder), len(states)
    if isinstance(layout, GridLayout) and layout.cells.size > state_count:
        raise ValueError("its grid has more cells than it has states")
    start, step_limit = arrays.get("start"), metadata["step_limit"]
    variables, observations = metadata["variables"], metadata["observations"]
    gap_states = _read_optional_indices(arrays, "gap_states", state_count)
    return World(
        table,
        start=None if start is None else validate_distribution("start", start, state_count),
        layout=layout,
        goal_states=_read_optional_indices(arrays, "goal_states", state_count),
        gamma=options.check_probability("gamma", metadata["gamma"]),
        step_limit=step_limit and options.check_integer("step_limit", step_limit, 1),
        state_names=state_labels,
        action_names=action_labels,
        variables=variables and _decode_variables(variables, arrays, state_count, decoder),
        estimated=bool(metadata["estimated"]),
        observer=observations and decode_observer(observations, state_count, decoder),
        inner_actions=decoder.decode(metadata["unwrapped_actions"]),
        skipped=tuple(metadata["unmodelled_wrappers"]),
        gamma_error=metadata["gamma_error"],
        notes=tuple(metadata["notes"]),
        observation_keys=decoder.decode(metadata["observation_keys"]),
        gap_states=() if gap_states is None else tuple(gap_states.tolist()),
    )


def _decode_table(
    arrays: Arrays, states: Sequence[Hashable], actions: Sequence[Hashable], rewards_by_pair: bool
) -> Table:
    pair_count, entry_count = len(states) * len(actions), arrays["probability"].size
    check_size(entry_count)
    pairs = _read_optional_indices(arrays, "pairs", pair_count)
    offsets = _read_indices(arrays, "offsets", entry_count + 1).astype(np.int32, copy=False)
    counts = np.diff(offsets)
    if len(counts) != (pair_count if pairs is None else len(pairs)) or not (
        offsets[0] == 0 and offsets[-1] == entry_count > 0 and counts.min() >= 0
    ):
        raise ValueError("its offsets do not match its transitions")
    if pairs is not None and not (np.diff(pairs) > 0).all():
        raise ValueError("its pairs are not ascending")
    table = Table(
        offsets,
        arrays["probability"].astype(np.float64, casting="equiv", copy=False),
        _read_indices(arrays, "next_state", len(states)).astype(np.int32, copy=False),
        arrays["reward"].astype(np.float64, casting="equiv", copy=False),
        arrays["terminated"].astype(np.bool_, casting="equiv", copy=False),
        states,
        actions,
        None if pairs is None else pairs.astype(np.int64, copy=False),
    )
    if any(column.shape != (entry_count,) for column in table.columns):
        raise ValueError("its transition arrays differ in length")
    table = validate_table(table)
    if rewards_by_pair and pairs is None:
        pair_rewards = table.reward.take(offsets[:-1], mode="clip") * (counts > 0)
        if np.array_equal(pair_rewards.repeat(counts), table.reward):
            return table.set_pair_rewards(pair_rewards)
    return table


def _decode_structure(table: Table, arrays: Arrays) -> RewardStructure | None:
    if "terminal_states" not in arrays:
        return None
    is_terminal = np.zeros(table.n_states, bool)
    is_terminal[_read_indices(arrays, "terminal_states", table.n_states)] = True
    pair_count = table.n_states * table.n_actions
    return RewardStructure(is_terminal, _read_optional_indices(arrays, "zero_rows", pair_count))


def _read_indices(arrays: Arrays, name: str, limit: int) -> NDArray[Any]:
    indices = arrays[name]
    is_vector = indices.ndim == 1 and indices.dtype.kind == "i"
    if not (is_vector and indices.min(initial=0) >= 0 and int(indices.max(initial=0)) < limit):
        raise ValueError(f"{name} is not a vector of indices below {limit:,}")
    return indices


def _read_optional_indices(arrays: Arrays, name: str, limit: int) -> NDArray[Any] | None:
    return _read_indices(arrays, name, limit) if name in arrays else None
