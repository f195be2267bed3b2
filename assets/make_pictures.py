"""Writes the pictures in this directory: `python assets/make_pictures.py`."""

import io
from pathlib import Path
from typing import Any

import gymnasium as gym
import matplotlib
import pygame
from matplotlib import pyplot
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

import agents
import gridworlds
from agents.app.explorer.state import Explorer
from agents.app.explorer.view import View
from gridworlds.env.registration import WORLDS

ASSETS = Path(__file__).parent

MACHINE = {
    "working": {"run": [(0.8, "working", 3, False), (0.2, "worn", 3, False)]},
    "worn": {
        "run": [(0.6, "worn", 2, False), (0.4, "broken", 2, False)],
        "service": [(1, "working", -1, False)],
    },
    "broken": {"replace": [(1, "working", -10, False)]},
}
ENV_OPTIONS: dict[str, dict[str, Any]] = {
    "FrozenLakeRandom-v0": {"size": 12},
    "CustomGrid-v0": {"desc": ASSETS / "maps" / "maze.txt"},
    "CustomMDP-v0": {"P": MACHINE, "gamma": 0.9},
    "Inventory-v0": {"capacity": 12, "demand": [0.1, 0.2, 0.3, 0.2, 0.1, 0.1]},
}
PLOT_OPTIONS: dict[str, dict[str, Any]] = {
    "FourRoomsGrid-v0": {"digits": 2},
    "RandomWalk19-v0": {"digits": 1},
}
WIDTH = 640
"""The width of a world's picture in pixels; 1.5 times this for a very wide one."""


def make_solved(env: Any, **options: Any) -> tuple[Any, agents.Solution]:
    env = gym.make(env, **options) if isinstance(env, str) else env
    return env, agents.solve(env)


def save_figure(figure: Any, name: str, width: int, palette: bool = True) -> None:
    """Save `figure`. `palette` cuts the file size to a third, but adds banding to gradients."""
    file = io.BytesIO()
    figure.savefig(file, dpi=width / figure.get_figwidth())
    pyplot.close(figure)
    image = Image.open(file).convert("RGB")
    (image.quantize(kmeans=2) if palette else image).save(ASSETS / name, optimize=True)


def save_gallery() -> None:
    lake = {"size": 120, "hole_rate": 0.04, "success_rate": 0.8, "reward_schedule": (1, -1, -0.004)}
    taxi_slice = {"where": {"passenger": "in the taxi", "destination": "G"}}
    car = gridworlds.discretize(gym.make("MountainCar-v0"), seed=0)
    rows = [
        [
            ("Values and policy", 4.0, make_solved("FrozenLakeClassic-v0"), {}),
            ("Q values", 5.3, make_solved("RussellNorvigGridworld-v0"), {"q": True}),
            ("Gymnasium's Taxi", 3.9, make_solved("Taxi-v4"), taxi_slice),
        ],
        [
            ("Small MDPs as graphs", 5.7, make_solved("SilverStudent-v0"), {}),
            ("The racetrack", 3.9, make_solved("Racetrack-v0"), {}),
            ("A 120×120 lake", 3.8, make_solved("FrozenLakeRandom-v0", **lake), {}),
        ],
        [
            ("Blackjack", 6.6, make_solved("BlackjackClassic-v0"), {"where": {"usable_ace": 0}}),
            ("The mountain car, discretized", 7.2, make_solved(car), {}),
        ],
    ]
    figure = pyplot.figure(
        figsize=(14, 13.4), layout=ConstrainedLayoutEngine(h_pad=0.12, w_pad=0.1)
    )
    for row_spec, panels in zip(
        figure.add_gridspec(3, 1, height_ratios=[1, 1, 0.92]), rows, strict=True
    ):
        cells = row_spec.subgridspec(1, len(panels), width_ratios=[panel[1] for panel in panels])
        for cell, (title, _, arguments, layers) in zip(cells, panels, strict=True):
            ax = gridworlds.plot(*arguments, ax=figure.add_subplot(cell), **layers)
            ax.set_anchor("N")
            ax.set_title(title, fontsize=14, fontweight="bold", color="#141c2a")
    save_figure(figure, "gallery.png", 1680, palette=False)


def save_taxi_panels() -> None:
    save_figure(gridworlds.plot(*make_solved("Taxi-v4")).figure, "taxi.png", 900)


def save_animation() -> None:
    env = gym.make("DynaMaze-v0")
    solution = agents.value_iteration(env, history=True)
    gridworlds.animate(env, solution).save(ASSETS / "value-iteration.gif")


def save_explorer_screenshot() -> None:
    explorer = Explorer(gym.make("DiscountGrid-v0"), name="DiscountGrid-v0")
    explorer.run_planner_step("solve")
    pygame.image.save(View(explorer).render(), ASSETS / "explorer.png")


def save_world_pictures() -> None:
    (ASSETS / "worlds").mkdir(exist_ok=True)
    for env_id in WORLDS:
        ax = gridworlds.plot(
            *make_solved(env_id, **ENV_OPTIONS.get(env_id, {})), **PLOT_OPTIONS.get(env_id, {})
        )
        save_figure(
            ax.figure,
            f"worlds/{env_id}.png",
            WIDTH if ax.get_data_ratio() > 0.2 else 3 * WIDTH // 2,
        )


if __name__ == "__main__":
    matplotlib.use("Agg")
    save_gallery()
    save_taxi_panels()
    save_animation()
    save_explorer_screenshot()
    save_world_pictures()
