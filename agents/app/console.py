"""Console output that works in any encoding."""

import re
import sys
from contextlib import redirect_stdout

from gridworlds.drawing.backends.text import encode_for_console
from gridworlds.drawing.inputs.label_format import format_label

_ANSI_COLOR_CODE = re.compile(r"\x1b\[\d*m")


def write_output(text: str) -> None:
    """Write to stdout, with ASCII in place of the symbols that it cannot encode."""
    print(encode_for_console(text), end="", flush=True)


def write_diagnostic(message: str) -> None:
    """Write `message` as one line on stderr, with control characters escaped."""
    with redirect_stdout(sys.stderr):
        write_output(f"gridworlds: {format_label(_ANSI_COLOR_CODE.sub('', message))}\n")


def format_error(error: BaseException) -> str:
    """Return the cause of `error` as a message for the user."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return "there is not enough memory for this world"
    return str(error)
