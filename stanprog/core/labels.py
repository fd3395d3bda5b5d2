"""Plain words for methods, units and parameters, as reports and headlines show them."""

import re
from collections.abc import Mapping

METHODS = {
    "least_squares": "Least squares",
    "no_change": "No change",
    "fields": "Pointwise model",
    "gaussian": "Gaussian",
    "student": "Student",
    "loggamma": "Log-gamma",
    "sech": "Sech",
}
# A label that ends in a colon takes the outcome's unit, and one that ends in a slash a rate's.
_PARAMETERS = {
    "intercept": "Level at the first visit:",
    "slope": "Rate/",
    "slope_change": "Change of rate at the event/",
    "step": "Step at the event:",
    "first_visit": "Offset of the first test:",
    "slope:baseline": "Effect on the rate of a true starting level one unit higher/",
    "eye_intercept_scale": "Spread of eyes' levels:",
    "eye_slope_scale": "Spread of eyes' rates/",
    "eye_change_scale": "Spread of eyes' changes of rate/",
    "eye_correlation": "Correlation of eyes' levels and rates",
    "eye_correlation[intercept,slope_change]": "Correlation of levels and changes of rate",
    "eye_correlation[slope,slope_change]": "Partial correlation of rates and changes of rate",
    "patient_intercept_scale": "Spread of patients' levels:",
    "patient_slope_scale": "Spread of patients' rates/",
    "patient_correlation": "Correlation of patients' levels and rates",
    "noise_scale": "Measurement noise:",
    "same_day_share": "Correlation of fellow eyes' noise on one day",
    "tail_df": "Degrees of freedom of levels and rates",
    "noise_df": "Degrees of freedom of the noise",
    "shape": "Shape of the rates' skew",
}


def method_in_sentence(method: str) -> str:
    """Only those named after people keep their capital."""
    return METHODS[method] if method in ("gaussian", "student") else METHODS[method].lower()


def model_name(method: str) -> str:
    """Such as "Student model", for the middle of a sentence."""
    return f"{method_in_sentence(method).removesuffix(' model')} model"


def rate_unit(unit: str) -> str:
    """Such as "µm per year", or "units per year" when the user gave no unit."""
    return f"{unit or 'units'} per year"


def scale_unit(unit: str, transform: str | None) -> str:
    """The outcome's unit on the model's scale."""
    units = {"log": "log units", "sqrt": f"√({unit})" if unit else "square-root units"}
    return units[transform] if transform else unit


def with_unit(label: str, unit: str) -> str:
    return f"{label} ({unit})" if unit else label


def parameter_label(name: str, unit: str = "", terms: Mapping[str, str] | None = None) -> str:
    """A mixed model's parameter in words, with its unit. An unknown name is returned as it is.

    `terms` maps each covariate column to its description, as a term's `names` and `descriptions`.
    """
    terms, (kind, _, column) = terms or {}, name.partition(":")
    if name in _PARAMETERS:
        label = _PARAMETERS[name]
    elif name in terms:
        label = f"Effect on the level: {terms[name]}:"
    elif kind in ("slope", "rate") and column:
        label = f"Effect on the rate: {terms.get(column, column)}/"
    elif knot := re.fullmatch(r"curve\[(\d+)\]", kind):
        whose = f", for {terms.get(column, column)}" * bool(column)
        label = f"Departure from a line at knot {knot[1]}{whose}:"
    else:
        return name
    units = {":": unit, "/": rate_unit(unit)}
    return with_unit(label[:-1], units[label[-1]]) if label[-1] in units else label
