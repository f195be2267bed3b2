"""`RecordLearning` around hand-written loops, and `combine_runs`."""

import copy
import pickle
import random
from collections import defaultdict
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from pytest import approx  # noqa: PT013

import agents
import gridworlds
from tests.learning.envs import LoggingWrapper
from tests.learning.test_spaces_and_masks import HUGE, Corridor


def make_lake():
    return gym.make("FrozenLakeShaped-v0")


def train(env, episode_count, get_value=None, set_value=None, seed=0, max_steps=1000):
    """Q-learning with random actions, on a table that the two functions access."""
    rng, actions = np.random.default_rng(seed), range(env.action_space.n)
    env.reset(seed=seed)
    for _ in range(episode_count):
        state, _ = env.reset()
        for _ in range(max_steps):
            action = rng.integers(len(actions))
            next_state, reward, terminated, truncated, _ = env.step(action)
            if set_value:
                future = 0 if terminated else max(get_value(next_state, a) for a in actions)
                set_value(state, action, (get_value(state, action) + reward + 0.99 * future) / 2)
            state = next_state
            if terminated or truncated:
                break
    return env.get_result()


def train_rows(env, q, episode_count, key=lambda state: state, **options):
    def set_value(state, action, value):
        q[key(state)][action] = value

    return train(env, episode_count, lambda s, a: q[key(s)][a], set_value, **options)


def record_array(episode_count, seed=0, **options):
    q = np.zeros((16, 4))
    env = agents.RecordLearning(make_lake(), q=q, **options)
    return train_rows(env, q, episode_count, seed=seed), q


def test_checkpoints_match_shorter_runs():
    result, _ = record_array(25, checkpoint_interval=10)
    assert isinstance(result, agents.Learned)
    assert result.curves.checkpoints.tolist() == [0, 10, 20, 25]
    assert not result.initial.q.any()
    for index, episode_count in enumerate([10, 20, 25], start=1):
        q = record_array(episode_count)[1]
        assert result.history[index].q.tolist() == q.tolist()
        regret = agents.assess(make_lake(), q.argmax(axis=1)).regret
        assert result.curves.regret[index] == approx(regret)


def test_statistics_match_those_of_a_learner():
    env = agents.RecordLearning(make_lake())
    learned, result = agents.sarsa(env, 30, seed=0), env.get_result()
    assert result.visits.tolist() == learned.visits.tolist()
    for name in ("returns", "steps", "first_actions"):
        assert getattr(result.curves, name).tolist() == getattr(learned.curves, name).tolist()
    assert result.curves.regret is result.values is result.policy is None


@pytest.mark.parametrize("episode_count", [7, 51, 333])
def test_default_checkpoints_are_bounded_and_evenly_spaced(episode_count):
    checkpoints = record_array(episode_count)[0].curves.checkpoints
    assert min(episode_count, 25) < len(checkpoints) <= 52
    assert (checkpoints[0], checkpoints[-1]) == (0, episode_count)
    assert len(set(np.diff(checkpoints[:-1]))) == 1


@pytest.mark.parametrize(
    ("make_table", "key"),
    [
        (lambda: [[0.0] * 4 for _ in range(16)], int),
        (lambda: np.zeros((4, 4, 4)), lambda state: divmod(state, 4)),
        (lambda: {state: [0.0] * 4 for state in reversed(range(16))}, int),
        (lambda: defaultdict(lambda: np.zeros(4)), int),
        (lambda: defaultdict(lambda: defaultdict(float)), int),
    ],
)
def test_tables_of_rows(make_table, key):
    q = make_table()
    result = train_rows(agents.RecordLearning(make_lake(), q=lambda: q), q, 10, key)
    assert result.curves.q.tolist() == record_array(10)[0].curves.q.tolist()


def test_a_dict_keyed_by_state_and_action():
    q = {}
    env = agents.RecordLearning(make_lake(), q=q)
    result = train(env, 10, lambda s, a: q.get((s, a), 0), lambda s, a, v: q.update({(s, a): v}))
    assert result.curves.q.tolist() == record_array(10)[0].curves.q.tolist()


@pytest.mark.parametrize(
    "factory", [lambda: 3.0, lambda: [3.0] * 4, lambda: defaultdict(lambda: 3.0)]
)
def test_a_defaultdict_supplies_its_default_and_gains_no_keys(factory):
    q = defaultdict(factory)
    assert train(agents.RecordLearning(make_lake(), q=q), 2).q[0].tolist() == [3] * 4
    assert not q


@pytest.mark.parametrize(
    ("create_generator", "create_factory"),
    [
        (np.random.default_rng, lambda generator: lambda: generator.random(4)),
        (np.random.RandomState, lambda generator: partial(generator.normal, size=4)),
        (random.Random, lambda generator: lambda: [generator.random() for _ in range(4)]),
        (random.Random, lambda generator: lambda: defaultdict(generator.random)),
    ],
)
def test_a_random_factory_is_not_advanced(create_generator, create_factory):
    recorded_q, expected_q = (defaultdict(create_factory(create_generator(0))) for _ in range(2))
    result = train_rows(agents.RecordLearning(make_lake(), q=recorded_q), recorded_q, 5)
    train_rows(agents.RecordLearning(make_lake()), expected_q, 5)
    assert result.q[0].tolist() == [expected_q[0][action] for action in range(4)]
    assert not result.initial.q.any()


def test_each_row_supplies_its_own_default():
    q = {state: defaultdict(lambda state=state: state + 1.0) for state in range(16)}
    q[0][1] = 7.0
    result = train(agents.RecordLearning(make_lake(), q=q), 2)
    assert result.q[:2].tolist() == [[1, 7, 1, 1], [2, 2, 2, 2]]


def test_a_policy_that_indexes_q_adds_no_keys():
    q = defaultdict(lambda: np.zeros(4), {1: np.arange(4.0)})
    result = train(agents.RecordLearning(make_lake(), q=q, policy=lambda s: q[s].argmax()), 1)
    assert result.policy[:2].tolist() == [0, 3]
    assert list(q) == [1]


def test_values_are_compared_with_those_of_the_policy():
    env, policy = gym.make("RandomWalk-v0"), np.full((7, 2), 0.5)
    values = dict.fromkeys(range(1, 6), 0.5)
    result = train(agents.RecordLearning(env, values=values, policy=policy), 2)
    assert result.curves.value_error == approx([np.sqrt(1 / 18)] * 3)
    assert train(agents.RecordLearning(env, values=values), 2).curves.value_error is None


def test_a_policy_is_evaluated_at_each_checkpoint():
    answers = [0]
    env = agents.RecordLearning(make_lake(), policy=lambda state: answers[-1])
    train(env, 1)
    answers.append([0, 0.5, 0.5, 0])
    result = train(env, 1)
    policies = [np.eye(4)[[0] * 16], *[[answers[1]] * 16] * 2]
    assert result.curves.regret == approx([agents.assess(env, p).regret for p in policies])
    assert result.values is result.curves.value_error is None
    assert pickle.loads(pickle.dumps(result))(0).tolist() == answers[1]


def test_a_batched_policy_receives_stacked_observations():
    weights, shapes = np.random.default_rng(0).random((16, 4)), []

    def predict(observations):
        shapes.append(observations.shape)
        return (observations @ weights).argmax(axis=1)

    env = wrappers.FlattenObservation(make_lake())
    result = train(agents.RecordLearning(env, policy=predict, batched=True), 2)
    assert result.curves.regret[-1] == approx(agents.assess(make_lake(), weights.argmax(1)).regret)
    assert {len(shape) for shape in shapes} == {2}
    assert len(shapes) < 16


def test_planners_look_through_the_wrapper():
    env = agents.RecordLearning(make_lake(), q=np.zeros((16, 4)))
    train(env, 3)
    scaled = wrappers.TransformReward(env, lambda reward: 2 * reward)
    assert agents.solve(scaled).values == approx(2 * agents.solve(make_lake()).values)
    assert len(copy.deepcopy(env).get_result().curves.steps) == 3


def test_a_tabulated_env_with_its_real_observations():
    def encode(position):
        return np.array([position % 2, position // 2])

    corridor = Corridor(gym.spaces.MultiDiscrete([2, 3]), encode)
    real = gridworlds.tabulate(corridor).with_real_observations()
    for q in (np.zeros((2, 3, 2)), defaultdict(lambda: np.zeros(2))):
        result = train_rows(agents.RecordLearning(real, q=q), q, 30, tuple)
        assert result.curves.regret[0] > 50
        assert result.curves.regret[-1] == approx(0, abs=1e-6)
        assert result.curves.value_error[-1] < 0.01


def test_without_a_model():
    q = defaultdict(lambda: np.ones(2))
    env = agents.RecordLearning(Corridor(*HUGE), q=q)
    result = train_rows(env, q, 10, lambda observation: tuple(observation.ravel()))
    assert result.curves.regret is None
    assert result.q.tolist() == [q.get(key, np.ones(2)).tolist() for key in result.states]
    assert result.initial.q.tolist() == [[1, 1]] * 6
    env = agents.RecordLearning(Corridor(*HUGE), policy=lambda observation: observation[3, 3] % 2)
    assert train(env, 2).policy.tolist() == [0, 1] * 3
    options = {"policy": lambda observations: observations[:, 3, 3] % 2, "batched": True}
    assert train(agents.RecordLearning(Corridor(*HUGE), **options), 2).policy.tolist() == [0, 1] * 3
    curves = train(agents.RecordLearning(gym.make("CartPole-v1")), 3).curves
    assert curves.returns.tolist() == curves.steps.tolist() != []


def test_episode_boundaries():
    env = agents.RecordLearning(gym.make("CliffWalking-v1"))
    assert train(env, 3, max_steps=4).curves.steps.tolist() == [4, 4, 4]
    env.reset()
    env.step(0)
    assert env.get_result().curves.steps.tolist() == [4, 4, 4]
    env = agents.RecordLearning(
        wrappers.Autoreset(gym.make("CliffWalking-v1", max_episode_steps=2))
    )
    env.reset()
    for _ in range(8):
        env.step(0)
    assert env.get_result().curves.returns.tolist() == [-2, -2, -2]


def test_regret_follows_a_change_of_the_table():
    env = agents.RecordLearning(gym.make("FrozenLakeDeterministic-v0"), policy=lambda state: 0)
    before = train(env, 2).curves.regret[-1]
    env.unwrapped.P[0][1] = [(1.0, 15, 7.0, True)]
    assert train(env, 1).curves.regret == approx([before, before, 7, 7])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"q": np.zeros((4, 16))}, r"shape \(16, 4\).*\(4, 16\)"),
        ({"q": {0: [1, 2]}}, "each of 4 actions"),
        ({"q": {0: 1.0}}, "pass values="),
        ({"q": {"start": [0] * 4}}, "No key of q"),
        ({"values": np.zeros((16, 4))}, r"values must be an array of shape \(16,\)"),
        ({"checkpoint_interval": 0}, "checkpoint_interval"),
    ],
)
def test_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        agents.RecordLearning(make_lake(), **options).reset()


def test_an_array_indexed_by_column_and_row_needs_swapped_axes():
    q = np.arange(192.0).reshape(12, 4, 4)
    with pytest.raises(ValueError, match=r"q=q.swapaxes\(0, 1\)"):
        agents.RecordLearning(gym.make("CliffWalking-v1"), q=q).reset()
    env = agents.RecordLearning(gym.make("CliffWalking-v1"), q=q.swapaxes(0, 1))
    assert train(env, 1, max_steps=2).q[14].tolist() == q[2, 1].tolist()


def test_get_result_needs_a_step():
    with pytest.raises(ValueError, match="recorded no step"):
        agents.RecordLearning(make_lake()).get_result()


def test_combined_runs_keep_their_common_checkpoints():
    results = [record_array(n, seed, checkpoint_interval=5)[0] for seed, n in enumerate([12, 18])]
    curves = agents.combine_runs(results).curves
    assert curves.checkpoints.tolist() == [0, 5, 10]
    for name, length in (("returns", 10), ("regret", 3), ("q", 3)):
        expected = [getattr(result.curves, name)[:length].tolist() for result in results]
        assert getattr(curves, name).tolist() == expected


def test_combined_runs_align_visited_states():
    def make_env(offset):
        return Corridor(HUGE[0], lambda position: HUGE[1](position + offset))

    first, second = (agents.sarsa(make_env(n), 4, seed=n, initial_q=2) for n in (0, 1))
    values = agents.combine_runs([first, second]).curves.values[:, -1]
    assert values.tolist() == [[*first.values, 2], [2, *second.values]]


def test_combine_runs_rejects_different_settings():
    first = agents.sarsa(make_lake(), 4)
    with pytest.raises(ValueError, match=r"results\[1\] has gamma 0.5"):
        agents.combine_runs([first, agents.sarsa(make_lake(), 4, 0.5)])
    with pytest.raises(ValueError, match="no checkpoint in common"):
        agents.combine_runs([first, agents.sarsa(make_lake(), 9, checkpoints=1)])
    with pytest.raises(ValueError, match="get_result"):
        agents.combine_runs([LoggingWrapper(make_lake())])


@pytest.mark.parametrize(
    "create_table",
    [lambda: np.zeros((16, 4)), lambda: defaultdict(lambda: [0.0] * 4)],
)
@pytest.mark.parametrize("method", ["reset", "get_result"])
def test_nan_in_q_raises(create_table, method):
    q = create_table()
    env = agents.RecordLearning(make_lake(), q=q)
    env.reset(seed=0)
    env.step(0)
    q[4][2] = np.nan
    with pytest.raises(ValueError, match=r"q is NaN for state 4\b.* action 2\b.* after 1 episode"):
        getattr(env, method)()


def test_nan_for_terminal_states_and_unavailable_actions_is_ignored():
    P = {0: {0: [(1.0, 1, 1.0, True)]}, 1: {}, 2: {1: [(1.0, 1, 0.0, True)]}}
    q = np.array([[0, np.nan], [np.nan, np.nan], [np.nan, 0]])
    env = agents.RecordLearning(gym.make("CustomMDP-v0", P=P), q=q)
    env.reset()
    q[0, 0] = env.step(0)[1]
    assert env.get_result().values.tolist() == [1, 0, 0]


@pytest.mark.parametrize("is_function", [False, True])
def test_printed_result_reports_a_table_that_never_changed(is_function):
    q = np.zeros((16, 4))
    env = agents.RecordLearning(make_lake(), q=(lambda: q) if is_function else q)
    env.reset(seed=0)
    env.step(0)
    q = q + 1
    assert ("q=lambda: q" in repr(env.get_result())) != is_function


def test_printed_result_has_no_note_for_a_table_that_changed():
    assert "lambda" not in repr(record_array(2)[0])
