"""Average reward (Puterman, chapters 8 and 9), by Denardo's three stages.

1. Find the optimal gain of staying forever in each end component.
2. Choose the component to stay in. That determines each state's gain.
3. Among the actions that lose no gain, choose those with the highest bias.

The last two are total-reward problems. `agents.solvers.average_reward` states the proof.
"""

from contextlib import suppress

import numpy as np

from agents.bounds.certification import is_within_tolerance
from agents.core.errors import ConvergenceError
from agents.core.mdp import MDP, Model, as_mdp
from agents.core.validation import check_tol
from agents.planning.support.average import AverageReward
from agents.solvers.average_reward.bias_optimality import maximize_bias
from agents.solvers.average_reward.gain import GAIN_TIE_TOLERANCE, Decomposition, Gain
from agents.solvers.average_reward.high_precision import (
    compute_gain_in_decimals,
    run_with_decimal_fallback,
)
from agents.solvers.average_reward.normalization import normalize_rewards
from agents.solvers.average_reward.odoni import find_unichain_gain
from gridworlds.table.policies import PolicyLike, read_policy

BIAS_ATTEMPTS = ((GAIN_TIE_TOLERANCE, 0.0), (1e-15, 0.0), (GAIN_TIE_TOLERANCE, 1e-9))
"""The tie tolerance and the step cost of each attempt at stage 3. A long path can accumulate the
first tolerance beyond `tol`, and rounding can make a zero cycle positive unless steps cost."""


def average_reward(
    env: Model, policy: PolicyLike | None = None, tol: float = 1e-8
) -> AverageReward:
    """Maximize the long-run reward per step, or compute it for a given policy.

    There is no discount and no step limit. An episode that has terminated earns 0 per step.

    Args:
        env: An env, a table or an `MDP`, with S states and A actions.
        policy: A stationary policy to evaluate. The default is to find the optimal one.
        tol: The maximum error of each gain, relative to max(1, |gain|).

    Returns:
        The gain, the bias and the policy, each with one row per state.

    Raises:
        ValueError: If the model or an argument is invalid.
        ConvergenceError: If the gain cannot be proven accurate to `tol`.

    Example:
        >>> import gymnasium as gym, agents, gridworlds
        >>> result = agents.average_reward(gym.make("RiverSwim-v0"))
        >>> print(result.gain[0].round(6), result(0))
        0.428622 1
    """
    model, tol = normalize_rewards(as_mdp(env)), check_tol(tol)
    mdp = model.mdp
    if policy is None:
        gain = find_unichain_gain(mdp, tol) or run_with_decimal_fallback(
            _optimize, compute_gain_in_decimals, mdp, tol
        )
        return AverageReward(model, gain, gain.policy, tol)
    given = read_policy(policy, mdp)
    if given.is_time_dependent:
        raise ValueError("average_reward needs a policy that does not depend on the time step")
    gain = run_with_decimal_fallback(
        _evaluate, compute_gain_in_decimals, mdp.build_policy_chain(given.get_choices()), tol
    )
    return AverageReward(model, gain, given.get_choices(), tol)


def _evaluate(chain: MDP, tol: float) -> Gain:
    return find_unichain_gain(chain, tol) or Decomposition(chain, tol / 2).compute_gain()


def _optimize(mdp: MDP, tol: float) -> Gain:
    decomposition = Decomposition(mdp, tol / 8)
    optimum = decomposition.compute_gain()
    for tie_tolerance, step_cost in BIAS_ATTEMPTS:
        # If rounding errors defeat stage 3, `optimum` still has the proven gain.
        with suppress(ConvergenceError, ValueError):
            policy = maximize_bias(decomposition, optimum, tie_tolerance, step_cost)
            if np.array_equal(policy, optimum.policy):
                break
            attained = _evaluate(mdp.build_policy_chain(policy), tol / 4)
            loss = np.abs(optimum.values - attained.values)
            if is_within_tolerance(loss, tol / 2, optimum.values).all():
                error_bound = optimum.error_bound + attained.error_bound + float(loss.max())
                return Gain(attained.values, error_bound, policy)
    return optimum
