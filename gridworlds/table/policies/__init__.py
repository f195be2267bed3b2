"""Read a policy in any of its forms, and validate it against a model."""

from gridworlds.table.policies.observations import get_observation_function, is_result
from gridworlds.table.policies.policy import Policy, PolicyLike, check_horizon_covered
from gridworlds.table.policies.reader import read_policy

__all__ = [
    "Policy",
    "PolicyLike",
    "check_horizon_covered",
    "get_observation_function",
    "is_result",
    "read_policy",
]
