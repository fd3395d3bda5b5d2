"""`appraise`: the paper's studies for a stated distribution and design, without data."""

from typing import Any

import numpy as np

from stanprog.analyses.distribution import sentences
from stanprog.analyses.distribution.appraisal import shift_table, study_tables
from stanprog.analyses.distribution.options import AppraiseOptions
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.analyses.distribution.studies import slope_error
from stanprog.core.errors import InputError
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.context import running


@takes(AppraiseOptions)
def appraise(**options: Any) -> Result:
    """How noise and cohort size distort the naive fit. The defaults are the paper's settings.

    The result's tables are `noise_study`, `size_study`, `size_histograms`, `appraisal`
    and, given `shift`, `shift`.
    """
    chosen = AppraiseOptions.given(options)
    truth, noise_sd, errors = Secant(*chosen.published), chosen.noise_sd, None
    if noise_sd is not None:
        errors = np.array([slope_error(chosen.schedule, noise_sd)])
    _check_scale(truth, Scale.of(chosen))
    with running(chosen):
        shift = shift_table(truth, chosen, errors)
        tables, hit = study_tables(
            truth, chosen, noise_sd or 1, errors, chosen.eyes, chosen.rounded
        )
    tables |= shift
    notes = ["These results are simulated.", *sentences.study_notes(tables)]
    if shift and errors is None:
        notes.append("The cohort size is for slopes free of noise. Add --schedule and --noise-sd.")
    headline = _headline(tables, chosen) + sentences.shift_sentence(tables)
    figures = truth._asdict() | {"from_cache": hit}
    return Result.of("appraise", chosen, headline, figures, notes=notes, tables=tables)


def _check_scale(truth: Secant, scale: Scale) -> None:
    chances = scale.with_noise(truth, np.zeros(1))
    if chances.sum() < 0.5 or chances.max() > 0.5:
        raise InputError(
            f"Bins {scale.width:g} wide within ±{scale.width * scale.reach:g} cannot show rates "
            f"with mode {truth.t:g} and SD {truth.moments()[1]:.3g}. Set --bin-width and --window."
        )


def _headline(tables: dict[str, Any], options: AppraiseOptions) -> str:
    truth, design = tables["appraisal"].iloc[0], tables["appraisal"].iloc[-1]
    opening = (
        f"The true distribution has {sentences.parameters(truth, options)}. In it, "
        f"{sentences.rapid_share(truth)} of eyes are {sentences.rapid(options)}."
    )
    if len(tables["appraisal"]) > 1:
        return (
            f"{opening}\nGiven this design's {design['source']}, a least-squares fit makes that "
            f"{sentences.rapid_share(design)}. It has {sentences.parameters(design, options)}."
        )
    shares = tables["noise_study"]["share_rapid"]
    shown = tables["size_study"].merge(tables["size_histograms"][["eyes"]].drop_duplicates())
    folds = ", ".join(f"{r.rapid_fold:.1f}-fold at {r.eyes:,}" for r in shown.itertuples())
    return (
        f"{opening}\nNoise makes that {shares.min():.1%} to {shares.max():.1%} in a least-squares "
        f"fit. From one cohort to another, the fitted share varies {folds} eyes."
    )
