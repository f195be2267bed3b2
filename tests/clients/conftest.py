"""These tests need large packages, so they run only when named: `make clients`."""

from pathlib import Path

CLIENTS_DIRECTORY = Path(__file__).parent


def pytest_ignore_collect(collection_path, config):
    requested_paths = (
        config.invocation_params.dir / str(name).partition("::")[0] for name in config.args
    )
    return (
        None
        if any(
            path.resolve().is_relative_to(CLIENTS_DIRECTORY.resolve()) for path in requested_paths
        )
        else True
    )
