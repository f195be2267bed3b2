"""The exact table of an env that has none."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from gridworlds.table import options
from gridworlds.table.outcomes import Goals
from gridworlds.table.types import Env
from gridworlds.table.world import MAX_STATES
from gridworlds.table.wrappers import get_default_gamma, get_step_limit
from gridworlds.table.wrappers.layers import list_layers
from gridworlds.tabulation.actions import read_actions
from gridworlds.tabulation.blackjack import TabulatedBlackjack, is_blackjack
from gridworlds.tabulation.exploration import Explorer
from gridworlds.tabulation.model_wrapper import require_single_env, to_gymnasium
from gridworlds.tabulation.states import StateReader
from gridworlds.tabulation.tabulated_env import Tabulated
from gridworlds.tabulation.world_builder import build_world

MAX_SEEDS = MAX_SAMPLES = 100_000


def tabulate(
    env: Env,
    state: Callable[[Env], object] | None = None,
    seed: int | Iterable[int] | None = None,
    samples: int | None = None,
    *,
    goal_states: Goals = (),
    gamma: float | None = None,
    max_states: int = 100_000,
    share_native: bool = False,
) -> Tabulated | TabulatedBlackjack:
    """Derive the transition table of an env from its `reset` and `step`.

    A copy of the env takes every action in every state, once for each sequence of random draws.
    `env`, its files and the global generators are not changed.

    Args:
        env: A single env with finitely many states and actions, with any wrappers.
        state: A function of the env that returns its state: numbers, strings, tuples, lists,
            dicts, sets, dataclasses or arrays. By default the state is the observation, together
            with the variables of the env that prove to affect the outcomes.
        seed: By default the table has the start distribution of `reset`. An integer keeps only
            `reset(seed=seed)`. A sequence gives each of those resets equal probability.
        samples: The number of steps from which to estimate each row, where the draws cannot be
            enumerated. By default the table is exact.
        goal_states: The states in which an episode ends in success, or a predicate on states. By
            default, those of the base env if the observations are its states.
        gamma: The discount. By default the env's `gamma`, or else 0.99.
        max_states: The number of states above which the env is rejected. Default 100,000.
        share_native: Whether to use an object that cannot be copied, such as a simulator written
            in C, which the search then changes. Default False.

    Returns:
        A wrapper of `env` with `P`, `initial_state_distrib` of shape (S,), `state_names` and
        `action_names`. It observes state numbers. An integer observation keeps its number.

    Raises:
        ValueError: If a draw cannot be enumerated, `state` omits a variable that matters, or the
            env is too large. The message names the cause and the argument to change.

    Example:
        >>> import gymnasium as gym
        >>> import gridworlds
        >>> lake = gym.make("FrozenLake-v1", desc=["SFG"], is_slippery=False)
        >>> env = gridworlds.tabulate(gym.wrappers.StickyAction(lake, 0.25))
        >>> env.state_names[1]
        {'observation': 1, 'last_action': 2}
        >>> sorted((probability, terminated) for probability, _, _, terminated in env.P[1][0])
        [(0.25, True), (0.75, False)]
    """
    require_single_env(env, "tabulate")
    if state is not None and not callable(state):
        raise options.make_option_error("state", "a function of the env", state)
    seeds = _read_seeds(seed)
    samples = None if samples is None else options.check_integer("samples", samples, 1, MAX_SAMPLES)
    max_states = options.check_integer("max_states", max_states, 1, MAX_STATES)
    share_native = options.check_flag("share_native", share_native)
    gamma = None if gamma is None else options.check_probability("gamma", gamma)
    if state is None and samples is None and is_blackjack(list_layers(env)[-1]):
        return TabulatedBlackjack(env, seeds[0] or 0, goal_states, gamma)
    gamma = get_default_gamma(env) if gamma is None else gamma

    actions = read_actions(env)
    explorer = Explorer(env, StateReader(state), actions, seeds, samples, max_states, share_native)
    log = explorer.explore_env()
    world, indices = build_world(env, log, explorer.reader, actions, goal_states)
    world = replace(world, gamma=gamma, estimated=samples is not None, notes=_list_notes(explorer))
    truncation_step = log.truncated_visit.step_count if log.truncated_visit else None
    step_limit = explorer.horizon or truncation_step
    if step_limit not in (None, get_step_limit(env)):
        env = TimeLimit(to_gymnasium(env), step_limit)
    return Tabulated(env, world, explorer, log, indices)


def _read_seeds(seed: Any) -> Sequence[int | None]:
    if seed is None:
        return [None]
    seeds = list(islice(seed, MAX_SEEDS + 1)) if np.iterable(seed) else [seed]
    if not 0 < len(seeds) <= MAX_SEEDS:
        raise options.make_option_error("seed", f"an integer, or 1 to {MAX_SEEDS:,} integers", seed)
    return [options.check_integer("seed", each, 0) for each in seeds]


def _list_notes(explorer: Explorer) -> tuple[str, ...]:
    """Return the lines that printed results show about the table."""
    notes, seeds = [], explorer.seeds
    if len(seeds) > 1:
        notes.append(f"the table keeps only {len(seeds):,} seeded resets")
    elif seeds[0] is not None:
        notes.append(f"the table keeps only one reset, with seed={seeds[0]}")
    if explorer.reader.hidden:
        names = ", ".join(variable.label for variable in explorer.reader.hidden)
        notes.append(f"the state includes {names}, which the real env does not observe")
    if explorer.horizon is not None:
        notes.append(
            f"the env terminates after {explorer.horizon} steps, which the table has as a step "
            "limit: backward_induction and assess apply it"
        )
    return tuple(notes)
