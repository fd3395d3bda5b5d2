"""What of a result may be published. Whatever is not listed here stays private."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from stanprog.core.bundle import json_bytes
from stanprog.core.errors import InputError
from stanprog.core.output import csv_bytes
from stanprog.core.result import Result


class Shared(NamedTuple):
    tables: str
    figures: str = ""


_STUDIES = "appraisal noise_study size_study size_histograms shift"
_STUDY_FIGURES = "reference noise_study size_study size_curves"
_RATES = Shared("population comparison baseline categories", "slopes")
SHARED = {
    "rates": _RATES,
    "demo": _RATES,
    "backtest": Shared("errors errors_by_visit differences", "errors"),
    "detection": Shared(
        "medians detection false_positives log_rank bias bias_differences", "detection bias"
    ),
    "power": Shared("power_curve", "power"),
    "growth": Shared(
        "population baseline lambda_profile risk_factors comparison npml npml_profile",
        "lambda_profile npml risk_factors onset error_by_lambda",
    ),
    "distribution": Shared(
        f"fits differences histogram population {_STUDIES}", f"histogram subgroups {_STUDY_FIGURES}"
    ),
    "appraise": Shared(_STUDIES, _STUDY_FIGURES),
    "structure": Shared("baseline evaluation lengths flags calibration", "errors widths"),
    "risk": Shared("nodes splits predictors roc tuning trial", "tree accuracy tuning"),
}
# An extreme is one eye's own value.
EXTREMES = ["min", "max", "minimum", "maximum", "lowest", "highest"]
# A mean of so few is all but an eye's own value too. These tables' rows say how many they cover.
LEAST_GROUP = 5
COUNTS = {
    "categories": "eyes",
    "errors_by_visit": "forecasts",
    "lengths": "eyes",
    "evaluation": "patients",
}
# Options that name a patient. They change no shared number.
PERSONAL = ("show_patient", "show_eye")
_WORD = re.compile(r"[^\W_]+(?:[-_./][^\W_]+)*")


def shared_tables(command: str, result: Result) -> dict[str, pd.DataFrame]:
    names = SHARED.get(command, Shared("")).tables.split()
    tables = {name: table for name, table in result.tables.items() if name in names}
    return {
        n: t[~_too_few(n, t)].drop(columns=EXTREMES, errors="ignore") for n, t in tables.items()
    }


def _too_few(name: str, table: pd.DataFrame) -> pd.Series:
    if name == "differences" and "visit" in table:
        return table["visit"].notna()  # These rows do not say how many eyes they rest on.
    if name in COUNTS:
        return table[COUNTS[name]].between(1, LEAST_GROUP - 1)
    return pd.Series(False, table.index)


def _shared_figures(command: str, result: Result) -> set[str]:
    """Figures by length of series go only if none of those lengths has too few eyes."""
    by_length = (name for name in ("errors_by_visit", "lengths") if name in result.tables)
    if any(_too_few(name, result.tables[name]).any() for name in by_length):
        return set()
    return {f"figures/{name}.svg" for name in SHARED.get(command, Shared("")).figures.split()}


def shared_files(command: str, result: Result) -> dict[str, bytes]:
    files = {
        f"{name}.csv": csv_bytes(table) for name, table in shared_tables(command, result).items()
    }
    if wanted := _shared_figures(command, result):
        files |= {name: svg for name, svg in result.report_files().items() if name in wanted}
    if result.model is not None:
        files["model.json"] = json_bytes(result.model)
    summary = {key: value for key, value in result.summary.items() if key != "from_cache"}
    return files | {
        "summary.json": json_bytes(summary | {"settings": anonymous(summary["settings"])})
    }


def anonymous(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without patients' names or files' names."""
    return {k: v for k, v in settings.items() if k not in PERSONAL and not k.endswith("_file")}


def require_anonymous(files: Mapping[str, bytes], identifiers: Iterable[str]) -> None:
    """A last guard, for an identifier or a date that became a category or a name.

    Short numbers and plain words cannot be told from results and prose, so it passes over them.
    """
    telling = {
        name.casefold()
        for name in identifiers
        if _WORD.fullmatch(name)
        and re.search(r"\d", name)
        and len(name) >= (7 if name.isdigit() else 4)
    }
    for path, content in files.items():
        text = content.decode(errors="ignore")
        if path.endswith(".svg"):
            text = " ".join(re.findall(r">([^<]+)</text>", text))
        text = f"{path.replace('/', ' ')} {text}".casefold()
        found = telling & set(_WORD.findall(text))
        found |= set(
            re.findall(r"(?<![\d.])(?:\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})(?!\d)", text)
        )
        if found:
            raise InputError(
                f"The release's {path} would hold the identifier or date '{min(found)}'. Remove "
                "that column from the covariates, predictors, subgroups and names of the study."
            )
