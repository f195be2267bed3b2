"""Reward arrays: parsing them, and assigning them to the entries of a table."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridworlds.table.arrays import Table, compute_offsets
from gridworlds.table.checks import make_pair_error, validate_table
from gridworlds.table.matrices.stack import AXES, Floats, Mask, MatrixLayout, MatrixStack
from gridworlds.table.names import Names, align_pandas
from gridworlds.table.options import make_option_error
from gridworlds.table.reachability import find_reachable_states
from gridworlds.table.terminals import (
    find_closed_states,
    find_exit_states,
    find_states_entered_only_by_termination,
    find_successors,
)
from gridworlds.table.world import World


class PairRewards(NamedTuple):
    """One reward per state-action pair."""

    values: Floats
    """Shape (S, A). It may be the caller's array, so it must not be modified."""
    is_per_state: bool


@dataclass(frozen=True, eq=False)
class RewardStructure:
    """What a model keeps when its rewards are replaced, because its table does not show it."""

    is_terminal: Mask
    """Shape (S,): the states in which the episode ends without a decision."""
    zero_rows: NDArray[np.intp] | None = None
    """For a model read from arrays: the pairs that only a row of zeros marks as unavailable."""

    def __post_init__(self) -> None:
        for array in (self.is_terminal, self.zero_rows):
            if array is not None:
                array.setflags(write=False)

    def __reduce__(self) -> tuple[object, ...]:
        return RewardStructure, (self.is_terminal, self.zero_rows)


def infer_reward_structure(table: Table) -> RewardStructure:
    """Return the structure of a table that was not read from arrays."""
    if find_closed_states(table).all():
        # In a bandit, each action ends the episode in place, yet the choice is the whole problem.
        return RewardStructure(table.entry_counts == 0)
    return RewardStructure(find_exit_states(table))


class PairRewardTable(Table):
    """A table that computes `reward` from `pair_rewards` on first use. Planners never use it."""

    @cached_property
    def reward(self) -> Floats:  # type: ignore[override]
        """The reward of each entry."""
        assert self.pair_rewards is not None
        reward = self.pair_rewards.repeat(np.diff(self.offsets))
        reward.setflags(write=False)
        return reward


def assign_pair_rewards(table: Table, pair_rewards: Floats) -> Table:
    """Return `table` with `pair_rewards`, of shape (S * A,), which becomes read-only."""
    other = object.__new__(PairRewardTable)
    vars(other).update({name: getattr(table, name) for name in _DYNAMICS_FIELDS})
    return other.set_pair_rewards(pair_rewards)


_DYNAMICS_FIELDS = [field.name for field in fields(Table) if field.name != "reward"]


def read_rewards(
    rewards: Any, states: Names, actions: Names, layout: MatrixLayout | None
) -> PairRewards | MatrixStack:
    """Parse rewards per state, per pair or per transition.

    With `layout=None`, the layout of a dict or of matrices is inferred from the keys or shape.
    """
    from scipy.sparse import issparse

    shape = len(states), len(actions)
    if type(rewards) is np.ndarray and rewards.shape == shape and rewards.dtype.kind == "f":
        return PairRewards(rewards.astype(np.float64, copy=False), False)
    # A DOK matrix is also a dict.
    if isinstance(rewards, Mapping) and not issparse(rewards):
        layout = layout or _infer_dict_layout(rewards, states, actions)
        outer, inner = (actions, states) if layout == "ass" else (states, actions)
        rewards = _list_by_key(rewards, outer)
        if not _contains_matrices(rewards):
            rewards = [align_pandas(part, "rewards", inner) for part in rewards]
            if layout == "ass":
                rewards = np.column_stack([np.ravel(part) for part in rewards])
    if _contains_matrices(rewards):
        return _read_transition_rewards(rewards, states, actions, layout)
    if issparse(rewards):
        rewards = rewards.toarray()
    elif getattr(rewards, "shape", None) == (len(states), 1):
        rewards = align_pandas(rewards, "rewards", states)  # The name of the column is irrelevant.
    else:
        rewards = align_pandas(rewards, "rewards", states, actions)
    return _read_pair_rewards(rewards, shape)


def _read_pair_rewards(rewards: Any, shape: tuple[int, int]) -> PairRewards:
    state_count, action_count = shape
    expected = f"rewards must be numbers of shape {shape} (states × actions) or ({state_count},)"
    try:
        array = np.asarray(rewards, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}: {error}.") from None
    if array is not rewards and array.ndim and np.isnan(array).any():
        is_none = np.vectorize(lambda value: value is None)(np.asarray(rewards, object))
        array = np.where(is_none, -np.inf, array)
    if array.shape == shape:
        return PairRewards(array, False)
    if array.shape not in ((state_count,), (state_count, 1), (1, state_count)):
        raise ValueError(f"{expected}, not {array.shape}.")
    return PairRewards(array.reshape(state_count, 1).repeat(action_count, axis=1), True)


def _read_transition_rewards(
    rewards: Any, states: Names, actions: Names, layout: MatrixLayout | None
) -> MatrixStack:
    if layout is None:
        if len(states) == len(actions) > 1:
            raise _build_layout_error()
        layout = "ass" if len(rewards) == len(actions) else "sas"
    if isinstance(rewards, list | tuple):
        rows = states if layout == "ass" else actions
        rewards = [align_pandas(m, "rewards", rows, states) for m in rewards]
    stack = MatrixStack("rewards", rewards, layout)
    if stack.shape != (len(states), len(actions)):
        raise ValueError(
            f"rewards has matrices for {stack.shape[0]:,} states and {stack.shape[1]:,} actions, "
            f"but the transitions have {len(states):,} and {len(actions):,}."
        )
    return stack


def _infer_dict_layout(rewards: Mapping[Any, Any], states: Names, actions: Names) -> MatrixLayout:
    if all(np.isscalar(part) for part in rewards.values()) or not _has_keys(rewards, actions):
        return "sas"
    if _has_keys(rewards, states) and len(states) > 1:
        raise _build_layout_error()
    return "ass"


def _build_layout_error() -> ValueError:
    return ValueError(
        "The model has as many actions as states, so the order of the axes of rewards is "
        f'ambiguous. Pass layout="ass" for {AXES["ass"]}, or layout="sas" for {AXES["sas"]}.'
    )


def _has_keys(rewards: Mapping[Any, Any], names: Names) -> bool:
    return len(rewards) == len(names) and set(map(names.find, rewards)) == set(range(len(names)))


def _list_by_key(rewards: Mapping[Any, Any], names: Names) -> list[Any]:
    if not _has_keys(rewards, names):
        raise make_option_error("The keys of rewards", "those of transitions", list(rewards))
    by_index = {names.find(key): part for key, part in rewards.items()}
    return [by_index[index] for index in range(len(names))]


def _contains_matrices(rewards: Any) -> bool:
    """Return whether `rewards` has three axes. `None` entries are skipped."""
    if len(getattr(rewards, "shape", ())) == 2:  # The rows of an `np.matrix` are 2-D too.
        return False
    try:
        block = next(block for block in rewards if block is not None)
        if isinstance(block, list | tuple):
            return any(np.ndim(row) == 1 for row in block)
        return np.ndim(block) == 2
    except TypeError, ValueError, StopIteration:
        return False


def fill_terminal_rewards(pair_rewards: Floats, is_terminal: Mask) -> Floats:
    """Return a copy in which each terminal state has a finite reward for at least one action."""
    rows = pair_rewards[is_terminal]
    rows[np.isnan(rows)] = -np.inf
    rows[np.isneginf(rows).all(axis=1)] = 0
    filled = np.array(pair_rewards, order="C")
    filled[is_terminal] = rows
    return filled


def check_zero_rows(table: Table, zero_rows: NDArray[np.intp], pair_rewards: Floats) -> None:
    """Raise if one of the pairs `zero_rows` has a finite, non-zero reward."""
    rewards = pair_rewards.take(zero_rows)
    if (is_ambiguous := np.isfinite(rewards) & (rewards != 0)).any():
        state, action = divmod(int(zero_rows[is_ambiguous.argmax()]), table.n_actions)
        raise make_pair_error(
            table.states[state],
            table.actions[action],
            f"the row of transitions is all zeros but the reward is "
            f"{rewards[is_ambiguous.argmax()]:g}, which is ambiguous. If the action is "
            f"unavailable, give from_arrays rewards of shape {pair_rewards.shape} with "
            f"rewards[{state}, {action}] = -np.inf. If it ends the episode, add a state with "
            f"reward 0, give the action probability 1 of entering it, and pass "
            f"terminal_states=[{table.n_states}]",
        )


def find_final_states(table: Table, start: NDArray[np.float64] | None) -> Mask:
    """Return the states in which episodes end on arrival, so that no step is taken there."""
    is_final = table.entry_counts == 0
    if table.terminated.any():
        is_entered = find_successors(table, (table.probability > 0) & table.terminated)
        if is_entered.any():
            is_unused = (
                find_states_entered_only_by_termination(table)
                if start is None
                else ~find_reachable_states(table, start > 0)
            )
            is_final |= is_entered & (is_unused | find_closed_states(table))
    return is_final


def check_replacement_rewards(
    world: World,
    pair_rewards: Floats,
    structure: RewardStructure,
    final_states: NDArray[np.intp] | None,
) -> None:
    """Raise if `pair_rewards` is not 0 in a zero row, or in one of `final_states`."""
    if structure.zero_rows is not None and len(structure.zero_rows):
        check_zero_rows(world.table, structure.zero_rows, pair_rewards)
    if final_states is not None and (rewards := pair_rewards[final_states, 0]).any():
        state, (state_count, action_count) = (
            final_states[rewards.nonzero()[0][0]],
            pair_rewards.shape,
        )
        raise ValueError(
            f"rewards is {pair_rewards[state, 0]:g} in state "
            f"{world.named_states.format_label(state)}, "
            "where episodes end on arrival, so a reward for each step from a state is never "
            "collected there. To reward each arrival in a state, call with_rewards("
            f'np.broadcast_to(rewards, {action_count, state_count, state_count}), layout="ass"). '
            "To leave terminal states unrewarded, call with_rewards("
            f"np.column_stack([rewards] * {action_count}))."
        )


def rebuild_with_rewards(
    table: Table, rewards: PairRewards | MatrixStack, structure: RewardStructure
) -> Table:
    """Return `table` with rewards that are given per transition or that forbid actions."""
    if isinstance(rewards, MatrixStack):
        is_unrewarded = structure.is_terminal & (structure.zero_rows is not None)
        return validate_table(assign_transition_rewards(table, rewards, is_unrewarded))
    pair_rewards = fill_terminal_rewards(rewards.values, structure.is_terminal)
    table = table.with_reward(pair_rewards.repeat(np.diff(table.offsets)))
    return validate_table(remove_forbidden_actions(table))


def assign_transition_rewards(table: Table, rewards: MatrixStack, is_unrewarded: Mask) -> Table:
    """Return `table` with a reward per entry, and 0 in the states `is_unrewarded`."""
    pairs = np.arange(table.n_states * table.n_actions).repeat(np.diff(table.offsets))
    reward = rewards.get_values(pairs, table.next_state)
    if rewards.omitted is not None:
        reward[rewards.omitted.take(pairs)] = -np.inf
    if is_unrewarded.any():
        reward[is_unrewarded.repeat(table.entry_counts)] = 0
    return remove_forbidden_actions(table.with_reward(reward))


def remove_forbidden_actions(table: Table) -> Table:
    """Return `table` without the pairs in which a possible transition has reward -inf."""
    is_forbidden = table.reward == -np.inf
    if not is_forbidden.any():
        return table
    counts = np.diff(table.offsets)
    pairs = np.arange(len(counts)).repeat(counts)
    counts[pairs[is_forbidden & (table.probability != 0)]] = 0
    is_kept = (counts.take(pairs) > 0) & ~is_forbidden
    counts = np.bincount(pairs[is_kept], minlength=len(counts))
    probability, next_state, reward, terminated = (column[is_kept] for column in table.columns)
    columns = probability, next_state, reward, terminated
    result = Table(compute_offsets(counts), *columns, table.states, table.actions)
    check_actions_remain(table, (result.entry_counts == 0) & (table.entry_counts > 0))
    return result


def check_actions_remain(table: Table | MatrixStack, has_lost_all_actions: Mask) -> None:
    """Raise if -inf forbids every action of a state, which would then have value 0."""
    if has_lost_all_actions.any():
        state = table.states[int(has_lost_all_actions.argmax())]
        raise ValueError(
            f"In state {state!r}, every action has the reward -inf. Give one action a finite "
            f"reward, or end the episode there with from_arrays(..., terminal_states=[{state!r}])."
        )
