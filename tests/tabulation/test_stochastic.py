"""Exact and sampled tables of envs whose `step` or `reset` is random."""

import itertools
import os
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import StickyAction, TimeLimit
from matplotlib import pyplot

import agents
import gridworlds
from gridworlds import tabulate
from gridworlds.table import Index
from tests.tabulation.envs import (
    END,
    PRESS,
    RIGHT,
    SlipperyGridWorld,
    assert_is_plain_corridor,
    assert_rows_equal,
    make_corridor,
    merge_entries,
)


def hide_table(env):
    """Return an env that exposes only the spaces, `reset` and `step` of `env`."""

    class Hidden(gym.Env):
        observation_space, action_space = env.observation_space, env.action_space

        def reset(self, *, seed=None, options=None):
            return env.reset(seed=seed)

        def step(self, action):
            return env.step(action)

    return Hidden()


def keep_one_route(taxi):
    """Start only with the passenger at 0 and the destination 1, which shortens the search."""
    is_kept = np.array([tuple(taxi.decode(state))[2:] == (0, 1) for state in range(500)])
    taxi.initial_state_distrib = is_kept / is_kept.sum()


def list_continuing_states(env):
    entries = (entry for row in env.P.values() for entries in row.values() for entry in entries)
    return {state for _, state, _, terminated in entries if not terminated}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FrozenLake-v1", {"is_slippery": False}),
        ("FrozenLake-v1", {}),
        ("FrozenLake-v1", {"success_rate": 1 - 1e-6, "reward_schedule": (3, -2, -0.5)}),
        ("FrozenLake-v1", {"desc": ["SFS", "FHG"]}),
        ("CliffWalking-v1", {}),
        ("CliffWalking-v1", {"is_slippery": True}),
        ("Taxi-v4", {}),
        ("Taxi-v4", {"is_rainy": True}),
        ("SlipperyGridWorld-v0", {}),
    ],
)
def test_table_equals_hidden_table(name, options):
    real = gym.make(name, **options).unwrapped
    if name == "Taxi-v4":
        keep_one_route(real)
    env = tabulate(hide_table(real))
    assert env.initial_state_distrib == pytest.approx(real.initial_state_distrib, abs=1e-12)
    states = list_continuing_states(env)
    assert len(states) >= 4
    for state, action in itertools.product(states, range(real.action_space.n)):
        assert_rows_equal(env.P[state][action], real.P[state][action])


@pytest.mark.slow
def test_fickle_passenger_joins_state():
    real = gym.make("Taxi-v4", fickle_passenger=True)
    keep_one_route(real.unwrapped)
    env = tabulate(real)
    is_fickle = [name[1] if isinstance(name, tuple) else False for name in env.state_names]
    assert env.initial_state_distrib @ is_fickle == pytest.approx(0.3)
    taxi = real.unwrapped
    index = env.state_names.index((taxi.encode(0, 0, 4, 1), True))
    outcomes = {env.state_names[state]: p for p, state, _, _ in env.P[index][0]}
    expected = {(taxi.encode(1, 0, 4, destination), False): 1 / 3 for destination in (0, 2, 3)}
    assert {tuple(name): p for name, p in outcomes.items()} == pytest.approx(expected)


class HolePenalty(gym.Wrapper):
    def step(self, action):
        state, reward, terminated, *rest = self.env.step(action)
        return state, reward - (terminated and state != 15), terminated, *rest


class PotentialShaping(gym.Wrapper):
    def reset(self, **options):
        self.state, info = self.env.reset(**options)
        return self.state, info

    def step(self, action):
        state, reward, terminated, *rest = self.env.step(action)
        shaping = 0.99 * (0 if terminated else state / 10) - self.state / 10
        self.state = state
        return state, reward + shaping, terminated, *rest


def test_step_wrappers_are_followed_and_keep_the_map():
    penalized = tabulate(HolePenalty(gym.make("FrozenLake-v1")))
    equivalent = gym.make("FrozenLake-v1", reward_schedule=(1, -1, 0))
    solution = agents.solve(penalized)
    assert solution.values == pytest.approx(agents.solve(equivalent).values)
    assert penalized.goal_states == (15,)
    assert gridworlds.to_text(penalized, solution) == gridworlds.to_text(equivalent, solution)
    shaped = agents.solve(tabulate(PotentialShaping(gym.make("FrozenLake-v1"))))
    assert shaped.values[4] == pytest.approx(
        agents.solve(gym.make("FrozenLake-v1")).values[4] - 0.4
    )


def test_sticky_actions_match_brute_force():
    lake = gym.make("FrozenLake-v1")
    env, table = tabulate(StickyAction(lake, 0.25)), lake.unwrapped.P
    for index in {0, *list_continuing_states(env)}:
        cell, previous = env.state_names[index]
        for action in range(4):
            choices = [(1, action)] if previous is None else [(0.75, action), (0.25, previous)]
            expected = [
                (weight * p, (next_cell, taken), reward, terminated)
                for weight, taken in choices
                for p, next_cell, reward, terminated in table[cell][taken]
            ]
            entries = [
                (p, tuple(env.state_names[s]), *rest) for p, s, *rest in env.P[index][action]
            ]
            assert_rows_equal(entries, expected)
    assert "includes last_action" in repr(agents.solve(env))
    assert env.variables.names == ("row", "column", "last_action")


def test_shared_integer_observation_gives_common_action_or_raises():
    def reward_key(self, action):
        self.memory = bool(self.memory) or (self.cell, action) == (2, PRESS)
        return self.memory and self.cell == END

    env = tabulate(StickyAction(make_corridor(get_bonus=reward_key), 0.1), gamma=0.9)
    solution = agents.solve(env)
    actions = {}
    for index in {0, *list_continuing_states(env)}:
        actions.setdefault(env.state_names[index][0], set()).add(solution(Index(index)))
    assert {len(each) > 1 for each in actions.values()} == {False, True}
    for cell, expected in actions.items():
        if len(expected) == 1:
            assert {solution(cell), solution(np.int64(cell))} == expected
        else:
            with pytest.raises(ValueError, match="does not determine the action"):
                solution(cell)
    for seed in range(3):
        state, terminated = env.reset(seed=seed)[0], False
        while not terminated:
            assert solution(state) == solution.policy[state]
            state, _, terminated, _, _ = env.step(solution(state))


def test_tutorial_grid_world_from_tabulate_to_heatmap_and_regret():
    def move_along_first_axis(observation):
        difference = observation["target"] - observation["agent"]
        return 0 if difference[0] > 0 else 2 if difference[0] < 0 else 1

    real = TimeLimit(SlipperyGridWorld(), 6)
    env = tabulate(real, gamma=1)
    starts = env.initial_state_distrib
    assert starts[starts > 0] == pytest.approx([1 / 72] * 72)
    solution = agents.solve(env, gamma=0.9)
    assert solution({"agent": np.array([0, 1]), "target": np.array([1, 1])}) == 0
    assert env.variables.names == ("agent[0]", "agent[1]", "target[0]", "target[1]")
    gridworlds.plot(env, solution)
    assert any(axes.images or axes.collections for axes in pyplot.gcf().axes)
    pyplot.close("all")

    assessment = agents.assess(env.with_real_observations(), move_along_first_axis)
    sampled = agents.rollout(real, move_along_first_axis, 1000, seed=0).total_reward
    assert assessment.regret > 0.1
    assert sampled.low < assessment.optimal_return - assessment.regret < sampled.high
    assert agents.rollout(real, solution, 500, seed=0).total_reward > 0.95


class Inventory:
    """The old Gym API, no base class, and the global generators."""

    action_space = spaces.Discrete(3)

    def reset(self):
        self.stock = random.choice([0, 0, 2])
        return self.stock

    def step(self, order):
        available = min(self.stock + order, 3)
        sold = min(np.random.binomial(2, 0.4), available)  # noqa: NPY002
        self.stock = available - sold
        return self.stock, 3 * sold - order, random.random() < 0.1, {}


def test_global_generators_match_brute_force():
    env = tabulate(Inventory())
    assert env.initial_state_distrib == pytest.approx([2 / 3, 0, 1 / 3, 0])
    for stock, order in itertools.product(range(4), range(3)):
        available = min(stock + order, 3)
        expected = [
            (p * q, available - min(demand, available), 3 * min(demand, available) - order, end)
            for demand, p in enumerate([0.36, 0.48, 0.16])
            for end, q in ((True, 0.1), (False, 0.9))
        ]
        assert_rows_equal(env.P[stock][order], expected)


@pytest.mark.parametrize(
    ("draw", "probability"),
    [
        (lambda self: self.np_random.random() < 1e-7, 1e-7),
        (lambda self: self.np_random.integers(100_000) == 7, 1e-5),
        (lambda self: random.randint(1, 10**6) == 10**6, 1e-6),
        (lambda self: self.generator.choice(2, p=[0.9, 0.1]), 0.1),
        (lambda self: self.draw_uniform() > 0.75, 0.25),
    ],
)
def test_rare_events_have_exact_probabilities(draw, probability):
    real = make_corridor(get_bonus=lambda self, action: action == PRESS and draw(self))
    real.generator, real.draw_uniform = np.random.RandomState(0), random.Random(0).random
    assert merge_entries(tabulate(real).P[3][PRESS])[3, 1, False] == pytest.approx(probability)


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("name", ["default_rng", "RandomState", "Random"])
def test_generator_that_reset_creates_is_enumerated(name, seed):
    def create_generator(self):
        self.generator = getattr(random if name == "Random" else np.random, name)()

    real = make_corridor(
        on_reset=create_generator, get_bonus=lambda self, _: self.generator.random() < 0.25
    )
    assert merge_entries(tabulate(real, seed=seed).P[3][PRESS])[3, 1, False] == pytest.approx(0.25)


def make_random_start(**members):
    def on_reset(self):
        self.cell = int(self.np_random.integers(4))

    return make_corridor(on_reset=on_reset, **members)


def test_seeds_select_resets_and_are_printed():
    real = make_random_start()
    assert tabulate(real).initial_state_distrib == pytest.approx([0.25] * 4 + [0, 0])
    assert "seed" not in repr(agents.solve(tabulate(real)))
    cells = [real.reset(seed=seed)[0] for seed in range(5)]
    one, several = tabulate(real, seed=2), tabulate(real, seed=range(5))
    assert {one.reset(seed=seed)[0] for seed in range(9)} == {cells[2]}
    assert "seed=2" in repr(agents.solve(one))
    assert "seed=2" in repr(agents.assess(one, [RIGHT] * 6))
    assert several.initial_state_distrib == pytest.approx(np.bincount(cells, minlength=6) / 5)
    assert {several.reset(seed=seed)[0] for seed in range(40)} == set(cells)


def test_seeded_reset_leaves_steps_random():
    env = tabulate(TimeLimit(SlipperyGridWorld(slip=0.5), 3), seed=1)
    agents.check_model(env, seed=0, steps=500)


def test_seed_that_does_not_determine_start_is_rejected():
    def on_reset(self):
        self.cell = self.generator.randrange(END)

    real = make_corridor(on_reset=on_reset, generator=random.Random(0))
    with pytest.raises(ValueError, match="Omit seed="):
        tabulate(real, seed=0)
    assert tabulate(real).initial_state_distrib == pytest.approx([0.2] * 5 + [0])


def test_draws_that_reach_only_a_log_are_accepted():
    def get_bonus(self, action):
        self.memory = [*(self.memory or ())[-2:], self.cell + self.np_random.normal()]
        return 0

    assert_is_plain_corridor(tabulate(make_corridor(get_bonus=get_bonus)))


@pytest.mark.parametrize(
    ("get_bonus", "name"),
    [
        (lambda self, action: self.np_random.normal(2, 0.1), "normal"),
        (lambda self, action: 1.9 + os.urandom(1)[0] / 1275, "urandom"),
    ],
)
def test_unenumerable_draw_is_named_and_can_be_sampled(get_bonus, name):
    real = make_corridor(get_bonus=get_bonus)
    with pytest.raises(ValueError, match=f"{name}.*samples="):
        tabulate(real)
    env = tabulate(real, samples=50)
    assert env.P[2][RIGHT] == [(pytest.approx(1), 3, pytest.approx(2, abs=0.07), False)]
    solution = agents.solve(env, gamma=0.9)
    assert "estimate" in repr(solution)
    assert agents.rollout(env, solution, 2, seed=0, horizon=5).total_reward > 9


@pytest.mark.slow
def test_samples_estimate_probabilities_and_find_hidden_variables():
    env = tabulate(gym.make("FrozenLake-v1", desc=["SF", "FG"]), samples=300)
    assert merge_entries(env.P[1][1])[3, 1, True] == pytest.approx(1 / 3, abs=0.1)

    def get_bonus(self, action):
        is_first, self.memory = not self.memory and self.cell == 2, self.memory or self.cell == 2
        return 5 * is_first + self.np_random.normal(0, 0.1)

    sampled = tabulate(make_corridor(get_bonus=get_bonus), samples=5)
    assert sampled.variables.names[-1] == "memory"
