"""Checks of the set-up, each with its remedy."""

import dataclasses
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from stanprog.core.errors import SetupError
from stanprog.engine.build import executable, executable_path, programs
from stanprog.engine.context import cache_folder
from stanprog.engine.fanout import spread
from stanprog.engine.scratch import require_usable_parent
from stanprog.engine.toolchain import (
    Toolchain,
    ensure_installed,
    locate,
    prepare_folder,
    require_installable,
)

_BUILD_NOW = "at first use, or now with 'stanprog doctor --build'."


@dataclasses.dataclass(frozen=True)
class Finding:
    state: Literal["ok", "pending", "problem"]
    text: str

    def __str__(self) -> str:
        return f"{self.state:8}{self.text}"


def doctor(build: bool = False) -> list[Finding]:
    """Check CmdStan, the compiled programs and the cache. `build` makes what is missing."""
    findings = [_cache()]
    try:
        if build:
            ensure_installed()
            spread(executable, programs())
        if not (toolchain := locate()).installed:
            require_installable()
        findings += [*_cmdstan(toolchain), *map(_program, programs())]
        if any(finding.state == "pending" for finding in findings):
            findings += _room_to_build(toolchain)
        require_usable_parent()
    except SetupError as error:
        findings.append(Finding("problem", str(error)))
    return findings


def _cache() -> Finding:
    folder = cache_folder()
    nearest = next(path for path in [folder, *folder.parents] if path.exists())
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return Finding("ok", f"Fits are cached in {folder}")
    return Finding("problem", f"{folder} cannot be written. Set STANPROG_CACHE to another folder.")


def _cmdstan(toolchain: Toolchain) -> Iterator[Finding]:
    if not toolchain.installed:
        yield Finding("pending", f"CmdStan installs itself in {toolchain.prefix} {_BUILD_NOW}")
    elif toolchain.prefix and not toolchain.stanc.exists():
        yield Finding("problem", f"{toolchain.prefix} is damaged. Delete it to install afresh.")
    else:
        yield Finding("ok", f"CmdStan {toolchain.version} is in {toolchain.cmdstan}")


def _program(program: Path) -> Finding:
    path = executable_path(program)
    if not path.exists():
        return Finding("pending", f"{program.name} compiles {_BUILD_NOW}")
    try:
        variables = None if (toolchain := locate()).prefix else toolchain.environment()
        subprocess.run([path, "info"], capture_output=True, check=True, env=variables)
    except (OSError, subprocess.CalledProcessError):
        return Finding("problem", f"{path} does not run. Delete it to compile it again.")
    return Finding("ok", f"{program.name} is compiled and runs")


def _room_to_build(toolchain: Toolchain) -> Iterator[Finding]:
    folder = prepare_folder()
    if not toolchain.installed and shutil.disk_usage(folder).free < 2e9:
        yield Finding("problem", f"{folder} has under 2 GB free. Set STANPROG_TOOLCHAIN elsewhere.")
    if toolchain.prefix is None:
        toolchain.make()
        compilers = [os.environ["CXX"]] if os.environ.get("CXX") else ["c++", "g++", "clang++"]
        if not any(shutil.which(compiler.split()[0]) for compiler in compilers):
            yield Finding("problem", f"The compiler '{compilers[0]}' is missing. Install it.")
