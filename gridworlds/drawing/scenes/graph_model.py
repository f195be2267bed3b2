"""Collects the nodes and edges of a model's graph, and checks that they are few enough to draw."""

import math
from collections import defaultdict

import numpy as np

from gridworlds.drawing.inputs.number_format import format_signed, use_unicode_minus
from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.drawing.scenes.scene import Points
from gridworlds.table.layout import GraphLayout

MAX_STATES, MAX_PAIRS, MAX_EDGES = 20, 40, 100
LAYOUT_UNIT, MAX_CANVAS_WIDTH = 100, 1800
"""In canvas pixels: the unit of a layout that positions every node, and the widest canvas."""

type Outcomes = dict[int, dict[tuple[str, bool], float]]
"""An action's probabilities by next state, then by reward text and the `terminated` flag."""


def fits_graph(model: RenderModel) -> bool:
    """Return whether the model is small enough to be readable as a graph."""
    if not isinstance(model.layout, GraphLayout) or len(model.listed_states) > MAX_STATES:
        return False
    if len(_list_pairs(model)) > MAX_PAIRS or compute_canvas_size(model).real > MAX_CANVAS_WIDTH:
        return False
    return sum(map(len, collect_outcomes(model).values())) <= MAX_EDGES


def compute_canvas_size(model: RenderModel) -> complex:
    """Return `width + height * 1j`, which grows with the number of nodes."""
    if (points := get_declared_points(model)) is not None:
        return complex(points.real.max(), points.imag.max()) + 0.6 * LAYOUT_UNIT * (1 + 1j)
    nodes = len(model.listed_states) + len(_list_pairs(model))
    return (880 + 490j) * math.sqrt(np.clip(nodes / 15, 0.6, 3.5))


def _list_pairs(model: RenderModel) -> list[tuple[int, int]]:
    return [(state, action) for state, action in np.argwhere(model.available_actions).tolist()]


def get_declared_points(model: RenderModel) -> Points | None:
    """Return the canvas positions of states, copies and actions, if the layout declares all."""
    layout, pairs = model.layout, _list_pairs(model)
    assert isinstance(layout, GraphLayout)
    if not (layout.positions and pairs and all(pair in layout.choices for pair in pairs)):
        return None
    positions = [
        *layout.positions,
        *layout.copies.values(),
        *(layout.choices[pair] for pair in pairs),
    ]
    points = np.array([complex(x, -y) for x, y in positions])
    return LAYOUT_UNIT * (points - complex(points.real.min(), points.imag.min()) + 0.6 + 0.6j)


def collect_outcomes(model: RenderModel) -> dict[tuple[int, int], Outcomes]:
    outcomes: dict[tuple[int, int], Outcomes] = {}
    for state, action in _list_pairs(model):
        reward_distributions: dict[tuple[int, bool], dict[float, float]] = {}
        for probability, target, reward, terminated in model.table.build_row(state)[action]:
            if probability > 0:
                terminates = terminated and not model.terminal[target]
                probabilities = reward_distributions.setdefault(
                    (target, terminates), defaultdict(float)
                )
                probabilities[reward * model.rewards_known] += probability
        for (target, terminates), probabilities in reward_distributions.items():
            results = outcomes.setdefault((state, action), {}).setdefault(target, {})
            total = sum(probabilities.values())
            # More than two rewards do not fit on an edge, so show their mean.
            if len(probabilities) > 2:
                mean = math.fsum(reward * mass for reward, mass in probabilities.items()) / total
                results[
                    f"mean r = {use_unicode_minus(format_signed(round(mean, 12)))}", terminates
                ] = total
                continue
            for reward, mass in probabilities.items():
                key = f"r = {use_unicode_minus(format_signed(reward))}", terminates
                results[key] = results.get(key, 0) + mass
    return outcomes
