"""The Env class, the VectorEnv class and their Gymnasium registrations."""

from gridworlds.env.table_env import TableEnv

__all__ = ["TableEnv"]
