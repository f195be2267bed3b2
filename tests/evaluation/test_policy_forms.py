"""Random, batched and labelled policies in `assess` and `rollout`."""

import random

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces, wrappers

import agents
import gridworlds
from tests.evaluation.test_assess import LAKE, OPTIMAL

# ruff: noqa: NPY002
Q = np.eye(4)[OPTIMAL] - 0.5


def compute_return(env, policy, **options):
    return agents.assess(env, policy, **options).expected_return


def test_epsilon_greedy_function_is_evaluated_exactly():
    env, generator = gym.make(LAKE), np.random.default_rng(0)
    functions = [
        lambda s: generator.integers(4) if generator.random() < 0.001 else OPTIMAL[s],
        lambda s: env.action_space.sample() if random.uniform(0, 1) < 0.001 else OPTIMAL[s],
        lambda s: np.full(4, 0.25) if np.random.rand() < 0.001 else OPTIMAL[s],
    ]
    expected = compute_return(env, np.eye(4)[OPTIMAL] * 0.999 + 0.00025)
    for function in functions:
        assert compute_return(env, function) == pytest.approx(expected, abs=1e-12)
    assert generator.random() == np.random.default_rng(0).random()


def test_continuous_exploration_noise_raises():
    with pytest.raises(ValueError, match=r"np\.random\.randn.*`rollout`"):
        agents.assess(gym.make(LAKE), lambda s: (Q[s] + np.random.randn(4)).argmax())


def test_q_table_error_recommends_greedy_policy():
    for q in (Q, Q + 1, dict(enumerate(Q)), Q.__getitem__):
        with pytest.raises(ValueError, match=r"q\.argmax\(axis=1\)"):
            agents.assess(gym.make(LAKE), q)


@pytest.mark.parametrize("output", ["actions", "probabilities", "predict"])
def test_batched_function_matches_table(output):
    env, batch_sizes = wrappers.FlattenObservation(gym.make(LAKE)), []

    def predict_actions(observations):
        actions = (observations @ Q).argmax(axis=1)
        batch_sizes.append(len(observations))
        outputs = {"actions": actions, "probabilities": np.eye(4)[actions].tolist()}
        return outputs.get(output, (actions, None))

    assert compute_return(env, predict_actions, batched=True) == pytest.approx(
        compute_return(env, OPTIMAL)
    )
    assert batch_sizes == [11, 11]
    with pytest.raises(ValueError, match="batched=True"):
        agents.assess(env, predict_actions)


def test_batched_dict_observations_are_stacked_by_key():
    env = wrappers.TransformObservation(gym.make(LAKE), lambda s: {"cell": np.array([s])}, None)
    actual = compute_return(env, lambda batch: Q[batch["cell"][:, 0]].argmax(1), batched=True)
    assert actual == pytest.approx(compute_return(gym.make(LAKE), OPTIMAL))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda batch: 0, "one action or one row of probabilities per observation"),
        (lambda batch: np.random.randint(4, size=len(batch)), r"np\.random\.randint"),
    ],
)
def test_invalid_batched_function_raises(function, message):
    with pytest.raises(ValueError, match=message):
        agents.assess(gym.make(LAKE), function, batched=True)


def test_pandas_objects_are_matched_by_label():
    env = gym.make(LAKE)
    series = pd.Series(OPTIMAL).sort_values().drop([5, 15])
    probabilities = pd.DataFrame(np.eye(4)[OPTIMAL]).iloc[::-1, ::-1]
    for policy in (series, probabilities, series.to_frame("action")):
        assert compute_return(env, policy) == pytest.approx(compute_return(env, OPTIMAL))
    with pytest.raises(ValueError, match="lacks the label 0"):
        agents.assess(env, series.drop(0))


@pytest.mark.parametrize("scale", [1, 10**6])
def test_integer_labels_keep_their_meaning(scale):
    def list_outcomes(stock, order):
        yield 1.0, stock + order, -1.0, stock + order >= 5 * scale

    orders = [scale, 3 * scale]
    env = gridworlds.from_function(list_outcomes, start=-2 * scale, actions=orders, gamma=1)
    policy = {stock * scale: orders[stock < 0] for stock in range(-2, 5)}
    for form in (policy, policy.__getitem__, pd.Series(policy)):
        assert compute_return(env, form) == -5
        assert agents.rollout(env, form, 1).total_reward == -5
    assert agents.rollout(env, agents.solve(env), 1, start=2 * scale).total_reward == -1


def test_rollout_start_matches_assess():
    env = wrappers.FlattenObservation(gym.make("FrozenLake-v1"))
    options = {"policy": lambda one_hot: OPTIMAL[one_hot.argmax()], "start": {14: 0.75, 6: 0.25}}
    exact, sampled = (
        agents.assess(env, **options),
        agents.rollout(env, **options, episodes=150, seed=0),
    )
    assert exact.expected_return in sampled.expected_return
    assert sampled.optimal_return == exact.optimal_return
    assert {episode.states[0] for episode in sampled.trajectories} == {6, 14}
    assert env.reset()[0].argmax() == 0


def test_rollout_start_on_a_tabulated_env_matches_assess():
    env = gridworlds.tabulate(gym.make("FrozenLake-v1", desc=["SFF", "FFG"]))
    options = {"env": wrappers.TransformReward(env, lambda r: r - 1), "policy": [2] * 6, "start": 4}
    sampled = agents.rollout(**options, episodes=300, seed=0, confidence=0.99)
    assert agents.assess(**options).expected_return in sampled.expected_return
    assert {episode.states[0] for episode in sampled.trajectories} == {4}
    assert env.reset()[0] == 0


def test_printed_assessment_shows_the_notes_of_the_table():
    env = gym.make("FrozenLake-v1", desc=["SSFFFFG"], is_slippery=False)
    tabulated = gridworlds.tabulate(env, seed=7)
    (note,) = tabulated.table_notes
    assert "7" in note
    assert repr(agents.assess(tabulated, lambda _: 2)).splitlines()[1].strip() == note


def test_rollout_start_raises_without_table():
    with pytest.raises(ValueError, match="start= needs an env that has a table"):
        agents.rollout(gym.make("CartPole-v1"), lambda _: 0, start=0)


class Plane(gym.Env):
    """Has array observations and array actions, and ends at (3, 3)."""

    observation_space, action_space = spaces.MultiDiscrete([4, 4]), spaces.MultiDiscrete([3, 3])

    def reset(self, *, seed=None, options=None):
        self.position = np.zeros(2, int)
        return self.position.copy(), {}

    def step(self, action):
        self.position = np.clip(self.position + (action - 1), 0, 3)
        return self.position.copy(), -1.0, bool((self.position == 3).all()), False, {}


class Reversed(gym.Wrapper):
    def reset(self, **options):
        observation, info = self.env.reset(**options)
        return 15 - observation, info

    def step(self, action):
        observation, *rest = self.env.step(action)
        return 15 - observation, *rest


def test_multidiscrete_actions_are_arrays():
    assert agents.rollout(Plane(), lambda _: (2, 2), 2).total_reward == -3


@pytest.mark.parametrize(
    ("create_env", "total_reward"),
    [(Plane, -3), (lambda: Reversed(gym.make("FrozenLake-v1", is_slippery=False)), 1)],
)
def test_results_take_real_observations(create_env, total_reward):
    tabulated = gridworlds.tabulate(create_env())
    for result in (
        agents.solve(tabulated),
        agents.backward_induction(tabulated, horizon=6),
        agents.q_learning(create_env(), 150, seed=0, initial_q=1.0, alpha=1.0),
    ):
        assert agents.rollout(create_env(), result, 2, horizon=6).total_reward == total_reward


def test_state_count_attribute_does_not_restrict_observations():
    class Corridor:
        num_states, action_space = 4, [0, 1]

        def reset(self):
            self.x = 0
            return 0

        def step(self, action):
            self.x += 10 * action
            return self.x, 1.0, self.x == 30, {}

    sampled = agents.rollout(Corridor(), lambda _: 1, 2)
    assert (sampled.total_reward, sampled.visits) == (3, None)


def test_vector_reward_error_names_reward():
    env = wrappers.TransformReward(Plane(), lambda reward: np.array([reward, 0]))
    with pytest.raises(ValueError, match=r"reward array.*TransformReward"):
        agents.rollout(env, lambda _: (2, 2), 1)


def test_seeded_rollout_isolates_global_generators():
    env, state = gym.make(LAKE), random.getstate()
    first, second = (agents.rollout(env, lambda _: random.randrange(4), 20, seed=0) for _ in "12")
    assert first.steps.tolist() == second.steps.tolist()
    assert random.getstate() == state
