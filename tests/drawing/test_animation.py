import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image

import agents
import gridworlds
from gridworlds.drawing.scenes import compose
from tests.drawing.helpers import FrameReader, make


@pytest.fixture
def layers(monkeypatch):
    """The `Layers` of each composed frame."""
    recorded, original = [], compose.compose_scene

    def record_layers(model, layers, *size, **options):
        recorded.append(layers)
        return original(model, layers, *size, **options)

    monkeypatch.setattr(compose, "compose_scene", record_layers)
    return recorded


def test_animation_has_one_color_scale_and_saves_as_gif(tmp_path):
    env = make("FrozenLakeClassic-v0")
    solution = agents.value_iteration(env, gamma=0.99, max_iter=6, history=True)
    animation, drawn = gridworlds.animate(env, solution), FrameReader(env)
    darkness = []
    for drawn.pixels in animation.frames:
        darkness.append(drawn.get_darkness(3, 2))
    # This cell always has the largest value, so a per-frame scale would keep its color constant.
    assert darkness == sorted(set(darkness))
    assert animation.iterations == list(range(7))

    animation.save(tmp_path / "sweeps.gif")
    with Image.open(tmp_path / "sweeps.gif") as gif:
        assert gif.n_frames == len(animation.frames)
        gif.seek(6)
        assert gif.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
        assert np.abs(np.asarray(gif.convert("RGB"), dtype=int) - animation.frames[6]).mean() < 4
    with pytest.raises(ValueError, match=r"must end in \.gif"):
        animation.save(tmp_path / "sweeps.mp4")


def test_long_history_is_subsampled():
    env = make("SlipperyWalkFive-v0")
    solution = agents.value_iteration(env, gamma=1, max_iter=70, history=True)
    shown = gridworlds.animate(env, solution).iterations
    assert (len(shown), np.diff(shown)[:4].tolist(), shown[-1]) == (60, [1] * 4, 70)
    assert shown == sorted(set(shown))


def test_value_rows_animate_with_fixed_policy():
    env = make("CornerGridworld-v0")
    uniform = np.full((16, 4), 0.25)
    rows = agents.policy_evaluation(env, uniform, method="sweeps", history=True)[:4]
    animation, drawn = gridworlds.animate(env, rows, policy=[1] * 16), FrameReader(env)
    darkness = []
    for drawn.pixels in animation.frames:
        darkness.append(drawn.get_darkness(0, 3))
        assert drawn.get_arrow_direction(1, 1) == "right"
    assert darkness == sorted(set(darkness))


def test_finite_horizon_animation_starts_at_horizon_zero(layers):
    env = make("CornerGridworld-v0")
    animation = gridworlds.animate(env, agents.backward_induction(env, horizon=3), q=True)
    assert animation.iterations == [0, 1, 2, 3]
    assert [item.values[3] for item in layers] == [0, -1, -2, -3]
    assert [item.q[1].tolist() for item in layers] == [
        [0, 0, 0, 0],
        [-1, -1, -1, -1],
        [-2, -2, -2, -1],
        [-2, -3, -3, -1],
    ]


def test_invalid_arguments_raise():
    env = make("StudentDilemma-v0")
    sweeps = agents.value_iteration(env, history=True, max_iter=3)
    for call, message in [
        (lambda: gridworlds.animate(env, agents.solve(env)), "history=True"),
        (lambda: gridworlds.animate(make("GridWorld-v0"), sweeps), "has 12"),
        (lambda: gridworlds.animate(env, sweeps, fps=0), "fps"),
        (lambda: gridworlds.animate(env, sweeps, cmap="nope"), "cmap"),
        (lambda: gridworlds.animate(env, np.zeros((2, 5)), q=True), "q=True needs"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_learner_animation_starts_from_initial_q(layers):
    env = make("FrozenLakeDeterministic-v0")
    learned = agents.q_learning(env, 30, seed=0, initial_q=2, checkpoints=[1, 30], runs=2)
    animation = gridworlds.animate(env, learned, q=True)
    assert animation.iterations == [0, 1, 30]
    assert (layers[0].q[0] == 2).all()
    assert not layers[0].policy.any()
    assert np.array_equal(layers[1].policy.any(axis=1), learned.history[0].visits.any(axis=1))
    assert np.array_equal(layers[2].q[:5], learned.q[:5])
    assert layers[0].style.limits == (np.nanmin(layers[2].q), 2)


def test_animate_accepts_plot_options():
    env = make("FrozenLakeClassic-v0")
    rows = [np.zeros(16), np.linspace(0, 1, 16)]
    plain = gridworlds.animate(env, rows).frames[-1]
    for option in [{"digits": 0}, {"colorbar": False}, {"show_states": True}, {"limits": (0, 9)}]:
        assert not np.array_equal(gridworlds.animate(env, rows, **option).frames[-1], plain)
    with pyplot.style.context("dark_background"):
        dark = gridworlds.animate(env, rows, cmap="viridis")
    assert dark.frames[0][-1, -1].tolist() == [0, 0, 0]
    assert (dark.frames[0] == (68, 1, 84)).all(axis=2).mean() > 0.3


def test_animation_starts_from_initial_values(layers):
    env = make("CornerGridworld-v0")
    sweeps = agents.value_iteration(env, initial_values=np.full(16, -5.0), history=True, max_iter=1)
    assert gridworlds.animate(env, sweeps).iterations == [0, 1]
    rows = agents.policy_evaluation(env, np.full((16, 4), 0.25), method="sweeps", history=True)
    assert gridworlds.animate(env, rows[:2]).iterations == [0, 1, 2]
    assert [item.values[2] for item in layers] == [-5, -6, 0, -1, -2]


def test_planner_animation_shows_q_values(layers):
    env = make("BookGrid-v0")
    for planner in (agents.value_iteration, agents.q_value_iteration):
        gridworlds.animate(env, planner(env, history=True, max_iter=2), q=True)
    # Q of "right" beside the +1 exit. The exit's value is 1 after one sweep, and the cell's is 0.72
    # after two.
    backed_up = [0, 0.72, 0.72 + 0.9 * 0.1 * 0.72]
    assert [item.q[2, 1] for item in layers] == pytest.approx([*backed_up, 0, 0, 0.72])
