import pygame

from gridworlds.drawing.backends import window


def test_plain_pygame_shares_the_display_window(monkeypatch):
    monkeypatch.setattr(window, "_SystemWindow", window._DisplayWindow)
    one, other = window.Window("one"), window.Window("other")
    for screen, size, color in [(one, 40, "red"), (other, 64, "blue"), (one, 40, "green")]:
        picture = pygame.Surface((size, size))
        picture.fill(color)
        screen.show(picture)
        shown = pygame.display.get_surface()
        assert (shown.get_size(), shown.get_at((5, 5))) == ((size, size), pygame.Color(color))
        assert pygame.display.get_caption()[0] == screen.title
    pygame.event.post(pygame.event.Event(pygame.WINDOWCLOSE, window=None))
    one.wait(0)
    assert one.closed
    assert other.closed
    pygame.display.quit()
