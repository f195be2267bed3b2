"""Every public function has a `>>>` example, and every example runs."""

import doctest
import importlib
import inspect
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import agents
import gridworlds

ROOT = Path(__file__).parent.parent
PACKAGES = (agents, gridworlds)
MODULES_WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for package in PACKAGES
    for path in (ROOT / package.__name__).rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
def test_examples_pass(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    try:
        module = importlib.import_module(module_name)
        results = doctest.testmod(module, verbose=False, optionflags=flags)
    finally:
        plt.close("all")
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_public_functions_have_examples(package):
    functions = filter(inspect.isfunction, (getattr(package, name) for name in package.__all__))
    assert [each.__name__ for each in functions if ">>> " not in (each.__doc__ or "")] == []
