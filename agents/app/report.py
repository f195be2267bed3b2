"""Formatting of the result of `gridworlds solve` as text or JSON."""

import json
import math

import numpy as np

from agents.app.solving import Result
from agents.evaluation.flow import TOLERANCE
from gridworlds import to_text
from gridworlds.drawing.inputs.label_format import format_label
from gridworlds.table.layout import GridLayout

_COMPARISONS = {
    "Success probability": ("success_probability", "best_success_probability"),
    "Discounted return": ("expected_return", "optimal_return"),
}


def format_text(result: Result) -> str:
    """Return the report for a terminal."""
    solution, evaluation = result.solution, result.evaluation
    method = f"{solution.method}, {_format_count(solution.iterations, 'iteration')}"
    if result.is_time_dependent:
        steps = _format_count(solution.iterations, "step")
        method = f"{solution.method} over {steps}, first one shown"
    if not solution.converged:
        method += ", stopped by --max-iter before the values were proven"
    elif solution.finished_by != solution.method:
        method += f", finished by {solution.finished_by}"
    states = _format_count(len(solution.states), "state")
    actions = _format_count(len(solution.actions), "action")
    heading = [
        f"{format_label(result.name)}: {states}, {actions}",
        f"Discount (gamma): {solution.gamma:.12g}",
        f"Method: {method}",
        f"Error bound: {solution.error_bound:.1e}",
    ]

    summary = []
    if result.start_value is not None:
        mean = _format_number(
            result.start_value, solution.error_bound if solution.converged else 0.0
        )
        summary.append(f"Mean value over the start: {mean}")
    horizon_text, error = "with no step limit", TOLERANCE
    if evaluation.horizon < math.inf:
        horizon_text, error = f"within {_format_count(int(evaluation.horizon), 'step')}", 0.0
    for label, (achieved, best) in _COMPARISONS.items():
        if achieved in evaluation.metrics:
            summary.append(
                f"{label} {horizon_text}: {_format_number(evaluation.metrics[achieved], error)} "
                f"(best possible {_format_number(evaluation.metrics.get(best), error)})"
            )
    if evaluation.error_message:
        summary.append(f"Evaluation {horizon_text} is incomplete: {evaluation.error_message}")
    summary += [f"Saved {format_label(path)}" for path in result.saved_paths]
    blocks = ["\n".join(heading), to_text(result.mdp, solution), "\n".join(summary)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def format_json(result: Result) -> str:
    """Return the report as one JSON object."""
    solution, evaluation, mdp = result.solution, result.evaluation, result.mdp
    values, policy = solution.values, solution.policy
    grid_shape = mdp.layout.cells.shape if isinstance(mdp.layout, GridLayout) else None
    states = mdp.named_states.labels
    report = {
        "world": result.name,
        "gamma": solution.gamma,
        "method": solution.method,
        "finished_by": solution.finished_by,
        "iterations": solution.iterations,
        "converged": solution.converged,
        "error_bound": _encode_json_number(solution.error_bound),
        "start_value": _encode_json_number(result.start_value),
        "horizon": None if evaluation.horizon == math.inf else int(evaluation.horizon),
        **{
            name: _encode_json_number(evaluation.metrics.get(name))
            for names in _COMPARISONS.values()
            for name in names
        },
        "not_graded": evaluation.error_message,
        "shape": grid_shape,
        "states": None if isinstance(states, range) else [str(name) for name in states],
        "actions": [str(name) for name in mdp.named_actions.labels],
        "values": [
            _encode_json_number(value)
            for value in (values[0] if result.is_time_dependent else values).tolist()
        ],
        "policy": (policy[0] if result.is_time_dependent else policy).tolist(),
        "policy_by_step": policy.tolist() if result.is_time_dependent else None,
    }
    return json.dumps(report, allow_nan=False) + "\n"


def _encode_json_number(number: float | None) -> float | str | None:
    """Encode infinity as a string that Python's `float` and JavaScript's `Number` both parse."""
    return json.dumps(number) if number in (math.inf, -math.inf) else number


def _format_number(number: float | None, error: float) -> str:
    """Format with six decimals; for a tiny `number`, with the digits that exceed `error`."""
    if number is None:
        return "unknown"
    if 0 < abs(number) <= error:
        return f"0 +/- {error:.1e}"
    if 0 < abs(number) < 1e-4:
        significant_digits = math.log10(abs(number)) - math.log10(error) if error else 6
        return f"{number:.{min(max(int(significant_digits), 1), 6)}g}"
    return np.format_float_positional(number + 0.0, precision=6, trim="-")


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
