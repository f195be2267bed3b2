"""Gymnasium worlds that expose their model as `.P`, and pictures of them."""

from gridworlds.drawing import animate, plot, plot_convergence, set_overlay, to_latex, to_text
from gridworlds.env.observing import ObserveVariables
from gridworlds.env.registration import register_worlds
from gridworlds.tabulation.discretize import discretize
from gridworlds.tabulation.from_function import from_function
from gridworlds.tabulation.tabulate import tabulate

__all__ = [
    "ObserveVariables",
    "animate",
    "discretize",
    "from_function",
    "plot",
    "plot_convergence",
    "set_overlay",
    "tabulate",
    "to_latex",
    "to_text",
]

register_worlds()
