"""A large pool of eligible patients, from which the simulated trials recruit."""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError, listing
from stanprog.core.options import flag
from stanprog.mixed.simulate import Effects, draw_noise
from stanprog.mixed.trial import TrialEyes
from stanprog.uses.power.analysis import attendance, slope_weights
from stanprog.uses.power.options import PowerOptions

POOL, USUAL_VISITS = 50_000, 20
# Screening stops after this many pools, and refuses limits that so few patients meet.
SCREENINGS, LEAST_ELIGIBLE = 20, 0.01


def published_eyes(options: PowerOptions) -> TrialEyes:
    """Without a model, rates and noise are normal and eyes have no baseline."""
    if lacking := [n for n in ("rate", "rate_sd", "noise_sd") if getattr(options, n) is None]:
        raise InputError(
            "Give a model.json, or published figures: --rate, --rate-sd and --noise-sd. Missing: "
            f"{listing(map(flag, lacking))}."
        )
    asked = [
        n
        for n in ("min_baseline", "max_baseline", "valid_range")
        if getattr(options, n) is not None
    ]
    if asked := asked + ["assurance"] * options.assurance:
        raise InputError(f"{flag(asked[0])} needs a fitted model. Give one, or remove it.")

    def draw(rng: np.random.Generator, patients: int) -> Effects:
        return Effects(np.zeros((patients, 2)), np.zeros((patients, 2)), np.ones((patients, 2)))

    return TrialEyes(draw=draw, rates=None)


@dataclasses.dataclass(frozen=True)
class Pool:
    """A value per patient, with their eyes averaged. Each patient is followed in both arms.

    `own` is the true rate less the mean `rate`. `errors` is, for each arm, the measured slope less
    the true one. `weights` are the inverse variances of slopes from so many visits, which a real
    trial fixes beforehand.
    """

    own: Floats
    errors: Floats
    weights: Floats
    rate: float
    rate_sd: float
    noise_sd: float
    eligible: float

    @classmethod
    def of(cls, eyes: TrialEyes, options: PowerOptions) -> Pool:
        rng, count = np.random.default_rng(options.seed), options.eyes_per_patient
        low, high = options.valid_range or eyes.limits
        limits = eyes.to_scale(low), eyes.to_scale(high)
        (level, slope, noise, first), eligible = _enrolled(rng, eyes, limits, options)
        slope = _rescaled(rng, slope, options.rate, options.rate_sd, eyes, options)
        times, rate = np.linspace(0, options.years, options.visits), float(slope.mean())
        errors = draw_noise(
            rng, (len(level), 2, len(times)), {"same_day_share": eyes.same_day_share}
        )
        errors = level[..., None] + noise[..., None] * errors[:, :count]
        errors[..., 0] = first
        treated = slope - options.slowing * (slope if options.effect == "scale" else rate)
        lines, attended = slope_weights(times), attendance(rng, times, options.dropout, len(level))
        series = [
            np.clip(errors + s[..., None] * times, *limits).mean(axis=1) for s in (slope, treated)
        ]
        measured = np.einsum("apv,pv->ap", series, lines[attended])
        weights = np.append([0, 0], 1 / ((series[0] @ lines[2:].T).var(axis=0) + 1e-300))
        return cls(
            slope.mean(axis=1) - rate,
            measured - [slope.mean(axis=1), treated.mean(axis=1)],
            weights[attended] / weights.max(),
            rate,
            float(slope.std()),
            float(np.sqrt(np.mean(noise**2))),
            eligible,
        )


def _enrolled(
    rng: np.random.Generator, eyes: TrialEyes, limits: tuple[float, float], options: PowerOptions
) -> tuple[Floats, float]:
    """Level, slope, noise SD and baseline, as (4, patients, eyes), and the share eligible."""
    wanted, count = (
        POOL * USUAL_VISITS // max(options.visits, USUAL_VISITS),
        options.eyes_per_patient,
    )
    rates, to_scale = eyes.rates or {}, eyes.to_scale
    low = -np.inf if options.min_baseline is None else to_scale(options.min_baseline)
    high = np.inf if options.max_baseline is None else to_scale(options.max_baseline)
    noise_sd = rates.get("noise_sd") if options.noise_sd is None else options.noise_sd
    kept: list[Floats] = []
    while sum(part.shape[1] for part in kept) < wanted and len(kept) < SCREENINGS:
        level, slope, noise = (part[:, :count] for part in eyes.draw(rng, wanted))
        if rates:
            slope = _rescaled(rng, slope, rates["mean"], rates["sd"], eyes, options)
        level = np.clip(level, *limits)
        noise = noise if noise_sd is None else noise * noise_sd / np.sqrt(np.mean(noise**2))
        error = draw_noise(rng, (wanted, 2, 1), {"same_day_share": eyes.same_day_share})
        first = np.clip(level + eyes.first_visit + noise * error[:, :count, 0], *limits)
        passed = ((first >= low) & (first <= high)).all(axis=1)
        if not kept and passed.mean() < LEAST_ELIGIBLE:
            raise InputError(
                f"Under {LEAST_ELIGIBLE:.0%} of the model's patients meet --min-baseline and "
                "--max-baseline, so it says little about them. Widen the limits, or fit such eyes."
            )
        kept.append(np.array([level, slope, noise, first])[:, passed])
    found = np.concatenate(kept, axis=1)
    return found[:, :wanted], found.shape[1] / (wanted * len(kept))


def _rescaled(
    rng: np.random.Generator,
    slope: Floats,
    mean: float | None,
    sd: float | None,
    eyes: TrialEyes,
    options: PowerOptions,
) -> Floats:
    """With exactly this mean and SD, where given, and in their own shape.

    They are drawn anew, as normal, where they have no spread or the fellows' correlation is given.
    """
    mean, sd = slope.mean() if mean is None else mean, slope.std() if sd is None else sd
    correlation = options.fellow_correlation
    if correlation is None:
        correlation = (eyes.rates or {}).get("fellow_correlation")
    if sd <= 1e-9 * abs(mean):
        return np.full_like(slope, mean)
    if correlation is not None or np.ptp(slope) == 0:
        if correlation is None and slope.shape[1] == 2:
            raise InputError(
                "With both eyes enrolled, say how alike their rates are with --fellow-correlation."
            )
        shared, own = rng.standard_normal((len(slope), 1)), rng.standard_normal(slope.shape)
        slope = np.sqrt(correlation or 0) * shared + np.sqrt(1 - (correlation or 0)) * own
    return mean + sd * (slope - slope.mean()) / slope.std()
