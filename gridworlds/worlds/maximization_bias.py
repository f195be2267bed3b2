"""Maximization bias: Sutton and Barto, *Reinforcement Learning*, example 6.7."""

from gridworlds.table import options, read_table
from gridworlds.table.building import with_terminals
from gridworlds.table.layout import GraphLayout
from gridworlds.table.world import World, make_uniform_distribution
from gridworlds.worlds.common import discretize_normal

MAX_BETS = 10_000  # The example is usually run with 10, and studied with up to a few hundred.
MAX_BETS_IN_COLUMN = 16  # More bets are too small to read in one column.


def maximization_bias(n_bets: int = 10, mean: float = -0.1, std: float = 1.0) -> World:
    """From A, the start, left (0) leads to B and right (1) ends the episode. Both pay 0.

    B offers `n_bets` other actions, from 2 on. Each ends the episode with a normal reward, which
    the table holds as 64 equally likely values that have exactly this `mean` and `std`.
    """
    n_bets = options.check_integer("n_bets", n_bets, 1, MAX_BETS)
    if options.check_number("std", std) < 0:
        raise options.make_option_error("std", "at least 0", std)
    rewards = discretize_normal(options.check_number("mean", mean), std)
    bet = [(1 / len(rewards), "end", reward, True) for reward in rewards]
    P = {
        "A": {"left": [(1.0, "B", 0.0, False)], "right": [(1.0, "end", 0.0, True)]},
        "B": {f"bet {number + 1}": bet for number in range(n_bets)},
        "end": {},
    }
    bet_positions = {
        (1, 2 + number): (1.3, 0.48 * ((n_bets - 1) / 2 - number)) for number in range(n_bets)
    }
    book_layout = GraphLayout(
        ((6, 0), (3.8, 0), (8.2, 0)),
        {(0, 0): (5, 0), (0, 1): (7, 0), **bet_positions},
        {(1, 2): (-1, 0)},
    )
    layout = book_layout if n_bets <= MAX_BETS_IN_COLUMN else GraphLayout()
    return World(with_terminals(read_table(P)), make_uniform_distribution(0, len(P)), layout)
