"""The report of `fields`, and a printable page for each patient."""

import re

import numpy as np
import pandas as pd

from stanprog.core.errors import counted
from stanprog.core.result import Result
from stanprog.report import fields_maps as maps
from stanprog.report.chart import GREY, steps
from stanprog.report.fields_maps import Map, Row, add_maps
from stanprog.report.page import Page, share
from stanprog.report.parts import p_value, population_table
from stanprog.report.template import render
from stanprog.visits.field_grids import DISC_SECTORS

MOST_PAGES, WORST_EYES, SERIES_SHOWN = 100, 25, 10
SIDES = {"OD": "Right eye", "OS": "Left eye", "": "The eye"}
RULES = {"five_locations": "Five locations", "agis": "AGIS", "cigts": "CIGTS", "plr": "PLR"}
_OF_AN_EYE = ("locations", "sectors", "tests", "points")
_PARTS = {"field": "the whole field", "sector": "a sector", "own": "one location"}
_SCALES = {"level": "damage", "slope": "the rates", "noise": "noise", "height": "general height"}
PARAMETERS = {
    "level_centre": "Undamaged sensitivity at fixation (dB)",
    "level_falloff": "Its fall with eccentricity (dB per degree)",
    "level_shift": "Mean damage, in units of the eye's scale",
    "level_scale": "Median eye's scale of damage (dB)",
    "level_range": "Range of spatial correlation of damage (degrees)",
    "scotoma_share": "Share of locations with an isolated defect",
    "scotoma_depth": "Mean depth of an isolated defect (dB)",
    "slope_shift": "Mean rate of loss, in units of the eye's scale",
    "slope_scale": "Median eye's scale of the rates at 28 dB (dB per year)",
    "slope_range": "Range of spatial correlation of the rates (degrees)",
    "across_midline": "Share of correlation that crosses the midline",
    "fast_share": "Share of locations with an isolated fast loss",
    "fast_rate": "Mean extra loss of those, at 28 dB (dB per year)",
    "noise_scale": "Median eye's noise SD at 28 dB (dB)",
    "outlier_share": "Share of points that are outliers",
    "outlier_sd": "Extra SD of an outlier (dB)",
    "height_scale": "Median eye's SD of general height (dB)",
}
for _name, _what in _SCALES.items():
    PARAMETERS[f"{_name}_spread"] = f"SD between eyes of the log scale of {_what}"
    for _part, _where in _PARTS.items():
        PARAMETERS[f"{_name}_parts:{_part}"] = f"Relative SD of {_what} in {_where}"
    for _dB in (0, 12, 22, 34):
        PARAMETERS[f"{_name}_ratio:{_dB}"] = f"SD of {_what} at {_dB} dB, relative to 28 dB"


def build(result: Result) -> Page:
    page, summary = Page("Pointwise visual fields", result.summary), result.summary
    ranked = result.eyes.sort_values(["p_value", "slope"], kind="stable")
    patients = summary["settings"]["page"] or ranked["patient"].unique()[:MOST_PAGES]
    names = _file_names(list(dict.fromkeys(patients)))
    tables = {
        name: dict(list(table[table["patient"].isin(names)].groupby("patient", observed=True)))
        for name, table in result.tables.items()
        if name in ("eyes", *_OF_AN_EYE)
    }
    for patient, name in names.items():
        own = {kind: by_patient[patient] for kind, by_patient in tables.items()}
        page.figures[name] = _patient_page(patient, own, result)
    if summary["patients"] == 1:
        _eyes(page, result.tables)
    else:
        _cohort(page, result)
        page.heading("The eyes with the strongest evidence")
        worst = ranked[:WORST_EYES]
        table = _verdicts(worst).assign(
            Page=worst["patient"].map(names).str.removeprefix("patients/").str.removesuffix(".html")
        )
        table.insert(0, "Patient", worst["patient"])
        page.table(
            table,
            f"Mean rates and tests of progression; eyes.csv has every eye. The folder 'patients' "
            f"has a page for {len(names):,} of the {summary['patients']:,} patients; --page "
            "chooses others.",
        )
    page.heading("The fields and the model")
    page.text(
        f"The data are {counted(summary['visits'], 'field')} of "
        f"{counted(summary['eyes'], 'eye')}, on the "
        f"{summary['grid']} grid. Rates include normal ageing. Deviations are from "
        "stanprog's normal values or yours, and differ from those on the perimeter's printout, as "
        "do the event rules that rest on them."
    )
    page.exclusions(result.excluded)
    if summary.get("fitted_eyes"):
        page.text(
            f"The population model was fitted to {summary['fitted_eyes']} eyes, one per patient."
        )
        population_table(page, result.population, PARAMETERS)
    return page


def _file_names(patients: list[str]) -> dict[str, str]:
    """The rank keeps names apart where only letter case or punctuation does."""
    return {
        patient: f"patients/{rank:03d}_{re.sub(r'[^A-Za-z0-9-]+', '_', patient)[:40]}.html"
        for rank, patient in enumerate(patients, 1)
    }


def _cohort(page: Page, result: Result) -> None:
    eyes, locations, alpha = result.eyes, result.locations, result.summary["settings"]["alpha"]
    count = len(locations) // len(eyes)
    columns = (
        locations["intercept"].clip(0),
        locations["slope"],
        locations["p_progressing"] > 0.95,
    )
    level, slope, falling = (c.to_numpy().reshape(-1, count).mean(axis=0) for c in columns)
    panels = [
        Map("Mean sensitivity at baseline, dB", level, maps.SENSITIVITY),
        Map("Mean rate, dB per year", slope, maps.COHORT_SLOPE),
        Map("Eyes in which it is worsening, %", falling, maps.SHARE),
    ]
    add_maps(
        page,
        [Row(panels, 3)],
        locations[:count],
        "The cohort, with left eyes mirrored into right eyes. A location counts as worsening when "
        "the probability that its rate is negative is above 95%.",
        name="cohort",
    )
    caption = "The eyes' mean rates, and the model's against least squares. The line is equality."
    with page.chart("slopes", caption, panels=2) as (rates, against):
        counts, edges = np.histogram(eyes["slope"], 30)
        across, up = steps(edges, counts)
        rates.band(across, 0, up, opacity=0.8)
        rates.set(xlabel="Mean rate (dB per year)", ylabel="Eyes", ylim=(0, None))
        against.line(edges[[0, -1]], edges[[0, -1]], GREY, width=0.8)
        against.cloud(eyes["ols_slope"], eyes["slope"])
        against.set(xlabel="Least squares (dB per year)", ylabel="Model (dB per year)")
    tests = {
        "The model's test": "p_value",
        "PoPLR": "poplr_p",
        "Trend of mean sensitivity": "ols_p",
    }
    judged = {name: (eyes[p] <= alpha)[eyes[p].notna()] for name, p in tests.items()}
    judged |= {name: (eyes[r] == "worsening")[eyes[r] != ""] for r, name in RULES.items()}
    rows = [
        {"Method": name, "Eyes judged": len(flags), "Progressing": share(flags.sum(), len(flags))}
        for name, flags in judged.items()
    ]
    page.table(
        pd.DataFrame(rows),
        f"Eyes found to be progressing. The first three methods flag about {100 * alpha:g}% of "
        "stable eyes; the event rules below them have no set rate. PoPLR is permutation of "
        "pointwise linear regression (PLR), and AGIS and CIGTS are those trials' rules.",
    )


def _verdicts(eyes: pd.DataFrame) -> pd.DataFrame:
    flagged = (eyes[list(RULES)] == "worsening").to_numpy()
    columns = {
        "Eye": eyes["eye"],
        "Fields": eyes["visits"],
        "Rate, dB per year (95% interval)": _rates(eyes),
        "p": eyes["p_value"].map(p_value),
        "PoPLR p": eyes["poplr_p"].map(p_value),
        "Event rules met": [", ".join(np.array(list(RULES.values()))[row]) for row in flagged],
    }
    return pd.DataFrame(columns)


def _rates(table: pd.DataFrame) -> list[str]:
    limits = table[["slope", "slope_lower", "slope_upper"]].to_numpy()
    return [f"{slope:z.2f} ({lower:z.2f} to {upper:z.2f})" for slope, lower, upper in limits]


def _patient_page(patient: str, tables: dict[str, pd.DataFrame], result: Result) -> bytes:
    verdicts = [
        f"{SIDES[eye.eye]}: {'progressing' if eye.progressing else 'no significant progression'}."
        for eye in tables["eyes"].itertuples()
    ]
    # The cohort's notes and settings may speak of other patients.
    notes = [note for note in result.summary["notes"] if "simulated" in note]
    summary = result.summary | {"headline": "\n".join(verdicts), "notes": notes, "settings": {}}
    page = Page(f"Visual fields of patient {patient}", summary)
    _eyes(page, tables)
    return render(page, summary)


def _eyes(page: Page, tables: dict[str, pd.DataFrame]) -> None:
    """One patient's eyes."""
    page.table(
        _verdicts(tables["eyes"]),
        "The mean rate over the field, the model's test of progression (p), permutation of "
        "pointwise linear regression (PoPLR) and the event rules that are met.",
    )
    for side in tables["eyes"]["eye"]:
        own = {name: tables[name][tables[name]["eye"] == side] for name in _OF_AN_EYE}
        _eye(page, side, own)


def _eye(page: Page, side: str, tables: dict[str, pd.DataFrame]) -> None:
    locations, tests = tables["locations"], tables["tests"]
    values, pattern = (
        tables["points"][name].to_numpy().reshape(len(tests), -1)
        for name in ("sensitivity", "pattern_deviation")
    )
    years, left = tests["years"].to_numpy(), side == "OS"
    shown = np.unique(np.linspace(0, len(tests) - 1, SERIES_SHOWN).round().astype(int))
    series = [Map(f"{years[i]:.1f} y", values[i], maps.SENSITIVITY) for i in shown]
    deviation = tests["mean_deviation"].dropna().to_numpy()
    caption = (
        f"{SIDES[side]}: {len(shown)} of {counted(len(tests), 'field')}, by years since the first."
    )
    if len(deviation) > 1:
        caption += f" Mean deviation went from {deviation[0]:.1f} to {deviation[-1]:.1f} dB."
    blind = locations["blind"].to_numpy()
    panels = [
        Map("Latest field, dB", values[-1], maps.SENSITIVITY),
        Map("Pattern deviation, dB", pattern[-1], maps.DEVIATION),
        Map("Rate, dB per year", locations["slope"].to_numpy(), maps.SLOPE, blind),
        Map(
            "Probability of loss, %", locations["p_progressing"].to_numpy(), maps.PROBABILITY, blind
        ),
    ]
    panels = [panel for panel in panels if np.isfinite(panel.values).any()]
    fastest = tables["sectors"].nsmallest(2, "slope")
    rates = "; ".join(map(" ".join, zip(fastest["sector"], _rates(fastest), strict=True)))
    where = " of the disc" if fastest["sector"].isin(DISC_SECTORS).all() else ""
    caption += f" The fastest sectors{where}, in dB per year: {rates}."
    rows = [Row(series, SERIES_SHOWN, labelled=False), Row(panels, 4)]
    caption += " Maps are as the patient sees the field."
    caption += " Black squares in the maps of change are blind throughout." * bool(blind.any())
    add_maps(page, rows, locations, caption, left_eye=left, name=f"eye_{side}".rstrip("_").lower())
