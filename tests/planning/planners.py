from functools import partial

import pytest

import agents

PLANNERS = {
    "solve": agents.solve,
    "value_iteration": agents.value_iteration,
    "in_place": partial(agents.value_iteration, in_place=True),
    "prioritized_sweeping": agents.prioritized_sweeping,
    "q_value_iteration": agents.q_value_iteration,
    "policy_iteration": agents.policy_iteration,
    "modified_policy_iteration": agents.modified_policy_iteration,
}

UNASSISTED = {
    name: planner if planner is agents.solve else partial(planner, finish=False)
    for name, planner in PLANNERS.items()
}
"""These raise if their own algorithm does not converge, where `solve` would hide the fault."""

every_unassisted_planner = pytest.mark.parametrize("planner", UNASSISTED.values(), ids=UNASSISTED)
every_planner = pytest.mark.parametrize("planner", PLANNERS.values(), ids=PLANNERS)
