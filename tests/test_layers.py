"""Imports point down the layers, and only the table of commands loads by name."""

import ast
from pathlib import Path

import stanprog

PACKAGE = Path(stanprog.__file__).parent
LAYERS = ["cli", "study", "report", "uses", "analyses", "mixed", "engine", "visits", "core"]
MODULES = [path for path in sorted(PACKAGE.rglob("*.py")) if path.parent != PACKAGE]


def imports(path):
    """Each imported name in full, wherever in the module it stands."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def edges():
    for path in MODULES:
        for name in imports(path):
            top, *parts = name.split(".")
            if top == "stanprog" and parts and parts[0] in LAYERS:
                yield path.relative_to(PACKAGE).parts, parts


def test_every_folder_is_a_layer():
    assert {path.relative_to(PACKAGE).parts[0] for path in MODULES} == set(LAYERS)


def test_imports_point_down():
    assert not [(a, b) for a, b in edges() if LAYERS.index(b[0]) < LAYERS.index(a[0])]


def test_no_analysis_imports_another():
    assert not [(a, b) for a, b in edges() if a[0] == b[0] == "analyses" and a[1] != b[1]]


def test_the_command_line_and_studies_import_no_analysis():
    assert not [(a, b) for a, b in edges() if a[0] in ("cli", "study") and b[0] == "analyses"]


def test_only_the_table_of_commands_loads_by_name():
    by_name = {"importlib.import_module", "stanprog.core.commands.resolve"}
    assert [path.name for path in MODULES if by_name & set(imports(path))] == ["commands.py"]
