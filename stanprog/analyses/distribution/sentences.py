"""The sentences that `distribution`, `appraise` and `shrink` print."""

from typing import Any

import pandas as pd

from stanprog.analyses.distribution.options import ShareOptions
from stanprog.core.digits import told_apart
from stanprog.core.errors import listing
from stanprog.core.labels import rate_unit

METHODS = {
    "least_squares": "least squares",
    "likelihood": "maximum likelihood",
    "deconvolved": "the deconvolved secant",
    "flexible": "the flexible fit",
}
SHIFTED = {"B": "the right tail", "C": "the left tail", "t": "the mode"}


def headline(fits: pd.DataFrame, measured_rapid: float | None, options: ShareOptions) -> str:
    """`fits` are those to the whole cohort."""
    rows = fits.set_index("method")
    if measured_rapid is None:
        naive = rows.loc["likelihood"]
        return (
            f"Of {naive['eyes']:,} measured slopes, noise included, {rapid_share(naive)} are "
            f"{rapid(options)}, by a maximum-likelihood fit of Anderson's distribution. It has "
            f"{parameters(naive, options)}."
        )
    true = rows.loc["flexible"]
    mean, lower, upper = told_apart(*true[["mean", "mean_lower", "mean_upper"]])
    secant = f"has {parameters(rows.loc['deconvolved'], options)}"
    if rows.loc["deconvolved", "status"] == "boundary":
        secant = "has a tail that the data do not measure"
    return (
        f"The mean true rate of {true['eyes']:,} eyes is {mean} {rate_unit(options.unit)} (95% "
        f"interval {lower} to {upper}), and {rapid_share(true)} of them are {rapid(options)}. With "
        f"the noise left in, {percent(measured_rapid)} look rapid.\nAnderson's distribution, "
        f"fitted to the true rates, {secant}."
    )


def parameters(row: Any, options: ShareOptions) -> str:
    return (
        f"its mode (t) at {row['t']:.3g} {rate_unit(options.unit)}, and tails of steepness "
        f"{row['B']:.3g} on the right (B) and {row['C']:.3g} on the left (C)"
    )


def rapid(options: ShareOptions) -> str:
    return f"rapid ({options.rapid:g} {rate_unit(options.unit)} or worse)"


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
        f"\nDetecting the change in {SHIFTED[first['quantity'].iloc[0]]} with "
        f"{first['power'].iloc[0]:.0%} power takes {eyes['deconvolved']:,.0f} eyes per group with "
        f"the noise taken out, and {eyes['least_squares']:,.0f} by least squares. A test of the "
        f"mean rate takes {mean['eyes_per_group'].iloc[-1]:,.0f}."
    )


def study_notes(tables: dict[str, pd.DataFrame]) -> list[str]:
    if "size_study" not in tables:
        return []
    notes = []
    sizes = tables["size_study"]
    if failed := sizes["resamples_failed"].sum():
        notes.append(
            f"Of the size study's {sizes['resamples'].sum():,} fits, {failed:,} failed, and the "
            "limits leave those out (see size_study.csv)."
        )
    unsound = tables["noise_study"].query("status != 'ok'")
    if len(unsound):
        settings = (f"{row.visits} visits at {row.noise_sd:g}" for row in unsound.itertuples())
        notes.append(
            f"In the noise study the fit failed or ran to a boundary for {listing(settings)}."
        )
    return notes
