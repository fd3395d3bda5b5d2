"""From a user's file to a cohort that the model can be fitted to, or one clear refusal."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

from stanprog.core.errors import InputError
from stanprog.mixed import checks
from stanprog.mixed.defaults import knots_for, piled_up, plain_curve
from stanprog.mixed.design import Design
from stanprog.mixed.families import FAMILIES
from stanprog.mixed.grouping import Grouping, with_groups
from stanprog.mixed.options import ModelOptions, TrajectoryOptions
from stanprog.mixed.trajectory import Trajectory
from stanprog.mixed.variant import Variant
from stanprog.visits import covariates
from stanprog.visits.cohort import Cohort
from stanprog.visits.covariates import Term
from stanprog.visits.files import Source
from stanprog.visits.reading import read_visits
from stanprog.visits.rules import apply_eye_rules, apply_test_rules
from stanprog.visits.table import Visits
from stanprog.visits.terms import parts_of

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
    trajectory: Trajectory = dataclasses.field(default_factory=Trajectory)

    @property
    def rate_terms(self) -> list[Term]:
        """Those with an effect on the rate."""
        return [
            *self.eye_terms,
            *self.trajectory.exposures,
            *([self.baseline] if self.baseline else []),
        ]

    @property
    def beyond(self) -> TrajectoryOptions:
        """The options, which a command that offers only straight lines leaves at their defaults."""
        options = self.options
        return (
            options
            if isinstance(options, TrajectoryOptions)
            else TrajectoryOptions(outcome=options.outcome, curve=1)
        )

    def cohort_of(self, visits: Visits) -> Cohort:
        return self.trajectory.cohort(
            visits, self.options.outcome, self.eye_terms, self.visit_terms, self.beyond.floor
        )

    def variant(self, family: str, cohort: Cohort | None = None) -> Variant:
        """A curve's knots suit the `cohort` that is fitted, which may be a part of the whole."""
        options, beyond, grouping = self.options, self.beyond, self.grouping
        curved = (beyond.curve or 1) > 1
        design = Design(
            covariates.column_names(self.eye_terms),
            covariates.column_names(self.visit_terms),
            first_visit=bool(options.first_visit),
            rate_only=grouping.columns if grouping and grouping.randomised else (),
            baseline=self.baseline is not None,
            change=bool(beyond.change_at),
            exposure_columns=covariates.column_names(self.trajectory.exposures),
            knots=knots_for((cohort or self.cohort).years, beyond.curve or 1) if curved else (),
            curved_columns=grouping.own_columns if grouping and curved else (),
        )
        limits = {name: getattr(beyond, name) for name in ("floor", "ceiling")}
        scaled = {n: float(self.trajectory.forward(v)) for n, v in limits.items() if v is not None}
        return Variant(
            family,
            nested=options.nest == "patient",
            varying=options.noise == "varying",
            min_tail_df=options.min_tail_df if FAMILIES[family].heavy_tailed else 1.0,
            direction=options.direction,
            design=design,
            same_day=bool(options.same_day),
            floor=scaled.get("floor") if scaled.get("floor") != -math.inf else None,
            ceiling=scaled.get("ceiling"),
        )

    def choosing(self, notes: Sequence[str], **chosen: Any) -> Prepared:
        options = dataclasses.replace(self.options, **chosen)
        return dataclasses.replace(self, options=options, notes=[*self.notes, *notes])

    def suited_to(self, parts: Sequence[tuple[str, Cohort]]) -> Prepared:
        """Without the terms that the cohort, or a part that a study refits, cannot identify.

        A part that cannot be fitted at all is refused, with its words in front of the message.
        """
        suited = self._bent(parts)
        options, curved = suited.options, (suited.beyond.curve or 1) > 1
        for words, cohort in parts:
            try:
                checks.check_cohort(cohort, options, suited.variant("gaussian", cohort))
            except InputError as error:
                raise InputError(f"{words}{error}") from None
        obstacles = {"same_day": checks.against_same_day, "first_visit": checks.against_first_visit}
        # A curve's change from baseline would be lost to a first visit's offset.
        usual = {"same_day": True, "first_visit": not curved}
        for name, obstacle in obstacles.items():
            asked = getattr(options, name)
            wanted = options.noise == "varying" and usual[name] if asked is None else asked
            found = (obstacle(cohort, suited.variant("gaussian", cohort)) for _, cohort in parts)
            reason = next(filter(None, found), "") if wanted else ""
            note = f"The model has no {name.replace('_', '-')} term: {reason}."
            suited = suited.choosing([note] * bool(reason), **{name: wanted and not reason})
        return suited

    def _bent(self, parts: Sequence[tuple[str, Cohort]]) -> Prepared:
        """Where a line is plainly wrong, the default model takes a curve. Others get a note."""
        if self.beyond.curve is not None:
            return self
        variant = self.variant("gaussian")
        degrees = min(plain_curve(cohort, variant) for _, cohort in parts)
        wrong = f"The mean of '{self.options.outcome}' plainly does not follow a straight line"
        if degrees == 1:
            return self.choosing([], curve=1)
        if not variant.varying:
            return self.choosing(
                [f"{wrong}, so its rate says little. Try --curve {degrees}."], curve=1
            )
        return self.choosing(
            [f"{wrong}, so it has a curve. For a line, give --curve 1."], curve=degrees
        )


def prepare(data: Source, options: ModelOptions) -> Prepared:
    prepared = (
        gather_trajectories(data, options)
        if isinstance(options, TrajectoryOptions)
        else gather(data, options)
    )
    prepared = prepared.suited_to([("", prepared.cohort)])
    checks.check_third_visits(prepared.cohort)
    return prepared


def gather_trajectories(data: Source, options: TrajectoryOptions) -> Prepared:
    """`gather`, with the events, exposures, scale and limits."""

    def with_exposures(visits: Visits, outcome: str) -> Visits:
        for term in parts_of(covariates.parse_terms(options.rate_covariates, visits.sheet)):
            recorded = (
                covariates.source_values(visits, term).groupby(visits.table["eye_index"]).count()
            )
            visits = visits.without_eyes(
                recorded.to_numpy() == 0, f"the eye has no '{term.column}'"
            )
        return visits

    prepared = gather(data, options, with_exposures)
    visits = prepared.visits
    exposures = covariates.parse_terms(options.rate_covariates, visits.sheet)
    checks.check_names(prepared.eye_terms, [*prepared.visit_terms, *exposures], options)
    exposures = [term.learn(covariates.per_visit(visits, term)) for term in exposures]
    prepared = dataclasses.replace(
        prepared, trajectory=Trajectory(options.change_at, exposures, options.transform)
    )
    for name, limit in piled_up(prepared.cohort.outcome).items() if options.censor else ():
        share = (prepared.cohort.outcome == limit).mean()
        pile = f"{share:.0%} of the values of '{options.outcome}' are exactly {limit:g}"
        if getattr(options, name) is not None:
            continue
        if any(FAMILIES[family].skew for family in options.family) or (
            options.transform == "log" and limit <= 0
        ):
            raise InputError(
                f"{pile}, which looks like a {name} that this model cannot take. Give --{name} "
                "with the student family, or --no-censor to fit the values as they are."
            )
        note = f"{pile}, so they are censored at that {name}. --no-censor fits them as they are."
        prepared = prepared.choosing([note], **{name: limit})
    return dataclasses.replace(prepared, cohort=prepared.cohort_of(visits))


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
