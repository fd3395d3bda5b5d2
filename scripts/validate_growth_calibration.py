"""Simulation-based calibration of the paper's growth model, by NUTS and by the fast path.

Usage: python scripts/validate_growth_calibration.py [ROW ...] [--cohorts 200] [--record FOLDER]
The method and the pass mark are those of validate_calibration.py.
"""

import dataclasses
import sys
from functools import partial

import numpy as np
import validate_calibration
from calibration_models import Round, beside, schedule
from scipy import stats

from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.paper import posterior
from stanprog.analyses.growth.paper import program as growth
from stanprog.analyses.growth.paper.estimate import bayesian
from stanprog.analyses.growth.paper.population import Parameters, draw_lines
from stanprog.analyses.growth.simulate import simulate_atrophy
from stanprog.mixed import boxcox

# A cohort is kept if its areas, and their geometric mean, are within these factors of 1.
AREA_RANGE, OFF_CENTRE = 100, 2


class UnscaledGrowth(growth.Program):
    log_unit = 0.0


def growth_truth(rng, program):
    """The priors of stan/growth.stan, which a user cannot change."""
    point = rng.normal(0, 0.25, len(program.free))
    point[: growth.EYE.start] = rng.normal([0.5, 0, 0, -2, 0.5], [1, 2.5, 1, 2, 0.4])
    point[growth.EYE], point[growth.PATIENT] = rng.standard_t(3, (2, 3)) * [1, 0.25, 0.25]
    point[growth.SCALES] = np.abs(point[growth.SCALES])
    return program.report(point * program.free)


def growth_round(rng, eyes, random_slope=False, **settings):
    """The priors allow values that are no area at all, so truth and cohort are redrawn together.

    A rule that looks only at the data leaves the posterior of a kept cohort unchanged.
    """
    cohort, slots = schedule(rng, simulate_atrophy, eyes, 1)
    program = UnscaledGrowth(cohort, ["x"], random_slope)
    by_patient = cohort.eye_design[np.unique(cohort.patient, return_index=True)[1]]
    while True:
        truth = growth_truth(rng, program)
        drawn = draw_lines(rng, Parameters.of(truth, program.columns), by_patient)
        line = drawn.reshape(2, -1)[:, slots]
        trend = line[0, cohort.eye] + line[1, cohort.eye] * cohort.years
        area = boxcox.inverse(rng.normal(trend, truth["noise_scale"]), truth["lambda"])
        within = area.min() > 1 / AREA_RANGE and area.max() < AREA_RANGE
        if within and abs(np.log(area).mean()) < np.log(OFF_CENTRE):
            break
    cohort = dataclasses.replace(cohort, outcome=area)

    program = dataclasses.replace(program, cohort=cohort)
    fit = bayesian([program], GrowthOptions.given(settings | {"model": "paper"}), area=1.0)
    values = beside(truth, fit.chains)
    by_patient = posterior.patient_log_likelihoods(cohort, Parameters.of(values, program.columns))
    values["log_likelihood"] = by_patient.sum(axis=0)
    # Without a random slope an eye's own part of its line is the level.
    own, found = int(random_slope), posterior.eye_lines(cohort, fit.draws)
    below = stats.norm.cdf(line[own, :, None], found.mean[own], found.covariance[own, own] ** 0.5)
    return Round(values, fit.table, cohort, below.mean(axis=1), fit.problems, fit.sampler)


if __name__ == "__main__":
    one_round = partial(growth_round, **validate_calibration.SAMPLING)
    validate_calibration.ROWS = {
        "growth-large": partial(one_round, eyes=1000),
        "growth-nuts": partial(one_round, eyes=20, method="nuts"),
    }
    sys.exit(validate_calibration.main())
