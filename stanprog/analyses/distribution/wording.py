"""The sentences that `distribution` and `appraise` share."""

from typing import Any

import pandas as pd

from stanprog.analyses.distribution.options import ShareOptions
from stanprog.core.errors import listing

METHODS = {
    "least_squares": "least squares",
    "likelihood": "maximum likelihood",
    "deconvolved": "deconvolution",
}


def parameters(row: Any) -> str:
    return f"B = {row['B']:.3g}, C = {row['C']:.3g} and t = {row['t']:.3g}"


def rapid(options: ShareOptions) -> str:
    return f"rapid ({options.rapid:g} {options.unit}".rstrip() + " per year or worse)"


def rapid_share(row: Any) -> str:
    lower, upper = row["share_rapid_lower"], row["share_rapid_upper"]
    limits = "" if pd.isna(lower) else f" (95% interval {_percent(lower)} to {_percent(upper)})"
    return _percent(row["share_rapid"]) + limits


def _percent(share: float) -> str:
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
