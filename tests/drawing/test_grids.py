import itertools

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import gridworlds
from gridworlds.drawing.inputs.number_format import format_numbers
from gridworlds.drawing.scenes.colors import ColorScale, get_text_color
from tests.drawing.helpers import (
    FigureReader,
    FrameReader,
    compute_luminance,
    get_polygons,
    make,
    make_solved,
)

LAKE = "FrozenLakeClassic-v0"


def test_lake_shows_its_known_values_and_policy(picture):
    drawn = picture(*make_solved(LAKE))
    for cell, number, direction in [
        ((0, 1), "0.50", "up"),
        ((1, 0), "0.56", "left"),
        ((2, 1), "0.64", "down"),
        ((3, 1), "0.74", "right"),
    ]:
        assert (drawn.get_texts(*cell), drawn.get_arrow_direction(*cell)) == ([number], direction)
    assert (
        drawn.get_darkness(3, 2)
        > drawn.get_darkness(2, 1)
        > drawn.get_darkness(0, 1)
        > drawn.get_darkness(1, 2)
    )


def test_arrows_follow_each_worlds_action_order(picture):
    drawn = picture(make("GridWorld-v0"), values=np.arange(12), policy=[0, 1, 2, 3] * 3)
    assert [drawn.get_arrow_direction(0, column) for column in range(4)] == [
        "up",
        "right",
        "down",
        "left",
    ]


@pytest.mark.parametrize(
    "layers", [{"values": np.zeros(12)}, {"policy": [1] * 12}, {"q": np.ones((12, 4))}]
)
def test_landmarks_look_the_same_under_every_layer(picture, layers):
    env = make("RussellNorvigGridworld-v0")
    drawn = picture(env, **layers)
    assert not drawn.get_foreground_mask(1, 1).any()
    assert drawn.get_darkness(1, 1) > 0.8
    assert drawn.get_darkness(1, 3, -0.1, 0) > 0.95
    assert tuple(drawn.get_color(0, 3, -0.12, 0)) == (255, 208, 64)
    assert (drawn.get_texts(0, 3), drawn.get_texts(1, 3)) == (["+1"], ["−1"])
    assert "S" in drawn.get_texts(2, 0)


def test_tied_actions_are_drawn_and_selected_action_is_darker(picture):
    env, solution = make_solved(LAKE)
    drawn = picture(env, solution)
    left, right = (drawn.get_darkness(1, 2, -0.14, x_offset) for x_offset in (-0.19, 0.19))
    taken, tied = (left, right) if solution.policy[6] == 0 else (right, left)
    assert taken > tied + 0.1 > drawn.get_darkness(1, 2) + 0.4


def test_arrow_length_grows_with_probability():
    ax = gridworlds.plot(make(LAKE), policy={9: [0.025, 0.025, 0.925, 0.025], 6: [0.2, 0, 0.8, 0]})
    lengths = {9: [], 6: []}
    for arrow in get_polygons(ax, "policy"):
        column, row = arrow.mean(axis=0).round()
        lengths[4 * row + column].append(np.ptp(arrow, axis=0).max())
    *rare, greedy = sorted(lengths[9])
    assert len(rare) == 3
    assert 0.15 < min(rare) <= max(rare) < min(lengths[6]) < 0.7 * greedy


def test_q_triangles_point_in_move_directions(picture):
    drawn = picture(make(LAKE), q=np.tile([1, 2, 4, 3], (16, 1)))
    towards = {"1": (0.2, -0.42), "2": (0.44, 0.2), "3": (-0.44, 0.2), "4": (0.2, 0.42)}
    darkness = [drawn.get_darkness(2, 1, *offset) for offset in towards.values()]
    assert darkness == sorted(set(darkness))
    indices = {
        text: (y - 2, x - 1) for text, x, y in drawn.labels if abs(x - 1 + 1j * (y - 2)) < 0.5
    }
    for text, offset in towards.items():
        assert np.dot(indices[text], offset) > 0.1
    # The white arrowhead on the darkest triangle.
    assert drawn.get_color(2, 1, 0, 0.04).min() > 200


def test_the_best_q_is_bold():
    ax = gridworlds.plot(*make_solved("GridWorld-v0"), q=True)
    cell = [text for text in ax.texts if np.hypot(*np.subtract(text.get_position(), (2, 1))) < 0.5]
    weights = {text.get_text(): text.get_fontweight() for text in cell}
    assert weights == {"0.84": "normal", "−1.04": "normal", "0.92": "bold", "0.88": "normal"}


def test_rewards_are_attributed_to_entering_or_leaving(picture):
    entering = picture(make("FrozenLakeShaped-v0"), rewards=True)
    assert [entering.get_texts(*cell) for cell in [(0, 1), (1, 1), (3, 3)]] == [
        ["−0.01"],
        ["−1"],
        ["+1"],
    ]
    assert "reward for entering a cell" in entering.get_texts()
    assert "reward for leaving a cell" in picture(make("GridWorld-v0"), rewards=True).get_texts()
    cliff = picture(make("CliffGridWorld-v0"), rewards=True)
    assert (cliff.get_texts(1, 5), cliff.get_texts(2, 5)) == (["−1"], ["−1", "−100"])


def test_signs_infinity_and_small_values(picture):
    values = [0.5, -0.5, 0, 3e-6, -np.inf] + [0] * 10 + [0.25]
    drawn = picture(make(LAKE), values=values)
    gain, loss = drawn.get_color(0, 0), drawn.get_color(0, 1)
    assert gain[2] > gain[0] + 100
    assert loss[0] > loss[2] + 100
    assert drawn.get_darkness(0, 2) < 0.1
    assert [drawn.get_texts(*cell) for cell in [(0, 3), (1, 0), (1, 1), (3, 3)]] == [
        ["3e-6"],
        ["−∞"],
        [],
        ["0.25"],
    ]


def test_limits_fix_the_color_of_a_value(picture):
    one, other = (picture(make(LAKE), values=[1] + [v] * 15, limits=(0, 4)) for v in (0, 3))
    assert np.array_equal(one.get_color(0, 0), other.get_color(0, 0))


def test_text_contrasts_with_every_color():
    colors = ColorScale(-1, 1)(np.append(np.linspace(-1, 1, 511), [np.nan, np.inf, -np.inf]))
    ratio = (compute_luminance(colors) + 0.05) / (compute_luminance(get_text_color(colors)) + 0.05)
    assert np.maximum(ratio, 1 / ratio).min() > 4


@pytest.mark.parametrize("seed", range(20))
def test_formatted_numbers_are_accurate_and_distinct(seed):
    rng = np.random.default_rng(seed)
    numbers = (rng.choice([0, 100, -7]) + np.arange(1, 9) / 9) * 10.0 ** rng.integers(-12, 12)
    read = np.array([float(text) for text in format_numbers(numbers)])
    assert np.abs(read - numbers).max() < 0.06 * np.ptp(numbers)
    assert len(set(read)) == 8


def test_reward_tags_do_not_overlap_q_values():
    ax = FigureReader(*make_solved("RussellNorvigGridworld-v0"), q=True, rewards=True).ax
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_numbers_never_overlap_at_20_by_20():
    drawn = FigureReader(*make_solved("FrozenLakeRandom-v0", size=20))
    boxes = [text.get_window_extent() for text in drawn.ax.texts]
    assert len(boxes) > 300
    assert not any(one.overlaps(other) for one, other in itertools.pairwise(boxes))


def test_numbers_then_arrows_are_hidden_as_cells_shrink():
    def get_visible_layers(size):
        env = make("FrozenLakeRandom-v0", size=size, hole_rate=0)
        ax = gridworlds.plot(env, values=np.arange(size**2), policy=np.ones(size**2, int))
        assert len(ax.collections) < 25
        assert len(get_polygons(ax, "goal")) > 0
        return len(ax.texts) > size**2 - 1, len(get_polygons(ax, "policy")) == size**2 - 1

    assert [get_visible_layers(size) for size in (8, 50, 300)] == [
        (True, True),
        (False, True),
        (False, False),
    ]


def test_plot_uses_only_given_axes_and_scales_text():
    settings = dict(matplotlib.rcParams)
    figure, (left, right) = pyplot.subplots(1, 2)
    assert gridworlds.plot(*make_solved(LAKE), ax=right) is right
    assert (figure.axes, len(left.images), pyplot.get_fignums()) == ([left, right], 0, [1])
    figure.canvas.draw()
    size = right.texts[0].get_fontsize()
    figure.set_size_inches(2 * figure.get_size_inches())
    figure.canvas.draw()
    assert right.texts[0].get_fontsize() == pytest.approx(2 * size)
    assert dict(matplotlib.rcParams) == settings


def test_wind_jumps_cliffs_and_diagonals():
    windy = gridworlds.plot(make("WindyGridWorld-v0"))
    columns = [round(chevron[:, 0].mean()) for chevron in get_polygons(windy, "wind")]
    assert (np.bincount(columns, minlength=10) / 7).tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 1, 0]
    jumps = get_polygons(gridworlds.plot(make("JumpGridworld-v0")), "jump")
    assert [round(jump[:, 1].max()) for jump in jumps] == [4, 2]
    assert len(get_polygons(gridworlds.plot(make("CliffGridWorld-v0")), "cliff")) == 10
    env = make("WindyGridWorld-v0", king_moves=True)
    arrow = get_polygons(gridworlds.plot(env, policy={0: "down-right"}), "policy")[0]
    assert np.sign(arrow[3] - arrow.mean(axis=0)).tolist() == [1, 1]


def test_a_pixel_maps_to_its_cell():
    drawn = FrameReader(make("FrozenLakeRandom-v0", size=(2, 9)))
    assert drawn.scene.get_state_at(*drawn.to_pixel(7.45, 0.55)) == 16
    assert drawn.scene.get_state_at(*drawn.to_pixel(-0.6, 1)) is None


def test_decaying_values_use_log_scale(picture):
    env = make("FrozenLakeRandom-v0", size=40, hole_rate=0)
    fading = 0.7 ** np.add.outer(np.arange(40.0), np.arange(40.0))
    drawn = picture(env, values=fading)
    darkness = [drawn.get_darkness(cell, cell, 0, 0) for cell in (10, 20, 30)]
    assert (np.diff(darkness) < -0.1).all()
    assert "1e-10" in drawn.get_texts()
    assert "0.4" in picture(env, values=fading, limits=(0, 1)).get_texts()
