"""A methods paragraph for each run, written from what was actually done."""

import re
from collections.abc import Mapping
from typing import Any

from stanprog import __version__
from stanprog.core.commands import COMMANDS
from stanprog.core.declaration import Facts
from stanprog.core.errors import counted
from stanprog.visits.declaration import RULES


def methods_text(summaries: Mapping[str, Facts], cmdstan: str) -> str:
    """Markdown. Users' text is escaped, so that it stays text."""
    paragraphs = [
        f"## {_escaped(name)}\n\n{_escaped(_paragraph(s))}" for name, s in summaries.items()
    ]
    known = {k: v for command in COMMANDS.values() for k, v in command.references.items()}
    cited = [f"- {full}" for short, full in known.items() if short in " ".join(paragraphs)]
    software = (
        f"All analyses used stanprog {__version__}, whose Stan programs run in CmdStan {cmdstan}."
    )
    return (
        "\n\n".join(["# Methods", software, *paragraphs, "## References", "\n".join(cited)]) + "\n"
    )


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*<>\[\]])", r"\\\1", " ".join(text.split()))


def _words(value: Any) -> str:
    if isinstance(value, list):
        return " and ".join(map(_words, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def _paragraph(summary: Facts) -> str:
    settings = summary["settings"]
    said = {name: _words(value) for name, value in settings.items()}
    sentences = []
    if "patients" in summary:
        sentences.append(
            f"The analysis used {counted(summary['eyes'], 'eye')} of "
            f"{counted(summary['patients'], 'patient')}."
        )
    rules = [
        text.format(said[name])
        for name, text in RULES.items()
        if settings.get(name) not in (None, [])
    ]
    if rules:
        sentences.append(f"Inclusion required {', '.join(rules)}.")
    if describe := COMMANDS[summary["command"]].methods:
        sentences.append(describe(summary, said))
    sentences.append(f"The seed was {said['seed']}.")
    if not summary["converged"]:
        sentences.append("THIS FIT FAILED ITS CONVERGENCE CHECKS.")
    return " ".join(sentences + summary["notes"])
