"""Eyes drawn from a growth model, and a two-arm trial of them."""

from typing import Any

import numpy as np

from stanprog.analyses.growth.model import population_of
from stanprog.analyses.growth.population import Population
from stanprog.core.arrays import Floats
from stanprog.mixed import boxcox

SCREENINGS = 20


def draw_lines(rng: np.random.Generator, population: Population, design: Floats) -> Floats:
    """The true level and rate of both eyes, (2, patients, 2 eyes), for one draw of the population.

    `design` has a row per patient.
    """
    level, rate, pace = population.expected_lines(design)
    effects = sum(
        np.tensordot(population.factor(name)[..., 0], rng.standard_normal((2, len(design), n)), 1)
        for name, n in (("eye", 2), ("patient", 1))
    )
    return np.stack([level, rate]) + pace * effects


def simulate_trial(
    model: dict[str, Any],
    rng: np.random.Generator,
    patients: int,
    times: Floats,
    slowing: float,
    scale_each: bool,
    assurance: bool,
) -> Floats:
    """Measurements on the Box-Cox scale: (control and treated, patients, 2 eyes, times).

    Covariates are normal with the fitted cohort's moments, and shared by a patient's eyes.
    """
    if assurance:
        draw = rng.integers(len(model["draws"]["lambda"]))
        model = model | {"parameters": {name: v[draw] for name, v in model["draws"].items()}}
    population = population_of(model, "parameters")
    level, rate = _enrolled(model, population, rng, 2 * patients).reshape(2, 2, patients, 2, 1)
    mean_rate = population.values.get("mean_rate", population["rate"])
    rate[1] -= slowing * (rate[1] if scale_each else mean_rate)
    values = level + rate * np.asarray(times)
    values += population["noise_scale"] * rng.standard_normal(values.shape)
    power = float(population["lambda"][0])
    # The scale ends at -1/λ: below it the area is zero, or for a negative power, above it infinite.
    return (np.maximum if power > 0 else np.minimum)(values, -1 / power) if power else values


def _enrolled(
    model: dict[str, Any], population: Population, rng: np.random.Generator, patients: int
) -> Floats:
    """A patient without a lesion in each eye at entry fails screening, and is replaced."""
    mean = np.array(model["covariate_mean"], float)
    covariance = np.reshape(model["covariate_covariance"], (len(mean), len(mean)))
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(np.maximum(values, 0))
    least = boxcox.transform(model["onset_area"], population["lambda"])
    lines, wanted = np.empty((2, patients, 2)), np.arange(patients)
    for _ in range(SCREENINGS):
        design = mean + rng.standard_normal((len(wanted), len(mean))) @ root.T
        lines[:, wanted] = draw_lines(rng, population, design)
        if not len(wanted := np.flatnonzero((lines[0] < least).any(axis=1))):
            break
    return lines
