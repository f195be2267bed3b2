"""The remaining public calls, on a small and a large model."""

import io
import math
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import matplotlib.pyplot as plt

import agents
import gridworlds
from benchmarks.models import get_map_rows, make_lake
from benchmarks.timing import Row, format_duration, time_call

COLUMNS = ("Work", "8×8 lake", "300×300 lake")


def _plot(env: gym.Env, solution: agents.Solution) -> None:
    gridworlds.plot(env, solution).figure.savefig(io.BytesIO())
    plt.close()


def _build_calls(env: gym.Env, directory: Path) -> dict[str, Callable[[], Any]]:
    solution = agents.solve(env, 0.99)
    sweeps = agents.value_iteration(env, 0.99, max_iter=20, history=True)
    (directory / "map.txt").write_text("\n".join(get_map_rows(env)))
    return {
        "`assess`, 200 steps": partial(agents.assess, env, solution, horizon=200),
        "`assess`, no limit": partial(agents.assess, env, solution, 0.99, horizon=math.inf),
        "`policy_evaluation`": partial(agents.policy_evaluation, env, solution, 0.99),
        "`policy_improvement`": partial(agents.policy_improvement, env, solution.values, 0.99),
        "`backward_induction`, 100 steps": partial(agents.backward_induction, env, 100),
        "`rollout`, 1,000 episodes": partial(agents.rollout, env, solution, 1000, 0),
        "`q_learning`, 1,000 episodes": partial(agents.q_learning, env, 1000, 0.99, 0),
        "`to_text`": partial(gridworlds.to_text, env, solution),
        "`plot`, saved as PNG": partial(_plot, env, solution),
        "`animate`, 20 sweeps, saved as GIF": lambda: gridworlds.animate(env, sweeps).save(
            directory / "sweeps.gif"
        ),
        "reading a map into an env": partial(gym.make, "CustomGrid-v0", desc=directory / "map.txt"),
    }


def generate_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        columns = [
            {
                description: format_duration(time_call(call)[0])
                for description, call in _build_calls(env, Path(directory)).items()
            }
            for env in (gym.make("FrozenLakeClassic8x8-v0"), make_lake(300))
        ]
    for description in columns[0]:
        yield description, *(column[description] for column in columns)
