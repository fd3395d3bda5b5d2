"""A yearly study of intermediate macular degeneration, with a planted rule for new atrophy."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats

YEARS = 6
FOCI_CUT = 4
DRUSEN_CUT = 0.25


def yearly_risk(foci: Floats, drusen: Floats) -> Floats:
    return np.where(foci < FOCI_CUT, 0.02, np.where(drusen < DRUSEN_CUT, 0.12, 0.5))


def simulate_conversion(
    eyes: int, seed: int, rule: Callable[[Floats, Floats], Floats] = yearly_risk
) -> pd.DataFrame:
    """Up to six yearly visits, with both eyes of two patients in three.

    Only `foci` and `drusen` (mm³) decide `true_risk`, the chance of `ga` by the next visit.
    Acuity `va` falls with atrophy, and faster under a thin `choroid` (µm), which is sometimes
    missing. `age`, `sex` and `smoking` have no effect.
    """
    rng = np.random.default_rng(seed)
    patient, side = np.divmod(np.flatnonzero(np.arange(2 * eyes) % 6 != 5)[:eyes], 2)
    patients, shape = patient[-1] + 1, (eyes, YEARS)

    def drifting() -> Floats:
        """Unit variance at baseline, half of it shared by a patient's eyes."""
        level = (rng.normal(size=patients)[patient] + rng.normal(size=eyes)) / np.sqrt(2)
        return level[:, None] + 0.3 * (rng.normal(size=shape) * (np.arange(YEARS) > 0)).cumsum(1)

    years = np.arange(YEARS) + rng.uniform(-0.08, 0.08, (patients, YEARS))[patient]
    years[:, 0] = 0
    foci = np.maximum(2 + 2.5 * drifting() + 0.2 * years, 0).round()
    drusen = (0.22 * np.exp(0.5 * drifting())).round(3)
    choroid = np.maximum(230 + 55 * drifting(), 40).round()
    risk = rule(foci, drusen)
    converts = rng.random(shape) < risk
    atrophy = converts.cumsum(axis=1) - converts > 0
    fall = (0.3 + 2.5 * (choroid < 180)).cumsum(axis=1) + 4 * atrophy.cumsum(axis=1)
    acuity = np.clip(82 + 4 * drifting() - fall + rng.normal(0, 2.5, shape), 0, 100).round()
    attended = np.arange(YEARS) < np.minimum(1 + rng.geometric(0.1, patients), YEARS)[patient, None]
    eye = np.nonzero(attended)[0]
    own = patient[eye]
    return pd.DataFrame(
        {
            "patient": np.char.mod("SIM%06d", np.arange(1, patients + 1))[own],
            "eye": np.array(["OD", "OS"])[side[eye]],
            "years": years[attended].round(3),
            "ga": atrophy[attended].astype(int),
            "va": acuity[attended],
            "foci": foci[attended],
            "drusen": drusen[attended],
            "choroid": np.where(rng.random(shape) < 0.05, np.nan, choroid)[attended],
            "age": (rng.normal(74, 7, patients)[own] + years[attended]).round(1),
            "sex": rng.choice(["F", "M"], patients)[own],
            "smoking": rng.choice(["never", "former", "current"], patients, p=[0.5, 0.4, 0.1])[own],
            "true_risk": np.where(atrophy, np.nan, risk)[attended],
            "simulated": True,
        }
    )
