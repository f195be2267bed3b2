"""Computes the rewards that are printed on a grid."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gridworlds.table import Table
from gridworlds.table.layout import EXIT, GOAL, HOLE, GridLayout
from gridworlds.table.terminals import compute_source_states


def compute_action_rewards(table: Table, terminal: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return each pair's expected reward, shape (S, A); NaN if the action is unavailable."""
    available = table.available & ~terminal[:, None]
    return np.where(available, table.sum_by_pair(table.probability * table.reward), np.nan)


def compute_payoffs(
    table: Table, layout: GridLayout, terminal: NDArray[np.bool_]
) -> dict[int, float]:
    """Return the reward of each exit and of each cell in `layout.payoffs`.

    A cell whose reward is not constant is omitted.
    """
    cells, sources = layout.cells.ravel(), compute_source_states(table)
    declared = np.zeros(table.n_states, dtype=np.bool_)
    declared[list(layout.payoffs)] = True
    icons = np.isin(cells, (GOAL, HOLE))
    # An exit or a jump gives its reward on leaving, unless the episode terminates on entering.
    on_leaving = np.where(declared, ~icons, (cells == EXIT) & ~terminal)
    on_entering = np.where(declared, icons, (cells == EXIT) & terminal)
    possible = table.probability > 0
    ordinary = possible & ~(terminal | on_entering | on_leaving)[sources]
    leaves, enters = possible & on_leaving[sources], ordinary & on_entering[table.next_state]

    constant_rewards = find_constant_rewards(
        np.append(sources[leaves], table.next_state[enters]),
        np.append(table.reward[leaves], table.reward[enters]),
    )
    # The number on a goal or a hole excludes the step reward.
    step_rewards = table.reward[ordinary & ~enters]
    median_step_reward = float(np.median(step_rewards)) if step_rewards.size else 0.0
    return {
        state: reward - median_step_reward if icons[state] else reward
        for state, reward in constant_rewards.items()
    }


def find_constant_rewards(
    cells: NDArray[np.integer], rewards: NDArray[np.float64]
) -> dict[int, float]:
    """Return the reward of each cell in `cells` that occurs with only one reward."""
    distinct, first_indices, inverse = np.unique(cells, return_index=True, return_inverse=True)
    is_constant = np.bincount(inverse, rewards != rewards[first_indices][inverse]) == 0
    return dict(
        zip(
            distinct[is_constant].tolist(),
            rewards[first_indices][is_constant].tolist(),
            strict=True,
        )
    )


@dataclass(frozen=True, eq=False)
class CellRewards:
    """The rewards of a grid, by cell. NaN means no reward to show."""

    caption: str
    by_state: NDArray[np.float64]
    action_overrides: NDArray[np.float64] | None = None
    """Shape (S, A): the expected rewards that differ from `by_state`."""


def compute_cell_rewards(table: Table, terminal: NDArray[np.bool_]) -> CellRewards:
    """Attribute rewards to the cell left or the cell entered if possible, else to the actions."""
    sources = compute_source_states(table)
    possible = (table.probability > 0) & ~terminal[sources]
    rewards = table.reward[possible]
    for verb, states in (("leaving", sources[possible]), ("entering", table.next_state[possible])):
        by_state = np.full(table.n_states, np.nan)
        by_state[states] = rewards
        if np.array_equal(by_state[states], rewards):
            return CellRewards(f"reward for {verb} a cell", by_state)
    expected = compute_action_rewards(table, terminal)
    best = np.fmax.reduce(expected, axis=1)
    expected[np.isclose(expected, best[:, None])] = np.nan
    return CellRewards("mean reward for a move", best, expected)
