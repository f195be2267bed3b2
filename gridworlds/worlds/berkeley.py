"""The grids of Berkeley's CS188.

Actions: up 0, right 1, down 2, left 3. A move slips sideways with probability `noise` and pays
`step_reward`. A numbered cell pays on the step that leaves it, which ends the episode.
"""

from gridworlds.grid import Grid, slip_from_noise
from gridworlds.maps import read_map
from gridworlds.table.world import World

BOOK = """
    . . .  1
    . # . -1
    S . .  .
"""
BRIDGE = """
    # -100 -100 -100 -100 -100  #
    1    S    .    .    .    . 10
    # -100 -100 -100 -100 -100  #
"""
DISCOUNT = """
      .   .   .   .   .
      .   #   .   .   .
      .   #   1   #  10
      S   .   .   .   .
    -10 -10 -10 -10 -10
"""


def book(noise: float = 0.2, step_reward: float = 0.0) -> World:
    """Build the grid with Russell and Norvig's layout."""
    return _build_world(BOOK, noise, step_reward)


def bridge(noise: float = 0.2, step_reward: float = 0.0) -> World:
    """Build the grid with a small reward nearby, and a large one across a narrow bridge."""
    return _build_world(BRIDGE, noise, step_reward)


def discount(noise: float = 0.2, step_reward: float = 0.0) -> World:
    """Build the grid with a near and a far reward, each with a risky and a safe route."""
    return _build_world(DISCOUNT, noise, step_reward)


def _build_world(text: str, noise: float, step_reward: float) -> World:
    slip = slip_from_noise(noise)
    return Grid(*read_map(text), slip=slip, step_reward=step_reward, gamma=0.9).world()
