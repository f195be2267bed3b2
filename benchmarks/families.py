"""Models from other fields, in their users' format: a matrix per action, and S×A rewards."""

from typing import Any

import numpy as np
from scipy import sparse, stats

type Arrays = tuple[Any, np.ndarray]


def _build_matrix(targets: np.ndarray, probabilities: Any) -> sparse.csr_array:
    """From each state's K next states and their probabilities."""
    targets, probabilities = np.broadcast_arrays(targets, probabilities)
    n, k = targets.shape
    entries = probabilities.ravel(), (np.arange(n).repeat(k), targets.ravel())
    matrix = sparse.csr_array(entries, shape=(n, n))
    matrix.eliminate_zeros()
    return matrix


def shuffle_states(model: Arrays, seed: int = 0) -> Arrays:
    matrices, rewards = model
    order = np.random.default_rng(seed).permutation(len(rewards))
    return [matrix[order][:, order] for matrix in matrices], rewards[order]


def build_absorbing_lake(
    side: int, seed: int = 0, holes: float = 0.05, step: float = -0.01, restart: bool = False
) -> Arrays:
    """.8 moves. The goal's reward is 1 and a hole's −1; both absorb, or lead back to the start."""
    state = np.arange(side * side)
    row, column = np.divmod(state, side)
    is_terminal = np.random.default_rng(seed).random(len(state)) < holes
    is_terminal[[0, -1]] = False, True
    entry_rewards = np.where(is_terminal, -1.0, step)
    entry_rewards[-1] = 1
    steps = np.column_stack(
        [
            (row + down).clip(0, side - 1) * side + (column + right).clip(0, side - 1)
            for down, right in ((0, -1), (1, 0), (0, 1), (-1, 0))
        ]
    )
    steps[is_terminal] = 0 if restart else state[is_terminal, None]
    slips, probabilities = [steps[:, [a - 1, a, (a + 1) % 4]] for a in range(4)], [0.1, 0.8, 0.1]
    rewards = np.column_stack(
        [entry_rewards[targets] @ probabilities * ~is_terminal for targets in slips]
    )
    return [_build_matrix(targets, probabilities) for targets in slips], rewards


def build_inventory(states: int, orders: int, demand: float = 12) -> Arrays:
    """Poisson demand, lost sales, and a fixed cost per order."""
    stock, sold = np.arange(states), np.arange(int(4 * demand))
    probabilities = stats.poisson.pmf(sold, demand)
    probabilities[-1] += 1 - probabilities.sum()
    matrices, rewards = [], []
    for order in range(orders):
        held = np.minimum(stock + order, states - 1)[:, None]
        left = np.maximum(held - sold, 0)
        matrices.append(_build_matrix(left, probabilities))
        rewards.append(
            (5 * (held - left) - 0.05 * left) @ probabilities - 2 * order - 10 * (order > 0)
        )
    return matrices, np.column_stack(rewards)


def build_savings(assets: int, incomes: int = 7, interest: float = 0.03) -> Arrays:
    """The action is next period's assets, and is unavailable if it leaves nothing to consume."""
    levels, shocks = np.linspace(0, 20, assets), np.linspace(-0.6, 0.6, incomes)
    persistence = stats.norm.pdf(shocks, 0.9 * shocks[:, None], 0.2)
    persistence /= persistence.sum(axis=1, keepdims=True)
    cash = ((1 + interest) * levels[:, None] + np.exp(shocks)).reshape(-1, 1)
    consumption, probabilities = cash - levels, np.tile(persistence, (assets, 1))
    matrices = [
        _build_matrix(a * incomes + np.arange(incomes), probabilities * (consumption[:, [a]] > 0))
        for a in range(assets)
    ]
    return matrices, np.log(np.where(consumption > 0, consumption, 1))


def _build_queues(
    shape: tuple[int, ...], events: list[list[tuple[float, Any]]], costs: Any
) -> list[Any]:
    """Each action's events are a rate and a change of the lengths; a blocked one does nothing."""
    lengths = np.indices(shape).reshape(len(shape), -1).T

    def apply_change(change: Any) -> np.ndarray:
        changed = lengths + change
        possible = ((changed >= 0) & (changed < shape)).all(axis=1, keepdims=True)
        return np.ravel_multi_index(np.where(possible, changed, lengths).T, shape)

    matrices = []
    for action_events in events:
        action_events = [*action_events, (1 - sum(rate for rate, _ in action_events), 0)]
        targets = np.column_stack([apply_change(change) for _, change in action_events])
        matrices.append(_build_matrix(targets, [max(rate, 0) for rate, _ in action_events]))
    return [matrices, -(lengths @ costs)[:, None]]


def build_single_queue(length: int) -> Arrays:
    """One server with three speeds, the faster ones at a price."""
    events = [[(0.3, 1), (speed, -1)] for speed in (0.2, 0.35, 0.6)]
    matrices, holding = _build_queues((length,), events, [0.01])
    return matrices, holding - [0, 0.5, 2]


def build_tandem_queues(side: int, arrivals: float = 0.25) -> Arrays:
    """Each of two servers works slowly, or fast at a price."""
    speeds = [(first, second) for first in (0.2, 0.35) for second in (0.2, 0.35)]
    events = [[(arrivals, (1, 0)), (a, (-1, 1)), (b, (0, -1))] for a, b in speeds]
    matrices, holding = _build_queues((side, side), events, [0.01, 0.015])
    return matrices, holding - np.sum(speeds, axis=1)


def build_three_queues(side: int, load: float = 1.0) -> Arrays:
    """One server chooses which queue to serve."""
    one = np.eye(3, dtype=int)
    arriving = [(load * rate, one[queue]) for queue, rate in enumerate((0.12, 0.13, 0.14))]
    events = [[*arriving, (rate, -one[queue])] for queue, rate in enumerate((0.55, 0.5, 0.45))]
    matrices, holding = _build_queues((side,) * 3, events, [0.01, 0.015, 0.012])
    return matrices, holding.repeat(3, axis=1)


def build_mountain_car(side: int) -> Arrays:
    """Moore's dynamics, with each next state shared among the four grid points around it."""
    x, v = np.meshgrid(np.linspace(-1.2, 0.6, side), np.linspace(-0.07, 0.07, side), indexing="ij")
    x, v = x.ravel(), v.ravel()
    done, matrices = x >= 0.5, []
    for push in (-1, 0, 1):
        speed = (v + 0.001 * push - 0.0025 * np.cos(3 * x)).clip(-0.07, 0.07)
        position = (x + speed).clip(-1.2, 0.6)
        speed[position == -1.2] = 0
        i, j = (position + 1.2) / 1.8 * (side - 1), (speed + 0.07) / 0.14 * (side - 1)
        low_i, low_j = (np.minimum(k.astype(int), side - 2) for k in (i, j))
        f, g = (i - low_i).clip(0, 1), (j - low_j).clip(0, 1)
        targets = (low_i * side + low_j)[:, None] + [0, 1, side, side + 1]
        targets[done] = np.flatnonzero(done)[:, None]
        matrices.append(_build_matrix(targets, _compute_bilinear_weights(f, g)))
    return matrices, np.where(done, 0.0, -1.0)[:, None].repeat(3, axis=1)


def build_pendulum(side: int) -> Arrays:
    """Gymnasium's dynamics with five torques, interpolated as the car's are. It never ends."""
    angles = np.linspace(-np.pi, np.pi, side, endpoint=False)
    angle, spin = (x.ravel() for x in np.meshgrid(angles, np.linspace(-8, 8, side), indexing="ij"))
    matrices, rewards = [], []
    for torque in np.linspace(-2, 2, 5):
        speed = (spin + (15 * np.sin(angle) + 3 * torque) * 0.05).clip(-8, 8)
        i = (angle + 0.05 * speed + np.pi) / (2 * np.pi) * side % side
        j = (speed + 8) / 16 * (side - 1)
        low_i, low_j = i.astype(int), np.minimum(j.astype(int), side - 2)
        targets = (low_i[:, None] + [0, 0, 1, 1]) % side * side + low_j[:, None] + [0, 1, 0, 1]
        matrices.append(_build_matrix(targets, _compute_bilinear_weights(i - low_i, j - low_j)))
        rewards.append(-(angle**2 + 0.1 * spin**2 + 0.001 * torque**2))
    return matrices, np.column_stack(rewards)


def _compute_bilinear_weights(f: np.ndarray, g: np.ndarray) -> np.ndarray:
    return np.column_stack([(1 - f) * (1 - g), (1 - f) * g, f * (1 - g), f * g])


def build_forest(states: int) -> Arrays:
    older = np.minimum(np.arange(states) + 1, states - 1)
    after_fire = np.zeros(states, int)
    rewards = np.zeros((states, 2))
    rewards[1:, 1], rewards[-1] = 1, (4, 2)
    wait = _build_matrix(np.column_stack([after_fire, older]), [0.1, 0.9])
    return [wait, _build_matrix(after_fire[:, None], 1.0)], rewards


def build_dense(states: int, actions: int, seed: int = 0) -> Arrays:
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.ones(states), (actions, states)), rng.random((states, actions))


def build_random_sparse(states: int, actions: int, successors: int, seed: int = 0) -> Arrays:
    rng = np.random.default_rng(seed)
    matrices = [
        _build_matrix(
            rng.integers(states, size=(states, successors)),
            rng.dirichlet(np.ones(successors), states),
        )
        for _ in range(actions)
    ]
    return matrices, rng.random((states, actions))


def build_protocol(phases: int, width: int, counter: int, seed: int = 0) -> Arrays:
    """The expected time of a randomised protocol, at γ = 1; the last state absorbs.

    Each phase is a strongly connected component: a ring of `width` steps that an adversary
    schedules, in which a coin moves a counter until that leaves its range. With `counter=1` the
    model is acyclic, and with a wide range it mixes slowly.
    """
    rng = np.random.default_rng(seed)
    phase, count, step = np.indices((phases, counter, width)).reshape(3, -1)
    n = len(phase)
    next_phase = np.minimum((phase + 1) * counter * width + counter // 2 * width, n)
    matrices = []
    for _ in range(3):
        next_step = step + rng.integers(1, 4, n)
        sides = []
        for coin in (-1, 1):
            moved = count + coin * (next_step >= width)
            inside = (phase * counter + moved) * width + next_step % width
            sides.append(
                np.append(np.where((moved >= 0) & (moved < counter), inside, next_phase), n)
            )
        matrices.append(_build_matrix(np.column_stack(sides), 0.5))
    return matrices, np.vstack([rng.integers(3, size=(n, 3)), np.zeros(3)])


def build_reachability_model(
    phase_count: int, width: int, counter: int, idle_fraction: float
) -> Arrays:
    """Return a protocol that fails at a small rate, and earns 1 on reaching its last state.

    The added last state is the failure. In `idle_fraction` of the states, action 0 is a self-loop,
    which makes a zero-reward end component.
    """
    matrices, _ = build_protocol(phase_count, width, counter)
    rng, n = np.random.default_rng(0), matrices[0].shape[0]
    result, rewards = [], np.zeros((n + 1, len(matrices)))
    for action, matrix in enumerate(matrices):
        is_idle = (rng.random(n) < idle_fraction) & (action == 0)
        failure = 1e-4 * rng.random(n) * (rng.random(n) < 0.1) * ~is_idle
        failure[-1] = 0
        moving = sparse.diags_array((1 - failure) * ~is_idle) @ matrix + sparse.diags_array(
            1.0 * is_idle
        )
        blocks = [[moving, sparse.csr_array(failure[:, None])], [None, sparse.eye_array(1)]]
        result.append(sparse.block_array(blocks, format="csr"))
        result[-1].eliminate_zeros()
        rewards[: n - 1, action] = result[-1][: n - 1, [n - 1]].toarray().ravel()
    return result, rewards


def build_irreversible_puzzle(group_count: int, group_size: int) -> Arrays:
    """Return a planning problem that earns 1 at its goal, the last state.

    Two actions move reversibly within a group of states, which is therefore an end component. A
    third can cause damage, which leads to a later group. Only the first tenth can reach the goal.
    """
    rng, n = np.random.default_rng(0), group_count * group_size
    group, position = np.divmod(states := np.arange(n), group_size)

    def draw_states(groups: np.ndarray) -> np.ndarray:
        return groups * group_size + rng.integers(group_size, size=n)

    def build_matrix(*outcomes: tuple[np.ndarray, np.ndarray | float]) -> sparse.csr_array:
        targets = np.concatenate([*(target for target, _ in outcomes), [n]])
        weights = np.concatenate([*(np.broadcast_to(p, n) for _, p in outcomes), [1]])
        matrix = sparse.csr_array(
            (weights, (np.append(np.tile(states, len(outcomes)), n), targets))
        )
        matrix.eliminate_zeros()
        return matrix

    forward = group * group_size + (position + 1) % group_size
    damaged = np.minimum(group + 1 + rng.integers(group_count // 5, size=n), group_count - 1)
    success = (group < group_count // 10) * (position == 0) * rng.uniform(0.1, 0.6, n)
    risky = (draw_states(damaged), 0.4), (draw_states(group), 0.6 - success)
    matrices = [
        build_matrix((forward, 1.0)),
        build_matrix((draw_states(group), 1.0)),
        build_matrix(*risky, (np.full(n, n), success)),
    ]
    rewards = np.zeros((n + 1, 3))
    rewards[:n, 2] = success
    return matrices, rewards


def build_token_ring(processes: int) -> Arrays:
    """Israeli and Jalfon's protocol, with reward 1 once one token is left, which is almost sure.

    A state is the set of token holders, less one. The action makes one pass its token either way.
    """
    held = np.arange(1, 2**processes)
    stable = np.bitwise_count(held) == 1
    matrices, rewards = [], []
    for process in range(processes):
        sides = 1 << (process + np.array([-1, 1])) % processes
        successors = np.where(
            stable[:, None], held[:, None], held[:, None] & ~(1 << process) | sides
        )
        is_available = held >> process & 1
        matrices.append(_build_matrix(successors - 1, 0.5 * is_available[:, None]))
        rewards.append(stable[successors - 1].mean(axis=1) * is_available * ~stable)
    return matrices, np.column_stack(rewards)


def build_road_network(nodes: int, named: bool, seed: int = 0) -> dict[int, dict[int, list[Any]]]:
    """A table whose actions are numbered from 0 in each node, or named for their destination."""
    from scipy.spatial import Delaunay

    points = np.random.default_rng(seed).random((nodes, 2))
    first, neighbours = Delaunay(points).vertex_neighbor_vertices
    P: dict[int, dict[int, list[Any]]] = {0: {}}
    for node in range(1, nodes):
        P[node] = {}
        for number, to in enumerate(neighbours[first[node] : first[node + 1]].tolist()):
            length = float(np.linalg.norm(points[to] - points[node]))
            P[node][to if named else number] = [(1.0, to, -length, to == 0)]
    return P
