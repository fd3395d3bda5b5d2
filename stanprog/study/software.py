"""The software of a release: stanprog's own source, and every dependency's exact version."""

import functools
import io
import zipfile
from importlib import metadata

import tomli_w
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stanprog import __version__
from stanprog.engine.build import STAN
from stanprog.engine.cache import PACKAGE, SOURCE_SUFFIXES

SOURCE = f"software/stanprog-{__version__}.zip"


@functools.cache
def versions() -> dict[str, str]:
    """Of everything that stanprog needs, directly or not, as installed."""
    found: dict[str, str] = {}
    waiting = ["stanprog"]
    while waiting:
        for need in map(Requirement, metadata.requires(waiting.pop()) or []):
            name = canonicalize_name(need.name)
            if name not in found and (not need.marker or need.marker.evaluate({"extra": ""})):
                found[name] = metadata.version(name)
                waiting.append(name)
    return dict(sorted(found.items()))


def software_files() -> dict[str, bytes]:
    stan = {f"stan/{path.name}": path.read_bytes() for path in sorted(STAN.glob("*.stan*"))}
    dictionary = {"data_dictionary.md": (STAN.parent / "data_dictionary.md").read_bytes()}
    pins = [f"{name}=={version}" for name, version in versions().items()]
    requirements = "\n".join([*pins, f"./{SOURCE}", ""]).encode()
    return (
        stan | dictionary | {"requirements.txt": requirements, SOURCE: _source(stan | dictionary)}
    )


def _source(beside: dict[str, bytes]) -> bytes:
    """An archive that pip can install, made from the code that is running."""
    needs = [need for need in metadata.requires("stanprog") or [] if "extra" not in need]
    project = {
        "build-system": {"requires": ["hatchling"], "build-backend": "hatchling.build"},
        "project": {
            "name": "stanprog",
            "version": __version__,
            "license": "MIT",
            "dependencies": needs,
        }
        | {"scripts": {"stanprog": "stanprog.cli.main:main"}},
    }
    code = [path for path in sorted(PACKAGE.rglob("*")) if path.suffix in SOURCE_SUFFIXES]
    members = {path.relative_to(PACKAGE).as_posix(): path.read_bytes() for path in code} | beside
    files = {f"stanprog/{name}": content for name, content in members.items()}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in (files | {"pyproject.toml": tomli_w.dumps(project).encode()}).items():
            archive.writestr(zipfile.ZipInfo(f"source/{name}"), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()
