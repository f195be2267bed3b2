"""The manual's Python blocks and `gridworlds` commands run, and its links resolve."""

import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pygame
import pytest

import agents
import gridworlds
from agents.app import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)


def find_commands(page):
    lines = (line for block in find_code_blocks(page, "console") for line in block.splitlines())
    return [
        shlex.split(line, comments=True)[2:] for line in lines if line.startswith("$ gridworlds ")
    ]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "assets" / "maps", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_code_blocks(p, "python")], ids=lambda p: p.name
)
def test_python_blocks_run(page, working_directory):
    namespace = {}
    for block in find_code_blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize(
    "arguments", [c for page in PAGES for c in find_commands(page)], ids=" ".join
)
def test_commands_run(arguments, working_directory, monkeypatch):
    monkeypatch.setattr(pygame.event, "get", lambda *_, **__: [pygame.event.Event(pygame.QUIT)])
    assert cli.main(arguments) == 0


def is_valid_link(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (target.exists() and anchor):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_are_valid(page):
    links = re.findall(r'(?:\]\(|src=")([^)":]+)[)"]', page.read_text(encoding="utf-8"))
    assert [link for link in links if not is_valid_link(page, link)] == []


@pytest.mark.parametrize("package", [agents, gridworlds], ids=lambda package: package.__name__)
def test_reference_lists_every_public_name(package):
    listed = set(
        re.findall(r"`(\w+)", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8"))
    )
    assert set(package.__all__) - listed == set()
