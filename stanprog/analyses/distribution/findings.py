"""What `distribution` says of its fits: the headline, cautions and failures."""

import numpy as np
import pandas as pd
from scipy import special

from stanprog.analyses.distribution import wording
from stanprog.analyses.distribution.deconvolve import Deconvolved
from stanprog.analyses.distribution.options import DistributionOptions
from stanprog.analyses.distribution.sample import WHOLE, Sample
from stanprog.analyses.distribution.scale import Scale, median_of
from stanprog.core.errors import counted, listing

SMALL_COHORT = 200
MOST_FAILURES = 0.025


def headline(fits: pd.DataFrame, options: DistributionOptions) -> str:
    rows = fits[fits["group"] == WHOLE].set_index("method")
    naive = rows.loc["likelihood"]
    if "deconvolved" not in rows.index:
        return (
            f"The {naive['eyes']:,} measured slopes, noise included, follow "
            f"{wording.parameters(naive)} by maximum likelihood. By that fit "
            f"{wording.rapid_share(naive)} are {wording.rapid(options)}."
        )
    true = rows.loc["deconvolved"]
    return (
        f"The true rates of {true['eyes']:,} eyes follow {wording.parameters(true)}, and "
        f"{wording.rapid_share(true)} are {wording.rapid(options)}. Fitted to the noisy slopes, "
        f"maximum likelihood gives {wording.parameters(naive)}, and {wording.rapid_share(naive)}."
    )


def _named(rows: pd.DataFrame) -> str:
    names = (
        wording.METHODS[method] + ("" if group == WHOLE else f" in '{group}'")
        for method, group in zip(rows["method"], rows["group"], strict=True)
    )
    return listing(names)


def problems(fits: pd.DataFrame, deconvolved: dict[str, Deconvolved]) -> list[str]:
    found = [
        "The deconvolved fit" + ("" if group == WHOLE else f" in '{group}'") + f": {text}"
        for group, one in deconvolved.items()
        for text in one.fit.problems
    ]
    if len(failed := fits.query("status == 'failed' and method != 'deconvolved'")):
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
            "how flat a tail is. Do not quote its B and C; more eyes or visits would help."
        )
    failed, at_boundary = fits[["resamples_failed", "resamples_at_boundary"]].sum()
    if failed or at_boundary:
        found.append(
            f"Of {fits['resamples'].sum():,} bootstrap fits, {at_boundary:,} ran to a boundary and "
            f"count there, and {failed:,} failed and are not in the limits (see fits.csv)."
        )
    if (least := fits["eyes"].min()) < SMALL_COHORT:
        found.append(f"{least} eyes are too few to pin down the tails. Go by the intervals.")
    if outside := fits["eyes_outside_window"].iloc[0]:
        found.append(
            f"The naive fits leave out {counted(outside, 'slope')} beyond ±{options.window:g} per "
            "year (marked in eyes.csv)."
        )
    if options.by and (lacking := (np.sum(list(sample.groups.values()), axis=0) == 1).sum()):
        found.append(f"Without a '{options.by}', {counted(lacking, 'eye')} count in no subgroup.")
    if options.slopes:
        found.append("Slopes alone cannot be freed of noise. For that, give the visits.")
    return found


def tail_check(
    sample: Sample, found: Deconvolved, scale: Scale
) -> tuple[dict[str, float], list[str]]:
    """The measured slopes in each tail, against the deconvolved fit with the noise put back."""
    truth = median_of(found.draws)
    deviates = special.ndtri((np.arange(200) + 0.5) / 200)
    noisy = truth._replace(t=truth.t + np.outer(found.errors, deviates))
    signed = scale.direction * sample.slopes
    seen = signed <= scale.direction * scale.rapid, signed >= scale.direction * scale.improving
    figures: dict[str, float] = {}
    cautions = []
    for name, flags, chances in zip(("rapid", "improving"), seen, scale.shares(noisy), strict=True):
        measured, expected = flags.mean(), chances.mean()
        figures |= {f"measured_{name}": measured, f"expected_{name}": expected}
        if abs(measured - expected) > max(3 * np.sqrt(expected / len(flags)), 0.1 * expected):
            cautions.append(
                f"The sech misfits a tail: {measured:.1%} of measured slopes are {name}, where "
                f"the deconvolved fit and its noise predict {expected:.1%}. Its share of {name} "
                "eyes may be far off, interval and all. Compare families with `rates`."
            )
    return figures, cautions
