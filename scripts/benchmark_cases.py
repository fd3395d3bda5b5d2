"""The simulated cohorts of `benchmark.py`, and the commands that it times on them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import benchmark_peers as peers
import numpy as np
import pandas as pd
from risk_cases import SIMULATED

import stanprog
from stanprog.mixed.simulate import RNFL, RNFL_PAPER, simulate_cohort

SIZES = (100, 5766, 57_660)
MIDDLE, REGISTRY = SIZES[1:2], 1_000_000


def unbalanced(eyes, seed):
    """Eyes keep from one visit to all of theirs, and have five covariates and one per visit."""
    cohort, rng = simulate_cohort(eyes, seed, RNFL), np.random.default_rng(seed)
    eye = pd.factorize(cohort["patient"] + cohort["eye"])[0]
    cohort["site"] = rng.choice(list("ABC"), eyes)[eye]
    cohort["iop"] = rng.normal(16, 3, eyes).round(1)[eye]
    cohort["signal"] = rng.integers(6, 11, len(eye))
    return cohort[(cohort["years"] == 0) | (rng.random(len(eye)) < rng.beta(1, 0.5, eyes)[eye])]


def clinic(eyes, seed):
    """With ten risk factors and a pressure, none of which acts, and surgery in a third of eyes."""
    cohort, rng = stanprog.simulate("rnfl", eyes, seed), np.random.default_rng(seed)
    eye = pd.factorize(cohort["patient"] + cohort["eye"])[0]
    for n in range(8):
        values = rng.normal(size=eyes).round(2) if n < 6 else rng.choice(list("abc"), eyes)
        cohort[f"x{n}"] = values[eye]
    cohort["iop"] = (rng.normal(16, 3, eyes)[eye] + rng.normal(0, 2, len(eye))).round()
    cohort["surgery"] = np.where(rng.random(eyes) < 1 / 3, rng.uniform(1, 4, eyes), np.nan)[eye]
    since = (cohort["years"] - cohort["surgery"]).clip(lower=0).fillna(0)
    cohort["operated"] = (cohort["rnfl"] + rng.normal(0.3, 0.4, eyes)[eye] * since).round(2)
    return cohort


COHORTS = {
    "clinic": clinic,
    "paper": partial(simulate_cohort, parameters=RNFL_PAPER),
    "skewed": partial(simulate_cohort, parameters=RNFL | {"shape": 1.5}, family="loggamma"),
    "unbalanced": unbalanced,
    **{
        kind: partial(stanprog.simulate, kind)
        for kind in ("rnfl", "field", "atrophy", "paired", "conversion", "pointwise")
    },
}
STUDY = '[[analysis]]\nname = "rnfl"\ncommand = "rates"\ndata = "{data}"\noutcome = "rnfl"\n'


class Case(NamedTuple):
    """`words` and `before` are command lines, in which {data} is the cohort's file.

    `before` is not timed, and leaves its fit in the cache.
    """

    words: str
    cohort: str
    peer: tuple[str, Callable] | None = None
    sizes: tuple[int, ...] = SIZES
    before: str = ""


RATES = "rates {data} --outcome rnfl"
PAPER = " --nest eye --noise constant --min-tail-df 1"
THREE = PAPER + " --family gaussian --family student --family loggamma"
COVARIATES = " --covariates age+sex+site+iop --visit-covariates signal"
FITTED = RATES + " --method ml --no-report --out model"
GROWTH = "growth {data} --age age --covariates hypercholesterolemia+hypertension"
RELEASE = "release study.toml --out release"
FACTORS = "age+sex+" + "+".join(f"x{n}" for n in range(8))
TABLE = f"{RATES} --covariates {FACTORS} --univariable"
EYES = "(years | patient:eye)"
NESTED = f"(years | patient) + {EYES}"


def lme4(terms):
    return "lme4", partial(peers.lme4, f"rnfl ~ {terms}")


def paper(family):
    brms = ("brms", partial(peers.brms, family)) if family in ("gaussian", "student") else None
    return Case(f"{RATES}{PAPER} --family {family}", "paper", brms)


CASES = {
    **{f"rates-{family}": paper(family) for family in ("gaussian", "student", "loggamma", "sech")},
    "rates-three": Case(RATES + THREE, "paper", sizes=MIDDLE),
    "rates-cached": Case(RATES + THREE, "paper", sizes=MIDDLE, before=RATES + THREE),
    "rates": Case(RATES, "rnfl", lme4(f"years + {NESTED}")),
    "rates-registry": Case(RATES, "rnfl", sizes=(REGISTRY,)),
    "rates-neither": Case(RATES, "paper", sizes=MIDDLE),
    "rates-covariates": Case(
        RATES + COVARIATES,
        "unbalanced",
        lme4(f"years * (age + sex + site + iop) + signal + {NESTED}"),
    ),
    "rates-loggamma-nested": Case(RATES + " --family loggamma", "skewed"),
    "rates-loggamma-unskewed": Case(RATES + " --family loggamma", "rnfl", sizes=MIDDLE),
    "rates-sech-nested": Case(RATES + " --family sech", "skewed", sizes=SIZES[:2]),
    "rates-ml": Case(
        f"{RATES}{PAPER} --family gaussian --method ml", "paper", lme4(f"years + {EYES}")
    ),
    "rates-ml-nested": Case(
        RATES + " --noise constant --family gaussian --method ml", "rnfl", lme4(f"years + {NESTED}")
    ),
    "rates-factors": Case(TABLE, "clinic", sizes=MIDDLE),
    "rates-factors-ml": Case(
        TABLE + " --noise constant --family gaussian --method ml",
        "clinic",
        ("lme4, emmeans", partial(peers.emmeans, FACTORS)),
        MIDDLE,
    ),
    "rates-change": Case("rates {data} --outcome operated --change-at surgery", "clinic"),
    "rates-pressure": Case(RATES + " --rate-covariates iop", "clinic"),
    "rates-curve": Case(RATES + " --curve 4", "clinic"),
    "rates-censored": Case(RATES + " --floor 65", "clinic"),
    "demo": Case("demo", "rnfl", sizes=SIZES[:1]),
    "predict": Case("predict model {data} --at 10", "rnfl", before=FITTED),
    "backtest": Case("backtest {data} --outcome rnfl", "rnfl"),
    "backtest-three": Case("backtest {data} --outcome rnfl" + THREE, "paper", sizes=MIDDLE),
    "detection": Case("detection {data} --outcome rnfl", "rnfl"),
    "power": Case(
        "power model --slowing 0.5 --years 5 --power 0.9", "rnfl", sizes=MIDDLE, before=FITTED
    ),
    "growth-paper": Case(GROWTH + " --model paper", "atrophy", ("lme4", peers.lme4_growth)),
    "growth": Case(GROWTH, "atrophy"),
    "distribution": Case("distribution {data} --outcome md", "field"),
    "appraise": Case("appraise", "field", sizes=SIZES[:1]),
    "shrink": Case("shrink {data} --outcome md --noise-sd 1", "field"),
    "structure": Case("structure {data} --outcome ms --structure rim_area", "paired"),
    "structure-paper": Case(
        "structure {data} --outcome ms --structure rim_area --prior paper",
        "paired",
        ("MCMCpack, mcr", peers.mcmcpack),
    ),
    "fields": Case("fields {data} --field-points l", "pointwise", sizes=SIZES[:2]),
    "risk": Case(
        f"risk {{data}} --event ga --predictors {SIMULATED['predictors'].replace(' ', '')}",
        "conversion",
        ("rpart", peers.rpart),
    ),
    "run": Case("run study.toml", "rnfl", sizes=SIZES[:2]),
    "release": Case(RELEASE, "rnfl", sizes=SIZES[:2]),
    "reproduce": Case("reproduce release --data {data}", "rnfl", sizes=SIZES[:2], before=RELEASE),
    "simulate": Case("simulate rnfl --eyes {eyes} --out simulated.csv", "rnfl"),
}
