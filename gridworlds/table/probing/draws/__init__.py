"""Exact enumeration of the random draws of a function, and per-thread isolation of generators.

`enumerate_draws` calls a function once for each sequence of draws:

- `context` holds the state of the calling thread, and records each branch point of a call.
- `values` represents continuous draws as intervals that comparisons split.
- `distributions`, `numpy_methods` and `python_methods` express each draw as branch points.
- `stand_ins` defines generators that use those methods, and `interception` redirects the global
  functions and all other reachable generators to them.
- `search` traverses the tree of branch points, and merges the retries of rejection loops.
"""

from gridworlds.table.probing.draws.context import DrawError
from gridworlds.table.probing.draws.enumeration import Enumeration, enumerate_draws, find_draw
from gridworlds.table.probing.draws.interception import intercept_draws, isolate_global_generators
from gridworlds.table.probing.draws.stand_ins import create_stand_in, is_random_source
from gridworlds.table.probing.draws.values import RandomValue, require_concrete

__all__ = [
    "DrawError",
    "Enumeration",
    "RandomValue",
    "create_stand_in",
    "enumerate_draws",
    "find_draw",
    "intercept_draws",
    "is_random_source",
    "isolate_global_generators",
    "require_concrete",
]
