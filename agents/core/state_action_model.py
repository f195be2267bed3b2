"""The state-action pair formulation of an MDP, on which all solvers work.

The model has one row for each available state-action pair, or "pair". Its cost is therefore
proportional to the number of pairs and transitions, however many actions the MDP defines.
A deterministic policy is an array that holds one pair index for each state.

The end of an episode has two forms. In the *terminating form*, it is probability that is missing
from `transitions`. In the *absorbing form*, it is a transition into a state of value 0 that is
never left. The absorbing form shares the table's arrays, but only suits iteration with a discount.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any

import numpy as np
from scipy import sparse

from agents.core.products import MatrixVectorProduct
from agents.core.rounding import MAX_REWARD, TIE_TOLERANCE, bound_sum_error
from agents.core.types import Floats, Indices, Mask, Values

MIN_PROBABILITY = 1e-200
"""Dividing a reward by a smaller probability could overflow."""
COLUMNWISE_MAX_ACTIONS = 16
"""Up to this many actions, NumPy computes row maxima much faster one column at a time."""
SELECTION_MIN_TRANSITIONS = 80_000
"""On a smaller model, reading all transitions takes less time than SciPy's selection of rows."""
CHUNK_SIZE = 32_768
"""The number of pairs whose temporary arrays fit in the CPU cache."""


def cache_per_dynamics[Result](
    compute: Callable[[StateActionModel], Result],
) -> Callable[[StateActionModel], Result]:
    """Cache the result of `compute` for all models that differ only in their rewards."""
    key = compute.__qualname__

    @wraps(compute)
    def get_cached(model: StateActionModel) -> Result:
        if key not in model.cache:
            model.cache[key] = result = compute(model)
            if isinstance(result, np.ndarray):
                result.setflags(write=False)
        return model.cache[key]

    return get_cached


@dataclass(frozen=True, eq=False)
class StateActionModel:
    """An MDP as arrays with one row per pair.

    Attributes:
        n_states: The number of states.
        state_indices: The state of each pair, in ascending order.
        transitions: Pairs × states: the probabilities of continuing in each state. Stores no zeros.
        termination_probabilities: The probability that the episode terminates instead.
        rewards: The expected reward of each pair.
        reward_errors: Bounds on the rounding errors of `rewards`; zero until a bound needs them.
        original_indices: The index of each pair in the model that this one was derived from.
        absorbing_states: In the absorbing form, the states of value 0; otherwise None.
        cache: The results of functions decorated with `cache_per_dynamics`.
    """

    n_states: int
    state_indices: Indices
    transitions: sparse.csr_array
    termination_probabilities: Floats
    rewards: Floats
    reward_errors: Floats
    original_indices: Indices
    absorbing_states: Mask | None = None
    cache: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_chain(cls, transitions: sparse.csr_array, termination: Floats) -> StateActionModel:
        """Build a Markov chain: a model with one pair per state, and zero rewards."""
        states, zeros = np.arange(len(termination)), np.zeros(len(termination))
        return cls(len(states), states, transitions, termination, zeros, zeros, states)

    def __len__(self) -> int:
        return len(self.state_indices)

    @property
    def is_chain(self) -> bool:
        """Whether the model has a single policy, given that every state has a pair."""
        return len(self) == self.n_states

    @property
    @cache_per_dynamics
    def state_offsets(self) -> Indices:
        """The pairs of state `s` are `state_offsets[s]:state_offsets[s + 1]`."""
        states, count = np.arange(self.n_states + 1), len(self) // max(self.n_states, 1)
        # All states usually have the same number of pairs, which is faster to check than to count.
        if 0 < len(self) == count * self.n_states and all(
            np.array_equal(self.state_indices[k::count], states[:-1]) for k in (0, count - 1)
        ):
            return states * count
        offsets = np.zeros(self.n_states + 1, np.intp)
        np.cumsum(np.bincount(self.state_indices, minlength=self.n_states), out=offsets[1:])
        return offsets

    @property
    @cache_per_dynamics
    def max_action_count(self) -> int:
        return int((self.state_offsets[1:] - self.state_offsets[:-1]).max(initial=0))

    @property
    @cache_per_dynamics
    def successor_counts(self) -> Indices:
        return self.transitions.indptr[1:] - self.transitions.indptr[:-1]

    @property
    @cache_per_dynamics
    def max_successor_count(self) -> int:
        return int(np.diff(self.transitions.indptr).max(initial=0))

    @property
    @cache_per_dynamics
    def is_terminating(self) -> Mask:
        """For each pair, whether it can end the episode."""
        if self.absorbing_states is None:
            return self.termination_probabilities > 0
        is_absorbed = self.expectation(self.absorbing_states.astype(float)) > 0
        return is_absorbed | (self.termination_probabilities > 0)

    @property
    @cache_per_dynamics
    def can_terminate(self) -> bool:
        """Whether some pair can end the episode, in either form."""
        return self.absorbing_states is not None or bool(self.is_terminating.any())

    @property
    @cache_per_dynamics
    def source_states(self) -> Indices:
        """The source state of each stored entry of `transitions`."""
        return np.repeat(self.state_indices.astype(np.int32), self.successor_counts)

    @property
    @cache_per_dynamics
    def predecessors(self) -> sparse.csc_array:
        """`transitions` by column: the pairs that can lead to each state."""
        return self.transitions.tocsc()

    @property
    @cache_per_dynamics
    def expectation(self) -> MatrixVectorProduct:
        """The operator `values -> transitions @ values`."""
        return MatrixVectorProduct(self.transitions)

    def compute_q_values(self, values: Values, gamma: float = 1.0) -> Floats:
        """Return the Bellman backup of each pair."""
        if values[values.argmin()] != -np.inf:
            q = self.expectation(gamma * values)
            q += self.rewards
            return q
        # 0 × -inf must be 0.
        is_infinite = np.isneginf(values)
        q = self.compute_q_values(np.where(is_infinite, 0.0, values), gamma)
        q[self.expectation(np.where(is_infinite, gamma, 0.0)) > 0] = -np.inf
        return q

    def sum_over_transitions(self, terms: Floats | Mask) -> Floats:
        """Return each pair's sum of probability × term, given one term per stored transition."""
        matrix = self.transitions
        arrays = matrix.data * terms, matrix.indices, matrix.indptr
        return sparse.csr_array(arrays, matrix.shape) @ np.ones(self.n_states)

    def find_states_with(self, pairs: Mask) -> Mask:
        """Return the states that have at least one of `pairs`."""
        states = np.zeros(self.n_states, dtype=bool)
        states[self.state_indices.compress(pairs)] = True
        return states

    def find_terminating(self, pairs: Indices) -> Mask:
        """Return `is_terminating[pairs]`. In a large absorbing form, only `pairs` are read."""
        if self.absorbing_states is None or self.transitions.nnz < SELECTION_MIN_TRANSITIONS:
            return self.is_terminating.take(pairs)
        return self.select(pairs).is_terminating

    def find_first_pairs(self, pairs: Mask) -> Indices:
        """Return each state's lowest pair among `pairs`, or -1 if it has none."""
        rows = pairs.nonzero()[0]
        first = np.full(self.n_states, len(self))
        np.minimum.at(first, self.state_indices.take(rows), rows)
        first[first == len(self)] = -1
        return first

    def find_best_pairs(self, scores: Floats, states: Indices | None = None) -> Indices:
        """Return the lowest pair with the highest score for each of `states`, by default all."""
        if states is None:
            best = self.max_over_actions(scores)
            return self.find_first_pairs(scores == best.take(self.state_indices))
        first = self.state_offsets[states]
        counts = self.state_offsets[states + 1] - first
        starts = counts.cumsum() - counts
        rows = np.arange(counts.sum()) + (first - starts).repeat(counts)
        is_best = scores[rows] == np.maximum.reduceat(scores[rows], starts).repeat(counts)
        return np.minimum.reduceat(np.where(is_best, rows, len(self)), starts)

    def max_over_actions(self, scores: Floats) -> Values:
        """Return each state's highest score, or -inf if it has no pair."""
        if 0 < len(self) == self.n_states * self.max_action_count:
            return max_over_actions(scores.reshape(self.n_states, -1))
        offsets = self.state_offsets
        if len(self) > COLUMNWISE_MAX_ACTIONS * self.n_states and offsets[-2] < len(self):
            has_pairs = offsets[:-1] < offsets[1:]
            return np.where(has_pairs, np.maximum.reduceat(scores, offsets[:-1]), -np.inf)
        best = np.full(self.n_states, -np.inf, np.result_type(scores, float))
        np.maximum.at(best, self.state_indices, scores)
        return best

    def find_ties(
        self,
        q: Floats,
        atol: Values | float = 0.0,
        best: Values | None = None,
        rtol: float = TIE_TOLERANCE,
    ) -> Mask:
        """Return the pairs within `atol + rtol * (|best| + |reward|)` of their state's `best`."""
        best = self.max_over_actions(q) if best is None else best
        threshold = best - (rtol * np.abs(best) + atol)
        ties = np.empty(len(self), bool)
        for start in range(0, len(self), CHUNK_SIZE):
            chunk = slice(start, start + CHUNK_SIZE)
            upper = np.abs(self.rewards[chunk])
            upper *= rtol
            upper += q[chunk]
            np.greater_equal(upper, threshold.take(self.state_indices[chunk]), out=ties[chunk])
        return ties

    def with_rewards(self, rewards: Floats, errors: Floats | None = None) -> StateActionModel:
        """Return a model with the same dynamics and cache, and new `rewards`."""
        model = object.__new__(StateActionModel)  # Ten times faster than `replace`.
        errors = self.reward_errors if errors is None else errors
        vars(model).update(vars(self), rewards=rewards, reward_errors=errors)
        return model

    def reset_indices(self) -> StateActionModel:
        """Make the `original_indices` of models derived from the result refer to this model."""
        return replace(self, original_indices=np.arange(len(self)))

    def select(self, pairs: Mask | Indices) -> StateActionModel:
        """Return the model that has only `pairs`."""
        if pairs.dtype == bool:
            if pairs.all():
                return self
            pairs = np.flatnonzero(pairs)
        return StateActionModel(
            self.n_states,
            self.state_indices.take(pairs),
            self.transitions[pairs],
            self.termination_probabilities.take(pairs),
            self.rewards.take(pairs),
            self.reward_errors.take(pairs),
            self.original_indices.take(pairs),
            self.absorbing_states,
        )

    def to_terminating_form(self) -> StateActionModel:
        """Return the model in which transitions into `absorbing_states` terminate instead."""
        if self.absorbing_states is None:
            return self
        if "terminating form" not in self.cache:
            is_absorbed = self.absorbing_states.take(self.transitions.indices)
            self.cache["terminating form"] = self.terminate_transitions(is_absorbed)
        model = self.cache["terminating form"].with_rewards(self.rewards, self.reward_errors)
        return replace(model, original_indices=self.original_indices)

    def terminate_transitions(self, entries: Mask) -> StateActionModel:
        """Return the terminating form in which these stored `entries` terminate."""
        matrix, removed = self.transitions, entries.nonzero()[0]
        pairs = matrix.indptr.searchsorted(removed.astype(matrix.indptr.dtype), "right") - 1
        terminations = self.termination_probabilities.copy()
        np.add.at(terminations, pairs, matrix.data.take(removed))
        terminations.setflags(write=False)
        return replace(
            self,
            transitions=_remove_entries(matrix, removed),
            termination_probabilities=terminations,
            absorbing_states=None,
            cache={},
        )

    def mix_actions(self, probabilities: Floats) -> StateActionModel:
        """Return the Markov chain of the policy that takes each pair with these probabilities."""
        arrays = probabilities, np.arange(len(self), dtype=np.int32), self.state_offsets
        weights = sparse.csr_array(arrays, (self.n_states, len(self)))
        transitions = weights @ self.transitions
        chain = StateActionModel.from_chain(transitions, weights @ self.termination_probabilities)
        return chain.with_rewards(weights @ self.rewards)

    def add_stop_actions(self, states: Mask, rewards: Values | None = None) -> StateActionModel:
        """Append a pair that terminates to each of `states`. Its original index is `-1 - state`."""
        indices = np.flatnonzero(states)
        if len(indices) == 0:
            return self
        rows, matrix = self.state_offsets[indices + 1], self.transitions
        indptr = np.insert(matrix.indptr, rows, matrix.indptr[rows])
        shape = (len(self) + len(indices), self.n_states)
        return StateActionModel(
            self.n_states,
            np.insert(self.state_indices, rows, indices),
            sparse.csr_array((matrix.data, matrix.indices, indptr), shape),
            np.insert(self.termination_probabilities, rows, 1.0),
            np.insert(self.rewards, rows, 0.0 if rewards is None else rewards[indices]),
            np.insert(self.reward_errors, rows, 0.0),
            np.insert(self.original_indices, rows, -1 - indices),
        )

    def discount_to_termination(self, gamma: float) -> StateActionModel:
        """Replace the discount `gamma` by a termination probability of `1 - gamma` per step."""
        if gamma == 1:
            return self
        return replace(
            self,
            transitions=gamma * self.transitions,
            termination_probabilities=gamma * self.termination_probabilities + (1 - gamma),
            cache={},
        )

    def eliminate_self_loops(self) -> StateActionModel:
        """Return a model with the same undiscounted values and no self-loops.

        Each pair is rescaled as if it were repeated until it leaves its state. A pair with no
        transition and no termination probability loops forever.
        """
        loops = (self.transitions.indices == self.source_states).nonzero()[0]
        if not len(loops):
            return self
        exits = _remove_entries(self.transitions, loops)
        # Summing the exits avoids the cancellation in 1 - P(self-loop).
        exit_probability = exits @ np.ones(self.n_states) + self.termination_probabilities
        repeats = 1 / np.where(exit_probability > 0, exit_probability.clip(MIN_PROBABILITY), 1)
        underflows = (exit_probability > 0) & (exit_probability < MIN_PROBABILITY)
        return replace(
            self,
            transitions=scale_rows(exits, repeats),
            termination_probabilities=self.termination_probabilities * repeats,
            rewards=self.rewards * repeats,
            reward_errors=np.where(underflows, MAX_REWARD, self.reward_errors * repeats),
            cache={},
        )

    def relabel_states(self, labels: Indices) -> StateActionModel:
        """Return the quotient model with one state per label in `range(labels.max() + 1)`."""
        if np.array_equal(labels, np.arange(self.n_states)):
            return self
        n_states, matrix = int(labels.max(initial=-1)) + 1, self.transitions
        arrays = matrix.data, labels.astype(np.int32).take(matrix.indices), matrix.indptr
        states = labels.take(self.state_indices)
        transitions = sparse.csr_array(arrays, (len(self), n_states))
        model = replace(
            self, n_states=n_states, state_indices=states, transitions=transitions, cache={}
        )
        if (states[1:] >= states[:-1]).all():
            return model
        return model.select(np.argsort(states, kind="stable"))

    def merge_states(self, labels: Indices) -> StateActionModel:
        """Return the quotient model by `labels`, without self-loops."""
        return self.relabel_states(labels).eliminate_self_loops()

    def subtract_potential(self, potential: Values, gamma: float = 1.0) -> StateActionModel:
        """Return the model whose values are this model's minus `potential` (reward shaping).

        Its rewards are the advantages under `potential`. They are computed from differences
        between successive states, so their rounding error is proportional to those differences.
        Solving the result is one step of iterative refinement.
        """
        differences = potential.take(self.transitions.indices)
        differences -= potential.take(self.source_states)
        termination = gamma * self.termination_probabilities + (1 - gamma)
        terminal_loss = termination * potential.take(self.state_indices)
        magnitude = self.sum_over_transitions(np.abs(differences))
        magnitude += np.abs(terminal_loss) + np.abs(self.rewards)
        return self.with_rewards(
            self.rewards + gamma * self.sum_over_transitions(differences) - terminal_loss,
            self.reward_errors + 2 * bound_sum_error(self.successor_counts) * magnitude,
        )


def max_over_actions(q: Floats) -> Values:
    """Return `q.max(axis=1)`, faster than NumPy does for few actions."""
    if not 1 < q.shape[1] <= COLUMNWISE_MAX_ACTIONS:
        return q.max(axis=1)
    best = np.maximum(q[:, 0], q[:, 1])
    for action in range(2, q.shape[1]):
        np.maximum(best, q[:, action], out=best)
    return best


def _remove_entries(matrix: sparse.csr_array, entries: Indices) -> sparse.csr_array:
    """Return a read-only copy of `matrix` without the stored `entries`, and without zeros."""
    result = copy(matrix)  # The constructor's validation would cost more than a small copy.
    arrays = matrix.data.copy(), matrix.indices.copy(), matrix.indptr.copy()
    result.data, result.indices, result.indptr = arrays
    result.data[entries] = 0
    result.eliminate_zeros()
    for array in (result.data, result.indices, result.indptr):
        array.setflags(write=False)
    return result


def scale_rows(matrix: sparse.csr_array, factors: Floats) -> sparse.csr_array:
    """Return `diag(factors) @ matrix`."""
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
