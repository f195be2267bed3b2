"""Imports run one way: world → table → model → solution → picture."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("gridworlds", "agents")
TABLE, CORE, JIT = "gridworlds.table", "agents.core", "agents.jit"
GRAPH, LINALG, BOUNDS = "agents.graph", "agents.linalg", "agents.bounds"
SOLVERS, PLANNING, EVALUATION = "agents.solvers", "agents.planning", "agents.evaluation"
ALLOWED_IMPORTS = {
    TABLE: [],
    "gridworlds.grid": [TABLE],
    "gridworlds.maps": [TABLE, "gridworlds.grid"],
    "gridworlds.worlds": [TABLE, "gridworlds.grid", "gridworlds.maps"],
    "gridworlds.drawing": [TABLE],
    "gridworlds.env": [
        TABLE,
        "gridworlds.grid",
        "gridworlds.maps",
        "gridworlds.worlds",
        "gridworlds.drawing",
    ],
    "gridworlds.tabulation": [TABLE, "gridworlds.env", "gridworlds.worlds"],
    CORE: [TABLE],
    JIT: [TABLE, CORE],
    GRAPH: [TABLE, CORE, JIT],
    LINALG: [TABLE, CORE, JIT],
    BOUNDS: [TABLE, CORE, JIT, GRAPH],
    SOLVERS: [TABLE, CORE, JIT, GRAPH, LINALG, BOUNDS],
    PLANNING: [TABLE, CORE, JIT, GRAPH, LINALG, BOUNDS, SOLVERS],
    EVALUATION: [TABLE, CORE, SOLVERS, PLANNING],
    "agents.learning": [TABLE, CORE, JIT, PLANNING, EVALUATION],
    "agents.app": PACKAGES,
}


def is_in_package(module, *packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def find_imports(path):
    """Yield every imported module, including those in functions and `TYPE_CHECKING` blocks."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in FILES else node.module


FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}
ALL_IMPORTS = {module: set(find_imports(path)) for module, path in FILES.items()}
IMPORTS = {
    module: {n for n in names if is_in_package(n, *PACKAGES)}
    for module, names in ALL_IMPORTS.items()
}


@pytest.mark.parametrize("layer", ALLOWED_IMPORTS)
def test_each_layer_imports_only_lower_layers(layer):
    modules = [name for name in IMPORTS if is_in_package(name, layer)]
    assert modules
    violations = [
        (m, n)
        for m in modules
        for n in IMPORTS[m]
        if not is_in_package(n, layer, *ALLOWED_IMPORTS[layer])
    ]
    assert violations == []


def test_every_module_belongs_to_a_layer():
    assert {module for module in FILES if not is_in_package(module, *ALLOWED_IMPORTS)} == set(
        PACKAGES
    )


def test_imports_are_acyclic():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(FILES)


def test_only_jit_imports_numba_and_no_private_module_is_imported():
    for module, names in ALL_IMPORTS.items():
        assert is_in_package(module, JIT) or not any(is_in_package(name, "numba") for name in names)
        assert not any("._" in name for name in names), module


def test_import_does_not_load_matplotlib_pygame_or_numba():
    script = """
import sys, gridworlds
assert "agents" not in sys.modules
import agents
assert not {"matplotlib", "pygame", "numba"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, timeout=120)
