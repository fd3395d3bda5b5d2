"""The sentences that `distribution`, `appraise` and `shrink` print."""

from typing import Any

import pandas as pd

from stanprog.analyses.distribution.options import ShareOptions
from stanprog.core.digits import told_apart
from stanprog.core.errors import listing

METHODS = {
    "least_squares": "least squares",
    "likelihood": "maximum likelihood",
    "deconvolved": "the deconvolved secant",
    "flexible": "the flexible fit",
}


def headline(fits: pd.DataFrame, measured_rapid: float | None, options: ShareOptions) -> str:
    """`fits` are those to the whole cohort."""
    rows = fits.set_index("method")
    if measured_rapid is None:
        naive = rows.loc["likelihood"]
        return (
            f"The {naive['eyes']:,} measured slopes, noise included, follow {parameters(naive)} "
            f"by maximum likelihood. By that fit {rapid_share(naive)} are {rapid(options)}."
        )
    true = rows.loc["flexible"]
    mean, lower, upper = told_apart(*true[["mean", "mean_lower", "mean_upper"]])
    return (
        f"The mean true rate of {true['eyes']:,} eyes is {mean} {options.unit}".rstrip()
        + f" per year (95% interval {lower} to {upper}), and {rapid_share(true)} of them are "
        f"{rapid(options)}. With the noise left in, {percent(measured_rapid)} look rapid. As "
        f"Anderson's secant, the true rates have {parameters(rows.loc['deconvolved'])}."
    )


def parameters(row: Any) -> str:
    return f"B = {row['B']:.3g}, C = {row['C']:.3g} and t = {row['t']:.3g}"


def rapid(options: ShareOptions) -> str:
    return f"rapid ({options.rapid:g} {options.unit}".rstrip() + " per year or worse)"


def rapid_share(row: Any) -> str:
    lower, upper = row["share_rapid_lower"], row["share_rapid_upper"]
    limits = "" if pd.isna(lower) else f" (95% interval {percent(lower)} to {percent(upper)})"
    return percent(row["share_rapid"]) + limits


def percent(share: float) -> str:
    return f"{share:.{1 if share >= 0.01 else 2}%}"


def shift_sentence(tables: dict[str, pd.DataFrame]) -> str:
    if "shift" not in tables:
        return ""
    first = tables["shift"].groupby("method").head(1).set_index("method")
    eyes, mean = first["eyes_per_group"], tables["shift"].query("quantity == 'mean'")
    return (
        f" Detecting the change in {first['quantity'].iloc[0]} with {first['power'].iloc[0]:.0%} "
        f"power takes {eyes['deconvolved']:,.0f} eyes per group when deconvolved, and "
        f"{eyes['least_squares']:,.0f} by least squares. A test of the mean rate takes "
        f"{mean['eyes_per_group'].iloc[-1]:,.0f}."
    )


def study_notes(tables: dict[str, pd.DataFrame]) -> list[str]:
    if "size_study" not in tables:
        return []
    notes = []
    sizes = tables["size_study"]
    failed, at_boundary = sizes[["resamples_failed", "resamples_at_boundary"]].sum()
    if failed or at_boundary:
        notes.append(
            f"Of the size study's {sizes['resamples'].sum():,} fits, {at_boundary:,} ran to a "
            f"boundary and count there, and {failed:,} failed and are not in the limits "
            "(see size_study.csv)."
        )
    unsound = tables["noise_study"].query("status != 'ok'")
    if len(unsound):
        settings = (f"{row.visits} visits at {row.noise_sd:g}" for row in unsound.itertuples())
        notes.append(
            f"In the noise study the fit failed or ran to a boundary for {listing(settings)}."
        )
    return notes
