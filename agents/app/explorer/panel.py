"""The panel of buttons, as a `Scene`."""

from agents.app.explorer.controls import Button, Section, Stepper
from gridworlds.drawing.scenes.colors import (
    BLUE,
    DARK_GRAY,
    EMPTY_CELL,
    FOREGROUND,
    LIGHT_GRAY,
    WHITE,
    blend,
)
from gridworlds.drawing.scenes.polygons import build_rounded_rectangle
from gridworlds.drawing.scenes.scene import Box, Scene, measure_text

MARGIN, GAP, ROW_HEIGHT, FONT_SIZE, KEY_FONT_SIZE = 16, 5, 30, 14, 12
_KEY_LABELS = {"left": "←", "up": "↑", "down": "↓", "right": "→", "escape": "Esc"}


class Panel(Scene):
    def __init__(self, sections: tuple[Section, ...], width: int, height: int) -> None:
        super().__init__(width, height)
        self.buttons: list[tuple[Box, Button]] = []
        self.add_polygons("panel", Box(0, 0, width + 1, height + 1).corners, EMPTY_CELL)
        top = 6
        for section in sections:
            self.add_text(
                section.title, complex(MARGIN, top + 15), 13, DARK_GRAY, bold=True, align="left"
            )
            top += 27 if section.title else 6
            for row in section.rows:
                box = Box(MARGIN, top, width - 2 * MARGIN, ROW_HEIGHT)
                if isinstance(row, Stepper):
                    self._draw_stepper(row, box)
                else:
                    self._draw_row(row, box)
                top += ROW_HEIGHT + GAP

    def get_key_at(self, x: float, y: float) -> str | None:
        """Return the key of the button at pixel (x, y), or None."""
        for box, button in self.buttons:
            if box.left <= x < box.right and box.top <= y < box.bottom:
                return button.key
        return None

    def _draw_stepper(self, stepper: Stepper, box: Box) -> None:
        middle = 1j * box.center.imag
        self.add_text(stepper.label, box.left + middle, FONT_SIZE, align="left")
        self.add_text(
            stepper.value_text, box.right - 168 + middle, FONT_SIZE + 1, bold=True, align="right"
        )
        self._draw_row(
            (stepper.decrement, stepper.increment), Box(box.right - 156, box.top, 156, box.height)
        )

    def _draw_row(self, buttons: tuple[Button, ...], box: Box) -> None:
        """Give each button its minimum width plus an equal part of the remaining width."""
        min_widths = [sum(_measure_button(button)) for button in buttons]
        spare = (box.width - GAP * (len(buttons) - 1) - sum(min_widths)) / len(buttons)
        left = box.left
        for button, min_width in zip(buttons, min_widths, strict=True):
            self._draw_button(button, Box(left, box.top, min_width + spare, box.height))
            left += min_width + spare + GAP

    def _draw_button(self, button: Button, box: Box) -> None:
        self.buttons.append((box, button))
        fill_color, text_color = (BLUE, WHITE) if button.is_active else (WHITE, FOREGROUND)
        self.add_polygons(
            "edge",
            box.center + build_rounded_rectangle(box.width, box.height, 7),
            blend(fill_color, LIGHT_GRAY, 0.7),
        )
        self.add_polygons(
            "button",
            box.center + build_rounded_rectangle(box.width - 2, box.height - 2, 6),
            fill_color,
        )
        key_width, label_width = _measure_button(button)
        left = box.center - (key_width + label_width) / 2
        self.add_polygons(
            "key",
            left + key_width / 2 + build_rounded_rectangle(key_width, 19, 4),
            blend(fill_color, text_color, 0.13 + 0.1 * button.is_active),
        )
        self.add_text(
            _get_key_label(button), left + key_width / 2, KEY_FONT_SIZE, text_color, bold=True
        )
        self.add_text(button.label, left + key_width + 6, FONT_SIZE, text_color, align="left")


def _get_key_label(button: Button) -> str:
    return _KEY_LABELS.get(button.key) or button.key.title()


def _measure_button(button: Button) -> tuple[float, float]:
    """Return the widths of the key label and of the button label."""
    key_width = max(19, KEY_FONT_SIZE * measure_text(_get_key_label(button), bold=True) + 8)
    return key_width, FONT_SIZE * measure_text(button.label) + 6 * bool(button.label)
