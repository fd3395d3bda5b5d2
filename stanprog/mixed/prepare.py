"""From a user's file to a cohort that the model can be fitted to, or one clear refusal."""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.core.errors import InputError
from stanprog.mixed.options import ModelOptions
from stanprog.mixed.variant import Variant
from stanprog.visits import covariates
from stanprog.visits.cohort import Cohort
from stanprog.visits.covariates import Term
from stanprog.visits.files import Source
from stanprog.visits.header import normal
from stanprog.visits.rules import apply_eye_rules, apply_test_rules
from stanprog.visits.table import Visits, read_visits

LEAST_EYES = 5
SIGNAL_COLUMNS = ("signal_strength", "signal")
RESERVED = {
    "intercept",
    "slope",
    "noise_scale",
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


@dataclasses.dataclass(frozen=True)
class Prepared:
    """`options` are the user's, with the choices that depend on the data filled in."""

    options: ModelOptions
    visits: Visits
    cohort: Cohort
    eye_terms: list[Term]
    visit_terms: list[Term]
    notes: list[str]

    def variant(self, family: str) -> Variant:
        return Variant(
            family,
            nested=self.options.nest == "patient",
            varying=self.options.noise == "varying",
            min_tail_df=self.options.min_tail_df if family == "student" else 1.0,
            direction=self.options.direction,
            eye_columns=covariates.column_names(self.eye_terms),
            visit_columns=covariates.column_names(self.visit_terms),
        )

    def check(self, cohort: Cohort, part: str = "") -> None:
        """Refuse a cohort, or the `part` of it that a study refits, if it cannot be fitted."""
        try:
            _check_outcome(cohort, self.options.outcome)
            if self.options.noise == "varying":
                _check_varying_noise(cohort, self.options)
            _check_covariates(cohort, self.variant("gaussian"))
        except InputError as error:
            raise InputError(f"{part}{error}") from None


def prepare(data: Source, options: ModelOptions) -> Prepared:
    visits = read_visits(data, options, [options.outcome])
    notes = visits.notes()
    if options.preset == "rnfl" and options.quality is None:
        rules = [f"{name}>=7" for name in SIGNAL_COLUMNS if visits.sheet.has(name)][:1]
        options = dataclasses.replace(options, quality=tuple(rules))
        if not rules:
            notes.append(
                "There is no 'signal_strength' column, so the preset's rule of 7 or more was not "
                "applied. If it has another name, add --quality 'NAME>=7'."
            )
    eye_terms = covariates.parse_terms(options.covariates, visits.sheet)
    visit_terms = covariates.parse_terms(options.visit_covariates, visits.sheet)
    _check_names(eye_terms, visit_terms, options)

    visits = covariates.complete_cases(apply_test_rules(visits, options), [], visit_terms)
    visits = covariates.complete_cases(apply_eye_rules(visits, options), eye_terms, [])
    visits.require_eyes(LEAST_EYES, "a mixed model")
    eye_terms = [term.learn(covariates.per_eye(visits, term)) for term in eye_terms]
    visit_terms = [term.learn(covariates.per_visit(visits, term)) for term in visit_terms]
    cohort = Cohort.of(visits, visits.numbers(options.outcome), eye_terms, visit_terms)
    paired = (cohort.fellow >= 0).any()
    options = dataclasses.replace(options, nest=options.nest or ("patient" if paired else "eye"))
    prepared = Prepared(options, visits, cohort, eye_terms, visit_terms, notes)
    prepared.check(cohort)
    return prepared


def _check_names(eye_terms: list[Term], visit_terms: list[Term], options: ModelOptions) -> None:
    names = [normal(term.column) for term in eye_terms + visit_terms]
    for name in names:
        if name in RESERVED or ("sech" in options.family and name in ("b", "c", "t")):
            raise InputError(f"A covariate cannot be called '{name}'. Rename that column.")
        if names.count(name) > 1:
            raise InputError(
                f"The covariate '{name}' is given twice. Keep one, or copy the column."
            )
    if any(term.mean for term in visit_terms):
        raise InputError("mean(...) gives one value per eye. Move it to --covariates.")
    if normal(options.outcome) in names:
        raise InputError(
            f"The outcome '{options.outcome}' cannot be its own covariate: the model already links "
            "each eye's level and slope (eye_correlation). Remove it from the covariates."
        )


def _check_outcome(cohort: Cohort, outcome: str) -> None:
    if cohort.eyes < LEAST_EYES:
        raise InputError(f"Too few eyes: a mixed model needs {LEAST_EYES}. Add more eyes.")
    if np.ptp(cohort.outcome) == 0:
        raise InputError(
            f"The outcome '{outcome}' is constant ({cohort.outcome[0]:g} at every visit), so it "
            "has no rate. Check --outcome."
        )
    reduced = cohort.reduced
    if (reduced.visits > 1).sum() < 2:
        raise InputError(
            "Fewer than two eyes have a second visit, so there is no rate to estimate. Check "
            "--patient and --time, or add follow-up visits."
        )
    spare = np.maximum(reduced.visits - 2, 0).sum()
    if spare > 2 and reduced.squares[:, 0, 0].sum() < 1e-12 * spare * cohort.outcome.var():
        raise InputError(
            f"In every eye '{outcome}' is constant or lies exactly on a line, so there is no noise "
            "to model. Check that --outcome names the measurement itself."
        )


def _check_varying_noise(cohort: Cohort, options: ModelOptions) -> None:
    """Noise-free clusters gain σ^-df as σ falls, and the others lose only σ each at noise_df = 1.

    Where the gain wins, the posterior has no peak.
    """
    cluster = cohort.patient if options.nest == "patient" else np.arange(cohort.eyes)
    spare = np.bincount(cluster, np.maximum(cohort.reduced.visits - 2, 0))
    exact = np.bincount(cluster, cohort.reduced.squares[:, 0, 0]) < 1e-12 * cohort.outcome.var()
    if spare[exact].sum() > max(0.8 * (~exact).sum(), 2):
        raise InputError(
            f"In {(exact & (spare > 0))[cluster].sum():,} eyes '{options.outcome}' never leaves a "
            "straight line, as at a floor or ceiling, so varying noise would shrink to nothing. "
            "Leave out values at that limit with --valid-range, or use --noise constant."
        )


def _check_covariates(cohort: Cohort, variant: Variant) -> None:
    by_eye, years = cohort.eye_design[cohort.eye], cohort.years[:, None]
    if cohort.eyes < len(variant.eye_columns) + LEAST_EYES:
        raise InputError(
            f"Too few eyes: {cohort.eyes} cannot support {len(variant.eye_columns)} covariate "
            "columns. Use fewer covariates."
        )
    names = [*variant.eye_columns, "time", *(f"slope:{name}" for name in variant.eye_columns)]
    matrix = np.hstack([by_eye, years, by_eye * years, cohort.visit_design])
    covariates.require_independent(matrix, [*names, *variant.visit_columns])
