"""The cohorts that the risk benchmark and validation share, and rpart on the same pairs."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from stanprog.analyses.risk.checks import checked_visits
from stanprog.analyses.risk.learning import Training
from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.pairs import Question, build_pairs
from stanprog.analyses.risk.predictors import fellow_visits
from stanprog.analyses.risk.tuning import COMPLEXITY, growth_of

QUIET = {"jobs": 1, "cache": False, "progress": False}
SIMULATED = {"event": "ga", "predictors": "foci + drusen + choroid + va + age + sex + smoking"}


def real_cases():
    """(label, file, options) for the Moorfields cohorts, if STANPROG_COHORTS names their folder."""
    if not (folder := os.environ.get("STANPROG_COHORTS")):
        return []
    days = {"time": "days", "time_unit": "days"}
    oedema = days | {"outcome": "va", "predictors": "va + sex + age_band + ethnicity + inj + days"}
    oedema["fellow_predictors"] = "va + inj"
    atrophy = days | {"event": "ga", "predictors": "va + crt + sex + ethnicity + injgiven + days"}
    dme, amd = Path(folder) / "moorfields_dme.csv", Path(folder) / "moorfields_amd.csv"
    return [
        *(
            (f"DME, {loss} letters, {years} y", dme, oedema | {"loss": loss, "horizon": years})
            for years in (1, 2)
            for loss in (5, 10)
        ),
        *((f"AMD, atrophy, {years} y", amd, atrophy | {"horizon": years}) for years in (1, 2)),
    ]


def training_of(data, settings):
    options = RiskOptions.given(settings | QUIET)
    visits = checked_visits(data, options)
    pairs = build_pairs(visits, Question.of(options))
    return Training.of(visits, pairs, fellow_visits(visits), options), options


def run_rpart(training, options, variants, repeats=1):
    """For each variant of peers/rpart_risk.R, its CPU `seconds` and each pair's held-out `risk`."""
    columns = {
        f"x{place}": ("=" + values if predictor.categorical else values).to_numpy()
        for place, (predictor, values) in enumerate(
            zip(training.predictors, training.values, strict=True)
        )
    }
    table = pd.DataFrame({"event": training.pairs.event * 1, "fold": training.fold, **columns})
    plan = vars(growth_of(options, len(table))) | {"complexity": COMPLEXITY.tolist()}
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / name for name in ("pairs.csv", "plan.json", "out.json")]
        table.to_csv(files[0], index=False)
        files[1].write_text(json.dumps(plan | {"variants": variants, "repeats": repeats}))
        script = Path(__file__).parent / "peers" / "rpart_risk.R"
        subprocess.run(["Rscript", script, *files], check=True)
        return json.loads(files[2].read_text())
