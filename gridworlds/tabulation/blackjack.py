"""Gymnasium's Blackjack under its exact model."""

import copy
from dataclasses import replace

import gymnasium as gym
from gymnasium.envs.toy_text import blackjack as cards

from gridworlds.env.table_env import TableEnv
from gridworlds.table.outcomes import Goals, find_goal_indices
from gridworlds.table.types import Env
from gridworlds.table.wrappers import NoModelError, read_env_model
from gridworlds.table.wrappers.layers import list_layers
from gridworlds.tabulation.actions import read_actions
from gridworlds.tabulation.model_wrapper import ModelWrapper, RealObservations
from gridworlds.worlds.blackjack import TERMINAL_STATES, Hand, Natural, blackjack, get_observation


class TabulatedBlackjack(ModelWrapper):
    """Gymnasium's Blackjack. The first `reset` uses `seed`, unless it is given one."""

    def __init__(self, env: gym.Env, seed: int, goal_states: Goals, gamma: float | None) -> None:
        *wrappers, game = list_layers(env)
        world = blackjack(bool(game.sab), bool(game.natural))
        names = world.table.states
        self._indices = {name: index for index, name in enumerate(names)}
        world = replace(world, goal_states=find_goal_indices(goal_states or "win", self._indices))
        # No agent acts on the last observation of an episode, so a constant is used there.
        observations = [
            tuple(get_observation(name)) if isinstance(name, Hand | Natural) else (31, 1, 0)
            for name in names
        ]
        # `describe` applies the env's wrappers to the model, or rejects them.
        model_env: gym.Env = RealObservations(TableEnv(world), game.observation_space, observations)
        for wrapper in reversed(wrappers):
            wrapper_copy = copy.copy(wrapper)
            wrapper_copy.env, model_env = model_env, wrapper_copy
        try:
            wrapped, actions = read_env_model(model_env), read_actions(env)
        except NoModelError as error:
            classes = tuple(type(wrapper).__name__ for wrapper in wrappers)
            raise ValueError(
                "The model of Blackjack-v1 supports only stateless reward, action and observation "
                f"wrappers, and one of {classes} is none of those. Apply the wrappers to "
                'gym.make("BlackjackClassic-v0") instead, and tabulate that.'
            ) from error
        world = replace(
            world,
            table=replace(wrapped.table, states=range(len(names)), actions=actions.table_keys),
            state_names=names,
            action_names=wrapped.named_actions.labels,
            gamma=1 if gamma is None else gamma,
        )
        super().__init__(env, world, actions, seed)
        self._observer = wrapped.observer

    def _find_state_index(self, terminated: bool) -> int:
        return self._indices[(_read_result if terminated else _read_hand)(self.unwrapped)]

    def with_real_observations(self) -> gym.Env:
        """Return this env with the real observations, for evaluating an agent of the real env."""
        assert self._observer is not None
        observations = list(map(self._observer.observation, range(len(self.state_names))))
        return RealObservations(self, self.env.observation_space, observations)


def is_blackjack(env: Env) -> bool:
    """Return whether `env` is Gymnasium's own game, with its own rules and deck."""
    is_unmodified = type(env) is cards.BlackjackEnv and not any(map(callable, vars(env).values()))
    return is_unmodified and sorted(cards.deck) == [*range(1, 11), 10, 10, 10]


def _read_hand(game: Env) -> Hand | Natural:
    if cards.is_natural(game.player):
        return Natural(game.dealer[0])
    return Hand(cards.sum_hand(game.player), game.dealer[0], int(cards.usable_ace(game.player)))


def _read_result(game: Env) -> str:
    if cards.is_bust(game.player):
        return "lose"
    if game.sab and cards.is_natural(game.player) and not cards.is_natural(game.dealer):
        return "win"
    player, dealer = cards.score(game.player), cards.score(game.dealer)
    return TERMINAL_STATES[1 + (player > dealer) - (player < dealer)]
