"""Random models whose size, mixing time, locality, discount and termination vary independently."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

MAX_TRANSITIONS = 3_000_000
CLUSTER_COUNT = 4


@dataclass(frozen=True)
class Parameters:
    """The parameters of one model.

    Attributes:
        successor_count: Per state-action pair. If it equals `n_states`, the model is dense.
        mixing_time: The mean number of steps between moves to another cluster of states.
        locality: Other successors are within this fraction of the cluster, which is a ring.
        termination: The mean probability per step of moving to the absorbing last state.
    """

    n_states: int
    n_actions: int
    successor_count: int
    mixing_time: float
    locality: float
    gamma: float
    termination: float

    def __str__(self) -> str:
        return (
            f"{self.n_states:,} × {self.n_actions} × {self.successor_count}, mixing "
            f"{self.mixing_time:g}, locality {self.locality:g}, γ = {self.gamma}, termination "
            f"{self.termination:g}"
        )


def sample_parameters(rng: np.random.Generator) -> Parameters:
    """Draw each parameter independently, until the model is within `MAX_TRANSITIONS`."""

    def draw_log_uniform(low: float, high: float) -> int:
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    is_dense = rng.random() < 0.15
    while True:
        n_states, n_actions = draw_log_uniform(50, 200_000), draw_log_uniform(2, 60)
        successor_count = n_states if is_dense else draw_log_uniform(2, 40)
        if n_states * n_actions * successor_count <= MAX_TRANSITIONS:
            break
    choices = (1, 10, 100), (1, 0.1, 0.01), (0.9, 0.95, 0.99, 0.999), (0, 0, 0.001, 0.05)
    return Parameters(
        n_states, n_actions, successor_count, *(float(rng.choice(c)) for c in choices)
    )


def build_arrays(parameters: Parameters, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Return an S × S matrix per action, and the S × A rewards."""
    n, count = parameters.n_states, parameters.successor_count
    states, size = np.arange(n)[:, None], -(-n // CLUSTER_COUNT)
    radius = max(count, int(parameters.locality * size / 2))
    matrices = []
    for _ in range(parameters.n_actions):
        if count == n:
            targets = np.tile(np.arange(n), (n, 1))
            weights = rng.exponential(size=(n, n))
            weights[targets // size != states // size] /= parameters.mixing_time
        else:
            offsets = rng.integers(-radius, radius + 1, (n, count))
            targets = (states // size * size + (states + offsets) % size) % n
            is_jump = rng.random((n, count)) < 1 / parameters.mixing_time
            targets[is_jump] = (
                targets[is_jump] + size * rng.integers(CLUSTER_COUNT, size=is_jump.sum())
            ) % n
            weights = rng.exponential(size=(n, count))
        weights /= weights.sum(axis=1, keepdims=True)
        if parameters.termination:
            stop = 2 * parameters.termination * rng.random((n, 1))
            stop[-1] = 1
            targets, weights = (
                np.hstack([targets, np.full((n, 1), n - 1)]),
                np.hstack([weights * (1 - stop), stop]),
            )
        rows = states.repeat(targets.shape[1])
        matrices.append(sparse.csr_array((weights.ravel(), (rows, targets.ravel())), (n, n)))
        matrices[-1].eliminate_zeros()
    rewards = rng.random((n, parameters.n_actions))
    rewards[-1] *= not parameters.termination
    return (np.array([m.toarray() for m in matrices]) if count == n else matrices), rewards
