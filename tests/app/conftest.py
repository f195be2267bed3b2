import json
from typing import NamedTuple

import pytest

from agents.app.cli import main


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _extend_explorer_timeout(monkeypatch):
    monkeypatch.setattr("agents.app.explorer.background.WAIT_TIMEOUT_SECONDS", 300)


@pytest.fixture
def run(capsys):
    def run(command, *arguments):
        try:
            code = main([*command.split(), *arguments])
        except SystemExit as exit_request:
            code = exit_request.code
        return CommandResult(code, *capsys.readouterr())

    return run
