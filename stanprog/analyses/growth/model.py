"""A growth model.json: written from a fit, and read back to score new eyes and simulate trials."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from stanprog.analyses.growth.data import Fit, GrowthData
from stanprog.analyses.growth.eyes import Question, score
from stanprog.analyses.growth.lesions import BEFORE_LESION, measurable
from stanprog.analyses.growth.paper.population import Parameters, draw_lines
from stanprog.analyses.growth.paper.posterior import PaperModel
from stanprog.analyses.growth.posterior import MixedModel, on_scale
from stanprog.core.arrays import Floats
from stanprog.core.bundle import plain, require_version
from stanprog.core.errors import InputError
from stanprog.mixed import boxcox
from stanprog.mixed.design import Design
from stanprog.mixed.eyes import draw_slopes
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.request import Request, Scored, delays
from stanprog.mixed.simulate import Effects
from stanprog.mixed.trial import TrialEyes, mixed_eyes
from stanprog.mixed.variant import Variant
from stanprog.visits import covariates
from stanprog.visits.ages import baseline_ages
from stanprog.visits.cohort import Cohort
from stanprog.visits.table import Visits
from stanprog.visits.terms import Term

FORMAT_VERSION = 2


def stored_model(data: GrowthData, fit: Fit, at_area: float) -> dict[str, Any]:
    model = {
        "format_version": FORMAT_VERSION,
        "kind": "growth",
        "model": fit.options.model,
        **fit.options.for_new_data(),
        "method": fit.figures["method"],
        "converged": not fit.problems,
        "simulated": data.visits.simulated,
        "unit": "mm²",
        "from_zero": data.visits.from_zero,
        "onset_area": fit.options.onset_area,
        "at_area": at_area,
        "covariates": covariates.stored(data.prepared.eye_terms),
        "visit_covariates": covariates.stored(data.prepared.visit_terms),
    }
    return plain(model | fit.stored)


def direction_of(parameters: Mapping[str, float]) -> int:
    """-1 when the cohort's areas shrink."""
    return -1 if parameters.get("mean_rate", parameters["rate"]) < 0 else 1


@dataclasses.dataclass(frozen=True)
class GrowthModel:
    """A `FittedModel`. `whole` is the file's content. `growing` is -1 when areas shrink."""

    whole: Mapping[str, Any]
    eyes: MixedModel | PaperModel
    covariates: Sequence[Term]
    visit_covariates: Sequence[Term]
    columns: Mapping[str, Any]
    rules: Mapping[str, Any]
    unit: str
    from_zero: bool
    converged: bool
    simulated: bool
    onset_area: float
    at_area: float | None
    started: str | None
    growing: int

    kind = "growth"

    @property
    def direction(self) -> int:
        return -self.growing

    def stored(self) -> dict[str, Any]:
        return dict(self.whole)

    def usable(self, visits: Visits, outcome: str) -> Visits:
        return measurable(visits, outcome)

    def score(self, request: Request) -> Scored:
        if request.until is not None and request.until <= 0:
            raise InputError(f"--until must be a positive area in mm², not {request.until:g}.")
        visits, (history, future) = request.visits, self.cohorts(request)
        question = Question(
            self.onset_area,
            self.at_area,
            self.growing,
            request.delay[visits.table["visit"] == 0] * (history.visits > 0),
            baseline_ages(visits, request.age, request.years) if request.age else None,
            request.until,
            future,
            delays(visits, BEFORE_LESION, "max") * (history.visits > 0),
        )
        eyes, forecast = score(self.eyes, [history], question)
        names = visits.eyes[["patient", "eye"]].assign(visits=history.visits)
        return Scored(names.join(eyes), forecast, [])

    def cohorts(self, request: Request) -> tuple[Cohort, Cohort]:
        """What was measured, and what to forecast, where unknown visit covariates are usual."""
        known, wanted, terms = request.known(), request.wanted, self.visit_covariates
        history = Cohort.of(known, known.numbers(request.name), self.covariates, terms)
        history = history.only_visits(np.isfinite(history.outcome))
        future = history.at(wanted["eye_index"].to_numpy(int), wanted["years"].to_numpy(float))
        stated, line = (
            Cohort.of(request.visits, request.outcome, [], terms),
            wanted["line"].to_numpy(),
        )
        future.visit_design[line >= 0] = stated.visit_design[line[line >= 0]]
        return history, future

    def rate_draws(self, request: Request, count: int, seed: int) -> Floats:
        """Of √area at `at_area`, as (draws, eyes). The powers take the draws in turn."""
        if not isinstance(self.eyes, MixedModel):
            raise InputError("The paper's model has no draws of the eyes' rates. Use the default.")
        history, powers = self.cohorts(request)[0], self.eyes.powers
        draws = np.empty((count, history.eyes))
        for node, (power, population) in enumerate(
            zip(powers[:count], self.eyes.populations, strict=False)
        ):
            own = draws[node :: len(powers)]
            task = partial(draw_slopes, len(own), seed * len(powers) + node)
            own[:] = population.summarise(on_scale(history, power), [task])["draws"]
            own *= boxcox.to_root(self.at_area or 1, power)
        return draws

    def trial_eyes(self) -> TrialEyes:
        """On the Box-Cox scale, stretched so that slopes are those of √area at `at_area`."""
        whole, power = self.whole, self.eyes.power
        if isinstance(self.eyes, MixedModel):
            middle = self.eyes.populations[len(self.eyes.powers) // 2]
            known = whole["estimates"], middle.draws, whole["case_mix"], whole["true_rates"]
            eyes = mixed_eyes(middle.variant, *known)
        else:
            eyes = _paper_eyes(whole, self.eyes)
        typical = boxcox.inverse(np.array(whole["parameters"]["intercept"]), power)
        area = self.at_area or float(f"{max(typical, self.onset_area):.1g}")
        unit = float(boxcox.to_root(area, power))

        def to_scale(measured: float) -> float:
            with np.errstate(divide="ignore"):
                return unit * float(boxcox.transform(max(measured, 0), power))

        return dataclasses.replace(
            eyes,
            draw=lambda rng, count: Effects._make(unit * part for part in eyes.draw(rng, count)),
            unit=f"mm (√area, at {area:g} mm²)",
            mean_se=eyes.rates["mean_se"] if eyes.rates else unit * eyes.mean_se,
            first_visit=unit * eyes.first_visit,
            measured_unit=self.unit,
            limits=(0, np.inf),
            to_scale=to_scale,
        )


def _paper_eyes(whole: Mapping[str, Any], model: PaperModel) -> TrialEyes:
    rates = model.draws.values.get("mean_rate", model.draws["rate"])
    return TrialEyes(
        draw=partial(
            _draw_paper, model.points, whole["covariate_mean"], whole["covariate_covariance"]
        ),
        rates=whole.get("true_rates"),
        mean_se=float(rates.std()),
        nested="patient_intercept_scale" in model.points.values,
    )


def _draw_paper(
    points: Parameters, mean: Any, covariance: Any, rng: np.random.Generator, patients: int
) -> Effects:
    """Covariates are normal with the fitted cohort's moments, and shared by a patient's eyes."""
    design = np.empty((patients, 0))
    if points.columns:
        design = rng.multivariate_normal(mean, covariance, patients)
    level, rate = draw_lines(rng, points, design)
    return Effects(level, rate, np.full_like(rate, points["noise_scale"].item()))


def read_model(stored: Mapping[str, Any], name: str = "The model") -> GrowthModel:
    """Version 1 is the paper's model. Its clocks start at the first lesion, and areas only grow."""
    require_version(stored.get("format_version"), FORMAT_VERSION, name)
    first = stored["format_version"] == 1
    terms = [Term(**entry) for entry in stored["covariates"]]
    eyes: MixedModel | PaperModel
    if first or stored["model"] == "paper":
        eyes = _read_paper(stored, covariates.column_names(terms))
    else:
        eyes = _read_mixed(stored)
    return GrowthModel(
        stored,
        eyes,
        terms,
        [Term(**entry) for entry in stored.get("visit_covariates", ())],
        stored["columns"],
        stored.get("rules", {}),
        stored.get("unit", ""),
        stored.get("from_zero", True),
        stored.get("converged", True),
        stored.get("simulated", False),
        float(stored["onset_area"]),
        None if first else float(stored["at_area"]),
        None if first else BEFORE_LESION,
        1 if first else direction_of(stored["parameters"]),
    )


def _finite(values: Mapping[str, Any]) -> None:
    if not np.isfinite(np.array(list(values.values()))).all():
        raise ValueError("a parameter is not a number")


def _read_paper(stored: Mapping[str, Any], columns: Sequence[str]) -> PaperModel:
    points, draws = (Parameters.of(stored[part], columns) for part in ("parameters", "draws"))
    for part in (points, draws):
        part.expected_lines(np.zeros((1, len(columns))))
        _finite({**part.values, "noise_scale": part["noise_scale"]})
    return PaperModel(points, draws, stored["method"])


def _read_mixed(stored: Mapping[str, Any]) -> MixedModel:
    variant = Variant(**stored["variant"] | {"design": Design(**stored["variant"]["design"])})
    powers, populations = np.array(stored["powers"], float), []
    for power, draws in zip(powers, stored["populations"], strict=True):
        own = {name: np.array(draws[name], float) for name in variant.parameters}
        _finite(own | {"(power)": power + own["slope"]})
        populations.append(Population(variant, own))
    return MixedModel(powers, populations)
