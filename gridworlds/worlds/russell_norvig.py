"""The 4×3 world of Russell and Norvig, *Artificial Intelligence: A Modern Approach*, chapter 17,
as Morales encodes it in *Grokking Deep Reinforcement Learning*."""

from gridworlds.grid import LAKE_ACTIONS, Grid, slip_from_noise
from gridworlds.maps import read_map
from gridworlds.table.world import World

MAP = """
    ...G
    .#.H
    S...
"""


def russell_norvig(noise: float = 0.2, step_reward: float = -0.04) -> World:
    """Every move pays `step_reward`. Entering the goal adds +1, and entering the hole −1.

    Actions: left 0, down 1, right 2, up 3. A move slips sideways with probability `noise`.
    """
    return Grid(
        *read_map(MAP),
        actions=LAKE_ACTIONS,
        slip=slip_from_noise(noise),
        step_reward=step_reward,
        last_step_pays=True,
    ).world()
