"""Each Stan program compiled once, in a private folder, and renamed into place."""

import hashlib
import os
import platform
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from stanprog.core.errors import SetupError
from stanprog.engine.processes import folder_prefix
from stanprog.engine.toolchain import (
    EXE,
    Toolchain,
    ensure_installed,
    locate,
    prepare_folder,
    toolchain_folder,
    with_clock,
)

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the programs inside the package; a checkout keeps them beside it.
STAN = _PACKAGE / "stan" if (_PACKAGE / "stan").is_dir() else _PACKAGE.parent / "stan"
# Set as preprocessor flags, these leave CmdStan's own prebuilt objects valid.
FLAGS = ["CPPFLAGS=-DNDEBUG -DSTAN_NO_RANGE_CHECKS"]


def programs() -> list[Path]:
    return sorted(STAN.glob("*.stan"))


def expanded_source(program: Path) -> str:
    """The program with its includes, found beside it or in stanprog's own `stan` folder."""

    def include(line: re.Match[str]) -> str:
        beside = program.parent / line[1]
        return expanded_source(beside if beside.exists() else STAN / line[1])

    return re.sub(r"(?m)^ *#include (\S+)", include, program.read_text(encoding="utf-8"))


def executable_path(program: Path) -> Path:
    toolchain = locate()
    compiler = "managed" if toolchain.prefix else os.environ.get("CXX", "default")
    machine = [platform.system(), platform.machine()]
    parts = [expanded_source(program), FLAGS, compiler, machine, toolchain]
    key = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
    return toolchain_folder() / "programs" / f"{program.stem}_{key}{EXE}"


def executable(program: Path) -> Path:
    """A finished build needs no lock and no write access, so a toolchain can be read-only."""
    target = executable_path(program)
    if not target.exists():
        from filelock import FileLock

        toolchain = ensure_installed()
        with FileLock(prepare_folder() / f".{target.name}.lock"):
            if not target.exists():
                label = f"Compiling {program.name} (once; about a minute)"
                with_clock(label, partial(_compile, toolchain, program, target, folder_prefix()))
    return target


def _compile(toolchain: Toolchain, program: Path, target: Path, prefix: str) -> None:
    target.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=prefix) as folder:
        built = Path(folder, program.stem + EXE)
        Path(folder, program.name).write_text(expanded_source(program), encoding="utf-8")
        done = subprocess.run(
            [toolchain.make(), *FLAGS, built.as_posix()],
            cwd=toolchain.cmdstan,
            env=toolchain.environment(),
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            lines = done.stderr.splitlines()
            said = [line for line in lines if " error: " in line][:3] or lines[-15:]
            raise SetupError(
                f"{program.name} did not compile. Check that 4 GB of memory are free, then run "
                "'stanprog doctor'. The compiler said:\n" + "\n".join(s[-400:] for s in said)
            )
        os.replace(built, target)
