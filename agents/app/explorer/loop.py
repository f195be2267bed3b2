"""The event loop, which applies window events and timers to an `Explorer`."""

import time

import pygame

from agents.app.explorer.state import Explorer
from agents.app.explorer.view import PANEL_RECT, View
from gridworlds.drawing.backends.window import Window

FRAME_SECONDS, SWEEP_SECONDS, STEP_SECONDS = 1 / 60, 0.1, 0.3
"""The intervals between frames, between displayed sweeps, and between the agent's steps."""
STEPS_PER_SPEEDUP, MAX_STEPS_PER_FRAME = 20, 500
"""A running learner takes one more step per frame after every `STEPS_PER_SPEEDUP` steps."""
MAX_SWEEP_SECONDS = 0.1
"""The longest time spent on sweeps before events are processed again."""


def explore(explorer: Explorer) -> None:
    """Show `explorer` in a window until it is closed."""
    try:
        loop = EventLoop(explorer)
        try:
            if pygame.display.get_driver() == "offscreen":
                raise pygame.error("there is no display")
            while not loop.window.closed:
                loop.update(time.monotonic())
                time.sleep(FRAME_SECONDS)
        finally:
            loop.close()
    except pygame.error as error:
        raise OSError(
            f"cannot open a window: {error}. `gridworlds solve --plot FILE` needs none"
        ) from error


class EventLoop:
    def __init__(self, explorer: Explorer) -> None:
        self.explorer, self.view = explorer, View(explorer)
        self.window = Window(f"gridworlds explore {explorer.name}")
        self.window.show(self.view.render())
        self._dragging = False
        self._next_sweep = self._next_step = 0.0

    def update(self, now: float) -> None:
        """Handle the pending events, run the timers that are due at `now`, and redraw."""
        events = self.window.get_events()
        for event in events:
            self._handle_event(event)
        if self.explorer.finished or self.window.closed:
            self.close()
        elif self._advance(now) or events:
            self.window.show(self.view.render())

    def close(self) -> None:
        self.explorer.quit()
        self.window.close()

    def _advance(self, now: float) -> bool:
        explorer, planner = self.explorer, self.explorer.planner
        changed = planner.poll_jobs()
        if learner := explorer.learner:
            changed |= learner.poll_jobs()
            if explorer.running and now >= self._next_sweep:
                self._next_sweep, changed = now + SWEEP_SECONDS, True
                learner.advance(
                    min(1 + learner.step_count // STEPS_PER_SPEEDUP, MAX_STEPS_PER_FRAME)
                )
        if explorer.is_sweeping and now >= self._next_sweep:
            self._next_sweep, changed = now + SWEEP_SECONDS, True
            deadline = time.monotonic() + MAX_SWEEP_SECONDS
            # Show the first sweeps one at a time, and later sweeps in growing batches.
            for _ in range(1 + planner.sweeps // 10):
                planner.sweep()
                if not explorer.is_sweeping or time.monotonic() > deadline:
                    break
        if explorer.playing and now >= self._next_step:
            explorer.step_policy()
            self._next_step, changed = now + STEP_SECONDS * (1 + 2 * explorer.episode.ended), True
        return changed

    def _handle_event(self, event: pygame.event.Event) -> None:
        if event.type == pygame.QUIT:
            self.explorer.quit()
        elif event.type == pygame.KEYDOWN:
            # Ignore shortcuts such as Ctrl-S.
            if not event.mod & (pygame.KMOD_CTRL | pygame.KMOD_ALT | pygame.KMOD_GUI):
                key = pygame.key.name(event.key)
                self._press_button(*[f"shift+{key}"] * bool(event.mod & pygame.KMOD_SHIFT), key)
        elif event.type == pygame.MOUSEBUTTONDOWN:
            self._handle_click(event.pos, event.button)
        elif event.type == pygame.MOUSEBUTTONUP:
            self._dragging = False
        elif event.type == pygame.MOUSEMOTION:
            self.view.pointer = event.pos
            if self._dragging and (state := self.view.get_state_at(*event.pos)) is not None:
                self.explorer.drag(state)

    def _handle_click(self, position: tuple[int, int], button: int) -> None:
        if PANEL_RECT.collidepoint(position):
            if button == pygame.BUTTON_LEFT:
                self._press_button(
                    self.view.panel.get_key_at(
                        position[0] - PANEL_RECT.left, position[1] - PANEL_RECT.top
                    )
                )
        elif button in (pygame.BUTTON_LEFT, pygame.BUTTON_RIGHT):
            state = self.view.get_state_at(*position)
            if state is not None:
                self.explorer.set_notice()
                self.explorer.click(state, erase=button == pygame.BUTTON_RIGHT)
                self._dragging = True

    def _press_button(self, *keys: str | None) -> None:
        """Press the button of the first key in `keys` that has one."""
        buttons = {button.key: button for _, button in self.view.panel.buttons}
        for key in keys:
            if key in buttons:
                self.explorer.set_notice()
                buttons[key].press()
                return
