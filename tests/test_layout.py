"""The import rules that docs/architecture.md states."""

import ast
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter

import pytest
from support import ROOT

PACKAGE = "streetnet_platform"
LIBRARY = ROOT / PACKAGE


def module_of(path):
    return tuple(path.relative_to(ROOT).with_suffix("").parts[path.is_relative_to(LIBRARY) :])


# A module is its path within the package, such as ("ranking", "models", "svm").
FILES = {
    module_of(path): path
    for top in (LIBRARY, ROOT / "assets", ROOT / "resources")
    for path in top.rglob("*.py")
}


def imports_of(module):
    """Dotted names. Imports inside functions count too, which running would not show."""
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [PACKAGE, *module[: -node.level]] if node.level else []
            yield from (".".join(filter(None, [*base, node.module, a.name])) for a in node.names)


def own_imports(module):
    for first, *parts in (name.split(".") for name in imports_of(module)):
        if first == PACKAGE:
            choices = [tuple(parts), (*parts, "__init__"), tuple(parts[:-1])]
            yield next(c for c in [*choices, (*parts[:-1], "__init__")] if c in FILES)


EDGES = {(module, other) for module in FILES for other in own_imports(module)}


def imported_by(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


@pytest.mark.parametrize(
    "node",
    [lambda module: module, lambda module: module[:-1] or module, lambda module: module[:1]],
    ids=["files", "packages", "top-level packages"],
)
def test_imports_form_no_cycle(node):
    graph = TopologicalSorter()
    for module, other in EDGES:
        if node(module) != node(other):
            graph.add(node(module), node(other))
    assert len(list(graph.static_order())) > 20


def test_the_root_has_few_loose_files():
    assert len(list(LIBRARY.glob("*.py"))) <= 8


@pytest.mark.parametrize(
    ("target", "allowed"),
    [
        ("reports", {"commands", "assets"}),
        ("assets", {"commands", "definitions", "project"}),
        ("resources", {"assets"}),
        ("commands", {"cli", "project"}),
    ],
)
def test_only_the_outer_layers_import(target, allowed):
    users = {module[0] for module, other in EDGES if other[0] == target} - {target}
    assert users
    assert users <= allowed


def test_only_the_doors_know_dagster_and_only_its_public_names():
    users = {m[0] for m in FILES if any(name.startswith("dagster") for name in imports_of(m))}
    assert users == {"assets", "resources", "definitions"}
    assert not [path for path in FILES.values() if "dagster._" in path.read_text()]


def test_the_numerics_run_on_a_bare_host():
    bare = ("features", "evaluation", "ranking", "forecasting", "geolocation")
    names = [".".join(module).removesuffix(".__init__") for module in FILES if module[0] in bare]
    loaded = imported_by("\n".join(f"import {PACKAGE}.{name}" for name in names))
    assert not loaded & {"dagster", "mlflow", "duckdb", "geopandas"}


@pytest.mark.parametrize(
    ("code", "also"),
    [
        ("from streetnet_platform.definitions import defs; defs().resolve_asset_graph()", set()),
        ("import streetnet_platform.cli", {"dagster", "pandas", "numpy"}),
    ],
)
def test_loading_is_light(code, also, tmp_path):
    assert not imported_by(code) & ({"torch", "mlflow", "geopandas", "duckdb"} | also)
    assert not list(tmp_path.iterdir())


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join((PACKAGE, *module[:-1])) for module in FILES}
