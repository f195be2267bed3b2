"""The model that a picture shows, with the derived masks that drawing needs."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from gridworlds.drawing.inputs.grid_inference import create_empty_grid, reconcile_with_table
from gridworlds.drawing.inputs.label_format import format_label
from gridworlds.drawing.inputs.rewards import compute_payoffs
from gridworlds.drawing.inputs.teleports import find_teleports
from gridworlds.table import Table
from gridworlds.table.dict_keys import convert_dict_keys
from gridworlds.table.layout import (
    CLIFF,
    EXIT,
    GOAL,
    HOLE,
    WALL,
    ChartLayout,
    GraphLayout,
    GridLayout,
    Layout,
    MapLayout,
)
from gridworlds.table.plot_data import Plottable, ValueData
from gridworlds.table.terminals import (
    Mask,
    find_absorbing_states,
    find_states_entered_only_by_termination,
)
from gridworlds.table.variables import Variables, read_variables
from gridworlds.table.world import World, find_unused_gaps
from gridworlds.table.wrappers import read_partial_model
from gridworlds.table.wrappers.layers import NoModelError


class HasTable(Protocol):
    @property
    def P(self) -> object: ...


type Drawable = (
    gym.Env | VectorEnv | HasTable | World | Table | Mapping[Any, object] | Sequence[object]
)


@dataclass(frozen=True, eq=False)
class RenderModel:
    """A `World` whose layout has been reconciled with its table."""

    world: World
    has_transitions: bool = True
    """False if the env has no table. `world.table` then only lists the states and actions."""

    @property
    def table(self) -> Table:
        return self.world.table

    @property
    def variables(self) -> Variables | None:
        return self.world.variables

    @property
    def state_names(self) -> Sequence[Hashable]:
        return self.world.named_states.labels

    @property
    def action_names(self) -> Sequence[Hashable]:
        layout = self.world.layout
        declared = layout.action_names if isinstance(layout, MapLayout) else ()
        return declared or self.world.named_actions.labels

    @cached_property
    def state_numbers(self) -> Sequence[Hashable]:
        """What `show_states` prints: the labels if they are all integers, else the indices."""
        labels = self.state_names
        if isinstance(labels, range) or all(isinstance(label, Integral) for label in labels):
            return labels
        return range(len(labels))

    @cached_property
    def listed_states(self) -> NDArray[np.intp]:
        """The states that a graph or a list shows: all but the gaps between integer labels."""
        states, layout = np.arange(self.table.n_states), self.world.layout
        if not self.world.gap_states or not isinstance(layout, GraphLayout) or layout.positions:
            return states
        return np.delete(states, find_unused_gaps(self.world))

    def get_state_axis(self, numbered: bool) -> tuple[str, Sequence[Hashable]]:
        """Return a chart's x label and each state's tick label.

        States that are records with one field are labeled by that field.
        """
        variables, names = self.variables, self.state_names
        label = self.layout.state_label if isinstance(self.layout, ChartLayout) else "state"
        if numbered:
            return label, self.state_numbers
        if label != "state" or variables is None or len(variables.names) > 1:
            return label, names
        levels = zip(variables.get_positions()[:, 0].tolist(), names, strict=True)
        ticks = [name if level < 0 else variables.levels[0][level] for level, name in levels]
        return format_label(variables.names[0]).replace("_", " "), ticks

    @property
    def rewards_known(self) -> bool:
        """False under a wrapper that cannot be modeled, which may change the rewards."""
        return self.has_transitions and not self.world.skipped

    @cached_property
    def start_states(self) -> NDArray[np.intp]:
        return np.flatnonzero([] if self.world.start is None else self.world.start)

    @cached_property
    def layout(self) -> Layout:
        layout = self.world.layout
        if isinstance(layout, GridLayout):
            return reconcile_with_table(layout, self.table, self._terminal_in_table, self.teleports)
        return layout

    @cached_property
    def teleports(self) -> NDArray[np.intp] | None:
        """The result of `find_teleports` for a grid whose moves are inferred, else None."""
        layout = self.world.layout
        if not isinstance(layout, GridLayout) or layout.moves:
            return None
        return find_teleports(self.table, layout.cells.shape[1])

    @cached_property
    def terminal(self) -> Mask:
        """The mask of the states that have no value: walls and terminal states."""
        return self._terminal_in_table | self._find_cells(WALL, HOLE, GOAL, CLIFF)

    @cached_property
    def decision_mask(self) -> Mask:
        """The mask of the states in which the action affects the outcome."""
        return ~self.terminal & ~self._find_cells(EXIT)

    @cached_property
    def available_actions(self) -> Mask:
        """The mask of the available actions of non-terminal states, shape (S, A)."""
        return self.table.available & ~self.terminal[:, None]

    @cached_property
    def payoffs(self) -> dict[int, float]:
        """The reward to print on each landmark of a grid, by state."""
        layout = self.layout
        if not (isinstance(layout, GridLayout) and self.rewards_known):
            return {}
        if layout.payoffs or EXIT in layout.cells:
            return compute_payoffs(self.table, layout, self.terminal)
        return {}

    @cached_property
    def reachable(self) -> Mask:
        """The mask of the reachable non-terminal states. With no start, all states are starts."""
        from gridworlds.table.reachability import find_reachable_states

        start_mask = np.full(self.table.n_states, not self.start_states.size)
        start_mask[self.start_states] = True
        return find_reachable_states(self.table, start_mask) & ~self.terminal

    @cached_property
    def _terminal_in_table(self) -> Mask:
        """The mask of the states that are absorbing, or entered only by terminating transitions."""
        terminal = find_states_entered_only_by_termination(self.table).copy()
        terminal[self.start_states if self.start_states.size else 0] = False
        return terminal | find_absorbing_states(self.table)

    def _find_cells(self, *symbols: bytes) -> Mask:
        if isinstance(self.layout, GridLayout):
            return np.isin(self.layout.cells.ravel(), symbols)
        return np.zeros(self.table.n_states, dtype=np.bool_)


def read_render_model(
    env: Drawable, shape: tuple[int, int] | None = None, result: object = None
) -> RenderModel:
    """Read the model of `env`. `shape` arranges its states as a grid, in row-major order.

    If `env` has no table, the states and actions are those of `result`.
    """
    if isinstance(env, Plottable):
        raise TypeError(
            f"The first argument must be an env or a table, not {type(env).__name__}. Pass the "
            "env first and the result second, as in gridworlds.plot(env, solution)."
        )
    try:
        model = RenderModel(read_partial_model(env))
    except NoModelError:
        data = result.get_plot_data() if isinstance(result, Plottable) else result
        if not isinstance(data, ValueData) or not data.states or not data.actions:
            raise
        world = _build_world_without_transitions(env, convert_dict_keys(data.states), data.actions)
        model = RenderModel(world, has_transitions=False)
    if shape is None:
        return model
    world = model.world
    grid = create_empty_grid(shape, world.table.n_states, model.start_states)
    if isinstance(world.layout, GridLayout) and world.layout.cells.shape == tuple(shape):
        return model
    variables = Variables({"row": range(shape[0]), "column": range(shape[1])})
    layout = grid if model.has_transitions else world.layout
    return replace(model, world=replace(world, layout=layout, variables=variables))


def _build_world_without_transitions(
    env: object, states: Sequence[Hashable], actions: Sequence[Hashable]
) -> World:
    """Build a world of self-loops, in which no state is terminal and no action has a direction."""
    pair_count = len(states) * len(actions)
    table = Table(
        np.arange(pair_count + 1, dtype=np.int32),
        probability=np.ones(pair_count),
        next_state=np.arange(len(states), dtype=np.int32).repeat(len(actions)),
        reward=np.ones(pair_count),
        terminated=np.zeros(pair_count, bool),
        states=states,
        actions=actions,
    )
    variables = read_variables(getattr(env, "unwrapped", env), states)
    return World(table, layout=MapLayout(), variables=variables)
