"""The soft maximum (log-sum-exp) over each state's pairs."""

import math
from dataclasses import dataclass

import numpy as np

from agents.core.rounding import EPSILON, bound_sum_error
from agents.core.state_action_model import StateActionModel
from agents.core.threads import map_in_threads
from agents.core.types import Floats, Mask, Values
from agents.jit.arrays import StateRange, Unsigned, as_read_only, get_model_arrays, partition_states
from agents.jit.compiler import Kernel, KernelGroup

MIN_EXPONENT = -40.0
"""The exponential of a smaller number changes no digit of a sum that is at least 1."""


@dataclass(frozen=True, eq=False)
class Softmax:
    """The soft maximum of one Q value per pair. A state with no pair has the value 0.

    Attributes:
        is_terminal: The states that earn no entropy.
    """

    model: StateActionModel
    temperature: float
    is_terminal: Mask

    def compute_values(self, q: Floats) -> Values:
        """Return temperature × log Σ exp(q / temperature), for finite q."""
        model = self.model
        if _KERNELS.should_compile():
            values, offsets = np.zeros(model.n_states), get_model_arrays(model).state_offsets
            inputs = (
                offsets,
                as_read_only(q),
                self.temperature,
                as_read_only(self.is_terminal),
                values,
            )
            map_in_threads(_log_sum_exp.compiled, partition_states(model), *inputs)
            return values
        with _KERNELS.time_fallback():
            best, _, totals = self._compute_weights(q)
            entropy = self.temperature * np.log(np.maximum(totals, 1))
            return np.where(totals > 0, best + entropy * ~self.is_terminal, 0.0)

    def compute_policy(self, q: Floats) -> Floats:
        """Return probabilities proportional to exp(q / temperature)."""
        _, weights, totals = self._compute_weights(q)
        return weights / totals.take(self.model.state_indices)

    def bound_rounding_error(self, values: Values) -> Values:
        """Bound the rounding error of a result of `compute_values`."""
        counts = np.maximum(np.diff(self.model.state_offsets) * ~self.is_terminal, 1)
        entropy_error = self.temperature * bound_sum_error(counts) * np.log(counts)
        return entropy_error + 2 * EPSILON * np.abs(values)

    def _compute_weights(self, q: Floats) -> tuple[Values, Floats, Values]:
        """Return each state's maximum, the exponentials relative to it, and their sum."""
        best, states = self.model.max_over_actions(q), self.model.state_indices
        weights = np.exp((q - best.take(states)) / self.temperature)
        return best, weights, np.bincount(states, weights, len(best)).astype(float, copy=False)


@Kernel
def _log_sum_exp(
    offsets: Unsigned,
    q: Floats,
    temperature: float,
    is_terminal: Mask,
    out: Values,
    states: StateRange,
) -> None:
    for state in range(states[0], states[1]):
        best, total = -np.inf, 0.0
        for pair in range(offsets[state], offsets[state + 1]):
            best = max(best, q[pair])
        for pair in range(offsets[state], offsets[state + 1]):
            exponent = (q[pair] - best) / temperature
            if exponent > MIN_EXPONENT:
                total += math.exp(exponent) if exponent < 0 else 1.0
        if total > 1 and not is_terminal[state]:
            out[state] = best + temperature * math.log(total)
        elif total > 0:
            out[state] = best


_KERNELS = KernelGroup(_log_sum_exp)
