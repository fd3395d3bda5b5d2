"""Forecasts of later fields from the first few, for `backtest`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from stanprog.analyses.fields.choice import population_for
from stanprog.analyses.fields.options import FieldsOptions
from stanprog.analyses.fields.population import Geometry, Model, Population
from stanprog.analyses.fields.posterior import Eyes
from stanprog.analyses.fields.score import forecast, quantiles
from stanprog.analyses.fields.series import Batch, Fields, batches
from stanprog.analyses.fields.trends import filled, least_squares
from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.core.errors import InputError
from stanprog.engine.fanout import spread

METHODS = ("least_squares", "no_change", "fields")
MAX_FORECASTS = 10_000_000
_SHARES = {"predicted": 0.5, "lower": 0.025, "upper": 0.975, "lower_50": 0.25, "upper_50": 0.75}


def later_fields(
    fields: Fields, histories: Sequence[int], folds: int, options: FieldsOptions
) -> tuple[pd.DataFrame, list[Bundle]]:
    """A row for each history, method and later point, and the populations that were used.

    With `folds`, each population comes from the other patients' whole series. Without, it comes
    from every eye's history alone.
    """
    series, eyes, geometry = fields.series, fields.visits.eyes, Geometry.of(fields.grid)
    patient, counts = eyes["patient_index"].to_numpy(), eyes["visits"].to_numpy()
    later = sum(np.maximum(counts - k, 0).sum() for k in histories)
    if later * len(fields.grid.seeing) * len(METHODS) > MAX_FORECASTS:
        raise InputError(
            f"That is over {MAX_FORECASTS:,} forecasts, the limit. Give fewer --history or eyes."
        )
    shuffled = np.random.default_rng(options.seed).permutation(patient.max() + 1)
    fold = shuffled[patient] % (folds or 1)
    if folds:
        others = [np.flatnonzero(fold != one) for one in range(folds)]
        training = [([series[i] for i in own], patient[own]) for own in others]
    else:
        training = [([(t[:k], y[:k]) for t, y in series], patient) for k in histories]
    populations = spread(
        lambda pair: population_for(*pair, geometry, options), training, "Fitting the populations"
    )
    models = [Model(Population.of(one["parameters"]), geometry) for one in populations]
    parts, starts = [], counts.cumsum() - counts
    for place, k in enumerate(histories):
        found = np.full((len(METHODS), len(_SHARES) + 1, *fields.values.shape), np.nan)
        for one in range(folds or 1):
            tested = np.flatnonzero((counts > k) & (fold == one))
            for batch in batches([series[i] for i in tested]):
                later_tests = starts[tested[batch.eyes], None] + np.arange(k, batch.years.shape[1])
                found[:, :, later_tests] = _forecasts(models[one if folds else place], batch, k)
        test, location = np.nonzero(np.isfinite(found[0, 0] + fields.values))
        rows = fields.visits.table[["patient", "eye", "visit", "years"]].iloc[test]
        rows = rows.assign(visit=rows["visit"] + 1, location=fields.grid.seeing[location] + 1)
        rows["observed"] = np.maximum(fields.values[test, location], 0)
        for method, values in zip(METHODS, found[:, :, test, location], strict=True):
            named = dict(zip([*_SHARES, "log_score"], values, strict=True))
            parts.append(rows.assign(history=k, method=method, **named))
    return pd.concat(parts, ignore_index=True), populations


def _forecasts(model: Model, batch: Batch, history: int) -> Floats:
    """(methods, quantiles and log score, eyes, later tests, locations). All stop at the floor."""
    past, future = np.split(np.maximum(batch.values, 0), [history], axis=1)
    years, later = np.split(batch.years, [history], axis=1)
    expected = forecast(model, Eyes(model, years, past).refine().posterior(), later)
    z = (future - expected.mean) / np.sqrt(expected.variance)
    log_density = -(z**2 + np.log(2 * np.pi * expected.variance)) / 2
    found = np.full((len(METHODS), len(_SHARES) + 1, *future.shape), np.nan)
    line = least_squares(years, past)
    found[0, 0] = np.maximum(line.intercept[:, None] + line.slope[:, None] * later[..., None], 0)
    found[1, 0] = filled(past)[0][:, None]
    found[2, :-1] = quantiles(expected, np.array(list(_SHARES.values())))
    found[2, -1] = np.where(future > 0, log_density, special.log_ndtr(z))
    return found
