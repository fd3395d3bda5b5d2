"""The studies that validate `fields`: `lei`, `reordered`, `halifax`, `plain` and `calibration`.

All but the last read the public cohorts from the folder that STANPROG_COHORTS names.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import stanprog
from stanprog.analyses.fields import estimate
from stanprog.analyses.fields.fit import predict_fields
from stanprog.analyses.fields.population import Geometry, Model, Population
from stanprog.analyses.fields.score import Scorer
from stanprog.analyses.fields.series import Batch
from stanprog.analyses.fields.simulate import draw_eyes, draw_slopes
from stanprog.analyses.fields.stored import shipped
from stanprog.analyses.fields.trends import least_squares, poplr, progression_p, shuffled_times
from stanprog.engine.context import Context, within
from stanprog.engine.mode import find_mode
from stanprog.visits.field_grids import standard_grids

GRID = standard_grids()["24-2"]
QUIET = {"jobs": 1, "progress": False}
YEARS = np.arange(10) / 2
TESTS = {"model": "p_value", "poplr": "poplr_p", "mean": "ols_p"}


def cohort(name: str) -> pd.DataFrame:
    """In the order of the results: by patient, and R before L."""
    table = pd.read_csv(Path(os.environ["STANPROG_COHORTS"], "fields", f"{name}.csv"))
    table["patient"] = table["patient"].map("{:06d}".format)
    return table.sort_values(["patient", "eye"], ascending=[True, False], kind="stable")


def points(table: pd.DataFrame) -> np.ndarray:
    return table.filter(regex=r"^vf\.").to_numpy(float).reshape(-1, len(YEARS), 52)


def lei_models() -> list[tuple[np.ndarray, dict]]:
    """Each half of the patients, with the model that was fitted to the other half."""
    table = cohort("lei_progressing")
    halves = np.array_split(np.random.default_rng(1).permutation(table["patient"].unique()), 2)
    reading = {"field_points": "vf", "orientation": "mirrored", **QUIET}
    others = [table[~table["patient"].isin(half)] for half in halves]
    fits = [stanprog.fit_fields(other, **reading) for other in others]
    assert all(fit.converged for fit in fits)
    return [(half, fit.model) for half, fit in zip(halves, fits, strict=True)]


def held_out(table: pd.DataFrame, models: list, fields: int) -> dict[str, pd.DataFrame]:
    first = table[table["years"] < fields / 2]
    scored = [
        predict_fields(model, first[first["patient"].isin(half)], {"at": YEARS[5:], **QUIET})
        for half, model in models
    ]
    return {
        name: pd.concat([one.tables[name] for one in scored]).sort_values("patient", kind="stable")
        for name in ("eyes", "locations", "forecast")
    }


def lei() -> None:
    models, series, stable = lei_models(), cohort("lei_progressing"), cohort("lei_stable")
    true, measured = points(cohort("lei_true")), points(series)
    slope = np.polyfit(YEARS, true.swapaxes(0, 1).reshape(len(YEARS), -1), 1)[0]
    above = (true > 0).all(axis=1).ravel()
    for fields in (5, 7, 10):
        found, null = held_out(series, models, fields), held_out(stable, models, fields)["eyes"]
        rates, truth = found["locations"][above], slope[above]
        errors = rates[["slope", "ols_slope"]].sub(truth, axis=0).pow(2).mean().pow(0.5)
        covered = (rates["slope_lower"] <= truth) & (truth <= rates["slope_upper"])
        print(
            f"\n{fields} fields: errors {errors.round(3).to_dict()}, covered {covered.mean():.3f}"
        )
        if fields == 5:
            forecast, later = found["forecast"], measured[:, 5:]
            error = (forecast["predicted"] - later.ravel()).abs().mean()
            inside = (forecast["lower"] <= later.ravel()) & (later.ravel() <= forecast["upper"])
            flat = np.abs(later - measured[:, :5].mean(axis=1, keepdims=True)).mean()
            print(
                f"Forecasts: {error:.3f} dB ({flat:.3f} for no change), {inside.mean():.3f} covered"
            )
        print(detection(found["eyes"], null).round(3))


def detection(eyes: pd.DataFrame, stable: pd.DataFrame) -> pd.DataFrame:
    """Shares flagged at p <= 0.05 and at the cut-off for 5% of stable eyes, with bootstrap SEs."""
    p, null = (table[list(TESTS.values())].to_numpy() for table in (eyes, stable))
    members = list(eyes.reset_index().groupby("patient").indices.values())

    def shares(rows: np.ndarray) -> np.ndarray:
        equal = [_at_five_per_cent(p[rows, i], null[rows, i]) for i in range(len(TESTS))]
        table = np.array([(null[rows] <= 0.05).mean(axis=0), (p[rows] <= 0.05).mean(axis=0), equal])
        return np.hstack([table, table[:, :1] - table[:, 1:]])

    rng = np.random.default_rng(1)
    draws = rng.integers(len(members), size=(500, len(members)))
    errors = np.std([shares(np.concatenate([members[i] for i in draw])) for draw in draws], axis=0)
    names = ["stable flagged", "found at 0.05", "found at equal alarms"]
    return pd.DataFrame(
        np.vstack([shares(np.arange(len(p))), errors]),
        names + [f"SE, {name}" for name in names],
        [*TESTS, "model - poplr", "model - mean"],
    )


def _at_five_per_cent(p: np.ndarray, null: np.ndarray) -> float:
    """The ROC curve at 5%, interpolated where p values tie."""
    cuts = np.append(-1, np.unique(null))[:, None]
    return np.interp(0.05, (null <= cuts).mean(axis=1), (p <= cuts).mean(axis=1))


def reordered(copies: int = 10) -> None:
    """Power with less Monte Carlo error: each LEI eye's truth, plus its own noise in new orders."""
    table, rng = cohort("lei_progressing"), np.random.default_rng(2)
    true = points(cohort("lei_true"))
    noise, patient = points(table) - true, table["patient"].to_numpy()[:: len(YEARS)]
    # The simulated perimeter reads low where sensitivity is high. That is no part of the noise.
    bias = np.polyval(np.polyfit(true[true > 10], noise[true > 10], 1), true.clip(15))
    rows = []
    for half, stored in lei_models():
        model = Model(Population.of(stored["parameters"]), Geometry.of(GRID))
        for i in np.flatnonzero(np.isin(patient, half)).repeat(copies):
            series = np.maximum(true[i] + bias[i] + rng.permutation(noise[i] - bias[i]), 0)
            for fields in (5, 7, 10):
                years, values = YEARS[:fields], series[:fields]
                own = progression_p(model, years[None], values[None], 1)[0]
                p = own, poplr(shuffled_times(years, 1), values)[1]
                trend = least_squares(years, values.mean(axis=1, keepdims=True)).p[0]
                rows.append([fields, patient[i], *(1.0 * (np.array([*p, trend]) <= 0.05))])
    found = pd.DataFrame(rows, columns=["fields", "patient", *TESTS])
    for name in ("poplr", "mean"):
        found[f"model - {name}"] = found["model"] - found[name]
    by_patient = found.groupby(["fields", "patient"]).mean().groupby("fields")
    print(by_patient.mean().round(3), by_patient.sem().round(3), sep="\nStandard errors\n")


def halifax(orders: int = 20) -> None:
    """Real noise: each retested eye in random orders, as it is and with slopes from the model."""
    values = cohort("halifax_retest")[[f"l{i + 1}" for i in GRID.seeing]].to_numpy(float)
    model, rng = (
        Model(Population.of(shipped()["parameters"]), Geometry.of(GRID)),
        np.random.default_rng(1),
    )
    scorer = Scorer.of(model, GRID, (), 1)
    for fields in (5, 7, 10):
        years, rows = np.tile(YEARS[:fields], (orders, 1)), []
        for eye in values.reshape(30, 12, -1):
            stable = np.array([rng.permutation(eye)[:fields] for _ in range(orders)])
            level = np.tile(eye.mean(axis=0), (orders, 1))
            # A point at the floor has no known value that a trend could be added to.
            slopes = draw_slopes(model, level, rng) * (eye > 0).all(axis=0)
            moving = stable + slopes[:, None] * (years - years.mean())[..., None]
            still, moved = (
                scorer.batch(Batch(np.arange(orders), years, y)) for y in (stable, moving)
            )
            shares = {"stable": _covered(scorer, still, 0 * slopes)}
            shares["with slopes"] = _covered(scorer, moved, slopes)
            shares["stable"]["flagged"] = np.mean(still["tests"][:, 0] <= 0.05)
            rows.append(pd.concat(shares))
        print(f"{fields} fields", pd.DataFrame(rows).agg(["mean", "sem"]).round(3).T, sep="\n")


def _covered(scorer: Scorer, found: dict[str, np.ndarray], slopes: np.ndarray) -> pd.Series:
    points, means = (
        (found[name][:, 2] <= truth) & (truth <= found[name][:, 3])
        for name, truth in {"locations": slopes, "averages": slopes @ scorer.averages.T}.items()
    )
    held = {"locations": points, "sectors": means[:, :-1], "eyes": means[:, -1]}
    return pd.Series({name: flags.mean() for name, flags in held.items()})


def calibration(replicates: int = 40, eyes: int = 20, fields: int = 6) -> None:
    """Draw a population from the prior and a cohort from it, and fit. The truth's quantiles in the
    posterior must be uniform: no parameter may fail Kolmogorov's test at 1% after Bonferroni.
    """
    geometry, years = Geometry.of(GRID), YEARS[:fields] * 2
    start = Population.of(shipped()["parameters"])
    scores, failures = [], 0
    with within(Context(jobs=1)):
        # Without eyes the density is the prior, which is normal on the unbounded scale.
        target = estimate.target_at([], Model(start, geometry))
        prior = find_mode(target, use_prior=True, tolerance=1e-6)
        for seed in range(replicates):
            rng = np.random.default_rng([1, seed])
            truth = rng.normal(target.unconstrain(prior.point), np.sqrt(np.diag(prior.covariance)))
            population = Population.of(target.named(target.constrain(truth)[0]))
            values, _ = draw_eyes(Model(population, geometry), years, eyes, rng)
            _, found = estimate.posterior_mode([(years, eye) for eye in values], geometry, start)
            free = target.unconstrain(found.point)
            sd = np.sqrt(np.diag(found.covariance)) / target.constrain(free)[1]
            scores.append((truth - free) / sd)
            failures += bool(found.problems)
    z = pd.DataFrame(scores, columns=target.columns)
    table = pd.DataFrame({"mean": z.mean(), "sd": z.std(), "covered": (z.abs() < 1.96).mean()})
    table["p"] = [stats.kstest(special.ndtr(z[name]), "uniform").pvalue for name in z]
    print(table.round(4))
    print(f"{failures} fits did not converge. Coverage {table['covered'].mean():.3f}.")
    print("Failed:", list(table.index[table["p"] < 0.01 / len(table)]))


def plain(draws: int = 600) -> None:
    """Expectation propagation against NUTS, on real and LEI eyes of five and ten fields."""
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from fields.plain_eye import compare

    model = Model(Population.of(shipped()["parameters"]), Geometry.of(GRID))
    real = cohort("halifax_retest")[[f"l{i + 1}" for i in GRID.seeing]].to_numpy(float)
    progressing = points(cohort("lei_progressing"))
    eyes = [real[:5], real[12:22], *progressing[[10, 20], :5], *progressing[[30, 40]]]
    with tempfile.TemporaryDirectory() as folder:
        table = pd.concat([compare(model, YEARS[: len(y)], y, draws, folder) for y in eyes])
    print(table.describe().round(3), table.abs().quantile([0.5, 0.95]).round(3), sep="\n")


if __name__ == "__main__":
    study = {
        "lei": lei,
        "reordered": reordered,
        "halifax": halifax,
        "plain": plain,
        "calibration": calibration,
    }[sys.argv[1]]
    study(*map(int, sys.argv[2:]))
