"""Check that every Stan file is as `stanc --auto-format` writes it. `--fix` rewrites them."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from stanprog.engine.toolchain import ensure_installed

ROOT = Path(__file__).parent.parent


def needs(path: Path) -> list[str]:
    """A file of functions may call those that a program includes before it."""
    for program in sorted(ROOT.glob("stan/*.stan")):
        includes = re.findall(r"#include \S+", program.read_text())
        if f"#include {path.name}" in includes:
            return includes[: includes.index(f"#include {path.name}")]
    return []


def formatted(path: Path) -> str:
    command = [ensure_installed().stanc, "--auto-format", "--max-line-length=100"]
    command += [f"--include-paths={ROOT / 'stan'}"]
    with tempfile.TemporaryDirectory() as folder:
        whole = Path(folder, path.name)
        whole.write_text("\n".join([*needs(path), path.read_text()]))
        text = subprocess.run([*command, whole], check=True, stdout=subprocess.PIPE, text=True)
    return re.sub(r"\A(#include \S+\s*)+", "", text.stdout)


def main(arguments: list[str]) -> int:
    paths = [Path(argument) for argument in arguments if argument != "--fix"]
    paths = paths or sorted([*ROOT.glob("stan/*.stan*"), *ROOT.glob("tests/**/*.stan")])
    untidy = {path: text for path in paths if (text := formatted(path)) != path.read_text()}
    for path, text in untidy.items():
        if "--fix" in arguments:
            path.write_text(text)
        else:
            print(f"{path} is not formatted. Run scripts/check_stan_format.py --fix.")
    return int(bool(untidy) and "--fix" not in arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
