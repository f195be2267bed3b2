"""Formats labels and probabilities as text that is safe in a terminal, a frame and an SVG file."""

from enum import Enum

# `str.isprintable` rejects these, but Persian words and emoji need them.
_JOINERS = "\u200c\u200d"


def format_label(name: object, max_length: int | None = None) -> str:
    """Return `name` on one line, with control characters escaped, as in `\\x1b`."""
    text = " ".join(str((name.name or name) if isinstance(name, Enum) else name).split())
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c in _JOINERS else ascii(c)[1:-1] for c in text)
    return text if max_length is None or len(text) <= max_length else text[: max_length - 1] + "…"


def format_percent(probability: float) -> str:
    """Format a probability as a percentage, with one decimal near 0% and 100%."""
    return f"{probability:.0%}" if 0.01 <= probability <= 0.99 else f"{probability:.1%}"
