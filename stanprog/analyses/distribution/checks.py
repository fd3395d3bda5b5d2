"""Checks of the fits: what failed, what calls for a note, and whether the tails are matched."""

import numpy as np
import pandas as pd
from scipy import special

from stanprog.analyses.distribution import sentences
from stanprog.analyses.distribution.bootstrap import METHODS
from stanprog.analyses.distribution.deconvolve import Deconvolved
from stanprog.analyses.distribution.options import DistributionOptions
from stanprog.analyses.distribution.sample import WHOLE, Sample
from stanprog.analyses.distribution.scale import Scale
from stanprog.core.arrays import Z
from stanprog.core.digits import number, told_apart
from stanprog.core.errors import counted, listing
from stanprog.core.labels import rate_unit

SMALL_COHORT = 200
MOST_FAILURES = 0.025
NEGLIGIBLE = 1e-4
# In standard errors.
CLEAR = 3


def _named(rows: pd.DataFrame) -> str:
    names = (
        sentences.METHODS[method] + ("" if group == WHOLE else f" in '{group}'")
        for method, group in zip(rows["method"], rows["group"], strict=True)
    )
    return listing(names)


def problems(fits: pd.DataFrame, deconvolved: dict[str, Deconvolved]) -> list[str]:
    found = [
        "The deconvolved secant" + ("" if group == WHOLE else f" in '{group}'") + f": {text}"
        for group, one in deconvolved.items()
        for text in one.problems
    ]
    unsettled = fits[fits["status"] == "failed"]
    if len(failed := unsettled[unsettled["method"] == "flexible"]):
        found.append(f"The search did not settle for {_named(failed)}. Add eyes or visits.")
    if len(failed := unsettled[unsettled["method"].isin(METHODS)]):
        found.append(f"The search did not settle for {_named(failed)}. Try another --bin-width.")
    if len(failed := fits[fits["resamples_failed"] > MOST_FAILURES * fits["resamples"]]):
        found.append(
            f"Over {MOST_FAILURES:.1%} of the resamples failed for {_named(failed)}, so those "
            "limits are unsound. Add eyes, or widen --bin-width."
        )
    return found


def notes(fits: pd.DataFrame, sample: Sample, options: DistributionOptions) -> list[str]:
    found = sample.visits.notes()
    if len(edge := fits[fits["status"] == "boundary"]):
        found.append(
            f"The fit runs to a boundary for {_named(edge)}: the data do not show how steep or "
            "how flat a tail is. Do not quote its B and C. More eyes or visits would help."
        )
    failed, at_boundary = fits[["resamples_failed", "resamples_at_boundary"]].sum()
    resamples = f"Of {fits['resamples'].sum():,} bootstrap fits"
    if failed:
        found.append(f"{resamples}, {failed:,} failed, and the limits leave those out.")
    if at_boundary:
        found.append(
            f"{resamples}, {at_boundary:,} had a tail too steep or too flat to measure. They count "
            "in the limits at the boundary of the search (see fits.csv)."
        )
    if (least := fits["eyes"].min()) < SMALL_COHORT:
        found.append(f"{least} eyes are too few to measure the tails. Go by the intervals.")
    if outside := fits["eyes_outside_window"].iloc[0]:
        found.append(
            f"The fits to the measured slopes leave out {counted(outside, 'slope')} beyond "
            f"±{options.window:g} {rate_unit(options.unit)} (marked in eyes.csv)."
        )
    if options.by and (lacking := (np.sum(list(sample.groups.values()), axis=0) == 1).sum()):
        count = counted(lacking, "eye counts", "eyes count")
        found.append(f"Without a '{options.by}', {count} in no subgroup.")
    if options.slopes:
        found.append("Slopes alone cannot be freed of noise. For that, give the visits.")
    return found + _on_first_visit(sample, options)


def _on_first_visit(sample: Sample, options: DistributionOptions) -> list[str]:
    """Unless it was asked for, an offset is mentioned only if it is clear and moves the mean."""
    if (first := sample.first_visit) is None:
        return []
    limits = first.offset + Z * first.error * np.array([-1, 1])
    shown, low, high = told_apart(first.offset, *limits)
    size = f"First tests are offset by {shown} {options.unit or 'units'}"
    size += f" (95% interval {low} to {high})"
    if options.first_visit:
        return [f"{size}. That was taken out of every slope."]
    bias = first.offset * np.median(first.tilt)
    robust_sd = np.ptp(np.quantile(sample.slopes, [0.16, 0.84])) / 2
    error = robust_sd / np.sqrt(len(sample.slopes))
    if abs(first.offset) < CLEAR * first.error or abs(bias) < error / 2:
        return []
    if first.offset * options.direction < 0:
        size += ", as when patients are still learning the test"
    return [
        f"{size}. That adds {number(bias, 2)} {rate_unit(options.unit)} to the slope of an eye "
        "with typical follow-up. --first-visit takes it out."
    ]


def tail_check(
    sample: Sample, found: Deconvolved, scale: Scale
) -> tuple[dict[str, float], list[str]]:
    """The measured slopes in each tail, against the flexible fit with the noise put back."""
    figures: dict[str, float] = {}
    truth, cautions = found.flexible.rates, []
    midpoints = (truth.edges[1:] + truth.edges[:-1]) / 2
    tails = {"rapid": (scale.rapid, 1), "improving": (scale.improving, -1)}
    for name, (limit, side) in tails.items():
        sign = side * scale.direction
        measured = float(np.mean(sign * (limit - sample.slopes) >= 0))
        chances = special.ndtr(sign * (limit - midpoints) / found.errors[:, None])
        expected = chances.mean(axis=0) @ truth.masses
        figures |= {f"measured_{name}": measured, f"expected_{name}": expected}
        error = np.sqrt(expected / len(sample.slopes))
        if abs(measured - expected) > max(3 * error, 0.1 * expected):
            cautions.append(
                f"The flexible fit misfits a tail: {measured:.1%} of measured slopes are {name}, "
                f"where the fit and its noise predict {expected:.1%}. Eyes with short or noisy "
                "series may differ from the rest: compare a run with --min-follow-up."
            )
    return figures, cautions


def secant_check(fits: pd.DataFrame) -> list[str]:
    """A note where the deconvolved secant's rapid share is outside the flexible fit's interval."""
    rows = fits[fits["group"] == WHOLE].set_index("method")
    if "flexible" not in rows.index:
        return []
    share, flexible = rows.loc["deconvolved", "share_rapid"], rows.loc["flexible"]
    if flexible["share_rapid_lower"] - NEGLIGIBLE <= share <= flexible["share_rapid_upper"]:
        return []
    return [
        f"The secant misfits the tail of true rates: it makes {sentences.percent(share)} of eyes "
        "rapid, outside the flexible fit's interval. Do not work out shares from its B, C and t."
    ]
