"""Tests the style options and matplotlib's settings."""

import io
import itertools
import os
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import agents
import gridworlds
from gridworlds.drawing.scenes.sprite_shapes import draw_move
from tests.drawing.helpers import (
    FigureReader,
    FrameReader,
    compute_luminance,
    find_agent_pixels,
    get_polygons,
    make,
    make_solved,
)

LAKE = "FrozenLakeClassic-v0"
ENV_IDS = [LAKE, "Forest-v0", "Inventory-v0", "AccessControl-v0"]


def test_cmap_runs_from_the_lowest_value_to_the_highest(picture):
    drawn = picture(make(LAKE), values=np.arange(16.0) - 3, cmap="viridis")
    for cell, fraction in (((0, 1), 1 / 15), ((2, 2), 10 / 15)):
        expected = matplotlib.colormaps["viridis"](fraction, bytes=True)[:3]
        assert np.allclose(drawn.get_color(*cell), expected, atol=3)


def test_digits_are_decimals(picture):
    env, solution = make_solved(LAKE)
    assert picture(env, solution, digits=4).get_texts(3, 2) == ["0.8628"]
    assert picture(env, values=np.full(16, -0.04), digits=1).get_texts(0, 1) == ["0.0"]
    assert "0.9" in picture(env, solution, q=True, digits=1).get_texts(3, 2)
    assert gridworlds.to_text(env, solution, digits=6).split()[1] == "0.542026"
    assert "20.3067" in picture(*make_solved("StudentDilemma-v0"), digits=4).get_texts()


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_colorbar_can_be_disabled(env_id):
    env, solution = make_solved(env_id)
    for colorbar in (True, False):
        images = gridworlds.plot(env, solution, q=True, colorbar=colorbar).images
        assert any(image.get_label() == "_scale" for image in images) == colorbar


def test_states_are_numbered(picture):
    drawn = picture(make(LAKE), show_states=True)
    assert [drawn.get_texts(*divmod(state, 4)) for state in range(16)] == [
        [str(s)] for s in range(16)
    ]
    assert "3: class3" in picture(make("SilverStudent-v0"), show_states=True).get_texts()


@pytest.mark.parametrize(
    "option",
    [{"cmap": "nonesuch"}, {"digits": -1}, {"digits": 1.5}, {"colorbar": "no"}, {"limits": 3}],
)
def test_invalid_options_raise(option):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(option))} must be"):
        gridworlds.set_overlay(make(LAKE), **option)


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_text_has_contrast_on_dark_background(picture, env_id):
    with pyplot.style.context("dark_background"):
        drawn = picture(*make_solved(env_id))
    assert drawn.pixels[-1, -1].max() == 0
    for text, x, y in drawn.labels[::-3][:25]:
        x_pixel, y_pixel = drawn.to_pixel(x, y)
        around = compute_luminance(
            drawn.pixels[max(y_pixel - 9, 0) : y_pixel + 9, max(x_pixel - 14, 0) :][:, :28]
        )
        assert (around.max() + 0.05) / (around.min() + 0.05) > 2.5, text


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_transparent_figure_has_no_background(env_id):
    file = io.BytesIO()
    gridworlds.plot(*make_solved(env_id)).figure.savefig(file, transparent=True, dpi=40)
    file.seek(0)
    image = pyplot.imread(file)
    assert ((image > 0.98).all(axis=-1)).mean() < 0.04 < (image[..., 3] == 0).mean()


@pytest.mark.parametrize("font", ["cmr10", "STIXGeneral"])
def test_serif_fonts_fall_back_for_missing_glyphs(font):
    with matplotlib.rc_context({"font.family": "serif", "font.serif": [font]}):
        matplotlib.rcParams["axes.formatter.use_mathtext"] = True
        # A missing glyph would warn.
        drawn = FigureReader(*make_solved("WindyGridWorld-v0"))
        assert drawn.ax.texts[0].get_fontname() == font
    assert {"−15", "↑2"} <= set(drawn.get_texts())
    with matplotlib.rc_context(
        {"font.family": font, "axes.formatter.use_mathtext": font == "cmr10"}
    ):
        FigureReader(make("Garnet-v0"), values=-np.arange(30))
    with matplotlib.rc_context({"axes.unicode_minus": False}):
        assert "-15" in FigureReader(*make_solved("WindyGridWorld-v0")).get_texts()


def test_sweeps_in_one_axes_share_its_scale():
    env = make("GamblersProblem-v0")
    history = agents.value_iteration(env, history=True).history
    ax = pyplot.subplot()
    for sweep in (0, 2, -1):
        gridworlds.plot(env, values=history[sweep].values, ax=ax)
    assert [line.get_ydata()[25] for line in ax.lines] == pytest.approx([0, 0.16, 0.16])
    assert ax.get_xlabel() == "capital"


def test_second_plot_replaces_first_and_keeps_user_artists():
    ax = gridworlds.plot(make(LAKE), values=np.full(16, 7))
    ax.text(0, 0, "mine")
    gridworlds.plot(make(LAKE), values=np.full(16, 9), ax=ax)
    assert {text.get_text() for text in ax.texts} == {"9", "S", "mine"}


def test_exit_color_is_independent_of_reward_size(picture):
    drawn = picture(*make_solved("BridgeGrid-v0"))
    small, large = (drawn.get_color(1, column, 0.3, -0.3) for column in (0, 6))
    assert tuple(small) == tuple(large)
    assert compute_luminance(small) < 0.2


def test_tied_arrows_have_minimum_width():
    env, solution = make_solved("FrozenLakeRandom-v0", size=20, hole_rate=0, is_slippery=False)
    scene = FrameReader(env, solution).scene
    (arrows,) = (item.polygons for item in scene.shapes if item.role == "policy")
    assert np.abs(arrows[:, 0] - arrows[:, -1]).min() > 2.5


@pytest.mark.parametrize("layers", [{}, {"rewards": True, "values": np.ones(12)}])
def test_move_arrow_does_not_cover_rewards(layers):
    env = make("RussellNorvigGridworld-v0", noise=0)
    drawn = FrameReader(env, **layers)
    for state, action in ((11, 3), (2, 2), (6, 2), (4, 1), (9, 2)):
        env.unwrapped.s = state
        reached = env.step(action)[0]
        assert any(
            s.draw is draw_move for s in drawn.scene.get_agent_sprites(reached, (state, action, 0))
        )
        covered = find_agent_pixels(env.render())
        for label in drawn.scene.labels:
            if label.text[0] in "+−":
                x, y, half = (
                    int(label.position.real),
                    int(label.position.imag),
                    int(0.25 * label.size),
                )
                wide = half * len(label.text)
                assert not covered[y - half : y + half, x - wide : x + wide].any()


@pytest.mark.parametrize("env_id", ["StudentDilemma-v0", "SilverStudent-v0", "RiverSwim-v0"])
def test_no_edges_cross_and_the_agent_covers_no_name(env_id):
    env = make(env_id)
    scene = FrameReader(env).scene
    geometry = scene.geometry
    lines = [*geometry.connectors, *itertools.chain(*geometry.edges)]
    for one, other in itertools.combinations(lines, 2):
        close = one[np.abs(one[:, None] - other).min(axis=1) < 2]
        assert (np.abs(close[:, None] - geometry.centers).min(axis=1) < 60).all()
    for state, name in enumerate(env.unwrapped.state_names):
        face = scene.get_agent_sprites(state, None)[-1]
        label = next(item for item in scene.labels if item.text == str(name) and item.bold)
        character_positions = label.position + label.size * 0.33 * len(label.text) * np.linspace(
            -1, 1, 9
        )
        assert (
            np.abs(character_positions - face.position).min() > face.arguments[0] + 0.4 * label.size
        )


@pytest.mark.parametrize("name", ["two\nlines", "\x1b[31mred", "nul\0\x07", "\ud800", "\u202e"])
def test_control_characters_in_labels_are_escaped(name):
    P = {name: {name + "!": [(1, "b", 1, False)]}, "b": {"go": [(1, name, 0, False)]}}
    env = make("CustomMDP-v0", P=P)
    env.reset(seed=0)
    env.step(0)
    assert env.render().any()
    lines = gridworlds.to_text(env, agents.solve(env, gamma=0.5), q=True).split("\n")
    assert len(lines) == 3
    assert all(line.isprintable() for line in lines)
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax = gridworlds.plot(env)
        ax.figure.savefig(file, format="svg")
    assert get_polygons(ax, "state")
    assert "go" in ElementTree.fromstring(file.getvalue()).itertext()


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "cp437"])
def test_text_prints_on_any_console(monkeypatch, encoding):
    console = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr("sys.stdout", console)
    lake = gridworlds.to_text(*make_solved(LAKE))
    print(lake, gridworlds.to_text(*make_solved("FrozenLakeRandom-v0", size=30)))
    print(gridworlds.to_text({"家": {"待": [(1, "家", 0.5, False)]}}, values=[np.inf], policy=[0]))
    assert lake.splitlines()[-4:] == ["<  ^   ^  ^", "<  H  <>  H", "^  v   <  H", "H  >   v  G"]


def test_first_picture_follows_matplotlibrc(tmp_path):
    (tmp_path / "matplotlibrc").write_text("figure.facecolor: navy\ntext.color: white\n")
    script = """
import gymnasium as gym, gridworlds
env = gym.make("GridWorld-v0", render_mode="rgb_array")
gridworlds.set_overlay(env, rewards=True)
env.reset()
print(*env.render()[-1, -1])
"""
    environment = os.environ | {"MATPLOTLIBRC": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=120)
    assert output.split() == [b"0", b"0", b"128"]
