"""`stanprog structure`: each eye's field trend, with its imaging trend as the prior."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.structure import wording
from stanprog.analyses.structure.analysis import Plan, Series, analyse
from stanprog.analyses.structure.evaluation import evaluate, rank_sum
from stanprog.analyses.structure.example import choose_eye, work_through
from stanprog.analyses.structure.options import StructureOptions
from stanprog.analyses.structure.pairs import Paired, read_pairs
from stanprog.core.bundle import Bundle
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.cache import cached
from stanprog.engine.context import running
from stanprog.engine.fanout import spread
from stanprog.visits.files import Source

_INNER = ["prior_c0", "prior_d0"]


@takes(StructureOptions)
def fit_structure(data: Source, images: Source | None = None, **options: Any) -> Result:
    """Estimate each eye's visual-field slope, with the slope of its imaging as the prior.

    `images` is a DataFrame or path with the imaging tests, when `data` does not hold them.
    Every table has a `structure` column. The summary describes the first structural measure,
    and lists all of them under `sectors`.
    """
    chosen = StructureOptions.given(options)
    plan = Plan(chosen.prior, chosen.scale, chosen.at, chosen.longest_series)
    with running(chosen):
        paired = read_pairs(data, images, chosen)
        shown = choose_eye(paired[0].fields.eyes, chosen.show_patient, chosen.show_eye)
        series = [_series(pairs, chosen) for pairs in paired]
        baselines = [_baseline(*both, chosen) for both in zip(paired, series, strict=True)]
        analyses, stored = zip(*spread(functools.partial(_analysed, plan), series), strict=True)
    sectors = [_label(*parts, chosen) for parts in zip(paired, analyses, baselines, strict=True)]
    figures = [sector.figures for sector in sectors]
    notes = [note for sector in sectors for note in wording.notes(sector.figures, len(sectors) > 1)]
    notes = paired[0].fields.notes() + notes
    example = work_through(series[0], analyses[0], shown)
    return Result.of(
        "structure",
        chosen,
        wording.headline(figures[0], chosen.unit),
        figures[0] | {"sectors": figures, "from_cache": all(stored)},
        notes=notes,
        tables=_stacked(sectors),
        details={
            "pairs": pd.DataFrame({"structure": series[0].structure, "outcome": series[0].outcome}),
            "example": example | dict(paired[0].fields.eyes.loc[shown, ["patient", "eye"]]),
        },
    )


def _series(pairs: Paired, options: StructureOptions) -> Series:
    table, structure = pairs.fields.table, pairs.images.numbers(pairs.sector.structure)
    apart = (pairs.images.table["time"] - table["time"]).round(10)
    return Series(
        patient=table["patient_index"].to_numpy(),
        eye=table["eye_index"].to_numpy(),
        years=table["years"].to_numpy(),
        outcome=pairs.fields.numbers(pairs.sector.outcome),
        image_years=(table["years"] + apart).to_numpy(),
        structure=10 * np.log10(structure) if options.structure_to_db else structure,
    )


def _analysed(plan: Plan, series: Series) -> tuple[Bundle, bool]:
    return cached("structure", [series, plan], lambda: analyse(series, plan))


def _baseline(pairs: Paired, series: Series, options: StructureOptions) -> pd.DataFrame:
    """The paper's Table 1. An `age` column that was not asked for may hold anything."""
    fields, (first, last) = pairs.fields, series.bounds()
    measures = {}
    if options.age:
        measures[options.age] = fields.numbers(options.age)[first]
    elif fields.sheet.has("age"):
        measures["age"] = fields.averaged(fields.sheet.try_numbers("age")[0])[first]
    measures |= {
        pairs.sector.outcome: series.outcome[first],
        pairs.sector.structure + " (dB)" * options.structure_to_db: series.structure[first],
        "follow-up (years)": series.years[last],
        "pairs": last - first + 1.0,
    }
    table = pd.DataFrame(measures).dropna(axis=1, how="all").quantile([0.5, 0.25, 0.75]).T
    table.columns = ["median", "lower_quartile", "upper_quartile"]
    return table.rename_axis("measure").reset_index()


@dataclasses.dataclass(frozen=True)
class _Labelled:
    figures: dict[str, Any]
    tables: dict[str, pd.DataFrame]


def _label(
    pairs: Paired, analysis: Bundle, baseline: pd.DataFrame, options: StructureOptions
) -> _Labelled:
    """Put the patients' names to an analysis, and evaluate it."""
    fields, excluded = pairs.fields, pairs.excluded
    eyes = _named(analysis["eyes"], fields.eyes)
    tables = {"eyes": eyes, "forecast": _named(analysis["forecast"], fields.eyes)}
    figures = {
        "structure": pairs.sector.structure,
        "outcome": pairs.sector.outcome,
        **fields.counts(),
        "rows_excluded": len(excluded),
        **analysis["figures"],
        "fallback": analysis["fallback"],
        "mean_slope": eyes["slope"].mean(),
        "eyes_worsening": int((eyes["slope_upper"] < 0).sum()),
        "ols_eyes_worsening": int((eyes["ols_slope_upper"] < 0).sum()),
        "eyes_collinear": int((eyes["collinear"] != "no").sum()),
        "regressions": 0,
    }
    if len(analysis["predictions"]) and not analysis["fallback"]:
        predictions = _named(analysis["predictions"], fields.table)
        scores, compared = evaluate(predictions)
        if options.image_sd:
            quality = pd.Series(pairs.images.numbers(options.image_sd))
            usual = quality.groupby(fields.table["patient"]).mean()[compared["patients"]["patient"]]
            scores |= rank_sum(compared["patients"], usual, "image_sd")
        figures |= scores
        tables |= {"predictions": predictions, **compared, "calibration": analysis["calibration"]}
    return _Labelled(figures, tables | {"baseline": baseline, "excluded": excluded})


def _named(table: pd.DataFrame, names: pd.DataFrame) -> pd.DataFrame:
    """`table` is indexed by the lines of `names`."""
    labels = names[["patient", "eye"]].iloc[table.index].reset_index(drop=True)
    return labels.join(table.drop(columns=_INNER, errors="ignore").reset_index(drop=True))


def _stacked(sectors: list[_Labelled]) -> dict[str, pd.DataFrame]:
    parts: dict[str, list[pd.DataFrame]] = {}
    for sector in sectors:
        for name, table in sector.tables.items():
            parts.setdefault(name, []).append(table.assign(structure=sector.figures["structure"]))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}
