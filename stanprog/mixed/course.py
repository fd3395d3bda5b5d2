"""The cohort's mean course: its curve over time, and its rates before and after an event."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.mixed.design import CHANGE, LEVEL, SLOPE
from stanprog.mixed.grouping import Grouping
from stanprog.mixed.groups import EVERYONE, LIMITS, Means


def usual_times(years: Floats) -> Floats:
    """Round times up to where nine visits in ten have been made, closer together at the start."""
    end = np.quantile(years[years > 0], 0.9)
    step = 2.0 ** np.floor(np.log2(end / 6))
    return np.union1d([step / 4, step / 2], np.arange(0, end + step / 1e6, step))


def curve_table(means: Means, grouping: Grouping | None, times: Sequence[float]) -> pd.DataFrame:
    """Each group's mean true value, without any event and with the exposures at their means."""
    cohort, design, lines = means.cohort, means.found.variant.design, []
    years = np.union1d([0], times or usual_times(cohort.years))
    for group, name in enumerate(grouping.levels if grouping else [EVERYONE]):
        rows = grouping.design_of(name) if grouping else cohort.eye_design
        members = grouping.group == group if grouping else slice(None)
        level, slope = (means.standardised(effect, rows, members) for effect in (LEVEL, SLOPE))
        bends = means.population.fixed_effects() @ design.mean_bends(years, rows.mean(axis=0)).T
        for time, bend in zip(years, bends.T, strict=True):
            change = slope * time + means.of_population(bend)
            lines.append([name, time, *(level + change).interval(), *change.interval()])
    columns = ["group", "years", "mean", *LIMITS, "change", "change_lower", "change_upper"]
    return pd.DataFrame(lines, columns=columns)


def change_table(means: Means) -> pd.DataFrame:
    """Of the eyes that were seen after their event."""
    cohort, assessed = means.cohort, means.assessed
    seen = cohort.total(cohort.years > cohort.event_of_visit) > 0
    before, slowed = (
        means.of_eyes(assessed[n], assessed[f"{n}_by_draw"], seen) for n in ("slope", "p_slowed")
    )
    change = means.of_eyes(assessed["effects"][CHANGE], assessed["effects_by_draw"][CHANGE], seen)
    lines = {
        "slope_before": before.interval(),
        "slope_after": (before + change).interval(),
        "difference": change.interval(),
        "share_slowed": slowed.share_interval(),
    }
    table = pd.DataFrame(lines, ["estimate", *LIMITS]).T.assign(eyes=seen.sum())
    return table.rename_axis("quantity").reset_index()
