"""Positions the nodes, edges and edge labels of a graph to minimize overlap."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridworlds.drawing.scenes.polygons import build_bezier
from gridworlds.drawing.scenes.scene import Points

_BENDS = np.append(0, np.outer([18, 40, 65, 95, 135, 190, 260, 340], [1, -1]))
_CANDIDATE_OFFSETS = (
    np.array([80, 104, 135, 175])[:, None] * np.exp(2j * np.pi * np.arange(24) / 24)
).ravel()


class ActionNode(NamedTuple):
    """An action node: its state, its next states, and its size as `width + height * 1j`."""

    state: int
    targets: tuple[int, ...]
    size: complex
    label_width: float
    """The width of its widest edge label."""


@dataclass(frozen=True, eq=False)
class GraphGeometry:
    """The geometry of a graph. State nodes precede action nodes, and each is a rounded box."""

    centers: Points
    sizes: Points
    connectors: list[Points]
    """For each action node, the line from its state."""
    edges: list[list[Points]]
    """For each action node, the curve to each next state."""

    @property
    def paths(self) -> list[Points]:
        return [*self.connectors, *(edge for edges in self.edges for edge in edges)]


def compute_clearance(
    points: complex | Points, centers: Points, sizes: complex | Points
) -> NDArray[np.float64]:
    """Return the signed distance from each point to each node, shape (..., nodes)."""
    offsets = np.asarray(points)[..., None] - centers
    x_distances = np.maximum(np.abs(offsets.real) - (sizes.real - sizes.imag) / 2, 0)
    return np.hypot(x_distances, offsets.imag) - sizes.imag / 2


@functools.lru_cache(maxsize=16)
def compute_geometry(
    state_sizes: tuple[complex, ...],
    action_nodes: tuple[ActionNode, ...],
    positions: tuple[complex, ...] | None,
    canvas: complex,
) -> GraphGeometry:
    """Position the states, then each action near its state, then bend the edges around nodes.

    `positions` holds either the states' positions, which are scaled to the canvas, or the canvas
    positions of all nodes.
    """
    n_states = len(state_sizes)
    sizes = np.array([*state_sizes, *(action_node.size for action_node in action_nodes)])
    if positions is not None and len(positions) == len(sizes) > n_states:
        centers = np.array(positions)
    else:
        states = _place_states(n_states, action_nodes, positions, canvas)
        rng = np.random.default_rng(0)
        attempts = [
            _place_actions(
                rng.permutation(len(action_nodes)).tolist(), action_nodes, states, sizes, canvas
            )
            for _ in range(5 if len(action_nodes) <= 12 else 1)
        ]
        _, centers = min(attempts, key=lambda attempt: attempt[0])

    def build_edge(first: int, last: int, bend: float | NDArray[np.intp]) -> Points:
        start, end = centers[first], centers[last]
        normal = 1j * np.exp(1j * np.angle(end - start))
        return build_bezier(start, (start + end) / 2 + bend * normal, end, 96)

    def trim_edge(path: Points, first: int, last: int) -> Points:
        clearances = compute_clearance(path, centers[[first, last]], sizes[[first, last]])
        outside = (clearances[:, 0] > -4) & (clearances[:, 1] > 1)
        return path[outside] if outside.sum() > 2 else path

    connectors = [
        build_edge(action_node.state, n_states + i, 0) for i, action_node in enumerate(action_nodes)
    ]
    links = [
        (node, target)
        for node, action_node in enumerate(action_nodes, n_states)
        for target in action_node.targets
    ]
    paths = {link: build_edge(*link, 0) for link in links}
    # Route short edges first, as they have the fewest options. A second pass refines each.
    order = sorted(links, key=lambda link: abs(centers[link[0]] - centers[link[1]]))
    for iteration, link in enumerate(order * (2 if len(links) <= 40 else 1)):
        placed = (
            order[:iteration]
            if iteration < len(order)
            else [other_link for other_link in order if other_link != link]
        )
        drawn = np.array([*connectors, *(paths[other_link] for other_link in placed)])
        candidate_paths = build_edge(*link, _BENDS)
        paths[link] = candidate_paths[
            _compute_edge_costs(candidate_paths, link, drawn, centers, sizes, canvas).argmin()
        ]
    edges: list[list[Points]] = [[] for _ in action_nodes]
    for link in links:
        edges[link[0] - n_states].append(trim_edge(paths[link], *link))
    return GraphGeometry(centers, sizes, connectors, edges)


def _compute_edge_costs(
    paths: Points,
    ends: tuple[int, int],
    drawn: Points,
    centers: Points,
    sizes: Points,
    canvas: complex,
) -> NDArray[np.float64]:
    """Return the cost of each bend: overlap with nodes, nearness to and crossings of edges, and
    length.
    """
    samples = paths[:, 2::4]
    clearances = compute_clearance(samples, centers, sizes)
    outside_endpoints = clearances[..., ends].min(axis=-1) > 0
    cost = 4 * np.maximum(12 - np.delete(clearances, ends, axis=-1), 0).sum(axis=(1, 2))
    nearest = np.abs(samples[..., None] - drawn[:, ::4].ravel()).min(axis=-1)
    cost += (np.maximum(16 - nearest, 0) * outside_endpoints).sum(axis=1)
    own_segments, other_segments = paths[:, ::19, None], drawn[:, ::19]
    crossed = _segments_intersect(
        own_segments[:, :-1],
        own_segments[:, 1:],
        other_segments[:, :-1].ravel(),
        other_segments[:, 1:].ravel(),
    )
    cost += 90 * crossed.sum(axis=(1, 2))
    return cost + 0.3 * np.abs(_BENDS) + 20 * _measure_overflow(samples, 4 + 4j, canvas).sum(axis=1)


def place_labels(geometry: GraphGeometry, labels: list[tuple[Points, complex]]) -> list[complex]:
    """Return a position for each (edge, size): near the edge's start, with the least overlap."""
    centers, sizes, paths = geometry.centers, geometry.sizes, geometry.paths
    positions = []
    for edge, size in labels:
        others = np.concatenate([edge[-1:]] + [path[::2] for path in paths if path is not edge])
        gaps = compute_clearance(edge, centers, sizes + (size.real - size.imag)) - size.imag / 2
        cost = 6 * np.maximum(4 - gaps, 0).sum(axis=1)
        cost += 2 * np.maximum(3 - compute_clearance(others, edge, size), 0).max(axis=0)
        cost += 4 * np.maximum(12 - compute_clearance(edge[-1], edge, size), 0)
        cost += 0.03 * np.abs(np.abs(edge - edge[0]) - 40)
        positions.append(complex(edge[cost.argmin()]))
        centers, sizes = np.append(centers, positions[-1]), np.append(sizes, size)
    return positions


def _place_states(
    n: int,
    action_nodes: tuple[ActionNode, ...],
    positions: tuple[complex, ...] | None,
    canvas: complex,
) -> Points:
    if positions is not None:
        return _fit_to_canvas(np.array(positions), canvas)
    points = _fit_to_canvas(_embed_by_distance(n, action_nodes), canvas)
    distances = np.abs(points[:, None] - points) + np.diag(np.full(n, np.inf))
    if distances.min() >= 150:
        return points
    # A long chain or a dense cluster is spaced better on an ellipse.
    is_flat = np.ptp(points.imag) < 0.3 * canvas.imag
    rank = np.argsort(np.argsort(points.real if is_flat else np.angle(points - canvas / 2)))
    ellipse = _fit_to_canvas(-np.exp(2j * np.pi * np.linspace(0, 1, 361)), canvas)
    arc_lengths = np.append(0, np.abs(np.diff(ellipse)).cumsum())
    return ellipse[np.searchsorted(arc_lengths, arc_lengths[-1] * (rank + 0.5) / n)]


def _embed_by_distance(n: int, action_nodes: tuple[ActionNode, ...]) -> Points:
    """Embed the states by stress majorization, so that distances approximate graph distances."""
    graph_distances = np.where(np.eye(n), 0.0, np.inf)
    for state, targets, *_ in action_nodes:
        others = [target for target in targets if target != state]
        graph_distances[state, others] = graph_distances[others, state] = 1
    for via in range(n):
        graph_distances = np.minimum(
            graph_distances, graph_distances[:, via, None] + graph_distances[via]
        )
    graph_distances[np.isinf(graph_distances)] = (
        graph_distances[np.isfinite(graph_distances)].max() + 1
    )
    weights = np.where(np.eye(n), 0, 1 / np.maximum(graph_distances, 1) ** 2)

    starts = np.random.default_rng(0).normal(size=(8, n, 2))
    layouts = n * (starts[..., 0] + 0.3j * starts[..., 1])
    layouts[0] = np.arange(n) + 0.01j * starts[0, :, 1]
    for _ in range(150):
        offsets = layouts[:, :, None] - layouts[:, None]
        targets_by_pair = layouts[:, None] + graph_distances * offsets / np.maximum(
            np.abs(offsets), 1e-9
        )
        layouts = (layouts + (weights * targets_by_pair).sum(axis=-1)) / (1 + weights.sum(axis=-1))
    stress = (
        weights * (np.abs(layouts[:, :, None] - layouts[:, None]) - graph_distances) ** 2
    ).sum(axis=(1, 2))
    points = layouts[stress.round(3).argmin()]
    points -= points.mean()
    # Rotate the principal axis to the horizontal.
    points *= np.exp(-0.5j * np.angle((points**2).sum()))
    return points if points[0].real <= points[-1].real else -points


def _fit_to_canvas(points: Points, canvas: complex) -> Points:
    """Scale `points` to the canvas, less a margin for the action nodes."""
    spans = np.array([np.ptp(points.real), np.ptp(points.imag)])
    available_size = np.array([canvas.real - 220, canvas.imag - 170])
    scales = available_size / np.maximum(spans, 1e-9)
    x_scale, y_scale = np.minimum(scales, 2 * scales.min())
    x, y = points.real - points.real.min(), points.imag - points.imag.min()
    return canvas / 2 + x_scale * (x - spans[0] / 2) + 1j * y_scale * (y - spans[1] / 2)


def _place_actions(
    order: list[int],
    action_nodes: tuple[ActionNode, ...],
    states: Points,
    sizes: Points,
    canvas: complex,
) -> tuple[float, Points]:
    """Position the action nodes by coordinate descent. Return the total cost and all centers."""
    centers = np.append(states, [states[action_node.state] for action_node in action_nodes])
    for sweep in range(3):
        total_cost = 0.0
        for rank, index in enumerate(order):
            placed = order[:rank] + (order[rank + 1 :] if sweep else [])
            cost, centers[len(states) + index] = _find_best_position(
                index, placed, action_nodes, centers, sizes, canvas
            )
            total_cost += cost
    return total_cost, centers


def _find_best_position(
    index: int,
    placed: list[int],
    action_nodes: tuple[ActionNode, ...],
    centers: Points,
    sizes: Points,
    canvas: complex,
) -> tuple[float, complex]:
    """Return the lowest cost and its position for one action node, given the `placed` ones."""
    n_states, action_node = len(centers) - len(action_nodes), action_nodes[index]
    candidates = (
        centers[action_node.state]
        + _CANDIDATE_OFFSETS
        + _CANDIDATE_OFFSETS.real / 100 * (sizes[action_node.state].real - 80) / 2
    )
    nodes = np.array([*range(n_states), *(n_states + other for other in placed)])
    links = [
        (n_states + i, end)
        for i in placed
        for end in {action_nodes[i].state, *action_nodes[i].targets}
    ]
    other_segments = centers[np.array(links, dtype=int).reshape(-1, 2)]

    widened = sizes[nodes] + (action_node.size.real - action_node.size.imag)
    gaps = compute_clearance(candidates, centers[nodes], widened) - action_node.size.imag / 2
    min_gaps = np.where(
        np.isin(nodes, action_node.targets), max(60, action_node.label_width + 25), 30
    )
    cost = (np.maximum(min_gaps - gaps, 0) ** 2).sum(axis=1) / 6 + 40 * np.maximum(8 - gaps, 0).sum(
        1
    )
    cost += 30 * _measure_overflow(candidates, action_node.size, canvas)
    crossed = compute_clearance(
        build_bezier(other_segments[:, 0], other_segments.mean(axis=1), other_segments[:, 1], 24),
        candidates,
        action_node.size,
    )
    cost += 4 * np.maximum(12 - crossed.min(axis=1), 0).sum(axis=0)
    for end in {action_node.state, *action_node.targets}:
        line = build_bezier(candidates, (candidates + centers[end]) / 2, centers[end], 16)
        obstacles = nodes[nodes != end]
        clearances = compute_clearance(line, centers[obstacles], sizes[obstacles]).min(axis=1)
        cost += 3 * np.maximum(12 - clearances, 0).sum(axis=1) + 0.25 * np.abs(
            candidates - centers[end]
        )
        cost += 40 * _segments_intersect(candidates[:, None], centers[end], *other_segments.T).sum(
            axis=1
        )
    return cost.min(), candidates[cost.argmin()]


def _measure_overflow(points: Points, size: complex, canvas: complex) -> NDArray[np.float64]:
    """Return how far a box of `size` at each point extends outside the canvas."""
    offsets, available_size = points - canvas / 2, (canvas - size) / 2 - (6 + 6j)
    x_overflow, y_overflow = (
        np.abs(offsets.real) - available_size.real,
        np.abs(offsets.imag) - available_size.imag,
    )
    return np.maximum(x_overflow, 0) + np.maximum(y_overflow, 0)


def _segments_intersect(a: Points, b: Points, c: Points, d: Points) -> NDArray[np.bool_]:
    """Return whether the segment from `a` to `b` crosses the segment from `c` to `d`."""

    def compute_orientation(start: Points, end: Points, point: Points) -> NDArray[np.floating]:
        return (np.conj(end - start) * (point - start)).imag

    return (compute_orientation(a, b, c) * compute_orientation(a, b, d) < -1) & (
        compute_orientation(c, d, a) * compute_orientation(c, d, b) < -1
    )
