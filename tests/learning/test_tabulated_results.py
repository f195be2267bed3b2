"""The result of a learner on an env without a model, used with that env's tabulated table."""

import pickle
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import agents
import gridworlds
from gridworlds.drawing.inputs.curves import read_true_values, select_states
from gridworlds.drawing.inputs.history import read_timeline
from gridworlds.drawing.inputs.render_model import read_render_model
from gridworlds.drawing.inputs.results import read_result
from gridworlds.table.wrappers.spaces import to_key
from tests.learning.test_spaces_and_masks import Corridor
from tests.tabulation.conftest import shorten_checks  # noqa: F401

IMAGE_SPACE = Box(0, 255, (5, 5), np.uint8)


def encode_image(position, dtype=np.uint8):
    return np.full((5, 5), position, dtype)


def get_position(env):
    return env.unwrapped.position


def train(env):
    return agents.q_learning(env, 15, 1, 0, alpha=1)


def record_policy(env, policy):
    """Return the result of one episode that moves right, with `policy` as the recorded policy."""
    recorder = agents.RecordLearning(env, policy=policy)
    recorder.reset()
    for _ in range(5):
        recorder.step(1)
    return recorder.get_result()


def get_drawn_values(env, result):
    """Return the drawn value of each position but the last."""
    states = [env.reset()[0], *(env.step(1)[0] for _ in range(4))]
    return read_result(result, read_render_model(env)).values[states]


@pytest.mark.parametrize(
    ("space", "encode"),
    [
        (IMAGE_SPACE, encode_image),
        (IMAGE_SPACE, lambda p: encode_image(p, np.int64)),
        (None, lambda p: np.arange(17) / 2 + p),
        (Dict(image=IMAGE_SPACE, id=Discrete(2)), lambda p: {"image": encode_image(p), "id": 1}),
        (MultiDiscrete([6] + [1] * 16), lambda p: np.array([p] + [0] * 16)),
    ],
)
def test_large_array_observations_match_the_table(space, encode):
    learned = pickle.loads(pickle.dumps(train(Corridor(space, encode))))
    own_model = read_render_model(Corridor(space, encode), result=learned)
    assert read_result(learned, own_model).values.tolist() == learned.values.tolist()
    env = gridworlds.tabulate(Corridor(space, encode))
    assert agents.assess(env, learned, gamma=1).expected_return == pytest.approx(-5)
    assert get_drawn_values(env, learned).tolist() == [-5, -4, -3, -2, -1]


@pytest.mark.parametrize(
    ("space", "encode", "state"),
    [
        (Discrete(6), lambda p: 5 - p, get_position),
        (Discrete(6), lambda p: 5 - p, lambda env: (get_position(env), "cell")),
        (MultiDiscrete([2, 3]), lambda p: np.array([p % 2, p // 2]), get_position),
        (MultiDiscrete([6, 1]), lambda p: np.array([5 - p, 0]), lambda e: (get_position(e), 0)),
    ],
)
def test_rows_are_matched_by_observation_and_not_by_index(space, encode, state):
    learned = train(Corridor(space, encode))
    env = gridworlds.tabulate(Corridor(space, encode), state=state)
    assert len(learned.states) == len(env.P)
    assert get_drawn_values(env, learned).tolist() == [-5, -4, -3, -2, -1]
    assert agents.assess(env, learned, gamma=1).expected_return == pytest.approx(-5)


@pytest.mark.parametrize("has_model", [False, True])
def test_hidden_states_take_the_action_of_their_observation(has_model):
    env = gridworlds.tabulate(Corridor(Discrete(6), lambda p: p % 2), state=get_position)
    real_env = env.with_real_observations() if has_model else Corridor(Discrete(6), lambda p: p % 2)
    learned = record_policy(real_env, lambda observation: [0.5, 0.5] if observation else [0, 1])
    # Five steps end the episode with probability 1/4, and otherwise there is a sixth.
    assert agents.assess(env, learned, gamma=1, horizon=6).expected_return == pytest.approx(-5.75)
    if not has_model:
        with pytest.raises(ValueError, match="states 0 and 2 have the same observation"):
            gridworlds.plot(env, learned)


def test_table_with_several_observations_per_state_raises():
    learned = train(ShiftedCorridor(Discrete(6), int))
    env = gridworlds.tabulate(ShiftedCorridor(Discrete(6), int), state=get_position)
    with pytest.raises(ValueError, match="no state of this table has one of them"):
        agents.assess(env, learned)


class ShiftedCorridor(Corridor):
    """The observation is the position plus the last action."""

    def step(self, action):
        _, *outcome = super().step(action)
        return (self.position + action) % 6, *outcome


def test_unvisited_observation_error_recommends_real_observations():
    learned = agents.q_learning(Corridor(IMAGE_SPACE, encode_image), 1, seed=0, horizon=2)
    env = gridworlds.tabulate(Corridor(IMAGE_SPACE, encode_image))
    with pytest.raises(ValueError, match=r"no row for the observation.*with_real_observations"):
        agents.assess(env, learned)
    assert agents.assess(env.with_real_observations(), learned, horizon=3).expected_return < 0
    assert np.isnan(get_drawn_values(env, learned)[3:]).all()


@pytest.mark.parametrize(
    ("space", "encode", "expected"),
    [
        (Discrete(6), int, "state 0"),
        (Discrete(6, start=10), lambda p: p + 10, "state 10"),
        (Box(-2, 3, (1,), int), lambda p: np.array([p - 2]), "state -2"),
        (MultiDiscrete([6, 1]), lambda p: np.array([p, 0]), "(0, 0)"),
    ],
)
def test_legend_labels_of_a_learner_without_a_model(space, encode, expected):
    labels = select_states(read_timeline(train(Corridor(space, encode))), None)
    assert labels[0].replace("−", "-") == expected


@pytest.mark.parametrize(
    "plan",
    [
        agents.solve,
        partial(agents.backward_induction, horizon=9),
        partial(agents.soft_value_iteration, temperature=1e-9),
        lambda env, gamma: train(env),
    ],
)
@pytest.mark.parametrize(
    ("space", "encode", "state"),
    [
        (Discrete(6), lambda p: 5 - p, get_position),
        (Discrete(6), lambda p: (p + 2) % 6, lambda env: (get_position(env), "cell")),
        (MultiDiscrete([6, 1]), lambda p: np.array([5 - p, 0]), lambda e: (get_position(e), 0)),
        (IMAGE_SPACE, encode_image, None),
    ],
)
def test_optimum_is_matched_by_observation(space, encode, state, plan):
    learned = train(Corridor(space, encode))
    solution = plan(gridworlds.tabulate(Corridor(space, encode), state=state), gamma=1)
    rows = [learned.states.index(to_key(encode(position))) for position in range(5)]
    true_values = read_true_values(solution, read_timeline(learned))
    assert true_values[rows] == pytest.approx([-5, -4, -3, -2, -1])


def test_learner_without_a_model_is_matched_by_observation_as_the_optimum():
    learned = train(Corridor(Discrete(6), lambda p: 5 - p))
    env = gridworlds.tabulate(Corridor(Discrete(6), lambda p: 5 - p), state=get_position)
    timeline = read_timeline(agents.value_iteration(env, 1, history=True))
    assert read_true_values(learned, timeline)[:5].tolist() == [-5, -4, -3, -2, -1]


def test_optimum_with_a_shared_observation_raises():
    learned = train(Corridor(Discrete(6), lambda p: p % 2))
    env = gridworlds.tabulate(Corridor(Discrete(6), lambda p: p % 2), state=get_position)
    with pytest.raises(ValueError, match="states 0 and 2 have the same observation"):
        gridworlds.plot_convergence(learned, optimum=agents.solve(env, 1))
