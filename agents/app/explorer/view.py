"""Renders the explorer. The scene and the panel are cached until their inputs change."""

import io
import textwrap

import numpy as np
import pygame

from agents.app.explorer.controls import Section, build_sections
from agents.app.explorer.panel import Panel
from agents.app.explorer.saving import save_file
from agents.app.explorer.state import Explorer
from gridworlds.drawing.backends import pixels
from gridworlds.drawing.inputs.label_format import format_label
from gridworlds.drawing.inputs.layers import Layers, read_layers
from gridworlds.drawing.inputs.number_format import format_short, format_signed, use_unicode_minus
from gridworlds.drawing.scenes.colors import DARK_GRAY, FOREGROUND, RED, WHITE
from gridworlds.drawing.scenes.compose import compose_scene
from gridworlds.drawing.scenes.scene import Label, Scene
from gridworlds.table.layout import GridLayout

WINDOW_SIZE = (1264, 680)
"""Fits a 1280×720 screen, including the title bar."""
PANEL_RECT = pygame.Rect(WINDOW_SIZE[0] - 410, 0, 410, WINDOW_SIZE[1])
SCENE_RECT = pygame.Rect(12, 76, PANEL_RECT.left - 24, WINDOW_SIZE[1] - 76 - 14)
MAX_STATES_WITH_ARROWS = 20_000
"""With more states, arrows are too small to draw, so the policy is not computed."""


class View:
    def __init__(self, explorer: Explorer) -> None:
        self.explorer = explorer
        self.pointer = (0, 0)
        self._scene_cache: tuple[tuple[object, ...], Scene, pygame.Surface] | None = None
        self._panel_cache: tuple[tuple[Section, ...], Panel, pygame.Surface] | None = None

    def render(self) -> pygame.Surface:
        surface = pygame.Surface(WINDOW_SIZE, depth=32)
        surface.fill(WHITE)
        scene, scene_surface = self._render_world()
        surface.blit(scene_surface, SCENE_RECT)
        episode = self.explorer.displayed_episode
        pixels.draw_sprites(
            surface.subsurface(SCENE_RECT),
            scene.get_agent_sprites(episode.state, episode.last_move),
        )
        for label in self._build_labels():
            if label.text:
                pixels.draw_label(surface, label)
        surface.blit(self._render_panel()[1], PANEL_RECT)
        return surface

    def save_screenshot(self) -> None:
        content = io.BytesIO()
        pygame.image.save(self.render(), content, "png")
        save_file(self.explorer, content.getvalue(), ".png")

    @property
    def panel(self) -> Panel:
        return self._render_panel()[0]

    def get_state_at(self, x: int, y: int) -> int | None:
        """Return the state at a pixel. Cell positions are fixed, so the cached scene suffices."""
        scene = self._scene_cache[1] if self._scene_cache else self._render_world()[0]
        return scene.get_state_at(x - SCENE_RECT.left, y - SCENE_RECT.top)

    def _render_panel(self) -> tuple[Panel, pygame.Surface]:
        current = build_sections(self.explorer, self.save_screenshot)
        if self._panel_cache is None or self._panel_cache[0] != current:
            panel = Panel(current, *PANEL_RECT.size)
            self._panel_cache = current, panel, pixels.render_scene(panel)
        return self._panel_cache[1:]

    def _render_world(self) -> tuple[Scene, pygame.Surface]:
        explorer, planner = self.explorer, self.explorer.planner
        planned = (planner, planner.values, planner.policy, planner.solution)
        sources = (*planned, explorer.learner and explorer.learner.q, explorer.layers)
        if self._scene_cache is None or any(
            new is not old for new, old in zip(sources, self._scene_cache[0], strict=True)
        ):
            scene = compose_scene(
                explorer.world.render_model, self._build_layers(), *SCENE_RECT.size, is_frame=True
            )
            self._scene_cache = sources, scene, pixels.render_scene(scene)
        return self._scene_cache[1:]

    def _build_layers(self) -> Layers:
        render_model, planner = self.explorer.world.render_model, self.explorer.planner
        shown, values, policy = self.explorer.layers, None, None
        learner, q = self.explorer.learner, None
        if "values" in shown:
            values = np.where(render_model.terminal, 0, (learner or planner).values)
        if "policy" in shown and planner.mdp.n_states <= MAX_STATES_WITH_ARROWS:
            policy = learner.greedy_actions if learner else planner.solution or planner.get_policy()
        if "q" in shown:
            q = (learner or planner).q
        return read_layers(
            render_model, values=values, policy=policy, q=q, rewards="rewards" in shown
        )

    def _build_labels(self) -> list[Label]:
        explorer = self.explorer
        source = explorer.learner or explorer.planner
        message, color = (
            source.error_message or source.message,
            RED if source.error_message else FOREGROUND,
        )
        if explorer.planner.busy and not explorer.learner:
            message, color = "Solving exactly…", FOREGROUND
        if explorer.notice:
            message, color = explorer.notice, RED if explorer.notice_is_error else FOREGROUND
        left, right, bottom = SCENE_RECT.left + 8, SCENE_RECT.right - 8, 1j * (WINDOW_SIZE[1] - 17)
        lines = textwrap.wrap(message, 98, max_lines=2, placeholder="…")
        return [
            Label(format_label(explorer.name, 48), left + 24j, 21, bold=True, align="left"),
            Label(self._describe_hovered_state(), right + 26j, 14, DARK_GRAY, align="right"),
            *(
                Label(line, left + 1j * (52 + 18 * index), 15, color, align="left")
                for index, line in enumerate(lines)
            ),
            Label(self._describe_episode(), left + bottom, 14, DARK_GRAY, align="left"),
        ]

    def _describe_hovered_state(self) -> str:
        state, render_model = self.get_state_at(*self.pointer), self.explorer.world.render_model
        if state is None:
            return ""
        label = render_model.state_names[state]
        if isinstance(render_model.layout, GridLayout):
            label = divmod(state, render_model.layout.cells.shape[1])
        values = (self.explorer.learner or self.explorer.planner).values
        value = 0 if render_model.terminal[state] else values[state]
        return f"{format_label(label, 40)}: value {use_unicode_minus(f'{value:.6g}')}"

    def _describe_episode(self) -> str:
        episode, render_model = self.explorer.displayed_episode, self.explorer.world.render_model
        parts = []
        if episode.last_move:
            _, action, reward = episode.last_move
            parts.append(
                f"Step {episode.steps:,}: action "
                f"{format_label(render_model.action_names[action])}, "
                f"reward {use_unicode_minus(format_signed(reward))}, "
                f"total {use_unicode_minus(format_short(episode.total_reward))}."
            )
        if episode.ended:
            parts.append("The episode is over.")
        elif (action_index := self.explorer.selected_action) is not None:
            parts.append(
                f"In state {format_label(render_model.state_names[episode.state])}, "
                f"↓ takes action {format_label(render_model.action_names[action_index])} "
                "and ← → pick another."
            )
        return " ".join(parts)
