"""Random MDPs, after Archibald, McKinnon and Thomas (1995) and Bhatnagar et al. (2009)."""

import numpy as np

from gridworlds.table import options
from gridworlds.table.arrays import check_size
from gridworlds.table.building import build_table_from_outcomes
from gridworlds.table.world import MAX_STATES, World


def garnet(
    n_states: int = 30,
    n_actions: int = 4,
    branching: int = 3,
    reward_rate: float = 1.0,
    seed: int = 0,
) -> World:
    """Each action of each state leads to `branching` different states, chosen uniformly.

    Their probabilities are uniform on the simplex. With probability
    `reward_rate` the action has a reward, drawn once from [0, 1); otherwise it pays 0. One `seed`
    always gives one model. The episode starts anywhere and never ends.
    """
    n_states = options.check_integer("n_states", n_states, 1, MAX_STATES)
    n_actions = options.check_integer("n_actions", n_actions, 1)
    branching = options.check_integer("branching", branching, 1, n_states)
    reward_rate = options.check_probability("reward_rate", reward_rate)
    generator = np.random.default_rng(options.check_integer("seed", seed, 0))
    check_size(n_states * n_actions * branching)
    pairs = (n_states, n_actions)

    # The gaps around a uniform subset are a uniform split of the states left out. Drawing the
    # gaps takes time in proportion to `branching`, where shuffling would take `n_states`.
    gaps = generator.multinomial(
        n_states - branching, generator.dirichlet([1] * (branching + 1), pairs)
    )
    next_state = gaps[..., :-1].cumsum(axis=2) + np.arange(branching)
    probability = generator.dirichlet([1] * branching, pairs)
    reward = generator.random(pairs) * (generator.random(pairs) < reward_rate)
    table = build_table_from_outcomes(probability, next_state, reward[..., None])
    return World(table, np.full(n_states, 1 / n_states), gamma=0.99)
