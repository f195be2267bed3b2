"""Call `reset` and `step` of any single env, with the old Gym API or with Gymnasium's."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from gridworlds.table.introspection import get_signature
from gridworlds.table.probing.draws import isolate_global_generators
from gridworlds.table.types import Action, Env, Info, Observation, Step
from gridworlds.table.wrappers.layers import list_layers

STATE_ATTRIBUTES = ("s", "state")
"""The attributes in which tabular envs usually store their state."""
_INTEGER_TYPES = (int, np.integer)


class Stepper:
    """Gymnasium's `reset` and `step` for `env`.

    Many envs draw from `random` or `np.random`. Inside a `with` block, a seeded `reset` also seeds
    this thread's private copies of those generators, and leaves the real ones unchanged.

    Args:
        env: An env with either API. If its `reset` takes no seed, its `seed` method is called.
        seed: The seed of the first `reset`.
    """

    def __init__(self, env: Env, seed: int | None = None) -> None:
        self.env, self._seed = env, seed
        self.step: Callable[[Action], Step[Observation]] = self._step_with_either_api
        self._isolation: ExitStack | None = None

    def __enter__(self) -> Stepper:
        self._isolation = ExitStack()
        return self

    def __exit__(self, *_: object) -> None:
        if self._isolation is not None:
            self._isolation.close()
        self._isolation = None

    def reset(self, seed: int | None = None) -> tuple[Observation, Info]:
        """Reset the env, and return the observation and `info`."""
        seed, self._seed = self._seed if seed is None else seed, None
        return split_reset_result(self.env.reset() if seed is None else self._reset_with_seed(seed))

    def _reset_with_seed(self, seed: int) -> object:
        if self._isolation is not None:
            self._isolation.close()
            self._isolation.enter_context(isolate_global_generators(seed))
        layers = list_layers(self.env)
        if all(map(_takes_seed, layers)):
            return self.env.reset(seed=seed)
        if _takes_seed(base_env := layers[-1]):
            base_env.reset(seed=seed)
        elif callable(getattr(base_env, "seed", None)):
            base_env.seed(seed)
        return self.env.reset()

    def _step_with_either_api(self, action: Action) -> Step[Observation]:
        result = self.env.step(action)
        if len(result) == 5:
            self.step = self.env.step  # Later steps need no conversion.
            return result
        if len(result) != 4:
            raise ValueError(
                f"`step` returned {len(result)} values. Expected (observation, reward, terminated, "
                "truncated, info), or the old (observation, reward, done, info)."
            )
        observation, reward, done, info = result
        info = info if isinstance(info, dict) else {}
        truncated = bool(done and info.get("TimeLimit.truncated"))
        return observation, reward, bool(done) and not truncated, truncated, info


def _takes_seed(layer: Env) -> bool:
    parameters = get_signature(layer.reset).parameters.values()
    return any(each.name == "seed" or each.kind is each.VAR_KEYWORD for each in parameters)


def split_reset_result(result: object) -> tuple[Observation, Info]:
    """Convert the result of `reset` to (observation, info). The old API returns no `info`."""
    if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict):
        return result
    return result, {}


def set_state(env: Env, state: object) -> bool:
    """Set the state attribute of `env`, and return whether it has one."""
    for name in STATE_ATTRIBUTES:
        if name in getattr(env, "__dict__", ()):
            setattr(env, name, state)
            return True
    return False


@contextmanager
def override_methods(layer: Env, **methods: Callable[..., object]) -> Iterator[None]:
    """Override `methods` on the instance `layer` inside the block."""
    attributes = layer.__dict__
    originals = {name: attributes[name] for name in methods if name in attributes}
    attributes.update(methods)
    try:
        yield
    finally:
        for name in methods:
            attributes.pop(name, None)
        attributes.update(originals)


class ObservationWatcher:
    """The last observation that a layer returned to the wrappers around it."""

    def __init__(self, layer: Env) -> None:
        self._layer = layer
        self._is_stored_in_s: bool | np.bool_ = False
        self.observation: Observation = None

    def record_observation(self, observation: Observation) -> None:
        """Record `observation`, and whether the layer's `s` equals it."""
        self.observation, stored = observation, getattr(self._layer, "s", None)
        self._is_stored_in_s = (
            isinstance(stored, _INTEGER_TYPES)
            and isinstance(observation, _INTEGER_TYPES)
            and stored == observation
        )

    @property
    def state(self) -> Observation:
        """The last observation, or the layer's `s` if a wrapper may have assigned it since."""
        return self._layer.s if self._is_stored_in_s else self.observation


@contextmanager
def watch_observations(layer: Env) -> Iterator[ObservationWatcher]:
    """Record the observations of `layer` inside the block."""
    watcher, reset, step = ObservationWatcher(layer), layer.reset, layer.step

    def watch_reset(*arguments: object, **options: object) -> object:
        result = reset(*arguments, **options)
        watcher.record_observation(split_reset_result(result)[0])
        return result

    def watch_step(action: Action) -> object:
        result = step(action)
        watcher.record_observation(result[0])
        return result

    watch_reset.__signature__ = get_signature(reset)  # type: ignore[attr-defined]
    with override_methods(layer, reset=watch_reset, step=watch_step):
        yield watcher
