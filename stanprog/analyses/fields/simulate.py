"""Visual fields drawn from the model."""

import numpy as np
import pandas as pd

from stanprog.analyses.fields.population import Geometry, Model, Population, is_blind
from stanprog.analyses.fields.stored import shipped
from stanprog.core.arrays import Floats
from stanprog.visits.field_grids import standard_grids

YEARS = np.arange(10) / 2
EYES_AT_ONCE = 5000
HIGHEST_DB = 50


def _scales(median: float, spread: float, eyes: int, rng: np.random.Generator) -> Floats:
    return rng.lognormal(np.log(median), spread, (eyes, 1))


def _surface(covariance: Floats, eyes: int, rng: np.random.Generator) -> Floats:
    return rng.standard_normal((eyes, len(covariance))) @ np.linalg.cholesky(covariance).T


def _local(share: float, size: float, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    return (rng.random(shape) < share) * rng.normal(-size, size, shape)


def draw_slopes(model: Model, level: Floats, rng: np.random.Generator) -> Floats:
    """For eyes with these (eyes, locations) levels."""
    p, eyes = model.population, len(level)
    slope = _surface(model.slope_covariance, eyes, rng) - p.slope_shift
    slope *= _scales(p.slope_scale, p.slope_spread, eyes, rng)
    return (slope + _local(p.fast_share, p.fast_rate, level.shape, rng)) * p.relative_slope(level)


def draw_eyes(
    model: Model, years: Floats, eyes: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Sensitivities (eyes, tests, locations), and the true slopes (eyes, locations)."""
    p = model.population
    level = _surface(model.level_covariance, eyes, rng) - p.level_shift
    level *= _scales(p.level_scale, p.level_spread, eyes, rng)
    level += model.hill + _local(p.scotoma_share, p.scotoma_depth, level.shape, rng)
    slope = draw_slopes(model, level, rng)
    true = level[:, None] + slope[:, None] * (years - years.mean())[:, None]
    noise = _scales(p.noise_scale, p.noise_spread, eyes, rng)[:, None]
    heights = _scales(p.height_scale, p.height_spread, eyes, rng)
    heights = heights * rng.standard_normal((eyes, len(years)))
    true += heights[:, :, None]
    values = rng.normal(true, noise * p.relative_noise(true))
    values += (rng.random(true.shape) < p.outlier_share) * rng.normal(0, p.outlier_sd, true.shape)
    return np.maximum(values, 0), np.where(is_blind(level, slope, years), 0, slope)


def simulate_pointwise(eyes: int, seed: int) -> pd.DataFrame:
    """Ten half-yearly 24-2 fields from the shipped population. Left eyes are as printed."""
    rng, grid = np.random.default_rng(seed), standard_grids()["24-2"]
    model = Model(Population.of(shipped()["parameters"]), Geometry.of(grid))
    values, slopes = np.zeros((eyes, len(YEARS), len(grid)), np.int8), np.zeros(eyes)
    for start in range(0, eyes, EYES_AT_ONCE):
        part = slice(start, start + EYES_AT_ONCE)
        drawn, slope = draw_eyes(model, YEARS, len(values[part]), rng)
        values[part, :, grid.seeing] = np.minimum(drawn, HIGHEST_DB).round()
        slopes[part] = slope.mean(axis=1)
    values[1::2] = values[1::2][:, :, grid.mirror]
    eye = np.repeat(np.arange(eyes), len(YEARS))
    years = np.tile(YEARS, eyes)
    tests = {"patient": eye // 2 + 1, "eye": np.array(["OD", "OS"])[eye % 2], "years": years}
    tests["age"] = rng.integers(45, 80, eyes)[eye // 2] + years
    points = {f"l{i + 1}": column for i, column in enumerate(values.reshape(-1, len(grid)).T)}
    return pd.DataFrame(tests | points | {"true_slope": slopes[eye].round(4), "simulated": True})
