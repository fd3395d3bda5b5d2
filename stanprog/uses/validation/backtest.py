"""`backtest`: forecast each eye's later visits from its first few, and compare the errors."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags
from stanprog.core.errors import InputError
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.cache import cached
from stanprog.engine.context import running
from stanprog.engine.fanout import spread
from stanprog.mixed.assess import calibration
from stanprog.mixed.calibration import QUANTILES
from stanprog.mixed.estimate import estimate
from stanprog.mixed.forecast import Forecaster
from stanprog.mixed.model import forecast_limits
from stanprog.mixed.options import TrajectoryOptions
from stanprog.mixed.prepare import Prepared, gather_trajectories
from stanprog.mixed.trajectory import Trajectory
from stanprog.mixed.variant import Variant
from stanprog.uses.validation.errors import error_tables, headline
from stanprog.uses.validation.options import BacktestOptions
from stanprog.visits.cohort import Cohort
from stanprog.visits.covariates import HELD_OUT
from stanprog.visits.files import Source
from stanprog.visits.least_squares import least_squares

LEAST_FORECASTS = 5


class Test(NamedTuple):
    """Forecasts from `history`, its first `visits` visits, for the cohort's flagged `rows`."""

    visits: int
    history: Cohort
    future: Cohort
    rows: Flags


class Split(NamedTuple):
    name: str
    training: Cohort
    tests: list[Test]


@takes(BacktestOptions)
def backtest(data: Source, **options: Any) -> Result:
    """Compare each family's forecasts with least squares and with "no change".

    The tables are `errors` (over all later visits), `errors_by_visit`, `differences`,
    `forecasts` and `excluded`.
    """
    chosen = BacktestOptions.given(options)
    if not chosen.outcome:
        from stanprog.uses.validation.field_backtest import backtest_fields

        return backtest_fields(data, chosen)
    with running(chosen):
        prepared = gather_trajectories(data, chosen)
        lengths, notes = _lengths(prepared, chosen)
        splits = _splits(prepared, lengths, chosen)
        prepared = prepared.suited_to([(f"For {split.name}: ", split.training) for split in splits])
        jobs = [
            (prepared.variant(f, split.training), split)
            for f in reversed(chosen.family)
            for split in splits
        ]
        done = spread(
            partial(_forecast, prepared.beyond, prepared.trajectory),
            jobs,
            "Refitting and forecasting",
        )
    parts = [_baselines(test, prepared.trajectory) for split in splits for test in split.tests]
    forecasts = pd.concat([*parts, *(table for table, _, _ in done)], ignore_index=True)
    forecasts = _labelled(forecasts, prepared, ["least_squares", "no_change", *chosen.family])
    tables = error_tables(forecasts, chosen.bootstrap, chosen.seed)
    return Result.of(
        "backtest",
        prepared.options,
        headline(tables["errors"], chosen.unit),
        prepared.visits.counts() | {"from_cache": all(hit for _, _, hit in done)},
        problems=[problem for _, problems, _ in done for problem in problems],
        notes=prepared.notes + notes,
        tables=tables | {"forecasts": forecasts, "excluded": prepared.visits.excluded},
    )


def _lengths(prepared: Prepared, options: BacktestOptions) -> tuple[list[int], list[str]]:
    counts, asked = prepared.cohort.visits, sorted(set(options.history))
    lengths = [k for k in asked if (counts > k).sum() >= LEAST_FORECASTS]
    if not lengths:
        raise InputError(
            f"Fewer than {LEAST_FORECASTS} eyes have more than {min(asked, default=3)} visits, so "
            "there is nothing to forecast. Lower --history, or add follow-up."
        )
    skipped = [k for k in asked if k not in lengths][:1]
    return lengths, [
        f"Too few eyes have over {k} visits to forecast from so many." for k in skipped
    ]


def _splits(prepared: Prepared, lengths: list[int], options: BacktestOptions) -> list[Split]:
    cohort, visits = prepared.cohort, prepared.visits
    early = {}
    for k in lengths:
        # Rebuilt from the early visits alone, so that an eye's mean covariate cannot look ahead.
        seen = visits.without_visits(cohort.order >= k, HELD_OUT)
        early[k] = prepared.cohort_of(seen)

    def test(k: int, patients: Flags) -> Test:
        followed = np.isin(cohort.patient, cohort.patient[cohort.visits > k])
        eyes, later = patients[cohort.patient] & followed, cohort.order >= k
        future = cohort.only_visits(later)
        exposure = early[k].at(future.eye, future.years).exposure
        future = dataclasses.replace(future, eye_design=early[k].eye_design, exposure=exposure)
        return Test(k, early[k].only_eyes(eyes), future.only_eyes(eyes), later & eyes[cohort.eye])

    everyone = np.ones(cohort.patient.max() + 1, bool)
    if not options.folds:
        return [Split(f"the first {k} visits", early[k], [test(k, everyone)]) for k in lengths]
    fold = np.random.default_rng(options.seed).permutation(len(everyone)) % options.folds
    splits = [
        Split(
            f"fold {i + 1}",
            cohort.only_eyes((fold != i)[cohort.patient]),
            [found for k in lengths if (found := test(k, fold == i)).rows.any()],
        )
        for i in range(options.folds)
    ]
    return [split for split in splits if split.tests]


def _forecast(
    options: TrajectoryOptions, trajectory: Trajectory, job: tuple[Variant, Split]
) -> tuple[pd.DataFrame, list[str], bool]:
    variant, split = job
    found = estimate(split.training, variant, options)
    corrections, tables = calibration(found, split.training, options), []
    limits = forecast_limits(trajectory.back(split.training.outcome), options)
    for test in split.tests:
        forecaster = Forecaster(
            found.population, test.history, test.future, corrections, limits, trajectory
        )
        compute = partial(found.population.summarise, test.history, [forecaster.scores])
        tables.append(_table(test, variant.family, **cached("scores", forecaster, compute)[0]))
    problems = [f"The {found.name}, {split.name}: {text}" for text in found.problems]
    return pd.concat(tables), problems, found.from_cache


def _baselines(test: Test, trajectory: Trajectory) -> pd.DataFrame:
    """An eye's own line, and the mean of its visits so far."""
    history, future, lines = test.history, test.future, least_squares(test.history)
    line = lines.intercept[future.eye] + lines.slope[future.eye] * future.years
    mean = (history.total(history.outcome) / history.visits)[future.eye]
    return pd.concat(
        [
            _table(test, "least_squares", predicted=trajectory.back(line)),
            _table(test, "no_change", predicted=trajectory.back(mean)),
        ]
    )


def _table(test: Test, method: str, **columns: Any) -> pd.DataFrame:
    line = np.flatnonzero(test.rows)
    return pd.DataFrame({"history": test.visits, "method": method, "line": line, **columns})


def _labelled(forecasts: pd.DataFrame, prepared: Prepared, methods: list[str]) -> pd.DataFrame:
    rank = forecasts["method"].map({method: i for i, method in enumerate(methods)})
    order = np.lexsort([forecasts["line"], rank, forecasts["history"]])
    forecasts = forecasts.iloc[order].reset_index(drop=True)
    observed = prepared.trajectory.back(
        np.clip(prepared.cohort.outcome, *prepared.variant("gaussian").bounds)
    )
    visits = prepared.visits.table.assign(observed=observed).iloc[forecasts["line"]]
    visits = visits.assign(visit=visits["visit"] + 1).reset_index(drop=True)
    names = visits[["patient", "eye", "visit", "years", "observed"]]
    return pd.concat(
        [forecasts[["history", "method"]], names, forecasts[[*QUANTILES, "log_score"]]], axis=1
    )
