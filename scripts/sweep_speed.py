"""Look for stalls: fit many odd cohorts, each beside a plain default fit of its size.

Usage: python scripts/sweep_speed.py [--cohorts 300] [--seed N] [--only I ...]

The cohorts are simulated. Sizes are log-uniform from 30 to 6,000 eyes. Each cohort draws its
variances, some of them zero, its tails, its schedule, and its covariates or other terms. Times are
the CPU seconds of `fit_rates`, Stan's included. The pass mark is four plain fits.
"""

import argparse
import os

import numpy as np
import pandas as pd
from measure import print_table

import stanprog

PASS_MARK = 4
PLAIN_SIZES = (30, 100, 300, 1000, 3000, 6000)
TERMS = (
    *("none", "covariates", "sites", "rare level", "ceiling", "floor", "change", "pressure"),
    *("curve", "log", "baseline", "trial", "visit covariate", "interaction"),
)


def odd_cohort(rng, eyes):
    """The visits, with the column `mean` for the true course and `noise` beside it."""
    patients = round(eyes / rng.uniform(1.3, 2))
    patient = np.sort(np.append(np.arange(patients), rng.permutation(patients)[: eyes - patients]))
    eye = np.repeat(np.arange(len(patient)), (visits := rng.integers(3, 11, patients))[patient])
    order = pd.Series(eye).groupby(eye).cumcount().to_numpy()
    years = (rng.uniform(0.3, 0.9, (patients, visits.max())).cumsum(axis=1))[patient[eye], order]

    def weight(df):
        return np.sqrt(df / rng.chisquare(df, patients))[patient]

    tails, noisiness = (weight(rng.choice([3, 6, 1000])) for _ in range(2))
    scales = (
        np.array([7, 7, 0.4, 0.4]) * rng.uniform(0.5, 1.5, 4) * (rng.random(4) > [0, 0.2, 0.2, 0.3])
    )
    own, shared = rng.normal(size=(2, len(patient))), rng.normal(size=(2, patients))[:, patient]
    level, slope = (scales[::2, None] * own + scales[1::2, None] * shared) * tails
    day, share = rng.normal(size=(patients, visits.max())), rng.choice([0, 0.5])
    noise = share**0.5 * day[patient[eye], order] + (1 - share) ** 0.5 * rng.normal(size=len(eye))
    table = {
        "patient": patient[eye],
        "eye": np.where(np.diff(patient, prepend=-1), "OD", "OS")[eye],
        "years": years.round(3),
        "y": 150 + level[eye] + (slope[eye] - 0.5) * years + 2.5 * noisiness[eye] * noise,
    }
    return pd.DataFrame(table | {"simulated": True}), eye


def with_term(term, table, eye, rng):
    """Add the term's columns, and return its options. A column has at least five eyes."""
    eyes, patient = eye.max() + 1, table["patient"].to_numpy()
    patients, most = patient.max() + 1, min(60, eyes // 5)
    columns = int(rng.integers(most // 3, most + 1))
    table["x0"], table["group"] = rng.normal(size=eyes)[eye], (patient % 2).astype(str)
    match term:
        case "covariates":
            for n in range(columns):
                values = (
                    rng.normal(size=eyes)[eye] if n % 2 else (rng.random(patients) < 0.3)[patient]
                )
                table[f"x{n}"] = 1.0 * values
            return {"covariates": "+".join(f"x{n}" for n in range(columns))}
        case "sites":
            shares = rng.dirichlet(np.full(columns + 1, 3))
            table["site"] = rng.choice([f"s{n}" for n in range(columns + 1)], patients, p=shares)[
                patient
            ]
            return {"covariates": "site"}
        case "rare level":
            table.loc[patient < rng.integers(1, 4), "group"] = "rare"
            return {"covariates": "x0 + C(group)"}
        case "ceiling" | "floor":
            share = rng.uniform(0.05, 0.3)
            limit = round(table["y"].quantile(share if term == "floor" else 1 - share))
            table["y"] = table["y"].clip(*((limit, None) if term == "floor" else (None, limit)))
            return {term: limit}
        case "change":
            table["surgery"] = np.where(rng.random(eyes) < 0.6, rng.uniform(1, 2.5, eyes), np.nan)[
                eye
            ]
            change = rng.normal(0.3, rng.choice([0, 0.4]), eyes)[eye]
            table["y"] += change * (table["years"] - table["surgery"]).clip(lower=0).fillna(0)
            return {"change_at": "surgery"}
        case "pressure" | "visit covariate":
            table["iop"] = (rng.normal(16, 3, eyes)[eye] + rng.normal(0, 2, len(eye))).round()
            return {"rate_covariates" if term == "pressure" else "visit_covariates": "iop"}
        case "curve":
            table["y"] += 3 * np.exp(-table["years"])
            return {"curve": int(rng.integers(3, 7))}
    return {
        "none": {},
        "log": {"transform": "log"},
        "baseline": {"covariates": "x0 + baseline"},
        "trial": {"arm": "C(group)", "control": "0"},
        "interaction": {"covariates": "x0 * C(group)"},
    }[term]


def timed(table, **options):
    before = sum(os.times()[:4])
    fit = stanprog.fit_rates(table, cache=False, progress=False, jobs=1, **options)
    return sum(os.times()[:4]) - before, fit


def case(seed, number):
    rng, term = np.random.default_rng([seed, number]), TERMS[number % len(TERMS)]
    table, eye = odd_cohort(rng, round(np.exp(rng.uniform(np.log(30), np.log(6000)))))
    return term, table, with_term(term, table, eye, rng) | {"outcome": "y"}


def plain_times(seed):
    """The median of three cohorts at each size. The first fit also pays for the imports."""
    return [
        np.median(
            [timed(stanprog.simulate("rnfl", n, seed + k), outcome="rnfl")[0] for k in range(3)]
        )
        for n in PLAIN_SIZES
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cohorts", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", type=int, nargs="+", help="the numbers of the cohorts to fit")
    given = parser.parse_args()
    plain, rows = plain_times(given.seed), []
    print("Plain fits:", dict(zip(PLAIN_SIZES, np.round(plain, 2).tolist(), strict=True)))
    for number in given.only or range(given.cohorts):
        term, table, options = case(given.seed, number)
        try:
            seconds, fit = timed(table, **options)
        except stanprog.InputError as error:
            print(number, term, "refused:", error, flush=True)
            continue
        eyes, summary = len(fit.eyes), fit.summary
        ratio = seconds / np.interp(eyes, PLAIN_SIZES, plain)
        rows.append((term, ratio, summary["sampler"] == "nuts", not fit.converged))
        work = summary.get("evaluations", "NUTS"), "" if fit.converged else "UNCONVERGED"
        print(
            number,
            term,
            eyes,
            len(fit.population),
            f"{seconds:.1f} s {ratio:.1f}x",
            *work,
            flush=True,
        )
    found = pd.DataFrame(rows, columns=["term", "ratio", "nuts", "unconverged"])
    print_table(
        ["Term", "Cohorts", "Median", "Worst", f"Over {PASS_MARK}", "NUTS", "Unconverged"],
        (
            [
                term,
                len(part),
                *(f"{x:.1f}" for x in part["ratio"].quantile([0.5, 1])),
                (part["ratio"] > PASS_MARK).sum(),
                *part[["nuts", "unconverged"]].sum(),
            ]
            for term, part in [*found.groupby("term", sort=False), ("all", found)]
        ),
    )


if __name__ == "__main__":
    main()
