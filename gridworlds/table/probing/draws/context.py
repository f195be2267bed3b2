"""The per-thread state of the enumerator: the current scope and the current call."""

import inspect
import random
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

MAX_DRAWS_PER_CALL = 20_000


class DrawError(ValueError):
    """A random draw cannot be enumerated. The message names the draw and the cause."""


class AbortCall(BaseException):
    """Unwinds the enumerated function. `except Exception` in user code does not catch it."""


class BranchPoint(NamedTuple):
    """One discrete random decision.

    Attributes:
        name: The draw that caused it, such as "Generator.integers".
        branch_count: The number of branches.
        probabilities: One positive probability per branch, or None if they are equal.
        stack_hash: A hash of the call stack, which identifies the iterations of a loop.
        offset: The number of branch points since the last call of a generator method.
    """

    name: str
    branch_count: int
    probabilities: tuple[float, ...] | None
    stack_hash: int
    offset: int

    def get_probability(self, branch: int) -> float:
        """Return the probability of the branch with index `branch`."""
        return self.probabilities[branch] if self.probabilities else 1 / self.branch_count


@dataclass(slots=True)
class Scope:
    """The state of one `isolate_global_generators` or `intercept_draws` block.

    Attributes:
        seed: The seed of the private generators, or None to copy the enclosing state.
        parent: The enclosing scope of this thread.
        detects_draws: Whether draws from generators that are not stand-ins are detected.
        generators: The private generators, by class or by the token of a reseeded stand-in.
        constant_seed_tokens: The stand-ins that an enumerated call seeded with a constant.
    """

    seed: int | None
    parent: Scope | None
    detects_draws: bool
    generators: dict[object, Any] = field(default_factory=dict)
    constant_seed_tokens: set[object] = field(default_factory=set)


class Call:
    """One call of the enumerated function, which follows `prefix` and then samples its branches.

    Attributes:
        branches: The index of the branch that was taken at each branch point.
        points: The branch points so far.
        draw_name: The name of the first draw, or None.
        draw_count: The number of calls of generator methods.
        seeded_generators: The real generator of each stand-in that this call seeded, by token.
        error: The reason why the call was aborted.
        float_namespace: The globals of a module that converted a continuous draw with `float`.
        has_imported: Whether the call has started to import a module.
        real_generator: A generator that must be replaced by a stand-in before the call is repeated.
    """

    __slots__ = (
        "_draw_depth",
        "_prefix",
        "_sampler",
        "_stops_at_draw",
        "branches",
        "draw_count",
        "draw_name",
        "error",
        "float_namespace",
        "has_imported",
        "points",
        "real_generator",
        "result",
        "seeded_generators",
    )

    def __init__(
        self, prefix: Sequence[int], sampler: random.Random | None, stops_at_draw: bool = False
    ) -> None:
        self._prefix, self._sampler, self._stops_at_draw = prefix, sampler, stops_at_draw
        self.branches: list[int] = []
        self.points: list[BranchPoint] = []
        self.draw_name: str | None = None
        self.draw_count = self._draw_depth = 0
        self.seeded_generators: dict[object, Any] = {}
        self.error: str | None = None
        self.real_generator: object = None
        self.result: Any = None
        self.has_imported = False
        self.float_namespace: dict[str, Any] | None = None

    def execute(self, function: Callable[[], object]) -> None:
        """Call `function` with this as the current call, and store its result."""
        enclosing_call, THREAD.call = THREAD.call, self
        try:
            self.result = function()
        except AbortCall:
            pass
        except Exception:
            if self.error is None:  # Extension code can convert AbortCall to another exception.
                raise
        finally:
            THREAD.call = enclosing_call

    def record_draw(self, name: str) -> None:
        """Record that the generator method `name` was called."""
        self.draw_name = self.draw_name or name
        self.draw_count += 1
        self._draw_depth = len(self.branches)
        if self._stops_at_draw:
            raise_draw_error(name, "it was called")
        if self.draw_count > MAX_DRAWS_PER_CALL:
            raise_draw_error(name, f"one call makes more than {MAX_DRAWS_PER_CALL:,} draws")

    def choose_branch(
        self, name: str, branch_count: int, probabilities: tuple[float, ...] | None = None
    ) -> int:
        """Record a branch point, and return the index of the branch that this call takes."""
        if branch_count == 1:
            return 0
        depth = len(self.branches)
        if depth < len(self._prefix):
            # An index out of range means that the points differ, which the search detects.
            branch = min(self._prefix[depth], branch_count - 1)
        else:
            branch = self._sample_branch(branch_count, probabilities)
        self.branches.append(branch)
        offset = depth - self._draw_depth
        self.points.append(BranchPoint(name, branch_count, probabilities, _hash_stack(), offset))
        return branch

    def _sample_branch(self, branch_count: int, probabilities: tuple[float, ...] | None) -> int:
        """Sample a branch. A fixed index would never leave a loop that rejects it."""
        THREAD.call = None
        try:
            sampler = self._sampler = self._sampler or random.Random(0)
            if probabilities is None:
                return sampler.randrange(branch_count)
            return sampler.choices(range(branch_count), probabilities)[0]
        finally:
            THREAD.call = self


class _ThreadState(threading.local):
    scope: Scope | None = None
    call: Call | None = None


THREAD = _ThreadState()


def get_branching_call() -> Call | None:
    """Return the current call, or None while it imports a module, which happens only once."""
    call = THREAD.call
    if call is not None and call.has_imported:
        frame = inspect.currentframe()
        while frame is not None and frame.f_code is not Call.execute.__code__:
            if frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__"):
                return None
            frame = frame.f_back
    return call


def _hash_stack() -> int:
    """Hash the distinct call sites below `Call.execute`, so that recursion counts as a loop."""
    call_sites = set()
    frame = inspect.currentframe()
    while frame is not None and (code := frame.f_code) is not Call.execute.__code__:
        call_sites.add((id(code), frame.f_lasti))
        frame = frame.f_back
    return hash(frozenset(call_sites))


def format_draw_error(name: str, cause: str) -> str:
    """Return the message of a `DrawError` for the draw `name`."""
    return f"The random draw {name} cannot be enumerated: {cause}."


def raise_draw_error(name: str, cause: str) -> NoReturn:
    """Abort the current call with a `DrawError`, or raise it directly if there is no call."""
    message = format_draw_error(name, cause)
    if (call := THREAD.call) is None:
        raise DrawError(message)
    call.draw_name, call.error = call.draw_name or name, call.error or message
    raise AbortCall
