"""A methods paragraph for each run, written from what was actually done."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from stanprog import __version__

Facts = Mapping[str, Any]

REFERENCES = {
    "Swaminathan 2024": (
        "Swaminathan, Berchuck, Rao and Medeiros. Performance of linear mixed models "
        "in estimating structural rates of glaucoma progression using varied random effect "
        "distributions. Ophthalmology Science, 2024."
    ),
    "Behning 2021": (
        "Behning and others. Modeling of atrophy size trajectories: variable transformation, "
        "prediction and age-of-onset estimation. BMC Medical Research Methodology, 2021."
    ),
    "Anderson 2015": ("Anderson. Investigative Ophthalmology & Visual Science, 2015."),
    "Russell 2012": (
        "Russell, Malik, Chauhan, Crabb and Garway-Heath. Improved estimates of visual "
        "field progression using Bayesian linear regression to integrate structural information in "
        "patients with ocular hypertension. Investigative Ophthalmology & Visual Science, 2012."
    ),
    "Lad 2022": (
        "Lad and others. Machine learning OCT predictors of progression from intermediate "
        "age-related macular degeneration to geographic atrophy and vision loss. Ophthalmology "
        "Science, 2022."
    ),
}
_RULES = {
    "min_visits": "at least {} visits",
    "min_follow_up": "at least {} years of follow-up",
    "min_baseline": "a baseline of at least {}",
    "valid_range": "measurements between {}",
    "quality": "tests with {}",
    "stop_after": "visits no later than {}",
    "subgroup": "{}",
    "only": "a baseline with {}",
}


def methods_text(summaries: Mapping[str, Facts], cmdstan: str) -> str:
    """Markdown. Users' text is escaped, so that it stays text."""
    paragraphs = [
        f"## {_escaped(name)}\n\n{_escaped(_paragraph(s))}" for name, s in summaries.items()
    ]
    cited = [f"- {full}" for short, full in REFERENCES.items() if short in " ".join(paragraphs)]
    software = (
        f"All analyses used stanprog {__version__}, with CmdStan {cmdstan} for the Stan programs."
    )
    return (
        "\n\n".join(["# Methods", software, *paragraphs, "## References", "\n".join(cited)]) + "\n"
    )


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*<>\[\]])", r"\\\1", " ".join(text.split()))


def _words(value: Any) -> str:
    if isinstance(value, list):
        return " and ".join(map(_words, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def _paragraph(summary: Facts) -> str:
    settings = summary["settings"]
    said = {name: _words(value) for name, value in settings.items()}
    sentences = []
    if "patients" in summary:
        sentences.append(
            f"The analysis used {summary['eyes']:,} eyes of {summary['patients']:,} patients."
        )
    rules = [
        text.format(said[name])
        for name, text in _RULES.items()
        if settings.get(name) not in (None, [])
    ]
    if rules:
        sentences.append(f"Inclusion required {', '.join(rules)}.")
    sentences += [_DESCRIPTIONS[summary["command"]](summary, said), f"The seed was {said['seed']}."]
    if not summary["converged"]:
        sentences.append("THIS FIT FAILED ITS CONVERGENCE CHECKS.")
    return " ".join(sentences + summary["notes"])


def _mixed_model(summary: Facts, said: Facts) -> str:
    nesting = "eyes nested within patients" if said["nest"] == "patient" else "independent eyes"
    noise = "noise that varied between clusters" if said["noise"] == "varying" else "constant noise"
    text = (
        f"Change in {said['outcome']} was modelled by a linear mixed model (Swaminathan 2024) with "
        f"{said['family']} random intercepts and slopes, {nesting} and {noise}."
    )
    if "student" in said["family"]:
        text += f" The Student degrees of freedom were at least {said['min_tail_df']}."
    if said["covariates"]:
        text += f" Level and slope depended on {said['covariates']}."
    if said["visit_covariates"]:
        text += f" Each visit's level depended on {said['visit_covariates']}."
    return f"{text} {_inference(summary, said)}"


def _inference(summary: Facts, said: Facts) -> str:
    if said["method"] in ("ml", "iterated"):
        return (
            f"Estimation was by {'iterated ' * (said['method'] == 'iterated')}maximum likelihood."
        )
    sampler = {"nuts": "NUTS", "independence": "independence Metropolis"}.get(
        summary.get("sampler", ""), "MCMC"
    )
    changed = f", with {said['prior']}" if said.get("prior") else ""
    return (
        f"Priors were weakly informative on standardised data{changed}. With the random effects "
        f"integrated out, {said['chains']} chains of {sampler} had to reach R-hat of 1.01 or less "
        f"and bulk and tail effective sample sizes of {said['min_ess']}."
    )


def _rates(summary: Facts, said: Facts) -> str:
    text = _mixed_model(summary, said)
    if len(summary["settings"]["family"]) > 1:
        criterion = "AIC" if said["method"] == "ml" else "leave-one-patient-out cross-validation"
        text += f" The {summary['family']} model was chosen by {criterion}."
    return (
        f"{text} An eye was progressing when its slope was {said['worse']} than "
        f"{said['threshold']} per year with probability above {said['certainty']}."
    )


def _backtest(summary: Facts, said: Facts) -> str:
    fitted = (
        "those visits alone"
        if said["folds"] == "0"
        else f"the other patients, in {said['folds']} folds"
    )
    return (
        f"{_mixed_model(summary, said)} Later visits were forecast from each eye's first "
        f"{said['history']} visits, by models fitted to {fitted}. Intervals for the errors came "
        f"from {said['bootstrap']} resamples of patients."
    )


def _detection(summary: Facts, said: Facts) -> str:
    return (
        f"{_mixed_model(summary, said)} Models fitted to 80% of patients tested {said['eyes']} "
        "simulated eyes in each of 12 settings, with noise from the other patients. The "
        f"{said['false_positives']} false-positive rate was set to {said['alpha']}."
    )


def _power(summary: Facts, said: Facts) -> str:
    return (
        f"{said['simulations']} two-arm trials were simulated from the fitted {summary['kind']} "
        f"model, with {said['visits']} visits over {said['years']} years, "
        f"{said['eyes_per_patient']} eye(s) per patient, a share of {said['dropout']} lost, and "
        f"slowing of {said['slowing']} ({said['effect']} of the slopes). Mean slopes were "
        f"compared at two-sided {said['alpha']}."
    )


def _growth(summary: Facts, said: Facts) -> str:
    power = "estimated" if said["lambda"] == "None" else f"fixed at {said['lambda']}"
    slopes = " and random slopes" if said["random_slope"] == "True" else ""
    text = (
        f"Growth of {said['outcome']} was modelled on a Box-Cox scale, with the power {power}, and "
        f"patient and eye effects{slopes} (Behning 2021)."
    )
    if said["covariates"]:
        missing = (
            f"imputed {said['imputations']} times" if said["imputations"] != "0" else "left out"
        )
        text += (
            f" The rate depended on {said['covariates']}; eyes with missing values were {missing}."
        )
    return f"{text} {_inference(summary, said)} Onset was an area of {said['onset_area']} mm²."


def _distribution(summary: Facts, said: Facts) -> str:
    text = (
        "A modified hyperbolic secant (Anderson 2015) was fitted to the eyes' least-squares "
        f"slopes, by least squares and by likelihood, with {said['bootstrap']} bootstrap samples."
    )
    if said["deconvolve"] == "True" and not said["slopes"]:
        text += (
            f" The true rates were fitted as a mixed model's slopes. {_inference(summary, said)}"
        )
    return text


_DESCRIPTIONS: dict[str, Callable[[Facts, Facts], str]] = {
    "rates": _rates,
    "backtest": _backtest,
    "detection": _detection,
    "power": _power,
    "growth": _growth,
    "distribution": _distribution,
    "predict": lambda summary, _: (
        f"Eyes were scored by the fitted {summary['kind']} model, without refitting."
    ),
    "appraise": lambda _, said: (
        "Noise and cohort size were studied by simulation (Anderson 2015) from B, C and t of "
        f"{said['published']}."
    ),
    "shrink": lambda _, said: (
        "Each eye's rate had a modified hyperbolic secant prior (Anderson 2015) with B, C and t "
        f"of {said['published']}, and noise of SD {said['noise_sd']}."
    ),
    "structure": lambda _, said: (
        f"The trend in {said['structure']}, scaled to {said['outcome']} by "
        f"{'equivariant Passing-Bablok regression' if said['scale'] == 'None' else said['scale']}, "
        f"gave each eye's prior for its functional slope (Russell 2012; the '{said['prior']}' "
        "rule). Posteriors were found by numerical integration."
    ),
    "risk": lambda _, said: (
        "Pairs of visits were pooled to grow a classification tree (Lad 2022) on "
        f"{said['predictors']}, tuned by {said['folds']}-fold cross-validation by patient, with "
        f"'{said['truncation']}' truncation. The AUC came from nested cross-validation."
        if said.get("tree_file", "None") == "None"
        else "Eyes were scored by a saved classification tree (Lad 2022)."
    ),
}
