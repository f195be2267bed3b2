"""Formats numbers with the fewest digits that distinguish them."""

import math
import re

import numpy as np
from numpy.typing import ArrayLike, NDArray


def format_numbers(
    numbers: ArrayLike, max_length: int = 12, decimals: int | None = None, extra_digits: int = 0
) -> list[str]:
    """Format `numbers` with the same number of decimals. NaN becomes an empty string.

    By default, use as many decimals as distinguish the numbers within `max_length` characters.
    """
    array = np.asarray(numbers, dtype=float).ravel()
    if decimals is not None:
        return [_format_fixed(number, decimals) for number in array.tolist()]
    finite = array[np.isfinite(array)]
    largest = float(np.abs(finite).max(initial=0))
    if largest > 0:
        # Treat rounding error as zero.
        array = np.where(np.abs(array) < 1e-13 * largest, 0, array)
    magnitude = math.floor(math.log10(largest)) if largest > 1e-300 else 0
    # Scale by the leading digit's power of ten, to avoid overflow and underflow.
    min_digits, preferred_digits = _choose_digits(
        array[np.isfinite(array)] / 10.0**magnitude, magnitude, extra_digits
    )
    for digits in range(preferred_digits, min_digits - 1, -1):
        texts = [_format_significant(number, digits, magnitude) for number in array.tolist()]
        if max(map(len, texts), default=0) <= max_length:
            return texts
        texts = [re.sub(r"^(-?)0\.", r"\1.", text) for text in texts]
        if max(map(len, texts)) <= max_length:
            break
    return texts


def _choose_digits(scaled: NDArray[np.float64], magnitude: int, extra: int) -> tuple[int, int]:
    """Return the minimum and the preferred number of digits after the leading digit."""
    distinct = np.unique(scaled.round(6))
    if 0 <= magnitude < 7:
        unscaled = scaled * 10.0**magnitude
        nearest = unscaled.round()
        if np.allclose(unscaled, nearest, rtol=1e-7, atol=0):
            return magnitude, magnitude
    spread = float(np.ptp(distinct)) if len(distinct) > 1 else 1.0
    min_digits = min(6, max(1, 1 - math.floor(math.log10(spread))))
    default_digits = max(min_digits, 2 if magnitude >= 0 else 1)
    distinct_count = len(np.unique(distinct.round(default_digits + 2)))
    sufficient = (
        n
        for n in (default_digits, default_digits + 1)
        if len(np.unique(distinct.round(n))) > 0.9 * distinct_count
    )
    # With many distinct numbers, accept that some are printed alike.
    max_digits = default_digits + (2 if distinct_count <= 50 else 1)
    return min(min_digits, 3), max(next(sufficient, max_digits), default_digits + extra)


def _format_significant(number: float, digits: int, magnitude: int) -> str:
    if not math.isfinite(number):
        return "" if math.isnan(number) else "∞" if number > 0 else "-∞"
    if number == 0:
        return "0"
    if not -4 < magnitude < 7:
        return _shorten_exponent(f"{number:.{digits}e}")
    text = f"{number:.{max(0, digits - magnitude)}f}"
    if float(text) != 0:
        return text
    return f"{number:.3f}" if abs(number) >= 0.001 else _shorten_exponent(f"{number:.0e}")


def _format_fixed(number: float, decimals: int) -> str:
    # A float of this magnitude has no fractional digits.
    if not abs(number) < 1e15:
        return _format_significant(number, decimals, 15)
    return f"{round(number, decimals) + 0.0:.{decimals}f}"


def _shorten_exponent(text: str) -> str:
    """Remove the plus sign and the leading zeros of an exponent."""
    return re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", text)


def format_short(number: float) -> str:
    """Format one number to about three significant digits."""
    if not math.isfinite(number):
        return _format_significant(number, 0, 0)
    if 100 <= abs(number) < 1e7:
        return f"{number:.1f}".removesuffix(".0")
    return _shorten_exponent(f"{number + 0.0:.3g}")


def format_signed(number: float) -> str:
    """Format a number as `format_short` does, with a plus sign if it is positive."""
    return f"+{format_short(number)}" if number > 0 else format_short(number)


def use_unicode_minus(text: str) -> str:
    """Replace a leading hyphen with the Unicode minus sign."""
    return "−" + text[1:] if text.startswith("-") else text


def compute_ticks(
    low: float, high: float, max_count: int, integers_only: bool = False
) -> list[float]:
    """Return up to `max_count` evenly spaced round numbers from `low` to `high`."""
    if not high > low:
        return [low]
    power = 10.0 ** math.floor(
        math.log10(max((high - low) / max_count, 1 if integers_only else 1e-300))
    )
    for step in (power, 2 * power, 5 * power, 10 * power, 20 * power):
        multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        if len(multiples) <= max_count:
            break
    return [multiple * step for multiple in multiples]
