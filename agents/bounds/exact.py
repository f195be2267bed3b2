"""The exact bound: candidate lower and upper bounds, verified pair by pair, at gamma=1.

Both functions take the model after `subtract_potential(candidate)`, whose rewards are the
advantages under the candidate.
"""

from agents.core.state_action_model import StateActionModel


def verify_lower_bound(shaped_chain: StateActionModel) -> bool:
    """Return whether a proper policy earns at least the candidate: no advantage is negative."""
    return bool((shaped_chain.rewards >= shaped_chain.reward_errors).all())


def verify_upper_bound(shaped_model: StateActionModel) -> bool:
    """Return whether no proper policy earns more than the candidate: no advantage is positive."""
    return bool((shaped_model.rewards <= -shaped_model.reward_errors).all())
