"""Small, quick releases for the tests of privacy."""

from unittest import mock

import tomli_w

import stanprog

LABEL = "POAG - sister of Xq"
MIXED = {"outcome": "rnfl", "family": "gaussian", "noise": "constant", "method": "ml"}
# For each command that reads patients' data: its simulated cohort, and quick settings.
ANALYSES = {
    "rates": ("rnfl", 50, MIXED),
    "predict": ("rnfl", 50, {"model": "fit", "at": 5}),
    "backtest": ("rnfl", 50, MIXED | {"history": 3, "bootstrap": 0}),
    "detection": (
        "rnfl",
        50,
        MIXED | {"stable_eyes": 1000, "eyes": 10},
    ),
    "growth": ("atrophy", 50, {"method": "ml", "checks": False, "bootstrap": 0}),
    "fields": ("pointwise", 16, {"field_points": "l"}),
    "distribution": (
        "sech",
        80,
        {"outcome": "md", "bootstrap": 0, "studies": False, "deconvolve": False},
    ),
    "shrink": ("sech", 40, {"outcome": "md", "noise_sd": 1}),
    "structure": (
        "paired",
        40,
        {"outcome": "ms", "structure": "rim_area", "method": "laplace", "longest_series": 3},
    ),
    "risk": (
        "conversion",
        150,
        {"event": "ga", "predictors": "foci", "bootstrap": 0, "stability": 0, "folds": 3},
    ),
}


def released(folder, cohort, *analyses):
    """The release's files as text, without the copy of stanprog's own source."""
    folder.mkdir(exist_ok=True)
    cohort.to_csv(folder / "eyes.csv", index=False)
    study = {"data": "eyes.csv", "analysis": list(analyses)}
    (folder / "study.toml").write_text(tomli_w.dumps(study))
    with mock.patch("stanprog.study.release.software_files", dict):
        stanprog.release(folder / "study.toml", folder / "release", jobs=1, progress=False)
    paths = [path for path in (folder / "release").rglob("*") if path.is_file()]
    return {path.relative_to(folder / "release").as_posix(): path.read_text() for path in paths}
