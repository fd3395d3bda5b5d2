"""`backtest` without an outcome: every point of the later visual fields is forecast."""

import dataclasses
import os

from stanprog.analyses.fields.backtest import later_fields
from stanprog.analyses.fields.options import FieldsOptions
from stanprog.analyses.fields.series import is_dicom, read_fields
from stanprog.core.errors import InputError
from stanprog.core.options import flag
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.uses.validation.errors import error_tables, headline
from stanprog.uses.validation.options import BacktestOptions
from stanprog.visits.files import Source


def backtest_fields(data: Source, options: BacktestOptions) -> Result:
    if not (options.field_points or is_dicom(data)):
        raise InputError("--outcome is needed. Name the measurement's column, or --field-points.")
    own = _field_options(options)
    with running(own):
        fields = read_fields(data, own)
        histories = [
            k for k in sorted(set(options.history)) if k < fields.visits.eyes["visits"].max()
        ]
        if not histories:
            raise InputError("No eye has a field to forecast. Lower --history, or add follow-up.")
        forecasts, populations = later_fields(fields, histories, options.folds, own)
    tables = error_tables(forecasts, options.bootstrap, options.seed)
    shipped = "With so few patients, or as asked, the shipped population was used and not refitted."
    grid = options.grid and os.path.basename(options.grid)
    return Result.of(
        "backtest",
        dataclasses.replace(options, outcome="sensitivity", unit="dB", grid=grid),
        headline(tables["errors"], "dB"),
        fields.visits.counts()
        | {"grid": fields.grid.name, "from_cache": all(one["from_cache"] for one in populations)},
        problems=[problem for one in populations for problem in one["problems"]],
        notes=fields.notes + [shipped] * (not all(one["eyes"] for one in populations)),
        tables=tables | {"forecasts": forecasts, "excluded": fields.visits.excluded},
    )


def _field_options(options: BacktestOptions) -> FieldsOptions:
    """An option of the single-outcome model is refused, since it would have no effect."""
    given, usual = vars(options), vars(BacktestOptions())
    shared = {field.name for field in dataclasses.fields(FieldsOptions)}
    for name in given.keys() - shared - {"history", "folds", "bootstrap"}:
        if given[name] != usual[name]:
            raise InputError(f"{flag(name)} needs --outcome. Give both, or neither.")
    return FieldsOptions.given({name: given[name] for name in shared & given.keys()})
