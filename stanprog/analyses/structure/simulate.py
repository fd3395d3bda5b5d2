"""Paired fields and rim areas with known slopes, sized like the paper's ocular hypertensives."""

import numpy as np
import pandas as pd

SCALE = 6.06
# How much of the scaled rim's slope the field shares, and the mean and SD of the rest, in dB/year.
MISMATCHES = {"none": (1.0, 0.0, 0.0), "moderate": (1.0, 0.0, 0.12), "complete": (0.0, -0.3, 0.4)}


def simulate_paired(
    eyes: int, seed: int, mismatch: str = "moderate", fewest: int = 5
) -> pd.DataFrame:
    """One eye per patient, with `fewest` to 13 pairs. Noise differs between eyes."""
    rng = np.random.default_rng(seed)
    shared, offset, sd = MISMATCHES[mismatch]
    rim = rng.normal(1.24, 0.25, eyes).clip(0.6, 2.2)
    rim_slope = rng.normal(-0.017, 0.017, eyes)
    level = 29.5 + 1.5 * (rim - 1.24) + rng.normal(0, 1.05, eyes)
    slope = shared * SCALE * rim_slope + rng.normal(offset, sd, eyes)
    field_noise, rim_noise = rng.lognormal(np.log([0.8, 0.035]), [0.35, 0.25], (eyes, 2)).T

    visits = fewest + rng.binomial(13 - fewest, 0.45, eyes)
    gaps = rng.uniform(0.33, 1.2, (eyes, 13))
    gaps[:, 0] = 0
    eye, visit = np.nonzero(np.arange(13) < visits[:, None])
    years = gaps.cumsum(axis=1)[eye, visit].round(3)
    area = rng.normal(rim[eye] + rim_slope[eye] * years, rim_noise[eye])
    return pd.DataFrame(
        {
            "patient": np.char.mod("SIM%06d", np.arange(1, eyes + 1))[eye],
            "eye": rng.choice(["OD", "OS"], eyes)[eye],
            "years": years,
            "ms": rng.normal(level[eye] + slope[eye] * years, field_noise[eye]).round(2),
            "rim_area": area.clip(0.01).round(3),
            "age": (rng.normal(60, 10.5, eyes).clip(30, 90)[eye] + years).round(2),
            "true_slope": slope[eye].round(4),
            "simulated": True,
        }
    )
