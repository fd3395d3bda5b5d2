"""Which population model scores a cohort: one fitted to its eyes, or the shipped one."""

import numpy as np
import pandas as pd

from stanprog.analyses.fields.options import LEAST_PATIENTS, FieldsOptions
from stanprog.analyses.fields.population import Geometry, Population
from stanprog.analyses.fields.series import Series
from stanprog.analyses.fields.stored import shipped
from stanprog.core.arrays import Ints
from stanprog.core.bundle import Bundle
from stanprog.core.errors import InputError, counted

# The population has 35 parameters, and this many eyes estimate them well.
MOST_EYES = 120


def population_for(
    series: list[Series], patient: Ints, geometry: Geometry, options: FieldsOptions
) -> Bundle:
    """`parameters`, their `table`, `problems`, the `eyes` fitted (0 if shipped) and `fitted_to`."""
    usual, chosen = shipped(), fitted_eyes(series, patient, options.seed)
    if options.population == "fit" and len(chosen) < 2:
        raise InputError(
            "A population needs at least two patients with three or more fields. Add more, or "
            "leave out --population fit."
        )
    few = len(chosen) < LEAST_PATIENTS
    if options.population == "shipped" or (options.population == "auto" and few):
        table = pd.DataFrame(usual["population"])
        return usual | {"table": table, "problems": [], "eyes": 0, "from_cache": False}
    from stanprog.analyses.fields.estimate import fit_population

    found = fit_population(
        [series[i] for i in chosen], geometry, Population.of(usual["parameters"])
    )
    tests = sum(len(series[i][0]) for i in chosen)
    source = f"{counted(tests, 'field')} of {counted(len(chosen), 'eye')} of the user's cohort"
    return found | {"eyes": len(chosen), "fitted_to": source}


def fitted_eyes(series: list[Series], patient: Ints, seed: int) -> Ints:
    """Eyes with three or more fields, at random, and one per patient so as to be independent."""
    order = np.random.default_rng(seed).permutation(len(series))
    order = order[np.array([len(years) for years, _ in series])[order] >= 3]
    first = np.sort(np.unique(patient[order], return_index=True)[1])
    return np.sort(order[first[:MOST_EYES]])
