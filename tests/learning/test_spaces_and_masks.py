"""Learning on composite and huge spaces, with integer labels, and with masks under wrappers."""

import pickle
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from pytest import approx  # noqa: PT013

import agents
from tests.learning.envs import CONTROL, PREDICTION


class Corridor(gym.Env):
    """Six cells, whose right end terminates. `encode` turns the position into the observation."""

    action_space = Discrete(2)

    def __init__(self, space, encode):
        self.encode = encode
        if space is not None:
            self.observation_space = space

    def reset(self, *, seed=None, options=None):
        self.position = 0
        return self.encode(0), {}

    def step(self, action):
        self.position = max(0, self.position + 2 * action - 1)
        return self.encode(self.position), -1.0, self.position == 5, False, {}


HUGE = Box(0, 255, (4, 4), np.uint8), lambda p: np.full((4, 4), p, np.uint8)
ENCODINGS = [
    (Box(-2, 3, (1,), int), lambda p: np.array([p - 2])),
    (MultiBinary(3), lambda p: np.array([p & 1, p >> 1 & 1, p >> 2], np.int8)),
    (
        Dict(b=Tuple([Box(0, 2, (1,), int)]), a=Discrete(2)),
        lambda p: {"b": ([p // 2],), "a": p % 2},
    ),
    (MultiDiscrete([1000] * 2), lambda p: np.array([999 - p, p])),
    (Discrete(10**9), lambda p: 10**8 * p),
    (Dict(mission=Text(9), cell=Discrete(6)), lambda p: {"mission": "go", "cell": p}),
    (None, lambda p: (p, 0)),
    HUGE,
]


@pytest.mark.parametrize(("space", "encode"), ENCODINGS)
def test_finite_spaces_use_memory_for_visited_states(space, encode):
    env = Corridor(space, encode)
    tracemalloc.start()
    learned = agents.q_learning(env, 40, 1, 0, alpha=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10**7
    assert sorted(learned.values[learned.visits.any(axis=1)]) == [-5, -4, -3, -2, -1]
    restored = pickle.loads(pickle.dumps(learned))
    assert [restored(encode(position)) for position in range(5)] == [1] * 5


@pytest.mark.parametrize(
    ("learn", "options"),
    [(learn, {}) for learn in CONTROL + PREDICTION]
    + [(agents.sarsa, {"n_steps": 3}), (agents.q_learning, {"trace": 0.5})]
    + [(agents.td_prediction, {"trace": 0.5}), (agents.dyna_q, {"exploration_bonus": 0.1})],
)
def test_growing_tables_match_fixed_tables(learn, options):
    policy = [lambda _: [0.3, 0.7]] * (learn in PREDICTION)
    options = {"seed": 0, "runs": 2, "checkpoints": [0, 1], "initial_q": 2, **options}
    envs = Corridor(*HUGE), Corridor(Discrete(6), int)
    growing, fixed = (learn(env, *policy, 8, horizon=50, **options) for env in envs)
    assert growing.curves.values.tolist() == fixed.curves.values.tolist()
    assert growing.visits.tolist() == fixed.visits.tolist()


def test_unvisited_observations():
    learned = agents.q_learning(Corridor(*HUGE), 5, seed=0)
    assert learned(np.full((4, 4), 99)) == 0
    with pytest.raises(ValueError, match="'left' is not a state"):
        learned("left")


def test_an_unrelated_num_states_is_ignored():
    env = Corridor(None, lambda position: (position, 0))
    env.num_states = 4
    assert agents.sarsa(env, 5, seed=0).states == tuple((position, 0) for position in range(6))


def test_errors_recommend_a_wrapper():
    with pytest.raises(ValueError, match=r"gridworlds\.discretize"):
        agents.sarsa(Corridor(Dict(a=Discrete(2), b=Box(0, 1)), None))
    with pytest.raises(ValueError, match="DiscretizeAction"):
        agents.sarsa(gym.make("Pendulum-v1"))
    vector_rewards = wrappers.TransformReward(Corridor(*HUGE), lambda r: np.array([r, 1]))
    with pytest.raises(ValueError, match=r"not one number.*TransformReward"):
        agents.sarsa(vector_rewards)


class Bandit(gym.Env):
    """It rewards the sum of an action's entries, and forbids the last value of the first entry."""

    observation_space = Discrete(1)

    def __init__(self, space, mask):
        self.action_space, self.action_masks = space, lambda: mask

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert action in self.action_space
        entries = np.hstack([*action.values()]) if isinstance(action, dict) else action
        return 0, entries.sum(), True, False, {}


@pytest.mark.parametrize(
    ("space", "mask", "best_reward"),
    [
        (MultiDiscrete([2, 2]), np.array([1, 0, 1, 1]), 1),
        (MultiDiscrete([3, 4]), (np.array([1, 1, 0]), np.ones(4)), 4),
        (Dict(a=Discrete(3), b=MultiBinary(1)), {"a": [1, 1, 0], "b": [1, 1]}, 2),
    ],
)
def test_composite_actions_and_masks_per_dimension(space, mask, best_reward):
    env = Bandit(space, mask)
    learned = agents.q_learning(env, 100, seed=0, alpha=1, epsilon=1)
    assert learned.curves.returns.max() == env.step(learned(0))[1] == best_reward
    assert agents.td_prediction(env, lambda _: learned(0), 1, alpha=1).values == [best_reward]


class MaskedChain(gym.Env):
    """State s allows actions s and s + 1 of four. The larger one earns 1."""

    observation_space, action_space = Discrete(3), Discrete(4)

    def __init__(self, has_method=False, has_info=True):
        self.has_info, self.illegal_count = has_info, 0
        if has_method:
            self.action_masks = self.get_mask

    def get_mask(self):
        return np.isin(range(4), [self.state, self.state + 1])

    def observe(self, state):
        self.state = state
        return state, {"action_mask": self.get_mask()} if self.has_info else {}

    def reset(self, *, seed=None, options=None):
        return self.observe(0)

    def step(self, action):
        self.illegal_count += not self.get_mask()[action]
        reward, terminated = float(action == self.state + 1), self.state == 2
        state, info = self.observe(min(self.state + 1, 2))
        return state, reward, terminated, False, info


class RotateInStep(gym.Wrapper):
    def step(self, action):
        return self.env.step((action + 1) % 4)


class AddMask(gym.Wrapper):
    """It reports the mask in terms of its own actions, which are `shift` below the env's."""

    def __init__(self, env, shift):
        super().__init__(env)
        self.shift = shift

    def get_info(self):
        return {"action_mask": np.roll(self.unwrapped.get_mask(), -self.shift)}

    def reset(self, **options):
        return self.env.reset(**options)[0], self.get_info()

    def step(self, action):
        return *self.env.step(action)[:4], self.get_info()


def rotate(env):
    return wrappers.TransformAction(env, lambda action: (action + 1) % 4, None)


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: rotate(MaskedChain()),
        lambda: rotate(MaskedChain(has_method=True, has_info=False)),
        lambda: RotateInStep(MaskedChain()),
        lambda: AddMask(rotate(MaskedChain()), shift=1),
        lambda: rotate(AddMask(MaskedChain(has_info=False), shift=0)),
    ],
)
def test_masks_are_translated_through_action_wrappers(make_env):
    env = make_env()
    learned = agents.q_learning(env, 100, 1, 0, alpha=1, epsilon=0.5)
    assert learned.policy.tolist() == [0, 1, 2]
    assert np.isfinite(learned.q).sum(axis=1).tolist() == [2, 2, 2]
    assert env.unwrapped.illegal_count <= 4  # Each action's meaning is learned on its first use.
    assert "step" not in vars(env.unwrapped)


def test_masks_do_not_restrict_a_state_dependent_mapping():
    chain = MaskedChain()
    env = wrappers.TransformAction(chain, lambda action: (action - chain.state) % 4, None)
    assert agents.q_learning(env, 200, 1, 0, alpha=1, epsilon=1).values[0] == 3


def make_inventory():
    table = {
        stock: {
            order: [(1, min(stock + order, 1), -order - 3 * (stock < 0), stock == 1)]
            for order in (2, 4)
        }
        for stock in (-3, -1, 1)
    }
    return gym.make("CustomMDP-v0", P=table, start=-3)


@pytest.mark.parametrize("wrap", [gym.Wrapper, wrappers.RecordEpisodeStatistics])
def test_integer_labels(wrap):
    env = wrap(make_inventory())
    solution = agents.solve(env)
    learned = agents.monte_carlo(env, 300, seed=0, exploring_starts=True, alpha=0.5)
    assert [learned(stock) for stock in (-3, -1, 1)] == [4, 2, 2]
    assert learned.values == approx(solution.values, abs=1e-3)
    predicted = agents.td_prediction(env, lambda stock: 4 if stock < -1 else 2, 9, alpha=1)
    assert predicted.values[0] == approx(solution.values[0])


def test_initial_q_is_matched_by_label():
    pandas = pytest.importorskip("pandas")
    env = make_inventory()
    frame = pandas.DataFrame({4: [1.0, 2, 3], 2: [4.0, 5, 6]}, index=[1, -3, -1])
    table = agents.sarsa(env, 1, alpha=0, initial_q=frame).to_frame(q=True)
    assert table.loc[[1, -3, -1], ["q_4", "q_2"]].to_numpy().tolist() == frame.to_numpy().tolist()
    assert table.loc[-3, ["value", "action"]].tolist() == [5, 2]
    predicted = agents.td_prediction(env, lambda _: 2, 1, alpha=0, initial_q=frame[4])
    assert predicted.to_frame().value[[1, -3, -1]].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="unknown label 7"):
        agents.sarsa(env, initial_q=frame.rename(index={1: 7}))
