"""One version of the explored world, as an MDP, a render model and an editable grid."""

from dataclasses import dataclass, replace
from typing import cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv

from agents.core.mdp import MDP, Floats
from gridworlds.drawing.inputs.render_model import RenderModel, read_render_model
from gridworlds.env import TableEnv
from gridworlds.grid import NO_SLIP, Grid, slip_from_noise
from gridworlds.table import Table
from gridworlds.table.layout import DOWN, LEFT, RIGHT, UP, GridLayout
from gridworlds.table.world import World, make_uniform_distribution
from gridworlds.worlds.lake import frozen_lake
from gridworlds.worlds.sutton_barto import cliff


@dataclass(frozen=True, eq=False)
class WorldModel:
    mdp: MDP
    render_model: RenderModel
    start: Floats
    grid: Grid | None
    """None if the cells cannot be edited."""

    @classmethod
    def from_env(cls, env: gym.Env) -> WorldModel:
        # The explorer uses states, not observations.
        mdp = replace(MDP.from_env(env), observer=None)
        start = make_uniform_distribution(0, mdp.n_states) if mdp.start is None else mdp.start
        return cls(mdp, read_render_model(mdp), start, _find_editable_grid(env))

    @property
    def moves(self) -> tuple[tuple[int, int], ...]:
        """Each action's (row, column) step, or () if the arrow keys cannot be mapped to actions."""
        layout = self.render_model.layout
        if not isinstance(layout, GridLayout) or layout.turns is not None:
            return ()
        return layout.moves if {UP, RIGHT, DOWN, LEFT} & set(layout.moves) else ()

    def with_grid(self, grid: Grid) -> WorldModel:
        return WorldModel.from_env(TableEnv(replace(grid.world(), step_limit=self.mdp.step_limit)))

    def create_env(self) -> TableEnv:
        """Create an env of this world with no step limit."""
        return self._create_indexed_env(self.mdp.table)

    def create_learner_env(self) -> TableEnv:
        """Create an env that has only one action in each state where all actions are equivalent.

        An exit shows its maximum Q value, which would otherwise stay 0 until every action was
        tried.
        """
        available = self.mdp.table.available
        available[~self.render_model.decision_mask & ~self.render_model.terminal, 1:] = False
        return self._create_indexed_env(self.mdp.restrict_actions(available).table)

    def _create_indexed_env(self, table: Table) -> TableEnv:
        """Create an env whose observations and actions are indices, whatever the labels are."""
        table = replace(table, states=range(table.n_states), actions=range(table.n_actions))
        return TableEnv(World(table, self.start))


def _find_editable_grid(env: gym.Env) -> Grid | None:
    """Return the `Grid` that is equivalent to `env`, or None if there is none."""
    world = env.unwrapped
    if env.spec and env.spec.additional_wrappers:
        return None
    if type(world) is TableEnv:
        return world.grid
    # Gymnasium treats every other letter as ice, including those that are walls in a `Grid`.
    if (
        type(world) is FrozenLakeEnv
        and env.spec
        and set(np.asarray(world.desc).tobytes()) <= set(b"SFHG")
    ):
        options = dict(env.spec.kwargs)
        options["desc"] = world.desc
        options.pop("render_mode", None)
        return cast(Grid, frozen_lake(**options).grid)
    if type(world) is CliffWalkingEnv:
        slip = slip_from_noise(2 / 3) if world.is_slippery else NO_SLIP
        return replace(cast(Grid, cliff().grid), slip=slip)
    return None
