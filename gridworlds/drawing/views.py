"""The public functions that show layers: as a figure, in an env's frames, as text or as LaTeX."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from gridworlds.drawing.backends import latex, text
from gridworlds.drawing.inputs.layers import Layers, Numbers, read_layers
from gridworlds.drawing.inputs.render_model import Drawable, RenderModel, read_render_model
from gridworlds.drawing.inputs.style import LIGHT_THEME, Over, Style, Where, get_current_theme
from gridworlds.table import read_env_table
from gridworlds.table.plot_data import Floats
from gridworlds.table.policies import PolicyLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap


def plot(
    env: Drawable,
    solution: object = None,
    *,
    values: Numbers | None = None,
    policy: PolicyLike | None = None,
    q: Numbers | bool | None = None,
    rewards: bool = False,
    over: Over | None = None,
    where: Where | None = None,
    limits: tuple[float, float] | None = None,
    cmap: str | Colormap | None = None,
    digits: int | None = None,
    colorbar: bool = True,
    show_states: bool = False,
    shape: tuple[int, int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw an env with values, a policy, Q values or rewards, in matplotlib's current style.

    S is the number of states and A the number of actions. Arrays are read by position; dicts and
    pandas objects are matched by label.

    Args:
        env: An env with a `.P` (wrapped or not), a vector env, an `MDP` or a table. An env without
            a `.P` is accepted together with a learner's result.
        solution: The result of a planner or a learner, for its values and policy; or of `assess`,
            `rollout` or `occupancy`, for its visits.
        values: One number per state: shape (S,) or (rows, columns), a dict or a Series. NaN
            leaves a cell empty. Replaces the values of `solution`.
        policy: Actions of shape (S,), probabilities or booleans of shape (S, A), a dict, a pandas
            object, a function of the state, or a result. Replaces the policy of `solution`.
        q: Q values: shape (S, A), a dict of rows or a DataFrame; or True for those of `solution`.
        rewards: Whether to show the table's rewards. Defaults to False.
        over: The variables of the y axis and the x axis, such as ("row", "column"). Defaults to
            the coordinates, or else the first two numeric variables.
        where: A value or a list of values for other variables. The remaining ones form panels.
        limits: The (low, high) of the color scale. Defaults to the range of the data.
        cmap: A matplotlib colormap or its name. Defaults to orange below zero and blue above.
        digits: The number of decimals. Defaults to as many as distinguish the values.
        colorbar: Whether to show the color scale. Defaults to True.
        show_states: Whether to print each state's integer label or index. Defaults to False.
        shape: (rows, columns), to draw any env or table as a grid in row-major order.
        ax: The axes to draw in. Defaults to a new figure.

    Returns:
        The matplotlib axes. On a grid, x is the column and y is the row.

    Raises:
        TypeError: If `env` is a result, or `solution` is a bare array such as a Q table.
        ValueError: If a layer does not match the states and actions, or an option is invalid.

    Example:
        >>> import gymnasium as gym
        >>> import agents, gridworlds
        >>> env = gym.make("FrozenLakeClassic-v0")
        >>> ax = gridworlds.plot(env, agents.solve(env), digits=2)
        >>> ax.texts[0].get_text()
        '0.54'
    """
    from gridworlds.drawing.backends import figure
    from gridworlds.drawing.scenes.compose import compose_scene, compute_default_size, uses_chart

    style = Style(limits, cmap, digits, colorbar, show_states, over, where, get_current_theme(ax))
    model = read_render_model(env, shape, policy if solution is None else solution)
    layers = read_layers(model, solution, values, policy, q, rewards, style)
    if (line_values := _get_line_values(layers)) is not None and uses_chart(model, style):
        ax = ax or figure.create_axes(720, 420)
        label, names = model.get_state_axis(show_states)
        figure.draw_curve(ax, line_values, names, label, layers.name)
        if style.limits is not None:
            ax.set_ylim(style.limits)
        return ax
    if ax is None:
        width, height = compute_default_size(model, style)
        zoom = min(1.25, 1000 / width)
        scene = compose_scene(model, layers, zoom * width, zoom * height)
        ax = figure.create_axes(scene.content_box.width, scene.content_box.height)
    else:
        scene = compose_scene(model, layers, *figure.get_axes_size(ax))
    figure.draw_scene(scene, ax)
    return ax


def _get_line_values(layers: Layers) -> Floats | None:
    only_values = layers.policy is None and layers.q is None and not layers.rewards
    if only_values and layers.values is not None and not np.isinf(layers.values).any():
        return layers.values
    return None


def set_overlay(
    env: gym.Env | gym.vector.VectorEnv,
    solution: object = None,
    *,
    values: Numbers | None = None,
    policy: PolicyLike | None = None,
    q: Numbers | bool | None = None,
    rewards: bool = False,
    limits: tuple[float, float] | None = None,
    cmap: str | Colormap | None = None,
    digits: int | None = None,
    colorbar: bool = True,
    show_states: bool = False,
) -> None:
    """Show layers in every later `env.render()`. With no layer, remove the overlay.

    The layers are copied, so call this again after the arrays change.

    Args:
        env: An env of this package, which may be wrapped or vectorized.
        solution: As for `plot`.
        values: As for `plot`.
        policy: As for `plot`.
        q: As for `plot`.
        rewards: As for `plot`.
        limits: As for `plot`.
        cmap: As for `plot`.
        digits: As for `plot`.
        colorbar: As for `plot`.
        show_states: As for `plot`.

    Raises:
        TypeError: If `env` has a renderer of its own, as Gymnasium's envs do.
        ValueError: If a layer does not match the states and actions, or an option is invalid.

    Example:
        >>> import gymnasium as gym
        >>> import agents, gridworlds
        >>> env = gym.make("FrozenLakeClassic-v0", render_mode="rgb_array")
        >>> gridworlds.set_overlay(env, agents.solve(env))
        >>> _ = env.reset(seed=0)
        >>> env.render().shape
        (512, 512, 3)
    """
    base_env = getattr(env, "unwrapped", env)
    vector_env = base_env if isinstance(base_env, SyncVectorEnv | AsyncVectorEnv) else None
    if not (
        all(vector_env.call("has_wrapper_attr", "overlay"))
        if vector_env
        else hasattr(base_env, "overlay")
    ):
        raise TypeError(
            f"{type(base_env).__name__} draws its own frames, so it cannot show an overlay; "
            "use gridworlds.plot or gridworlds.to_text"
        )
    overlay, style = None, Style(limits, cmap, digits, colorbar, show_states)
    has_option = rewards is not False or show_states
    if has_option or any(layer is not None for layer in (solution, values, policy, q)):
        model = read_render_model(env)
        overlay = read_layers(model, solution, values, policy, q, rewards, style)
        if vector_env or _is_changed_by_wrappers(model, base_env):
            # Remove the observer, whose wrapper functions would make the env unpicklable.
            overlay = replace(overlay, model=RenderModel(replace(model.world, observer=None)))
    if vector_env:
        vector_env.set_attr("overlay", overlay)
    elif hasattr(base_env, "overlay"):
        base_env.overlay = overlay


def _is_changed_by_wrappers(model: RenderModel, base_env: object) -> bool:
    table, base_table = model.table, read_env_table(base_env)
    if table.n_states != base_table.n_states:
        raise ValueError(
            f"A wrapper gives this env {table.n_states} states, but its frames show the "
            f"{base_table.n_states} inside; use gridworlds.plot or gridworlds.to_text"
        )
    is_same_table = all(map(np.array_equal, table.columns, base_table.columns, strict=True))
    return not is_same_table or not model.rewards_known


def to_text(
    env: Drawable,
    solution: object = None,
    *,
    values: Numbers | None = None,
    policy: PolicyLike | None = None,
    q: Numbers | bool | None = None,
    rewards: bool = False,
    over: Over | None = None,
    where: Where | None = None,
    digits: int | None = None,
    shape: tuple[int, int] | None = None,
) -> str:
    """Format the layers of `plot` as text tables.

    A grid with more than 24 rows or columns, or a list of more than 128 states, is abridged.

    Args:
        env: As for `plot`.
        solution: As for `plot`.
        values: As for `plot`.
        policy: As for `plot`.
        q: As for `plot`.
        rewards: As for `plot`.
        over: As for `plot`.
        where: As for `plot`.
        digits: As for `plot`.
        shape: As for `plot`.

    Returns:
        One table per layer, in characters that `sys.stdout` can encode.

    Raises:
        TypeError: If `env` is a result, or `solution` is a bare array such as a Q table.
        ValueError: If a layer does not match the states and actions, or an option is invalid.

    Example:
        >>> import gymnasium as gym
        >>> import agents, gridworlds
        >>> env = gym.make("CustomGrid-v0", desc=["S.G"])
        >>> print(gridworlds.to_text(env, values=agents.solve(env, gamma=0.9).values, digits=1))
        Values
        0.9  1.0  G
    """
    style = Style(digits=digits, over=over, where=where, theme=LIGHT_THEME)
    model = read_render_model(env, shape, policy if solution is None else solution)
    return text.render_text(model, read_layers(model, solution, values, policy, q, rewards, style))


def to_latex(
    env: Drawable,
    solution: object = None,
    *,
    values: Numbers | None = None,
    policy: PolicyLike | None = None,
    q: Numbers | bool | None = None,
    rewards: bool = False,
    over: Over | None = None,
    where: Where | None = None,
    digits: int | None = None,
    shape: tuple[int, int] | None = None,
) -> str:
    r"""Format the tables of `to_text` as LaTeX. On a grid, each value is above its arrows.

    Args:
        env: As for `plot`.
        solution: As for `plot`.
        values: As for `plot`.
        policy: As for `plot`.
        q: As for `plot`.
        rewards: As for `plot`.
        over: As for `plot`.
        where: As for `plot`.
        digits: As for `plot`.
        shape: As for `plot`.

    Returns:
        `tabular` environments that need no package, with all labels escaped.

    Raises:
        TypeError: If `env` is a result, or `solution` is a bare array such as a Q table.
        ValueError: If a layer does not match the states and actions, or an option is invalid.

    Example:
        >>> import gymnasium as gym
        >>> import agents, gridworlds
        >>> env = gym.make("CustomGrid-v0", desc=["S.G"])
        >>> r"$\rightarrow$ & $\rightarrow$" in gridworlds.to_latex(env, agents.solve(env))
        True
    """
    style = Style(digits=digits, over=over, where=where, theme=LIGHT_THEME)
    model = read_render_model(env, shape, policy if solution is None else solution)
    return latex.render_latex(
        model, read_layers(model, solution, values, policy, q, rewards, style)
    )
