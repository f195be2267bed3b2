"""Every decision about which method a model gets. The constants are in `thresholds`."""

import math
from collections.abc import Iterator
from enum import Enum, auto

import numpy as np

from agents.core.state_action_model import StateActionModel, cache_per_dynamics
from agents.graph.shape import (
    estimate_reversible_fraction,
    estimate_terminating_fraction,
    measure_bfs_width,
    sample_indices,
)
from agents.linalg.linear_system import DENSE_MAX_STATES
from agents.solvers import thresholds
from agents.solvers.convergence import ConvergenceCriteria


class Strategy(Enum):
    ITERATIVE = auto()  # The methods below; then the exact solver if their result is unproven.
    STEP_COST = auto()  # A lower bound by step-cost perturbation, certified by the exact solver.
    EXACT = auto()  # The reduction for gamma=1, and the exact solver.


class Method(Enum):
    MODIFIED_POLICY_ITERATION = auto()  # With extrapolation and action elimination.
    WAVEFRONT = auto()  # Gauss–Seidel sweeps in BFS order from the best rewards.
    TOPOLOGICAL = auto()  # Gauss–Seidel sweeps per strongly connected component, with BiCGSTAB.
    POLICY_ITERATION = auto()  # With linear solves. It is the only method that needs no numba.


def choose_strategy(
    model: StateActionModel, needs_reduction: bool, has_residual_bound: bool
) -> Strategy:
    """Choose how to solve a model whose values do not follow from almost-sure reachability."""
    if has_residual_bound and not needs_reduction:
        return Strategy.ITERATIVE
    step_rewards = model.rewards[~model.is_terminating]
    if not needs_reduction and len(step_rewards) and step_rewards.min() > 0:
        return Strategy.ITERATIVE
    # Steps can be free, so near-optimal policies can have very long episodes.
    if model.n_states <= thresholds.EXACT_MAX_STATES:
        return Strategy.EXACT
    if not model.is_chain and is_grid_like(model) and (step_rewards >= 0).any():
        return Strategy.STEP_COST
    return Strategy.EXACT if needs_reduction else Strategy.ITERATIVE


def choose_methods(
    model: StateActionModel, criteria: ConvergenceCriteria, use_wavefront: bool | None
) -> Iterator[Method]:
    """Yield the methods to try, in order. Each one stops early if it converges too slowly."""
    if (
        criteria.gamma < 1
        and not criteria.bias
        and model.transitions.nnz >= thresholds.UNORDERED_MIN_TRANSITIONS
        and _suits_unordered_sweeps(model, criteria.gamma)
    ):
        yield Method.MODIFIED_POLICY_ITERATION
    if use_wavefront := is_grid_like(model) if use_wavefront is None else use_wavefront:
        yield Method.WAVEFRONT
    if is_grid_like(model):
        width, planar = estimate_width(model), thresholds.PLANAR_WIDTH_FACTOR * model.n_states**0.5
        if width < thresholds.NARROW_MAX_WIDTH or (
            use_wavefront and model.is_chain and width <= planar
        ):
            yield Method.POLICY_ITERATION
    yield Method.TOPOLOGICAL
    yield Method.POLICY_ITERATION


def choose_fallback_widths(model: StateActionModel, gamma: float) -> Iterator[int | None]:
    """Yield the `width` of each run of policy iteration that replaces an uncompiled method."""
    # Without a discount, values cross the whole of a directed flow, which takes many sweeps.
    if gamma == 1 and not is_grid_like(model):
        yield estimate_width(model)
    yield None


@cache_per_dynamics
def is_grid_like(model: StateActionModel) -> bool:
    """Return whether the model is large and sparse, and most of its edges have a reverse edge."""
    # Under one policy, only the slips have a reverse edge.
    min_fraction = thresholds.GRID_MIN_REVERSIBLE_FRACTION / (3 if model.is_chain else 1)
    return (
        _is_large(model)
        and model.max_action_count <= thresholds.GRID_MAX_ACTIONS
        and model.max_successor_count <= thresholds.GRID_MAX_SUCCESSORS
        and estimate_reversible_fraction(model) > min_fraction
    )


def suits_bfs_order(model: StateActionModel) -> bool:
    """Return whether the wavefront finds the shortest episodes quickly."""
    return model.max_successor_count == 1 or is_grid_like(model)


def _suits_unordered_sweeps(model: StateActionModel, gamma: float) -> bool:
    """Return whether values need not propagate from a few terminal or rewarded states."""
    if not model.can_terminate:
        return True
    pairs = sample_indices(len(model))
    if np.count_nonzero(model.rewards.take(pairs)) <= thresholds.DIFFUSE_MIN_FRACTION * len(pairs):
        return False
    if is_grid_like(model):
        return estimate_terminating_fraction(model) > thresholds.GRID_DIFFUSE_MIN_FRACTION
    is_myopic = gamma <= thresholds.EPISODIC_MAX_GAMMA and model.max_successor_count > 1
    return is_myopic or estimate_terminating_fraction(model) > thresholds.DIFFUSE_MIN_FRACTION


def get_max_stencil_count(model: StateActionModel, gamma: float) -> float:
    """Return the most stencils with which the wavefront is faster than the next method."""
    needs_order = not _suits_unordered_sweeps(model, gamma)
    return model.n_states / (1 if needs_order else thresholds.MIN_STATES_PER_STENCIL)


def estimate_width(model: StateActionModel) -> int:
    """Estimate the size of the largest BFS level, which determines the cost of a factorization."""
    n = model.n_states
    if model.max_successor_count >= thresholds.WIDE_MIN_SUCCESSORS or n <= DENSE_MAX_STATES:
        return n
    return measure_bfs_width(model) if _is_large(model) else math.isqrt(n)


def _is_large(model: StateActionModel) -> bool:
    return model.n_states * min(model.max_action_count, 3) >= thresholds.GRID_MIN_PAIRS
