"""What a peer takes for a case of `benchmark.py`: seconds in process, without start-up or reading.

A peer that runs on one core is credited with using every core perfectly, wherever its work
could be split.
"""

import json
import subprocess
from pathlib import Path

import benchmark_growth
import benchmark_structure
import pandas as pd
from risk_cases import SIMULATED, run_rpart, training_of

from stanprog.engine.fanout import cores

PEERS = Path(__file__).parent / "peers"
ESS = 400
# A brms chain of a larger cohort takes hours.
BRMS_EYES = 5766


def _r(script, data, argument, out):
    subprocess.run(
        ["Rscript", PEERS / script, data, argument, out], check=True, capture_output=True
    )
    return json.loads(out.read_text())


def brms(family, data, eyes):
    """One default chain, scaled to the same ESS. It is kept beside the data and reused."""
    if eyes > BRMS_EYES:
        return None
    kept = data.with_name(f"brms_{family}_{data.stem}.json")
    chain = (
        json.loads(kept.read_text()) if kept.exists() else _r("brms_rates.R", data, family, kept)
    )
    return chain["seconds"] * ESS / chain["least_ess"] / cores()


def lme4(formula, data, eyes):
    return _r("lme4_rates.R", data, formula, data.with_suffix(".json"))["seconds"]


def emmeans(factors, data, eyes):
    return _r("emmeans_factors.R", data, factors, data.with_suffix(".json"))["seconds"] / cores()


def lme4_growth(data, eyes):
    """The paper's iteration over its grid of powers, scaled from the first few."""
    peer = benchmark_growth.lme4(data, 1 if eyes > 1000 else 5, 0)
    return peer["seconds_per_fit"] * benchmark_growth.GRID / cores()


def mcmcpack(data, eyes):
    """A regression for each visit after an eye's third, scaled from five; and mcr's slope."""
    peer = benchmark_structure.peer(data, 5, data.parent)
    regressions = (pd.read_csv(data).groupby("patient").size() - 2).clip(lower=0).sum()
    each = pd.DataFrame(peer["eyes"])["seconds"].median()
    return regressions * each / cores() + peer["scale_seconds"]


def rpart(data, eyes):
    """Nested cross-validation alone, by rpart's built-in tuning."""
    return run_rpart(*training_of(data, SIMULATED), ["built_in"])["built_in"]["seconds"] / cores()
