"""Policy improvement (Sutton and Barto, section 4.2): act greedily on the values."""

from numpy.typing import ArrayLike

from agents.core.mdp import Model, as_mdp
from agents.core.types import Actions
from agents.planning.support.recorder import read_values
from agents.solvers.undiscounted.greedy import find_value_attaining_policy


def policy_improvement(env: Model, values: ArrayLike, gamma: float | None = None) -> Actions:
    """Compute the greedy policy for `values`.

    A tie goes to the lowest action, unless that would not attain the value. That happens only at
    gamma=1, where waiting forever can tie with moving to the goal.

    Args:
        env: An env, a table or an `MDP`, with S states and A actions.
        values: The value of each state, of shape (S,). A pandas Series is matched by label.
        gamma: The discount, from 0 to 1. The default is the env's own `gamma`; else 0.99 for an
            env, and 1 for a table or arrays.

    Returns:
        The index of each state's action, of shape (S,).

    Raises:
        ValueError: If the model or an argument is invalid.

    Example:
        >>> import gymnasium as gym, agents
        >>> env = gym.make("FrozenLake-v1")
        >>> agents.policy_improvement(env, agents.solve(env).values)[:4]
        array([0, 3, 3, 3])
    """
    mdp = as_mdp(env)
    gamma, model, values = (
        mdp.resolve_gamma(gamma),
        mdp.state_action_model,
        read_values("values", values, mdp),
    )
    q = model.compute_q_values(values, gamma)
    policy = model.find_first_pairs(model.find_ties(q))
    if gamma == 1:
        policy = find_value_attaining_policy(
            mdp.build_model_with_reward_errors(), policy, values, q
        )
    return mdp.get_row_actions(policy)
