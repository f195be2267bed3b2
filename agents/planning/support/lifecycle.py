"""Argument validation and Solution construction, shared by the planners."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.bounds.certification import Certification
from agents.core.conversion import expand_to_actions
from agents.core.errors import UNPROVEN_MESSAGE, ConvergenceError
from agents.core.labels import ResultLabels
from agents.core.mdp import MDP, Model, as_mdp
from agents.core.solution import Solution
from agents.core.types import Indices
from agents.jit.clock import get_time
from agents.planning.support.recorder import Recorder
from agents.planning.support.stopping import StoppingRule
from agents.solvers.bellman import BellmanOperator
from agents.solvers.problem import Problem


def start_planning(
    method: str,
    env: Model,
    gamma: float | None,
    tol: float,
    max_iter: int | None = None,
    history: bool = False,
) -> tuple[BellmanOperator, Recorder, StoppingRule]:
    """Read the model and validate the arguments. Raise if the optimal values are undefined."""
    start_time = get_time()
    problem = Problem(as_mdp(env), gamma, tol)
    bellman = BellmanOperator(problem.mdp, problem.gamma)
    recorder = Recorder(method, bellman, start_time, max_iter, history, problem.tol)
    return bellman, recorder, StoppingRule(problem, bellman, recorder.max_iter)


def finish_planning(recorder: Recorder, stopping: StoppingRule, finish: bool) -> Solution:
    """Return the algorithm's own values if they are proven. If not, `finish` lets `solve` run."""
    certifier = stopping.certifier
    is_truncated = recorder.iteration_count == recorder.max_iter and not stopping.has_stopped
    if is_truncated:
        result = certifier.certify_by_residual(recorder.values, recorder.q)
    else:
        result = certifier.certify(recorder.values)
    if finish and not result.is_proven and not is_truncated:
        result = certifier.optimum
    elif recorder.q is not None:
        result = replace(result, q=recorder.q)
    return build_solution(
        stopping.problem,
        result,
        recorder.method,
        recorder.start_time,
        allow_unproven=is_truncated,
        iterations=recorder.iteration_count,
        history=tuple(recorder.history or ()),
        initial_values=recorder.initial_values,
    )


def build_solution(
    problem: Problem,
    result: Certification,
    method: str,
    start_time: float,
    allow_unproven: bool = False,
    **fields: object,
) -> Solution:
    """Return the solution. Raise `ConvergenceError` if it is unproven, unless that is allowed."""
    mdp = problem.mdp
    layout = (
        mdp.absorbing_model.original_indices,
        mdp.states_without_actions,
        (mdp.n_states, mdp.n_actions),
    )
    return create_solution(
        Solution,
        mdp,
        None if allow_unproven else result.failure,
        values=result.values + 0.0,  # Converts -0.0 to 0.0.
        policy=mdp.get_row_actions(result.policy),
        error_bound=result.error if isinstance(result.error, float) else float(result.error.max()),
        converged=result.is_proven,
        seconds=get_time() - start_time,
        method=method,
        finished_by=result.method or method,
        gamma=problem.gamma,
        _q=partial(_expand_pairs, result.q, *layout, -np.inf),
        _optimal_actions=partial(_expand_pairs, result.ties, *layout, False),
        **{"iterations": 1, "history": (), "initial_values": None} | fields,
    )


def create_solution(
    solution_class: type[Solution], mdp: MDP, failure: str | None, **fields: Any
) -> Solution:
    """Return a solution with the model's labels, or raise it in an error that gives `failure`."""
    solution = solution_class(
        estimated=mdp.estimated,
        states=mdp.table.states,
        actions=mdp.table.actions,
        labels=ResultLabels.from_world(mdp),
        **fields,
    )
    if failure is None:
        return solution
    message = (
        f"{solution.method}{UNPROVEN_MESSAGE}{failure}. This error's .solution is the best found"
    )
    raise ConvergenceError(message, solution)


def _expand_pairs(
    array: NDArray, pairs: Indices, actionless: Indices, shape: tuple[int, int], fill_value: float
) -> NDArray:
    """Convert one number per pair to an (S, A) array."""
    result = expand_to_actions(array, pairs, shape, fill_value)
    result[actionless] = fill_value
    return result
