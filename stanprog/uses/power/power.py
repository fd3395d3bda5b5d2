"""`power`: the chance that a trial shows a slower rate, or the size that it needs."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from stanprog.core.bundle import Bundle
from stanprog.core.digits import number
from stanprog.core.errors import InputError
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.cache import cached
from stanprog.engine.context import running
from stanprog.mixed.trial import TrialEyes
from stanprog.uses.power.options import PowerOptions
from stanprog.uses.power.patients import Pool, published_eyes
from stanprog.uses.power.trials import Trials
from stanprog.uses.stored import ModelSource, inherited, open_model


@takes(PowerOptions)
def power(model: ModelSource | None = None, **options: Any) -> Result:
    """Simulate two-arm trials from a rates or growth model, or from published figures.

    The table is `power_curve`, and `summary["protocol"]` states the assumptions.
    """
    chosen, stored = PowerOptions.given(options), None if model is None else open_model(model)
    eyes = stored.trial_eyes() if stored else published_eyes(chosen)
    _check(eyes, chosen)
    with running(chosen):
        ingredients = [stored and stored.stored(), chosen.settings()]
        found, hit = cached("power", ingredients, lambda: _solve(eyes, chosen))
    problems, notes = inherited(stored) if stored else ([], [])
    figures = found["figures"] | {"kind": stored.kind if stored else "published"}
    figures |= {"unit": chosen.unit or eyes.unit, "from_cache": hit}
    figures["protocol"] = " ".join(_protocol(figures, eyes, chosen))
    excluded = pd.DataFrame(columns=["row", "patient", "eye", "reason"])
    return Result.of(
        "power",
        chosen,
        f"{_answer(figures, chosen)}\n{figures['protocol']}",
        figures,
        problems=problems,
        notes=notes + list(_notes(eyes, chosen) if stored else ()),
        tables={"power_curve": found["curve"], "excluded": excluded},
    )


def _check(eyes: TrialEyes, options: PowerOptions) -> None:
    if options.eyes_per_patient == 2 and not eyes.nested and options.fellow_correlation is None:
        raise InputError(
            "The model takes eyes as independent, so it would overstate what a second eye adds. "
            "Say how alike fellow eyes' rates are with --fellow-correlation, such as 0.5."
        )
    if options.rate_sd == options.noise_sd == 0:
        raise InputError("With --rate-sd and --noise-sd both 0 nothing varies. Give either an SD.")
    if options.assurance and options.rate is not None and options.rate_sd is not None:
        raise InputError(
            "--assurance averages over the uncertainty of the model's rates, which --rate and "
            "--rate-sd have replaced. Remove one of them."
        )


def _solve(eyes: TrialEyes, options: PowerOptions) -> Bundle:
    pool = Pool.of(eyes, options)
    mean_se = eyes.mean_se * (options.assurance and options.rate is None)
    log_sd_se = eyes.log_sd_se * (options.assurance and options.rate_sd is None)
    found, left = Trials(pool, options, mean_se, log_sd_se).solve(), 1 - options.slowing
    assumed = {
        "rate": pool.rate,
        "rate_sd": pool.rate_sd,
        "noise_sd": pool.noise_sd,
        "treated_rate": left * pool.rate,
        "treated_rate_sd": pool.rate_sd * (left if options.effect == "scale" else 1),
    }
    # Twelve figures undo the rounding errors in values that the user gave.
    assumed = {name: float(f"{value:.12g}") for name, value in assumed.items()}
    return found | {"figures": found["figures"] | assumed | {"eligible": pool.eligible}}


def _arms(figures: dict[str, Any]) -> str:
    control, treated = figures["per_arm"], figures["treated_arm"]
    if control == treated:
        return f"{control:,} patients per arm"
    return f"{control:,} control and {treated:,} treated patients"


def _years(options: PowerOptions) -> str:
    return f"{options.years:g} year{'s' * (options.years != 1)}"


def _answer(figures: dict[str, Any], options: PowerOptions) -> str:
    eyes = "both eyes" if options.eyes_per_patient == 2 else "one eye each"
    error = f" (Monte Carlo error {figures['power_se']:.1%})" * (figures["method"] == "simulation")
    return (
        f"With {_arms(figures)} ({eyes}; {options.visits} visits over {_years(options)}), "
        f"the {'assurance' if options.assurance else 'power'} to show {options.slowing * 100:g}% "
        f"slowing is {figures['power']:.1%}{error}."
    )


def _protocol(figures: dict[str, Any], eyes: TrialEyes, options: PowerOptions) -> Iterator[str]:
    unit = figures["unit"] or "units"
    shown = {
        name: number(value) for name, value in figures.items() if "rate" in name or "sd" in name
    }
    which = "both eyes" if options.eyes_per_patient == 2 else "one eye"
    yield (
        f"The trial measures {which} of each patient at {options.visits} equally spaced visits "
        f"over {_years(options)}, baseline included."
    )
    limits = {"at least": options.min_baseline, "at most": options.max_baseline}
    if asked := [f"{words} {limit:g}" for words, limit in limits.items() if limit is not None]:
        measure = f" {eyes.measured_unit or options.unit}".rstrip()
        yield (
            f"Eyes must measure {' and '.join(asked)}{measure} at baseline, as "
            f"those of {figures['eligible']:.0%} of patients do."
        )
    yield (
        f"The mean true rate is assumed to be {shown['rate']} {unit} per year under control, with "
        f"an SD of {shown['rate_sd']} between eyes, and {shown['treated_rate']} (SD "
        f"{shown['treated_rate_sd']}) under treatment, which is {options.slowing * 100:g}% slower. "
        f"One measurement has an error SD of {shown['noise_sd']} {unit}."
    )
    if options.fellow_correlation is not None:
        yield f"Fellow eyes' rates correlate at {options.fellow_correlation:g}."
    if options.dropout:
        yield f"By the end {options.dropout * 100:g}% of patients have left, at random."
    how = f"in {options.simulations:,} simulated trials"
    yield (
        f"A two-sided test at {options.alpha * 100:g}% of the arms' mean least-squares slopes then "
        f"has {figures['power']:.0%} {'assurance' if options.assurance else 'power'} with "
        f"{_arms(figures)}, {figures['total']:,} in all, "
        f"{how if figures['method'] == 'simulation' else 'by the noncentral t distribution'}."
    )


def _notes(eyes: TrialEyes, options: PowerOptions) -> Iterator[str]:
    if not eyes.rates and None in (options.rate, options.rate_sd):
        yield (
            "This model does not hold its cohort's own mean and SD of rates, so its parameters "
            "are used, and the size may be far off. Fit it again with the default model, "
            "or give --rate and --rate-sd."
        )
