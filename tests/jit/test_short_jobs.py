"""A short job must not wait for numba, whichever method it gets."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import sys
import gymnasium as gym
import agents, gridworlds
from benchmarks import families

lake = gym.make("FrozenLakeRandom-v0", size=45)
agents.solve(lake, gamma=1)
agents.assess(lake, agents.solve(lake)).regret
agents.solve(agents.MDP.from_arrays(*families.build_single_queue(2000)), 0.99)
agents.solve(agents.MDP.from_arrays(*families.build_protocol(20, 100, 1)), 1)
print("numba" in sys.modules)
"""


def test_short_solves_with_an_empty_cache_do_not_import_numba(tmp_path):
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "GRIDWORLDS_JIT": "auto"}
    output = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], cwd=Path(__file__).parents[2], env=variables, text=True
    )
    assert output == "False\n"
