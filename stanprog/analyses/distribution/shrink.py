"""`shrink`: each eye's Bayesian rate when only a published B, C and t are at hand."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.distribution import sentences
from stanprog.analyses.distribution.options import ShrinkOptions
from stanprog.analyses.distribution.secant import Secant
from stanprog.core.digits import number, told_apart
from stanprog.core.errors import InputError, counted
from stanprog.core.labels import rate_unit
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.mixed.eyes import Judgement, eye_table, summarise_eyes
from stanprog.mixed.kernel.posterior import Chunk, Population, Summary
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort
from stanprog.visits.files import Source
from stanprog.visits.reading import read_visits
from stanprog.visits.rules import apply_rules

# The levels' prior SD, as a multiple of all that could move a level: in effect, it is flat.
FLAT = 1000


@takes(ShrinkOptions)
def shrink_rates(data: Source, **options: Any) -> Result:
    """Each eye's posterior rate under the prior `published`. Nothing is learnt across eyes.

    The result's tables are `eyes` and `excluded`.
    """
    chosen = ShrinkOptions.given(options)
    judgement = Judgement(chosen.direction, chosen.threshold)
    with running(chosen):
        visits = apply_rules(read_visits(data, chosen, [chosen.outcome]), chosen)
        visits.require_eyes(1, "a rate")
        cohort = Cohort.of(visits, visits.numbers(chosen.outcome), [], [])
        summary = partial(_summary, judgement, chosen.rapid)
        population = _population(cohort, chosen)
        found = population.summarise(cohort, [summary], "Estimating the rates")
    eyes = eye_table(visits.eyes, population, cohort, found, judgement).assign(
        p_rapid=found["p_rapid"]
    )
    notes = visits.notes()
    if options.get("published") is None:
        notes.append("The prior is Anderson's, for glaucoma in dB per year. Set --published.")
    return Result.of(
        "shrink",
        chosen,
        _headline(eyes, chosen),
        visits.counts() | {"progressing": eyes["progressing"].sum(), "from_cache": False},
        notes=notes,
        tables={"eyes": eyes, "excluded": visits.excluded},
    )


def eye_rate(years: Sequence[float], values: Sequence[float], **options: Any) -> pd.Series:
    """One eye's row of `shrink_rates`, as in `eye_rate([0, 1, 2], [-3, -5, -6], noise_sd=1)`."""
    if np.ndim(years) != 1 or np.shape(years) != np.shape(values):
        raise InputError("years and values must be two flat lists of the same length.")
    series = pd.DataFrame({"patient": "1", "years": list(years), "value": list(values)})
    result = shrink_rates(series, **{"progress": False, **options, "outcome": "value"})
    return result.eyes.drop(columns=["patient", "eye"]).iloc[0].rename(None)


def _population(cohort: Cohort, options: ShrinkOptions) -> Population:
    prior = Secant(*options.published)
    mean, sd = prior.moments()
    reach = np.ptp(cohort.outcome) + options.noise_sd + (abs(mean) + sd) * cohort.years.max()
    values = {
        "intercept": cohort.outcome.mean(),
        "slope": mean,
        "eye_intercept_scale": FLAT * reach,
        "eye_slope_scale": sd,
        "eye_correlation": 0.0,
        "noise_scale": options.noise_sd,
        "shape": prior.a,
    } | ({"noise_df": options.noise_df} if options.noise_df else {})
    variant = Variant("sech", nested=False, varying=options.noise_df is not None)
    return Population(variant, {name: np.array([value]) for name, value in values.items()})


def _summary(judgement: Judgement, rapid: float | None, chunk: Chunk) -> Summary:
    below = chunk.mixture.rate().cdf(rapid)
    beyond = below if judgement.direction > 0 else 1 - below
    return {**summarise_eyes(judgement, chunk), "p_rapid": (chunk.eyes, beyond)}


def _headline(eyes: pd.DataFrame, options: ShrinkOptions) -> str:
    prior = sentences.parameters(Secant(*options.published)._asdict(), options)
    unit, eye = rate_unit(options.unit), eyes.iloc[0]
    if len(eyes) > 1:
        answer = (
            f"On average over {len(eyes):,} eyes, {options.outcome} changes by "
            f"{number(eyes['slope'].mean())} {unit}. With a probability over 95%, "
            f"{counted(eyes['progressing'].sum(), 'eye is', 'eyes are')} progressing."
        )
    else:
        shown, low, high = told_apart(*eye[["slope", "slope_lower", "slope_upper"]])
        answer = (
            f"In this eye, {options.outcome} changes by {shown} {unit} (95% interval {low} to "
            f"{high}). The chance that it is {sentences.rapid(options)} is {eye['p_rapid']:.1%}."
        )
    return f"{answer}\nThe prior distribution of rates has {prior}."
