"""The declarations are whole, and the command line and studies need nothing else."""

import ast
import dataclasses
from pathlib import Path

import pytest

import stanprog
from stanprog.core.commands import COMMANDS, DECLARATIONS, options_of
from stanprog.study.plan import read_study


def test_no_name_is_declared_twice():
    for part in ("commands", "simulators", "hooks"):
        names = [name for each in DECLARATIONS for name in getattr(each, part)]
        assert len(names) == len(set(names))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_declaration_names_only_options_and_tables_that_exist(name):
    command, release = COMMANDS[name], COMMANDS[name].release
    implied = [key for options in command.implied.values() for key in options]
    fields = {field.name for field in dataclasses.fields(options_of(name))}
    assert {*command.columns, *command.layout, *command.personal, *implied} <= fields
    drawn = {table for tables in release.figures.values() for table in tables}
    assert {*drawn, *(release.model or ())} <= set(release.tables)
    assert command.methods or command.alias_of


def test_the_command_line_and_studies_know_no_analysis_by_name():
    package = Path(stanprog.__file__).parent
    for path in [*package.glob("cli/*.py"), *package.glob("study/*.py")]:
        nodes = ast.walk(ast.parse(path.read_text()))
        texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
        assert not texts & set(COMMANDS), path


@pytest.mark.parametrize(
    ("head", "own", "eyes"),
    [("format_version = 1", "", 30), ("format_version = 1", "eyes = 40", 40), ("", "", None)],
)
def test_an_older_study_file_keeps_its_meaning(monkeypatch, tmp_path, head, own, eyes):
    older = dataclasses.replace(COMMANDS["demo"], implied={1: {"eyes": 30}})
    monkeypatch.setitem(COMMANDS, "demo", older)
    (tmp_path / "study.toml").write_text(f'{head}\n[[analysis]]\ncommand = "demo"\n{own}')
    assert read_study(tmp_path / "study.toml", 1)[0].jobs[0].options.get("eyes") == eyes
