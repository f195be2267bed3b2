"""Type aliases for third-party envs, their observations and their actions."""

from typing import Any

type Env = Any
"""An env or a wrapper. Those of other libraries have no base class in common with Gymnasium's."""
type Observation = Any
"""An element of any observation space. `TableEnv` observes an `int`."""
type Action = Any
"""An element of any action space."""
type Info = dict[str, Any]
type Step[ObservationType] = tuple[ObservationType, float, bool, bool, Info]
"""The return type of `step`."""
