"""A window that coexists with other pygame windows and survives `pygame.quit()`."""

import os
import time

import pygame

from gridworlds.drawing.backends.notebook import CellOutput, is_in_notebook

POLL_SECONDS = 0.02
"""The interval at which `Window.wait` polls for events."""

_NO_SIGNAL_HANDLERS_HINT = "SDL_NO_SIGNAL_HANDLERS"
_SENTINEL_EVENT = pygame.NUMEVENTS - 2
"""An unused event type. Its blocked flag detects a restart of pygame."""


def open_screen(title: str) -> Screen:
    """Return a notebook output if this process is a Jupyter kernel, else a window."""
    return CellOutput(title) if is_in_notebook() else Window(title)


def _init_display() -> None:
    """Initialize the display without SDL's signal handlers, which would swallow SIGTERM.

    SDL reads the hint only while it initializes, so the variable is removed again.
    """
    is_set_by_user = _NO_SIGNAL_HANDLERS_HINT in os.environ
    os.environ.setdefault(_NO_SIGNAL_HANDLERS_HINT, "1")
    try:
        pygame.display.init()
    finally:
        if not is_set_by_user:
            del os.environ[_NO_SIGNAL_HANDLERS_HINT]


def _mark_display() -> None:
    """Change two settings that a restart of pygame, or of its display, resets."""
    pygame.event.set_blocked(_SENTINEL_EVENT)
    pygame.display.set_allow_screensaver(True)


def _is_display_marked() -> bool:
    display = pygame.display
    return (
        display.get_init()
        and pygame.event.get_blocked(_SENTINEL_EVENT)
        and display.get_allow_screensaver()
    )


class _DisplayWindow:
    """Emulates pygame-ce's `pygame.Window` with the single display window of plain pygame.

    All envs then share that window, as Gymnasium's envs do.
    """

    _hidden = False

    def __init__(self, title: str, size: tuple[int, int]) -> None:
        self.title, self.size = title, size

    def get_surface(self) -> pygame.Surface:
        pygame.display.set_caption(self.title)
        surface = pygame.display.get_surface()
        if surface is None or surface.get_size() != self.size or self._hidden:
            surface, _DisplayWindow._hidden = pygame.display.set_mode(self.size), False
        return surface

    def flip(self) -> None:
        pygame.display.flip()

    def destroy(self) -> None:
        # Hide the window, because quitting the display would break other envs that use it.
        pygame.display.set_mode(pygame.display.get_window_size(), pygame.HIDDEN)
        _DisplayWindow._hidden = True


_SystemWindow = pygame.Window if hasattr(pygame, "Window") else _DisplayWindow


class Window:
    """A window that opens on the first `show`, and reopens after a pygame restart until closed."""

    _open_windows: dict[Window, pygame.Window | _DisplayWindow] = {}  # noqa: RUF012
    _invalid_windows: list[pygame.Window | _DisplayWindow] = []  # noqa: RUF012
    """Windows destroyed by a display restart. They stay referenced to avoid a double free."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.closed = False
        self._shown_at = time.monotonic()

    def show(self, surface: pygame.Surface) -> None:
        if self.closed:
            return
        self._start_display()
        if self not in self._open_windows:
            self._open_windows[self] = _SystemWindow(self.title, surface.get_size())
        window = self._open_windows[self]
        if window.size != surface.get_size():
            window.size = surface.get_size()
        window.get_surface().blit(surface, (0, 0))
        window.flip()

    def wait(self, interval: float) -> None:
        """Process the events of all windows until `interval` seconds after the previous wait."""
        deadline = self._shown_at + interval
        while not self.closed:
            self._process_events(pygame.WINDOWCLOSE, pygame.WINDOWEXPOSED, pygame.MOUSEMOTION)
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                break
            time.sleep(min(remaining, POLL_SECONDS))
        self._shown_at = time.monotonic()

    def get_events(self) -> list[pygame.event.Event]:
        """Return the events since the previous call. The close button sets `closed`."""
        return [] if self.closed else self._process_events()

    def close(self) -> None:
        self.closed = True
        self._discard_invalid_windows()
        if self in self._open_windows:
            self._open_windows.pop(self).destroy()

    def _process_events(self, *types: int) -> list[pygame.event.Event]:
        self._start_display()
        events = pygame.event.get(types or None)
        for event in events:
            # The event has no window if it belongs to the display's own window.
            source = getattr(event, "window", None)
            owners = [
                wrapper
                for wrapper, window in self._open_windows.items()
                if window is source or (source is None and isinstance(window, _DisplayWindow))
            ]
            if types and not owners and event.type == pygame.WINDOWCLOSE:
                # The event belongs to another library's window, so requeue it.
                pygame.event.post(event)
            for owner in owners:
                if event.type == pygame.WINDOWCLOSE:
                    owner.close()
                elif event.type == pygame.WINDOWEXPOSED:
                    self._open_windows[owner].flip()
        return events

    @classmethod
    def _start_display(cls) -> None:
        cls._discard_invalid_windows()
        if not pygame.display.get_init():
            _init_display()
        _mark_display()

    @classmethod
    def _discard_invalid_windows(cls) -> None:
        if not _is_display_marked():
            cls._invalid_windows.extend(cls._open_windows.values())
            cls._open_windows.clear()


type Screen = Window | CellOutput
