"""The docs' examples run, and the data dictionary names everything that they write."""

import re

import pytest
from manual import EXAMPLE, PAGES, ROOT, run, save_study

from stanprog.core.result import Result


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def wording(text):
    """Without the numbers, whose last digits differ between machines."""
    return re.sub(r"[-−+<>]?\d[\d.,]*", " ", text).split()


def documented(command):
    """The words, and those in backticks, of a command's section and those it builds on."""
    sections = dict(
        re.findall(
            r"(?ms)^## ([^\n]+)\n(.*?)(?=^## |\Z)", (ROOT / "data_dictionary.md").read_text()
        )
    )
    builds_on = {
        "predict": ["rates", "growth", "fields"],
        "backtest": ["fields"],
        "growth": ["rates"],
        "appraise": ["distribution"],
        "shrink": ["rates"],
        "distribution": ["rates"],
    }
    text = " ".join(
        sections[name] for name in ["All commands", command, *builds_on.get(command, [])]
    )
    return set(re.findall(r"[\w.]+", text)), set(re.findall(r"`([^`]+)`", text))


@pytest.mark.parametrize("page", [p for p in PAGES if "```" in p.read_text()], ids=lambda p: p.stem)
def test_examples_run_and_their_output_is_in_the_dictionary(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results, of = [], Result.of.__func__
    monkeypatch.setattr(
        Result, "of", classmethod(lambda *a, **k: results.append(of(*a, **k)) or results[-1])
    )
    save_study(page.read_text())
    for _, block, shown in EXAMPLE.findall(page.read_text()):
        printed = run(block)
        assert not shown or wording(shown) == wording(printed), "run tests/manual.py"
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    for result in results:
        words, quoted = documented(result.summary["command"])
        assert not {f"{name}.csv" for name in result.tables} - words
        assert not {column for table in result.tables.values() for column in table} - quoted
        assert not set(result.summary) - quoted


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
