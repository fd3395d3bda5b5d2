"""From a user's file to a cohort that the model can be fitted to, or one clear refusal."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from stanprog.core.errors import InputError
from stanprog.mixed.design import Design
from stanprog.mixed.families import FAMILIES
from stanprog.mixed.options import ModelOptions
from stanprog.mixed.variant import Variant
from stanprog.visits import covariates
from stanprog.visits.cohort import Cohort
from stanprog.visits.covariates import Term
from stanprog.visits.files import Source
from stanprog.visits.header import normal
from stanprog.visits.least_squares import least_squares
from stanprog.visits.rules import apply_eye_rules, apply_test_rules
from stanprog.visits.table import Visits, read_visits

LEAST_EYES = 5
LEAST_SHARED_DAYS = 10
SIGNAL_COLUMNS = ("signal_strength", "signal")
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
            min_tail_df=self.options.min_tail_df if FAMILIES[family].heavy_tailed else 1.0,
            direction=self.options.direction,
            design=Design(
                covariates.column_names(self.eye_terms),
                covariates.column_names(self.visit_terms),
                first_visit=bool(self.options.first_visit),
            ),
            same_day=bool(self.options.same_day),
        )

    def suited_to(self, parts: Sequence[tuple[str, Cohort]]) -> Prepared:
        """Without the terms that the cohort, or a part that a study refits, cannot identify.

        A part that cannot be fitted at all is refused, with its words in front of the message.
        """
        options, notes = self.options, list(self.notes)
        plain = dataclasses.replace(self.variant("gaussian").design, first_visit=False)
        for words, cohort in parts:
            try:
                _check_outcome(cohort, options)
                if options.noise == "varying":
                    _check_varying_noise(cohort, options)
                _check_covariates(cohort, plain)
            except InputError as error:
                raise InputError(f"{words}{error}") from None
        obstacles = {
            "same_day": partial(_against_same_day, options),
            "first_visit": partial(_against_first_visit, plain),
        }
        chosen: dict[str, Any] = {}
        for name, obstacle in obstacles.items():
            asked = getattr(options, name)
            wanted = options.noise == "varying" if asked is None else asked
            reasons = [reason for _, cohort in parts if wanted and (reason := obstacle(cohort))]
            notes += [f"The model has no {name.replace('_', '-')} term: {r}." for r in reasons[:1]]
            chosen[name] = wanted and not reasons
        return dataclasses.replace(
            self, options=dataclasses.replace(options, **chosen), notes=notes
        )


def prepare(data: Source, options: ModelOptions) -> Prepared:
    prepared = gather(data, options)
    prepared = prepared.suited_to([("", prepared.cohort)])
    _check_third_visits(prepared.cohort)
    return prepared


def gather(
    data: Source,
    options: ModelOptions,
    usable: Callable[[Visits, str], Visits] = lambda visits, outcome: visits,
    keep_incomplete: bool = False,
) -> Prepared:
    """The cohort and its terms, before any check of what they can identify.

    `usable` leaves out measurements that a model cannot take. With `keep_incomplete`, an eye that
    lacks a covariate stays, at its centre or reference.
    """
    visits = read_visits(data, options, [options.outcome])
    notes = []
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

    visits = usable(apply_test_rules(visits, options), options.outcome)
    visits = apply_eye_rules(covariates.complete_cases(visits, [], visit_terms), options)
    visits = covariates.complete_cases(visits, [] if keep_incomplete else eye_terms, [])
    visits.require_eyes(LEAST_EYES, "a mixed model")
    eye_terms = [term.learn(covariates.per_eye(visits, term)) for term in eye_terms]
    visit_terms = [term.learn(covariates.per_visit(visits, term)) for term in visit_terms]
    cohort = Cohort.of(visits, visits.numbers(options.outcome), eye_terms, visit_terms)
    paired = (cohort.fellow >= 0).any()
    options = dataclasses.replace(options, nest=options.nest or ("patient" if paired else "eye"))
    return Prepared(options, visits, cohort, eye_terms, visit_terms, visits.notes() + notes)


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


def _against_same_day(options: ModelOptions, cohort: Cohort) -> str:
    """Only eyes with a third visit have residuals, in which a shared day could show."""
    if options.nest == "eye":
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


def _against_first_visit(plain: Design, cohort: Cohort) -> str:
    if (cohort.visits > 2).sum() < LEAST_EYES:
        return f"fewer than {LEAST_EYES} eyes have a third visit"
    try:
        _check_covariates(cohort, dataclasses.replace(plain, first_visit=True))
    except InputError:
        return "the visit covariates already mark the first visit"
    return "a covariate has its name" * (
        "first_visit" in [*plain.eye_columns, *plain.visit_columns]
    )


def _check_outcome(cohort: Cohort, options: ModelOptions) -> None:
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
    spare = np.maximum(cohort.visits - 2, 0).sum()
    if spare > 2 and least_squares(cohort).rss.sum() < 1e-12 * spare * cohort.outcome.var():
        raise InputError(
            f"In every eye '{outcome}' is constant or lies exactly on a line, so there is no noise "
            "to model. Check that --outcome names the measurement itself."
        )


def _check_third_visits(cohort: Cohort) -> None:
    """Without them, only very different intervals can tell noise from differences in slope."""
    intervals = cohort.years[cohort.order == 1]
    if cohort.visits.max() < 3 and intervals.std() < intervals.mean() / 4:
        raise InputError(
            "No eye has a third visit, and all have their second after about the same time, so "
            "noise and the eyes' slopes cannot be told apart. Add a third visit for some eyes."
        )


def _check_varying_noise(cohort: Cohort, options: ModelOptions) -> None:
    """Noise-free clusters gain σ^-df as σ falls, and the others lose only σ each at noise_df = 1.

    Where the gain wins, the posterior has no peak.
    """
    cluster = cohort.patient if options.nest == "patient" else np.arange(cohort.eyes)
    spare = np.bincount(cluster, np.maximum(cohort.visits - 2, 0))
    exact = np.bincount(cluster, least_squares(cohort).rss) < 1e-12 * cohort.outcome.var()
    if spare[exact].sum() > max(0.8 * (~exact).sum(), 2):
        raise InputError(
            f"In {(exact & (spare > 0))[cluster].sum():,} eyes '{options.outcome}' never leaves a "
            "straight line, as at a floor or ceiling, so varying noise would shrink to nothing. "
            "Leave out values at that limit with --valid-range, or use --noise constant."
        )


def _check_covariates(cohort: Cohort, design: Design) -> None:
    if cohort.eyes < len(design.eye_columns) + LEAST_EYES:
        raise InputError(
            f"Too few eyes: {cohort.eyes} cannot support {len(design.eye_columns)} covariate "
            "columns. Use fewer covariates."
        )
    _, random, fixed, by_eye = design.matrices(cohort)
    by_eye, terms = np.column_stack([np.ones(cohort.eyes), by_eye]), design.eye_terms[1:]
    terms.sort(key=lambda term: term.effect)
    columns = [random[:, term.effect] * by_eye[cohort.eye, term.column] for term in terms]
    names = ["time" if term.name == "slope" else term.name for term in terms]
    covariates.require_independent(
        np.column_stack([*columns, fixed]), [*names, *design.fixed_names]
    )
