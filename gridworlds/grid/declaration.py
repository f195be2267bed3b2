"""The declaration of a grid world, and its conversion to a `World`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gridworlds.grid.transitions import Displacement, Rewards, build_grid_table
from gridworlds.table import options
from gridworlds.table.checks import SUM_TOLERANCE
from gridworlds.table.layout import CLIFF, EXIT, FLOOR, GOAL, HOLE, START, GridLayout
from gridworlds.table.world import MAX_STATES, World, make_uniform_distribution

MOVES = {
    "up": (-1, 0),
    "right": (0, 1),
    "down": (1, 0),
    "left": (0, -1),
    "up-right": (-1, 1),
    "down-right": (1, 1),
    "down-left": (1, -1),
    "up-left": (-1, -1),
}
CLOCKWISE = ("up", "right", "down", "left")
LAKE_ACTIONS = ("left", "down", "right", "up")
NO_SLIP = (1.0,)


def slip_from_noise(noise: float) -> tuple[float, ...]:
    """Return the `Grid.slip` that moves sideways with probability `noise`, half to each side.

    Args:
        noise: A probability.

    Returns:
        The probabilities of (right, ahead, left), or `NO_SLIP` if `noise` is 0.

    Raises:
        ValueError: If `noise` is not between 0 and 1.

    Examples:
        >>> slip_from_noise(0.2)
        (0.1, 0.8, 0.1)
    """
    noise = options.check_probability("noise", noise)
    return (noise / 2, 1 - noise, noise / 2) if noise else NO_SLIP


def check_shape(rows: int, columns: int) -> None:
    """Raise a `ValueError` if a grid of this shape has more than `MAX_STATES` cells."""
    if rows * columns > MAX_STATES:
        raise ValueError(
            f"A grid of size {rows:,}×{columns:,} has {rows * columns:,} states; "
            f"the limit is {MAX_STATES:,}."
        )


@dataclass(frozen=True, eq=False)
class Grid:
    """The immutable declaration of a grid world.

    The state of a cell is `row * width + column`. A blocked move leaves the state unchanged.

    Attributes:
        cells: The symbols of `gridworlds.table.layout`, of shape (height, width). If there is no
            start cell, every floor cell is a start.
        exits: For the state of each exit cell, the reward of the step that leaves it.
        actions: Keys of `MOVES`. The default is up, right, down, left.
        slip: The probabilities of moving to the right of the intended direction, ahead, to the
            left and, optionally, backward. The default, `NO_SLIP`, always moves ahead.
        step_reward: The reward of a move that enters no goal, hole or cliff. The default is 0.
        goal_reward: The reward for entering a goal. The default is 1.
        hole_reward: The reward for entering a hole. The default is −1.
        last_step_pays: Whether entering a goal or hole also earns `step_reward`. The default is
            False.
        cliff_reward: The reward for entering a cliff, which leads to the start. The default is
            −100.
        bump_reward: Added to the reward of a blocked move. The default is 0.
        jumps: The (next state, reward) of each state in which all actions have one outcome.
        wind: The upward displacement in each column. The default is no wind.
        gusts: Equally likely additions to each non-zero wind. The default is (0,).
        gamma: The discount. The default is 1.

    Raises:
        ValueError: If an attribute is invalid, or the grid has over 20 million cells.

    Examples:
        >>> import dataclasses, gymnasium as gym
        >>> from gridworlds.env import TableEnv
        >>> grid = gym.make("DynaMaze-v0").unwrapped.grid
        >>> TableEnv(dataclasses.replace(grid, step_reward=-1).world()).P[0][1]
        [(1.0, 1, -1.0, False)]
    """

    cells: NDArray[np.bytes_]
    exits: Mapping[int, float] = field(default_factory=dict)
    actions: tuple[str, ...] = CLOCKWISE
    slip: tuple[float, ...] = NO_SLIP
    step_reward: float = 0.0
    goal_reward: float = 1.0
    hole_reward: float = -1.0
    last_step_pays: bool = False
    cliff_reward: float = -100.0
    bump_reward: float = 0.0
    jumps: Mapping[int, tuple[int, float]] = field(default_factory=dict)
    wind: tuple[int, ...] = ()
    gusts: tuple[int, ...] = (0,)
    gamma: float = 1.0

    def __post_init__(self) -> None:
        """Copy and validate the attributes."""
        check_shape(*self.cells.shape)
        # Worlds, layouts and pictures share `cells`, so it must be read-only.
        cells = np.array(self.cells, "S1", order="C")
        cells.flags.writeable = False
        copies = {"cells": cells, "exits": dict(self.exits), "jumps": dict(self.jumps)}
        for name, value in copies.items():
            object.__setattr__(self, name, value)

        for name in ("step_reward", "goal_reward", "hole_reward", "cliff_reward", "bump_reward"):
            options.check_number(name, getattr(self, name))
        for state, reward in self.exits.items():
            self._check_states_and_reward("exit", [state], reward)
        for state, (target, reward) in self.jumps.items():
            self._check_states_and_reward("jump", [state, target], reward)
        if not self.actions or not set(self.actions) <= set(MOVES):
            raise options.make_option_error("actions", f"some of {', '.join(MOVES)}", self.actions)
        probabilities = [
            options.check_probability("Each of slip", probability) for probability in self.slip
        ]
        if len(probabilities) not in (1, 3, 4) or abs(sum(probabilities) - 1) > SUM_TOLERANCE:
            raise options.make_option_error(
                "slip", "1, 3 or 4 probabilities that sum to 1", self.slip
            )
        if len(self.wind) not in (0, cells.shape[1]):
            raise options.make_option_error(
                "wind", f"{cells.shape[1]} numbers, one per column", self.wind
            )

    def _check_states_and_reward(self, kind: str, states: list[int], reward: float) -> None:
        for state in states:
            options.check_integer(f"The state of each {kind}", state, 0, self.cells.size - 1)
        options.check_number(f"The reward of each {kind}", reward)

    @property
    def noise(self) -> float:
        """The probability of not moving in the intended direction."""
        return 0.0 if len(self.slip) == 1 else sum(self.slip[2:], self.slip[0])

    def list_displacements(self, action: str) -> list[Displacement]:
        """Return the possible displacements of `action`, in the order of its entries in `P`."""
        rows, columns = ahead = MOVES[action]
        turns = [(columns, -rows), ahead, (-columns, rows), (-rows, -columns)]
        headings = [ahead] if len(self.slip) == 1 else turns[: len(self.slip)]
        return [(*heading, gust) for heading in headings for gust in self.gusts]

    def find_states(self, symbol: bytes) -> NDArray[np.intp]:
        """Return the states of the cells that contain `symbol`, in ascending order."""
        return np.flatnonzero(self.cells.view(np.uint8) == ord(symbol))

    def world(self) -> World:
        """Build the world that this grid declares.

        Returns:
            The table, start distribution and layout, as `TableEnv` takes them.

        Raises:
            ValueError: If the grid has no start or floor cell, or its table is too large.
        """
        starts = self.find_states(START)
        if not starts.size:
            starts = self.find_states(FLOOR)
        if not starts.size:
            raise ValueError("The grid has no cell to start from.")
        # Ignore exits and jumps whose cells an edit has changed to another symbol.
        exits = {state: self.exits.get(state, 0.0) for state in self.find_states(EXIT).tolist()}
        jumps = {
            state: jump
            for state, jump in self.jumps.items()
            if {self.cells.flat[state], self.cells.flat[jump[0]]} <= {FLOOR, START}
        }
        payoffs = exits | {state: reward for state, (_, reward) in jumps.items()}
        goals = self.find_states(GOAL).tolist()
        if self.last_step_pays and self.goal_reward:
            payoffs |= dict.fromkeys(goals, self.goal_reward)
            payoffs |= dict.fromkeys(self.find_states(HOLE).tolist(), self.hole_reward)
        layout = GridLayout(
            self.cells,
            tuple(MOVES[action] for action in self.actions),
            payoffs,
            self.wind,
            {state: target for state, (target, _) in jumps.items()},
        )
        terminal_step_reward = self.step_reward if self.last_step_pays else 0.0
        entry_rewards = {
            GOAL: self.goal_reward + terminal_step_reward,
            HOLE: self.hole_reward + terminal_step_reward,
            CLIFF: self.cliff_reward,
        }
        table = build_grid_table(
            layout,
            self.actions,
            [self.list_displacements(action) for action in self.actions],
            [slip / len(self.gusts) for slip in self.slip for _ in self.gusts],
            Rewards(entry_rewards, self.step_reward, self.bump_reward),
            int(starts[0]),
        )
        return World(
            table,
            start=make_uniform_distribution(starts, self.cells.size),
            layout=layout,
            goal_states=sorted(goals + [state for state, reward in exits.items() if reward > 0]),
            gamma=self.gamma,
            grid=self,
        )
