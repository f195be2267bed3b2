"""The implementation of `env.render()`."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from gymnasium.envs.registration import EnvSpec

from gridworlds.drawing.backends import text
from gridworlds.drawing.inputs.label_format import format_label
from gridworlds.drawing.inputs.layers import Layers
from gridworlds.drawing.inputs.number_format import format_signed
from gridworlds.drawing.inputs.render_model import HasTable, RenderModel, read_render_model
from gridworlds.drawing.scenes.compose import compose_scene, compute_default_size
from gridworlds.drawing.scenes.graph_model import fits_graph
from gridworlds.drawing.scenes.scene import Move, Scene
from gridworlds.table.layout import Layout, MapLayout
from gridworlds.table.lazy import LazyP

if TYPE_CHECKING:
    from gridworlds.drawing.backends.pixels import Frame
    from gridworlds.drawing.backends.window import Screen


class RenderableEnv(HasTable, Protocol):
    """An env that renders its frames with a `Renderer`."""

    overlay: Layers | None
    layout: Layout
    spec: EnvSpec | None

    @property
    def metadata(self) -> Mapping[str, float]: ...


class Renderer:
    """Renders the model and its overlay once, then draws the agent on a copy for each frame."""

    def __init__(self, env: RenderableEnv) -> None:
        self._env = env
        self._sources: tuple[object, ...] = (None, None, None)
        self._model: RenderModel
        self._layers: Layers
        self._unwrapped_model: RenderModel
        # Detects in-place edits of `P` when the picture shows its rewards or edges.
        self._serialized_table = b""
        self._static_frame: tuple[Scene, Frame] | None = None
        self._window: Screen | None = None

    def render(self, mode: str, state: int, last_move: Move | None) -> Frame | str | None:
        env = self._env
        self._refresh()
        layers, status = self._layers, ""
        if last_move is not None:
            if self._model is not self._unwrapped_model:
                last_move = self._apply_wrappers(*last_move)
            status = self._describe_move(last_move)
        if mode == "ansi":
            tables = text.render_text(self._model, layers, state)
            return f"{tables}\n{text.encode_for_console(status)}".rstrip() + "\n"

        from gridworlds.drawing.backends import pixels

        if self._static_frame is None:
            size = compute_default_size(self._unwrapped_model, layers.style)
            scene = compose_scene(self._model, layers, *size, is_frame=True)
            self._static_frame = scene, pixels.to_frame(pixels.render_scene(scene))
        scene, static_frame = self._static_frame
        frame = static_frame.copy()
        surface = pixels.as_surface(frame)
        pixels.draw_sprites(surface, scene.get_agent_sprites(state, last_move))
        if status:
            pixels.draw_sprites(surface, [scene.create_status_sprite(status.replace(" -", " −"))])
        if mode == "rgb_array":
            return frame

        from gridworlds.drawing.backends.window import open_screen

        self._window = self._window or open_screen(env.spec.id if env.spec else "gridworlds")
        self._window.show(surface)
        self._window.wait(1 / env.metadata["render_fps"])
        return None

    def _refresh(self) -> None:
        """Read the model again if the overlay, the layout or the table has changed."""
        env = self._env
        sources = (env.overlay, env.layout, env.P)
        replaced = any(new is not old for new, old in zip(sources, self._sources, strict=True))
        if replaced or (
            self._serialized_table and self._serialized_table != _serialize_table(env.P)
        ):
            self._layers, self._unwrapped_model = (
                env.overlay or Layers(),
                _remove_default_slice(read_render_model(env)),
            )
            self._model = _remove_default_slice(self._layers.model or self._unwrapped_model)
            self._sources, self._static_frame = sources, None
            shows_table = fits_graph(self._unwrapped_model) or self._unwrapped_model.payoffs
            self._serialized_table = _serialize_table(env.P) if shows_table else b""

    def _apply_wrappers(self, state: int, action: int, reward: float) -> Move | None:
        """Return the move with the wrappers' action and reward, or None if no action maps to it."""
        inner_actions = self._model.world.inner_actions
        if inner_actions is not None and action not in inner_actions:
            return None
        outer_action = action if inner_actions is None else list(inner_actions).index(action)
        rows = (
            self._unwrapped_model.table.build_row(state)[action],
            self._model.table.build_row(state).get(outer_action, ()),
        )
        wrapped_rewards = (new[2] for old, new in zip(*rows, strict=False) if old[2] == reward)
        return state, outer_action, next(wrapped_rewards, reward)

    def _describe_move(self, move: Move | None) -> str:
        """Format the last action and its reward for the status line."""
        if move is None:
            return ""
        status = f"action {format_label(self._model.action_names[move[1]])}"
        return f"{status}, reward {format_signed(move[2])}" if self._model.rewards_known else status

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
        self._window = None


def _remove_default_slice(model: RenderModel) -> RenderModel:
    """Remove the layout's default `where`, because a frame must show the agent in any state."""
    layout = model.world.layout
    if isinstance(layout, MapLayout) and layout.where:
        return RenderModel(replace(model.world, layout=replace(layout, where={})))
    return model


def _serialize_table(P: object) -> bytes:
    rows = P.get_edited_rows() if isinstance(P, LazyP) else P
    return pickle.dumps(dict(rows) if isinstance(rows, dict) else rows)
