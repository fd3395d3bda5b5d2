"""Both of the paper's studies at full size, against a loop over SciPy's `curve_fit`.

    python scripts/benchmark_distribution.py [--full]

stanprog always runs all 24 × 200,000 series and 8 × 10,000 resamples, on one core. Without
--full, SciPy fits a tenth of the resamples and its time for them is multiplied by ten.
"""

import os
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from scipy.optimize import curve_fit

from stanprog.analyses.distribution.options import REFERENCE
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.analyses.distribution.studies import noise_study, size_study
from stanprog.engine.context import Context, within

CENTRES = np.arange(-100, 101) / 10
VISITS, NOISES, SERIES = range(3, 11), (0.5, 1.0, 2.0), 200_000
SIZES, RESAMPLES = [100 * 2**i for i in range(8)], 10_000
TRUTH, SCALE = Secant(*REFERENCE), Scale()


def curve(x: Any, B: float, C: float, t: float) -> Any:
    heights = 1 / (B * np.exp(-C * (x - t)) + C * np.exp(B * (x - t)))
    return heights / heights.sum()


def scipy_fit(counts: Any) -> Any:
    """Started at the truth, with SciPy's fastest method."""
    try:
        return curve_fit(curve, CENTRES, counts / counts.sum(), p0=REFERENCE)[0]
    except RuntimeError:
        return np.full(3, np.nan)


def scipy_noise() -> Any:
    """The series are simulated and regressed in NumPy, all at once."""
    rng, fits = np.random.default_rng(1), []
    for noise in NOISES:
        for visits in VISITS:
            years = np.arange(visits) - (visits - 1) / 2
            fields = TRUTH.draw(rng, SERIES)[:, None] * years
            fields += noise * rng.standard_normal(fields.shape)
            slopes = fields @ years / (years @ years)
            fits.append(scipy_fit(np.histogram(slopes, 201, (-10.05, 10.05))[0]))
    return np.array(fits)


def scipy_sizes(resamples: int) -> Any:
    rng, medians = np.random.default_rng(1), []
    for size in SIZES:
        cohort = np.rint(size * curve(CENTRES, *REFERENCE))
        drawn = rng.multinomial(size, cohort / cohort.sum(), resamples)
        medians.append(np.nanmedian([scipy_fit(counts) for counts in drawn], axis=0))
    return np.array(medians)


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def main() -> None:
    warnings.simplefilter("ignore")
    share = 1 if "--full" in sys.argv else 10
    with within(Context(jobs=1)):
        ours = [
            timed(noise_study, TRUTH, SCALE, VISITS, NOISES, SERIES, 1),
            timed(size_study, SCALE.heights(TRUTH), SCALE, SIZES, RESAMPLES, 1, True),
        ]
    seconds, medians = timed(scipy_sizes, RESAMPLES // share)
    theirs = [timed(scipy_noise), (seconds * share, medians)]
    print("| Study | stanprog, CPU s | `curve_fit` loop, CPU s | Ratio | Largest gap in B, C, t |")
    print("| --- | --- | --- | --- | --- |")
    names = ["Noise, 24 × 200,000 series", "Size, 8 × 10,000 resamples"]
    for name, (own, table), (peer, fits) in zip(names, ours, theirs, strict=True):
        gap = np.abs(table[["B", "C", "t"]].to_numpy() / fits - 1).max()
        print(f"| {name} | {own:.2f} | {peer:.2f} | {peer / own:.1f} | {gap:.1%} |")
    own, peer = (sum(seconds for seconds, _ in side) for side in (ours, theirs))
    print(f"| Both | {own:.2f} | {peer:.2f} | {peer / own:.1f} | |")


if __name__ == "__main__":
    main()
