"""The state of the explorer and its operations, independent of the window, the clock and files."""

from collections import deque
from dataclasses import replace

import gymnasium as gym
import numpy as np

from agents.app.explorer import editing
from agents.app.explorer.background import run_and_wait, run_in_background
from agents.app.explorer.episode import Episode, EpisodeRecord
from agents.app.explorer.learner import LEARNERS, Learner, LearnerSettings
from agents.app.explorer.planner import Planner
from agents.app.explorer.world_model import WorldModel
from gridworlds.grid import Grid, slip_from_noise
from gridworlds.table.layout import FLOOR, WALL

MAX_STATES_TO_WAIT = 600
"""For larger worlds, the window does not wait for an exact solve."""
MAX_UNDO_STEPS = 50
"""Each undo step stores a whole grid."""


class Explorer:
    """The state of the explorer.

    An edit changes only `grid` or `gamma`. The model is rebuilt on the next access, so a drag
    across many cells rebuilds it once.
    """

    def __init__(
        self, env: gym.Env, gamma: float | None = None, name: str = "world", seed: int | None = None
    ) -> None:
        self.name = name
        self.layers = frozenset({"values", "policy"})
        self.brush, self.exit_reward = WALL, 1.0
        self.running = self.playing = self.finished = False
        self.notice = ""
        """The message about the last operation. If empty, the planner's message is shown."""
        self.notice_is_error = False

        self._rng = np.random.default_rng(seed)
        self._world = WorldModel.from_env(env)
        self.grid, self.gamma = self._world.grid, self._world.mdp.resolve_gamma(gamma)
        self._launch = (
            run_and_wait if self._world.mdp.n_states <= MAX_STATES_TO_WAIT else run_in_background
        )
        self._planner = Planner(self._world.mdp, self.gamma, self._launch, None)
        self._planner.reset()
        self._planner.message = "Press Space for value iteration, or E and I alternately."
        self._episode = Episode(self._world.create_env(), self._draw_seed())
        self._learner: Learner | None = None
        self.settings = LearnerSettings()
        self._undo_stack: deque[Grid] = deque(maxlen=MAX_UNDO_STEPS)
        self._stroke_symbol = FLOOR
        self._action_cursor = 0

    @property
    def world(self) -> WorldModel:
        self._sync_with_edits()
        return self._world

    @property
    def planner(self) -> Planner:
        self._sync_with_edits()
        return self._planner

    @property
    def episode(self) -> Episode:
        self._sync_with_edits()
        return self._episode

    @property
    def learner(self) -> Learner | None:
        """The learner; None in planning mode."""
        self._sync_with_edits()
        return self._learner

    @property
    def displayed_episode(self) -> EpisodeRecord:
        """The learner's episode in learning mode, else the user's."""
        return self.learner.episode if self.learner else self.episode

    def set_notice(self, notice: str = "", is_error: bool = False) -> None:
        self.notice, self.notice_is_error = notice, is_error

    def quit(self) -> None:
        self.finished = True
        self._planner.cancel_jobs()
        self._replace_learner(None)

    # Planning

    @property
    def is_sweeping(self) -> bool:
        """Whether value iteration is running and has not converged."""
        planner = self.planner
        is_stopped = self.learner or planner.solution or planner.solve_failed or planner.busy
        return self.running and not is_stopped

    def toggle_running(self) -> None:
        if self.planner.solution and not (self.running or self.learner):
            self.planner.reset()
        self.running = not self.running

    def run_planner_step(self, step: str) -> None:
        """Pause, and call the `Planner` method named `step`."""
        self.running = False
        getattr(self.planner, step)()
        self.planner.poll_jobs()

    def toggle_layer(self, layer: str) -> None:
        self.layers ^= {layer}

    # Learning

    def toggle_learning(self) -> None:
        if self.learner:
            self._replace_learner(None)
        else:
            self.reset_learner()
        self.running = self.playing = False
        self.layers = self.layers | {"q"} if self.learner else self.layers - {"q"}

    def reset_learner(self) -> None:
        """Start a new learner with a zero Q table."""
        self._replace_learner(Learner(self.world, self.gamma, self.settings, self._draw_seed()))

    def learn(self, whole_episode: bool) -> None:
        """Pause, and take one learning step or the rest of the episode."""
        self.running = False
        if learner := self.learner:
            learner.advance(learner.horizon if whole_episode else 1, to_end=True)

    def cycle_method(self, direction: int) -> None:
        names = list(LEARNERS)
        method = names[(names.index(self.settings.method) + direction) % len(names)]
        self.settings = self.settings._replace(method=method)
        self.reset_learner()

    def adjust_alpha(self, direction: int) -> None:
        alpha = editing.find_next_preset(editing.RATES, self.settings.alpha, direction)
        self.settings = self.settings._replace(alpha=alpha)

    def adjust_epsilon(self, direction: int) -> None:
        epsilon = editing.find_next_preset(editing.RATES, self.settings.epsilon, direction)
        self.settings = self.settings._replace(epsilon=epsilon)

    def _replace_learner(self, learner: Learner | None) -> None:
        if self._learner:
            self._learner.cancel_jobs()
        self._learner = learner

    # Editing

    def adjust_gamma(self, direction: int) -> None:
        self.gamma = editing.find_next_preset(editing.GAMMAS, self.gamma, direction)

    def adjust_slip(self, direction: int) -> None:
        if self.grid:
            noise = editing.find_next_preset(editing.SLIPS, self.grid.noise, direction)
            if noise != self.grid.noise:
                self._apply_edit(replace(self.grid, slip=slip_from_noise(noise)))

    def adjust_step_reward(self, direction: int) -> None:
        if self.grid:
            reward = editing.find_next_preset(
                editing.STEP_REWARDS, self.grid.step_reward, direction
            )
            if reward != self.grid.step_reward:
                self._apply_edit(replace(self.grid, step_reward=reward))

    def adjust_exit_reward(self, direction: int) -> None:
        self.exit_reward = editing.find_next_preset(
            editing.EXIT_REWARDS, self.exit_reward, direction
        )

    def select_brush(self, symbol: bytes) -> None:
        self.brush = symbol

    def click(self, state: int, erase: bool = False) -> None:
        """Start a stroke with the brush, or with floor if the cell already matches the brush."""
        if self.grid is None:
            self.set_notice("This world's cells cannot be edited.")
            return
        erase = erase or editing.cell_matches(self.grid, state, self.brush, self.exit_reward)
        self._stroke_symbol = FLOOR if erase else self.brush
        self.drag(state)

    def drag(self, state: int) -> None:
        if self.grid and not editing.cell_matches(
            self.grid, state, self._stroke_symbol, self.exit_reward
        ):
            try:
                self._apply_edit(
                    editing.set_cell(self.grid, state, self._stroke_symbol, self.exit_reward)
                )
            except ValueError as error:
                self.set_notice(str(error), is_error=True)

    def undo(self) -> None:
        if self._undo_stack:
            self.grid = self._undo_stack.pop()
        else:
            self.set_notice("There is nothing to undo.")

    def _apply_edit(self, grid: Grid) -> None:
        assert self.grid is not None
        self._undo_stack.append(self.grid)
        self.grid = grid

    def _sync_with_edits(self) -> None:
        if self.grid is not self._world.grid:
            assert self.grid is not None
            self._world = world = self._world.with_grid(self.grid)
            episode = self._episode
            if (
                episode.steps
                and not episode.ended
                and not world.render_model.terminal[episode.state]
            ):
                episode.continue_in(world.create_env(), self._draw_seed())
            else:
                self._episode = Episode(world.create_env(), self._draw_seed())
        previous = self._planner
        if previous.mdp is not self._world.mdp or previous.gamma != self.gamma:
            previous.cancel_jobs()
            self._planner = Planner(self._world.mdp, self.gamma, self._launch, previous)
            self.running |= previous.solution is not None and not self._learner
            self._planner.message = "The world has changed; the values are out of date."
        configuration = self._world, self.gamma, self.settings
        if (old := self._learner) and (old.world, old.gamma, old.settings) != configuration:
            self._replace_learner(Learner(*configuration, self._draw_seed(), old))

    # Stepping the agent

    @property
    def selected_action(self) -> int | None:
        """The action selected with the arrow keys; None if the keys move the agent directly."""
        if self.learner or self.world.moves:
            return None
        actions = self.episode.actions
        return actions[self._action_cursor % len(actions)]

    def move_agent(self, move: tuple[int, int]) -> None:
        """Step by (rows, columns).

        Off a grid, left and right select an action; up and down take it.
        """
        self.playing = False
        if self.episode.ended:
            self.start_episode()
        elif moves := self.world.moves:
            if move in moves:
                self.episode.step(moves.index(move))
        elif move[1]:
            self._action_cursor += move[1]
        elif (action := self.selected_action) is not None:
            self.episode.step(action)
            self._action_cursor = 0

    def toggle_playing(self) -> None:
        self.playing = not self.playing

    def step_policy(self) -> None:
        """Take one step of the displayed policy, or start a new episode if this one has ended."""
        if self.episode.ended:
            self.start_episode()
            return
        action_or_probabilities = self.planner.get_policy()[self.episode.state]
        self.episode.step(
            int(
                self._rng.choice(len(action_or_probabilities), p=action_or_probabilities)
                if action_or_probabilities.ndim
                else action_or_probabilities
            )
        )

    def start_episode(self) -> None:
        self._episode = Episode(self.world.create_env(), self._draw_seed())

    def _draw_seed(self) -> int:
        return int(self._rng.integers(2**32))
