"""Jack's car rental: Sutton and Barto, *Reinforcement Learning*, example 4.2."""

import math

import numpy as np
from numpy.typing import NDArray

from gridworlds.table import options
from gridworlds.table.building import build_table_from_outcomes
from gridworlds.table.layout import MapLayout
from gridworlds.table.variables import Variables
from gridworlds.table.world import World, make_uniform_distribution

MAX_CARS = 20
CARS_MOVED = range(-5, 6)
RENT, MOVING_COST = 10, 2


def car_rental(free_moves: int = 0, parking_cost: float = 0.0, parking_spaces: int = 10) -> World:
    """State 21 × cars₁ + cars₂ counts the cars at two sites. The episode never ends.

    Action a moves a − 5 cars overnight from site 1 to site 2, if the source has them; cars beyond
    20 are removed. Then cars are rented, and then others are returned. A transition pays the
    action's mean reward. The episode starts with 10 cars at each site.

    Exercise 4.7 has `free_moves=1`, the cars that go to site 2 for nothing, and `parking_cost=4`,
    paid for each site that holds more than `parking_spaces` cars after the move.
    """
    free_moves = options.check_integer("free_moves", free_moves, 0, max(CARS_MOVED))
    parking_cost = options.check_number("parking_cost", parking_cost)
    parking_spaces = options.check_integer("parking_spaces", parking_spaces, 0, MAX_CARS)
    side = MAX_CARS + 1
    evening1, rented1 = _compute_day_transitions(mean_requests=3, mean_returns=3)
    evening2, rented2 = _compute_day_transitions(mean_requests=4, mean_returns=2)
    cars1, cars2 = np.divmod(np.arange(side * side)[:, None], side)
    moved = np.array(CARS_MOVED)
    morning1, morning2 = (cars1 - moved).clip(0, MAX_CARS), (cars2 + moved).clip(0, MAX_CARS)

    probability = evening1[morning1][..., :, None] * evening2[morning2][..., None, :]
    charged_moves = abs(moved) - moved.clip(0, free_moves)
    overfull_sites = np.sum([morning1 > parking_spaces, morning2 > parking_spaces], axis=0)
    rented = rented1[morning1] + rented2[morning2]
    reward = RENT * rented - MOVING_COST * charged_moves - parking_cost * overfull_sites
    available = (moved <= cars1) & (-moved <= cars2)
    table = build_table_from_outcomes(
        probability.reshape(side * side, len(moved), -1),
        next_state=np.arange(side * side, dtype=np.int32),
        reward=reward[..., None],
        available=available[..., None],
    )
    table = table.with_keys(table.states, tuple(f"move {cars}" for cars in CARS_MOVED))
    return World(
        table.set_pair_rewards(np.where(available, reward, 0.0).ravel()),
        make_uniform_distribution(10 * side + 10, side * side),
        MapLayout(action_label="cars moved to site 2", action_amounts=tuple(CARS_MOVED)),
        gamma=0.9,
        variables=Variables({"cars_at_site_1": range(side), "cars_at_site_2": range(side)}),
    )


def _compute_day_transitions(
    mean_requests: float, mean_returns: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return a site's evening distribution and mean rentals for each morning count of cars."""
    after_requests, after_returns = np.zeros((2, MAX_CARS + 1, MAX_CARS + 1))
    for cars in range(MAX_CARS + 1):
        after_requests[cars, : cars + 1] = _compute_poisson_probabilities(
            mean_requests, max_count=cars
        )[::-1]
        after_returns[cars, cars:] = _compute_poisson_probabilities(
            mean_returns, max_count=MAX_CARS - cars
        )
    counts = np.arange(MAX_CARS + 1)
    evening = after_requests @ after_returns
    return evening / evening.sum(axis=1, keepdims=True), counts - after_requests @ counts


def _compute_poisson_probabilities(mean: float, max_count: int) -> list[float]:
    """Return the probabilities of 0…`max_count`. The last one includes the tail."""
    probabilities = [
        math.exp(-mean) * mean**count / math.factorial(count) for count in range(max_count)
    ]
    return [*probabilities, 1 - math.fsum(probabilities)]
