"""`solve` against QuantEcon on a seeded sample of random models.

`python -m benchmarks.generated SEED` prints another sample.
"""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import agents
from agents.jit.compiler import force_mode
from benchmarks import peers
from benchmarks.comparison import COLUMNS as RACE_COLUMNS
from benchmarks.comparison import compare_with_peers, compute_tolerance
from benchmarks.random_models import Parameters, build_arrays, sample_parameters
from benchmarks.timing import Row, format_ratio, time_alternately

COLUMNS = (*RACE_COLUMNS, "Ratio with reading")
MODEL_COUNT = 20
POLICY_ITERATION_MAX_STATES = 3000
"""On larger random models, QuantEcon's factorizations can take minutes."""


def generate_rows(seed: int = 0) -> Iterator[Row]:
    for index in range(MODEL_COUNT):
        rng = np.random.default_rng([seed, index])
        parameters = sample_parameters(rng)
        yield measure_model(parameters, *build_arrays(parameters, rng))


def measure_model(parameters: Parameters, transitions: Any, rewards: np.ndarray) -> Row:
    """Time the solve alone, and with each side's reading of the same arrays: QuantEcon's form."""
    mdp, gamma = agents.MDP.from_arrays(transitions, rewards, "ass"), parameters.gamma
    peer_calls = peers.prepare_quantecon_methods(
        mdp, gamma, mdp.n_states <= POLICY_ITERATION_MAX_STATES
    )
    row = compare_with_peers(str(parameters), mdp, gamma, peer_calls)
    tol, arguments = compute_tolerance(mdp, gamma), peers.build_quantecon_arguments(mdp, gamma)
    pair_rewards, matrix, _, states, actions = arguments
    read_arrays = partial(
        agents.MDP.from_arrays, matrix, pair_rewards, s_indices=states, a_indices=actions
    )
    method = "policy_iteration" if row[2].startswith("its PI") else "modified_policy_iteration"
    (ours, _), (peer, _) = time_alternately(
        lambda: agents.solve(read_arrays(), gamma, tol),
        lambda: peers.solve_with_quantecon(peers.create_quantecon_problem(arguments), method),
    )
    return *row, format_ratio(peer / ours)


if __name__ == "__main__":
    with force_mode("always"):
        for cells in generate_rows(int(sys.argv[1])):
            print(" | ".join(cells), flush=True)
