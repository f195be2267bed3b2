"""The `gridworlds` command: argument parsing and exit statuses."""

import argparse
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from importlib import metadata
from pathlib import Path
from typing import NoReturn

import gymnasium as gym

from agents.app import console, solving
from agents.app.env_loading import make_env
from agents.app.listing import list_worlds
from agents.app.model_files import open_model_file
from agents.app.options import read_option
from agents.app.report import format_json, format_text
from agents.core.errors import ConvergenceError, UnboundedError
from agents.core.mdp import MDP
from agents.core.validation import MAX_HORIZON, check_count, check_gamma

EXIT_FAILURE, EXIT_USAGE, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 1, 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, or with `sys.argv`, and return its exit status."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        arguments = _build_parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: console.write_diagnostic(
                f"warning: {message}"
            )
            result = arguments.run(arguments)
        console.write_output(result)
    except KeyboardInterrupt:
        console.write_diagnostic("interrupted")
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout at exit, which would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except UnboundedError as error:
        console.write_diagnostic(f"error: {error}. To set a discount, pass --gamma 0.99")
        return EXIT_FAILURE
    except (ValueError, OSError, MemoryError, ConvergenceError) as error:
        console.write_diagnostic(f"error: {console.format_error(error)}")
        return EXIT_FAILURE
    return 0


@contextmanager
def _open_source(arguments: argparse.Namespace) -> Iterator[gym.Env | MDP]:
    """Yield the env or the model that `arguments.world` names."""
    name, options = arguments.world, arguments.option
    # Third-party envs may print, and stdout is reserved for the result.
    with redirect_stdout(sys.stderr):
        if name not in gym.registry and (mdp := open_model_file(Path(name), options)):
            yield mdp
        else:
            with closing(make_env(name, {each.name: each.value for each in options})) as env:
                yield env


def _run_solve(arguments: argparse.Namespace) -> str:
    request = solving.Request(
        arguments.method,
        arguments.horizon,
        arguments.plot,
        arguments.animate,
        arguments.max_iter,
        arguments.csv,
    )
    for path in request.output_paths:
        if path.exists() and os.path.exists(arguments.world) and path.samefile(arguments.world):
            raise ValueError(f"{path} is the input file; choose another name for the output")
    with _open_source(arguments) as source:
        result = solving.solve_world(arguments.world, source, arguments.gamma, request)
    return format_json(result) if arguments.json else format_text(result)


def _run_explore(arguments: argparse.Namespace) -> str:
    with _open_source(arguments) as source:
        from agents.app.explorer.loop import explore
        from agents.app.explorer.state import Explorer

        gamma = arguments.gamma
        if isinstance(source, MDP):
            gamma, step_limit = source.resolve_gamma(gamma), source.step_limit
            source = gym.make("CustomMDP-v0", step_limit, P=source, gamma=gamma)
        name = Path(arguments.world.rpartition(":")[2]).stem
        explore(Explorer(source, gamma, name))
    return ""


def _get_version() -> str:
    try:
        return metadata.version("gridworlds-mdp")
    except metadata.PackageNotFoundError:
        return "(not installed)"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        console.write_diagnostic(f"error: {message} (see {self.prog} --help)")
        raise SystemExit(EXIT_USAGE)


def _build_parser() -> argparse.ArgumentParser:
    world = _Parser(add_help=False)
    world.add_argument(
        "world",
        metavar="ID|FILE",
        help="a Gymnasium id whose env has a .P, a map, a CSV transition list or a .npz model",
    )
    world.add_argument(
        "--gamma",
        type=_parse_gamma,
        help="the discount (default: the world's own; else 0.99, or 1 for a transition list)",
    )
    world.add_argument(
        "--option",
        type=read_option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option of the world, such as is_slippery=false or legend=E:G,1:#; may be repeated",
    )

    parser = _Parser(prog="gridworlds", description="Solve and explore Markov decision processes.")
    parser.add_argument("--version", action="version", version=f"gridworlds {_get_version()}")
    parser.set_defaults(run=lambda _: parser.format_help())
    commands = parser.add_subparsers(title="commands")
    listing = commands.add_parser("list", help="list the worlds and their options")
    listing.set_defaults(run=lambda _: list_worlds())

    solve = commands.add_parser("solve", parents=[world], help="print optimal values and a policy")
    solve.set_defaults(run=_run_solve)
    solve.add_argument(
        "--method",
        type=lambda name: name.lower().replace("-", "_"),
        choices=solving.METHODS,
        metavar="METHOD",
        help=f"one of {', '.join(solving.METHODS)} (default: the fastest for the model)",
    )
    solve.add_argument(
        "--horizon",
        type=_parse_horizon,
        metavar="STEPS",
        help="plan and evaluate for this many steps; inf evaluates without a step limit",
    )
    solve.add_argument(
        "--max-iter",
        type=_parse_max_iter,
        metavar="N",
        help="stop after N iterations (default method: value iteration) and print the iterate",
    )
    solve.add_argument("--plot", type=Path, metavar="FILE", help="save a picture (.png, .pdf, ...)")
    solve.add_argument("--animate", type=Path, metavar="FILE", help="save the iterations (.gif)")
    solve.add_argument(
        "--csv", type=Path, metavar="FILE", help="save each state's value and action"
    )
    solve.add_argument("--json", action="store_true", help="print the whole result as JSON")

    explore = commands.add_parser("explore", parents=[world], help="plan and edit in a window")
    explore.set_defaults(run=_run_explore)
    return parser


def _make_number_parser(check: Callable[[float], float], expected: str) -> Callable[[str], float]:
    """Return an argparse type that applies `check`, and whose error message says `expected`."""

    def parse(text: str) -> float:
        try:
            return check(float(text))
        except ValueError:
            raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}") from None

    return parse


_parse_gamma = _make_number_parser(check_gamma, "a number from 0 to 1")
_parse_max_iter = _make_number_parser(
    lambda count: check_count("max_iter", count, 0), "a whole number of iterations, up to a billion"
)
_parse_horizon = _make_number_parser(
    lambda steps: steps if steps == math.inf else check_count("horizon", steps, 1, MAX_HORIZON),
    f"a whole number from 1 to {MAX_HORIZON:,}, or inf",
)
