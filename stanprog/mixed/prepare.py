"""From a user's file to a cohort that the model can be fitted to, or one clear refusal."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from stanprog.core.errors import InputError
from stanprog.mixed import checks
from stanprog.mixed.design import Design
from stanprog.mixed.families import FAMILIES
from stanprog.mixed.grouping import Grouping, with_groups
from stanprog.mixed.options import ModelOptions
from stanprog.mixed.variant import Variant
from stanprog.visits import covariates
from stanprog.visits.cohort import Cohort
from stanprog.visits.covariates import Term
from stanprog.visits.files import Source
from stanprog.visits.rules import apply_eye_rules, apply_test_rules
from stanprog.visits.table import Visits, read_visits

SIGNAL_COLUMNS = ("signal_strength", "signal")


@dataclasses.dataclass(frozen=True)
class Prepared:
    """`options` are the user's, with the choices that depend on the data filled in.

    `baseline` is the term for the true starting level, which is no column of the cohort.
    """

    options: ModelOptions
    visits: Visits
    cohort: Cohort
    eye_terms: list[Term]
    visit_terms: list[Term]
    notes: list[str]
    baseline: Term | None = None
    grouping: Grouping | None = None

    @property
    def rate_terms(self) -> list[Term]:
        """Those with an effect on the rate."""
        return [*self.eye_terms, self.baseline] if self.baseline else self.eye_terms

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
                rate_only=self.grouping.columns
                if self.grouping and self.grouping.randomised
                else (),
                baseline=self.baseline is not None,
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
                checks.check_outcome(cohort, options)
                if options.noise == "varying":
                    checks.check_varying_noise(cohort, options)
                checks.check_covariates(cohort, plain)
            except InputError as error:
                raise InputError(f"{words}{error}") from None
        obstacles = {
            "same_day": partial(checks.against_same_day, options),
            "first_visit": partial(checks.against_first_visit, plain),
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
    checks.check_third_visits(prepared.cohort)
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
    terms = covariates.parse_terms(options.covariates, visits.sheet, baseline=True)
    eye_terms = [term for term in terms if not covariates.is_baseline(term, visits.sheet)]
    baseline = next((term for term in terms if term not in eye_terms), None)
    needed = []
    if asked := options.groups:
        eye_terms, of_groups = with_groups(eye_terms, asked, visits)
        needed.append(of_groups)
    visit_terms = covariates.parse_terms(options.visit_covariates, visits.sheet)
    checks.check_names(eye_terms, visit_terms, options)

    visits = usable(apply_test_rules(visits, options), options.outcome)
    visits = apply_eye_rules(covariates.complete_cases(visits, [], visit_terms), options)
    visits = covariates.complete_cases(visits, needed if keep_incomplete else eye_terms, [])
    visits.require_eyes(checks.LEAST_EYES, "a mixed model")
    eye_terms = [term.learn(covariates.per_eye(visits, term)) for term in eye_terms]
    visit_terms = [term.learn(covariates.per_visit(visits, term)) for term in visit_terms]
    cohort = Cohort.of(visits, visits.numbers(options.outcome), eye_terms, visit_terms)
    paired = (cohort.fellow >= 0).any()
    options = dataclasses.replace(options, nest=options.nest or ("patient" if paired else "eye"))
    grouping = Grouping.of(visits, eye_terms, of_groups, asked) if asked else None
    notes = visits.notes() + notes
    return Prepared(options, visits, cohort, eye_terms, visit_terms, notes, baseline, grouping)
