"""A simulated cohort with the columns that a study uses, so that readers can run it.

It is drawn from a few moments and frequencies of the real cohort, and from none of its rows.
"""

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.declaration import LEAST_PATIENTS
from stanprog.study.basis import is_thin
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import least_squares
from stanprog.visits.rules import event_times
from stanprog.visits.table import Visits

MOST_PATIENTS = 1000
FELLOW_CORRELATION = 0.5


def stand_in(visits: Visits, columns: list[str], events: list[str], seed: int) -> pd.DataFrame:
    """Has `patient`, `eye`, `years`, each of `columns`, and `simulated`.

    `events` are those of the columns that hold the time of an eye's event.
    """
    rng = np.random.default_rng(seed)
    table = _schedule(rng, visits)
    values = {name: visits.values(name) for name in columns if name not in events}
    # Moments that a few patients determine are theirs, so such a column counts as categories.
    measured = {
        name: column
        for name, column in values.items()
        if column.dtype != object and column.nunique() > 2
        if not is_thin(column, visits.table["patient"])
    }
    drawn = _measurements(rng, visits, table, measured)
    drawn |= {n: _labels(rng, visits, table, v) for n, v in values.items() if n not in measured}
    drawn |= {name: _event_years(rng, visits, table, name) for name in events}
    names = np.char.mod("STANDIN%04d", table["patient_index"].to_numpy() + 1)
    known = pd.DataFrame({"patient": names, "eye": table["eye"], "years": table["years"].round(3)})
    return known.assign(**{name: drawn[name] for name in columns}, simulated=True)


def _schedule(rng: np.random.Generator, visits: Visits) -> pd.DataFrame:
    eyes = visits.eyes
    patients = eyes["patient_index"].nunique()
    count, gap = (
        min(patients, MOST_PATIENTS),
        eyes["follow_up"].sum() / max((eyes["visits"] - 1).sum(), 1),
    )
    least = max(int(eyes["visits"].mean() - eyes["visits"].std(ddof=0)), 1)
    lengths = least + rng.poisson(eyes["visits"].mean() - least, count)
    sides = 1 + (rng.random(count) < len(eyes) / patients - 1)
    rows = []
    for patient, (length, both) in enumerate(zip(lengths, sides, strict=True)):
        years = np.append(0, rng.gamma(16, gap / 16, length - 1).cumsum())
        rows += [(patient, side, year) for side in ["OD", "OS"][:both] for year in years]
    table = pd.DataFrame(rows, columns=["patient_index", "eye", "years"])
    return table.assign(eye_index=table.groupby(["patient_index", "eye"]).ngroup())


def _measurements(
    rng: np.random.Generator, visits: Visits, table: pd.DataFrame, measured: dict[str, pd.Series]
) -> dict[str, Floats]:
    """Straight lines whose levels and slopes are correlated across columns, as the real ones are.

    A column that is never negative is drawn on the square-root scale, and so stays that way.
    """
    if not measured:
        return {}
    rooted = {name: bool(values.min() >= 0) for name, values in measured.items()}
    lines = [_lines(visits, np.sqrt(v) if rooted[n] else v) for n, v in measured.items()]
    effects = pd.concat([line for line, _, _ in lines], axis=1, ignore_index=True)
    covariance = effects.cov().fillna(0).to_numpy() - np.diag(
        np.concatenate([e for _, e, _ in lines])
    )
    scales, axes = np.linalg.eigh(covariance)
    own, shared = (
        rng.standard_normal((table[key].max() + 1, len(axes)))[table[key]]
        for key in ("eye_index", "patient_index")
    )
    normal = np.sqrt(1 - FELLOW_CORRELATION) * own + np.sqrt(FELLOW_CORRELATION) * shared
    truth = effects.mean().fillna(0).to_numpy() + normal * np.sqrt(np.maximum(scales, 0)) @ axes.T
    drawn = {}
    for i, (name, (_, _, noise)) in enumerate(zip(measured, lines, strict=True)):
        value = truth[:, 2 * i] + truth[:, 2 * i + 1] * table["years"].to_numpy()
        value = value + noise * rng.standard_normal(len(table))
        drawn[name] = np.array([float(f"{v:.5g}") for v in (value**2 if rooted[name] else value)])
    return drawn


def _lines(visits: Visits, values: pd.Series) -> tuple[pd.DataFrame, list[float], float]:
    """The eyes' levels and slopes, the variance that noise adds to each, and the noise's SD."""
    cohort = Cohort.of(visits, values.to_numpy(), [], []).only_visits(values.notna().to_numpy())
    lines, counts = least_squares(cohort), cohort.visits
    level = np.where(counts == 1, cohort.total(cohort.outcome), lines.intercept)
    spread = np.sqrt(lines.sxx)
    # Slopes from short series are mostly noise.
    sound = (counts > 1) & (spread >= np.median(spread))
    noise = float(
        np.sqrt(np.nansum(lines.noise**2 * lines.df) / max(np.maximum(lines.df, 0).sum(), 1))
    )
    excess = noise**2 * float(np.mean(spread[sound] ** -2.0)) if sound.any() else 0.0
    table = pd.DataFrame({"level": level, "slope": np.where(sound, lines.slope, np.nan)})
    return table, [0.0, excess], noise


def _event_years(
    rng: np.random.Generator, visits: Visits, table: pd.DataFrame, name: str
) -> Floats:
    """Years from an eye's first visit, for the same share of the eyes as in the real cohort."""
    years = pd.Series(visits.averaged(event_times(visits, name))) - visits.table["time"]
    real = years[visits.table["visit"] == 0]
    if is_thin(real, visits.table["patient"][real.index]):
        return np.full(len(table), np.nan)
    eyes = table["eye_index"].max() + 1
    drawn = np.abs(rng.normal(real.mean(), real.std(), eyes)).round(3)
    return np.where(rng.random(eyes) < real.notna().mean(), drawn, np.nan)[table["eye_index"]]


def _labels(
    rng: np.random.Generator, visits: Visits, table: pd.DataFrame, values: pd.Series
) -> np.ndarray:
    """Drawn per patient, eye or visit, as the real column varies. An event starts and stays."""
    real = visits.table.assign(value=values).dropna(subset="value")
    patients = real.groupby("value")["patient_index"].nunique()
    common = patients.index[patients >= LEAST_PATIENTS]
    real = real[real["value"].isin(common)]
    if real.empty:
        return np.full(len(table), np.nan)
    for key in ("patient_index", "eye_index"):
        if real.groupby(key)["value"].nunique().max() == 1:
            return _choice(rng, real.groupby(key)["value"].first(), table[key].max() + 1)[
                table[key]
            ]
    by_eye = real.groupby("eye_index")["value"]
    first, last = by_eye.first(), by_eye.last()
    changes = (real["value"] != by_eye.shift()).sum() - len(first)
    if len(common) == 2 and changes <= 1.5 * (first != last).sum():
        before = first[first != last].mode()[0]
        at_risk = real[real["value"] == before].groupby("eye_index")["years"].max().sum()
        onset = rng.exponential(
            max(at_risk, 1) / (first != last).sum(), table["eye_index"].max() + 1
        )
        onset[rng.random(len(onset)) < (first != before).mean()] = -1
        return np.where(table["years"] > onset[table["eye_index"]], common.drop(before)[0], before)
    return _choice(rng, real["value"], len(table))


def _choice(rng: np.random.Generator, values: pd.Series, count: int) -> np.ndarray:
    shares = values.value_counts(normalize=True).sort_index()
    return rng.choice(shares.index.to_numpy(), count, p=shares.to_numpy())
