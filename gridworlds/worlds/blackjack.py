"""Blackjack: Sutton and Barto, *Reinforcement Learning*, example 5.1, as Gymnasium plays it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

from gridworlds.table import options
from gridworlds.table.layout import MapLayout
from gridworlds.table.outcomes import build_world_from_function
from gridworlds.table.variables import Variables
from gridworlds.table.world import World

CARD_PROBABILITIES = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
"""The probability of each card value in an infinite deck. An ace is 1."""
TERMINAL_STATES = ("lose", "draw", "win")


class Hand(NamedTuple):
    """Gymnasium's observation."""

    player: int
    dealer: int
    usable_ace: int


class Natural(NamedTuple):
    """An initial ace and ten. It is observed as 21 with a usable ace, but its reward may differ."""

    dealer: int


def blackjack(sab: bool = True, natural: bool = False) -> World:
    """Stick (0) or hit (1). The dealer stands on 17. A win pays 1, a draw 0 and a loss −1.

    With `sab`, the book's rule, a natural wins unless the dealer has one too. Without it,
    `natural` makes a natural that wins pay 1.5.
    """
    sab, natural = options.check_flag("sab", sab), options.check_flag("natural", natural)

    def list_outcomes(
        state: Hand | Natural | str, action: str
    ) -> Iterator[tuple[float, Hand | str, float, bool]]:
        if isinstance(state, str):
            return
        hand, is_natural = get_observation(state), isinstance(state, Natural)
        probabilities: dict[Hand | str, float] = defaultdict(float)
        if action == "hit":
            for card, probability in CARD_PROBABILITIES.items():
                total, usable = _add_card(hand.player, hand.usable_ace, card)
                probabilities["lose" if total > 21 else Hand(total, hand.dealer, usable)] += (
                    probability
                )
        elif is_natural and sab:
            probabilities["draw"] = CARD_PROBABILITIES.get({1: 10, 10: 1}.get(hand.dealer, 0), 0.0)
            probabilities["win"] = 1 - probabilities["draw"]
        else:
            for score, probability in _compute_dealer_scores(*_add_card(0, 0, hand.dealer)):
                probabilities[
                    TERMINAL_STATES[1 + (hand.player > score) - (hand.player < score)]
                ] += probability
        rewards = {"lose": -1.0, "win": 1.5 if is_natural and natural and not sab else 1.0}
        for next_state, probability in probabilities.items():
            yield (
                probability,
                next_state,
                rewards.get(str(next_state), 0.0),
                next_state in TERMINAL_STATES,
            )

    start_probabilities: dict[Hand | Natural, float] = defaultdict(float)
    for first, second, dealer in product(CARD_PROBABILITIES, repeat=3):
        total, usable = _add_card(*_add_card(0, 0, first), second)
        state = Natural(dealer) if total == 21 else Hand(total, dealer, usable)
        start_probabilities[state] += (
            CARD_PROBABILITIES[first] * CARD_PROBABILITIES[second] * CARD_PROBABILITIES[dealer]
        )

    levels = {"player": range(4, 22), "dealer": range(1, 11), "usable_ace": range(2)}
    hands = [Hand(*hand) for hand in product(*levels.values()) if hand[0] >= 12 or not hand[2]]
    nonterminal_states: list[Hand | Natural] = [*hands, *map(Natural, CARD_PROBABILITIES)]
    world = build_world_from_function(
        list_outcomes,
        start=start_probabilities,
        actions=("stick", "hit"),
        goal_states=["win"],
        gamma=1,
        states=[*nonterminal_states, *TERMINAL_STATES],
    )
    level_indices = [
        (player - 4, dealer - 1, ace)
        for player, dealer, ace in map(get_observation, nonterminal_states)
    ]
    layout = MapLayout(
        over=("player", "dealer"),
        where={"player": range(11, 22)},  # As in the book: below 11, hitting is always optimal.
        labels={"dealer": {1: "A"}, "usable_ace": {1: "usable ace", 0: "no usable ace"}},
    )
    variables = Variables(levels, level_indices + [(-1, -1, -1)] * len(TERMINAL_STATES))
    return replace(world, variables=variables, layout=layout)


def get_observation(state: Hand | Natural) -> Hand:
    """Return the observation of `state`."""
    return Hand(21, state.dealer, 1) if isinstance(state, Natural) else state


def _add_card(total: int, usable_ace: int, card: int) -> tuple[int, int]:
    """Return the total after one more card, and whether an ace in it counts as 11."""
    hard = total - 10 * usable_ace + card
    usable = int((usable_ace or card == 1) and hard <= 11)
    return hard + 10 * usable, usable


@cache
def _compute_dealer_scores(total: int, usable_ace: int) -> tuple[tuple[int, float], ...]:
    """Return the probability of each of the dealer's final scores. A bust scores 0."""
    if total >= 17:
        return ((total if total <= 21 else 0, 1.0),)
    scores: dict[int, float] = defaultdict(float)
    for card, probability in CARD_PROBABILITIES.items():
        for score, score_probability in _compute_dealer_scores(*_add_card(total, usable_ace, card)):
            scores[score] += probability * score_probability
    return tuple(scores.items())
