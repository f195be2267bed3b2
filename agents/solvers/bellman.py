"""The operations that the textbook planners are written in, compiled where that saves time."""

import numpy as np

from agents.core.mdp import MDP
from agents.core.rounding import TIE_TOLERANCE, get_range
from agents.core.state_action_model import StateActionModel
from agents.core.threads import map_in_threads
from agents.core.types import Actions, Floats, PolicyArray, Values
from agents.jit.arrays import (
    ModelArrays,
    StateRange,
    as_read_only,
    compute_best_q_value,
    compute_q_value,
    get_model_arrays,
    partition_states,
)
from agents.jit.compiler import FASTMATH_NO_NAN, FASTMATH_REASSOCIATE, Kernel, KernelGroup
from agents.solvers.action_elimination import (
    ActionElimination,
    select_backup_kernel,
    set_policy_kernel,
)
from agents.solvers.policy_sweeps import policy_sweep_kernel, sweep_policy

_SWEEP_KERNELS = KernelGroup(set_policy_kernel, policy_sweep_kernel)


def measure_cancellation(values: Values) -> float:
    """Return how much of `values` can cancel in an expectation, up to 1."""
    low, high = get_range(values)
    return max(min(high, -low, 1.0), 0.0)


class QValues:
    """The Q value of each pair, evaluated lazily: their maximum needs only the pairs that compete.

    `np.asarray` evaluates all of them.
    """

    def __init__(self, model: StateActionModel, values: Values, gamma: float) -> None:
        self.model, self.values, self.gamma = model, values, gamma
        self._array: Floats | None = None

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Floats:
        if self._array is None:
            self._array = self._evaluate()
        return self._array.copy() if copy else self._array

    def _evaluate(self) -> Floats:
        model = self.model
        # The kernel would compute 0 × -inf as NaN, and is no faster on a dense model.
        if not self.gamma or model.expectation.dense is not None:
            return model.compute_q_values(self.values, self.gamma)
        if not _Q_KERNELS.should_compile():
            with _Q_KERNELS.time_fallback():
                return model.compute_q_values(self.values, self.gamma)
        q = np.empty(len(model))
        inputs = get_model_arrays(model), as_read_only(model.rewards), self.gamma, self.values, q
        map_in_threads(_compute_q_values.compiled, partition_states(model), *inputs)
        return q


class BellmanOperator:
    """The Bellman backups of one MDP.

    Args:
        mdp: The model.
        gamma: The discount.
        cancellation_rtol: Q values also tie within this × `measure_cancellation(values)`.
    """

    def __init__(self, mdp: MDP, gamma: float, cancellation_rtol: float = 0.0) -> None:
        self.mdp, self.model, self.gamma = mdp, mdp.state_action_model, gamma
        self._cancellation_rtol, self._n_actions = cancellation_rtol, mdp.n_actions
        self._kernels = KernelGroup(select_backup_kernel(self.model, gamma))
        self._elimination: ActionElimination | None = None

    def compute_q_values(self, values: Values) -> QValues:
        """Return q(s, a) = r(s, a) + gamma * sum over s' of p(s' | s, a) * v(s')."""
        return QValues(self.model, values, self.gamma)

    def max_over_actions(self, q: QValues | Floats) -> Values:
        """Return v(s) = max over a of q(s, a)."""
        if not isinstance(q, QValues):
            return self.model.max_over_actions(q)
        if (compiled := self._get_elimination()) and (
            best := compiled.back_up(q.values)
        ) is not None:
            return best
        with self._kernels.time_fallback():
            return self.model.max_over_actions(self.model.compute_q_values(q.values, q.gamma))

    def compute_greedy(self, q: QValues | Floats, preferred: Actions | None = None) -> Actions:
        """Return each state's `preferred` action if it ties for the best, else the lowest tied."""
        return self.compute_max_and_greedy(q, preferred)[1]

    def compute_max_and_greedy(
        self,
        q: QValues | Floats,
        preferred: Actions | None = None,
        rtol: float = TIE_TOLERANCE,
        out: tuple[Values, Actions] | None = None,
    ) -> tuple[Values, Actions]:
        """Return `max_over_actions(q)` and `compute_greedy(q, preferred)` from one backup."""
        mdp, model, atol = self.mdp, self.model, 0.0
        best, actions = out or (np.empty(model.n_states), np.empty(model.n_states, np.intp))
        if isinstance(q, QValues):
            atol = self._cancellation_rtol and self._cancellation_rtol * measure_cancellation(
                q.values
            )
            if compiled := self._get_elimination():
                first = (
                    np.full(len(best), -1)
                    if preferred is None
                    else np.asarray(preferred, np.intp, "C")
                )
                ties = self._n_actions, rtol, atol
                if compiled.back_up(q.values, (first, actions), ties, best) is not None:
                    return best, actions
        with self._kernels.time_fallback():
            q = model.compute_q_values(q.values, q.gamma) if isinstance(q, QValues) else q
            best[:] = model.max_over_actions(q)
            is_tied = model.find_ties(q, atol, best, rtol)
            pairs = (
                model.state_offsets[:-1] if preferred is None else mdp.get_policy_rows(preferred)
            )
            pairs = np.where(is_tied.take(pairs), pairs, model.find_first_pairs(is_tied))
            actions[:] = mdp.get_row_actions(pairs)
        return best, actions

    def sweep_policy(self, policy: PolicyArray, values: Values, sweep_count: int = 1) -> Values:
        """Return the values of following `policy` for `sweep_count` steps, and then `values`."""
        mdp, model, compiled = self.mdp, self.model, self._get_elimination()
        if (
            compiled
            and policy.ndim == 1
            and values.min() > -np.inf
            and _SWEEP_KERNELS.should_compile()
        ):
            compiled.set_policy(mdp.get_policy_rows(policy))
            return sweep_policy(model, compiled.rows, self.gamma, values.copy(), sweep_count)[0]
        with _SWEEP_KERNELS.time_fallback():
            chain = (
                mdp.build_policy_chain(policy).state_action_model
                if policy.ndim == 2
                else model.select(mdp.get_policy_rows(policy))
            )
            for _ in range(sweep_count):
                values = chain.compute_q_values(values, self.gamma)
        return values

    def sweep_in_place(self, values: Values) -> Values:
        """Return new values from a Gauss–Seidel sweep: each state sees the updates before it."""
        values, model = values.copy(), self.model
        _sweep_in_place(get_model_arrays(model), as_read_only(model.rewards), self.gamma, values)
        return values

    def expect_work(self, seconds: float) -> None:
        """Compile the backups now if about `seconds` of uncompiled backups remain to repay it."""
        self._kernels.should_compile(seconds)

    def _get_elimination(self) -> ActionElimination | None:
        if self._elimination is None and self._kernels.should_compile():
            self._elimination = ActionElimination(self.model, self.gamma)
        return self._elimination


@Kernel.with_options(fastmath=FASTMATH_NO_NAN)
def _compute_q_values(
    arrays: ModelArrays,
    rewards: Floats,
    gamma: float,
    values: Values,
    q: Floats,
    states: StateRange,
) -> None:
    for pair in range(arrays.state_offsets[states[0]], arrays.state_offsets[states[1]]):
        q[pair] = compute_q_value(arrays, rewards, gamma, values, pair)


@Kernel.with_options(fastmath=FASTMATH_REASSOCIATE)
def _sweep_in_place(arrays: ModelArrays, rewards: Floats, gamma: float, values: Values) -> None:
    for state in range(len(values)):
        values[state] = compute_best_q_value(arrays, rewards, gamma, values, state)


_Q_KERNELS = KernelGroup(_compute_q_values)
