"""A picture shows the model that the user steps, and does not modify the env."""

import copy
import pickle
import random

import gymnasium as gym
import numpy as np
import pytest

import agents
import gridworlds
from gridworlds.drawing.inputs.render_model import read_render_model
from tests.drawing.helpers import FigureReader, make, make_solved


class Noisy(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.seen, self.random = [], np.random.default_rng(0)

    def reward(self, reward):
        self.seen.append(reward)
        return reward + self.random.normal() + self.np_random.normal() + random.random()


class Slippery(gym.ActionWrapper):
    def action(self, action):
        return action if self.np_random.random() < 0.5 else self.action_space.sample()


class ThirdPartyLake(gym.Env):
    """Its actions are up, down, left and right."""

    def __init__(self, desc):
        lake = gym.make("FrozenLake-v1", desc=["SFFH", "FHFF", "FFFG"]).unwrapped
        self.P = {s: dict(enumerate(row[a] for a in (3, 1, 0, 2))) for s, row in lake.P.items()}
        self.desc, self.nrow, self.ncol = desc(lake.desc), 3, 4
        self.observation_space, self.action_space = lake.observation_space, lake.action_space


def map_entries(P, transform):
    return {s: {a: [transform(s, *e) for e in P[s][a]] for a in P[s]} for s in P}


@pytest.mark.parametrize("wrapper", [Noisy, Slippery])
@pytest.mark.parametrize("view", [gridworlds.plot, gridworlds.to_text, gridworlds.set_overlay])
def test_drawing_changes_no_wrapper_and_no_generator(view, wrapper):
    env = wrapper(make("BookGrid-v0"))
    env.reset(seed=0)
    env.action_space.seed(0)

    def serialize_state():
        generators = env.np_random, env.action_space.np_random, getattr(env, "random", None)
        return pickle.dumps((generators, getattr(env, "seen", None), random.getstate()))

    before = serialize_state()
    view(env, policy=[0] * 12)
    assert serialize_state() == before


def test_unknown_rewards_are_not_printed():
    env = Noisy(make("BookGrid-v0"))
    assert FigureReader(env, policy=[0] * 12).get_texts(0, 3) == []
    assert not any("r =" in text for text in FigureReader(Noisy(make("Forest-v0"))).get_texts())
    with pytest.raises(ValueError, match="Noisy may change them"):
        gridworlds.to_text(env, rewards=True)


@pytest.mark.parametrize(
    "desc",
    [np.array, lambda d: d.astype(str).tolist(), lambda d: [bytes(row).decode() for row in d]],
)
def test_third_party_lake_is_a_grid(desc):
    text = gridworlds.to_text(ThirdPartyLake(desc), policy=[0, 1, 2, 0] + [3] * 8)
    assert text.split()[1:] == list("↑↓←H→H→→→→→G")


@pytest.mark.parametrize(
    ("env_id", "shape"),
    [("FrozenLakeShaped-v0", (4, 4)), ("SlipperyWalkFive-v0", (1, 7)), ("SilverStudent-v0", None)],
)
def test_flagged_and_absorbing_terminals_look_the_same(env_id, shape):
    flagged = copy.deepcopy(dict(make(env_id).unwrapped.P))
    terminals = {
        s for s, row in flagged.items() if all(e[1:3] == (s, 0) for a in row for e in row[a])
    }
    absorbing = map_entries(flagged, lambda s, p, next_state, r, _: (p, next_state, r, False))
    # As in Gymnasium's cliff, a terminal state's row may have transitions, which are never used.
    nonabsorbing = map_entries(
        flagged, lambda s, *e: (e[0], 1, -1, False) if s in terminals - {0} else e
    )
    first, *others = (
        FigureReader(P, agents.solve(P, gamma=0.9), shape=shape).pixels
        for P in (flagged, absorbing, nonabsorbing)
    )
    assert [np.array_equal(first, other) for other in others] == [True, True]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["S # .", ". . G"], ["S . .", ". . G"]),
        (["S . .", ". . G"], ["S # .", ". . G"]),
        (["S H .", ". . G"], ["S . .", "H . G"]),
        (["S . 5", ". # G"], ["S -2 .", ". . G"]),
    ],
)
def test_landmarks_follow_a_new_table(before, after):
    env, other = (gym.make("CustomGrid-v0", desc=d, render_mode="ansi") for d in (before, after))
    for item in (env, other):
        item.reset(seed=0)
    assert env.render() != other.render()
    env.unwrapped.P = other.unwrapped.P
    assert env.render() == other.render()


def test_wind_and_jumps_are_removed_with_their_table():
    for env_id, size in (("WindyGridWorld-v0", (7, 10)), ("JumpGridworld-v0", (5, 5))):
        env, _ = make_solved(env_id)
        assert {"wind", "A"} & set(FigureReader(env).get_texts())
        desc = ["." * size[1]] * (size[0] - 1) + ["S" + "." * (size[1] - 2) + "G"]
        env.unwrapped.P = make("CustomGrid-v0", desc=desc).unwrapped.P
        assert not {"wind", "A"} & set(FigureReader(env).get_texts())


@pytest.mark.parametrize(
    ("start", "unreachable", "goal"), [(10, 12, 14), (0, 2, 4), (0, 1, 2), (-3, 5, 0)]
)
def test_listed_states_omit_gaps_but_keep_an_unreachable_terminal_state(start, unreachable, goal):
    P = {start: {0: [(1.0, goal, 1.0, True)]}, unreachable: {}, goal: {}}
    model = read_render_model(gym.make("CustomMDP-v0", P=P))
    assert [model.state_names[index] for index in model.listed_states] == sorted(P)


def test_listed_states_keep_a_gap_that_an_edit_makes_reachable():
    env = gym.make("CustomMDP-v0", P={10: {0: [(1.0, 13, 1.0, True)]}, 13: {}})
    env.unwrapped.P[10][0] = [(1.0, 11, 1.0, True)]
    assert read_render_model(env).listed_states.tolist() == [0, 1, 3]


@pytest.mark.parametrize("start", [0, 5])
def test_listed_states_omit_the_observations_that_tabulate_never_reaches(start):
    class Counter(gym.Env):
        observation_space = gym.spaces.Discrete(50, start=start)
        action_space = gym.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            self.count = start
            return self.count, {}

        def step(self, action):
            self.count += 2
            return self.count, 1.0, self.count == start + 6, False, {}

    model = read_render_model(gridworlds.tabulate(Counter()))
    assert [model.state_names[index] - start for index in model.listed_states] == [0, 2, 4, 6]
