"""`solve` on models from other fields, passed as arrays."""

from collections.abc import Callable, Iterator
from functools import partial

import agents
from benchmarks import families, peers
from benchmarks.comparison import COLUMNS, compare_with_peers  # noqa: F401
from benchmarks.timing import Row

DISCOUNTED: dict[str, tuple[Callable[[], families.Arrays], float]] = {
    "260² lake whose ends absorb": (partial(families.build_absorbing_lake, 260), 0.998),
    "the same, shuffled": (
        lambda: families.shuffle_states(families.build_absorbing_lake(260)),
        0.998,
    ),
    "24² lake": (partial(families.build_absorbing_lake, 24), 0.99),
    "inventory: 400 states, 40 orders": (partial(families.build_inventory, 400, 40), 0.99),
    "savings: 2,100 states, 300 actions": (partial(families.build_savings, 300), 0.96),
    "two queues in a row, 200²": (partial(families.build_tandem_queues, 200), 0.999),
    "three queues, 42³": (partial(families.build_three_queues, 42), 0.998),
    "mountain car, 250²": (partial(families.build_mountain_car, 250), 0.995),
    "forest: 100,000 states": (partial(families.build_forest, 100_000), 0.99),
    "dense: 600 states, 10 actions": (partial(families.build_dense, 600, 10), 0.99),
    "random: 5,000 states": (partial(families.build_random_sparse, 5000, 4, 5), 0.99),
    "random: 70,000 states": (partial(families.build_random_sparse, 70_000, 6, 6), 0.98),
}
OTHER_SIZES: dict[str, tuple[Callable[[], families.Arrays], float]] = {
    "120² lake, 10% holes": (partial(families.build_absorbing_lake, 120, 5, 0.1, -0.002), 0.995),
    "200² lake that restarts": (
        partial(families.build_absorbing_lake, 200, 1, 0.02, -0.001, True),
        0.998,
    ),
    "inventory: 150 states, 60 orders": (partial(families.build_inventory, 150, 60, 20), 0.98),
    "savings: 2,500 states, 500 actions": (partial(families.build_savings, 500, 5, 0.02), 0.97),
    "one queue: 50,000 states": (partial(families.build_single_queue, 50_000), 0.999),
    "two queues in a row, 80²": (partial(families.build_tandem_queues, 80, 0.29), 0.995),
    "three queues, 20³": (partial(families.build_three_queues, 20, 1.1), 0.995),
    "mountain car, 100²": (partial(families.build_mountain_car, 100), 0.99),
    "pendulum, 150²": (partial(families.build_pendulum, 150), 0.99),
    "forest: 5,000 states": (partial(families.build_forest, 5000), 0.96),
    "dense: 200 states, 30 actions": (partial(families.build_dense, 200, 30, 1), 0.95),
    "random: 20,000 states, 3 successors": (
        partial(families.build_random_sparse, 20_000, 10, 3, 1),
        0.95,
    ),
    "random: 200,000 states, 2 successors": (
        partial(families.build_random_sparse, 200_000, 2, 2),
        0.95,
    ),
}
PROTOCOLS = {
    "acyclic, 40,000 states": (200, 200, 1),
    "500 components of 60 states": (500, 12, 5),
    "8 slow components of 2,500 states": (8, 100, 25),
    "2,000 states": (5, 40, 10),
}
REACHABILITY = {
    "acyclic, 100,000 states": (500, 200, 1, 0),
    "the same with self-loops": (500, 200, 1, 0.1),
    "1,000 components of 60 states, with self-loops": (1000, 12, 5, 0.1),
}


def generate_rows() -> Iterator[Row]:
    for description, (make, gamma) in (DISCOUNTED | OTHER_SIZES).items():
        mdp = agents.MDP.from_arrays(*make())
        yield compare_with_peers(
            f"{description}, γ = {gamma}", mdp, gamma, peers.prepare_quantecon_methods(mdp, gamma)
        )
    for description, shape in PROTOCOLS.items():
        mdp = agents.MDP.from_arrays(*families.build_protocol(*shape))
        peer_call = peers.prepare_storm(mdp, "Rmax", mdp.n_states - 1, mdp.rewards.ravel())
        yield compare_with_peers(f"protocol: {description}, γ = 1", mdp, 1, {"Storm": peer_call})
    for description, shape in REACHABILITY.items():
        mdp = agents.MDP.from_arrays(*families.build_reachability_model(*shape))
        peer_call = peers.prepare_storm(mdp, "Pmax", mdp.n_states - 2, mdp.rewards.ravel())
        yield compare_with_peers(
            f"reachability: {description}, γ = 1", mdp, 1, {"Storm": peer_call}
        )
    mdp = agents.MDP.from_arrays(*families.build_irreversible_puzzle(400, 200))
    peer_call = peers.prepare_storm(mdp, "Pmax", mdp.n_states - 1, mdp.rewards.ravel())
    description = "reachability: 400 end components of 200 states, γ = 1"
    yield compare_with_peers(description, mdp, 1, {"Storm": peer_call})
    for processes in (10, 15):
        mdp = agents.MDP.from_arrays(*families.build_token_ring(processes))
        description = f"token ring, almost-sure goal: {mdp.n_states:,} states, γ = 1"
        stable = [2**process - 1 for process in range(processes)]
        yield compare_with_peers(
            description,
            mdp,
            1,
            {"Storm": peers.prepare_storm(mdp, "Pmax", stable, mdp.rewards.ravel())},
        )
