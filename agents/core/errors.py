"""The exceptions that planners raise."""

from collections.abc import Iterator
from contextlib import contextmanager

from agents.core.solution import Solution

UNPROVEN_MESSAGE = " could not prove its answer: "


class ConvergenceError(RuntimeError):
    """The result could not be proven accurate to `tol`.

    Args:
        message: The call that failed, and the cause.
        solution: The best solution found, with `converged=False`; None if there is none.
    """

    def __init__(self, message: str, solution: Solution | None = None) -> None:
        super().__init__(message)
        self.solution = solution


class UnboundedError(ValueError):
    """At `gamma=1`, a cycle has a positive total reward, so the optimal value is infinite."""


@contextmanager
def attribute_errors_to(function_name: str) -> Iterator[None]:
    """Make a `ConvergenceError` name the function that the user called, not an inner planner."""
    try:
        yield
    except ConvergenceError as error:
        _, separator, reason = str(error).partition(UNPROVEN_MESSAGE)
        if separator:
            error.args = (function_name + separator + reason,)
        raise
