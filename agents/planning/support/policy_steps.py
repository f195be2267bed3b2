"""The steps of policy iteration, made safe against ties and improper policies."""

import numpy as np

from agents.core.mdp import MDP
from agents.core.types import Actions, PolicyArray, Values
from agents.graph.reachability import route_to_assigned_states
from agents.solvers.bellman import BellmanOperator, QValues
from agents.solvers.policy_values import solve_policy_equations
from agents.solvers.problem import Problem
from gridworlds.table.policies import PolicyLike, read_policy

RANDOM_POLICY_MAX_GAMMA = 0.999
"""The uniform random policy is evaluated with a discount, because it need not terminate."""
TEXTBOOK_MAX_STATES = 500
"""Up to this size, modified policy iteration takes the lowest tied action, as textbooks do."""


def read_initial_policy(policy: PolicyLike, mdp: MDP) -> PolicyArray:
    given = read_policy(policy, mdp)
    if given.is_time_dependent:
        raise ValueError("initial_policy must not depend on the time step")
    return given.get_choices()


def choose_initial_policy(bellman: BellmanOperator, policy: PolicyLike | None) -> PolicyArray:
    """Return `policy`, or by default the actions with the best immediate reward.

    Ties are broken by the values of the uniform random policy. With the lowest tied action, a
    distant reward would propagate by only one state per iteration.
    """
    mdp, model = bellman.mdp, bellman.model
    if policy is not None:
        return read_initial_policy(policy, mdp)
    ties = model.find_ties(model.rewards)
    if np.count_nonzero(ties) == mdp.n_states:
        return mdp.get_row_actions(np.flatnonzero(ties))
    gamma = min(bellman.gamma, RANDOM_POLICY_MAX_GAMMA)
    uniform = model.mix_actions(1 / np.diff(model.state_offsets)[model.state_indices])
    q = model.compute_q_values(solve_policy_equations(uniform, gamma), gamma)
    ties &= model.find_ties(np.where(ties, q, -np.inf))
    pairs = model.find_first_pairs(ties)
    # Where those values are flat to machine precision, move toward the states where they are not.
    is_decided = model.find_states_with(~ties | model.is_terminating)
    routed = route_to_assigned_states(model, ties, np.where(is_decided, pairs, -1))
    return mdp.get_row_actions(np.maximum(routed, pairs))


def choose_preferred_actions(mdp: MDP) -> Actions | None:
    """On a large model, return a pseudorandom action for each state to prefer among tied ones.

    All actions tie in the states that no reward has propagated to. If all of those states took
    the lowest action, few would move toward the reward.
    """
    if mdp.n_states <= TEXTBOOK_MAX_STATES:
        return None
    offsets, fractions = (
        mdp.state_action_model.state_offsets,
        np.random.default_rng(0).random(mdp.n_states),
    )
    return mdp.get_row_actions(offsets[:-1] + (fractions * np.diff(offsets)).astype(np.intp))


def evaluate_policy(bellman: BellmanOperator, policy: PolicyArray) -> Values:
    """Solve the linear equations of `policy` for its values."""
    mdp = bellman.mdp
    if policy.ndim == 2:
        return solve_policy_equations(
            mdp.build_policy_chain(policy).build_model_with_reward_errors(), bellman.gamma
        )
    # At gamma=1, a reward that is 0 to within rounding must not make a cycle's value -inf.
    model = mdp.build_model_with_reward_errors() if bellman.gamma == 1 else mdp.state_action_model
    return solve_policy_equations(model.select(mdp.get_policy_rows(policy)), bellman.gamma)


def improve_policy(
    bellman: BellmanOperator, problem: Problem, policy: PolicyArray, q: QValues
) -> tuple[Actions, bool]:
    """Return a greedy policy, and whether `policy` is already greedy."""
    improved = bellman.compute_greedy(q, preferred=policy if policy.ndim == 1 else None)
    if problem.gamma < 1:
        return bellman.compute_greedy(q), np.array_equal(improved, policy)
    # Tied actions are kept, because switching between them could close a zero-reward cycle.
    if (is_infinite := np.isneginf(bellman.max_over_actions(q))).any():
        # Where all Q values are -inf, only the graph shows which actions can terminate.
        proper = bellman.mdp.get_row_actions(problem.reduction.proper_policy)
        improved = np.where(is_infinite, proper, improved)
    return improved, np.array_equal(improved, policy)
