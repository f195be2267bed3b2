"""A Markov chain's expected discounted visits x = start + γPᵀx, with an error bound for each.

The equation balances each state's inflow and outflow. The error of x is the visit count that the
residual flow would cause as a start distribution.

Over a long episode, the flows are much larger than the residual, so they are summed exactly.
Rounding a flow is equivalent to rounding its probability. By the Markov chain tree theorem, that
changes the visits by at most twice the same relative error per state.
"""

import math

import numpy as np
from scipy import sparse

from agents.core.mdp import MDP
from agents.core.rounding import EPSILON, RESOLUTION, bound_sum_error
from agents.core.state_action_model import StateActionModel
from agents.core.types import Floats
from agents.solvers.approximation import approximate_values
from agents.solvers.convergence import ConvergenceCriteria
from gridworlds.table.reachability import build_state_graph

MAX_REFINEMENTS = 20
"""Each step of iterative refinement gains 16 digits, minus the digits of the episode length."""
LENGTH_PRECISION = 1e-12
"""With a scale of 0.4 / this, episode lengths get an absolute residual below half a step."""
MAX_PERTURBATION = 1e-9
"""If rounded probabilities could cause a larger relative error, they count as residual instead."""
UNIFORM_MARGINS = (0.0, 1e-9, 1e-6)
"""Tried in order: an iterative solve is accurate only relative to the largest value."""


def compute_visits(chain: MDP, gamma: float, start: Floats, tol: float) -> tuple[Floats, Floats]:
    """Return the visits of a discounted or proper chain, and their error bounds, which may be inf.

    The refinement stops once the bounds are below `tol`.
    """
    balance, relative_error = (
        _FlowBalance(chain, gamma),
        float(bound_sum_error(chain.max_outcome_count)),
    )
    perturbation = 4 * chain.n_states * relative_error
    visits = magnitude = sum_error = np.zeros(chain.n_states)
    residual, norm = start, math.inf
    error: Floats | float
    for _ in range(MAX_REFINEMENTS):
        correction = balance.estimate_visits(residual)
        residual, new_error = balance.compute_residual(correction, residual)
        visits, magnitude = visits + correction, magnitude + np.abs(correction)
        sum_error = sum_error + new_error
        # Rounding errors that are not attributed to the probabilities count as residual.
        perturbed = np.clip(2 * visits, 0, magnitude) * (perturbation <= MAX_PERTURBATION)
        residual_error = sum_error + relative_error * balance.compute_total_flow(
            magnitude - perturbed
        )
        error = (np.abs(residual) + residual_error).sum() / (1 - gamma) if gamma < 1 else math.inf
        norm, previous_norm = np.abs(residual).sum(), norm
        if error <= tol / 2 or not residual_error.sum() < norm < 0.9 * previous_norm:
            break
    if not error <= tol / 2:
        error = balance.bound_visits(np.abs(residual) + residual_error, 2 * relative_error)
    error = error + perturbation * perturbed + MAX_REFINEMENTS * EPSILON * magnitude
    return np.maximum(visits, 0), error


def compute_episodic_visits(chain: MDP, start: Floats) -> tuple[Floats, float, float]:
    """Return a proper chain's undiscounted visits, their total error, and the total residual.

    This needs no refinement: a state's residual causes an error of its episode length × itself.
    """
    transitions, relative_error = (
        build_state_graph(chain.table),
        2 * bound_sum_error(chain.max_outcome_count),
    )
    reverse = _reverse_chain(transitions)
    visits = np.maximum(_estimate_visits(reverse, 1.0, start), 0)
    forward = StateActionModel.from_chain(transitions, chain.termination_probabilities.ravel())
    terminations = visits * forward.termination_probabilities
    criteria = ConvergenceCriteria(
        1.0, 0.4 / LENGTH_PRECISION, LENGTH_PRECISION, small_value_precision=1.0
    )
    timed, sources = (
        forward.with_rewards(np.ones(chain.n_states)),
        terminations >= terminations.max() / 2,
    )
    lengths = _zero_nonfinite(approximate_values(timed, criteria, sources=sources))
    # If each step reduces `lengths` by at least 1/2, the true lengths are at most 2 × `lengths`.
    if not (
        lengths.min() > 0 and (lengths * (1 - relative_error) - transitions @ lengths).min() >= 0.5
    ):
        return visits, math.inf, math.inf
    residual = np.abs(start + reverse.transitions @ visits - visits) + relative_error * visits
    return visits, float(2 * residual @ lengths), float(residual.sum())


def _reverse_chain(transitions: sparse.csr_array) -> StateActionModel:
    """Return the transposed chain. Its values, with the start as rewards, are the visits."""
    transposed = transitions.T.tocsr()
    return StateActionModel.from_chain(transposed, 1 - transposed @ np.ones(transitions.shape[0]))


def _estimate_visits(reverse: StateActionModel, gamma: float, start: Floats) -> Floats:
    """Return the visits for a `start` of size about 1, with no error bound."""
    criteria = ConvergenceCriteria(gamma, 1.0, small_value_precision=1.0)
    return _zero_nonfinite(approximate_values(reverse.with_rewards(start), criteria))


def _zero_nonfinite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)


class _FlowBalance:
    """The flow balance equations of a chain, without its self-loops."""

    def __init__(self, chain: MDP, gamma: float) -> None:
        matrix, self.n_states, self.gamma = build_state_graph(chain.table), chain.n_states, gamma
        sources = np.repeat(np.arange(chain.n_states), np.diff(matrix.indptr))
        is_exit = matrix.indices != sources
        self.sources, self.targets = sources[is_exit], matrix.indices[is_exit]
        self.probabilities = gamma * matrix.data[is_exit]
        self.termination = gamma * chain.termination_probabilities.ravel() + (1 - gamma)
        degrees = np.add(*self._sum_flows(np.ones(len(self.probabilities))))
        self.relative_errors, self.reverse = (
            bound_sum_error(degrees.astype(int)),
            _reverse_chain(matrix),
        )

    def estimate_visits(self, start: Floats) -> Floats:
        """Return the visits for a `start` of any size and sign, with no error bound."""
        norm = float(np.abs(start).max()) or 1.0
        return _estimate_visits(self.reverse, self.gamma, start / norm) * norm

    def compute_total_flow(self, visits: Floats) -> Floats:
        """Return each state's inflow plus its outflow."""
        return sum(
            self._sum_flows(visits[self.sources] * self.probabilities), visits * self.termination
        )

    def compute_residual(self, visits: Floats, start: Floats) -> tuple[Floats, Floats]:
        """Return start + inflow - outflow, and the error bound of that summation."""
        terms = visits[self.sources] * self.probabilities, start, visits * self.termination
        # Multiples of this quantum are summed exactly, and the remainder of each term is tiny.
        largest = self.compute_total_flow(np.abs(visits)).max() + np.abs(start).max()
        quantum = math.ldexp(1, max(math.frexp(largest)[1] - 51, -1000))
        high = [np.rint(term / quantum) * quantum for term in terms]
        low = [term - part for term, part in zip(terms, high, strict=True)]
        residual = np.subtract(*self._sum_flows(high[0])) + high[1] - high[2]
        residual += np.subtract(*self._sum_flows(low[0])) + low[1] - low[2]
        magnitude = sum(self._sum_flows(np.abs(low[0])), np.abs(low[1]) + np.abs(low[2]))
        return residual, self.relative_errors * magnitude + EPSILON * np.abs(residual)

    def bound_visits(self, start: Floats, relative_error: float) -> Floats:
        """Return an upper bound on the visits: counts whose outflow is at least their inflow."""
        estimate = np.abs(self.estimate_visits(start))
        margin = (4 * relative_error + RESOLUTION) * self.compute_total_flow(estimate)
        margin += RESOLUTION * estimate
        for uniform in UNIFORM_MARGINS:
            inflated = 2 * start + margin + uniform * (start.max() + margin.max())
            upper = np.abs(self.estimate_visits(inflated))
            residual, error = self.compute_residual(upper, start)
            if (residual + error + relative_error * self.compute_total_flow(upper) <= 0).all():
                return upper
        return np.full(self.n_states, np.inf)

    def _sum_flows(self, flows: Floats) -> tuple[Floats, Floats]:
        """Return the total flow into each state, and out of it."""
        inflow, outflow = (
            np.bincount(ends, flows, self.n_states) for ends in (self.targets, self.sources)
        )
        return inflow.astype(float, copy=False), outflow.astype(float, copy=False)
