"""`stanprog structure`: each eye's field trend, with its imaging trend as the prior."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.structure import default, paper
from stanprog.analyses.structure.evaluation import evaluate, rank_sum
from stanprog.analyses.structure.example import choose_eye, work_through
from stanprog.analyses.structure.headline import headline, notes
from stanprog.analyses.structure.lines import last_visits
from stanprog.analyses.structure.options import StructureOptions
from stanprog.analyses.structure.pairs import by_eye, in_pairs
from stanprog.analyses.structure.population import Fitting, default_variant
from stanprog.analyses.structure.reading import Tests, read_tests
from stanprog.analyses.structure.series import Series
from stanprog.core.bundle import Bundle
from stanprog.core.errors import InputError, listing
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.cache import cached
from stanprog.engine.context import running
from stanprog.engine.fanout import spread
from stanprog.engine.toolchain import locate
from stanprog.visits.describe import unasked, unasked_notes
from stanprog.visits.files import Source

_NO_MODEL = (
    "The mixed model needs at least 5 eyes with three fields, whose values do not all lie exactly "
    "on lines. Add eyes, or use --prior paper."
)
_INNER = ["prior_c0", "prior_d0"]


@takes(StructureOptions)
def fit_structure(data: Source, images: Source | None = None, **options: Any) -> Result:
    """Estimate each eye's visual-field slope, with the slope of its imaging as the prior.

    `images` is a DataFrame or path with the imaging tests, when `data` does not hold them.
    Every table has a `structure` column. The summary describes the first structural measure,
    and lists all of them under `sectors`.
    """
    chosen = StructureOptions.given(options)
    with running(chosen):
        sectors = [_sector(tests, chosen) for tests in read_tests(data, images, chosen)]
        first = sectors[0]
        shown = choose_eye(first.tests.fields.eyes, chosen.show_patient, chosen.show_eye)
        baselines = [_baseline(sector, chosen) for sector in sectors]
        jobs = [(sector.series, sector.plan) for sector in sectors]
        analyses, stored = zip(*spread(_analysed, jobs), strict=True)
    labelled = [_label(*parts, chosen) for parts in zip(sectors, analyses, baselines, strict=True)]
    figures = [sector.figures for sector in labelled]
    structure, outcome, _ = first.series.pairs(chosen.window)
    example = work_through(first.series, analyses[0], shown)
    return Result.of(
        "structure",
        chosen,
        headline(figures[0], chosen.unit),
        figures[0] | {"sectors": figures, "from_cache": all(stored)},
        problems=[
            f"{own['structure']}: {text}"
            for own, analysis in zip(figures, analyses, strict=True)
            for text in analysis.get("problems", [])
        ],
        notes=_notes(sectors, figures, chosen),
        tables=_stacked(labelled),
        details={
            "pairs": pd.DataFrame({"structure": structure, "outcome": outcome}),
            "example": example | dict(first.tests.fields.eyes.loc[shown, ["patient", "eye"]]),
        },
    )


@dataclasses.dataclass(frozen=True)
class _Sector:
    tests: Tests
    series: Series
    plan: default.Plan | paper.Plan


def _sector(usable: Tests, options: StructureOptions) -> _Sector:
    """The default takes every test. The paper's method takes pairs, as least squares does."""
    at, longest, scale, fallback = options.at, options.longest_series, options.scale, ""
    if options.prior == "calibrated":
        tests = by_eye(usable, options)
        if len(tests.fields.table):
            series = Series.of(tests, options)
            if variant := default_variant(series.fields):
                _require_images(tests, series)
                fitting = Fitting(options.method, options.seed, options.chains, options.min_ess)
                plan = default.Plan(
                    variant, fitting, at, longest, options.valid_range, options.window, scale
                )
                return _Sector(tests, series, plan)
        fallback = _NO_MODEL
    tests = in_pairs(usable, options)
    return _Sector(tests, Series.of(tests, options), paper.Plan(scale, at, longest, fallback))


def _require_images(tests: Tests, series: Series) -> None:
    if not series.concurrent:
        reasons = listing(tests.images.excluded["reason"].unique())
        raise InputError(
            "No usable image was taken within a year of the same eye's fields"
            f"{f' ({reasons})' if reasons else ''}. Check that patients and times agree."
        )


def _analysed(job: tuple[Series, default.Plan | paper.Plan]) -> tuple[Bundle, bool]:
    series, plan = job
    if isinstance(plan, paper.Plan):
        return cached("structure", job, lambda: paper.analyse(series, plan))
    return cached("structure", [job, locate().version], lambda: default.analyse(series, plan))


def _notes(
    sectors: list[_Sector], figures: list[dict[str, Any]], options: StructureOptions
) -> list[str]:
    found = ["These data are simulated."] * sectors[0].tests.fields.simulated
    found += dict.fromkeys(note for sector in sectors for note in sector.tests.notes())
    if not options.age and sectors[0].tests.fields.sheet.has("age"):
        found += unasked_notes(sectors[0].tests.fields, "age")
    if options.scale is not None and options.prior == "calibrated":
        found.append("--scale affects no rate here: only --prior paper uses it.")
    return found + [note for own in figures for note in notes(own, len(figures) > 1)]


def _baseline(sector: _Sector, options: StructureOptions) -> pd.DataFrame:
    """The paper's Table 1. An `age` column that was not asked for may hold anything."""
    fields, names, series = sector.tests.fields, sector.tests.sector, sector.series
    first, images = series.fields.starts, series.images
    first_image = np.where(images.visits > 0, np.append(images.outcome, 0)[images.starts], np.nan)
    counts = {"fields": series.fields.visits * 1.0, "images": images.visits * 1.0}
    measures = {}
    if options.age:
        measures[options.age] = fields.numbers(options.age)[first]
    elif fields.sheet.has("age"):
        measures["age"] = pd.to_numeric(unasked(fields, "age"), "coerce").replace(np.inf, np.nan)
    measures |= {
        names.outcome: series.fields.outcome[first],
        names.structure + " (dB)" * options.structure_to_db: first_image,
        "follow-up (years)": series.fields.years[last_visits(series.fields)],
        **({"pairs": counts["fields"]} if isinstance(sector.plan, paper.Plan) else counts),
    }
    table = pd.DataFrame(measures).dropna(axis=1, how="all").quantile([0.5, 0.25, 0.75]).T
    table.columns = ["median", "lower_quartile", "upper_quartile"]
    return table.rename_axis("measure").reset_index()


@dataclasses.dataclass(frozen=True)
class _Labelled:
    figures: dict[str, Any]
    tables: dict[str, pd.DataFrame]


def _label(
    sector: _Sector, analysis: Bundle, baseline: pd.DataFrame, options: StructureOptions
) -> _Labelled:
    """Put the patients' names to an analysis, and evaluate it."""
    tests, images = sector.tests, sector.series.images
    fields, excluded = tests.fields, tests.excluded
    eyes = _named(analysis["eyes"], fields.eyes)
    tables = {"eyes": eyes, "forecast": _named(analysis["forecast"], fields.eyes)}
    figures = {
        "structure": tests.sector.structure,
        "outcome": tests.sector.outcome,
        **fields.counts(),
        "images": len(images.eye),
        "rows_excluded": len(excluded),
        **analysis["figures"],
        "mean_slope": eyes["slope"].mean(),
        "eyes_worsening": int((eyes["slope_upper"] < 0).sum()),
        "ols_eyes_worsening": int((eyes["ols_slope_upper"] < 0).sum()),
        "eyes_collinear": int((eyes["collinear"] != "no").sum()),
        "regressions": 0,
    }
    if len(analysis["predictions"]):
        predictions = _named(analysis["predictions"], fields.table)
        scores, compared = evaluate(predictions, options.seed)
        if options.image_sd:
            quality = pd.Series(tests.images.numbers(options.image_sd))
            usual = quality.groupby(tests.images.table["patient"]).mean()
            imaged = compared["patients"][compared["patients"]["patient"].isin(usual.index)]
            scores |= rank_sum(imaged, usual[imaged["patient"]], "image_sd")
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
