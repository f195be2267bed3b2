"""The files of `--plot` and `--animate`. Matplotlib is imported only if one is requested."""

import errno
import os
from collections.abc import Collection
from pathlib import Path

import gymnasium as gym

import gridworlds
from agents.core.mdp import MDP
from agents.core.solution import Solution
from gridworlds.table.files import write_atomically

PLOT_FORMATS = ("png", "pdf", "svg", "eps", "jpg", "jpeg", "tif", "tiff", "webp")


def save_plot(env: gym.Env | MDP, solution: Solution, title: str, path: Path) -> None:
    """Draw `solution` and write it to `path`, in the format of its extension."""
    import matplotlib
    from matplotlib import pyplot

    matplotlib.use("agg")  # This backend needs no display.
    ax = gridworlds.plot(env, solution)
    ax.set_title(title, parse_math=False, usetex=False)
    figure = pyplot.gcf()
    with write_atomically(path) as file:
        figure.savefig(file, format=_get_format(path), dpi=200)
    pyplot.close(figure)


def _get_format(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def check_output_path(flag: str, path: Path, formats: Collection[str] | None) -> None:
    """Raise if `path` is not writable, or if its extension is not one of `formats`."""
    if formats is not None and _get_format(path) not in formats:
        extensions = ", ".join(f".{extension}" for extension in formats)
        raise ValueError(f"{flag} cannot write {str(path)!r}: the name must end in {extensions}")
    if not path.parent.is_dir():
        raise ValueError(f"{flag} cannot write {str(path)!r}: there is no directory {path.parent}")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        cause = os.strerror(errno.EISDIR if path.is_dir() else errno.EACCES)
        raise ValueError(f"{flag} cannot write {str(path)!r}: {cause}")
