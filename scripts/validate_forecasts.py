"""Forecasts on the real cohorts in STANPROG_COHORTS, and detection beside the paper's Table 7."""

import itertools
import os
import sys
from functools import partial
from pathlib import Path

import pandas as pd

import stanprog
from stanprog.mixed.simulate import RNFL_PAPER, simulate_cohort

PROTOCOL = {"min_visits": 5, "min_follow_up": 2, "folds": 3, "bootstrap": 0, "method": "ml"}
QUIET = {"cache": False, "progress": False}
THRESHOLDS = (-3, -6, -12, -20)
MODELS = {
    "default": {},
    "uncalibrated": {"calibrate": False},
}


def errors(path: Path, **options) -> pd.DataFrame:
    table = stanprog.backtest(path, **PROTOCOL | QUIET | options).errors
    return table.drop(columns=["lower", "upper", "anova_p"]).round(3)


def forecasts(cohorts: Path) -> None:
    fields = {"path": cohorts / "uwhvf_visits.csv", "outcome": "mtd"}
    acuity = {
        "path": cohorts / "moorfields_dme.csv",
        "outcome": "va",
        "time": "days",
        "time_unit": "days",
    }
    for cohort in (fields, acuity):
        for name, model in MODELS.items():
            print(
                cohort["outcome"],
                name,
                errors(**cohort, **model, history=[3, 6]),
                sep="\n",
                flush=True,
            )


def held_out(cohorts: Path) -> pd.DataFrame:
    """The real fields' later visits, forecast by a model of other patients, for each threshold."""
    fields, parts = pd.read_csv(cohorts / "uwhvf_visits.csv"), []
    eyes = fields.groupby(["patient", "eye"])
    fields = fields.assign(visit=eyes.cumcount(), baseline=eyes["mtd"].transform("first"))
    # The mean of a visit and its two neighbours stands for the trend, which is never seen.
    fields["local"] = (eyes["mtd"].shift(1) + fields["mtd"] + eyes["mtd"].shift(-1)) / 3
    fields = fields[(eyes["mtd"].transform("size") >= 5) & (eyes["years"].transform("max") >= 2)]
    for fold in range(3):
        fit = stanprog.fit_rates(
            fields[fields["patient"] % 3 != fold], outcome="mtd", method="ml", **QUIET
        )
        new = fields[fields["patient"] % 3 == fold].reset_index(drop=True)
        for history, until in itertools.product((3, 6), THRESHOLDS):
            hidden = new.assign(mtd=new["mtd"].where(new["visit"] < history))
            found = stanprog.predict(fit, hidden, until=until, **QUIET)
            forecast = found.forecast.merge(found.eyes[["patient", "eye", "slope"]])
            seen = new.loc[forecast["row"] - 2, ["mtd", "local", "baseline", "visit"]].reset_index(
                drop=True
            )
            parts.append(forecast.join(seen).assign(history=history, until=until))
    return pd.concat(parts, ignore_index=True)


def subgroups(cohorts: Path) -> None:
    table = held_out(cohorts)
    once = table[table["until"] == THRESHOLDS[0]].eval("covered = lower <= mtd <= upper")
    bands = pd.cut(once["baseline"], [-40, -20, -12, -6, -3, 20])
    print(once.groupby(["history", bands], observed=True)["covered"].agg(["mean", "size"]).round(3))
    for history, rows in once.groupby("history"):
        fastest = rows["slope"] < rows.drop_duplicates(["patient", "eye"])["slope"].quantile(0.1)
        print(f"From {history} visits, the fastest tenth: {rows['covered'][fastest].mean():.1%}")
    # The neighbour before must itself be a later visit.
    table = table[table["local"].notna() & (table["visit"] > table["history"])]
    for chance in (0.1, 0.5, 0.9):
        near = table[(table["p_past"] - chance).abs() < 0.05]
        passed = (near["local"] < near["until"]).mean()
        print(f"Given {near['p_past'].mean():.1%}, {passed:.1%} of {len(near):,} had passed")


def detection() -> None:
    cohort = simulate_cohort(5766, 1, RNFL_PAPER)
    paper = {"nest": "eye", "noise": "constant", "min_tail_df": 1, "preset": "rnfl"}
    paper |= {
        "family": ["gaussian", "student", "loggamma"],
        "times": [0, 1.2, 2.6, 3.9, 5.1, 6.2, 7.1, 8.1],
    }
    for rule in ("overall", "per-test"):
        found = stanprog.detection(
            cohort, outcome="rnfl", false_positives=rule, eyes=1000, progress=False, **paper
        )
        table = found.medians.pivot(index="method", columns="rate", values="median_years")
        checks = found.false_positives.groupby("method")
        print(
            rule,
            table.assign(per_test=checks["at_this_test"].mean(), ever=checks["so_far"].last()),
            sep="\n",
        )


if __name__ == "__main__":
    pd.options.display.max_columns, pd.options.display.width = 20, 120
    folder = Path(os.environ["STANPROG_COHORTS"])
    studies = {"forecasts": partial(forecasts, folder), "subgroups": partial(subgroups, folder)}
    studies["detection"] = partial(detection)
    for name in sys.argv[1:] or studies:
        studies[name]()
