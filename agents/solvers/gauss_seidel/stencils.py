"""A model in stencil form: each state's neighbors, and the weights that its actions give them.

Most states of a grid share a stencil, so a sweep reads about 20 bytes per state instead of 200.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from agents.core.state_action_model import StateActionModel
from agents.core.threads import map_in_threads
from agents.core.types import Floats, Mask
from agents.jit.arrays import (
    ModelArrays,
    StateRange,
    Unsigned,
    as_read_only,
    get_model_arrays,
    partition_states,
)
from agents.jit.compiler import Kernel

NEIGHBOR_COUNTS = (2, 4, 8, 16, 32)
"""The supported stencil sizes. The sweep is compiled once for each size that occurs."""
MAX_WEIGHTS_PER_TRANSITION = 8
"""With more padding, most of the arithmetic would be on zeros."""
MAX_WEIGHTS = 512
"""Per stencil. The sweep's inner loops are unrolled, and longer ones take too long to compile."""
HASH_BITS = 12
"""A grid has at most a few thousand distinct stencils."""
UNAVAILABLE_REWARD = -1e200


@dataclass(frozen=True)
class Stencils:
    """q(s, a) = w[0, a] + Σₖ w[1 + k, a] × v(neighbors[s, k]), with w = weights[indices[s]].

    The weights include the discount, and self-loops are eliminated. Rows of `neighbors` are padded
    with the state itself.
    """

    neighbors: Unsigned
    indices: Unsigned
    weights: Floats


def build_stencils(model: StateActionModel, gamma: float) -> Stencils | None:
    """Return the stencils, or None if some state has too many neighbors."""
    n_states, n_actions, ranges = model.n_states, model.max_action_count, partition_states(model)
    max_weights = min(MAX_WEIGHTS, MAX_WEIGHTS_PER_TRANSITION * model.transitions.nnz / n_states)
    absorbing = (
        np.zeros(n_states, bool) if model.absorbing_states is None else model.absorbing_states
    )
    inputs = get_model_arrays(model), as_read_only(model.rewards), as_read_only(absorbing), gamma
    for size in NEIGHBOR_COUNTS:
        if size * n_actions > max_weights:
            break
        neighbors, indices = np.empty((n_states, size), np.uint32), np.empty(n_states, np.uint32)
        # Only the pages that are written use memory.
        weights = np.empty((n_states, (size + 1) * n_actions))
        counts = map_in_threads(
            fill_stencils.compiled, ranges, *inputs, neighbors, indices, weights
        )
        if all(counts):
            # Each thread numbered its stencils from 0, and stored them from its first state's row.
            for (start, stop), offset in zip(ranges[1:], accumulate(counts), strict=False):
                indices[start:stop] += offset
            blocks = [weights[start:][:n] for (start, _), n in zip(ranges, counts, strict=True)]
            return Stencils(neighbors, indices, np.vstack(blocks).reshape(-1, size + 1, n_actions))
    return None


@Kernel
def fill_stencils(
    arrays: ModelArrays,
    rewards: Floats,
    is_absorbing: Mask,
    gamma: float,
    neighbors: Unsigned,
    indices: Unsigned,
    weights: Floats,
    states: StateRange,
) -> int:
    """Return the number of distinct stencils, or 0 if a state has too many neighbors."""
    state_offsets, pair_offsets, next_states, probabilities, _ = arrays
    size, length = neighbors.shape[1], weights.shape[1]
    weights, n_actions = weights[states[0] :], length // (size + 1)
    hash_table = np.zeros(1 << HASH_BITS, np.uint32)
    stencil = np.empty(length + n_actions)  # The last row holds the self-loops.
    bits = stencil.view(np.uint64)
    stencil_count = 0
    for state in range(np.uint64(states[0]), np.uint64(states[1])):
        stencil[:] = 0
        for k in range(size):
            neighbors[state, k] = state
        neighbor_count = 0
        for action in range(n_actions):
            pair = state_offsets[state] + action
            if pair >= state_offsets[state + np.uint64(1)]:
                stencil[action] = UNAVAILABLE_REWARD
                continue
            stencil[action] = rewards[pair]
            for entry in range(pair_offsets[pair], pair_offsets[pair + 1]):
                next_state, slot = next_states[entry], size
                if is_absorbing[next_state]:
                    continue
                if next_state != state:
                    slot = 0
                    while slot < neighbor_count and neighbors[state, slot] != next_state:
                        slot += 1
                    if slot == size:
                        return 0
                    neighbors[state, slot] = next_state
                    neighbor_count = max(neighbor_count, slot + 1)
                stencil[(slot + 1) * n_actions + action] += gamma * probabilities[entry]
            if stencil[length + action] > 0:
                holding_time = 1 / max(1 - stencil[length + action], 1e-15)
                for index in range(action, length, n_actions):
                    stencil[index] *= holding_time

        digest = np.uint64(0)
        for index in range(length):
            term = (bits[index] >> np.uint64(24)) * np.uint64(2 * index * index + 1)
            digest = np.add(digest, term)  # In the interpreter, `+` warns on overflow.
        digest = np.multiply(digest, np.uint64(0x9E3779B97F4A7C15))
        slot = np.intp(digest >> np.uint64(64 - HASH_BITS))
        is_known = stencil_count > 0
        for index in range(length if is_known else 0):
            is_known &= weights[hash_table[slot], index] == stencil[index]
        if not is_known:
            for index in range(length):
                weights[stencil_count, index] = stencil[index]
            hash_table[slot] = stencil_count
            stencil_count += 1
        indices[state] = hash_table[slot]
    return stencil_count
