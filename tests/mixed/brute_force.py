"""A cluster's marginal likelihood from dense covariance matrices and adaptive integration.

It shares no algebra with stanprog: no cross-products, and no fixed nodes.
"""

import numpy as np
from scipy import integrate, linalg, optimize, special, stats


def covariance(p, level):
    s0, s1, rho = (
        p.get(f"{level}_{n}", 0) for n in ("intercept_scale", "slope_scale", "correlation")
    )
    return np.array([[s0**2, s0 * s1 * rho], [s0 * s1 * rho, s1**2]])


def log_mixing(u, df):
    """The density of log w, for w ~ Gamma(df / 2, rate df / 2)."""
    return stats.loggamma.logpdf(u + np.log(df / 2), df / 2)


def log_skew(z, family, shape):
    """The standardised density, from the definitions in docs/rates.md."""
    if family == "loggamma":
        sd = np.sqrt(special.polygamma(1, shape))
        x = np.minimum(special.digamma(shape) + sd * z, 300)
        return shape * x - np.exp(x) - special.gammaln(shape) + np.log(sd)
    sd = np.pi / np.sin(np.pi * shape)
    x = special.digamma(shape) - special.digamma(1 - shape) + sd * z
    return shape * x - np.logaddexp(0, x) - special.betaln(shape, 1 - shape) + np.log(sd)


def log_integral(log_f, starts):
    """Adaptive cubature over a box that holds every peak reached from `starts`."""
    peaks = [
        optimize.minimize(lambda x: -log_f(x[None])[0], start, method="Nelder-Mead")
        for start in starts
    ]
    top = min(peaks, key=lambda peak: peak.fun)
    points = np.array([peak.x for peak in peaks if peak.fun < top.fun + 20])
    # x = peak + sinh(s) / 4 puts the nodes where the mass is, and still reaches far tails.
    low, high = (
        np.arcsinh(4 * (points.min(0) - top.x - 30)),
        np.arcsinh(4 * (points.max(0) - top.x + 30)),
    )

    def f(s):
        return np.exp(log_f(top.x + np.sinh(s) / 4) + top.fun) * np.prod(np.cosh(s) / 4, axis=1)

    found = integrate.cubature(f, low, high, rtol=2e-5 if len(low) < 3 else 2e-4, rule="gk15")
    assert found.status == "converged"
    return np.log(found.estimate) - top.fun


def log_likelihood(eye, years, outcome, family, p):
    """`eye` is 0 or 1 for each visit of the cluster."""
    z = np.column_stack([np.ones(len(years)), years])
    residual = outcome - z @ [p["intercept"], p["slope"]] - p.get("first_visit", 0) * (years == 0)
    same_day = (years[:, None] == years) & (eye[:, None] != eye)
    noise = np.eye(len(years)) + p.get("same_day_share", 0) * same_day
    own = covariance(p, "eye")
    skewed = family in ("loggamma", "sech")
    load = np.array([0, p["eye_slope_scale"] * np.sqrt(1 - p["eye_correlation"] ** 2)])
    own = own - np.outer(load, load) * skewed
    effects = z @ covariance(p, "patient") @ z.T + (eye[:, None] == eye) * (z @ own @ z.T)
    values, vectors = linalg.eigh(effects, noise)
    values = np.where(values > 1e-12 * values.max(), values, 0)
    loads = np.array([(z @ load) * (eye == side) for side in np.unique(eye)] if skewed else [])
    loads = loads.reshape(-1, len(years))
    weights = [name for name in ("tail_df", "noise_df") if name in p]

    def log_f(x):
        logs = dict(zip(weights, np.clip(x.T, -200, 200), strict=False))
        zs = x[:, len(weights) :]
        w, v = (np.exp(logs.get(n, np.zeros(len(x))))[:, None] for n in ("tail_df", "noise_df"))
        variance = values / w + p["noise_scale"] ** 2 / v
        rotated = (residual - zs @ loads) @ vectors
        total = -0.5 * (np.log(2 * np.pi * variance) + rotated**2 / variance).sum(axis=1)
        total -= np.linalg.slogdet(noise)[1] / 2
        total += sum(log_mixing(u, p[name]) for name, u in logs.items())
        return total + (log_skew(zs, family, p["shape"]).sum(axis=1) if skewed else 0)

    size = len(weights) + len(loads)
    if size == 0:
        return log_f(np.empty((1, 0)))[0]
    return log_integral(log_f, [np.zeros(size), *(-6 * np.eye(size))])
