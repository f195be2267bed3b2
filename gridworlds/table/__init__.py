"""The `.P` format: `P[s][a]` lists `(probability, next_state, reward, terminated)`."""

from gridworlds.table.arrays import Table
from gridworlds.table.checks import SUM_TOLERANCE
from gridworlds.table.names import Index
from gridworlds.table.reader import read_env_table, read_table

__all__ = ["SUM_TOLERANCE", "Index", "Table", "read_env_table", "read_table"]
