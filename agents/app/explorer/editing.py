"""Grid edits, which return a new grid, and the preset values of the settings."""

from collections.abc import Sequence
from dataclasses import replace

from gridworlds.grid import Grid
from gridworlds.table.layout import EXIT, FLOOR, START

GAMMAS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.999, 1)
SLIPS = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 2 / 3, 0.8, 1)
# These cover each of the nine optimal policies of Russell and Norvig's world.
STEP_REWARDS = (-5, -2, -1.6, -1, -0.6, -0.3, -0.1, -0.06, -0.04, -0.025, -0.01, 0, 0.01, 0.1, 1)
RATES = (0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1)
EXIT_REWARDS = (-100, -10, -5, -2, -1, -0.5, 0, 0.5, 1, 2, 5, 10, 100)


def find_next_preset(presets: Sequence[float], value: float, direction: int) -> float:
    """Return the nearest preset above (`direction` 1) or below (-1) `value`, else `value`."""
    candidates = [preset for preset in presets if (preset - value) * direction > 1e-9]
    return float(min(candidates, key=lambda preset: abs(preset - value), default=value))


def cell_matches(grid: Grid, state: int, symbol: bytes, exit_reward: float) -> bool:
    return grid.cells.flat[state] == symbol and (symbol != EXIT or grid.exits[state] == exit_reward)


def set_cell(grid: Grid, state: int, symbol: bytes, exit_reward: float) -> Grid:
    """Return `grid` with the cell `state` set to `symbol`. `exit_reward` applies to an exit."""
    cells = grid.cells.copy()
    cells.flat[state] = symbol
    # With no start cell, every floor cell is a start. An edit must not cause that implicitly.
    if START not in cells.tobytes() and (START in grid.cells.tobytes() or FLOOR not in cells):
        raise ValueError("That is the only start. Add another first.")
    exits = {**grid.exits, state: exit_reward} if symbol == EXIT else grid.exits
    return replace(grid, cells=cells, exits=exits)
