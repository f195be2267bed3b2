"""Creation of an env from a command-line argument: an id or a map file."""

import difflib
import importlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from agents.app.options import check_option_types, get_parameter_defaults
from gridworlds.env.registration import WORLDS

_MIN_SIMILARITY = 0.6  # The default of `difflib.get_close_matches`.


def make_env(name: str, options: Mapping[str, Any]) -> gym.Env:
    """Make the env of an id, a "module:id" or a map file, or raise ValueError or OSError."""
    options = dict(options)
    if name not in gym.registry and os.path.exists(name):
        if "desc" in options:
            raise ValueError(f"both {name} and --option desc give a map; remove one of them")
        env_id, options["desc"] = "CustomGrid-v0", Path(name)
    else:
        env_id, desc = _resolve_env_id(name), options.get("desc")
        if env_id in WORLDS and isinstance(desc, str) and os.path.isfile(desc):
            options["desc"] = Path(desc)
    try:
        factory = gym.spec(env_id).entry_point
        check_option_types(
            options,
            get_parameter_defaults(
                factory if callable(factory) else load_env_creator(str(factory))
            ),
        )
        return gym.make(env_id, **options)
    except Exception as error:  # An env's constructor can raise any exception.
        if env_id in WORLDS and isinstance(error, ValueError | OSError | MemoryError):
            raise
        cause = str(error).partition(" was raised from the environment creator")[0]
        kind = "" if isinstance(error, ValueError | TypeError) else f"{type(error).__name__}: "
        raise ValueError(f"cannot make {env_id}: {kind}{cause}") from error


def _resolve_env_id(name: str) -> str:
    module, _, env_id = name.rpartition(":")
    if module and not env_id.startswith(("/", "\\")):  # C:\maps is a path.
        if os.getcwd() not in sys.path:  # The path of an installed command omits it.
            sys.path.append(os.getcwd())
        try:
            importlib.import_module(module)
        except Exception as error:
            raise ValueError(f"cannot import {module!r}: {error}") from error
    if env_id in gym.registry:
        return env_id
    similar_ids = _find_similar_ids(env_id)
    advice = (
        f"Did you mean {', '.join(similar_ids)}?"
        if similar_ids
        else "`gridworlds list` has the ids."
    )
    raise ValueError(f"there is no world or file called {name!r}. {advice}")


def _find_similar_ids(name: str) -> list[str]:
    """Return up to three registered ids similar to `name`, ignoring case and version."""

    def normalize_id(env_id: str) -> str:
        return env_id.lower().partition("-v")[0]

    def compute_similarity(env_id: str) -> float:
        ratio = difflib.SequenceMatcher(None, normalize_id(name), normalize_id(env_id)).ratio()
        return ratio + 0.5 * (
            len(normalize_id(name)) > 2 and normalize_id(name) in normalize_id(env_id)
        )

    ranked = sorted(gym.registry, key=compute_similarity, reverse=True)
    return [env_id for env_id in ranked[:3] if compute_similarity(env_id) >= _MIN_SIMILARITY]
