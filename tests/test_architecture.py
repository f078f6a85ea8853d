"""Imports point one way."""

import ast
import graphlib
from pathlib import Path

import tfrl

PACKAGE = Path(tfrl.__file__).parent
# A package may import only those on later lines.
LAYERS = [
    "__main__",
    "cli",
    "__init__",
    "api",
    "checkup reports",
    "experiments",
    "session",
    "distributed",
    "config",
    "training",
    "agents replay",
    "envs networks augment",
    "batch",
    "losses",
    "rng device plots",
    "across files memory",
    "runtime",
    "renderer",
    "errors",
]
DEPTH = {name: depth for depth, line in enumerate(LAYERS) for name in line.split()}
MODULES = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}


def imported(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith("tfrl."):
            for name in (f"{node.module}.{alias.name}".removeprefix("tfrl.") for alias in node.names):
                yield name if name in MODULES else name.rpartition(".")[0] or name


def test_packages_import_only_those_below_them():
    pairs = {(module, name) for module in MODULES for name in imported(module)}
    packages = {(module, name, module.split(".")[0], name.split(".")[0]) for module, name in pairs}
    assert len(packages) > 100
    assert not [(module, name) for module, name, a, b in packages if a != b and DEPTH[a] >= DEPTH[b]]


def test_no_modules_import_each_other():
    assert len(list(graphlib.TopologicalSorter({m: set(imported(m)) for m in MODULES}).static_order())) >= len(MODULES)
