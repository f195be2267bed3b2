"""The largest worlds, each in a process of its own so that its peak memory can be read."""

import io
import resource
import subprocess
import sys
from collections.abc import Iterator
from time import perf_counter

import agents
import gridworlds
from benchmarks.models import make_lake
from benchmarks.timing import Row, format_duration

COLUMNS = ("Work", "Time", "Peak memory")
GAMMA = 0.999


def _run_in_child(size: int, includes_plot: bool) -> None:
    env = make_lake(size, rewards=(1, -1, -0.001))
    solution = agents.solve(env, GAMMA)
    if includes_plot:
        assert abs(agents.assess(env, solution, GAMMA).regret) < 1e-7
        gridworlds.plot(env, solution).figure.savefig(io.BytesIO())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(peak if sys.platform == "darwin" else peak * 1024)


def generate_rows() -> Iterator[Row]:
    for description, size, includes_plot in (
        ("1000×1000 lake: made, solved, assessed and plotted", 1000, True),
        ("3163×3163 lake (ten million states): made and solved", 3163, False),
    ):
        script = (
            f"from benchmarks.scale import _run_in_child; _run_in_child({size}, {includes_plot})"
        )
        started = perf_counter()
        peak = int(subprocess.check_output([sys.executable, "-c", script])) / 1e9
        yield description, format_duration(perf_counter() - started), f"{peak:.2f} GB"
