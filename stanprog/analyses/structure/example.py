"""One eye worked through for the report: its lines, prior, likelihood and posterior."""

from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.structure.lines import LineStatistics, lines_up_to
from stanprog.analyses.structure.posterior import Distribution, Prior, normal_mixture, posteriors
from stanprog.analyses.structure.series import Series
from stanprog.core.bundle import Bundle
from stanprog.core.errors import InputError

# The lengths of the paper's Figure 6.
GROWING = (4, 6, 8)


def choose_eye(eyes: pd.DataFrame, patient: str | None, side: str | None) -> int:
    """By default the first eye with enough fields for every figure, whatever its results."""
    wanted = np.ones(len(eyes), bool)
    if patient is not None:
        wanted &= (eyes["patient"] == patient.strip()).to_numpy()
    if side is not None:
        wanted &= (eyes["eye"] == side.upper()).to_numpy()
    if not wanted.any():
        name = " ".join(filter(None, [patient, side and side.upper()]))
        raise InputError(
            f"No eye '{name}' is in the analysis, so the report cannot show it. Check "
            "--show-patient and --show-eye."
        )
    return int(np.argmax(wanted * eyes["visits"].clip(upper=GROWING[-1] + 1)))


def work_through(series: Series, analysis: Bundle, eye: int) -> dict[str, Any]:
    """`fits` has a line per series length, as the evaluation saw it and then in full."""
    own, alone = series.fields.eye == eye, series.only_eyes(np.arange(series.fields.eyes) == eye)
    earlier = analysis["predictions"]
    fits = pd.concat([earlier[own[earlier.index.to_numpy(int)]], analysis["eyes"].iloc[[eye]]])
    fits = fits.astype({"visits": int}).reset_index(drop=True)
    fields = pd.DataFrame({"years": alone.fields.years, "outcome": alone.fields.outcome})
    images = pd.DataFrame({"image_years": alone.images.years, "structure": alone.images.outcome})
    growing = [length for length in GROWING if length in fits["visits"].to_numpy()]
    if "images" in fits:
        means = images.expanding().mean().reindex(fits["images"] - 1).reset_index(drop=True)
        level = means["structure"] - fits["structure_slope"] * means["image_years"]
        fits["structure_intercept"] = level
        return {"fields": fields, "images": images, "fits": fits, "growing": growing}
    field, structure = (lines_up_to(c, fits["visits"].to_numpy() - 1) for c in vars(alone).values())
    fits["structure_slope"], fits["structure_intercept"] = structure.slope, structure.intercept
    prior = Prior(*(fits[f"prior_{name}"].to_numpy(float) for name in ("mean", "sd", "c0", "d0")))
    shown = (np.array([row]) for row in sorted({0, len(fits) - 1}))
    return {
        "pairs": fields.join(images),
        "fits": fits,
        "growing": growing,
        "densities": pd.concat(_densities(field[row], prior[row]) for row in shown),
    }


def _densities(field: LineStatistics, prior: Prior) -> pd.DataFrame:
    """The likelihood has the intercept and the noise integrated out, and unit area."""

    def slope(under: Prior) -> Distribution:
        return next(posteriors(field, under, field.mean_time))[1]

    curves = {
        "likelihood": slope(Prior.flat(1, prior.c0[0], prior.d0[0])),
        "posterior": slope(prior),
    }
    if np.isfinite(prior.sd[0]):
        curves["prior"] = normal_mixture(np.ones((1, 1)), prior.mean[None], prior.sd[None] ** 2)
    reach = {"likelihood": 0.15, "posterior": 0.002, "prior": 0.002}
    spans = [(c.quantile(reach[n])[0], c.quantile(1 - reach[n])[0]) for n, c in curves.items()]
    # Each curve gets points of its own, or a narrow one would fall between them.
    grid = np.unique([np.linspace(*span, 80) for span in (*spans, (np.min(spans), np.max(spans)))])
    densities = {name: curve.pdf(grid) for name, curve in curves.items()}
    return pd.DataFrame({"visits": field.count[0], "slope": grid, **densities})
