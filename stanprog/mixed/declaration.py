"""The mixed model's simulators, and the methods text of the commands that fit it."""

from stanprog.core.declaration import Declaration, Facts, Simulator, Table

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
REFERENCES = {
    "Swaminathan 2024": (
        "Swaminathan, Berchuck, Rao and Medeiros. Performance of linear mixed models "
        "in estimating structural rates of glaucoma progression using varied random effect "
        "distributions. Ophthalmology Science, 2024."
    )
}


def model_text(summary: Facts, said: Facts) -> str:
    nesting = "eyes nested within patients" if said["nest"] == "patient" else "independent eyes"
    noise = "noise that varied between clusters" if said["noise"] == "varying" else "constant noise"
    text = (
        f"Change in {said['outcome']} was modelled by a linear mixed model (Swaminathan 2024) with "
        f"{said['family']} random intercepts and slopes, {nesting} and {noise}."
    )
    if "student" in said["family"]:
        text += f" The Student degrees of freedom were at least {said['min_tail_df']}."
    if summary["settings"].get("same_day"):
        text += " The noise of fellow eyes tested on the same day was correlated."
    if summary["settings"].get("first_visit"):
        text += " Each eye's first test had an offset."
    if said["covariates"]:
        text += f" Level and slope depended on {said['covariates']}."
    if said["visit_covariates"]:
        text += f" Each visit's level depended on {said['visit_covariates']}."
    settings = summary["settings"]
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
        f" The arms of {said.get('arm')} shared their baseline mean. Slowing was one less the "
        f"ratio of an arm's mean rate to that of {said.get('control')}, with Fieller's "
        "interval.": asked["arm"],
    }
    return "".join(sentence for sentence, applies in sentences.items() if applies)


def inference_text(summary: Facts, said: Facts) -> str:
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


DECLARATION = Declaration(
    simulators={
        "rnfl": Simulator("mixed.simulate:simulate_rnfl", "rates"),
        "field": Simulator("mixed.simulate:simulate_field", "rates"),
    },
    hooks={"rates model": "mixed.model:read_model"},
    rank=0,
)
