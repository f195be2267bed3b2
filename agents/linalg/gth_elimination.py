"""Grassmann–Taksar–Heyman (GTH) elimination, for any number type.

It solves a Markov chain by eliminating states. Probabilities are only added, multiplied and
divided, so there is no cancellation, however long the episodes are. The arrays may hold NumPy
floats, `Fraction`s or `Decimal`s.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.core.types import Indices, Mask
from gridworlds.table.progress import track_progress

MAX_EDGES = 15_000_000
"""About 1.5 GB. A round on this many edges takes a second or two."""
MAX_TOTAL_EDGES = 5 * 10**9
"""Summed over all rounds: a few minutes."""

type Numbers = NDArray[Any]


class WorkLimitError(Exception):
    """The elimination would take too much time or memory, or would underflow."""


@dataclass
class WorkBudget:
    """A limit on arithmetic. `measure_cost` returns the cost of one operation per number."""

    remaining: float
    measure_cost: Callable[[Numbers], float] = len

    def charge(self, operands: Numbers) -> None:
        self.remaining -= self.measure_cost(operands)
        if self.remaining < 0:
            raise WorkLimitError


class Edges(NamedTuple):
    sources: Indices
    targets: Indices
    probabilities: Numbers

    def select(self, edges: Mask | Indices) -> Edges:
        return Edges(self.sources[edges], self.targets[edges], self.probabilities[edges])


def solve_by_elimination(
    edges: Edges, termination: Numbers, rewards: Numbers, budget: WorkBudget
) -> tuple[Numbers, int]:
    """Return the expected total of each column of `rewards`, and the number of roundings.

    A state's self-loop probability is what its other edges and its `termination` leave of 1.
    """
    totals, states = np.column_stack([termination, rewards]), np.arange(len(termination))
    min_exit = 0 if totals.dtype == object else np.sqrt(np.finfo(totals.dtype).tiny)
    values, substitutions, total_edges, rounding_count = np.zeros_like(rewards), [], 0, 0
    for _ in track_progress(range(len(states)), "elimination", total=0):
        edges = _merge_parallel_edges(edges, len(states))
        is_eliminated = _choose_independent_states(edges, len(states))
        is_outgoing, is_incoming = is_eliminated[edges.sources], is_eliminated[edges.targets]
        outgoing, incoming = edges.select(is_outgoing), edges.select(is_incoming)

        # Normalize each eliminated state by its probability of leaving.
        exits = totals[:, 0].copy()
        np.add.at(exits, outgoing.sources, outgoing.probabilities)
        total_edges += len(edges.sources)
        if not exits[is_eliminated].min() > min_exit or total_edges > MAX_TOTAL_EDGES:
            raise WorkLimitError
        budget.charge(np.concatenate([outgoing.probabilities, incoming.probabilities, exits[:1]]))
        outgoing.probabilities[:] /= exits[outgoing.sources]
        totals[is_eliminated] /= exits[is_eliminated, None]
        values[states[is_eliminated]] = totals[is_eliminated, 1:]
        substitutions.append(
            Edges(states[outgoing.sources], states[outgoing.targets], outgoing.probabilities)
        )

        # Substitute it into its predecessors.
        inherited = incoming.probabilities[:, None] * totals[incoming.targets]
        np.add.at(totals, incoming.sources, inherited)
        kept = edges.select(~(is_outgoing | is_incoming))
        fill = _compose_edges(incoming, outgoing, len(states), budget)
        sources, targets, probabilities = map(np.concatenate, zip(kept, fill, strict=True))
        new_index = np.cumsum(~is_eliminated) - 1
        edges = Edges(new_index[sources], new_index[targets], probabilities)
        rounding_count += 2 * len(outgoing.sources) + 4 * len(incoming.sources)
        rounding_count += 4 * int(is_eliminated.sum())
        states, totals = states[~is_eliminated], totals[~is_eliminated]
        if not len(states):
            break

    for sources, targets, probabilities in reversed(substitutions):
        budget.charge(values[targets].ravel())
        np.add.at(values, sources, probabilities[:, None] * values[targets])
    return values, rounding_count


def _merge_parallel_edges(edges: Edges, n_states: int) -> Edges:
    """Return the edges sorted by source, without self-loops, and with parallel edges summed."""
    edges = edges.select(edges.sources != edges.targets)
    keys = edges.sources.astype(np.intp) * n_states + edges.targets
    order = keys.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    first = order[starts]
    probabilities = np.add.reduceat(edges.probabilities[order], starts)
    return Edges(edges.sources[first], edges.targets[first], probabilities)


def _choose_independent_states(edges: Edges, n_states: int) -> Mask:
    """Return non-adjacent states, each with a lower Markowitz cost (fill-in) than its neighbors."""
    sources, targets, _ = edges
    fill = np.bincount(sources, minlength=n_states) * np.bincount(targets, minlength=n_states)
    rank = fill * n_states + np.random.default_rng(0).permutation(n_states)
    is_chosen = fill <= 2 * np.median(fill)
    is_chosen[np.where(rank[sources] > rank[targets], sources, targets)] = False
    return is_chosen


def _compose_edges(first: Edges, second: Edges, n_states: int, budget: WorkBudget) -> Edges:
    """Return one edge for each path of an edge of `first` followed by an edge of `second`."""
    degrees = np.bincount(second.sources, minlength=n_states)
    counts = degrees[first.targets]
    if counts.sum() > MAX_EDGES:
        raise WorkLimitError
    shifts = (degrees.cumsum() - degrees)[first.targets] - (counts.cumsum() - counts)
    tails = second.select(np.arange(counts.sum()) + shifts.repeat(counts))
    budget.charge(tails.probabilities)
    probabilities = first.probabilities.repeat(counts) * tails.probabilities
    return Edges(first.sources.repeat(counts), tails.targets, probabilities)
