"""Worlds from the user's own map or table."""

from numpy.typing import ArrayLike

from gridworlds.grid import LAKE_ACTIONS, Grid, slip_from_noise
from gridworlds.maps import Desc, SymbolMapping, read_map
from gridworlds.table import options, read_table
from gridworlds.table.building import with_terminals
from gridworlds.table.from_json import restore_state_keys, restore_table_keys
from gridworlds.table.starts import Start, States, read_goals, read_start
from gridworlds.table.world import World
from gridworlds.table.wrappers.layers import DEFAULT_ENV_GAMMA


def custom_grid(
    desc: Desc | None = None,
    noise: float = 0.0,
    step_reward: float = 0.0,
    goal_reward: float = 1.0,
    hole_reward: float = 0.0,
    gamma: float = 0.99,
    legend: SymbolMapping | None = None,
    start: ArrayLike | None = None,
    goal: ArrayLike | None = None,
) -> World:
    """Build `CustomGrid-v0`. The actions are left 0, down 1, right 2 and up 3.

    Args:
        desc: The map: a list of rows, a 2-D array, a multi-line string or a `Path`.
        noise: The probability of slipping sideways, half to each side.
        step_reward: The reward of a move that enters neither a goal nor a hole.
        goal_reward: The reward for entering a goal.
        hole_reward: The reward for entering a hole.
        gamma: The discount.
        legend: The meaning of the map's own symbols.
        start: A (row, column), or a list of them. Defaults to the map's starts.
        goal: A (row, column), or a list of them. Defaults to the map's goals.

    Returns:
        The world.

    Raises:
        ValueError: If `desc` is missing or an argument is invalid.

    Example:
        >>> custom_grid(["S.#", "..G"]).table.n_states
        6
    """
    if desc is None:
        raise ValueError('CustomGrid-v0 needs a map, such as desc=["S.#", "..G"].')
    return Grid(
        *read_map(desc, legend=legend, start=start, goal=goal),
        actions=LAKE_ACTIONS,
        slip=slip_from_noise(noise),
        step_reward=step_reward,
        goal_reward=goal_reward,
        hole_reward=hole_reward,
        gamma=options.check_probability("gamma", gamma),
    ).world()


def custom_mdp(
    P: object = None,
    start: Start | None = None,
    goal_states: States | None = None,
    gamma: float | None = None,
) -> World:
    """Build `CustomMDP-v0`. The env observes and takes the table's integer labels.

    Args:
        P: A table, or an `agents.MDP`, whose start, goals, discount and labels are the defaults.
        start: A state, a list of equally likely states, a dict of probabilities by state, or one
            float per state. Defaults to the table's first state.
        goal_states: The states in which an episode ends in success.
        gamma: The discount. Defaults to 0.99 for a table.

    Returns:
        The world.

    Raises:
        ValueError: If `P` is missing or an argument is invalid.

    Example:
        >>> custom_mdp({"a": {"go": [(1.0, "end", 1.0, True)]}}, start="a").start
        array([1., 0.])
    """
    if P is None:
        raise ValueError("CustomMDP-v0 needs a table, such as P={0: {0: [(1.0, 0, 1.0, True)]}}.")
    source = P if isinstance(P, World) else World(read_table(restore_table_keys(P)))
    states = source.named_states
    if gamma is None:
        if source.gamma_error:
            raise ValueError(source.gamma_error)
        # A bare table has gamma=1 only as a default, so the default of an env replaces it.
        gamma = DEFAULT_ENV_GAMMA if source.start is None and source.gamma == 1 else source.gamma
    start_distribution, goals = source.start, source.goal_states
    if start is not None:
        start_distribution = read_start(
            restore_state_keys(start, states), states, prefer_states=True
        )
    if goal_states is not None:
        goals = read_goals(restore_state_keys(goal_states, states), states, "goal_states")
    return World(
        with_terminals(source.table),
        start=start_distribution,
        layout=source.layout,
        goal_states=goals,
        gamma=options.check_probability("gamma", gamma),
        state_names=source.state_names,
        action_names=source.action_names,
        variables=source.variables,
        estimated=source.estimated,
        notes=source.notes,
        observation_keys=source.observation_keys,
        gap_states=source.gap_states,
    )
