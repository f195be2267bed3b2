"""First calls in a new process: with an empty kernel cache, with a full one, and with numba off.

Each time is the median of three processes, and excludes the imports of the job.
"""

import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

COLUMNS = ("Job", "numba off", "Empty cache", "Ratio", "Full cache", "Ratio")
REPEAT_COUNT = 3

JOBS = {
    "the README's example": """
env = gym.make("FrozenLakeClassic-v0")
solution = agents.value_iteration(env)
gridworlds.plot(env, solution).figure.savefig(io.BytesIO())
agents.assess(env, solution).success_probability
agents.q_learning(env, seed=0).curves.regret
""",
    "`value_iteration`, 100² lake": """
agents.value_iteration(gym.make("FrozenLakeRandom-v0", size=100))
""",
    "`solve` at `gamma=1`, 100² lake": """
agents.solve(gym.make("FrozenLakeRandom-v0", size=100), gamma=1)
""",
    "`policy_iteration`, Jack's car rental": """
agents.policy_iteration(gym.make("JacksCarRental-v0"))
""",
    "`solve`, 1,000 lakes of 32²": """
for seed in range(1000):
    agents.solve(gym.make("FrozenLakeRandom-v0", size=32, hole_rate=0.05, map_seed=seed))
""",
    "`q_learning`, 200 calls of 1,000 episodes": """
env = gym.make("FrozenLakeClassic8x8-v0")
for seed in range(200):
    agents.q_learning(env, 1000, seed=seed)
""",
}
SCRIPT = """
import io, time
import gymnasium as gym, agents, gridworlds
started = time.perf_counter()
{job}
print(time.perf_counter() - started)
"""


def time_job(job: str, cache_directory: Path, **variables: str) -> float:
    """Return the seconds that `job` takes in a new process with these environment variables."""
    defaults = {"NUMBA_CACHE_DIR": str(cache_directory), "GRIDWORLDS_JIT": "auto"}
    command = [sys.executable, "-c", SCRIPT.format(job=job)]
    return float(subprocess.check_output(command, env=os.environ | defaults | variables))


def measure_job(job: str) -> tuple[float, ...]:
    """Return the job's median seconds with numba off, an empty cache and a full cache."""
    with TemporaryDirectory() as directory:
        full_cache = Path(directory, "full")
        time_job(job, full_cache, GRIDWORLDS_JIT="always")
        samples = [
            (
                time_job(job, full_cache, NUMBA_DISABLE_JIT="1"),
                time_job(job, Path(directory, f"empty-{repeat}")),
                time_job(job, full_cache),
            )
            for repeat in range(REPEAT_COUNT)
        ]
    return tuple(map(statistics.median, zip(*samples, strict=True)))


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield one row for each job. A ratio is the time divided by the time with numba off."""
    for name, job in JOBS.items():
        disabled, *enabled = measure_job(job)
        cells = [cell for s in enabled for cell in (f"{s:.2f} s", f"{s / disabled:.2f}×")]
        yield name, f"{disabled:.2f} s", *cells
