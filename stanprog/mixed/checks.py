"""What the mixed model cannot be fitted to, and the terms that a cohort cannot identify."""

import dataclasses

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError, counted
from stanprog.mixed.design import Design, EyeTerm
from stanprog.mixed.options import ModelOptions
from stanprog.mixed.variant import Variant
from stanprog.visits import covariates
from stanprog.visits.cohort import Cohort
from stanprog.visits.header import normal
from stanprog.visits.least_squares import least_squares
from stanprog.visits.terms import Term, parts_of

LEAST_EYES = 5
LEAST_SHARED_DAYS = 10
RESERVED = {
    "intercept",
    "slope",
    "noise_scale",
    "same_day_share",
    "tail_df",
    "noise_df",
    "shape",
    "chain",
    "draw",
} | {
    f"{level}_{name}"
    for level in ("eye", "patient")
    for name in ("intercept_scale", "slope_scale", "correlation")
}


def check_names(eye_terms: list[Term], visit_terms: list[Term], options: ModelOptions) -> None:
    names = [normal(term.label) for term in eye_terms + visit_terms]
    for name in names:
        if name in RESERVED or ("sech" in options.family and name in ("b", "c", "t")):
            raise InputError(f"A covariate cannot be called '{name}'. Rename that column.")
        if names.count(name) > 1:
            raise InputError(
                f"The covariate '{name}' is given twice. Keep one, or copy the column."
            )
    for part in (part for term in visit_terms for part in term.parts if part.summary):
        raise InputError(f"{part.summary}(...) gives one value per eye. Move it to --covariates.")
    parts = parts_of(eye_terms + visit_terms)
    if normal(options.outcome) in [normal(part.column) for part in parts]:
        raise InputError(
            f"The outcome '{options.outcome}' cannot be its own covariate: a measurement shares "
            "its noise with the series, and invents an effect. For the true starting level, write "
            "'baseline'."
        )


def against_same_day(cohort: Cohort, variant: Variant) -> str:
    """Only eyes with a third visit have residuals, in which a shared day could show."""
    if not variant.nested:
        return (
            "--nest eye takes the eyes as independent"
            if (cohort.fellow >= 0).any()
            else "no patient has two eyes"
        )
    informative = (cohort.visits > 2)[cohort.eye]
    if (
        informative & (cohort.same_day >= 0) & informative[cohort.same_day]
    ).sum() < 2 * LEAST_SHARED_DAYS:
        return f"fellow eyes with three or more visits share fewer than {LEAST_SHARED_DAYS} days"
    return ""


def against_first_visit(cohort: Cohort, variant: Variant) -> str:
    plain = variant.design
    if (cohort.visits > 2).sum() < LEAST_EYES:
        return f"fewer than {LEAST_EYES} eyes have a third visit"
    try:
        _check_covariates(cohort, dataclasses.replace(plain, first_visit=True))
    except InputError:
        return "its other terms already mark the first visit"
    return "a covariate has its name" * (
        "first_visit" in [*plain.eye_columns, *plain.visit_columns]
    )


def check_cohort(cohort: Cohort, options: ModelOptions, variant: Variant) -> None:
    rss = least_squares(cohort).rss
    _check_outcome(cohort, rss, options)
    measured = cohort
    if (censored := variant.censored(cohort.outcome) != 0).any():
        measured = cohort.only_visits(~censored)
        rss = least_squares(measured).rss
    if (measured.visits > 1).sum() < 2:
        raise InputError(
            "Fewer than two eyes have two uncensored visits. Check --floor and --ceiling."
        )
    if variant.varying:
        _check_varying_noise(measured, rss, options)
    if variant.design.change:
        _check_events(cohort)
    if (knots := len(variant.design.knots)) and (times := len(np.unique(cohort.years))) < knots:
        raise InputError(
            f"The visits fall at {times} different times, too few for --curve {knots - 1}. "
            "Lower it."
        )
    _check_covariates(cohort, dataclasses.replace(variant.design, first_visit=False))


def _check_events(cohort: Cohort) -> None:
    after = cohort.total(cohort.years > cohort.event_of_visit)
    if (both := len(np.unique(cohort.patient[(after > 1) & (cohort.visits > after)]))) < LEAST_EYES:
        raise InputError(
            f"--change-at needs {LEAST_EYES} patients with a visit before their event and two "
            f"after it, and the data have {both}. Check that its times are on the scale of --time."
        )


def _check_outcome(cohort: Cohort, rss: Floats, options: ModelOptions) -> None:
    outcome = options.outcome
    if cohort.eyes < LEAST_EYES:
        raise InputError(f"Too few eyes: a mixed model needs {LEAST_EYES}. Add more eyes.")
    if np.ptp(cohort.outcome) == 0:
        raise InputError(
            f"The outcome '{outcome}' is constant ({cohort.outcome[0]:g} at every visit), so it "
            "has no rate. Check --outcome."
        )
    if (cohort.visits > 1).sum() < 2:
        raise InputError(
            "Fewer than two eyes have a second visit, so there is no rate to estimate. Check "
            "--patient and --time, or add follow-up visits."
        )
    residual_df = np.maximum(cohort.visits - 2, 0).sum()
    if residual_df > 2 and rss.sum() < 1e-12 * residual_df * cohort.outcome.var():
        raise InputError(
            f"In every eye '{outcome}' is constant or lies exactly on a line, so there is no noise "
            "to model. Check that --outcome names the measurement itself."
        )


def check_third_visits(cohort: Cohort) -> None:
    """Without them, only very different intervals can tell noise from differences in slope."""
    intervals = cohort.years[cohort.order == 1]
    if cohort.visits.max() < 3 and intervals.std() < intervals.mean() / 4:
        raise InputError(
            "No eye has a third visit, and all have their second after about the same time, so "
            "noise and the eyes' slopes cannot be told apart. Add a third visit for some eyes."
        )


def _check_varying_noise(cohort: Cohort, rss: Floats, options: ModelOptions) -> None:
    """Noise-free clusters gain σ^-df as σ falls, and the others lose only σ each at noise_df = 1.

    Where the gain wins, the posterior has no peak.
    """
    cluster = cohort.patient if options.nest == "patient" else np.arange(cohort.eyes)
    residual_df = np.bincount(cluster, np.maximum(cohort.visits - 2, 0))
    exact = np.bincount(cluster, rss) < 1e-12 * cohort.outcome.var()
    if residual_df[exact].sum() > max(0.8 * (~exact).sum(), 2):
        raise InputError(
            f"In {counted((exact & (residual_df > 0))[cluster].sum(), 'eye')} '{options.outcome}' "
            "never leaves a straight line, as at a floor or ceiling, so varying noise would shrink "
            "to nothing. Give that limit as --floor or --ceiling, or use --noise constant."
        )


def _check_covariates(cohort: Cohort, design: Design) -> None:
    if cohort.eyes < len(design.eye_columns) + LEAST_EYES:
        raise InputError(
            f"Too few eyes: {cohort.eyes} cannot support {len(design.eye_columns)} covariate "
            "columns. Use fewer covariates."
        )
    terms = sorted(design.eye_terms, key=lambda term: term.effect)
    names = ["time" if term.name == "slope" else term.name for term in terms[1:]]
    gram = _cross_products(cohort, design, terms)
    # With unit diagonal, and without the intercept's part. A column that is constant is exactly 0.
    scale = np.sqrt(np.maximum(np.diag(gram), 1e-300))
    gram = gram / scale / scale[:, None]
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:])
    values, vectors = np.linalg.eigh(centred)
    root = (vectors * np.sqrt(np.maximum(values, 0))).T * (np.diag(centred) > 1e-11)
    # These few rows have a mean of 0, and the same correlations as the visits' own.
    covariates.require_independent(np.vstack([root, -root]), [*names, *design.fixed_names])


def _cross_products(cohort: Cohort, design: Design, terms: list[EyeTerm]) -> Floats:
    """X'X, for the columns of `terms` and then the fixed ones, from sums within eyes."""
    _, random, fixed, by_eye = design.matrices(cohort)
    by_eye = np.column_stack([np.ones(cohort.eyes), by_eye])
    blocks = [
        (weight, by_eye[:, [term.column for term in terms if term.effect == effect]])
        for effect, weight in enumerate(random.T)
    ]
    eye_part = np.block([[(a.T * cohort.total(u * v)) @ b for v, b in blocks] for u, a in blocks])
    totals = [
        np.reshape([cohort.total(u * x) for x in fixed.T], (-1, cohort.eyes)) for u, _ in blocks
    ]
    mixed = np.hstack([total @ a for total, (_, a) in zip(totals, blocks, strict=True)])
    return np.block([[eye_part, mixed.T], [mixed, fixed.T @ fixed]])
