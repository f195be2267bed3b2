"""Two small MDPs about a student, in which each state offers its own actions."""

from dataclasses import replace

from gridworlds.table.layout import GraphLayout
from gridworlds.table.outcomes import build_world_from_function
from gridworlds.table.world import World

ACTIONS = ("facebook", "quit", "study", "sleep", "pub")

type Transitions = dict[str, dict[str, tuple[float, dict[str, float]]]]
"""state: {action: (reward, {next state: probability})}"""

DILEMMA: Transitions = {
    "leisure": {
        "facebook": (-1, {"leisure": 0.9, "class1": 0.1}),
        "quit": (-1, {"leisure": 0.1, "class1": 0.9}),
    },
    "class1": {
        "study": (4, {"class2": 0.6, "leisure": 0.4}),
        "facebook": (4, {"class2": 0.4, "leisure": 0.6}),
    },
    "class2": {
        "study": (6, {"class3": 0.5, "end": 0.5}),
        "sleep": (6, {"class3": 0.5, "end": 0.5}),
    },
    "class3": {
        "study": (10, {"end": 0.6, "class1": 0.08, "class2": 0.16, "class3": 0.16}),
        "pub": (10, {"end": 0.4, "class1": 0.12, "class2": 0.24, "class3": 0.24}),
    },
    "end": {},
}
DILEMMA_LAYOUT = GraphLayout(
    ((2.1, 2), (4.4, 5), (4.4, 0), (7.9, 3.2), (6.6, 1.35)),
    {(0, 0): (2, 3.7), (0, 1): (3, 3), (1, 0): (0.8, 5), (1, 2): (3.9, 1.9)}
    | {(2, 2): (5.3, 2.05), (2, 3): (8, 0.9), (3, 2): (5, 3.2), (3, 4): (9.6, 3.2)},
    {(3, 4): (6.8, 4.05)},
)
SILVER: Transitions = {
    "facebook": {"facebook": (-1, {"facebook": 1}), "quit": (0, {"class1": 1})},
    "class1": {"facebook": (-1, {"facebook": 1}), "study": (-2, {"class2": 1})},
    "class2": {"study": (-2, {"class3": 1}), "sleep": (0, {"end": 1})},
    "class3": {
        "study": (10, {"end": 1}),
        "pub": (1, {"class1": 0.2, "class2": 0.4, "class3": 0.4}),
    },
    "end": {},
}


def dilemma() -> World:
    """The graduate student's dilemma, from aima-python's `mdp_apps` notebook.

    The reward belongs to the state being left.
    """
    return _build_world(DILEMMA, DILEMMA_LAYOUT, gamma=0.95)


def silver() -> World:
    """The student MDP of David Silver's UCL course, lecture 2."""
    return _build_world(SILVER, GraphLayout(), gamma=1.0)


def _build_world(transitions: Transitions, layout: GraphLayout, gamma: float) -> World:
    def list_outcomes(state: str, action: str) -> list[tuple[float, str, float, bool]]:
        reward, probabilities = transitions[state].get(action, (0, {}))
        return [
            (probability, target, reward, False) for target, probability in probabilities.items()
        ]

    world = build_world_from_function(
        list_outcomes, start="class1", actions=ACTIONS, gamma=gamma, states=transitions
    )
    return replace(world, layout=layout)
