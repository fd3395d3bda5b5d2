"""The mixed model's simulators, and the methods text of the commands that fit it."""

from stanprog.core.declaration import Declaration, Facts, Simulator, Table
from stanprog.core.labels import method_in_sentence

# Options that name input columns: of a model of straight lines, and of any trajectory.
LINE_COLUMNS = ("covariates", "visit_covariates")
COLUMNS = (*LINE_COLUMNS, "rate_covariates", "change_at")
# What the model's commands did in study files of older format versions.
LINE_IMPLIED: dict[int, Facts] = {1: {"same_day": False, "first_visit": False}}
IMPLIED: dict[int, Facts] = {1: {**LINE_IMPLIED[1], "curve": 1, "censor": False}}
# A release refuses a fit in which any coefficient, a group's included, rests on few patients.
QUESTION_TABLES = {
    **dict.fromkeys(("effects", "contrasts", "interactions", "curve"), Table()),
    "groups": Table(size="eyes", within=()),
    "change": Table(size="eyes"),
    "flow": Table(edit="visits.flow:large_steps"),
}
QUESTION_FIGURES = {"effects": ("effects",), "interactions": ("interactions",)}
SLOWING = ("slowing", "slowing_lower", "slowing_upper")
SAMPLERS = {
    "independence": "an independence Metropolis sampler (with proposals fitted around the "
    "posterior mode, and accepted by the exact density)",
    "nuts": "Stan's no-U-turn sampler (NUTS)",
}
REFERENCES = {
    "Swaminathan 2024": (
        "Swaminathan, Berchuck, Rao and Medeiros. Performance of linear mixed models "
        "in estimating structural rates of glaucoma progression using varied random effect "
        "distributions. Ophthalmology Science, 2024."
    )
}


def model_text(summary: Facts, said: Facts) -> str:
    settings, nested = summary["settings"], said["nest"] == "patient"
    families = " or ".join(map(method_in_sentence, settings["family"]))
    nesting = "Eyes were nested within patients" if nested else "Eyes were taken as independent"
    noise = f"varied between {'patients' if nested else 'eyes'}"
    text = (
        f"Change in {said['outcome']} was modelled by a linear mixed model (Swaminathan 2024) with "
        f"{families} random intercepts and slopes. {nesting}, and the variance of the noise "
        f"{noise if said['noise'] == 'varying' else 'was constant'}."
    )
    if "student" in said["family"]:
        text += f" The Student degrees of freedom were at least {said['min_tail_df']}."
    if settings.get("same_day"):
        text += " The noise of fellow eyes tested on the same day was correlated."
    if settings.get("first_visit"):
        text += " Each eye's first test had an offset."
    if said["covariates"]:
        text += f" The covariates of level and slope were {said['covariates']}."
    if said["visit_covariates"]:
        text += f" Each visit's level depended on {said['visit_covariates']}."
    beyond = {
        "rate_covariates": " The rate depended on {} as recorded over time.",
        "change_at": " At {}, each eye had a step and its own random change of slope.",
        "transform": " The outcome was on the {} scale.",
        "floor": " Values of {} or less were censored.",
        "ceiling": " Values of {} or more were censored.",
    }
    text += "".join(
        words.format(said[n]) for n, words in beyond.items() if settings.get(n) not in (None, "")
    )
    if (settings.get("curve") or 1) > 1:
        text += (
            f" The mean followed a natural cubic spline with {said['curve']} degrees of freedom."
        )
    return f"{text} {inference_text(summary, said)}"


def question_text(said: Facts) -> str:
    asked = {name: said.get(name, "None") != "None" for name in ("by", "arm")}
    sentences = {
        " Each covariate was also fitted alone, to the same eyes.": said.get("univariable")
        == "True",
        f" Mean rates by {said.get('by')} were standardised to the cohort's other "
        "covariates.": asked["by"],
        f" The arms of {said.get('arm')} shared their baseline mean. Slowing was one minus the "
        f"ratio of an arm's mean rate to that of {said.get('control')}, with Fieller's "
        "interval.": asked["arm"],
    }
    return "".join(sentence for sentence, applies in sentences.items() if applies)


def inference_text(summary: Facts, said: Facts) -> str:
    """A command that makes many fits names no one sampler. Why NUTS was needed is in the notes."""
    if said["method"] in ("ml", "iterated"):
        text = (
            f"Estimation was by {'iterated ' * (said['method'] == 'iterated')}maximum likelihood."
        )
    else:
        either = f"{SAMPLERS['independence']} or, where that failed, {SAMPLERS['nuts']}"
        sampler = SAMPLERS.get(summary.get("sampler") or said["method"], either)
        changed = f", with {said['prior']}" if said.get("prior") else ""
        text = (
            f"Priors were weakly informative on standardised data{changed}. With the random "
            f"effects integrated out, the posterior was sampled by {said['chains']} chains of "
            f"{sampler}. Convergence required an R-hat of at most 1.01, and bulk and tail "
            f"effective sample sizes of at least {said['min_ess']}, for every parameter."
        )
    eyes = (summary.get("checks") or summary).get("subsample")
    return f"{text} {subsample_text(eyes)}" if eyes else text


def subsample_text(eyes: int) -> str:
    return (
        f"The population's parameters were estimated from a weighted subsample of {eyes:,} eyes, "
        "corrected by the gradient of the whole cohort's log-likelihood. Every eye's rate was "
        "then estimated from its own visits."
    )


DECLARATION = Declaration(
    simulators={
        "rnfl": Simulator("mixed.simulate:simulate_rnfl", "rates"),
        "field": Simulator("mixed.simulate:simulate_field", "rates"),
    },
    hooks={"rates model": "mixed.model:read_model"},
    rank=0,
)
