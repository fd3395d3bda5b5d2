"""Simulated fields whose eyes leave their straight lines, and are noisiest at middling damage."""

import numpy as np
import pandas as pd


def drifting_fields(patients, seed, visits=9):
    """One eye each, tested yearly. The rate changes over a few years, and the level wanders."""
    rng = np.random.default_rng(seed)
    rate, truth = rng.normal(0, 0.45, patients), [-rng.gamma(1.5, 4, patients)]
    for _ in range(visits - 1):
        truth.append(np.maximum(truth[-1] - 0.25 + rate + rng.normal(0, 0.5, patients), -32))
        rate = 0.7 * rate + rng.normal(0, 0.32, patients)
    truth = np.column_stack(truth)
    noise = 0.7 + 1.3 * np.exp(-(((truth + 12) / 7) ** 2))
    patient, years = np.indices(truth.shape).reshape(2, -1)
    columns = {"patient": patient + 1000, "years": years, "true_md": truth.ravel()}
    return pd.DataFrame(
        columns | {"md": rng.normal(truth, noise).ravel().round(2), "simulated": True}
    )
