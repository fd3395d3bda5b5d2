"""Forecasts on the real cohorts in STANPROG_COHORTS, and detection beside the paper's Table 7."""

import os
from pathlib import Path

import pandas as pd

import stanprog
from stanprog.mixed.simulate import RNFL_PAPER, simulate_cohort

PROTOCOL = {"min_visits": 5, "min_follow_up": 2, "folds": 3, "bootstrap": 0, "method": "ml"}
QUIET = {"cache": False, "progress": False}
MODELS = {
    "default": {},
    "uncalibrated": {"calibrate": False},
    "gaussian": {"family": "gaussian", "nest": "eye", "noise": "constant"},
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
            history = [2, 3, 4, 6, 8] if name == "default" else 3
            print(cohort["outcome"], name, errors(**cohort, **model, history=history), sep="\n")
    splits = pd.concat(errors(**fields, history=3, seed=seed) for seed in range(1, 6))
    print("Five other splits", splits[splits["method"] == "student"], sep="\n")
    print("Bayesian fits", errors(**fields, history=3, method="auto"), sep="\n")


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
    forecasts(Path(os.environ["STANPROG_COHORTS"]))
    detection()
