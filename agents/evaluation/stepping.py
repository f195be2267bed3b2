"""Argument checks and utilities for code that calls an env's `reset` and `step`."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from agents.core.mdp import MDP
from agents.core.validation import MAX_HORIZON, check_count
from gridworlds.table.names import Names
from gridworlds.table.wrappers import NoModelError, get_step_limit
from gridworlds.table.wrappers.layers import Env, list_layers

MAX_EPISODES = 10**8
"""The per-episode statistics of this many episodes take gigabytes."""
MAX_PAIRS = 5 * 10**7
"""The maximum number of state-action pairs of an env without a table."""
STEPS_PER_STATE, MIN_DEFAULT_STEPS, MAX_DEFAULT_STEPS = 10, 1000, 100_000
"""The default step limit: enough to visit every state, and finite for a policy that cycles."""


def check_steppable(env: Env, caller: str) -> None:
    """Raise `ValueError` unless `env` is a single env. `caller` is the name in the message."""
    if hasattr(list_layers(env)[-1], "num_envs"):
        raise ValueError(f"{caller} steps a single env, not a vector env: use gym.make")
    if not (hasattr(env, "reset") and hasattr(env, "step")):
        raise ValueError(
            f"{caller} needs an env with `reset` and `step`, not {type(env).__name__}. "
            'gym.make("CustomMDP-v0", P=table) makes an env of a table.'
        )


def find_model(env: Env) -> MDP | None:
    """Return the env's model, or None if no table describes it. An invalid table raises."""
    try:
        return MDP.from_env(env)
    except NoModelError:
        return None


def check_size(count: int, noun: str) -> None:
    """Raise `ValueError` if `count` exceeds `MAX_PAIRS`. `noun` names what is counted."""
    if count > MAX_PAIRS:
        raise ValueError(f"The env has {count:,} {noun}, and the limit is {MAX_PAIRS:,}")


def count_index_keys(keys: Sequence[Hashable] | None) -> int:
    """Return the number of `keys` if each equals its index, and otherwise 0."""
    return len(keys) if keys and keys == range(len(keys)) else 0


def create_state_indexer(states: Sequence[Hashable]) -> Callable[[object], int]:
    """Return a function from an observation to its index in `states`."""
    names, index_key_count = Names(states), count_index_keys(states)

    def get_index(observation: object) -> int:
        if type(observation) is int and 0 <= observation < index_key_count:
            return observation
        if (state := names.find(observation)) is None:
            raise ValueError(f"The env gave the observation {observation!r}, which is not a state")
        return state

    return get_index


def resolve_step_limit(
    env: Env, horizon: float | None, n_states: int, model_step_limit: int | None = None
) -> int:
    """Return an episode's step limit: `horizon`, else the env's limit, else a default.

    With `horizon=math.inf`, only the env ends its episodes, up to `MAX_HORIZON` steps.
    `model_step_limit` also covers an env whose own `step` truncates.
    """
    limit = model_step_limit or get_step_limit(env)
    if horizon is None:
        return limit or min(max(STEPS_PER_STATE * n_states, MIN_DEFAULT_STEPS), MAX_DEFAULT_STEPS)
    if horizon == math.inf:
        return limit or MAX_HORIZON
    horizon = check_count("horizon", horizon, 1, MAX_HORIZON)
    if limit and horizon > limit:
        raise ValueError(
            f"horizon is {horizon}, but the env stops after {limit} steps. "
            f"Make it with max_episode_steps={horizon}."
        )
    return horizon


def check_seed(seed: int | None) -> int | None:
    """Return `seed`, or raise `ValueError` unless it is None or a non-negative integer."""
    return None if seed is None else check_count("seed", seed, 0, 2**128)


def read_reward(reward: Any) -> float:
    """Convert a number, or an array of one number, to a float. Raise `ValueError` otherwise."""
    try:
        return float(reward if isinstance(reward, int | np.number) else np.asarray(reward).item())
    except TypeError, ValueError:
        raise ValueError(
            f"The env returned the reward {reward!r:.60}, which is not one number. Reduce a vector "
            "reward with gymnasium.wrappers.TransformReward(env, lambda reward: weights @ reward)."
        ) from None


def create_uniform_sampler(seed: int | None) -> Callable[[], float]:
    """Return a fast sampler of [0, 1), independent of an env that has the same seed."""
    generator = np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0])

    def sample_block() -> list[float]:
        return generator.random(1024).tolist()

    return itertools.chain.from_iterable(iter(sample_block, None)).__next__
