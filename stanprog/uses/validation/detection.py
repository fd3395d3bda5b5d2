"""`detection`: how soon each method flags simulated eyes, at an equal false-positive rate."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats, Ints
from stanprog.core.labels import model_name
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.engine.fanout import spread
from stanprog.mixed.design import Design
from stanprog.mixed.estimate import estimate
from stanprog.mixed.kernel.posterior import Chunk, Population, Summary
from stanprog.mixed.prepare import prepare
from stanprog.uses.validation.detection_tables import FIRST_TEST, detection_tables
from stanprog.uses.validation.options import DetectionOptions
from stanprog.uses.validation.scenarios import BASELINES, RATES, Scenarios
from stanprog.visits.cohort import Cohort
from stanprog.visits.files import Source
from stanprog.visits.least_squares import least_squares

HELD_OUT = 0.2


@takes(DetectionOptions)
def detection(data: Source, **options: Any) -> Result:
    """Fit four fifths of the patients, and test simulated eyes that have the others' noise.

    The tables are `medians`, `detection`, `false_positives`, `log_rank`, `bias`,
    `bias_differences` and `excluded`.
    """
    chosen = DetectionOptions.given(options)
    rng = np.random.default_rng(chosen.seed)
    with running(chosen):
        prepared = prepare(data, chosen)
        cohort = prepared.cohort
        patients = cohort.patient.max() + 1
        held_out = (rng.permutation(patients) < HELD_OUT * patients)[cohort.patient]
        training = cohort.only_eyes(~held_out)
        prepared = prepared.suited_to([("For the four fifths that are fitted: ", training)])
        variants = [prepared.variant(family) for family in chosen.family]
        fits = spread(partial(estimate, training, options=chosen), variants, "Fitting the models")

        first_visit = fits[0].values.get("first_visit", 0.0)
        scenarios = Scenarios.of(cohort, cohort.only_eyes(held_out), chosen, first_visit)
        eyes = _design(chosen)
        eyes["true_slope"], series = scenarios.draw(
            rng, eyes["baseline"].to_numpy(), eyes["rate"].to_numpy()
        )
        methods = {"least_squares": None} | {f.variant.family: f.population.middle() for f in fits}
        lengths = range(FIRST_TEST, len(scenarios.times) + 1)
        jobs = [(population, k) for population in methods.values() for k in lengths]
        done = spread(
            partial(_test, scenarios.times, series, chosen.direction),
            jobs,
            "Testing the simulated eyes",
        )
    shaped: Floats = np.array(done).reshape(len(methods), len(lengths), 2, -1)
    p_values, slopes = shaped[:, :, 0], shaped[:, :, 1]
    tables = detection_tables(list(methods), scenarios.times, eyes, p_values, slopes, chosen)
    design = {"times": scenarios.times, "baseline_edges": scenarios.baseline_edges}
    design |= {"rate_edges": scenarios.rate_edges[1:] + 0.0, "noise_sd": scenarios.residuals.std()}
    return Result.of(
        "detection",
        prepared.options,
        _headline(tables["medians"], chosen),
        prepared.visits.counts() | design | {"from_cache": all(fit.from_cache for fit in fits)},
        problems=[f"The {fit.name}: {text}" for fit in fits for text in fit.problems],
        notes=[*prepared.notes, *dict.fromkeys(note for fit in fits for note in fit.notes)],
        tables=tables | {"excluded": prepared.visits.excluded},
    )


def _design(options: DetectionOptions) -> pd.DataFrame:
    """The study's eyes, then stable eyes that set the cut-offs, then others that check them."""
    setting: Ints = np.repeat(np.arange(len(BASELINES) * len(RATES)), options.eyes)
    study = {"role": "study", "baseline": setting // len(RATES), "rate": setting % len(RATES)}
    stable = {"baseline": np.arange(options.stable_eyes) % len(BASELINES), "rate": 0}
    parts = [study, *(stable | {"role": role} for role in ("cut-off", "check"))]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def _test(
    times: Floats, series: Floats, direction: int, job: tuple[Population | None, int]
) -> tuple[Floats, Floats]:
    """Each eye's one-sided p value and slope from its first visits, by a model or least squares."""
    population, visits = job
    eyes = np.arange(len(series))
    design = population.variant.design if population else Design()
    cohort = Cohort(
        eye=np.repeat(eyes, visits),
        years=np.tile(times[:visits], len(eyes)),
        outcome=series[:, :visits].ravel(),
        visit_design=np.zeros((len(eyes) * visits, len(design.visit_columns))),
        patient=eyes,
        eye_design=np.zeros((len(eyes), len(design.eye_columns))),
    )
    if population is None:
        lines = least_squares(cohort)
        return lines.p_value(direction=direction), lines.slope
    found = population.summarise(cohort, [_rates])
    return 1 - found["below"] if direction > 0 else found["below"], found["slope"]


def _rates(chunk: Chunk) -> Summary:
    rate = chunk.rate()
    return {"below": (chunk.eyes, rate.cdf(0)), "slope": (chunk.eyes, rate.mean())}


def _headline(medians: pd.DataFrame, options: DetectionOptions) -> str:
    def time(method: str, rate: str) -> str:
        years = medians.set_index(["method", "rate"])["median_years"][method, rate]
        return "beyond the follow-up" if np.isnan(years) else f"{years:.1f} years"

    family = options.family[0]
    span = "over the whole follow-up" if options.false_positives == "overall" else "per test"
    return (
        f"At {options.alpha * 100:g}% false positives {span}, the median time to flag a simulated "
        f"moderate progressor is {time(family, 'moderate')} with the {model_name(family)} and "
        f"{time('least_squares', 'moderate')} with least squares; for a fast one, "
        f"{time(family, 'fast')} and {time('least_squares', 'fast')}."
    )
