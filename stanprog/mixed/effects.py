"""The risk-factor table: each covariate's effect on the rate, adjusted and alone."""

import dataclasses
import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from stanprog.core.arrays import Z
from stanprog.core.labels import scale_unit
from stanprog.engine.fanout import spread
from stanprog.mixed.design import BASELINE, SLOPE
from stanprog.mixed.estimate import Estimate, coefficient_table
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.prepare import Prepared
from stanprog.visits import covariates
from stanprog.visits.terms import Term


def effects_table(
    prepared: Prepared, found: Estimate, univariable: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The table, and the problems of the unadjusted fits. All use the same eyes."""
    terms = prepared.rate_terms
    tables = [_rows(term, prepared, found.table, "adjusted") for term in terms]
    problems = []
    if univariable:
        fits = spread(partial(_alone, prepared, found), terms, "Fitting each covariate alone")
        for term, (table, failed) in zip(terms, fits, strict=True):
            tables.append(_rows(term, prepared, table, "unadjusted"))
            problems += [f"The model of '{term.label}' alone: {text}" for text in failed]
    return pd.concat(tables, ignore_index=True), problems


def _rows(term: Term, prepared: Prepared, table: pd.DataFrame, model: str) -> pd.DataFrame:
    scale, names, descriptions = 1.0, [f"slope:{name}" for name in term.names], term.descriptions
    if term is prepared.baseline:
        scale = float(np.prod([by if name == "/" else 1 / by for name, by in term.steps]))
        unit = scale_unit(prepared.options.unit, prepared.trajectory.transform)
        per = f"{scale:g} {unit or 'unit' + 's' * (scale != 1)}"
        names, descriptions = [BASELINE], [f"True starting level, per {per}"]
    values = (
        scale * table.set_index("parameter").loc[names, ["estimate", "lower", "upper"]].to_numpy()
    )
    limits = {"lower": values[:, 1:].min(axis=1), "upper": values[:, 1:].max(axis=1)}
    return pd.DataFrame(
        {
            "term": term.names,
            "model": model,
            "estimate": values[:, 0],
            **limits,
            "description": descriptions,
        }
    )


def _alone(prepared: Prepared, found: Estimate, term: Term) -> tuple[pd.DataFrame, list[str]]:
    """An interaction keeps the terms that it is made of."""
    design, labels = found.variant.design, _sources(term.parts)
    names, exposures = (
        covariates.column_names(
            [other for other in terms if _sources(other.parts) <= labels and term in terms]
        )
        for terms in (prepared.eye_terms, prepared.trajectory.exposures)
    )
    alone = dataclasses.replace(
        design,
        eye_columns=names,
        baseline=term is prepared.baseline,
        exposure_columns=exposures,
        curved_columns=[name for name in design.curved_columns if name in names],
    )
    if alone == design:
        return found.table, []
    cohort = prepared.cohort
    cohort = dataclasses.replace(
        cohort, eye_design=cohort.eye_design[:, np.isin(design.eye_columns, names)]
    )
    if cohort.exposure is not None:
        cohort = dataclasses.replace(
            cohort, exposure=cohort.exposure[:, np.isin(design.exposure_columns, exposures)]
        )
    return coefficient_table(
        cohort, dataclasses.replace(found.variant, design=alone), prepared.options
    )


def _sources(parts: Sequence[Term]) -> set[object]:
    return {part.source for part in parts}


def interaction_table(prepared: Prepared, found: Estimate) -> pd.DataFrame:
    """The rate at settings of each interaction's factors, and at the cohort's mix of the rest.

    One factor, a number if there is one, runs along `value`; the others make `series`.
    """
    counterfactual = covariates.Counterfactual(prepared.visits, prepared.eye_terms)
    population, lines = Population(found.variant, found.wide or found.few), []

    def settings(factor: Term, shares: Sequence[float]) -> list[object]:
        return list(
            factor.levels
            or counterfactual.observed[factor.source]
            .quantile(shares)
            .map("{:.2g}".format)
            .astype(float)
        )

    for term in (term for term in prepared.eye_terms if term.factors):
        first, *others = sorted(term.factors, key=lambda factor: factor.categorical)
        grid = [
            *(settings(other, [0.25, 0.75]) for other in others),
            settings(first, [0.05, 0.25, 0.5, 0.75, 0.95]),
        ]
        for values in dict.fromkeys(itertools.product(*grid)):
            design = counterfactual.design(
                {f.source: v for f, v in zip([*others, first], values, strict=True)}
            )
            rate = population.expected(design.mean(axis=0, keepdims=True))[SLOPE]
            series = ", ".join(f"{f.label} {v}" for f, v in zip(others, values, strict=False))
            limits = rate.mean() + Z * rate.std() * np.array([0, -1, 1])
            lines.append([term.label, series, first.label, str(values[-1]), *limits])
    return pd.DataFrame(
        lines, columns=["term", "series", "covariate", "value", "slope", "lower", "upper"]
    )
