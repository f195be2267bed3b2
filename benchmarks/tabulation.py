"""`tabulate` against a breadth-first search with `copy.deepcopy`, and with unused variables."""

import copy
from collections import deque
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformReward

import gridworlds
from benchmarks.timing import COMPARISON, Row, build_comparison_row, time_call

COLUMNS = COMPARISON
MOVES = (0, -1), (1, 0), (0, 1), (-1, 0)


class LoggingGrid(gym.Env):
    """A 5×5 grid that updates a variable which affects nothing."""

    observation_space = gym.spaces.MultiDiscrete([5, 5])
    action_space = gym.spaces.Discrete(4)

    def __init__(self, unused: str | None) -> None:
        self.unused = unused

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.position, self.step_count, self.trajectory = (0, 0), 0, list[object]()
        return self.position, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        (row, column), (down, right) = self.position, MOVES[action]
        self.position = min(max(row + down, 0), 4), min(max(column + right, 0), 4)
        if self.unused == "an unused counter":
            self.step_count += 1
        elif self.unused == "a trajectory log of tuples":
            self.trajectory.append(self.position)
        elif self.unused == "a trajectory log of arrays":
            self.trajectory.append(np.array(self.position))
        return self.position, -1.0, self.position == (4, 4), False, {}


def _read_minigrid_state(env: Any) -> Hashable:
    world = env.unwrapped
    grid = world.grid.encode().tobytes()
    return *world.agent_pos, world.agent_dir, world.carrying is not None, grid


def _count_states_with_deepcopy(env: gym.Env) -> int:
    env.reset(seed=0)
    queue, states = deque([env]), {_read_minigrid_state(env)}
    while queue:
        current = queue.popleft()
        for action in range(7):
            successor = copy.deepcopy(current)
            terminated = successor.step(action)[2]
            if not terminated and (state := _read_minigrid_state(successor)) not in states:
                states.add(state)
                queue.append(successor)
    return len(states)


def _compare_door_key(size: str) -> Row:
    real = TransformReward(gym.make(f"MiniGrid-DoorKey-{size}-v0"), lambda r: float(r > 0))
    ours, env = time_call(lambda: gridworlds.tabulate(real, _read_minigrid_state, seed=0))
    peer, state_count = time_call(lambda: _count_states_with_deepcopy(real.unwrapped))
    entries = (entry for row in env.P.values() for (entry,) in row.values())
    assert len({state for _, state, _, terminated in entries if not terminated}) == state_count
    description = f"`tabulate` with its checks, DoorKey-{size}, {state_count:,} states"
    return build_comparison_row(description, ours, {"BFS with `copy.deepcopy`": peer})


def generate_rows() -> Iterator[Row]:
    import minigrid  # noqa: F401

    yield from map(_compare_door_key, ("6x6", "8x8"))
    plain, expected = time_call(lambda: gridworlds.tabulate(LoggingGrid(None)))
    for unused in ("an unused counter", "a trajectory log of tuples", "a trajectory log of arrays"):
        ours, env = time_call(partial(gridworlds.tabulate, LoggingGrid(unused)))
        assert env.P == expected.P
        yield build_comparison_row(
            f"`tabulate`, 5×5 grid with {unused}", ours, {"the grid without it": plain}
        )
