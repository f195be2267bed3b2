"""Pictures of environments, values and policies.

`inputs` validates the model and the layers, `scenes` computes the geometry, and `backends` render
it to a frame, a figure or a string. Each backend is imported on first use.
"""

from gridworlds.drawing.animation import animate
from gridworlds.drawing.convergence import plot_convergence
from gridworlds.drawing.views import plot, set_overlay, to_latex, to_text

__all__ = ["animate", "plot", "plot_convergence", "set_overlay", "to_latex", "to_text"]
