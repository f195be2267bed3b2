"""Inspect user code on which the defaults of `inspect` fail."""

import inspect
from annotationlib import Format
from collections.abc import Callable


def get_signature(function: Callable[..., object]) -> inspect.Signature:
    """Return the signature of `function`, whose annotations may use names that are undefined."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)
