"""The entry point of the `gridworlds` command, which runs `agents.app.cli`.

It is outside both packages so that it runs before they are imported. The import is slow enough to
be interrupted, and another module named `agents` may come first on `sys.path`.
"""

import os
import signal
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def main() -> int:
    """Run the command and return its exit status."""
    previous_handler = signal.getsignal(signal.SIGINT)
    if previous_handler is signal.default_int_handler:
        # Compiled libraries turn a KeyboardInterrupt during their import into other errors.
        signal.signal(signal.SIGINT, _exit_on_interrupt)
    _import_agents_package()
    from agents.app import cli

    signal.signal(signal.SIGINT, previous_handler)
    return cli.main()


def _exit_on_interrupt(*_: object) -> None:
    os.write(2, b"gridworlds: interrupted\n")
    os._exit(130)


def _import_agents_package() -> None:
    """Import the `agents` package in this file's directory, regardless of `sys.path`."""
    spec = PathFinder.find_spec("agents", [os.path.dirname(__file__)])
    if spec and spec.loader:
        sys.modules["agents"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["agents"])
