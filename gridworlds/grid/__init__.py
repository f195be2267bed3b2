"""Declare a grid world, and build its transition table."""

from gridworlds.grid.declaration import (
    CLOCKWISE,
    LAKE_ACTIONS,
    MOVES,
    NO_SLIP,
    Grid,
    check_shape,
    slip_from_noise,
)

__all__ = [
    "CLOCKWISE",
    "LAKE_ACTIONS",
    "MOVES",
    "NO_SLIP",
    "Grid",
    "check_shape",
    "slip_from_noise",
]
