"""`gridworlds solve` with transition lists, saved models and `--csv`."""

import csv
import re
import shlex
from pathlib import Path

import gymnasium as gym
import pytest

import agents

MODEL = "state;action;next_state;probability;reward\non;-;off;1;1,5\noff;@a;-2;1;-4\n"
SOLVE = "solve model.csv --option terminal_states=-2"


def read_rows(name):
    with open(name, encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_transition_list_is_recognized(run):
    Path("model.csv").write_text("My model\n" + MODEL)
    report = run(f"{SOLVE} --option start=on --gamma 0.5 --json").json
    assert (report["values"], report["start_value"]) == ([-0.5, -4, 0], -0.5)
    outcome = run(f"{SOLVE} --plot out.png")
    assert (outcome.code, outcome.err) == (0, "")
    assert "Discount (gamma): 1\n" in outcome.out


@pytest.mark.parametrize(
    "text", [MODEL, MODEL.replace("state;action", "from;move") + "-2;-;-2;1;0"]
)
def test_option_recommended_by_an_error_works(run, text):
    Path("model.csv").write_text(text)
    option = re.search(r'--option ".*?"', run("solve model.csv").err)[0]
    assert run("solve model.csv --json", *shlex.split(option)).json["values"] == [-2.5, -4, 0]


def test_columns_option_takes_pairs(run):
    Path("model.csv").write_text(MODEL.replace("reward", "cost"))
    assert run(f"{SOLVE} --option columns=cost:-reward --json").json["values"] == [2.5, 4, 0]


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(run):
    Path("model.csv").write_text(MODEL.replace("off", "=1+1"))
    assert "Saved out.csv" in run(f"{SOLVE} --csv out.csv").out
    header, *rows = read_rows("out.csv")
    assert header == ["state", "value", "action"]
    assert rows[:2] == [["on", "-2.5", "'-"], ["'=1+1", "-4.0", "'@a"]]
    assert rows[2][:2] == ["-2", "0.0"]


def test_csv_has_a_row_per_step_and_state(run):
    Path("model.csv").write_text(MODEL)
    assert run(f"{SOLVE} --horizon 2 --csv out.csv").code == 0
    header, *rows = read_rows("out.csv")
    assert (header, len(rows)) == (["step", "state", "value", "action"], 6)
    assert (rows[0][:3], rows[3][:3]) == (["0", "on", "-2.5"], ["1", "on", "1.5"])


def test_input_file_is_not_overwritten(run):
    Path("model.csv").write_text(MODEL)
    assert "is the input file" in run(f"{SOLVE} --csv ./model.csv").err
    assert Path("model.csv").read_text() == MODEL


def test_saved_model_prints_the_same_result_as_its_env(run):
    agents.MDP.from_env(gym.make("BookGrid-v0")).save("book.npz")
    actual, expected = (run(f"solve {name}").out for name in ("book.npz", "BookGrid-v0"))
    assert actual.removeprefix("book.npz") == expected.removeprefix("BookGrid-v0")
    Path("book.npz").write_bytes(Path("book.npz").read_bytes()[:900])
    assert "truncated" in run("solve book.npz").err


def test_explore_opens_a_transition_list(run, monkeypatch):
    explorers = []
    monkeypatch.setattr("agents.app.explorer.loop.explore", explorers.append)
    Path("model.csv").write_text(MODEL)
    assert run("explore model.csv --option terminal_states=-2").err == ""
    assert explorers[0].gamma == 1


def test_version(run):
    outcome = run("--version")
    assert outcome.code == 0
    assert re.fullmatch(r"gridworlds \d+\.\d+\.\d+\S*\n", outcome.out)
