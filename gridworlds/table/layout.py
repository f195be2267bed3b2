"""The positions of a world's states in a picture. Worlds declare a layout; `drawing` reads it."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from numpy.typing import NDArray

from gridworlds.table.arrays import Table

FLOOR, START, WALL, HOLE, GOAL, EXIT, CLIFF = b"F", b"S", b"#", b"H", b"G", b"X", b"C"


@dataclass(frozen=True, eq=False)
class GridLayout:
    """State `row * width + column` is a cell. A walk is a grid of one row."""

    cells: NDArray[np.bytes_]
    """Rows × columns of the symbols above. Entering a hole or goal ends the episode, leaving
    an exit does, and a cliff sends the agent back to the start."""
    moves: tuple[tuple[int, int], ...]
    """Each action's intended (row, column) step. If empty, they are inferred from the table."""
    payoffs: Mapping[int, float] = field(default_factory=dict)
    """The states whose reward is printed, with that reward as the world was built."""
    wind: tuple[int, ...] = ()
    """The upward displacement in each column."""
    jumps: Mapping[int, int] = field(default_factory=dict)
    """States where every action leads to one far cell."""
    turns: NDArray[np.intp] | None = None
    """S×A: which of `moves` each action makes, if that differs from cell to cell."""
    fences: tuple[tuple[int, int], ...] = ()
    """Pairs of neighbouring cells with a wall between them."""
    signs: Mapping[int, str] = field(default_factory=dict)
    """A letter for each cell that has a name."""

    def __post_init__(self) -> None:
        # An env and all its models share one layout.
        for name in ("cells", "turns"):
            if (array := getattr(self, name)) is not None:
                frozen = np.array(array)
                frozen.flags.writeable = False
                object.__setattr__(self, name, frozen)


@dataclass(frozen=True)
class GraphLayout:
    """States and actions are nodes."""

    positions: tuple[tuple[float, float], ...] | None = None
    """Each state's (x, y), with y upward, in any unit; computed if None."""
    choices: Mapping[tuple[int, int], tuple[float, float]] = field(default_factory=dict)
    """The (x, y) of each state's actions. With these, the unit is a little over a state's width."""
    copies: Mapping[tuple[int, int], tuple[float, float]] = field(default_factory=dict)
    """By source and terminal state: the position of a duplicate node that avoids edge crossings."""


@dataclass(frozen=True)
class ChartLayout:
    """States are counts, and actions are amounts."""

    state_label: str
    action_label: str
    action_amounts: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class MapLayout:
    """How to draw states that have variables. Omitted fields are chosen automatically."""

    over: tuple[str, str] | None = None
    """The variables on the vertical and the horizontal axis of each map."""
    where: Mapping[str, object] = field(default_factory=dict)
    """A fixed value for each other variable, or a range of values for those in `over`."""
    ground: GridLayout | None = None
    """The grid, if the variables in `over` are a row and a column counted from the top left."""
    labels: Mapping[str, Mapping[Hashable, str]] = field(default_factory=dict)
    """The display label of each value, by variable."""
    action_label: str = "action"
    action_amounts: tuple[int, ...] = ()
    """The quantity of `action_label` that each action stands for, if actions are quantities."""
    action_names: tuple[str, ...] = ()
    """The action labels, for an env that declares none."""


Layout = GridLayout | GraphLayout | ChartLayout | MapLayout

UP, RIGHT, DOWN, LEFT, STAY = (-1, 0), (0, 1), (1, 0), (0, -1), (0, 0)


def read_layout(env: object, table: Table) -> Layout:
    """Return the layout that `env` declares, or infer one from its class and attributes."""
    if isinstance(declared := getattr(env, "layout", None), Layout):
        return declared
    if isinstance(env, TaxiEnv) and table.n_states == 500:
        return _build_taxi_layout(env)
    if isinstance(env, CliffWalkingEnv) and table.n_states == 48:
        rows = [[FLOOR] * 12] * 3 + [[START, *[CLIFF] * 10, GOAL]]
        return GridLayout(np.array(rows), (UP, RIGHT, DOWN, LEFT))
    shape = getattr(env, "nrow", None), getattr(env, "ncol", None)
    cells = read_cells(getattr(env, "desc", None))
    if cells is None or cells.size != table.n_states or shape != cells.shape:
        return GraphLayout()
    is_gymnasium_lake = type(env) is FrozenLakeEnv and table.n_actions == 4
    return GridLayout(cells, (LEFT, DOWN, RIGHT, UP) if is_gymnasium_lake else ())


def remap_layout_actions(layout: Layout, inner: list[int]) -> Layout:
    """Return `layout` for an action wrapper that maps action `a` to `inner[a]`."""
    if isinstance(layout, GraphLayout):
        positions = layout.choices.items()
        return replace(
            layout,
            choices={(s, inner.index(a)): position for (s, a), position in positions if a in inner},
        )
    if isinstance(layout, GridLayout) and layout.turns is not None:
        return replace(layout, turns=layout.turns[:, inner])
    if isinstance(layout, GridLayout) and layout.moves:
        return replace(layout, moves=tuple(layout.moves[action] for action in inner))
    if isinstance(layout, MapLayout) and layout.ground is not None:
        layout = replace(
            layout, ground=cast(GridLayout, remap_layout_actions(layout.ground, inner))
        )
    if isinstance(layout, MapLayout) and layout.action_names:
        layout = replace(layout, action_names=tuple(layout.action_names[a] for a in inner))
    if isinstance(layout, ChartLayout | MapLayout) and layout.action_amounts:
        return replace(layout, action_amounts=tuple(layout.action_amounts[a] for a in inner))
    return layout


def read_cells(desc: object) -> NDArray[np.bytes_] | None:
    """Convert a lake's `desc` to cell symbols. Other letters are floor; ragged rows are joined."""
    if not isinstance(desc, Iterable):
        return None
    try:
        if not (isinstance(desc, np.ndarray) and desc.ndim == 2):
            texts = (row.decode() if isinstance(row, bytes) else row for row in desc)
            rows = [list(row) if np.iterable(row) else [row] for row in texts]
            ragged = len(set(map(len, rows))) > 1
            desc = [cell for row in rows for cell in row] if ragged else rows
        letters = np.asarray(desc)
    except TypeError, ValueError:
        return None
    cells = np.full(letters.shape, FLOOR)
    for symbol in (START, WALL, HOLE, GOAL) if letters.dtype.kind in "SU" else ():
        cells[letters == np.array(symbol).astype(letters.dtype)] = symbol
    return cells


def _build_taxi_layout(env: TaxiEnv) -> MapLayout:
    rows, columns = np.nonzero(env.desc[1:-1, 2:-1:2] == b"|")
    stand_names = {
        5 * row + column: name for (row, column), name in zip(env.locs, "RGYB", strict=False)
    }
    ground = GridLayout(
        np.full((5, 5), FLOOR),
        (DOWN, UP, RIGHT, LEFT, STAY, STAY),
        fences=tuple((cell, cell + 1) for cell in (5 * rows + columns).tolist()),
        signs=stand_names,
    )
    location_labels: dict[Hashable, str] = dict(enumerate([*stand_names.values(), "in the taxi"]))
    return MapLayout(
        ("row", "column"),
        ground=ground,
        labels={"passenger": location_labels, "destination": location_labels},
        action_names=("south", "north", "east", "west", "pick up", "drop off"),
    )
