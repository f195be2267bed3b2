"""Number and character conventions of text files, shared by the map and CSV readers."""

import re

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
"""A number whose one mark may be a decimal mark or a thousands separator."""

# A no-break space, a typographic minus sign, and two zero-width characters.
_ASCII_REPLACEMENTS = {"\xa0": " ", "−": "-", "\ufeff": "", "\ufe0f": ""}


def normalize_characters(text: str) -> str:
    """Replace the characters that spreadsheets and editors substitute for ASCII ones."""
    if text.isascii():
        return text
    for character, replacement in _ASCII_REPLACEMENTS.items():
        text = text.replace(character, replacement)
    return text
