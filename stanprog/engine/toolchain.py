"""CmdStan and its compiler: the user's own when CMDSTAN is set, otherwise conda-forge's."""

import dataclasses
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

from stanprog.core.errors import SetupError
from stanprog.engine.context import progress

CMDSTAN_VERSION = "2.39.0"
EXE = ".exe" if os.name == "nt" else ""
Value = TypeVar("Value")


def toolchain_folder() -> Path:
    import platformdirs

    chosen = os.environ.get("STANPROG_TOOLCHAIN") or platformdirs.user_cache_dir("stanprog")
    return Path(chosen).absolute()


@dataclasses.dataclass(frozen=True)
class Toolchain:
    """`prefix` is the environment that stanprog manages, or None for the user's CmdStan."""

    cmdstan: Path
    version: str
    prefix: Path | None

    @property
    def installed(self) -> bool:
        return self.prefix is None or (self.prefix / ".complete").exists()

    @property
    def stanc(self) -> Path:
        return self.cmdstan / "bin" / f"stanc{EXE}"

    def environment(self) -> dict[str, str]:
        """The variables for make. The managed compiler ignores the user's own flags."""
        if self.prefix is None:
            variables = dict(os.environ)
            if platform.system() == "Windows":
                # tbb.dll: where CmdStan builds it, and where conda-forge copies it.
                libraries = [self.cmdstan / "stan/lib/stan_math/lib/tbb", self.cmdstan.parent]
                variables["PATH"] = os.pathsep.join(
                    [variables.get("PATH", ""), *map(str, libraries)]
                )
            return variables
        tools = self.prefix / "bin"
        variables = {k: v for k, v in os.environ.items() if not k.endswith("FLAGS") and k != "MAKE"}
        variables["PATH"] = f"{tools}{os.pathsep}{os.environ.get('PATH', '')}"
        for compiler in [*tools.glob("*-clang++"), *tools.glob("*-conda-*-c++")]:
            variables["CXX"] = compiler.name
        if platform.system() == "Darwin":
            variables["SDKROOT"] = variables["CONDA_BUILD_SYSROOT"] = _apple_sdk()
        return variables

    def make(self) -> str:
        """Found on the build's own PATH, which Windows would not search for a bare name."""
        variables = self.environment()
        for name in [variables["MAKE"]] if variables.get("MAKE") else ["make", "mingw32-make"]:
            if path := shutil.which(name, path=variables.get("PATH")):
                return path
        raise SetupError(f"'make' was not found for the CmdStan in '{self.cmdstan}'. Install it.")


def _apple_sdk() -> str:
    """conda-forge's compiler has no system headers of its own on macOS."""
    try:
        # xcrun would open a dialogue if the tools were missing, so ask xcode-select first.
        subprocess.run(["xcode-select", "-p"], capture_output=True, check=True)
        return subprocess.check_output(["xcrun", "--show-sdk-path"], text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        raise SetupError(
            "Compiling on macOS needs Xcode's command line tools. Install them with "
            "'xcode-select --install', then run this again."
        ) from None


def require_installable() -> None:
    """Refuse, before any download, a system on which the installation would not work."""
    if platform.system() == "Windows":
        raise SetupError(
            "stanprog does not install CmdStan on Windows. Run it under WSL, which is Linux "
            "('wsl --install'). Or, untested: run 'conda install -c conda-forge cmdstan' and start "
            "stanprog in that activated environment, or set CMDSTAN to a CmdStan that compiles."
        )
    if platform.system() == "Darwin":
        _apple_sdk()


def locate() -> Toolchain:
    """Where CmdStan is, or will be. Installs nothing."""
    if own := os.environ.get("CMDSTAN"):
        makefile = Path(own, "makefile")
        text = makefile.read_text() if makefile.is_file() else ""
        if not (found := re.search(r"CMDSTAN_VERSION := (\d+)\.(\d+)\S*", text)):
            raise SetupError(f"CMDSTAN is '{own}', which holds no CmdStan. Correct it or unset it.")
        if (int(found[1]), int(found[2])) < (2, 37):
            raise SetupError(
                f"The CmdStan in '{own}' is older than 2.37. Unset CMDSTAN or upgrade."
            )
        return Toolchain(Path(own).absolute(), found[0].split()[-1], None)
    prefix = toolchain_folder() / f"cmdstan-{CMDSTAN_VERSION}"
    return Toolchain(prefix / "bin" / "cmdstan", CMDSTAN_VERSION, prefix)


def prepare_folder() -> Path:
    """The toolchain folder, checked for being fit to build in."""
    folder = toolchain_folder()
    remedy = "Set STANPROG_TOOLCHAIN to a writable folder with no space in its path."
    if re.search(r"\s", str(folder)):
        raise SetupError(f"make cannot build in '{folder}', whose path has a space. {remedy}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".lock").touch()
    except OSError as error:
        raise SetupError(f"Cannot build in '{folder}' ({error.strerror}). {remedy}") from error
    return folder


def ensure_installed() -> Toolchain:
    from filelock import FileLock

    toolchain = locate()
    if toolchain.prefix is None or toolchain.installed:
        return toolchain
    require_installable()
    prefix = toolchain.prefix
    with FileLock(prepare_folder() / ".lock"):
        if not toolchain.installed:
            shutil.rmtree(prefix, ignore_errors=True)
            label = f"Installing CmdStan {CMDSTAN_VERSION} and its compiler (once; 210 MB)"
            with_clock(label, lambda: _install(prefix))
            (prefix / ".complete").touch()
    return toolchain


def with_clock(label: str, work: Callable[[], Value]) -> Value:
    """Show a running clock during slow work. The thread also keeps asyncio apart from Jupyter's."""
    pool = ThreadPoolExecutor(1)
    with progress(label, always=True) as tick:
        future = pool.submit(work)
        pool.shutdown(wait=False)
        while not wait([future], timeout=1).done:
            tick()
    return future.result()


def _install(prefix: Path) -> None:
    """Downloads go beside `prefix` and are then deleted, unless the user keeps a rattler cache."""
    import asyncio

    import rattler

    channel = os.environ.get("STANPROG_CHANNEL") or "conda-forge"
    own = prefix.with_name(f"{prefix.name}.downloads")
    downloads = Path(os.environ.get("RATTLER_CACHE_DIR") or own)

    async def fetch() -> None:
        machine = rattler.VirtualPackage.detect()
        wanted = [f"cmdstan =={CMDSTAN_VERSION}"]
        gateway = rattler.Gateway(cache_dir=downloads / "repodata")
        records = await rattler.solve([channel], wanted, gateway, virtual_packages=machine)
        await rattler.install(records, prefix, cache_dir=downloads / "pkgs", show_progress=False)

    try:
        asyncio.run(fetch())
    except Exception as error:  # rattler's errors share no base class.
        raise SetupError(
            f"CmdStan could not be installed from {channel} ({error}). Check the network and that "
            "2 GB of disk are free. Or set STANPROG_CHANNEL to a mirror of conda-forge, or CMDSTAN "
            "to your own CmdStan."
        ) from error
    finally:
        shutil.rmtree(own, ignore_errors=True)
