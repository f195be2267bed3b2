"""Value iteration (Sutton and Barto, section 4.4): v(s) ← max over a of q(s, a)."""

from numpy.typing import ArrayLike

from agents.core.mdp import Model
from agents.core.solution import Solution
from agents.planning.support.lifecycle import finish_planning, start_planning


def value_iteration(
    env: Model,
    gamma: float | None = None,
    tol: float = 1e-8,
    *,
    max_iter: int | None = None,
    history: bool = False,
    finish: bool = True,
    initial_values: ArrayLike | None = None,
    in_place: bool = False,
) -> Solution:
    """Back up every state until the values are proven to be within `tol` of the optimum.

    With `in_place=True` a sweep takes the states in order, and each sees the new values of those
    before it. Where sweeps cannot get there, `solve` finishes the job, and the solution says so;
    with `finish=False` that is a `ConvergenceError`.
    """
    bellman, recorder, settled = start_planning(
        "value_iteration", env, gamma, tol, max_iter, history
    )
    values = recorder.start_from(initial_values)
    for _ in recorder:
        before = values
        if in_place:
            values = bellman.sweep_in_place(values)
        else:
            values = bellman.max_over_actions(bellman.compute_q_values(values))
        recorder.record(values)
        if settled(values, before):
            break
    return finish_planning(recorder, settled, finish)
