"""Simulated series that do not come from the model, on a grid written out independently."""

import numpy as np
import pandas as pd

import stanprog

HALF_WIDTHS = {21: (-9, 9), 15: (-15, 15), 9: (-21, 21), 3: (-27, 21)}
RIGHT = [
    (x, y)
    for y in range(21, -22, -6)
    for x in range(HALF_WIDTHS[abs(y)][0], HALF_WIDTHS[abs(y)][1] + 1, 6)
]
X, Y = np.array(RIGHT).T
BLIND = (X == 15) & (abs(Y) == 3)
PRINTED = np.lexsort([-X, -Y])  # A left eye's printout, as positions in a right eye's.
POINTS = [f"l{number}" for number in range(1, 55)]
HEALTHY = np.where(BLIND, 0, 33 - 0.2 * np.hypot(X, Y))


def table(values, years, patient="a", eye="OD"):
    tests = pd.DataFrame({"patient": patient, "eye": eye, "years": years, "age": 60 + years})
    return pd.concat([tests, pd.DataFrame(values, columns=POINTS)], axis=1).assign(simulated=True)


def eye(slopes=0.0, tests=8, level=HEALTHY, noise=1.3, seed=0, **names):
    years = np.arange(tests) / 2
    errors = np.random.default_rng(seed).normal(0, noise, (tests, 54))
    values = np.where(BLIND, 0, level + slopes * years[:, None] + errors).round().clip(0)
    return table(values, years, **names)


def varied(eyes=36):
    """Scotomas that deepen or fill, in series of 5, 6, 7 and 10 tests on whole days."""
    rng, parts = np.random.default_rng(7), []
    for i in range(eyes):
        days = np.cumsum([0, *rng.integers(150, 400, (4, 5, 6, 9)[i % 4])])
        x, y, width = rng.uniform(-25, 10), rng.uniform(-15, 15), rng.uniform(5, 25)
        scotoma = np.exp(-((X - x) ** 2 + (Y - y) ** 2) / width**2)
        depth = np.linspace(*rng.uniform(0, 40, 2), len(days)) if i % 3 else np.full(len(days), i)
        values = HEALTHY - depth[:, None] * scotoma + rng.normal(0, 1.5, (len(days), 54))
        values = np.where(BLIND, 0, values).round().clip(-1)
        parts.append(table(values, days / 365.25, f"{i:02d}"))
    return pd.concat(parts, ignore_index=True)


def fit(data, **options):
    usual = {"field_points": "l", "population": "shipped", "jobs": 1, "progress": False}
    return stanprog.fit_fields(data, **usual | options)
