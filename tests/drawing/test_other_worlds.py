import itertools

import gymnasium as gym
import numpy as np
import pytest

import agents
import gridworlds
from gridworlds.env.registration import WORLDS
from tests.drawing.helpers import FigureReader, get_polygons, make, make_solved

NAMED = {
    "$a$ <b>": {"go $": [(0.25, "café", 2, False), (0.75, "$a$ <b>", -1, False)]},
    "café": {"_stay": [(1, "café", 0.5, False)], "go $": [(1, "$a$ <b>", 3, True)]},
}


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [item for item in WORLDS if "Custom" not in item])
def test_every_world_shows_every_layer_in_frames_of_one_size(env_id):
    env, solution = make_solved(env_id, gamma=0.9)
    env.reset(seed=0)
    frames, bare_text = [env.render()], gridworlds.to_text(env)
    for layers in (
        {"values": solution.values},
        {"policy": solution},
        {"q": solution.q},
        {"rewards": True},
    ):
        gridworlds.set_overlay(env, **layers)
        frames.append(env.render())
        assert gridworlds.to_text(env, **layers) != bare_text
    assert len({frame.shape for frame in frames}) == 1
    changed = [bool((frame != frames[0]).any()) for frame in frames[1:]]
    # A graph always shows its nonzero rewards, and this world has no zero reward.
    assert changed == [True, True, True, env_id != "StudentDilemma-v0"]


def test_the_students_graph(picture):
    drawn = picture(*make_solved("StudentDilemma-v0"))
    texts = drawn.get_texts()
    assert {"leisure", "class3", "end", "18.1", "20.3", "15.8", "20.6", "r = +10", "0.08"} <= set(
        texts
    )
    assert [texts.count(name) for name in ("study", "facebook", "pub")] == [3, 2, 1]

    def is_filled(x, y):
        x_pixel, y_pixel = drawn.to_pixel(x, y)
        return np.median(drawn.pixels[y_pixel - 9 : y_pixel + 9, x_pixel - 16 : x_pixel + 16]) < 128

    actions = {"study", "facebook", "pub", "quit", "sleep"}
    chosen = {text for text, x, y in drawn.labels if text in actions and is_filled(x, y)}
    assert chosen in ({"quit", "facebook", "pub", either} for either in ("study", "sleep"))


@pytest.mark.parametrize("env_id", ["StudentDilemma-v0", "SilverStudent-v0", "Forest-v0"])
def test_no_labels_overlap_in_a_graph(env_id):
    texts = FigureReader(*make_solved(env_id)).ax.texts
    boxes = [text.get_window_extent().padded(-2.5) for text in texts]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_labels_are_drawn_literally(picture):
    drawn = picture(make("CustomMDP-v0", P=NAMED))
    expected = {"$a$ <b>", "café", "go $", "_stay", "0.25, r = +2", "r = +0.5", "ends"}
    assert expected <= set(drawn.get_texts())


def test_a_graph_gives_a_stochastic_policys_probabilities(picture):
    drawn = picture(make("Forest-v0"), policy=[[0.25, 0.75], [1, 0], [1, 0]])
    assert {"wait 25%", "cut 75%", "wait"} <= set(drawn.get_texts())


def test_dollar_signs_are_not_parsed_as_math():
    table = {r"$\nonsense$": {0: [(1, r"$\nonsense$", 1, False)]}}
    assert r"$\nonsense$" in FigureReader(table).get_texts()


def test_the_gamblers_values_and_stakes():
    ax = gridworlds.plot(*make_solved("GamblersProblem-v0"))
    heights = {round(bar[:4, 0].mean()): np.ptp(bar[:, 1]) for bar in get_polygons(ax, "values")}
    assert (heights[25], heights[50]) == pytest.approx((0.16, 0.4))
    dots = np.array([dot[:-1].mean(axis=0) for dot in get_polygons(ax, "policy")])
    one, fifty = dots[:, 1].min(), dots[:, 1].max()
    stakes = 1 + 49 * (dots[dots[:, 0].round() == 64, 1] - one) / (fifty - one)
    assert sorted(stakes.round()) == [11, 14, 36]
    assert {"capital", "stake", "value"} <= {text.get_text() for text in ax.texts}


def test_gymnasiums_grids_have_the_right_arrows():
    lake = FigureReader(*make_solved("FrozenLake-v1", gamma=0.99))
    assert [lake.get_arrow_direction(2, column) for column in range(3)] == ["up", "down", "left"]
    cliff = FigureReader(*make_solved("CliffWalking-v1", gamma=1))
    assert [cliff.get_arrow_direction(*cell) for cell in [(3, 0), (2, 5), (2, 11)]] == [
        "up",
        "right",
        "down",
    ]
    assert cliff.get_texts(3, 5) == cliff.get_texts(3, 11) == []


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("FrozenLakeClassic-v0", {}),
        ("FrozenLakeRandom-v0", {"size": (2, 9)}),
        ("SlipperyGridWorld-v0", {}),
        ("CliffGridWorld-v0", {}),
        ("WindyGridWorld-v0", {}),
        ("SlipperyWalkFive-v0", {}),
    ],
)
def test_shape_infers_moves_of_bare_table(env_id, options):
    env = gym.make(env_id, **options).unwrapped
    shape = env.layout.cells.shape
    for action in range(env.action_space.n):
        policy = {int(env.initial_state_distrib.argmax()): action}
        known, inferred = (
            set(gridworlds.to_text(world, policy=policy, shape=shape)) & set("←↑→↓↖↗↘↙•")
            for world in (env, env.P)
        )
        assert inferred == known != set()


def test_wrappers_change_what_is_drawn():
    lake = gym.make("FrozenLakeDeterministic-v0")
    rotated = gym.wrappers.TransformAction(lake, lambda action: (action + 1) % 4, lake.action_space)
    plain, wrapped = (agents.solve(env, gamma=0.9) for env in (lake, rotated))
    one, other = (
        sorted(
            gridworlds.to_text(env, policy=solution.optimal_actions, q=solution.q).split("\n\n")[1:]
        )
        for env, solution in ((rotated, wrapped), (lake, plain))
    )
    assert one == other
    assert set(gridworlds.to_text(rotated, policy=[0] * 16)) & set("←↑→↓") == {"↓"}
    penalized = gym.wrappers.TransformReward(lake, lambda reward: reward - 0.25)
    assert gridworlds.to_text(penalized, rewards=True).split()[-2:] == ["-0.25", "+0.75"]
    doubled = gym.wrappers.TransformReward(gym.make("Forest-v0"), lambda reward: 2 * reward)
    assert "r = +8" in FigureReader(doubled).get_texts()
    with_own_table = gym.Wrapper(lake)
    with_own_table.P = gym.make("FrozenLakeShaped-v0").unwrapped.P
    with pytest.raises(ValueError, match="rewards cannot be shown, as Wrapper"):
        # Its `step` does not use that table.
        gridworlds.to_text(with_own_table, rewards=True)


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync", "async"])
def test_vector_envs_are_drawn_and_overlaid(mode):
    env, solution = make_solved("FrozenLakeClassic-v0")
    envs = gym.make_vec(env.spec.id, 2, vectorization_mode=mode, render_mode="rgb_array")
    assert gridworlds.to_text(envs, solution) == gridworlds.to_text(env, solution)
    for item in (env, envs):
        gridworlds.set_overlay(item, solution)
        item.reset(seed=0)
    assert [np.array_equal(frame, env.render()) for frame in envs.render()] == [True, True]
    envs.close()
