"""An eye's posterior by NUTS on `plain.stan`, beside that of expectation propagation."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from cmdstanpy import CmdStanModel

from stanprog.analyses.fields.population import KNOTS
from stanprog.analyses.fields.posterior import Eyes
from stanprog.engine.build import executable


def compare(model, years, values, draws, folder):
    """A row per location. Differences are in units of the sampled posterior's SD."""
    p, scales = model.population, ("level", "slope", "noise", "height")
    data = vars(p) | {
        "tests": len(years),
        "locations": values.shape[1],
        "time": years - years.mean(),
        "values": values,
        "hill": model.hill,
        "level_root": np.linalg.cholesky(model.level_covariance),
        "slope_root": np.linalg.cholesky(model.slope_covariance),
        "knots": KNOTS,
        "log_noise_ratio": np.log(p.relative_noise(KNOTS)),
        "log_slope_ratio": np.log(p.relative_slope(KNOTS)),
        "median": [getattr(p, f"{name}_scale") for name in scales],
        "spread": [getattr(p, f"{name}_spread") for name in scales],
    }
    logging.getLogger("cmdstanpy").setLevel(logging.CRITICAL)
    program = CmdStanModel(exe_file=executable(Path(__file__).with_name("plain.stan")))
    fit = program.sample(
        {name: value for name, value in data.items() if not name.startswith("_")},
        chains=1,
        seed=1,
        inits={"smooth": values.mean(axis=0), "deep": values.mean(axis=0), "z_scale": np.zeros(4)},
        iter_warmup=200,
        iter_sampling=draws,
        show_progress=False,
        output_dir=folder,
    )
    level, slope = fit.stan_variable("level"), fit.stan_variable("slope")
    fast = Eyes(model, years[None], values[None]).refine().posterior()
    each, sd, covariance = fast.each_slope, slope.std(axis=0), fast.slope.covariance[0]
    lower, upper = each.quantile(0.025), each.quantile(0.975)
    whole = slope.mean(axis=1)
    return pd.DataFrame(
        {
            "level": (fast.level.mean[0] - level.mean(axis=0)) / level.std(axis=0),
            "slope": (each.mean()[0] - slope.mean(axis=0)) / sd,
            "sd_ratio": np.sqrt(covariance.diagonal()) / sd,
            "covered": ((lower < slope) & (slope < upper)).mean(axis=0),
            "probability": each.below(0 * sd)[0] - (slope < 0).mean(axis=0),
            "eye_slope": (fast.slope.mean.mean() - whole.mean()) / whole.std(),
            "eye_sd_ratio": np.sqrt(covariance.mean()) / whole.std(),
        }
    )
