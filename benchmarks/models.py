"""The models that are timed."""

from typing import Any

import gymnasium as gym
import numpy as np
from scipy import sparse

import gridworlds  # noqa: F401


def make_lake(
    size: int | tuple[int, int],
    holes: float = 0.05,
    moves: float = 0.8,
    rewards: tuple[float, float, float] = (1, -1, -0.01),
    **options: Any,
) -> gym.Env:
    """`rewards` are for the goal, a hole and any other step."""
    return gym.make(
        "FrozenLakeRandom-v0",
        size=size,
        hole_rate=holes,
        success_rate=moves,
        reward_schedule=rewards,
        **options,
    )


def get_map_rows(env: Any) -> list[str]:
    return [row.tobytes().decode() for row in env.unwrapped.desc]


def generate_maze(rooms: int) -> str:
    """A maze without loops, whose goal is in the middle."""
    rng = np.random.default_rng(0)
    graph = sparse.dok_array((rooms * rooms,) * 2)
    for room in range(rooms * rooms):
        for other in (room + 1 if (room + 1) % rooms else None, room + rooms):
            if other is not None and other < rooms * rooms:
                graph[room, other] = 1 + rng.random()
    doors = sparse.csgraph.minimum_spanning_tree(graph.tocsr()).tocoo()
    cells = np.full((2 * rooms - 1,) * 2, "#")
    cells[::2, ::2] = "."
    cells[doors.row // rooms + doors.col // rooms, doors.row % rooms + doors.col % rooms] = "."
    middle = rooms // 2 * 2
    cells[0, 0], cells[middle, middle] = "S", "G"
    return "\n".join("".join(row) for row in cells)
