"""Find the variables that explain why one state and action had different outcomes."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from gridworlds.table.probing.references import UNSET, Reference
from gridworlds.table.types import Env
from gridworlds.table.wrappers.layers import list_layers
from gridworlds.tabulation.runner import StepError
from gridworlds.tabulation.search import ConflictError, Search
from gridworlds.tabulation.states import HiddenVariable, list_active_layers
from gridworlds.tabulation.transition_log import are_rows_equal

_REPEATS = 12  # An unintercepted coin toss repeats this often with probability 2e-4.


class Explanation(NamedTuple):
    """The cause of a conflict.

    Attributes:
        variables: The variables that the outcome depends on. Empty if none was found.
        counts_steps: Whether one of them is a step counter.
        is_repeatable: Whether each visit gives the same outcomes every time.
    """

    variables: tuple[HiddenVariable, ...]
    counts_steps: bool
    is_repeatable: bool


def find_horizon(conflict: ConflictError) -> int | None:
    """Return the step of the conflict, if its only difference is that the episode terminates."""
    is_terminal = all(outcome.terminated for outcome in conflict.rows[1].probabilities)
    if is_terminal and are_rows_equal(*conflict.rows, ignore_terminated=True):
        return conflict.visits[1].step_count + 1
    return None


def explain_conflict(search: Search, conflict: ConflictError) -> Explanation:
    """Give each variable at the second visit its value at the first, and keep those that matter."""
    runner, (first, second), action = search.runner, conflict.visits, conflict.action
    layers = runner.copy.layers
    repeats = 1 if runner.mode.samples else _REPEATS
    if not all(search.are_outcomes_equal(x, x, action) for x in conflict.visits * repeats):
        return Explanation((), False, False)

    runner.restore_visit(second)
    second_fingerprints = dict(search.variables.read_fingerprints())
    runner.restore_visit(first)
    first_fingerprints = dict(search.variables.read_fingerprints())
    paths = sorted({path for path, _ in first_fingerprints.items() ^ second_fingerprints.items()})
    elapsed = abs(second.step_count - first.step_count)
    variables = {path: search.variables.build_hidden_variable(path) for path in paths}
    values = {path: _copy_value(variable, layers) for path, variable in variables.items()}
    runner.restore_visit(second)
    counters = []
    for path, variable in variables.items():
        value = variable.find_reference(layers).get_value()
        if type(value) is type(values[path]) is int and abs(value - values[path]) == elapsed:
            counters.append(path)

    def assign_values(assigned: Sequence[tuple[HiddenVariable, object]]) -> None:
        for variable, value in assigned:
            variable.find_reference(layers).set_value(_copy_object(value, layers))

    irrelevant: list[tuple[HiddenVariable, object]] = []
    relevant = []
    for path in sorted(paths, key=lambda path: path not in counters):
        trial = [*irrelevant, (variables[path], values[path])]
        try:
            is_same = search.are_outcomes_equal(
                second, second, action, partial(assign_values, trial)
            )
        except StepError, AttributeError, TypeError:  # The mixture of two visits is invalid.
            is_same = False
        if is_same:
            irrelevant = trial
        else:
            relevant.append(path)
    counts_steps = any(path in counters for path in relevant)
    return Explanation(tuple(variables[path] for path in relevant), counts_steps, True)


def list_state_variables(search: Search) -> list[HiddenVariable]:
    """Return variables that determine the observations found so far, and the hidden variables."""
    reader = search.runner.reader
    visits = [visit for visit in search.log.first_visits.values() if visit.fingerprints]
    rows = [dict(visit.fingerprints) for visit in visits]
    observations = [reader.strip_hidden(visit.state) for visit in visits]
    columns = {path: [row.get(path) for row in rows] for path in sorted(set().union(*rows))}
    variables = {path: search.variables.build_hidden_variable(path) for path in columns}
    # Logs and counters have the most values, so they are removed first.
    for path in sorted(columns, key=lambda path: -len(set(columns[path]))):
        if variables[path] not in reader.hidden:
            others = [column for other, column in columns.items() if other != path]
            keys = [tuple(column[index] for column in others) for index in range(len(rows))]
            if len(set(keys)) == len(set(zip(keys, observations, strict=True))):
                del columns[path]
    return list(dict.fromkeys([*(variables[path] for path in columns), *reader.hidden]))


def _copy_value(variable: HiddenVariable, layers: Sequence[Env]) -> Any:
    return _copy_object(variable.find_reference(layers).get_value(), layers)


def _copy_object(value: object, layers: Sequence[Env]) -> object:
    try:
        return copy.deepcopy(value, {id(each): each for each in (*layers, UNSET)})
    except Exception:  # An uncopyable value is assigned as it is.
        return value


def format_access(variable: HiddenVariable, env: Env, copied_layers: Sequence[Env]) -> str:
    """Return a Python expression that reads `variable` from the real `env`."""
    if isinstance(variable.root, int):
        layers = list_layers(env)
        base = list_active_layers(env)[variable.root]
        depth = next(depth for depth, layer in enumerate(layers) if layer is base)
        is_unwrapped = getattr(env, "unwrapped", None) is base
        expression = "env.unwrapped" if is_unwrapped else "env" + ".env" * depth
        value = copied_layers[variable.root]
    else:
        expression, value = variable.root.label, variable.root.get_value()
    for name in variable.path:
        expression += f"[{name!r}]" if type(value) is dict else f".{name}"
        value = Reference(value, name).get_value()
    return expression
