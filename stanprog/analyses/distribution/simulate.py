"""Visual-field series whose true rates follow the paper's reference distribution."""

import numpy as np
import pandas as pd

from stanprog.analyses.distribution.options import REFERENCE
from stanprog.mixed.sech import model_form
from stanprog.mixed.simulate import draw_effects


def simulate_sech(
    eyes: int, seed: int, visits: int = 6, noise: float = 1.0, noise_df: float | None = None
) -> pd.DataFrame:
    """One eye per patient, with yearly fields. `noise_df` makes some eyes noisier than others."""
    rng = np.random.default_rng(seed)
    slope, scale, shape = model_form(*REFERENCE)
    truth = {"intercept": -5.0, "eye_intercept_scale": 3.0, "eye_correlation": 0.0}
    population = truth | {"slope": slope, "eye_slope_scale": scale, "shape": shape}
    population |= {"noise_scale": noise} | ({"noise_df": noise_df} if noise_df else {})
    eye, years = np.divmod(np.arange(eyes * visits), visits)
    level, rate, sd = (values[eye, 0] for values in draw_effects(rng, eyes, "sech", population))
    return pd.DataFrame(
        {
            "patient": np.char.mod("SIM%07d", np.arange(1, eyes + 1))[eye],
            "years": years.astype(float),
            "md": (level + rate * years + sd * rng.standard_normal(len(eye))).round(2),
            "true_slope": rate.round(4),
            "simulated": True,
        }
    )
