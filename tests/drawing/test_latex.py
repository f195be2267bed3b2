import shutil
import subprocess

import gymnasium as gym
import pytest

import agents
import gridworlds

NAMES = [
    r"\input{secrets}",
    "[1cm] 50% & $5",
    "*a_b #2 ^c ~d",
    '<x> | "y" --- z',
    "α ≤ Ω, café",
    r"\\ \end{tabular}",
]


def solve_to_latex(env_id, **options):
    env = gym.make(env_id)
    return gridworlds.to_latex(env, agents.solve(env), **options)


def test_a_grid_has_each_value_over_its_arrow():
    lines = solve_to_latex("RussellNorvigGridworld-v0", digits=2).splitlines()
    assert lines[-3:-1] == [
        r"0.71 & 0.66 & 0.61 & 0.39 \\",
        r"$\uparrow$ & $\leftarrow$ & $\leftarrow$ & $\leftarrow$ \\ \hline",
    ]
    assert r"0.76 & \# & 0.66" in lines[-5]


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and Poppler"
)
def test_latex_compiles_without_packages_and_escapes_labels(tmp_path):
    P = {name: {name: [(1.0, name, -1.5, True)]} for name in NAMES}
    parts = [gridworlds.to_latex(P, agents.solve(P)), solve_to_latex("GamblersProblem-v0")]
    parts += [solve_to_latex("CliffGridWorld-v0", q=True), solve_to_latex("JacksCarRental-v0")]
    body = "\n".join(parts)
    source = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "handout.tex").write_text(source, encoding="utf-8")

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stdout
        return done.stdout.decode(errors="replace")

    assert "Overfull" not in run(
        "pdflatex", "-halt-on-error", "-interaction=nonstopmode", "handout"
    )
    printed = "".join(run("pdftotext", "-layout", "handout.pdf", "-").split())
    for text in [r"\input{secrets}", "[1cm]50%&", "#2^c~d", '<x>|"y"---z', "α≤", "−1.5"]:
        # Once as a state label and once as an action label.
        assert printed.count(text) >= 2, text
    assert r"\\\end{tabular}" in printed
