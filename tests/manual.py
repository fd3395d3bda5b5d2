"""The manual's examples: finding them, running them, and putting their real output in the pages.

A `text` block straight after an `sh` block holds what that block's last command prints. An image
`figures/PAGE-NAME.svg` is the figure NAME of the page's first result that has one.

Usage: python tests/manual.py [PAGE ...]    rewrites those blocks and images
"""

import contextlib
import io
import re
import shlex
import sys
import tempfile
import textwrap
from pathlib import Path

from stanprog.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"(```sh\n((?:(?!```).)*)```\n)(?:\n```text\n(.*?)```\n)?", re.S)


def save_study(text):
    """A page's `toml` block is the study.toml of its commands."""
    for block in re.findall(r"```toml\n(.*?)```", text, re.S):
        Path("study.toml").write_text(block)


def run(block):
    """Run an `sh` block's stanprog commands, and return what the last one prints."""
    printed = io.StringIO()
    for line in block.replace("\\\n", " ").splitlines():
        if line.startswith("stanprog "):
            with contextlib.redirect_stdout(printed := io.StringIO()):
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
    return wrapped(printed.getvalue())


def wrapped(text):
    return "".join(f"{textwrap.fill(line, 100)}\n" for line in text.splitlines())


def refresh(page):
    def with_output(example):
        printed = run(example[2])
        return example[1] if example[3] is None else f"{example[1]}\n```text\n{printed}```\n"

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        save_study(page.read_text())
        text = EXAMPLE.sub(with_output, page.read_text())
        for target, name in re.findall(rf"\]\((\S*figures/{page.stem}-(\w+\.svg))\)", text):
            first = min(Path().glob(f"**/figures/{name}"), key=lambda path: path.stat().st_mtime)
            (page.parent / target).parent.mkdir(exist_ok=True)
            (page.parent / target).write_bytes(first.read_bytes())
    page.write_text(text)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(page)
