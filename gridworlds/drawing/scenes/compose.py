"""Selects the kind of scene for a model, and its default size."""

import math

from gridworlds.drawing.inputs.boards import build_grid_board, build_panel_boards
from gridworlds.drawing.inputs.layers import Layers
from gridworlds.drawing.inputs.panels import Panels, read_panels
from gridworlds.drawing.inputs.render_model import RenderModel
from gridworlds.drawing.inputs.style import DEFAULT_STYLE, Style
from gridworlds.drawing.scenes.chart import ChartScene
from gridworlds.drawing.scenes.graph import GraphScene
from gridworlds.drawing.scenes.graph_model import compute_canvas_size, fits_graph
from gridworlds.drawing.scenes.grid import GridScene
from gridworlds.drawing.scenes.heatmaps import HeatmapScene
from gridworlds.drawing.scenes.scene import Scene
from gridworlds.drawing.scenes.small_multiples import SmallMultiplesScene
from gridworlds.table.layout import GridLayout

MAX_GRID_ASPECT_RATIO = 64
"""A grid with a larger aspect ratio is drawn as a chart."""


def compose_scene(
    model: RenderModel, layers: Layers, width: float, height: float, is_frame: bool = False
) -> Scene:
    """Build the scene for `width` × `height` pixels. `is_frame` reserves a status line."""
    arguments = width, height, is_frame
    if panels := read_panels(model, layers.style):
        boards = build_panel_boards(model, layers, panels)
        if panels.grid is None:
            return HeatmapScene(boards, panels, *arguments)
        if len(boards) > 1:
            return SmallMultiplesScene(boards, panels, *arguments)
        return GridScene(boards[0], panels, *arguments)
    if _get_single_grid(model, None):
        return GridScene(build_grid_board(model, layers), None, *arguments)
    return (GraphScene if fits_graph(model) else ChartScene)(model, layers, *arguments)


def uses_chart(model: RenderModel, style: Style) -> bool:
    """Return whether the layers are plotted against the state."""
    return not (read_panels(model, style) or _get_single_grid(model, None) or fits_graph(model))


def _get_single_grid(model: RenderModel, panels: Panels | None) -> GridLayout | None:
    """Return the layout if the picture is a single grid, else None."""
    if panels is not None:
        return panels.grid if len(panels.titles) == 1 else None
    layout = model.layout
    if not isinstance(layout, GridLayout):
        return None
    return (
        layout
        if max(layout.cells.shape) <= MAX_GRID_ASPECT_RATIO * min(layout.cells.shape)
        else None
    )


def compute_default_size(model: RenderModel, style: Style = DEFAULT_STYLE) -> tuple[int, int]:
    """Return a frame's width and height, rounded up to multiples of 16 for video encoders."""
    width, height = 896.0, 528.0
    panels = read_panels(model, style)
    if grid := _get_single_grid(model, panels):
        rows, columns = grid.cells.shape
        footer = 56 + 21 * bool(grid.wind)
        cell_size = min(128, (456 if rows <= 12 else 708) / rows, 904 / columns)
        width, height = max(columns * cell_size + 56, 400), max(rows * cell_size + footer, 96)
    elif panels is not None:
        height = 800 if len(panels.titles) > 1 else height
    elif fits_graph(model):
        canvas = compute_canvas_size(model)
        canvas *= min(1, 1280 / canvas.real)
        width, height = canvas.real, canvas.imag + 54
    return 16 * math.ceil(width / 16 - 1e-9), 16 * math.ceil(height / 16 - 1e-9)
