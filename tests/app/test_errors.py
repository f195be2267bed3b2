"""Every failure of the command prints one line that names the cause."""

import io
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest

from agents.app import cli, solving

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("solve FrozenLakeClasic-v0", "Did you mean FrozenLakeClassic-v0"),
        ("explore russellnorvig", "Did you mean RussellNorvigGridworld-v0"),
        ("solve Taxi-v3", "Did you mean Taxi-v4"),
        ("solve missing.txt", "no world or file called 'missing.txt'"),
        ("solve no_such_module:Lake-v0", "cannot import 'no_such_module'"),
        ("solve directory.png", "directory.png"),
        ("solve bad.txt", "line 2, column 2"),
        ("solve binary.txt", "UTF-8"),
        ("solve bad.txt --option desc=SG", "both"),
        ("solve CartPole-v1", "no transition table"),
        ("explore Blackjack-v1", "no transition table"),
        ("solve MissingModule-v0", "No module named 'no_such_module'"),
        ("solve Taxi-v4 --option fickle_passenger=true", "hidden state"),
        ("solve JumpGridworld-v0 --gamma 1", "--gamma"),
        ("solve CustomGrid-v0", "needs a map"),
        ("solve Forest-v0 --gamma 1.5", "from 0 to 1"),
        ("solve Forest-v0 --gamma nan", "from 0 to 1"),
        ("solve Forest-v0 --horizon 0", "whole number"),
        ("solve Forest-v0 --horizon 2.5", "whole number"),
        ("solve Forest-v0 --method magic", "value_iteration"),
        ("solve Forest-v0 --option n_states", "NAME=VALUE"),
        ("solve Forest-v0 --option trees=3", "n_states"),
        ("solve Forest-v0 --option max_episode_steps=many", "max_episode_steps"),
        ("solve BookGrid-v0 --option noise=1.5", "noise"),
        ("solve FrozenLake-v1 --option is_slippery=flase", "true or false"),
        ("solve FrozenLake-v1 --option success_rate=high", "success_rate must be a number"),
        ("solve FrozenLake-v1 --option map_name=5x5", "5x5"),
        ("solve FrozenLake-v1 --option slippery=true", "slippery"),
        ("solve FrozenLakeRandom-v0 --option size=1000000", "limit"),
        ("solve FrozenLakeRandom-v0 --method backward_induction", "--horizon"),
        ("solve Forest-v0 --plot out.doc", ".png"),
        ("solve Forest-v0 --plot out", ".png"),
        ("solve Forest-v0 --plot nowhere/out.png", "no directory"),
        ("solve Forest-v0 --plot directory.png", "directory"),
        ("solve Forest-v0 --animate out.png", ".gif"),
        ("solve Forest-v0 --animate out.gif --method solve", "--method"),
        ("solve Forest-v0 --max-iter 2 --method solve", "--method"),
        ("solve Forest-v0 --max-iter 2.5", "whole number"),
        ("solve bad.txt --option legend=?", "such as E:G"),
        ("solve bad.txt --option legend=?:. --option goal=2,0", "to (1, 1)"),
        ("solve", "ID|FILE"),
        ("slove", "solve"),
    ],
)
def test_one_line_names_the_cause(run, monkeypatch, command, cause):
    spec = gym.envs.registration.EnvSpec("MissingModule-v0", "no_such_module:Env")
    monkeypatch.setitem(gym.registry, "MissingModule-v0", spec)
    Path("bad.txt").write_text("S.\n.?\n")
    Path("binary.txt").write_bytes(b"\x89PNG\xff")
    Path("directory.png").mkdir()
    outcome = run(command)
    assert outcome.code in (1, 2)
    assert outcome.out == ""
    assert outcome.err.count("\n") == 1
    assert cause in outcome.err
    assert sorted(os.listdir()) == ["bad.txt", "binary.txt", "directory.png"]


def test_ctrl_c(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(solving, "solve", interrupt)
    assert run("solve Forest-v0") == (130, "", "gridworlds: interrupted\n")


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437"])
def test_arrows_fall_back_to_ascii(monkeypatch, encoding):
    Path("迷路.txt").write_text("S.G\n.##")
    console = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", console)
    assert cli.main(["solve", "迷路.txt"]) == 0
    out = console.buffer.getvalue().decode(encoding)
    assert out.partition("Policy")[2].split()[:4] == [">", ">", "G", "^"]


def test_stdout_encoding_is_independent_of_stderr(run, monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert "→" in run("solve BookGrid-v0").out


def test_escape_codes_in_names_do_not_reach_the_terminal(run):
    assert "\x1b" not in run("solve \x1b[2J:\x1b[2J --option \x1b[2J=1").err
    if sys.platform != "win32":
        Path("\x1b[2J.txt").write_text("S.G")
        assert run("solve \x1b[2J.txt").out.startswith("\\x1b[2J.txt: 3 states")


def run_python(*arguments, **streams):
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(
        [sys.executable, *arguments],
        env=env,
        stderr=subprocess.PIPE,
        text=True,
        timeout=120,
        **streams,
    )


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports a closed pipe otherwise")
def test_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    process = run_python("-m", "agents.app", "solve", "Forest-v0", stdout=writer)
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, "")


def run_entry_point(*arguments):
    """Run the installed entry point, with the working directory first on `sys.path`."""
    script = (
        # A background job inherits an ignored SIGINT.
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from _gridworlds_command import main; raise SystemExit(main())"
    )
    return run_python("-c", script, *arguments, stdout=subprocess.PIPE)


def test_ctrl_c_during_the_imports():
    Path("numpy.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    process = run_entry_point("list")
    assert (process.returncode, process.stderr) == (130, "gridworlds: interrupted\n")


def test_other_agents_module_does_not_shadow_the_command():
    Path("agents.py").write_text("raise SystemExit('the wrong agents')")
    process = run_entry_point("solve", "RussellNorvigGridworld-v0")
    assert "0.705308" in process.stdout, process.stderr


def test_a_module_in_the_working_directory_can_register_the_world(run, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    monkeypatch.setitem(gym.registry, "Mine-v0", None)
    Path("my_world.py").write_text(
        "import gymnasium as gym; gym.registry['Mine-v0'] = gym.spec('Forest-v0')"
    )
    assert len(run("solve my_world:Mine-v0 --json").json["values"]) == 3


def test_solve_imports_no_graphics_library_or_numba():
    script = f"""
import sys, types
sys.modules["agents"] = other_package = types.ModuleType("agents")
other_package.__path__ = [{str(ROOT / "agents")!r}]
from agents.app.cli import main
assert main(["solve", "RussellNorvigGridworld-v0"]) == 0
assert not {{"matplotlib", "pygame", "numba"}} & sys.modules.keys()
import agents.app.explorer.loop
"""
    process = run_python("-c", script, stdout=subprocess.PIPE)
    assert process.returncode == 0, process.stderr
    assert "0.705308" in process.stdout
