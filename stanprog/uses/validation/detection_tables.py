"""From every method's p values and slopes to the detection study's tables."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from stanprog.core.arrays import Flags, Floats
from stanprog.uses.validation.anova import anova, pairs
from stanprog.uses.validation.options import DetectionOptions
from stanprog.uses.validation.scenarios import BASELINES, RATES

FIRST_TEST = 3


def detection_tables(
    methods: list[str],
    times: Floats,
    eyes: pd.DataFrame,
    p_values: Floats,
    slopes: Floats,
    options: DetectionOptions,
) -> dict[str, pd.DataFrame]:
    """`p_values` and `slopes` are (methods, tests, eyes)."""
    role, years = eyes["role"].to_numpy(), times[FIRST_TEST - 1 :]
    stable = p_values[..., role == "cut-off"]
    if options.false_positives == "overall":
        stable = stable.min(axis=1, keepdims=True)
    cut_offs = np.quantile(stable, options.alpha, axis=-1, keepdims=True)
    positive = p_values < cut_offs
    flagged = np.logical_or.accumulate(positive, axis=1)
    grid = pd.DataFrame(itertools.product(methods, range(len(years))), columns=["method", "test"])
    grid = grid.assign(visit=grid["test"] + FIRST_TEST, years=years[grid.pop("test")])

    def share(flags: Flags, chosen: Any) -> Floats:
        return flags[..., np.asarray(chosen)].mean(axis=-1)

    study, curves, ranks, medians, bias, gaps = role == "study", [], [], [], [], []
    for r, rate in enumerate(RATES):
        group = study & (eyes["rate"] == r).to_numpy()
        for b, baseline in enumerate(BASELINES):
            cell, where = group & (eyes["baseline"] == b), {"baseline": baseline, "rate": rate}
            curves.append(grid.assign(**where, detected=share(flagged, cell).ravel()))
            ranks.append(where | {"p": _log_rank(flagged[..., cell.to_numpy()])})
        for method, curve in zip(methods, share(flagged, group), strict=True):
            median = years[(curve >= 0.5).argmax()] if curve[-1] >= 0.5 else np.nan
            medians.append(
                {"method": method, "rate": rate, "median_years": median, "detected": curve[-1]}
            )
        errors = slopes[..., group] - eyes["true_slope"].to_numpy()[group]
        own, between = _bias(methods, errors, grid.assign(rate=rate))
        bias.append(own)
        gaps.append(between)
    checks = grid.assign(
        cut_off=np.broadcast_to(cut_offs[..., 0], p_values.shape[:2]).ravel(),
        at_this_test=share(positive, role == "check").ravel(),
        so_far=share(flagged, role == "check").ravel(),
    )
    return {
        "medians": pd.DataFrame(medians),
        "detection": pd.concat(curves, ignore_index=True),
        "false_positives": checks,
        "log_rank": pd.DataFrame(ranks),
        "bias": pd.concat(bias, ignore_index=True),
        "bias_differences": pd.concat(gaps, ignore_index=True),
    }


def _bias(
    methods: list[str], errors: Floats, grid: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    mean, tests = errors.mean(axis=-1), [anova(test) for test in errors.swapaxes(0, 1)]
    own = grid.assign(
        bias=mean.ravel(),
        se=errors.std(axis=-1, ddof=1).ravel() / np.sqrt(errors.shape[-1]),
        anova_p=np.tile([p for p, _ in tests], len(methods)),
    )
    between = [
        grid[grid["method"] == methods[j]].assign(
            against=methods[i], difference=mean[j] - mean[i], tukey_p=[t[n] for _, t in tests]
        )
        for n, (i, j) in enumerate(pairs(len(methods)))
    ]
    return own, pd.concat(between)


def _log_rank(flagged: Flags) -> float:
    """Whether the methods' times to a first flag differ. NaN when all happen at once, or never."""
    methods, tests, _ = flagged.shape
    waited = (~flagged).sum(axis=1)
    if np.ptp(waited) == 0:
        return np.nan
    first = np.array([np.bincount(own, minlength=tests + 1) for own in waited])  # Lastly, never.
    at_risk, events = first[:, ::-1].cumsum(axis=1)[:, :0:-1], first[:, :-1]
    n, d = at_risk.sum(axis=0), events.sum(axis=0)
    share, weight = at_risk / np.maximum(n, 1), d * (n - d) / np.maximum(n - 1, 1)
    excess = (events - share * d).sum(axis=1)[1:]
    variance = (np.diag(share @ weight) - (share * weight) @ share.T)[1:, 1:]
    return float(special.chdtrc(methods - 1, excess @ np.linalg.pinv(variance) @ excess))
