"""Reads the layers of a picture from a result or from the user's arrays."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.drawing.inputs.results import Result, read_result
from gridworlds.drawing.inputs.style import DEFAULT_STYLE, Style
from gridworlds.table.layout import WALL, GridLayout
from gridworlds.table.names import Names, align_pandas, is_pandas
from gridworlds.table.plot_data import Floats, Plottable
from gridworlds.table.policies import PolicyLike, read_policy

type Numbers = ArrayLike | Mapping[Any, object]
"""An array, or a mapping or pandas object keyed by state label."""
type Weights = NDArray[np.floating]

MIN_RELATIVE_WEIGHT = 1e-3
"""An action whose probability is below this fraction of the state's largest is not drawn."""


@dataclass(frozen=True, eq=False)
class Layers:
    """Validated copies of the data to draw. NaN in `values` or `q` leaves a cell empty."""

    values: Floats | None = None
    policy: Weights | None = None
    """Shape (S, A): probabilities divided by the state's largest.

    Tied actions all have weight 1.
    """
    selected_actions: NDArray[np.intp] | None = None
    """The action that a solution selects among the tied ones."""
    q: Floats | None = None
    rewards: bool = False
    style: Style = DEFAULT_STYLE
    name: str = "value"
    """The quantity in `values`: "value", "visits", "bias" or "gain"."""
    caption: str = ""
    bias: Floats | None = None
    """The bias, if `values` holds gains that differ between states."""
    paths: tuple[NDArray[np.intp], ...] = ()
    """The state indices of each episode to draw."""
    model: RenderModel | None = None
    """For an overlay: the model with its wrappers applied, which the base env cannot read."""

    @property
    def heading(self) -> str:
        """The name of the quantity, unless it is "value", followed by the caption."""
        return "; ".join(filter(None, [self.name * (self.name != "value"), self.caption]))

    def get_selected_weights(self) -> Weights:
        """Return the policy's weights, with 0 for the tied actions that it does not select."""
        assert self.policy is not None
        return self.policy * self.get_selected_mask()

    def get_selected_mask(
        self, states: int | slice | NDArray[np.intp] = slice(None)
    ) -> NDArray[np.bool_]:
        """Return the mask of the actions that the policy takes in `states`, without other ties."""
        assert self.policy is not None
        selected = self.policy[states] > 0
        if self.selected_actions is None:
            return selected
        return selected & (
            np.arange(selected.shape[-1]) == self.selected_actions[states][..., None]
        )


def find_best_actions(q: Floats) -> NDArray[np.bool_]:
    """Return the mask of each row's maxima, with a relative tolerance for rounding error."""
    return np.isclose(q, np.fmax.reduce(q, axis=-1, keepdims=True), rtol=1e-9, atol=0)


def read_layers(
    model: RenderModel,
    solution: object = None,
    values: Numbers | None = None,
    policy: PolicyLike | None = None,
    q: Numbers | bool | None = None,
    rewards: bool = False,
    style: Style = DEFAULT_STYLE,
) -> Layers:
    """Read the layers of `solution`. An explicit `values`, `policy` or `q` replaces its layer."""
    if not isinstance(rewards, bool | np.bool_):
        raise TypeError("rewards must be True or False; draw an array of rewards as values=")
    if rewards and not model.has_transitions:
        raise ValueError("rewards=True needs an env with a `.P`; gridworlds.tabulate(env) has one")
    if rewards and not model.rewards_known:
        raise ValueError(
            f"The rewards cannot be shown, as {' and '.join(model.world.skipped)} may change "
            "them in ways that no table describes. Pass the inner env, or rewards=False."
        )
    reader, layers = _LayerReader(model), Layers(rewards=bool(rewards), style=style)
    result = None if solution is None else read_result(solution, model)
    if q is True:
        if result is None or result.q is None:
            raise ValueError("q=True needs a solution that has Q values")
        q = result.q
    if q is not None and q is not False:
        layers = replace(layers, q=reader.read_q(q))

    if values is not None:
        layers = replace(layers, values=reader.read_values(values))
    elif result is not None:
        layers = replace(
            layers,
            values=None if result.values is None else reader.read_values(result.values),
            name=result.name,
            caption=result.caption,
            bias=None if result.bias is None else reader.read_values(result.bias),
        )

    if policy is not None:
        result = read_result(policy, model) if isinstance(policy, Plottable) else None
    if result is not None:
        weights, selected_actions = reader.read_result_policy(result)
        return replace(
            layers, policy=weights, selected_actions=selected_actions, paths=result.paths
        )
    return layers if policy is None else replace(layers, policy=reader.read_weights(policy))


def _to_float_array(name: str, data: object) -> Floats:
    try:
        return np.array(np.ma.filled(np.ma.asarray(data, dtype=float), np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None


class _LayerReader:
    """Converts each accepted form of a layer to an array over the table's states and actions."""

    def __init__(self, model: RenderModel) -> None:
        self.model, self.table = model, model.table
        self.state_shapes: list[tuple[int, ...]] = [(self.table.n_states,)]
        if isinstance(model.layout, GridLayout):
            self.state_shapes.append(model.layout.cells.shape)
        elif (variables := model.variables) is not None:
            shape = variables.shape
            if math.prod(shape) == self.table.n_states and np.array_equal(
                variables.get_positions().T, np.indices(shape).reshape(len(shape), -1)
            ):
                self.state_shapes.append(shape)

    def read_values(self, data: object) -> Floats:
        states = self.model.world.named_states
        data = align_pandas(data, "values", states, fill_value=np.nan, partial=True)
        if isinstance(data, Mapping):
            data = _order_by_label("values", data, states, "a state")
        values = self._reshape_by_state("values", data)
        # A terminal state can have nonzero visits, so only its zeros are hidden.
        tolerance = 1e-13 * np.abs(values).max(where=np.isfinite(values), initial=0)
        values[self.model.terminal & (np.abs(values) <= tolerance)] = np.nan
        if isinstance(self.model.layout, GridLayout):
            values[self.model.layout.cells.ravel() == WALL] = np.nan
        return values

    def read_q(self, data: object) -> Floats:
        states, actions = self.model.world.named_states, self.model.world.named_actions
        data = align_pandas(data, "q", states, actions, fill_value=np.nan, partial=True)
        if isinstance(data, Mapping):
            rows = _order_by_label("q", data, states, "a state", missing={})
            data = [
                _order_by_label("q", row, actions, "an action")
                if isinstance(row, Mapping)
                else align_pandas(row, "q", actions, fill_value=np.nan, partial=True)
                for row in rows
            ]
        q = self._reshape_by_state("q", data, self.table.n_actions)
        q[~self.model.available_actions] = np.nan
        return q

    def read_result_policy(self, result: Result) -> tuple[Weights | None, NDArray[np.intp] | None]:
        """Return each action's weight, and the action that a solution selects among its ties."""
        if result.policy is None:
            return None, None
        actions = result.policy if result.policy.ndim == 1 else None
        action_mask = np.arange(self.table.n_actions)[:, None]
        selected = self._normalize_weights(
            result.policy if actions is None else (action_mask == actions).T
        )
        if result.ties is None:
            return selected, None
        selected_actions = selected.argmax(axis=1) if actions is None else actions
        return np.maximum(selected, self._normalize_weights(result.ties)), selected_actions

    def read_weights(self, policy: PolicyLike) -> Weights:
        """Read any policy that `assess` accepts, a partial policy, or a boolean mask of actions."""
        n_actions, skipped = self.table.n_actions, ~self.model.decision_mask
        if (
            is_pandas(policy)
            and np.ndim(cast(Any, policy)) == 2
            and np.asarray(policy).dtype == bool
        ):
            axes = self.model.world.named_states, self.model.world.named_actions
            policy = align_pandas(policy, "policy", *axes, fill_value=False, partial=True).astype(
                bool
            )
        if isinstance(policy, np.ndarray | list | tuple):
            array = policy if isinstance(policy, np.ndarray) else np.array(policy, dtype=object)
            flat_shape = (self.table.n_states, n_actions)
            for shape in self.state_shapes[1:]:
                if array.shape != flat_shape and array.shape in (shape, (*shape, n_actions)):
                    array = array.reshape(-1, *array.shape[len(shape) :])
                    policy = array if isinstance(policy, np.ndarray) else array.tolist()
            if array.shape == flat_shape and (action_mask := np.asarray(policy)).dtype == np.bool_:
                return self._normalize_weights(action_mask & self.table.available)
        parsed = read_policy(policy, self.model.world, skip=skipped, partial=True)
        given = (
            np.ones(len(skipped), np.bool_) if parsed.is_specified is None else parsed.is_specified
        )
        return self._normalize_weights(parsed.get_probabilities() * given[:, None])

    def _normalize_weights(self, probabilities: NDArray) -> Weights:
        # Reductions over short rows are faster in column-major order.
        probabilities = np.asfortranarray(probabilities)
        if probabilities.dtype != bool:
            probabilities = probabilities / np.maximum(
                probabilities.max(axis=1, keepdims=True), np.finfo(float).tiny
            )
            probabilities *= probabilities >= MIN_RELATIVE_WEIGHT
        return (probabilities * self.model.decision_mask[:, None]).astype(np.float32)

    def _reshape_by_state(self, name: str, data: object, *trailing_shape: int) -> Floats:
        """Return a float copy of `data` with one row per state."""
        array, flat_shape = _to_float_array(name, data), (self.table.n_states, *trailing_shape)
        allowed = list(dict.fromkeys((*shape, *trailing_shape) for shape in self.state_shapes))
        if array.shape in allowed:
            return array.reshape(flat_shape)
        hint = f"; pick one row, such as {name}[0] or {name}[-1]" * (array.shape[1:] == flat_shape)
        if array.shape == (*flat_shape, self.table.n_actions):
            hint = "; pass Q values as q="
        raise ValueError(
            f"{name} has shape {array.shape}, but this world has {flat_shape[0]} states and "
            f"{self.table.n_actions} actions: expected {' or '.join(map(str, allowed))}{hint}"
        )


def _order_by_label(
    layer: str, data: Mapping[Hashable, object], names: Names, kind: str, missing: object = np.nan
) -> list[object]:
    """Return the values of `data` in the order of `names`."""
    items = [missing] * len(names.keys)
    for name, item in data.items():
        if (index := names.find(name)) is None:
            raise ValueError(f"{layer} names {name!r}, which is not {kind} of this world")
        items[index] = missing if item is None else item
    return items
