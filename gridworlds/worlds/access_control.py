"""Access-control queuing: Sutton and Barto, *Reinforcement Learning*, example 10.2."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridworlds.table import options
from gridworlds.table.arrays import check_size
from gridworlds.table.building import build_table_from_outcomes
from gridworlds.table.layout import MapLayout
from gridworlds.table.variables import Variables
from gridworlds.table.world import World, make_uniform_distribution
from gridworlds.worlds.common import read_number_list


def access_control(
    n_servers: int = 10, priorities: Sequence[float] = (1, 2, 4, 8), p_free: float = 0.06
) -> World:
    """The state is (free servers, the priority of the next customer). The episode never ends.

    Rejecting (0) pays nothing. Accepting (1) takes a free server and pays the priority. Then each
    busy server, the new one too, becomes free with probability `p_free`. All `priorities` are
    equally likely, and all servers start free.
    """
    level_count = options.check_integer("n_servers", n_servers, 1) + 1
    priority_rewards = read_number_list("priorities", priorities, options.check_number)
    if len(set(priority_rewards)) < len(priority_rewards):
        raise options.make_option_error("priorities", "different numbers", priorities)
    p_free = options.check_probability("p_free", p_free)
    n_states = level_count * len(priority_rewards)
    check_size(2 * n_states**2)

    # Row f is the distribution of free servers after a step that began with f free.
    free_transitions = np.zeros((level_count, level_count))
    free_transitions[-1, -1] = 1
    for free in reversed(range(level_count - 1)):
        free_transitions[free, free:] = np.convolve(
            free_transitions[free + 1, free + 1 :], [1 - p_free, p_free]
        )

    state, accept, next_state = np.ix_(range(n_states), range(2), range(n_states))
    remaining_free = state // len(priority_rewards) - accept
    probability = free_transitions[remaining_free, next_state // len(priority_rewards)] / len(
        priority_rewards
    )
    reward = accept * np.take(priority_rewards, state % len(priority_rewards))
    available = (remaining_free >= 0) & (probability > 0)
    table = build_table_from_outcomes(probability, next_state, reward, available)
    return World(
        replace(table, actions=("reject", "accept")),
        make_uniform_distribution(range(n_states - len(priority_rewards), n_states), n_states),
        MapLayout(over=("priority", "free_servers")),
        gamma=0.99,
        variables=Variables({"free_servers": range(level_count), "priority": priorities}),
    )
