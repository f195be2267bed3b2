"""An estimated table for an env whose state is continuous."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral
from typing import Any, TypeGuard, cast

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from numpy.typing import ArrayLike

from gridworlds.table import options
from gridworlds.table.names import Names
from gridworlds.table.probing.copier import UncopyableError
from gridworlds.table.probing.draws import isolate_global_generators
from gridworlds.table.probing.env_copy import EnvCopy
from gridworlds.table.types import Action, Env
from gridworlds.table.world import World
from gridworlds.table.wrappers import Stepper, get_default_gamma, get_step_limit
from gridworlds.table.wrappers.layers import changes_observations, list_layers, list_stock_classes
from gridworlds.tabulation.actions import ActionSet, read_actions
from gridworlds.tabulation.bins import Axis, Bins, Span, read_per_variable, read_span
from gridworlds.tabulation.cell_sampler import CellSampler, StateAttributes
from gridworlds.tabulation.model_wrapper import ModelWrapper, require_single_env, to_gymnasium

MAX_STEPS = 100_000_000
"""Sampling more steps than this would take half an hour or more."""
# The defaults are about 12⁴ cells, and as many samples as `_DEFAULT_STEPS` allows.
_DEFAULT_CELLS, _MAX_DEFAULT_BINS, _DEFAULT_STEPS = 21_000, 100, 850_000
# Fewer samples miss a slow drift out of a cell, and more gain little.
_MIN_DEFAULT_SAMPLES, _MAX_DEFAULT_SAMPLES = 4, 80
_DEFAULT_ACTION_LEVELS = 5  # An odd count includes zero in a symmetric range.
_REPEAT_TEST_STEPS = 10  # These show whether a wrapper takes a fixed number of inner steps.


@dataclass(frozen=True)
class _Preset:
    axes: tuple[Axis, ...]
    ends_in_success: bool = False


def _find_preset(env: Env) -> _Preset | None:
    """Return the variables and the tuned bins of a classic-control env of Gymnasium."""
    class_names = {
        cls.__name__ for cls in type(env).__mro__ if ".classic_control" in cls.__module__
    }

    def build_axis(name: str, limit: float, bins: int) -> Axis:
        return Axis(name, (-limit, limit), bins, circular=limit == math.pi)

    if "CartPoleEnv" in class_names:
        cart = build_axis("position", env.x_threshold, 12), build_axis("velocity", 2, 12)
        pole = (
            build_axis("angle", env.theta_threshold_radians, 12),
            build_axis("angular_velocity", 2, 12),
        )
        return _Preset(cart + pole)
    if class_names & {"MountainCarEnv", "Continuous_MountainCarEnv"}:
        position = Axis("position", (env.min_position, env.max_position), 100)
        return _Preset((position, build_axis("velocity", env.max_speed, 100)), ends_in_success=True)
    if "AcrobotEnv" in class_names:
        angles = build_axis("angle1", math.pi, 6), build_axis("angle2", math.pi, 4)
        # One step changes the velocities little, so samples are more useful than cells.
        speeds = build_axis("velocity1", 6, 12), build_axis("velocity2", 12, 12)
        return _Preset(angles + speeds, ends_in_success=True)
    if "PendulumEnv" in class_names:
        return _Preset(
            (build_axis("angle", math.pi, 65), build_axis("velocity", env.max_speed, 65))
        )
    return None


def discretize(
    env: Env,
    bins: int | Sequence[int] | Mapping[str, int] | None = None,
    bounds: Sequence[Span | None] | Mapping[str, Span] | None = None,
    seed: int | None = None,
    *,
    samples: int | None = None,
    actions: int | Sequence[Action] | None = None,
    state: str | Sequence[str] = "state",
    gamma: float | None = None,
    share_native: bool = False,
) -> Discretized:
    """Estimate a transition table for an env whose state is continuous.

    A copy of the env is set to sample points in each cell, and takes each action there. `env`, its
    files and the global generators are not changed.

    Args:
        env: A single env that keeps its state in attributes.
        bins: The number of bins: one for all variables, one for each, or a dict by name. By
            default about 20,000 cells, with at most 100 bins per variable.
        bounds: `(low, high)` for each variable, or a dict by name. By default the bounds of the
            observation space, or else the range that a random policy visits.
        seed: Seeds the sampling, and the first `reset` of the result.
        samples: The number of points in each cell. By default 4 to 80, for about 850,000 steps.
        actions: The actions to use, or for a `Box` the number of levels per dimension. By default
            all actions, or 5 levels.
        state: The attribute that holds the state, or several. Default "state".
        gamma: The discount. By default the env's `gamma`, or else 0.99.
        share_native: Whether to use an object that cannot be copied, such as a simulator written
            in C, which the sampling then changes. Default False.

    Returns:
        A wrapper of `env` that observes the cell, and has the estimated table as `P`.

    Raises:
        ValueError: If `state` omits a variable that affects a step, or an argument is invalid.

    Example:
        >>> import gymnasium as gym
        >>> import gridworlds
        >>> env = gridworlds.discretize(gym.make("MountainCar-v0"), bins=4, seed=0, samples=2)
        >>> len(env.P), env.variables.names
        (16, ('position', 'velocity'))
    """
    require_single_env(env, "discretize")
    seed = None if seed is None else options.check_integer("seed", seed, 0)
    gamma = get_default_gamma(env) if gamma is None else options.check_probability("gamma", gamma)
    generator = np.random.default_rng(seed)
    action_set = _select_actions(env, actions)
    copy = EnvCopy(env, share_native=options.check_flag("share_native", share_native))
    try:
        with copy.activate(), isolate_global_generators(int(generator.integers(2**31))):
            sampler = CellSampler(copy, state, action_set, generator)
            sampler.check_real_episode()
            preset = _find_preset(sampler.base_env) if state == "state" else None
            if preset and len(preset.axes) != len(sampler.attributes.names):
                preset = None
            grid = Bins(_read_axes(sampler, preset, bins, bounds))
            samples = _read_samples(samples, grid.n_cells, len(action_set))
            start = sampler.estimate_start(grid)
            table = sampler.estimate_table(grid, samples)
            is_wrapped = any(map(changes_observations, copy.layers[:-1]))
            is_observed = sampler.is_state_observed(grid, is_wrapped)
            sampler.reset_env()
            step_limit = _measure_step_limit(sampler.stepper, action_set)
    except UncopyableError as error:
        raise ValueError(
            f"The env cannot be copied: {error}. Pass share_native=True to let discretize use "
            "that object, and call `reset` afterwards."
        ) from None

    is_success = table.terminated & bool(preset and preset.ends_in_success)
    world = World(
        table,
        start,
        goal_states=np.unique(table.next_state[is_success]).tolist(),
        gamma=gamma,
        state_names=grid.list_centers(),
        action_names=action_set.names,
        variables=grid.build_variables(),
        estimated=True,
    )
    base_env = list_layers(env)[-1]
    if 0 < step_limit < (get_step_limit(env) or 0):
        env = TimeLimit(to_gymnasium(env), step_limit)
    return Discretized(
        env, world, action_set, seed, grid, base_env, sampler.attributes, is_observed
    )


def _read_samples(samples: int | None, cell_count: int, action_count: int) -> int:
    pair_count = cell_count * action_count
    if samples is None:
        samples = min(max(_DEFAULT_STEPS // pair_count, _MIN_DEFAULT_SAMPLES), _MAX_DEFAULT_SAMPLES)
    step_count = pair_count * options.check_integer("samples", samples, 1)
    if step_count > MAX_STEPS:
        raise ValueError(
            f"{cell_count:,} cells × {action_count:,} actions × {samples:,} samples is "
            f"{step_count:,} steps; the limit is {MAX_STEPS:,}."
        )
    return samples


def _measure_step_limit(stepper: Stepper, actions: ActionSet) -> int:
    """Return the step limit in the steps of a wrapper that repeats actions, or else 0."""
    layers = list_layers(stepper.env)
    time_limits = [layer for layer in layers if list_stock_classes(layer, "step") == ("TimeLimit",)]
    counts = [[layer._elapsed_steps for layer in time_limits]]
    while len(counts) < _REPEAT_TEST_STEPS and not any(stepper.step(actions.build_action(0))[2:4]):
        counts.append([layer._elapsed_steps for layer in time_limits])
    limits = (
        math.ceil(layer._max_episode_steps / repeats.min())
        for layer, repeats in zip(time_limits, np.diff(counts, axis=0).T, strict=True)
        if len(repeats) and repeats.min() == repeats.max() > 1
    )
    return min(limits, default=0)


class Discretized(ModelWrapper):
    """Steps the real env, and observes the cell that it is in. `P` is an estimate.

    The first `reset` uses the seed of `discretize`, unless it is given one.
    """

    def __init__(
        self,
        env: Env,
        world: World,
        actions: ActionSet,
        seed: int | None,
        bins: Bins,
        base_env: Env,
        attributes: StateAttributes,
        is_observed: bool,
    ) -> None:
        super().__init__(env, world, actions, seed)
        self._bins, self._base_env, self._attributes = bins, base_env, attributes
        self._is_observed = is_observed

    def _find_state_index(self, terminated: bool) -> int:
        return int(self._bins.find_cells(self._attributes.read_point(self._base_env)))

    def state_of(self, observation: ArrayLike) -> int:
        """Return the cell of an observation of the base env.

        Args:
            observation: The state, in which an angle may be a cosine and a sine.

        Returns:
            The number of the cell.

        Raises:
            ValueError: If the env observes something other than its state.
        """
        if not self._is_observed:
            raise ValueError(
                "This env observes something other than its state, so an observation does not "
                "determine the cell. Step the discretized env itself, which observes the cell."
            )
        return self._bins.find_observed_cell(observation)


def _read_axes(
    sampler: CellSampler, preset: _Preset | None, bins: object, bounds: object
) -> list[Axis]:
    names = [axis.name for axis in preset.axes] if preset else sampler.attributes.names
    if isinstance(bounds, spaces.Box):
        bounds = list(zip(bounds.low.ravel(), bounds.high.ravel(), strict=True))
    counts = read_per_variable("bins", [bins] * len(names) if np.isscalar(bins) else bins, names)
    spans = read_per_variable("bounds", bounds, names)
    defaults = list(preset.axes) if preset else _build_default_axes(sampler)
    return [
        replace(
            axis,
            span=read_span(axis.name, axis.span if span is None else span),
            bins=axis.bins if count is None else options.check_integer("bins", count, 1),
        )
        for axis, span, count in zip(defaults, spans, counts, strict=True)
    ]


def _is_box(space: object) -> TypeGuard[spaces.Box]:
    """Also accept the old Gym's `Box`, which has the same attributes."""
    return hasattr(space, "low")


def _build_default_axes(sampler: CellSampler) -> list[Axis]:
    """Use the observation space's bounds where it shows the state, else a random policy's range."""
    names, base_env = sampler.attributes.names, sampler.base_env
    points = sampler.sample_random_policy()
    low, high = points.min(axis=0), points.max(axis=0)
    low, high = np.where(low < high, [low, high], [low - 0.5, high + 0.5])
    space = getattr(base_env, "observation_space", None)
    if _is_box(space) and np.size(space.low) == len(names):
        box = np.array([np.ravel(space.low), np.ravel(space.high)], float)
        observation = np.ravel(Stepper(base_env).reset()[0])
        is_observed = np.isclose(observation, sampler.read_point(), rtol=1e-4, atol=1e-6)
        # A space uses the largest float32 to mean that there is no bound.
        is_bounded = is_observed & (np.abs(box) < 1e30).all(axis=0) & (box[0] < box[1])
        low, high = np.where(is_bounded, box, [low, high])
    count = max(min(int(_DEFAULT_CELLS ** (1 / len(names))), _MAX_DEFAULT_BINS), 2)
    return [Axis(name, (a, b), count) for name, a, b in zip(names, low, high, strict=True)]


def _select_actions(env: Env, selection: Any) -> ActionSet:
    space = getattr(env, "action_space", None)
    if not _is_box(space):
        actions = read_actions(env)
        if selection is None:
            return actions
        names = Names(actions.keys, actions.names)
        found = [names.find(action) for action in selection] if np.iterable(selection) else []
        if not found or None in found:
            raise options.make_option_error(
                "actions", f"a list of some of {list(actions.names)}", selection
            )
        indices = list(dict.fromkeys(cast(list[int], found)))
        keys, labels = (tuple(x[index] for index in indices) for x in (actions.keys, actions.names))
        return ActionSet(keys, labels, space)
    if selection is None or isinstance(selection, Integral):
        levels = _DEFAULT_ACTION_LEVELS if selection is None else selection
        count = options.check_integer("actions", levels, 2)
        if not np.isfinite([space.low, space.high]).all() or count**space.low.size > _DEFAULT_CELLS:
            raise ValueError(f"{space} is too large to bin: list the actions to use in actions=.")
        selection = list(product(*np.linspace(space.low.ravel(), space.high.ravel(), count).T))
    try:
        rows = np.array(selection, space.dtype).reshape(len(selection), *space.shape)
    except TypeError, ValueError:
        rows = np.empty(0)
    if not (len(rows) and all(space.contains(np.asarray(row)) for row in rows)):
        raise options.make_option_error(
            "actions", f"a number of levels, or a list from {space}", selection
        )
    points = tuple(tuple(row.ravel().tolist()) for row in rows)
    return ActionSet(points, tuple(", ".join(f"{x:g}" for x in point) for point in points), space)
