"""Validation, allocation and certification for backward induction."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agents.bounds.finite_horizon import certify_finite_horizon, choose_tie_tolerance
from agents.core.mdp import MDP, Model, as_mdp
from agents.core.solution import Solution
from agents.core.types import Values
from agents.core.validation import MAX_HORIZON, check_count, check_result_size, check_tol
from agents.jit.arrays import estimate_backup_seconds
from agents.jit.clock import get_time
from agents.planning.support.lifecycle import create_solution
from agents.planning.support.recorder import read_values
from agents.solvers.bellman import BellmanOperator, measure_cancellation
from gridworlds.table.plot_data import LazySteps, ValueData
from gridworlds.table.terminals import find_absorbing_states


@dataclass(frozen=True, eq=False, repr=False)
class FiniteHorizonSolution(Solution):
    """A `Solution` that is drawn without its (T, S, A) arrays `q` and `optimal_actions`."""

    _mdp: MDP = field(kw_only=True)
    _tie_tolerance: float = field(kw_only=True)

    def get_plot_data(self) -> ValueData:
        mdp = _keep_valued_absorbing_states(self._mdp, self.values[-1])

        def compute_step(tie_tolerance: float | None, step: int) -> NDArray:
            return _compute_backup(mdp, self.gamma, self.values[step + 1], tie_tolerance)[1]

        return ValueData(
            values=self.values,
            policy=self.policy,
            q=LazySteps(partial(compute_step, None)),
            optimal_actions=LazySteps(partial(compute_step, self._tie_tolerance)),
            states=self.state_names,
            observation_keys=self.labels.observation_keys,
            actions=self.action_names,
            method=self.method,
            gamma=self.gamma,
        )


class FiniteHorizonPlan:
    """The arrays `values` and `policy` that backward induction fills, and its Bellman operator."""

    def __init__(
        self,
        env: Model,
        horizon: int | None,
        gamma: float | None,
        tol: float,
        terminal_values: ArrayLike | None,
    ) -> None:
        self._start_time, mdp = get_time(), as_mdp(env)
        self._gamma, self._tol = mdp.resolve_gamma(gamma), check_tol(tol)
        if horizon is None and mdp.step_limit is None:
            raise ValueError("this model has no step limit, so backward_induction needs horizon=")
        horizon = mdp.step_limit if horizon is None else horizon
        self.horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
        final = np.zeros(mdp.n_states)
        if terminal_values is not None:
            final = read_values("terminal_values", terminal_values, mdp)
        self._mdp = mdp = _keep_valued_absorbing_states(mdp, final)
        check_result_size(
            f"a plan for a horizon of {self.horizon:,} steps over {mdp.n_states:,} states",
            self.horizon * (9 * len(mdp.state_action_model) + 24 * mdp.n_states),
            "use a shorter horizon, or solve with a discount",
        )
        self.tie_tolerance = choose_tie_tolerance(mdp, self.horizon, self._gamma, self._tol)
        can_cancel = (
            min(mdp.reward_range[0], final.min()) < 0 < max(mdp.reward_range[1], final.max())
        )
        self.bellman = BellmanOperator(mdp, self._gamma, self.tie_tolerance * can_cancel)
        self.bellman.expect_work(self.horizon * estimate_backup_seconds(mdp.state_action_model))
        self.values = np.empty((self.horizon + 1, mdp.n_states))
        self.values[-1] = self._terminal_values = final
        self.policy = np.empty((self.horizon, mdp.n_states), np.intp)

    def build_solution(self) -> Solution:
        mdp, gamma = self._mdp, self._gamma
        error_bound, failure = certify_finite_horizon(
            mdp, gamma, self._tol, self.values, self.policy
        )
        table_mdp = MDP(mdp.table)
        compute = partial(_compute_by_step, table_mdp, gamma, self.horizon, self._terminal_values)
        return create_solution(
            FiniteHorizonSolution,
            mdp,
            failure,
            values=self.values,
            policy=self.policy,
            error_bound=error_bound,
            converged=failure is None,
            iterations=self.horizon,
            seconds=get_time() - self._start_time,
            history=(),
            initial_values=None,
            method="backward_induction",
            finished_by="backward_induction",
            gamma=gamma,
            _q=partial(compute, None),
            _optimal_actions=partial(compute, self.tie_tolerance),
            _mdp=table_mdp,
            _tie_tolerance=self.tie_tolerance,
        )


def _keep_valued_absorbing_states(mdp: MDP, terminal_values: Values) -> MDP:
    """Return a model in which an absorbing state with a terminal value does not end the episode."""
    if not terminal_values.any():
        return mdp
    has_zero_value = mdp.is_terminal | (terminal_values == 0)
    return mdp.with_zero_value_states(find_absorbing_states(mdp.table) & has_zero_value)


def _compute_by_step(
    mdp: MDP, gamma: float, horizon: int, terminal_values: Values, tie_tolerance: float | None
) -> NDArray:
    """Return the (T, S, A) Q values or, given `tie_tolerance`, the mask of the optimal actions."""
    shape = (horizon, mdp.n_states, mdp.n_actions)
    check_result_size(
        "an array over steps, states and actions", 8 * int(np.prod(shape)), "read `policy`"
    )
    mdp, values = _keep_valued_absorbing_states(mdp, terminal_values), terminal_values
    result = np.empty(shape, float if tie_tolerance is None else bool)
    # The values are recomputed, because the caller may have modified the solution's array.
    for t in reversed(range(horizon)):
        values, result[t] = _compute_backup(mdp, gamma, values, tie_tolerance)
    return result


def _compute_backup(
    mdp: MDP, gamma: float, next_values: Values, tie_tolerance: float | None
) -> tuple[Values, NDArray]:
    """Return one step's values, and its (S, A) Q values or, given `tie_tolerance`, its ties."""
    model = mdp.state_action_model
    q = model.compute_q_values(next_values, gamma)
    values = model.max_over_actions(q)
    per_pair: NDArray
    if tie_tolerance is None:
        per_pair, fill_value = q, -np.inf
    else:
        atol = tie_tolerance * measure_cancellation(next_values)
        per_pair, fill_value = model.find_ties(q, atol, values, tie_tolerance), False
    result = mdp.expand_to_actions(per_pair, fill_value)
    result[~mdp.table.available] = fill_value
    return values, result
