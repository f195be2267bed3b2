"""`gridworlds list`."""

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from agents.app.options import get_parameter_defaults
from gridworlds.env.registration import WORLDS
from gridworlds.table.wrappers import get_default_gamma, get_step_limit

_CUSTOM_WORLD_IDS = ("CustomGrid-v0", "CustomMDP-v0")


def list_worlds() -> str:
    """Return a table of the built-in worlds, with their sizes, discounts and options."""
    rows = [("id", "states", "actions", "gamma", "limit", "options"), *map(_build_row, WORLDS)]
    width = max(map(len, WORLDS))
    lines = [
        f"{env_id:<{width}}{''.join(f'{cell:>8}' for cell in cells)}  {options}".rstrip()
        for env_id, *cells, options in rows
    ]
    footer = (
        "Map files, CSV transition lists, saved models and any Gymnasium id with a .P work too."
    )
    return "\n".join([*lines, "", footer, ""])


def _build_row(env_id: str) -> tuple[str, ...]:
    spec = gym.spec(env_id)
    options = ", ".join(get_parameter_defaults(load_env_creator(spec.kwargs["world"])))
    cells = ["-"] * 4
    if env_id not in _CUSTOM_WORLD_IDS:
        env = gym.make(env_id)
        sizes = [getattr(space, "n", "-") for space in (env.observation_space, env.action_space)]
        cells = [*map(str, sizes), f"{get_default_gamma(env):g}", str(get_step_limit(env) or "-")]
    return env_id, *cells, options
