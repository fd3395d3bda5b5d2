"""The eyes' measurement noise, learnt from the residuals about their own lines.

An eye's noise variance is scale² / v, with v ~ Gamma(df / 2, rate df / 2). Given its residual
sum of squares S on d degrees of freedom, its slope's error is then Student's t on df + d
degrees of freedom, with variance parameter (df scale² + S) / (df + d) / Sxx.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import optimize, special

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError
from stanprog.mixed.residuals import residual_likelihood

# The squared coefficient of variation of the eyes' noise variances, up to which one noise
# serves for all. Their noise SDs then differ by about 14%.
ALIKE = 0.08
LEAST_TO_JUDGE = 100
LEAST_RESIDUAL_DF = 10
ERROR_QUANTILES = 200
DF_LIMITS = (1.0, 1000.0)
DF_PRIOR_SHAPE, DF_PRIOR_RATE = 2.0, 0.1
# With this many degrees of freedom, Student's t is the normal distribution.
CONSTANT_DF = 1e7
STEP = 1e-3


@dataclasses.dataclass(frozen=True)
class MeasuredSlopes:
    """Each eye's least-squares slope, its Sxx, and its residual sum of squares on `df`.

    `shared_error` is how far each slope moves with one standard error of the first visit's offset.
    """

    slope: Floats
    sxx: Floats
    squares: Floats
    df: Ints
    patient: Ints
    shared_error: Floats | None = None

    def only(self, which: Flags | Ints) -> MeasuredSlopes:
        return MeasuredSlopes(**{n: v[which] for n, v in vars(self).items() if v is not None})

    def patient_totals(self, per_eye: Floats) -> Floats:
        """The sums of each column over each patient's eyes."""
        return np.column_stack([np.bincount(self.patient, column) for column in per_eye.T])


@dataclasses.dataclass(frozen=True)
class Noise:
    """`point` is log scale and, if the noise varies, log df. Its covariance is root' root."""

    point: Floats
    root: Floats

    @property
    def varying(self) -> bool:
        return len(self.point) > 1

    @property
    def scale(self) -> float:
        return float(np.exp(self.point[0]))

    @property
    def df(self) -> float:
        return float(np.exp(self.point[1])) if self.varying else CONSTANT_DF

    def neighbours(self) -> list[Noise]:
        """The estimate moved by one standard error in each independent direction."""
        return [Noise(self.point + step, self.root) for step in self.root]

    def draws(self, normals: Floats) -> dict[str, Floats]:
        """The last axis of `normals` has a standard normal for each of those directions."""
        values = np.exp(self.point + normals @ self.root)
        draws = {"noise_scale": values[..., 0]}
        return draws | ({"noise_df": np.clip(values[..., 1], *DF_LIMITS)} if self.varying else {})

    def student(self, eyes: MeasuredSlopes) -> tuple[Floats, Floats]:
        """The scale and degrees of freedom of each slope's error."""
        df = self.df + eyes.df
        return np.sqrt((self.df * self.scale**2 + eyes.squares) / df / eyes.sxx), df

    def slope_errors(self, eyes: MeasuredSlopes, count: int = ERROR_QUANTILES) -> Floats:
        """Quantiles of the slopes' true standard errors, given each eye's residuals."""
        levels = (np.arange(count) + 0.5) / count
        scale, df = self.student(eyes)
        if not self.varying:
            return np.quantile(scale, levels)
        chosen = np.argsort(scale)[(levels * len(scale)).astype(int)]
        distinct, which = np.unique(df[chosen, None] / 2, return_inverse=True)
        precisions = special.gammaincinv(distinct[:, None], levels) / distinct[:, None]
        return np.quantile(scale[chosen, None] / np.sqrt(precisions[which.ravel()]), levels)

    def errors_by_precision(self, eyes: MeasuredSlopes) -> Floats:
        """A row of `slope_errors` for each tenth of the eyes, from the most precise slopes."""
        tenths = np.array_split(np.argsort(self.student(eyes)[0], kind="stable"), 10)
        return np.array([self.slope_errors(eyes.only(own), ERROR_QUANTILES // 5) for own in tenths])


def check_residuals(eyes: MeasuredSlopes, noise: str, outcome: str, part: str) -> None:
    """Refuse eyes whose residuals cannot show their noise."""
    if eyes.df.sum() < LEAST_RESIDUAL_DF:
        raise InputError(
            f"{part}Too few eyes have a third visit, so noise cannot be told from true "
            "differences in rate. Add visits, or use --no-deconvolve for the naive fits alone."
        )
    exact = (eyes.squares < 1e-12 * np.median(eyes.sxx * eyes.slope**2) + 1e-24) & (eyes.df > 0)
    noisy = (eyes.df > 0) & ~exact
    if not noisy.any():
        raise InputError(
            f"{part}In every eye '{outcome}' lies exactly on a line, so there is no noise to "
            "remove. Check that --outcome names the measurement itself, or use --no-deconvolve."
        )
    # As the scale falls, an exact eye's likelihood gains scale^-df, and a noisy one's loses
    # only one power of it. Where the gain wins, the likelihood has no maximum.
    if noise != "constant" and eyes.df[exact].sum() > 0.8 * noisy.sum():
        raise InputError(
            f"{part}In {exact.sum():,} eyes '{outcome}' never leaves a straight line, as at a "
            "floor or ceiling, so varying noise would shrink to nothing. Leave out values at "
            "that limit with --valid-range, or use --noise constant."
        )


def noise_is_alike(squares: Floats, df: Ints) -> bool:
    """Whether the residuals show, with 95% confidence, that the eyes' noise hardly differs.

    An eye's residual sum of squares S, on d degrees of freedom, has E[S] = d E[σ²] and
    E[S²] = d (d + 2) E[σ⁴]. It is independent of the eye's slope.
    """
    if len(df) < LEAST_TO_JUDGE:
        return False
    relative = squares / (squares.sum() / df.sum())
    terms = relative**2 / (df + 2)
    ratio = terms.sum() / df.sum()
    error = np.linalg.norm(terms - 2 * ratio * relative + ratio * df) / df.sum()
    # The estimate is skewed: in simulations, 95% confidence takes 2 errors and not 1.645.
    return bool(ratio - 1 + 2 * error < ALIKE)


def fit_noise(eyes: MeasuredSlopes, noise: str) -> Noise:
    """The posterior mode, with a sandwich covariance over patients."""
    eyes = eyes.only(eyes.df > 0)
    if noise == "varying" or (noise == "auto" and not noise_is_alike(eyes.squares, eyes.df)):
        return _varying(eyes)
    point = np.log([eyes.squares.sum() / eyes.df.sum()]) / 2
    scores = eyes.patient_totals(residual_likelihood(eyes.squares, eyes.df, point)[1])
    return Noise(point, np.array([[np.linalg.norm(scores) / (2 * eyes.df.sum())]]))


def _varying(eyes: MeasuredSlopes) -> Noise:
    def objective(point: Floats) -> tuple[float, Floats]:
        log_likelihoods, scores = residual_likelihood(eyes.squares, eyes.df, point)
        df = np.exp(point[1])
        log_prior = DF_PRIOR_SHAPE * point[1] - DF_PRIOR_RATE * df
        gradient = scores.sum(axis=0) + np.array([0, DF_PRIOR_SHAPE - DF_PRIOR_RATE * df])
        return -log_likelihoods.sum() - log_prior, -gradient

    start = np.log([np.median((eyes.squares / eyes.df)[eyes.squares > 0]) ** 0.5, 5])
    bounds = [(start[0] - 30, start[0] + 30), np.log(DF_LIMITS)]
    point = optimize.minimize(objective, start, jac=True, bounds=bounds, tol=1e-12).x
    hessian = optimize.approx_fprime(point, lambda at: objective(at)[1], STEP)
    inverse = np.linalg.inv((hessian + hessian.T) / 2)
    scores = eyes.patient_totals(residual_likelihood(eyes.squares, eyes.df, point)[1])
    information = scores.T @ scores + np.diag([0, DF_PRIOR_RATE * np.exp(point[1])])
    return Noise(point, np.linalg.cholesky(inverse @ information @ inverse).T)
