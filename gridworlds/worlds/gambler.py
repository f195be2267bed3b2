"""The gambler's problem: Sutton and Barto, *Reinforcement Learning*, example 4.3."""

from collections.abc import Iterator
from dataclasses import replace

from gridworlds.table import options
from gridworlds.table.arrays import Entry
from gridworlds.table.layout import ChartLayout
from gridworlds.table.outcomes import build_world_from_function
from gridworlds.table.world import World

GOAL = 100
STAKES = range(GOAL // 2 + 1)


def gambler(p_heads: float = 0.4) -> World:
    """The state is the capital, and the action is the stake: from 1 to min(s, 100 − s).

    The stake is won with probability `p_heads`, and otherwise lost. Reaching 100 pays 1. The
    episode starts with any capital from 1 to 99.
    """
    p_heads = options.check_probability("p_heads", p_heads)

    def list_outcomes(capital: int, stake: int) -> Iterator[Entry]:
        if 1 <= stake <= min(capital, GOAL - capital):
            yield p_heads, capital + stake, float(capital + stake == GOAL), False
            yield 1 - p_heads, capital - stake, 0.0, False

    world = build_world_from_function(
        list_outcomes, start=range(1, GOAL), actions=STAKES, gamma=1, states=range(GOAL + 1)
    )
    return replace(
        world,
        layout=ChartLayout("capital", "stake", tuple(STAKES)),
        goal_states=[GOAL],
    )
