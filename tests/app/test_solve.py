from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from PIL import Image

from agents import ConvergenceError
from agents.app import solving
from agents.app.options import read_option
from gridworlds.env.registration import WORLDS


@pytest.mark.parametrize(
    ("env_id", "discounted", "undiscounted"),
    [
        ("FrozenLake-v1", 0.542026, 0.823529),
        ("FrozenLake8x8-v1", 0.414640, 1),
        ("CliffWalking-v1", -12.2479, -13),
        ("CliffWalkingSlippery-v1", -46.3527, -64.709176),
        ("Taxi-v4", 6.3275, 7.93),
    ],
)
def test_gymnasium_envs_match_known_values(run, env_id, discounted, undiscounted):
    report = run(f"solve {env_id} --json").json
    assert report["gamma"] == 0.99
    assert report["start_value"] == pytest.approx(discounted, abs=5e-5)
    report = run(f"solve {env_id} --json --gamma 1").json
    assert report["start_value"] == pytest.approx(undiscounted, abs=1e-6)


@pytest.mark.parametrize("env_id", ["FrozenLake8x8-v1", "CliffWalkingSlippery-v1", "Taxi-v4"])
def test_printed_policy_attains_its_value_in_sampled_episodes(run, env_id):
    report, env, returns = run(f"solve {env_id} --json").json, gym.make(env_id).unwrapped, []
    env.reset(seed=0)
    for _ in range(200):
        state, total = env.reset()[0], 0.0
        for step in range(2000):
            state, reward, terminated, _, _ = env.step(report["policy"][state])
            total += 0.99**step * reward
            if terminated:
                break
        returns.append(total)
    assert np.mean(returns) == pytest.approx(
        report["start_value"], abs=4 * np.std(returns) / 200**0.5
    )


def test_text_report_contains_values_policy_and_metrics(run):
    out = run("solve FrozenLakeClassic-v0").out
    assert "Discount (gamma): 0.99\n" in out
    assert 0 < float(out.partition("Error bound: ")[2].split()[0]) <= 1e-8
    assert "Mean value over the start: 0.542026\n" in out
    assert "Success probability within 100 steps: 0.740165 (best possible 0.74419)\n" in out
    assert out.partition("Values\n")[2].split()[:4] == ["0.5420", "0.4988", "0.4707", "0.4569"]
    assert out.partition("Policy\n")[2].split()[:4] == ["←", "↑", "↑", "↑"]


@pytest.mark.parametrize("env_id", [env_id for env_id in WORLDS if "Custom" not in env_id])
def test_every_world_uses_its_own_discount(run, env_id):
    gamma = gym.make(env_id).unwrapped.gamma
    outcome = run(f"solve {env_id}")
    assert (outcome.code, outcome.err) == (0, "")
    assert f"Discount (gamma): {gamma:g}\n" in outcome.out
    assert "left out" not in outcome.out


@pytest.mark.parametrize("method", solving.METHODS)
def test_methods_agree(run, method):
    report = run(f"solve RussellNorvigGridworld-v0 --json --method {method}").json
    assert report["method"] == method
    assert report["start_value"] == pytest.approx(0.705308, abs=1e-6)
    assert report["success_probability"] == pytest.approx(0.986301, abs=1e-6)


def test_horizon_plans_for_that_many_steps(run):
    report = run("solve FrozenLake-v1 --gamma 1 --horizon 100 --json").json
    assert report["success_probability"] == pytest.approx(0.744190, abs=1e-6)
    assert np.shape(report["policy_by_step"]) == (100, 16)
    assert report["policy"] == report["policy_by_step"][0]
    assert run("solve JumpGridworld-v0 --gamma 1 --horizon 1 --json").json["values"][1] == 10


def test_horizon_only_affects_evaluation_with_another_method(run):
    lake = "solve FrozenLakeDeterministic-v0 --json --method value-iteration --horizon"
    short_report, long_report = run(f"{lake} 5").json, run(f"{lake} 6").json
    assert short_report["start_value"] == pytest.approx(0.99**5)
    assert (short_report["success_probability"], long_report["success_probability"]) == (0, 1)


def test_infinite_horizon_removes_the_step_limit(run):
    report = run("solve FrozenLake-v1 --horizon inf --json").json
    assert report["horizon"] is None
    assert report["best_success_probability"] == pytest.approx(14 / 17)


@pytest.mark.parametrize("word", ["false", "False", "FALSE", "no", "0"])
@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "FrozenLakeClassic-v0"])
def test_false_spellings_are_parsed(run, env_id, word):
    report = run(f"solve {env_id} --option is_slippery={word} --json").json
    assert report["start_value"] == pytest.approx(0.99**5)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-.04", -0.04),
        ("1/4", 0.25),
        ("8x8", "8x8"),
        ("2,9", (2, 9)),
        ('["SF", "FG"]', ["SF", "FG"]),
        ("null", None),
        ("maps/a=b.txt", "maps/a=b.txt"),
    ],
)
def test_option_values(text, value):
    assert read_option(f"step-reward={text}") == ("step_reward", value, text)


@pytest.mark.parametrize("text", ["S.#\n..G\n", '\ufeff"s";;w\r\n\r\n;;G\r\n', "  S . #\n  . . G"])
@pytest.mark.parametrize(
    "command", ["solve $x_$é.txt", "solve CustomGrid-v0 --option desc=$x_$é.txt"]
)
def test_map_files(run, text, command):
    Path("$x_$é.txt").write_bytes(text.encode())
    report = run(f"{command} --json --option goal_reward=2").json
    assert report["shape"] == [2, 3]
    assert report["start_value"] == pytest.approx(2 * 0.99**2)
    assert report["success_probability"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("0 0 1\n0 0 0\n", ["legend=0:.,1:#", "start=0,0", "goal=(1, 2)"]),
        ("P %\n  E\n", ['legend={"P": "S", "E": "G", "%": "#"}']),
        (",:=\n::$\n", ["legend=,:S,::floor,=:wall, $=G"]),
    ],
)
def test_mazes_in_other_conventions(run, text, options):
    Path("maze.txt").write_text(text)
    report = run("solve maze.txt --json", *(f"--option={option}" for option in options)).json
    assert (report["shape"], report["start_value"]) == ([2, 3], pytest.approx(0.99**2))


def test_max_iter_prints_the_current_iterate(run):
    report = run("solve CornerGridworld-v0 --max-iter 2 --json").json
    assert (report["method"], report["converged"]) == ("value_iteration", False)
    assert report["values"][:4] == [0, -1, -2, -2]
    assert float(report["error_bound"]) >= 1
    out = run("solve CornerGridworld-v0 --max-iter 1").out
    assert "1 iteration, stopped by --max-iter" in out
    assert "Mean value over the start: -1\n" in out
    report = run("solve CornerGridworld-v0 --max-iter 99 --method policy_iteration --json").json
    assert (report["converged"], report["finished_by"]) == (True, "policy_iteration")


def test_finished_by_is_reported(run, monkeypatch):
    solve = solving.solve
    monkeypatch.setattr(solving, "solve", lambda *a: replace(solve(*a), finished_by="magic"))
    assert ", finished by magic\n" in run("solve Forest-v0").out
    assert run("solve Forest-v0 --json").json["finished_by"] == "magic"


def test_minus_infinity_is_strict_json(run):
    Path("cut.txt").write_text("S#.G")
    report = run("solve cut.txt --gamma 1 --option step_reward=-1 --json").json
    assert report["values"] == pytest.approx(["-Infinity", 0, 1, 0])
    assert float(report["start_value"]) == -np.inf
    assert report["best_success_probability"] == 0


def test_env_output_is_redirected_to_stderr(run, monkeypatch):
    def make_printing_env():
        print("hello")
        return FrozenLakeEnv()

    monkeypatch.setitem(
        gym.registry, "Printing-v0", gym.envs.registration.EnvSpec("Printing-v0", make_printing_env)
    )
    outcome = run("solve Printing-v0 --json")
    assert outcome.json["start_value"] == pytest.approx(0.542026, abs=1e-6)
    assert outcome.err == "hello\n"


def test_json_names_states_and_actions(run):
    report = run("solve gridworlds:StudentDilemma-v0 --json").json
    policy = dict(zip(report["states"], report["policy"], strict=True))
    assert report["actions"][policy["class1"]] == "facebook"
    assert report["success_probability"] is None


def test_large_world_is_abbreviated_and_skips_best_success(run, monkeypatch):
    monkeypatch.setattr(solving, "BEST_SUCCESS_MAX_STATES", 100)
    lake = "solve FrozenLakeRandom-v0 --option size=40 --option is_slippery=false"
    out = run(lake).out
    assert len(out.splitlines()) < 50
    assert "no step limit: 1 (best possible unknown)" in out
    assert "--horizon inf" in out
    assert "no step limit: 1 (best possible 1)" in run(f"{lake} --horizon inf").out


def test_value_below_the_error_bound_prints_as_zero(run):
    out = run("solve FrozenLakeRandom-v0 --option size=30 --gamma 0.5").out
    assert out.partition("Mean value over the start: ")[2].split()[0] == "0"


def test_solution_is_printed_if_evaluation_fails(run, monkeypatch):
    def raise_error(*_):
        raise ConvergenceError("too stiff")

    monkeypatch.setattr(solving, "assess", raise_error)
    report = run("solve FrozenLake-v1 --json").json
    assert report["start_value"] == pytest.approx(0.542026, abs=1e-6)
    assert (report["success_probability"], report["not_graded"]) == (None, "too stiff")


def test_plot_is_saved_with_special_characters_in_the_title(run):
    Path("$^^x$.txt").write_text("S.G")
    assert run("solve $^^x$.txt --plot out.PNG --json").json["policy"][0] == 2
    with Image.open("out.PNG") as picture:
        assert len(picture.convert("RGB").getcolors(10**6)) > 50


def test_animation_has_a_frame_per_iteration(run):
    report = run("solve FrozenLakeDeterministic-v0 --animate out.gif --json").json
    assert report["method"] == "value_iteration"
    with Image.open("out.gif") as picture:
        assert 6 <= picture.n_frames <= report["iterations"] + 1


def test_list_prints_every_world(run):
    rows = {line.split()[0]: line.split()[1:] for line in run("list").out.splitlines() if line}
    assert rows.keys() >= WORLDS.keys()
    assert rows["RussellNorvigGridworld-v0"] == ["12", "4", "1", "100", "noise,", "step_reward"]
