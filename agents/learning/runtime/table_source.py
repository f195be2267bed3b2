"""Transitions sampled from a table, with the same random draws as the env's own `step`."""

import numpy as np
from numpy.typing import NDArray

from agents.core.mdp import MDP, Floats
from agents.jit.objects import Compilable
from gridworlds.table.sampler import Sampler
from gridworlds.table.starts import StartSampler
from gridworlds.table.wrappers.layers import Env, list_layers

TABLE_ENV = "gridworlds.env.table_env.TableEnv"
TAXI = "gymnasium.envs.toy_text.taxi.TaxiEnv"
PURE_SAMPLER_CLASSES = {
    TABLE_ENV,
    TAXI,
    "gymnasium.envs.toy_text.cliffwalking.CliffWalkingEnv",
    "gymnasium.envs.toy_text.frozen_lake.FrozenLakeEnv",
    "gymnasium.core.Wrapper",
    "gymnasium.wrappers.common.OrderEnforcing",
    "gymnasium.wrappers.common.PassiveEnvChecker",
    "gymnasium.wrappers.common.TimeLimit",
}
"""Classes whose `step` has no side effect, so it may be bypassed. A subclass may have one."""

LINEAR_SEARCH_MAX_ENTRIES = 8
"""Up to this many entries, a linear search is faster than bisection."""


def get_class_name(layer: object) -> str:
    return f"{type(layer).__module__}.{type(layer).__qualname__}"


def is_table_env(layer: object) -> bool:
    return any(f"{cls.__module__}.{cls.__qualname__}" == TABLE_ENV for cls in type(layer).__mro__)


def is_pure_sampler(env: Env) -> bool:
    """Return whether stepping `env` does nothing but sample its table."""
    return all(
        get_class_name(layer) in PURE_SAMPLER_CLASSES
        and vars(layer).get("render_mode") != "human"
        and not any(_is_patched(layer, name) for name in ("reset", "step", "action_masks"))
        for layer in list_layers(env)
    )


def _is_patched(layer: object, name: str) -> bool:
    method = getattr(layer, name, None)
    package = str(getattr(method, "__module__", "")).partition(".")[0]
    is_foreign = package not in ("gridworlds", "gymnasium") or hasattr(method, "__wrapped__")
    return method is not None and (name in vars(layer) or is_foreign)


class TableSource(Compilable):
    """Consumes `generator` exactly as the env would, so a seed gives the same result."""

    def __init__(self, env: Env, mdp: MDP, generator: np.random.Generator) -> None:
        sampler, starts = Sampler(mdp.table), StartSampler(mdp.start, mdp.n_states)
        table = sampler.table
        self.offsets, self.cumulative = (
            _to_read_only(table.offsets),
            _to_read_only(sampler.cumulative),
        )
        self.next_state, self.reward = _to_read_only(table.next_state), _to_read_only(table.reward)
        self.terminated = _to_read_only(table.terminated)
        self.starts = starts.states
        cumulative = np.cumsum(np.asarray(mdp.start)[starts.states])
        self.start_cumulative = _to_read_only(cumulative / cumulative[-1])
        self.draws_start = starts.only is None or not is_table_env(env.unwrapped)
        self.generator, self.n_actions, self.state = generator, mdp.n_actions, 0

    def reset(self, start: int) -> int:
        if start < 0:
            sampled = (
                self.sample_index(self.start_cumulative, 0, len(self.starts))
                if self.draws_start
                else 0
            )
            start = self.starts[sampled]
        self.state = start
        return start

    def step(self, action: int) -> tuple[int, float, bool, bool]:
        pair = self.state * self.n_actions + action
        entry = self.sample_index(
            self.cumulative, int(self.offsets[pair]), int(self.offsets[pair + 1])
        )
        self.state = self.next_state[entry]
        return self.state, self.reward[entry], self.terminated[entry], False

    def sample_index(self, cumulative: Floats, first: int, end: int) -> int:
        """Return the first index whose cumulative probability exceeds a uniform sample."""
        uniform = self.generator.random()
        while end - first > LINEAR_SEARCH_MAX_ENTRIES:
            middle = (first + end) // 2
            first, end = (middle, end) if cumulative[middle - 1] <= uniform else (first, middle)
        sampled = first
        for index in range(first, end - 1):
            sampled += cumulative[index] <= uniform
        return sampled


def _to_read_only[Item: np.generic](array: NDArray[Item]) -> NDArray[Item]:
    """Return a contiguous, read-only view, since numba compiles once per array layout."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
