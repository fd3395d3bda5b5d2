"""Options of `run`, `release` and `reproduce`."""

import dataclasses

from stanprog.core.options import Options, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    dry_run: bool = option(False, "Show what is cached and what would run, and write nothing.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReleaseOptions(Options):
    per_eye: bool = option(
        False, "Include every table and report, with identifiers. Not for publication."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReproduceOptions(Options):
    data: tuple[str, ...] = option(
        (".",), "An original file, or a folder in which to find it by its checksum. Repeatable."
    )
    cache: bool = option(False, "Reuse fits on disk, instead of computing everything afresh.")
