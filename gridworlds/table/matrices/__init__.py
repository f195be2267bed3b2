"""Reading an MDP from matrices, the form that pymdptoolbox and QuantEcon take."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.table.arrays import Table, compute_offsets, convert_memory_error
from gridworlds.table.cache import TABLE_CACHE
from gridworlds.table.checks import validate_table
from gridworlds.table.matrices.rewards import (
    PairRewards,
    RewardStructure,
    assign_pair_rewards,
    assign_transition_rewards,
    check_actions_remain,
    check_zero_rows,
    fill_terminal_rewards,
    read_rewards,
)
from gridworlds.table.matrices.stack import (
    AXES,
    NUMPY_MAX_ENTRIES,
    Entries,
    Floats,
    Mask,
    Matrices,
    MatrixLayout,
    MatrixStack,
    remove_zeros,
)
from gridworlds.table.names import Names
from gridworlds.table.starts import States, read_goals
from gridworlds.table.world import World

_EPSILON = float(np.finfo(float).eps)
_ALL_POSITIVE, _ASCENDING = "all probabilities are positive", "next states are ascending"


def read_matrices(
    transitions: Matrices,
    rewards: Matrices,
    layout: MatrixLayout | None = None,
    terminal_states: States | None = None,
    pair_indices: tuple[ArrayLike | None, ArrayLike | None] = (None, None),
) -> tuple[World, RewardStructure]:
    """Build a model from matrices. `agents.MDP.from_arrays` documents the arguments."""
    with convert_memory_error():
        stack = MatrixStack("transitions", transitions, layout, pair_indices)
        build = partial(_build_model, rewards=rewards, terminal_states=terminal_states)
        if layout is not None or not stack.fits_both_layouts:
            return build(stack, layout or "ass")

        try:
            other, _ = build(MatrixStack("transitions", transitions, "sas"), "sas")
        except ValueError:
            return build(stack, "ass")
        try:
            world, structure = build(stack, "ass")
        except ValueError as error:
            advice = f'If transitions is indexed {AXES["sas"]}, pass layout="sas".'
            raise ValueError(f"{error} {advice}") from None
    arrays = ((table.offsets, *table.columns) for table in (world.table, other.table))
    if not all(map(np.array_equal, *arrays, strict=True)):
        raise ValueError(
            f"transitions has shape {(len(stack.states),) * 3}, which fits two layouts that give "
            f'different models. Pass layout="ass" for {AXES["ass"]}, as in pymdptoolbox, or '
            f'layout="sas" for {AXES["sas"]}, as in QuantEcon.'
        )
    return world, structure


def has_zero_probabilities(table: Table) -> bool:
    """Return whether an entry has probability 0. A table read from matrices needs no scan."""
    return _ALL_POSITIVE not in TABLE_CACHE.get(table, ()) and not table.probability.all()


def has_ascending_next_states(table: Table) -> bool:
    """Return True if each pair's next states are known to be strictly ascending."""
    return TABLE_CACHE.get(table, {}).get(_ASCENDING, False)


def _build_model(
    stack: MatrixStack, layout: MatrixLayout, rewards: Any, terminal_states: States | None
) -> tuple[World, RewardStructure]:
    states = Names(stack.states, stack.state_labels)
    actions = Names(stack.actions, stack.action_labels)
    is_terminal = np.zeros(len(states), bool)
    if terminal_states is not None:
        is_terminal[read_goals(terminal_states, states, "terminal_states")] = True
    parsed = read_rewards(_reshape_row_rewards(rewards, stack), states, actions, layout)
    is_by_pair = isinstance(parsed, PairRewards)
    pair_rewards = parsed.values if isinstance(parsed, PairRewards) else np.zeros(stack.shape)

    selected = None
    if terminal_states is not None or stack.omitted is not None or not pair_rewards.min() > -np.inf:
        selected = (pair_rewards != -np.inf) & ~is_terminal[:, None]
        selected &= True if stack.omitted is None else ~stack.omitted
    entries = stack.extract_entries(selected)
    is_positive = entries.probability.min(initial=1) > 0
    if not is_positive:
        entries = remove_zeros(entries)
        is_positive = entries.probability.min(initial=1) > 0

    zero_rows = np.zeros(0, np.intp)
    if entries.counts.all():
        table = _build_table(entries, zero_rows, stack.states, stack.actions)
        pair_rewards = np.array(pair_rewards, order="C")
    else:
        has_entries = entries.counts.reshape(stack.shape) > 0
        is_inferred = ~has_entries.any(axis=1) & ~is_terminal
        _check_not_forbidden(stack, is_inferred[:, None] & (pair_rewards == -np.inf))
        is_terminal |= is_inferred
        is_zero_row = ~has_entries & ~is_terminal[:, None] & (pair_rewards > -np.inf)
        zero_rows = np.flatnonzero(is_zero_row & (True if selected is None else selected))
        pair_rewards = fill_terminal_rewards(pair_rewards, is_terminal)
        is_exit = is_terminal[:, None] & (pair_rewards > -np.inf)
        table = _build_table(entries, np.flatnonzero(is_exit), stack.states, stack.actions)
        check_zero_rows(table, zero_rows, pair_rewards)
        pair_rewards[~(has_entries | is_exit)] = 0

    if isinstance(parsed, MatrixStack):
        table = validate_table(assign_transition_rewards(table, parsed, is_terminal))
    else:
        table = assign_pair_rewards(table, pair_rewards.ravel())
        if not (is_positive and np.isfinite(pair_rewards).all() and _is_normalized(table)):
            table = assign_pair_rewards(validate_table(table), pair_rewards.ravel())
    if is_by_pair:
        TABLE_CACHE[table] = {_ALL_POSITIVE: True, _ASCENDING: stack.is_dense}
    world = World(
        table,
        state_names=None if stack.state_labels is stack.states else stack.state_labels,
        action_names=None if stack.action_labels is stack.actions else stack.action_labels,
    )
    # If every state is terminal, the model is a bandit: see `infer_reward_structure`.
    return world, RewardStructure(is_terminal & ~is_terminal.all(), zero_rows)


def _reshape_row_rewards(rewards: Any, stack: MatrixStack) -> Any:
    """Convert one reward per row of a state-action matrix to shape (S, A)."""
    if not stack.row_count or np.shape(rewards) != (stack.row_count,):
        return rewards
    values = np.asarray(rewards, np.float64)
    if stack.row_indices is not None:
        values = np.append(values, -np.inf).take(stack.row_indices)  # An omitted row has index -1.
    return values.reshape(stack.shape)


def _build_table(
    entries: Entries,
    exit_pairs: NDArray[np.intp],
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
) -> Table:
    """Return a table without rewards, with a terminated self-loop for each of `exit_pairs`."""
    counts, probability, next_state = entries
    offsets = compute_offsets(counts)
    terminated = np.zeros(len(probability) + len(exit_pairs), bool)
    if len(exit_pairs):
        indices = offsets.take(exit_pairs)
        probability = np.insert(probability, indices, 1.0)
        next_state = np.insert(next_state, indices, exit_pairs // len(actions))
        counts[exit_pairs] = 1
        offsets = compute_offsets(counts)
        terminated[offsets.take(exit_pairs)] = True
    return Table(offsets, probability, next_state, np.zeros(0), terminated, states, actions)


def _is_normalized(table: Table) -> bool:
    """Return whether each pair's probabilities sum to 1 within the rounding error of the sum."""
    offsets, probability = table.offsets, table.probability
    counts = offsets[1:] - offsets[:-1]
    totals: Floats
    if len(probability) > NUMPY_MAX_ENTRIES and len(probability) < 32 * len(counts):
        totals = table.sum_by_pair(probability).ravel()  # `reduceat` is slow for many short rows.
        totals -= counts > 0
    else:
        starts = offsets[:-1]
        if not counts.all():
            starts, counts = starts[counts > 0], counts[counts > 0]
        totals = np.add.reduceat(probability, starts) - 1
    return bool((np.abs(totals, out=totals) <= counts * _EPSILON).all())


def _check_not_forbidden(stack: MatrixStack, is_forbidden: Mask) -> None:
    """Raise if a state has no entries only because the pairs `is_forbidden` were skipped."""
    if stack.omitted is not None:
        is_forbidden &= ~stack.omitted
    if is_forbidden.any():
        counts = remove_zeros(stack.extract_entries(is_forbidden)).counts
        check_actions_remain(stack, counts.reshape(stack.shape).any(axis=1))
