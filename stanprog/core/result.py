"""What every analysis returns, and how it is saved and opened again."""

from __future__ import annotations

import dataclasses
import html
import io
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from stanprog import __version__
from stanprog.core.arrays import Floats
from stanprog.core.bundle import Content, as_bytes, json_bytes, plain, unpack, write_bundle
from stanprog.core.commands import COMMANDS, hook
from stanprog.core.digits import number
from stanprog.core.errors import InputError
from stanprog.core.options import DEFAULT_SEED, Options
from stanprog.core.output import write_csv, write_folder

if TYPE_CHECKING:
    import xarray


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Each of `tables` is also an attribute (`fit.eyes`), and is saved as a CSV file.

    `model` is saved as model.json. `draws` maps a parameter to its (chain, draw)
    array. `details` holds whatever else the report needs.
    """

    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    model: dict[str, Any] | None = None
    draws: dict[str, Floats] | None = None
    details: dict[str, Any] = dataclasses.field(default_factory=dict)
    use_cache: bool = False

    @classmethod
    def of(
        cls,
        command: str,
        options: Options,
        headline: str,
        figures: dict[str, Any],
        *,
        problems: Sequence[str] = (),
        notes: Sequence[str] = (),
        **parts: Any,
    ) -> Self:
        """`headline` is the answer in a sentence. Any of `problems` fails the convergence check."""
        summary = {
            "format_version": 1,
            "stanprog": __version__,
            "command": command,
            "headline": headline,
            **figures,
            "converged": not problems,
            "problems": problems,
            "notes": notes,
            "settings": options.settings(),
        }
        return cls(summary=plain(summary), use_cache=options.cache, **parts)

    def __getattr__(self, name: str) -> pd.DataFrame:
        tables = self.__dict__.get("tables", {})
        if name not in tables:
            raise AttributeError(f"There is no '{name}'. The tables are {', '.join(tables)}.")
        return tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def __repr__(self) -> str:
        problems = [f"NOT CONVERGED: {problem}" for problem in self.summary["problems"]]
        notes = [f"Note: {note}" for note in self.summary["notes"]]
        return "\n".join([*problems, self.summary["headline"], *notes])

    def _repr_html_(self) -> str:
        """For notebooks: the words, and each table's first rows. The first is open."""
        lines = [f"<p>{html.escape(line)}</p>" for line in repr(self).splitlines()]
        for i, (name, table) in enumerate(self.tables.items()):
            title = f"<summary>{html.escape(name)} ({len(table):,} rows)</summary>"
            rows = table.to_html(index=False, max_rows=20, float_format=number, na_rep="")
            lines.append(f"<details{' open' * (i == 0)}>{title}{rows}</details>")
        return "\n".join(lines)

    @property
    def converged(self) -> bool:
        return self.summary["converged"]

    @property
    def posterior(self) -> xarray.DataTree | None:
        """The population parameters' draws, for ArviZ. None when nothing was sampled."""
        if self.draws is None:
            return None
        import xarray

        with xarray.open_datatree(io.BytesIO(_netcdf(self.draws)), engine="h5netcdf") as tree:
            return tree.load()

    def predict(self, data: Any = None, **options: Any) -> pd.DataFrame:
        """The forecast table of `stanprog.predict`. Without `data`, for the fitted eyes."""
        return hook("forecast")(self, data, options)

    def __getitem__(self, outcome: str) -> Result:
        """Of a fit of several outcomes, the result of one."""
        parts = self.details.get("parts", {})
        if outcome not in parts:
            raise KeyError(f"There is no outcome {outcome!r} among several: {', '.join(parts)}")
        return Result(**parts[outcome], use_cache=self.use_cache)

    @property
    def figures(self) -> dict[str, Any]:
        """The report's figures by name, as Matplotlib objects that are drawn afresh."""
        return hook("figures")(self)

    def slope_draws(self, draws: int = 1000, seed: int = DEFAULT_SEED) -> pd.DataFrame:
        """Posterior draws of the eyes' true slopes: a row per draw, a column per (patient, eye)."""
        return hook("slope draws")(self, draws, seed)

    def to_arviz(self) -> xarray.DataTree:
        """`posterior` with each patient's log-likelihood, for ArviZ's `loo` and `compare`."""
        import xarray

        patients, values = hook("log-likelihood")(self)
        tree = self.posterior
        assert tree is not None
        variable = {
            self.summary["settings"]["outcome"].replace("/", "∕"): (
                ("chain", "draw", "patient"),
                values,
            )
        }
        coordinates = {**tree["posterior"].coords, "patient": patients}
        tree["log_likelihood"] = xarray.DataTree(xarray.Dataset(variable, coordinates))
        return tree

    def contents(self) -> dict[str, Any]:
        return {n: getattr(self, n) for n in ("summary", "tables", "model", "draws", "details")}

    def save(self, out: str | os.PathLike[str], report: bool | None = None) -> Path:
        """Write the same folder as the command line's --out."""
        write_folder(Path(out), self.summary["command"], self._writers(report))
        return Path(out)

    def report_files(self) -> dict[str, bytes]:
        return hook("report")(self)

    def files(self, report: bool | None = None) -> dict[str, bytes]:
        return {name: as_bytes(content) for name, content in self._writers(report).items()}

    def _writers(self, report: bool | None) -> dict[str, Content]:
        command = self.summary["command"]
        files: dict[str, Content] = {
            f"{name}.csv": partial(write_csv, table) for name, table in self.tables.items()
        }
        if self.model is not None:
            files["model.json"] = json_bytes(self.model)
        if self.draws is not None:
            files["posterior.nc"] = _netcdf(self.draws)
        wanted = COMMANDS[command].report_by_default if report is None else report
        if wanted or "pages" in self.details:
            files |= self.report_files()
        outcomes = list(self.details.get("parts", ()))
        for outcome, folder in zip(outcomes, folder_names(outcomes), strict=True):
            files |= {
                f"{folder}/{name}": part for name, part in self[outcome]._writers(report).items()
            }
        files["fit.zip"] = partial(write_bundle, self.contents())
        return files | {"summary.json": json_bytes(self.summary)}


def folder_names(labels: Sequence[str]) -> list[str]:
    """Safe on any file system, and distinct where letter case does not count."""
    folders = [re.sub(r"[^\w-]+", "_", label)[:60] for label in labels]
    if len({"figures", *map(str.casefold, folders)}) <= len(folders):
        return [f"{number}_{folder}" for number, folder in enumerate(folders, 1)]
    return folders


def _netcdf(draws: dict[str, Floats]) -> bytes:
    """ArviZ's layout. xarray's own writer cannot write to memory beside a Dask client."""
    import h5netcdf

    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.attrs["format_version"] = 1
        group = file.create_group("posterior")
        sizes = dict(zip(("chain", "draw"), next(iter(draws.values())).shape, strict=True))
        group.dimensions = sizes
        for name, size in sizes.items():
            group.create_variable(name, (name,), data=np.arange(size))
        for name, values in draws.items():
            # netCDF reserves the slash, which a covariate's name may hold.
            group.create_variable(name.replace("/", "∕"), tuple(sizes), data=values)
    return buffer.getvalue()


def load(folder: str | os.PathLike[str]) -> Result:
    """Open a saved result. CmdStan is not needed."""
    path = Path(folder) if Path(folder).is_file() else Path(folder) / "fit.zip"
    if not path.is_file():
        raise InputError(f"'{folder}' holds no finished result (fit.zip). Give an --out folder.")
    return Result(**unpack(path, f"'{path}'"))
