"""The grid of Alonso's Deep RL Bootcamp at FIU."""

from gridworlds.grid import Grid, slip_from_noise
from gridworlds.maps import read_map
from gridworlds.table.world import World

MAP = """
    S . .  .
    . # . -1
    . . .  1
"""


def gridworld(noise: float = 0.0, step_reward: float = -0.04) -> World:
    """The reward belongs to the cell being left: `step_reward`, or an exit's ±1.

    Actions: up 0, right 1, down 2, left 3. In an exit, any action ends the episode.
    """
    slip = slip_from_noise(noise)
    return Grid(*read_map(MAP), slip=slip, step_reward=step_reward, gamma=0.999).world()
