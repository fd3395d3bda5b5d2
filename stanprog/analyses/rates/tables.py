"""The cohort-level tables of `rates`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats
from stanprog.core.bundle import Bundle
from stanprog.engine import diagnostics
from stanprog.mixed.comparison import first_visits_left_out
from stanprog.mixed.estimate import Estimate
from stanprog.mixed.eyes import Judgement
from stanprog.visits.cohort import Cohort


def comparison_table(
    fits: Sequence[Estimate], assessed: Sequence[Bundle], cohort: Cohort
) -> pd.DataFrame:
    """Best first: by LOO, or by AIC under maximum likelihood, which has no WAIC or LOO."""
    table = pd.DataFrame({"family": [fit.variant.family for fit in fits]})
    table = table.assign(waic=np.nan, elpd_loo=np.nan)
    if fits[0].draws is None:
        table["log_likelihood"] = [fit.checks["log_likelihood"] for fit in fits]
        table["aic"] = badness = np.array([fit.checks["aic"] for fit in fits])
    else:
        elpd = np.array([eyes["elpd"] for eyes in assessed])
        badness = -elpd.sum(axis=1)
        behind = elpd - elpd[badness.argmin()]
        table = table.assign(
            waic=[eyes["waic"] for eyes in assessed],
            elpd_loo=-badness,
            elpd_difference=behind.sum(axis=1),
            difference_se=behind.std(axis=1) * np.sqrt(elpd.shape[1]),
            unreliable_patients=[
                (eyes["pareto_k"] > diagnostics.MAX_PARETO_K).sum() for eyes in assessed
            ],
        )
        if len(fits) > 1:
            first = [first_visits_left_out(fit.population, cohort).sum() for fit in fits]
            table["elpd_given_first"] = table["elpd_loo"] - first
    table["converged"] = [not fit.problems for fit in fits]
    return table.iloc[np.argsort(badness, kind="stable")].reset_index(drop=True)


def share_table(shares: Floats, judgement: Judgement) -> pd.DataFrame:
    """`shares` has an estimate and its limits for each category, the worst first."""
    table = pd.DataFrame(shares, columns=["share", "lower", "upper"])
    table.insert(0, "category", [*judgement.labels[:0:-1], "improving"])
    return table


def category_table(rates: Mapping[str, tuple[Floats, Flags]], judgement: Judgement) -> pd.DataFrame:
    """The paper's Tables 5 and 6, from each method's slopes and its flags of progression."""
    rows = []
    for method, both in rates.items():
        slopes, progressing = map(np.asarray, both)
        for group, chosen in (("all", slopes), ("progressing", slopes[progressing])):
            known = pd.Series(chosen[np.isfinite(chosen)])
            labels = judgement.category(known.to_numpy())
            quartiles = known.quantile([0, 0.25, 0.5, 0.75, 1])
            rows.append(
                {"method": method, "group": group, "eyes": len(known)}
                | {"mean": known.mean(), "sd": known.std()}
                | dict(zip(["min", "q1", "median", "q3", "max"], quartiles, strict=True))
                | {label.replace(" ", "_"): (labels == label).sum() for label in judgement.labels}
            )
    return pd.DataFrame(rows)
