"""Stochastic inventory control: Puterman, *Markov Decision Processes*, section 3.2."""

from collections.abc import Sequence

import numpy as np

from gridworlds.table import options
from gridworlds.table.arrays import check_size
from gridworlds.table.building import build_table_from_outcomes
from gridworlds.table.checks import SUM_TOLERANCE
from gridworlds.table.layout import ChartLayout
from gridworlds.table.world import World, make_uniform_distribution
from gridworlds.worlds.common import read_number_list


def inventory(
    capacity: int = 3,
    demand: Sequence[float] = (0.25, 0.5, 0.25),
    price: float = 8.0,
    fixed_cost: float = 4.0,
    unit_cost: float = 2.0,
    holding_cost: float = 1.0,
) -> World:
    """The state is the stock, from 0, and the action is the order, which must fit `capacity`.

    An order costs `fixed_cost`, and `unit_cost` a unit, and arrives at once. Each unit then held
    costs `holding_cost`. `demand` lists the probabilities of a demand of 0, 1, 2… units. Each unit
    sold pays `price`, and unmet demand is lost. The episode never ends.
    """
    size = options.check_integer("capacity", capacity, 1) + 1
    probabilities = np.array(read_number_list("demand", demand, options.check_probability))
    if abs(probabilities.sum() - 1) > SUM_TOLERANCE:
        expected = "the probabilities of a demand of 0, 1, 2… units, which sum to 1"
        raise ValueError(f"demand must be {expected}, but they sum to {probabilities.sum():.9g}.")
    check_size(size * size * int(np.count_nonzero(probabilities)))

    stock, order, demanded = np.ix_(np.arange(size), np.arange(size), np.flatnonzero(probabilities))
    held = stock + order
    sold = np.minimum(held, demanded)
    cost = (
        options.check_number("fixed_cost", fixed_cost) * (order > 0)
        + options.check_number("unit_cost", unit_cost) * order
        + options.check_number("holding_cost", holding_cost) * held
    )
    table = build_table_from_outcomes(
        probability=probabilities[demanded] / probabilities.sum(),
        next_state=held - sold,
        reward=options.check_number("price", price) * sold - cost,
        available=held < size,
    )
    layout = ChartLayout("stock", "order", tuple(range(size)))
    return World(table, make_uniform_distribution(0, size), layout, gamma=0.99)
