"""Each patient's marginal log-likelihood of their areas under each posterior draw, for ArviZ."""

from collections.abc import Mapping

import numpy as np

from stanprog.analyses.growth.model import GrowthModel
from stanprog.analyses.growth.paper.population import Parameters
from stanprog.analyses.growth.paper.posterior import patient_log_likelihoods
from stanprog.analyses.growth.posterior import MixedModel, on_scale
from stanprog.analyses.growth.summaries import public_names
from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError
from stanprog.core.result import Result
from stanprog.mixed.averages import by_patient
from stanprog.mixed.comparison import log_likelihoods
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.request import Request
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

DRAWS_AT_ONCE = 48


def growth_log_likelihoods(result: Result, model: GrowthModel, request: Request) -> Floats:
    """As (chain, draw, patient). With the Jacobian, so that fits on different scales compare."""
    if result.draws is None:
        raise InputError("The log-likelihood needs a Bayesian fit. Fit it with --method auto.")
    if result.summary["eyes_imputed"]:
        raise InputError(
            "Imputed covariates were chosen to suit each patient's areas, so leaving the patient "
            "out would flatter the model. Fit it with --imputations 0."
        )
    cohort, shape = model.cohorts(request)[0], result.draws["rate"].shape
    draws = {name: values.ravel() for name, values in result.draws.items()}
    powers = draws.setdefault("lambda", np.full(len(draws["rate"]), model.eyes.power))
    eyes, found = model.eyes, np.empty((len(powers), cohort.patient[-1] + 1))
    # The default model's kernel takes one λ at a time, and its draws share a few values.
    group = powers if isinstance(eyes, MixedModel) else np.zeros(len(powers))
    for value in np.unique(group):
        alike = np.flatnonzero(group == value)
        for which in np.array_split(alike, -(-len(alike) // DRAWS_AT_ONCE)):
            some = {name: values[which] for name, values in draws.items()}
            if isinstance(eyes, MixedModel):
                reference = np.array(model.whole["reference"], float)
                found[which] = _mixed(cohort, eyes.populations[0].variant, reference, some)
            else:
                found[which] = patient_log_likelihoods(
                    cohort, Parameters(some, eyes.draws.columns)
                ).T
    return found.reshape(*shape, -1)


def _mixed(
    cohort: Cohort, variant: Variant, reference: Floats, draws: Mapping[str, Floats]
) -> Floats:
    """The draws share one λ. Their `intercept` and `rate` are those of the `reference` eye."""
    own = {name: draws[public] for name, public in public_names(variant).items()}
    own["intercept"], own["slope"] = Population(variant, own).expected(-reference)[..., 0]
    power = draws["lambda"][0]
    by_eye = Population(variant, own).summarise(on_scale(cohort, power), [log_likelihoods])
    jacobian = (power - 1) * cohort.total(np.log(cohort.outcome))
    return by_patient(cohort.patient, by_eye["log_likelihood"] + jacobian)
