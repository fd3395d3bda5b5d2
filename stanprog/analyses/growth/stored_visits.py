"""The visits that a growth fit keeps, so that `fit.predict` needs no file."""

import numpy as np
import pandas as pd

from stanprog.analyses.growth.data import Fit, GrowthData
from stanprog.core.arrays import Floats
from stanprog.mixed.stored_visits import OWN, stored_visits


def visits_for_predict(data: GrowthData, fit: Fit) -> pd.DataFrame:
    """With ages, imputed covariates, and each eye's first and last area of 0."""
    cohort, options = fit.cohorts[0], fit.options
    table, delay = stored_visits(data.prepared)["visits"], data.delays[cohort.eye]
    _fill_imputed(table, data, np.mean([each.eye_design for each in fit.cohorts], axis=0))
    first = np.flatnonzero((cohort.order == 0) & (delay > 0))
    since_zero = data.since_zero[cohort.eye[first]]
    again = since_zero < delay[first]
    waited, before = np.r_[first, first[again]], np.r_[delay[first], since_zero[again]]
    zeros = table.iloc[waited].assign(**{options.outcome: 0.0})
    zeros[OWN["time"]] -= before
    if data.ages is not None and options.age not in table:
        table[options.age] = data.ages[cohort.eye] + cohort.years + delay
        zeros[options.age] = data.ages[cohort.eye[waited]] + delay[waited] - before
    return pd.concat([table, zeros], ignore_index=True)


def _fill_imputed(table: pd.DataFrame, data: GrowthData, design: Floats) -> None:
    """An eye takes the values of the eye that is nearest to the mean of its imputations."""
    eye, end = data.prepared.cohort.eye, 0
    for term, block in zip(data.prepared.eye_terms, data.blocks, strict=True):
        lacking, end = np.isnan(block[:, 0]), end + block.shape[1]
        if not lacking.any():
            continue
        from scipy.spatial import KDTree

        known = np.flatnonzero(~lacking)
        donor = known[KDTree(block[known]).query(design[:, end - block.shape[1] : end])[1]]
        for column in (part.column for part in term.parts):
            values = table[column].groupby(eye).first().to_numpy()[donor[eye]]
            table[column] = table[column].mask(lacking[eye] & table[column].isna(), values)
