"""A progress bar that appears only for long computations, in a terminal or a notebook."""

import sys
from collections.abc import Iterable, Iterator
from time import perf_counter

DELAY_SECONDS = 2.0


def track_progress[Item](
    items: Iterable[Item], label: str, total: int | None = None
) -> Iterator[Item]:
    """Yield `items`, and show a progress bar once they have taken `DELAY_SECONDS`."""
    remaining = iter(items)
    deadline = perf_counter() + DELAY_SECONDS
    for completed_count, item in enumerate(remaining, start=1):
        yield item
        if perf_counter() > deadline:
            yield from _wrap_in_progress_bar(remaining, label, total, completed_count)
            return


def _wrap_in_progress_bar[Item](
    items: Iterator[Item], label: str, total: int | None, completed_count: int
) -> Iterable[Item]:
    if "ipykernel" not in sys.modules and not (sys.stderr and sys.stderr.isatty()):
        return items
    # The plain bar works in notebooks too, and needs no widgets.
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, initial=completed_count, leave=False)
