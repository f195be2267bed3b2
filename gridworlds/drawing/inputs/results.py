"""Reads a `Plottable` result into arrays in the order of the drawn model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridworlds.drawing.inputs.number_format import format_short
from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.table.names import Names, is_pandas
from gridworlds.table.plot_data import Floats, LazySteps, PlotData, Plottable, ValueData, VisitData

VISITS = "visits"
MAX_EPISODE_PATHS = 5
"""Up to this many episodes are drawn as lines. More would hide the cells."""


@dataclass(frozen=True, eq=False)
class Result:
    """A result's arrays in the table's order. For a finite horizon, those of the first step."""

    values: Floats | None
    name: str = "value"
    caption: str = ""
    policy: NDArray | None = None
    """S action indices, or S×A weights. An index of -1 or a row of zeros draws no action."""
    ties: NDArray[np.bool_] | None = None
    q: Floats | None = None
    bias: Floats | None = None
    paths: tuple[NDArray[np.intp], ...] = ()


def get_plot_data(result: object, by_state: bool = True) -> PlotData | None:
    """Return the data of `result`, or None if it is not `Plottable`.

    With `by_state`, a learner's rows are states even if it learned on observations.
    """
    data = result.get_plot_data() if isinstance(result, Plottable) else None
    if by_state and isinstance(data, ValueData) and data.get_data_by_state is not None:
        return data.get_data_by_state()
    return data


def read_result(result: object, model: RenderModel) -> Result:
    """Read the argument `solution` of `plot`, which may also be a `ValueData`."""
    data = result if isinstance(result, ValueData) else get_plot_data(result)
    if isinstance(data, ValueData):
        return _read_value_data(data, model)
    if isinstance(data, VisitData):
        return _read_visit_data(data, model)
    description, advice = type(result).__name__, "values=, policy= or q="
    if isinstance(result, np.ndarray) or is_pandas(result):
        shape = np.asarray(result).shape
        description += f" of shape {shape}"
        if shape == (model.table.n_states, model.table.n_actions):
            advice = "q= for Q values, policy= for probabilities, or values=visits.sum(axis=1)"
    raise TypeError(
        "solution must be the result of a planner, a learner, assess, rollout or occupancy, not "
        f"{description}. Pass your own data by keyword: {advice}."
    )


def align_axis(
    array: NDArray[Any], labels: Sequence[Hashable] | None, names: Names, axis: int, fill: object
) -> NDArray[Any]:
    """Reorder `axis` of `array`, which `labels` labels, to the order of `names`.

    An index that `labels` lacks gets `fill`. Axis 0 holds states, and axis 1 actions.
    """
    indices = names.match_labels(labels)
    if indices is None:
        if array.shape[axis] != len(names):
            raise ValueError(
                f"The result has {array.shape[axis]} {('states', 'actions')[axis]}, "
                f"but this world has {len(names)}"
            )
        return array
    source = np.moveaxis(array, axis, 0)
    aligned = np.full((len(names), *source.shape[1:]), fill, array.dtype)
    aligned[indices[indices >= 0]] = source[indices >= 0]
    return np.moveaxis(aligned, 0, axis)


def _align(
    array: NDArray[Any], data: ValueData | VisitData, model: RenderModel, fill: object
) -> NDArray[Any]:
    """Reorder an array of shape (S,) or (S, A) to the states and actions of `model`."""
    array = align_axis(np.asarray(array), data.states, model.world.named_states, 0, fill)
    if array.ndim == 1:
        return array
    return align_axis(array, data.actions, model.world.named_actions, 1, fill)


def _map_indices(
    indices: NDArray[Any], labels: Sequence[Hashable] | None, names: Names
) -> NDArray[np.intp]:
    """Convert indices into `labels` to indices into `names`. -1 stays -1."""
    lookup = names.match_labels(labels)
    return indices if lookup is None else np.append(lookup, -1)[indices]


def _read_value_data(data: ValueData, model: RenderModel) -> Result:
    has_horizon = data.values is not None and data.values.ndim == 2

    def read(array: NDArray[Any] | LazySteps | None, fill: object) -> NDArray[Any] | None:
        if array is None:
            return None
        return _align(array[0] if has_horizon else np.asarray(array), data, model, fill)

    values, q, visits = read(data.values, np.nan), read(data.q, np.nan), read(data.visits, 0)
    caption = f"the first of {data.run_count:,} runs" if data.run_count > 1 else ""
    policy = None if data.policy is None else data.policy[0] if has_horizon else data.policy
    if policy is not None and policy.ndim == 1:
        actions = _map_indices(policy.astype(np.intp), data.actions, model.world.named_actions)
        policy = _align(actions, data, model, -1)
    elif policy is not None:
        policy = np.nan_to_num(_align(policy, data, model, 0))

    if values is None:
        if policy is None and visits is not None:
            return replace(_read_pair_visits(visits.astype(float)), caption=caption)
        return Result(None, caption=caption, policy=policy)
    if visits is not None:
        if q is not None:
            # In a learner's Q table, -inf marks a masked action.
            q = np.where(np.isneginf(q), np.nan, q)
        if policy is not None:
            visited = visits.reshape(len(visits), -1).any(axis=1)
            policy = np.where(visited, policy.T, -1 if policy.ndim == 1 else 0).T
    values = np.where(model.terminal, np.nan, values)
    result = Result(
        values, caption=caption, policy=policy, ties=read(data.optimal_actions, False), q=q
    )
    if (gain := read(data.gain, np.nan)) is None:
        return result
    gain = np.where(model.terminal, np.nan, gain)
    low, high = np.fmin.reduce(gain), np.fmax.reduce(gain)
    if high - low > 2 * data.error_bound + 1e-9 * abs(high):
        return replace(result, values=gain, name="gain", bias=values)
    caption = f"gain {format_short(np.nan_to_num(high))} per step"
    return replace(result, name="bias", caption=caption)


def _read_pair_visits(visits: Floats) -> Result:
    """Read S×A visits as the visits of each state and the relative frequency of each action."""
    is_infinite = np.isinf(visits)
    weights = np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, visits)
    return Result(visits.sum(axis=1), VISITS, policy=weights)


def _read_visit_data(data: VisitData, model: RenderModel) -> Result:
    """Read the visits, with a few episodes as paths or many episodes as action counts."""
    if data.visits is None:
        raise ValueError("This result has no visits per state (visits is None), so cannot be drawn")
    visits = _align(data.visits, data, model, 0)
    if not (visits >= 0).all():
        raise ValueError("An occupancy is never negative or NaN; pass Q values by keyword, as q=")
    if visits.ndim == 2:
        return _read_pair_visits(visits)
    if (episodes := data.episodes) is None:
        return Result(visits, VISITS)
    states, actions = model.world.named_states, model.world.named_actions
    if len(episodes) <= MAX_EPISODE_PATHS:
        steps = (episodes[index] for index in range(len(episodes)))
        paths = (np.append(episode.states, episode.next_states[-1:]) for episode in steps)
        return Result(
            visits, VISITS, paths=tuple(_map_indices(path, data.states, states) for path in paths)
        )
    joined, counts = episodes.joined(), np.zeros((len(states), len(actions)))
    rows = _map_indices(joined.states, data.states, states)
    columns = _map_indices(joined.actions, data.actions, actions)
    np.add.at(counts, (rows, columns), (rows >= 0) & (columns >= 0))
    return Result(visits, VISITS, policy=counts)
