"""The headline and notes of `rates`."""

import numpy as np
import pandas as pd

from stanprog.analyses.rates.options import RatesOptions
from stanprog.core.bundle import Bundle
from stanprog.core.digits import told_apart
from stanprog.core.errors import counted
from stanprog.core.labels import rate_unit
from stanprog.mixed.estimate import Estimate
from stanprog.mixed.trajectory import on_scale


def percent_per_year(assessed: Bundle) -> dict[str, float]:
    """The mean rate of a logarithmic outcome."""
    names = ("percent_per_year", "percent_per_year_lower", "percent_per_year_upper")
    return dict(zip(names, 100 * np.expm1(assessed["mean_slope"]), strict=True))


def headline(
    best: Estimate,
    assessed: Bundle,
    eyes: pd.DataFrame,
    options: RatesOptions,
    sentences: list[str],
) -> str:
    """Under a curve no one rate is the answer, so the curve's own sentences stand alone."""
    design, count = best.variant.design, eyes["progressing"].sum()
    if design.knots:
        return "\n".join(sentences)
    outcome, unit = on_scale(options.outcome, options.unit, options.transform)
    shown, low, high = told_apart(*assessed["mean_slope"])
    change = f"{outcome} changes by {shown} {rate_unit(unit)} (95% interval {low} to {high}"
    if options.transform == "log":
        shown, low, high = told_apart(*percent_per_year(assessed).values())
        change = f"{options.outcome} changes by {shown}% per year (95% interval {low}% to {high}%"
    first = (
        f"On average over {len(eyes):,} eyes{', before any event' * design.change}, {change}; "
        f"{best.name}). With a probability over "
        f"{100 * options.certainty:g}%, {counted(count, 'eye is', 'eyes are')} progressing "
        f"({count / len(eyes):.1%})."
    )
    return "\n".join([first, *sentences])


def comparison_notes(comparison: pd.DataFrame) -> list[str]:
    doubtful = comparison.get("unreliable_patients", pd.Series([0])).max()
    if len(comparison) > 1 and doubtful:
        return [
            f"The cross-validation that ranks the models is imprecise for up to "
            f"{counted(doubtful, 'patient')} (see comparison.csv)."
        ]
    return []
