"""One error in a clean cohort is named, or moves the headline by under half a standard error."""

import functools

import numpy as np
import pytest

import stanprog
from stanprog.core.commands import COMMANDS as DECLARED
from stanprog.core.errors import InputError

# The least robust model, which one wrong row moves most.
ML = {"method": "ml", "family": "gaussian", "noise": "constant", "nest": "eye"}
GROWTH = {"method": "ml", "bootstrap": 0, "checks": False}
PAIRED = {"outcome": "ms", "structure": "rim_area", "longest_series": 3}
NAIVE = {"deconvolve": False, "bootstrap": 0, "studies": False}
TREE = {"outcome": "va", "loss": 5, "predictors": "foci + drusen", "bootstrap": 0, "stability": 0}
ERRORS = {
    "typo": ("outcome", lambda rng, value: value * rng.choice([10, 0.1])),
    "code": ("outcome", lambda rng, value: rng.choice([999, -99])),
    "date": ("years", lambda rng, value: value + rng.choice([10, 90, -94])),
}


def parameter(name):
    def estimate(result):
        row = result.population.set_index("parameter").loc[name]
        return row["estimate"], (row["upper"] - row["lower"]) / 3.92

    return estimate


def mean_rate(result):
    return result.eyes["slope"].mean(), result.eyes["slope"].sem()


def fitted_mean(result):
    return result.summary["mean"], result.summary["sd"] / np.sqrt(result.summary["eyes"])


def auc(result):
    """Its standard error is about that of a share among the events."""
    area = result.summary["auc"]
    return area, np.sqrt(area * (1 - area) / result.summary["events"])


def forecast_error(result):
    row = result.errors.iloc[-1]
    return row["mae"], (row["upper"] - row["lower"]) / 3.92


def detected(result):
    """The mean share of simulated eyes flagged, of which each setting has 100."""
    return result.detection["detected"].mean(), 0.05


@functools.cache
def model():
    return stanprog.fit_rates(stanprog.simulate("rnfl", 60), outcome="rnfl", **ML)


COMMANDS = {
    "rates": (
        "rnfl",
        "rnfl",
        lambda data: stanprog.fit_rates(data, outcome="rnfl", **ML),
        parameter("slope"),
    ),
    "predict": ("rnfl", "rnfl", lambda data: stanprog.predict(model(), data), mean_rate),
    "backtest": (
        "rnfl",
        "rnfl",
        functools.partial(stanprog.backtest, outcome="rnfl", history=3, bootstrap=100, **ML),
        forecast_error,
    ),
    "detection": (
        "rnfl",
        "rnfl",
        functools.partial(stanprog.detection, outcome="rnfl", stable_eyes=1000, **ML),
        detected,
    ),
    "growth": (
        "atrophy",
        "area",
        functools.partial(stanprog.fit_growth, **GROWTH),
        parameter("lambda"),
    ),
    "shrink": (
        "field",
        "md",
        functools.partial(stanprog.shrink_rates, outcome="md", noise_sd=1),
        mean_rate,
    ),
    "distribution": (
        "field",
        "md",
        functools.partial(stanprog.fit_distribution, outcome="md", **NAIVE),
        fitted_mean,
    ),
    "structure": (
        "paired",
        "rim_area",
        functools.partial(stanprog.fit_structure, **PAIRED),
        mean_rate,
    ),
    "fields": (
        "pointwise",
        "l20",
        functools.partial(stanprog.fit_fields, field_points="l", population="shipped"),
        mean_rate,
    ),
    "risk": ("conversion", "va", functools.partial(stanprog.fit_risk, **TREE), auc),
}


def test_every_command_that_reads_visits_is_covered():
    assert set(DECLARED) - set(COMMANDS) == {"demo", "power", "appraise"}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_planted_error_is_named_or_harmless(command):
    kind, outcome, run, headline = COMMANDS[command]
    clean, rng = stanprog.simulate(kind, 120), np.random.default_rng(list(command.encode()))
    expected = functools.cache(lambda: headline(run(clean)))
    for error, (column, spoil) in ERRORS.items():
        table, row = clean.astype({outcome: float}), rng.integers(len(clean))
        column = outcome if column == "outcome" else column
        table.loc[row, column] = spoil(rng, table.loc[row, column])
        try:
            result = run(table)
        except InputError as refusal:
            if f"(row {row + 2})" not in str(refusal):
                raise
            continue
        reason = result.excluded["reason"][result.excluded["row"] == row + 2]
        if not reason.str.startswith("implausible").any():
            estimate, standard_error = expected()
            assert abs(headline(result)[0] - estimate) < standard_error / 2, (error, row)
