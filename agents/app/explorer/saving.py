"""Saves the map or a screenshot under an unused file name."""

import re
from pathlib import Path

from agents.app.console import format_error, write_diagnostic
from agents.app.explorer.state import Explorer
from gridworlds.grid import Grid
from gridworlds.maps import map_text

MAX_FILE_NUMBER = 10_000
"""The limit on the numeric suffix of a file name."""


def save_map(explorer: Explorer) -> None:
    grid = explorer.grid
    if grid and (path := save_file(explorer, map_text(grid).encode(), ".txt")):
        if grid.wind or grid.jumps or grid.bump_reward or len(grid.actions) != 4:
            explorer.set_notice(
                f"Saved {path}. A map holds only the cells, not this world's own rules."
            )
        else:
            explorer.set_notice(f"Saved {path}. The terminal has the command that opens it.")
            write_diagnostic(
                f"saved {path}; open it with: {format_reopen_command(path, grid, explorer.gamma)}"
            )


def format_reopen_command(path: Path, grid: Grid, gamma: float) -> str:
    """Return the command that opens `path`, with the settings that a map file does not store."""
    final_step_reward = grid.step_reward if grid.last_step_pays else 0
    options = {
        "noise": grid.noise,
        "step_reward": grid.step_reward,
        "goal_reward": grid.goal_reward + final_step_reward,
        "hole_reward": grid.hole_reward + final_step_reward,
    }
    flags = " ".join(f"--option {name}={value:.12g}" for name, value in options.items())
    return f"gridworlds explore {path} --gamma {gamma:.12g} {flags}"


def save_file(explorer: Explorer, content: bytes, suffix: str) -> Path | None:
    """Write `content` to a new file in the working directory, and set a notice."""
    stem = re.sub(r"[^\w.-]+", "-", explorer.name).strip("-")
    for number in range(1, MAX_FILE_NUMBER):
        path = Path(f"{stem}-{number}{suffix}")
        try:
            with path.open("xb") as file:
                file.write(content)
        except FileExistsError:
            continue
        except OSError as error:
            explorer.set_notice(f"Not saved. {format_error(error)}", is_error=True)
            return None
        explorer.set_notice(f"Saved {path}.")
        return path
    explorer.set_notice(f"Not saved. Every name up to {path} is taken.", is_error=True)
    return None
