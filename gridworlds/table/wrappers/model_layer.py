"""Read the layer that has the `P`: its table, start, goals, labels and layout."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Number

import numpy as np
from numpy.typing import NDArray

from gridworlds.table import Table, read_env_table
from gridworlds.table.checks import ENTRY_FORMAT
from gridworlds.table.layout import GOAL, read_cells, read_layout
from gridworlds.table.names import Names
from gridworlds.table.starts import read_goals
from gridworlds.table.types import Env
from gridworlds.table.variables import read_variables
from gridworlds.table.world import World
from gridworlds.table.wrappers.layers import (
    NoModelError,
    WrapperEffect,
    classify_wrapper,
    get_own_attribute,
    get_step_limit,
    has_table,
    list_layers,
)


def read_model_layer(env: Env) -> World:
    """Return the model that the attributes of `env` declare.

    Raises:
        NoModelError: If `env.P` does not have the structure of a transition table.
        ValueError: If it has that structure, and an entry is invalid.
    """
    table = _read_table(env)
    # A wrapper's table has the inner start, goals and layout only if its states are the same.
    layers = list(_iterate_layers_with_same_states(env))
    base = layers[-1] if _count_actions(layers[-1]) == table.n_actions else env
    state_names = _get_first(_read_labels(x, "state_names", table.n_states) for x in layers)
    gap_states = get_own_attribute(env, "gap_states") or ()
    return World(
        table,
        start=_get_first(read_start(layer, table) for layer in layers),
        goal_states=_get_first(read_goal_states(layer, table) for layer in layers),
        layout=read_layout(env if get_own_attribute(env, "layout") is not None else base, table),
        step_limit=get_step_limit(env),
        state_names=state_names,
        action_names=_get_first(
            _read_labels(layer, "action_names", table.n_actions) for layer in (env, base)
        ),
        variables=_get_first(
            read_variables(layer, state_names or table.states) for layer in layers
        ),
        estimated=get_own_attribute(env, "estimated") is True,
        notes=tuple(get_own_attribute(env, "table_notes") or ()),
        observation_keys=get_own_attribute(env, "observation_keys"),
        gap_states=tuple(state for state in gap_states if state < table.n_states),
    )


def _read_table(env: Env) -> Table:
    name = type(env).__name__
    alternative = "`gridworlds.tabulate(env)` derives the model from `reset` and `step` instead."
    if callable(env.P) or _holds_matrices(env.P):
        form = "is a function" if callable(env.P) else "holds matrices of probabilities"
        raise NoModelError(
            f"The `P` of {name} {form}, where `P[state][action]` should list {ENTRY_FORMAT}. "
            "Read arrays "
            'with `agents.MDP.from_arrays(P, R)`, adding `layout="sas"` if they are indexed '
            f"[state, action, next state]; and a function with `gridworlds.from_function`. "
            f"{alternative}"
        )
    try:
        return read_env_table(env)
    except (ValueError, TypeError) as error:
        if has_table(env):
            raise
        cause = str(error).removesuffix(".")
        raise NoModelError(
            f"The `P` of {name} is not a transition table: {cause}. {alternative}"
        ) from None


def _holds_matrices(P: object) -> bool:
    """Return whether `P[i][j]` is a row of numbers instead of a list of entries."""
    for _ in range(2):
        if hasattr(P, "tocsr") or isinstance(P, np.matrix):
            return True
        if not isinstance(P, Mapping | Sequence | np.ndarray) or not np.iterable(P) or not len(P):
            return False
        P = P[next(iter(P))] if isinstance(P, Mapping) else P[0]
    return isinstance(P, list | np.ndarray) and len(P) > 0 and isinstance(P[0], Number)


def _iterate_layers_with_same_states(env: Env) -> Iterator[Env]:
    """Yield the layers down to the first whose `reset` may change the observation."""
    for layer in list_layers(env):
        yield layer
        if classify_wrapper(layer, "reset") is not WrapperEffect.NOTHING:
            return


def read_start(layer: Env, table: Table) -> NDArray[np.float64] | None:
    """Return the start distribution that `layer` declares for `table`, or None."""
    for name in ("initial_state_distrib", "isd"):
        start = get_own_attribute(layer, name)
        if start is not None and np.shape(start) == (table.n_states,):
            return _make_read_only(np.array(start, dtype=float))
    return None


def read_goal_states(layer: Env, table: Table) -> NDArray[np.intp] | None:
    """Return the indices of `layer.goal_states`, or else of the G cells of its `desc`, or None."""
    goals = get_own_attribute(layer, "goal_states")
    if goals is not None:
        names = Names(table.states, _read_labels(layer, "state_names", table.n_states))
        with suppress(
            ValueError
        ):  # The goals of a table that was replaced must not stop a planner.
            indices = read_goals(list(goals) if isinstance(goals, tuple) else goals, names)
            return _make_read_only(indices) if indices.size else None
        return None
    desc = get_own_attribute(layer, "desc")
    cells = read_cells(desc) if isinstance(desc, np.ndarray | list | tuple) else None
    if cells is None or cells.size != table.n_states:
        return None
    indices = np.flatnonzero(cells == GOAL)
    return _make_read_only(indices) if indices.size else None


def _read_labels(layer: Env, attribute: str, count: int) -> Sequence[Hashable] | None:
    """Return an immutable form of the attribute if it has `count` labels, and otherwise None."""
    labels = get_own_attribute(layer, attribute)
    if isinstance(labels, Mapping) and all(index in labels for index in range(count)):
        labels = [labels[index] for index in range(count)]
    if not isinstance(labels, Sequence | np.ndarray) or len(labels) != count:
        return None
    return tuple(labels) if isinstance(labels, list | np.ndarray) else labels


def _make_read_only[Scalar: np.generic](array: NDArray[Scalar]) -> NDArray[Scalar]:
    array.flags.writeable = False
    return array


def _count_actions(layer: Env) -> int | None:
    return getattr(getattr(layer, "action_space", None), "n", None)


def _get_first[T](candidates: Iterator[T | None]) -> T | None:
    return next((candidate for candidate in candidates if candidate is not None), None)
