"""Build a world from its options, and a spec from which `gym.make` builds the same world."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from gridworlds.grid import Grid
from gridworlds.maps import map_text
from gridworlds.table.arrays import convert_memory_error
from gridworlds.table.introspection import get_signature
from gridworlds.table.world import World

type Options = dict[str, object]


def build_world(world: World | str, options: Options) -> tuple[World, Options]:
    """Return the world, and the options that reproduce its randomly drawn seeds and map."""
    create_world: Callable[..., Any] = (
        load_env_creator(world) if isinstance(world, str) else lambda: world
    )
    if "max_episode_steps" in options:
        raise ValueError(
            "max_episode_steps is not an option of a world, so it does not belong in a spec's "
            "kwargs. Pass it to gym.make or gym.register."
        )
    if options:
        option_names = [*get_signature(create_world).parameters, "render_mode", "max_episode_steps"]
        for name in options:
            if name not in option_names:
                raise ValueError(
                    f"Unknown option {name!r}. This world takes {', '.join(option_names)}."
                )
    resolved_options: Options = {
        name: int(np.random.default_rng().integers(2**32))
        for name, value in options.items()
        if name.endswith("seed") and value is None
    }
    with convert_memory_error():
        built = create_world(**options | resolved_options)
    has_random_map = options.get("map_name", "") is None and options.get("desc") is None
    if has_random_map and isinstance(built.grid, Grid):
        resolved_options["desc"] = map_text(built.grid)
    return built, resolved_options


class WorldSpec(EnvSpec):
    """An `EnvSpec` whose JSON can hold a table, an `MDP`, an array or a map file."""

    @classmethod
    def from_spec(cls, spec: EnvSpec, resolved_options: Options) -> WorldSpec:
        """Return a copy of `spec` with `resolved_options` added to its kwargs."""
        given = {field.name: getattr(spec, field.name) for field in fields(spec) if field.init}
        given["kwargs"] = spec.kwargs | resolved_options
        return cls(**given)

    def to_json(self) -> str:
        """Return the spec as JSON, with the contents of any map file included."""
        options = self.kwargs
        if isinstance(world := options.get("P"), World):
            options = options | _convert_to_options(world, options)
        return EnvSpec.to_json(replace(self, kwargs=_convert_to_json_types(options)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EnvSpec) and vars(self) == vars(other)


def _convert_to_options(world: World, given: Options) -> Options:
    """Return `world` as options of `CustomMDP-v0`. Options in `given` take precedence."""
    table = world.table
    states, actions = world.named_states.labels, world.named_actions.labels
    P = {
        state: {
            actions[action]: [
                (p, states[next_state], reward, terminated)
                for p, next_state, reward, terminated in entries
            ]
            for action, entries in table.build_row(number).items()
        }
        for number, state in enumerate(states)
    }
    goals = None if world.goal_states is None else [states[goal] for goal in world.goal_states]
    defaults = {"start": world.start, "goal_states": goals, "gamma": world.gamma}
    return {"P": P} | {name: value for name, value in defaults.items() if given.get(name) is None}


def _convert_to_json_types(value: object) -> Any:
    """Convert `value` to JSON types. A key that is not a string is encoded as JSON text."""
    if isinstance(value, os.PathLike):
        with open(value, encoding="utf-8-sig") as file:
            return file.read()
    if isinstance(value, Mapping):
        items = (
            (_convert_to_json_types(key), _convert_to_json_types(item))
            for key, item in value.items()
        )
        return {key if isinstance(key, str) else json.dumps(key): item for key, item in items}
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, list | tuple | range | set | frozenset):
        return [_convert_to_json_types(item) for item in value]
    return value
